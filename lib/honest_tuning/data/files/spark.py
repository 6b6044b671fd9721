"""The directories that Spark writes: part files with Hive partitioning, and Delta tables."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
lazy from pyarrow import dataset, fs

from honest_tuning.data.files.parquet import read_parquet
from honest_tuning.data.files.table import Limits, RawTable
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

HivePartition = tuple[tuple[str, Any], ...]
"""The (column, value) pairs that `partitionBy` encodes in directory names."""
DELTA_LOG_DIRECTORY = "_delta_log"
_PARTITION_TYPES = {
    **dict.fromkeys(("byte", "short", "integer", "long"), pa.int64()),
    **dict.fromkeys(("float", "double"), pa.float64()),
    **dict.fromkeys(("string", "binary"), pa.string()),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def find_part_files(directory: Path) -> dict[HivePartition, list[Path]]:
    """Return the part files by partition. The caller reads them, subject to `Limits`."""
    root = directory.resolve().as_posix()
    options = dataset.FileSystemFactoryOptions(root, dataset.HivePartitioning.discover())
    selector = fs.FileSelector(root, recursive=True)
    partitions: dict[HivePartition, list[Path]] = {}
    try:
        # With no fragment inspected, the format does not matter.
        factory = dataset.FileSystemDatasetFactory(
            fs.LocalFileSystem(), selector, dataset.ParquetFileFormat(), options
        )
        for part in factory.finish(factory.inspect(fragments=0)).get_fragments():
            *directories, name = Path(part.path).relative_to(root).parts
            if name.startswith("part-") and all("=" in parent for parent in directories):
                values = dataset.get_partition_keys(part.partition_expression)
                partitions.setdefault(tuple(sorted(values.items())), []).append(Path(part.path))
    except pa.ArrowException as error:
        raise InputError("The directory cannot be read: {reason}", reason=str(error)) from error
    if not partitions:
        raise InputError(
            "“{directory}” is a directory without Spark's part files. Name a file in it instead.",
            directory=directory,
        )
    return {partition: sorted(paths) for partition, paths in partitions.items()}


@dataclass(frozen=True)
class _DeltaSnapshot:
    """The latest version of a Delta table, as listed by its transaction log."""

    column_names: dict[str, str]
    """Logical names by physical name, in schema order."""
    partition_values: dict[Path, dict[str, pa.Scalar]]
    """For each live file, its partition values by physical column name."""


def read_delta(directory: Path, limits: Limits) -> RawTable:
    """Read the live rows, with the column names and the column order of the table's schema."""
    try:
        snapshot = _read_snapshot(directory)
    except (ValueError, LookupError, TypeError, AttributeError, pa.ArrowException) as error:
        raise InputError(
            "“{directory}” is a Delta table whose current rows cannot be told from its files "
            "alone. Read it with Spark, and pass the DataFrame or write it as Parquet.",
            directory=directory,
        ) from error
    if not snapshot.partition_values:
        raise InputError("The file has no rows of data.")
    limits.check_size(sum(path.stat().st_size for path in snapshot.partition_values))
    tables, row_count, byte_count = [], 0, 0
    for path, partition_values in snapshot.partition_values.items():
        stored = read_parquet([path.read_bytes()], limits).columns
        row_count += len(stored)
        byte_count += stored.nbytes + len(stored) * sum(
            len(str(value)) for value in partition_values.values()
        )
        limits.check_shape(row_count, len(snapshot.column_names))
        limits.check_decompressed_size(byte_count)
        columns = dict(zip(stored.column_names, stored.columns, strict=True))
        columns |= {name: pa.repeat(value, len(stored)) for name, value in partition_values.items()}
        nulls = pa.nulls(len(stored))  # For a column that was added after this file was written.
        arrays = [columns.get(name, nulls) for name in snapshot.column_names]
        tables.append(pa.table(arrays, names=list(snapshot.column_names.values())))
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError("The directory cannot be read: {reason}", reason=str(error)) from error
    note = Message("Part files read from the directory: {count:n}.", count=len(tables))
    return replace(RawTable.from_typed_columns(table), notes=(note,))


def _replay_log(directory: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the latest `metaData` action, and the live `add` actions by relative path."""
    commits = sorted((directory / DELTA_LOG_DIRECTORY).glob("[0-9]" * 20 + ".json"))
    if not commits or int(commits[-1].stem) != len(commits) - 1:
        raise ValueError("The log does not contain every commit since version 0.")
    metadata: dict[str, Any] = {}
    add_actions: dict[str, Any] = {}
    for commit in commits:
        actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line]
        for action in sorted(actions, key=lambda action: "add" in action):
            match action:
                case {"remove": {"path": str(path)}}:
                    add_actions.pop(unquote(path), None)
                case {"add": {"path": str(path)} as add_action}:
                    add_actions[unquote(path)] = add_action
                case {"metaData": dict() as metadata}:
                    pass
    return metadata, add_actions


def _read_snapshot(directory: Path) -> _DeltaSnapshot:
    metadata, add_actions = _replay_log(directory)
    mapping_mode = (metadata.get("configuration") or {}).get("delta.columnMapping.mode", "none")
    if mapping_mode not in ("none", "name"):
        raise ValueError(f"Column mapping mode {mapping_mode!r} is not supported.")
    fields = {}
    for field in json.loads(metadata["schemaString"])["fields"]:
        if mapping_mode == "none":
            fields[field["name"]] = field
        elif "delta.columnMapping.physicalName" in json.dumps(field["type"]):
            raise ValueError(f"Column mapping inside {field['name']!r} is not supported.")
        else:
            fields[field["metadata"]["delta.columnMapping.physicalName"]] = field

    partition_values = {}
    for path, action in sorted(add_actions.items()):
        if action.get("deletionVector"):
            raise ValueError(f"{path!r} has a deletion vector.")
        if Path(path).anchor or ".." in Path(path).parts or ":/" in path:
            raise ValueError(f"{path!r} is outside the table's directory.")
        partition_values[directory / path] = {
            name: _parse_partition_value(action["partitionValues"].get(name), field["type"])
            for name, field in fields.items()
            if field["name"] in metadata["partitionColumns"]
        }
    return _DeltaSnapshot({name: field["name"] for name, field in fields.items()}, partition_values)


def _parse_partition_value(text: str | None, delta_type: str) -> pa.Scalar:
    """Parse a serialized partition value. An empty string is null for every `delta_type`."""
    if delta_type.startswith("timestamp"):
        timestamp = pd.to_datetime(text, utc=True).tz_localize(None) if text else None
        return pa.scalar(timestamp, pa.timestamp("us"))
    decimal = re.fullmatch(r"decimal\((\d+), *(\d+)\)", delta_type)
    arrow_type = (
        pa.decimal128(*map(int, decimal.groups())) if decimal else _PARTITION_TYPES[delta_type]
    )
    return pa.scalar(text or None, pa.string()).cast(arrow_type)
