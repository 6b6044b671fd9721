"""Infer the properties of a search's splits that its fold scores do not record."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from honest_tuning.errors import AmbiguousInputError, Argument, InputError

MAX_ASSUMED_FOLDS = 10
_SYNTHETIC_SAMPLE_COUNT = 2_520
"""The least common multiple of 1 to 10, so that the usual numbers of folds divide it."""


@dataclass(frozen=True)
class SplitSummary:
    """In every constructor, `n_splits` is the number of scores that each candidate has."""

    test_train_ratio: float | None = None
    """The number of test samples over the number of training samples; None if unknown."""
    has_overlap: bool | None = None
    """Whether any sample is in more than one test set; None if unknown."""
    is_assumed: bool = False

    @classmethod
    def from_options(cls, n_splits: int, folds: Any, test_share: float | None) -> SplitSummary:
        """Summarize the splits that `audit`'s `folds` or `test_share` describes."""
        if test_share is not None:
            if folds is not None or not 0 < test_share < 1:
                raise InputError(
                    "{test_share} must be between 0 and 1, and cannot be combined with "
                    "{folds}; got {value}.",
                    test_share=Argument("test_share"),
                    folds=Argument("folds"),
                    value=test_share,
                )
            return cls(test_share / (1 - test_share), has_overlap=True)
        if not isinstance(folds, int | np.integer):
            return cls.from_cv(folds, n_splits)
        if folds < 2 or n_splits % folds:
            raise AmbiguousInputError(
                "Each setting has {count:n} scores, which are no whole repeats of {folds} folds.",
                count=n_splits,
                folds=folds,
            ).ask_for("folds", list_fold_counts(n_splits), "test_share")
        return cls(1 / (folds - 1), has_overlap=bool(n_splits > folds))

    @classmethod
    def from_split_count(cls, n_splits: int) -> SplitSummary:
        """Assume unrepeated K-fold if `n_splits` is small or prime; otherwise assume nothing."""
        if n_splits <= MAX_ASSUMED_FOLDS or list_fold_counts(n_splits) == [n_splits]:
            return cls(1 / (n_splits - 1), has_overlap=False, is_assumed=True)
        return cls()

    @classmethod
    def from_cv(cls, cv: Any, n_splits: int) -> SplitSummary:
        """Summarize a list of splits, or the splits that a splitter makes of synthetic samples."""
        if cv is None or isinstance(cv, int | np.integer):
            return cls(1 / (n_splits - 1), has_overlap=False)
        if not hasattr(cv, "split"):
            return cls._from_splits(cv if isinstance(cv, Iterable) else [], n_splits)
        small, large = (
            cls._from_synthetic_samples(cv, factor * _SYNTHETIC_SAMPLE_COUNT, n_splits)
            for factor in (2, 4)
        )
        if small.test_train_ratio is None or large.test_train_ratio is None:
            return cls._from_synthetic_samples(cv, n_splits, n_splits)  # As for LeaveOneOut.
        # With an integer `test_size`, the ratio depends on the real number of samples.
        is_constant = math.isclose(small.test_train_ratio, large.test_train_ratio, rel_tol=0.01)
        return large if is_constant else cls(None, large.has_overlap)

    @classmethod
    def _from_synthetic_samples(cls, cv: Any, n_samples: int, n_splits: int) -> SplitSummary:
        indices = np.arange(n_samples)
        # LeaveOneGroupOut needs exactly `n_splits` groups; other splitters need at least that.
        for groups in (indices, indices % n_splits):
            with warnings.catch_warnings(action="ignore"):
                try:
                    splits = cv.split(indices[:, None], indices % 2, groups)
                    summary = cls._from_splits(splits, n_splits)
                except Exception:  # A custom splitter may need the real data.
                    continue
            if summary.test_train_ratio is not None:
                return summary
        return cls()

    @classmethod
    def _from_splits(cls, splits: Iterable[Any], n_splits: int) -> SplitSummary:
        n_train, test_sets = 0, []
        for train, test in islice(splits, n_splits + 1):
            n_train += len(_to_indices(train))
            test_sets.append(_to_indices(test))
        if len(test_sets) != n_splits or not n_train:
            return cls()
        test_indices = np.concatenate(test_sets)
        return cls(len(test_indices) / n_train, len(np.unique(test_indices)) < len(test_indices))


def list_fold_counts(n_splits: int) -> list[int]:
    """Return every K for which repeated K-fold can give `n_splits` splits."""
    return [n_folds for n_folds in range(2, n_splits + 1) if not n_splits % n_folds]


def _to_indices(indices_or_mask: Any) -> Any:
    array = np.asarray(indices_or_mask)
    return np.flatnonzero(array) if array.dtype == bool else array
