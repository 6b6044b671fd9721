"""Benchmark `binary_report` against the equivalent scikit-learn metric functions."""

import math
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn import metrics

from benchmarks.measurement import CLI_PATH, Measurement, time_call, time_command
from honest_tuning import binary_report

N_SAMPLES = 10_000_000


def compute_sklearn_metrics(y_true: Any, y_score: Any) -> dict[str, float]:
    y_pred = y_score > 0.5
    fpr, tpr, _thresholds = metrics.roc_curve(y_true, y_score)
    precision, recall, _thresholds = metrics.precision_recall_curve(y_true, y_score)
    precision[-1] = precision[-2]
    calibration = {"brier": metrics.brier_score_loss, "log_loss": metrics.log_loss}
    return {
        **{
            name: metric(y_true, y_score)
            for name, metric in calibration.items()
            if y_score.min() >= 0
        },
        "mcc": metrics.matthews_corrcoef(y_true, y_pred),
        "tp": metrics.confusion_matrix(y_true, y_pred)[1, 1],
        "accuracy": metrics.accuracy_score(y_true, y_pred),
        "f1": metrics.precision_recall_fscore_support(y_true, y_pred, average=None)[2][1],
        "roc_auc": metrics.auc(fpr, tpr),
        "pr_auc": metrics.auc(recall, precision),
        "average_precision": metrics.average_precision_score(y_true, y_score),
        "ks": np.abs(tpr - fpr).max(),
    }


def _compare_with_sklearn(name: str, y_true: Any, y_score: Any) -> Iterator[Measurement]:
    sklearn_seconds, expected = time_call(compute_sklearn_metrics, y_true, y_score)
    report_seconds = sorted(
        time_call(binary_report, y_true, y_score, threshold=0.5)[0] for _run in range(3)
    )[1]
    tracemalloc.start()
    result = binary_report(y_true, y_score, threshold=0.5)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    assert all(math.isclose(getattr(result, field), value) for field, value in expected.items())
    detail = f"{report_seconds:.2f} s against {sklearn_seconds:.1f} s"
    speedup = sklearn_seconds / report_seconds
    yield Measurement(f"`binary_report`, 10 million {name}", speedup, "×", 10, 20, detail)
    yield Measurement("… memory beyond the input", megabytes, "MB", 1_000)


def _time_command(table: pa.Table) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        for suffix, write in (("csv", pa.csv.write_csv), ("parquet", pa.parquet.write_table)):
            path = Path(directory, f"predictions.{suffix}")
            write(table, path)
            seconds, _output = time_command(CLI_PATH, "metrics", path)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            yield Measurement(
                f"`metrics` on 10 million rows of {suffix}", seconds, "s", detail=size
            )


def benchmark_binary_report() -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    y_true = (rng.random(N_SAMPLES) < 0.3).astype(int)
    logits = rng.normal(y_true - 0.5)
    probabilities = 1 / (1 + np.exp(-logits))
    yield from _compare_with_sklearn("distinct probabilities", y_true, probabilities)
    yield from _compare_with_sklearn("logits", y_true, logits)
    yield from _time_command(pa.table({"label": y_true, "probability": probabilities}))
