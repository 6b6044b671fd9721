"""The contents of a file before and after type inference, and the limits on their size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

RowNumbers = NDArray[np.int64]
ColumnRole = Literal["index", "metadata", "target"]
"""The role that a file declares for a column."""


@dataclass(frozen=True, eq=False)
class Table:
    """The result of `read_table`."""

    name: str
    frame: pd.DataFrame
    """The data, indexed by row number in the file so that messages can cite a row.

    Column names are distinct strings. Lists and structs, such as Spark's vectors, keep their
    Arrow type.
    """
    notes: tuple[Message, ...]
    """Messages on what the reader detected, assumed or skipped."""


def get_column_roles(frame: pd.DataFrame) -> Mapping[str, ColumnRole]:
    """Return the roles by column name. They are in `frame.attrs`, which pandas propagates."""
    roles: Mapping[str, ColumnRole] = frame.attrs.get("honest_tuning", {})
    return roles


def set_column_roles(frame: pd.DataFrame, roles: Mapping[str, ColumnRole]) -> None:
    if roles:
        frame.attrs["honest_tuning"] = dict(roles)


@dataclass(frozen=True, eq=False)
class RawTable:
    """The output of a format's reader: named columns in which numbers may still be text."""

    columns: pa.Table
    row_numbers: RowNumbers
    notes: tuple[Message, ...] = ()
    separator: str | None = None
    typed_indices: frozenset[int] = frozenset()
    """The indices of the columns with a declared type, which are exempt from type inference."""
    roles: Mapping[int, ColumnRole] = field(default_factory=dict)

    @classmethod
    def from_typed_columns(
        cls, columns: pa.Table, roles: Mapping[int, ColumnRole] | None = None
    ) -> RawTable:
        row_numbers = np.arange(1, columns.num_rows + 1)
        typed_indices = frozenset(range(columns.num_columns))
        return cls(columns, row_numbers, typed_indices=typed_indices, roles=roles or {})


MEGABYTE = 2**20


@dataclass(frozen=True)
class Limits:
    """Upper bounds on a file. The `check_*` methods raise `InputError` if one is exceeded."""

    megabytes: int = 1_000
    """Applies separately to the stored size and to the decompressed size."""
    cells: int = 200_000_000
    columns: int = 5_000
    nesting: int = 16
    """The maximum depth of nested lists and objects."""

    @property
    def max_bytes(self) -> int:
        return self.megabytes * MEGABYTE

    def check_size(self, n_bytes: int) -> None:
        if n_bytes > self.max_bytes:
            raise InputError(
                "The file is larger than the limit of {limit:n} MB. "
                "Keep only the rows and columns you need.",
                limit=self.megabytes,
            )

    def check_decompressed_size(self, n_bytes: int) -> None:
        if n_bytes > self.max_bytes:
            raise InputError(
                "The file unpacks to more than the limit of {limit:n} MB. "
                "Keep only the rows and columns you need.",
                limit=self.megabytes,
            )

    def check_nesting(self, depth: int) -> None:
        if depth > self.nesting:
            raise InputError(
                "Values are nested {depth:n} levels deep, and the limit is {limit:n}. "
                "Keep only the columns you need.",
                depth=depth,
                limit=self.nesting,
            )

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        if n_columns > self.columns:
            raise InputError(
                "The table has {columns:n} columns, and the limit is {limit:n}.",
                columns=n_columns,
                limit=self.columns,
            )
        self.check_cell_count(n_rows * n_columns)

    def check_cell_count(self, n_cells: int) -> None:
        if n_cells > self.cells:
            raise InputError(
                "The table has about {cells:n} cells, and the limit is {limit:n}. "
                "Keep only the rows and columns you need.",
                cells=n_cells,
                limit=self.cells,
            )
