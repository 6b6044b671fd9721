"""The evaluate page: input, controls, chart and summary of a nested cross-validation."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import streamlit as st

from honest_tuning.dashboard.ui import charts, controls, job_client, layout, query_state
from honest_tuning.dashboard.ui.downloads import render_download_button
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views import table_upload
from honest_tuning.data.builtin import load_biopsies
from honest_tuning.data.preparation.table import PreparedData
from honest_tuning.errors import AmbiguousInputError
from honest_tuning.i18n import _
from honest_tuning.model_selection.evaluation.plan import make_plan
from honest_tuning.model_selection.evaluation.report import MAX_LISTED_CANDIDATES, build_score_rows
from honest_tuning.model_selection.evaluation.result import EvaluationResult
from honest_tuning.model_selection.evaluation.summary import summarize_folds
from honest_tuning.model_selection.model_registry import MODEL_NAMES, get_model_spec
from honest_tuning.results import format_params

_CLASSIFICATION_METRICS = ("accuracy", "balanced_accuracy", "f1", "roc_auc")
_REGRESSION_METRICS = ("r2", "neg_root_mean_squared_error", "neg_mean_absolute_error")


def load_upload() -> PreparedData:
    """Return the prepared upload. Stop the page if it is missing or a column is ambiguous."""
    if (upload := table_upload.render_uploader()) is None:
        raise layout.StopRendering
    return table_upload.render_column_controls(upload, any_task=True)


def load_example() -> PreparedData:
    return PreparedData(load_biopsies(), {}, None, ())


def evaluate_selected_models(prepared: PreparedData) -> EvaluationResult:
    """Render the model, metric and repeats controls, and evaluate the selection."""
    n_classes = len(prepared.dataset.class_names)
    model_names = {key: str(get_model_spec(key, n_classes).name) for key in MODEL_NAMES}
    metrics = (
        _CLASSIFICATION_METRICS + ("average_precision",) * (n_classes == 2)
        if n_classes
        else _REGRESSION_METRICS
    )
    with st.grid(4, min_column_width=150, gap="xsmall"):
        model_key = controls.render_choice(_("Model"), "model", model_names, "tree", style="menu")
        other_names = [name for key, name in model_names.items() if key != model_key]
        controls.render_multiselect(
            _("Compare with"),
            "rivals",
            list(model_names.values()),
            visible_options=other_names,
            placeholder=_("None"),
        )
        metric = controls.render_choice(
            _("Metric"), "scoring", {key: key for key in metrics}, metrics[0], style="menu"
        )
        repeats = 1  # Time-ordered splits are deterministic, so repeats would be identical.
        if prepared.dataset.times is None:
            repeats = controls.render_slider(_("Repeats of five folds"), "rounds", range(1, 11), 3)
    model_keys = dict.fromkeys(
        [model_key, *query_state.get_list_param("rivals", list(model_names))]
    )
    try:
        plan = make_plan(
            {model_names[key]: key for key in model_keys}, prepared, metric, repeats=repeats
        )
    except AmbiguousInputError as error:
        layout.prompt_for_input(error, _("Values that count as positive"))
    return summarize_folds(plan, job_client.get_results(plan.jobs))


def render_metrics(result: EvaluationResult) -> None:
    interval = _(
        "{low} to {high}",
        low=result.format_score(result.low),
        high=result.format_score(result.high),
    )
    optimistic_labels = (_("The search claimed"), _("With shuffled rows"))
    with st.container(horizontal=True, gap="medium", border=True):
        score = result.format_score(result.score)
        st.metric(
            f":blue[**{_('Report this')}**]",
            score,
            width="content",
            delta_description=escape_markdown(result.metric),
        )
        st.metric(_("95% interval"), interval, width="content")
    with st.grid(4, min_column_width=130, gap="xsmall"):
        for label, reference in result.reference_scores.items():
            title = f":orange[**{label}**]" if label in optimistic_labels else label
            st.metric(title, result.format_score(reference))


def render_score_chart(result: EvaluationResult) -> None:
    labels, scores, lows, highs, fold_scores, colors = zip(*build_score_rows(result), strict=True)
    fold_counts = list(map(len, fold_scores))
    charts.render_chart(
        _build_score_chart,
        result.is_proportion,
        labels,
        alt_text=_(
            "The score to report with its interval, beside the claimed score and the baselines."
        ),
        estimates={"label": labels, "score": scores, "low": lows, "high": highs, "color": colors},
        folds={
            "label": np.repeat(labels, fold_counts),
            "score": np.concatenate(fold_scores),
            "color": np.repeat(colors, fold_counts),
        },
    )


def _build_score_chart(is_proportion: bool, labels: Sequence[str]) -> Any:
    number_format = ".1%" if is_proportion else ",.4~r"
    x = (
        alt.X("score:Q", title=_("Score"))
        .scale(zero=False, padding=12)
        .axis(format=".1~%" if is_proportion else number_format, tickCount=5)
    )
    encoding: dict[str, Any] = {
        "y": alt.Y("label:N", title=None).scale(domain=list(labels)).axis(labelLimit=150),
        "color": alt.Color("color:N", scale=None),
        "tooltip": [
            charts.make_tooltip("label", " "),
            charts.make_tooltip("score", _("Score"), number_format),
        ],
    }
    return alt.layer(
        charts.make_chart("estimates")
        .mark_rule(strokeWidth=12, opacity=0.35)
        .encode(x="low:Q", x2="high:Q", **encoding),
        charts.make_chart("folds").mark_tick(thickness=1.5, size=22).encode(x=x, **encoding),
        charts.make_chart("estimates").mark_circle(size=190, opacity=1).encode(x=x, **encoding),
    ).properties(title=_("Band: 95% interval. Strokes: outer folds"), height=90 + 42 * len(labels))


def render_report(result: EvaluationResult) -> None:
    with st.grid(2, min_column_width=330, gap="medium") as grid:
        with grid.cell():
            st.markdown(f"#### {_('Methods')}", anchors=False)
            st.code(result.methods, None, wrap_lines=True)
            render_download_button(_("Download the report"), result.to_html(), "report.html")
        with grid.cell():
            st.markdown(f"#### {_('How often each setting won')}", anchors=False)
            win_counts = list(result.wins.items())[:MAX_LISTED_CANDIDATES]
            layout.render_text_table(
                [_("Setting"), _("Outer folds")], [[name, str(count)] for name, count in win_counts]
            )


def build_summary(result: EvaluationResult) -> list[str]:
    return [
        translate_markdown("Report **{headline}**.", headline=result.headline),
        escape_markdown(str(result.verdict)),
        translate_markdown(
            "Ship {model} with {setting}.",
            model=result.search,
            setting=format_params(result.shipped),
        ),
        escape_markdown(str(result.why)),
        *(
            escape_markdown(str(note))
            for note in result.notes
            if note not in result.plan.prepared.notes
        ),
    ]


def describe_method() -> list[str]:
    return [
        translate_markdown(
            "Each outer fold is scored by the winner of a whole search on the other rows. The "
            "model to ship is the winner of one last search on all rows."
        ),
        translate_markdown(
            "The folds share their training rows, so the usual standard error is too small. The "
            "interval has Nadeau and Bengio's correction, and so do the paired comparisons."
        ),
        translate_markdown(
            "Any imputing, encoding or scaling is learned from each model's training rows alone."
        ),
    ]
