"""Inference gives the correct columns and classes, or raises `AmbiguousInputError`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from honest_tuning import InputError, binary_report
from honest_tuning.errors import AmbiguousInputError
from tests.support.exports import EXPORT_FORMATS, SPARK_LABELS, SimulatedPredictions, decode_labels

MODEL = SimulatedPredictions(0)


def make_report(columns, **options):
    return binary_report(data=pd.DataFrame(columns), **options)


def get_auc_and_accuracy(report):
    return report.roc_auc, report.accuracy


@pytest.mark.parametrize("layout", EXPORT_FORMATS)
@pytest.mark.parametrize("skill", [1.5, -1.5], ids=["good", "bad"])
def test_every_layout_gives_expected_metrics_for_either_positive_class(layout, skill):
    model = SimulatedPredictions(1, class_separation=skill)
    report = binary_report(data=EXPORT_FORMATS[layout](model))
    swapped = binary_report(data=EXPORT_FORMATS[layout](model), positive=report.negative)
    assert get_auc_and_accuracy(report) == pytest.approx((model.auc, model.accuracy))
    if layout == "keras":  # No column names a class, so the score defaults to the positive class.
        swapped = binary_report(data=EXPORT_FORMATS[layout](model), positive=0, score_for=1)
    assert get_auc_and_accuracy(swapped) == pytest.approx(get_auc_and_accuracy(report))
    assert (swapped.tp, swapped.fp) == (report.tn, report.fn)


FEATURE_GENERATORS = {
    "age": lambda rng, size: rng.integers(18, 90, size),
    "bmi": lambda rng, size: rng.normal(25, 4, size),
    "ratio": lambda rng, size: rng.random(size),
    "smoker": lambda rng, size: rng.integers(0, 2, size),
    "member": lambda rng, size: rng.choice(["No", "Yes"], size),
    "risk_score": lambda rng, size: rng.random(size),
    "city": lambda rng, size: rng.choice(["Bonn", "Graz", "Bern"], size),
    "id": lambda rng, size: rng.permutation(size),
}


@settings(max_examples=400)
@given(
    layout=st.sampled_from(sorted(EXPORT_FORMATS)),
    seed=st.integers(0, 10_000),
    skill=st.sampled_from([2, 0, -1]),
    added=st.sets(st.sampled_from(sorted(FEATURE_GENERATORS)), max_size=3),
    renamed=st.sets(st.integers(0, 4), max_size=3),
)
def test_shuffled_renamed_or_added_columns_preserve_metrics_or_raise(
    layout, seed, skill, added, renamed
):
    model, rng = SimulatedPredictions(seed, 80, skill), np.random.default_rng(seed + 1)
    frame = EXPORT_FORMATS[layout](model)
    # Keep `prob_0`: its name is the only evidence that the score is for class 0.
    names = [name for index, name in enumerate(frame) if index in renamed and name != "prob_0"]
    frame = frame.rename(columns={name: "qrstu"[index] for index, name in enumerate(names)})
    frame = frame.assign(**{name: FEATURE_GENERATORS[name](rng, 80) for name in sorted(added)})
    frame = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    try:
        report = binary_report(data=frame)
    except AmbiguousInputError:
        return
    assert get_auc_and_accuracy(report) == pytest.approx((model.auc, model.accuracy))


@pytest.mark.parametrize("layout", EXPORT_FORMATS)
def test_unrelated_columns_and_shuffling_preserve_metrics(layout):
    rng = np.random.default_rng(1)
    added = {name: FEATURE_GENERATORS[name](rng, 200) for name in ("age", "bmi", "city", "id")}
    frame = (
        EXPORT_FORMATS[layout](MODEL).assign(**added).sample(frac=1, random_state=0).iloc[:, ::-1]
    )
    assert get_auc_and_accuracy(binary_report(data=frame)) == pytest.approx(
        (MODEL.auc, MODEL.accuracy)
    )


STACKED = pd.concat(
    pd.DataFrame({"obs": MODEL.y, "prob": p, "rowIndex": range(200), "mtry": mtry})
    for mtry, p in [(2, MODEL.y_score), (4, MODEL.y_score / 2)]
)


@pytest.mark.parametrize(
    ("columns", "argument", "options"),
    [
        (
            {"Bought": MODEL.y, "Label": MODEL.y_pred, "Score": MODEL.confidence},
            "label",
            {"y_true": "Bought"},
        ),
        (
            {"Bought": MODEL.y, "Label": MODEL.y_pred, "Score": MODEL.y_score},
            "label",
            {"y_true": "Bought"},
        ),
        (
            {"y": MODEL.y, "out": MODEL.y_pred, "score": MODEL.confidence},
            "predicted",
            {"predicted": "out"},
        ),
        (
            {"ill": MODEL.y, "age": MODEL.credit_score, "bmi": 20 + 10 * MODEL.y_score},
            "score",
            {"y_score": "bmi", "threshold": 25},
        ),
        (
            {"ill": MODEL.y, "age": MODEL.credit_score, "ratio": MODEL.y_score},
            "score",
            {"y_score": "ratio"},
        ),
        ({"label": MODEL.y, "score0": 1 - MODEL.y_score}, "score_for", {"score_for": 0}),
        (
            {"label": MODEL.y, "prob_1": 1 - MODEL.y_score, "pred": MODEL.y_pred},
            "score_for",
            {"score_for": 0},
        ),
        (
            {
                "label": decode_labels(MODEL.y, SPARK_LABELS),
                "probability": MODEL.probability_vectors,
            },
            "score_for",
            {"score_for": "leave", "positive": "leave"},
        ),
        (
            {"label": MODEL.y, "score": MODEL.y_score, "pred": MODEL.y_pred + 1},
            "predicted_positive",
            {"predicted_positive": 2},
        ),
        (
            {"class": MODEL.credit_score % 2, "Left": MODEL.y, "score": MODEL.y_score},
            "label",
            {"y_true": "Left"},
        ),
        (STACKED, "where", {"where": {"mtry": 2}}),
    ],
)
def test_ambiguous_input_raises_and_an_option_resolves_it(columns, argument, options):
    with pytest.raises(AmbiguousInputError) as error_info:
        make_report(columns)
    assert error_info.value.argument == argument
    assert get_auc_and_accuracy(make_report(columns, **options)) == pytest.approx(
        (MODEL.auc, MODEL.accuracy)
    )


def test_feature_named_score_is_ignored_with_a_note():
    report = make_report(
        {"CreditScore": MODEL.credit_score, "Exited": MODEL.y, "Predicted": MODEL.y_pred}
    )
    assert get_auc_and_accuracy(report) == (None, MODEL.accuracy)
    assert "the predictions do not follow it: “CreditScore”" in str(report)
    assert get_auc_and_accuracy(make_report(MODEL.frame, y_score=False)) == (None, MODEL.accuracy)


@pytest.mark.parametrize("name", ["response", "Scored Labels"])
def test_predictions_at_nondefault_threshold_are_inferred_from_the_score(name):
    y_pred = decode_labels(MODEL.y_score > 0.2, ("neg", "pos"))
    report = make_report(
        {"truth": decode_labels(MODEL.y, ("neg", "pos")), name: y_pred, "prob.pos": MODEL.y_score}
    )
    assert (report.columns.predicted, report.accuracy) == (
        name,
        np.mean(MODEL.y == (MODEL.y_score > 0.2)),
    )


def test_confidence_is_detected_in_arrays_at_nondefault_threshold():
    y_pred = MODEL.y_score > 0.3
    report = binary_report(
        MODEL.y, np.where(y_pred, MODEL.y_score, 1 - MODEL.y_score), predicted=y_pred
    )
    assert (report.score_for, report.roc_auc) == ("predicted", pytest.approx(MODEL.auc))


def test_differently_encoded_predictions_are_mapped_for_single_class_labels():
    assert binary_report([1, 1, 1], predicted=["Yes", "Yes", "No"]).accuracy == 2 / 3
    assert binary_report([1, 1, 1], predicted=["Yes"] * 3).accuracy == 1


def test_numbered_models_are_not_classes_and_visits_are_not_prediction_sets():
    models = {"label": MODEL.y, "prob_0": MODEL.y_score, "prob_1": MODEL.y_score**2}
    assert make_report(models, y_score="prob_0").roc_auc == pytest.approx(MODEL.auc)
    visits = STACKED.rename(columns={"rowIndex": "patient_id", "mtry": "visit"})
    assert make_report(visits).rows == make_report(STACKED, pool=True).rows == 400


@given(st.integers(0, 10_000))
def test_weighted_metrics_equal_scikit_learn(seed):
    model, rng = SimulatedPredictions(seed, 30), np.random.default_rng(seed)
    y, score = model.y, model.y_score.round(1)
    weights = rng.random(30) * (rng.random(30) < 0.9) * rng.choice([1e-3, 1, 50])
    report = binary_report(y, score, weights=weights)
    matrix = metrics.confusion_matrix(y, score > 0.5, sample_weight=weights).ravel()
    assert (report.tn, report.fp, report.fn, report.tp) == pytest.approx(tuple(matrix))
    assert report.f1 == pytest.approx(metrics.f1_score(y, score > 0.5, sample_weight=weights))
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(y, score, sample_weight=weights))
    assert report.average_precision == pytest.approx(
        metrics.average_precision_score(y, score, sample_weight=weights)
    )
    fpr, tpr, _thresholds = metrics.roc_curve(y, score, sample_weight=weights)
    assert (report.rows, report.ks) == (30, pytest.approx(np.abs(tpr - fpr).max()))


def test_weights_disable_intervals_and_negative_weights_raise():
    report = binary_report(MODEL.y, MODEL.y_score, weights=MODEL.credit_score, intervals=True)
    assert (report.intervals, "no intervals" in str(report)) == (None, True)
    with pytest.raises(InputError, match="weights of zero or more"):
        binary_report(MODEL.y, MODEL.y_score, weights=MODEL.credit_score - 650)
