"""Estimates of a search's score without selection bias: nested CV, a holdout set and BBC-CV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from honest_tuning.metrics.formulas import compute_wilson_interval
from honest_tuning.model_selection.intervals import (
    Interval,
    compute_score_interval,
    estimate_effective_size,
)
from honest_tuning.model_selection.score_table import (
    ExperimentConfig,
    ScoredCandidate,
    ScoreTable,
    ScoreTableJob,
)
from honest_tuning.model_selection.split_specs import AllSamples, OuterFold, SplitSpec
from honest_tuning.model_selection.split_strategies import N_SPLITS

NON_NESTED_SPEC = AllSamples(store_predictions=True)
N_HOLDOUT_RESAMPLES = 500
N_BBC_RESAMPLES = 200
_MAX_BATCH_ELEMENTS = 1_000_000


def make_nested_jobs(config: ExperimentConfig) -> list[ScoreTableJob]:
    """Return the job of the search on all samples, followed by one job per outer fold."""
    outer_folds = [OuterFold(index, test_all_candidates=False) for index in range(N_SPLITS)]
    return [config.make_job(split_spec) for split_spec in (NON_NESTED_SPEC, *outer_folds)]


@dataclass(frozen=True)
class NestedCVScores:
    best_candidate: ScoredCandidate
    """The best candidate of the search on all samples. It has no test score."""
    outer_folds: list[ScoredCandidate]
    """Each outer fold's best candidate: `validation` is its inner score, `test` its outer score."""

    @classmethod
    def from_tables(cls, config: ExperimentConfig, tables: Sequence[ScoreTable]) -> NestedCVScores:
        """`tables` are the results of `make_nested_jobs(config)`."""
        best_candidate, *outer_folds = (config.select_best(table) for table in tables)
        return cls(best_candidate, outer_folds)

    @property
    def non_nested_score(self) -> float:
        return self.best_candidate.validation

    @property
    def nested_score(self) -> float:
        return float(np.mean([fold.test for fold in self.outer_folds]))


def compute_nested_interval(
    config: ExperimentConfig, outer_tables: Sequence[ScoreTable]
) -> Interval:
    """Return the 95% interval of the mean outer score, by the same method as `evaluate`."""
    scores = np.array([config.select_best(table).test for table in outer_tables])
    n_test = sum(table.n_test for table in outer_tables)
    n_train = sum(table.n_train for table in outer_tables)
    return compute_score_interval(
        scores, n_test / n_train, (0, 1), estimate_nested_effective_size(config)
    )


def estimate_nested_effective_size(config: ExperimentConfig) -> int:
    """Return the effective number of independent samples in all outer test folds together."""
    test_indices = _concatenate_validation_indices(config, NON_NESTED_SPEC)
    return estimate_effective_size(config.dataset, test_indices, config.metric.key)


def estimate_holdout_effective_size(config: ExperimentConfig, split_spec: SplitSpec) -> int:
    """Return the effective number of independent samples in the test set of `split_spec`."""
    test_indices = split_spec.make_partition(config.dataset, config.strategy).test
    return estimate_effective_size(config.dataset, test_indices, config.metric.key)


def compute_holdout_interval(
    config: ExperimentConfig, split_spec: SplitSpec, table: ScoreTable
) -> Interval:
    """Return the 95% percentile bootstrap interval of the best candidate's test score.

    It is widened to contain the Wilson interval, which stays valid for scores near 100%.
    """
    best = config.select_best(table)
    test_indices = split_spec.make_partition(config.dataset, config.strategy).test
    predictions = table.get_test_predictions().take_candidates(np.array([best.index]))
    scores = [
        config.metric(predictions.with_weights(sample_weight))
        for sample_weight in _draw_bootstrap_weights(config, test_indices, N_HOLDOUT_RESAMPLES)
    ]
    effective_size = estimate_holdout_effective_size(config, split_spec)
    wilson_bounds = compute_wilson_interval(best.test * effective_size, effective_size) or ()
    bounds = [*np.nanpercentile(scores, [2.5, 97.5]), *wilson_bounds]
    return Interval(best.test, float(np.nanmin(bounds)), float(np.nanmax(bounds)))


def compute_bbc_score(config: ExperimentConfig, split_spec: SplitSpec, table: ScoreTable) -> float:
    """Return the BBC-CV estimate of Tsamardinos, Greasidou and Borboudakis (2018).

    Each bootstrap resample of the out-of-fold predictions selects a candidate on its in-bag
    samples and scores it on its out-of-bag samples. No model is fitted.
    """
    metric, predictions = config.metric, table.get_out_of_fold_predictions()
    indices = _concatenate_validation_indices(config, split_spec)
    n_elements = predictions.predictions.y_score.size if metric.needs_scores else len(indices)
    batch_size = max(1, _MAX_BATCH_ELEMENTS // n_elements)
    resamples = _draw_bootstrap_weights(config, indices, N_BBC_RESAMPLES)
    scores: list[float] = []
    for batch in batched(resamples, batch_size, strict=False):
        sample_weights = np.array(batch)
        in_bag_scores = metric(predictions.with_weights(sample_weights))
        is_valid = ~np.isnan(in_bag_scores).all(axis=1)  # A resample may contain only one class.
        if is_valid.any():
            best_indices, inverse = np.unique(
                config.rank_candidates(in_bag_scores[is_valid])[:, 0], return_inverse=True
            )
            out_of_bag_weights = 1 * (sample_weights[is_valid] == 0)
            out_of_bag = predictions.take_candidates(best_indices).with_weights(out_of_bag_weights)
            scores.extend(metric(out_of_bag)[np.arange(len(inverse)), inverse])
    return float(np.nanmean(scores))


def _concatenate_validation_indices(
    config: ExperimentConfig, split_spec: SplitSpec
) -> NDArray[np.intp]:
    folds = split_spec.make_partition(config.dataset, config.strategy).folds
    return np.concatenate([validation_indices for _train_indices, validation_indices in folds])


def _draw_bootstrap_weights(
    config: ExperimentConfig, indices: NDArray[np.intp], n_resamples: int
) -> Iterator[NDArray[np.intp]]:
    """Yield, per resample, how often each of `indices` was drawn. Groups are drawn whole."""
    units, unit_indices = np.unique(
        config.strategy.get_bootstrap_units(config.dataset)[indices], return_inverse=True
    )
    rng, n_units = np.random.default_rng(0), len(units)
    for _resample in range(n_resamples):
        yield np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)[unit_indices]
