import pytest

from honest_tuning.data.files import read_table
from honest_tuning.errors import InputError

HEADER = """@relation r % a comment
@attribute size numeric% in cm, {not} nominal
@attribute 'share %' string % it's quoted
@attribute label {no, yes} % {maybe}, 5% of rows
@data % it's here
"""


def read_rows(text):
    return read_table(text.encode()).frame.to_numpy().tolist()


@pytest.mark.parametrize(
    "suffix",
    [" % checked", "%checked, it's 5", "\t% {3}", ",{5}", ", { 0.5 }", " {5}", ",{1e-2} % 'a'"],
)
@pytest.mark.parametrize("instance", ["2,'5% {7}',yes", '{0 2, 1 "5% {7}", 2 yes}'])
def test_comments_and_weights_are_not_part_of_a_value(instance, suffix):
    assert read_rows(HEADER + instance + suffix) == [[2, "5% {7}", "yes"]]


def test_comment_is_stripped_after_a_value_with_an_apostrophe():
    assert read_rows(HEADER + "2,O'Brien,no % it's him") == [[2, "O'Brien", "no"]]


def test_a_quoted_value_may_contain_an_escaped_quote_before_a_percent_sign():
    assert read_rows(HEADER + r"2,'it\'s 5%',no % x") == [[2, "it's 5%", "no"]]


@pytest.mark.parametrize("suffix", [" % the only class", " {0.5}"])
def test_sparse_defaults_ignore_text_after_the_nominal_values(suffix):
    text = f"@relation r\n@attribute a real\n@attribute b {{only}}{suffix}\n@data\n{{}}, {{2}}"
    assert read_rows(text) == [[0, "only"]]


def test_declared_values_keep_an_unquoted_percent_sign():
    text = "@relation r\n@attribute a {5%-10%,5%-20%}\n@data\n5%-10% % low\n5%-20%"
    assert read_rows(text) == [["5%-10%"], ["5%-20%"]]


def test_a_note_counts_the_ignored_weights():
    (note,) = read_table((HEADER + "1,a,no,{1}\n2,b,no,{3}\n3,c,no").encode()).notes
    assert str(note).endswith("Rows with a weight other than 1: 1.")
    assert read_table((HEADER + "1,a,no,{1}").encode()).notes == ()


def test_a_weight_does_not_replace_a_missing_value():
    with pytest.raises(InputError, match="Row 6 has 2 values"):
        read_rows(HEADER + "2,a,{5}")
