"""Parquet files. Their size is checked against the limits before they are decompressed."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from honest_tuning.data.files.table import ColumnRole, Limits, RawTable
from honest_tuning.errors import InputError


def read_parquet(parts: Sequence[bytes], limits: Limits) -> RawTable:
    try:
        footers = [pq.read_metadata(pa.BufferReader(part)) for part in parts]
        _check_declared_sizes(footers, limits)
        total_size = 0
        for part, footer in zip(parts, footers, strict=True):
            for size in _iter_string_sizes(part, footer):
                limits.check_decompressed_size(total_size := total_size + size)
        tables = [pq.ParquetFile(pa.BufferReader(part)).read() for part in parts]
        columns = pa.concat_tables(tables, promote_options="permissive")
        columns.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            "The Parquet file is damaged or incomplete: {reason}", reason=str(error)
        ) from error
    return RawTable.from_typed_columns(columns, _get_index_roles(columns.schema))


def _get_index_roles(schema: pa.Schema) -> dict[int, ColumnRole]:
    """Return the role of each column that the pandas metadata lists as an index level."""
    try:
        index_names = schema.pandas_metadata["index_columns"]
        return {index: "index" for index, name in enumerate(schema.names) if name in index_names}
    except ValueError, LookupError, TypeError:  # The file has no valid pandas metadata.
        return {}


def _check_declared_sizes(footers: Sequence[pq.FileMetaData], limits: Limits) -> None:
    limits.check_shape(sum(footer.num_rows for footer in footers), footers[0].num_columns)
    row_groups = [
        footer.row_group(index) for footer in footers for index in range(footer.num_row_groups)
    ]
    chunks = [group.column(index) for group in row_groups for index in range(group.num_columns)]
    limits.check_cell_count(sum(chunk.num_values for chunk in chunks))
    max_length = max((leaf.length for footer in footers for leaf in footer.schema), default=0)
    fixed_length_chunks = (
        chunk for chunk in chunks if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY"
    )
    limits.check_decompressed_size(
        sum(group.total_byte_size for group in row_groups)
        + max_length * sum(chunk.num_values for chunk in fixed_length_chunks)
    )
    for footer in footers:
        arrow_types = footer.schema.to_arrow_schema().types
        limits.check_nesting(max(map(_compute_nesting_depth, arrow_types), default=0))


def _compute_nesting_depth(arrow_type: pa.DataType) -> int:
    fields = map(arrow_type.field, range(arrow_type.num_fields))
    return 1 + max((_compute_nesting_depth(field.type) for field in fields), default=-1)


def _iter_string_sizes(part: bytes, footer: pq.FileMetaData) -> Iterator[int]:
    """Yield the decoded byte size of each batch of each string column.

    The footer omits this size, and dictionary encoding stores a repeated string only once.
    """
    for index, leaf in enumerate(footer.schema):
        if leaf.physical_type != "BYTE_ARRAY":
            continue
        chunks = (footer.row_group(group).column(index) for group in range(footer.num_row_groups))
        # Arrow cannot read delta-encoded strings as a dictionary, so small batches bound memory.
        is_delta = any("DELTA" in name for chunk in chunks for name in chunk.encodings)
        dictionary_columns = None if is_delta else [leaf.path]
        file = pq.ParquetFile(
            pa.BufferReader(part), metadata=footer, read_dictionary=dictionary_columns
        )
        for group in range(footer.num_row_groups):
            batches = file.iter_batches(256 if is_delta else 2**20, [group], [leaf.path])
            yield from (
                _compute_decoded_size(column) for batch in batches for column in batch.columns
            )


def _compute_decoded_size(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and not pa.types.is_decimal(array.type.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_compute_decoded_size, array.flatten()))
    if pa.types.is_nested(array.type):
        return _compute_decoded_size(array.values)
    return int(array.nbytes)
