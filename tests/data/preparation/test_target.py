import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

from honest_tuning import evaluate
from honest_tuning.data.files import read_table
from honest_tuning.data.preparation.target import EncodedTarget, find_target_candidates
from honest_tuning.errors import AmbiguousInputError, InputError


def infer_target(values, name="y", task=None, positive=()):
    return EncodedTarget.from_column(pd.Series(values, name=name), positive, task)


@pytest.mark.parametrize(
    ("separator", "format_value"),
    [
        (",", str),
        (";", lambda value: str(value).replace(".", ",")),
        (",", lambda value: f'"{value:,}"'),
        (",", lambda value: f"${value}"),
        (";", lambda value: f"{value} kg"),
    ],
    ids=["plain", "decimal comma", "thousands", "currency", "unit"],
)
@pytest.mark.parametrize("step", [1, 0.25])
@pytest.mark.parametrize("word", ["n.d.", "<0.5"])
def test_a_non_numeric_value_excludes_only_its_row(separator, format_value, step, word):
    expected = [1000 + step * index for index in range(257)]
    cells = list(map(format_value, expected))
    cells.insert(40, word)
    lines = [f"{index % 2}{separator}{cell}" for index, cell in enumerate(cells)]
    frame = read_table("\n".join([f"smoker{separator}level", *lines]).encode()).frame
    assert find_target_candidates(frame, include_numeric=True) == ["level", "smoker"]
    for target in (
        EncodedTarget.from_column(frame["level"], (), None),
        EncodedTarget.from_raw_labels(frame["level"], "regression"),
    ):
        assert target.y.tolist() == expected
        assert np.flatnonzero(~target.is_labeled).tolist() == [40]
        assert list(map(str, target.notes)) == [
            f"Rows left out because “level” is not a number: 1 (“{word}”)."
        ]


def test_missing_and_non_numeric_values_are_counted_separately():
    expected = np.random.default_rng(0).random(100).tolist()
    target = infer_target([*expected, "n.d.", "n.d.", "lost", None, "-"])
    assert target.y.tolist() == expected
    assert list(map(str, target.notes)) == [
        "Rows left out because “y” is not a number: 3 (“n.d.”, “lost”).",
        "Rows left out for having no label: 2.",
    ]


@pytest.mark.parametrize("words", [["low"] * 30, [f"word {letter}" for letter in "abcdefghi"]])
def test_a_column_with_many_words_is_not_a_regression_target(words):
    column = pd.Series([*map(str, np.arange(257) / 4), *words], name="y")
    assert find_target_candidates(column.to_frame(), include_numeric=True) == []
    with pytest.raises(InputError, match=f"{len(words)} values of “y” are not numbers"):
        EncodedTarget.from_raw_labels(column, "regression")


def test_a_rare_word_among_few_numbers_remains_a_class():
    assert infer_target(["1", "2", "3"] * 100 + ["X"] * 10).class_names == ("1", "2", "3", "X")


@pytest.mark.parametrize("model", ["knn", Ridge()], ids=["named", "estimator"])
def test_evaluate_scores_as_if_the_non_numeric_row_were_absent(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    frame["level"] = (frame["a"] + rng.normal(size=80)).astype(object)
    expected = evaluate(model, frame.drop(index=7).infer_objects(), "level", repeats=1).score
    frame.loc[7, "level"] = "n.d."
    result = evaluate(model, frame, "level", repeats=1)
    assert result.score == expected
    assert any("“n.d.”" in str(note) for note in result.notes)


@pytest.mark.parametrize(
    ("name", "generate"),
    [
        ("y", lambda rng: np.arange(520) % 26),
        ("y", lambda rng: rng.integers(0, 26, 520)),
        ("y", lambda rng: rng.integers(1, 51, 2000).astype(float)),
        ("y", lambda rng: rng.integers(0, 26, 520).astype(str)),
        ("y", lambda rng: np.repeat(range(26), [200, 30, 90] * 7 + [10] * 5)),
        ("species", lambda rng: rng.integers(101, 127, 520)),
    ],
)
def test_class_codes_are_ambiguous_unless_task_is_given(name, generate):
    values = generate(np.random.default_rng(0))
    with pytest.raises(AmbiguousInputError) as error:
        infer_target(values, name)
    assert error.value.argument == "task"
    expected = np.unique(values.astype(int), return_inverse=True)[1]
    assert_array_equal(infer_target(values, name, "classification").y, expected)
    assert_array_equal(infer_target(values, name, "regression").y, values.astype(float))


@pytest.mark.parametrize("row_count", [300, 30_000])
@pytest.mark.parametrize(
    ("name", "generate"),
    [
        ("y", lambda rng, size: rng.integers(18, 60, size)),
        ("age", lambda rng, size: rng.integers(0, 26, size)),
        ("y", lambda rng, size: rng.negative_binomial(3, 0.3, size)),
        ("y", lambda rng, size: rng.geometric(0.15, size) * (rng.random(size) < 0.8)),
        ("y", lambda rng, size: (30 * rng.beta(3, 1.5, size)).round()),
        ("y", lambda rng, size: 5 * rng.integers(0, 40, size)),
        ("rating", lambda rng, size: rng.integers(0, 101, size)),
    ],
    ids=["adult ages", "ages", "counts", "zero-inflated", "marks", "prices", "ratings"],
)
def test_integer_quantities_are_inferred_as_regression(name, generate, row_count):
    values = generate(np.random.default_rng(0), row_count)
    target = infer_target(values, name)
    assert (target.class_names, target.notes) == ((), ())
    assert_array_equal(target.y, values)


def test_more_codes_than_the_class_limit_are_regression_with_a_note():
    target = infer_target(np.arange(2000) % 100)
    assert target.class_names == ()
    assert "at most 50 classes" in str(target.notes[0])


@pytest.mark.parametrize(
    "labels", [["C", "S", "c", "s"], ["AA", "Aa", "aa"], ["C", "c"], ["AABB", "AaBb", "aabb"]]
)
def test_symbols_that_differ_in_case_are_separate_classes(labels):
    target = infer_target(labels * 20)
    assert target.class_names == tuple(labels)
    assert target.y.tolist() == list(range(len(labels))) * 20
    assert "separate classes" in str(target.notes[0])


def test_positive_selects_one_case_of_a_symbol():
    assert infer_target(["c", "C", "s", "S"] * 5, positive=["c"]).y.tolist() == [1, 0, 0, 0] * 5


@pytest.mark.parametrize(
    "labels",
    [["yes", "Yes", "YES", "no", "No", "NO"], list("yYynNn"), ["True", "TRUE", "true", *["0"] * 3]],
)
def test_spellings_of_yes_and_no_are_merged_silently(labels):
    target = infer_target(labels * 20)
    assert (target.y.tolist(), target.positive_index, target.notes) == (
        [1, 1, 1, 0, 0, 0] * 20,
        1,
        (),
    )


@pytest.mark.parametrize(
    "labels",
    [["Ill", "ill", "Well", "well"] * 20, list("FfMm") * 20, ["B"] * 39 + ["b"] + ["M"] * 40],
    ids=["words", "initials", "typing error"],
)
def test_other_case_variants_are_merged_with_a_note(labels):
    target = infer_target(labels)
    assert np.bincount(target.y).tolist() == [40, 40]
    assert "were merged" in str(target.notes[0])
