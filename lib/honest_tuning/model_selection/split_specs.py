"""Specifications of the samples that a score table is tuned and tested on."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit

from honest_tuning.data.dataset import Dataset, Indices
from honest_tuning.model_selection.split_strategies import CVSplits, SplitStrategy

NO_INDICES = np.array([], dtype=np.intp)


class Partition(NamedTuple):
    """Indices into the data set. `folds` are (train, validation) pairs within `train`."""

    train: Indices
    test: Indices
    folds: CVSplits


@dataclass(frozen=True)
class SplitSpec:
    store_predictions: bool = field(default=False, kw_only=True)
    """Whether to keep each sample's predictions, which are over ten times the scores' size."""

    test_all_candidates: bool = field(default=True, kw_only=True)
    """If false, only candidates that can win the full search are fitted for a test score."""

    ranking_metrics: bool = field(default=True, kw_only=True)
    """Whether to compute the metrics that sort every candidate's scores."""

    @property
    def cost_key(self) -> SplitSpec:
        """Equal for specifications that differ only in their seed."""
        return self

    def extend_dataset(self, dataset: Dataset) -> Dataset:
        """Return the data to partition. A subclass may append samples, made in the worker."""
        return dataset

    def make_partition(self, dataset: Dataset, strategy: SplitStrategy) -> Partition:
        raise NotImplementedError


@dataclass(frozen=True)
class Holdout(SplitSpec):
    """Cross-validate on a stratified 70%, or on `n_train` samples of it, and test on the rest."""

    seed: int
    n_train: int | None = None

    @property
    def cost_key(self) -> SplitSpec:
        return Holdout(0, self.n_train)

    def make_partition(self, dataset: Dataset, strategy: SplitStrategy) -> Partition:
        train, test = strategy.split_holdout(dataset, self.seed, stratify=True)
        if self.n_train is not None:
            splitter = StratifiedShuffleSplit(1, train_size=self.n_train, random_state=self.seed)
            train = train[next(splitter.split(train, dataset.y[train]))[0]]
        return Partition(train, test, strategy.split_kfold(dataset, train, self.seed))


@dataclass(frozen=True)
class UnstratifiedHoldout(SplitSpec):
    """A 70/30 split without stratification or cross-validation."""

    seed: int

    @property
    def cost_key(self) -> SplitSpec:
        return UnstratifiedHoldout(0)

    def make_partition(self, dataset: Dataset, strategy: SplitStrategy) -> Partition:
        return Partition(*strategy.split_holdout(dataset, self.seed, stratify=False), folds=[])


@dataclass(frozen=True)
class TimingHoldout(SplitSpec):
    """One fit of every candidate, to be timed."""

    def make_partition(self, dataset: Dataset, strategy: SplitStrategy) -> Partition:
        return Partition(*strategy.split_holdout(dataset, 0, stratify=True), folds=[])


@dataclass(frozen=True)
class AllSamples(SplitSpec):
    """Cross-validate on all samples, with an empty test set."""

    def make_partition(self, dataset: Dataset, strategy: SplitStrategy) -> Partition:
        indices = np.arange(dataset.n_samples)
        return Partition(indices, NO_INDICES, strategy.split_kfold(dataset, indices, seed=0))


@dataclass(frozen=True)
class OuterFold(SplitSpec):
    """One outer fold of nested cross-validation."""

    index: int
    seed: int = 0
    """With 0, the outer folds are the folds of `AllSamples`."""

    def make_partition(self, dataset: Dataset, strategy: SplitStrategy) -> Partition:
        train, test = strategy.split_kfold(dataset, np.arange(dataset.n_samples), self.seed)[
            self.index
        ]
        return Partition(train, test, strategy.split_kfold(dataset, train, seed=1))
