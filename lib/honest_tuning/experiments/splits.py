"""One search on many splits: its validation-test gap by search budget and by training size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from honest_tuning.experiments.search import BestCandidates, CandidateIndices, make_grids
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable, ScoreTableJob
from honest_tuning.model_selection.split_specs import Holdout
from honest_tuning.model_selection.split_strategies import N_SPLITS, TEST_SIZE, Shuffled
from honest_tuning.model_selection.tuning_curve import compute_best_of_probabilities

DEFAULT_N_SPLITS = 50


def make_split_jobs(
    config: ExperimentConfig, n_splits: int, *, test_all_candidates: bool = True
) -> list[ScoreTableJob]:
    return [
        config.make_job(Holdout(seed, test_all_candidates=test_all_candidates))
        for seed in range(n_splits)
    ]


@dataclass(frozen=True)
class RepeatedHoldoutScores:
    """All candidates' scores and their validation ranking, of shape (n_splits, n_candidates)."""

    validation_scores: Floats
    test_scores: Floats
    ranking: CandidateIndices

    @classmethod
    def from_tables(
        cls, config: ExperimentConfig, tables: Sequence[ScoreTable]
    ) -> RepeatedHoldoutScores:
        metric = config.metric
        validation_scores = np.array([table.get_validation_scores(metric) for table in tables])
        test_scores = np.array([table.get_test_scores(metric) for table in tables])
        config.require_scores(test_scores)
        return cls(validation_scores, test_scores, config.rank_candidates(validation_scores))

    def select_best(self, candidates: CandidateIndices | None = None) -> BestCandidates:
        """Return each split's best candidate among `candidates`, by default among all."""
        splits = np.arange(len(self.ranking))
        ranks = 0 if candidates is None else np.isin(self.ranking, candidates).argmax(axis=1)
        indices = self.ranking[splits, ranks]
        return BestCandidates(
            indices, self.validation_scores[splits, indices], self.test_scores[splits, indices]
        )

    def compute_random_search_scores(self, budgets: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the best candidate's expected validation and test scores over all random draws.

        Both arrays have shape (n_budgets, n_splits).
        """
        probabilities = compute_best_of_probabilities(self.ranking.shape[1], budgets)
        validation_scores, test_scores = (
            probabilities @ np.take_along_axis(scores, self.ranking, axis=1).T
            for scores in (self.validation_scores, self.test_scores)
        )
        return validation_scores, test_scores


@dataclass(frozen=True)
class GapCurvePoint:
    """The best candidate's scores, averaged over the splits."""

    size: int
    """The search budget or the number of training samples."""
    validation: MeanEstimate
    test: MeanEstimate
    gap: MeanEstimate

    @classmethod
    def from_scores(cls, size: int, validation_scores: Floats, test_scores: Floats) -> Self:
        return cls(
            size,
            MeanEstimate.from_values(validation_scores),
            MeanEstimate.from_values(test_scores),
            MeanEstimate.from_values(validation_scores - test_scores),
        )


@dataclass(frozen=True)
class BudgetCurves:
    """The scores of grid and of random search as a function of the number of candidates."""

    grid_points: list[GapCurvePoint]
    random_points: list[GapCurvePoint]
    gap_increase: MeanEstimate
    """The gap of the full search minus that of one random candidate, paired by split."""

    @classmethod
    def from_scores(cls, config: ExperimentConfig, scores: RepeatedHoldoutScores) -> Self:
        best_by_budget = {
            budget: scores.select_best(grid)
            for budget, grid in make_grids(config.model_spec).items()
        }
        grid_points = [
            GapCurvePoint.from_scores(budget, best.validation_scores, best.test_scores)
            for budget, best in best_by_budget.items()
            if budget > 1  # A grid of size 1 is a fixed extreme candidate and involves no search.
        ]
        budgets = sorted({2, *best_by_budget})
        validation_scores, test_scores = scores.compute_random_search_scores(budgets)
        random_points = list(
            map(GapCurvePoint.from_scores, budgets, validation_scores, test_scores, strict=True)
        )
        score_gaps = validation_scores - test_scores
        gap_increase = MeanEstimate.from_values(score_gaps[-1] - score_gaps[0])
        return cls(grid_points, random_points, gap_increase)


@dataclass(frozen=True)
class DefaultComparison:
    """For each split, the test scores of the best candidate and of the default hyperparameters."""

    tuned_scores: Floats
    default_scores: Floats

    @classmethod
    def from_tables(
        cls, config: ExperimentConfig, tables: Sequence[ScoreTable], best_candidates: BestCandidates
    ) -> DefaultComparison:
        default_scores = np.array([table.get_default_score(config.metric) for table in tables])
        return cls(best_candidates.test_scores, default_scores)

    @property
    def gains(self) -> Floats:
        return self.tuned_scores - self.default_scores


def list_subsample_sizes(config: ExperimentConfig) -> list[int]:
    """Return 1/8, 1/4 and 1/2 of the training size, where every fold still gets both classes."""
    dataset = config.dataset
    if config.strategy != Shuffled():  # Subsampling would shrink groups instead of dropping some.
        return []
    n_train = dataset.n_samples - math.ceil(TEST_SIZE * dataset.n_samples)
    minority_fraction = np.bincount(dataset.y).min() / dataset.n_samples
    min_size = max(config.model_spec.min_samples, (N_SPLITS + 1) / minority_fraction)
    return [size for divisor in (8, 4, 2) if (size := round(n_train / divisor)) >= min_size]


def make_subsample_jobs(config: ExperimentConfig, n_splits: int) -> list[ScoreTableJob]:
    """Return a job for each split and each of `list_subsample_sizes`, ordered by split first."""
    sizes = list_subsample_sizes(config)
    make_spec = partial(
        Holdout, test_all_candidates=False, ranking_metrics=config.metric.needs_scores
    )
    return [config.make_job(make_spec(seed, size)) for seed in range(n_splits) for size in sizes]


@dataclass(frozen=True)
class TrainSizeCurve:
    """The scores of the full search as a function of the number of training samples."""

    points: list[GapCurvePoint]
    gap_decrease: MeanEstimate
    """The gap at the smallest training size minus that at the full size, paired by split."""

    @classmethod
    def from_tables(
        cls,
        config: ExperimentConfig,
        subsample_tables: Sequence[ScoreTable],
        full_tables: Sequence[ScoreTable],
    ) -> Self:
        """Build the curve from the splits whose jobs have finished at every training size."""
        n_sizes = len(list_subsample_sizes(config))
        n_splits = min(len(subsample_tables) // n_sizes, len(full_tables))
        tables_by_size = [subsample_tables[index::n_sizes] for index in range(n_sizes)]
        points, score_gaps = [], []
        for tables in (*tables_by_size, full_tables):
            best = RepeatedHoldoutScores.from_tables(config, tables[:n_splits]).select_best()
            points.append(
                GapCurvePoint.from_scores(
                    tables[0].n_train, best.validation_scores, best.test_scores
                )
            )
            score_gaps.append(best.score_gaps)
        return cls(points, MeanEstimate.from_values(score_gaps[0] - score_gaps[-1]))
