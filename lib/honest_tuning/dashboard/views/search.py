"""Cached results and text for the page on grid and random search."""

import streamlit as st

from honest_tuning.dashboard.ui import job_client
from honest_tuning.dashboard.ui.markdown import translate_markdown, translate_markdown_plural
from honest_tuning.experiments.search import (
    BestCandidates,
    CandidateIndices,
    HoldoutSearchResult,
    draw_random_candidates,
    make_grids,
)
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoredCandidate, ScoreTable


@st.cache_data(show_spinner=False)
def get_grids(model_key: str) -> dict[int, CandidateIndices]:
    return make_grids(LESSON_MODELS[model_key])


@job_client.cache_data
def run_random_searches(
    config: ExperimentConfig, table: ScoreTable, split_seed: int, budget: int, n_draws: int
) -> tuple[CandidateIndices, BestCandidates]:
    """Return the candidates of `n_draws` random searches, and the best candidate of each."""
    draws = draw_random_candidates(config.model_spec, budget, n_draws, seed=split_seed)
    return draws, BestCandidates.from_draws(config, table, draws)


def format_ranking_title(is_grid: bool, draw_number: int) -> str:
    if is_grid:
        return translate_markdown("The grid's winner and runners-up")
    return translate_markdown("Draw {draw:n}: the winner and runners-up", draw=draw_number)


def build_summary(
    config: ExperimentConfig,
    search: HoldoutSearchResult,
    best_candidates: BestCandidates,
    baseline_gap: float,
) -> list[str]:
    (first_name, first_count), (second_name, second_count) = search.n_distinct_values.items()
    return [
        translate_markdown(
            "The winner, {setting}, scored **{validation:pct}** in validation and **{test:pct}** "
            "on the test set.",
            setting=config.model_spec.format_candidate(search.best_candidate.index),
            validation=search.best_candidate.validation,
            test=search.best_candidate.test,
        ),
        _describe_runner_up(search),
        translate_markdown_plural(
            "The search tried one setting, so it had nothing to choose from.",
            "With {n:n} settings, the search saw this many different values: **{first_seen:n}** of "
            "{first} and **{second_seen:n}** of {second}.",
            len(search.ranking),
            first=first_name,
            first_seen=first_count,
            second=second_name,
            second_seen=second_count,
        ),
        translate_markdown(
            "Over {count:n} random draws, validation was higher than test **{higher:n}** times, "
            "and the mean gap was **{gap:+pt}** points.",
            count=best_candidates.n_searches,
            higher=best_candidates.n_validation_higher,
            gap=best_candidates.mean_gap.value,
        ),
        translate_markdown(
            "Without any choosing, the average setting's gap is **{luck:+pt2}** points: this "
            "split's own luck. That leaves **{selection:+pt2}** for selection, the effect of "
            "picking the best validation score.",
            luck=baseline_gap,
            selection=best_candidates.mean_gap.value - baseline_gap,
        ),
        translate_markdown(
            "All these draws share one test set, so **one split cannot show how much tuning "
            "inflates a score**. The next page repeats the split."
        ),
    ]


def _describe_runner_up(search: HoldoutSearchResult) -> str:
    if not search.runners_up:
        return ""
    score_difference = search.best_candidate.validation - search.runners_up[0].validation
    if score_difference <= TIE_TOLERANCE:
        return translate_markdown(
            "The runner-up had the very same validation score; a tie rule decided."
        )
    return translate_markdown("It led the runner-up by {lead:pt2} points.", lead=score_difference)


def describe_test_set_selection(
    config: ExperimentConfig,
    best_by_validation: ScoredCandidate,
    best_by_test: ScoredCandidate,
    test_scores: Floats,
    draws: CandidateIndices,
    best_candidates: BestCandidates,
) -> str:
    """Contrast selection by test score (`best_by_test`) with selection by validation score."""
    if best_by_test.test - best_by_validation.test > TIE_TOLERANCE:
        comparison = translate_markdown(
            "Choosing by the test score picks {setting} and claims **{claimed:pct}** instead of "
            "{fair:pct}.",
            setting=config.model_spec.format_candidate(best_by_test.index),
            claimed=best_by_test.test,
            fair=best_by_validation.test,
        )
    else:
        comparison = translate_markdown(
            "Choosing by the test score would claim **{claimed:pct}**. This time that is no more "
            "than the fair winner got, but it can never be less.",
            claimed=best_by_test.test,
        )
    explanation = translate_markdown(
        "That number is spoiled too. A test set that helps to choose has become a second "
        "validation set: its best score includes its best luck, and no rows are left to check it."
    )
    averages = translate_markdown(
        "Over all draws, peeking claims {claimed:pct} on average, where the fair winners get "
        "{fair:pct}. The best of the whole map is {best:pct}.",
        claimed=test_scores[draws].max(axis=1).mean(),
        fair=best_candidates.test_scores.mean(),
        best=test_scores.max(),
    )
    return f"{comparison}\n\n{averages}\n\n{explanation}"
