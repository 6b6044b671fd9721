"""The controls, tables, sections and summary of the classifier page."""

import json
import math
from contextvars import copy_context
from typing import cast

import streamlit as st

from honest_tuning.dashboard.ui import controls, layout, query_state
from honest_tuning.dashboard.ui.downloads import encode_csv, render_download_button
from honest_tuning.dashboard.ui.layout import MetricCard
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components
from honest_tuning.dashboard.views.classifier import charts
from honest_tuning.dashboard.views.classifier.analysis import ClassifierAnalysis, ThresholdOptions
from honest_tuning.dashboard.views.lesson_charts import render_score_scatter
from honest_tuning.i18n import _, current_language, format_number, get_number_symbols
from honest_tuning.metrics.counts import (
    MAX_TUNING_SAMPLES,
    MIN_TUNING_CLASS_SIZE,
    N_TUNING_REPEATS,
    ThresholdTuningResult,
)
from honest_tuning.metrics.formulas import ConfidenceLimits
from honest_tuning.metrics.result import BinaryReport, BinaryStatistics
from honest_tuning.model_selection.intervals import MeanEstimate

_MAX_CLASS_NAME_LENGTH = 30
_MAX_COARSE_SCORE_COUNT = 20


def get_selected_threshold() -> float | None:
    threshold = query_state.get_param("threshold", query_state.FloatRange(), math.nan)
    return None if math.isnan(threshold) else threshold


def render_threshold_controls(
    thresholds: ThresholdOptions, selected: float | None, *, has_labels: bool
) -> None:
    """Render the slider, the text input and the preset buttons.

    With `has_labels`, add a button that clears the threshold, so that the predicted labels apply.
    """
    controls.render_select_slider(
        _("Threshold"),
        "threshold",
        thresholds.steps,
        thresholds.default,
        format_func=_format_threshold,
        help=_(
            "A row is predicted positive if its score is above this. For scores that have no "
            "usual threshold, the slider starts at the best KS."
        ),
    )
    controls.render_number_input(
        _("Or type a threshold"),
        "threshold",
        "" if selected is None else _format_threshold(selected),
        placeholder=_format_threshold(thresholds.default),
    )
    preset_labels = {"f1": _("Best F1"), "ks": _("Best KS")}
    presets: dict[str, float | None] = {
        preset_labels[metric_key]: value for metric_key, value in thresholds.best.items()
    }
    if has_labels:
        presets[_("Predicted labels")] = None
    with st.container(horizontal=True, gap="xsmall"):
        for label, value in presets.items():
            st.button(label, on_click=query_state.set_param, args=("threshold", value))


def render_confusion_matrix(report: BinaryReport) -> None:
    negative, positive = (name[:_MAX_CLASS_NAME_LENGTH] for name in report.classes)
    tn, fp, fn, tp = (
        format_number(count, "n" if isinstance(count, int) else "sig4")
        for count in (report.tn, report.fp, report.fn, report.tp)
    )
    layout.render_text_table(
        [_("Predicted →"), negative, positive],
        [
            [_("truly {name}", name=negative), tn, fp],
            [_("truly {name}", name=positive), fn, tp],
        ],
    )


def render_class_table(report: BinaryReport) -> None:
    rows = []
    for name, scores in report.classes.items():
        formatted_scores = (
            format_number(score, "pct") for score in (scores.precision, scores.recall, scores.f1)
        )
        rows.append([name[:_MAX_CLASS_NAME_LENGTH], *formatted_scores])
        if report.intervals:
            formatted_intervals = map(_format_interval, report.intervals["classes"][name].values())
            rows.append(["", *formatted_intervals, ""])
    layout.render_text_table([_("Class"), _("Precision"), _("Recall"), _("F1")], rows)
    st.markdown(
        translate_markdown(
            "Matthews' correlation (MCC): **{mcc}**", mcc=format_number(report.mcc, "dec3")
        )
    )


def render_metrics(report: BinaryReport) -> None:
    intervals = report.intervals or {}
    row_count_note = _("Rows: {rows:n}", rows=report.rows)
    layout.render_metrics(
        _make_percent_metric(
            _("Accuracy"),
            report.accuracy,
            _format_interval(intervals.get("accuracy")) or row_count_note,
        ),
        _make_percent_metric(
            _("ROC AUC"), report.roc_auc, _format_interval(intervals.get("roc_auc"))
        ),
        _make_percent_metric(
            _("Average precision"), report.average_precision, _("as in scikit-learn")
        ),
        _make_percent_metric(_("PR area"), report.pr_auc, _("as in Spark")),
    )


def render_report_downloads(report: BinaryReport) -> None:
    # Download callbacks run outside the rerun, so they need its context for the session's language.
    run_in_context = copy_context().run
    with st.container(horizontal=True):
        render_download_button(
            _("Report as CSV"), lambda: encode_csv(run_in_context(report.to_frame)), "report.csv"
        )
        render_download_button(
            _("Report as JSON"),
            lambda: json.dumps(run_in_context(report.to_dict), indent=2, ensure_ascii=False),
            "report.json",
        )


def render_calibration(report: BinaryReport) -> None:
    if not report.reliability:
        return
    layout.render_section(_("Do the probabilities mean what they say?"))
    left, right = st.columns(2, gap="medium")
    with left:
        layout.render_metrics(
            MetricCard(_("Brier score"), format_number(report.brier, "dec3"), _("lower is better")),
            MetricCard(_("Log loss"), format_number(report.log_loss, "dec3"), _("lower is better")),
        )
        st.markdown(
            translate_markdown(
                "Of the rows that get a probability of 80%, about 80% should be positive. Each dot "
                "is a tenth of the scale, and belongs on the dashed line. A small dot has few "
                "rows, and strays far by chance alone."
            )
        )
    with right:
        charts.render_reliability_diagram(report)


def render_ks_comparison(report: BinaryReport) -> None:
    if report.ks_threshold is None:
        return
    layout.render_section(_("Why are there two KS values?"))
    left, right = st.columns(2, gap="medium")
    with left:
        threshold_note = translate_markdown(
            "score > {threshold}", threshold=_format_threshold(report.ks_threshold)
        )
        layout.render_metrics(
            _make_percent_metric(_("Exact KS"), report.ks, threshold_note),
            _make_percent_metric(_("KS on the 0.1 grid"), report.ks_grid, _("11 thresholds")),
        )
        st.markdown(
            translate_markdown(
                "KS is the widest gap between the true and the false positive rate, in either "
                "direction. Exact KS tries every score as the threshold. A widely copied Spark "
                "routine tries only 0, 0.1, …, 1, and only TPR − FPR, so it can only come out "
                "the same or lower. If a model splits the classes perfectly but all its scores "
                "lie between 0.01 and 0.04, exact KS is 100% and the grid's is 0%."
            )
        )
        st.markdown(_describe_ks_difference(report))
    if report.ks_table:
        with right:
            _render_ks_grid_table(report)


def _render_ks_grid_table(report: BinaryReport) -> None:
    best_point = max(report.ks_table, key=lambda point: point.tpr - point.fpr)
    layout.render_text_table(
        [_("Score from"), _("TPR"), _("FPR"), _("TPR − FPR")],
        [
            [
                "★ " * (point is best_point) + format_number(point.threshold, "dec1"),
                *(
                    format_number(rate, "pct")
                    for rate in (point.tpr, point.fpr, point.tpr - point.fpr)
                ),
            ]
            for point in report.ks_table
        ],
    )


def render_threshold_tuning(analysis: ClassifierAnalysis) -> str:
    """Render the split-half experiment, and return its metric key, or "" if it cannot run."""
    layout.render_section(
        _("Does the best threshold keep its promise?"),
        translate_markdown(
            "A threshold is a hyperparameter too. Pick the best one on a random half of the rows, "
            "where it :orange[**claims**] a validation score. Then see what it "
            ":blue[**delivers**] as a test score on the other half."
        ),
    )
    if analysis.statistics.predictions.weights is not None:
        st.info(
            translate_markdown(
                "This experiment counts every row once, so it is not run with weights."
            )
        )
        return ""
    if not analysis.split_half_results:
        st.info(
            translate_markdown(
                "This needs scores for at least {rows:n} rows of each class.",
                rows=MIN_TUNING_CLASS_SIZE,
            )
        )
        return ""
    left, right = st.columns(2, gap="medium")
    with left:
        metric_key = controls.render_choice(
            _("Tune for"), "goal", {"f1": _("F1"), "ks": _("KS")}, "f1"
        )
        split_half = analysis.split_half_results[metric_key]
        size_note = translate_markdown(
            "on {rows:n} rows", rows=split_half.n_positive + split_half.n_negative
        )
        layout.render_metrics(
            components.make_validation_card(
                split_half.validation_scores.mean(), size_note, _("Mean claimed")
            ),
            components.make_test_card(
                split_half.test_scores.mean(), size_note, _("Mean delivered")
            ),
        )
        layout.render_metrics(
            components.make_gap_card(MeanEstimate.from_values(split_half.score_differences))
        )
        st.markdown(
            translate_markdown(
                "One half may get the easy rows and leave the hard ones to the other, which "
                "spreads the points to both sides of the diagonal. So every pair of halves is "
                "used both ways round: that luck cancels, and the mean gap is what choosing adds."
            )
        )
        if len(analysis.statistics.predictions.y_true) > MAX_TUNING_SAMPLES:
            st.caption(
                translate_markdown(
                    "Each repeat uses a sample of {rows:n} rows. Tuning on more rows usually "
                    "leaves a smaller gap.",
                    rows=MAX_TUNING_SAMPLES,
                )
            )
    with right:
        render_score_scatter(
            split_half.validation_scores,
            split_half.test_scores,
            title=_("Claimed (validation) against delivered (test)"),
            count_label=_("Halves"),
        )
    return metric_key


def _make_percent_metric(label: str, score: float | None, note: str) -> MetricCard:
    return MetricCard(label, format_number(score, "pct"), note)


def _format_interval(interval: ConfidenceLimits | None) -> str:
    return _("{low:pt}–{high:pct}", low=interval[0], high=interval[1]) if interval else ""


def _format_threshold(threshold: float) -> str:
    """Return `threshold` localized at full precision, because rounding can change the counts."""
    decimal_separator = get_number_symbols(current_language.get())["decimal"]
    return repr(threshold).removesuffix(".0").replace(".", decimal_separator).replace("-", "−")


def describe_decision_rule(report: BinaryReport) -> str:
    if report.threshold is None:
        return translate_markdown(
            "The positive class is **{positive}**, and the counts follow the predicted labels.",
            positive=report.positive,
        )
    return translate_markdown(
        "The positive class is **{positive}**, predicted where the score is above **{threshold}**.",
        positive=report.positive,
        threshold=_format_threshold(report.threshold),
    )


def describe_confusion_matrix(report: BinaryReport) -> list[str]:
    tp, fp, fn, tn = cast(tuple[float, ...], (report.tp, report.fp, report.fn, report.tn))
    n_positive, n_negative = tp + fn, fp + tn
    counts_sentence = translate_markdown(
        "The classifier finds **{tp:n} of {positives:n}** rows of “{positive}”, and raises a "
        "false alarm on **{fp:n} of {negatives:n}** others.",
        tp=tp,
        positives=n_positive,
        positive=report.positive,
        fp=fp,
        negatives=n_negative,
    )
    weights_sentence = translate_markdown(
        "Every row counts as much as its weight, in all the numbers on this page."
    )
    return [
        weights_sentence if report.columns.weights else counts_sentence,
        translate_markdown(
            "Its accuracy is **{accuracy:pct}**. Always answering with the larger class would "
            "score {baseline:pct}.",
            accuracy=report.accuracy,
            baseline=max(n_positive, n_negative) / (n_positive + n_negative),
        ),
    ]


def describe_roc_auc(statistics: BinaryStatistics) -> str:
    auc = statistics.ranking.roc_auc
    if auc is None:
        return ""
    definition = translate_markdown(
        "Of all pairs of a positive and a negative row, **{auc:pct}** are ranked the right way "
        "round, counting a tie as half. That is ROC AUC, and no threshold changes it.",
        auc=auc,
    )
    if statistics.auc_interval is None:
        return definition
    low, high = statistics.auc_interval
    interval_sentence = translate_markdown(
        "Its 95% interval runs from {low:pct} to {high:pct}.", low=low, high=high
    )
    return f"{definition} {interval_sentence}"


def describe_coarse_scores(statistics: BinaryStatistics) -> str:
    """Return a caveat if the scores take few distinct values, otherwise an empty string."""
    counts = statistics.counts
    if counts is None or not 1 < len(counts.scores) <= min(
        _MAX_COARSE_SCORE_COUNT, len(statistics.predictions.y_true) / 2
    ):
        return ""
    return translate_markdown(
        "There are only **{count:n} different scores**, so the counts change only when the "
        "threshold passes one of them. With so few points, the PR area's straight lines and "
        "average precision's steps can be far apart.",
        count=len(counts.scores),
    )


def _describe_ks_difference(report: BinaryReport) -> str:
    assert report.ks is not None
    assert report.ks_threshold is not None
    if report.ks_grid is None:
        return translate_markdown(
            "The grid runs from 0 to 1, so it does not apply to these scores."
        )
    if math.isclose(report.ks, report.ks_grid):
        return translate_markdown(
            "Here the two agree, because one of the grid's thresholds reaches the widest gap. "
            "They differ when that gap lies between two of them."
        )
    if report.ks - report.ks_grid < 1e-4:
        return translate_markdown("Here the grid falls short by less than 0.01 points.")
    return translate_markdown(
        "Here the grid falls **{missed:pt2}** points short: none of its thresholds gives a "
        "TPR − FPR as large as the gap at {threshold}.",
        missed=report.ks - report.ks_grid,
        threshold=_format_threshold(report.ks_threshold),
    )


def describe_threshold_tuning(split_half: ThresholdTuningResult) -> str:
    gap = MeanEstimate.from_values(split_half.score_differences)
    means = translate_markdown(
        "A threshold tuned on one half claimed **{claimed:pct}** on average, and delivered "
        "**{delivered:pct}** on the other.",
        claimed=split_half.validation_scores.mean(),
        delivered=split_half.test_scores.mean(),
    )
    if gap.sign > 0:
        conclusion = translate_markdown(
            "Choosing the threshold flattered its score: the winner's curse again."
        )
    else:
        conclusion = translate_markdown("These repeats do not show a difference between the two.")
    return f"{means} {conclusion}"


def describe_method() -> list[str]:
    return [
        translate_markdown(
            "The rows are sorted once, and both classes are counted at each distinct score. Every "
            "number is exact; a chart of many rows draws a few hundred of its points."
        ),
        translate_markdown(
            "A row whose score equals the threshold counts as negative. On the 0.1 grid it counts "
            "as positive, as in the Spark routine that the grid comes from."
        ),
        translate_markdown(
            "ROC AUC and the PR area add up trapezoids, and the PR curve starts at its first "
            "point's precision, as in Spark. Average precision adds up steps, as in scikit-learn."
        ),
        translate_markdown(
            "The intervals are Wilson's for proportions and DeLong's for ROC AUC. They assume "
            "independent rows and a threshold that was not chosen on them, and DeLong's is rough "
            "on few rows."
        ),
        translate_markdown(
            "Each of {repeats:n} repeats halves both classes at random and finds the best "
            "threshold for one half, midway between two of its scores. Then the halves change "
            "places. Above {most:n} rows, each repeat uses a sample of that size.",
            repeats=N_TUNING_REPEATS,
            most=MAX_TUNING_SAMPLES,
        ),
        translate_markdown(
            "The ± on this page covers the choice of halves only, not the choice of rows."
        ),
    ]
