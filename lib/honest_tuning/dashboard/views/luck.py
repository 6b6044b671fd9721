"""Charts, summary and calculator of the page on selection bias with known true scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import streamlit as st

from honest_tuning.dashboard.ui import charts, controls, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown, translate_markdown_plural
from honest_tuning.experiments.luck import BestScoreAnalysis, SelectionSimulation, SimulatedScores
from honest_tuning.i18n import _, format_number
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE

_VALID_COUNTS = range(1, 1_000_001)


class ExpectedScores(NamedTuple):
    """The best candidate's expected scores, and their difference along each slider."""

    validation_score: float
    true_score: float
    bias_by_n_candidates: Floats
    bias_by_n_samples: Floats


def get_expected_scores(
    simulation: SelectionSimulation,
    n_candidates: int,
    candidate_counts: Sequence[int],
    sample_counts: Sequence[int],
) -> ExpectedScores:
    validation_scores, true_scores = _compute_expected_score_grid(
        simulation.mean_accuracy,
        simulation.accuracy_std,
        simulation.shared_fraction,
        candidate_counts,
        sample_counts,
    )
    row, column = sample_counts.index(simulation.n_samples), candidate_counts.index(n_candidates)
    bias = validation_scores - true_scores
    return ExpectedScores(
        validation_scores[row, column], true_scores[row, column], bias[row], bias[:, column]
    )


@st.cache_data(max_entries=500, show_spinner=False, hash_funcs={tuple: repr})
def _compute_expected_score_grid(
    mean_accuracy: float,
    accuracy_std: float,
    shared_fraction: float,
    candidate_counts: Sequence[int],
    sample_counts: Sequence[int],
) -> Floats:
    """Return shape (2, sample counts, candidate counts), so that both sliders hit the cache."""
    scores = [
        SelectionSimulation(
            n_samples, mean_accuracy, accuracy_std, shared_fraction
        ).compute_expected_scores(candidate_counts)
        for n_samples in sample_counts
    ]
    return np.array(scores).transpose(1, 0, 2)


@st.cache_data(max_entries=500, show_spinner=False)
def _analyze_best_score(
    n_candidates: int, n_samples: int, best_score: float, baseline: float
) -> BestScoreAnalysis:
    return BestScoreAnalysis.from_best_score(n_candidates, n_samples, best_score, baseline)


def render_score_chart(scores: SimulatedScores) -> None:
    order, best_index = np.argsort(scores.true_scores, stable=True), scores.best_index
    n_candidates = len(order)
    best_rank = int(np.flatnonzero(order == best_index)[0]) + 1
    true_label, validation_label, test_label = _get_series_colors()
    charts.render_chart(
        _build_score_chart,
        alt_text=_("Each setting's true quality and measured score, with the winner marked."),
        candidates={
            "rank": np.arange(1, n_candidates + 1),
            "truth": scores.true_scores[order],
            "score": scores.validation_scores[order],
            "series": [validation_label] * n_candidates,
            "area": np.full(n_candidates, np.clip(4000 / n_candidates, 14, 90)),
        },
        truth={
            "rank": np.r_[0.5, np.arange(1, n_candidates + 1), n_candidates + 0.5],
            "score": np.pad(scores.true_scores[order], 1, mode="edge"),
            "series": [true_label] * (n_candidates + 2),
        },
        best={
            "rank": [best_rank] * 3,
            "score": [
                scores.true_scores[best_index],
                scores.validation_scores[best_index],
                scores.test_score,
            ],
            "series": [true_label, validation_label, test_label],
            "shape": ["circle", charts.STAR_SHAPE, "diamond"],
            "area": [90.0, 600.0, 260.0],
        },
    )


def _get_series_colors() -> dict[str, str]:
    return {
        _("True quality"): charts.SECONDARY_COLOR,
        _("Measured, ★ winner"): charts.VALIDATION_COLOR,
        _("Winner on fresh rows"): charts.TEST_COLOR,
    }


def _build_score_chart() -> Any:
    score_tooltip = charts.make_tooltip("score", _("Accuracy"), charts.PERCENT_FORMAT)
    encoding: dict[str, Any] = {
        "x": alt.X("rank:Q", title=_("Settings, from truly worst to truly best"))
        .scale(nice=False, zero=False, padding=8)
        .axis(tickMinStep=1, format=",d", grid=False),
        "y": alt.Y("score:Q", title=_("Accuracy"), axis=charts.make_score_axis()).scale(
            zero=False, padding=12
        ),
    }
    color = charts.make_color_encoding("series", _get_series_colors(), columns=2, symbolOpacity=1)
    size = alt.Size("area:Q", scale=None)
    best_layer = charts.make_chart("best").encode(**encoding)
    return alt.layer(
        charts.make_chart("candidates")
        .mark_circle(opacity=0.6)
        .encode(
            **encoding,
            color=color,
            size=size,
            tooltip=[
                score_tooltip,
                charts.make_tooltip("truth", _("True quality"), charts.PERCENT_FORMAT),
            ],
        ),
        charts.make_chart("truth").mark_line(strokeWidth=3).encode(**encoding, color=color),
        best_layer.mark_line(color=charts.TEXT_COLOR, strokeDash=[3, 3], strokeWidth=1.5),
        best_layer.mark_point(
            filled=True, opacity=1, stroke=charts.TEXT_COLOR, strokeWidth=1
        ).encode(
            color=color,
            size=size,
            shape=alt.Shape("shape:N", scale=None),
            tooltip=[charts.make_tooltip("series", " "), score_tooltip],
        ),
    ).properties(title=_("One contest"), height=430)


def render_bias_chart(
    counts: Sequence[int], bias: Floats, selected_count: int, *, title: str, x_title: str
) -> None:
    charts.render_chart(
        _build_bias_chart,
        title,
        x_title,
        tuple(10**power for power in range(5) if counts[0] <= 10**power <= counts[-1]),
        alt_text=_("The expected inflation as a curve, with a dot for this contest."),
        curve={"count": list(counts), "bias": bias * 100},
        selected={"count": [selected_count], "bias": [bias[counts.index(selected_count)] * 100]},
    )


def _build_bias_chart(title: str, x_title: str, ticks: tuple[int, ...]) -> Any:
    encoding: dict[str, Any] = {
        "x": charts.make_log_axis("count", x_title, ticks),
        "y": alt.Y("bias:Q", title=_("Points")).axis(tickCount=3),
        "tooltip": [
            charts.make_tooltip("count", x_title, ",d"),
            charts.make_tooltip("bias", _("Points"), charts.POINTS_FORMAT),
        ],
    }
    return alt.layer(
        charts.make_chart("curve")
        .mark_line(color=charts.ACCENT_COLOR, strokeWidth=2.5)
        .encode(**encoding),
        charts.make_chart("selected")
        .mark_circle(color=charts.ACCENT_COLOR, size=140, opacity=1)
        .encode(**encoding),
    ).properties(title=title, height=205)


def build_summary(
    simulation: SelectionSimulation, scores: SimulatedScores, expected_scores: ExpectedScores
) -> list[str]:
    true_score = scores.true_scores[scores.best_index]
    n_better = int((scores.true_scores > true_score + TIE_TOLERANCE).sum())
    n_candidates = len(scores.true_scores)
    if not simulation.accuracy_std:
        rank_text = translate_markdown(
            "All settings are equally good here, so nothing but luck picked the winner."
        )
    elif n_better:
        rank_text = translate_markdown_plural(
            "One setting was truly better than the winner.",
            "{n:n} settings were truly better than the winner.",
            n_better,
        )
    else:
        rank_text = translate_markdown("No setting was truly better than the winner.")

    if n_candidates == 1:
        expectation_text = translate_markdown(
            "With one setting there is no choosing, so on average its score is right."
        )
    else:
        expectation_text = translate_markdown(
            "Over all such contests, the best of {count:n} measures **{measured:pct2}** and is "
            "truly worth **{quality:pct2}**. Winning takes quality and luck together, and only "
            "the quality comes back on fresh rows.",
            count=n_candidates,
            measured=expected_scores.validation_score,
            quality=expected_scores.true_score,
        )
    gain_text = translate_markdown(
        "Choosing still pays: on average the winner is truly {gain:pt2} points better than a "
        "setting picked blindly.",
        gain=expected_scores.true_score - simulation.mean_accuracy,
    )
    return [
        translate_markdown(
            "In this contest the winner measured **{measured:pct}**. Its true quality is "
            "**{truth:pct}**, and on fresh rows it scored **{fresh:pct}**.",
            measured=scores.validation_scores[scores.best_index],
            truth=true_score,
            fresh=scores.test_score,
        ),
        rank_text if n_candidates > 1 else "",
        expectation_text,
        gain_text if simulation.accuracy_std and n_candidates > 1 else "",
    ]


class CalculatorInput(NamedTuple):
    n_candidates: int
    n_samples: int
    best_score: float
    baseline: float


def render_calculator() -> CalculatorInput | None:
    """Return the entered values, or `None` unless the candidates were fixed in advance."""
    layout.render_section(_("How much of my best score could be luck?"))
    search_types = {
        "fixed": _("All were fixed before I saw any score, as in a grid or a random search"),
        "adaptive": _("I chose them after seeing earlier scores: by hand, with Optuna, in a round"),
    }
    search_type = controls.render_choice(
        _("How were your settings chosen?"), "chosen", search_types, "", style="list"
    )
    if search_type == "adaptive":
        st.info(
            translate_markdown(
                "**Then no score is safe to claim from these rows.** Each score told you something "
                "about them, so later settings can fit their luck, far beyond what the number of "
                "tries suggests. Score the winner once on rows that you have not used, or put the "
                "whole search inside nested CV."
            )
        )
    if search_type != "fixed":
        return None
    with st.grid(4, min_column_width=150, vertical_alignment="bottom"):
        n_candidates = controls.render_integer_input(_("Settings I tried"), "k", _VALID_COUNTS, 100)
        n_samples = controls.render_integer_input(
            _("Validation rows"),
            "n",
            _VALID_COUNTS,
            100,
            help=_("With cross-validation, count every row once."),
        )
        best_score = controls.render_percent_input(_("Best accuracy, in %"), "x", 65.0)
        baseline = controls.render_percent_input(
            _("Without skill, in %"),
            "baseline",
            50.0,
            help=_("50 for a coin flip, or the share of the commonest class."),
        )
    analysis = _analyze_best_score(n_candidates, n_samples, best_score, baseline)
    p_value = analysis.p_value
    layout.render_metrics(
        layout.MetricCard(
            _("Could be luck"),
            _("{gap:pt} points", gap=max(0, best_score - analysis.debiased_score)),
            translate_markdown("leaving {score:pct}", score=analysis.debiased_score),
        ),
        layout.MetricCard(
            _("Safe to claim"), format_number(analysis.lower_bound, "pct"), _("with 95% confidence")
        ),
        layout.MetricCard(
            _("Best without skill"),
            format_number(analysis.null_best_score, "pct2"),
            _("on average"),
        ),
        layout.MetricCard(
            _("Chance without skill"),
            f"< {format_number(0.001, 'pct')}"
            if p_value < 0.001
            else format_number(p_value, "pct"),
            translate_markdown("of reaching {score:pct}", score=best_score),
        ),
    )
    if p_value >= 0.05:
        conclusion = translate_markdown(
            "**Settings with no skill at all could well produce this score.**"
        )
    else:
        conclusion = translate_markdown("**Settings with no skill would rarely score this high.**")
    assumptions = translate_markdown(
        "The calculator assumes that the score is a share of independent rows, as accuracy is, so "
        "it does not fit AUC or F1. *Could be luck* and the two figures *without skill* also "
        "assume equally good settings whose luck is independent. Real settings make similar "
        "mistakes, so the usual inflation is smaller. *Safe to claim* needs only settings "
        "that were fixed in advance, and is cautious. For cross-validation all four are "
        "approximate."
    )
    st.markdown(f"{conclusion} {assumptions}")
    return CalculatorInput(n_candidates, n_samples, best_score, baseline)
