"""The pages' access to the classroom store: authentication, error display and change polling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import streamlit as st

from honest_tuning.classroom import access
from honest_tuning.classroom.access import (
    ClientIdentity,
    RateLimiter,
    generate_token,
    normalize_code,
)
from honest_tuning.classroom.records import RoundState
from honest_tuning.classroom.standings import RoundResults
from honest_tuning.classroom.store import ClassroomStore
from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import layout, query_state
from honest_tuning.dashboard.ui.markdown import escape_markdown
from honest_tuning.errors import InputError
from honest_tuning.home import get_home_directory
from honest_tuning.i18n import _

IDLE_REFRESH_SECONDS = 4
"""The polling interval of a student's page. It is long because hundreds of pages poll at once."""
TUNING_REFRESH_SECONDS = 8
"""The interval while a student tunes, when every click also reruns the page."""
CLASS_REFRESH_SECONDS = 1.5
"""The interval of the teacher's page and the projector page."""


def get_store() -> ClassroomStore:
    return _open_store(str(_get_database_path()))


def _get_database_path() -> Path:
    return get_home_directory() / "rounds.sqlite3"


@st.cache_resource(show_spinner=False)
def _open_store(path: str) -> ClassroomStore:
    return ClassroomStore(Path(path))


def delete_expired_classes() -> None:
    """Enforce the retention period from a timer, so that it also applies to an idle server."""
    with suppress(InputError, OSError):  # The classroom pages report an unusable database.
        if _get_database_path().exists():
            get_store().delete_expired_classes()


def get_results(round_state: RoundState) -> RoundResults:
    return _load_results(round_state.code, round_state.number, round_state.revision)


@st.cache_resource(show_spinner=False, max_entries=200, ttl=60)
def _load_results(code: str, round_number: int, revision: int) -> RoundResults:
    """Cache the results by `revision`: all students request them within a few seconds."""
    return get_store().get_results(code, round_number)


@contextmanager
def rerun_on_success() -> Iterator[None]:
    """Rerun the page after the block, or show its `InputError` in the current container."""
    try:
        yield
    except InputError as error:
        st.error(escape_markdown(str(error)), icon=":material/error:")
    else:
        st.rerun()


def rerun_on_change(has_changed: Callable[[], bool], interval_seconds: float) -> None:
    """Call `has_changed` periodically in a fragment, and rerun the page only if it is true."""

    @st.fragment(run_every=interval_seconds)
    def check_for_change() -> None:
        if has_changed():
            st.rerun()

    with st.container(key="hidden-watch"):
        check_for_change()


def rerun_on_class_change(round_state: RoundState) -> None:
    rerun_on_change(
        lambda: get_store().get_round(round_state.code) != round_state, CLASS_REFRESH_SECONDS
    )


def require_round(title: str, introduction: str) -> RoundState:
    """Return the round of the `code` query parameter, or render the code form and end the page."""
    ensure_browser_cookie()
    code = normalize_code(query_state.get_text_param("code"))
    lookup_error = None
    if code:
        try:
            return _look_up_round(code)
        except InputError as error:
            lookup_error = error
    layout.render_heading(title, introduction)
    with st.form("code", border=False, width=420):
        text = st.text_input(_("Code"), max_chars=20, autocomplete="off")
        if st.form_submit_button(_("Continue"), type="primary", width="stretch"):
            with rerun_on_success():
                if not (entered_code := normalize_code(text)):
                    raise InputError("Type the round's code.")
                query_state.set_param("code", entered_code)
    raise lookup_error or layout.StopRendering


def ensure_browser_cookie() -> None:
    """Set the token by which the rate limiter identifies this browser across reloads."""
    internals.set_cookie_token("browser", internals.get_cookie_token("browser") or generate_token())


def require_passphrase(text: str) -> None:
    if access.is_passphrase_required() and not _check_attempt(
        "passphrase", text, access.is_correct_passphrase
    ):
        raise InputError("That is not this server's passphrase.")


def _look_up_round(code: str) -> RoundState:
    # A verified session bypasses the rate limiter, so failures from its address cannot block it.
    is_verified = st.session_state.get("verified_code") == code or _check_attempt(
        "code", code, lambda value: get_store().get_round(value) is not None
    )
    if not is_verified or (round_state := get_store().get_round(code)) is None:
        raise InputError(
            "No round has the code {code}. Check it, or ask whether the round was deleted.",
            code=code,
        )
    st.session_state["verified_code"] = code
    return round_state


def _check_attempt(secret_name: str, value: str, is_correct: Callable[[str], bool]) -> bool:
    client = ClientIdentity(internals.get_cookie_token("browser"), str(st.context.ip_address))
    return _get_rate_limiter(secret_name).check_attempt(client, value, is_correct)


@st.cache_resource(show_spinner=False)
def _get_rate_limiter(secret_name: str) -> RateLimiter:
    return RateLimiter()
