"""The examples in the docstrings and the manual print what plain scikit-learn computes."""

import ast
import doctest
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedGroupKFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import honest_tuning
from honest_tuning.cli import main
from honest_tuning.cli.output import print_result
from honest_tuning.results import Result
from tests.support.server import ROOT

MANUAL = "\n".join(
    path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
)
# Serving, Spark and a cluster have tests of their own.
COMMANDS = re.findall(r"^honest-tuning (?!serve)([^#\n]*)", MANUAL, re.MULTILINE)
BLOCKS = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
BLOCKS = [block for block in BLOCKS if not re.search("bins=|dask", block)]
SMALL_RUN_OPTIONS = {
    "study": ("--splits", 1),
    "evaluate": ("--repeats", 1),
    "remedies": ("--repeats", 2),
    "homework": ("--variants", 1),
}
X, Y = make_classification(60, 4, flip_y=0.2, random_state=0)
SEARCH = GridSearchCV(SVC(), {"C": [0.1, 1]}, cv=2).fit(X, Y)
MULTIMETRIC_SEARCH = GridSearchCV(SVC(), {"C": [0.1, 1]}, scoring=["roc_auc", "f1"], refit="f1")
MULTIMETRIC_SEARCH.fit(X, Y)


@pytest.mark.parametrize("name", ["audit", "binary_report", "evaluate", "remedies", "study"])
def test_the_example_in_a_public_docstring_runs(name):
    result = doctest.testmod(inspect.getmodule(getattr(honest_tuning, name)))
    assert result.attempted
    assert not result.failed


@pytest.fixture
def example_namespace(tmp_path, monkeypatch):
    """Write the files that the manual's examples read, and return the variables that they use."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X).add_prefix("x").assign(outcome=Y)
    frame.assign(patient=np.arange(60) // 2).to_csv("patients.csv", index=False)
    heart = pd.DataFrame(np.c_[np.tile(X, 4)[:, :13], np.arange(60) % 3])
    heart.to_csv("heart.data", header=False, index=False)
    predictions = pd.DataFrame({"label": Y, "probability": expit(X[:, 0])})
    predictions.to_csv("predictions.csv", index=False)
    for name in ("predictions", "large"):
        predictions.to_parquet(f"{name}.parquet")
    workbook = predictions[["probability"]].assign(truth=np.where(Y, "spam", "ham"))
    workbook.to_excel("predictions.xlsx", index=False)
    pd.DataFrame(MULTIMETRIC_SEARCH.cv_results_).to_csv("search.csv")
    pd.DataFrame(SEARCH.cv_results_).to_csv("cv_results.csv")
    searches = dict.fromkeys(("search", "search_a", "search_b", "fitted_grid_search"), SEARCH)
    data = {"X": X, "y": Y, "frame": frame, "df": predictions, "y_true": Y, "y_score": X[:, 0]}
    return searches | data | {"pipeline": make_pipeline(SVC()), "pandas": pd}


def compute_expected_score(result):
    """Return the headline figure of `result`, computed without the lab."""
    match result:
        case honest_tuning.EvaluationResult(scheme="shuffled"):
            return cross_val_score(SEARCH, X, Y, cv=result.splits).mean()
        case honest_tuning.EvaluationResult():
            is_auc = result.metric == "roc_auc"
            metric, column = (
                (roc_auc_score, "probability_1") if is_auc else (accuracy_score, "predicted")
            )
            folds = result.predictions.groupby("split")
            return np.mean(
                [metric(Y[fold["row"]], fold[column].astype(float)) for _, fold in folds]
            )
        case honest_tuning.StudyResult():
            return compute_flat_score(result)
        case honest_tuning.AuditResult(metric="roc_auc"):
            return MULTIMETRIC_SEARCH.cv_results_["mean_test_roc_auc"].max()
        case honest_tuning.AuditResult():
            return SEARCH.best_score_
        case honest_tuning.RemediesResult():
            return result.nested.truth + result.nested.errors.mean()
    return roc_auc_score(Y, X[:, 0])


def compute_flat_score(result):
    """Cross-validate the candidate that a study selected, on the data of its example."""
    features, y, groups, scoring = X, Y, None, result.metric
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    if result.data.rows == 569:
        features, y = load_breast_cancer(return_X_y=True)
        features = features[:, :10]
    elif len(result.data.features) == 13:
        features, y = np.tile(X, 4)[:, :13], np.arange(60) % 3 > 0
    elif result.data.scheme == "grouped":
        cv, groups = StratifiedGroupKFold(5, shuffle=True, random_state=0), np.arange(60) // 2
    params = result.nested.shipped
    if "max_depth" in params:
        model = DecisionTreeClassifier(random_state=0, **params)
    elif "svc__C" in params:
        model = make_pipeline(SVC()).set_params(**params)
    else:
        model = make_pipeline(
            StandardScaler(), (SVC if "C" in params else KNeighborsClassifier)(**params)
        )
    return cross_val_score(model, features, y, groups=groups, cv=cv, scoring=scoring).mean()


def assert_shows_score(output, result):
    """A number in `output` must equal the expected score, to its displayed precision."""
    expected = compute_expected_score(result)
    for digits, decimals, percent in re.findall(r"(\d+\.(\d+))(%?)", output):
        scale = 100 if percent else 1
        tolerance = max(0.51 * 10 ** -len(decimals), 1e-12)
        if (percent or len(decimals) > 2) and abs(float(digits) - scale * expected) <= tolerance:
            return
    pytest.fail(f"{expected} is not in the output:\n{output}")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_in_the_manual_prints_the_expected_score(
    command, example_namespace, capsys, monkeypatch
):
    name, results = command.split()[0], []
    if name in SMALL_RUN_OPTIONS:
        option, value = SMALL_RUN_OPTIONS[name]
        command = re.sub(rf"{option} \d+", "", command) + f" {option} {value}"
    if name != "homework":

        def record_and_print(result, arguments):
            results.append(result)
            print_result(result, arguments)

        monkeypatch.setattr(f"honest_tuning.cli.{name}.print_result", record_and_print)
    assert main(command.split()) == 0, capsys.readouterr().err
    output = capsys.readouterr().out
    if name == "homework":
        assert [Path(line).is_file() for line in output.splitlines()] == [True] * 3
        return
    if "--json" in command:
        assert json.loads(output)
    assert_shows_score(output, results[-1])


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.partition("\n")[0])
def test_the_python_in_the_manual_shows_the_expected_scores(block, example_namespace):
    """Each statement's value is checked as a notebook would display it."""
    n_checked = 0
    for statement in ast.parse(block).body:
        if isinstance(statement, ast.Expr):
            value = eval(ast.unparse(statement), example_namespace)
        else:
            exec(ast.unparse(statement), example_namespace)
            value = (
                example_namespace[statement.targets[0].id]
                if isinstance(statement, ast.Assign)
                else None
            )
        if isinstance(value, Result):
            assert_shows_score(repr(value), value)
            n_checked += 1
        elif hasattr(value, "frame"):
            np.testing.assert_allclose(value.frame["probability"], expit(X[:, 0]))
            n_checked += 1
    assert n_checked
