"""Components that the classroom pages share, and the URLs of those pages."""

import ipaddress
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self
from urllib.parse import urlencode, urljoin, urlsplit

import segno
import streamlit as st

from honest_tuning.classroom.records import RoundRules, RoundState, Student
from honest_tuning.dashboard.ui import layout
from honest_tuning.dashboard.ui.layout import MetricCard
from honest_tuning.dashboard.ui.markdown import (
    escape_markdown,
    translate_markdown,
    translate_markdown_plural,
)
from honest_tuning.data.builtin import BUILTIN_LOADERS
from honest_tuning.i18n import _, current_language, format_number, ngettext
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.score_table import ExperimentConfig

_COUNT_SUFFIX_LENGTH = 10
"""The characters that `format_nicknames` reserves for the suffix "and N more"."""


class JoinAddress(NamedTuple):
    page_url: str
    is_shared: bool
    """False if `page_url` is reachable only from the machine that runs the server."""

    @classmethod
    def from_url(cls, browser_url: str, bind_address: str | None, public_host: str) -> Self:
        """Use `browser_url`, with `public_host` in place of localhost if the server is shared."""
        url = urlsplit(browser_url)
        if not _is_local(url.hostname or ""):
            return cls(browser_url, is_shared=True)
        if _is_local(public_host) or (bind_address and _is_loopback(bind_address)):
            return cls(browser_url, is_shared=False)
        host = f"[{public_host}]" if ":" in public_host else public_host
        netloc = f"{host}:{url.port}" if url.port else host
        return cls(url._replace(netloc=netloc).geturl(), is_shared=True)

    def build_url(self, code: str) -> str:
        return f"{self.page_url}?code={code}"


def get_join_address() -> JoinAddress:
    return JoinAddress.from_url(
        build_page_url("join"),
        st.get_option("server.address"),
        st.get_option("browser.serverAddress"),
    )


def build_projector_url(code: str) -> str:
    return build_page_url("projector", code=code, lang=current_language.get())


def build_page_url(page: str, **query: str) -> str:
    """Return the absolute URL of `page`, with this browser's scheme, host and base path."""
    current_url = st.context.url or f"http://localhost:{st.get_option('server.port')}/"
    return urljoin(current_url, f"{page}?{urlencode(query)}" if query else page)


def _is_local(host: str) -> bool:
    return host in ("", "0.0.0.0", "::") or _is_loopback(host)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.split(".")[-1] == "localhost"


def make_config(rules: RoundRules) -> ExperimentConfig:
    return ExperimentConfig(BUILTIN_LOADERS[rules.dataset_key](), LESSON_MODELS[rules.model_key])


def format_nicknames(students: Sequence[Student], max_length: int) -> str:
    """Return the nicknames that fit in about `max_length` characters, and a count of the rest."""
    nicknames = [student.nickname for student in students]
    if len(nicknames) == 1 or len(", ".join(nicknames)) <= max_length:
        return ", ".join(nicknames)
    lengths = accumulate(len(nickname) + 2 for nickname in nicknames)
    included = nicknames[: sum(length <= max_length - _COUNT_SUFFIX_LENGTH for length in lengths)]
    omitted_count = len(nicknames) - len(included)
    if not included:
        return ngettext("{n:n} student", "{n:n} students", omitted_count)
    return _("{names} and {count:n} more", names=", ".join(included), count=omitted_count)


def format_rules(round_state: RoundState) -> str:
    config = make_config(round_state.rules)
    return translate_markdown_plural(
        "Round {number:n} · {data} · {model} · {n:n} try each",
        "Round {number:n} · {data} · {model} · {n:n} tries each",
        round_state.rules.max_trials,
        number=round_state.number,
        data=config.dataset.name,
        model=config.model_spec.name,
    )


def render_invitation(code: str) -> None:
    address = get_join_address()
    render_qr_code(address.build_url(code))
    with st.container(key="invitation", gap=None):
        st.markdown(
            escape_markdown(address.page_url.removeprefix("https://").removeprefix("http://"))
        )
        st.container(key="class-code").text(code)


def render_qr_code(url: str) -> None:
    # Black on white in both themes, because some cameras cannot read an inverted code.
    image = segno.make_qr(url).svg_data_uri(border=3, light="white", scale=10)
    st.container(key="qr").image(image, width="stretch", alt=_("QR code of the join link"))


def warn_if_not_shared(address: JoinAddress) -> None:
    if not address.is_shared:
        st.warning(
            translate_markdown(
                "Phones cannot open this link: it only works on this computer. Start the lab with "
                "`honest-tuning serve --share`, or open it at its public address."
            ),
            icon=":material/wifi_off:",
        )


def render_participation(students: Sequence[Student]) -> None:
    counts = {
        _("Joined"): len(students),
        _("Tries made"): sum(len(student.trials) for student in students),
        _("Locked in"): sum(student.locked_index is not None for student in students),
    }
    with st.container(key="student-counts"):
        layout.render_metrics(
            *(MetricCard(label, format_number(n, "n")) for label, n in counts.items())
        )
