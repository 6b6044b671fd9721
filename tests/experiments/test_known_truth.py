import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from honest_tuning import InputError, remedies
from honest_tuning.data.builtin import make_simulated_dataset, simulate_samples
from honest_tuning.experiments.honest import N_BBC_RESAMPLES, NON_NESTED_SPEC, compute_bbc_score
from honest_tuning.experiments.leaks import LeakSummary, make_leak_jobs
from honest_tuning.experiments.luck import BestScoreAnalysis, SelectionSimulation
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.model_registry import KNN
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ExperimentConfig


def is_within_sampling_error(values, expected):
    return abs(np.mean(values) - expected) <= 3.5 * stats.sem(values) + 1e-12


def test_expected_best_of_100_chance_level_candidates_matches_reference():
    assert SelectionSimulation(100, 0.5).compute_expected_scores(100)[0] == pytest.approx(
        0.624762, abs=5e-7
    )
    assert BestScoreAnalysis.from_best_score(100, 100, 0.65, 0.5).null_best_score == pytest.approx(
        0.624762, abs=5e-7
    )


@pytest.mark.parametrize(
    ("simulation", "n_candidates"),
    [
        (SelectionSimulation(100, 0.5), 100),
        (SelectionSimulation(50, 0.75, accuracy_std=0.05), 20),
        (SelectionSimulation(200, 0.9, accuracy_std=0.03, shared_fraction=0.8), 50),
        (SelectionSimulation(5000, 0.6, shared_fraction=0.5), 3),
        (SelectionSimulation(20, 0.8, accuracy_std=0.02), 1),
    ],
)
def test_exact_expectations_match_monte_carlo_means(simulation, n_candidates):
    rng = np.random.default_rng(0)
    accuracies = np.full((4000, n_candidates), simulation.mean_accuracy)
    if simulation.accuracy_std:
        accuracies = rng.beta(*simulation.beta_parameters, size=accuracies.shape)
    searches = [
        simulation.sample_scores(search_accuracies, rng) for search_accuracies in accuracies
    ]
    (expected_validation,), (expected_true,) = simulation.compute_expected_scores(n_candidates)
    assert is_within_sampling_error(
        [search.validation_scores.max() for search in searches], expected_validation
    )
    assert is_within_sampling_error(
        [search.true_scores[search.best_index] for search in searches], expected_true
    )
    assert is_within_sampling_error([search.test_score for search in searches], expected_true)
    assert np.std([search.true_scores for search in searches]) == pytest.approx(
        simulation.accuracy_std, rel=0.05, abs=1e-9
    )


def test_seed_changes_best_candidate_but_not_true_scores():
    searches = [
        SelectionSimulation(100, 0.75, accuracy_std=0.02).simulate_search(50, seed)
        for seed in range(1, 9)
    ]
    assert len({tuple(search.true_scores) for search in searches}) == 1
    assert len({search.best_index for search in searches}) > 3


def test_best_score_analysis_matches_monte_carlo_and_scipy():
    analysis = BestScoreAnalysis.from_best_score(
        n_candidates=30, n_samples=200, best_score=0.6, baseline=0.52
    )
    rng = np.random.default_rng(0)

    def simulate_best_scores(accuracy):
        return rng.binomial(200, accuracy, (20_000, 30)).max(axis=1) / 200

    assert is_within_sampling_error(simulate_best_scores(0.52) >= 0.6, analysis.p_value)
    assert is_within_sampling_error(simulate_best_scores(analysis.debiased_score), 0.6)
    interval = stats.binomtest(120, 200, alternative="greater").proportion_ci(1 - 0.05 / 30)
    assert analysis.lower_bound == pytest.approx(interval.low)


@pytest.mark.parametrize("n_candidates", [1, 1_000_000])
@pytest.mark.parametrize("n_samples", [1, 1_000_000])
@pytest.mark.parametrize(("best_score", "baseline"), [(0, 0), (1, 0.5), (0.3, 1), (0.999, 0)])
def test_best_score_analysis_stays_in_unit_interval_for_extreme_inputs(
    n_candidates, n_samples, best_score, baseline
):
    analysis = BestScoreAnalysis.from_best_score(n_candidates, n_samples, best_score, baseline)
    assert all(0 <= value <= 1 for value in vars(analysis).values())
    assert analysis.debiased_score <= best_score + 1e-6


def test_only_non_nested_estimate_is_biased_without_signal():
    result = remedies()
    estimates = result.naive.errors + result.naive.truth
    assert result.naive.bias > 5 * stats.sem(estimates)
    assert is_within_sampling_error(estimates, 0.58)
    for method in (result.holdout, result.nested, result.bootstrap):
        assert is_within_sampling_error(method.errors, 0)
        assert method.truth == pytest.approx(0.5, abs=0.003)
    assert [method.fits for method in result.methods.values()] == [551, 551, 3306, 551]


def test_signal_equals_distance_between_class_means():
    X, y = simulate_samples(2.0, 40_000, 0)
    bayes_predictions = X[:, :2].sum(axis=1) > 2 / np.sqrt(2)
    assert is_within_sampling_error(bayes_predictions == y, stats.norm.cdf(1))


def test_bootstrap_correction_matches_reference_implementation():
    data = make_simulated_dataset(1.0, 60, seed=0)
    config = ExperimentConfig(data, KNN, METRICS["roc_auc"], ties="first")
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = np.array(
        [
            cross_val_predict(
                make_pipeline(StandardScaler(), KNeighborsClassifier(**params)),
                data.X, data.y, cv=cv, method="predict_proba",
            )[:, 1]
            for params in KNN.candidate_params
        ]
    )  # fmt: skip
    rng, out_of_bag_scores = np.random.default_rng(0), []
    for _resample in range(N_BBC_RESAMPLES):
        in_bag_indices = rng.integers(60, size=60)
        out_of_bag_indices = np.setdiff1d(range(60), in_bag_indices)
        rank_sums = (
            stats.rankdata(scores[:, in_bag_indices], axis=1) @ data.y[in_bag_indices]
        )  # Monotonic in the AUC.
        out_of_bag_scores.append(
            roc_auc_score(
                data.y[out_of_bag_indices], scores[rank_sums.argmax(), out_of_bag_indices]
            )
        )
    assert compute_bbc_score(
        config, NON_NESTED_SPEC, config.make_job(NON_NESTED_SPEC).run()
    ) == pytest.approx(np.mean(out_of_bag_scores))


@pytest.mark.parametrize(("name", "value"), [("rows", 10), ("signal", np.nan), ("repeats", 1)])
def test_out_of_range_argument_raises_input_error(name, value):
    with pytest.raises(InputError, match=f"{name} must be from .*; got {value}"):
        remedies(**{name: value})


@pytest.mark.parametrize(
    ("leak_key", "expected_leaky_score"),
    [
        ("scale", 0.518),
        ("encode", 0.725),
        ("select", 0.807),
        ("oversample", 0.827),
        ("days", 0.883),
        ("visits", 0.954),
    ],
)
def test_leaky_cv_score_matches_independent_simulation(leak_key, expected_leaky_score):
    summary = LeakSummary.from_results(
        ResultStore.open_default().get_or_compute(make_leak_jobs(leak_key, 12))
    )
    assert is_within_sampling_error(summary.leaky_cv_scores, expected_leaky_score)
    assert is_within_sampling_error(summary.leak_free_cv_scores, 0.5)
    assert is_within_sampling_error(summary.leaky_test_scores, 0.5)
