"""The result classes of `binary_report`: their construction from counts, and their text form."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from honest_tuning.data.labels import Label
from honest_tuning.i18n import Message, _
from honest_tuning.metrics import formulas
from honest_tuning.metrics.counts import (
    DEFAULT_THRESHOLD,
    CalibrationMetrics,
    ConfusionMatrix,
    RankingMetrics,
    ScoreCounts,
    compute_calibration_metrics,
    compute_delong_interval,
    compute_ranking_metrics,
)
from honest_tuning.metrics.evidence import ReportColumns
from honest_tuning.metrics.formulas import ConfidenceLimits
from honest_tuning.metrics.paired import PairedTests
from honest_tuning.metrics.predictions import PredictionSet
from honest_tuning.results import Result

_TEXT_WIDTH = 88


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class, taken as the positive one.

    Attributes
    ----------
    precision, recall, f1 : float or None
        None if the denominator is zero.
    support : int or float
        The number of rows of the class, or the sum of their weights.
    """

    precision: float | None
    recall: float | None
    f1: float | None
    support: float

    @classmethod
    def from_confusion_matrix(cls, matrix: ConfusionMatrix) -> ClassScores:
        tp, fp, _tn, fn = matrix
        scores = (
            formulas.compute_precision(tp, fp),
            formulas.compute_recall(tp, fn),
            formulas.compute_f1(tp, fp, fn),
        )
        precision, recall, f1 = (None if math.isnan(score) else float(score) for score in scores)
        return cls(precision, recall, f1, tp + fn)


@dataclass(frozen=True, kw_only=True)
class _ClassificationFields:
    """The leading fields of `BinaryReport`, which documents them."""

    rows: int
    left_out: int
    columns: ReportColumns
    positive: Label
    negative: Label | None
    score_for: Label | None
    threshold: float | None
    tp: float | None = None
    fp: float | None = None
    tn: float | None = None
    fn: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    mcc: float | None = None
    classes: dict[str, ClassScores]


@dataclass(frozen=True, kw_only=True, repr=False)
class BinaryReport(Result, CalibrationMetrics, RankingMetrics, _ClassificationFields):
    """The metrics of one binary classifier, as returned by `binary_report`.

    Scores are fractions. An undefined value is None, and `notes` gives the reason.

    Attributes
    ----------
    rows : int
        The number of rows used.
    left_out : int
        The number of rows excluded for a missing or non-finite value.
    columns : ReportColumns
        The names of the columns used as ``label``, ``score``, ``predicted`` and ``weights``.
    positive, negative : int, float, bool or str
        The classes. `negative` is None if no other class occurs.
    score_for : int, float, bool, str or None
        The class that the score belongs to, or ``"predicted"`` for a confidence.
    threshold : float or None
        Rows with ``score > threshold`` are predicted positive. None if predicted labels were
        used, or if there is no confusion matrix.
    tp, fp, tn, fn : int, float or None
        The confusion matrix: row counts, or sums of weights.
    accuracy : float or None
        The fraction of correct predictions.
    precision, recall, f1 : float or None
        The scores of the positive class.
    mcc : float or None
        Matthews' correlation coefficient. Where it is undefined, scikit-learn returns 0.
    classes : dict of {str: ClassScores}
        The scores of each class, the negative one first.
    roc_auc : float or None
        The area under the ROC curve.
    pr_auc : float or None
        The trapezoidal area under the precision-recall curve: Spark's ``areaUnderPR``.
    average_precision : float or None
        scikit-learn's step-wise area under the same curve.
    ks : float or None
        The Kolmogorov-Smirnov statistic: the largest absolute TPR − FPR.
    ks_threshold : float or None
        A threshold that attains `ks`.
    ks_grid : float or None
        The largest TPR − FPR in `ks_table`.
    ks_table : tuple of GridPoint
        ``tpr`` and ``fpr`` with ``score >= threshold``, for the thresholds 0, 0.1, …, 1.
    brier, log_loss : float or None
        As in scikit-learn. None unless the scores are in [0, 1].
    reliability : tuple of ReliabilityBin
        For each non-empty tenth of [0, 1]: its limits ``low`` and ``high``, its ``rows``, their
        mean probability ``predicted`` and their fraction of positives ``observed``.
    intervals : dict or None
        With ``intervals=True``, the 95% limits (low, high) under ``"roc_auc"``, ``"accuracy"``,
        ``"precision"`` and ``"recall"``, and those of each class under ``"classes"``.
    approximate : bool
        Whether the scores were counted in bins.
    notes : tuple of Message
        What was inferred, and why a value is undefined. `str` gives the text of each.

    See Also
    --------
    binary_report : Compute this result.
    BinaryReports : The reports of several classifiers on the same rows.
    """

    intervals: dict[str, Any] | None
    approximate: bool
    notes: tuple[Message, ...]

    def __str__(self) -> str:
        return _format_report(self)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per item of `to_dict`, with nested names joined by dots."""
        return pd.DataFrame(_flatten_items(self.to_dict()), columns=["item", "value"], dtype=object)


@dataclass(frozen=True, repr=False)
class BinaryReports(Result):
    """The reports of several classifiers on the same rows, as returned by `binary_report`.

    Attributes
    ----------
    reports : dict of {str: BinaryReport}
        Each classifier's report, by the name of its column. ``result[name]`` returns it too.
    paired : tuple of PairedTests
        The tests of the first classifier against each other one. Empty with weights or Spark.
    notes : tuple of Message
        The distinct notes of all reports.

    See Also
    --------
    binary_report : Compute this result.
    BinaryReport : The report of one classifier.
    """

    reports: dict[str, BinaryReport]
    paired: tuple[PairedTests, ...] = ()

    def __getitem__(self, column: str) -> BinaryReport:
        return self.reports[column]

    def __str__(self) -> str:
        blocks = [f"{name}\n{'=' * len(name)}\n{report}" for name, report in self.reports.items()]
        blocks += [
            "\n".join(textwrap.fill(sentence, _TEXT_WIDTH) for sentence in tests.build_summary())
            for tests in self.paired
        ]
        return "\n\n\n".join(blocks)

    @property
    def notes(self) -> tuple[Message, ...]:
        notes = {str(note): note for report in self.reports.values() for note in report.notes}
        return tuple(notes.values())


def _flatten_items(value: Any, path: tuple[object, ...] = ()) -> list[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        return [(".".join(map(str, path)), value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [row for key, item in items for row in _flatten_items(item, (*path, key))]


@dataclass(frozen=True, eq=False)
class BinaryStatistics:
    """Precomputed counts and metrics, from which the report for any threshold is a lookup."""

    predictions: PredictionSet
    counts: ScoreCounts | None
    ranking: RankingMetrics
    calibration: CalibrationMetrics
    label_matrix: ConfusionMatrix | None
    """The confusion matrix of the predicted labels, if there are any."""
    is_binned: bool

    @classmethod
    def from_predictions(
        cls, predictions: PredictionSet, *, is_binned: bool = False
    ) -> BinaryStatistics:
        y_true, sample_weight = predictions.y_true, predictions.sample_weight
        counts = label_matrix = None
        if predictions.y_score is not None:
            counts = ScoreCounts.from_scores(y_true, predictions.y_score, sample_weight)
        if predictions.y_pred is not None:
            label_matrix = ConfusionMatrix.from_predictions(
                y_true, predictions.y_pred, sample_weight
            )
        ranking = compute_ranking_metrics(counts, is_binned=is_binned)
        calibration = compute_calibration_metrics(counts)
        return cls(predictions, counts, ranking, calibration, label_matrix, is_binned)

    @cached_property
    def auc_interval(self) -> ConfidenceLimits | None:
        if (
            self.counts is None
            or self.ranking.roc_auc is None
            or self.predictions.weights is not None
        ):
            return None
        return compute_delong_interval(
            self.counts, self.ranking.roc_auc, self.predictions.design_effect
        )

    def build_report(
        self, threshold: float | None = None, *, intervals: bool = False
    ) -> BinaryReport:
        predictions, counts, matrix = self.predictions, self.counts, self.label_matrix
        positive, negative = predictions.positive, predictions.negative
        if threshold is None and matrix is None and counts and counts.are_probabilities:
            threshold = DEFAULT_THRESHOLD
        if threshold is not None and counts:
            matrix = counts.compute_confusion_matrix(threshold)
        matrices, matrix_fields = {}, {}
        if matrix is not None:
            negative_name = _("not {label}", label=positive) if negative is None else str(negative)
            matrices = {negative_name: matrix.swap_classes(), str(positive): matrix}
            matrix_fields = matrix._asdict() | vars(ClassScores.from_confusion_matrix(matrix))
            matrix_fields["accuracy"] = float(formulas.compute_accuracy(*matrix))
            matrix_fields["mcc"] = formulas.compute_mcc(*matrix)
            del matrix_fields["support"]
        notes = [
            *_generate_data_notes(predictions, counts, self.ranking),
            *_generate_matrix_notes(matrices),
        ]
        if intervals and predictions.weights is not None:
            intervals = False
            notes.append(
                Message("There are no intervals: these methods do not hold for weighted rows.")
            )
        if intervals and self.ranking.roc_auc is not None and self.auc_interval is None:
            notes.append(
                Message(
                    "ROC AUC has no interval: DeLong's method needs two rows of each class, and "
                    "scores that vary and overlap."
                )
            )
        columns = predictions.columns
        return BinaryReport(
            rows=predictions.n_rows,
            left_out=predictions.n_excluded,
            columns=columns if threshold is None else replace(columns, predicted=None),
            positive=positive,
            negative=negative,
            score_for=predictions.score_for,
            threshold=threshold,
            classes={name: ClassScores.from_confusion_matrix(matrices[name]) for name in matrices},
            intervals=self._compute_intervals(matrix, matrices) if intervals else None,
            approximate=self.is_binned,
            notes=tuple(notes),
            **matrix_fields,
            **vars(self.ranking),
            **vars(self.calibration),
        )

    def _compute_intervals(
        self, matrix: ConfusionMatrix | None, matrices: dict[str, ConfusionMatrix]
    ) -> dict[str, Any]:
        if matrix is None:
            return {"roc_auc": self.auc_interval}
        design_effect = self.predictions.design_effect

        def compute_interval(n_successes: float, n_trials: float) -> ConfidenceLimits | None:
            return formulas.compute_wilson_interval(
                n_successes / design_effect, n_trials / design_effect
            )

        classes = {
            name: {
                "precision": compute_interval(tp, tp + fp),
                "recall": compute_interval(tp, tp + fn),
            }
            for name, (tp, fp, _tn, fn) in matrices.items()
        }
        return {
            "accuracy": compute_interval(matrix.tp + matrix.tn, sum(matrix)),
            **classes[str(self.predictions.positive)],
            "classes": classes,
            "roc_auc": self.auc_interval,
        }


def _generate_data_notes(
    predictions: PredictionSet, counts: ScoreCounts | None, ranking: RankingMetrics
) -> Iterator[Message]:
    if predictions.n_excluded:
        yield Message(
            "Rows left out for a missing or non-finite value: {count:n}.",
            count=predictions.n_excluded,
        )
    yield from predictions.notes
    if counts is None:
        yield Message("There are no scores, so ROC AUC, the PR areas and KS are undefined.")
        return
    if ranking.roc_auc is None:
        yield Message(
            "The true labels hold only one class, so ROC AUC, the PR areas and KS are undefined."
        )
    elif ranking.roc_auc < 0.5:
        yield Message(
            "ROC AUC is below 0.5: rows of “{positive}” tend to have the lower scores. Check that "
            "it is the positive class, and that the scores are not for the other one.",
            positive=predictions.positive,
        )
    if len(counts.scores) == 2:
        yield Message(
            "The scores take only two values, so they look like predicted labels. ROC AUC, the PR "
            "areas and KS say more with probabilities."
        )
    if not counts.are_probabilities:
        yield Message(
            "The scores go outside 0 to 1, so they are not probabilities. They are ranked as "
            "given, and KS on the 0.1 grid, the Brier score and log loss are undefined."
        )


def _generate_matrix_notes(matrices: dict[str, ConfusionMatrix]) -> Iterator[Message]:
    """`matrices` maps each class to the confusion matrix in which it is the positive class."""
    if not matrices:
        yield Message(
            "No threshold is assumed for such scores. Choose one to get the confusion matrix."
        )
    for name, (tp, fp, _tn, fn) in matrices.items():
        if tp + fp + fn == 0:
            yield Message(
                "No row is “{name}” or is predicted to be, so its precision, recall and F1 are "
                "undefined.",
                name=name,
            )
        elif tp + fp == 0:
            yield Message(
                "Nothing is predicted “{name}”, so its precision is undefined.", name=name
            )
        elif tp + fn == 0:
            yield Message("No row is truly “{name}”, so its recall is undefined.", name=name)


# Plain text, for a terminal or a notebook


def _format_report(report: BinaryReport) -> str:
    notes = (
        textwrap.fill(f"Note: {note}", _TEXT_WIDTH, subsequent_indent="  ") for note in report.notes
    )
    blocks = [
        _format_header(report),
        *_format_classification_metrics(report),
        _format_ranking_metrics(report),
        _format_ks_table(report),
        *_format_calibration_metrics(report),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, blocks))


def _format_header(report: BinaryReport) -> str:
    columns = [f"{role} = {name}" for role, name in vars(report.columns).items() if name]
    excluded = f", {report.left_out:,} left out" if report.left_out else ""
    lines = [
        f"{report.rows:,} rows{excluded}, positive class: {report.positive}",
        f"Columns: {', '.join(columns)}",
    ]
    if report.threshold is not None:
        lines.append(f"Predicted positive: score > {report.threshold!r}")
    elif report.classes:
        lines.append("Predicted positive: as the predicted labels say")
    if report.intervals:
        lines.append("In brackets: 95% intervals (Wilson; DeLong for ROC AUC)")
    return "\n".join(lines)


def _format_classification_metrics(report: BinaryReport) -> list[str]:
    if not report.classes:
        return []
    intervals = report.intervals or {}
    negative, positive = report.classes
    matrix = [
        ["", f"predicted {negative}", f"predicted {positive}"],
        [f"true {negative}", _format_count(report.tn), _format_count(report.fp)],
        [f"true {positive}", _format_count(report.fn), _format_count(report.tp)],
    ]
    class_rows = [["class", "precision", "recall", "F1", _get_support_header(report)]]
    for name, scores in report.classes.items():
        limits = intervals.get("classes", {}).get(name, {})
        precision = _format_score(scores.precision, limits.get("precision"))
        recall = _format_score(scores.recall, limits.get("recall"))
        f1, support = _format_score(scores.f1), _format_count(scores.support)
        class_rows.append([name, precision, recall, f1, support])
    accuracy = _format_metric("Accuracy", report.accuracy, intervals.get("accuracy"))
    mcc = _format_metric("MCC", report.mcc)
    return [_format_table(matrix), _format_table(class_rows), f"{accuracy}\n{mcc}"]


def _format_ranking_metrics(report: BinaryReport) -> str:
    ks_suffix = "" if report.ks is None else f"  at score > {report.ks_threshold!r}"
    return "\n".join(
        [
            _format_metric("ROC AUC", report.roc_auc, (report.intervals or {}).get("roc_auc")),
            _format_metric("PR area (Spark)", report.pr_auc),
            _format_metric("Average precision", report.average_precision),
            _format_metric("KS", report.ks) + ks_suffix,
            _format_metric("KS on the 0.1 grid", report.ks_grid),
        ]
    )


def _format_ks_table(report: BinaryReport) -> str:
    rows = [
        [
            f"{point.threshold:.1f}",
            *map(_format_score, (point.tpr, point.fpr, point.tpr - point.fpr)),
        ]
        for point in report.ks_table
    ]
    return _format_table([["score >=", "TPR", "FPR", "TPR - FPR"], *rows]) if rows else ""


def _format_calibration_metrics(report: BinaryReport) -> list[str]:
    if not report.reliability:
        return []
    rows = [["probability", "mean", "share positive", _get_support_header(report)]]
    for entry in report.reliability:
        means = map(_format_score, (entry.predicted, entry.observed))
        rows.append([f"{entry.low:.1f} to {entry.high:.1f}", *means, _format_count(entry.rows)])
    brier = _format_metric("Brier score", report.brier)
    log_loss = _format_metric("Log loss", report.log_loss)
    return [f"{brier}\n{log_loss}", _format_table(rows)]


def _get_support_header(report: BinaryReport) -> str:
    return "weight" if report.columns.weights else "rows"


def _format_count(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.7g}"


def _format_score(value: float | None, interval: ConfidenceLimits | None = None) -> str:
    if value is None:
        return "undefined"
    return f"{value:z.4f}" + (" [{:.4f}, {:.4f}]".format(*interval) if interval else "")


def _format_metric(name: str, value: float | None, interval: ConfidenceLimits | None = None) -> str:
    return f"{name:<20}{_format_score(value, interval)}"


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "   ".join([name.ljust(name_width), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in rows
    )
