"""Every variant of every generated script passes ruff. The tests of the pages run the scripts."""

import subprocess
import sys
from itertools import cycle, product

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, PredefinedSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from honest_tuning import audit, compare, evaluate
from honest_tuning.classroom.records import HoldoutScores, Student, Trial
from honest_tuning.classroom.standings import RoundResults
from honest_tuning.dashboard.views import leak_cases, scripts
from honest_tuning.dashboard.views.classifier import scripts as classifier_scripts
from honest_tuning.dashboard.views.classifier.analysis import ClassifierAnalysis
from honest_tuning.dashboard.views.luck import CalculatorInput
from honest_tuning.data.builtin import BUILTIN_LOADERS, load_biopsies
from honest_tuning.data.preparation.dependence import SplitOptions
from honest_tuning.data.preparation.table import LabeledTable
from honest_tuning.data.preparation.target import EncodedTarget
from honest_tuning.experiments.intervals import CoverageSimulation
from honest_tuning.experiments.leaks import LEAKS
from honest_tuning.experiments.luck import SelectionSimulation
from honest_tuning.experiments.remedies import BiasSimulation
from honest_tuning.metrics.evidence import ReportOptions
from honest_tuning.metrics.predictions import PredictionSet
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.evaluation.script import INPUTS_FILE
from honest_tuning.model_selection.model_registry import LESSON_MODELS, MODEL_NAMES
from honest_tuning.model_selection.score_table import TIE_RULES, ExperimentConfig
from tests.support.pages import ROOT
from tests.support.patients import (
    FEATURE_NAMES,
    make_daily_table,
    make_patients_table,
    make_visits_table,
)

X = np.random.default_rng(0).normal(size=(72, 3))
Y_BINARY = np.repeat([0, 1], 36)
Y_MULTICLASS = np.resize(["low", "medium", "high"], 72)
Y_CONTINUOUS = X[:, 0] + X[:, 1] ** 2


def load_lesson_datasets():
    """Return the built-in data sets, and uploads that are shuffled, grouped and ordered in time."""
    datasets = [load_dataset() for load_dataset in BUILTIN_LOADERS.values()]
    mixed, ordered = make_patients_table(), make_daily_table()
    table = LabeledTable.from_frame(
        "mixed", mixed[FEATURE_NAMES], EncodedTarget.from_binary_column(mixed["outcome"])
    )
    datasets += [
        table.prepare().dataset,
        table.prepare(split_options=SplitOptions(mixed["PatientId"])).dataset,
    ]
    table = LabeledTable.from_frame(
        "ordered", ordered.drop(columns="y"), EncodedTarget.from_binary_column(ordered["y"])
    )
    return [*datasets, table.prepare().dataset]


def generate_lesson_scripts():
    options = zip(cycle(METRICS.values()), cycle([*TIE_RULES, *TIE_RULES[::-1], TIE_RULES[0]]))
    for dataset, spec in product(load_lesson_datasets(), LESSON_MODELS.values()):
        config = ExperimentConfig(dataset, spec, *next(options))
        yield scripts.generate_nested_cv_script(config)
        yield scripts.generate_single_test_script(config, 3)
        yield scripts.generate_search_page_script(config, 3, 4, 100, 1, None)
        yield scripts.generate_search_page_script(config, 3, 4, 100, 1, np.arange(4))
        yield scripts.generate_seeds_page_script(config, 10)
        yield scripts.generate_splits_page_script(config, 50)
    for spec in LESSON_MODELS.values():
        yield scripts.generate_intervals_page_script(CoverageSimulation(spec, 2.0, 100), 40)
        yield scripts.generate_remedies_page_script(BiasSimulation(spec, 0.0, 100), 40)
    for calculator_input in (None, CalculatorInput(100, 1_000, 0.9, 0.5)):
        yield scripts.generate_luck_page_script(
            SelectionSimulation(200, 0.8, 0.02), 50, 0, calculator_input
        )
    for key in LEAKS:
        yield leak_cases.generate_leak_script(key, 50)
    students = [Student(index, "name", (Trial(index, 0.5),), None) for index in range(100)]
    results = RoundResults.from_students(
        1, HoldoutScores(7, 171, [], [0.5] * 100, [0.5] * 100), students
    )
    yield scripts.generate_round_script(ExperimentConfig(load_biopsies()), results)


def generate_audit_scripts():
    fold_scores = pd.DataFrame(X[:, :2], columns=["split0_test_score", "split1_test_score"])
    for folds, lower_is_better in ((None, False), (2, True)):
        result = audit(fold_scores, folds=folds, lower_is_better=lower_is_better)
        yield scripts.generate_audit_page_script(result, 10, ".2%")


def generate_classifier_scripts():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"label": np.arange(400) % 2, "score": rng.random(400), "count": 2})
    for weights, objective in (("count", "ks"), (None, "f1")):
        predictions = PredictionSet.from_frame(frame, ReportOptions(weights=weights))
        analysis = ClassifierAnalysis.from_predictions(predictions)
        code = classifier_scripts.generate_metrics_code(
            analysis, analysis.statistics.build_report(1 / 3), objective
        )
        yield classifier_scripts.generate_upload_script(predictions, code)
    # Only an upload can have weights, so these use the last `code`.
    yield classifier_scripts.generate_example_script(code)
    for key in ("tree", "svm"):
        config = ExperimentConfig(load_biopsies(), LESSON_MODELS[key])
        yield classifier_scripts.generate_lesson_script(
            config, 0, code, uses_decision_function=key == "svm"
        )


def generate_own_search_scripts():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": np.logspace(-2, 2, 3)})
    yield evaluate(search, X, Y_BINARY, cv=2).script
    yield evaluate(search, make_visits_table(), "y", cv=2).script
    yield evaluate(search, make_daily_table(), "y", cv=2).script
    yield compare({"svm": search, "bayes": GaussianNB()}, X, Y_BINARY, cv=2).script
    yield evaluate(GaussianNB(), X, Y_BINARY, params={"sample_weight": np.ones(72)}, cv=2).script
    with sklearn.config_context(transform_output="pandas"):
        yield evaluate(search, X, Y_BINARY, cv=2).script

    # A metric that is pooled, and one that is undefined on a fold.
    yield evaluate(GaussianNB(), X, Y_BINARY, cv=KFold(6), scoring="f1", independent=True).script
    yield evaluate(Ridge(), X, Y_CONTINUOUS, cv=LeaveOneOut()).script
    cv = PredefinedSplit(np.r_[[3] * 6, np.arange(66) % 3])
    yield evaluate(GaussianNB(), X, Y_BINARY, cv=cv, scoring="roc_auc", independent=True).script

    columns = ['it\'s (a), "b"', "年龄" * 22, "long name " * 12]
    scaler = make_column_transformer((StandardScaler(), columns))
    frame = pd.DataFrame(X, columns=columns)
    yield evaluate(make_pipeline(scaler, LogisticRegression()), frame, Y_BINARY, cv=2).script


@pytest.fixture(scope="module")
def named_model_scripts():
    results = [
        compare({name: name for name in MODEL_NAMES}, X, Y_BINARY, cv=2),
        evaluate("logistic", X, Y_CONTINUOUS, cv=2),
        evaluate("svm", X, Y_MULTICLASS, scoring="roc_auc", cv=2),
        evaluate("knn", X, Y_MULTICLASS, scoring="neg_log_loss", repeats=2),
        evaluate("knn", make_visits_table(), "y", repeats=1),
        evaluate("knn", make_daily_table(), "y"),
        *(
            evaluate("knn", make_patients_table(), "outcome", scoring=scoring, positive="ill", cv=2)
            for scoring in ("f1", "average_precision")
        ),
    ]
    return [result.script for result in results]


def test_script_of_a_named_model_needs_no_pickled_inputs(named_model_scripts):
    for script in named_model_scripts:
        assert INPUTS_FILE not in script


def test_generated_scripts_pass_ruff(named_model_scripts, tmp_path):
    generated_scripts = [
        *generate_lesson_scripts(),
        *generate_audit_scripts(),
        *generate_classifier_scripts(),
        *generate_own_search_scripts(),
        *named_model_scripts,
    ]
    for index, script in enumerate(generated_scripts):
        assert "honest_tuning" not in script
        assert "noqa: E501" not in script or "long name" in script
        (tmp_path / f"script_{index}.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-m", "ruff", "check", "--config", ROOT / "pyproject.toml"]
    process = subprocess.run([*command, "--no-cache", tmp_path], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
