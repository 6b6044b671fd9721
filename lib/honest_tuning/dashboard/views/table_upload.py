"""Preparation of an uploaded table as a data set, and the controls for its columns."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout, query_state, uploads
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.ui.uploads import Upload
from honest_tuning.data.dataset import MIN_CLASS_SAMPLES
from honest_tuning.data.files import Table
from honest_tuning.data.labels import MAX_DISTINCT_LABELS
from honest_tuning.data.names import require_training_table
from honest_tuning.data.preparation.dependence import ROW_ORDER, UPSTREAM_LEAKAGE_NOTE, SplitOptions
from honest_tuning.data.preparation.table import MAX_ROWS, LabeledTable, PreparedData
from honest_tuning.data.preparation.target import (
    TASKS,
    EncodedTarget,
    find_target_candidates,
    get_target_labels,
)
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import _, format_number

UPLOAD_SLOT = uploads.UploadSlot(
    "table",
    ("target", "classes", "task", "group", "time", "keep", "drop", "sample"),
    require_training_table,
)
_INDEPENDENT_OPTION = "(independent)"
_VALID_SAMPLE_SIZES = range(2 * MIN_CLASS_SAMPLES, MAX_ROWS + 1)
_SAMPLE_SIZE_OPTIONS = (250, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, MAX_ROWS)


def render_uploader() -> Upload | None:
    return uploads.render_uploader(
        UPLOAD_SLOT, _("Upload a table with one row per sample, and one column to predict")
    )


def prepare_upload(upload: Upload, *, any_task: bool = False) -> PreparedData:
    """Return the data set that the query parameters define on `upload`.

    Later jobs of this rerun use the upload's private workspace. The lessons need a binary
    target; with `any_task`, it may also be multiclass or continuous.
    """
    job_client.use_workspace(upload.compute_cached(_create_workspace))
    table = _get_labeled_table(upload, any_task)
    column_names = list(table.features)
    group = query_state.get_param("group", column_names, "")
    time_options = [*column_names, ROW_ORDER, _INDEPENDENT_OPTION]
    time = "" if group else query_state.get_param("time", time_options, "")
    keep = query_state.get_list_param("keep", column_names)
    drop = query_state.get_list_param("drop", column_names)
    sample_size = query_state.get_param("sample", _VALID_SAMPLE_SIZES, 0)
    return upload.compute_cached(_prepare_table, table, group, time, keep, drop, sample_size)


def _create_workspace(_file: Table) -> job_client.Workspace:
    return job_client.Workspace()


def _prepare_table(
    _file: Table,
    table: LabeledTable,
    group: str,
    time: str,
    keep: Sequence[str],
    drop: Sequence[str],
    sample_size: int,
) -> PreparedData:
    row_order = pd.Series(range(len(table.features)), name=ROW_ORDER) if time == ROW_ORDER else None
    split_options = SplitOptions(
        table.features.get(group), table.features.get(time, row_order), time == _INDEPENDENT_OPTION
    )
    return table.prepare(
        split_options=split_options, keep=keep, drop=drop, sample=sample_size or None
    )


def _get_selected_target(upload: Upload, any_task: bool) -> tuple[list[str], str, Sequence[object]]:
    """Return the candidate target columns, the selected one, and its labels (empty if many)."""
    if not (candidates := upload.compute_cached(_find_target_columns, any_task)):
        raise InputError(
            "No column of “{name}” can be the target: each has fewer than 2 or more than "
            "{limit:n} distinct values. Upload a table with a column of class labels.",
            name=upload.table.name,
            limit=MAX_DISTINCT_LABELS,
        )
    target = query_state.get_param("target", candidates, candidates[0], keep_default=True)
    return candidates, target, upload.compute_cached(_list_class_labels, target)


def _find_target_columns(file: Table, any_task: bool) -> list[str]:
    return find_target_candidates(file.frame, include_numeric=any_task)


def _list_class_labels(file: Table, target: str) -> Sequence[object]:
    column = file.frame[target]
    return get_target_labels(column) if column.nunique() <= MAX_DISTINCT_LABELS else []


def _get_labeled_table(upload: Upload, any_task: bool) -> LabeledTable:
    _columns, target, labels = _get_selected_target(upload, any_task)
    task = query_state.get_param("task", TASKS, "") if any_task else None
    return upload.compute_cached(
        _build_labeled_table, target, query_state.get_list_param("classes", labels), task
    )


def _build_labeled_table(
    file: Table, target_name: str, positive: Sequence[object], task: str | None
) -> LabeledTable:
    """Split off the target column. `task` is "" to infer it, and `None` to require two classes."""
    column = file.frame[target_name]
    target = (
        EncodedTarget.from_binary_column(column, positive)
        if task is None
        else EncodedTarget.from_column(column, positive, task or None)
    )
    return LabeledTable.from_frame(file.name, file.frame.drop(columns=target_name), target)


def describe_columns(prepared: PreparedData) -> str:
    used = translate_markdown(
        "These columns are used: {columns}.", columns=", ".join(prepared.dataset.feature_names)
    )
    reasons = [
        translate_markdown("**{column}**: {reason}", column=name, reason=reason)
        for name, reason in prepared.excluded_columns.items()
    ]
    excluded = f"{translate_markdown('These columns are left out:')}\n{layout.format_list(reasons)}"
    return "\n\n".join(
        [used, *[excluded] * bool(reasons), escape_markdown(str(prepared.split_reason))]
    )


def render_column_controls(upload: Upload, *, any_task: bool = False) -> PreparedData:
    """Render the column controls and the preparation notes, and return the prepared data set."""
    candidates, _target, labels = _get_selected_target(upload, any_task)
    grid = st.grid(3, min_column_width=220)
    with grid:
        controls.render_choice(
            _("Column to predict"),
            "target",
            {name: name for name in candidates},
            candidates[0],
            style="menu",
            dependent_keys=("classes", "task", "keep", "drop"),
        )
        placeholder = _("Automatic") if len(labels) == 2 or any_task else _("Choose one or more")
        controls.render_multiselect(
            _("Values that count as positive"), "classes", labels, placeholder=placeholder
        )
        if any_task:
            task_options = {
                "": _("Automatic"),
                TASKS[0]: _("Classification"),
                TASKS[1]: _("Regression"),
            }
            controls.render_choice(_("Task"), "task", task_options, "", style="menu")
    try:
        table = _get_labeled_table(upload, any_task)
    except AmbiguousInputError as error:
        layout.prompt_for_input(
            error,
            _("Task") if error.argument == "task" else _("Values that count as positive"),
        )
    column_names = list(table.features)
    with grid:
        controls.render_choice(
            _("Group column"),
            "group",
            {"": _("Automatic")} | {name: name for name in column_names},
            "",
            style="menu",
            dependent_keys=["time"],
            help=_("Rows with the same value, such as one patient's, stay on one side of a split."),
        )
        time_options = {
            "": _("Automatic"),
            _INDEPENDENT_OPTION: _("None: the rows are independent"),
            ROW_ORDER: _("The order of the rows"),
        }
        controls.render_choice(
            _("Time column"),
            "time",
            time_options | {name: name for name in column_names},
            "",
            style="menu",
            dependent_keys=["group"],
            help=_("Models then train on the past, and are scored on the future."),
        )
        controls.render_multiselect(
            _("Include columns"),
            "keep",
            column_names,
            visible_options=table.exclusions,
            placeholder=_("None"),
        )
        excludable = [
            name
            for name in column_names
            if name not in table.exclusions or table.exclusions[name].kind == "unclear"
        ]
        controls.render_multiselect(
            _("Exclude columns"),
            "drop",
            column_names,
            visible_options=excludable,
            placeholder=_("None"),
        )
        sizes = {query_state.get_param("sample", _VALID_SAMPLE_SIZES, 0), *_SAMPLE_SIZE_OPTIONS}
        size_options = {
            size: format_number(size, "n")
            for size in sorted(sizes)
            if 0 < size < len(table.features)
        }
        controls.render_choice(
            _("Rows to use"), "sample", {0: _("All")} | size_options, 0, style="menu"
        )

    try:
        prepared = prepare_upload(upload, any_task=any_task)
    except AmbiguousInputError as error:
        if error.argument == "groups":
            layout.prompt_for_input(error, _("Group column"), _("Time column"))
        layout.prompt_for_input(error, _("Include columns"), _("Exclude columns"))
    st.markdown(describe_columns(prepared))
    st.caption(escape_markdown(str(UPSTREAM_LEAKAGE_NOTE)))
    if not prepared.n_duplicates:
        st.markdown(translate_markdown("No row repeats another."))
    for note in prepared.notes:
        st.info(escape_markdown(str(note)))
    return prepared
