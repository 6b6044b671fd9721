"""Descriptions of the data that a generated script loads, for `shared/data.py.jinja`."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from honest_tuning.data.dataset import Dataset

PREPARED_FILE = "prepared.csv"
"""The file from which a script reads a user's table, and the `source` of that table's data set."""


def describe_csv(file_name: str, frame: pd.DataFrame, column_pattern: str = "") -> dict[str, Any]:
    """Return the values with which a script reads `file_name` and checks that it equals `frame`.

    `column_pattern` is a regular expression for the columns of `frame`, if the file has others too.
    """
    # NaN and zero each have several bit patterns, which would give different digests.
    cells = np.nan_to_num(frame.to_numpy(float), nan=np.pi) + 0.0
    return {
        "file_name": file_name,
        "column_pattern": column_pattern,
        "signature": (cells.shape, hashlib.sha256(cells.tobytes()).hexdigest()[:16]),
    }


def describe_dataset(dataset: Dataset, frame: pd.DataFrame) -> dict[str, Any]:
    """Return the values with which a script loads `dataset`, whose table is `frame`."""
    groups_variable = None if dataset.groups is None else "groups"
    return {
        "source": dataset.source,
        "csv": describe_csv(PREPARED_FILE, frame),
        "n_samples": len(dataset.y),
        "n_features": dataset.X.shape[1],
        "is_classification": bool(dataset.class_names),
        "groups_variable": groups_variable if dataset.times is None else "times",
    }
