import csv
import io

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from honest_tuning.dashboard.ui.downloads import encode_csv
from honest_tuning.dashboard.ui.markdown import translate_markdown


def test_markdown_in_an_interpolated_value_is_escaped():
    assert (
        translate_markdown("**{name}**", name="![x](y) *z*\n# h") == r"**\!\[x\]\(y\) \*z\* \# h**"
    )


def test_csv_export_escapes_formulas_in_text_but_not_negative_numbers():
    frame = pd.DataFrame({"=name": ["=1+1", " @x", "-2+3", "Zoë"], "difference": [-1.5, 0, 1, 2]})
    exported = pd.read_csv(io.BytesIO(encode_csv(frame)))
    assert exported["'=name"].tolist() == ["'=1+1", "' @x", "'-2+3", "Zoë"]
    assert exported["difference"].tolist() == [-1.5, 0, 1, 2]


@given(st.lists(st.text('x=+@;,"\t\r\n ', max_size=7), min_size=4, max_size=4))
@example(["x;=1+1", "a\r=1+1", 'x;"=1', "x\t@1"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_csv_cell_starts_a_formula_for_any_separator(separator, texts):
    name, *cells = texts
    frame = pd.DataFrame({"n": [1, 2, 3], name: cells, "objects": [[cell] for cell in cells]})
    lines = encode_csv(frame).decode("utf-8-sig").splitlines()
    assert len(lines) == 4
    for row in csv.reader(lines, delimiter=separator):
        assert not any(cell.lstrip().startswith(("=", "+", "@")) for cell in row)
