"""The `Dataset` container, and row and column selection for any type of `X`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import narwhals as nw

from honest_tuning.data.labels import make_positive_class_error
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message

Indices = NDArray[np.intp]
MIN_CLASS_SAMPLES = 10
"""Minimum class size for the class to occur in the test set and in each of five folds."""
MIN_GROUPS, MIN_TIME_STEPS = 10, 24


@dataclass(frozen=True, eq=False)
class Dataset:
    """A feature matrix with its target, and the metadata that splitters and pages need."""

    name: str | Message
    X: Any
    """A float array with NaN for missing values and codes for categories, or the unconverted input
    of a user's estimator."""
    y: NDArray[Any]
    """Class indices in sorted label order, which stratified splits depend on; floats for
    regression."""
    positive_index: int
    class_names: tuple[str | Message, ...]
    """The name of each class index. The lessons need two; regression has none."""
    feature_names: tuple[str, ...]
    categorical_indices: tuple[int, ...] = ()
    groups: Indices | None = None
    is_positive_ambiguous: bool = False
    """Whether `positive_index` is a fallback, valid only for metrics symmetric in the classes."""
    times: Indices | None = None
    """The dense rank of each sample's time, if the samples are ordered in time."""
    group_labels: Any = None
    """The original group labels, if they sort like `groups`."""
    row_noun: Message = field(default_factory=lambda: Message("rows"))
    description: Message | None = None
    credit: Message | None = None
    source: str = ""
    """How a generated script loads it: a built-in name, "simulated" or `PREPARED_FILE`."""
    has_missing: bool = field(init=False, default=False)
    digest: str = field(init=False, default="")
    """A SHA-256 hash of every value. Streamlit's own hash only samples large arrays."""

    def __post_init__(self) -> None:
        if isinstance(self.X, np.ndarray) and self.X.dtype == np.float64:
            hasher = hashlib.sha256(
                repr((self.X.shape, self.positive_index, self.categorical_indices)).encode()
            )
            for array in (self.X, self.y, self.groups, self.times):
                hasher.update(b"" if array is None else np.ascontiguousarray(array).data)
            object.__setattr__(self, "digest", hasher.hexdigest())
            object.__setattr__(self, "has_missing", bool(np.isnan(self.X).any()))

    @property
    def n_samples(self) -> int:
        return len(self.y)

    @property
    def positive_name(self) -> str:
        return str(self.class_names[self.positive_index])

    @property
    def negative_name(self) -> str:
        return str(self.class_names[1 - self.positive_index])

    def check_class_counts(self) -> None:
        """Raise `InputError` if a class has fewer than `MIN_CLASS_SAMPLES` samples."""
        class_counts = np.bincount(self.y, minlength=2)
        if class_counts.min() < MIN_CLASS_SAMPLES:
            raise InputError(
                "The class “{name}” has too few rows ({count:n}). Each class needs at least "
                "{needed:n}, so that the test set and every fold get some.",
                name=self.class_names[class_counts.argmin()],
                count=class_counts.min(),
                needed=MIN_CLASS_SAMPLES,
            )

    def check_positive_class(self) -> None:
        """Raise `AmbiguousInputError` if the positive class is neither given nor conventional."""
        if self.is_positive_ambiguous:
            raise make_positive_class_error(map(str, self.class_names))


def draw_stratified_sample(y: NDArray[Any], n_samples: int) -> Indices:
    """Return the sorted indices of a deterministic sample with the class proportions of `y`.

    No class is reduced below `MIN_CLASS_SAMPLES`. A continuous `y` is a single stratum.
    """
    if n_samples >= len(y):
        return np.arange(len(y))
    labels = y if y.dtype.kind == "i" else np.zeros(len(y), int)
    *minority_strata, majority_stratum = sorted(
        (np.flatnonzero(labels == label) for label in np.unique(labels)), key=len
    )
    rng = np.random.default_rng(0)
    sampled = [
        rng.permutation(stratum)[: max(round(n_samples * len(stratum) / len(y)), MIN_CLASS_SAMPLES)]
        for stratum in minority_strata
    ]
    n_remaining = max(n_samples - sum(map(len, sampled)), MIN_CLASS_SAMPLES)
    sampled.append(rng.permutation(majority_stratum)[:n_remaining])
    return np.sort(np.concatenate(sampled))


def is_non_pandas_frame(X: Any) -> bool:
    """Return whether `X` is a data frame of another library than pandas, such as Polars."""
    return not isinstance(X, pd.DataFrame | np.ndarray) and isinstance(
        nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def take_rows(X: Any, indices: Indices) -> Any:
    """Return a copy of the rows of `X` at `indices`, in the same container type."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.take(indices)
    return nw.from_native(X)[indices].to_native() if is_non_pandas_frame(X) else X[indices]


def take_columns(X: Any, indices: Sequence[int]) -> Any:
    """Return the columns of `X` at `indices`, in the same container type."""
    if isinstance(X, pd.DataFrame):
        return X.take(indices, axis=1)
    return nw.from_native(X)[:, indices].to_native() if is_non_pandas_frame(X) else X[:, indices]
