"""Decision trees and random forests of many candidates, grown together by `tree_kernel`."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.predictors import FoldData, Params, PrecomputedPredictor
from honest_tuning.model_selection.shortcuts.base import (
    PredictorBatches,
    Shortcut,
    is_count,
    is_dense_classification,
    to_dense_array,
)
lazy from honest_tuning.model_selection.shortcuts import tree_kernel

_MAX_SEED = 2**31 - 1
_MAX_FEATURES_PER_CANDIDATE_FEATURE = 25
"""The kernel keeps every feature sorted, which does not pay if a node tries under one in 25."""
_MAX_BATCH_PROBABILITIES = 5_000_000


class TreeKernelShortcut(Shortcut):
    """`rounding` is one of `tree_kernel.ROUNDINGS`; by default that of the installed build."""

    estimator_names = frozenset(
        {"sklearn.tree.DecisionTreeClassifier", "sklearn.ensemble.RandomForestClassifier"}
    )
    shared_params = (
        "max_depth",
        "min_samples_split",
        "min_samples_leaf",
        "max_features",
        "n_estimators",
    )

    def __init__(self, rounding: int | None = None) -> None:
        self._rounding = rounding

    def covers_estimator(self, estimator: Any) -> bool:
        return is_count(estimator.random_state, 0) and self.has_default_params(
            estimator, ignored=["n_jobs", "verbose", "random_state"]
        )

    def covers_params(self, params: Params, n_features: int) -> bool:
        max_features = params["max_features"]
        return (
            (params["max_depth"] is None or is_count(params["max_depth"]))
            and is_count(params["min_samples_split"], 2)
            and is_count(params["min_samples_leaf"])
            and is_count(params.get("n_estimators", 1))
            and (
                max_features in (None, "sqrt", "log2")
                or is_count(max_features)
                or (isinstance(max_features, Real) and 0 < float(max_features) <= 1)
            )
            and n_features
            <= _MAX_FEATURES_PER_CANDIDATE_FEATURE * _resolve_max_features(max_features, n_features)
        )

    def supports(self, fold: FoldData) -> bool:
        return is_dense_classification(fold, np.float32)

    def predict(
        self, estimator: Any, candidate_params: Sequence[Params], fold: FoldData
    ) -> PredictorBatches:
        rounding = _detect_rounding() if self._rounding is None else self._rounding
        classes, y_encoded = np.unique(fold.y_train, return_inverse=True)
        X_train, X_test = (
            np.ascontiguousarray(to_dense_array(X, np.float32).T)
            for X in (fold.X_train, fold.X_test)
        )
        batch_size = max(1, _MAX_BATCH_PROBABILITIES // (X_test.shape[1] * len(classes)))
        for start in range(0, len(candidate_params), batch_size):
            batch = slice(start, start + batch_size)
            y_proba = _predict_proba(
                estimator, candidate_params[batch], X_train, y_encoded, X_test, rounding
            )
            if len(classes) == 2:  # `argmax` is slow along a short axis.
                y_pred = classes.take(y_proba[..., 1] > y_proba[..., 0])
            else:
                y_pred = classes.take(y_proba.argmax(axis=-1))
            yield (
                batch,
                PrecomputedPredictor({"predict": y_pred, "predict_proba": y_proba}, classes),
            )

    def make_reference_candidates(self, estimator_type: type) -> tuple[Any, list[Params]]:
        estimator = estimator_type(random_state=0, max_features="sqrt", min_samples_split=5)
        size = {"n_estimators": 2} if hasattr(estimator, "n_estimators") else {}
        return estimator, [{"max_depth": 12, "min_samples_leaf": leaf, **size} for leaf in (1, 2)]

    def make_reference_fold(self) -> FoldData:
        """Return ties and adjacent float32 values, on which each rounding grows other trees."""
        rng = np.random.RandomState(12)
        X = rng.randint(0, 4, (400, 8)) * np.array([1, 1, 1, 1, 1, 1, 6e-8, 1.2e-7])
        return FoldData(X[:300], rng.randint(0, 3, 300), X[300:])

    def matches_installed_rounding(self) -> bool:
        """Return whether this instance's rounding is that of the installed scikit-learn."""
        candidate_params = [{"max_depth": 12, "min_samples_leaf": leaf} for leaf in (1, 2, 3, 5)]
        estimator = DecisionTreeClassifier(random_state=0)
        return self.equals_plain_fits(estimator, candidate_params, self.make_reference_fold())


@cache
def _detect_rounding() -> int:
    """Raises if no rounding matches or Numba is unavailable, which makes `is_exact` false."""
    for rounding in tree_kernel.ROUNDINGS:
        if TreeKernelShortcut(rounding).matches_installed_rounding():
            return rounding
    raise LookupError("No rounding of the tree kernel matches the installed scikit-learn.")


def _resolve_max_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int(getattr(np, max_features)(n_features)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return max(1, int(max_features * n_features))


def _predict_proba(
    estimator: Any,
    candidate_params: Sequence[Params],
    X_train: NDArray[np.float32],
    y_train: NDArray[np.intp],
    X_test: NDArray[np.float32],
    rounding: int,
) -> Floats:
    """Return shape (n_candidates, n_test, n_classes). Both `X` have one row for each feature.

    A decision tree is treated as a forest of one tree without a bootstrap.
    """
    n_features, n_samples = X_train.shape
    trees, tree_indices, sizes = _deduplicate_trees(candidate_params, n_features, n_samples)
    min_split, leaf = trees[:, tree_kernel.MIN_SPLIT], trees[:, tree_kernel.LEAF_INDEX]
    min_split[:] = np.maximum(min_split, 2 * leaf)
    leaf_sizes, leaf[:] = np.unique(leaf, return_inverse=True)
    leaf_index_by_size = leaf_sizes.searchsorted(np.arange(leaf_sizes[-1] + 1), "right") - 1
    y, order = y_train.astype(np.int32), X_train.argsort().astype(np.int32)
    features = np.tile(np.arange(n_features), (len(trees), 2, 1))

    shape = X_test.shape[1], int(y.max()) + 1
    y_proba, totals = np.zeros((len(sizes), *shape)), np.zeros((len(trees), *shape))
    draws = _draw_seeds_and_weights(estimator, n_samples)
    for size, (seed, weights) in zip(range(1, sizes.max() + 1), draws, strict=False):
        trees[:, tree_kernel.SEED] = seed
        in_bag = order[(weights > 0).take(order)] if hasattr(estimator, "bootstrap") else order
        active = np.flatnonzero(np.bincount(tree_indices[sizes >= size]))
        data = tree_kernel.TrainingData(X_train, y, weights, leaf_index_by_size, rounding)
        tree_kernel.grow_trees(
            data, in_bag.reshape(n_features, -1), X_test, trees, active, features.copy(), totals
        )
        y_proba[sizes == size] = totals[tree_indices[sizes == size]] / size
    return y_proba


def _deduplicate_trees(candidate_params: Sequence[Params], n_features: int, n_samples: int) -> Any:
    """Return the distinct rows for the kernel, each candidate's row, and its number of trees."""
    rows: dict[tuple[Any, ...], int] = {}
    tree_indices, sizes = [], []
    for params in candidate_params:
        row = (
            params["max_depth"] or n_samples,
            params["min_samples_split"],
            _resolve_max_features(params["max_features"], n_features),
            params["min_samples_leaf"],
            0,
        )
        tree_indices.append(rows.setdefault(row, len(rows)))
        sizes.append(params["n_estimators"] or 1)
    trees = np.minimum([*rows], max(n_samples + 1, n_features))
    return trees, np.array(tree_indices), np.array(sizes)


def _draw_seeds_and_weights(
    estimator: Any, n_samples: int
) -> Iterator[tuple[int, NDArray[np.int32]]]:
    """Yield each tree's seed for feature sampling, and its bootstrap count of each sample."""
    if not hasattr(estimator, "bootstrap"):
        yield _draw_first_seed(estimator.random_state), np.ones(n_samples, np.int32)
        return
    forest_rng, tree_rng = np.random.RandomState(estimator.random_state), np.random.RandomState()
    while True:
        tree_rng.seed(seed := forest_rng.randint(_MAX_SEED))
        weights = np.bincount(tree_rng.randint(0, n_samples, n_samples), minlength=n_samples)
        tree_rng.seed(seed)
        yield tree_rng.randint(_MAX_SEED), weights.astype(np.int32)


@lru_cache(maxsize=16)
def _draw_first_seed(random_state: int) -> int:
    """Cached, because constructing a `RandomState` takes as long as growing a small tree."""
    return np.random.RandomState(random_state).randint(_MAX_SEED)
