"""Cached results, charts and summary for the page on selection bias over many splits."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts, job_client, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components
from honest_tuning.experiments.search import BestCandidates
from honest_tuning.experiments.splits import (
    BudgetCurves,
    DefaultComparison,
    GapCurvePoint,
    RepeatedHoldoutScores,
    TrainSizeCurve,
)
from honest_tuning.i18n import _
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, MeanEstimate
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable

CURVE_HEIGHT = 350


@job_client.cache_data
def summarize_splits(
    config: ExperimentConfig, tables: list[ScoreTable]
) -> tuple[BestCandidates, BudgetCurves, DefaultComparison]:
    scores = RepeatedHoldoutScores.from_tables(config, tables)
    best_candidates = scores.select_best()
    return (
        best_candidates,
        BudgetCurves.from_scores(config, scores),
        DefaultComparison.from_tables(config, tables, best_candidates),
    )


@job_client.cache_data
def compute_train_size_curve(
    config: ExperimentConfig, subsample_tables: list[ScoreTable], full_tables: list[ScoreTable]
) -> TrainSizeCurve:
    return TrainSizeCurve.from_tables(config, subsample_tables, full_tables)


def render_default_comparison(comparison: DefaultComparison) -> None:
    default_mean = MeanEstimate.from_values(comparison.default_scores)
    gain = MeanEstimate.from_values(comparison.gains)
    n_better = (comparison.gains > TIE_TOLERANCE).sum()
    n_worse = (comparison.gains < -TIE_TOLERANCE).sum()
    layout.render_metrics(
        components.make_test_card(
            default_mean.value, components.format_margin(default_mean), _("Untuned default")
        ),
        layout.MetricCard(
            _("Gain from tuning"),
            _("{gap:+pt} points", gap=gain.value),
            components.format_margin(gain),
        ),
        layout.MetricCard(
            _("Tuning ahead"),
            _("{part:n} of {whole:n}", part=n_better, whole=len(comparison.gains)),
            translate_markdown("and behind on {count:n}", count=n_worse),
        ),
    )


def render_gap_by_split(score_gaps: Floats) -> None:
    mean = MeanEstimate.from_values(score_gaps)
    charts.render_chart(
        _build_gap_by_split,
        alt_text=_("Each split's gap, scattered around the mean gap."),
        origin=charts.ORIGIN_DATA,
        gaps={"split": np.arange(len(score_gaps)), "gap": score_gaps * 100},
        mean={"gap": [mean.value * 100], "low": [mean.low * 100], "high": [mean.high * 100]},
    )


def _build_gap_by_split() -> Any:
    y = alt.Y("gap:Q", title=_("Validation minus test, in points"))
    mean = (
        charts.make_chart("mean")
        .encode(
            color=charts.make_color_encoding(
                "label", {_("Mean, with its 95% interval"): charts.ACCENT_COLOR}
            )
        )
        .transform_calculate(label=repr(_("Mean, with its 95% interval")))
    )
    points = charts.make_chart("gaps").encode(
        x=alt.X("split:Q", title=_("Split")).scale(nice=False, padding=6).axis(tickMinStep=1),
        y=y,
        tooltip=[
            charts.make_tooltip("split", _("Split"), "d"),
            charts.make_tooltip("gap", _("Gap"), charts.POINTS_FORMAT),
        ],
    )
    return alt.layer(
        mean.mark_rect(opacity=0.22).encode(y="low:Q", y2="high:Q"),
        charts.make_zero_rule(),
        points.mark_circle(size=40, color=charts.NEUTRAL_COLOR, opacity=0.9),
        mean.mark_rule(strokeWidth=2.5).encode(y=y),
    ).properties(title=_("The gap on each split"), height=430)


def render_gap_by_budget(budget_curves: BudgetCurves) -> None:
    _render_gap_curves(
        {
            _("Random search"): budget_curves.random_points,
            _("Grid search"): budget_curves.grid_points,
        },
        title=_("The gap, by settings compared"),
        x_title=_("Settings compared"),
    )


def render_gap_by_train_size(points: Sequence[GapCurvePoint]) -> None:
    _render_gap_curves(
        {_("Search of all settings"): points},
        title=_("The gap, by rows"),
        x_title=_("Rows to tune on"),
    )


def _render_gap_curves(
    series: Mapping[str, Sequence[GapCurvePoint]], *, title: str, x_title: str
) -> None:
    sizes = [point.size for points in series.values() for point in points]
    mean_gaps = [point.gap for points in series.values() for point in points]
    charts.render_chart(
        _build_gap_curves,
        tuple(series),
        title,
        x_title,
        _select_log_ticks(sizes),
        alt_text=_(
            "The mean gap with its 95% interval, as the size of the search or the data grows."
        ),
        origin=charts.ORIGIN_DATA,
        curves={
            "series": [name for name, points in series.items() for _point in points],
            "size": sizes,
            "gap": [gap.value * 100 for gap in mean_gaps],
            "low": [gap.low * 100 for gap in mean_gaps],
            "high": [gap.high * 100 for gap in mean_gaps],
        },
    )


def _build_gap_curves(
    names: tuple[str, ...], title: str, x_title: str, ticks: tuple[int, ...]
) -> Any:
    colours = dict(zip(names, (charts.ACCENT_COLOR, charts.SECONDARY_COLOR), strict=False))
    y_title = _("Validation minus test, in points")
    base = charts.make_chart("curves").encode(
        x=charts.make_log_axis("size", x_title, ticks),
        color=charts.make_color_encoding("series", colours, symbolOpacity=1),
    )
    return alt.layer(
        base.mark_area(opacity=0.15).encode(y=alt.Y("low:Q", title=y_title), y2="high:Q"),
        charts.make_zero_rule(),
        base.mark_line(point=alt.OverlayMarkDef(size=45), strokeWidth=2.5).encode(
            y="gap:Q",
            tooltip=[
                charts.make_tooltip("size", x_title, "d"),
                charts.make_tooltip("gap", _("Gap"), charts.POINTS_FORMAT),
                charts.make_tooltip("low", _("95% interval from"), charts.POINTS_FORMAT),
                charts.make_tooltip("high", _("95% interval to"), charts.POINTS_FORMAT),
            ],
        ),
    ).properties(title=title, height=CURVE_HEIGHT)


def render_scores_by_budget(budget_curves: BudgetCurves, default_score: float) -> None:
    rows = [
        (search_label, score_label, point.size, mean.value, mean.margin * 100)
        for search_label, points in (
            (_("Random search"), budget_curves.random_points),
            (_("Grid search"), budget_curves.grid_points),
        )
        for point in points
        for score_label, mean in ((_("Validation"), point.validation), (_("Test"), point.test))
    ]
    columns = map(list, zip(*rows, strict=True))
    charts.render_chart(
        _build_score_curves,
        _select_log_ticks([point.size for point in budget_curves.random_points]),
        alt_text=_("The winner's mean validation and test score against the settings compared."),
        default={"mean": [default_score]},
        curves=dict(zip(("search", "score", "size", "mean", "margin"), columns, strict=True)),
    )


def _build_score_curves(ticks: tuple[int, ...]) -> Any:
    dash_scale = alt.Scale(domain=[_("Random search"), _("Grid search")], range=[[1, 0], [4, 3]])
    base = charts.make_chart("curves").encode(
        x=charts.make_log_axis("size", _("Settings compared"), ticks),
        y=alt.Y("mean:Q", title=_("Mean score"), axis=charts.make_score_axis()).scale(zero=False),
        color=charts.make_color_encoding(
            "score", {_("Validation"): charts.VALIDATION_COLOR, _("Test"): charts.TEST_COLOR}
        ),
        tooltip=[
            charts.make_tooltip("search", " "),
            charts.make_tooltip("size", _("Settings compared"), "d"),
            charts.make_tooltip("mean", _("Mean score"), charts.PERCENT_FORMAT),
            charts.make_tooltip("margin", _("± points"), ".1f"),
        ],
    )
    baseline = charts.make_chart("default").encode(y="mean:Q")
    return alt.layer(
        baseline.mark_rule(color=charts.NEUTRAL_COLOR, strokeWidth=1.5),
        baseline.mark_text(text=_("Untuned default"), align="left", dy=-8).encode(x=alt.value(4)),
        base.mark_line(strokeWidth=2).encode(
            strokeDash=alt.StrokeDash("search:N", scale=dash_scale).legend(
                title=None, symbolStrokeColor=charts.NEUTRAL_COLOR, symbolSize=300
            )
        ),
        base.mark_circle(size=35, opacity=1),
    ).properties(title=_("The winner's two scores"), height=CURVE_HEIGHT)


def _select_log_ticks(sizes: Sequence[int]) -> tuple[int, ...]:
    """Return the largest of `sizes`, and smaller ones far enough apart for labels on a log axis."""
    ticks = [max(sizes)]
    for size in sorted(sizes, reverse=True):
        if size * 1.7 <= ticks[-1]:
            ticks.append(size)
    return tuple(reversed(ticks))


def build_summary(
    best_candidates: BestCandidates,
    budget_curves: BudgetCurves,
    comparison: DefaultComparison,
    size_curve: TrainSizeCurve | None,
) -> list[str]:
    return [
        translate_markdown(
            "Validation was higher than test on **{higher:n} of {count:n}** splits. A single "
            "split's gap ran from {low:+pt} to {high:+pt} points.",
            higher=best_candidates.n_validation_higher,
            count=best_candidates.n_searches,
            low=best_candidates.score_gaps.min(),
            high=best_candidates.score_gaps.max(),
        ),
        _describe_mean_gap(best_candidates),
        _describe_budget_effect(budget_curves),
        _describe_default_comparison(comparison),
        _describe_train_size_effect(size_curve) if size_curve else "",
        translate_markdown(
            "All splits reuse the same rows, so the intervals describe this data set, not every "
            "data set like it."
        ),
    ]


def _describe_mean_gap(best_candidates: BestCandidates) -> str:
    gap = best_candidates.mean_gap
    values = {"gap": gap.value, "margin": gap.margin}
    if gap.sign > 0:
        return translate_markdown(
            "The mean gap is **{gap:+pt} ± {margin:pt}** points, clearly above zero: the winner's "
            "validation score promises too much. That is the winner's curse.",
            **values,
        )
    if gap.sign < 0:
        return translate_markdown(
            "The mean gap is **{gap:+pt} ± {margin:pt}** points, clearly below zero. Here any "
            "curse is outweighed, for instance because validation models train on fewer rows.",
            **values,
        )
    return translate_markdown(
        "The mean gap is **{gap:+pt} ± {margin:pt}** points. That interval includes zero, so these "
        "splits alone do not show that the winner's score is inflated.",
        **values,
    )


def _describe_budget_effect(budget_curves: BudgetCurves) -> str:
    increase = budget_curves.gap_increase
    change = translate_markdown(
        "From one random setting to the best of {count:n}, the gap changed by **{change:+pt} ± "
        "{margin:pt}** points.",
        count=budget_curves.random_points[-1].size,
        change=increase.value,
        margin=increase.margin,
    )
    conclusions = {
        1: translate_markdown("Comparing more settings inflated the score."),
        0: translate_markdown("That is too uncertain to call a rise or a fall."),
        -1: translate_markdown("Against the usual law, it fell."),
    }
    return f"{change} {conclusions[increase.sign]}"


def _describe_default_comparison(comparison: DefaultComparison) -> str:
    gain = MeanEstimate.from_values(comparison.gains)
    details = translate_markdown(
        "Its winner tests at {tuned:pct} and the untuned model at {default:pct} (**{change:+pt} ± "
        "{margin:pt}** points).",
        tuned=comparison.tuned_scores.mean(),
        default=comparison.default_scores.mean(),
        change=gain.value,
        margin=gain.margin,
    )
    return f"{components.describe_tuning_gain(gain)} {details}"


def _describe_train_size_effect(curve: TrainSizeCurve) -> str:
    smallest, largest = curve.points[0], curve.points[-1]
    change = translate_markdown(
        "The gap was **{few_gap:+pt}** points with {few:n} rows to tune on, and **{all_gap:+pt}** "
        "with {all:n}.",
        few=smallest.size,
        few_gap=smallest.gap.value,
        all=largest.size,
        all_gap=largest.gap.value,
    )
    conclusions = {
        1: translate_markdown("More rows made it smaller."),
        0: translate_markdown("That is too uncertain to call a rise or a fall."),
        -1: translate_markdown("Against the usual law, it grew."),
    }
    return f"{change} {conclusions[curve.gap_decrease.sign]}"
