"""Cumulative class counts at each distinct score, and the statistics computed from them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from honest_tuning.metrics import formulas
from honest_tuning.metrics.formulas import (
    Z_95,
    Booleans,
    ConfidenceLimits,
    CountArray,
    Floats,
    Integers,
)

DEFAULT_THRESHOLD = 0.5
KS_GRID = np.arange(11) / 10
"""Computed by division, because a cumulative sum is inexact: 0.1 + 0.1 + 0.1 > 0.3."""
_CALIBRATION_BIN_EDGES = np.linspace(0, 1, 11)
"""Bit-identical to the edges of scikit-learn's `calibration_curve`."""


class ConfusionMatrix(NamedTuple):
    tp: float
    fp: float
    tn: float
    fn: float

    @classmethod
    def from_predictions(
        cls, y_true: Booleans, y_pred: Booleans, sample_weight: CountArray | None
    ) -> ConfusionMatrix:
        masks = y_true & y_pred, y_pred & ~y_true, ~(y_true | y_pred), y_true & ~y_pred
        return cls(*(count_samples(mask, sample_weight) for mask in masks))

    def swap_classes(self) -> ConfusionMatrix:
        return ConfusionMatrix(self.tn, self.fn, self.tp, self.fp)


def count_samples(mask: Booleans, sample_weight: CountArray | None) -> float:
    """Return the number of samples in `mask`, or the sum of their weights."""
    count: float = (
        int(np.count_nonzero(mask)) if sample_weight is None else sample_weight[mask].sum().item()
    )
    return count


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """`tp` and `fp` count the positive and the negative samples at or above each of `scores`."""

    scores: Floats
    """The distinct scores, in descending order."""
    tp: CountArray
    fp: CountArray

    @classmethod
    def from_scores(
        cls, y_true: Booleans, y_score: Floats, sample_weight: CountArray | None = None
    ) -> ScoreCounts:
        """`y_score` must be finite. As in scikit-learn, a sample of weight 0 adds no point."""
        if sample_weight is None:
            scores, labels = _sort_by_score(y_true, y_score)
            tp = np.cumsum(labels, out=labels)
            fp = np.arange(1, len(tp) + 1)
            fp -= tp
        else:
            order = np.argsort(-y_score)
            order = order[sample_weight[order] > 0]
            scores, y_true, sample_weight = y_score[order], y_true[order], sample_weight[order]
            tp, fp = (sample_weight * y_true).cumsum(), (sample_weight * ~y_true).cumsum()
        is_last_of_tie = np.append(scores[1:] != scores[:-1], True)
        if is_last_of_tie.all():
            return cls(scores, tp, fp)
        return cls(scores[is_last_of_tie], tp[is_last_of_tie], fp[is_last_of_tie])

    @property
    def n_positive(self) -> Any:
        return self.tp[-1].item()

    @property
    def n_negative(self) -> Any:
        return self.fp[-1].item()

    @property
    def has_both_classes(self) -> bool:
        return bool(self.n_positive > 0 and self.n_negative > 0)

    @property
    def are_probabilities(self) -> bool:
        return bool(self.scores[-1] >= 0 and self.scores[0] <= 1)

    def count_above(self, thresholds: ArrayLike, *, inclusive: bool = False) -> tuple[Any, Any]:
        """Return (tp, fp) for ``score > threshold``, or for ``>=`` if `inclusive`."""
        n_below = self.scores[::-1].searchsorted(thresholds, "left" if inclusive else "right")
        n_above = len(self.scores) - n_below
        return self.tp[n_above - 1] * (n_above > 0), self.fp[n_above - 1] * (n_above > 0)

    def compute_confusion_matrix(self, threshold: float) -> ConfusionMatrix:
        tp, fp = (count.item() for count in self.count_above(threshold))
        return ConfusionMatrix(tp, fp, self.n_negative - fp, self.n_positive - tp)

    def compute_rates(self, tp: Any, fp: Any) -> tuple[Floats, Floats]:
        """Return (TPR, FPR) for the counts `tp` and `fp`."""
        tpr = formulas.compute_ratio(tp, self.n_positive)
        fpr = formulas.compute_ratio(fp, self.n_negative)
        return tpr, fpr

    def find_best_ks_index(self) -> int:
        """Return the index of the lowest score predicted positive at the maximum |TPR − FPR|."""
        scaled_j = formulas.compute_scaled_youden_j(self.tp, self.fp)
        return int(np.abs(scaled_j, out=scaled_j).argmax())

    def find_best_f1_index(self) -> int:
        """Return the index of the lowest score predicted positive at the maximum F1."""
        return int(formulas.compute_f1(self.tp, self.fp, self.n_positive - self.tp).argmax())

    def find_threshold_below(self, index: int) -> float:
        """Return a threshold with few digits that exactly ``scores[: index + 1]`` exceed."""
        high = float(self.scores[index])
        has_lower_score = index + 1 < len(self.scores)
        low = float(self.scores[index + 1]) if has_lower_score else high - max(abs(high), 1e-3)
        midpoint = low / 2 + high / 2
        candidates = (float(f"{midpoint:.{n_digits}g}") for n_digits in range(1, 18))
        thresholds = (candidate for candidate in candidates if low < candidate < high)
        return next(thresholds, math.nextafter(high, -math.inf))


def _sort_by_score(y_true: Booleans, y_score: Floats) -> tuple[Floats, Integers]:
    """Return `y_score` in descending order, and `y_true` in that order as integers.

    The bits of a float without its sign sort by magnitude. Shifting the sign out frees the lowest
    bit for the label, which allows an in-place sort: several times faster than `argsort`.
    """
    keys = y_score.view(np.uint64) << 1
    keys |= y_true
    is_negative = y_score < 0
    n_nonnegative = len(keys) - np.count_nonzero(is_negative)
    if n_nonnegative == len(keys):
        keys.sort()
        keys = keys[::-1]
    else:
        nonnegative_keys, negative_keys = keys.compress(~is_negative), keys.compress(is_negative)
        nonnegative_keys.sort()
        negative_keys.sort()
        np.concatenate([nonnegative_keys[::-1], negative_keys], out=keys)
    labels = (keys & 1).view(np.int64)
    keys >>= 1
    scores = keys.view(np.float64)
    scores[n_nonnegative:] *= -1
    return scores, labels


# Ranking


@dataclass(frozen=True)
class GridPoint:
    """The true and the false positive rate for ``score >= threshold``."""

    threshold: float
    tpr: float
    fpr: float


@dataclass(frozen=True, kw_only=True)
class RankingMetrics:
    """The threshold-independent fields of `BinaryReport`, which documents them."""

    roc_auc: float | None = None
    pr_auc: float | None = None
    average_precision: float | None = None
    ks: float | None = None
    ks_threshold: float | None = None
    ks_grid: float | None = None
    ks_table: tuple[GridPoint, ...] = ()


def compute_ranking_metrics(counts: ScoreCounts | None, *, is_binned: bool) -> RankingMetrics:
    """If `is_binned`, each score is the lower edge of a bin that extends to the next score."""
    if counts is None or not counts.has_both_classes:
        return RankingMetrics()
    tp, fp = counts.tp, counts.fp
    ks_index = counts.find_best_ks_index()
    if is_binned:
        ks_threshold = math.nextafter(counts.scores[ks_index], -math.inf)
    else:
        ks_threshold = counts.find_threshold_below(ks_index)
    ks_table: tuple[GridPoint, ...] = ()
    ks_grid = None
    if counts.are_probabilities:
        grid_tp, grid_fp = counts.count_above(KS_GRID[::-1], inclusive=True)
        tpr, fpr = (rate[::-1].tolist() for rate in counts.compute_rates(grid_tp, grid_fp))
        ks_table = tuple(map(GridPoint, KS_GRID.tolist(), tpr, fpr, strict=True))
        n_pairs = counts.n_positive * counts.n_negative
        ks_grid = formulas.compute_scaled_youden_j(grid_tp, grid_fp).max().item() / n_pairs
    return RankingMetrics(
        roc_auc=float(formulas.compute_roc_auc(tp, fp)),
        pr_auc=float(formulas.compute_pr_auc(tp, fp)),
        average_precision=float(formulas.compute_average_precision(tp, fp)),
        ks=float(formulas.compute_ks(tp[[ks_index, -1]], fp[[ks_index, -1]])),
        ks_threshold=ks_threshold,
        ks_grid=ks_grid,
        ks_table=ks_table,
    )


def compute_delong_interval(
    counts: ScoreCounts, auc: float, design_effect: float
) -> ConfidenceLimits | None:
    """Return the 95% interval of ROC AUC, or None if its variance is undefined or zero.

    `design_effect` is the number of rows per independent sample.
    """
    if min(counts.n_positive, counts.n_negative) < 2 * design_effect:
        return None
    variance = 0.0
    for class_counts, other_counts, mean in (
        (counts.tp, counts.fp, 1 - auc),
        (counts.fp, counts.tp, auc),
    ):
        # The fraction of the other class above each score. A tie counts as 1/2.
        placement_values = (other_counts - np.diff(other_counts, prepend=0) / 2) / other_counts[-1]
        sum_of_squares = np.diff(class_counts, prepend=0) @ (placement_values - mean) ** 2
        variance += sum_of_squares / (class_counts[-1] / design_effect - 1) / class_counts[-1]
    return formulas.make_clipped_interval(auc, Z_95 * math.sqrt(variance)) if variance else None


# Calibration


@dataclass(frozen=True)
class ReliabilityBin:
    """The samples with a probability in (`low`, `high`]. `BinaryReport` documents the fields."""

    low: float
    high: float
    rows: float
    predicted: float
    observed: float


@dataclass(frozen=True, kw_only=True)
class CalibrationMetrics:
    """The calibration fields of `BinaryReport`, which documents them."""

    brier: float | None = None
    log_loss: float | None = None
    reliability: tuple[ReliabilityBin, ...] = ()


def compute_calibration_metrics(counts: ScoreCounts | None) -> CalibrationMetrics:
    """As in scikit-learn, log loss clips the probabilities to [2⁻⁵², 1 − 2⁻⁵²]."""
    if counts is None or not counts.are_probabilities:
        return CalibrationMetrics()
    edges, epsilon = _CALIBRATION_BIN_EDGES, np.finfo(float).eps
    bins = []
    squared_error_sum = log_loss_sum = 0.0
    starts = len(counts.scores) - counts.scores[::-1].searchsorted(edges[1:], "right")
    for low, high, start, stop in zip(edges, edges[1:], starts, [None, *starts], strict=False):
        if not len(scores := counts.scores[start:stop]):
            continue
        positive_weights, negative_weights = (
            np.diff(totals[start:stop], prepend=totals[start - 1] if start else 0).astype(float)
            for totals in (counts.tp, counts.fp)
        )
        squared_error_sum += positive_weights @ (1 - scores) ** 2 + negative_weights @ scores**2
        for weights, likelihoods in ((positive_weights, scores), (negative_weights, 1 - scores)):
            log_loss_sum -= weights @ np.log(likelihoods.clip(epsilon, 1 - epsilon))
        weights = positive_weights + negative_weights
        bin_weight = weights.sum()
        bins.append(
            ReliabilityBin(
                low=round(float(low), 1),
                high=round(float(high), 1),
                rows=bin_weight.astype(counts.tp.dtype).item(),
                predicted=float(weights @ scores / bin_weight),
                observed=float(positive_weights.sum() / bin_weight),
            )
        )
    total_weight = counts.n_positive + counts.n_negative
    return CalibrationMetrics(
        brier=float(squared_error_sum / total_weight),
        log_loss=float(log_loss_sum / total_weight),
        reliability=tuple(bins),
    )


# Threshold tuning

N_TUNING_REPEATS = 50
MAX_TUNING_SAMPLES = 10_000
"""For a larger input, each repeat draws a new subsample of this size."""
MIN_TUNING_CLASS_SIZE = 4


@dataclass(frozen=True, eq=False)
class ThresholdTuningResult:
    """Repeated stratified 2-fold cross-validation of the decision threshold."""

    validation_scores: Floats
    """The maximum score over all thresholds on the tuning fold; two values per repeat."""
    test_scores: Floats
    """The score of the selected threshold on the other fold."""
    n_positive: int
    """The number of positive samples per fold."""
    n_negative: int

    @classmethod
    def from_scores(
        cls, y_true: Booleans, y_score: Floats, metric: str
    ) -> ThresholdTuningResult | None:
        """Tune for `metric`, "f1" or "ks". Return None if a class has too few samples."""
        scores_by_class = y_score[y_true], y_score[~y_true]
        if min(map(len, scores_by_class)) < MIN_TUNING_CLASS_SIZE:
            return None
        fraction = min(1, MAX_TUNING_SAMPLES / len(y_score))
        class_sizes = [
            max(int(len(scores) * fraction), MIN_TUNING_CLASS_SIZE) // 2
            for scores in scores_by_class
        ]
        fold_labels = np.repeat([True, False], class_sizes)
        rng = np.random.default_rng(0)
        score_pairs = []
        for _repeat in range(N_TUNING_REPEATS):
            subsamples = [
                rng.choice(scores, (2, size), replace=False)
                for scores, size in zip(scores_by_class, class_sizes, strict=True)
            ]
            folds = [ScoreCounts.from_scores(fold_labels, fold) for fold in np.hstack(subsamples)]
            for validation, test in (folds, folds[::-1]):
                candidate_scores = _score_counts(metric, validation, validation.tp, validation.fp)
                best_index = candidate_scores.argmax()
                midpoints = (validation.scores + np.r_[validation.scores[1:], -np.inf]) / 2
                test_score = _score_counts(metric, test, *test.count_above(midpoints[best_index]))
                score_pairs.append((candidate_scores[best_index], test_score))
        validation_scores, test_scores = np.array(score_pairs).T
        return cls(validation_scores, test_scores, *class_sizes)

    @property
    def score_differences(self) -> Floats:
        """Validation minus test score per repeat. Averaging both folds cancels their difficulty."""
        differences: Floats = (
            (self.validation_scores - self.test_scores).reshape(N_TUNING_REPEATS, 2).mean(axis=1)
        )
        return differences


def _score_counts(metric: str, fold: ScoreCounts, tp: CountArray, fp: CountArray) -> Floats:
    """Return F1, or TPR − FPR for "ks", at the points (`tp`, `fp`) of `fold`."""
    if metric == "f1":
        return formulas.compute_f1(tp, fp, fold.n_positive - tp)
    return formulas.compute_ratio(
        tp * fold.n_negative - fp * fold.n_positive, fold.n_positive * fold.n_negative
    )
