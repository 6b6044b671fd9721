"""Grid and random search on one split, as look-ups in the split's score table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, MeanEstimate
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoredCandidate, ScoreTable

CandidateIndices = NDArray[np.intp]
"""Indices into `ModelSpec.candidate_params`."""


def make_grids(model_spec: ModelSpec) -> dict[int, CandidateIndices]:
    """Map each budget to a grid with the same number of evenly spaced values on every axis.

    An axis that has fewer values than that contributes all of them.
    """
    axes, candidate_params = model_spec.hyperparameters, model_spec.candidate_params
    grid_by_budget = {}
    for n_values in range(1, max(len(axis.values) for axis in axes) + 1):
        grid_mask = np.ones(len(candidate_params), dtype=bool)
        for axis in axes:
            indices = np.floor(np.linspace(0, len(axis.values) - 1, n_values) + 0.5).astype(int)
            values = [axis.sorted_values[index] for index in indices]
            grid_mask &= [params[axis.name] in values for params in candidate_params]
        grid_by_budget[int(grid_mask.sum())] = np.flatnonzero(grid_mask)
    return grid_by_budget


def draw_random_candidates(
    model_spec: ModelSpec, budget: int, n_draws: int, seed: int
) -> CandidateIndices:
    """Return candidates of shape (n_draws, budget), drawn without replacement within each row.

    For a fixed `seed`, a larger `budget` or `n_draws` extends the smaller result.
    """
    sort_keys = np.random.default_rng(seed).random((n_draws, len(model_spec.candidate_params)))
    return sort_keys.argsort(axis=1)[:, :budget]


@dataclass(frozen=True)
class HoldoutSearchResult:
    """One search over a subset of the candidates, on one train/test split."""

    ranking: CandidateIndices
    """The searched candidates, by descending validation score."""
    best_candidate: ScoredCandidate
    runners_up: list[ScoredCandidate]
    n_distinct_values: dict[str, int]
    """For each hyperparameter, the number of distinct values among the searched candidates."""

    @classmethod
    def from_table(
        cls, config: ExperimentConfig, table: ScoreTable, candidates: CandidateIndices
    ) -> Self:
        full_ranking = config.rank_candidates(table.get_validation_scores(config.metric))
        ranking = full_ranking[np.isin(full_ranking, candidates)]
        best_candidate, *runners_up = (config.get_candidate(table, index) for index in ranking[:4])
        searched_params = [config.model_spec.candidate_params[index] for index in candidates]
        n_distinct_values = {
            hyperparameter.name: len({params[hyperparameter.name] for params in searched_params})
            for hyperparameter in config.model_spec.hyperparameters
        }
        return cls(ranking, best_candidate, runners_up, n_distinct_values)


@dataclass(frozen=True)
class BestCandidates:
    """The best candidate of each of several searches: one per random draw, or one per split."""

    indices: CandidateIndices
    validation_scores: Floats
    test_scores: Floats

    @classmethod
    def from_draws(
        cls, config: ExperimentConfig, table: ScoreTable, draws: CandidateIndices
    ) -> BestCandidates:
        """Select the candidate with the highest validation score in each row of `draws`."""
        validation_scores = table.get_validation_scores(config.metric)
        ranking = config.rank_candidates(validation_scores)
        indices = ranking[np.argsort(ranking)[draws].min(axis=1)]
        test_scores = table.get_test_scores(config.metric)
        return cls(indices, validation_scores[indices], test_scores[indices])

    @property
    def n_searches(self) -> int:
        return len(self.indices)

    @property
    def score_gaps(self) -> Floats:
        """The validation score minus the test score, for each search."""
        return self.validation_scores - self.test_scores

    @property
    def mean_gap(self) -> MeanEstimate:
        return MeanEstimate.from_values(self.score_gaps)

    @property
    def n_validation_higher(self) -> int:
        return int((self.score_gaps > TIE_TOLERANCE).sum())


def compute_baseline_gap(config: ExperimentConfig, table: ScoreTable) -> float:
    """Return validation minus test score, averaged over all candidates, so without selection."""
    metric = config.metric
    return float(np.mean(table.get_validation_scores(metric) - table.get_test_scores(metric)))


def select_best_by_test_score(
    config: ExperimentConfig, table: ScoreTable, candidates: CandidateIndices
) -> ScoredCandidate:
    """Return the one of `candidates` with the highest test score, to demonstrate test leakage."""
    ranking = config.rank_candidates(table.get_test_scores(config.metric))
    return config.get_candidate(table, ranking[np.isin(ranking, candidates)][0])
