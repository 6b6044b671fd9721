"""Convert a table or arrays to the labels, scores and weights that a report is computed from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from honest_tuning.data.labels import Label, format_values, get_unique_labels, normalize_label
from honest_tuning.data.names import resolve_column_name
from honest_tuning.errors import AmbiguousInputError, Argument, InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.column_inference import infer_columns
from honest_tuning.metrics.conversion import is_vector_column
from honest_tuning.metrics.counts import count_samples
from honest_tuning.metrics.evidence import NamePattern, ReportColumns, ReportOptions, TableProfile
from honest_tuning.metrics.formulas import Booleans, Floats, Integers
from honest_tuning.metrics.label_mapping import LabelMapping, infer_label_mapping

_MAX_PREDICTION_SETS = 1_000
_PROBE_COUNT = 1_000
_WEIGHTS_ARGUMENT = Argument("weights", control=Message("Weights"))


@dataclass(frozen=True, eq=False)
class PredictionSet:
    """Complete rows with scores for the positive class, predicted classes or both."""

    y_true: Booleans
    y_score: Floats | None
    y_pred: Booleans | None
    positive: Label
    negative: Label | None
    columns: ReportColumns
    score_for: Label | None = None
    weights: Floats | None = None
    row_counts: Integers | None = None
    """The number of source rows per entry, if Spark has aggregated them."""
    n_excluded: int = 0
    """The number of source rows with a missing or non-finite value."""
    notes: tuple[Message, ...] = ()
    source_mask: Booleans | None = None
    """The mask that selected these rows from the source, or None if all were selected."""
    design_effect: float = 1.0
    """The number of rows per independent sample. Intervals and tests divide counts by it."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, options: ReportOptions) -> PredictionSet:
        frame = frame.rename(columns=str)
        if frame.columns.has_duplicates:
            raise InputError(
                "Two columns are called “{column}”. Rename one of them.",
                column=frame.columns[frame.columns.duplicated()][0],
            )
        table = TableProfile(_filter_rows(frame, options.where))
        columns, notes = infer_columns(table, options)
        if not options.pool:
            check_single_prediction_set(table, columns)
        notes += [
            Message("Only rows with “{value}” in “{column}” are used.", column=column, value=value)
            for column, value in options.where
        ]
        mapping = infer_label_mapping(table, columns, options)
        mapping = replace(mapping, notes=(*notes, *mapping.notes))
        return cls.from_label_mapping(table, mapping, options).adjust_for_repeats(table)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], options: ReportOptions) -> PredictionSet:
        """`arrays` maps `y_true`, `y_score`, `predicted` and `weights` to an array or None."""
        series = {
            name: _convert_to_series(name, values)
            for name, values in arrays.items()
            if values is not None
        }
        if len({len(column) for column in series.values()}) > 1:
            raise InputError(
                "The arrays differ in length: {lengths}. Pass one value per sample in each.",
                lengths=", ".join(f"{name} {len(column):,}" for name, column in series.items()),
            )
        columns = ReportColumns(*(name if name in series else None for name in arrays))
        table = TableProfile(pd.DataFrame(series, copy=False))
        options = replace(options, score=columns.score)
        return cls.from_label_mapping(table, infer_label_mapping(table, columns, options), options)

    @classmethod
    def from_label_mapping(
        cls,
        table: TableProfile,
        mapping: LabelMapping,
        options: ReportOptions,
        row_counts: Integers | None = None,
    ) -> PredictionSet:
        columns, classes, inverted_rows = mapping.columns, mapping.classes, mapping.inverted_rows
        assert columns.label is not None
        assert classes.positive_key is not None
        true_labels = table.get_labels(columns.label)
        is_complete = ~true_labels.get_mask(None)
        y_score = y_pred = weights = None
        needs_predictions = not options.by_threshold or inverted_rows == "predicted_negative"
        if columns.predicted and needs_predictions:
            predicted_labels = table.get_labels(columns.predicted)
            y_pred = np.zeros(len(is_complete), dtype=bool)
            for key in mapping.positive_predictions:
                y_pred |= predicted_labels.get_mask(key)
            is_complete &= ~predicted_labels.get_mask(None)
        if columns.score is not None:
            y_score = table.get_scores(columns.score, mapping.element_index)
            if inverted_rows != "none":
                is_unchanged = False if inverted_rows == "all" or y_pred is None else y_pred
                y_score = np.where(is_unchanged, y_score, mapping.inversion_offset - y_score)
            is_complete &= np.isfinite(y_score)
        if columns.weights is not None:
            weights = _read_weights(table, columns.weights)
            is_complete &= np.isfinite(weights)
        negative = classes.get_other_key(classes.positive_key)
        predictions = PredictionSet(
            y_true=true_labels.get_mask(classes.positive_key),
            y_score=y_score,
            y_pred=None if options.by_threshold else y_pred,
            positive=classes.labels[classes.positive_key],
            negative=None if negative is None else classes.labels[negative],
            columns=replace(columns, predicted=None) if options.by_threshold else columns,
            score_for=mapping.score_for,
            weights=weights,
            row_counts=row_counts,
            n_excluded=int(count_samples(~is_complete, row_counts)),
            notes=mapping.notes,
        )
        if not is_complete.all():
            predictions = predictions.select_rows(is_complete)
        if predictions.weights is not None and not predictions.weights.any():
            raise InputError(
                "All weights in “{column}” are zero. Correct them, or omit {argument}.",
                column=columns.weights,
                argument=_WEIGHTS_ARGUMENT,
            )
        return predictions

    def adjust_for_repeats(self, table: TableProfile) -> PredictionSet:
        """Set `design_effect` and add a note, if `table` predicts some samples more than once."""
        if (repetition := _find_repetition(table, self.columns)) is None:
            return self
        note = Message(
            "“{column}” shows that {rows:n} rows are repeated predictions for {samples:n} "
            "samples. The scores pool all rows; intervals and tests count each sample once.",
            column=repetition.column,
            rows=len(table.frame),
            samples=repetition.n_samples,
        )
        return replace(self, design_effect=repetition.design_effect, notes=(*self.notes, note))

    @property
    def n_rows(self) -> int:
        return len(self.y_true) if self.row_counts is None else int(self.row_counts.sum())

    @property
    def sample_weight(self) -> Floats | Integers | None:
        return self.row_counts if self.weights is None else self.weights

    def get_source_mask(self) -> Booleans:
        return np.ones(len(self.y_true), bool) if self.source_mask is None else self.source_mask

    def select_rows(self, mask: Booleans) -> PredictionSet:
        if not mask.any():
            raise InputError(
                "No row is complete: each lacks its label, score or prediction. Fill in the "
                "missing values, or choose other columns."
            )
        arrays: dict[str, Any] = {
            name: value[mask]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and value is not self.source_mask
        }
        return replace(self, source_mask=mask, **arrays)


def _read_weights(table: TableProfile, name: str) -> Floats:
    is_vector, minimum = table.is_vector(name), table.get_range(name)[0]
    if is_vector or minimum < 0:
        raise InputError(
            "“{column}” must hold weights of zero or more; got {value}. Correct them, or omit "
            "{argument}.",
            column=name,
            value=str(table.get_distinct_values(name)[0] if is_vector else minimum)[:80],
            argument=_WEIGHTS_ARGUMENT,
        )
    return table.get_scores(name)


def _convert_to_series(name: str, values: Any) -> pd.Series:
    """Return the argument `name` with a default index: as in scikit-learn, rows are positional."""
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            "The rows of {name} differ in length. Pass the same number of values for each sample.",
            name=name,
        ) from error
    if array.ndim == 1 or array.shape[1:] == (1,):
        return pd.Series(array.ravel(), copy=False)
    if name == "y_score" and array.shape[1:] == (2,):
        vectors = pa.FixedSizeListArray.from_arrays(array.ravel(), 2)
        return pd.Series(pd.arrays.ArrowExtensionArray(vectors))
    raise InputError(
        "{name} needs one value for each row, but has the shape {shape}. To name columns, "
        "pass the DataFrame as data.",
        name=name,
        shape=array.shape,
    )


def _filter_rows(frame: pd.DataFrame, where: tuple[tuple[str, object], ...]) -> pd.DataFrame:
    for name, expected in where:
        column = frame[resolve_column_name(list(frame), name, "where")]
        values = [] if is_vector_column(column) else column.dropna().unique()
        matching_values = [
            value for value in values if normalize_label(value) == normalize_label(expected)
        ]
        if not matching_values:
            raise AmbiguousInputError(
                "No row has “{value}” in “{column}”. Its values are {values}.",
                value=expected,
                column=column.name,
                values=format_values(values[:10]),
            ).ask_for("where")
        frame = frame[column.isin(matching_values)]
    return frame


def check_single_prediction_set(table: TableProfile, columns: ReportColumns) -> None:
    """Raise `AmbiguousInputError` if the same samples occur for every value of some column."""
    assert columns.label is not None
    frame, label_codes = table.frame, table.get_labels(columns.label).codes
    names = [
        name for name in table.column_names if name not in columns and not table.is_vector(name)
    ]
    # Stacked sets repeat every ID, so testing the first row is sufficient to reject most tables.
    id_names = [
        name
        for name in names
        if (NamePattern.ROW_ID.matches(name) or NamePattern.ENTITY_ID.matches(name))
        and (frame[name] == frame[name].iloc[0]).sum() > 1
    ]
    for name in names:
        if NamePattern.TIME.matches(name) or name in id_names:
            continue
        is_model_column = NamePattern.MODEL.matches(name)
        sample_encodings = [
            2 * pd.factorize(frame[id_name])[0] + (label_codes == label_codes[0])
            for id_name in id_names
            if is_model_column or NamePattern.ROW_ID.matches(id_name) or table.is_continuous(name)
        ]
        if is_model_column and not sample_encodings:
            sample_encodings = [label_codes]
        if any(_is_fully_crossed(frame[name], codes) for codes in sample_encodings):
            values = list(get_unique_labels(frame[name].unique()).values())
            raise AmbiguousInputError(
                "The same rows come back for each value of “{column}” ({values}), so the file "
                "seems to hold several sets of predictions, which one report would mix.",
                column=name,
                values=format_values(values),
            ).ask_for("where", [f"{name}={value}" for value in values], "pool")


def _is_fully_crossed(column: pd.Series, sample_codes: np.ndarray) -> bool:
    """Return whether every value of `column` occurs with the same multiset of `sample_codes`."""
    set_codes, values = pd.factorize(column, use_na_sentinel=False)
    sizes = np.bincount(set_codes)
    if not 1 < len(values) <= _MAX_PREDICTION_SETS or sizes.min() < max(2, int(sizes.max())):
        return False
    codes_by_set = sample_codes[np.lexsort((sample_codes, set_codes))].reshape(len(values), -1)
    return bool((codes_by_set == codes_by_set[0]).all())


class _Repetition(NamedTuple):
    column: str
    n_samples: int
    design_effect: float


def _find_repetition(table: TableProfile, columns: ReportColumns) -> _Repetition | None:
    """Find a sample ID that repeats, or else a column that numbers repeats of all samples."""
    assert columns.label is not None
    frame, label_codes = table.frame, table.get_labels(columns.label).codes
    names = [name for name in table.column_names if name not in columns]
    repeat_names = [
        name
        for name in names
        if NamePattern.REPEAT.matches(name) or NamePattern.MODEL.matches(name)
    ]
    id_names = list(filter(NamePattern.ROW_ID.matches, names))
    # Without a column of resamples, an ID such as `patient_id` may repeat for distinct samples.
    if repeat_names or any(map(NamePattern.RESAMPLE.matches, names)):
        id_names += [
            name for name in names if NamePattern.ENTITY_ID.matches(name) and name not in id_names
        ]
    id_names = [name for name in id_names if not table.is_vector(name)]
    for name in id_names:
        if repetition := _measure_repetition(frame[name], label_codes):
            return repetition
    crossed_names = [
        name
        for name in repeat_names
        if not table.is_vector(name) and _is_fully_crossed(frame[name], label_codes)
    ]
    # A unique ID shows that all samples are distinct; a saved DataFrame index does not.
    if not crossed_names or any(
        not NamePattern.SAVED_INDEX.matches(name) and frame[name].is_unique for name in id_names
    ):
        return None
    n_repeats = len(frame[crossed_names].drop_duplicates())
    return _Repetition(", ".join(crossed_names), len(frame) // n_repeats, n_repeats)


def _measure_repetition(ids: pd.Series, label_codes: np.ndarray) -> _Repetition | None:
    """Return None unless `ids` has duplicates, and all rows of each ID have the same label.

    The design effect is Kish's for perfectly correlated repeats, sum(m²) / sum(m) over the IDs'
    row counts m, in the class where it is larger. It is an upper bound, so intervals err on the
    wide side. With k predictions for every sample it is k.
    """
    # Looking up a subsample avoids hashing every ID of a large table.
    probes = ids.iloc[:: len(ids) // _PROBE_COUNT + 1].dropna().unique()
    if ids.isin(probes).sum() == len(probes):
        return None
    codes, distinct_ids = pd.factorize(ids)
    is_missing = codes < 0
    codes[is_missing] = len(distinct_ids) + np.arange(is_missing.sum())
    row_counts = np.bincount(codes)
    sample_labels = np.empty(len(row_counts), label_codes.dtype)
    sample_labels[codes] = label_codes
    # A column with two values that match the labels identifies the class, not the sample.
    if len(distinct_ids) <= 2 or (sample_labels[codes] != label_codes).any():
        return None
    design_effect = pd.Series(row_counts[codes]).groupby(label_codes).mean().max()
    return _Repetition(str(ids.name), len(row_counts), float(design_effect))
