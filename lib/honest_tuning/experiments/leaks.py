"""Six kinds of data leakage, each scored with and without the leak on data that has no signal.

The model is 5-nearest-neighbours and the metric is balanced accuracy, so the true score is 50%.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GroupKFold, StratifiedKFold, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler, TargetEncoder

from honest_tuning.data.dataset import Indices
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.binary_metrics import (
    METRICS,
    BinaryPredictions,
    LabeledPredictions,
)
from honest_tuning.model_selection.engine import CandidateSet
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.jobs import ArrayResult, get_code_version
from honest_tuning.model_selection.model_registry import KNN
from honest_tuning.model_selection.model_spec import BUILTIN_CONFIG
from honest_tuning.model_selection.predictors import FoldData
from honest_tuning.model_selection.split_strategies import CVSplits

CHANCE_SCORE = 0.5
N_FRESH_SAMPLES = 1_000
DEFAULT_N_DATASETS = 50
_VISITS_PER_PATIENT = 5
_DEFAULT_K_VALUES, _TUNED_K_VALUES = (5,), (1, 5, 15)
_SHUFFLED_CV = StratifiedKFold(5, shuffle=True, random_state=0)


class SimulatedData(NamedTuple):
    X: Floats
    y: Indices

    def select_rows(self, indices: Indices | slice) -> SimulatedData:
        return SimulatedData(self.X[indices], self.y[indices])


# The page's generated script duplicates these simulations. A test compares their scores.
def _simulate_noise(
    rng: np.random.Generator, n_samples: int, n_features: int = 10, positive_period: int = 2
) -> SimulatedData:
    y = 1 * (np.arange(n_samples) % positive_period == 0)
    return SimulatedData(rng.normal(size=(n_samples, n_features)), y)


def _simulate_categories(rng: np.random.Generator, n_samples: int) -> SimulatedData:
    X: Any = rng.integers(100, size=(n_samples, 1))
    return SimulatedData(X, np.arange(n_samples) % 2)


def _simulate_time_series(rng: np.random.Generator, n_samples: int) -> SimulatedData:
    random_walks = rng.normal(size=(n_samples, 10)).cumsum(axis=0)
    return SimulatedData(random_walks, (rng.random(n_samples) < 0.08).cumsum() % 2)


def _simulate_visits(rng: np.random.Generator, n_samples: int) -> SimulatedData:
    groups = np.arange(n_samples) // _VISITS_PER_PATIENT
    group_means = rng.normal(size=(n_samples // _VISITS_PER_PATIENT, 10))
    return SimulatedData(group_means[groups] + 0.3 * rng.normal(size=(n_samples, 10)), groups % 2)


def _oversample_positives(indices: Indices, y: Indices) -> Indices:
    """Return `indices` with eight duplicates of each positive, which balances a 1:9 ratio."""
    return np.concatenate([indices, np.repeat(indices[y[indices] == 1], 8)])


def _make_shuffled_splits(data: SimulatedData) -> CVSplits:
    return list(_SHUFFLED_CV.split(*data))


def _make_oversampled_splits(data: SimulatedData) -> CVSplits:
    splits = _make_shuffled_splits(data)
    return [(_oversample_positives(train, data.y), test) for train, test in splits]


def _make_time_splits(data: SimulatedData) -> CVSplits:
    return list(TimeSeriesSplit(5).split(data.X))


def _make_group_splits(data: SimulatedData) -> CVSplits:
    groups = np.arange(len(data.y)) // _VISITS_PER_PATIENT
    return list(GroupKFold(5, shuffle=True, random_state=0).split(*data, groups))


@dataclass(frozen=True)
class LeakSpec:
    n_samples: int
    simulate_data: Callable[[np.random.Generator, int], SimulatedData]
    transformer: Any = None
    """The transformer that the leaky procedure fits on all samples before it splits them."""
    make_leak_free_splits: Callable[[SimulatedData], CVSplits] = _make_shuffled_splits
    uses_oversampling: bool = False


LEAKS = {
    "scale": LeakSpec(100, _simulate_noise, StandardScaler()),
    "encode": LeakSpec(200, _simulate_categories, TargetEncoder(cv=_SHUFFLED_CV)),
    "select": LeakSpec(100, partial(_simulate_noise, n_features=2_000), SelectKBest(k=20)),
    "oversample": LeakSpec(
        200,
        partial(_simulate_noise, positive_period=10),
        make_leak_free_splits=_make_oversampled_splits,
        uses_oversampling=True,
    ),
    "days": LeakSpec(300, _simulate_time_series, make_leak_free_splits=_make_time_splits),
    "visits": LeakSpec(200, _simulate_visits, make_leak_free_splits=_make_group_splits),
}


@dataclass(frozen=True, eq=False)
class LeakResult(ArrayResult):
    """The scores on one data set. Test scores are on new samples that no step was fitted on."""

    seconds: float
    leaky_cv_score: float
    leak_free_cv_score: float
    leaky_nested_score: float
    """The leaky procedure's score when nested CV tunes `n_neighbors`."""
    leaky_test_score: float
    leak_free_test_score: float


@dataclass(frozen=True)
class LeakJob:
    leak_key: str
    seed: int
    input_bytes: int = 0
    result_type: ClassVar[type[ArrayResult] | None] = LeakResult

    @property
    def runtime_key(self) -> str:
        return self.leak_key

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self} {get_code_version()}".encode()).hexdigest()

    def run(self) -> LeakResult:
        start_time, leak = time.process_time(), LEAKS[self.leak_key]
        all_data = leak.simulate_data(
            np.random.default_rng(self.seed), leak.n_samples + N_FRESH_SAMPLES
        )
        data = all_data.select_rows(slice(leak.n_samples))
        test_data = all_data.select_rows(slice(leak.n_samples, None))
        with config_context(**BUILTIN_CONFIG):
            splits = leak.make_leak_free_splits(data)
            (leak_free_cv,) = _cross_validate(data, splits, transformer=leak.transformer)
            if leak.uses_oversampling:
                data = data.select_rows(_oversample_positives(np.arange(leak.n_samples), data.y))
            (leak_free_test,) = _fit_and_score(data, test_data, _DEFAULT_K_VALUES, leak.transformer)
            if leak.transformer:
                transform = clone(leak.transformer).fit(*data).transform
                data, test_data = (SimulatedData(transform(X), y) for X, y in (data, test_data))
            (leaky_cv,) = _cross_validate(data, _make_shuffled_splits(data))
            (leaky_test,) = _fit_and_score(data, test_data, _DEFAULT_K_VALUES)
            scores = leaky_cv, leak_free_cv, _compute_nested_score(data), leaky_test, leak_free_test
        return LeakResult(self.fingerprint, time.process_time() - start_time, *map(float, scores))


def make_leak_jobs(leak_key: str, n_datasets: int) -> list[LeakJob]:
    return [LeakJob(leak_key, seed) for seed in range(1, n_datasets + 1)]


def _fit_and_score(
    train: SimulatedData, test: SimulatedData, k_values: tuple[int, ...], transformer: Any = None
) -> Floats:
    """Return the score on `test` for each of `k_values`, with `transformer` fitted on `train`."""
    X_train, X_test = train.X, test.X
    if transformer:
        transformer = clone(transformer)
        X_train, X_test = transformer.fit_transform(*train), transformer.transform(X_test)
    predictions = BinaryPredictions.allocate(len(k_values), len(test.y))
    consumer = partial(predictions.record, 1, with_scores=False)
    _make_candidates(k_values).fit_and_predict(FoldData(X_train, train.y, X_test), consumer)
    return METRICS["balanced_accuracy"](LabeledPredictions.from_labels(test.y == 1, predictions))


@cache
def _make_candidates(k_values: tuple[int, ...]) -> CandidateSet:
    return CandidateSet(KNN.estimator, [{"n_neighbors": k} for k in k_values])


def _cross_validate(
    data: SimulatedData,
    splits: CVSplits,
    k_values: tuple[int, ...] = _DEFAULT_K_VALUES,
    transformer: Any = None,
) -> Floats:
    fold_scores = [
        _fit_and_score(data.select_rows(train), data.select_rows(test), k_values, transformer)
        for train, test in splits
    ]
    mean_scores: Floats = np.column_stack(fold_scores).mean(axis=1)
    return mean_scores


def _compute_nested_score(data: SimulatedData) -> float:
    outer_scores = []
    for train_indices, test_indices in _make_shuffled_splits(data):
        train, test = data.select_rows(train_indices), data.select_rows(test_indices)
        inner_scores = _cross_validate(train, _make_shuffled_splits(train), _TUNED_K_VALUES)
        best_k = _TUNED_K_VALUES[inner_scores.argmax()]
        outer_scores.append(_fit_and_score(train, test, (best_k,))[0])
    return float(np.mean(outer_scores))


@dataclass(frozen=True)
class LeakSummary:
    """The scores of one leak, with one element per data set."""

    leaky_cv_scores: Floats
    leak_free_cv_scores: Floats
    leaky_nested_scores: Floats
    leaky_test_scores: Floats

    @classmethod
    def from_results(cls, results: Sequence[LeakResult]) -> LeakSummary:
        scores = [
            (
                result.leaky_cv_score,
                result.leak_free_cv_score,
                result.leaky_nested_score,
                result.leaky_test_score,
            )
            for result in results
        ]
        return cls(*np.array(scores).T)

    @property
    def inflation(self) -> MeanEstimate:
        return MeanEstimate.from_values(self.leaky_cv_scores - self.leak_free_cv_scores)

    @property
    def nested_inflation(self) -> MeanEstimate:
        return MeanEstimate.from_values(self.leaky_nested_scores - self.leak_free_cv_scores)
