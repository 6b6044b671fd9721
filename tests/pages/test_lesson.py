import re

import pytest
from scipy.stats import binomtest

from tests.support.pages import AppDriver

LESSON_PAGES = ("search", "splits", "seeds", "honest")


def test_grid_search_with_budget_9_shows_reference_scores():
    driver = AppDriver("search", search="grid")
    assert driver.metrics["Winner's validation"] == "93.2%"
    assert driver.metrics["Winner's test"] == "89.5%"
    assert driver.app.metric[1].proto.delta_description == "153 of 171 biopsies"
    assert driver.metrics["Validation higher"] == "200 of 200"
    assert "3 of max_depth and 3 of min_samples_leaf" in driver.text


def test_draw_again_updates_page_and_query_params():
    driver = AppDriver("search")
    initial_text = driver.text
    driver.click_button("Draw again").set_control("budget", 25).set_control("peek", True)
    assert driver.query == {"draw": "2", "budget": "25", "peek": "1"}
    assert driver.text != initial_text
    assert AppDriver("search", **driver.query).text == driver.text


@pytest.mark.parametrize(
    "query",
    [
        {"budget": "10", "split": "-1", "search": "Grid", "draw": "0", "peek": "yes"},
        {"budget": "nan", "split": "200", "draws": "1e9", "model": "<b>", "data": "../x"},
        {"split": "9" * 5000, "metric": "", "ties": "last", "lang": "xx", "unknown": "1"},
    ],
)
def test_invalid_query_params_fall_back_to_defaults(query):
    driver = AppDriver("search", **query)
    assert driver.text == AppDriver("search").text
    assert driver.query == {}


def test_widget_defaults_equal_query_params_after_rerun():
    assert AppDriver("search", split=3).run_until_idle().get_control("split").proto.default == [3]
    selectbox = AppDriver("teach", model="knn").run_until_idle().get_control("model").proto
    assert "neighbours" in selectbox.options[selectbox.default]


def test_summary_reports_negative_gap():
    driver = AppDriver("search", split=5)
    assert driver.metrics["Validation higher"] == "0 of 200"
    assert "the mean gap was −" in driver.text
    assert "one split cannot show" in driver.text


def test_summary_reports_significant_gap_for_50_splits_but_not_for_3():
    driver = AppDriver("splits", splits=3)
    assert "do not show that the winner's score is inflated" in driver.text
    driver.set_control("splits", 50).set_control("ties", "first")
    assert list(driver.metrics.values())[:4] == ["93.3%", "91.9%", "+1.4 points", "33 of 50"]
    assert "clearly above zero" in driver.text


def test_seed_slider_range_extends_to_200_and_resets():
    driver = AppDriver("seeds")
    assert "best of 20 seeds is seed 17, with 97.1%" in driver.text
    assert "10 of 10 beat the mean" in driver.text
    driver.set_control("more", True).set_control("seeds", 200)
    assert driver.metrics["Expected best of 200"] == driver.metrics["Best so far"]
    assert driver.set_control("more", False).get_control("seeds").value == 20


def test_nested_cv_steps_end_with_search_on_all_samples():
    driver = AppDriver("honest", ties="first")
    for _step in range(5):
        assert "Lock away" in driver.text
        driver.click_button("Next step")
    assert "Search once more, on all 569 biopsies" in driver.text
    assert (driver.metrics["The winner's CV"], driver.metrics["Nested CV"]) == ("94.0%", "91.9%")


def test_self_check_explains_correct_and_incorrect_answers():
    driver = AppDriver("honest").set_control("q1", "true")
    assert "Not quite. The winner was picked" in driver.text
    assert "Right. The winner was picked" in driver.set_control("q1", "false").text


def test_experiment_config_persists_across_pages():
    driver = AppDriver("search", data="wine", model="knn", metric="f1").switch_page("honest")
    assert driver.query == {"data": "wine", "model": "knn", "metric": "f1"}
    assert "n_neighbors" in driver.text
    assert "biopsies" not in driver.text


@pytest.mark.parametrize("page", LESSON_PAGES)
def test_method_and_csv_expanders_render_content(page):
    driver = AppDriver(page, splits=2)
    assert "The score is Accuracy" in driver.expand_section("method").text
    assert len(driver.expand_section("csv").app.dataframe[0].value) >= 2


@pytest.mark.parametrize(
    ("page", "query", "min_count"),
    [
        ("search", {"peek": 1, "draw": 7, "split": 3}, 7),
        ("search", {"peek": 1, "search": "grid", "model": "svm", "metric": "ks"}, 7),
        ("search", {"peek": 1, "model": "logistic", "metric": "average_precision"}, 7),
        ("splits", {"splits": 2, "model": "knn", "metric": "f1", "data": "digits"}, 7),
        ("seeds", {"seeds": 9}, 4),
        ("seeds", {"model": "svm", "metric": "roc_auc", "data": "diabetes"}, 4),
        ("honest", {"step": 6, "ties": "first"}, 12),
        ("honest", {"way": "once", "split": 2, "model": "knn", "data": "wine", "metric": "f1"}, 4),
    ],
)
def test_generated_script_prints_numbers_shown_on_page(page, query, min_count, tmp_path):
    AppDriver(page, **query).assert_script_matches_page(tmp_path, min_count=min_count)


def test_holdout_method_shows_holdout_metrics_and_conclusion():
    driver = AppDriver("honest", way="once")
    wilson = binomtest(152, 171).proportion_ci(method="wilson")
    assert "Nested CV" not in driver.metrics
    assert (
        f"Ship max_depth=3, min_samples_leaf=1, and report 88.9% (95% interval {wilson.low:.1%} to"
    ) in driver.text
    assert "92.1%" not in driver.text


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ({"data": "wine", "model": "svm"}, "No, it did worse."),
        ({"data": "diabetes", "splits": 15}, "Yes."),
        ({"splits": 3}, "There is no clear difference."),
    ],
)
def test_summary_compares_tuned_model_with_default(query, expected_text):
    assert f"Did tuning beat the default? {expected_text}" in AppDriver("splits", **query).text


def test_seed_comparison_is_symmetric_only_with_one_seed():
    driver = AppDriver("seeds", seeds=1)
    percent_higher, percent_lower = re.search(
        r"better in (\d+)% and worse in (\d+)%", driver.text
    ).groups()
    assert percent_higher == percent_lower
    assert re.search(r"better in 9\d% and worse in \d%", driver.set_control("seeds", 20).text)
