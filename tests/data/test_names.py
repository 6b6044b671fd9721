import numpy as np
import pandas as pd
import pytest

from honest_tuning.data.names import require_training_table
from honest_tuning.errors import InputError


def make_table(header):
    """`header` lists name:generator pairs, separated by commas."""
    rng = np.random.default_rng(0)
    generators = {
        "index": lambda: np.arange(100),
        "binary": lambda: rng.integers(0, 2, 100),
        "word": lambda: rng.choice(["no", "yes"], 100),
        "unit": lambda: rng.random(100),
        "real": lambda: rng.normal(50, 20, 100),
        "vector": lambda: rng.random((100, 2)).tolist(),
    }
    pairs = (column.split(":") for column in header.split(","))
    return pd.DataFrame({name: generators[generator]() for name, generator in pairs})


@pytest.mark.parametrize(
    ("header", "label", "output"),
    [
        ("id:index,y_true:binary,y_score:unit", "y_true", "y_score"),
        ("y_test:word,yPred:word", "y_test", "yPred"),
        ("Actual:real,Predicted:real", "Actual", "Predicted"),
        ("truth:word,score:real,fold:binary", "truth", "score"),
        ("id:index,label:binary,score:unit", "label", "score"),
        ("predictions:unit,labels:binary", "labels", "predictions"),
        ("PassengerId:index,Survived:binary,prob_0:unit,prob_1:unit", "Survived", "prob_0"),
        ("age:real,y_true:binary,churn_probability:unit", "y_true", "churn_probability"),
        (
            "features:vector,label:binary,probability:vector,prediction:binary",
            "label",
            "prediction",
        ),
        ("label:binary,prob:vector,preLabel:binary", "label", "prob"),
        (
            "age:real,churn:word,prediction_label:word,prediction_score:unit",
            "churn",
            "prediction_label",
        ),
    ],
)
def test_predictions_file_error_names_the_metrics_interfaces(header, label, output):
    with pytest.raises(InputError, match=f"“{label}” has the true values and “{output}”") as error:
        require_training_table(make_table(header))
    for tool in ("/classifier", "honest-tuning metrics", "binary_report"):
        assert tool in str(error.value)


@pytest.mark.parametrize(
    "header",
    [
        "age:real,score:unit,label:binary",
        "id:index,score:real,label:binary",
        "hours:real,score:unit",
        "credit_score:real,label:binary",
        "wind:real,rain_probability:unit,target:binary",
        "wind:real,predicted_rain:binary,label:binary",
        "deal_size:real,probability:unit,y:binary",
        "obs:index,dose:real,prob:unit,y:binary",
        "age:real,score:real,actual:binary",
    ],
)
def test_a_training_table_with_similar_names_is_accepted(header):
    assert require_training_table(make_table(header)) is None
