import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from honest_tuning import InputError, binary_report
from honest_tuning.metrics.report import make_example_predictions

TIED_SCORES = st.integers(0, 10).map(lambda tenths: tenths / 10)
PROBABILITIES = st.floats(0, 1)
UNBOUNDED_SCORES = st.floats(-1e300, 1e300) | st.integers(-2, 2).map(float)


@st.composite
def draw_labels_and_scores(
    draw, strategies=(TIED_SCORES, PROBABILITIES, UNBOUNDED_SCORES), min_class_size=1
):
    strategy = draw(st.sampled_from(strategies))
    negatives, positives = (
        draw(st.lists(strategy, min_size=min_class_size, max_size=20)) for _ in "01"
    )
    return np.repeat([0, 1], [len(negatives), len(positives)]), np.array(negatives + positives)


def get_matrix(report):
    return [[report.tn, report.fp], [report.fn, report.tp]]


def join_notes(report):
    return " ".join(map(str, report.notes))


def test_example_predictions_give_known_metrics():
    report = binary_report(data=make_example_predictions())
    assert get_matrix(report) == [[4, 1], [2, 3]]
    assert report.accuracy == 0.7
    assert vars(report.classes["0"]) == {
        "precision": 2 / 3,
        "recall": 0.8,
        "f1": 8 / 11,
        "support": 5,
    }
    assert (report.precision, report.recall, report.f1) == (0.75, 0.6, 2 / 3)
    assert (report.roc_auc, report.ks, report.ks_grid) == (0.92, 0.8, 0.8)
    assert (report.pr_auc, report.average_precision) == pytest.approx((551 / 600, 139 / 150))
    assert not report.notes


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:scipy")
@given(draw_labels_and_scores())
def test_ranking_metrics_equal_scikit_learn_and_scipy(example):
    y, score = example
    report = binary_report(y, score)
    precision, recall, _ = metrics.precision_recall_curve(y, score)
    precision[-1] = precision[-2]
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(y, score))
    assert report.average_precision == pytest.approx(metrics.average_precision_score(y, score))
    assert report.pr_auc == pytest.approx(metrics.auc(recall, precision))
    ks = stats.ks_2samp(score[y == 1], score[y == 0], method="asymp").statistic
    assert report.ks == pytest.approx(ks)


@given(draw_labels_and_scores(), TIED_SCORES)
def test_classification_metrics_equal_scikit_learn(example, threshold):
    y, score = example
    report = binary_report(y, score, threshold=threshold)
    predicted = (score > threshold).astype(int)
    assert get_matrix(report) == metrics.confusion_matrix(y, predicted).tolist()
    assert report.accuracy == pytest.approx(metrics.accuracy_score(y, predicted))
    actual = np.array([list(vars(scores).values()) for scores in report.classes.values()], float).T
    expected = metrics.precision_recall_fscore_support(
        y, predicted, average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(actual, expected)


@given(draw_labels_and_scores())
def test_printed_ks_threshold_reproduces_ks(example):
    report = binary_report(*example)
    printed_threshold = str(report).split("at score > ")[1].split()[0]
    thresholded = binary_report(*example, threshold=float(printed_threshold))
    fpr = thresholded.fp / (thresholded.fp + thresholded.tn)
    assert abs(thresholded.recall - fpr) == pytest.approx(report.ks)


@given(draw_labels_and_scores(strategies=(TIED_SCORES, PROBABILITIES)))
def test_grid_ks_is_the_maximum_over_eleven_thresholds_and_at_most_ks(example):
    y, score = example
    report = binary_report(y, score)
    differences = [
        (score[y == 1] >= i / 10).mean() - (score[y == 0] >= i / 10).mean() for i in range(11)
    ]
    assert [point.tpr - point.fpr for point in report.ks_table] == pytest.approx(differences)
    assert report.ks_grid == pytest.approx(max(differences))
    assert report.ks_grid <= report.ks


@given(draw_labels_and_scores(min_class_size=2))
def test_intervals_equal_scipys_wilson_and_delongs_pairwise_formula(example):
    y, score = example
    report = binary_report(y, score, threshold=0.5, intervals=True)
    for name, n_successes, n_trials in [
        ("accuracy", report.tp + report.tn, len(y)),
        ("recall", report.tp, report.tp + report.fn),
    ]:
        expected = stats.binomtest(n_successes, n_trials).proportion_ci(method="wilson")
        assert report.intervals[name] == pytest.approx(tuple(expected))
    kernel = (np.sign(score[y == 1][:, None] - score[y == 0]) + 1) / 2
    standard_error = math.hypot(stats.sem(kernel.mean(axis=0)), stats.sem(kernel.mean(axis=1)))
    if standard_error < 1e-12:
        assert report.intervals["roc_auc"] is None
        assert "ROC AUC has no interval" in join_notes(report)
    else:
        expected = np.clip(stats.norm.interval(0.95, kernel.mean(), standard_error), 0, 1)
        assert report.intervals["roc_auc"] == pytest.approx(tuple(expected))


def test_grid_ks_can_be_zero_for_separable_classes():
    report = binary_report([0, 0, 1, 1], [0.01, 0.02, 0.03, 0.04])
    assert (report.ks, report.ks_grid) == (1, 0)


def test_grid_contains_exactly_three_tenths():
    assert binary_report([0, 1], [0.25, 0.3]).ks_grid == 1


@pytest.mark.parametrize(("label", "expected"), [(0, [[1, 1], [0, 0]]), (1, [[0, 0], [1, 1]])])
def test_single_class_gives_counts_but_no_ranking_metrics(label, expected):
    report = binary_report([label, label], [0.2, 0.9])
    assert (get_matrix(report), report.accuracy, report.positive) == (expected, 0.5, 1)
    assert report.roc_auc is report.ks is report.pr_auc is None
    assert "only one class" in join_notes(report)


def test_precision_is_undefined_when_nothing_is_predicted_positive():
    report = binary_report([0, 1], [0.1, 0.2])
    assert (report.precision, report.recall, report.f1) == (None, 0, 0)
    assert "Nothing is predicted “1”" in join_notes(report)


@pytest.mark.parametrize(
    ("labels", "positive", "expected"),
    [
        ([-1, -1, 1, 1], None, 1),
        ([False, False, True, True], None, True),
        (["FALSE", "false", "TRUE", "True"], None, "TRUE"),
        (["no", " No", "yes", "YES "], None, "yes"),
        (["0", "0.0", "1.0", "1"], 1, "1.0"),
        ([1, 1, 2, 2], "2", 2),
        (pd.Categorical(["spam", "spam", "ham", "ham"], ["eggs", "ham", "spam"]), "Ham", "ham"),
    ],
)
def test_binary_label_encodings_are_accepted(labels, positive, expected):
    report = binary_report(labels, [0.1, 0.6, 0.7, 0.8], positive=positive)
    assert (report.positive, get_matrix(report)) == (expected, [[1, 1], [0, 2]])


@pytest.mark.parametrize("labels", [[1, 2], ["cat", "dog"], ["cat", "cat"]])
def test_undetermined_positive_class_raises(labels):
    with pytest.raises(InputError, match="does not say which class is positive"):
        binary_report(labels, [0.1, 0.9])


def test_predicted_labels_are_used_unless_a_threshold_is_given():
    arguments = {"y_true": [0, 1, 1], "y_score": [0.1, 0.2, 0.9], "predicted": [0.0, 1.0, 1.0]}
    by_label, by_score = binary_report(**arguments), binary_report(**arguments, threshold=0.5)
    assert (by_label.tp, by_label.threshold, by_label.columns.predicted) == (2, None, "predicted")
    assert (by_score.tp, by_score.threshold, by_score.columns.predicted) == (1, 0.5, None)
    assert "as the predicted labels say" in str(by_label)
    assert "score > 0.5" in str(by_score)


def test_auc_below_one_half_is_not_inverted():
    report = binary_report([1, 1, 0], [0.1, 0.2, 0.9])
    assert (report.roc_auc, report.ks) == (0, 1)
    assert "Check that it is the positive class" in join_notes(report)


def test_incomplete_rows_are_excluded_and_counted():
    report = binary_report(
        [0, 1, None, np.inf, 1, 1, 0], [0.1, 0.9, 0.5, 0.5, np.nan, -np.inf, None]
    )
    assert (report.rows, report.left_out, report.roc_auc) == (2, 5, 1)
    assert "2 rows, 5 left out" in str(report)


def test_scores_are_not_rounded_and_negative_zero_equals_zero():
    assert binary_report([0, 1], [0, 1e-10]).roc_auc == 1
    assert binary_report([0, 1], [-0.0, 0.0]).roc_auc == 0.5


def test_no_threshold_is_assumed_for_scores_that_are_not_probabilities():
    report = binary_report([0, 1, 1], [-2, 0.3, 4])
    assert report.roc_auc == 1
    assert report.threshold is report.tp is report.accuracy is report.ks_grid is None
    assert "No threshold is assumed" in join_notes(report)


def test_two_valued_scores_add_a_note():
    assert "look like predicted labels" in join_notes(binary_report([0, 1, 1], [0, 1, 0]))


def test_pr_auc_starts_at_the_first_precision():
    assert binary_report([1, 0, 0, 0], [0.5] * 4).pr_auc == 0.25


@pytest.mark.parametrize("positive", ["benign", "malignant"])
def test_two_column_predict_proba_output_is_accepted(positive):
    X, y = np.arange(6)[:, None], np.array(["malignant", "benign"])[[0, 0, 1, 0, 1, 1]]
    report = binary_report(y, LogisticRegression().fit(X, y).predict_proba(X), positive=positive)
    assert report.roc_auc == 8 / 9


def test_inputs_are_aligned_by_position_and_not_mutated():
    scores = np.array([0.9, 0.1])
    assert binary_report(pd.Series([1, 0], index=[1, 0]), scores).roc_auc == 1
    assert scores.tolist() == [0.9, 0.1]


def test_report_converts_to_json_and_flat_frame():
    report = binary_report([0, 1], [0.1, 0.2], intervals=True)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["precision"] is None
    items = report.to_frame().set_index("item")["value"]
    assert (items["tn"], items["classes.0.precision"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0, 1, 2], [0.1, 0.2, 0.3]), {}, "holds more: “0”, “1”, “2”"),
        (([0, 1], [0.1]), {}, "differ in length: y_true 2, y_score 1"),
        (([], []), {}, "holds no labels"),
        (([0, 1], [None, None]), {}, "No row is complete"),
        (([0, 1], ["0.1", "high"]), {}, "Row 1 of “y_score” holds “high”"),
        (([0, 1], np.ones((2, 3))), {}, r"shape \(2, 3\)"),
        (("label", "score"), {}, "pass the DataFrame as data"),
        (([0, 1], [0.1, 0.2]), {"positive": 2}, "“2” is not one of the labels"),
        (([0, 1], [0.1, 0.2]), {"threshold": math.nan}, "finite number"),
        (([0, 1], [0.1, 0.2]), {"bins": 10}, "for Spark"),
        (([0, 1], [0.1, 0.2]), {"predicted": [-1, 1]}, "do not match the true labels"),
        (([0, 1], [0.1, 0.2]), {"weights": [1, -2]}, "got -2.0. Correct them, or omit weights"),
        (([0, 1],), {"data": make_example_predictions()}, "y_true must be a column name; got list"),
        (([0, 1],), {"predicted": [0, 1], "threshold": 0.5}, "A threshold needs scores"),
    ],
)
def test_invalid_input_raises_descriptive_error(arguments, options, message):
    with pytest.raises(InputError, match=message):
        binary_report(*arguments, **options)
