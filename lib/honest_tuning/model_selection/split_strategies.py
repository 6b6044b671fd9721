"""Split strategies: the splitters that a data set needs, and the check that a split is valid."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
)

from honest_tuning.data.dataset import MIN_GROUPS, MIN_TIME_STEPS, Dataset, Indices
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message
from honest_tuning.model_selection.time_splitters import ForwardHoldout, ForwardSplit

N_SPLITS = 5
TEST_SIZE = 0.3
N_TIME_BLOCKS = 20

type CVSplits = list[tuple[Indices, Indices]]
"""Pairs of (train, test) indices."""


@dataclass(frozen=True)
class SplitStrategy:
    """Base class of the strategies, which hold no state."""

    name: ClassVar[str]
    description: ClassVar[Message]

    def make_kfold(self, dataset: Dataset, seed: Any, n_splits: int = N_SPLITS) -> Any:
        """Return a cross-validator with `n_splits` folds."""
        raise NotImplementedError

    def make_holdout(self, seed: Any, *, stratify: bool) -> Any:
        """Return a cross-validator with one train/test split."""
        raise NotImplementedError

    def get_groups(self, dataset: Dataset) -> Any:
        """Return the `groups` argument for this strategy's cross-validators, or `None`."""
        return None

    def get_bootstrap_units(self, dataset: Dataset) -> Indices:
        """Return each sample's unit. A bootstrap resamples whole units."""
        return np.arange(dataset.n_samples)

    def is_leaking(self, dataset: Dataset, train: Indices, test: Indices) -> bool:
        """Return whether the split violates the strategy."""
        is_train = np.zeros(dataset.n_samples, dtype=bool)
        is_train[train] = True
        return bool(is_train[test].any())

    def check_dataset(self, dataset: Dataset) -> None:
        """Raise `InputError` if `dataset` has too few groups or times for the default splits."""

    def make_size_error(self, dataset: Dataset, n_train: int) -> InputError:
        """Return the error for a split that leaves only `n_train` training samples."""
        return InputError(
            "One split leaves only {left:n} rows to train on, which is too few for this search.",
            left=n_train,
        )

    def verify_splits(self, dataset: Dataset, splits: Iterable[tuple[Indices, Indices]]) -> None:
        """Raise if a split that is about to be scored leaks, which would be an internal error."""
        if any(self.is_leaking(dataset, train, test) for train, test in splits):
            raise AssertionError(f"A split violates the {self.name} strategy.")

    def split_holdout(
        self, dataset: Dataset, seed: int, *, stratify: bool
    ) -> tuple[Indices, Indices]:
        """Return the (train, test) indices of one split of all samples."""
        splitter = self.make_holdout(seed, stratify=stratify)
        train, test = next(splitter.split(dataset.y, dataset.y, self.get_groups(dataset)))
        return train, test

    def split_kfold(self, dataset: Dataset, indices: Indices, seed: int) -> CVSplits:
        """Return `N_SPLITS` folds of the samples at `indices`, as indices into `dataset`."""
        splits = self.apply_splitter(dataset, self.make_kfold(dataset, seed), indices)
        if len(splits) < N_SPLITS:
            raise self.make_size_error(dataset, len(indices))
        return [(indices[train], indices[test]) for train, test in splits]

    def apply_splitter(self, dataset: Dataset, splitter: Any, indices: Indices) -> CVSplits:
        """Return the splits of one of this strategy's cross-validators, relative to `indices`.

        `StratifiedGroupKFold` can leave a fold empty if the groups are uneven; it is omitted.
        """
        groups = self.get_groups(dataset)
        try:
            splits = splitter.split(
                indices, dataset.y[indices], None if groups is None else groups[indices]
            )
            non_empty = [(train, test) for train, test in splits if len(test)]
        except ValueError as error:
            raise self.make_size_error(dataset, len(indices)) from error
        if not all(len(train) for train, _ in non_empty):
            raise self.make_size_error(dataset, 0)
        return non_empty


@dataclass(frozen=True)
class Shuffled(SplitStrategy):
    """For independent samples."""

    name = "shuffled"
    description = Message(
        "A split takes out 30% of the rows as the test set and deals the rest into five "
        "folds. Every part keeps the mix of the two classes."
    )

    def make_kfold(self, dataset: Dataset, seed: Any, n_splits: int = N_SPLITS) -> Any:
        splitter_type = StratifiedKFold if dataset.class_names else KFold
        return splitter_type(n_splits, shuffle=True, random_state=seed)

    def make_holdout(self, seed: Any, *, stratify: bool) -> Any:
        # `train_test_split` calls these, after checks that take as long as the split itself.
        splitter_type = StratifiedShuffleSplit if stratify else ShuffleSplit
        return splitter_type(1, test_size=TEST_SIZE, random_state=seed)


@dataclass(frozen=True)
class Grouped(SplitStrategy):
    """No group has samples in both the training and the test set."""

    name = "grouped"
    description = Message(
        "A split takes out 30% of the groups as the test set and deals the rest into five "
        "folds. A group's rows always stay together."
    )

    def make_kfold(self, dataset: Dataset, seed: Any, n_splits: int = N_SPLITS) -> Any:
        splitter_type = StratifiedGroupKFold if dataset.class_names else GroupKFold
        return splitter_type(n_splits, shuffle=True, random_state=seed)

    def make_holdout(self, seed: Any, *, stratify: bool) -> Any:
        return GroupShuffleSplit(1, test_size=TEST_SIZE, random_state=seed)

    def get_groups(self, dataset: Dataset) -> Indices:
        assert dataset.groups is not None
        return dataset.groups

    def get_bootstrap_units(self, dataset: Dataset) -> Indices:
        return self.get_groups(dataset)

    def is_leaking(self, dataset: Dataset, train: Indices, test: Indices) -> bool:
        groups = self.get_groups(dataset)
        return bool(np.isin(groups[test], groups[train]).any())

    def check_dataset(self, dataset: Dataset) -> None:
        if (n_groups := len(np.unique(self.get_groups(dataset)))) < MIN_GROUPS:
            raise InputError(
                "The group column needs at least {needed:n} different values, and has {count:n}. "
                "Choose a finer one.",
                count=n_groups,
                needed=MIN_GROUPS,
            )

    def make_size_error(self, dataset: Dataset, n_train: int) -> InputError:
        return InputError(
            "The groups are too uneven: the largest has {largest:n} of the {rows:n} rows, and one "
            "split leaves only {left:n} to train on, which is too few for this search. Add rows to "
            "the small groups, or use a finer group column.",
            largest=np.bincount(self.get_groups(dataset)).max(),
            rows=dataset.n_samples,
            left=n_train,
        )


@dataclass(frozen=True)
class Ordered(SplitStrategy):
    """Every training sample is earlier than every test sample."""

    gap: int = 0
    """The number of samples that its folds leave out between training and test set."""

    name = "ordered"
    description = Message(
        "A split ends at a random time in the last 30% of the period, tests on the last 30% of "
        "the times before that, and tunes on the rest. The later half of those is cut into five "
        "folds, and each is scored by a model trained on all that came before it."
    )

    def make_kfold(self, dataset: Dataset, seed: Any, n_splits: int = N_SPLITS) -> Any:
        return ForwardSplit(n_splits, self.gap)

    def make_holdout(self, seed: Any, *, stratify: bool) -> Any:
        return ForwardHoldout(seed)

    def get_groups(self, dataset: Dataset) -> Indices:
        assert dataset.times is not None
        return dataset.times

    def get_bootstrap_units(self, dataset: Dataset) -> Indices:
        """Return blocks of consecutive times, because adjacent samples are correlated."""
        times = self.get_groups(dataset)
        blocks: Indices = times * N_TIME_BLOCKS // (times.max() + 1)
        return blocks

    def is_leaking(self, dataset: Dataset, train: Indices, test: Indices) -> bool:
        times = self.get_groups(dataset)
        return bool(len(train) and len(test) and times[train].max() >= times[test].min())

    def check_dataset(self, dataset: Dataset) -> None:
        if (n_times := self.get_groups(dataset).max() + 1) < MIN_TIME_STEPS:
            raise InputError(
                "The time column needs at least {needed:n} different values, and has {count:n}. "
                "Choose a finer one.",
                count=n_times,
                needed=MIN_TIME_STEPS,
            )


def select_strategy(dataset: Dataset, gap: int = 0) -> SplitStrategy:
    """Return the strategy that the groups or times of `dataset` require."""
    if dataset.times is not None:
        return Ordered(gap)
    return Shuffled() if dataset.groups is None else Grouped()
