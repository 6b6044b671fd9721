"""`binary_report`, the entry point for the metrics of a binary classifier."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from honest_tuning.errors import Argument, InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.conversion import convert_to_pandas
from honest_tuning.metrics.evidence import ReportOptions
from honest_tuning.metrics.paired import PairedTests
from honest_tuning.metrics.predictions import PredictionSet
from honest_tuning.metrics.result import BinaryReport, BinaryReports, BinaryStatistics
lazy from honest_tuning.metrics.spark import aggregate_in_spark


def binary_report(
    y_true: Any = None,
    y_score: Any = None,
    *,
    data: Any = None,
    predicted: Any = None,
    weights: Any = None,
    positive: object = None,
    score_for: object = None,
    predicted_positive: object = None,
    where: Mapping[str, object] | None = None,
    pool: bool = False,
    threshold: float | None = None,
    intervals: bool = False,
    bins: int | None = None,
) -> Any:
    """Compute a binary classifier's confusion matrix, ROC AUC, PR areas, KS and calibration.

    Rows with a missing or non-finite value are excluded and counted. With `data`, a column that
    is not named is inferred from the columns' names and contents.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or str, default=None
        The true labels, or with `data` the name of their column.
    y_score : array-like of shape (n_samples,) or (n_samples, 2), str, list or False, default=None
        The scores or the output of `predict_proba`, or with `data` the name of their column.
        False means that there are no scores. A list of names gives a report for each column,
        and paired tests of the first against the others.
    data : pandas, Polars or Spark DataFrame, default=None
        The table of predictions. Spark does the counting itself, and only counts are collected.
    predicted : array-like of shape (n_samples,), str, list of str or False, default=None
        The predicted labels, given like `y_score`.
    weights : array-like of shape (n_samples,) or str, default=None
        Non-negative weights, like scikit-learn's ``sample_weight``.
    positive : int, float, bool or str, default=None
        The positive class. Required if neither a convention (0/1, no/yes) nor the data gives it.
    score_for : int, float, bool or str, default=None
        The class that the score, or the second of two probabilities, belongs to; or
        ``"predicted"`` for the confidence in the predicted class. By default it is inferred from
        the column's name and the predicted labels.
    predicted_positive : int, float, bool or str, default=None
        The predicted label that means the positive class, if it is coded differently.
    where : dict, default=None
        With `data`, use only the rows with these values, such as ``{"model": "forest"}``.
    pool : bool, default=False
        With `data`, combine several sets of predictions for the same samples in one report.
    threshold : float, default=None
        Predict positive where ``score > threshold``. By default the predicted labels are used if
        there are any, and otherwise 0.5 if the scores are probabilities.
    intervals : bool, default=False
        Add 95% confidence intervals: DeLong's for ROC AUC and Wilson's for proportions. If a
        column of `data` shows that samples were predicted repeatedly, each sample counts once.
    bins : int, default=None
        For a Spark DataFrame with too many distinct scores, count in about this many bins, from
        2 to 100,000. The areas and KS are then approximate.

    Returns
    -------
    BinaryReport or BinaryReports
        `BinaryReports` if `y_score` or `predicted` is a list of column names.

    Raises
    ------
    InputError
        If the input is invalid, or if the data does not determine an argument that is missing.

    See Also
    --------
    evaluate : Score a model by nested cross-validation. Its ``predictions`` are valid `data`.

    Examples
    --------
    >>> report = binary_report([0, 0, 1, 1], [0.01, 0.02, 0.03, 0.04])
    >>> report.roc_auc, report.ks, report.ks_grid, report.precision
    (1.0, 1.0, 0.0, None)
    """
    if threshold is not None:
        if not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise InputError(
                "{argument} must be a finite number; got {value}.",
                argument=Argument("threshold", control=Message("Threshold")),
                value=repr(threshold),
            )
        threshold = float(threshold)
    options = ReportOptions(
        positive=positive,
        score_for=score_for,
        predicted_positive=predicted_positive,
        where=tuple((where or {}).items()),
        pool=pool,
        by_threshold=threshold is not None,
    )
    is_spark = type(data).__module__.startswith("pyspark.sql.")
    if bins is not None and not is_spark:
        raise InputError(
            "bins is for Spark DataFrames; got bins={value} with other data, which is always "
            "counted exactly. Omit bins.",
            value=bins,
        )

    def build_report(predictions: PredictionSet) -> BinaryReport:
        statistics = BinaryStatistics.from_predictions(predictions, is_binned=bins is not None)
        return statistics.build_report(threshold, intervals=intervals)

    if data is None:
        arrays = {"y_true": y_true, "y_score": y_score, "predicted": predicted, "weights": weights}
        arrays = {
            name: None if values is False else convert_to_pandas(values)
            for name, values in arrays.items()
        }
        if y_true is None or (arrays["y_score"] is None and arrays["predicted"] is None) or where:
            raise InputError(
                "Without data, y_true and either y_score or predicted are required, and where is "
                "not allowed. Pass these arrays, or a DataFrame as data."
            )
        return build_report(PredictionSet.from_arrays(arrays, options))
    if not is_spark and not isinstance(frame := convert_to_pandas(data), pd.DataFrame):
        raise InputError(
            "data must be a pandas, Polars or Spark DataFrame; got {kind}. Convert it first, or "
            "call collect() on a lazy frame.",
            kind=type(data).__name__,
        )

    def load_predictions(score_column: object, predicted_column: object) -> PredictionSet:
        model_options = replace(
            options,
            label=_validate_column_name("y_true", y_true),
            score=_validate_column_name("y_score", score_column),
            predicted=_validate_column_name("predicted", predicted_column),
            weights=_validate_column_name("weights", weights),
        )
        if not is_spark:
            return PredictionSet.from_frame(frame, model_options)
        return aggregate_in_spark(data, model_options, threshold, bins)

    if not (model_columns := _pair_model_columns(y_score, predicted)):
        return build_report(load_predictions(y_score, predicted))
    predictions = {name: load_predictions(*columns) for name, columns in model_columns.items()}
    first, *others = predictions
    paired_tests = tuple(
        PairedTests.from_predictions(
            {first: predictions[first], other: predictions[other]}, threshold
        )
        for other in ([] if is_spark or weights else others)
    )
    reports = {name: build_report(predictions[name]) for name in predictions}
    return BinaryReports(reports, paired_tests)


def _pair_model_columns(y_score: Any, predicted: Any) -> dict[str, tuple[object, object]]:
    """Return each model's (score, predicted) columns; empty unless an argument lists names."""
    is_score_list, is_predicted_list = (
        isinstance(argument, list | tuple) and all(isinstance(name, str) for name in argument)
        for argument in (y_score, predicted)
    )
    if not is_predicted_list:
        return {name: (name, predicted) for name in y_score} if is_score_list else {}
    if not y_score:
        return {name: (False, name) for name in predicted}
    if not is_score_list or len(y_score) != len(predicted):
        raise InputError(
            "{score} must name as many columns as {predicted}, or none; got {n_scores:n} and "
            "{n_predicted:n}.",
            score=Argument("y_score", option="--score"),
            predicted=Argument("predicted"),
            n_scores=len(y_score) if is_score_list else 1,
            n_predicted=len(predicted),
        )
    return {columns[0]: columns for columns in zip(y_score, predicted, strict=True)}


def _validate_column_name(keyword: str, value: object) -> Any:
    """Return the argument `keyword` as a column name. None and False are returned unchanged."""
    if value is None or value is False:
        return value
    if not isinstance(value, str | int):
        raise InputError(
            "With data, {name} must be a column name; got {kind}. Pass a name, or omit data.",
            name=keyword,
            kind=type(value).__name__,
        )
    return str(value)


def make_example_predictions() -> pd.DataFrame:
    rows = [
        (0, 0.3729139805348764),
        (1, 0.7483728627444565),
        (0, 0.3969165681509361),
        (1, 0.4385917320125489),
        (0, 0.21993724576504908),
        (1, 0.8817784877596083),
        (0, 0.10223997337377445),
        (1, 0.8758713109243301),
        (1, 0.46955662546809873),
        (0, 0.6413434740505095),
    ]
    return pd.DataFrame(rows, columns=["label", "probability"])
