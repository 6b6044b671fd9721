"""Selection bias without a model: candidates of known accuracy, scored on a validation set.

A shared fraction of the samples is classified correctly by all candidates or by none. On the
remaining, independent samples, each candidate has its own accuracy, drawn from a beta
distribution. The counts are therefore beta-binomial, and every expectation is an exact sum.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from honest_tuning.metrics.formulas import Floats


@dataclass(frozen=True)
class SimulatedScores:
    true_scores: Floats
    validation_scores: Floats
    best_index: int
    test_score: float
    """The best candidate's score on a new sample of the validation set's size."""


@dataclass(frozen=True)
class SelectionSimulation:
    """The distribution of the candidates' true accuracies and validation scores."""

    n_samples: int
    mean_accuracy: float
    accuracy_std: float = 0.0
    shared_fraction: float = 0.0

    @property
    def _n_independent(self) -> int:
        return round(self.n_samples * (1 - self.shared_fraction))

    @property
    def _independent_fraction(self) -> float:
        return self._n_independent / self.n_samples

    @property
    def beta_parameters(self) -> tuple[float, float]:
        """The shape parameters of the accuracies on the independent samples."""
        variance = (self.accuracy_std / self._independent_fraction) ** 2
        concentration = self.mean_accuracy * (1 - self.mean_accuracy) / variance - 1
        return self.mean_accuracy * concentration, (1 - self.mean_accuracy) * concentration

    def simulate_search(self, n_candidates: int, seed: int) -> SimulatedScores:
        """Return scores whose sampling noise depends on `seed`; the true accuracies do not."""
        accuracies = np.full(n_candidates, self.mean_accuracy)
        if self.accuracy_std:
            accuracies = np.random.default_rng(0).beta(*self.beta_parameters, size=n_candidates)
        return self.sample_scores(accuracies, np.random.default_rng(seed))

    def sample_scores(self, accuracies: Floats, rng: np.random.Generator) -> SimulatedScores:
        """Return the scores of candidates that have `accuracies` on the independent samples."""
        true_scores = self.mean_accuracy + self._independent_fraction * (
            accuracies - self.mean_accuracy
        )
        n_shared_correct = rng.binomial(self.n_samples - self._n_independent, self.mean_accuracy)
        n_correct = n_shared_correct + rng.binomial(self._n_independent, accuracies)
        best_index = int(n_correct.argmax())
        test_score = rng.binomial(self.n_samples, true_scores[best_index]) / self.n_samples
        return SimulatedScores(true_scores, n_correct / self.n_samples, best_index, test_score)

    def compute_expected_scores(self, n_candidates: ArrayLike) -> tuple[Floats, Floats]:
        """Return the best candidate's expected validation and true scores per `n_candidates`."""
        n = self._n_independent
        if self.accuracy_std:
            a, b = self.beta_parameters
            counts = np.arange(n)
            cdf = stats.betabinom.pmf(counts, n, a, b).cumsum()
            max_count = _compute_expected_maximum(counts, cdf, n_candidates)
            # The posterior mean is linear in the count, so it commutes with the expectation.
            accuracy = (a + max_count) / (a + b + n)
        else:
            mean = n * self.mean_accuracy
            # Counts outside `mean ± radius` are too improbable to change a float64 sum.
            radius = 10 * math.sqrt(mean * (1 - self.mean_accuracy)) + 30
            counts = np.arange(max(0, int(mean - radius)), min(n, int(mean + radius)))
            cdf = stats.binom.cdf(counts, n, self.mean_accuracy)
            max_count = _compute_expected_maximum(counts, cdf, n_candidates)
            accuracy = np.full_like(max_count, self.mean_accuracy)
        shared_score = (1 - self._independent_fraction) * self.mean_accuracy
        return (
            shared_score + max_count / self.n_samples,
            shared_score + self._independent_fraction * accuracy,
        )


def _compute_expected_maximum(counts: ArrayLike, cdf: Floats, n_candidates: ArrayLike) -> Floats:
    """Return E[max] as the sum of P(max > c) over c, taking it as 1 for c below `counts`."""
    survival = 1 - np.minimum(cdf, 1) ** np.atleast_1d(n_candidates)[:, np.newaxis]
    expected_maximum: Floats = np.asarray(counts).min() + survival.sum(axis=1)
    return expected_maximum


@dataclass(frozen=True)
class BestScoreAnalysis:
    """How much of a best validation accuracy can be explained by selection.

    Every field assumes that the candidates were fixed before any score was seen. The null
    hypothesis is that they are independent, and that each has the baseline's true accuracy.
    """

    null_best_score: float
    """The expected best score under the null hypothesis."""
    p_value: float
    debiased_score: float
    """The true accuracy at which equal, independent candidates expect the observed best score."""
    lower_bound: float
    """A 95% lower confidence bound on the true accuracy, valid for any dependence."""

    @classmethod
    def from_best_score(
        cls, n_candidates: int, n_samples: int, best_score: float, baseline: float
    ) -> BestScoreAnalysis:
        def compute_expected_best(accuracy: float) -> float:
            return float(
                SelectionSimulation(n_samples, accuracy).compute_expected_scores(n_candidates)[0][0]
            )

        n_correct = round(best_score * n_samples)
        log_cdf = stats.binom.logcdf(n_correct - 1, n_samples, baseline)
        alpha = 0.05 / n_candidates  # The Bonferroni correction of the Clopper-Pearson bound.
        bound = stats.beta.ppf(alpha, n_correct, n_samples - n_correct + 1) if n_correct else 0
        # The expected best only approaches 1, so cap it at the lowest value that rounds to 1.
        target_score = min(best_score, 1 - 0.5 / n_samples)
        return cls(
            null_best_score=compute_expected_best(baseline),
            p_value=float(-np.expm1(n_candidates * log_cdf)),
            debiased_score=optimize.brentq(
                lambda accuracy: compute_expected_best(accuracy) - target_score, 0, 1, xtol=1e-7
            ),
            lower_bound=float(bound),
        )
