import warnings

import pytest

from honest_tuning.dashboard.views import scripts
from honest_tuning.experiments.intervals import CoverageSimulation, CoverageSummary
from honest_tuning.experiments.leaks import LEAKS
from honest_tuning.model_selection.model_registry import LOGISTIC
from tests.support.pages import AppDriver


def test_null_model_button_shows_expected_best_score():
    driver = AppDriver("luck", chosen="fixed").click_button("100 coin-flippers")
    assert "the best of 100 measures 62.48% and is truly worth 50.00%" in driver.text
    assert "nothing but luck picked the winner" in driver.text
    assert driver.metrics["Best without skill"] == "62.48%"


def test_calculator_inputs_are_stored_in_query_params():
    driver = AppDriver("luck", chosen="fixed", k=1, n=1000, x=93.7, baseline="1e999")
    assert driver.metrics["Could be luck"] == "0.0 points"
    assert driver.query == {"chosen": "fixed", "k": "1", "n": "1000", "x": "93.7"}
    assert "would rarely score this high" in driver.text


@pytest.mark.parametrize("query", [{}, {"spread": 0, "shared": 60, "settings": 1, "contest": 4}])
def test_luck_script_output_matches_page(query, tmp_path):
    driver = AppDriver("luck", chosen="fixed", **query)
    driver.assert_script_matches_page(tmp_path, min_count=9)


@pytest.mark.parametrize("query", [{}, {"chosen": "adaptive"}])
def test_lower_bound_is_hidden_unless_candidates_were_fixed_in_advance(query):
    driver = AppDriver("luck", x=90, **query)
    assert "Safe to claim" not in driver.metrics
    assert ("no score is safe to claim" in driver.text) == bool(query)


@pytest.mark.parametrize(
    ("lang", "key", "text", "expected_param"),
    [
        ("de", "n", "1.000", "1000"),
        ("de", "x", "72,5", "72.5"),
        ("en", "n", "1,000", "1000"),
        ("en", "x", "72.5", "72.5"),
        ("en", "n", "1.5", None),
        ("de", "x", "725", None),
    ],
)
def test_number_input_is_parsed_by_locale(lang, key, text, expected_param):
    driver = AppDriver("luck", chosen="fixed", lang=lang)
    driver.app.text_input(f"typed-{key}").set_value(text)
    assert driver.run_until_idle().query.get(key) == expected_param
    assert bool(driver.app.toast) == (expected_param is None)


def test_remedies_results_are_hidden_until_guess_is_set():
    driver = AppDriver("remedies", repeats=10)
    assert driver.metrics == {}
    driver.set_control("guess", 55)
    assert driver.query == {"guess": "55", "repeats": "10"}
    assert "you guessed 55%" in driver.text
    assert "Is the score inflated? Yes." in driver.text
    assert "Did tuning beat the default? There is no clear difference." in driver.text


def test_remedies_script_output_matches_page(tmp_path):
    driver = AppDriver("remedies", guess=50, model="knn", signal=1.5, rows=50, repeats=5)
    driver.assert_script_matches_page(tmp_path, min_count=8)


def test_tuned_tree_outperforms_default_with_signal():
    driver = AppDriver("remedies", guess=50, signal=1.5, rows=200, repeats=20)
    assert "Did tuning beat the default? Yes." in driver.text


def test_only_uncorrected_interval_has_undercoverage():
    text = AppDriver("intervals").text
    assert "usual interval missed 14. That is too many to be chance" in text
    assert "corrected interval missed 1. A true 95% interval could well" in text


def test_intervals_script_reproduces_true_score_and_interval(capsys):
    simulation = CoverageSimulation(LOGISTIC, 3.0, 50)
    (trial,) = simulation.collect_trials(
        [0], [job.run() for job in simulation.make_jobs([0])]
    ).values()
    with warnings.catch_warnings(action="ignore"):
        exec(scripts.generate_intervals_page_script(simulation, 1), namespace := {})
    interval = trial.intervals["corrected"]
    assert (namespace["true_score"], namespace["low"], namespace["high"]) == pytest.approx(
        (trial.true_score, interval.low, interval.high)
    )
    (is_miss,) = CoverageSummary.from_trials([trial], "usual").miss_mask
    assert f"The usual interval misses: {is_miss:d} of 1" in capsys.readouterr().out


def test_leak_reaches_target_score_in_cv_but_not_on_test_data():
    driver = AppDriver("leaks", tables=5)
    assert "Try another switch" in driver.set_control("scale", True).text
    assert "You reached 87.8% (Days)" in driver.set_control("days", True).text
    assert "On fresh rows that model gets 50.0%" in driver.set_control("fresh", True).text
    assert "Not quite. The nested CV is in order" in driver.set_control("audit1", "clean").text
    assert "Right. Every step" in driver.set_control("audit2", "clean").text


@pytest.mark.parametrize("leak_key", LEAKS)
def test_leak_conclusion_and_script_output_match_page_scores(leak_key, tmp_path):
    driver = AppDriver("leaks", leak=leak_key, tables=5)
    driver.assert_script_matches_page(tmp_path, min_count=4)
    assert ("Would nested CV have caught it? No." in driver.text) == (leak_key != "scale")
    assert ("barely matters" in driver.text) == (leak_key == "scale")
