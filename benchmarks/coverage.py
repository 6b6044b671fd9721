"""Coverage of `evaluate`'s 95% interval for the final model's score on new samples."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, parallel_config
from numpy.random import Generator
from scipy.signal import lfilter
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.measurement import Measurement
from honest_tuning import evaluate

SimulatedData = tuple[np.ndarray, np.ndarray, dict[str, Any]]
"""X, y, and keyword arguments for `evaluate`."""
N_TRIALS, N_TEST_SAMPLES, N_FEATURES = 100, 20_000, 5


def make_classification_data(
    rng: Generator, n_samples: int, separation: float, class_weights: tuple[float, ...] = (0.5, 0.5)
) -> SimulatedData:
    y = rng.permutation(
        np.repeat(range(len(class_weights)), np.multiply(class_weights, n_samples).astype(int))
    )
    X = rng.normal(size=(len(y), N_FEATURES)) + separation * np.eye(N_FEATURES)[y] / 2**0.5
    return X, y, {}


def make_regression_data(rng: Generator, n_samples: int) -> SimulatedData:
    X = rng.normal(size=(n_samples, N_FEATURES))
    return X, X[:, 0] + X[:, 1] / 2 + rng.normal(0, 0.7, n_samples), {}


def make_grouped_data(rng: Generator, n_samples: int) -> SimulatedData:
    X, y, _ = make_classification_data(rng, n_samples // 5, 1.5)
    groups = np.repeat(range(len(y)), 5)
    return X[groups] + rng.normal(0, 0.4, (n_samples, N_FEATURES)), y[groups], {"groups": groups}


def make_time_series_data(rng: Generator, n_samples: int) -> SimulatedData:
    autoregressive = lfilter([0.6], [1, -0.8], rng.normal(size=(n_samples, N_FEATURES + 1)), axis=0)
    X, noise = autoregressive[:, 1:], autoregressive[:, 0]
    return X, 1 * (X[:, 0] + noise > 0), {"time": np.arange(n_samples)}


class CoverageScenario(NamedTuple):
    make_data: Callable[[Generator, int], SimulatedData]
    n_samples: int
    metric: str = "accuracy"


SCENARIOS = {
    "60 rows": CoverageScenario(partial(make_classification_data, separation=2), 60),
    "100 rows of noise": CoverageScenario(partial(make_classification_data, separation=0), 100),
    "2,000 rows": CoverageScenario(partial(make_classification_data, separation=1.5), 2_000),
    "a class of 5%": CoverageScenario(
        partial(make_classification_data, separation=3, class_weights=(0.95, 0.05)), 400, "f1"
    ),
    "near-perfect scores": CoverageScenario(partial(make_classification_data, separation=7), 100),
    "four classes": CoverageScenario(
        partial(make_classification_data, separation=2.5, class_weights=(0.4, 0.3, 0.2, 0.1)), 200
    ),
    "regression": CoverageScenario(make_regression_data, 200, "r2"),
    "40 patients with 5 visits": CoverageScenario(make_grouped_data, 200),
    "400 days": CoverageScenario(make_time_series_data, 400),
}


def run_trial(scenario: CoverageScenario, seed: int) -> list[float]:
    """Return coverage (0 or 1) and width of our interval, then of a naive one from five folds."""
    rng = np.random.default_rng(seed)
    X, y, options = scenario.make_data(rng, scenario.n_samples)
    tree_class = DecisionTreeRegressor if scenario.metric == "r2" else DecisionTreeClassifier
    search = GridSearchCV(
        tree_class(random_state=0), {"max_depth": [2, 5]}, scoring=scenario.metric, cv=3
    )
    with parallel_config(n_jobs=1):
        result = evaluate(search, X, y, seed=seed, **options)
    X_test, y_test, _ = scenario.make_data(rng, N_TEST_SAMPLES)
    true_score = get_scorer(scenario.metric)(result.model, X_test, y_test)
    fold_scores = np.array(result.fold_scores[:5])
    naive_margin = 1.96 * fold_scores.std(ddof=1) / 5**0.5
    is_covered = result.low <= true_score <= result.high
    is_naive_covered = abs(fold_scores.mean() - true_score) <= naive_margin
    return [is_covered, result.high - result.low, is_naive_covered, 2 * naive_margin]


def measure_coverage() -> Iterator[Measurement]:
    for name, scenario in SCENARIOS.items():
        trials = Parallel(n_jobs=-1)(delayed(run_trial)(scenario, seed) for seed in range(N_TRIALS))
        coverage, width, naive_coverage, naive_width = 100 * np.mean(trials, axis=0)
        detail = (
            f"width {width:.0f} points; "
            f"usual: covers {naive_coverage:.0f}%, width {naive_width:.0f}"
        )
        yield Measurement(f"Truth outside the interval, {name}", 100 - coverage, "%", 12, 7, detail)
