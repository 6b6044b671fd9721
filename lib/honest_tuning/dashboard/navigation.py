"""One rerun of one page: language, navigation, error display, progress and the URL."""

from collections.abc import Mapping
from copy import copy
from functools import cache
from itertools import chain, pairwise
from pathlib import Path

import streamlit as st

from honest_tuning.dashboard.server import internals, upload_store
from honest_tuning.dashboard.server.rerun_lock import rerun_lock
from honest_tuning.dashboard.ui import controls, job_client, layout, query_state
from honest_tuning.dashboard.ui.markdown import escape_markdown
from honest_tuning.errors import AmbiguousInputError, InputError, current_interface
from honest_tuning.i18n import Message, _, current_language, get_language_names

type PageTitles = Mapping[Message, Mapping[str, Message]]
"""Section title → page name → page title. The name is the script's stem and the URL path."""

_LOGO_SVG = Path(__file__).with_name("logo.svg").read_text()


@rerun_lock.hold()
@internals.replay_initial_widget_states()
def run_current_page(page_titles: PageTitles, pages_directory: Path) -> None:
    current_interface.set("page")
    query_state.begin_rerun()
    job_client.begin_rerun()
    browser_language = (st.context.locale or "en")[:2]
    default_language = browser_language if browser_language in get_language_names() else "en"
    current_language.set(
        query_state.get_param("lang", get_language_names(), default_language, keep_default=True)
    )

    default_name = next(name for titles in page_titles.values() for name in titles)
    sections = {
        str(section): [
            copy(_load_page(pages_directory, name, str(title), name == default_name))
            for name, title in titles.items()
        ]
        for section, titles in page_titles.items()
    }
    page = st.navigation(sections, expanded=True)
    query_state.enter_page(page.url_path)
    st.set_page_config(
        page_title=f"{page.title} · Honest Tuning Lab",
        page_icon="⚖️",  # A Material icon would be fetched from a third party.
        layout="wide",
        initial_sidebar_state=270,
    )
    st.logo(_LOGO_SVG)
    internals.inject_stylesheet("lab")
    with st.sidebar:
        controls.render_choice(
            _("Language"), "lang", get_language_names(), default_language, hide_label=True
        )
        if current_language.get() != "en":
            st.caption(_("This translation is model-made."))
    internals.coalesce_history_entries()
    internals.set_document_language(current_language.get())
    upload_store.refresh_upload_expiry()

    try:
        page.run()
        _render_next_page_link(page, sections)
    except layout.StopRendering:
        pass
    except AmbiguousInputError as error:
        st.info(escape_markdown(str(error)), icon=":material/help:")
    except InputError as error:
        st.error(escape_markdown(str(error)), icon=":material/error:")
    job_client.finish_rerun()
    query_state.update_url()


@cache
def _load_page(pages_directory: Path, name: str, title: str, is_default: bool) -> st.Page:
    """Return a cached page, to save file system calls. Copy it, because a rerun mutates it."""
    return st.Page(pages_directory / f"{name}.py", title=title, default=is_default)


def _render_next_page_link(page: st.Page, sections: Mapping[str, list[st.Page]]) -> None:
    # The last section's pages are for different roles, so they do not form a sequence.
    *sequential_sections, _classroom_section = sections.values()
    for current_page, next_page in pairwise(chain(*sequential_sections)):
        if current_page is page:
            label = _("Next: {title}", title=next_page.title)
            st.page_link(next_page, label=f"**{label}**", icon=":material/arrow_forward:")
