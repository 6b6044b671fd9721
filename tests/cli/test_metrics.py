import json
import os
import subprocess
import sys

import pytest

from honest_tuning.cli import main
from tests.support.exports import EXPORT_FORMATS, SimulatedPredictions

PETS_CSV = "Pets\n\ntruth;cat;dog\ncat;0,9;0,1\ndog;0,6;0,4\ncat;0,7;0,3\ndog;0,2;0,8\ndog;NA;NA\n"


@pytest.fixture
def pets_path(tmp_path):
    path = tmp_path / "pets.csv"
    path.write_text(PETS_CSV, encoding="utf-16")
    return str(path)


def test_json_goes_to_standard_output_and_notes_to_standard_error(pets_path, capsys):
    assert main(["metrics", pets_path, "--positive", "cat", "--json", "--intervals"]) == 0
    out, err = capsys.readouterr()
    expected = {"rows": 4, "left_out": 1, "positive": "cat", "tp": 2, "fp": 1, "tn": 1, "fn": 0}
    expected |= {"accuracy": 0.75, "precision": 2 / 3, "recall": 1, "f1": 0.8, "roc_auc": 1}
    expected |= {"pr_auc": 1, "average_precision": 1, "ks": 1, "ks_threshold": 0.65, "ks_grid": 1}
    report = json.loads(out)
    assert {name: report[name] for name in expected} == expected
    assert report["classes"]["dog"]["recall"] == 0.5
    assert report["intervals"]["recall"][1] == pytest.approx(1)
    assert "decimal comma" in err
    assert "Rows left out" in err


def test_text_report_shows_columns_and_threshold(pets_path, capsys):
    options = ["--label", "Truth", "--score", "dog", "--threshold", "0.35"]
    assert main(["metrics", pets_path, *options]) == 0
    out = capsys.readouterr().out
    assert "positive class: dog\nColumns: label = truth, score = dog" in out
    assert "score > 0.35" in out
    assert "Accuracy            1.0000" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "positive: “cat”, “dog”. Choose with --positive."),
        (["--label", "kind"], "Choose with --label."),
        (["--positive", "cat", "--threshold", "nan"], "--threshold must be a finite number"),
    ],
)
def test_input_error_prints_the_remedy_and_exits_with_1(pets_path, capsys, options, message):
    assert main(["metrics", pets_path, *options]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert message in err.splitlines()[-1]


def write_predictions(frame, tmp_path):
    frame.to_csv(tmp_path / "predictions.csv", index=False)
    return str(tmp_path / "predictions.csv")


@pytest.mark.parametrize("layout", EXPORT_FORMATS)
def test_every_export_layout_gives_expected_metrics(layout, tmp_path, capsys):
    model = SimulatedPredictions(0)
    assert (
        main(["metrics", write_predictions(EXPORT_FORMATS[layout](model), tmp_path), "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert (report["roc_auc"], report["accuracy"]) == pytest.approx((model.auc, model.accuracy))


def test_score_option_is_repeatable_and_positive_option_is_not(tmp_path, capsys):
    first, second = SimulatedPredictions(0), SimulatedPredictions(0, class_separation=0.3)
    path = write_predictions(first.frame.assign(other=second.y_score), tmp_path)
    assert main(["metrics", path, "--score", "score", "--score", "other", "--json"]) == 0
    reports = json.loads(capsys.readouterr().out)["reports"]
    for report, model in zip(reports.values(), (first, second), strict=True):
        assert (report["roc_auc"], report["accuracy"]) == pytest.approx((model.auc, model.accuracy))
    with pytest.raises(SystemExit):
        main(["metrics", path, "--positive", "0", "--positive", "1"])
    assert "--positive takes one value" in capsys.readouterr().err


def test_broken_pipe_prints_no_traceback(pets_path):
    code = "import sys; from honest_tuning.cli import main; sys.exit(main())"
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, "-c", code, "metrics", pets_path, "--positive", "cat"]
    process = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE, text=True)
    os.close(write_fd)
    assert (process.returncode, "Error" in process.stderr) == (0, False)


def test_command_does_not_import_sklearn_streamlit_or_pyspark(pets_path):
    code = (
        "import sys; from honest_tuning.cli import main\n"
        "status = main(['metrics', sys.argv[1], '--positive', 'cat'])\n"
        "sys.exit(status or sorted({'sklearn', 'streamlit', 'pyspark'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run(
        [sys.executable, "-c", code, pets_path], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
