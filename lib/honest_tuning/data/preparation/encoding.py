"""Conversion of columns to numbers. No statistic is learned that could leak between samples."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from honest_tuning.data.dataset import Indices
from honest_tuning.data.files.numbers import MISSING_MARKERS, parse_plain_numbers
from honest_tuning.data.labels import DIGIT_CODE_PATTERN
from honest_tuning.data.preparation.exclusion import MIN_CONTINUOUS_VALUES, has_scalar_values
from honest_tuning.errors import Argument, InputError
from honest_tuning.i18n import Message

MAX_CATEGORIES = 1_000
MAX_ENCODED_CELLS = 100_000_000
SAMPLE_ARGUMENT = Argument("sample", control=Message("Rows to use"))
_DROP_ARGUMENT = Argument("drop", control=Message("Exclude columns"))
_MAX_MAGNITUDE = np.finfo(np.float32).max  # scikit-learn's trees convert `X` to float32.


class EncodedFeatures(NamedTuple):
    X: NDArray[np.float64]
    categorical_indices: tuple[int, ...]
    n_infinite: int
    """The number of values that overflow float32 and were replaced by NaN."""


def convert_numeric_text(column: pd.Series) -> pd.Series:
    """Return `column` as numbers if it holds measurements as text, otherwise `column` itself.

    Codes are not converted: columns with few distinct values, leading zeros or unique integers.
    """
    if types.infer_dtype(column) != "string" or column.nunique() < MIN_CONTINUOUS_VALUES:
        return column
    text = column.str.strip()
    text = text.mask(text.isin(MISSING_MARKERS))
    numbers = parse_plain_numbers(pa.chunked_array([pa.array(text, pa.string(), from_pandas=True)]))
    if numbers is None or text.str.fullmatch(DIGIT_CODE_PATTERN).any():
        return column
    if pa.types.is_integer(numbers.type) and text.nunique() > 0.9 * len(text):
        return column
    return pd.Series(numbers.to_numpy(), column.index, name=column.name)


def encode_features(features: pd.DataFrame) -> EncodedFeatures:
    """Return `features` as floats: categories as ordinal codes, and datetimes as seconds."""
    X = np.empty(features.shape)
    category_counts = {}
    for index, (name, column) in enumerate(features.items()):
        column = column.infer_objects()
        if types.is_datetime64_any_dtype(column):
            column = (column - column.min()).dt.total_seconds()
        if types.is_numeric_dtype(column):
            X[:, index] = column.to_numpy(dtype=float, na_value=np.nan)
            continue
        X[:, index] = _encode_categories(column)
        category_counts[index] = int(np.nanmax(X[:, index])) + 1
        if category_counts[index] > MAX_CATEGORIES:
            raise InputError(
                "“{column}” has {count:n} categories, and the limit is {limit:n}.",
                column=name,
                count=category_counts[index],
                limit=MAX_CATEGORIES,
            )
    n_one_hot_features = X.shape[1] + sum(category_counts.values()) - len(category_counts)
    if len(X) * n_one_hot_features > MAX_ENCODED_CELLS:
        raise InputError(
            "With one column for each category the table has {count:n} cells, and the limit is "
            "{limit:n}. Take a sample with {sample}, or exclude columns that have many categories "
            "with {drop}.",
            count=len(X) * n_one_hot_features,
            limit=MAX_ENCODED_CELLS,
            sample=SAMPLE_ARGUMENT,
            drop=_DROP_ARGUMENT,
        )
    is_infinite = np.abs(X) > _MAX_MAGNITUDE
    X[is_infinite] = np.nan
    return EncodedFeatures(X, tuple(category_counts), int(is_infinite.sum()))


def _encode_categories(column: pd.Series) -> NDArray[np.float64]:
    """Return ordinal codes in scikit-learn's sort order, with NaN for missing values.

    Spellings that differ only in case or padding get the code of the most frequent one.
    """
    codes, values = pd.factorize(column)
    if not types.is_numeric_dtype(values):
        spellings = pd.Series(values.astype(str))
        by_frequency = spellings.iloc[np.argsort(-np.bincount(codes[codes >= 0]), stable=True)]
        keys = by_frequency.str.normalize("NFKC").str.strip().str.casefold()
        values = by_frequency.groupby(keys).transform("first").sort_index()
    ranks: NDArray[np.float64] = np.append(pd.factorize(values, sort=True)[0], np.nan)[codes]
    return ranks


def encode_groups(column: pd.Series) -> Indices:
    """Return the group index of each row. A row with a missing value forms its own group."""
    if not has_scalar_values(column):
        raise InputError(
            "The group column “{column}” is empty, or holds lists.", column=column.name
        )
    codes = _encode_categories(column)
    is_missing = np.isnan(codes)
    codes[is_missing] = np.nanmax(codes) + 1 + np.arange(is_missing.sum())
    return codes.astype(np.intp)


def parse_times(column: pd.Series) -> NDArray[np.float64] | None:
    """Return numbers unchanged, dates as days since the earliest, and `None` for other values."""
    if not has_scalar_values(column):
        return None
    if types.is_numeric_dtype(column):
        numbers: NDArray[np.float64] = column.to_numpy(float, na_value=np.nan)
        return numbers
    values, candidates = column.dropna(), []
    if not isinstance(first_value := values.iloc[0], str):
        formats: list[str | None] = [None]
    elif len(first_value) > 40 or not re.search(r"\d", first_value):
        return None
    else:
        with warnings.catch_warnings(action="ignore"):
            guesses = dict.fromkeys(
                guess_datetime_format(first_value, dayfirst=dayfirst) for dayfirst in (False, True)
            )
        formats = [guess for guess in guesses if guess and "%Y-%d" not in guess]
        formats = formats or ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y"]
    for date_format in formats:
        dates = pd.to_datetime(column.astype(object), format=date_format, errors="coerce", utc=True)
        if dates.count() >= 0.98 * len(values):
            candidates.append(((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(float))
    # 01/02 is ambiguous. The wrong day/month order gives larger steps between consecutive rows.
    return min(candidates, key=lambda days: np.nansum(np.abs(np.diff(days))), default=None)
