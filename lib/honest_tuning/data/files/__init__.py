"""Readers for tabular files, behind `read_table`."""

from honest_tuning.data.files.reading import read_table
from honest_tuning.data.files.table import Limits, Table

__all__ = ["Limits", "Table", "read_table"]
