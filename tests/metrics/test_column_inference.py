import pandas as pd
import pyarrow as pa
import pytest

from honest_tuning import InputError, binary_report

Y_TRUE, Y_PRED = [0, 1, 0, 1], [0, 1, 1, 1]
PROBA_1, PROBA_0 = [0.1, 0.9, 0.6, 0.7], [0.9, 0.1, 0.4, 0.3]
PET_TRUE, PET_PRED = ["dog", "cat", "dog", "cat"], ["dog", "cat", "cat", "cat"]


def make_report(columns, **options):
    return binary_report(data=pd.DataFrame(columns), **options)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"LABEL": Y_TRUE, "Probability": PROBA_1, "preLabel": Y_PRED},
            ("LABEL", "Probability", "preLabel"),
        ),
        ({"predictions": PROBA_1, "labels": Y_TRUE}, ("labels", "predictions", None)),
        (
            {"y_test": Y_TRUE, "y_pred": Y_PRED, "y_pred_proba": PROBA_1},
            ("y_test", "y_pred_proba", "y_pred"),
        ),
        ({"target": Y_TRUE, "prob0": PROBA_0, "prob1": PROBA_1}, ("target", "prob1", None)),
        ({"y": Y_TRUE, 0: PROBA_0, 1: PROBA_1}, ("y", "1", None)),
        ({"id": [1, 2, 3, 4], "sick": Y_TRUE, "output": PROBA_1}, ("sick", "output", None)),
        ({"Class": Y_TRUE, "credit_score": PROBA_0, "score": PROBA_1}, ("Class", "score", None)),
        ({"label": Y_TRUE, "rawPrediction": PROBA_0, "prob": PROBA_1}, ("label", "prob", None)),
        ({"truth": PET_TRUE, ".pred_cat": PROBA_1}, ("truth", ".pred_cat", None)),
        (
            {"truth": PET_TRUE, "score": PROBA_1, "predicted": PET_PRED},
            ("truth", "score", "predicted"),
        ),
        (
            {"label": Y_TRUE, "prediction": Y_PRED, "age": [1, 2, 3, 4], "bmi": PROBA_0},
            ("label", None, "prediction"),
        ),
        (
            {"label": Y_TRUE, "prediction": Y_PRED, "bmi": [21.5, 30, 25, 22]},
            ("label", None, "prediction"),
        ),
    ],
)
def test_columns_and_positive_class_are_inferred(columns, expected):
    report = make_report(columns)
    assert tuple(vars(report.columns).values()) == (*expected, None)
    assert (report.tn, report.fp, report.fn, report.tp) == (1, 1, 0, 2)


@pytest.mark.parametrize(
    ("columns", "argument"),
    [
        ({"label": Y_PRED, "truth": Y_TRUE, "score": PROBA_1}, "label"),
        ({"a": Y_TRUE, "b": Y_PRED, "c": PROBA_1}, "label"),
        ({"prediction": Y_PRED, "score": PROBA_1}, "label"),
        ({"label": Y_TRUE, "score1": PROBA_1, "score2": PROBA_0}, "score"),
        ({"label": Y_TRUE, "age": [1, 2, 3, 4]}, "score"),
        ({"label": Y_TRUE, "pred_a": Y_PRED, "pred_b": Y_TRUE}, "predicted"),
        ({"truth": PET_TRUE, "cat": PROBA_1, "dog": PROBA_0, "predicted": PET_PRED}, "positive"),
        ({"label": [1, 2, 1, 2], "prob1": PROBA_1}, "positive"),
    ],
)
def test_ambiguous_input_error_names_the_argument(columns, argument):
    with pytest.raises(InputError) as error_info:
        make_report(columns)
    assert error_info.value.argument == argument


@pytest.mark.parametrize("options", [{"positive": "dog"}, {"y_score": "DOG"}])
def test_positive_class_and_score_column_imply_each_other(options):
    report = make_report({"truth": PET_TRUE, "cat": PROBA_1, "dog": PROBA_0}, **options)
    assert (report.positive, report.columns.score, report.roc_auc) == ("dog", "dog", 1)


def test_unknown_column_error_lists_available_columns():
    with pytest.raises(InputError, match=r"no column “p”\. The columns are “label”, “score”"):
        make_report({"label": Y_TRUE, "score": PROBA_1}, y_score="p")


def test_differently_encoded_predictions_are_ignored_with_a_note():
    report = make_report(
        {"label": PET_TRUE, "score": PROBA_1, "prediction": Y_PRED}, positive="cat"
    )
    assert report.threshold == 0.5
    assert "“prediction” was not used" in str(report)


STRUCTS = [
    {"type": 0, "size": 2, "indices": [0], "values": [1.0]},
    {"type": 0, "size": 2, "indices": [1], "values": [1.0]},
    {"type": 1, "values": [0.75, 0.25]},
    {"type": 0, "size": 2, "indices": [0, 1], "values": [0.9999999, 1e-7]},
    None,
]
VECTORS = {
    "dicts": STRUCTS,
    "arrow structs": pd.arrays.ArrowExtensionArray(pa.array(STRUCTS)),
    "text": ["(2,[0],[1.0])", "(2,[1],[1.0])", "[0.75,0.25]", "(2,[0,1],[0.9999999,1.0E-7])", None],
    "numpy text": ["[1. 0.]", "[0. 1.]", "[0.75 0.25]", "[9.999999e-01 1.000000e-07]", None],
    "lists": [[1.0, 0.0], [0.0, 1.0], [0.75, 0.25], [0.9999999, 1e-7], None],
}


@pytest.mark.parametrize("vectors", VECTORS.values(), ids=VECTORS)
@pytest.mark.parametrize("positive", [0, 1])
def test_vector_column_gives_positive_class_probability(vectors, positive):
    labels = [0, 1, 0, 1, 1]
    report = make_report({"label": labels, "probability": vectors}, positive=positive)
    scores = [[1, 0, 0.75, 0.9999999, None], [0, 1, 0.25, 1e-7, None]][positive]
    expected = binary_report(labels, scores, positive=positive)
    assert (report.rows, report.left_out, report.roc_auc) == (4, 1, 0.75)
    assert (report.ks_table, report.ks_threshold) == (expected.ks_table, expected.ks_threshold)


@pytest.mark.parametrize(
    "cell", ["[0.2,0.3,0.5]", "(3,[1],[1.0])", "(2,[0,1],[1.0])", "[0.2,x]", "[]"]
)
def test_invalid_vector_error_names_row_and_column(cell):
    with pytest.raises(InputError, match="Row 1 of “probability” holds"):
        make_report({"label": [0, 1], "probability": ["[0.5,0.5]", cell]})
