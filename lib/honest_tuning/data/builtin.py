"""The data sets that ship with scikit-learn, and simulated data of any size.

`export/templates/scripts/shared/data.py.jinja` has the equivalent code for each `source`.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

from honest_tuning.data.dataset import Dataset
from honest_tuning.i18n import Message


@cache
def load_biopsies() -> Dataset:
    bunch = datasets.load_breast_cancer()
    return Dataset(
        name=Message("Breast biopsies"),
        X=np.ascontiguousarray(bunch.data[:, :10]),
        y=bunch.target,
        positive_index=0,
        class_names=(Message("malignant"), Message("benign")),
        feature_names=tuple(bunch.feature_names[:10].tolist()),
        row_noun=Message("biopsies"),
        description=Message("Is a tumour malignant? Ten measurements of its cell nuclei."),
        credit=Message(
            "Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian, Street and "
            "Street. UCI Machine Learning Repository, CC BY 4.0."
        ),
        source="biopsies",
    )


@cache
def load_diabetes() -> Dataset:
    bunch = datasets.load_diabetes()
    return Dataset(
        name=Message("Diabetes progression"),
        X=bunch.data,
        y=(bunch.target > np.median(bunch.target)).astype(np.intp),
        positive_index=1,
        class_names=(Message("slower"), Message("faster")),
        feature_names=tuple(bunch.feature_names),
        description=Message("Will the disease progress faster than the median? A noisy problem."),
        credit=Message("Data: Efron, Hastie, Johnstone and Tibshirani (2004), via scikit-learn."),
        source="diabetes",
    )


@cache
def load_wine() -> Dataset:
    bunch = datasets.load_wine()
    return Dataset(
        name=Message("Italian wines"),
        X=bunch.data,
        y=(bunch.target == 1).astype(np.intp),
        positive_index=1,
        class_names=(Message("other cultivars"), Message("second cultivar")),
        feature_names=tuple(bunch.feature_names),
        description=Message("Is a wine from the second of three cultivars? A small, easy problem."),
        credit=Message(
            "Data: Wine, by Aeberhard and Forina. UCI Machine Learning Repository, CC BY 4.0."
        ),
        source="wine",
    )


@cache
def load_digits() -> Dataset:
    bunch = datasets.load_digits()
    is_similar = np.isin(bunch.target, [3, 8, 9])
    return Dataset(
        name=Message("Handwritten digits"),
        X=bunch.data[is_similar],
        y=(bunch.target[is_similar] == 8).astype(np.intp),
        positive_index=1,
        class_names=(Message("three or nine"), Message("eight")),
        feature_names=tuple(bunch.feature_names),
        description=Message("Is a digit an 8, or a 3 or 9? 64 pixels, some of them always blank."),
        credit=Message(
            "Data: Optical Recognition of Handwritten Digits, by Alpaydin and Kaynak. "
            "UCI Machine Learning Repository, CC BY 4.0."
        ),
        source="digits",
    )


BUILTIN_LOADERS: dict[str, Callable[[], Dataset]] = {
    "biopsies": load_biopsies,
    "diabetes": load_diabetes,
    "wine": load_wine,
    "digits": load_digits,
}

N_SIMULATED_FEATURES = 10
N_INFORMATIVE_FEATURES = 2


def simulate_samples(
    signal: float, n_samples: int, seed: int | list[int]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return `X` and `y` of two balanced classes with means `signal` standard deviations apart."""
    y = np.arange(n_samples) % 2
    X = np.random.default_rng(seed).normal(size=(n_samples, N_SIMULATED_FEATURES))
    X[:, :N_INFORMATIVE_FEATURES] += signal / np.sqrt(N_INFORMATIVE_FEATURES) * y[:, np.newaxis]
    return X, y


@lru_cache(maxsize=200)
def make_simulated_dataset(signal: float, n_samples: int, seed: int) -> Dataset:
    return Dataset(
        Message("Simulated data"),
        *simulate_samples(signal, n_samples, seed),
        positive_index=1,
        class_names=("0", "1"),
        feature_names=tuple(f"x{index}" for index in range(N_SIMULATED_FEATURES)),
        source="simulated",
    )
