"""The upload widget: a file picker, or the preview of the table that the server has stored."""

import threading
import uuid
from dataclasses import dataclass

import pandas as pd
import streamlit as st

from honest_tuning.classroom.access import generate_token
from honest_tuning.dashboard.server import internals, upload_store
from honest_tuning.dashboard.server.resource_limits import get_resource_limits
from honest_tuning.dashboard.server.upload_store import COOKIE_NAME, TableValidator
from honest_tuning.dashboard.server.upload_store import Upload as Upload
from honest_tuning.dashboard.ui import query_state
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.data.files import Table
from honest_tuning.i18n import _

MAX_PREVIEW_ROWS, MAX_PREVIEW_COLUMNS, MAX_CELL_CHARACTERS = 20, 200, 200
MAX_NOTES = 10


@dataclass(frozen=True)
class UploadSlot:
    """A named input that holds at most one upload per browser."""

    name: str
    param_keys: tuple[str, ...]
    """The query parameters that describe the file. They are reset when the file changes."""
    validate: TableValidator

    @property
    def fingerprint_key(self) -> str:
        return f"{self.name}_id"


def get_upload(slot: UploadSlot) -> Upload | None:
    """Return the upload in `slot`. While there is none, its query parameters stay in the URL."""
    internals.set_cookie_token(
        COOKIE_NAME, internals.get_cookie_token(COOKIE_NAME) or generate_token()
    )
    entry = upload_store.get_upload_store().entries.get(slot.name)
    upload = entry if isinstance(entry, Upload) else None
    if upload:
        query_state.reset_on_change(slot.param_keys, slot.fingerprint_key, upload.fingerprint)
    for key in (slot.fingerprint_key, *(() if upload else slot.param_keys)):
        query_state.get_text_param(key)
    return upload


def render_uploader(slot: UploadSlot, label: str) -> Upload | None:
    """Return the upload in `slot` and render its preview, or render a file picker."""
    upload, store = get_upload(slot), upload_store.get_upload_store()
    if upload:
        with st.container(horizontal=True, vertical_alignment="top"):
            _render_preview(slot.name, upload.table)
            if st.button(_("Remove"), key=f"remove-{slot.name}", icon=":material/delete:"):
                store.remove_file(slot.name)
                for key in (slot.fingerprint_key, *slot.param_keys):
                    query_state.set_param(key, None)
                st.rerun()
        return upload

    if isinstance(thread := store.entries.get(slot.name), threading.Thread):
        with st.spinner(_("Reading the file …")):
            while thread.is_alive():
                thread.join(0.2)
                # Any access to the session state lets Streamlit interrupt this rerun.
                st.session_state.get("has_pending_jobs")
        st.rerun()

    max_megabytes = get_resource_limits().file_limits.megabytes
    state_key = f"uploader-{slot.name}"
    widget_key = st.session_state.setdefault(state_key, uuid.uuid4().hex)
    if file := st.file_uploader(label, key=widget_key, max_upload_size=max_megabytes):
        store.add_file(slot.name, file.getvalue(), file.name, slot.validate)
        internals.release_received_file(file.file_id)
        del st.session_state[state_key]  # A new widget key clears the file picker.
        st.rerun()
    if error := store.entries.get(slot.name):
        st.error(escape_markdown(str(error)), icon=":material/error:")
    st.caption(
        translate_markdown(
            "CSV, TSV, xlsx, Parquet, JSON or ARFF, up to {limit:n} MB. Only this browser can see "
            "the file, and a copied link does not carry it. It stays in the server's memory until "
            "you remove it, or for {minutes:g} minutes after you leave.",
            limit=max_megabytes,
            minutes=upload_store.RETENTION_MINUTES,
        )
    )
    return None


def _render_preview(slot_name: str, table: Table) -> None:
    n_rows, n_columns = table.frame.shape
    label = translate_markdown(
        "Preview of **{name}** (rows: {rows:n}, columns: {columns:n})",
        name=table.name,
        rows=n_rows,
        columns=n_columns,
    )
    with st.container():
        expander = st.expander(label, expanded=True, key=f"preview-{slot_name}", on_change="rerun")
        if expander.open:
            head = table.frame.iloc[:MAX_PREVIEW_ROWS, :MAX_PREVIEW_COLUMNS]
            expander.dataframe(
                head.astype(object).map(_format_cell).rename_axis(None), height=140, row_height=26
            )
        if table.notes:
            st.caption(escape_markdown(" ".join(map(str, table.notes[:MAX_NOTES]))))


def _format_cell(cell: object) -> str:
    """Return `cell` as text, because the grid rounds numbers and cannot display every type."""
    return "" if pd.isna(cell) is True else str(cell)[:MAX_CELL_CHARACTERS]
