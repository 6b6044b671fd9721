"""Detection of a file's format from its contents, and dispatch to its reader."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import chardet
import pandas as pd
import pyarrow as pa

from honest_tuning.data.files.arff import ARFF_START, read_arff
from honest_tuning.data.files.columns import build_frame
from honest_tuning.data.files.delimited import read_delimited
from honest_tuning.data.files.json_tables import JSON_START, read_json
from honest_tuning.data.files.parquet import read_parquet
from honest_tuning.data.files.spark import DELTA_LOG_DIRECTORY, find_part_files, read_delta
from honest_tuning.data.files.table import Limits, RawTable, Table
from honest_tuning.data.files.workbook import is_workbook, read_workbook
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_MARKUP_START = re.compile(r"\s*+(<(!doctype|\?xml|html|svg|table)[\s>]|\{\\rtf)", re.IGNORECASE)


def read_table(
    source: str | os.PathLike[str] | bytes, name: str = "", *, limits: Limits | None = None
) -> Table:
    """Read delimited text, a workbook, Parquet, JSON, ARFF or a Spark output directory.

    `source` is a path, or a file's bytes together with its `name`. Invalid or ambiguous
    contents raise `InputError`, which names the cause and the row or column.

    >>> read_table(b"label;score\\n1;0,75\\n0;?\\n", name="scores.csv").frame["score"].tolist()
    [0.75, nan]
    """
    limits = limits or Limits()
    if isinstance(source, bytes):
        limits.check_size(len(source))
        table = _read_parts(name, [source], limits)
        pa.default_memory_pool().release_unused()  # Parsing allocates several times the result.
        return table
    path = Path(source)
    try:
        if (path / DELTA_LOG_DIRECTORY).is_dir():
            return _build_table(path.name, read_delta(path, limits))
        if path.is_dir():
            return _read_spark_directory(path, limits)
        limits.check_size(path.stat().st_size)
        with path.open("rb") as file:
            # `stat` does not give the size of a pipe, so the read is bounded.
            content = file.read() if path.is_file() else file.read(limits.max_bytes + 1)
    except OSError as error:
        raise InputError(
            "“{path}” cannot be opened: {reason}.",
            path=error.filename or path,
            reason=error.strerror,
        ) from error
    return read_table(content, name or path.name, limits=limits)


def _read_spark_directory(directory: Path, limits: Limits) -> Table:
    partitions = find_part_files(directory)
    paths = [path for parts in partitions.values() for path in parts]
    limits.check_size(sum(path.stat().st_size for path in paths))
    frames = []
    notes = [Message("Part files read from the directory: {count:n}.", count=len(paths))]
    for partition, parts in partitions.items():
        table = _read_parts(directory.name, [part.read_bytes() for part in parts], limits)
        frames.append(table.frame.assign(**dict(partition)))
        limits.check_cell_count(sum(frame.size for frame in frames))
        notes += table.notes
    frame = pd.concat(frames)
    if len(frames) > 1:
        frame.index = pd.RangeIndex(1, len(frame) + 1, name=frame.index.name)
    return Table(directory.name, frame, tuple({str(note): note for note in notes}.values()))


def _read_parts(name: str, parts: Sequence[bytes], limits: Limits) -> Table:
    return _build_table(name, _read_raw_table(_decompress_parts(parts, limits), limits))


def _build_table(name: str, raw_table: RawTable) -> Table:
    if not raw_table.columns.num_rows:
        raise InputError("The file has no rows of data.")
    frame, notes = build_frame(raw_table)
    return Table(name, frame, (*raw_table.notes, *notes))


def _decompress_parts(parts: Sequence[bytes], limits: Limits) -> list[bytes]:
    decompressed, n_bytes = [], 0
    for part in parts:
        if part.startswith(b"\x1f\x8b"):
            try:
                part = gzip.GzipFile(fileobj=io.BytesIO(part)).read(limits.max_bytes - n_bytes + 1)
            except (OSError, EOFError, zlib.error) as error:
                raise InputError("The compressed file is damaged or incomplete.") from error
        n_bytes += len(part)
        limits.check_decompressed_size(n_bytes)
        decompressed.append(part)
    return decompressed


def _read_raw_table(parts: Sequence[bytes], limits: Limits) -> RawTable:
    if parts[0].startswith(b"PAR1"):
        return read_parquet(parts, limits)
    if is_workbook(parts[0]):
        return read_workbook(parts[0], limits)
    text, encoding = _decode_text(b"".join(parts))
    if _MARKUP_START.match(text):
        raise _make_format_error(Message("a web page or other marked-up text"))
    if ARFF_START.match(text):
        raw_table = read_arff(text, limits)
    else:
        raw_table = (read_json if JSON_START.match(text) else read_delimited)(text, limits)
    if encoding.lower().startswith(("ascii", "utf")):
        return raw_table
    note = Message(
        "The text's encoding was guessed to be {encoding}. If letters look wrong, save the file "
        "as UTF-8.",
        encoding=encoding,
    )
    return replace(raw_table, notes=(note, *raw_table.notes))


def _decode_text(content: bytes) -> tuple[str, str]:
    """Return the text and its detected encoding, or raise `InputError` for binary `content`."""
    detected = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=False,
    )
    if (encoding := detected["encoding"]) is None or _PICKLE_START.match(content):
        raise _make_binary_file_error(detected["mime_type"] or "")
    return content.decode(encoding, errors="replace"), encoding


def _make_binary_file_error(mime_type: str) -> InputError:
    if re.search("zip|tar|rar|7z|xz|zstd", mime_type) and "epub" not in mime_type:
        return InputError("The file is an archive. Unpack it, and use the table inside.")
    descriptions = {
        "pdf": Message("a PDF"),
        "^image/": Message("an image"),
        "^(audio|video)/": Message("a sound or video recording"),
        "document|word|epub": Message("an office document"),
        "sqlite": Message("a database"),
    }
    matches = (text for pattern, text in descriptions.items() if re.search(pattern, mime_type))
    return _make_format_error(next(matches, Message("binary data, such as a saved model")))


def _make_format_error(description: Message) -> InputError:
    return InputError(
        "The file is {kind}, not a table in a known format. "
        "Save the table as CSV, xlsx, Parquet or JSON.",
        kind=description,
    )
