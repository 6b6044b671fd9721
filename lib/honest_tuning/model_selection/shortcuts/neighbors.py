"""Every `n_neighbors` and `weights` of k-nearest neighbours, from one neighbour query."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from honest_tuning.data.dataset import Indices
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.predictors import FoldData, Params, PrecomputedPredictor
from honest_tuning.model_selection.shortcuts.base import PredictorBatches, Shortcut, is_count

_WEIGHTS = ("uniform", "distance")


class NeighborsShortcut(Shortcut):
    estimator_names = frozenset(
        {"sklearn.neighbors.KNeighborsClassifier", "sklearn.neighbors.KNeighborsRegressor"}
    )
    shared_params = ("n_neighbors", "weights")

    def covers_params(self, params: Params, n_features: int) -> bool:
        return is_count(params["n_neighbors"]) and params["weights"] in _WEIGHTS

    def predict(
        self, estimator: Any, candidate_params: Sequence[Params], fold: FoldData
    ) -> PredictorBatches:
        is_classifier = isinstance(estimator, ClassifierMixin)
        classes, y_encoded = np.unique(fold.y_train, return_inverse=True)
        k_values = np.array([params["n_neighbors"] for params in candidate_params])
        for k, distances, indices in _query_neighbors(estimator, k_values.tolist(), fold):
            positions = np.flatnonzero(k_values == k)
            weightings = [candidate_params[position]["weights"] for position in positions.tolist()]
            if is_classifier:
                weights = np.array([_compute_weights(distances, name) for name in weightings])
                yield positions, _predict_classes(weights, y_encoded[indices], classes)
            else:
                means = [
                    _average_targets(fold.y_train[indices], distances, name) for name in weightings
                ]
                yield positions, PrecomputedPredictor({"predict": np.array(means)})

    def make_reference_candidates(self, estimator_type: type) -> tuple[Any, list[Params]]:
        return estimator_type(), [{"n_neighbors": 4}, {"n_neighbors": 9, "weights": "distance"}]


def _query_neighbors(
    estimator: Any, k_values: Iterable[int], fold: FoldData
) -> Iterator[tuple[int, Floats, Indices]]:
    """Yield each distinct k with the distances and indices that `kneighbors` returns for it."""
    # From this k on, `algorithm="auto"` selects brute force, which rounds differently.
    min_brute_k = len(fold.y_train) // 2

    @cache
    def fit_index(is_brute: bool) -> Any:
        model = copy(estimator)
        model.n_neighbors = len(fold.y_train) if is_brute else 1
        return model.fit(fold.X_train, fold.y_train)

    widest = None
    for k in sorted(set(k_values), reverse=True):
        if widest is None and k + 1 < min_brute_k:
            widest = fit_index(False).kneighbors(fold.X_test, k + 1)
        # Among samples at equal distance the result depends on k, so that k needs its own query.
        if widest is None or not np.diff(widest[0][:, : k + 1]).all():
            distances, indices = fit_index(k >= min_brute_k).kneighbors(fold.X_test, k)
            yield k, distances, indices
        else:
            yield k, widest[0][:, :k].copy(), widest[1][:, :k].copy()


def _compute_weights(distances: Floats, weighting: str) -> Floats:
    if weighting == "uniform":
        return np.ones_like(distances)
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1.0 / distances
    is_identical = np.isinf(inverse)
    return np.where(is_identical.any(axis=1, keepdims=True), is_identical, inverse)


def _predict_classes(
    weights: Floats, labels: Indices, classes: NDArray[Any]
) -> PrecomputedPredictor:
    """`weights` has shape (n_candidates, n_test, k), and `labels` has shape (n_test, k)."""
    votes, totals = np.empty((2, *weights.shape[:2], len(classes)))
    for label in range(len(classes)):
        # `predict` sums pairwise and `predict_proba` sequentially, which matters near a tie.
        class_weights = np.where(labels == label, weights, 0)
        votes[..., label] = class_weights.sum(axis=-1)
        totals[..., label] = class_weights.cumsum(axis=-1, dtype=float)[..., -1]
    y_proba = totals / totals.sum(axis=-1, keepdims=True)
    return PrecomputedPredictor(
        {"predict": classes[votes.argmax(axis=-1)], "predict_proba": y_proba}, classes
    )


def _average_targets(targets: NDArray[Any], distances: Floats, weighting: str) -> Any:
    """Average with the same operations as `KNeighborsRegressor`, which fix the rounding."""
    targets = targets[..., np.newaxis]
    if weighting == "uniform":
        return targets.mean(axis=1).ravel()
    weights = _compute_weights(distances, weighting)
    return np.einsum("ijk,ij->ik", targets, weights).ravel() / weights.sum(axis=1)
