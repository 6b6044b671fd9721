import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier

from benchmarks import guards
from honest_tuning import evaluate
from honest_tuning.errors import AmbiguousInputError
from tests.support.patients import make_daily_table, make_visits_table

EXPECTED_SCHEMES = guards.DEPENDENT_TABLES | dict.fromkeys(guards.INDEPENDENT_TABLES, "shuffled")


@pytest.mark.parametrize("make_table", EXPECTED_SCHEMES)
def test_detected_scheme_is_expected_or_ambiguous(make_table):
    schemes = [guards.detect_scheme(make_table(np.random.default_rng(seed))) for seed in range(6)]
    assert set(schemes) <= {EXPECTED_SCHEMES[make_table], "ambiguous"}
    assert schemes.count("ambiguous") <= 2


def test_duplicate_rows_are_not_split_between_train_and_test():
    frame = guards.make_oversampled_table(np.random.default_rng(3))
    for train, test in evaluate("knn", frame, "y", repeats=1).splits:
        assert not set(frame.index[train]) & set(frame.index[test])


def test_shuffled_time_series_is_split_in_time_order():
    frame = make_daily_table().sample(frac=1, random_state=0)
    for train, test in evaluate("knn", frame, "y").splits:
        assert frame.index[train].max() < frame.index[test].min()


def test_crossed_id_columns_raise_ambiguous_input_error():
    frame = make_visits_table().assign(device=np.tile(np.arange(20), 10))
    frame["y"] = frame["y"] + frame["device"] % 2 + frame["x0"] / 10
    with pytest.raises(AmbiguousInputError, match="tie rows together"):
        evaluate("knn", frame, "y")


def get_scheme(X, y, **options):
    return evaluate(DummyClassifier(), X, y, repeats=1, **options).scheme


@pytest.mark.parametrize(
    ("frame", "scheme"),
    [
        (make_visits_table().set_index("patient"), "grouped"),
        (make_visits_table().set_index("patient").rename_axis(None), "grouped"),
        (make_visits_table().set_index("patient", append=True), "grouped"),
        (
            make_daily_table().set_index(pd.date_range("2024", periods=300)).drop(columns="date"),
            "ordered",
        ),
        (
            make_daily_table()
            .set_index(pd.period_range("2024", periods=300, freq="D"))
            .drop(columns="date"),
            "ordered",
        ),
        (
            guards.make_independent_table(np.random.default_rng(1)).rename(lambda row: row % 90),
            "shuffled",
        ),
    ],
)
def test_dependence_is_detected_in_the_index(frame, scheme):
    frame = frame.sample(frac=1, random_state=0)
    assert get_scheme(frame.drop(columns="y"), frame["y"] > frame["y"].mean()) == scheme


def test_groups_accepts_an_index_level_name():
    assert get_scheme(make_visits_table().set_index("patient"), "y", groups="patient") == "grouped"


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        sparse.csr_array,
        lambda X: X.reshape(len(X), 2, 2),
        lambda X: [str(row) for row in X],
        lambda X: pd.DataFrame({"text": [str(row) for row in X]}),
    ],
)
def test_duplicates_are_distinguished_from_chance_matches_in_any_container(convert):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 4)), np.arange(150) % 4 == 0
    oversampled_indices = np.r_[:150, rng.choice(np.flatnonzero(y), 70)]
    assert get_scheme(convert(X[oversampled_indices]), y[oversampled_indices]) == "grouped"
    assert get_scheme(convert(X), y) == "shuffled"
    assert get_scheme(convert(np.digitize(X, [-0.5, 0.5])), y) == "shuffled"
