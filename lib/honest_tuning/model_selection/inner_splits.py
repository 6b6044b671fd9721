"""Makes the cross-validation inside an estimator follow the data set's groups or time order.

A component that is fitted on the whole training set gets explicit, verified splits as its `cv`.
One that is fitted on a subset, such as a step inside a search, gets a splitter and receives the
groups by metadata routing.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from honest_tuning.data.dataset import Dataset, Indices, take_rows
from honest_tuning.model_selection.estimators import (
    Component,
    clone_with_params,
    get_public_name,
    is_splitter,
    iter_components,
)
from honest_tuning.model_selection.predictors import Params
from honest_tuning.model_selection.split_strategies import (
    N_SPLITS,
    CVSplits,
    Grouped,
    Ordered,
    Shuffled,
    SplitStrategy,
)
from honest_tuning.model_selection.time_splitters import TimeBlockKFold

INNER_SEED_OFFSET = 1_000
"""Added to the seed, so that inner and outer folds are shuffled differently."""
_MAX_INHERITED_SPLITS = 10
_PASS_ALL_SAMPLES = {
    "sklearn.compose.ColumnTransformer",
    "sklearn.compose.TransformedTargetRegressor",
    "sklearn.ensemble.VotingClassifier",
    "sklearn.ensemble.VotingRegressor",
    "sklearn.feature_selection.RFE",
    "sklearn.feature_selection.SelectFromModel",
    "sklearn.model_selection.FixedThresholdClassifier",
    "sklearn.multiclass.OneVsRestClassifier",
    "sklearn.pipeline.FeatureUnion",
}
"""Meta-estimators, besides pipelines, that fit their components on all samples in order."""
_CROSS_FITTERS = {
    "sklearn.ensemble.StackingClassifier",
    "sklearn.ensemble.StackingRegressor",
    "sklearn.preprocessing.TargetEncoder",
}
"""These need every sample in exactly one test fold, which forward splits cannot provide."""


@dataclass(frozen=True, eq=False)
class FitSpec:
    """An estimator with all that is needed to fit it on any training set of `dataset`."""

    estimator: Any
    dataset: Dataset
    strategy: SplitStrategy
    fit_params: Params = field(default_factory=dict)
    """A value with one entry for each sample of `dataset` is indexed like `X`."""
    inner_splitters: Params = field(default_factory=dict)
    """By `cv` parameter, the splitter to apply to the training set."""
    routes_groups: bool = False
    replaced: tuple[str, ...] = ()
    """The `cv` parameters whose value was replaced to follow `strategy`."""
    unreachable: tuple[str, ...] = ()
    """The `cv` parameters to which scikit-learn cannot route the groups."""

    @property
    def cross_fitted(self) -> list[str]:
        """The `cv` parameters that hold out blocks of time, because they cannot go forward."""
        params = self.estimator.get_params() | self.inner_splitters
        return [name for name, value in params.items() if isinstance(value, TimeBlockKFold)]

    @contextmanager
    def bind(self, train: Indices) -> Iterator[tuple[Any, Params]]:
        """Yield the estimator and its fit parameters for `train`. Fit it inside the block."""
        estimator, fit_params = self.estimator, take_params(self.fit_params, self.dataset, train)
        for name, splitter in self.inner_splitters.items():
            splits = apply_user_splitter(splitter, self.dataset, self.strategy, train)
            if not splits or not all(len(fitted) for fitted, _ in splits):
                raise self.strategy.make_size_error(self.dataset, len(train))
            if not isinstance(splitter, TimeBlockKFold):  # Nothing is scored on those splits.
                self.strategy.verify_splits(self.dataset, ((train[a], train[b]) for a, b in splits))
            estimator = clone(estimator).set_params(**{name: splits})
        if self.routes_groups:
            fit_params["groups"] = get_splitter_groups(self.dataset, self.strategy)[train]
        with config_context(enable_metadata_routing=self.routes_groups or None):
            yield estimator, fit_params


def take_params(params: Params, dataset: Dataset, indices: Indices) -> Params:
    """Return `params` with the per-sample values reduced to the samples at `indices`."""
    return {
        name: take_rows(value, indices) if is_per_sample(value, dataset.n_samples) else value
        for name, value in params.items()
    }


def is_per_sample(value: Any, n_samples: int) -> bool:
    return tuple(getattr(value, "shape", ()))[:1] == (n_samples,)


def get_splitter_groups(dataset: Dataset, strategy: SplitStrategy) -> Any:
    """Return the `groups` argument for a user's splitter: the original labels where possible."""
    has_labels = isinstance(strategy, Grouped) and dataset.group_labels is not None
    return dataset.group_labels if has_labels else strategy.get_groups(dataset)


def apply_user_splitter(
    splitter: Any, dataset: Dataset, strategy: SplitStrategy, indices: Indices, y: Any = None
) -> CVSplits:
    """Return the splits with a non-empty test set, as positions in `indices`."""
    groups, positions = get_splitter_groups(dataset, strategy), np.arange(len(indices))
    with warnings.catch_warnings(action="ignore"):  # `KFold` warns that it ignores `groups`.
        splits = splitter.split(
            take_rows(dataset.X, indices),
            (dataset.y if y is None else y)[indices],
            None if groups is None else groups[indices],
        )
        return [(positions[train], positions[test]) for train, test in splits if len(test)]


def consumes_groups(value: Any, method: str) -> bool:
    """Return whether metadata routing delivers `groups` to `value` or to one of its components."""
    try:
        return bool(get_routing_for_object(value).consumes(method, ["groups"]))
    except Exception:  # Routing is not implemented, or fails: `RidgeCV` recurses without end.
        return False


def find_cv_components(estimator: Any) -> list[Component]:
    """Return the components of `estimator` that cross-validate."""
    return [
        component
        for component in iter_components(estimator)
        if not isinstance(component.params.get("cv", "prefit"), str)
    ]


def make_fit_spec(
    estimator: Any,
    dataset: Dataset,
    strategy: SplitStrategy,
    training_sets: Sequence[Indices],
    seed: int,
    fit_params: Params | None = None,
) -> FitSpec:
    """Choose a splitter for each `cv` parameter that is valid on all of `training_sets`.

    A user's splitter is kept if it is valid. Anything else is replaced by the strategy's splitter
    with the same number of folds.
    """
    fit_params = fit_params or {}
    is_unconstrained = isinstance(strategy, Shuffled) and dataset.groups is None
    if is_unconstrained or not find_cv_components(estimator):
        return FitSpec(estimator, dataset, strategy, fit_params)

    estimator, inner_splitters, replaced, unreachable = clone(estimator), {}, [], []
    is_routing = get_config()["enable_metadata_routing"]
    for component in find_cv_components(estimator):
        name, cv = component.qualify_param("cv"), component.params["cv"]
        is_nested = not _receives_all_samples(component)
        is_valid = is_splitter(cv) and _is_valid(cv, dataset, strategy, training_sets)
        if isinstance(strategy, Shuffled):  # The comparison run, which has no groups to pass.
            if is_splitter(cv) and not is_valid:
                component.value.cv = strategy.make_kfold(dataset, seed + INNER_SEED_OFFSET)
            continue
        splitter = cv
        if not is_valid or (is_nested and not consumes_groups(cv, "split")):
            splitter = _replace_splitter(component, dataset, strategy, training_sets, seed)
        if not is_nested:
            inner_splitters[name] = splitter
        elif (is_routing or not fit_params) and _can_route_groups(estimator, component, splitter):
            component.value.cv = splitter
        else:
            unreachable.append(name)
            continue
        replaced += [name] * (splitter is not cv)

    with_explicit_splits = clone_with_params(estimator, dict.fromkeys(inner_splitters, N_SPLITS))
    routes_groups = (
        not isinstance(strategy, Shuffled)
        and (is_routing or not fit_params)
        and consumes_groups(with_explicit_splits, "fit")
    )
    return FitSpec(
        estimator,
        dataset,
        strategy,
        fit_params,
        inner_splitters,
        routes_groups,
        tuple(replaced),
        tuple(unreachable),
    )


def _receives_all_samples(component: Component) -> bool:
    return not component.is_candidate and all(
        not any(hasattr(step, "fit_resample") for _, step in ancestor.steps)
        if isinstance(ancestor, Pipeline)
        else get_public_name(type(ancestor)) in _PASS_ALL_SAMPLES
        for ancestor in component.ancestors
    )


def _is_valid(
    splitter: Any, dataset: Dataset, strategy: SplitStrategy, training_sets: Sequence[Indices]
) -> bool:
    for indices in training_sets:
        try:
            splits = apply_user_splitter(splitter, dataset, strategy, indices)
        except Exception:  # Too few groups or samples for it, or it needs groups and gets none.
            return False
        if not splits or any(
            not len(train) or strategy.is_leaking(dataset, indices[train], indices[test])
            for train, test in splits
        ):
            return False
    return True


def make_inner_splitter(
    dataset: Dataset,
    strategy: SplitStrategy,
    training_sets: Sequence[Indices],
    seed: int,
    n_splits: int = N_SPLITS,
) -> Any:
    """Return the strategy's splitter, with fewer folds if a training set has too few groups."""
    if (groups := strategy.get_groups(dataset)) is not None:
        n_groups = min(len(np.unique(groups[indices])) for indices in training_sets)
        if isinstance(strategy, Ordered):
            n_splits = max(2, min(n_splits, n_groups // 2))
        elif n_groups <= n_splits:
            return LeaveOneGroupOut()
    return strategy.make_kfold(dataset, seed + INNER_SEED_OFFSET, n_splits)


def _replace_splitter(
    component: Component,
    dataset: Dataset,
    strategy: SplitStrategy,
    training_sets: Sequence[Indices],
    seed: int,
) -> Any:
    cv = component.params["cv"]
    inherited = min(getattr(cv, "n_splits", N_SPLITS), _MAX_INHERITED_SPLITS)
    n_splits = int(cv) if isinstance(cv, Integral) else inherited
    if isinstance(cv, float) or n_splits == 1:
        return strategy.make_holdout(seed + INNER_SEED_OFFSET, stratify=True)
    if not _receives_all_samples(component):  # It gets about half of the groups, at worst.
        groups = strategy.get_groups(dataset)
        training_sets = [
            indices[groups[indices] <= np.median(np.unique(groups[indices]))]
            for indices in training_sets
        ]
    splitter = make_inner_splitter(dataset, strategy, training_sets, seed, n_splits)
    name = get_public_name(type(component.value))
    is_calibration = name == "sklearn.calibration.CalibratedClassifierCV"
    is_cross_fitter = name in _CROSS_FITTERS or (
        is_calibration and not component.params["ensemble"]
    )
    is_ordered = isinstance(strategy, Ordered)
    return TimeBlockKFold(splitter.n_splits) if is_ordered and is_cross_fitter else splitter


def _can_route_groups(estimator: Any, component: Component, splitter: Any) -> bool:
    """Return whether `groups` reaches `component` if only that component requests it."""
    if component.is_candidate:
        return False
    probe = clone(estimator)
    for other in find_cv_components(probe):
        other.value.cv = splitter if other.path == component.path else N_SPLITS
    return consumes_groups(probe, "fit")
