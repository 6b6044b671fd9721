"""Detection of columns to exclude: identifiers, target leakage, and unusable values.

Position, uniqueness and sort order do not identify an ID column: an income can be first, unique
and sorted. The test here is that densely spaced measurements contain ties, and IDs do not.
"""

import math
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from scipy.special import bdtr

from honest_tuning.data.files.table import ColumnRole
from honest_tuning.data.names import normalize_column_name
from honest_tuning.i18n import Message

MIN_CONTINUOUS_VALUES = 11
"""A column with fewer distinct numbers is treated as discrete."""
ID_NAME_PATTERN = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|(.* )?identifi(er|ant|cador|cativo|kator)|(.*\W)?идентификатор"
    r"|.*(编号|序号|編號|序號|학번)"
)
_INDEX_NAME = re.compile(r"unnamed \d+( level \d+)?|index level \d+|level 0|index|idx|row names?")
_NUMBER_WORD = r"no|nr|num|numb?er|numm?[eé]r[oa]?|número|номер|code|código|key|row"
_SERIAL_NUMBER_NAME = re.compile(
    rf".+ ({_NUMBER_WORD})|(n[uú]m[eé]ro|código|номер) (?!d[eio] ).+|.+(nummer|numero|番号|번호|号)"
)
_POSSIBLE_SERIAL_NUMBER_NAME = re.compile(rf"{_NUMBER_WORD}|rows|x|番号|번호")
_MAX_DEFAULT_CATEGORIES = 100


class IdColumnType(Enum):
    MEASUREMENT = auto()
    SAVED_INDEX = auto()
    ROW_NUMBER = auto()
    ID = auto()
    AMBIGUOUS = auto()


class ColumnExclusion(NamedTuple):
    reason: Message
    kind: Literal["leakage", "unusable", "unclear"] = "leakage"
    """A user's estimator still gets an "unusable" column. For an "unclear" one the user must pass
    `keep` or `drop`."""


EMPTY_COLUMN_EXCLUSION = ColumnExclusion(Message("it is empty, or holds lists"), "unusable")
_ID_EXCLUSIONS = {
    IdColumnType.SAVED_INDEX: ColumnExclusion(Message("it is a saved index")),
    IdColumnType.ROW_NUMBER: ColumnExclusion(Message("it numbers the rows")),
    IdColumnType.ID: ColumnExclusion(Message("it looks like an ID")),
    IdColumnType.AMBIGUOUS: ColumnExclusion(Message("it may be an ID"), "unclear"),
}


def has_scalar_values(column: pd.Series) -> bool:
    """Return whether `column` has a non-missing value, and the first one is a scalar."""
    values = column.dropna()
    return len(values) > 0 and bool(types.is_scalar(values.iloc[0]))


def is_integer_valued(values: pd.Series) -> bool:
    """Return whether `values`, which must have no missing value, are integers in any dtype."""
    if types.is_integer_dtype(values):
        return True
    with np.errstate(invalid="ignore"):  # The remainder of infinity is NaN.
        return types.is_float_dtype(values) and bool((values.to_numpy(float) % 1 == 0).all())


def find_exclusions(
    features: pd.DataFrame, y: NDArray[Any], roles: Mapping[str, ColumnRole]
) -> dict[str, ColumnExclusion]:
    """Return the columns of `features` that are excluded by default, by name."""
    n_integer_columns = sum(
        is_integer_valued(column.dropna()) for _name, column in features.items()
    )
    exclusions = {
        name: exclusion
        for name, column in features.items()
        if (exclusion := _find_exclusion(column, y, roles.get(name), n_integer_columns))
    }
    # The target was probably derived from a single separating column; several suggest an easy task.
    separating = [
        name
        for name in features
        if name not in exclusions and _separates_classes(features[name], y)
    ]
    if len(separating) == 1 and len(features.columns) > len(exclusions) + 1:
        reason = Message("one cut-off on it gives the target exactly")
        exclusions[separating[0]] = ColumnExclusion(reason)
    return exclusions


def _find_exclusion(
    column: pd.Series, y: NDArray[Any], role: ColumnRole | None, n_integer_columns: int
) -> ColumnExclusion | None:
    if not has_scalar_values(column):
        return EMPTY_COLUMN_EXCLUSION
    if role == "metadata":
        return ColumnExclusion(Message("the file marks it as no feature"))
    id_type = classify_id_column(
        column, is_index=role == "index", n_integer_columns=n_integer_columns
    )
    if id_type in _ID_EXCLUSIONS:
        return _ID_EXCLUSIONS[id_type]
    if not types.is_numeric_dtype(column) and (reason := _explain_non_categorical(column.dropna())):
        return ColumnExclusion(reason, "unusable")
    if _is_target_proxy(column, y):
        return ColumnExclusion(Message("it restates the target"))
    return None


def _explain_non_categorical(values: pd.Series) -> Message | None:
    """Return the reason that non-numeric `values` cannot be used as categories, if there is one."""
    if types.infer_dtype(values) in ("datetime64", "datetime", "date"):
        return Message("it holds dates")
    if (n_unique := values.nunique()) < MIN_CONTINUOUS_VALUES:
        return None
    # Encoding a mostly numeric column as categories would silently discard its order.
    non_numeric = values[pd.to_numeric(values, errors="coerce").isna()]
    if 0 < len(non_numeric) <= len(values) / 10:
        return Message(
            "it holds numbers, but row {row} has “{value}”",
            row=non_numeric.index[0],
            value=str(non_numeric.iloc[0])[:60],
        )
    if n_unique > min(_MAX_DEFAULT_CATEGORIES, len(values) / 2):
        return Message("it has {count:n} different texts, like an ID or free text", count=n_unique)
    return None


def _is_target_proxy(column: pd.Series, y: NDArray[Any]) -> bool:
    """Return whether `column` determines `y`.

    A class must be a function of a low-cardinality `column` or of its missing-value mask. A
    continuous target must be almost perfectly correlated with `column`.
    """
    if y.dtype.kind == "f":
        is_numeric = types.is_numeric_dtype(column) and column.nunique() > 2
        return is_numeric and bool(
            abs(column.astype(float).corr(pd.Series(y, column.index))) > 0.9999
        )
    for values in (column, column.isna()):
        codes, unique_values = pd.factorize(values, use_na_sentinel=False)
        n_unique = len(unique_values)
        if n_unique <= len(y) / 10 and len(np.unique((y.max() + 1) * codes + y)) == n_unique:
            return True
    return False


def _separates_classes(column: pd.Series, y: NDArray[Any]) -> bool:
    """Return whether one threshold on `column` separates the classes of a binary `y`."""
    if not types.is_numeric_dtype(column) or column.hasnans or y.dtype.kind == "f" or y.max() != 1:
        return False
    class_0, class_1 = column[y == 0], column[y == 1]
    return bool(class_0.max() < class_1.min() or class_1.max() < class_0.min())


def classify_id_column(
    column: pd.Series, *, is_index: bool, n_integer_columns: int
) -> IdColumnType:
    """Return whether `column` is a measurement or a type of row identifier.

    `n_integer_columns`, counted over the table, is the Bonferroni factor of the test for ties.
    """
    values, name = column.dropna(), normalize_column_name(column.name)
    if types.is_numeric_dtype(values) and not is_integer_valued(values):
        return IdColumnType.MEASUREMENT
    n_unique = values.nunique()
    if n_unique <= 2:
        return IdColumnType.MEASUREMENT
    if is_index or _INDEX_NAME.fullmatch(name):
        return IdColumnType.SAVED_INDEX
    if ID_NAME_PATTERN.fullmatch(name):
        return IdColumnType.ID
    # The factor 0.9 allows for duplicate rows.
    if not is_integer_valued(values) or n_unique < max(MIN_CONTINUOUS_VALUES, 0.9 * len(column)):
        return IdColumnType.MEASUREMENT
    sorted_values = np.sort(values.to_numpy(np.int64 if values.abs().max() < 2**62 else float))
    if sorted_values[-1] - sorted_values[0] == n_unique - 1:
        return IdColumnType.ROW_NUMBER
    if _SERIAL_NUMBER_NAME.fullmatch(name):
        return IdColumnType.ID
    return _classify_sorted_integers(sorted_values, name, n_integer_columns)


def _classify_sorted_integers(
    values: NDArray[np.int64], name: str, n_integer_columns: int
) -> IdColumnType:
    p_value = _compute_tie_p_value(values)
    steps = np.diff(values)
    is_dense = np.mean(steps <= 3) >= 0.25 or (
        _count_close_pairs(values, 1) > 0.4 * _count_close_pairs(values, 10)
    )
    if p_value * n_integer_columns < 1e-3 and is_dense:
        return IdColumnType.ID
    if _POSSIBLE_SERIAL_NUMBER_NAME.fullmatch(name) and p_value < 0.1 and is_dense:
        return IdColumnType.ID
    magnitude = math.log10(max(1, values[0]))
    if magnitude >= 8 and len(str(values[0])) == len(str(values[-1])):
        return IdColumnType.ID
    is_code_like = magnitude >= 5 and values[-1] - values[0] < 0.05 * values[0]
    is_large_and_unnamed = re.fullmatch(r"column \d+", name) and np.median(values) >= 10**6
    is_equidistant = steps.min() == steps.max()
    if p_value * n_integer_columns < 0.1 or is_code_like or is_large_and_unnamed or is_equidistant:
        return IdColumnType.AMBIGUOUS
    return IdColumnType.MEASUREMENT


def _compute_tie_p_value(sorted_values: NDArray[np.int64]) -> float:
    """Return the binomial probability that measurements have at most the observed number of ties.

    Of the pairs of measurements within distance d, about one in 2d + 1 is a tie.
    """
    n_ties = _count_close_pairs(sorted_values, 0)
    return min(
        float(bdtr(n_ties, _count_close_pairs(sorted_values, distance), 1 / (2 * distance + 1)))
        for distance in (1, 10)
    )


def _count_close_pairs(sorted_values: NDArray[np.int64], max_distance: int) -> int:
    ends = sorted_values.searchsorted(sorted_values + max_distance, "right")
    return int((ends - np.arange(len(sorted_values)) - 1).sum())
