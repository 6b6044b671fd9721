"""The lesson's reference values, which were computed with plain scikit-learn 1.9.1."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from honest_tuning import study
from honest_tuning.data.builtin import load_biopsies
from honest_tuning.experiments.search import (
    BestCandidates,
    HoldoutSearchResult,
    compute_baseline_gap,
    draw_random_candidates,
    make_grids,
)
from honest_tuning.experiments.seeds import SeedScores, make_seed_jobs
from honest_tuning.experiments.splits import RepeatedHoldoutScores, make_split_jobs
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ExperimentConfig

CONFIG = ExperimentConfig(load_biopsies())


@pytest.fixture(scope="module")
def split_tables():
    return ResultStore.open_default().get_or_compute(make_split_jobs(CONFIG, 200))


def approx_reference(*values):
    """Match reference values that are rounded to six decimals."""
    return approx(values, abs=5e-7)


@pytest.mark.parametrize(
    ("budget", "expected_params", "expected_validation", "expected_test"),
    [
        (4, (12, 1), 0.929620, 0.894737),
        (9, (6, 1), 0.932152, 0.894737),
        (110, (3, 1), 0.937152, 0.888889),
    ],
)
def test_grid_search_matches_reference_on_split_0(
    split_tables, budget, expected_params, expected_validation, expected_test
):
    grid = make_grids(CONFIG.model_spec)[budget]
    best = HoldoutSearchResult.from_table(CONFIG, split_tables[0], grid).best_candidate
    assert tuple(CONFIG.model_spec.candidate_params[best.index].values()) == expected_params
    assert (best.validation, best.test) == approx_reference(expected_validation, expected_test)


def test_baseline_gap_explains_most_of_mean_gap_on_split_0(split_tables):
    draws = draw_random_candidates(CONFIG.model_spec, 9, 200, seed=0)
    best_candidates = BestCandidates.from_draws(CONFIG, split_tables[0], draws)
    assert split_tables[0].get_test_scores(CONFIG.metric).max() == approx(0.900585, abs=5e-7)
    assert best_candidates.n_validation_higher == 200
    assert best_candidates.mean_gap.value == approx(
        0.038, abs=0.0005 + best_candidates.mean_gap.margin
    )
    assert compute_baseline_gap(CONFIG, split_tables[0]) == approx(0.029, abs=0.0005)


def test_gap_is_negative_in_every_draw_on_split_5(split_tables):
    draws = draw_random_candidates(CONFIG.model_spec, 9, 200, seed=5)
    best_candidates = BestCandidates.from_draws(CONFIG, split_tables[5], draws)
    assert (best_candidates.test_scores > best_candidates.validation_scores).all()


@pytest.mark.usefixtures("split_tables")
@pytest.mark.parametrize(
    ("ties", "expected_test", "expected_n_higher", "expected_nested"),
    [("first", 0.919298, 33, 0.919159), ("simplest", 0.918713, 34, 0.920913)],
)
def test_study_matches_reference_values(ties, expected_test, expected_n_higher, expected_nested):
    result = study(ties=ties)
    assert (result.splits.validation, result.splits.test) == approx_reference(
        0.933028, expected_test
    )
    assert (result.splits.validation_higher, result.splits.count) == (expected_n_higher, 50)
    assert (result.nested.flat, result.nested.nested) == approx_reference(0.940227, expected_nested)
    assert (result.seeds.mean, result.seeds.best_of_20) == approx_reference(0.937339, 0.963743)


def test_gap_and_test_score_increase_with_budget(split_tables):
    scores = RepeatedHoldoutScores.from_tables(CONFIG, split_tables)
    validation_scores, test_scores = scores.compute_random_search_scores([1, 2, 4, 9, 25, 110])
    mean_gaps = 100 * (validation_scores - test_scores).mean(axis=1)
    assert mean_gaps == approx([-0.3, 0.2, 0.5, 0.7, 0.9, 1.0], abs=0.1)
    assert test_scores.mean(axis=1)[[0, -1]] == approx([0.913, 0.920], abs=0.0005)


def test_seed_scores_match_reference_values():
    seed_scores = SeedScores.from_tables(
        CONFIG, ResultStore.open_default().get_or_compute(make_seed_jobs(CONFIG))
    )
    seeds = seed_scores.get_first_seeds(20)
    assert seeds[np.argmax(seed_scores.scores[seeds])] == 17
    assert (seed_scores.scores[17], seed_scores.best_of_k.expected[19]) == approx_reference(
        0.970760, 0.964317
    )
    assert (seed_scores.block_maxima > seed_scores.mean.value).sum() == 10
