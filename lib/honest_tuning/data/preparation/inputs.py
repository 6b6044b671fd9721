"""Validation and preparation of the data arguments of `study` and `evaluate`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
lazy import narwhals as nw

from honest_tuning.data.dataset import (
    draw_stratified_sample,
    is_non_pandas_frame,
    take_columns,
    take_rows,
)
from honest_tuning.data.files import read_table
from honest_tuning.data.files.table import get_column_roles
from honest_tuning.data.labels import format_values
from honest_tuning.data.names import require_training_table, resolve_column_name
from honest_tuning.data.preparation.dependence import ROW_ORDER, SplitOptions
from honest_tuning.data.preparation.exclusion import find_exclusions
from honest_tuning.data.preparation.table import (
    LabeledTable,
    PreparedData,
    make_sampled_dataset,
    resolve_columns,
)
from honest_tuning.data.preparation.target import EncodedTarget, find_target_candidates
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import Message


def prepare_inputs(
    X: Any,
    y: Any,
    make_target: Callable[[pd.Series, Sequence[object]], EncodedTarget],
    *,
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    sample: int | None = None,
    estimators: Sequence[Any] = (),
) -> PreparedData:
    """Prepare `X` and `y`: encoded for the named models, or unconverted for `estimators`.

    `make_target` encodes the target column, given the values of `positive`.
    """
    notes: tuple[Message, ...] = ()
    input_path = narwhals_frame = None
    if isinstance(X, str | PathLike):
        input_path = Path(X).absolute()
        file = read_table(X)
        X, notes = file.frame, file.notes
        require_training_table(X)
    elif is_non_pandas_frame(X):
        narwhals_frame = nw.from_native(X).lazy().collect()
        X = narwhals_frame.to_pandas()
    is_frame = isinstance(X, pd.DataFrame)
    if y is None:
        candidates = find_target_candidates(X, include_numeric=True) if is_frame else []
        raise AmbiguousInputError(
            "Which column should be predicted? Candidates: {columns}.",
            columns=format_values(candidates),
        ).ask_for("y")
    if not is_frame and not sparse.issparse(X):
        X = np.asarray(X)
    X, labels = _extract_column(X, y, "y")
    if isinstance(time, str) and time == ROW_ORDER and time not in getattr(X, "columns", ()):
        time = pd.Series(np.arange(X.shape[0]), name=ROW_ORDER)
    X, groups = (X, None) if groups is None else _extract_column(X, groups, "groups")
    X, time = (X, None) if time is None else _extract_column(X, time, "time")
    target = make_target(labels, [] if positive is None else np.atleast_1d(positive).tolist())
    split_options = SplitOptions(
        None if groups is None else groups[target.is_labeled],
        None if time is None else time[target.is_labeled],
        independent,
    )
    names = _get_feature_names(X)
    keep, drop = _resolve_names(names, keep, "keep"), _resolve_names(names, drop, "drop")

    is_table = X.ndim == 2 and not sparse.issparse(X)
    table = (X if is_frame else pd.DataFrame(X)).set_axis(names, axis=1) if is_table else None
    if not estimators:
        if table is None:
            raise _make_non_tabular_error(X)
        labeled_table = LabeledTable.from_frame("", table, target, detect_exclusions=is_frame)
        prepared = labeled_table.prepare(
            split_options=split_options, keep=keep, drop=drop, sample=sample
        )
        has_column_names = is_frame and all(isinstance(name, str) for name in X.columns)
        return replace(
            prepared,
            notes=notes + prepared.notes,
            input_path=input_path,
            has_column_names=has_column_names,
        )

    labeled_rows = (_compute_row_keys(X) if table is None else table)[target.is_labeled]
    exclusions = find_exclusions(labeled_rows, target.y, get_column_roles(X)) if is_frame else {}
    # Text and date columns are not excluded, because the user's pipeline may transform them.
    exclusions = {
        name: exclusion
        for name, exclusion in exclusions.items()
        if exclusion.kind != "unusable" and name not in keep
    }
    reasons, dependence = resolve_columns(
        labeled_rows, names, target.y, exclusions, drop, split_options
    )
    if not is_frame and dependence.column_name in reasons.keys() - drop:
        del reasons[str(dependence.column_name)]  # An array keeps its group or time column.
    reasons = {name: reason for name, reason in reasons.items() if name in drop or name not in keep}
    if drop and X.ndim != 2:
        raise _make_non_tabular_error(X)

    indices = draw_stratified_sample(target.y, sample or len(target.y))
    input_indices = np.flatnonzero(target.is_labeled)[indices]
    if narwhals_frame is not None:
        X_native = narwhals_frame[list(X.columns)].to_native()
    else:
        X_native = X.tocsr() if sparse.issparse(X) else X
    X_native = take_rows(X_native, input_indices)

    def remove_columns(removed: Collection[str]) -> Any:
        kept = [index for index, name in enumerate(names) if name not in removed]
        return take_columns(X_native, kept) if removed else X_native

    features = remove_columns(reasons)
    detected = {name: reason for name, reason in reasons.items() if name not in drop}
    undropped = X.loc[:, [name not in drop for name in names]] if detected else None
    X_by_estimator = tuple(
        features
        if not detected or _can_remove_columns(estimator, undropped, detected)
        else remove_columns(drop)
        for estimator in estimators
    )
    feature_names = tuple(name for name in names if name not in reasons)
    dataset = make_sampled_dataset(
        "", X_by_estimator[0], feature_names, target, dependence, indices
    )
    labels = labels.iloc[input_indices].infer_objects()
    if not target.class_names and not pd.api.types.is_numeric_dtype(labels):
        labels = pd.Series(dataset.y)  # The regression target was stored as text.
    return PreparedData(
        dataset,
        reasons,
        None,
        notes + target.notes,
        dependence.reason,
        labels=labels,
        X_by_estimator=X_by_estimator,
        input_indices=input_indices,
        n_input_rows=len(target.is_labeled),
        input_path=input_path,
        is_dependence_specified=split_options.has_constraint,
    )


def _make_non_tabular_error(X: Any) -> InputError:
    return InputError(
        "X must be a dense table with one row per sample; got {type} with shape {shape}.",
        type=type(X).__name__,
        shape=X.shape,
    )


def _compute_row_keys(X: Any) -> pd.Series:
    """Return a string per sample that is equal for equal texts, images or sparse rows."""
    if sparse.issparse(X):
        X = X.tocsr().sorted_indices() @ np.random.default_rng(0).random(X.shape[1])
    return pd.Series([str(row) if X.ndim == 1 else str(hash(row.tobytes())) for row in X])


def _extract_column(X: Any, column: Any, argument: str) -> tuple[Any, pd.Series]:
    """Return `X` without `column`, and the values of `column`, which is a name or an array-like."""
    if isinstance(column, str) and isinstance(X, pd.DataFrame):
        names = [str(name) for name in X.columns]
        if column in X.index.names and column not in names:
            return X, pd.Series(X.index.get_level_values(column), X.index)
        name = X.columns[names.index(resolve_column_name(names, column, argument))]
        return X.drop(columns=name), X[name]
    values = np.asarray(column).squeeze()
    if values.shape != X.shape[:1]:
        raise InputError(
            "{name} must have one value for each of the {rows:n} rows of X; got shape {shape}.",
            name=argument,
            rows=X.shape[0],
            shape=values.shape,
        )
    return X, pd.Series(values, name=getattr(column, "name", None) or argument)


def _get_feature_names(X: Any) -> list[str]:
    default_names = (f"x{index}" for index in range(int(np.prod(X.shape[1:]))))
    names = [str(name) for name in getattr(X, "columns", default_names)]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            "The column names of X must be unique; got duplicates: {columns}.",
            columns=format_values(duplicates),
        )
    return names


def _resolve_names(names: list[str], requested: Collection[str], argument: str) -> list[str]:
    requested = [requested] if isinstance(requested, str) else requested
    return [resolve_column_name(names, str(name), argument) for name in requested]


class _ColumnUsage(NamedTuple):
    """The columns that a user's estimator reads."""

    used_columns: set[str]
    needs_all_columns: bool
    """Whether a selector is positional, or names a column that is to be excluded."""


def _can_remove_columns(
    estimator: Any, table: pd.DataFrame, excluded: Mapping[str, Message]
) -> bool:
    """Return whether `estimator` selects the same columns from `table` without `excluded`.

    If not, it must get the whole table, and `AmbiguousInputError` is raised if it would then read
    one of `excluded`.
    """
    usage = _find_column_usage(estimator, table, set(excluded))
    if usage.needs_all_columns and (
        conflicts := [name for name in excluded if name in usage.used_columns]
    ):
        raise AmbiguousInputError(
            "Your pipeline uses “{column}”, although {reason}, so either keep it on purpose, or "
            "drop it and take it out of the pipeline.",
            column=conflicts[0],
            reason=excluded[conflicts[0]],
        ).ask_for("keep", conflicts[:1], "drop")
    return not usage.needs_all_columns


def _find_column_usage(estimator: Any, table: pd.DataFrame, excluded: set[str]) -> _ColumnUsage:
    all_columns = set(map(str, table.columns))
    if isinstance(estimator, ColumnTransformer):
        return _find_transformer_usage(estimator, table, excluded)
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        usage = (
            _find_column_usage(steps[0], table, excluded)
            if steps
            else _ColumnUsage(all_columns, False)
        )
        # After a step that keeps every column, positions still refer to the original table.
        for step in steps if usage.used_columns == all_columns else ():
            if isinstance(step, ColumnTransformer):
                return _ColumnUsage(
                    all_columns, _find_column_usage(step, table, excluded).needs_all_columns
                )
        return usage
    usages = [
        _find_column_usage(child, table, excluded) for child in _iter_sub_estimators(estimator)
    ]
    used_columns = (
        set[str]().union(*(usage.used_columns for usage in usages)) if usages else all_columns
    )
    return _ColumnUsage(used_columns, any(usage.needs_all_columns for usage in usages))


def _iter_sub_estimators(estimator: Any) -> Iterator[Any]:
    """Yield the estimators to which a meta-estimator passes its input."""
    if getattr(estimator, "estimator", None) is not None:
        yield estimator.estimator
    if getattr(estimator, "regressor", None) is not None:
        yield estimator.regressor
    for name in ("estimators", "transformer_list"):
        yield from (child for _, child in getattr(estimator, name, ()) if child != "drop")


def _find_transformer_usage(
    transformer: Any, table: pd.DataFrame, excluded: set[str]
) -> _ColumnUsage:
    positions = pd.Series(range(table.shape[1]), index=table.columns)
    all_columns = set(map(str, table.columns))
    used_columns, remainder, needs_all_columns = set[str](), set(all_columns), False
    for _name, step, selector in transformer.transformers:
        key = selector(table) if callable(selector) else selector
        values = [key.start, key.stop] if isinstance(key, slice) else np.ravel(key)
        is_positional = not any(isinstance(value, str) for value in values)
        try:
            indexer = positions.iloc if is_positional else positions.loc
            selected = set(map(str, indexer[key if isinstance(key, slice) else list(values)].index))
        except ValueError, LookupError:  # The selector is for the table without `excluded`.
            return _ColumnUsage(all_columns, False)
        if not callable(selector):
            needs_all_columns |= bool(selected if is_positional else selected & excluded)
        used_columns |= set() if step == "drop" else selected
        remainder -= selected
    return _ColumnUsage(
        used_columns if transformer.remainder == "drop" else used_columns | remainder,
        needs_all_columns,
    )
