"""The input and the output of the engine: one fold's data, and the predictions on its test set."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from honest_tuning.metrics.formulas import Floats

type Params = dict[str, Any]

SCORE_METHODS = ("decision_function", "predict_proba")
"""In the order in which ranking scorers prefer them."""
RESPONSE_METHODS = ("predict", *SCORE_METHODS)
_SCORER_TYPE = type(get_scorer("accuracy"))


def uses_only_predictions(scoring: Any) -> bool:
    """Return whether `scoring` reads nothing from an estimator except its predictions."""
    return scoring is None or isinstance(scoring, str) or type(scoring) is _SCORER_TYPE


def copy_data(data: Any) -> Any:
    """Return a copy of `data` with the same memory layout, for an estimator that may modify it."""
    return data.copy(order="K") if isinstance(data, np.ndarray) else deepcopy(data)


@dataclass(frozen=True)
class FoldData:
    """The samples to fit on and the samples to predict. Only copies are passed to estimators."""

    X_train: Any
    y_train: NDArray[Any]
    X_test: Any
    fit_params: Params = field(default_factory=dict)


class CandidatePredictor(ABC):
    """The predictions of one or more fitted candidates on the test set of a fold."""

    @property
    @abstractmethod
    def classes(self) -> Any:
        """The class labels in the training set, in the order of `predict_proba`."""

    @abstractmethod
    def has_method(self, method: str) -> bool:
        """Return whether the candidates have `method`, one of `RESPONSE_METHODS`."""

    @abstractmethod
    def predict(self, method: str = "predict") -> NDArray[Any]:
        """Return the output of `method`, with one entry along axis 0 for each candidate."""

    @abstractmethod
    def score(self, y_true: Any, scoring: Any, **score_params: Any) -> Floats:
        """Return each candidate's score. `scoring=None` selects the estimator's `score` method."""


@dataclass(frozen=True)
class FittedPredictor(CandidatePredictor):
    """One fitted estimator."""

    estimator: Any
    X_test: Any

    @property
    def classes(self) -> Any:
        return self.estimator.classes_

    def has_method(self, method: str) -> bool:
        return hasattr(self.estimator, method)

    def predict(self, method: str = "predict") -> NDArray[Any]:
        response = np.asarray(getattr(self.estimator, method)(copy_data(self.X_test)))
        return response.reshape(1, -1) if method == "predict" else response[np.newaxis]

    def score(self, y_true: Any, scoring: Any, **score_params: Any) -> Floats:
        X, y_true = copy_data(self.X_test), copy_data(y_true)
        if scoring is None:
            return np.array([self.estimator.score(X, y_true, **score_params)], dtype=float)
        return np.array([get_scorer(scoring)(self.estimator, X, y_true, **score_params)], float)


@dataclass(frozen=True)
class PrecomputedPredictor(CandidatePredictor):
    """Predictions that were computed without an estimator object for each candidate."""

    responses: Mapping[str, NDArray[Any]]
    """By method name, with one entry along axis 0 for each candidate."""
    class_labels: Any = None
    """`None` for regression."""

    @property
    def classes(self) -> Any:
        return self.class_labels

    def has_method(self, method: str) -> bool:
        return method in self.responses

    def predict(self, method: str = "predict") -> NDArray[Any]:
        return self.responses[method]

    def score(self, y_true: Any, scoring: Any, **score_params: Any) -> Floats:
        is_classifier = self.classes is not None
        scoring = scoring or ("accuracy" if is_classifier else "r2")
        if scoring == "accuracy" and not score_params:  # The scorer's checks cost more than a tree.
            accuracies: Floats = np.mean(self.predict() == y_true, axis=1)
            return accuracies
        scorer = get_scorer(scoring)
        estimator_type = _PrecomputedClassifier if is_classifier else _PrecomputedRegressor
        scores, scores_by_response = np.empty(len(self.predict())), {}
        for index in range(len(scores)):
            responses = {method: array[index] for method, array in self.responses.items()}
            key = tuple(array.tobytes() for array in responses.values())
            if key not in scores_by_response:
                estimator = estimator_type(responses, self.classes)
                scores_by_response[key] = scorer(estimator, None, y_true.copy(), **score_params)
            scores[index] = scores_by_response[key]
        return scores


class _PrecomputedEstimator(BaseEstimator):  # type: ignore[misc]
    """Presents stored `responses` to a scorer as the methods of a fitted estimator."""

    def __init__(self, responses: Mapping[str, NDArray[Any]], classes_: Any) -> None:
        self.responses, self.classes_ = responses, classes_
        for method, response in responses.items():

            def get_response(X: Any, response: NDArray[Any] = response) -> NDArray[Any]:
                return response.copy()

            get_response.__name__ = method  # Scorers select their post-processing by this name.
            setattr(self, method, get_response)


class _PrecomputedClassifier(ClassifierMixin, _PrecomputedEstimator):  # type: ignore[misc]
    pass


class _PrecomputedRegressor(RegressorMixin, _PrecomputedEstimator):  # type: ignore[misc]
    pass
