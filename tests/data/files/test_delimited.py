import csv
import io
import math
import re

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from honest_tuning.data.files import read_table
from honest_tuning.errors import InputError

CLEAN_CSV = "id,label,score\n1,yes,0.25\n2,no,0.5\n3,yes,0.875\n4,no,0.1\n"
EXPECTED = {"id": [1, 2, 3, 4], "label": ["yes", "no"] * 2, "score": [0.25, 0.5, 0.875, 0.1]}
HEADER, *ROWS = CLEAN_CSV.splitlines()


def read_text(text):
    return read_table(text.encode(), name="x.csv")


def read_columns(text):
    return read_text(text).frame.to_dict("list")


def read_notes(text):
    return " ".join(map(str, read_text(text).notes))


CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "windows line ends": CLEAN_CSV.replace("\n", "\r\n"),
    "mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "no final line end": CLEAN_CSV.strip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "aligned with spaces": CLEAN_CSV.replace(",", "   ").replace("\n", " \n "),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN_CSV.replace("0.", '"0,')
    .replace("5\n", '5"\n')
    .replace("1\n", '1"\n'),
    "stray spaces": CLEAN_CSV.replace(",", " , "),
    "space before quotes": CLEAN_CSV.replace("yes", ' "yes"'),
    "title": "Results, second try\n\n" + CLEAN_CSV,
    "padded title": "Results,,\nThreshold,0.5,\n,,\n" + CLEAN_CSV,
    "comments": "# made today\n# by me\n" + CLEAN_CSV,
    "separator line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "group names": "Case,Model,Model\n" + CLEAN_CSV,
    "units": CLEAN_CSV.replace(HEADER, HEADER + "\nnumber,class,probability"),
    "dashes for units": CLEAN_CSV.replace(HEADER, HEADER + "\n,-,-"),
    "empty rows": CLEAN_CSV.replace("0.5\n", "0.5\n\n  \n,,\n") + ",,\n\n  ",
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "totals": CLEAN_CSV + "Total,,1.725\n",
    "footer": CLEAN_CSV + "\nSource: our lab\n",
    "separator after every row": CLEAN_CSV.replace("\n", ",\n"),
    "separator after the header": CLEAN_CSV.replace("score", "score,"),
    "separator after the data": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "two files joined": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
}


@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants_give_the_same_table(text):
    assert read_columns(text) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("utf-8", "bösartig"),
        ("utf-8-sig", "bösartig"),
        ("utf-16", "bösartig"),
        ("utf-16-le", "bösartig"),
        ("cp1252", "bösartige Veränderung"),
        ("gbk", "恶性肿瘤"),
        ("big5", "惡性腫瘤"),
    ],
)
def test_text_is_decoded(encoding, word):
    frame = read_table(CLEAN_CSV.replace("yes", word).encode(encoding)).frame
    assert frame.to_dict("list") == {**EXPECTED, "label": [word, "no"] * 2}


def test_note_names_the_detected_encoding():
    (note,) = read_table(CLEAN_CSV.replace("yes", "Œuvre – 5 €").encode("cp1252")).notes
    assert "guessed to be Windows-1252" in str(note)


def test_encoding_detection_reads_the_whole_file():
    assert read_columns("label,score\n" + "no,0.5\n" * 50_000 + "né,0.5\n")["label"][-1] == "né"


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_r_row_names_do_not_shift_the_columns(separator):
    text = '"label" "score"\n"1" 0 0.25\n"2" 1 0.75\n'.replace(" ", separator)
    assert read_columns(text) == {"column 1": [1, 2], "label": [0, 1], "score": [0.25, 0.75]}


@pytest.mark.parametrize(
    "text",
    [
        "63.0,1,?\n67.0,0,3.0\n41.5,1,0.0\n",
        "?,1,2.5\n67.0,0,3.0\n41.5,1,0.0\n",
        "a17,M,17.99\na18,B,20.57\na19,B,11.42\n",
        "p,x,s\ne,x,y\np,b,s\n",
        "0,1,0.5\n1,0,0.25\n2,1,0.75\n",
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(text):
    assert read_text(text).frame.shape == (3, 3)
    assert list(read_columns(text)) == ["column 1", "column 2", "column 3"]
    assert "no header" in read_notes(text)


@pytest.mark.parametrize("header", ["label,0,1", "0,1,2", "label,2019,2020"])
def test_a_header_may_hold_numbers(header):
    assert list(read_columns(header + "\n1,0.25,0.75\n0,0.5,0.5\n")) == header.split(",")


def test_missing_markers_exclude_none_and_minus_in_text_columns():
    frame = read_text("a,b,c,d\n1,None,+,1\n?,x,-,-\nNA,null,+,2\n#DIV/0!,,-,3\n").frame
    assert frame["a"].isna().tolist() == [False, True, True, True]
    assert frame["b"].fillna("missing").tolist() == ["None", "x", "missing", "missing"]
    assert frame["c"].tolist() == ["+", "-", "+", "-"]
    assert frame["d"].fillna(0).tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1 234", "−2"], [1234, -2]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["+1", "-1"], [1, -1]),
        (["1E-7", "-Inf"], [1e-7, -math.inf]),
        (["$1,234.50", "-$3", "($20.00)", "$ -", "7"], [1234.5, -3, -20, 0, 7]),
        (["1.234,50 €", "12,- €", "3,2- €"], [1234.5, 12, -3.2]),
        (["USD 5", "USD 6.5"], [5, 6.5]),
        (["(2.5)", "42.7-", "3", "(10%)"], [-2.5, -42.7, 3, -0.1]),
        (["12 kg", "7.5kg", "0"], [12, 7.5, 0]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["36.6 °C", "−3 °C"], [36.6, -3]),
        (["80 m²", "120.5 m²"], [80, 120.5]),
        (["[0.97]", "[3.e-02]"], [0.97, 0.03]),
    ],
)
def test_formatted_numbers_are_parsed(cells, expected):
    assert read_columns("id\tx\n" + "".join(f"1\t{cell}\n" for cell in cells))["x"] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["5 kg", "900 g"],
        ["$5", "€6"],
        ["5k", "900"],
        ["ICD 250", "ICD 401"],
        ["P01", "P02"],
        ["1st", "2nd"],
        ["5 Hauptbahnhofstrasse", "7 Hauptbahnhofstrasse"],
        ["5 kg", "none"],
        ["36 months", "60 months"] * 2,
    ],
    ids=str,
)
def test_codes_and_mixed_units_stay_text(cells):
    assert read_columns("id\tx\n" + "".join(f"1\t{cell}\n" for cell in cells))["x"] == cells


@pytest.mark.parametrize(
    ("other_values", "is_missing"),
    [
        (["EU"], False),
        (["EU", "AS", "SA"], False),
        (["YES", "NO"], True),
        (["M", "B"], True),
        (["GOOD", "BAD"], True),
        (["AD", "CN"] * 5, True),
    ],
    ids=str,
)
def test_na_is_a_value_only_among_codes(other_values, is_missing):
    cells = [*other_values, "NA"] * 3
    column = read_text("id,x\n" + "".join(f"1,{cell}\n" for cell in cells)).frame["x"]
    assert column.isna().sum() == 3 * is_missing


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"say \"hi\", then"', 'say "hi", then'),
        (r'"5\""', '5"'),
        (r'"a\",b"', 'a",b'),
        (r'"C:\dir\"', "C:\\dir\\"),
    ],
)
def test_backslash_escapes_a_quote_only_if_row_lengths_then_match(cell, expected):
    assert read_columns(f"note,score\n{cell},0.5\nplain,0.25\n")["note"] == [expected, "plain"]


def test_thousands_separator_is_inferred_from_other_columns():
    text = "income;share\n1.234;0,5\n987;0,25\n"
    assert read_columns(text)["income"] == [1234, 987]
    assert "“1.234” was read as having a thousands separator" in read_notes(text)


def test_note_names_a_non_numeric_cell_in_the_first_row():
    text = CLEAN_CSV.replace("0.25", "about 0.25")
    assert list(read_columns(text)) == list(EXPECTED)
    assert "“score” was read as text, because row 2 holds “about 0.25”" in read_notes(text)


def test_index_holds_the_file_row_numbers():
    assert read_text("Title\n\na,b\n1,2\n\n  \n3,4\n").frame.index.tolist() == [4, 7]


def test_duplicate_column_names_are_made_unique():
    assert read_columns("a,a\n1,2\n3,4\n") == {"a": [1, 3], "a (2)": [2, 4]}


def test_single_column_file_is_read():
    assert read_columns("score\n0.5\n0.25\n") == {"score": [0.5, 0.25]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("label,score\n", "no rows of data"),
        (CLEAN_CSV.replace("0.5", "0,5"), r"Row 3 has a different number of cells \(4\)"),
        (CLEAN_CSV.replace("0.25", "0,25"), r"Row 2 has a different number of cells \(4\)"),
        (CLEAN_CSV.replace("no,0.5", "0.5"), r"Row 3 has a different number of cells \(2\)"),
        (CLEAN_CSV.replace(".", ","), "decimal comma"),
        (CLEAN_CSV.replace("0.875", '"0.875'), "quotation mark"),
        ("id\tx\n1\t1,234\n2\t5,678\n", "row 2 of “x”.*decimals or thousands"),
    ],
)
def test_invalid_or_ambiguous_file_raises_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


@pytest.mark.xfail(strict=True, reason="`_strip_padding` also strips lines inside a quoted cell")
def test_spaces_around_a_quoted_line_break_are_kept():
    assert read_columns('score,note\n0,"x \ny"\n1,"x, ""y"\n')["note"] == ["x \ny", 'x, "y']


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_nan=False), st.text('ab,;"\n\t |', max_size=6).map("x{}y".format)
        ),
        min_size=2,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("score", "note"), *rows])
    # Excludes the inputs of `test_spaces_around_a_quoted_line_break_are_kept`.
    assume(not (f'{separator} "' in file.getvalue() and re.search(" \n|\n ", file.getvalue())))
    expected = pd.DataFrame(rows, columns=["score", "note"])
    assert read_columns(file.getvalue()) == expected.to_dict("list")
