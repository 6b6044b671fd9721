"""One untuned model on many random splits: the bias of reporting the best seed's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, MeanEstimate
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable, ScoreTableJob
from honest_tuning.model_selection.split_specs import UnstratifiedHoldout
from honest_tuning.model_selection.tuning_curve import TuningCurve, compute_best_of_probabilities

N_SEEDS = 200
SEEDS_PER_BLOCK = 20
SEED_ORDER = (*range(1, N_SEEDS), 0)
"""The order in which the page's slider adds seeds: 1 to 199, then 0."""


def make_seed_jobs(config: ExperimentConfig) -> list[ScoreTableJob]:
    untuned_config = replace(config, model_spec=config.model_spec.untuned)
    return [untuned_config.make_job(UnstratifiedHoldout(seed)) for seed in range(N_SEEDS)]


@dataclass(frozen=True)
class SeedScores:
    scores: Floats
    """Test scores by seed. NaN where the test set has one class and the metric needs two."""
    mean: MeanEstimate
    best_of_k: TuningCurve
    """The distribution of the maximum score of k seeds, for k = 1 to `len(scores)`."""
    best_seeds: NDArray[np.intp]
    """The best seed in each complete block of `SEEDS_PER_BLOCK` consecutive seeds."""

    @classmethod
    def from_tables(cls, config: ExperimentConfig, tables: Sequence[ScoreTable]) -> SeedScores:
        scores = np.array([table.get_test_scores(config.metric)[0] for table in tables])
        config.require_scores(scores)
        valid_scores = scores[~np.isnan(scores)]
        blocks = scores[: len(scores) // SEEDS_PER_BLOCK * SEEDS_PER_BLOCK].reshape(
            -1, SEEDS_PER_BLOCK
        )
        block_starts = SEEDS_PER_BLOCK * np.arange(len(blocks))
        budgets = np.minimum(np.arange(1, len(scores) + 1), len(valid_scores))
        return cls(
            scores,
            MeanEstimate.from_values(valid_scores),
            TuningCurve.from_scores(valid_scores, budgets),
            block_starts + np.nan_to_num(blocks, nan=-1).argmax(axis=1),
        )

    @property
    def block_maxima(self) -> Floats:
        return self.scores[self.best_seeds]

    @property
    def standard_deviation(self) -> float:
        return float(np.nanstd(self.scores, ddof=1))

    def get_first_seeds(self, n_seeds: int) -> NDArray[np.intp]:
        """Return those of the first `n_seeds` in `SEED_ORDER` whose jobs have finished."""
        return np.array([seed for seed in SEED_ORDER[:n_seeds] if seed < len(self.scores)])

    def simulate_comparison(self, n_seeds: int, random_state: int) -> SeedComparison:
        """Draw `n_seeds` scores without replacement, and one more score independently."""
        scores = np.sort(self.scores[~np.isnan(self.scores)])
        n_seeds = min(n_seeds, len(scores))
        maximum_probabilities = compute_best_of_probabilities(len(scores), [n_seeds])[0, ::-1]
        differences = scores[:, np.newaxis] - scores
        return SeedComparison(
            np.random.default_rng(random_state).permutation(scores)[:n_seeds],
            float(np.random.default_rng([random_state, 1]).choice(scores)),
            float(maximum_probabilities @ (differences > TIE_TOLERANCE).mean(axis=1)),
            float(maximum_probabilities @ (differences < -TIE_TOLERANCE).mean(axis=1)),
        )


@dataclass(frozen=True)
class SeedComparison:
    """A model compared with itself: "ours" reports its best seed and "theirs" a single seed."""

    our_scores: Floats
    their_score: float
    probability_higher: float
    """The exact probability, over all draws, that `our_scores.max()` exceeds `their_score`."""
    probability_lower: float
