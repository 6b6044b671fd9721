"""Small generated data sets, and reference scores from `GridSearchCV`."""

import numpy as np
from scipy.stats import ks_2samp
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    balanced_accuracy_score,
    f1_score,
    roc_auc_score,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from honest_tuning.data.dataset import Dataset


def make_dataset(X, y, positive=1, **options):
    names = tuple(f"x{column}" for column in range(X.shape[1]))
    return Dataset("generated", X.astype(float), y, positive, ("no", "yes"), names, **options)


def make_tied_dataset(seed, n_samples=90, **options):
    """Return discrete features, a constant and a duplicate column, and conflicting labels."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 5), size=(n_samples, 6))
    X[:, 1], X[:, 4] = 7, X[:, 0]
    y = (X[:, 0] + X[:, 2] + rng.normal(0, 1.5, n_samples) > X[:, [0, 2]].sum(1).mean()).astype(int)
    return make_dataset(X, y, **options)


def make_mixed_dataset(seed, n_samples=110, **options):
    """Return features with missing values. Columns 0 and 3 are categorical, with rare levels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 5)) * [1, 1, 100, 1, 0.01]
    X[:, 0], X[:, 3] = rng.integers(0, 3, n_samples), rng.geometric(0.4, n_samples)
    y = (X[:, 1] + (X[:, 0] == 1) + rng.normal(size=n_samples) > 0.7).astype(int)
    X[rng.random(X.shape) < 0.08] = np.nan
    return make_dataset(X, y, categorical_indices=(0, 3), **options)


def _make_scorer(positive, metric_names):
    """Return a multi-metric scorer that caches by predictions, which many candidates share."""
    cache = {}

    def compute_scores(model, X, y):
        y_true, y_pred = y == positive, model.predict(X) == positive
        if hasattr(model, "decision_function"):
            y_score = model.decision_function(X) * (2 * positive - 1)
        else:
            y_score = model.predict_proba(X)[:, positive]
        metrics = {
            "accuracy": lambda: accuracy_score(y_true, y_pred),
            "balanced_accuracy": lambda: balanced_accuracy_score(y_true, y_pred),
            "f1": lambda: f1_score(y_true, y_pred, zero_division=0),
            "roc_auc": lambda: roc_auc_score(y_true, y_score),
            "average_precision": lambda: average_precision_score(y_true, y_score),
            "ks": lambda: ks_2samp(y_score[y_true], y_score[~y_true], method="asymp").statistic,
        }
        if (cache_key := (y_true.tobytes(), y_pred.tobytes(), y_score.tobytes())) not in cache:
            cache[cache_key] = {key: metrics[key]() for key in metric_names}
        return dict(cache[cache_key])

    return compute_scores


def compute_grid_search_scores(data, model_spec, splits, metrics):
    """Return `GridSearchCV`'s scores, with shape (n_metrics, n_candidates, n_splits)."""
    model = model_spec.estimator
    grid = {
        hyperparameter.name: sorted(hyperparameter.values)
        for hyperparameter in model_spec.hyperparameters
    }
    scaler = [StandardScaler()] if model_spec.key != "tree" else []
    if data.categorical_indices:
        preprocessor = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                list(data.categorical_indices),
            ),
            remainder=make_pipeline(SimpleImputer(strategy="median"), *scaler),
        )
    else:
        preprocessor = scaler[0] if scaler else None
    if preprocessor:
        model = Pipeline([("prepare", preprocessor), ("model", model)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    # The benchmarks time accuracy alone, which must use scikit-learn's own scorer.
    scoring = (
        ["accuracy"] if [*metrics] == ["accuracy"] else _make_scorer(data.positive_index, metrics)
    )
    search = GridSearchCV(model, grid, scoring=scoring, cv=splits, refit=False, error_score="raise")
    results = search.fit(data.X, data.y).cv_results_
    return np.array(
        [[results[f"split{index}_test_{key}"] for index in range(len(splits))] for key in metrics]
    ).transpose(0, 2, 1)
