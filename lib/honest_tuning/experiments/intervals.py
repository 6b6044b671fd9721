"""The coverage of two 95% confidence intervals for nested CV, on simulated data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.stats import binom

from honest_tuning.experiments.honest import NON_NESTED_SPEC, compute_nested_interval
from honest_tuning.experiments.remedies import Simulation
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, Interval
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable, ScoreTableJob
from honest_tuning.model_selection.split_specs import OuterFold
from honest_tuning.model_selection.split_strategies import N_SPLITS

N_CV_REPEATS = 3
DEFAULT_SIGNAL, DEFAULT_REPEATS = 2.0, 40


@dataclass(frozen=True)
class CoverageTrial:
    true_score: float
    intervals: dict[str, Interval]
    """By method: "usual" treats the outer folds as independent; "corrected" allows for overlap."""


class CoverageSimulation(Simulation[CoverageTrial]):
    jobs_per_trial: ClassVar[int] = 2 + N_CV_REPEATS * N_SPLITS

    def _make_trial_jobs(self, config: ExperimentConfig, seed: int) -> list[ScoreTableJob]:
        outer_folds = [
            OuterFold(fold_index, cv_repeat, test_all_candidates=False, ranking_metrics=False)
            for cv_repeat in range(N_CV_REPEATS)
            for fold_index in range(N_SPLITS)
        ]
        return [
            *map(
                config.make_job,
                [NON_NESTED_SPEC, self._make_fresh_split(NON_NESTED_SPEC, seed), *outer_folds],
            )
        ]

    def _build_trial(self, config: ExperimentConfig, tables: Sequence[ScoreTable]) -> CoverageTrial:
        non_nested_table, fresh_table, *outer_tables = tables
        best_index = config.select_best(non_nested_table).index
        scores = np.array([config.select_best(table).test for table in outer_tables[:N_SPLITS]])
        mean, margin = scores.mean(), 1.96 * scores.std(ddof=1) / np.sqrt(N_SPLITS)
        return CoverageTrial(
            float(fresh_table.get_test_scores(config.metric)[best_index]),
            {
                "usual": Interval(mean, mean - margin, mean + margin),
                "corrected": compute_nested_interval(config, outer_tables),
            },
        )


@dataclass(frozen=True)
class CoverageSummary:
    """One method's intervals over all trials, each minus its trial's true score."""

    low: Floats
    estimate: Floats
    high: Floats

    @classmethod
    def from_trials(cls, trials: Sequence[CoverageTrial], method: str) -> CoverageSummary:
        intervals = [trial.intervals[method] for trial in trials]
        values = np.array([(interval.low, interval.value, interval.high) for interval in intervals])
        return cls(*(values.T - [trial.true_score for trial in trials]))

    @property
    def miss_mask(self) -> np.ndarray:
        """A boolean mask of the intervals that exclude the true score."""
        return (self.low > TIE_TOLERANCE) | (self.high < -TIE_TOLERANCE)

    @property
    def mean_width(self) -> float:
        return float(np.mean(self.high - self.low))

    @property
    def has_undercoverage(self) -> bool:
        """Whether a one-sided binomial test rejects 95% coverage at the 5% level."""
        return bool(binom.sf(self.miss_mask.sum() - 1, len(self.low), 0.05) < 0.05)
