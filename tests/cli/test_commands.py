import json

import pytest

from honest_tuning.cli import main
from tests.support.patients import FEATURE_NAMES, make_patients_table, to_csv_bytes


def run_json(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "patients.csv"
    path.write_bytes(to_csv_bytes(make_patients_table(), sep=";"))
    return path


def test_study_prints_the_lessons_numbers(capsys):
    assert main(["study", "--ties", "first"]) == 0
    output = capsys.readouterr().out
    for number in ("93.3%", "91.9%", "33 of 50", "94.0%", "93.7%", "96.4%"):
        assert number in output


def test_study_on_a_file(capsys, table_path):
    options = "--target outcome --positive well --drop age --keep row --model knn --splits 1"
    result = run_json(capsys, "study", table_path, *options.split())
    assert result["data"]["features"] == ["row", *FEATURE_NAMES[1:]]
    assert (result["data"]["rows"], result["data"]["positive"]) == (120, "well")
    assert result["splits"]["gap_margin"] is None
    assert {"flat", "nested"} <= result["nested"].keys()
    assert result["seeds"]["best_of_20"] > result["seeds"]["mean"]


def test_remedies_reports_four_methods(capsys, empty_home):
    options = "--signal 3 --rows 60 --repeats 2 --model knn --no-cache"
    result = run_json(capsys, "remedies", *options.split())
    for method in (result[key] for key in ("naive", "holdout", "nested", "bootstrap")):
        assert method["bias"] == pytest.approx(method["estimate"] - method["truth"])
        assert method["rmse"] >= abs(method["bias"])
        assert 0.75 < method["truth"] < 0.94  # The best possible is 93.3%.
    assert not empty_home.exists()


def test_audit_reads_a_file(capsys, tmp_path):
    path = tmp_path / "search.csv"
    path.write_text("param_C,split0_test_score,split1_test_score\n1,0.9,0.7\n2,0.6,0.8\n3,,\n")
    result = run_json(capsys, "audit", path)
    assert (result["settings"], result["failed"], result["winner"]) == (3, 1, {"C": 1})
    assert (result["reported"], result["corrected"]) == pytest.approx((0.8, 0.65))


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ("study {table}", "Choose with --target."),
        ("study {table} --target ward", "Choose with --positive."),
        ("study {table} --target outcome --group nobody", "Choose with --group."),
        ("study --metric best", "average_precision, ks."),
        ("audit {table}", 'to_csv("search.csv")'),
        ("remedies --rows 3", "--rows must be from 50 to 10,000; got 3."),
    ],
)
def test_invalid_input_gives_one_line_and_exit_code_1(capsys, table_path, arguments, ending):
    assert main([word.format(table=table_path) for word in arguments.split()]) == 1
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.endswith(f"{ending}\n")
    assert output.err.count("\n") == 1
