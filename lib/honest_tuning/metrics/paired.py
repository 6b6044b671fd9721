"""Paired tests of two classifiers: DeLong's for ROC AUC, and McNemar's for the error rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betainc  # An eager import would double the runtime of one report.

from honest_tuning.errors import Argument, InputError
from honest_tuning.i18n import Message, _
from honest_tuning.metrics.counts import DEFAULT_THRESHOLD
from honest_tuning.metrics.formulas import Z_95, Booleans, ConfidenceLimits, Floats
from honest_tuning.metrics.predictions import PredictionSet


@dataclass(frozen=True)
class DeLongResult:
    """DeLong's two-sided test for the difference between two ROC AUCs.

    Attributes
    ----------
    difference : float
        The first ROC AUC minus the second.
    interval : tuple of (float, float)
        The 95% confidence limits of `difference`.
    p_value : float
        From the normal distribution.
    """

    difference: float
    interval: ConfidenceLimits
    p_value: float


@dataclass(frozen=True)
class McNemarResult:
    """McNemar's exact two-sided test for the difference between two error rates.

    Attributes
    ----------
    only_first_right, only_second_right : int
        The number of rows that only this classifier predicts correctly.
    p_value : float
        From the binomial distribution. A sample that was predicted repeatedly counts once.
    threshold : float or None
        The threshold applied to both scores; None if the predicted labels were used.
    """

    only_first_right: int
    only_second_right: int
    p_value: float
    threshold: float | None


@dataclass(frozen=True)
class PairedTests:
    """The paired tests of two classifiers.

    Attributes
    ----------
    first, second : str
        The names of their columns.
    rows : int
        The number of rows that both predicted.
    delong : DeLongResult or None
        None without scores, two samples of each class and a difference that varies.
    mcnemar : McNemarResult or None
        None without a threshold or each classifier's predicted labels.
    """

    first: str
    second: str
    rows: int
    delong: DeLongResult | None
    mcnemar: McNemarResult | None

    @classmethod
    def from_predictions(
        cls, predictions_by_name: dict[str, PredictionSet], threshold: float | None
    ) -> PairedTests:
        """Test two classifiers on the source rows that are complete for both."""
        (first_name, first), (second_name, second) = predictions_by_name.items()
        if first.positive != second.positive:
            raise InputError(
                "“{first}” and “{second}” are for different classes. Specify the positive class "
                "with {argument}.",
                first=first_name,
                second=second_name,
                argument=Argument("positive", control=Message("Positive class")),
            )
        is_shared = first.get_source_mask() & second.get_source_mask()
        first = first.select_rows(is_shared[first.get_source_mask()])
        second = second.select_rows(is_shared[second.get_source_mask()])
        delong = _run_delong_test(first, second)
        mcnemar = _run_mcnemar_test(first, second, threshold)
        return cls(first_name, second_name, len(first.y_true), delong, mcnemar)

    def build_summary(self) -> Iterator[str]:
        if self.delong:
            yield _(
                "On {rows:n} shared rows, the ROC AUC of “{first}” minus that of “{second}” is "
                "{difference:pt2} points (95% interval {low:pt2} to {high:pt2}; DeLong's test, "
                "p = {p:sig4}).",
                rows=self.rows,
                first=self.first,
                second=self.second,
                difference=self.delong.difference,
                low=self.delong.interval[0],
                high=self.delong.interval[1],
                p=self.delong.p_value,
            )
        if self.mcnemar:
            yield _(
                "Rows that only “{first}” gets right: {one:n}. Only “{second}”: {other:n} "
                "(McNemar's exact test, p = {p:sig4}).",
                first=self.first,
                second=self.second,
                one=self.mcnemar.only_first_right,
                other=self.mcnemar.only_second_right,
                p=self.mcnemar.p_value,
            )
        if not self.delong:
            yield _(
                "DeLong's test needs scores, two rows of each class, and a difference that varies."
            )
        if not self.mcnemar:
            yield _("McNemar's test needs a threshold, or each model's predicted labels.")


def _run_delong_test(first: PredictionSet, second: PredictionSet) -> DeLongResult | None:
    y_true, design_effect = first.y_true, first.design_effect
    minority_count = min(y_true.sum(), (~y_true).sum())
    if first.y_score is None or second.y_score is None or minority_count < 2 * design_effect:
        return None
    differences_by_class = [
        _compute_placement_values(first.y_score, class_mask)
        - _compute_placement_values(second.y_score, class_mask)
        for class_mask in (y_true, ~y_true)
    ]
    standard_error = math.sqrt(
        sum(values.var() / (len(values) / design_effect - 1) for values in differences_by_class)
    )
    if standard_error < 1e-12:
        return None
    difference, margin = float(differences_by_class[0].mean()), Z_95 * standard_error
    interval = max(-1, difference - margin), min(1, difference + margin)
    p_value = math.erfc(abs(difference) / standard_error / math.sqrt(2))
    return DeLongResult(difference, interval, p_value)


def _compute_placement_values(y_score: Floats, class_mask: Booleans) -> Floats:
    """Return the fraction of the other class below each sample in `class_mask`; a tie is 1/2."""
    ranks = np.unique(y_score, return_inverse=True)[1]
    other_counts = np.bincount(ranks, ~class_mask)
    fractions: Floats = (other_counts.cumsum() - other_counts / 2) / other_counts.sum()
    return fractions[ranks[class_mask]]


def _run_mcnemar_test(
    first: PredictionSet, second: PredictionSet, threshold: float | None
) -> McNemarResult | None:
    y_preds = [y_pred for y_pred in (first.y_pred, second.y_pred) if y_pred is not None]
    # A shared column of predicted labels cannot belong to both classifiers.
    if len(y_preds) < 2 or first.columns.predicted == second.columns.predicted:
        y_scores = [y_score for y_score in (first.y_score, second.y_score) if y_score is not None]
        if threshold is None and all(
            y_score.min() >= 0 and y_score.max() <= 1 for y_score in y_scores
        ):
            threshold = DEFAULT_THRESHOLD
        if threshold is None or len(y_scores) < 2:
            return None
        y_preds = [y_score > threshold for y_score in y_scores]
    is_first_correct, is_second_correct = (y_pred == first.y_true for y_pred in y_preds)
    n_only_first = int((is_first_correct & ~is_second_correct).sum())
    n_only_second = int((is_second_correct & ~is_first_correct).sum())
    smaller, larger = sorted(count / first.design_effect for count in (n_only_first, n_only_second))
    # The binomial CDF at `smaller`, in a form that is also defined for fractional counts.
    p_value = min(1.0, 2 * float(betainc(larger, smaller + 1, 0.5))) if larger else 1.0
    return McNemarResult(n_only_first, n_only_second, p_value, threshold)
