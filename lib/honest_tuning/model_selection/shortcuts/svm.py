"""Binary `SVC` without its input checks, which on a small table take longer than the fit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import svm

from honest_tuning.model_selection.predictors import FoldData, Params, PrecomputedPredictor
from honest_tuning.model_selection.shortcuts.base import (
    PredictorBatches,
    Shortcut,
    is_dense_classification,
    to_dense_array,
)


class SVCShortcut(Shortcut):
    """Makes the two calls that `SVC` makes to scikit-learn's private LIBSVM wrapper."""

    estimator_names = frozenset({"sklearn.svm.SVC"})
    shared_params = ("C", "gamma")

    def covers_estimator(self, estimator: Any) -> bool:
        return self.has_default_params(estimator, ignored=["random_state"])

    def covers_params(self, params: Params, n_features: int) -> bool:
        return all(
            isinstance(params[name], int | float | np.integer) and 0 < params[name] < math.inf
            for name in self.shared_params
        )

    def supports(self, fold: FoldData) -> bool:
        return is_dense_classification(fold, np.float64) and len(np.unique(fold.y_train)) == 2

    def predict(
        self, estimator: Any, candidate_params: Sequence[Params], fold: FoldData
    ) -> PredictorBatches:
        classes, y_encoded = np.unique(fold.y_train, return_inverse=True)
        X_train, X_test = (
            np.ascontiguousarray(to_dense_array(X, np.float64)) for X in (fold.X_train, fold.X_test)
        )
        y_train, decisions = y_encoded.astype(float), np.empty((len(candidate_params), len(X_test)))
        svm._libsvm.set_verbosity_wrap(0)
        for position, params in enumerate(candidate_params):
            gamma = params["gamma"]
            model = svm._libsvm.fit(X_train, y_train, C=params["C"], gamma=gamma, cache_size=200)
            decision = svm._libsvm.decision_function(X_test, *model[:7], gamma=gamma)
            decisions[position] = -decision.ravel()
        # A decision of exactly 0 or NaN is left to `SVC` itself.
        positions = np.flatnonzero((np.abs(decisions) > 0).all(axis=1))
        y_pred = classes[(decisions[positions] > 0).astype(np.intp)]
        responses = {"predict": y_pred, "decision_function": decisions[positions]}
        yield positions, PrecomputedPredictor(responses, classes)

    def make_reference_candidates(self, estimator_type: type) -> tuple[Any, list[Params]]:
        return estimator_type(random_state=0), [{"C": 3, "gamma": 0.3}]
