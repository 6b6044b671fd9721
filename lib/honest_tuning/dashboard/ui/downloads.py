"""Download buttons, and CSV export that prevents spreadsheet formula injection."""

import re
from collections.abc import Callable
from numbers import Real

import pandas as pd
import streamlit as st

# A spreadsheet that splits on semicolons ignores the quoting, so a cell can also start after one.
_FORMULA_PATTERN = re.compile(r"(^|;)(?=[\s\"]*+[-+=@\uff0d\uff0b\uff1d\uff20])")
_MAX_EAGER_CELLS = 100_000
_MIME_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "py": "text/x-python",
    "html": "text/html",
    "zip": "application/zip",
}


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as CSV, with an apostrophe before any text that would start a formula."""
    escaped = frame.copy()
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(index, frame.iloc[:, index].astype(object).map(_escape_cell))
    text: str = escaped.rename(columns=_escape_cell).to_csv(index=False)
    return text.encode("utf-8-sig")  # Without the BOM, Excel misreads non-ASCII text.


def _escape_cell(cell: object) -> object:
    if isinstance(cell, Real) or pd.isna(cell) is True:
        return cell
    return _FORMULA_PATTERN.sub(r"\1'", " ".join(str(cell).splitlines()).replace("\t", " "))


def render_csv_download_button(label: str, frame: pd.DataFrame, file_name: str) -> None:
    is_small = frame.size <= _MAX_EAGER_CELLS
    render_download_button(
        label, encode_csv(frame) if is_small else lambda: encode_csv(frame), file_name
    )


def render_download_button(
    label: str, content: str | bytes | Callable[[], str | bytes], file_name: str
) -> None:
    """Render a button that downloads `content`.

    A callable is evaluated on click, which keeps reruns fast but fails if a rerun intervenes. On a
    page that reruns automatically, pass the content itself.
    """
    mime_type = _MIME_TYPES[file_name.rpartition(".")[-1]]
    st.download_button(
        label, content, file_name, mime_type, on_click="ignore", icon=":material/download:"
    )
