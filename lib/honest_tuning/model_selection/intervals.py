"""Confidence intervals for means of scores, and the corrected t-test for overlapping splits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from honest_tuning.data.dataset import Dataset, Indices
from honest_tuning.metrics.formulas import Floats, compute_wilson_interval

TIE_TOLERANCE = 1e-12
"""Scores that differ by at most this much differ only by floating-point rounding."""

_BOUNDS_BY_NAME = {
    r"neg_|error|loss|deviance": (-math.inf, 0.0),
    r"r2|d2_|explained_variance": (-math.inf, 1.0),
    r"matthews|kappa|adjusted_rand": (-1.0, 1.0),
    r"accuracy|f1|fbeta|precision|recall|auc|jaccard": (0.0, 1.0),
}


@dataclass(frozen=True)
class Interval:
    """A point estimate with its 95% confidence interval.

    Attributes
    ----------
    value : float
        The point estimate.
    low, high : float
        The confidence limits.
    """

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 if the interval lies above zero, −1 if it lies below, otherwise 0."""
        return (self.low > TIE_TOLERANCE) - (self.high < -TIE_TOLERANCE)


@dataclass(frozen=True)
class ScoreInterval(Interval):
    """An interval for a metric's mean, with the adjustments that were applied to it."""

    bounds: tuple[float, float]
    """The range of the metric, to which the interval was clipped."""
    widening: Literal["wilson", "minimum"] | None


@dataclass(frozen=True)
class MeanEstimate:
    """The mean of independent values with its 95% t interval.

    Attributes
    ----------
    value : float
        The sample mean.
    margin : float
        Half the width of the interval; NaN for a single value.
    """

    value: float
    margin: float

    @classmethod
    def from_values(cls, values: ArrayLike) -> MeanEstimate:
        """Estimate the mean of a one-dimensional sample."""
        sample = np.asarray(values, dtype=float)
        if len(sample) < 2:
            return cls(float(sample[0]), math.nan)
        return cls(float(sample.mean()), float(compute_t_margin(sample, test_train_ratio=0)))

    @property
    def low(self) -> float:
        """The lower confidence limit."""
        return self.value - self.margin

    @property
    def high(self) -> float:
        """The upper confidence limit."""
        return self.value + self.margin

    @property
    def sign(self) -> int:
        """1 if the interval lies above zero, −1 if it lies below, otherwise 0."""
        return Interval(self.value, self.low, self.high).sign


def compute_t_margin(scores: Floats, test_train_ratio: float, n_comparisons: int = 1) -> Any:
    """Return the 95% margin of the mean along the last axis of `scores`.

    `test_train_ratio` is Nadeau and Bengio's (2003) correction for folds that share training
    samples; 0 gives the ordinary t interval. `n_comparisons` applies Bonferroni's correction.
    """
    n_splits = scores.shape[-1]
    standard_error = scores.std(axis=-1, ddof=1) * math.sqrt(1 / n_splits + test_train_ratio)
    return stdtrit(n_splits - 1, 1 - 0.025 / n_comparisons) * standard_error


def compute_corrected_t_interval(
    scores: Floats, test_train_ratio: float, n_comparisons: int = 1
) -> Interval:
    """Return the corrected interval for the mean of the fold `scores` that are not NaN."""
    scores = scores[~np.isnan(scores)]
    mean = float(scores.mean())
    margin = float(compute_t_margin(scores, test_train_ratio, n_comparisons))
    return Interval(mean, mean - margin, mean + margin)


def compute_test_train_ratio(splits: Sequence[tuple[Indices, Indices]]) -> float:
    """Return the number of test samples over the number of training samples in `splits`."""
    return sum(len(test) for _, test in splits) / sum(len(train) for train, _ in splits)


def infer_metric_bounds(metric_name: str, scores: Floats) -> tuple[float, float]:
    """Return the bounds that `metric_name` suggests, or else the first that contain `scores`."""
    named = (
        bounds for pattern, bounds in _BOUNDS_BY_NAME.items() if re.search(pattern, metric_name)
    )
    for lower, upper in (*named, (0.0, 1.0), (-math.inf, 0.0), (0.0, math.inf)):
        if lower <= np.nanmin(scores) and np.nanmax(scores) <= upper:
            return lower, upper
    return -math.inf, math.inf


def estimate_effective_size(dataset: Dataset, test_indices: Indices, metric_name: str) -> int:
    """Return the approximate number of independent samples behind a score on `test_indices`.

    A group counts once. Except for accuracy, the rarest class limits the count.
    """
    units = test_indices if dataset.groups is None else dataset.groups[test_indices]
    n_units = len(np.unique(units))
    if not dataset.class_names or metric_name == "accuracy":
        return n_units
    minority_fraction = np.bincount(dataset.y).min() / dataset.n_samples
    return max(2, round(n_units * min(1, len(dataset.class_names) * minority_fraction)))


def compute_score_interval(
    scores: Floats, test_train_ratio: float, bounds: tuple[float, float], effective_size: int
) -> ScoreInterval:
    """Return the corrected t interval, widened if it is degenerate and clipped to `bounds`.

    Fold scores with little variance do not make the mean certain, least of all near a bound.
    There the interval widens to Wilson's for a proportion of `effective_size` samples.
    """
    mean, low, high = vars(compute_corrected_t_interval(scores, test_train_ratio)).values()
    lower_bound, upper_bound = bounds
    widening: Literal["wilson", "minimum"] | None = None
    if math.isfinite(span := upper_bound - lower_bound):
        proportion = (mean - lower_bound) / span
        limits = compute_wilson_interval(proportion * effective_size, effective_size) or (0, 1)
        wilson_low, wilson_high = (lower_bound + span * limit for limit in limits)
        is_near_bound = effective_size * min(proportion, 1 - proportion) < 10
        if is_near_bound or high - low < (wilson_high - wilson_low) / 2:
            low, high, widening = min(low, wilson_low), max(high, wilson_high), "wilson"
    else:
        min_margin = max(abs(mean), 1e-9) / effective_size
        if high - low < min_margin / 1_000:
            low, high, widening = mean - min_margin, mean + min_margin, "minimum"
    return ScoreInterval(mean, max(low, lower_bound), min(high, upper_bound), bounds, widening)
