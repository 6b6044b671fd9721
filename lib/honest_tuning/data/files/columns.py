"""Conversion of a `RawTable` to a data frame, with unique column names and inferred types."""

import re
import statistics
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from honest_tuning.data.files import numbers
from honest_tuning.data.files.table import ColumnRole, RawTable, set_column_roles
from honest_tuning.data.labels import format_values, get_label_polarity
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

_SAMPLE_SIZE = 200
_LONG_INTEGER = r"^[-+]?[0-9]{19,40}$"
_LETTER_CODE = re.compile("[A-Z]{2,5}")


def build_frame(raw_table: RawTable) -> tuple[pd.DataFrame, list[Message]]:
    """Return the data frame, and notes on renamed columns and on how values were parsed."""
    headers = raw_table.columns.column_names
    names, notes = _make_unique_names(headers)
    columns = dict(zip(names, map(_normalize_type, raw_table.columns.columns), strict=True))
    text_columns = {
        name: _TextColumn.from_strings(name, column)
        for index, (name, column) in enumerate(columns.items())
        if index not in raw_table.typed_indices and pa.types.is_string(column.type)
    }
    column_marks = {text.decimal_marks for text in text_columns.values()}
    file_marks = "".join(sorted(column_marks & {".", ","}))
    has_decimal_comma = False
    for name, text in text_columns.items():
        if not text.decimal_marks:
            columns[name] = pc.utf8_normalize(text.normalize_numbers(file_marks, raw_table), "NFC")
            notes += text.notes or text.build_non_numeric_notes(raw_table)
            continue
        mark = text.infer_decimal_mark(file_marks, raw_table)
        columns[name] = text.parse_numbers(mark)
        has_decimal_comma |= mark == ","
        notes += text.build_parsing_notes(mark, raw_table, columns[name])
    if has_decimal_comma:
        notes.append(Message("Numbers are written with a decimal comma."))

    for name, header in zip(names, headers, strict=True):
        if not header.strip() and columns[name].null_count == len(raw_table.row_numbers):
            del columns[name]
    frame = pa.table(columns).to_pandas(types_mapper=_map_nested_type, split_blocks=False)
    for name in filter(lambda name: _loses_precision_as_float(columns[name]), columns):
        frame[name] = columns[name].to_pandas(types_mapper=pd.ArrowDtype)
    frame.index = pd.Index(raw_table.row_numbers[: len(frame)], name="row")
    # pandas and R write their row labels first, under an empty header.
    unnamed_indices = takewhile(lambda index: not headers[index].strip(), range(len(headers)))
    roles: dict[int, ColumnRole] = dict.fromkeys(unnamed_indices if any(headers) else (), "index")
    roles |= raw_table.roles
    set_column_roles(frame, {names[index]: role for index, role in roles.items()})
    return frame, notes


def _make_unique_names(headers: Iterable[str]) -> tuple[list[str], list[Message]]:
    names: dict[str, None] = {}
    notes = []
    for number, header in enumerate(headers, start=1):
        base_name = unicodedata.normalize("NFC", " ".join(header.split())) or f"column {number}"
        name = base_name
        while name in names:
            name = f"{name} ({number})"
        if name != base_name:
            notes.append(
                Message(
                    "The second “{name}” was renamed “{renamed}”.", name=base_name, renamed=name
                )
            )
        names[name] = None
    return list(names), notes


def _normalize_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        # Casting through a string rounds to the nearest float.
        text = column.cast(pa.string())
        return text if _has_long_integers(text) else numbers.parse_plain_numbers(text)
    return column.cast(pa.float64()) if pa.types.is_null(column.type) else column


def _has_long_integers(text: pa.ChunkedArray) -> bool:
    """Return whether `text` has integers of 19 to 40 digits, which would collide as floats."""
    return bool(pc.any(pc.match_substring_regex(text[:_SAMPLE_SIZE], _LONG_INTEGER)).as_py())


def _loses_precision_as_float(column: pa.ChunkedArray) -> bool:
    """Return whether nulls would make pandas cast integers above 2**53 to floats."""
    has_nulls = pa.types.is_integer(column.type) and 0 < column.null_count < len(column)
    return has_nulls and any(abs(bound.as_py()) > 2**53 for bound in pc.min_max(column).values())


def _map_nested_type(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(arrow_type) if pa.types.is_nested(arrow_type) else None


def _mask_markers(text: pa.ChunkedArray, markers: frozenset[str]) -> pa.ChunkedArray:
    is_marker = pc.is_in(text, pa.array(markers, text.type))
    return pc.if_else(is_marker, None, text) if pc.any(is_marker).as_py() else text


@dataclass(frozen=True)
class _TextColumn:
    """A column of strings, with the number formats that it could be in."""

    name: str
    values: pa.ChunkedArray
    decimal_marks: str
    """The decimal marks under which every cell is a number: ".", ",", both or none."""
    plain_numbers: pa.ChunkedArray | None = None
    """The values as numbers, if a direct cast succeeds."""
    notes: tuple[Message, ...] = ()
    example: tuple[int, str] | None = None
    """For a column of quantities, the index and the original text of one cell."""

    @classmethod
    def from_strings(cls, name: str, strings: pa.ChunkedArray) -> _TextColumn:
        text = _mask_markers(strings, numbers.MISSING_MARKERS)
        return (
            cls._from_numbers(name, text)
            or cls._from_quantities(name, text)
            or cls._from_words(name, strings)
        )

    @classmethod
    def _from_numbers(cls, name: str, text: pa.ChunkedArray) -> _TextColumn | None:
        plain_numbers = numbers.parse_plain_numbers(text)
        if plain_numbers is not None:
            if pa.types.is_floating(plain_numbers.type) and _has_long_integers(text):
                note = Message("“{column}” was read as text, to keep all its digits.", column=name)
                return cls(name, text, "", notes=(note,))
            marks = ".," if _are_all_numbers(text, ",") else "."
            return cls(name, text, marks, plain_numbers)
        if any(map(numbers.is_word, text[:_SAMPLE_SIZE].drop_null().to_pylist())):
            return None
        digits = _mask_markers(text, numbers.PLACEHOLDERS)
        marks = "".join(mark for mark in numbers.NUMBER_PATTERNS if _are_all_numbers(digits, mark))
        return cls(name, digits, marks) if marks and digits.null_count < len(digits) else None

    @classmethod
    def _from_quantities(cls, name: str, text: pa.ChunkedArray) -> _TextColumn | None:
        values = _mask_markers(text, numbers.PLACEHOLDERS)
        stripped = numbers.strip_units(values[:_SAMPLE_SIZE]) and numbers.strip_units(values)
        if not stripped:
            return None
        bare, units = stripped
        parsed = cls._from_numbers(name, bare)
        # Two recurring values with a unit, such as "36 months" and "60 months", name classes.
        are_classes = units and len(pc.unique(values.drop_null())) <= min(2, len(values) // 2)
        if parsed is None or are_classes or bare.null_count == len(bare):
            return None
        if len(units) > 1:
            note = Message(
                "“{column}” was read as text, because it mixes units: {units}.",
                column=name,
                units=format_values(units),
            )
            return cls(name, text, "", notes=(note,))
        index = max(0, pc.index(pc.not_equal(bare, values), True).as_py())
        return replace(parsed, example=(index, values[index].as_py()))

    @classmethod
    def _from_words(cls, name: str, strings: pa.ChunkedArray) -> _TextColumn:
        """Keep a frequent "NA" as a value among codes such as "EU"; otherwise it is missing."""
        text = _mask_markers(strings, numbers.MISSING_MARKERS)
        na_count = pc.sum(pc.equal(strings, "NA")).as_py()
        if not na_count or not 0 < len(others := pc.value_counts(text.drop_null())) < _SAMPLE_SIZE:
            return cls(name, text, "")
        values, counts = (array.to_pylist() for array in others.flatten())
        if not all(
            _LETTER_CODE.fullmatch(value) and get_label_polarity(value) is None for value in values
        ):
            return cls(name, text, "")
        is_common = 2 * na_count >= statistics.median(counts)
        # Two longer words, such as GOOD and BAD, are uppercase class names, not codes.
        if len(values) == 1 or (is_common and (len(values) > 2 or min(map(len, values)) == 2)):
            note = Message("In “{column}”, “NA” was read as a value like the others.", column=name)
            return cls(
                name, _mask_markers(strings, numbers.MISSING_MARKERS - {"NA"}), "", notes=(note,)
            )
        note = Message("In “{column}”, “NA” was read as a missing value.", column=name)
        return cls(name, text, "", notes=(note,))

    def find_first_match(self, pattern: str) -> int:
        """Return the index of the first cell that contains `pattern`, or -1."""
        return int(pc.index(pc.match_substring_regex(self.values, pattern), True).as_py())

    def infer_decimal_mark(self, file_marks: str, raw_table: RawTable) -> str:
        """Return the decimal mark. `file_marks`, from unambiguous columns, resolve "1,234"."""
        if len(self.decimal_marks) == 1:
            return self.decimal_marks
        if self.plain_numbers is not None and pa.types.is_integer(self.plain_numbers.type):
            return "."
        comma_index = self.find_first_match(",")
        if comma_index < 0:
            is_european = file_marks == "," and raw_table.separator not in (None, ",")
            return "," if is_european and self.find_first_match(r"\.") >= 0 else "."
        if self.find_first_match(r"\.") < 0:
            if len(file_marks) == 1:
                return file_marks
            if not file_marks and raw_table.separator in (",", ";"):
                return "," if raw_table.separator == ";" else "."
        raise InputError(
            "In row {row:n} of “{column}”, the comma in “{value}” could mark decimals or "
            "thousands. Save the numbers with a decimal point and no thousands separator.",
            row=raw_table.row_numbers[comma_index],
            column=self.name,
            value=self.values[comma_index].as_py(),
        )

    def parse_numbers(self, mark: str) -> pa.ChunkedArray:
        if mark == "." and self.plain_numbers is not None:
            return self.plain_numbers
        return numbers.parse_formatted_numbers(self.values, mark)

    def normalize_numbers(self, file_marks: str, raw_table: RawTable) -> pa.ChunkedArray:
        """Return the text, with "1.234,5" as "1234.5" if all but a few cells are numbers.

        The decimal mark depends on the rest of the file, so a caller that later excludes the
        non-numeric cells could not determine it.
        """
        if (pc.mean(numbers.match_numbers(self.values[:_SAMPLE_SIZE])).as_py() or 0) < 0.5:
            return self.values
        is_numeric = numbers.match_numbers(self.values)
        if not 0 < 1 - pc.mean(is_numeric).as_py() <= numbers.MAX_NON_NUMERIC_FRACTION:
            return self.values
        numeric = _TextColumn.from_strings(self.name, pc.if_else(is_numeric, self.values, None))
        if not numeric.decimal_marks:
            return self.values
        try:
            mark = numeric.infer_decimal_mark(file_marks, raw_table)
        except InputError:  # An ambiguous comma is no reason to reject a text column.
            return self.values
        if mark == "." and numeric.plain_numbers is not None and numeric.example is None:
            return self.values
        return pc.coalesce(numeric.parse_numbers(mark).cast(pa.string()), self.values)

    def build_parsing_notes(
        self, mark: str, raw_table: RawTable, parsed: pa.ChunkedArray
    ) -> list[Message]:
        if self.example:
            index, original = self.example
            note = Message(
                "“{column}” was read as numbers: “{written}” is {number}.",
                column=self.name,
                written=original,
                number=parsed[index].as_py(),
            )
            return [note]
        if mark == "." and self.plain_numbers is not None:
            return []
        index = self.find_first_match(r"\." if mark == "," else ",")
        if index < 0:
            return []
        note = Message(
            "In row {row:n} of “{column}”, “{value}” was read as having a thousands separator.",
            row=raw_table.row_numbers[index],
            column=self.name,
            value=self.values[index].as_py(),
        )
        return [note]

    def build_non_numeric_notes(self, raw_table: RawTable) -> list[Message]:
        """Return a note that names the first non-numeric cell, if the column is mostly numeric."""
        sample = self.values[:_SAMPLE_SIZE].drop_null().to_pylist()
        if 2 * sum(map(numbers.is_number, sample)) <= len(sample):
            return []
        index = find_first_non_number(self.values)
        note = Message(
            "“{column}” was read as text, because row {row:n} holds “{value}”.",
            column=self.name,
            row=raw_table.row_numbers[index],
            value=self.values[index].as_py()[:_SAMPLE_SIZE],
        )
        return [note]


def find_first_non_number(text: pa.ChunkedArray) -> int:
    """Return the index of the first cell that is not a number with the majority decimal mark."""
    digits = _mask_markers(text, numbers.PLACEHOLDERS)
    matches = [
        pc.match_substring_regex(digits, pattern) for pattern in numbers.NUMBER_PATTERNS.values()
    ]
    best_matches = max(matches, key=lambda match: pc.sum(match).as_py() or 0)
    return max(0, int(pc.index(best_matches, False).as_py()))


def _are_all_numbers(text: pa.ChunkedArray, mark: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, numbers.NUMBER_PATTERNS[mark]), min_count=0).as_py()
        for part in (text[:_SAMPLE_SIZE], text)
    )
