"""Speed-ups of `study` and of each lesson model over scikit-learn, with equal scores asserted."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import joblib
import numpy as np

from benchmarks.measurement import CLI_PATH, Measurement, time_call, time_command
from honest_tuning.data.builtin import load_biopsies
from honest_tuning.data.dataset import Dataset
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout
from tests.support.tables import compute_grid_search_scores


def measure_study_speedup() -> Iterator[Measurement]:
    """Time whole processes, including start-up. The time of `study` is the median of three runs."""

    def time_study_command(*cache_variables: str) -> tuple[float, str]:
        with tempfile.TemporaryDirectory() as empty_directory:
            environment = dict.fromkeys(("HONEST_TUNING_HOME", *cache_variables), empty_directory)
            command = CLI_PATH, "study", "--ties", "first", "--json"
            return time_command(*command, env=os.environ | environment)

    first_run_seconds, _output = time_study_command("NUMBA_CACHE_DIR")
    lab_seconds, output = sorted(time_study_command() for _run in range(3))[1]
    script = Path(__file__).with_name("plain_lesson.py")
    for name, arguments, min_speedup, target_speedup in (
        ("`study`, empty cache, against the plain script", [], 18, 30),
        ("… against that script with `n_jobs=-1`", [-1], 5, 8),
    ):
        baseline_seconds, baseline_output = time_command(sys.executable, script, *arguments)
        for section, expected_scores in json.loads(baseline_output).items():
            scores = [json.loads(output)[section][key] for key in expected_scores]
            assert np.allclose(scores, [*expected_scores.values()])
        detail = f"{lab_seconds:.1f} s against {baseline_seconds:.1f} s"
        yield Measurement(
            name, baseline_seconds / lab_seconds, "×", min_speedup, target_speedup, detail
        )
        if not arguments:
            speedup, detail = baseline_seconds / first_run_seconds, f"{first_run_seconds:.1f} s"
            yield Measurement("… the first run, which compiles", speedup, "×", 8, 12, detail)


def measure_model_speedups(
    dataset: Dataset | None = None, n_splits: int = 8, model_keys: Iterable[str] = LESSON_MODELS
) -> Iterator[Measurement]:
    """Time five-fold searches with warm workers. Only the lab's time includes the test score."""
    min_speedup = None if dataset else 2
    dataset = dataset or load_biopsies()
    for model_key in model_keys:
        model_spec = LESSON_MODELS[model_key]
        jobs = [
            ExperimentConfig(dataset, model_spec).make_job(Holdout(seed, test_all_candidates=False))
            for seed in range(n_splits)
        ]
        warm_up_config = ExperimentConfig(load_biopsies(), model_spec)
        ResultStore().get_or_compute([warm_up_config.make_job(Holdout(seed)) for seed in range(2)])
        lab_seconds, tables = time_call(ResultStore().get_or_compute, jobs)
        baseline_seconds = 0.0
        with joblib.parallel_config(n_jobs=-1):
            for job, table in zip(jobs, tables, strict=True):
                folds = job.split_spec.make_partition(dataset, job.config.strategy).folds
                seconds, expected_scores = time_call(
                    compute_grid_search_scores, dataset, model_spec, folds, ["accuracy"]
                )
                assert np.allclose(
                    table.get_fold_scores(METRICS["accuracy"]), expected_scores[0], atol=1e-12
                )
                baseline_seconds += seconds
        name = f"`{model_spec.key}` on {dataset.name}, against `GridSearchCV(n_jobs=-1)`"
        detail = f"{lab_seconds:.1f} s against {baseline_seconds:.1f} s for {n_splits} splits"
        yield Measurement(name, baseline_seconds / lab_seconds, "×", min_speedup, None, detail)
