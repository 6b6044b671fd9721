import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from honest_tuning import InputError, binary_report
from tests.support.exports import EXPORT_FORMATS, SimulatedPredictions

MODEL = SimulatedPredictions(0)


@pytest.mark.parametrize("layout", EXPORT_FORMATS)
def test_frame_gives_the_same_report_as_pandas(layout):
    frame = EXPORT_FORMATS[layout](MODEL)
    options = {"positive": "leave"} if "leave" in frame.iloc[:, 0].tolist() else {}
    actual = binary_report(data=pl.from_pandas(frame), intervals=True, **options)
    assert actual.to_dict() == binary_report(data=frame, intervals=True, **options).to_dict()


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        ([0, 1], pl.Int8),
        ([False, True], pl.Boolean),
        (["no", "yes"], pl.String),
        (["no", "yes"], pl.Categorical),
        (["no", "yes"], pl.Enum(["yes", "unused", "no"])),
    ],
    ids=str,
)
def test_series_with_nulls_give_the_same_report_as_pandas(classes, dtype):
    labels = [None, *(classes[label] for label in MODEL.y[1:])]
    scores = [*MODEL.y_score[:-1].tolist(), None]
    actual = binary_report(
        pl.Series(labels, dtype=dtype), pl.Series(scores), weights=pl.Series(MODEL.credit_score)
    )
    expected = binary_report(pd.Series(labels), pd.Series(scores), weights=MODEL.credit_score)
    assert actual.to_dict() == expected.to_dict()
    assert actual.left_out == 2


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame, pl.Series, lambda pairs: pl.Series(pairs.tolist())],
    ids=["frame", "array", "list"],
)
def test_probability_pairs_give_the_positive_class_score(convert):
    report = binary_report(pl.Series(MODEL.y), convert(np.c_[1 - MODEL.y_score, MODEL.y_score]))
    assert report.roc_auc == pytest.approx(roc_auc_score(MODEL.y, MODEL.y_score))


def test_lazy_frame_error_suggests_collect():
    with pytest.raises(InputError, match=r"got LazyFrame.*collect\(\)"):
        binary_report(data=pl.from_pandas(MODEL.frame).lazy())
