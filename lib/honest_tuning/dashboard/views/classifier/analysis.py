"""Statistics and chart data, computed once per set of predictions so that a rerun is a look-up."""

import math
from dataclasses import dataclass, replace

import numpy as np

from honest_tuning.metrics import formulas
from honest_tuning.metrics.counts import DEFAULT_THRESHOLD, ScoreCounts, ThresholdTuningResult
from honest_tuning.metrics.formulas import Floats
from honest_tuning.metrics.predictions import PredictionSet
from honest_tuning.metrics.result import BinaryStatistics

_TUNING_METRICS = ("f1", "ks")
_CURVE_POINT_COUNT = 250
FloatColumns = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class ThresholdOptions:
    """The steps of the threshold slider, its default, and the best threshold for each metric."""

    steps: tuple[float, ...]
    default: float
    best: dict[str, float]

    @classmethod
    def from_counts(cls, counts: ScoreCounts, model_threshold: float | None) -> ThresholdOptions:
        """The default is `model_threshold`, or the threshold of the best KS if that is `None`."""
        best = {
            "f1": counts.find_threshold_below(counts.find_best_f1_index()),
            "ks": counts.find_threshold_below(counts.find_best_ks_index()),
        }
        default = best["ks"] if model_threshold is None else model_threshold
        uniform_steps = _make_uniform_steps(*_get_score_range(counts), 100)
        cumulative = counts.tp + counts.fp
        quantile_indices = cumulative.searchsorted(cumulative[-1] * np.arange(1, 20) / 20)
        iqr = counts.scores[quantile_indices[4]] - counts.scores[quantile_indices[14]]
        # If the scores are concentrated, one uniform step would pass most rows: add quantiles.
        is_concentrated = iqr < 5 * (uniform_steps[1] - uniform_steps[0])
        quantile_steps = map(
            counts.find_threshold_below, quantile_indices if is_concentrated else []
        )
        steps = {*uniform_steps, *quantile_steps, *best.values(), default}
        return cls(tuple(sorted(steps)), default, best if counts.has_both_classes else {})


@dataclass(frozen=True, eq=False)
class ScoreChartData:
    """The data of the charts: a few hundred exact points for any number of rows."""

    counts: ScoreCounts
    thresholds: ThresholdOptions
    histogram: FloatColumns
    curve: FloatColumns
    rates_by_threshold: FloatColumns

    @classmethod
    def from_counts(cls, counts: ScoreCounts, model_threshold: float | None) -> ScoreChartData:
        options = ThresholdOptions.from_counts(counts, model_threshold)
        indices = _downsample_curve(counts)
        tp, fp = counts.tp[indices], counts.fp[indices]
        tpr, fpr = counts.compute_rates(tp, fp)
        precision = formulas.compute_precision(tp, fp)
        curve = {
            "tpr": np.r_[0, tpr],
            "fpr": np.r_[0, fpr],
            "precision": np.r_[precision[0], precision],
        }
        thresholds = np.union1d(counts.scores[indices], options.steps)
        tpr, fpr = counts.compute_rates(*counts.count_above(thresholds))
        rates = {"threshold": thresholds, "tpr": tpr, "fpr": fpr}
        return cls(counts, options, _compute_histogram(counts), curve, rates)

    def with_threshold(self, threshold: float) -> ScoreChartData:
        """Return a copy whose slider steps include `threshold`, such as a typed value."""
        steps = tuple(sorted({*self.thresholds.steps, threshold}))
        return replace(self, thresholds=replace(self.thresholds, steps=steps))


@dataclass(frozen=True, eq=False)
class ClassifierAnalysis:
    statistics: BinaryStatistics
    chart_data: ScoreChartData | None
    split_half_results: dict[str, ThresholdTuningResult]
    """By tuning metric. Empty with sample weights, or if a class has too few rows."""

    @classmethod
    def from_predictions(
        cls, predictions: PredictionSet, *, is_signed: bool = False
    ) -> ClassifierAnalysis:
        """With `is_signed`, the scores are a decision function, whose threshold is 0."""
        statistics = BinaryStatistics.from_predictions(predictions)
        counts = statistics.counts
        if counts is None or predictions.y_score is None:
            return cls(statistics, None, {})
        threshold = 0.0 if is_signed else DEFAULT_THRESHOLD if counts.are_probabilities else None
        metric_keys = _TUNING_METRICS if predictions.weights is None else ()
        split_half_results = {
            key: result
            for key in metric_keys
            if (
                result := ThresholdTuningResult.from_scores(
                    predictions.y_true, predictions.y_score, key
                )
            )
        }
        return cls(statistics, ScoreChartData.from_counts(counts, threshold), split_half_results)


def _get_score_range(counts: ScoreCounts) -> tuple[float, float]:
    low, high = float(counts.scores[-1]), float(counts.scores[0])
    if counts.are_probabilities and (high - low > 0.2 or high == low):
        return 0, 1
    margin = max(abs(low), abs(high)) * 1e-9 + 1e-300
    return low - margin, high + margin


def _make_uniform_steps(low: float, high: float, max_count: int) -> list[float]:
    """Return at most about `max_count` equally spaced round numbers that cover [low, high]."""
    min_step = high / max_count - low / max_count
    digits = -math.floor(math.log10(min_step))
    step_sizes = np.array([1, 2, 5, 10]) * 10.0**-digits
    step = next(size for size in step_sizes if size >= min_step * 0.999)
    multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
    return [round(float(step) * multiple, digits) for multiple in multiples]


def _compute_histogram(counts: ScoreCounts) -> FloatColumns:
    n_bins = 20 if counts.n_positive + counts.n_negative < 1_000 else 50
    edges = np.array(_make_uniform_steps(*_get_score_range(counts), n_bins))
    # Bins are left-open, to match `score > threshold`. The first also includes its left edge.
    positives, negatives = (
        -np.diff(above) for above in counts.count_above(np.r_[-np.inf, edges[1:]])
    )
    return {"low": edges[:-1], "high": edges[1:], "positives": positives, "negatives": negatives}


def _downsample_curve(counts: ScoreCounts) -> formulas.CountArray:
    """Return indices into `counts.scores`, dense enough that the charts look unchanged."""
    n_scores = len(counts.scores)
    if n_scores <= 2 * _CURVE_POINT_COUNT:
        return np.arange(n_scores)
    levels = np.linspace(0, 1, _CURVE_POINT_COUNT // 2)
    quantile_indices = [
        cumulative.searchsorted(levels * cumulative[-1]) for cumulative in (counts.tp, counts.fp)
    ]
    # Precision varies most among the highest scores.
    top_indices = np.geomspace(1, n_scores, 40).astype(int) - 1
    indices = np.concatenate(
        [*quantile_indices, top_indices, [counts.find_best_ks_index(), n_scores - 1]]
    )
    # Each predecessor is included, so that the segment of a large tie keeps both endpoints.
    return np.union1d(indices, np.maximum(indices - 1, 0))
