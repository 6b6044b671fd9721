"""Binary classification metrics, vectorised over candidates and bootstrap resamples."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from honest_tuning.data.dataset import Indices
from honest_tuning.i18n import Message
from honest_tuning.metrics import formulas
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.predictors import CandidatePredictor


class BinaryPredictions(NamedTuple):
    """Two arrays of shape (n_candidates, n_samples), both for the positive class."""

    y_pred: NDArray[np.bool_]
    y_score: Floats
    """NaN for a candidate that failed, and 0 where no scores were requested or available."""

    @classmethod
    def allocate(cls, n_candidates: int, n_samples: int) -> BinaryPredictions:
        shape = (n_candidates, n_samples)
        return cls(np.zeros(shape, dtype=bool), np.full(shape, np.nan))

    def record(
        self,
        positive: Any,
        indices: Indices,
        predictor: CandidatePredictor,
        with_scores: bool = True,
    ) -> None:
        """Store the predictions of the candidates at `indices` for the label `positive`."""
        self.y_pred[indices] = predictor.predict() == positive
        if with_scores and predictor.has_method("decision_function"):
            sign = 1 if predictor.classes[1] == positive else -1
            self.y_score[indices] = sign * predictor.predict("decision_function")
        elif with_scores and predictor.has_method("predict_proba"):
            column = int(predictor.classes[1] == positive)
            self.y_score[indices] = predictor.predict("predict_proba")[..., column]
        else:
            self.y_score[indices] = 0

    def take_candidates(self, indices: Indices) -> BinaryPredictions:
        return BinaryPredictions(self.y_pred[indices], self.y_score[indices])


@dataclass
class LabeledPredictions:
    """The predictions of many candidates with the true labels."""

    y_true: NDArray[np.bool_]
    predictions: BinaryPredictions
    sample_weight: NDArray[np.int64]
    """Integer counts. With shape (n_resamples, n_samples), metrics get a leading axis too."""
    _level_matrix_cache: list[csr_array] = field(default_factory=list)
    """Shared with reweighted copies, so that a bootstrap sorts only once."""

    @classmethod
    def from_labels(
        cls, y_true: NDArray[np.bool_], predictions: BinaryPredictions
    ) -> LabeledPredictions:
        return cls(y_true, predictions, np.ones(len(y_true), dtype=np.int64))

    def with_weights(self, sample_weight: NDArray[np.int64]) -> LabeledPredictions:
        return replace(self, sample_weight=sample_weight)

    def take_candidates(self, indices: Indices) -> LabeledPredictions:
        predictions = self.predictions.take_candidates(indices)
        return LabeledPredictions(self.y_true, predictions, self.sample_weight)

    @cached_property
    def confusion_counts(self) -> tuple[Any, Any, Any, Any]:
        """tp, fp, tn and fn."""
        positives, negatives = self.sample_weight * self.y_true, self.sample_weight * ~self.y_true
        y_pred = self.predictions.y_pred.T.astype(float)
        tp, fp = positives @ y_pred, negatives @ y_pred
        return tp, fp, negatives.sum(-1, keepdims=True) - fp, positives.sum(-1, keepdims=True) - tp

    @cached_property
    def cumulative_counts(self) -> tuple[Any, Any]:
        """tp and fp at each distinct score, descending. A shorter curve repeats its last point."""
        if not self._level_matrix_cache:
            self._level_matrix_cache.append(_build_level_matrix(self.predictions.y_score))
        (level_matrix,) = self._level_matrix_cache
        shape = (*self.sample_weight.shape[:-1], len(self.predictions.y_score), -1)
        tp, fp = (
            (level_matrix @ (self.sample_weight * mask).T).T.reshape(shape).cumsum(-1)
            for mask in (self.y_true, ~self.y_true)
        )
        return tp, fp


def _build_level_matrix(y_score: Floats) -> csr_array:
    """Return a row for each candidate and distinct score, which marks the samples with it."""
    order = np.argsort(-y_score, axis=-1)
    descending = np.take_along_axis(y_score, order, axis=-1)
    levels = (descending != np.c_[descending[:, :1], descending[:, :-1]]).cumsum(-1)
    n_levels = levels.max() + 1
    rows = levels + n_levels * np.arange(len(y_score))[:, None]
    row_ends = np.bincount(rows.ravel(), minlength=n_levels * len(y_score)).cumsum()
    return csr_array((np.ones(order.size, np.int64), order.ravel(), np.r_[0, row_ends]))


@dataclass(frozen=True)
class Metric:
    key: str
    name: Message
    description: Message
    """Completes the sentence "The score is …"."""
    formula: Callable[[LabeledPredictions], Floats]
    """Returns what scikit-learn's scorer does, also where that substitutes a number for 0/0."""
    needs_scores: bool = False
    """Whether it reads `y_score` instead of `y_pred`."""
    needs_positive: bool = False
    """Whether it depends on which class is positive."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_metric, (self.key,)  # A lambda cannot be pickled.

    def __call__(self, labeled: LabeledPredictions) -> Floats:
        has_failed = np.isnan(labeled.predictions.y_score[..., 0])
        return np.where(has_failed, np.nan, self.formula(labeled))


def _get_metric(key: str) -> Metric:
    return METRICS[key]


def _compute_balanced_accuracy(labeled: LabeledPredictions) -> Floats:
    balanced = formulas.compute_balanced_accuracy(*labeled.confusion_counts)
    return np.where(
        np.isnan(balanced), formulas.compute_accuracy(*labeled.confusion_counts), balanced
    )


def _compute_f1(labeled: LabeledPredictions) -> Floats:
    tp, fp, _tn, fn = labeled.confusion_counts
    return np.nan_to_num(formulas.compute_f1(tp, fp, fn))


METRICS = {
    metric.key: metric
    for metric in (
        Metric(
            "accuracy",
            Message("Accuracy"),
            Message("the share of rows that the model gets right"),
            lambda labeled: formulas.compute_accuracy(*labeled.confusion_counts),
        ),
        Metric(
            "balanced_accuracy",
            Message("Balanced accuracy"),
            Message("the share that the model gets right, averaged over the two classes"),
            _compute_balanced_accuracy,
        ),
        Metric(
            "f1",
            Message("F1"),
            Message("a blend of how many positives are found and how many alarms are true"),
            _compute_f1,
            needs_positive=True,
        ),
        Metric(
            "roc_auc",
            Message("ROC AUC"),
            Message("the chance that a positive row is ranked above a negative one"),
            lambda labeled: formulas.compute_roc_auc(*labeled.cumulative_counts),
            needs_scores=True,
        ),
        Metric(
            "average_precision",
            Message("Average precision"),
            Message("the share of true alarms, averaged as one positive after another is found"),
            lambda labeled: np.nan_to_num(
                formulas.compute_average_precision(*labeled.cumulative_counts)
            ),
            needs_scores=True,
            needs_positive=True,
        ),
        Metric(
            "ks",
            Message("KS"),
            Message("the widest gap between the two classes' score distributions"),
            lambda labeled: formulas.compute_ks(*labeled.cumulative_counts),
            needs_scores=True,
        ),
    )
}
