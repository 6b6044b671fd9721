"""Fold scores equal `cross_val_score`'s for estimators that the lab was not written for.

By default a seeded quarter of scikit-learn's estimators runs. Set `ALL_ESTIMATORS=1` for all.
"""

import inspect
import os

import numpy as np
import optuna
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_array_equal
from optuna.distributions import FloatDistribution, IntDistribution
from optuna_integration import OptunaSearchCV
from sklearn.base import ClassifierMixin, clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import (
    LarsCV,
    LassoCV,
    OrthogonalMatchingPursuitCV,
    Ridge,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils import all_estimators
from xgboost import XGBClassifier, XGBRegressor

from honest_tuning import InputError, evaluate
from tests.support.scripts import assert_script_matches

pytestmark = pytest.mark.filterwarnings("ignore")
optuna.logging.set_verbosity(optuna.logging.WARNING)

X, Y_CLASSES = make_classification(60, 4, n_redundant=0, flip_y=0.1, shift=5, random_state=0)
Y_CONTINUOUS = X[:, 0] + np.random.default_rng(0).random(60)
CV = KFold(2, shuffle=True, random_state=0)
REGRESSION_TESTS = {
    "HistGradientBoostingClassifier",
    "LogisticRegressionCV",
    "PLSRegression",
    "PoissonRegressor",
}


def list_estimator_types():
    types = [
        estimator_type
        for _, estimator_type in all_estimators(["classifier", "regressor"])
        if all(
            parameter.default is not parameter.empty
            for parameter in inspect.signature(estimator_type).parameters.values()
        )
    ]
    is_sampled = np.random.default_rng(0).random(len(types)) < 0.25
    return [
        estimator_type
        for estimator_type, sampled in zip(types, is_sampled, strict=True)
        if sampled
        or estimator_type.__name__ in REGRESSION_TESTS
        or os.environ.get("ALL_ESTIMATORS")
    ]


def wrap_in_search(estimator):
    """Vary one numeric parameter, behind a step that all candidates share."""
    params = estimator.get_params()
    numeric = ("alpha", "C", "max_depth", "n_neighbors", "learning_rate", "max_iter", "tol")
    name = next((name for name in numeric if name in params), None)
    value = params.get(name)
    values = [value, 2 * value if isinstance(value, int | float) else 2]
    grid = {f"model__{name}": values} if name else {"scale__clip": [False, True]}
    return GridSearchCV(Pipeline([("scale", MinMaxScaler()), ("model", estimator)]), grid, cv=2)


def assert_equals_cross_val_score(estimator, y, scoring):
    seeds = [name for name, value in estimator.get_params().items() if value is None]
    seeded = clone(estimator).set_params(**{n: 0 for n in seeds if n.endswith("random_state")})
    try:
        expected = cross_val_score(seeded, X, y, cv=CV, scoring=scoring)
    except ValueError, AttributeError:
        expected = np.full(2, np.nan)
    if np.isnan(expected).any():
        with pytest.raises(InputError):
            evaluate(estimator, X, y, cv=CV, independent=True)
        return
    result = evaluate(estimator, X, y, cv=CV, independent=True)
    assert result.metric == scoring
    assert_array_equal(result.fold_scores, expected)
    assert_array_equal(result.model.predict(X), seeded.fit(X, y).predict(X))


@pytest.mark.parametrize("in_search", [False, True], ids=["bare", "search"])
@pytest.mark.parametrize(
    "estimator_type",
    [*list_estimator_types(), XGBClassifier, XGBRegressor, LGBMClassifier, LGBMRegressor],
)
def test_fold_scores_equal_cross_val_score(estimator_type, in_search):
    estimator = estimator_type()
    if estimator_type in (LGBMClassifier, LGBMRegressor):
        estimator.set_params(min_child_samples=3, verbose=-1, n_jobs=1)
    is_classifier = isinstance(estimator, ClassifierMixin)
    y, scoring = (Y_CLASSES, "accuracy") if is_classifier else (Y_CONTINUOUS, "r2")
    assert_equals_cross_val_score(wrap_in_search(estimator) if in_search else estimator, y, scoring)


@pytest.mark.parametrize("structure", ["groups", "time"])
@pytest.mark.parametrize(
    "estimator_type",
    [LarsCV, LassoCV, OrthogonalMatchingPursuitCV, RidgeClassifierCV, RidgeCV],
)
def test_built_in_cross_validation_equals_explicit_inner_splits(estimator_type, structure):
    estimator, values = estimator_type(cv=2), np.arange(60) // 2
    y = Y_CLASSES if isinstance(estimator, ClassifierMixin) else Y_CONTINUOUS
    result = evaluate(estimator, X, y, cv=2, **{structure: values})
    for score, (train, test) in zip(result.fold_scores, result.splits, strict=True):
        if structure == "time":
            cv = TimeSeriesSplit(2, test_size=2 * (len(train) // 8))
        else:
            splitter_type = StratifiedGroupKFold if y is Y_CLASSES else GroupKFold
            cv = splitter_type(2, shuffle=True, random_state=1000)
        expected = estimator_type(cv=list(cv.split(X[train], y[train], values[train])))
        assert score == expected.fit(X[train], y[train]).score(X[test], y[test])
    in_search = evaluate(wrap_in_search(estimator), X, y, cv=2, **{structure: values})
    assert np.isfinite(in_search.score)


@pytest.mark.parametrize(
    ("estimator", "distributions", "y", "scoring"),
    [
        (SVC(), {"C": FloatDistribution(0.1, 10)}, Y_CLASSES, None),
        (SVC(), {"C": FloatDistribution(0.1, 10)}, Y_CLASSES, "roc_auc"),
        (Ridge(), {"alpha": FloatDistribution(0.1, 10)}, Y_CONTINUOUS, None),
        (
            RandomForestClassifier(5, random_state=0),
            {"max_depth": IntDistribution(1, 4)},
            Y_CLASSES,
            "roc_auc",
        ),
    ],
)
def test_an_optuna_search_equals_a_manual_loop(estimator, distributions, y, scoring, tmp_path):
    search = OptunaSearchCV(estimator, distributions, cv=2, n_trials=3, scoring=scoring)
    expected = []
    for train, test in CV.split(X):
        fitted = clone(search).set_params(random_state=0).fit(X[train], y[train])
        expected.append(fitted.score(X[test], y[test]))
    result = evaluate(search, X, y, cv=CV)
    assert result.fold_scores == expected
    assert result.claimed == clone(search).set_params(random_state=0).fit(X, y).best_score_
    assert_script_matches(result, tmp_path)
    in_pipeline = evaluate(make_pipeline("passthrough", search), X, y, cv=CV)
    assert in_pipeline.fold_scores == expected
