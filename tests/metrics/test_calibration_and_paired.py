import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from honest_tuning import binary_report
from honest_tuning.cli import main
from tests.support.pages import AppDriver


def make_two_model_frame(seed, n_samples=150):
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 2, n_samples)
    a, b = (
        (0.4 + label * shift + rng.normal(0, 0.25, n_samples)).clip(0, 1) for shift in (0.3, 0.15)
    )
    return pd.DataFrame({"label": label, "a": a.round(seed % 3 + 1), "b": b.round(2)})


@pytest.mark.parametrize("seed", range(6))
def test_brier_log_loss_and_mcc_equal_scikit_learn(seed):
    y_true, y_proba, weights = make_two_model_frame(seed).to_numpy().T
    sample_weight = weights if seed % 2 else None
    report = binary_report(y_true, y_proba, weights=sample_weight)
    assert report.brier == pytest.approx(
        metrics.brier_score_loss(y_true, y_proba, sample_weight=sample_weight)
    )
    assert report.log_loss == pytest.approx(
        metrics.log_loss(y_true, y_proba, sample_weight=sample_weight)
    )
    assert report.mcc == pytest.approx(
        metrics.matthews_corrcoef(y_true, y_proba > 0.5, sample_weight=sample_weight)
    )


@pytest.mark.parametrize("seed", range(6))
def test_reliability_table_equals_calibration_curve(seed):
    y_true, y_proba, _ = make_two_model_frame(seed).to_numpy().T
    bins = binary_report(y_true, y_proba).reliability
    actual = [[entry.observed for entry in bins], [entry.predicted for entry in bins]]
    np.testing.assert_allclose(
        actual, calibration_curve(y_true, y_proba, n_bins=10, strategy="uniform")
    )
    assert sum(entry.rows for entry in bins) == len(y_true)


def test_calibration_is_undefined_for_non_probability_scores():
    report = binary_report([0, 1, 1], [-2.0, 0.5, 3.0])
    assert (report.brier, report.log_loss, report.reliability) == (None, None, ())


@pytest.mark.parametrize("seed", range(6))
def test_paired_tests_match_their_definitions_on_shared_rows(seed):
    frame = make_two_model_frame(seed)
    frame.loc[[3, 9], "a"], frame.loc[[9, 20, 21], "b"] = np.nan, np.nan
    (paired,) = binary_report("label", ["a", "b"], data=frame).paired
    y, a, b = frame.dropna().to_numpy().T
    assert paired.rows == 146

    kernels = [(np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2 for score in (a, b)]
    placement_values = (np.array([kernel.mean(axis) for kernel in kernels]) for axis in (0, 1))
    covariance = sum(np.cov(values) / values.shape[1] for values in placement_values)
    standard_error = np.sqrt([1, -1] @ covariance @ [1, -1])
    difference = metrics.roc_auc_score(y, a) - metrics.roc_auc_score(y, b)
    assert paired.delong.interval == pytest.approx(
        stats.norm.interval(0.95, difference, standard_error)
    )
    assert paired.delong.p_value == pytest.approx(
        2 * stats.norm.sf(abs(difference) / standard_error)
    )

    (_, second), (first, _) = metrics.confusion_matrix((a > 0.5) == y, (b > 0.5) == y)
    assert (paired.mcnemar.only_first_right, paired.mcnemar.only_second_right) == (first, second)
    assert paired.mcnemar.p_value == pytest.approx(stats.binomtest(first, first + second).pvalue)


def test_identical_scores_give_no_delong_test_and_mcnemar_p_value_1():
    frame = make_two_model_frame(1).assign(b=lambda frame: frame["a"])
    (paired,) = binary_report("label", ["a", "b"], data=frame).paired
    assert (paired.delong, paired.mcnemar.p_value) == (None, 1)


def test_command_runs_mcnemar_test_on_two_predicted_columns(tmp_path, capsys):
    frame = pd.DataFrame({"label": [0, 1] * 4, "old": [1, 0, 1, 0, 1, 1, 0, 1], "new": [0, 1] * 4})
    frame.to_csv(path := tmp_path / "predictions.csv", index=False)
    main(["metrics", str(path), "--predicted", "old", "--predicted", "new", "--json"])
    (paired,) = json.loads(capsys.readouterr().out)["paired"]
    assert paired["mcnemar"]["p_value"] == pytest.approx(2 * 0.5**5)


def test_page_shows_calibration_and_paired_test():
    frame = make_two_model_frame(1)
    page = AppDriver("classifier", source="upload", score="a")
    page.upload_file(frame.to_csv(index=False).encode()).set_control("rival", "b")
    (paired,) = binary_report("label", ["a", "b"], data=frame).paired
    assert f"{100 * paired.delong.difference:.2f} points" in page.text
    brier = metrics.brier_score_loss(frame["label"], frame["a"])
    assert page.metrics["Brier score"] == f"{brier:.3f}"
