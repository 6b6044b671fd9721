"""The calls use other processes by default, or a cluster on request, with the same numbers."""

import os
import subprocess
import sys
import time

import joblib
import pandas as pd
import psutil
import pytest
import sklearn
from distributed import Client, get_task_stream
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from honest_tuning import WorkerCrashedError, evaluate, study

X, Y = make_classification(120, 6, flip_y=0.1, random_state=0)
OUTER_CV = KFold(4, shuffle=True, random_state=1)


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.fixture(params=["default", "dask"])
def workers(request):
    if request.param == "default":
        if joblib.cpu_count() == 1:
            pytest.skip("one core has no use for workers")
        yield {"n_jobs": None}
        return
    with get_task_stream(request.getfixturevalue("cluster")) as tasks:
        yield {"backend": "dask", "n_jobs": None}
    assert tasks.data


def test_study_sends_a_local_class_to_workers(workers):
    parent_pid = os.getpid()

    class WorkerOnlyClassifier(GaussianNB):
        def fit(self, X, y):
            assert os.getpid() != parent_pid
            return super().fit(X, y)

    options = {"param_grid": {"var_smoothing": [1e-9, 1, 10]}, "splits": 2}
    with joblib.parallel_config(**workers):
        result = study(X, Y, estimator=WorkerOnlyClassifier(), **options)
    expected = study(X, Y, estimator=GaussianNB(), **options)
    assert (result.splits, result.nested) == (expected.splits, expected.nested)


def test_workers_give_the_same_scores(workers):
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, 6]}, cv=3)
    with joblib.parallel_config(**workers):
        user_search, named_model = (
            evaluate(model, X, Y, cv=OUTER_CV) for model in (search, "tree")
        )
    assert user_search.fold_scores == list(cross_val_score(search, X, Y, cv=OUTER_CV))
    assert named_model.fold_scores == evaluate("tree", X, Y, cv=OUTER_CV).fold_scores


def test_workers_get_the_global_configuration():
    by_name = make_column_transformer(("passthrough", ["x0", "x1"]))
    pipeline = make_pipeline(StandardScaler(), by_name, GaussianNB())
    frame = pd.DataFrame(X).add_prefix("x")
    with sklearn.config_context(transform_output="pandas"):
        expected = cross_val_score(pipeline, frame, Y, cv=OUTER_CV)
        assert evaluate(pipeline, frame, Y, cv=OUTER_CV, n_jobs=2).fold_scores == list(expected)
        named = evaluate("knn", frame, Y, cv=OUTER_CV, n_jobs=2)
    assert named.fold_scores == evaluate("knn", frame, Y, cv=OUTER_CV).fold_scores


def test_a_killed_worker_gives_one_message():
    class Crashing(GaussianNB):
        def fit(self, X, y):
            os._exit(1)

    with pytest.raises(WorkerCrashedError, match="A worker process ended unexpectedly"):
        evaluate(Crashing(), X, Y, cv=OUTER_CV, n_jobs=2)


def test_the_command_prints_an_estimate_and_one_line_for_a_killed_worker(tmp_path):
    features, y = make_classification(20_000, 20, flip_y=0.3, random_state=0)
    pd.DataFrame(features).add_prefix("x").assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    arguments = ["evaluate", tmp_path / "t.csv", "--target", "y", "--model", "svm", "--jobs", "2"]
    launch = "import sys; from honest_tuning.cli import launch; sys.exit(launch())"
    command = [sys.executable, "-c", launch, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("This will take about")
            deadline = time.monotonic() + 60
            while len(workers := psutil.Process(process.pid).children()) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            workers[-1].kill()
            (line,) = process.communicate(timeout=60)[1].splitlines()
        finally:
            process.kill()
    assert line.startswith("honest-tuning: A worker process ended unexpectedly")
    assert process.returncode == 1
