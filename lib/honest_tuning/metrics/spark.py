"""Aggregate a Spark DataFrame by label, prediction and score, and collect only the counts.

Column roles are inferred from a sample. Nothing is cached, because serverless compute forbids it.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark.ml.feature import Bucketizer
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from honest_tuning.data.labels import MAX_DISTINCT_LABELS, normalize_label
from honest_tuning.data.names import resolve_column_name
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.column_inference import infer_columns
from honest_tuning.metrics.counts import DEFAULT_THRESHOLD, KS_GRID
from honest_tuning.metrics.evidence import ReportColumns, ReportOptions, TableProfile
from honest_tuning.metrics.label_mapping import LabelMapping, infer_label_mapping
from honest_tuning.metrics.predictions import PredictionSet, check_single_prediction_set

MAX_DISTINCT_SCORES = 1_000_000
MAX_BINS = 100_000
SAMPLE_SIZE = 10_000
_VECTOR_SCHEMA = "type int, size int, indices array<int>, values array<double>"
_SCALAR_TYPES = (types.NumericType, types.BooleanType, types.StringType)
_NESTED_TYPES = (types.UserDefinedType, types.StructType, types.ArrayType)


def aggregate_in_spark(
    data: DataFrame, options: ReportOptions, threshold: float | None, bins: int | None
) -> PredictionSet:
    if bins is not None and (not isinstance(bins, int) or not 2 <= bins <= MAX_BINS):
        raise InputError(
            "bins must be an integer from 2 to {maximum:n}; got {value}.",
            maximum=MAX_BINS,
            value=repr(bins),
        )
    for name, value in options.where:
        column = _get_column(resolve_column_name(data.columns, name, "where"))
        data = data.where(column == sql.lit(value))
    table, mapping = _infer_mapping_from_sample(data, options)
    columns = mapping.columns
    group_keys = {"label": _get_column(columns.label)}
    if columns.predicted is not None:
        group_keys["predicted"] = _get_column(columns.predicted)
    if columns.score is not None:
        score = _cast_to_finite(data, columns.score, mapping.element_index)
        group_keys["score"] = _orient_score(score, mapping, table)
    weights = sql.lit(1.0) if columns.weights is None else _cast_to_finite(data, columns.weights, 0)
    rows = data.select(
        *(column.alias(role) for role, column in group_keys.items()), weights.alias("weights")
    )
    notes = mapping.notes
    if is_binned := bins is not None and columns.score is not None:
        assert bins is not None
        rows, edges = _bin_scores(rows, bins, DEFAULT_THRESHOLD if threshold is None else threshold)
        notes += (
            Message(
                "The scores were counted in {bins:n} bins, so ROC AUC, the PR areas and KS are "
                "approximate. The confusion matrix and KS on the 0.1 grid are exact.",
                bins=bins,
            ),
        )
    n_label_pairs = len(table.frame[_get_class_columns(columns)].drop_duplicates())
    counts = _collect_counts(rows, list(group_keys), n_label_pairs)
    if is_binned:
        counts["score"] = counts["score"].map(dict(enumerate(edges)))
    frame = pd.DataFrame({name: counts[role] for role, name in vars(columns).items() if name})
    predictions = PredictionSet.from_label_mapping(
        TableProfile(frame),
        replace(mapping, inverted_rows="none", notes=notes),
        options,
        counts["count"].to_numpy(),
    )
    is_full_table = len(table.frame) < SAMPLE_SIZE
    return predictions.adjust_for_repeats(table) if is_full_table else predictions


def _infer_mapping_from_sample(
    data: DataFrame, options: ReportOptions
) -> tuple[TableProfile, LabelMapping]:
    candidates = data.select(*map(_get_column, _find_candidate_columns(data, options)))
    indexer_labels = {
        field.name: tuple(values)
        for field in data.schema
        if (values := field.metadata.get("ml_attr", {}).get("vals"))
    }
    sample = _collect_frame(candidates.orderBy(sql.rand(0)).limit(SAMPLE_SIZE))
    table = TableProfile(sample, indexer_labels)
    columns, notes = infer_columns(
        table, replace(options, positive=None) if indexer_labels else options
    )
    if len(sample) == SAMPLE_SIZE:
        # The sample may lack a rare class, so add one row per (label, prediction) pair.
        distinct = candidates.dropDuplicates(_get_class_columns(columns)).limit(
            MAX_DISTINCT_LABELS**2
        )
        sample = pd.concat([sample, _collect_frame(distinct)], ignore_index=True)
        table = TableProfile(sample, indexer_labels)
    elif not options.pool:
        check_single_prediction_set(table, columns)
    # If the label column holds class indices, `positive` may be an original string label.
    keys = list(map(normalize_label, indexer_labels.get(columns.label or "", ())))
    if isinstance(key := normalize_label(options.positive), str) and key in keys:
        options = replace(options, positive=keys.index(key))
    mapping = infer_label_mapping(table, columns, options)
    return table, replace(mapping, notes=(*notes, *mapping.notes))


def _find_candidate_columns(data: DataFrame, options: ReportOptions) -> list[str]:
    """Return the columns that can hold labels or scores: scalars, and vectors of size 1 to 3."""
    nested_fields = [field for field in data.schema if isinstance(field.dataType, _NESTED_TYPES)]
    sizes = (
        _extract_element(_get_column(field.name), field.dataType, 0)[1] for field in nested_fields
    )
    size_rows = data.select(*sizes).head(100) if nested_fields else []
    vector_names = {
        field.name
        for index, field in enumerate(nested_fields)
        if any(row[index] in range(1, 4) for row in size_rows) or field.name == options.score
    }
    return [
        field.name
        for field in data.schema
        if isinstance(field.dataType, _SCALAR_TYPES) or field.name in vector_names
    ]


def _get_class_columns(columns: ReportColumns) -> list[str]:
    return [name for name in (columns.label, columns.predicted) if name]


def _collect_frame(data: DataFrame) -> pd.DataFrame:
    return data.toArrow().to_pandas(
        types_mapper=lambda dtype: pd.ArrowDtype(dtype) if dtype.num_fields else None
    )


def _get_column(name: str | None) -> Column:
    # Without backticks, Spark parses a dot in `name` as access to a struct field.
    return sql.col("`{}`".format(str(name).replace("`", "``")))


def _orient_score(score: Column, mapping: LabelMapping, table: TableProfile) -> Column:
    """Return the score of the positive class. This runs in Spark, because binning depends on it."""
    if mapping.inverted_rows == "none":
        return score
    if mapping.inverted_rows == "all":
        return mapping.inversion_offset - score
    name = mapping.columns.predicted or ""
    spellings = pd.Series(table.get_labels(name).unique_values).tolist()
    is_positive = _get_column(name).isin(
        [
            spelling
            for spelling in spellings
            if normalize_label(spelling) in mapping.positive_predictions
        ]
    )
    return sql.when(is_positive, score).when(~is_positive, mapping.inversion_offset - score)


def _cast_to_finite(data: DataFrame, name: str, element_index: int) -> Column:
    """Return the column `name` as doubles, with null for missing and non-finite values."""
    column, data_type = _get_column(name), data.schema[name].dataType
    if isinstance(data_type, types.NumericType | types.BooleanType):
        score = column.cast("double")
    else:
        score, size = _extract_element(column, data_type, element_index)
        score = sql.when(size == 1, _extract_element(column, data_type, 0)[0]).otherwise(score)
        is_valid = size.isin(1, 2)
        if isinstance(data_type, types.StringType):
            number = column.try_cast("double")
            score, is_valid = sql.coalesce(number, score), number.isNotNull() | is_valid
        invalid_rows = data.where(column.isNotNull() & ~is_valid.eqNullSafe(True))
        if examples := invalid_rows.select(column.cast("string")).head(1):
            raise InputError(
                "“{column}” holds “{value}”, which is neither a number nor a pair of "
                "probabilities. Correct the value, or choose another column.",
                column=name,
                value=examples[0][0][:80],
            )
    # Spark orders NaN above infinity, so this comparison excludes both.
    return sql.when(sql.abs(score) < math.inf, score)


def _extract_element(
    column: Column, data_type: types.DataType, element_index: int
) -> tuple[Column, Column]:
    """Return one element and the size of vectors stored as arrays, UDTs, structs or text."""
    if isinstance(data_type, types.ArrayType):
        return sql.get(column, element_index).cast("double"), sql.size(column)
    if isinstance(data_type, types.UserDefinedType):
        vector = sql.unwrap_udt(column)
    elif isinstance(data_type, types.StructType):
        # A schema inferred from JSON lacks the fields that are null in every row.
        vector = sql.from_json(sql.to_json(column), _VECTOR_SCHEMA)
    else:
        text = sql.regexp_replace(column.cast("string"), r"^(\[.*\])$", '{"values":$1}')
        sparse_pattern = r"^\((\d+),\s*(\[.*?\]),\s*(\[.*\])\)$"
        text = sql.regexp_replace(text, sparse_pattern, '{"size":$1,"indices":$2,"values":$3}')
        vector = sql.from_json(text, _VECTOR_SCHEMA)
    values, is_dense = vector["values"], vector["indices"].isNull()
    sparse_position = (sql.array_position(vector["indices"], element_index) - 1).cast("int")
    sparse_element = sql.coalesce(sql.get(values, sparse_position), sql.lit(0.0))
    element = sql.when(is_dense, sql.get(values, element_index)).otherwise(sparse_element)
    return element, sql.when(is_dense, sql.size(values)).otherwise(vector["size"])


def _bin_scores(rows: DataFrame, bins: int, threshold: float) -> tuple[DataFrame, list[float]]:
    """Return `rows` with each score replaced by its quantile bin's index, and the lower edges.

    Additional edges at `threshold` and `KS_GRID` keep the confusion matrix and grid KS exact.
    """
    probabilities = (np.arange(bins) / bins).tolist()
    quantiles = rows.approxQuantile("score", probabilities, 0.1 / bins)
    exclusive_edges = np.nextafter([threshold, 1], np.inf)
    edges = np.unique([*quantiles, *KS_GRID, *exclusive_edges]).tolist()
    bucketizer = Bucketizer(
        splits=[*edges, math.inf], inputCol="score", outputCol="bin", handleInvalid="keep"
    )
    binned = bucketizer.transform(rows.fillna(math.nan, "score"))
    return binned.drop("score").withColumnRenamed("bin", "score"), edges


def _collect_counts(rows: DataFrame, group_keys: list[str], n_label_pairs: int) -> pd.DataFrame:
    """`n_label_pairs` is the number of distinct (true label, predicted label) pairs."""
    # Grouping by sign keeps missing and negative weights detectable after the summation.
    grouped = rows.groupBy(*group_keys, sql.signum("weights").alias("sign"))
    counts = grouped.agg(sql.count("*").alias("count"), sql.sum("weights").alias("weights"))
    frame = _collect_frame(counts.limit(4 * n_label_pairs * (MAX_DISTINCT_SCORES + 1)))
    if "score" in frame and frame["score"].nunique() > MAX_DISTINCT_SCORES:
        raise InputError(
            "There are too many distinct scores: at most {maximum:n} are counted exactly. "
            "Pass a number of bins, such as bins=10_000, for an approximate report.",
            maximum=MAX_DISTINCT_SCORES,
        )
    return frame
