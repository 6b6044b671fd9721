"""Delimited text, such as CSV and TSV."""

import csv
import io
import math
import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from honest_tuning.data.files.layout import HEAD_ROWS, Grid, TableLayout, infer_column_count
from honest_tuning.data.files.numbers import is_number
from honest_tuning.data.files.table import Limits, RawTable, RowNumbers
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

_SEPARATOR_NOTES = {
    "\t": Message("Columns are separated by tabs."),
    ";": Message("Columns are separated by semicolons."),
    "|": Message("Columns are separated by vertical bars."),
    ",": Message("Columns are separated by commas."),
    " ": Message("Columns are separated by spaces."),
}
_ANY_SEPARATOR = re.compile("[\t;|,]")
_HEAD_CHARACTERS = 2**20
_BLOCK_SIZE = 2**22


def read_delimited(text: str, limits: Limits) -> RawTable:
    if not text or text.isspace():
        raise InputError("The file is empty.")
    lines = io.StringIO(text[:_HEAD_CHARACTERS], newline="").readlines()
    separator = max(
        _SEPARATOR_NOTES,
        key=lambda separator: _score_separator(_parse_head(lines, separator), separator),
    )
    if _has_backslash_escapes(text, separator):
        text = _convert_backslash_escapes(text, separator)
        lines = io.StringIO(text[:_HEAD_CHARACTERS], newline="").readlines()
    head = _parse_head(lines, separator)
    limits.check_shape(max(text.count("\n"), text.count("\r")), infer_column_count(head))
    layout = TableLayout.from_head(head)
    try:
        if separator == " " or any(f'{separator} "' in line for line in lines):
            text = _strip_padding(text, separator)
        body, row_numbers, notes = _read_body(text, separator, layout)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            "The file cannot be split into cells, perhaps because a quotation mark is never "
            "closed: {reason}",
            reason=str(error),
        ) from error
    _check_quotes(text, body, row_numbers)
    # With commas, an extra cell in every row may be a split decimal number, not a row name.
    is_quoted = all(line.startswith('"') for line in lines[layout.data_start :][:1])
    raw_table = layout.build_table(body, row_numbers, allow_row_names=separator != "," or is_quoted)
    separator_notes = (
        [_SEPARATOR_NOTES[separator]] if separator != "," and layout.n_columns > 1 else []
    )
    return replace(
        raw_table, notes=(*separator_notes, *raw_table.notes, *notes), separator=separator
    )


def _parse_head(lines: list[str], separator: str) -> Grid:
    if separator == " ":
        lines = [line.strip() for line in lines]
    grid: Grid = []
    try:
        grid.extend(
            islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD_ROWS)
        )
    except csv.Error:
        # A cell over `csv.field_size_limit` ends the sample; the preceding rows suffice.
        return grid or [lines[:1]]
    return grid


def _score_separator(grid: Grid, separator: str) -> float:
    """Return a score that is high if rows have equal lengths and cells hold no other separator."""
    n_columns = infer_column_count(grid)
    if n_columns == 1:
        return 0
    regular_rows = [row for row in grid if len(row) == n_columns]
    regular_fraction = len(regular_rows) / sum(map(bool, grid))
    cells = [cell for row in regular_rows[-20:] for cell in row]
    n_atomic = sum(not _ANY_SEPARATOR.search(cell) or is_number(cell) for cell in cells)
    # Spaces also occur inside values, so any other plausible separator takes precedence.
    return regular_fraction * (n_atomic / len(cells) + 1) * (0.01 if separator == " " else 1)


def _has_backslash_escapes(text: str, separator: str) -> bool:
    """Return whether \\" is an escaped quote, as Spark writes it, and not the end of a path."""
    if '\\"' not in text:
        return False

    def count_row_lengths(text: str) -> float:
        records = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        try:
            return len(set(map(len, records)))
        except csv.Error:
            return math.inf

    return count_row_lengths(_convert_backslash_escapes(text, separator)) < count_row_lengths(text)


def _convert_backslash_escapes(text: str, separator: str) -> str:
    def double_quotes(cell: re.Match[str]) -> str:
        return re.sub(r'\\([\\"])', lambda escaped: escaped[1].replace('"', '""'), cell[0])

    quoted_cell = rf'(?<![^{separator}\r\n])"(?:[^"\\]|\\.)*+"'
    return re.sub(quoted_cell, double_quotes, text, flags=re.DOTALL)


def _strip_padding(text: str, separator: str) -> str:
    """Remove runs of spaces and spaces before an opening quote, which Arrow cannot parse."""
    lines = (line.strip(" \r\n") + "\n" for line in io.StringIO(text, newline=""))
    buffer = io.StringIO()
    records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    csv.writer(buffer, delimiter=separator).writerows(records)
    return buffer.getvalue()


def _read_body(
    text: str, separator: str, layout: TableLayout
) -> tuple[list[pa.ChunkedArray], RowNumbers, list[Message]]:
    """Return the data columns as strings, their row numbers, and notes on skipped rows."""
    skipped_numbers: list[int] = []
    invalid_rows: list[pyarrow.csv.InvalidRow] = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        skipped_numbers.append(row.number)
        if row.number > layout.data_start and row.text.strip().strip(f'{separator}" \x1a'):
            invalid_rows.append(row)
        return "skip" if len(invalid_rows) <= HEAD_ROWS else "error"

    names = [str(index) for index in range(layout.n_columns)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            # With threads, Arrow cannot number the rows.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_SIZE),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if invalid_rows:
            raise _make_row_length_error(invalid_rows[0]) from None
        raise
    row_numbers = np.delete(
        np.arange(1, table.num_rows + len(skipped_numbers) + 1), np.array(skipped_numbers, int) - 1
    )
    n_leading_rows = int(np.searchsorted(row_numbers, layout.data_start, side="right"))
    table, row_numbers = table.slice(n_leading_rows), row_numbers[n_leading_rows:]
    for row in invalid_rows:
        remaining_rows = table.slice(int(np.searchsorted(row_numbers, row.number)))
        is_last = not any(
            pc.any(pc.not_equal(column, "")).as_py() for column in remaining_rows.columns
        )
        if row.actual_columns > 1 or not (is_last or row.text.startswith("#")):
            raise _make_row_length_error(row)
    notes = [
        Message("Row {row:n} is not part of the table and was skipped.", row=row.number)
        for row in invalid_rows
    ]
    return table.columns, row_numbers, notes


def _make_row_length_error(row: pyarrow.csv.InvalidRow) -> InputError:
    return InputError(
        "Row {row:n} has a different number of cells ({found:n}) than the other rows "
        "({expected:n}). Look there for a stray separator or quotation mark, or a missing cell.",
        row=row.number,
        found=row.actual_columns,
        expected=row.expected_columns,
    )


def _check_quotes(text: str, body: list[pa.ChunkedArray], row_numbers: RowNumbers) -> None:
    """Raise for an unclosed quote in the last column, which merges rows without a parse error."""
    if text.count('"') % 2:
        index = pc.index(pc.match_substring_regex(body[-1], "[\r\n]"), True).as_py()
        if index >= 0:
            raise InputError(
                "A quotation mark in row {row:n} is never closed.", row=row_numbers[index]
            )
