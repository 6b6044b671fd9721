"""Simulated predictions in the export formats of several tools."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score


class SimulatedPredictions:
    """Binary predictions with minority class 1. A negative `class_separation` gives AUC < 0.5."""

    def __init__(self, seed, n_samples=200, class_separation=1.5):
        rng = np.random.default_rng(seed)
        self.y = rng.permutation(np.arange(n_samples) < 0.35 * n_samples).astype(int)
        self.y_score = 1 / (
            1 + np.exp(class_separation * (0.5 - self.y) + rng.normal(size=n_samples))
        )
        self.y_pred = (self.y_score > 0.5).astype(int)
        self.confidence = np.maximum(self.y_score, 1 - self.y_score)
        self.auc, self.accuracy = (
            roc_auc_score(self.y, self.y_score),
            np.mean(self.y == self.y_pred),
        )
        self.frame = pd.DataFrame(
            {"label": self.y, "score": self.y_score, "prediction": self.y_pred}
        )
        self.probability_vectors = [
            f"[{1 - probability},{probability}]" for probability in self.y_score
        ]
        self.credit_score = rng.normal(650 - 60 * self.y_score, 40).round()


def decode_labels(codes, names=("No", "Yes")):
    return np.take(names, codes)


SPARK_LABELS = ("stay", "leave")
"""Labels in Spark's index order, which is by frequency and not alphabetical."""

_COLUMN_BUILDERS: dict[str, Callable[[SimulatedPredictions], object]] = {
    "plain": lambda model: model.frame,
    "pycaret 3": lambda model: {
        "Exited": model.y,
        "prediction_label": model.y_pred,
        "prediction_score": model.confidence,
    },
    "confidence": lambda model: {
        "truth": decode_labels(model.y),
        "pred": decode_labels(model.y_pred),
        "confidence": model.confidence,
    },
    "other class by name": lambda model: {"label": model.y, "prob_0": 1 - model.y_score},
    "other class by predictions": lambda model: {
        "y": model.y,
        "proba": 1 - model.y_score,
        "y_pred": model.y_pred,
    },
    "an input called score": lambda model: {
        "CreditScore": model.credit_score,
        "Exited": model.y,
        "p_exit": model.y_score,
        "Predicted": model.y_pred,
    },
    "an input called probability": lambda model: {
        "label": model.y,
        "rain_probability": model.credit_score / 1e3,
        "score": model.y_score,
        "prediction": model.y_pred,
    },
    "knime": lambda model: {
        "Left": decode_labels(model.y),
        "sex": model.credit_score % 2,
        "P (Left=No)": 1 - model.y_score,
        "P (Left=Yes)": model.y_score,
        "Prediction (Left)": decode_labels(model.y_pred),
    },
    "orange": lambda model: {
        "actual": decode_labels(model.y),
        "Forest (No)": 1 - model.y_score,
        "Forest (Yes)": model.y_score,
    },
    "h2o": lambda model: {
        "target": model.y,
        "predict": model.y_pred,
        "p0": 1 - model.y_score,
        "p1": model.y_score,
    },
    "keras": lambda model: {"y_true": model.y, "y_prob": list(model.y_score[:, None])},
    "predictions in words": lambda model: {
        "label": model.y,
        "score": model.y_score,
        "prediction": decode_labels(model.y_pred),
    },
    "truth in words": lambda model: {
        "label": decode_labels(model.y),
        "score": model.y_score,
        "prediction": model.y_pred,
    },
    "spark with labels": lambda model: {
        "label": decode_labels(model.y, SPARK_LABELS),
        "probability": model.probability_vectors,
        "predictedLabel": decode_labels(model.y_pred, SPARK_LABELS),
    },
    "spark with indices": lambda model: {
        "label": decode_labels(model.y, SPARK_LABELS),
        "idx": model.y * 1.0,
        "probability": model.probability_vectors,
        "prediction": model.y_pred * 1.0,
    },
    "spark with both": lambda model: {
        "label": decode_labels(model.y, SPARK_LABELS),
        "probability": model.probability_vectors,
        "prediction": model.y_pred * 1.0,
        "predictedLabel": decode_labels(model.y_pred, SPARK_LABELS),
    },
    "spark with 1 commoner": lambda model: {
        "label": 1 - model.y,
        "indexedLabel": model.y * 1.0,
        "probability": model.probability_vectors,
        "prediction": model.y_pred * 1.0,
    },
}
EXPORT_FORMATS = {
    name: lambda model, build_columns=build_columns: pd.DataFrame(build_columns(model))
    for name, build_columns in _COLUMN_BUILDERS.items()
}
