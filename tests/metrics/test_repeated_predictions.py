"""Stacked predictions of repeated cross-validation: each sample counts once in an interval."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from honest_tuning import binary_report, evaluate
from honest_tuning.cli import main
from tests.support.exports import SimulatedPredictions
from tests.support.pages import AppDriver

MODEL = SimulatedPredictions(0)
SINGLE = pd.DataFrame({"label": MODEL.y, "score": MODEL.y_score})
INDEX, REPEAT = np.tile(np.arange(200), 3), np.repeat([1, 2, 3], 200)
FOLD = np.random.default_rng(0).integers(1, 6, 600)
STACKED = SINGLE.iloc[INDEX].reset_index(drop=True)


def get_limits(report):
    return np.ravel([report.intervals[name] for name in ("roc_auc", "accuracy", "recall")])


REPEAT_LAYOUTS = {
    "evaluate": ({"row": INDEX, "split": 5 * REPEAT + FOLD}, False),
    "caret": (
        {
            "rowIndex": INDEX + 1,
            "Resample": list(map("Fold{}.Rep{}".format, FOLD, REPEAT, strict=True)),
        },
        False,
    ),
    "tidymodels": (
        {"id": np.char.mod("Repeat%d", REPEAT), "id2": np.char.mod("Fold%d", FOLD), ".row": INDEX},
        False,
    ),
    "mlr3": ({"row_ids": INDEX, "iteration": 5 * REPEAT + FOLD}, False),
    "named ID": ({"patient_id": np.char.mod("P%d", INDEX), "fold": FOLD}, False),
    "no ID": ({"repeat": REPEAT}, False),
    "pooled repeats": ({"row": INDEX, "repeat": REPEAT}, True),
    "pooled models": ({"model": REPEAT}, True),
}


@pytest.mark.parametrize(("columns", "pool"), REPEAT_LAYOUTS.values(), ids=REPEAT_LAYOUTS)
def test_identical_repeats_give_single_repeat_intervals(columns, pool):
    frame = STACKED.assign(**columns).sample(frac=1, random_state=0)
    report = binary_report(data=frame, intervals=True, pool=pool)
    expected = binary_report(data=SINGLE, intervals=True)
    assert get_limits(report) == pytest.approx(get_limits(expected))
    assert "600 rows are repeated predictions for 200 samples" in " ".join(map(str, report.notes))


@pytest.mark.parametrize(
    "columns",
    [
        {"row": np.arange(200), "fold": FOLD[:200]},
        {"index": np.arange(200) % 40},
        {"id": np.char.mod("Fold%d", FOLD[:200])},
        {"id": np.where(np.arange(200) < 50, np.nan, np.arange(200))},
        {"class_id": MODEL.y + 5, "fold": FOLD[:200]},
    ],
    ids=["unique", "index within a fold", "fold names", "missing", "class"],
)
def test_other_id_columns_leave_the_intervals_unchanged(columns):
    report = binary_report("label", data=SINGLE.assign(**columns), intervals=True)
    assert report.to_dict() == binary_report(data=SINGLE, intervals=True).to_dict()


@pytest.mark.parametrize("name", ["iteration", "model"])
def test_stratified_folds_of_distinct_samples_are_not_repeats(name):
    frame = SINGLE.assign(row_ids=range(200), **{name: SINGLE.groupby("label").cumcount() % 5})
    report = binary_report(data=frame, intervals=True, pool=True)
    assert report.to_dict() == binary_report(data=SINGLE, intervals=True).to_dict()


def test_identical_repeats_give_single_repeat_paired_tests():
    single = SINGLE.assign(other=SimulatedPredictions(1).y_score, row=range(200))
    (expected,), (actual,) = (
        binary_report("label", ["score", "other"], data=frame).paired
        for frame in (single, single.iloc[INDEX])
    )
    assert actual.delong.interval == pytest.approx(expected.delong.interval)
    n_only_first, n_only_second = (
        expected.mcnemar.only_first_right,
        expected.mcnemar.only_second_right,
    )
    assert actual.mcnemar.p_value == pytest.approx(
        stats.binomtest(n_only_first, n_only_first + n_only_second).pvalue
    )


def test_intervals_have_nominal_coverage_with_unequal_repeat_counts():
    rng, n_tables = np.random.default_rng(0), 200
    true_auc, true_accuracy = stats.norm.cdf([1 / np.sqrt(2 * 1.09), 0.5 / np.sqrt(1.09)])
    miss_counts = np.zeros(2, int)
    for _ in range(n_tables):
        labels = rng.integers(0, 2, 150)
        logits = labels - 0.5 + rng.normal(size=150)
        indices = np.repeat(np.arange(150), rng.binomial(12, 0.37, 150))  # Out of bag.
        scores = expit(logits[indices] + rng.normal(0, 0.3, len(indices)))
        frame = pd.DataFrame({"row": indices, "label": labels[indices], "score": scores})
        low, high = get_limits(binary_report(data=frame, intervals=True))[:4].reshape(2, 2).T
        true_values = np.array([true_auc, true_accuracy])
        miss_counts += (true_values < low) | (high < true_values)
    assert (miss_counts <= stats.binom.ppf(0.999, n_tables, 0.05)).all()


def test_evaluate_predictions_give_equal_intervals_in_api_command_and_page(tmp_path, capsys):
    X, y = make_classification(150, 5, flip_y=0.3, random_state=0)
    predictions = evaluate(LogisticRegression(), X, y).predictions
    report = binary_report(data=predictions, intervals=True)
    assert report.roc_auc == pytest.approx(
        roc_auc_score(predictions["actual"], predictions["probability_1"])
    )
    low, high = report.intervals["roc_auc"]
    first_repeat = binary_report(data=predictions[predictions["split"] < 5], intervals=True)
    assert high - low == pytest.approx(np.ptp(first_repeat.intervals["roc_auc"]), rel=0.05)

    predictions.to_csv(path := tmp_path / "predictions.csv")
    assert main(["metrics", str(path), "--intervals", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["intervals"]["roc_auc"] == pytest.approx([low, high])
    page = AppDriver("classifier", source="upload", intervals=1).upload_file(path.read_bytes())
    assert f"{100 * low:.1f}–{high:.1%}" in page.text
