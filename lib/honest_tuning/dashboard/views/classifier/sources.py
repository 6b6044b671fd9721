"""The sources of predictions: the lesson's model, the ten-row example or an upload."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, takewhile
from typing import Any

import pandas as pd
import streamlit as st
from scipy.special import expit

from honest_tuning.dashboard.ui import controls, job_client, layout, query_state, uploads
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views.classifier import scripts
from honest_tuning.dashboard.views.classifier.analysis import ClassifierAnalysis
from honest_tuning.data.files import Table
from honest_tuning.data.labels import get_unique_labels
from honest_tuning.data.names import reject_search_results
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import Message, _
from honest_tuning.metrics.evidence import (
    PREDICTED_CLASS,
    ReportColumns,
    ReportOptions,
    TableProfile,
)
from honest_tuning.metrics.paired import PairedTests
from honest_tuning.metrics.predictions import PredictionSet
from honest_tuning.metrics.report import make_example_predictions
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable
from honest_tuning.model_selection.split_specs import Holdout

_AUTOMATIC, _NO_COLUMN, _ALL_ROWS = "", "(none)", "(all)"
_COLUMN_PARAMS = ("label", "score", "predicted", "weights")
_CLASS_PARAMS = ("positive", "score_for", "predicted_positive")
_FILTER_PARAMS = ("rows1", "rows2", "rows3", "rows4", "rows5")
_UPLOAD_SLOT = uploads.UploadSlot(
    "predictions",
    (*_COLUMN_PARAMS, *_CLASS_PARAMS, *_FILTER_PARAMS, "threshold", "rival"),
    reject_search_results,
)
_CONTROL_LABELS = {
    "label": Message("True label"),
    "score": Message("Score"),
    "predicted": Message("Predicted label"),
    "weights": Message("Weights"),
    "positive": Message("Positive class"),
    "score_for": Message("The score is for"),
    "predicted_positive": Message("Predicted positive"),
    "where": Message("Rows to use"),
}


@dataclass(frozen=True)
class PredictionSource:
    threshold_scope: str
    """Identifies the scores. The selected threshold is reset when it changes."""
    analysis: ClassifierAnalysis
    description: str
    generate_script: Callable[[PredictionSet, str], str]
    """Returns a script that loads the labels and scores, and then runs the given code."""
    label_analysis: ClassifierAnalysis | None = None
    """The analysis of the rows with a predicted label, if the file has that column."""
    render_comparison: Callable[[float | None], None] | None = None
    """Renders the paired comparison with another score column at the given threshold."""


def load_lesson_source(config: ExperimentConfig, split_seed: int) -> PredictionSource:
    table = job_client.get_table(config.make_job(Holdout(split_seed, store_predictions=True)))
    class_names = config.dataset.positive_name, config.dataset.negative_name
    is_signed = not hasattr(config.model_spec.estimator, "predict_proba")
    description = translate_markdown(
        "{model} with {setting}, the winner of the full search, on its {rows:n} test {noun}.",
        model=config.model_spec.name,
        setting=config.model_spec.format_candidate(config.select_best(table).index),
        rows=table.n_test,
        noun=config.dataset.row_noun,
    )
    return PredictionSource(
        config.cache_key,
        _analyze_best_candidate(config, table, *class_names, is_signed),
        description,
        lambda _predictions, body: scripts.generate_lesson_script(
            config, split_seed, body, uses_decision_function=is_signed
        ),
    )


@job_client.cache_data
def _analyze_best_candidate(
    config: ExperimentConfig, table: ScoreTable, positive: str, negative: str, is_signed: bool
) -> ClassifierAnalysis:
    test_set = table.get_test_predictions()
    y_score = test_set.predictions.y_score[config.select_best(table).index]
    if not is_signed and hasattr(config.model_spec.estimator, "decision_function"):
        # Convert log odds to probabilities.
        y_score = expit(y_score) if config.dataset.positive_index else 1 - expit(-y_score)
    predictions = PredictionSet(test_set.y_true, y_score, None, positive, negative, ReportColumns())
    return ClassifierAnalysis.from_predictions(predictions, is_signed=is_signed)


def load_example_source() -> PredictionSource:
    return PredictionSource(
        "example",
        _analyze_example(),
        translate_markdown("Ten predictions, few enough to check by hand."),
        lambda _predictions, body: scripts.generate_example_script(body),
    )


@cache
def _analyze_example() -> ClassifierAnalysis:
    return ClassifierAnalysis.from_predictions(
        PredictionSet.from_frame(make_example_predictions(), ReportOptions())
    )


def load_upload_source() -> PredictionSource:
    """Render the uploader and column menus. Stop the page if the file is missing or ambiguous."""
    label = _("Upload a file with a column of true labels and a column of scores")
    if (upload := uploads.render_uploader(_UPLOAD_SLOT, label)) is None:
        raise layout.StopRendering
    frame = upload.table.frame
    column_options = {name: name for name in frame.columns}
    grid = st.grid(3, min_column_width=150, gap="xsmall")
    with grid:
        selected: dict[str, Any] = {"label": _render_menu("label", column_options)}
        for key in ("score", "predicted"):
            name = _render_menu(key, {_NO_COLUMN: _("None")} | column_options)
            selected[key] = False if name == _NO_COLUMN else name
        selected["weights"] = _render_menu("weights", column_options, default_label=_("None"))
    selected |= {key: query_state.get_text_param(key) or None for key in _CLASS_PARAMS}
    filters = list(takewhile(bool, map(query_state.get_text_param, _FILTER_PARAMS)))
    request = ReportOptions(
        label=selected["label"],
        score=selected["score"],
        predicted=selected["predicted"],
        weights=selected["weights"],
        positive=selected["positive"],
        score_for=selected["score_for"],
        predicted_positive=selected["predicted_positive"],
        where=tuple(text.partition("=")[::2] for text in filters if text != _ALL_ROWS),
        pool=_ALL_ROWS in filters,
    )

    def render_value_menus(values_by_key: dict[str, Iterable[object]]) -> None:
        """Render the class and filter menus. A selected value stays listed, so it can be reset."""
        with grid:
            for key in _CLASS_PARAMS:
                values = [*values_by_key.get(key, ()), selected[key]]
                options = {str(value): str(value) for value in values if value is not None}
                if PREDICTED_CLASS in options and key == "score_for":
                    options[PREDICTED_CLASS] = _("the predicted class")
                if options:
                    _render_menu(key, options)
            _render_filter_menus(frame, filters, values_by_key.get("where", ()))

    try:
        analysis, label_analysis = _analyze_upload(upload, request)
    except AmbiguousInputError as error:
        render_value_menus({error.argument: error.options})
        layout.prompt_for_input(error, str(_CONTROL_LABELS[error.argument]))
    except InputError:
        render_value_menus({})
        raise
    predictions = (label_analysis or analysis).statistics.predictions
    score_column = predictions.columns.score
    classes = [predictions.negative, predictions.positive]
    scored_classes = [*classes, *[PREDICTED_CLASS] * bool(label_analysis)] if score_column else []
    render_value_menus({"positive": classes, "score_for": scored_classes})
    description = "  \n".join(
        f"{_CONTROL_LABELS[key]}: {escape_markdown(name)}"
        for key, name in _get_used_columns(predictions.columns).items()
    )
    return PredictionSource(
        f"{upload.fingerprint} {score_column} {predictions.positive} {predictions.score_for}",
        analysis,
        description,
        scripts.generate_upload_script,
        label_analysis,
        partial(_render_comparison, upload, request, predictions),
    )


def _get_used_columns(columns: ReportColumns) -> dict[str, str]:
    """Return the name of each column in use, by its query parameter."""
    names = columns.label, columns.score, columns.predicted, columns.weights
    return {key: name for key, name in zip(_COLUMN_PARAMS, names, strict=True) if name}


def _render_comparison(
    upload: uploads.Upload,
    request: ReportOptions,
    predictions: PredictionSet,
    threshold: float | None,
) -> None:
    columns = predictions.columns
    used_names = _get_used_columns(columns).values()
    other_names = [
        name for name in upload.compute_cached(_list_score_columns) if name not in used_names
    ]
    if not other_names or not columns.score or columns.weights:
        return
    layout.render_section(_("Is another model better on the same rows?"))
    options = {_AUTOMATIC: _("None")} | {name: name for name in other_names}
    if other_column := controls.render_choice(
        _("Its scores"), "rival", options, _AUTOMATIC, style="menu"
    ):
        resolved = replace(
            request, label=columns.label, score=columns.score, positive=predictions.positive
        )
        try:
            comparison = upload.compute_cached(_compare_columns, resolved, other_column, threshold)
        except InputError as error:
            st.info(escape_markdown(str(error)))
            return
        st.markdown("\n\n".join(map(escape_markdown, comparison.build_summary())))


def _list_score_columns(file: Table) -> list[str]:
    return list(filter(TableProfile(file.frame).is_continuous, file.frame.columns))


def _compare_columns(
    file: Table, request: ReportOptions, other_column: str, threshold: float | None
) -> PairedTests:
    first = replace(request, by_threshold=True)
    second = replace(first, score=other_column, score_for=None, predicted=False)
    predictions_by_column = {
        str(column_request.score): PredictionSet.from_frame(file.frame, column_request)
        for column_request in (first, second)
    }
    return PairedTests.from_predictions(predictions_by_column, threshold)


def _analyze_file(file: Table, request: ReportOptions) -> ClassifierAnalysis:
    return ClassifierAnalysis.from_predictions(PredictionSet.from_frame(file.frame, request))


def _analyze_file_by_threshold(file: Table, request: ReportOptions) -> ClassifierAnalysis:
    """A separate function, because an upload caches one result per function."""
    return _analyze_file(file, replace(request, by_threshold=True))


def _analyze_upload(
    upload: uploads.Upload, request: ReportOptions
) -> tuple[ClassifierAnalysis, ClassifierAnalysis | None]:
    """Return the analyses for a threshold and for the predicted labels, if there are any.

    Rows without a predicted label are included only in the first.
    """
    try:
        analysis = upload.compute_cached(_analyze_file, request)
    except InputError:
        if not query_state.peek_param("threshold"):
            raise
        return upload.compute_cached(_analyze_file_by_threshold, request), None
    predictions = analysis.statistics.predictions
    if predictions.y_pred is None:
        return analysis, None
    if predictions.n_excluded and analysis.chart_data:
        return upload.compute_cached(_analyze_file_by_threshold, request), analysis
    return analysis, analysis


def _render_menu(key: str, options: dict[str, str], default_label: str = "") -> str | None:
    options = {_AUTOMATIC: default_label or _("Automatic")} | options
    # Another label column has other classes.
    reset_keys = _CLASS_PARAMS if key == "label" else ()
    label = str(_CONTROL_LABELS[key])
    return (
        controls.render_choice(
            label, key, options, _AUTOMATIC, style="menu", dependent_keys=reset_keys
        )
        or None
    )


def _render_filter_menus(
    frame: pd.DataFrame, selected_filters: list[str], suggested_filters: Iterable[object]
) -> None:
    """Render a menu of `column=value` filters for each column that separates prediction sets."""
    filters = [*selected_filters, *islice(map(str, suggested_filters), 1)]
    for index, (key, row_filter) in enumerate(zip(_FILTER_PARAMS, filters, strict=False)):
        column = row_filter.partition("=")[0]
        values = TableProfile(frame).get_distinct_values(column) if column in frame else []
        conditions = [f"{column}={value}" for value in get_unique_labels(values).values()]
        options = {_AUTOMATIC: _("Choose")} | {text: text for text in conditions or [row_filter]}
        options[_ALL_ROWS] = _("All")
        label, later_keys = str(_CONTROL_LABELS["where"]), _FILTER_PARAMS[index + 1 :]
        controls.render_choice(
            label, key, options, _AUTOMATIC, style="menu", dependent_keys=later_keys
        )
