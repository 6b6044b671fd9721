"""Synthetic CSV files of any size."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv


def _encode_csv(columns: dict[str, np.ndarray]) -> bytes:
    pa.csv.write_csv(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def make_table_csv(n_samples: int, n_features: int, seed: int = 0) -> bytes:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_features, n_samples)).round(4)
    target = (X[0] + X[1] + rng.normal(size=n_samples) > 0.5).astype(int)
    return _encode_csv({f"x{index}": column for index, column in enumerate(X)} | {"target": target})


def make_predictions_csv(n_samples: int, seed: int = 0) -> bytes:
    rng = np.random.default_rng(seed)
    probability = rng.beta(2, 3, n_samples)
    return _encode_csv(
        {"label": (rng.random(n_samples) < probability).astype(int), "probability": probability}
    )


def make_cv_results_csv(n_candidates: int) -> bytes:
    rng = np.random.default_rng(0)
    fold_scores = {
        f"split{fold}_test_score": rng.normal(0.8, 0.02, n_candidates) for fold in range(5)
    }
    return _encode_csv({"param_C": rng.lognormal(size=n_candidates), **fold_scores})
