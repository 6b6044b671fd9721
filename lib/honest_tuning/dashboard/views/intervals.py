"""Chart and summary of the page on the coverage of confidence intervals."""

from typing import Any

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.experiments.intervals import CoverageSummary
from honest_tuning.i18n import _


def render_interval_chart(coverage: CoverageSummary, *, title: str, axis_limit: float) -> None:
    hit_label, miss_label = _get_outcome_colors()
    charts.render_chart(
        _build_interval_chart,
        title,
        alt_text=_("One interval for each data set, drawn around the truth."),
        origin=charts.ORIGIN_DATA,
        extent={"low": [-100 * axis_limit, 100 * axis_limit]},
        intervals={
            "repeat": np.arange(1, len(coverage.low) + 1),
            "low": 100 * coverage.low,
            "estimate": 100 * coverage.estimate,
            "high": 100 * coverage.high,
            "outcome": np.where(coverage.miss_mask, miss_label, hit_label),
            "width": np.where(coverage.miss_mask, 1.6, 1)
            * np.clip(100 / len(coverage.low), 0.8, 3),
        },
    )


def _get_outcome_colors() -> dict[str, str]:
    return {_("Holds the truth"): charts.NEUTRAL_COLOR, _("Misses it"): charts.WARNING_COLOR}


def _build_interval_chart(title: str) -> Any:
    x = alt.X("low:Q", title=_("Points from the truth")).axis(format="+d", tickCount=6)
    interval_layer = charts.make_chart("intervals").encode(
        y=alt.Y("repeat:Q", title=_("Data set"))
        .scale(reverse=True, nice=False, zero=False, padding=8)
        .axis(tickMinStep=1, grid=False),
        color=charts.make_color_encoding("outcome", _get_outcome_colors(), columns=2),
        tooltip=[
            charts.make_tooltip("repeat", _("Data set"), "d"),
            charts.make_tooltip("low", _("95% interval from"), charts.POINTS_FORMAT),
            charts.make_tooltip("high", _("95% interval to"), charts.POINTS_FORMAT),
        ],
    )
    return alt.layer(
        charts.make_chart("extent").mark_point(opacity=0).encode(x=x),
        interval_layer.mark_rule().encode(
            x=x, x2="high:Q", strokeWidth=alt.StrokeWidth("width:Q", scale=None)
        ),
        interval_layer.mark_circle(size=22, opacity=1).encode(x="estimate:Q"),
        charts.make_chart("origin")
        .mark_rule(color=charts.TEXT_COLOR, strokeWidth=2)
        .encode(x="zero:Q"),
    ).properties(title=title, height=430)


def build_summary(usual: CoverageSummary, corrected: CoverageSummary) -> list[str]:
    return [
        translate_markdown(
            "Among {count:n} intervals that truly hold 95%, expect {expected:dec1} to miss.",
            count=len(usual.low),
            expected=0.05 * len(usual.low),
        ),
        translate_markdown("The usual interval missed **{count:n}**.", count=usual.miss_mask.sum())
        + f" {_describe_coverage(usual)}",
        translate_markdown(
            "The corrected interval missed **{count:n}**.", count=corrected.miss_mask.sum()
        )
        + f" {_describe_coverage(corrected)}",
        translate_markdown(
            "On average the usual interval is {usual:pt} points wide, and the corrected one "
            "{corrected:pt}. Folds share most of their training rows, so they tell less than five "
            "separate experiments would.",
            usual=usual.mean_width,
            corrected=corrected.mean_width,
        ),
    ]


def _describe_coverage(coverage: CoverageSummary) -> str:
    if coverage.has_undercoverage:
        return translate_markdown(
            "That is too many to be chance: it claims more certainty than it has."
        )
    return translate_markdown("A true 95% interval could well miss that many.")
