"""The exact distribution of the best of k scores drawn without replacement."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import TIE_TOLERANCE


def compute_best_of_probabilities(n_candidates: int, budgets: ArrayLike) -> Floats:
    """Return the probability that each rank, best first, is the best of a random draw.

    The shape is (n_budgets, n_candidates). With budget k, rank i is the best with probability
    C(n_candidates − 1 − i, k − 1) / C(n_candidates, k).
    """
    k = np.asarray(budgets, dtype=float)[:, np.newaxis]
    n_remaining = n_candidates - np.arange(n_candidates)
    none_through_rank = np.cumprod(np.clip(1 - k / n_remaining, 0, None), axis=1)
    none_before_rank = np.hstack([np.ones_like(k), none_through_rank[:, :-1]])
    probabilities: Floats = none_before_rank - none_through_rank
    return probabilities


@dataclass(frozen=True)
class TuningCurve:
    """The mean of the best of k scores, and its 10% and 90% quantiles, for each budget k."""

    expected: Floats
    low: Floats
    high: Floats

    @classmethod
    def from_scores(cls, scores: Floats, budgets: ArrayLike) -> TuningCurve:
        ascending = np.sort(scores)
        probabilities = compute_best_of_probabilities(len(scores), budgets)[:, ::-1]
        cumulative = probabilities.cumsum(axis=1)
        low, high = (
            ascending[(cumulative >= level - TIE_TOLERANCE).argmax(axis=1)] for level in (0.1, 0.9)
        )
        return cls(probabilities @ ascending, low, high)
