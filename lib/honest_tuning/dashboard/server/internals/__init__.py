"""Everything that uses Streamlit's private API or markup, or that patches a library.

Review this package when Streamlit or Python is upgraded. Streamlit is imported lazily, because
worker processes import this module and must not load it.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing import spawn
from pathlib import Path
from typing import Any

lazy import streamlit as st
lazy from starlette.formparsers import MultiPartParser
lazy from streamlit import runtime
lazy from streamlit.delta_generator import DeltaGenerator
lazy from streamlit.net_util import get_internal_ip
lazy from streamlit.proto.WidgetStates_pb2 import WidgetStates
lazy from streamlit.runtime.scriptrunner import RerunData, get_script_run_ctx
lazy from streamlit.web.cli import main as streamlit_main

type Container = DeltaGenerator

UPLOAD_PATH = "/_stcore/upload_file/"
_COOKIE_PREFIX = "honest_tuning_"
_TOKEN_PATTERN = re.compile("[0-9a-f]{32}")


@cache
def _read_asset(file_name: str) -> str:
    return Path(__file__).with_name(file_name).read_text(encoding="utf-8")


def _get_run_context() -> Any:
    return get_script_run_ctx()


def _get_runtime() -> Any:
    return runtime.get_instance()


# Style sheets, scripts and cookies


def inject_stylesheet(name: str) -> None:
    st.html(f"<style>{_read_asset(f'{name}.css')}</style>")


def _inject_script(html: str) -> None:
    """Append `html` to the sidebar, where its empty element does not shift the layout."""
    st.sidebar.html(html, unsafe_allow_javascript=True)


def coalesce_history_entries() -> None:
    _inject_script(_read_asset("history.html"))


def set_document_language(language_code: str) -> None:
    """Set the `lang` attribute, which screen readers and Chinese glyph selection depend on."""
    _inject_script(f"<script>document.documentElement.lang = '{language_code}'</script>")


def suppress_double_taps() -> None:
    """Discard the second tap of a double tap on a button of a classroom page."""
    _inject_script(_read_asset("double_tap.html"))


def create_live_slider_container() -> Container:
    """Return the container for a slider that updates charts during a drag. One per page."""
    container = st.container(key="live-slider")
    container.html(_read_asset("live_slider.html"), unsafe_allow_javascript=True)
    return container


def get_cookie_tokens(prefix: str) -> dict[str, str]:
    """Return the well-formed tokens of the cookies whose name starts with `prefix`, by name.

    Streamlit sees only the cookies sent at page load, so those set in this session override them.
    """
    cookies = {**st.context.cookies, **st.session_state.get("cookies", {})}
    return {
        name.removeprefix(_COOKIE_PREFIX): token
        for name, token in cookies.items()
        if name.startswith(_COOKIE_PREFIX + prefix) and _TOKEN_PATTERN.fullmatch(str(token))
    }


def get_cookie_token(name: str) -> str:
    return get_cookie_tokens(name).get(name, "")


def set_cookie_token(name: str, token: str, max_age_days: int = 1) -> None:
    """Store `token` in a cookie, for reloads and new tabs. An empty `token` deletes the cookie."""
    # Both values are interpolated into a script, so malformed ones are ignored.
    if re.fullmatch(r"\w+", name) and (not token or _TOKEN_PATTERN.fullmatch(token)):
        st.session_state.setdefault("cookies", {})[_COOKIE_PREFIX + name] = token
        max_age = 86_400 * max_age_days if token else 0
        cookie = f"{_COOKIE_PREFIX}{name}={token}; max-age={max_age}; samesite=strict"
        _inject_script(f"<script>document.cookie = '{cookie}'</script>")


# The current rerun


def get_session_id() -> str:
    return str(_get_run_context().session_id)


def is_history_navigation() -> bool:
    return bool(_get_run_context().is_history_navigation)


@contextmanager
def replay_initial_widget_states() -> Iterator[None]:
    """Run a new session's first rerun without the received widget states, then rerun with them.

    After a server restart, an open tab's first input reaches a session with no registered widgets.
    """
    context, widget_states = _get_run_context(), []
    if "is_initialized" not in st.session_state:
        received_states = context.session_state._state._new_widget_state
        widget_states = received_states.as_widget_states()
        received_states.states.clear()
        st.session_state["is_initialized"] = True
    yield
    if widget_states:
        rerun_data = RerunData(
            context.query_string,
            WidgetStates(widgets=widget_states),
            context.page_script_hash,
            cached_message_hashes=context.cached_message_hashes,
            context_info=context.context_info,
        )
        context.script_requests.request_rerun(rerun_data)
        st.empty()  # Streamlit handles the request at the next element.


def release_received_file(file_id: str) -> None:
    """Free a file of the current session. Streamlit retains every file that a session uploads."""
    _get_run_context().uploaded_file_mgr.remove_file(get_session_id(), file_id)


# The server process


def run_streamlit_command(arguments: list[str]) -> None:
    streamlit_main(arguments, prog_name="streamlit")


def get_local_ip_address() -> str | None:
    return get_internal_ip()


def disable_upload_spooling() -> None:
    """Keep uploads in memory. Starlette spools large ones to disk by default."""
    MultiPartParser.spool_max_size = sys.maxsize


def disable_main_import_in_workers() -> None:
    """Stop `multiprocessing` from importing `__main__`, and with it Streamlit, in each child."""
    get_preparation_data = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {
        key: value
        for key, value in get_preparation_data(name).items()
        if not key.startswith("init_main")
    }


def is_connected(session_id: str) -> bool:
    return bool(_get_runtime().is_active_session(session_id))


def get_received_file_sizes() -> dict[tuple[str, str], int]:
    """Return the bytes of each received file that no page has claimed, by (session, file) ID."""
    files_by_session = list(_get_runtime().uploaded_file_mgr.file_storage.items())
    return {
        (session_id, file_id): len(file.data)
        for session_id, files in files_by_session
        for file_id, file in files.copy().items()
    }


def delete_received_file(session_id: str, file_id: str) -> None:
    _get_runtime().uploaded_file_mgr.remove_file(session_id, file_id)


def get_sessions_with_downloads() -> list[str]:
    return list(_get_runtime().media_file_mgr._files_by_session_and_coord)


def delete_session_files(session_ids: list[str]) -> None:
    """Free the uploads and downloads of `session_ids`, and evict expired sessions.

    Streamlit retains both until newer sessions evict them from its cache.
    """
    server = _get_runtime()
    server._session_mgr._session_storage._cache.expire()
    for session_id in session_ids:
        server.uploaded_file_mgr.remove_session_files(session_id)
        server.media_file_mgr.clear_session_refs(session_id)
        server.dataframe_source_mgr.clear_session_refs(session_id)
    # The first call only marks a download for deletion, in case it is being fetched.
    for _call in range(2 if session_ids else 1):
        server.media_file_mgr.remove_orphaned_files()
