"""Cached results, charts and summary for the page on reporting the best of many seeds."""

from typing import Any

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts, job_client
from honest_tuning.dashboard.ui.markdown import translate_markdown, translate_markdown_plural
from honest_tuning.experiments.seeds import SEEDS_PER_BLOCK, SeedComparison, SeedScores
from honest_tuning.i18n import _
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, MeanEstimate
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable


@job_client.cache_data
def compute_seed_scores(config: ExperimentConfig, tables: list[ScoreTable]) -> SeedScores:
    return SeedScores.from_tables(config, tables)


def render_maximum_curve(seed_scores: SeedScores, n_seeds: int, max_seeds: int) -> None:
    """Plot the first `n_seeds` scores and their running maximum, on an axis up to `max_seeds`."""
    seeds = seed_scores.get_first_seeds(max_seeds)
    scores = seed_scores.scores[seeds]
    seed_counts = np.arange(1, len(seeds) + 1)
    seed_label, best_label, expected_label, mean_label = _get_series_colours()
    curve = seed_scores.best_of_k
    charts.render_chart(
        _build_maximum_curve,
        max_seeds,
        alt_text=_(
            "Each seed's score and the best so far, against the mean and the expected best."
        ),
        slider={"position": [n_seeds]},
        seeds={
            "series": [seed_label] * len(seed_counts),
            "count": seed_counts,
            "seed": seeds,
            "score": scores,
        },
        best={
            "series": [best_label] * len(seed_counts),
            "count": seed_counts,
            "score": np.fmax.accumulate(scores),
        },
        expected={
            "series": [expected_label] * len(seed_counts),
            "count": seed_counts,
            "score": curve.expected[seed_counts - 1],
            "low": curve.low[seed_counts - 1],
            "high": curve.high[seed_counts - 1],
        },
        mean={"series": [mean_label], "score": [seed_scores.mean.value]},
        # Invisible points that fix the y domain for all slider positions.
        extent={"score": [np.nanmin(scores), np.nanmax(scores)]},
    )


def _get_series_colours() -> dict[str, str]:
    return {
        _("Each seed"): charts.TEST_COLOR,
        _("Best so far"): charts.ACCENT_COLOR,
        _("Expected best, 80% band"): charts.SECONDARY_COLOR,
        _("Mean of all seeds"): charts.NEUTRAL_COLOR,
    }


def _build_maximum_curve(max_seeds: int) -> Any:
    x = alt.X("count:Q", title=_("Seeds tried")).scale(
        domain=[1, max_seeds], nice=False, padding=10
    )
    y = alt.Y("score:Q", title=_("Test score"), axis=charts.make_score_axis()).scale(zero=False)
    colour = charts.make_color_encoding("series", _get_series_colours(), columns=2, symbolOpacity=1)
    score_tooltip = charts.make_tooltip("score", _("Test score"), charts.PERCENT_FORMAT)
    tooltips = [
        charts.make_tooltip("series", " "),
        charts.make_tooltip("count", _("Seeds tried"), "d"),
        score_tooltip,
    ]
    expected = charts.make_chart("expected").encode(
        x=x.axis(tickMinStep=1), color=colour, tooltip=tooltips
    )
    slider_filter = "datum.count <= position"
    return alt.layer(
        charts.make_chart("extent").mark_point(opacity=0).encode(y=y),
        expected.mark_area(opacity=0.14).encode(y="low:Q", y2="high:Q"),
        expected.mark_line(strokeWidth=2).encode(y=y),
        charts.make_chart("mean")
        .mark_rule(strokeDash=[6, 4], strokeWidth=2)
        .encode(y=y, color=colour, tooltip=[score_tooltip]),
        charts.make_chart("best")
        .transform_filter(slider_filter)
        .mark_line(interpolate="step-after", strokeWidth=3.5)
        .encode(x=x, y=y, color=colour, tooltip=tooltips),
        charts.make_chart("seeds")
        .transform_filter(slider_filter)
        .mark_circle(size=80 if max_seeds <= SEEDS_PER_BLOCK else 30, opacity=0.9)
        .encode(
            x=x,
            y=y,
            color=colour,
            tooltip=[charts.make_tooltip("seed", _("Seed"), "d"), score_tooltip],
        ),
    ).properties(title=_("The seed-maximum curve"), height=430)


def render_histogram(seed_scores: SeedScores) -> None:
    scores = seed_scores.scores[~np.isnan(seed_scores.scores)]
    values, counts = np.unique(scores.round(9), return_counts=True)
    # Accuracy is a multiple of 1 / n_test. The bin width is too, to avoid aliasing.
    bin_width = np.diff(values).min() if len(values) > 1 else 0.01
    bin_width *= max(1, round(np.ptp(values) / bin_width / 25))
    bin_indices = np.floor((values - values[0]) / bin_width + 1e-4).astype(int)
    heights = np.bincount(bin_indices, counts)
    centres = values[0] + bin_width * np.arange(len(heights))
    charts.render_chart(
        _build_histogram,
        alt_text=_("Histogram of all seeds' test scores."),
        bins={
            "score": centres,
            "left": centres - 0.45 * bin_width,
            "right": centres + 0.45 * bin_width,
            "count": heights,
        },
        mean={"score": [seed_scores.mean.value]},
    )


def _build_histogram() -> Any:
    bars = (
        charts.make_chart("bins")
        .mark_rect(color=charts.TEST_COLOR, opacity=0.85)
        .encode(
            x=alt.X("left:Q", title=_("Test score"), axis=charts.make_score_axis()).scale(
                zero=False
            ),
            x2="right:Q",
            y=alt.Y("count:Q", title=_("Seeds")),
            y2=alt.datum(0),
            tooltip=[
                charts.make_tooltip("score", _("Test score"), charts.PERCENT_FORMAT),
                charts.make_tooltip("count", _("Seeds"), "d"),
            ],
        )
    )
    return alt.layer(bars, *_build_mean_rule()).properties(title=_("All seeds"), height=320)


def render_block_maxima(seed_scores: SeedScores) -> None:
    """Plot each block of seeds as one person's row, with a star at the block's maximum."""
    scores = seed_scores.scores[: len(seed_scores.best_seeds) * SEEDS_PER_BLOCK]
    seeds = np.arange(len(scores))
    charts.render_chart(
        _build_block_maxima,
        alt_text=_("Each person's seeds, with a star for the one that they report."),
        all_seeds={"person": seeds // SEEDS_PER_BLOCK + 1, "seed": seeds, "score": scores},
        reported={
            "person": seed_scores.best_seeds // SEEDS_PER_BLOCK + 1,
            "seed": seed_scores.best_seeds,
            "score": seed_scores.block_maxima,
        },
        mean={"score": [seed_scores.mean.value]},
    )


def _build_block_maxima() -> Any:
    encoding: dict[str, Any] = {
        "x": alt.X("score:Q", title=_("Test score"), axis=charts.make_score_axis()).scale(
            zero=False
        ),
        "y": alt.Y("person:O", title=_("Person")),
        "tooltip": [
            charts.make_tooltip("seed", _("Seed"), "d"),
            charts.make_tooltip("score", _("Test score"), charts.PERCENT_FORMAT),
        ],
    }
    return alt.layer(
        charts.make_chart("all_seeds")
        .mark_circle(color=charts.TEST_COLOR, opacity=0.3, size=45)
        .encode(**encoding),
        *_build_mean_rule(),
        charts.make_chart("reported")
        .mark_point(
            shape=charts.STAR_SHAPE, size=300, filled=True, color=charts.ACCENT_COLOR, opacity=1
        )
        .encode(**encoding),
    ).properties(title=_("Each person reports their star"), height=320)


def render_comparison(seed_scores: SeedScores, comparison: SeedComparison) -> None:
    our_label, their_label = _("Ours"), _("Theirs")
    charts.render_chart(
        _build_comparison,
        alt_text=_("The seeds of two equal models, with a star for the score that each reports."),
        extent={"score": [np.nanmin(seed_scores.scores), np.nanmax(seed_scores.scores)]},
        all_seeds={
            "model": [our_label] * len(comparison.our_scores),
            "score": comparison.our_scores,
        },
        reported={
            "model": [our_label, their_label],
            "score": [comparison.our_scores.max(), comparison.their_score],
        },
        mean={"score": [seed_scores.mean.value]},
    )


def _build_comparison() -> Any:
    x = alt.X("score:Q", title=_("Test score"), axis=charts.make_score_axis()).scale(
        zero=False, padding=20
    )
    encoding: dict[str, Any] = {
        "x": x,
        "y": alt.Y("model:N", title=None).scale(domain=[_("Ours"), _("Theirs")]),
        "tooltip": [charts.make_tooltip("score", _("Test score"), charts.PERCENT_FORMAT)],
    }
    reported = charts.make_chart("reported").encode(**encoding)
    return alt.layer(
        charts.make_chart("extent").mark_point(opacity=0).encode(x=x),
        charts.make_chart("all_seeds")
        .mark_circle(color=charts.TEST_COLOR, opacity=0.3, size=70)
        .encode(**encoding),
        *_build_mean_rule(),
        reported.mark_point(
            shape=charts.STAR_SHAPE, size=450, filled=True, color=charts.ACCENT_COLOR, opacity=1
        ),
        reported.mark_text(dy=-19, fontWeight=600).encode(
            text=alt.Text("score:Q", format=charts.PERCENT_FORMAT)
        ),
    ).properties(height=210)


def _build_mean_rule() -> list[Any]:
    mean = charts.make_chart("mean").encode(x="score:Q")
    return [
        mean.mark_rule(color=charts.TEXT_COLOR, strokeDash=[6, 4], strokeWidth=1.5),
        mean.mark_text(text=_("Mean"), baseline="bottom", dy=-2).encode(y=alt.value(0)),
    ]


def build_summary(
    seed_scores: SeedScores, n_seeds: int, best_seed: int, comparison: SeedComparison
) -> list[str]:
    mean = seed_scores.mean.value
    mean_maximum = MeanEstimate.from_values(seed_scores.block_maxima)
    n_undefined = int(np.isnan(seed_scores.scores).sum())
    return [
        translate_markdown_plural(
            "Your one seed scored **{best:pct}**. The mean of all {all:n} seeds is **{mean:pct}**.",
            "Your best of {n:n} seeds is seed {seed:n}, with **{best:pct}**. The mean of all "
            "{all:n} seeds is **{mean:pct}**.",
            n_seeds,
            seed=best_seed,
            best=seed_scores.scores[best_seed],
            all=len(seed_scores.scores),
            mean=mean,
        ),
        translate_markdown_plural(
            "Anyone who tries one seed can expect exactly that mean.",
            "Anyone who tries {n:n} seeds and keeps the best can expect **{expected:pct}**, which "
            "is {bonus:pt} points above the mean, from the very same method.",
            n_seeds,
            expected=seed_scores.best_of_k.expected[n_seeds - 1],
            bonus=seed_scores.best_of_k.expected[n_seeds - 1] - mean,
        ),
        translate_markdown(
            "Of the people who each report their best of {block:n}, **{above:n} of {people:n}** "
            "beat the mean. On average they report **{reported:pct}** (± {margin:pt} points).",
            block=SEEDS_PER_BLOCK,
            above=(seed_scores.block_maxima > mean + TIE_TOLERANCE).sum(),
            people=len(seed_scores.block_maxima),
            reported=mean_maximum.value,
            margin=mean_maximum.margin,
        ),
        translate_markdown(
            "In this comparison ours reports **{ours:pct}** and theirs **{theirs:pct}**. Over all "
            "such comparisons, ours looks better in **{ahead:pct0}** and worse in {behind:pct0}, "
            "though the models are the same.",
            ours=comparison.our_scores.max(),
            theirs=comparison.their_score,
            ahead=comparison.probability_higher,
            behind=comparison.probability_lower,
        ),
        translate_markdown(
            "A seed is not a property of the method, so report the mean and the spread: "
            "**{mean:pct} ± {spread:pt}** points. These splits overlap, so their spread describes "
            "this data set, not new samples.",
            mean=mean,
            spread=seed_scores.standard_deviation,
        ),
        translate_markdown_plural(
            "One seed is left out, because its test rows hold only one class.",
            "{n:n} seeds are left out, because their test rows hold only one class.",
            n_undefined,
        )
        if n_undefined
        else "",
    ]
