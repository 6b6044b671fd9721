"""The page's numbers in plain scikit-learn. No text from a user's file goes into a script."""

import pandas as pd

from honest_tuning.dashboard.views.classifier.analysis import ClassifierAnalysis
from honest_tuning.dashboard.views.scripts import build_lesson_context
from honest_tuning.data.script_inputs import describe_csv
from honest_tuning.export.rendering import render_script, render_template
from honest_tuning.metrics.counts import N_TUNING_REPEATS
from honest_tuning.metrics.predictions import PredictionSet
from honest_tuning.metrics.report import make_example_predictions
from honest_tuning.metrics.result import BinaryReport
from honest_tuning.model_selection.score_table import ExperimentConfig


def generate_metrics_code(
    analysis: ClassifierAnalysis, report: BinaryReport, objective: str
) -> str:
    """Return the code that prints the metrics in `report` from `y_true` and `y_score`.

    `objective` is the metric for which a threshold is selected, "f1" or "ks".
    """
    split_half = analysis.split_half_results.get(objective)
    return render_template(
        "scripts/classifier_metrics.py",
        threshold=report.threshold,
        has_weights=bool(report.columns.weights),
        has_mcc=report.mcc is not None,
        has_ranking_metrics=report.roc_auc is not None,
        has_ks_grid=bool(report.ks_table),
        has_calibration=bool(report.reliability),
        half_class_counts=(split_half.n_positive, split_half.n_negative) if split_half else None,
        objective=objective,
        n_repeats=N_TUNING_REPEATS,
    )


def generate_lesson_script(
    config: ExperimentConfig, seed: int, metrics_code: str, *, uses_decision_function: bool
) -> str:
    """Return the script for the lesson's best model on the test set of the split with `seed`."""
    return render_script(
        "classifier",
        **build_lesson_context(config),
        seed=seed,
        uses_decision_function=uses_decision_function,
        metrics_code=metrics_code,
    )


def generate_example_script(metrics_code: str) -> str:
    rows = list(make_example_predictions().itertuples(index=False, name=None))
    return render_script("classifier", example_rows=rows, metrics_code=metrics_code)


def generate_upload_script(predictions: PredictionSet, metrics_code: str) -> str:
    frame = build_predictions_frame(predictions)
    csv = describe_csv("classifier.csv", frame, "actual|score|predicted|weight")
    return render_script("classifier", csv=csv, metrics_code=metrics_code)


def build_predictions_frame(predictions: PredictionSet) -> pd.DataFrame:
    """Return the samples that the metrics count, with 1 for the positive class."""
    columns = {
        "actual": predictions.y_true,
        "score": predictions.y_score,
        "predicted": predictions.y_pred,
        "weight": predictions.weights,
    }
    frame = pd.DataFrame({name: values for name, values in columns.items() if values is not None})
    return frame.astype(dict.fromkeys(frame.select_dtypes(bool), "int8"))
