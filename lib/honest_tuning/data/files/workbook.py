"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from honest_tuning.data.files.layout import HEAD_ROWS, TableLayout
from honest_tuning.data.files.table import Limits, RawTable
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE2_SIGNATURE = b"\xd0\xcf\x11\xe0"
_CORRUPT_FILE_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
    ValueError,
    EOFError,
    OSError,
)
_MAX_EMPTY_CELLS = 1_000_000
_SHARED_STRING = re.compile(rb"<(?:\w{1,9}:)?si[ >/]")
_SHARED_STRING_CELL = re.compile(rb"""t=["']s["'][^<>]{0,200}+>\s{0,99}+<[\w:]{1,11}>(\d{1,9})""")
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]{0,200}+>""")


def is_workbook(content: bytes) -> bool:
    """Return whether `content` is xls or xlsx, and not another OLE2 or ZIP document."""
    if content.startswith(_OLE2_SIGNATURE):
        return not any(name.encode("utf-16-le") in content for name in ("WordDoc", "PowerPoint"))
    return content.startswith(_ZIP_SIGNATURE) and b"xl/work" in content


def read_workbook(content: bytes, limits: Limits) -> RawTable:
    """Read the visible sheet with the most cells: a cover sheet often comes first."""
    try:
        if content.startswith(_ZIP_SIGNATURE):
            _check_archive(content, limits)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
            sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
    except _CORRUPT_FILE_ERRORS as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            "The workbook is damaged or protected by a password. Save the sheet as CSV."
        ) from error
    if sheet is None or not sheet.height:
        raise InputError("The file is empty.")
    limits.check_shape(sheet.height, sheet.width)
    raw_table = _read_sheet(sheet)
    if len(names) == 1:
        return raw_table
    note = Message(
        "Read “{sheet}”, the largest of {count:n} sheets.", sheet=sheet.name, count=len(names)
    )
    return replace(raw_table, notes=(note, *raw_table.notes))


def _check_archive(content: bytes, limits: Limits) -> None:
    """Check `limits` before parsing, because a small archive can expand to a very large sheet."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_decompressed_size(sum(member.file_size for member in archive.infolist()))
        shared_string_files = [
            name for name in archive.namelist() if "sharedstrings" in name.lower()
        ]
        texts = (
            text
            for name in shared_string_files
            for text in _SHARED_STRING.split(archive.read(name))[1:]
        )
        lengths = np.array([*map(len, texts), 0])
        size = 0
        for member in archive.infolist():
            xml = archive.read(member)
            _check_extent(xml, limits)
            # A shared string is stored once, but takes memory in every cell that refers to it.
            string_indices = np.array(_SHARED_STRING_CELL.findall(xml), dtype=np.int64)
            limits.check_decompressed_size(
                size := size + int(lengths.take(string_indices, mode="clip").sum())
            )


def _check_extent(xml: bytes, limits: Limits) -> None:
    """Check the bounding box of the filled cells, which Calamine allocates as a dense array."""
    n_filled, max_row, columns = 0, 0, set()
    for letters, number in map(re.Match.groups, _FILLED_CELL.finditer(xml)):
        n_filled, max_row = n_filled + 1, max(max_row, int(number))
        columns.add(letters)
    last_column = max(columns, key=_parse_column_letters, default=b"")
    limits.check_shape(max_row, _parse_column_letters(last_column))
    if max_row * _parse_column_letters(last_column) > max(_MAX_EMPTY_CELLS, 20 * n_filled):
        raise InputError(
            "A sheet reaches to column {column} and row {row:n}, but only {cells:n} cells are "
            "filled. Delete the stray cell far from the table.",
            column=last_column.decode(),
            row=max_row,
            cells=n_filled,
        )


def _parse_column_letters(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _read_sheet(sheet: CalamineSheet) -> RawTable:
    # Convert all cells to strings, so that numeric and text cells are parsed identically.
    grid = [
        [repr(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in row]
        for row in sheet.to_python()
    ]
    layout = TableLayout.from_head(grid[:HEAD_ROWS])
    body = [
        pa.chunked_array([column[layout.data_start :]], pa.string())
        for column in zip(*grid, strict=True)
    ]
    first_row = 1 + (sheet.start[0] if sheet.start else 0)
    return layout.build_table(body, first_row + np.arange(layout.data_start, len(grid)))
