"""Vectorized metric definitions, shared by the binary report and the score table.

The leading axes of an array index models. An undefined value is NaN.

The ranking metrics take cumulative counts: along the last axis, `tp` and `fp` count the positive
and the negative samples at or above each score, in descending order. Duplicate points are allowed.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Booleans = NDArray[np.bool_]
Integers = NDArray[np.int64]
CountArray = NDArray[Any]
"""Integer sample counts, or float sums of sample weights."""
ConfidenceLimits = tuple[float, float]

Z_95 = NormalDist().inv_cdf(0.975)
"""The critical value of a two-sided 95% normal confidence interval."""


def compute_ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.true_divide(numerator, denominator), dtype=np.float64)


def compute_accuracy(tp: Any, fp: Any, tn: Any, fn: Any) -> Floats:
    return compute_ratio(tp + tn, tp + fp + tn + fn)


def compute_precision(tp: Any, fp: Any) -> Floats:
    return compute_ratio(tp, tp + fp)


def compute_recall(tp: Any, fn: Any) -> Floats:
    return compute_ratio(tp, tp + fn)


def compute_f1(tp: Any, fp: Any, fn: Any) -> Floats:
    return compute_ratio(2 * tp, 2 * tp + fp + fn)


def compute_balanced_accuracy(tp: Any, fp: Any, tn: Any, fn: Any) -> Floats:
    return (compute_recall(tp, fn) + compute_recall(tn, fp)) / 2


def compute_mcc(tp: float, fp: float, tn: float, fn: float) -> float | None:
    """Return Matthews' correlation of one confusion matrix, or None if a margin is zero."""
    margin_product = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return (tp * tn - fp * fn) / math.sqrt(margin_product) if margin_product else None


def compute_roc_auc(tp: CountArray, fp: CountArray) -> Floats:
    """Return the trapezoidal ROC AUC. Integer counts stay exact until the final division."""
    widths = _compute_increments(fp, fp.dtype)
    doubled_area = np.vecdot(widths, tp) + np.vecdot(widths[..., 1:], tp[..., :-1])
    return compute_ratio(doubled_area, 2 * tp[..., -1] * fp[..., -1])


def compute_average_precision(tp: CountArray, fp: CountArray) -> Floats:
    """Return the mean precision over all scores, weighted by the increase in recall."""
    widths, heights = _compute_increments(tp, np.float64), _compute_precision_curve(tp, fp)
    return compute_ratio(np.vecdot(widths, heights), tp[..., -1])


def compute_pr_auc(tp: CountArray, fp: CountArray) -> Floats:
    """Return Spark's trapezoidal `areaUnderPR`, which extends the first precision to recall 0."""
    widths, heights = _compute_increments(tp, np.float64), _compute_precision_curve(tp, fp)
    left_sum = widths[..., 0] * heights[..., 0] + np.vecdot(widths[..., 1:], heights[..., :-1])
    return compute_ratio(left_sum + np.vecdot(widths, heights), 2 * tp[..., -1])


def compute_scaled_youden_j(tp: CountArray, fp: CountArray) -> CountArray:
    """Return (TPR − FPR) × n_positive × n_negative at each point. The scaling keeps ties exact."""
    scaled_j: CountArray = tp * fp[..., -1:]
    scaled_j -= fp * tp[..., -1:]
    return scaled_j


def compute_ks(tp: CountArray, fp: CountArray) -> Floats:
    """Return the Kolmogorov-Smirnov statistic: the maximum of |TPR − FPR|."""
    scaled_ks = np.abs(compute_scaled_youden_j(tp, fp)).max(axis=-1)
    return compute_ratio(scaled_ks, tp[..., -1] * fp[..., -1])


def compute_wilson_interval(n_successes: float, n_trials: float) -> ConfidenceLimits | None:
    """Return Wilson's 95% interval for a proportion, or None if `n_trials` is 0."""
    if not n_trials:
        return None
    center = (n_successes + Z_95**2 / 2) / (n_trials + Z_95**2)
    variance = n_successes * (n_trials - n_successes) / n_trials
    margin = Z_95 * math.sqrt(variance + Z_95**2 / 4) / (n_trials + Z_95**2)
    return make_clipped_interval(center, margin)


def make_clipped_interval(center: float, margin: float) -> ConfidenceLimits:
    """Return `center` ± `margin`, clipped to [0, 1]."""
    return max(center - margin, 0.0), min(center + margin, 1.0)


# These functions allocate one array each: allocation dominates the runtime on millions of points.


def _compute_increments(counts: CountArray, dtype: DTypeLike) -> CountArray:
    increments = np.empty(counts.shape, dtype)
    increments[..., 0] = counts[..., 0]
    np.subtract(counts[..., 1:], counts[..., :-1], out=increments[..., 1:])
    return increments


def _compute_precision_curve(tp: CountArray, fp: CountArray) -> Floats:
    denominator: Floats = np.add(tp, fp, dtype=np.float64)
    np.maximum(denominator, np.finfo(np.float64).tiny, out=denominator)
    return np.divide(tp, denominator, out=denominator)
