"""Runs a generated script as `python script.py` would, without importing the libraries again."""

import io
import runpy
from contextlib import chdir, redirect_stdout

import pytest
import sklearn


def _execute_script(path):
    """Return the script's standard output and its global variables."""
    assert "honest_tuning" not in path.read_text(encoding="utf-8")
    with chdir(path.parent), redirect_stdout(io.StringIO()) as output, sklearn.config_context():
        variables = runpy.run_path(path.name, run_name="__main__")
    return output.getvalue(), variables


def capture_script_output(path):
    return _execute_script(path)[0]


def assert_script_matches(result, directory):
    """Save an evaluation, and compare its script's output and unrounded score with it."""
    result.save(directory)
    output, variables = _execute_script(directory / "evaluate.py")
    actual = variables["scores"].mean(), variables["low"], variables["high"]
    assert actual == pytest.approx((result.score, result.low, result.high), abs=1e-12)
    for label, score in result.reference_scores.items():
        if label != "With shuffled rows":
            expected = f"{score:.1%}" if result.is_proportion else f"{score:#.4g}"
            assert f"{label}: {expected}" in output
