"""A user's table with an encoded target, and its preparation as a `Dataset`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
lazy from sklearn.compose import ColumnTransformer
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import FunctionTransformer

from honest_tuning.data.dataset import MIN_CLASS_SAMPLES, Dataset, Indices, draw_stratified_sample
from honest_tuning.data.files.table import get_column_roles
from honest_tuning.data.labels import Label, format_values
from honest_tuning.data.preparation.dependence import Dependence, SplitOptions, find_dependence
from honest_tuning.data.preparation.encoding import (
    SAMPLE_ARGUMENT,
    convert_numeric_text,
    encode_features,
)
from honest_tuning.data.preparation.exclusion import (
    EMPTY_COLUMN_EXCLUSION,
    ColumnExclusion,
    find_exclusions,
    has_scalar_values,
)
from honest_tuning.data.preparation.target import EncodedTarget
from honest_tuning.data.script_inputs import PREPARED_FILE
from honest_tuning.errors import AmbiguousInputError, Argument, InputError
from honest_tuning.i18n import Message

MAX_ROWS, MAX_COLUMNS = 200_000, 1_000
_UNKNOWN_CATEGORY = -1.0


@dataclass(frozen=True)
class PreparedData:
    """A `Dataset` with the record of how it was derived from the caller's input."""

    dataset: Dataset
    excluded_columns: dict[str, Message]
    """The reason for each excluded column, by name."""
    n_duplicates: int | None
    notes: tuple[Message, ...]
    split_reason: Message = field(
        default_factory=lambda: Message("The rows are independent samples.")
    )
    """The reason for the split strategy."""
    raw_features: Any = None
    """The feature columns before encoding, for the rows of `dataset`."""
    classes: tuple[Label, ...] = ()
    """The original label of each class index."""
    labels: Any = None
    """The target before encoding, if it is passed to a user's estimator."""
    X_by_estimator: tuple[Any, ...] = ()
    """The input of each user's estimator. One that selects by position gets every column."""
    input_indices: Indices | None = None
    """The position in the caller's table of each row of `dataset`, if a table was passed."""
    n_input_rows: int = 0
    input_path: Path | None = None
    has_column_names: bool = True
    text_columns: tuple[str, ...] = ()
    """The numeric columns that the caller's table holds as text."""
    is_dependence_specified: bool = False
    """Whether the caller named the groups or times, as opposed to their being detected."""

    def get_input_indices(self) -> Indices:
        return (
            np.arange(self.dataset.n_samples) if self.input_indices is None else self.input_indices
        )


@dataclass(frozen=True, eq=False)
class LabeledTable:
    """A table split into features and target, with the columns that are excluded by default."""

    name: str
    features: pd.DataFrame
    """Every column except the target, for the labeled rows."""
    target: EncodedTarget
    exclusions: dict[str, ColumnExclusion]
    text_columns: tuple[str, ...] = ()

    @classmethod
    def from_frame(
        cls,
        name: str,
        features: pd.DataFrame,
        target: EncodedTarget,
        *,
        detect_exclusions: bool = True,
    ) -> LabeledTable:
        """Drop the unlabeled rows of `features`, and convert numbers that are stored as text."""
        if features.shape[1] > MAX_COLUMNS:
            raise InputError(
                "The table has {columns:n} columns, and the limit is {limit:n}.",
                columns=features.shape[1],
                limit=MAX_COLUMNS,
            )
        features, text_columns = features[target.is_labeled], []
        for column_name, column in features.select_dtypes(["str", object]).items():
            if (numbers := convert_numeric_text(column)) is not column:
                features[column_name] = numbers
                text_columns.append(column_name)
        roles = get_column_roles(features)
        exclusions = find_exclusions(features, target.y, roles) if detect_exclusions else {}
        return cls(name, features, target, exclusions, tuple(text_columns))

    def prepare(
        self,
        *,
        split_options: SplitOptions = SplitOptions(),  # noqa: B008
        keep: Collection[str] = (),
        drop: Collection[str] = (),
        sample: int | None = None,
    ) -> PreparedData:
        """Return the encoded data set, reduced to a stratified sample of `sample` rows if given.

        `keep` overrides `exclusions`, and `drop` adds to them. A series in `split_options` has one
        value per labeled row.
        """
        if sample is not None and sample < 2 * MIN_CLASS_SAMPLES:
            raise InputError(
                "{argument} must be at least {minimum:n} rows; got {value:n}.",
                argument=SAMPLE_ARGUMENT,
                minimum=2 * MIN_CLASS_SAMPLES,
                value=sample,
            )
        indices = draw_stratified_sample(self.target.y, sample or len(self.target.y))
        if len(indices) > MAX_ROWS:
            raise InputError(
                "The table has {rows:n} rows, and the limit is {limit:n}. Take a sample with "
                "{argument}.",
                rows=len(indices),
                limit=MAX_ROWS,
                argument=SAMPLE_ARGUMENT,
            )
        sampled = self.features.iloc[indices]
        exclusions = {
            name: exclusion for name, exclusion in self.exclusions.items() if name not in keep
        }
        for name, column in sampled.items():
            if not has_scalar_values(column):
                exclusions[name] = EMPTY_COLUMN_EXCLUSION
        excluded_columns, dependence = resolve_columns(
            self.features, list(sampled), self.target.y, exclusions, drop, split_options
        )
        features = sampled.drop(columns=list(excluded_columns))
        X, categorical_indices, n_infinite = encode_features(features)
        dataset = make_sampled_dataset(
            self.name, X, tuple(features), self.target, dependence, indices, categorical_indices
        )
        frame = build_prepared_frame(dataset)
        dataset = replace(dataset, source=PREPARED_FILE)
        n_duplicates = int(pd.util.hash_pandas_object(frame, index=False).duplicated().sum())
        return PreparedData(
            dataset,
            excluded_columns,
            n_duplicates,
            self._build_notes(dataset, n_duplicates if dataset.groups is None else 0, n_infinite),
            dependence.reason,
            features,
            self.target.classes,
            input_indices=np.flatnonzero(self.target.is_labeled)[indices],
            n_input_rows=len(self.target.is_labeled),
            is_dependence_specified=split_options.has_constraint,
            text_columns=self.text_columns,
        )

    def _build_notes(
        self, dataset: Dataset, n_duplicates: int, n_infinite: int
    ) -> tuple[Message, ...]:
        notes = list(self.target.notes)
        if names := [name for name in self.text_columns if name in dataset.feature_names]:
            notes.append(
                Message(
                    "Stored as text, and read as numbers: {columns}.", columns=format_values(names)
                )
            )
        if n_infinite:
            notes.append(
                Message("Infinite values, treated as missing: {count:n}.", count=n_infinite)
            )
        if dataset.n_samples < (n_labeled := len(self.target.y)):
            counts = {"rows": dataset.n_samples, "all": n_labeled}
            notes.append(Message("Using a sample of {rows:n} of the {all:n} rows.", **counts))
        if n_duplicates:
            notes.append(
                Message(
                    "Rows that repeat an earlier one: {count:n}. They are split like any other.",
                    count=n_duplicates,
                )
            )
        return tuple(notes)


def make_sampled_dataset(
    name: str,
    X: Any,
    feature_names: tuple[str, ...],
    target: EncodedTarget,
    dependence: Dependence,
    indices: Indices,
    categorical_indices: tuple[int, ...] = (),
) -> Dataset:
    """Combine `X`, which is already sampled, with `target` and `dependence` at `indices`."""
    return Dataset(
        name,
        X,
        target.y[indices],
        target.positive_index,
        target.class_names,
        feature_names,
        categorical_indices,
        dependence.get_groups(indices),
        target.is_positive_ambiguous,
        dependence.get_times(indices),
        dependence.get_group_labels(indices),
    )


def resolve_columns(
    table: pd.DataFrame | pd.Series,
    names: Sequence[str],
    y: Any,
    exclusions: Mapping[str, ColumnExclusion],
    drop: Collection[str],
    split_options: SplitOptions,
) -> tuple[dict[str, Message], Dependence]:
    """Return the reason for each excluded column by name, and the dependence between the rows."""
    reasons = dict.fromkeys(drop, Message("you left it out"))
    feature_names = [name for name in names if name not in exclusions and name not in reasons]
    dependence = find_dependence(table, y, feature_names, split_options)
    if dependence.column_name in names:
        is_time = dependence.times is not None
        reason = Message("it is the time axis") if is_time else Message("it is the group column")
        reasons[str(dependence.column_name)] = reason
    ambiguous = [
        name for name in exclusions if exclusions[name].kind == "unclear" and name not in reasons
    ]
    if ambiguous:
        raise AmbiguousInputError(
            "The whole numbers in {columns} hardly repeat, so they may be IDs to leave out or "
            "measurements to keep.",
            columns=format_values(ambiguous),
        ).ask_for("drop", ambiguous, "keep")
    reasons = {name: exclusion.reason for name, exclusion in exclusions.items()} | reasons
    if len(reasons) == len(names):
        raise InputError(
            "No column is left to learn from. Include an excluded column with {argument}, or add "
            "features to the table.",
            argument=Argument("keep", control=Message("Include columns")),
        )
    return reasons, dependence


def build_prepared_frame(dataset: Dataset) -> pd.DataFrame:
    """Return the table that a generated script reads: features, any group or time, and target."""
    arrays = {"group": dataset.groups, "time": dataset.times, "target": dataset.y}
    trailing = pd.DataFrame({name: array for name, array in arrays.items() if array is not None})
    return pd.concat([pd.DataFrame(dataset.X, columns=dataset.feature_names), trailing], axis=1)


def make_encoder(prepared: PreparedData) -> Any:
    """Return a fitted transformer that maps the feature columns to `prepared.dataset.X`.

    It selects columns by name if the caller's table had names, and otherwise by position. It
    consists of scikit-learn and pandas objects only, so that a model unpickles without the lab.
    """
    table = prepared.raw_features
    keys = list(table.columns) if prepared.has_column_names else list(range(table.shape[1]))
    converters = [_make_converter(prepared, index) for index in range(table.shape[1])]
    transformers: list[tuple[str, Any, Any]] = []
    for converter, pairs in groupby(zip(converters, keys, strict=True), key=lambda pair: pair[0]):
        selected = [key for _, key in pairs]
        selector = selected if converter == "passthrough" else selected[0]
        transformers.append((f"column{len(transformers)}", converter, selector))
    encoder = ColumnTransformer(transformers)
    return encoder.fit(table.head(1) if prepared.has_column_names else table.head(1).to_numpy())


def _make_converter(prepared: PreparedData, index: int) -> Any:
    column, encoded = prepared.raw_features.iloc[:, index], prepared.dataset.X[:, index]
    is_present = column.notna().to_numpy()
    if index in prepared.dataset.categorical_indices:
        codes = defaultdict(
            partial(float, _UNKNOWN_CATEGORY),
            zip(column[is_present], encoded[is_present].tolist(), strict=True),
        )
        functions: list[Any] = [methodcaller("map", codes, na_action="ignore")]
    elif types.is_datetime64_any_dtype(column := column.infer_objects()):
        functions = [
            pd.to_datetime,
            methodcaller("sub", column.min()),
            methodcaller("div", pd.Timedelta(seconds=1)),
        ]
    elif (
        column.name in prepared.text_columns
        or column.dtype.kind not in "biuf"
        or not isinstance(prepared.raw_features.dtypes.iloc[index], np.dtype)
        or np.isnan(encoded[is_present]).any()
    ):
        functions = [
            partial(pd.to_numeric, errors="coerce"),
            methodcaller("replace", [np.inf, -np.inf], np.nan),
        ]
    else:
        return "passthrough"
    functions = [
        partial(pd.Series, dtype=object),
        *functions,
        methodcaller("to_numpy", float, na_value=np.nan),
        methodcaller("reshape", -1, 1),
    ]
    return make_pipeline(*map(FunctionTransformer, functions))
