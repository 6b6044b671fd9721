"""Detection of the header, and of title and total rows, in a grid of strings."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honest_tuning.data.files.numbers import PLACEHOLDERS, is_number, is_word
from honest_tuning.data.files.table import ColumnRole, RawTable, RowNumbers
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

Grid = list[list[str]]

HEAD_ROWS = 200
"""The number of leading rows from which the layout is inferred."""
_TOTAL_LABEL = re.compile(
    r"((grand )?totals?|sum|mean|average|summe|gesamt(ergebnis)?|mittelwert|合计|总计):?", re.I
)
_ORANGE_PARSED_TYPES = {"c", "continuous", "t", "time"}
_ORANGE_TYPES = {"d", "discrete", "s", "string", "text", *_ORANGE_PARSED_TYPES}
_ORANGE_ROLES: dict[str, ColumnRole] = {
    **dict.fromkeys(("c", "class"), "target"),
    **dict.fromkeys(("m", "meta", "i", "ignore", "w", "weight"), "metadata"),
}


def infer_column_count(grid: Grid) -> int:
    """Return the most frequent length of a non-blank row. Later rows break a tie."""
    lengths = [len(row) for row in reversed(grid) if _count_filled(row)]
    multi_cell = [length for length in lengths if length > 1]
    # In a short file the lines of a title can outnumber the rows.
    return statistics.mode(multi_cell if len(multi_cell) * 4 > len(lengths) + 1 else lengths or [1])


@dataclass(frozen=True)
class TableLayout:
    """The position of the header and the data in a grid, and any declared types and roles."""

    n_columns: int
    data_start: int
    """The index of the first data row."""
    header: list[str] | None
    n_skipped: int
    """The number of rows before `data_start` that are neither blank nor the header."""
    typed_indices: frozenset[int] = frozenset()
    roles: Mapping[int, ColumnRole] = field(default_factory=dict)

    @classmethod
    def from_head(cls, head: Grid) -> TableLayout:
        grid = [[cell.strip() for cell in row] for row in head]
        if declared := cls._from_orange_header(grid):
            return declared
        n_columns = infer_column_count(grid)
        full_rows = [row for row in grid if len(row) == n_columns and _count_filled(row)]
        profile = _ColumnProfile(full_rows)
        rows = {index: row for index, row in enumerate(grid) if profile.is_mostly_filled(row)}
        if not rows:
            raise InputError("The file has no rows of data.")
        leading = takewhile(lambda index: not profile.is_data(rows[index]), rows)
        header_indices = [index for index in leading if profile.could_be_header(rows[index])]
        if not header_indices:
            data_start = min(index for index, row in rows.items() if len(row) == n_columns)
            return cls(n_columns, data_start, None, sum(map(any, grid[:data_start])))
        # A title or a row of group names has fewer distinct words than the header.
        header_index = max(header_indices, key=lambda index: len(set(filter(is_word, grid[index]))))
        data_start = header_index + 1
        if data_start + 1 < len(grid) and profile.is_unit_row(grid[data_start]):
            data_start += 1
        return cls(n_columns, data_start, grid[header_index], sum(map(any, grid[:data_start])) - 1)

    @classmethod
    def _from_orange_header(cls, grid: Grid) -> TableLayout | None:
        """Parse Orange's three header rows (names, types or values, roles), or return `None`."""
        if len(grid) < 4 or not len(grid[0]) == len(grid[1]) >= len(grid[2]):
            return None
        names, dtypes = grid[:2]
        flags = [[flag for flag in cell.split() if "=" not in flag] for cell in grid[2]]
        if not (
            all(dtype in _ORANGE_TYPES or " " in dtype or not dtype for dtype in dtypes)
            and all(flag in _ORANGE_ROLES for column_flags in flags for flag in column_flags)
            # A table of single letters matches too, but has a value in every column of row 3.
            and _ORANGE_TYPES.intersection(dtypes)
            and (sum(map(bool, flags)) < len(names) or any(len(dtype) > 1 for dtype in dtypes))
        ):
            return None
        typed_indices = frozenset(
            index for index, dtype in enumerate(dtypes) if dtype not in {"", *_ORANGE_PARSED_TYPES}
        )
        roles = {
            index: _ORANGE_ROLES[column_flags[0]]
            for index, column_flags in enumerate(flags)
            if column_flags
        }
        return cls(len(names), 3, names, 0, typed_indices, roles)

    def build_table(
        self, body: list[pa.ChunkedArray], row_numbers: RowNumbers, *, allow_row_names: bool = False
    ) -> RawTable:
        """Return `body` with column names, and without blank, repeated header and total rows.

        With `allow_row_names`, the header may lack its first cell, as in R's `write.table`.
        """
        body = list(map(_trim_whitespace, body))
        names, notes = self._get_column_names(body, allow_row_names)
        if self.n_skipped:
            notes.append(Message("Rows skipped above the data: {count:n}.", count=self.n_skipped))
        is_data = ~_match_rows([""] * self.n_columns, body)
        if self.header and (is_header := _match_rows(names, body)).any():
            is_data &= ~is_header
            notes.append(
                Message("Repeats of the header skipped: {count:n}.", count=is_header.sum())
            )
        if is_data.any() and _is_total_row(body, last_index := int(np.flatnonzero(is_data)[-1])):
            is_data[last_index] = False
            notes.append(
                Message("Row {row:n} holds totals and was skipped.", row=row_numbers[last_index])
            )
        for index in self.typed_indices:
            body[index] = pc.if_else(pc.is_in(body[index], pa.array(["", "?"])), None, body[index])
        columns = pa.table(body, names=names)
        kept = columns if is_data.all() else columns.filter(is_data)
        return RawTable(
            kept,
            row_numbers[is_data],
            tuple(notes),
            typed_indices=self.typed_indices,
            roles=self.roles,
        )

    def _get_column_names(
        self, body: list[pa.ChunkedArray], allow_row_names: bool
    ) -> tuple[list[str], list[Message]]:
        if self.header is None:
            note = Message("The file has no header, so its columns are numbered.")
            return [""] * self.n_columns, [note]
        names = self.header
        extra_columns = body[len(names) :]
        if (
            not any(names[self.n_columns :])
            and _match_rows([""] * len(extra_columns), extra_columns).all()
        ):
            return (names + [""] * self.n_columns)[: self.n_columns], []
        if allow_row_names and len(names) == self.n_columns - 1 and _are_distinct(body[0]):
            note = Message("The first column has no header and was read as row names.")
            return ["", *names], [note]
        raise InputError(
            "The header has {names:n} cells, but the rows have {cells:n}. If numbers have a "
            "decimal comma, save the file with semicolons between the columns.",
            names=len(names),
            cells=self.n_columns,
        )


class _ColumnProfile:
    """Per-column statistics of the leading full-length rows, to distinguish header from data."""

    def __init__(self, rows: Grid) -> None:
        lower_half = rows[len(rows) // 2 :]
        self.median_filled = statistics.median_low(map(_count_filled, lower_half)) if rows else 0
        self.value_counts = [Counter(column) for column in zip(*rows, strict=True)]
        self.is_numeric = [
            sum(map(is_number, column)) > sum(map(is_word, column))
            for column in zip(*lower_half, strict=True)
        ]

    def is_mostly_filled(self, row: list[str]) -> bool:
        return 2 * _count_filled(row) > self.median_filled

    def is_data(self, row: list[str]) -> bool:
        is_complete = len(row) == len(self.is_numeric) and _count_filled(row) >= self.median_filled
        return is_complete and not self._count_type_errors(row) and not self.could_be_header(row)

    def is_unit_row(self, row: list[str]) -> bool:
        if any(map(is_number, row)) or not any(self.is_numeric):
            return False
        return self._count_type_errors(row) > 1 or set(row) <= {"", *PLACEHOLDERS}

    def could_be_header(self, row: list[str]) -> bool:
        numbers = list(filter(is_number, row))
        if n_words := self._count_type_errors(row):
            return n_words >= sum(not number.isdigit() for number in numbers)
        # pandas names columns 0, 1, 2 and so on.
        if numbers != [str(index) for index in range(len(numbers))]:
            return False
        cells = zip(row, self.value_counts, strict=False)
        recurring = [cell for cell, counts in cells if cell and counts[cell] > 1]
        if len(numbers) > 2:
            return not any(map(is_word, recurring))
        if numbers:
            return len(numbers) == 2 < len(row) and not recurring
        return not recurring and any(map(is_word, row))

    def _count_type_errors(self, row: list[str]) -> int:
        """Return the number of words that `row` has in numeric columns."""
        cells = zip(row, self.is_numeric, strict=False)
        return sum(numeric and is_word(cell) and cell != "None" for cell, numeric in cells)


def _trim_whitespace(column: pa.ChunkedArray) -> pa.ChunkedArray:
    chunks = ((chunk, pc.utf8_trim_whitespace(chunk)) for chunk in column.chunks)
    return pa.chunked_array(
        [chunk if chunk.equals(trimmed) else trimmed for chunk, trimmed in chunks], column.type
    )


def _count_filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _match_rows(row: list[str], body: list[pa.ChunkedArray]) -> np.ndarray:
    matches = (pc.equal(column, cell).to_numpy() for column, cell in zip(body, row, strict=True))
    return np.asarray(reduce(np.logical_and, matches, np.True_))


def _is_total_row(body: list[pa.ChunkedArray], index: int) -> bool:
    for column in body:
        if cell := column[index].as_py():
            return (
                bool(_TOTAL_LABEL.fullmatch(cell)) and pc.sum(pc.equal(column, cell)).as_py() == 1
            )
    return False


def _are_distinct(column: pa.ChunkedArray) -> bool:
    names = column.filter(pc.not_equal(column, ""))
    return len(pc.unique(names)) == len(names)
