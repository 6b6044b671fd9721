"""Weka's ARFF, which OpenML also serves: typed attributes, then dense or sparse rows."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from honest_tuning.data.files.table import Limits, RawTable
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

ARFF_START = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s](?:[^,\t]*[^,\s])?")
_SPARSE_VALUE = re.compile(rf"(?<![^\s,])(\d{{1,9}})\s++({_QUOTED}|[^,\s]++)")
_QUOTED_TOKEN = rf"(?<![^\s,{{])(?:{_QUOTED})"
"""A quotation mark inside a value, as in O'Brien, does not start a string."""
_NOMINAL_VALUES = re.compile(rf"\{{((?:{_QUOTED_TOKEN}|[^}}])*+)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED_TOKEN}|[^%])*+")
_BEFORE_SPACED_COMMENT = re.compile(rf"(?:{_QUOTED_TOKEN}|[^%]|(?<=\S)%)*+")
"""For files that declare unquoted nominal values such as 10%, which the format forbids."""
_INSTANCE_WEIGHT = re.compile(r"(?<=.)\{\s*+([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s*+\}$")
_NUMERIC_TYPES = ("numeric", "real", "integer")


@dataclass(frozen=True)
class _ArffAttribute:
    name: str
    is_numeric: bool
    default: str
    """The value of the attribute where a sparse row omits it."""
    has_unquoted_percent: bool

    @classmethod
    def from_declaration(cls, name: str, declared_type: str) -> _ArffAttribute:
        if declared_type.lower().startswith("relational"):
            raise InputError(
                "“{column}” holds tables within the table.", column=_unquote_value(name)
            )
        nominal = _NOMINAL_VALUES.match(declared_type)
        values = _VALUE.findall(nominal[1]) if nominal else []
        is_numeric = declared_type.lower().startswith(_NUMERIC_TYPES)
        return cls(
            _unquote_value(name),
            is_numeric,
            values[0] if values else "0" if is_numeric else "?",
            any("%" in value and not value.startswith(("'", '"')) for value in values),
        )


def read_arff(text: str, limits: Limits) -> RawTable:
    stripped = enumerate(map(str.strip, re.split("\r\n?|\n", text)), start=1)
    lines = ((row, line) for row, line in stripped if line and not line.startswith("%"))
    attributes = []
    for _row, line in lines:
        if line.lower().startswith("@data"):
            break
        if declaration := _ATTRIBUTE.match(line):
            attributes.append(_ArffAttribute.from_declaration(*declaration.groups()))
    data_lines = dict(lines)
    if not data_lines or not attributes:
        raise InputError("The file has no rows of data.")
    limits.check_shape(len(data_lines), len(attributes))
    has_unquoted_percent = any(attribute.has_unquoted_percent for attribute in attributes)
    before_comment = _BEFORE_SPACED_COMMENT if has_unquoted_percent else _BEFORE_COMMENT
    grid, weighted_row_count = [], 0
    for row, line in data_lines.items():
        instance, weight = _split_instance(line, before_comment)
        grid.append(_parse_instance(instance, row, attributes))
        weighted_row_count += weight != 1
    columns = [
        pa.array([None if value == "?" else _unquote_value(value) for value in values], pa.string())
        for values in zip(*grid, strict=True)
    ]
    weight_note = Message(
        "ARFF instance weights are ignored, so every row counts once. Rows with a weight other "
        "than 1: {count:n}.",
        count=weighted_row_count,
    )
    return RawTable(
        pa.table(columns, names=[attribute.name for attribute in attributes]),
        np.array(list(data_lines)),
        notes=(weight_note,) if weighted_row_count else (),
        separator=",",
        typed_indices=frozenset(
            index for index, attribute in enumerate(attributes) if not attribute.is_numeric
        ),
    )


def _split_instance(line: str, before_comment: re.Pattern[str]) -> tuple[str, float]:
    """Return the values of `line` as text, and its instance weight. A comment is discarded."""
    if "%" in line and (content := before_comment.match(line)):
        line = content[0].rstrip()
    if line.endswith("}") and (weight := _INSTANCE_WEIGHT.search(line)):
        return line[: weight.start()].rstrip(", \t"), float(weight[1])
    return line, 1


def _parse_instance(line: str, row: int, attributes: list[_ArffAttribute]) -> list[str]:
    if line.startswith("{"):
        sparse_values = {
            int(index): value for index, value in _SPARSE_VALUE.findall(line.strip("{}"))
        }
        defaults = {index: attribute.default for index, attribute in enumerate(attributes)}
        values = list((defaults | sparse_values).values())
    else:
        values = _VALUE.findall(line)
    if len(values) != len(attributes):
        raise InputError(
            "Row {row:n} has {found:n} values, but the file declares {expected:n} attributes.",
            row=row,
            found=len(values),
            expected=len(attributes),
        )
    return values


def _unquote_value(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if value.startswith(("'", '"')) else value
