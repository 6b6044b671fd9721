"""The outer splits of an evaluation: the strategy's own, or the user's after verification."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit, check_cv

from honest_tuning.data.preparation.table import PreparedData
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.model_selection.estimators import is_splitter
from honest_tuning.model_selection.inner_splits import apply_user_splitter
from honest_tuning.model_selection.split_strategies import (
    N_SPLITS,
    CVSplits,
    Grouped,
    Shuffled,
    SplitStrategy,
)

MIN_SAMPLES = 30
MIN_GROUPS_WITH_OWN_SPLITTER = 3


def follows_strategy(cv: Any) -> bool:
    """Return whether `cv` leaves the choice of splitter to the lab."""
    return cv is None or isinstance(cv, Integral)


def make_outer_splitters(
    prepared: PreparedData,
    strategy: SplitStrategy,
    n_splits: int | None,
    repeats: int,
    seed: int,
    *,
    allow_few_groups: bool,
) -> list[Any]:
    """Return one splitter for each repeat. With `n_splits`, there is a single repeat."""
    dataset = prepared.dataset
    if n_splits is not None and n_splits < 2:
        raise InputError("cv must be at least 2; got {value}.", value=n_splits)
    if n_splits is not None and isinstance(strategy, Shuffled):
        return [check_cv(n_splits, dataset.y, classifier=bool(dataset.class_names))]
    if dataset.class_names:
        dataset.check_class_counts()
    if dataset.n_samples < MIN_SAMPLES:
        raise InputError(
            "Nested cross-validation needs at least {needed:n} rows, and there are {count:n}.",
            needed=MIN_SAMPLES,
            count=dataset.n_samples,
        )
    n_groups = len(np.unique(dataset.groups)) if dataset.groups is not None else 0
    if not ((allow_few_groups or n_splits) and n_groups >= MIN_GROUPS_WITH_OWN_SPLITTER):
        strategy.check_dataset(dataset)
    if isinstance(strategy, Grouped) and n_groups < (n_splits or 0):
        raise InputError(
            "cv={value} needs as many groups, and there are {count:n}.",
            value=n_splits,
            count=n_groups,
        )
    if isinstance(strategy, Grouped) and n_groups <= (n_splits or N_SPLITS):
        return [LeaveOneGroupOut()]
    if n_splits is not None or dataset.times is not None:  # Forward splits have no randomness.
        return [strategy.make_kfold(dataset, seed, n_splits or N_SPLITS)]
    return [strategy.make_kfold(dataset, seed * repeats + repeat) for repeat in range(repeats)]


def apply_user_cv(cv: Any, prepared: PreparedData, strategy: SplitStrategy) -> CVSplits:
    """Return the splits of a user's splitter or list, as indices into the prepared data set."""
    dataset = prepared.dataset
    try:
        if is_splitter(cv) and not isinstance(cv, PredefinedSplit):
            y = None if prepared.labels is None else prepared.labels.to_numpy()
            splits = apply_user_splitter(cv, dataset, strategy, np.arange(dataset.n_samples), y)
        else:  # These index the caller's rows, some of which may have been excluded.
            positions = np.full(prepared.n_input_rows or dataset.n_samples, -1)
            positions[prepared.get_input_indices()] = np.arange(dataset.n_samples)
            mapped = ((positions[train], positions[test]) for train, test in check_cv(cv).split())
            splits = [(train[train >= 0], test[test >= 0]) for train, test in mapped]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError("Your splits could not be made: {why}", why=error) from error
    splits = [(train, test) for train, test in splits if len(test)]
    if len(splits) < 2:
        raise InputError(
            "cv must give at least two splits for an interval; got {count:n}.", count=len(splits)
        )
    for number, (train, test) in enumerate(splits, 1):
        if not len(train) or Shuffled().is_leaking(dataset, train, test):
            raise InputError(
                "Split {number} of cv has no training rows, or tests on some of them.",
                number=number,
            )
    return splits


def check_user_splits(splits: CVSplits, prepared: PreparedData, strategy: SplitStrategy) -> None:
    """Refuse splits that violate stated groups or times, and ask if these were only detected."""
    for number, (train, test) in enumerate(splits, 1):
        if not strategy.is_leaking(prepared.dataset, train, test):
            continue
        if prepared.is_dependence_specified:
            raise InputError(
                "{reason} Split {number} of cv breaks that rule. Omit cv or pass a number of "
                "folds, which follow it, or pass a splitter that does.",
                reason=prepared.split_reason,
                number=number,
            )
        raise AmbiguousInputError(
            "{reason} Split {number} of cv breaks that rule. Omit cv or pass a number of folds, "
            "which follow it, unless the rows are independent.",
            reason=prepared.split_reason,
            number=number,
        ).ask_for("independent")
