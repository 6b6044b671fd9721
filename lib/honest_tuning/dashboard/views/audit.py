"""The audit page: input, charts, summary and script."""

from collections.abc import Callable
from typing import Any

import altair as alt
import numpy as np
import streamlit as st

from honest_tuning.dashboard.ui import charts, controls, job_client, layout, uploads
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.data.files import Table
from honest_tuning.errors import AmbiguousInputError
from honest_tuning.experiments.honest import NON_NESTED_SPEC
from honest_tuning.i18n import _
from honest_tuning.model_selection.audit.cv_results import CVResults, find_score_columns
from honest_tuning.model_selection.audit.result import AuditResult
from honest_tuning.model_selection.audit.search_audit import audit
from honest_tuning.model_selection.audit.splits import list_fold_counts
from honest_tuning.model_selection.intervals import TIE_TOLERANCE
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable
from honest_tuning.results import format_params

_EXPORT_SNIPPET = 'pandas.DataFrame(search.cv_results_).to_csv("search.csv")'
_UPLOAD_SLOT = uploads.UploadSlot(
    "search", ("scorer", "tried", "folds", "better"), find_score_columns
)
_TEST_SIZE_OPTIONS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.33, 0.4, 0.5)
MAX_PLOTTED_CANDIDATES = 60


def audit_lesson_search(config: ExperimentConfig) -> AuditResult:
    return _audit_table(config, job_client.get_table(config.make_job(NON_NESTED_SPEC)))


@job_client.cache_data
def _audit_table(config: ExperimentConfig, table: ScoreTable) -> AuditResult:
    fold_scores = table.get_fold_scores(config.metric)
    config.require_scores(fold_scores.mean(axis=1))
    columns = {f"split{fold}_test_score": scores for fold, scores in enumerate(fold_scores.T)}
    return audit(
        {"params": config.model_spec.candidate_params, **columns}, folds=fold_scores.shape[1]
    )


def _list_metrics(file: Table) -> dict[str, str]:
    return {name: name for name in find_score_columns(file.frame)}


def _count_splits(file: Table, metric: str) -> int:
    return int(CVResults.from_frame(file.frame, metric).fold_scores.shape[1])


def _audit_file(
    file: Table,
    metric: str,
    folds: int | None,
    test_share: float | None,
    lower_is_better: bool | None,
) -> AuditResult:
    return audit(
        file.frame, metric, folds=folds, test_share=test_share, lower_is_better=lower_is_better
    )


def audit_uploaded_search() -> AuditResult:
    """Return the audit of the uploaded file, or stop the page if there is none."""
    label = _("Upload a search's cv_results_, or Optuna's trials")
    if not (upload := uploads.render_uploader(_UPLOAD_SLOT, label)):
        st.code(_EXPORT_SNIPPET, wrap_lines=True)
        raise layout.StopRendering
    metrics = upload.compute_cached(_list_metrics)
    metric = next(iter(metrics))
    with st.grid(3, min_column_width=220, gap="xsmall"):
        if len(metrics) > 1:
            metric = controls.render_choice(
                _("Metric"), "scorer", metrics, metric, style="menu", dependent_keys=["better"]
            )
        n_splits = upload.compute_cached(_count_splits, metric)
        folds, test_share = _render_splits_menu(n_splits)
        directions = {"": _("Automatic"), "high": _("A high score"), "low": _("A low score")}
        direction = controls.render_choice(_("Better is"), "better", directions, "", style="menu")
    lower_is_better = direction == "low" if direction else None
    try:
        return upload.compute_cached(_audit_file, metric, folds, test_share, lower_is_better)
    except AmbiguousInputError as error:
        layout.prompt_for_input(error, _("Better is"))


def _render_splits_menu(n_splits: int) -> tuple[int | None, float | None]:
    """Return the selected `folds` and `test_share`; at most one is not `None`."""
    options = {0.0: _("Automatic")}
    for folds in reversed(list_fold_counts(n_splits)):
        options[float(folds)] = _(
            "{rounds:n} × {folds:n} folds", rounds=n_splits / folds, folds=folds
        )
    for test_size in _TEST_SIZE_OPTIONS:
        options[test_size] = _("shuffled, {share:pct0} to test", share=test_size)
    selection = controls.render_choice(
        _("How the rows were split"), "folds", options, 0.0, style="menu"
    )
    return (int(selection), None) if selection > 1 else (None, selection or None)


def render_ranking(result: AuditResult, labels: list[str], *, in_percent: bool) -> None:
    """Plot the scores of the `len(labels)` best candidates, and the corrected score."""
    top_candidates = result.ranking.head(len(labels))
    tied_label, worse_label = _("Like the winner"), _("Clearly behind")
    corrected_label = _("Corrected score")
    series = [tied_label, worse_label, corrected_label][: 2 if result.corrected is None else 3]
    if result.indistinguishable is None:
        series = tied_label, worse_label = [_("Winner"), _("Other settings")]
    scores = top_candidates["score"].to_numpy()
    standard_errors = top_candidates["standard_error"].to_numpy()
    charts.render_chart(
        _build_ranking_chart,
        in_percent,
        tuple(series),
        _("The leading settings")
        if result.standard_error is None
        else _("The leading settings, ± one standard error"),
        alt_text=_(
            "The best settings' scores with their standard errors, and the corrected score."
        ),
        candidates={
            "rank": np.arange(1, len(top_candidates) + 1),
            "setting": labels,
            "score": scores,
            "low": scores - standard_errors,
            "high": scores + standard_errors,
            "series": np.where(top_candidates["like_winner"], tied_label, worse_label),
        },
        corrected={"score": [result.corrected], "series": [corrected_label]},
    )


def _make_score_encodings(in_percent: bool) -> tuple[alt.Y, alt.Tooltip]:
    axis = alt.Axis(format=".2~%" if in_percent else ",.4~r", tickCount=5)
    y = alt.Y("score:Q", title=_("Validation score"), axis=axis).scale(zero=False)
    return y, charts.make_tooltip("score", _("Validation score"), ".2%" if in_percent else ",.4~r")


def _build_ranking_chart(in_percent: bool, series: tuple[str, ...], title: str) -> Any:
    y, score_tooltip = _make_score_encodings(in_percent)
    colors = dict(
        zip(
            series, (charts.VALIDATION_COLOR, charts.NEUTRAL_COLOR, charts.TEST_COLOR), strict=False
        )
    )
    color = charts.make_color_encoding("series", colors, columns=2, symbolOpacity=1)
    candidates = charts.make_chart("candidates").encode(
        x=alt.X("rank:Q", title=_("Rank"))
        .scale(zero=False, nice=False, padding=8)
        .axis(tickMinStep=1, format="d", grid=False),
        color=color,
        tooltip=[charts.make_tooltip("setting", _("Setting")), score_tooltip],
    )
    return alt.layer(
        candidates.mark_rule(opacity=0.4).encode(y="low:Q", y2="high:Q"),
        candidates.mark_circle(size=45, opacity=1).encode(y=y),
        charts.make_chart("corrected")
        .mark_rule(strokeWidth=2.5, strokeDash=[6, 4])
        .encode(y=y, color=color, tooltip=[charts.make_tooltip("series", " "), score_tooltip]),
    ).properties(title=title, height=400)


def render_tuning_curve(result: AuditResult, budget: int, *, in_percent: bool) -> None:
    budgets, curve = list(result.expected_best), result.curve
    max_budget = budgets[-1]
    steps = (1, 2, 5) if max_budget <= 200 else (1,)
    ticks = (step * 10**power for power in range(len(str(max_budget))) for step in steps)
    charts.render_chart(
        _build_tuning_curve_chart,
        in_percent,
        (*(tick for tick in ticks if tick < 0.6 * max_budget), max_budget),
        alt_text=_("The expected best score against the number of settings tried."),
        curve={"budget": budgets, "score": curve.expected, "low": curve.low, "high": curve.high},
        selected={"budget": [budget], "score": [result.expected_best[budget]]},
    )


def _build_tuning_curve_chart(in_percent: bool, ticks: tuple[int, ...]) -> Any:
    y, score_tooltip = _make_score_encodings(in_percent)
    x = charts.make_log_axis("budget", _("Settings compared"), ticks)
    tooltips = [charts.make_tooltip("budget", _("Settings compared"), ",d"), score_tooltip]
    curve = charts.make_chart("curve").encode(x=x, tooltip=tooltips)
    return alt.layer(
        curve.mark_area(color=charts.VALIDATION_COLOR, opacity=0.15).encode(y="low:Q", y2="high:Q"),
        curve.mark_line(color=charts.VALIDATION_COLOR, strokeWidth=2.5).encode(y=y),
        charts.make_chart("selected")
        .mark_circle(color=charts.VALIDATION_COLOR, size=160, opacity=1)
        .encode(x=x, y=y, tooltip=tooltips),
    ).properties(title=_("Expected best, 80% band"), height=315)


def build_summary(
    result: AuditResult, budget: int, format_score: Callable[[float | None], str]
) -> list[str]:
    scores = {
        "reported": format_score(result.reported),
        "corrected": format_score(result.corrected),
    }
    if result.inflation is None:
        conclusion = translate_markdown("The search reports **{reported}**.", **scores)
    elif result.inflation > TIE_TOLERANCE * abs(result.reported):
        conclusion = translate_markdown(
            "The search reports **{reported}**. Scored on folds that had no say in the choice, it "
            "comes to **{corrected}**.",
            **scores,
        )
    else:
        conclusion = translate_markdown(
            "The search reports **{reported}**, and the corrected score is **{corrected}**. This "
            "check finds no inflation, which does not prove that there is none.",
            **scores,
        )
    comparison = translate_markdown(
        "**{count:n} of {others:n}** other settings cannot be told from the winner on these "
        "{folds:n} folds. That does not show that they are equally good.",
        count=result.indistinguishable,
        others=len(result.ranking) - 1,
        folds=result.folds,
    )
    return [
        translate_markdown("The winner is {setting}.", setting=format_params(result.winner)),
        conclusion,
        *(
            []
            if result.indistinguishable is None
            else [comparison, _describe_simplest(result, format_score)]
        ),
        translate_markdown(
            "With a random {budget:n} of these settings you could expect to report **{score}**. "
            "That is a validation score too, so it includes luck.",
            budget=budget,
            score=format_score(result.expected_best[budget]),
        ),
        *(escape_markdown(str(note)) for note in result.notes),
    ]


def _describe_simplest(result: AuditResult, format_score: Callable[[float | None], str]) -> str:
    if result.simplest is None:
        return translate_markdown("The lab knows no order of simplicity for these parameters.")
    return translate_markdown(
        "The simplest setting within one standard error of the winner is {setting}, with {score} "
        "(judged by {names}).",
        setting=format_params(result.simplest.setting),
        score=format_score(result.simplest.score),
        names=", ".join(result.simplest.judged_by),
    )
