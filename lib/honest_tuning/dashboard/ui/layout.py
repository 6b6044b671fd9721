"""The sections that all pages share, in screen order. Text arguments are Markdown."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.server.internals import Container
from honest_tuning.dashboard.ui.downloads import render_csv_download_button, render_download_button
from honest_tuning.dashboard.ui.markdown import escape_markdown
from honest_tuning.data.dataset import Dataset
from honest_tuning.data.preparation.table import build_prepared_frame
from honest_tuning.data.script_inputs import PREPARED_FILE
from honest_tuning.i18n import _


class StopRendering(Exception):
    """Ends a page early. Unlike `st.stop`, it still renders progress and updates the URL."""


def prompt_for_input(question: object, *control_labels: str) -> NoReturn:
    """Render `question` with the labels of the controls that answer it, and end the page."""
    alternatives = f" {_('or')} ".join(f"**{escape_markdown(label)}**" for label in control_labels)
    instruction = _("Choose under {controls}.", controls=alternatives)
    st.info(f"{escape_markdown(str(question))} {instruction}", icon=":material/help:")
    raise StopRendering from None


def render_heading(question: str, introduction: str) -> None:
    st.title(question, anchor=False)
    st.markdown(introduction)


def render_section(title: str, introduction: str = "") -> None:
    st.header(title, anchor=False)
    if introduction:
        st.markdown(introduction)


def create_main_columns() -> tuple[Any, Container]:
    """Return the (controls, results) columns. On a phone they stack, with two controls per row."""
    control_column, result_column = st.columns([1, 3.7], gap="medium")
    return control_column.grid(2, min_column_width=160, gap=("xsmall", "small")), result_column


class MetricCard(NamedTuple):
    label: str
    value: str
    note: str = ""
    help: str | None = None


def render_metrics(*cards: MetricCard) -> None:
    """Render `cards` in a row that wraps on narrow screens."""
    with st.grid(len(cards), min_column_width=135, gap="xsmall"):
        for label, value, note, help_text in cards:
            st.metric(label, value, delta_description=note or None, help=help_text)


def render_text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Render plain-text cells as a Markdown table, which repaints faster than `st.dataframe`."""
    lines = [" | ".join(map(escape_markdown, cells)) for cells in (header, *rows)]
    lines.insert(1, " | ".join([":--", *["--:"] * (len(header) - 1)]))
    st.markdown("\n".join(f"| {line} |" for line in lines))


def render_suggestions(*suggestions: str, terms: Mapping[str, str]) -> None:
    """Render `suggestions` beside a glossary of `terms`, which maps each term to its definition."""
    left, right = st.columns([2, 3], border=True)
    left.markdown(f"#### {_('Try this')}\n{format_list(suggestions, '1.')}", anchors=False)
    definitions = tuple(f"**{term}:** {definition}" for term, definition in terms.items())
    right.markdown(f"#### {_('New words')}\n{format_list(definitions)}", anchors=False)


def render_summary(*sentences: str) -> None:
    """Render the non-empty `sentences` as the page's summary."""
    with st.container(border=True, key="takeaway"):
        st.markdown(f"#### {_('What you saw')}\n{format_list(sentences)}", anchors=False)


def render_details(
    *,
    get_method_notes: Callable[[], list[str]],
    get_script: Callable[[], str] | None,
    get_data: Callable[[], pd.DataFrame],
    file_stem: str,
    dataset: Dataset | None = None,
) -> None:
    """Render expanders for the method, the script and the data. Only open ones call their getter.

    If the script reads `dataset` from a file, as for an upload, that file is offered for download.
    """
    if expander := _render_expander(_("How it was computed"), "method"):
        expander.markdown(format_list(get_method_notes()))
    if get_script and (
        expander := _render_expander(_("The same numbers in plain scikit-learn"), "script")
    ):
        code = get_script()
        with expander:
            render_download_button(_("Download the script"), code, f"{file_stem}.py")
            if dataset and PREPARED_FILE in code:
                label = _("Download the table that it reads")
                render_csv_download_button(label, build_prepared_frame(dataset), PREPARED_FILE)
            st.code(code)
    if expander := _render_expander(_("The data as CSV"), "csv"):
        with expander:
            frame = get_data()
            render_csv_download_button(_("Download the CSV"), frame, f"{file_stem}.csv")
            st.dataframe(frame.head(1_000), hide_index=True)


def _render_expander(label: str, key: str) -> Container | None:
    """Return the expander if it is open, otherwise `None`."""
    expander = st.expander(label, key=f"expander-{key}", on_change="rerun")
    return expander if expander.open else None


def format_list(items: Sequence[str], marker: str = "-") -> str:
    return "\n".join(f"{marker} {item}" for item in items if item)
