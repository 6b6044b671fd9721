"""Output is written atomically, and never over an input or a file that was not generated."""

import errno
import os

import pytest

from honest_tuning import InputError, evaluate
from honest_tuning.cli import evaluate as command
from honest_tuning.cli import main
from tests.support.patients import make_visits_table

OPTIONS = ["--target", "y", "--model", "knn", "--repeats", "1"]


@pytest.fixture(scope="module")
def evaluation_result():
    return evaluate("knn", make_visits_table(), "y", cv=2)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prepared.csv", "--save", "."], "exists, and this version"),
        (["in.csv", "--report", "in.csv"], "is the input"),
        (["in.csv", "--report", "link.html"], "is the input"),
        (["in.csv", "--report", "evaluate.py"], "exists, and this version"),
        (["in.csv", "--report", "."], "exists, and this version"),
        (["in.csv", "--report", "missing/report.html"], "does not exist"),
        (["in.csv", "--save", "in.csv"], "is not a writable directory"),
    ],
)
def test_invalid_output_path_is_rejected_before_fitting(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        command, "compare", lambda *_args, **_options: pytest.fail("compare was called.")
    )
    for name in ("prepared.csv", "in.csv"):
        make_visits_table().to_csv(name, index=False)
    (tmp_path / "evaluate.py").write_text("print('mine')")
    (tmp_path / "link.html").hardlink_to("in.csv")
    original_files = read_files(tmp_path)
    assert main(["evaluate", *arguments, *OPTIONS]) == 1
    assert message in capsys.readouterr().err
    assert read_files(tmp_path) == original_files


def test_generated_file_is_replaced_unless_edited_or_used_as_input(evaluation_result, tmp_path):
    for _ in range(2):
        evaluation_result.save(tmp_path)
        evaluation_result.to_html(tmp_path / "other.html")
    result_from_file = evaluate("knn", tmp_path / "prepared.csv", "10", cv=2, independent=True)
    with pytest.raises(InputError, match=r"prepared\.csv” is the input"):
        result_from_file.save(tmp_path)
    (tmp_path / "evaluate.py").write_text(evaluation_result.script + "# My change.\n")
    with pytest.raises(InputError, match=r"evaluate\.py” exists"):
        evaluation_result.save(tmp_path)


def test_full_disk_leaves_existing_files_unchanged(evaluation_result, tmp_path, monkeypatch):
    evaluation_result.save(tmp_path)
    original_files = read_files(tmp_path)

    def raise_disk_full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    other_result = evaluate("knn", make_visits_table(), "y", cv=3)
    with pytest.raises(InputError, match=r"report\.html” cannot be written: No space left"):
        other_result.to_html(tmp_path / "report.html")
    with pytest.raises(InputError, match="No space left"):
        other_result.save(tmp_path)
    assert read_files(tmp_path) == original_files


def test_homework_does_not_replace_a_user_file(tmp_path, capsys):
    (tmp_path / "key.csv").write_text("my own key")
    options = ["--variants", "1", "--base-url", "http://localhost", "--out", str(tmp_path)]
    assert main(["homework", *options]) == 1
    assert "key.csv” exists" in capsys.readouterr().err
    assert read_files(tmp_path) == {"key.csv": b"my own key"}
