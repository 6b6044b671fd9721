"""The score table: every candidate's fold scores and test score for one partition of the data.

Any search, budget, metric or tie rule in the lessons is a look-up in it.
"""

import hashlib
import threading
import time
import warnings
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from honest_tuning.data.dataset import Dataset, Indices, draw_stratified_sample, take_rows
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.binary_metrics import (
    METRICS,
    BinaryPredictions,
    LabeledPredictions,
    Metric,
)
from honest_tuning.model_selection.engine import CandidateSet
from honest_tuning.model_selection.estimators import preserve_global_rng
from honest_tuning.model_selection.inner_splits import make_fit_spec
from honest_tuning.model_selection.intervals import TIE_TOLERANCE
from honest_tuning.model_selection.jobs import ArrayResult, get_code_version
from honest_tuning.model_selection.model_registry import TREE
from honest_tuning.model_selection.model_spec import BUILTIN_CONFIG, ModelSpec, add_model_prefix
from honest_tuning.model_selection.predictors import FoldData
from honest_tuning.model_selection.runtime_estimate import ModelJob
from honest_tuning.model_selection.shortcuts import SHORTCUTS
from honest_tuning.model_selection.shortcuts.base import Shortcut
from honest_tuning.model_selection.split_specs import SplitSpec, TimingHoldout
from honest_tuning.model_selection.split_strategies import Shuffled, SplitStrategy, select_strategy

TIE_RULES = ("simplest", "first")
_METRIC_INDEX = {key: index for index, key in enumerate(METRICS)}


def make_undefined_metric_error(metric_name: str | Message) -> InputError:
    return InputError(
        "{metric} is undefined on a part of the data that holds only one class. "
        "Choose another metric, or add rows or groups of the rarer class.",
        metric=metric_name,
    )


@dataclass(frozen=True, eq=False)
class ScoreTable(ArrayResult):
    scores: Floats
    """Shape (n_metrics, n_candidates, n_folds + 1). The last column is for the test set."""
    default_scores: Floats
    """By metric, the untuned model's test score; NaN unless `test_all_candidates` is set."""
    split_sizes: Indices
    """The number of samples in each validation fold, then in the test set."""
    train_size: Indices
    """The number of samples that the search had. With a time order, the first are in no fold."""
    seconds: Floats
    y_true: NDArray[np.bool_]
    y_pred: NDArray[np.bool_]
    y_score: Floats
    """These three have a column for each scored sample if `store_predictions` is set."""

    def get_fold_scores(self, metric: Metric) -> Floats:
        return self.scores[_METRIC_INDEX[metric.key], :, :-1]

    def get_validation_scores(self, metric: Metric) -> Floats:
        means: Floats = self.get_fold_scores(metric).mean(axis=1)
        return means

    def get_test_scores(self, metric: Metric) -> Floats:
        return self.scores[_METRIC_INDEX[metric.key], :, -1]

    def get_default_score(self, metric: Metric) -> float:
        return float(self.default_scores[_METRIC_INDEX[metric.key]])

    @property
    def n_train(self) -> int:
        return int(self.train_size)

    @property
    def n_validation(self) -> int:
        return int(self.split_sizes[:-1].sum())

    @property
    def n_test(self) -> int:
        return int(self.split_sizes[-1])

    def get_out_of_fold_predictions(self) -> LabeledPredictions:
        return self._get_predictions(slice(self.n_validation))

    def get_test_predictions(self) -> LabeledPredictions:
        return self._get_predictions(slice(self.n_validation, None))

    def _get_predictions(self, samples: slice) -> LabeledPredictions:
        predictions = BinaryPredictions(self.y_pred[:, samples], self.y_score[:, samples])
        return LabeledPredictions.from_labels(self.y_true[samples], predictions)


@dataclass(frozen=True)
class ScoredCandidate:
    index: int
    validation: float
    test: float

    @property
    def gap(self) -> float:
        return self.validation - self.test


@dataclass(frozen=True, eq=False)
class ExperimentConfig:
    """The choices that all experiments of a lesson share."""

    dataset: Dataset
    model_spec: ModelSpec = TREE
    metric: Metric = METRICS["accuracy"]
    ties: str = "simplest"
    strategy: SplitStrategy = field(default=None)  # type: ignore[assignment]
    """By default the one that `dataset` requires, so that omitting it cannot cause a leak."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "strategy", self.strategy or select_strategy(self.dataset))

    @cached_property
    def fit_fingerprint(self) -> str:
        """Covers all that a score table depends on, except its `SplitSpec`."""
        values = self.dataset.digest, self.model_spec.fingerprint, self.strategy
        return hashlib.sha256(f"{values} {get_code_version()}".encode()).hexdigest()

    @property
    def cache_key(self) -> str:
        return f"{self.fit_fingerprint} {self.metric.key} {self.ties}"

    def make_job(self, split_spec: SplitSpec) -> ScoreTableJob:
        return ScoreTableJob(self, split_spec)

    @cached_property
    def tie_ranks(self) -> Indices:
        """Among tied candidates, the one with the lowest value wins."""
        spec = self.model_spec
        is_simplest = self.ties == "simplest"
        return spec.complexity_ranks if is_simplest else np.arange(len(spec.candidate_params))

    def require_scores(self, scores: Floats) -> None:
        """Raise `InputError` if all `scores` along the last axis are NaN."""
        if np.isnan(scores).all(axis=-1).any():
            raise make_undefined_metric_error(self.metric.name)

    def rank_candidates(self, scores: Floats) -> Indices:
        """Return the candidates' indices from best to worst along the last axis, NaN last."""
        self.require_scores(scores)
        order = np.argsort(-scores, axis=-1)
        descending = np.take_along_axis(scores, order, axis=-1)
        levels = (~(np.diff(descending, prepend=np.inf) >= -TIE_TOLERANCE)).cumsum(axis=-1)
        return np.take_along_axis(order, np.lexsort((self.tie_ranks[order], levels)), axis=-1)

    def select_best(self, table: ScoreTable) -> ScoredCandidate:
        """Return the winner of a search over all candidates."""
        ranking = self.rank_candidates(table.get_validation_scores(self.metric))
        return self.get_candidate(table, ranking[0])

    def get_candidate(self, table: ScoreTable, index: int) -> ScoredCandidate:
        validation = table.get_fold_scores(self.metric)[index].mean()
        test = table.get_test_scores(self.metric)[index]
        return ScoredCandidate(int(index), float(validation), float(test))

    def check_dataset(self) -> None:
        """Raise `InputError` if the data set cannot be split and then cross-validated."""
        dataset, spec = self.dataset, self.model_spec
        if self.metric.needs_positive:
            dataset.check_positive_class()
        dataset.check_class_counts()
        if dataset.n_samples < spec.min_samples:
            raise InputError(
                "{model} needs at least {needed:n} rows, and the data has {count:n}.",
                model=spec.name,
                needed=spec.min_samples,
                count=dataset.n_samples,
            )
        self.strategy.check_dataset(dataset)


@dataclass(frozen=True, eq=False)
class ScoreTableJob(ModelJob):
    config: ExperimentConfig
    split_spec: SplitSpec
    result_type = ScoreTable

    @cached_property
    def fingerprint(self) -> str:
        text = f"{self.config.fit_fingerprint} {self.split_spec}"
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def dataset(self) -> Dataset:
        return self.config.dataset

    @property
    def model_spec(self) -> ModelSpec:
        return self.config.model_spec

    @property
    def cost_key(self) -> Hashable:
        return self.split_spec.cost_key

    def get_training_sizes(self) -> list[int]:
        train, test, folds = self.split_spec.make_partition(self.dataset, self.config.strategy)
        return [len(fitted) for fitted, scored in [*folds, (train, test)] if len(scored)]

    def make_timing_job(self, n_samples: int) -> ScoreTableJob:
        indices = draw_stratified_sample(self.dataset.y, n_samples)
        X, y = self.dataset.X[indices], self.dataset.y[indices]
        subsample = replace(self.dataset, X=X, y=y, groups=None, times=None)
        config = replace(self.config, dataset=subsample, strategy=Shuffled())
        return config.make_job(TimingHoldout())

    def run(self, shortcuts: Sequence[Shortcut] = SHORTCUTS) -> ScoreTable:
        with ExitStack() as stack:
            if self.model_spec.is_builtin:
                stack.enter_context(config_context(**BUILTIN_CONFIG))
                stack.enter_context(
                    warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
                )
            else:
                stack.enter_context(preserve_global_rng(seed=0))
            return self._build_table(shortcuts)

    def _build_table(self, shortcuts: Sequence[Shortcut]) -> ScoreTable:
        split_spec, strategy = self.split_spec, self.config.strategy
        dataset = split_spec.extend_dataset(self.dataset)
        fitter = _FoldFitter(self.model_spec, dataset, strategy, shortcuts)
        start_time = time.process_time()  # After the shortcuts' one-time checks.
        train, test, folds = split_spec.make_partition(dataset, strategy)
        splits, n_candidates = [*folds, (train, test)], len(self.model_spec.candidate_params)
        strategy.verify_splits(dataset, splits)

        # The row after the last candidate is the untuned model.
        scores = np.full((len(METRICS), n_candidates + 1, len(splits)), np.nan)
        stored = [(np.empty(0, bool), *BinaryPredictions.allocate(n_candidates, 0))]
        for column, (fitted, scored) in enumerate(splits):
            indices = np.arange(n_candidates)
            if column == len(folds) and not split_spec.test_all_candidates:
                indices = _find_possible_winners(scores[:, :-1, :-1].mean(axis=-1))
            elif column == len(folds) and self.model_spec.hyperparameters:
                indices = np.arange(n_candidates + 1)
            if len(scored) and len(indices):
                labeled = fitter.fit_and_predict(fitted, scored, indices)
                scores[:, indices, column] = self._compute_metrics(labeled)
                if split_spec.store_predictions:
                    y_pred, y_score = labeled.predictions
                    stored.append((labeled.y_true, y_pred[:n_candidates], y_score[:n_candidates]))
        return ScoreTable(
            self.fingerprint,
            scores[:, :-1].copy(),
            scores[:, -1, -1].copy(),
            np.array([len(scored) for _, scored in splits]),
            np.array(len(train)),
            np.array(time.process_time() - start_time),
            *(np.concatenate(arrays, axis=-1) for arrays in zip(*stored, strict=True)),
        )

    def _compute_metrics(self, labeled: LabeledPredictions) -> Floats:
        """Return shape (n_metrics, n_candidates), with NaN for a skipped or undefined metric."""
        scores = np.full((len(METRICS), len(labeled.predictions.y_pred)), np.nan)
        for row, metric in enumerate(METRICS.values()):
            is_defined = labeled.y_true.any() or not metric.needs_positive
            if is_defined and (self.split_spec.ranking_metrics or not metric.needs_scores):
                scores[row] = metric(labeled)
        return scores


class _FoldFitter:
    """Runs the engine for a model's candidates, followed by its untuned default."""

    def __init__(
        self,
        spec: ModelSpec,
        dataset: Dataset,
        strategy: SplitStrategy,
        shortcuts: Sequence[Shortcut],
    ) -> None:
        self._spec, self._dataset, self._strategy = spec, dataset, strategy
        self._shortcuts = shortcuts
        self._candidates = (
            _make_builtin_candidates(spec, dataset, tuple(shortcuts))
            if spec.is_builtin
            else CandidateSet(spec.estimator, spec.candidate_params, shortcuts)
        )

    def fit_and_predict(
        self, train: Indices, test: Indices, indices: Indices
    ) -> LabeledPredictions:
        """Return the predictions of the candidates at `indices`. A failed one has NaN scores."""
        spec, dataset, candidates = self._spec, self._dataset, self._candidates
        if np.ptp(dataset.y[train]) == 0:
            raise InputError(
                "One split has only one class to train on. The rarer class needs more rows, "
                "or more groups if there is a group column."
            )
        if len(train) < spec.min_training_samples:
            raise self._strategy.make_size_error(dataset, len(train))
        fit_params: dict[str, Any] = {}
        predictions = BinaryPredictions.allocate(len(candidates), len(test))
        with ExitStack() as stack:
            if not spec.is_builtin:  # A user's estimator may have inner splits of its own.
                fit_spec = make_fit_spec(spec.estimator, dataset, self._strategy, [train], seed=0)
                estimator, fit_params = stack.enter_context(fit_spec.bind(train))
                if estimator is not spec.estimator:
                    candidates = CandidateSet(estimator, spec.candidate_params, self._shortcuts)
            X_train, X_test = take_rows(dataset.X, train), take_rows(dataset.X, test)
            fold = FoldData(X_train, dataset.y[train], X_test, fit_params)
            consumer = partial(predictions.record, dataset.positive_index)
            errors = list(candidates.fit_and_predict(fold, consumer, indices).values())
        if len(errors) == len(indices):
            raise InputError("No setting could be fitted: {why}", why=errors[0])
        if errors:
            warnings.warn(f"{len(errors)} fits failed: {errors[0]}", FitFailedWarning, stacklevel=1)
        y_true = dataset.y[test] == dataset.positive_index
        return LabeledPredictions.from_labels(y_true, predictions.take_candidates(indices))


@cached(
    LRUCache(16),
    key=lambda spec, data, shortcuts: (
        spec.fingerprint,
        data.has_missing,
        data.categorical_indices,
        shortcuts,
    ),
    lock=threading.Lock(),
)
def _make_builtin_candidates(
    spec: ModelSpec, dataset: Dataset, shortcuts: tuple[Shortcut, ...]
) -> CandidateSet:
    """Cached, because analysing the candidates takes a tenth as long as a table of trees."""
    candidate_params = map(add_model_prefix, [*spec.candidate_params, spec.default_params])
    return CandidateSet(spec.make_pipeline(dataset), list(candidate_params), shortcuts)


def _find_possible_winners(validation_scores: Floats) -> Indices:
    """Return the candidates that win for some metric and tie rule. Ties can be transitive."""
    best = np.fmax.reduce(validation_scores, axis=1, keepdims=True)
    tolerance = TIE_TOLERANCE * validation_scores.shape[1]
    return np.flatnonzero((validation_scores >= best - tolerance).any(axis=0))
