"""Turns the arguments of an evaluation into verified splits, configured searches and jobs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config, metrics
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from honest_tuning.data.dataset import Dataset, Indices, take_rows
from honest_tuning.data.preparation.table import PreparedData
from honest_tuning.errors import AmbiguousInputError, Argument, InputError
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.estimators import (
    clone_with_seed,
    find_search,
    get_final_step,
    is_splitter,
    iter_components,
    replace_final_step,
)
from honest_tuning.model_selection.evaluation import outer_splits, scorers
from honest_tuning.model_selection.evaluation.nested_cv import OuterFoldJob
from honest_tuning.model_selection.evaluation.scorers import Scorer
from honest_tuning.model_selection.evaluation.search import Search
from honest_tuning.model_selection.inner_splits import (
    INNER_SEED_OFFSET,
    consumes_groups,
    is_per_sample,
    make_fit_spec,
    make_inner_splitter,
)
from honest_tuning.model_selection.intervals import estimate_effective_size
from honest_tuning.model_selection.model_registry import get_model_spec
from honest_tuning.model_selection.model_spec import BUILTIN_CONFIG, ModelSpec, add_model_prefix
from honest_tuning.model_selection.predictors import Params
from honest_tuning.model_selection.split_specs import NO_INDICES
from honest_tuning.model_selection.split_strategies import (
    N_SPLITS,
    CVSplits,
    Shuffled,
    SplitStrategy,
    select_strategy,
)

DEFAULT_REPEATS, MAX_REPEATS = 3, 100
MAX_SEED = 2**24 - 1


@dataclass(frozen=True, eq=False)
class NestedCVPlan:
    prepared: PreparedData
    strategy: SplitStrategy
    searches: dict[str, Search]
    splits: CVSplits
    """The outer splits, as indices into `prepared.dataset`."""
    splitters: list[Any] | None
    """One for each repeat, or `None` if the user supplied the splits."""
    seeds: dict[str, int]
    """The `random_state` parameters that were `None`, and their values in the clones."""
    shuffled_jobs: list[OuterFoldJob]
    """The same searches on folds that ignore the groups or the time order."""

    @property
    def first_search(self) -> Search:
        """Holds the target, the scorer and the seed, which all searches have in common."""
        return next(iter(self.searches.values()))

    @cached_property
    def effective_size(self) -> int:
        """The approximate number of independent samples in the outer test sets."""
        test_indices = np.concatenate([test for _, test in self.splits])
        metric_name = self.first_search.scorer.name
        return estimate_effective_size(self.prepared.dataset, test_indices, metric_name)

    @cached_property
    def jobs(self) -> list[OuterFoldJob]:
        """Every search on each outer split, then on all samples, then `shuffled_jobs`."""
        splits = [*self.splits, (np.arange(self.prepared.dataset.n_samples), NO_INDICES)]
        return [*_make_jobs(list(self.searches.values()), splits), *self.shuffled_jobs]


def make_plan(
    searches: Mapping[str, Any],
    prepared: PreparedData,
    scoring: Any = None,
    *,
    cv: Any = None,
    params: Params | None = None,
    repeats: int = DEFAULT_REPEATS,
    seed: int = 0,
) -> NestedCVPlan:
    """Plan the evaluation of `searches`, whose values are all model names or all estimators."""
    for name, value, low, high in (
        ("repeats", repeats, 1, MAX_REPEATS),
        ("seed", seed, 0, MAX_SEED),
    ):
        if not isinstance(value, int | np.integer) or not low <= value <= high:
            raise InputError(
                "{name} must be an integer from {low:n} to {high:n}; got {value}.",
                name=Argument(name),
                low=low,
                high=high,
                value=repr(value),
            )
    seed, dataset, clones = int(seed), prepared.dataset, {}
    seeds: dict[str, int] = {}
    for name, search in searches.items():
        clones[name], own_seeds = clone_with_seed(search, seed)
        prefix = f"{name}: " * (len(searches) > 1)
        seeds |= {prefix + param: value for param, value in own_seeds.items()}
    strategy = select_strategy(dataset, gap=find_time_series_gap([cv, *clones.values()]) or 0)

    has_group_splitter = any(
        not component.is_estimator and consumes_groups(component.value, "split")
        for component in iter_components(list(clones.values()))
    )
    if isinstance(strategy, Shuffled) and (has_group_splitter or consumes_groups(cv, "split")):
        raise AmbiguousInputError(
            "A splitter needs groups, and none were given or found in the table."
        ).ask_for("groups")
    all_samples, splitters = np.arange(dataset.n_samples), None
    if outer_splits.follows_strategy(cv):
        splitters = outer_splits.make_outer_splitters(
            prepared, strategy, cv, repeats, seed, allow_few_groups=has_group_splitter
        )
        splits = [
            split
            for splitter in splitters
            for split in strategy.apply_splitter(dataset, splitter, all_samples)
        ]
    else:
        cv, own_seeds = clone_with_seed(cv, seed) if is_splitter(cv) else (cv, {})
        seeds |= {f"cv__{param}": value for param, value in own_seeds.items()}
        splits = outer_splits.apply_user_cv(cv, prepared, strategy)
        outer_splits.check_user_splits(splits, prepared, strategy)

    builder_type = _UserSearchBuilder if prepared.labels is not None else _NamedSearchBuilder
    builder = builder_type(clones, prepared, scoring, _select_rows(params or {}, prepared), seed)
    training_sets = [all_samples, *(train for train, _ in splits)]
    shuffled_jobs: list[OuterFoldJob] = []
    if not isinstance(strategy, Shuffled):
        with suppress(InputError):  # Too few samples for it; the comparison is optional.
            shuffled_splits = Shuffled().split_kfold(dataset, all_samples, seed)
            shuffled = builder.build_searches(Shuffled(), [train for train, _ in shuffled_splits])
            jobs = _make_jobs(list(shuffled.values()), shuffled_splits)
            shuffled_jobs = [replace(job, is_optional=True) for job in jobs]
    configured = builder.build_searches(strategy, training_sets)
    return NestedCVPlan(prepared, strategy, configured, splits, splitters, seeds, shuffled_jobs)


def find_time_series_gap(values: list[Any]) -> int | None:
    """Return the largest `gap` of a `TimeSeriesSplit` within `values`, or `None` without one."""
    values = [value for value in values if not isinstance(value, list)]  # Explicit splits.
    components = (component.value for component in iter_components(values))
    return max((cv.gap for cv in components if isinstance(cv, TimeSeriesSplit)), default=None)


def _make_jobs(searches: Sequence[Search], splits: CVSplits) -> Iterator[OuterFoldJob]:
    for train, test in splits:
        for search in searches:
            yield OuterFoldJob(search, train, test, is_compared=len(searches) > 1)


def _select_rows(params: Params, prepared: PreparedData) -> Params:
    """Reduce per-sample values from the caller's rows to the rows of the prepared data set."""
    n_rows, selected = prepared.n_input_rows, {}
    for name, value in params.items():
        is_sequence = isinstance(value, list | tuple) and len(value) == n_rows
        if is_sequence or (is_per_sample(value, n_rows) and len(value.shape) == 1):
            value = np.asarray(value)
        if is_per_sample(value, n_rows):
            value = take_rows(value, prepared.get_input_indices())
        elif name.endswith("sample_weight") and value is not None:
            raise InputError(
                "{name} must have one value for each of the {rows:n} rows of X.",
                name=name,
                rows=n_rows,
            )
        selected[name] = value
    return selected


class _NamedSearchBuilder:
    """Builds each named model as a `GridSearchCV` over a pipeline."""

    def __init__(
        self,
        keys: Mapping[str, str],
        prepared: PreparedData,
        scoring: Any,
        params: Params,
        seed: int,
    ) -> None:
        dataset = self._dataset = prepared.dataset
        self._specs = {
            name: get_model_spec(key, len(dataset.class_names)) for name, key in keys.items()
        }
        estimators = [spec.estimator for spec in self._specs.values()]
        self._scorer = scorers.resolve_named_model_scorer(scoring, dataset, estimators)
        self._is_metric_named = not callable(scoring)
        self._y = dataset.y if self._is_metric_named else _select_target(prepared, scoring)
        self._fit_params, self._seed = add_model_prefix(params), seed

    def build_searches(
        self, strategy: SplitStrategy, training_sets: Sequence[Indices]
    ) -> dict[str, Search]:
        return {
            name: self._build_search(spec, strategy, training_sets)
            for name, spec in self._specs.items()
        }

    def _build_search(
        self, spec: ModelSpec, strategy: SplitStrategy, training_sets: Sequence[Indices]
    ) -> Search:
        dataset, scorer = self._dataset, self._scorer
        pipeline = spec.make_pipeline(dataset)
        cv = N_SPLITS
        if isinstance(strategy, Shuffled):
            cv = strategy.make_kfold(dataset, self._seed + INNER_SEED_OFFSET)
        grid = add_model_prefix(spec.param_grid)
        search = GridSearchCV(pipeline, grid, scoring=scorer.scoring, cv=cv)
        fit_spec, untuned = (
            make_fit_spec(estimator, dataset, strategy, training_sets, self._seed, self._fit_params)
            for estimator in (search, pipeline)
        )
        is_binary = len(dataset.class_names) == 2 and self._is_metric_named
        return Search(
            replace(fit_spec, replaced=()),
            untuned,
            self._y,
            scorer,
            is_tuned_for_scorer=True,
            seed=self._seed,
            sklearn_config=BUILTIN_CONFIG,
            model_spec=spec,
            positive_label=dataset.positive_index if scorer.name != "roc_auc" else 1,
            binary_metric_name=scorer.name if is_binary else None,
        )


def _select_target(prepared: PreparedData, scoring: Any) -> NDArray[Any]:
    """Return the original labels for a user's scorer, whose `pos_label` refers to them.

    Class indices are used only if the scorer rejects the labels and index 1 is the positive class.
    """
    dataset = prepared.dataset
    if not prepared.classes:
        return dataset.y
    labels: NDArray[Any] = np.array(prepared.classes)[dataset.y]
    if dataset.positive_index == 1 and not dataset.is_positive_ambiguous:
        accepts_labels, accepts_indices = (
            scorers.accepts_labels(scoring, y, np.unique(y), with_scores=True)
            for y in (labels, dataset.y)
        )
        if accepts_indices and not accepts_labels:
            return dataset.y
    return labels


class _UserSearchBuilder:
    """Configures the clones of a user's estimators."""

    def __init__(
        self,
        clones: Mapping[str, Any],
        prepared: PreparedData,
        scoring: Any,
        params: Params,
        seed: int,
    ) -> None:
        self._clones, self._prepared, self._params, self._seed = clones, prepared, params, seed
        self._scorer = scorers.resolve_user_scorer(scoring, list(clones.values()), prepared.dataset)
        self._is_scoring_given = scoring is not None

    def build_searches(
        self, strategy: SplitStrategy, training_sets: Sequence[Indices]
    ) -> dict[str, Search]:
        datasets = (replace(self._prepared.dataset, X=X) for X in self._prepared.X_by_estimator)
        return {
            name: self._build_search(estimator, dataset, strategy, training_sets)
            for (name, estimator), dataset in zip(self._clones.items(), datasets, strict=True)
        }

    def _build_search(
        self,
        estimator: Any,
        dataset: Dataset,
        strategy: SplitStrategy,
        training_sets: Sequence[Indices],
    ) -> Search:
        params, seed, y = self._params, self._seed, self._prepared.labels.to_numpy()
        fit_params, score_params = _route_params(
            estimator, self._scorer if self._is_scoring_given else None, params
        )
        fit_spec = make_fit_spec(estimator, dataset, strategy, training_sets, seed, fit_params)
        untuned, is_tuned_for_scorer, metric_name = None, False, None
        if (search := find_search(estimator)) is not None:
            base = replace_final_step(estimator, search.estimator)
            if get_config()["enable_metadata_routing"]:
                fit_params = _select_requested_params(base, fit_params)
            untuned = make_fit_spec(base, dataset, strategy, training_sets, seed, fit_params)
            is_tuned_for_scorer = scorers.is_tuned_for(estimator, self._scorer, dataset)
            with suppress(AmbiguousInputError):
                metric_name = scorers.get_tuning_scoring(estimator)
        # A named scorer's positive class is the label 1, or for ROC AUC the greater label.
        classes = np.unique(y).tolist() if len(dataset.class_names) == 2 else []
        is_vectorised = bool(classes) and isinstance(metric_name, str) and metric_name in METRICS
        positive_label = classes[-1] if classes else None
        if is_vectorised and METRICS[str(metric_name)].needs_positive:
            is_vectorised, positive_label = 1 in classes, 1
        return Search(
            fit_spec,
            untuned,
            y,
            self._scorer,
            is_tuned_for_scorer,
            seed,
            get_config(),
            score_params,
            selection_splitter=make_inner_splitter(dataset, strategy, training_sets, seed),
            positive_label=positive_label,
            binary_metric_name=metric_name if is_vectorised else None,
        )


def _route_params(estimator: Any, scorer: Scorer | None, params: Params) -> tuple[Params, Params]:
    """Split `params` into those for `fit` and those for the scorer, as `cross_val_score` does."""
    if not params or not get_config()["enable_metadata_routing"]:
        return params, {}
    consumer = metrics.get_scorer(scorer.scoring) if scorer else _find_default_scorer(estimator)
    router = MetadataRouter(owner="evaluate")
    router.add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    router.add(scorer=consumer, method_mapping=MethodMapping().add(caller="fit", callee="score"))
    try:
        router.validate_metadata(method="fit", params=params)
        routed = router.route_params(caller="fit", params=params)
    except (TypeError, ValueError) as error:
        raise InputError("params cannot be routed: {why}", why=error) from error
    return dict(routed.estimator.fit), dict(routed.scorer.score)


def _find_default_scorer(estimator: Any) -> Any:
    """Return the scorer that `estimator.score` ends in, which holds the metadata requests."""
    search, scoring = find_search(estimator), scorers.get_tuning_scoring(estimator)
    if search is not None and scoring is None:
        return _find_default_scorer(search.estimator)
    return metrics.check_scoring(get_final_step(estimator)[1], scoring)


def _select_requested_params(estimator: Any, params: Params) -> Params:
    """Return the part of `params` that `estimator` requests for `fit`."""
    mapping = MethodMapping().add(caller="fit", callee="fit")
    router = MetadataRouter(owner="evaluate").add(estimator=estimator, method_mapping=mapping)
    return dict(router.route_params(caller="fit", params=params).estimator.fit)
