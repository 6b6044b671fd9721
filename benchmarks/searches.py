"""`evaluate` on user-defined searches, against the same nested cross-validation in scikit-learn."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks.measurement import Measurement, time_call, time_command
from honest_tuning import evaluate
from honest_tuning.model_selection.model_registry import TREE

_TREE_GRID = {param.name: param.sorted_values for param in TREE.hyperparameters}
_FOREST_GRID = {"n_estimators": [10, 25, 50], "max_features": [2, 6], "min_samples_leaf": [1, 5]}
_BOOSTING_GRID = {"n_estimators": [10, 25, 50], "max_depth": [2, 3]}
_NEIGHBORS_GRID = {"n_neighbors": [1, 3, 5, 9, 15, 25], "weights": ["uniform", "distance"]}
_KERNEL_PCA_PIPELINE = make_pipeline(
    KernelPCA(10, kernel="rbf", random_state=0), LogisticRegression()
)
SEARCHES = {
    "a tree grid": (TREE.estimator, _TREE_GRID, 5_000, 30, 60),
    "a forest grid": (RandomForestClassifier(random_state=0), _FOREST_GRID, 600, 4, 10),
    "a boosting grid": (GradientBoostingClassifier(random_state=0), _BOOSTING_GRID, 600, 1.8, 3),
    "a costly first step": (
        _KERNEL_PCA_PIPELINE,
        {"logisticregression__alpha": np.logspace(-2, 2, 6)},
        1_500,
        1.8,
        3,
    ),
    "a grid of neighbours": (KNeighborsClassifier(), _NEIGHBORS_GRID, 3_000, None, None),
    "nothing to share": (SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 0.1]}, 2_000, 0.9, 1),
}
"""Estimator, parameter grid, `n_samples`, required speed-up and goal speed-up."""


_OUTER_CV = StratifiedKFold(5, shuffle=True, random_state=0)
_PEAK_MEMORY_SCRIPT = """
import joblib
from benchmarks.searches import evaluate, make_noisy_data, make_tree_search
with joblib.parallel_config(n_jobs=1):
    evaluate(make_tree_search(), *make_noisy_data(200_000, 50), cv=2, independent=True)
# Unlike ru_maxrss, this peak is not inherited from the process that started this one.
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000)
"""


def make_noisy_data(n_samples: int, n_features: int = 20) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n_samples)
    X = rng.normal(size=(n_samples, n_features))
    return X, 1 * (X[:, 0] + X[:, 1] + rng.normal(size=n_samples) > 0)


def make_tree_search() -> GridSearchCV:
    return GridSearchCV(TREE.estimator, _TREE_GRID)


def measure_speedup(
    name: str, search: GridSearchCV, X, y, requirement=None, goal=None
) -> Measurement:
    """Time `evaluate` against `cross_val_score`, on five outer folds with warm workers.

    Only `evaluate` also runs a final search on all rows and fits baselines.
    """
    warmup_indices = np.random.default_rng(0).permutation(len(y))[:150]
    evaluate(search, X[warmup_indices], y[warmup_indices], cv=2, independent=True)
    seconds, result = time_call(evaluate, search, X, y, cv=_OUTER_CV, independent=True)
    reference_seconds, expected = time_call(cross_val_score, search, X, y, cv=_OUTER_CV, n_jobs=-1)
    assert result.fold_scores == list(expected)
    detail = f"{seconds:.1f} s against {reference_seconds:.1f} s"
    label = f"`evaluate`, {name}, {len(y):,} rows"
    return Measurement(label, reference_seconds / seconds, "×", requirement, goal, detail)


def measure_searches() -> Iterator[Measurement]:
    for name, (estimator, grid, n_samples, requirement, goal) in SEARCHES.items():
        yield measure_speedup(
            name, GridSearchCV(estimator, grid), *make_noisy_data(n_samples), requirement, goal
        )


def measure_against_nestkit() -> Iterator[Measurement]:
    """Yield nothing unless nestkit is installed."""
    if not find_spec("nestkit"):
        return
    from nestkit import NestedCVClassifier

    X, y = make_noisy_data(1_000)
    nested = NestedCVClassifier(TREE.estimator, _TREE_GRID, outer_cv=_OUTER_CV, n_jobs_outer=-1)
    evaluate(make_tree_search(), X, y, cv=2)
    seconds = time_call(evaluate, make_tree_search(), X, y, cv=_OUTER_CV)[0]
    reference_seconds = time_call(nested.fit, X, y)[0]
    detail = f"{seconds:.1f} s against {reference_seconds:.1f} s"
    label = "`evaluate` against nestkit, a tree grid, 1,000 rows"
    yield Measurement(label, reference_seconds / seconds, "×", detail=detail)


def measure_table_shapes() -> Iterator[Measurement]:
    """Measure the tree grid on tables of other shapes, and the growth of its time and memory."""
    rng, (X, y) = np.random.default_rng(1), make_noisy_data(1_000, 10)
    imputing_pipeline = make_pipeline(SimpleImputer(), TREE.estimator)
    imputing_search = GridSearchCV(
        imputing_pipeline,
        {f"decisiontreeclassifier__{name}": values for name, values in _TREE_GRID.items()},
    )
    for name, search, *table in (
        ("300 columns", make_tree_search(), *make_noisy_data(200, 300)),
        ("2 columns", make_tree_search(), *make_noisy_data(10_000, 2)),
        (
            "100 categories",
            make_tree_search(),
            np.c_[X[:, :2], np.eye(100)[rng.integers(100, size=1_000)]],
            y,
        ),
        ("20 classes", make_tree_search(), X, np.argsort(np.argsort(X[:, 0] + X[:, 1])) // 50),
        (
            "imputed missing values",
            imputing_search,
            np.where(rng.random(X.shape) < 0.2, np.nan, X),
            y,
        ),
    ):
        yield measure_speedup(f"a tree grid, {name}", search, *table)
    small_seconds, large_seconds = (
        min(
            time_call(evaluate, make_tree_search(), *make_noisy_data(n_samples), cv=_OUTER_CV)[0]
            for _run in range(3)
        )
        for n_samples in (5_000, 50_000)
    )
    detail = f"{small_seconds:.1f} s, then {large_seconds:.1f} s"
    yield Measurement(
        "50,000 rows against 5,000", large_seconds / small_seconds, "times as long", 10, 6, detail
    )
    peak_mb = float(time_command(sys.executable, "-c", _PEAK_MEMORY_SCRIPT)[1])
    yield Measurement("Peak memory of one process on 200,000 × 50", peak_mb, "MB", 2_000, 1_000)
