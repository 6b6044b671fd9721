from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from honest_tuning.errors import InputError
from honest_tuning.experiments.search import draw_random_candidates, make_grids
from honest_tuning.experiments.splits import RepeatedHoldoutScores
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.model_registry import KNN, LESSON_MODELS, TREE
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.tuning_curve import TuningCurve, compute_best_of_probabilities
from tests.support.tables import make_tied_dataset

DATA = make_tied_dataset(0)


@given(st.integers(0, 10_000))
def test_ties_go_to_the_shallower_tree_then_the_larger_leaf(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(0, 4, 110)
    scores = levels / 7 + rng.normal(0, 1e-15, 110)
    candidates = [tuple(params.values()) for params in TREE.candidate_params]
    simplest = sorted(range(110), key=lambda i: (-levels[i], candidates[i][0], -candidates[i][1]))
    assert_array_equal(ExperimentConfig(DATA).rank_candidates(scores), simplest)
    assert_array_equal(
        ExperimentConfig(DATA, ties="first").rank_candidates(scores),
        np.argsort(-levels, stable=True),
    )


def test_a_candidate_without_a_score_never_wins():
    scores = np.r_[np.nan, np.zeros(109)]
    assert ExperimentConfig(DATA, ties="first").rank_candidates(scores)[[0, -1]].tolist() == [1, 0]
    with pytest.raises(InputError, match="only one class"):
        ExperimentConfig(DATA).rank_candidates(np.full(110, np.nan))


def test_a_grid_takes_evenly_spaced_values_with_halves_rounded_up():
    on_grid = [TREE.candidate_params[index] for index in make_grids(TREE)[9]]
    assert {params["max_depth"] for params in on_grid} == {1, 6, 12}
    assert {params["min_samples_leaf"] for params in on_grid} == {1, 8, 48}
    assert list(make_grids(TREE)) == [m * m for m in range(1, 11)] + [110]


@pytest.mark.parametrize("model_spec", LESSON_MODELS.values(), ids=LESSON_MODELS)
def test_the_largest_grid_has_every_candidate(model_spec):
    assert max(make_grids(model_spec)) == len(model_spec.candidate_params)


def test_a_draw_has_no_repeats_and_grows_with_the_budget():
    small, large = (
        draw_random_candidates(TREE, 9, 50, seed=3),
        draw_random_candidates(TREE, 25, 200, seed=3),
    )
    assert_array_equal(small, large[:50, :9])
    assert all(len(set(draw)) == 25 for draw in large)


@given(st.integers(1, 250), st.data())
def test_best_of_probabilities_follow_the_binomial_formula(n_candidates, data):
    k = data.draw(st.integers(1, n_candidates))
    expected = [
        comb(n_candidates - 1 - rank, k - 1) / comb(n_candidates, k) for rank in range(n_candidates)
    ]
    assert_allclose(compute_best_of_probabilities(n_candidates, [k])[0], expected, atol=1e-13)


@given(st.lists(st.integers(0, 5), min_size=3, max_size=9), st.integers(1, 3))
def test_the_best_of_k_matches_a_list_of_all_draws(scores, k):
    maxima = np.array([max(draw) for draw in combinations(scores, k)])
    curve = TuningCurve.from_scores(np.array(scores, dtype=float), [k])
    assert curve.expected[0] == pytest.approx(maxima.mean())
    assert ((curve.low <= maxima) & (maxima <= curve.high)).mean() >= 0.8 - 1e-9


def test_the_random_search_curve_is_the_mean_over_every_possible_draw():
    validation, test = np.random.default_rng(0).random((2, 1, 20))
    splits = RepeatedHoldoutScores(
        validation, test, ExperimentConfig(DATA, KNN).rank_candidates(validation)
    )
    winners = [max(draw, key=lambda i: validation[0, i]) for draw in combinations(range(20), 3)]
    expected = validation[0, winners].mean(), test[0, winners].mean()
    assert np.ravel(splits.compute_random_search_scores([3])) == pytest.approx(expected)


def test_a_means_margin_is_scipys_t_interval():
    sample = np.random.default_rng(0).normal(1, 1, 12)
    mean = MeanEstimate.from_values(sample)
    assert (mean.low, mean.high) == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )
    assert [
        MeanEstimate.from_values(values).sign for values in (sample, -sample, [1, -1], [0, 0], [3])
    ] == [
        1,
        -1,
        0,
        0,
        0,
    ]
