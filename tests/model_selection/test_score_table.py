from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from honest_tuning.data.builtin import load_biopsies
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.model_registry import KNN, LESSON_MODELS, SVM, TREE
from honest_tuning.model_selection.predictors import FoldData
from honest_tuning.model_selection.score_table import TIE_RULES, ExperimentConfig
from honest_tuning.model_selection.shortcuts.svm import SVCShortcut
from honest_tuning.model_selection.split_specs import (
    AllSamples,
    Holdout,
    OuterFold,
    UnstratifiedHoldout,
)
from honest_tuning.model_selection.split_strategies import Grouped, Shuffled
from tests.support.engine import predict_all
from tests.support.tables import (
    compute_grid_search_scores,
    make_dataset,
    make_mixed_dataset,
    make_tied_dataset,
)


def make_lesson_splits(y, seed):
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed).split(train, y[train])
    return [*((train[fitted], train[scored]) for fitted, scored in folds), (train, test)]


def assert_equals_grid_search(data, model_spec, seed, metrics=tuple(METRICS)):
    table = ExperimentConfig(data, model_spec).make_job(Holdout(seed)).run()
    actual = [
        np.c_[table.get_fold_scores(METRICS[key]), table.get_test_scores(METRICS[key])]
        for key in metrics
    ]
    with config_context(skip_parameter_validation=True):
        expected = compute_grid_search_scores(
            data, model_spec, make_lesson_splits(data.y, seed), metrics
        )
    assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("model", LESSON_MODELS)
def test_every_cell_equals_grid_search_on_the_biopsies(model):
    assert_equals_grid_search(load_biopsies(), LESSON_MODELS[model], seed=3)


@pytest.mark.parametrize("model", LESSON_MODELS)
def test_every_cell_equals_grid_search_with_missing_values_and_categories(model):
    assert_equals_grid_search(make_mixed_dataset(1), LESSON_MODELS[model], seed=1)


@pytest.mark.parametrize("seed", range(2))
def test_every_tree_cell_equals_grid_search_with_ties_and_constant_columns(seed):
    assert_equals_grid_search(make_tied_dataset(seed), TREE, seed, ("accuracy", "roc_auc"))


@pytest.mark.parametrize(("seed", "n_tiles", "rows"), [(0, 1, 120), (1, 4, 120), (2, 1, 50)])
def test_every_neighbours_cell_equals_grid_search_with_tied_distances(seed, n_tiles, rows):
    data = make_tied_dataset(seed, rows)
    wide = make_dataset(
        np.tile(data.X, n_tiles), data.y
    )  # Over 15 columns means another algorithm.
    assert_equals_grid_search(wide, KNN, seed, ("accuracy", "roc_auc", "average_precision"))


def count_tree_mismatches(seed):
    data = make_tied_dataset(seed, n_samples=150)
    fold = FoldData(data.X[:60], data.y[:60], data.X[60:] + 0.3 * (seed % 2))
    actual = predict_all(TREE.estimator, TREE.candidate_params, fold).y_score
    expected = [
        DecisionTreeClassifier(random_state=0, **params)
        .fit(fold.X_train, fold.y_train)
        .predict_proba(fold.X_test)[:, 1]
        for params in TREE.candidate_params
    ]
    return (actual != expected).any(axis=1).sum()


def test_each_tree_predicts_exactly_what_its_own_fit_would():
    assert sum(map(count_tree_mismatches, range(40))) == 0


@pytest.mark.parametrize(
    "data", [*map(make_tied_dataset, range(6)), make_dataset(np.ones((80, 2)), np.arange(80) % 2)]
)
@pytest.mark.parametrize("positive", [0, 1])
def test_each_svm_decides_exactly_as_its_own_fit_would(data, positive):
    assert SVCShortcut().is_exact(SVC)
    fold = FoldData(data.X[:60], data.y[:60], data.X[60:])
    candidate_params = [*SVM.candidate_params[::5], SVM.default_params]
    actual = predict_all(SVM.estimator, candidate_params, fold, positive)
    for params, predicted, scores in zip(candidate_params, *actual, strict=True):
        expected = SVC(**params).fit(fold.X_train, fold.y_train)
        assert_array_equal(predicted, expected.predict(fold.X_test) == positive)
        assert_array_equal(scores, expected.decision_function(fold.X_test) * (2 * positive - 1))


def test_a_failed_split_consumes_random_numbers():
    # The left leaf is impure but constant, and the right side then has tied splits.
    rng = np.random.default_rng(0)
    right = rng.integers(0, 2, 24)
    X = np.r_[np.zeros((4, 7)), np.c_[np.ones(24), np.tile(right[:, None], 6)]]
    X[4:, 0] = 1
    y = np.r_[0, 0, 0, 1, np.where(right == 1, 1, rng.random(24) < 0.8)].astype(int)
    fold = FoldData(X, y, np.c_[np.ones(6), np.eye(6)])
    actual = predict_all(TREE.estimator, TREE.candidate_params, fold).y_score
    expected = np.array(
        [
            DecisionTreeClassifier(random_state=0, **params).fit(X, y).predict_proba(fold.X_test)
            for params in TREE.candidate_params
        ]
    )[..., 1]
    by_leaf = {
        s["min_samples_leaf"]: i for i, s in enumerate(TREE.candidate_params) if s["max_depth"] == 4
    }
    assert (expected[by_leaf[2]] != expected[by_leaf[3]]).any()
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("model", LESSON_MODELS)
def test_changing_the_test_rows_cannot_change_the_winner(model):
    data = make_mixed_dataset(2)
    test_indices = Holdout(0).make_partition(data, Shuffled()).test
    X = data.X.copy()
    X[test_indices] = np.random.default_rng(0).integers(50, 60, X[test_indices].shape) * 1e3
    configs = [
        ExperimentConfig(variant, LESSON_MODELS[model]) for variant in (data, replace(data, X=X))
    ]
    before, after = (config.make_job(Holdout(0)).run() for config in configs)
    assert_array_equal(before.scores[..., :-1], after.scores[..., :-1])
    assert configs[0].select_best(before).index == configs[1].select_best(after).index
    assert not np.array_equal(before.scores[..., -1], after.scores[..., -1])


@pytest.mark.parametrize(
    "split_spec", [Holdout(4), UnstratifiedHoldout(4), AllSamples(), OuterFold(2)]
)
def test_a_group_stays_on_one_side_of_every_split(split_spec):
    groups = np.random.default_rng(0).integers(0, 30, 110)
    train, test, folds = split_spec.make_partition(make_mixed_dataset(0, groups=groups), Grouped())
    assert sorted([*train, *test]) == list(range(110))
    for fitted, scored in [(train, test), *folds]:
        assert not set(groups[fitted]) & set(groups[scored])


@pytest.mark.parametrize("seed", range(10))
def test_splits_are_those_of_train_test_split(seed):
    data = make_tied_dataset(seed, n_samples=90 + 7 * seed)
    rows, options = np.arange(data.n_samples), {"random_state": seed}
    train, test = train_test_split(rows, test_size=0.3, stratify=data.y, **options)
    subsample = train_test_split(train, train_size=40, stratify=data.y[train], **options)[0]
    for split_spec, expected in (
        (Holdout(seed), (train, test)),
        (Holdout(seed, 40), (subsample, test)),
        (UnstratifiedHoldout(seed), train_test_split(rows, test_size=0.3, **options)),
    ):
        assert_array_equal(np.r_[split_spec.make_partition(data, Shuffled())[:2]], np.r_[*expected])


def test_stored_predictions_give_the_tables_own_scores():
    table = (
        ExperimentConfig(make_tied_dataset(0, n_samples=100), TREE)
        .make_job(Holdout(0, store_predictions=True))
        .run()
    )
    accuracy, auc = METRICS["accuracy"], METRICS["roc_auc"]
    assert_allclose(
        accuracy(table.get_out_of_fold_predictions()), table.get_validation_scores(accuracy)
    )  # Equal folds.
    assert_allclose(auc(table.get_test_predictions()), table.get_test_scores(auc))


@pytest.mark.parametrize("model", LESSON_MODELS)
@pytest.mark.parametrize("data", [make_mixed_dataset(3), make_tied_dataset(4)])
def test_testing_only_possible_winners_changes_no_winner(model, data):
    model_spec = LESSON_MODELS[model]
    full, reduced = (
        ExperimentConfig(data, model_spec).make_job(Holdout(2, test_all_candidates=value)).run()
        for value in (True, False)
    )
    assert np.isnan(reduced.get_test_scores(METRICS["accuracy"])).any()
    for metric, ties in product(METRICS.values(), TIE_RULES):
        config = ExperimentConfig(data, model_spec, metric, ties)
        assert config.select_best(reduced) == config.select_best(full)
