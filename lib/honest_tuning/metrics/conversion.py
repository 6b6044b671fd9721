"""Convert other libraries' data frames to pandas, and columns of text or vectors to scores."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import narwhals as nw

from honest_tuning.data.files.columns import find_first_non_number
from honest_tuning.data.files.numbers import MISSING_MARKERS, parse_plain_numbers
from honest_tuning.errors import InputError
from honest_tuning.metrics.formulas import Booleans, Floats

_NUMBER_PATTERN = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|NaN|nan|-?Infinity|-?inf)"
_VALUES_PATTERN = rf"\[\s*(?P<values>(?:{_NUMBER_PATTERN}(?:[,\s]+{_NUMBER_PATTERN})*)?)\s*\]"
_INDICES_PATTERN = r"\[(?P<indices>(?:\d{1,9}(?:,\s*\d{1,9})*)?)\]"
_DENSE_VECTOR_PATTERN = rf"^{_VALUES_PATTERN}$"
_SPARSE_VECTOR_PATTERN = rf"^\((?P<size>\d{{1,9}}),\s*{_INDICES_PATTERN},\s*{_VALUES_PATTERN}\)$"


def convert_to_pandas(data: Any) -> Any:
    """Return an eager frame or series that narwhals supports as pandas, and other `data` as is."""
    if data is None or isinstance(data, pd.DataFrame | pd.Series | np.ndarray | str):
        return data
    wrapped = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame):
        columns = {column.name: _convert_series(column) for column in wrapped.iter_columns()}
        return pd.DataFrame(columns, copy=False)
    return _convert_series(wrapped) if isinstance(wrapped, nw.Series) else data


def _convert_series(series: nw.Series[Any]) -> pd.Series:
    # `to_pandas` would turn each list or struct into a Python object, and its integers into floats.
    if series.dtype.is_nested():
        return pd.Series(pd.arrays.ArrowExtensionArray(series.to_arrow()), name=series.name)
    return series.to_pandas()


def is_vector_like(value: object) -> bool:
    if isinstance(value, str):
        pattern = r"\[\s*(?:[-+.\d\]]|nan|inf|True|False).*(?<=\])$|\(\d+,\s*\["
        return bool(re.match(pattern, value))
    return hasattr(value, "__len__") and not isinstance(value, bytes)


def is_vector_column(column: pd.Series) -> bool:
    """Return whether the first non-missing value of `column` is a vector."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    is_present = column.notna().to_numpy()
    return bool(is_present.any()) and is_vector_like(column.iloc[is_present.argmax()])


def has_spark_format(vectors: pd.Series) -> bool:
    """Return whether `vectors` are Spark objects, structs, or text with no space after a comma."""
    first_vector = vectors.dropna().iloc[0]
    if isinstance(first_vector, str):
        return bool(re.search(r",\S", first_vector))
    return isinstance(first_vector, dict) or hasattr(first_vector, "toArray")


def squeeze_vectors(column: pd.Series) -> pd.Series:
    """Return `column` with vectors of length 1, such as Keras outputs, replaced by scalars."""
    if not is_vector_column(column):
        return column
    first_vector = column.iloc[column.notna().to_numpy().argmax()]
    if isinstance(first_vector, str):
        if not re.fullmatch(r"\[\s*[^\s,\]]+\s*\]", first_vector):
            return column
        return column.str.replace(r"^\[\s*([^\s,]+)\s*\]$", r"\1", regex=True)
    if isinstance(first_vector, dict) or np.shape(first_vector) != (1,):
        return column
    values = [value[0] if np.shape(value) == (1,) else value for value in column]
    return pd.Series(values, column.index, name=column.name)


def parse_scores(column: pd.Series, element_index: int) -> Floats:
    """Return `column` as floats, with NaN for missing values. `element_index` indexes vectors."""
    if pd.api.types.is_numeric_dtype(column):
        scores: Floats = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return scores
    if is_vector_column(column):
        return _parse_vector_scores(column, element_index)
    stripped = column.astype("str").str.strip()
    text = _convert_to_arrow(stripped.mask(stripped.isin(MISSING_MARKERS)))
    numbers = parse_plain_numbers(text)
    if numbers is None:
        raise _make_invalid_score_error(column, find_first_non_number(text))
    return np.asarray(numbers.to_numpy(), dtype=np.float64)


def _parse_vector_scores(column: pd.Series, element_index: int) -> Floats:
    if column.dtype == object:
        # Spark's `toPandas` returns pyspark vector objects, which Arrow cannot convert.
        column = column.map(lambda value: value.toArray() if hasattr(value, "toArray") else value)
    try:
        vectors = _convert_to_arrow(column).combine_chunks()
        scores, is_invalid = _extract_element(vectors, element_index)
    except pa.ArrowException as error:
        raise InputError(
            "“{column}” holds neither numbers nor pairs of probabilities. Correct its values, or "
            "choose another column.",
            column=column.name,
        ) from error
    if is_invalid.any():
        raise _make_invalid_score_error(column, int(is_invalid.argmax()))
    return scores


def _convert_to_arrow(column: pd.Series) -> pa.ChunkedArray:
    return pa.table({"values": column}).column(0)


def _make_invalid_score_error(column: pd.Series, position: int) -> InputError:
    return InputError(
        "Row {row} of “{column}” holds “{value}”, which is neither a number nor a pair of "
        "probabilities. Correct the value, or choose another column.",
        row=column.index[position],
        column=column.name,
        value=str(column.iloc[position])[:80],
    )


def _extract_element(vectors: pa.Array, element_index: int) -> tuple[Floats, Booleans]:
    """Return one element per vector (NaN for a null), and a mask of the vectors not of size 2."""
    if pa.types.is_struct(vectors.type):
        fields = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    elif pa.types.is_nested(vectors.type):
        fields = {"values": vectors}
    else:
        fields = _parse_vector_text(vectors)
    values = fields.get("values", pa.nulls(len(vectors), pa.list_(pa.float64())))
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    row_indices = np.repeat(np.arange(len(vectors)), lengths)
    positions = np.arange(len(row_indices)) - (lengths.cumsum() - lengths)[row_indices]
    sizes = lengths
    scores = np.full(len(vectors), np.nan)
    if "indices" in fields and "size" in fields and fields["indices"].null_count < len(vectors):
        is_sparse = fields["indices"].is_valid().to_numpy(zero_copy_only=False)
        is_aligned = pc.list_value_length(fields["indices"]).fill_null(0).to_numpy() == lengths
        sizes = np.where(is_sparse, fields["size"].fill_null(0).to_numpy() * is_aligned, lengths)
        scores[is_sparse] = 0
        indices = fields["indices"].filter(is_aligned).flatten()
        positions[(is_sparse & is_aligned)[row_indices]] = indices.to_numpy(zero_copy_only=False)
    is_selected = positions == element_index
    flat_values = values.flatten().cast(pa.float64()).to_numpy(zero_copy_only=False)
    scores[row_indices[is_selected]] = flat_values[is_selected]
    return scores, (sizes != 2) & vectors.is_valid().to_numpy(zero_copy_only=False)


def _parse_vector_text(text: pa.Array) -> dict[str, pa.Array]:
    """Return Spark's struct fields for `[0.25,0.75]` or `(2,[1],[1.0])`; nulls for other text."""
    (dense_values,) = pc.extract_regex(text, _DENSE_VECTOR_PATTERN).flatten()
    size, indices, sparse_values = pc.extract_regex(text, _SPARSE_VECTOR_PATTERN).flatten()
    return {
        "size": size.cast(pa.int64()),
        "indices": _parse_number_lists(indices, pa.int64()),
        "values": _parse_number_lists(pc.coalesce(dense_values, sparse_values), pa.float64()),
    }


def _parse_number_lists(text: pa.Array, number_type: pa.DataType) -> pa.Array:
    tokens = pc.ascii_split_whitespace(pc.replace_substring(text, ",", " "))
    # Splitting "" returns [""], which cannot be cast to numbers.
    tokens = pc.if_else(pc.equal(text, ""), pa.scalar([], tokens.type), tokens)
    return tokens.cast(pa.list_(number_type))
