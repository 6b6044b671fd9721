import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from honest_tuning.data.dataset import draw_stratified_sample
from honest_tuning.data.files import read_table
from honest_tuning.data.preparation import encoding
from honest_tuning.data.preparation.dependence import SplitOptions
from honest_tuning.data.preparation.exclusion import IdColumnType, classify_id_column
from honest_tuning.data.preparation.table import LabeledTable
from honest_tuning.data.preparation.target import EncodedTarget, find_target_candidates
from honest_tuning.errors import InputError
from tests.support.patients import FEATURE_NAMES, make_patients_table, to_csv_bytes


def make_labeled_table(frame, target="outcome", positive=()):
    return LabeledTable.from_frame(
        "t", frame.drop(columns=target), EncodedTarget.from_binary_column(frame[target], positive)
    )


def get_exclusion_reasons(frame):
    return {
        name: str(exclusion.reason)
        for name, exclusion in make_labeled_table(frame).exclusions.items()
    }


def test_leaking_columns_are_excluded_with_reasons():
    assert get_exclusion_reasons(make_patients_table()) == {
        "row": "it numbers the rows",
        "PatientId": "it looks like an ID",
        "remark": "it has 120 different texts, like an ID or free text",
        "billed": "it restates the target",
    }
    assert (
        list(make_labeled_table(make_patients_table()).prepare().dataset.feature_names)
        == FEATURE_NAMES
    )


@pytest.mark.parametrize(
    ("make_column", "reason"),
    [
        (lambda is_ill, rng: np.where(is_ill, 60, 0) + rng.random(120) * 50, "one cut-off"),
        (lambda is_ill, rng: np.where(is_ill, rng.random(120), np.nan), "restates"),
        (lambda is_ill, rng: np.where(is_ill, rng.choice(["a", "b"], 120), "c"), "restates"),
        (lambda is_ill, rng: rng.permutation(120), "numbers the rows"),
        (lambda is_ill, rng: pd.date_range("2026-01-01", periods=120), "dates"),
        (lambda is_ill, rng: ["ca. 5", *rng.integers(0, 20, 119).astype(str)], "row 0 has “ca. 5”"),
        (lambda is_ill, rng: np.nan, "empty"),
        (lambda is_ill, rng: [[1, 2]] * 120, "lists"),
    ],
)
def test_exclusion_reason_matches_the_column_contents(make_column, reason):
    frame = make_patients_table()
    frame["extra"] = make_column(frame["outcome"] == "ill", np.random.default_rng(0))
    assert reason in get_exclusion_reasons(frame)["extra"]


@pytest.mark.parametrize("name", ["paid", "fixed acid", "nr.employed", "humidity", "idea"])
def test_name_with_id_as_a_substring_is_not_excluded(name):
    assert name not in get_exclusion_reasons(make_patients_table().rename(columns={"age": name}))


def draw_unique_integers(rng, low, high, size=120):
    return rng.choice(np.arange(low, high), size, replace=False)


@pytest.mark.parametrize(
    ("name", "make_column"),
    [
        ("ลำดับ", lambda rng: draw_unique_integers(rng, 0, 170)),
        ("kupac", lambda rng: np.sort(draw_unique_integers(rng, 5_000, 5_400))),
        ("Kundennummer", lambda rng: draw_unique_integers(rng, 10**5, 10**6)),
        ("订单编号", lambda rng: draw_unique_integers(rng, 0, 10**4)),
        ("telefon", lambda rng: 4 * 10**9 + draw_unique_integers(rng, 0, 10**6) * 997),
        ("Unnamed: 0", lambda rng: rng.integers(0, 10**5, 120)),
    ],
)
@pytest.mark.parametrize("column_index", [0, 5])
def test_id_column_is_excluded_in_any_language_and_position(name, make_column, column_index):
    frame = make_patients_table()
    frame.insert(column_index, name, make_column(np.random.default_rng(0)))
    assert list(make_labeled_table(frame).prepare().dataset.feature_names) == FEATURE_NAMES


@pytest.mark.parametrize("name", ["income", "NO", "Einkommen", "number of visits"])
@pytest.mark.parametrize("arrange", [np.sort, np.asarray], ids=["sorted", "shuffled"])
def test_first_unique_or_sorted_measurement_is_not_excluded(name, arrange):
    frame = make_patients_table()
    frame.insert(0, name, arrange(draw_unique_integers(np.random.default_rng(0), 20_000, 90_000)))
    assert list(make_labeled_table(frame).prepare().dataset.feature_names) == [name, *FEATURE_NAMES]


@given(st.integers(0, 10**6), st.integers(30, 400), st.sampled_from([30, 300, 3_000, 30_000]))
def test_normal_measurements_are_never_classified_as_ids(seed, n_samples, deviation):
    values = np.random.default_rng(seed).normal(4 * deviation, deviation, n_samples).round()
    id_type = classify_id_column(pd.Series(values, name="m"), is_index=False, n_integer_columns=1)
    assert id_type in (IdColumnType.MEASUREMENT, IdColumnType.AMBIGUOUS)


def test_ambiguous_id_column_requires_keep_or_drop():
    table = make_labeled_table(make_patients_table().assign(dosis=np.arange(120) * 25))
    with pytest.raises(InputError, match="“dosis” hardly repeat, so they may be IDs"):
        table.prepare()
    assert "dosis" in table.prepare(keep=["dosis"]).dataset.feature_names
    assert "dosis" not in table.prepare(drop=["dosis"]).dataset.feature_names


@pytest.mark.parametrize(
    "serialize",
    [
        lambda frame: frame.to_csv().encode(),
        lambda frame: frame.to_parquet(),
        lambda frame: frame.rename_axis("case").to_parquet(),
        lambda frame: frame.to_json(orient="table").encode(),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv())).to_csv().encode(),
    ],
    ids=["csv", "parquet", "named", "json", "saved twice"],
)
def test_saved_index_is_excluded_regardless_of_its_values(serialize):
    frame = make_patients_table(2_000)[[*FEATURE_NAMES, "outcome"]].sample(120, random_state=0)
    prepared = make_labeled_table(read_table(serialize(frame)).frame).prepare()
    assert list(prepared.dataset.feature_names) == FEATURE_NAMES
    assert {str(reason) for reason in prepared.excluded_columns.values()} == {"it is a saved index"}


def test_orange_roles_select_the_target_and_exclude_metadata():
    rows = "".join(f"{n % 2}\t{n % 7}\t{n % 5}\t{n % 3 > 0}\n" for n in range(30))
    frame = read_table(
        f"ill\tward\tdose\tlabel\nd\td\tc\td\nclass\tmeta\t\t\n{rows}".encode()
    ).frame
    assert find_target_candidates(frame)[0] == "ill"
    assert make_labeled_table(frame, "ill").prepare().dataset.feature_names == ("dose", "label")


def test_numeric_text_is_converted_unless_it_holds_codes():
    frame = make_patients_table()[[*FEATURE_NAMES, "outcome"]]
    as_text = frame.assign(age=frame["age"].astype(str), dose=frame["dose"].astype(str))
    assert (
        make_labeled_table(as_text).prepare().dataset.digest
        == make_labeled_table(frame).prepare().dataset.digest
    )
    coded = make_labeled_table(frame.assign(code=["007", "7", "NA"] * 40)).prepare().dataset
    assert set(coded.X[:, -1]) == {0, 1, 2}


def test_column_that_is_empty_in_the_sample_is_excluded():
    frame = make_patients_table(3_000)
    unsampled = np.setdiff1d(
        frame.index, draw_stratified_sample(make_labeled_table(frame).target.y, 250)
    )
    frame.loc[unsampled[:4], "rare"] = ["a", "b", "a", "b"]
    assert "empty" in str(make_labeled_table(frame).prepare(sample=250).excluded_columns["rare"])


def test_keep_and_drop_override_default_exclusions():
    prepared = make_labeled_table(make_patients_table()).prepare(keep=["billed"], drop=["age"])
    assert prepared.dataset.feature_names == ("dose", "ward", "smoker", "billed")
    with pytest.raises(InputError, match="No column is left"):
        make_labeled_table(make_patients_table()).prepare(drop=FEATURE_NAMES)


@pytest.mark.parametrize(
    "serialize",
    [
        lambda frame: to_csv_bytes(frame, sep=";", decimal=","),
        lambda frame: frame.to_csv(index=False, na_rep="NA").encode("utf-16"),
        lambda frame: to_csv_bytes(frame.drop(columns="PatientId"), header=False),
        lambda frame: (
            b"Ward survey\n\n" + to_csv_bytes(frame).replace(b"south", b" South", 3) + b"\n\n"
        ),
    ],
    ids=["semicolons", "utf-16", "no header", "title and letter case"],
)
def test_csv_dialects_give_the_same_dataset(serialize):
    frame = read_table(serialize(make_patients_table()), "t.csv").frame
    tables = (
        make_labeled_table(frame, find_target_candidates(frame)[0]),
        make_labeled_table(make_patients_table()),
    )
    actual, expected = (
        table.prepare(split_options=SplitOptions(independent=True)) for table in tables
    )
    assert actual.dataset.digest == expected.dataset.digest


@pytest.mark.parametrize(
    ("labels", "positive", "y", "names", "positive_name"),
    [
        (["M", "B", "B"], (), [1, 0, 0], ("B", "M"), "M"),
        (["ill", "well", "well"], (), [0, 1, 1], ("ill", "well"), "ill"),
        (["yes", "Yes", "no"], (), [1, 1, 0], ("no", "yes"), "yes"),
        ([1, 1, 0], ["0"], [1, 1, 0], ("0", "1"), "0"),
        ([0, 2.0, 1, None], ["1", 2], [0, 1, 1], ("0", "1, 2"), "1, 2"),
    ],
)
def test_binary_target_uses_sklearn_class_order(labels, positive, y, names, positive_name):
    target = EncodedTarget.from_binary_column(pd.Series(labels, name="t"), positive)
    assert (target.y.tolist(), target.class_names) == (y, names)
    assert target.class_names[target.positive_index] == positive_name


@pytest.mark.parametrize(
    ("labels", "positive", "message"),
    [
        ([0, 1, 2], (), "“0”, “1”, “2”. Some, but not all, must count as positive"),
        ([0, 1], (0, 1), "but not all"),
        ([0, 1], (7,), "has no value “7”"),
        ([1, 1], (), "at least two different values"),
        (range(99), (), "does not hold classes"),
    ],
)
def test_invalid_binary_target_raises_input_error(labels, positive, message):
    with pytest.raises(InputError, match=message):
        EncodedTarget.from_binary_column(pd.Series(labels, name="t"), positive)


def test_duplicates_unlabeled_rows_and_infinities_are_counted():
    frame = pd.concat([make_patients_table(), make_patients_table().head(4)], ignore_index=True)
    frame.loc[10:11, "outcome"] = None
    frame.loc[20, "dose"] = np.inf
    prepared = make_labeled_table(frame).prepare(
        drop=["row"], split_options=SplitOptions(independent=True)
    )
    assert (
        prepared.n_duplicates
        == frame.dropna(subset="outcome")[[*FEATURE_NAMES, "outcome"]].duplicated().sum()
    )
    notes = " ".join(map(str, prepared.notes))
    assert "no label: 2" in notes
    assert "treated as missing: 1" in notes
    assert f"repeat an earlier one: {prepared.n_duplicates}" in notes


def test_group_column_is_excluded_and_missing_groups_are_singletons():
    table = make_labeled_table(make_patients_table())
    dataset = table.prepare(split_options=SplitOptions(table.features["ward"])).dataset
    assert "ward" not in dataset.feature_names
    assert len(set(dataset.groups)) == 4 + make_patients_table()["ward"].isna().sum()


@given(st.integers(10, 200), st.integers(200, 800), st.integers(20, 200))
def test_stratified_sample_keeps_proportions_and_minimum_class_size(
    n_minority, n_majority, n_samples
):
    y = np.random.default_rng(0).permutation(np.repeat([1, 0], [n_minority, n_majority]))
    indices = draw_stratified_sample(y, n_samples)
    assert_array_equal(indices, np.unique(indices))
    assert len(indices) == n_samples
    assert y[indices].sum() == pytest.approx(max(10, n_samples * y.mean()), abs=0.51)


def test_limit_errors_report_the_actual_size(monkeypatch):
    with pytest.raises(InputError, match="1,001 columns, and the limit is 1,000"):
        make_labeled_table(pd.DataFrame(np.eye(2, 1002)), target=0)
    with pytest.raises(InputError, match="“remark” has 1,200 categories, and the limit is 1,000"):
        make_labeled_table(make_patients_table(1200)).prepare(keep=["remark"])
    monkeypatch.setattr(encoding, "MAX_ENCODED_CELLS", 900)
    with pytest.raises(InputError, match="960 cells"):
        make_labeled_table(make_patients_table()).prepare()
