import numpy as np
import pytest
from scipy import stats

from honest_tuning.metrics.counts import MAX_TUNING_SAMPLES, ThresholdTuningResult


def make_random_scores(n_samples):
    return np.arange(n_samples) % 2 == 0, np.random.default_rng(1).random(n_samples)


def test_tuned_ks_on_random_scores_is_positive_in_validation_and_zero_in_test():
    # The subsamples barely overlap, so the repeats are independent and their SEM is valid.
    result = ThresholdTuningResult.from_scores(*make_random_scores(50 * MAX_TUNING_SAMPLES), "ks")
    assert result.n_positive + result.n_negative == MAX_TUNING_SAMPLES // 2
    # The mean of the one-sided KS statistic for two samples of n is √(π / 4n).
    expected = np.sqrt(np.pi / (4 * result.n_positive))
    assert result.validation_scores.mean() == pytest.approx(
        expected, abs=4 * stats.sem(result.validation_scores)
    )
    assert result.test_scores.mean() == pytest.approx(0, abs=4 * stats.sem(result.test_scores))


def test_validation_score_is_at_least_test_score_in_every_repeat():
    differences = ThresholdTuningResult.from_scores(*make_random_scores(40), "f1").score_differences
    assert differences.min() > -1e-12
    assert differences.mean() > 0


def test_separable_classes_score_1_in_validation_and_test():
    y_true, _ = make_random_scores(20)
    result = ThresholdTuningResult.from_scores(y_true, y_true.astype(float), "f1")
    assert {*result.validation_scores, *result.test_scores} == {1}


def test_too_few_samples_per_class_return_none():
    assert ThresholdTuningResult.from_scores(*make_random_scores(7), "f1") is None
