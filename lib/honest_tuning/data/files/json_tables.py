"""JSON Lines, with one object per row, and the single documents that pandas' `to_json` writes."""

import io
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from honest_tuning.data.files.table import ColumnRole, Limits, RawTable
from honest_tuning.errors import InputError

JSON_START = re.compile(r'\s*+((//|#|```).*+\n\s*+)?((\[\s*+)?\{\s*+"|\[\s*+\[.*\]\s*+\]\s*+\Z)')
_NEXT_OBJECT = re.compile(r"\}[ \t]*+[\r\n]\s*+\{")
_KEY = re.compile(r'"([^"\n]*+)"\s*+:')
_NON_DELIMITER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_BLOCK_SIZE = 2**24


def read_json(text: str, limits: Limits) -> RawTable:
    limits.check_nesting(_compute_nesting_depth(text))
    # Within a single document, adjacent objects are separated by a comma.
    if _NEXT_OBJECT.search(text):
        return _read_json_lines(text, limits)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("The JSON file cannot be read: {reason}", reason=str(error)) from error
    columns, index_names = _extract_columns(document, limits)
    roles: dict[int, ColumnRole] = {
        index: "index" for index, name in enumerate(columns) if name in index_names
    }
    return RawTable.from_typed_columns(
        pa.table(dict(map(_convert_to_arrow, columns.items()))), roles
    )


def _compute_nesting_depth(text: str) -> int:
    """Return the maximum depth by counting brackets: deep values overflow Arrow's parser stack."""
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    delimiters = np.frombuffer(
        unescaped.translate(None, _NON_DELIMITER_BYTES).replace(b'""', b""), np.uint8
    )
    steps = np.zeros(256, np.int8)
    steps[list(b"[{")], steps[list(b"]}")] = 1, -1
    is_in_string = np.logical_xor.accumulate(delimiters == ord('"'))
    return int(steps[delimiters[~is_in_string]].cumsum(dtype=np.int32).max(initial=0))


def _extract_columns(document: Any, limits: Limits) -> tuple[dict[str, list[Any]], list[Any]]:
    """Return the columns of a `document` in any pandas `orient`, and the index columns' names."""
    match document:
        case {"schema": {"fields": _} as schema, "data": list(rows)}:
            index = schema.get("primaryKey")
            return _transpose_records(rows, limits), index if isinstance(index, list) else []
        case {"columns": list(names), "data": list(rows)} if _are_instances(rows, list):
            records = [dict(zip(map(str, names), row, strict=False)) for row in rows]
            return _transpose_records(records, limits), []
        case {"nbformat": _}:
            raise InputError("The file is a notebook, not a table. Save the table in it as CSV.")
        case dict() if _are_instances(document.values(), list):
            if len({len(values) for values in document.values()}) == 1:
                limits.check_shape(0, len(document))
                return document, []
        case dict() if _are_instances(document.values(), dict):
            inner_keys = dict.fromkeys(key for values in document.values() for key in values)
            if _has_integer_keys(document) and not _has_integer_keys(inner_keys):
                return _transpose_records(list(document.values()), limits), []
            limits.check_shape(len(inner_keys), len(document))
            return {name: [*map(values.get, inner_keys)] for name, values in document.items()}, []
        case dict() if not any(isinstance(value, list) for value in document.values()):
            return _transpose_records([document], limits), []
        case list() if _are_instances(document, list):
            return _transpose_records([dict(enumerate(row)) for row in document], limits), []
        case list():
            return _transpose_records(document, limits), []
    raise _make_no_table_error()


def _transpose_records(rows: list[Any], limits: Limits) -> dict[str, list[Any]]:
    if not _are_instances(rows, dict):
        raise _make_no_table_error()
    keys = dict.fromkeys(key for row in rows for key in row)
    limits.check_shape(len(rows), len(keys))
    return {str(key): [row.get(key) for row in rows] for key in keys}


def _are_instances(values: Any, expected_type: type) -> bool:
    return all(isinstance(value, expected_type) for value in values)


def _has_integer_keys(keys: dict[str, Any]) -> bool:
    return all(key.isdigit() for key in keys)


def _make_no_table_error() -> InputError:
    return InputError("The JSON file holds no table. Save one with pandas' to_json, or as CSV.")


def _convert_to_arrow(column: tuple[str, list[Any]]) -> tuple[str, pa.Array]:
    """Return the name and the Arrow array of a (name, values) pair.

    Values of mixed types become strings. So do objects other than Spark vectors, because Arrow
    would give every row the union of their fields.
    """
    name, values = column[0].encode(errors="replace").decode(), column[1]
    is_vector = (isinstance(value, dict) and "values" in value for value in values)
    try:
        if any(is_vector) or not any(isinstance(value, dict) for value in values):
            return name, pa.array(values)
    except pa.ArrowException, OverflowError, UnicodeError:
        pass
    texts = (None if value is None else str(value).encode(errors="replace") for value in values)
    return name, pa.array(texts, pa.string())


def _read_json_lines(text: str, limits: Limits) -> RawTable:
    # Every distinct key becomes a column of full length, however few rows have it.
    limits.check_shape(text.count("\n"), len({key[1] for key in _KEY.finditer(text)}))
    # One thread stops at the first broken line, beyond which the measured depth may be wrong.
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=_BLOCK_SIZE)
    try:
        return RawTable.from_typed_columns(
            pyarrow.json.read_json(pa.BufferReader(text.encode()), options)
        )
    except pa.ArrowException as error:
        raise _make_json_lines_error(text, error) from error


def _make_json_lines_error(text: str, error: Exception) -> InputError:
    """Return an error that names the first invalid row. Arrow's row numbers are per block."""
    column_types: dict[str, type] = {}
    for row, line in enumerate(io.StringIO(text, newline=None), start=1):
        try:
            record = json.loads(line, parse_int=float) if line.strip() else {}
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            return InputError("Row {row:n} is not one complete JSON object.", row=row)
        for column, value in record.items():
            if value is not None and column_types.setdefault(column, type(value)) is not type(
                value
            ):
                return InputError(
                    "In row {row:n}, “{column}” holds another kind of value than in the rows "
                    "above. Write a missing value as null.",
                    row=row,
                    column=column,
                )
    return InputError("The JSON Lines file cannot be read: {reason}", reason=str(error))
