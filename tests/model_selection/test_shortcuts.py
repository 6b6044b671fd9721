import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn import datasets, ensemble
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

from honest_tuning import evaluate
from honest_tuning.model_selection.engine import CandidateSet
from honest_tuning.model_selection.predictors import FoldData
from honest_tuning.model_selection.shortcuts import SHORTCUTS, trees
from honest_tuning.model_selection.shortcuts.neighbors import NeighborsShortcut
from honest_tuning.model_selection.shortcuts.tree_kernel import ROUNDINGS
from tests.support.engine import predict_all

KERNEL = trees.TreeKernelShortcut()
TREE = DecisionTreeClassifier(random_state=3)
GRID = {"max_depth": [1, 3, None], "min_samples_leaf": [1, 2, 7, 500]}
SIZE_GRID = {"n_estimators": [2, 7, 4], "max_depth": [1, 3]}
NEIGHBORS_GRID = {"n_neighbors": [1, 4, 9, 25], "weights": ["uniform", "distance"]}
ITERATION_GRID = {"max_iter": [2, 30, 5]}
X, Y = datasets.make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
X = X.round(1)
X_WITH_NAN = np.where(X > 2, np.nan, X)


@pytest.mark.parametrize("seed", range(40))
def test_the_kernel_equals_plain_fits_on_ties_constants_and_near_equal_floats(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.integers(2, 300), rng.integers(1, 9)
    X = rng.integers(0, rng.integers(2, 30), (n_samples + 50, n_features))
    X = X * rng.choice([0, 1, 1, 5e-8, 1e-7, 0.3], n_features) + rng.choice(
        [0, 1, -0.5], n_features
    )
    fold = FoldData(
        X[:n_samples], rng.integers(0, rng.integers(2, 6), n_samples), X[n_samples:] + seed % 2 / 2
    )
    arguments = DecisionTreeClassifier(random_state=seed), list(ParameterGrid(GRID)), fold
    assert KERNEL.equals_plain_fits(*arguments)


@pytest.mark.parametrize("seed", range(25))
def test_the_kernel_equals_plain_forests_and_trees_with_max_features(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.integers(2, 200), rng.integers(1, 12)
    X = rng.integers(0, rng.integers(2, 30), (n_samples + 50, n_features))
    X = (
        X
        * rng.choice([0, 1, 1, 5e-8, 1e-7, 0.3], n_features)
        * (rng.random(X.shape) < rng.random(n_features))
    )
    fold = FoldData(X[:n_samples], rng.integers(0, rng.integers(2, 6), n_samples), X[n_samples:])
    grid = GRID | {"max_features": [1, 3, 50, "sqrt", "log2", 0.7], "min_samples_split": [2, 9]}
    forest = ensemble.RandomForestClassifier(random_state=seed), {"n_estimators": [1, 2, 4]}
    for model, sizes in (forest, (DecisionTreeClassifier(random_state=seed), {})):
        arguments = model, list(ParameterSampler(grid | sizes, 12, random_state=seed)), fold
        assert KERNEL.covers_estimator(model)
        assert KERNEL.covers_params(model.get_params(), n_features)
        assert KERNEL.equals_plain_fits(*arguments)


def test_the_check_accepts_exactly_one_rounding():
    matches = [trees.TreeKernelShortcut(mode).matches_installed_rounding() for mode in ROUNDINGS]
    assert sum(matches) == 1


def test_every_shortcut_passes_its_check_for_every_class_that_it_names():
    types = dict(all_estimators())
    for shortcut in SHORTCUTS:
        for name in shortcut.estimator_names:
            assert shortcut.is_exact(types[name.rpartition(".")[2]]), name


@pytest.mark.parametrize("fault", [lambda *arguments: np.zeros((2, 100, 3)), None])
def test_a_kernel_that_differs_or_raises_is_not_used(monkeypatch, fault):
    fold, candidate_params = FoldData(X[:100], Y[:100] % 2, X[100:]), list(ParameterGrid(GRID))
    expected = predict_all(TREE, candidate_params, fold, shortcuts=())
    monkeypatch.setattr(trees, "_predict_proba", fault)
    shortcut = trees.TreeKernelShortcut()
    assert not shortcut.is_exact(DecisionTreeClassifier)
    assert_array_equal(predict_all(TREE, candidate_params, fold, shortcuts=[shortcut]), expected)


@pytest.mark.parametrize("seed", range(20))
def test_one_neighbor_query_equals_plain_fits(seed):
    rng = np.random.default_rng(seed)
    n_features, dtype = rng.choice([1, 3, 20]), rng.choice([np.float32, np.float64])
    features = rng.normal(size=(90, n_features)).round(rng.integers(0, 4)).astype(dtype)
    candidate_params = list(ParameterGrid(NEIGHBORS_GRID))
    for estimator, y in (
        (KNeighborsClassifier(p=seed % 2 + 1), rng.integers(0, rng.integers(2, 12), 50)),
        (KNeighborsRegressor(), rng.normal(size=50).astype(dtype)),
        (KNeighborsRegressor(), rng.integers(0, 100, 50)),
    ):
        fold = FoldData(features[:50], y, features[50:])
        assert NeighborsShortcut().equals_plain_fits(estimator, candidate_params, fold)


@pytest.mark.parametrize(
    ("search", "X", "y"),
    [
        (GridSearchCV(TREE, GRID), pd.DataFrame(X).add_prefix("x"), np.array(list("abc"))[Y]),
        *(
            (GridSearchCV(TREE, GRID, scoring=scoring), X, y)
            for scoring in ("roc_auc", "average_precision", "f1", "balanced_accuracy")
            for y in (Y == 1, 1 + Y % 2)
        ),
        (GridSearchCV(TREE, GRID, scoring=["f1_macro", "accuracy"], refit="f1_macro"), X, Y),
        (GridSearchCV(TREE, {"max_depth": [-1, 2, 3]}), X, Y),
        (
            GridSearchCV(DecisionTreeClassifier(random_state=0), {"random_state": [1, 2], **GRID}),
            X,
            Y,
        ),
        (
            GridSearchCV(SVC(), {"C": [0.1, 5], "gamma": [0.1, "scale"]}, scoring="roc_auc"),
            X,
            Y % 2,
        ),
        (GridSearchCV(TREE, GRID, scoring="neg_log_loss", cv=11), X, Y),
        (GridSearchCV(TREE, GRID | {"criterion": ["entropy", "gini"]}, cv=2), X, Y),
        (GridSearchCV(TREE, GRID, cv=2), X_WITH_NAN, Y),
        (GridSearchCV(TREE, GRID, cv=2), sparse.csr_array(X), Y),
        (RandomizedSearchCV(TREE, {"max_depth": stats.randint(1, 9)}, random_state=1), X, Y),
        (GridSearchCV(ensemble.RandomForestClassifier(random_state=0), SIZE_GRID, cv=2), X, Y),
        (
            GridSearchCV(ensemble.RandomForestClassifier(random_state=0), SIZE_GRID, cv=2),
            X_WITH_NAN,
            Y,
        ),
        (
            GridSearchCV(KNeighborsClassifier(), NEIGHBORS_GRID, scoring="neg_log_loss", cv=2),
            X.round(),
            Y,
        ),
        (
            GridSearchCV(
                KNeighborsClassifier(algorithm="brute"), NEIGHBORS_GRID | {"p": [1, 2]}, cv=2
            ),
            X,
            Y,
        ),
        (GridSearchCV(KNeighborsRegressor(), NEIGHBORS_GRID, cv=2), np.sin(X * 7), X[:, 0]),
        (
            GridSearchCV(
                ensemble.HistGradientBoostingRegressor(
                    min_samples_leaf=3, max_features=0.5, random_state=0
                ),
                ITERATION_GRID,
                cv=2,
            ),
            X,
            X[:, 0] ** 2,
        ),
        (
            GridSearchCV(
                ensemble.HistGradientBoostingClassifier(
                    min_samples_leaf=3, early_stopping=True, n_iter_no_change=2, random_state=0
                ),
                ITERATION_GRID,
                scoring="neg_log_loss",
                cv=2,
            ),
            X,
            Y,
        ),
        (
            GridSearchCV(ensemble.ExtraTreesRegressor(random_state=0), SIZE_GRID, cv=2),
            X,
            X[:, 0] ** 2,
        ),
        (
            GridSearchCV(
                ensemble.GradientBoostingClassifier(subsample=0.5, random_state=0),
                SIZE_GRID,
                scoring="neg_log_loss",
                cv=2,
            ),
            X,
            Y,
        ),
        (
            GridSearchCV(
                make_pipeline(StandardScaler(), SelectKBest(), LogisticRegression()),
                {"selectkbest__k": [2, 4]},
            ),
            X,
            Y,
        ),
        (
            GridSearchCV(
                make_pipeline(PCA(random_state=0), TREE),
                {"decisiontreeclassifier__max_depth": [2, 5]},
            ),
            X,
            Y,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_shared_work_gives_the_searchs_own_numbers(search, X, y):
    folds = KFold(2, shuffle=True, random_state=0)
    result = evaluate(search, X, y, cv=folds, independent=True)
    assert result.final_outcome.model is None
    assert result.fold_scores == list(
        cross_validate(search, X, y, cv=folds, scoring=result.metric)["test_score"]
    )
    expected = clone(search).fit(X, y)
    assert (result.claimed, result.shipped) == (expected.best_score_, expected.best_params_)
    assert result.model.best_params_ == expected.best_params_


class TreeSubclass(DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (TreeSubclass(random_state=0), GRID),
        (DecisionTreeClassifier(), GRID),
        (DecisionTreeClassifier(random_state=0, class_weight="balanced"), GRID),
        (TREE, {"min_samples_leaf": [0.1, 0.2]}),
        (ensemble.GradientBoostingClassifier(n_iter_no_change=2, random_state=0), SIZE_GRID),
        (
            make_pipeline(FunctionTransformer(lambda X: X), TREE),
            {"decisiontreeclassifier__max_depth": [1, 2]},
        ),
    ],
)
def test_uncovered_candidates_share_no_work(estimator, grid):
    assert not CandidateSet(estimator, list(ParameterGrid(grid))).has_shared_work


def test_a_scorer_that_inspects_the_model_gets_the_real_one():
    search = GridSearchCV(TREE, GRID, scoring=lambda model, X, y: model.get_depth())
    expected = cross_validate(search, X, Y, cv=2, scoring="accuracy")["test_score"]
    assert evaluate(search, X, Y, cv=2, scoring="accuracy").fold_scores == list(expected)
