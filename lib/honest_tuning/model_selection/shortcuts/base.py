"""The interface of a shortcut, and its run-time check against the installed scikit-learn."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from honest_tuning.model_selection.estimators import clone_with_params
from honest_tuning.model_selection.predictors import (
    RESPONSE_METHODS,
    CandidatePredictor,
    FoldData,
    Params,
)

type PredictorBatches = Iterator[tuple[Any, CandidatePredictor]]
"""Positions in a list of candidates, as a NumPy index, with the predictor of those candidates."""


class Shortcut(ABC):
    """Computes, bit for bit, what separate fits of several candidates would predict."""

    estimator_names: ClassVar[frozenset[str]]
    """The public names of the classes that it covers. A subclass may behave differently."""
    shared_params: ClassVar[tuple[str, ...]]
    """The parameters in which the candidates of one call to `predict` may differ."""

    def covers_estimator(self, estimator: Any) -> bool:
        """Return whether it covers the parameters of `estimator` outside `shared_params`."""
        return True

    @abstractmethod
    def covers_params(self, params: Params, n_features: int) -> bool:
        """Return whether it covers one candidate's values of `shared_params`."""

    def supports(self, fold: FoldData) -> bool:
        """Return whether it can process the data of `fold`."""
        return hasattr(fold.X_train, "shape") and len(fold.X_train.shape) == 2

    @abstractmethod
    def predict(
        self, estimator: Any, candidate_params: Sequence[Params], fold: FoldData
    ) -> PredictorBatches:
        """Yield the predictors of the candidates. One that is omitted gets a plain fit."""

    @abstractmethod
    def make_reference_candidates(self, estimator_type: type) -> tuple[Any, list[Params]]:
        """Return an estimator and candidates that exercise the shortcut in `is_exact`."""

    def make_reference_fold(self) -> FoldData:
        """Return the data for `is_exact`."""
        X = np.random.RandomState(0).normal(size=(80, 5))
        return FoldData(X[:60, 1:], (X[:60, 0] > X[:60, 1]).astype(np.intp), X[60:, 1:])

    @cache  # noqa: B019  Shortcuts live as long as the process.
    def is_exact(self, estimator_type: type) -> bool:
        """Return whether it equals plain fits of the installed `estimator_type`, on a sample.

        Shortcuts rely on behaviour and private names that a release of scikit-learn may change.
        """
        with warnings.catch_warnings(action="ignore"):
            try:
                candidates = self.make_reference_candidates(estimator_type)
                return self.equals_plain_fits(*candidates, self.make_reference_fold())
            except Exception:
                return False

    def equals_plain_fits(
        self, estimator: Any, candidate_params: Sequence[Params], fold: FoldData
    ) -> bool:
        """Return whether every response of every candidate equals that of its own fit."""
        defaults = {name: getattr(estimator, name, None) for name in self.shared_params}
        batches = self.predict(estimator, [defaults | params for params in candidate_params], fold)
        results = []
        for positions, predictor in batches:
            for row, index in enumerate(np.arange(len(candidate_params))[positions]):
                fitted = clone_with_params(estimator, candidate_params[index])
                fitted.fit(fold.X_train, fold.y_train)
                results += [
                    np.array_equal(
                        predictor.predict(method)[row], getattr(fitted, method)(fold.X_test)
                    )
                    for method in RESPONSE_METHODS
                    if hasattr(fitted, method)
                ]
        return bool(results) and all(results)

    def has_default_params(self, estimator: Any, ignored: Collection[str]) -> bool:
        """Return whether all parameters outside `shared_params` and `ignored` are the defaults."""
        return all(
            repr(getattr(estimator, name)) == default
            for name, default in _get_default_reprs(type(estimator)).items()  # type: ignore[arg-type]
            if name not in self.shared_params and name not in ignored
        )


@cache
def _get_default_reprs(estimator_type: Any) -> dict[str, str]:
    return {name: repr(value) for name, value in estimator_type().get_params().items()}


def is_count(value: Any, minimum: int = 1) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= minimum)


def is_dense_classification(fold: FoldData, dtype: type) -> bool:
    """Return whether `fold` has class labels, and dense features that are finite in `dtype`."""
    if fold.y_train.dtype.kind == "f" and (fold.y_train % 1).any():
        return False
    try:
        with np.errstate(over="ignore"):
            arrays = [to_dense_array(X, dtype) for X in (fold.X_train, fold.X_test)]
    except TypeError, ValueError:
        return False
    return all(array.ndim == 2 and array.size and np.isfinite(array).all() for array in arrays)


def to_dense_array(X: Any, dtype: type) -> NDArray[Any]:
    """Convert `X` as an estimator does, without the cost of `check_array` for a plain array."""
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return X.astype(dtype, copy=False)
    if sparse.issparse(X):
        raise TypeError("X must be dense; got a sparse matrix.")
    array: NDArray[Any] = check_array(X, dtype=dtype)
    return array
