"""The false negative and false positive rates of dependence detection, on generated tables."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn import datasets

from benchmarks.measurement import Measurement
from honest_tuning.data.preparation.inputs import prepare_inputs
from honest_tuning.data.preparation.target import EncodedTarget
from honest_tuning.errors import AmbiguousInputError

N_SEEDS = 25


def _make_frame(X: np.ndarray, y: np.ndarray, **extra_columns: object) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x").assign(**extra_columns, y=y)


def _make_target(rng: Generator, latent: np.ndarray) -> np.ndarray:
    """Return `latent` binned into two or three classes, or unchanged for regression."""
    quantiles = [[rng.uniform(0.3, 0.7)], [0.3, 0.6], None][rng.integers(3)]
    return latent if quantiles is None else np.digitize(latent, np.quantile(latent, quantiles))


def make_independent_table(rng: Generator) -> pd.DataFrame:
    X = rng.normal(size=(rng.integers(100, 1_000), rng.integers(3, 15)))
    X[:, 1:] += rng.uniform(0, 1) * X[:, :1]
    return _make_frame(X.round(3), _make_target(rng, X[:, 0] + rng.normal(size=len(X))))


def _format_dates(rng: Generator, offsets: np.ndarray) -> pd.Index:
    date_format = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])
    return (pd.Timestamp("2021-03-04") + pd.to_timedelta(offsets, "D")).strftime(str(date_format))


def make_grouped_table(rng: Generator) -> pd.DataFrame:
    n_groups = rng.integers(25, 150)
    groups = np.repeat(np.arange(n_groups), rng.integers(1, rng.integers(4, 12), n_groups))
    X = rng.normal(size=(n_groups, 6))[groups] + rng.normal(
        0, rng.uniform(0.1, 0.9), (len(groups), 6)
    )
    y = _make_target(
        rng, rng.normal(size=n_groups)[groups] + rng.normal(0, rng.uniform(0, 0.5), len(groups))
    )
    name = rng.choice(["patient_id", "Subject", "pacjent", "患者", "code"])
    ids = rng.permutation(n_groups)[groups] * 7 + 100
    frame = _make_frame(
        X, y, **{name: ids if rng.random() < 0.5 else [f"P{value}" for value in ids]}
    )
    return frame.sample(frac=1, random_state=0)


def make_time_series_table(rng: Generator) -> pd.DataFrame:
    n_samples = rng.integers(150, 800)
    X = rng.normal(size=(n_samples, 6)).cumsum(axis=0)
    trend = pd.Series(rng.normal(size=n_samples)).ewm(span=rng.integers(8, 60)).mean().to_numpy()
    frame = _make_frame(X, _make_target(rng, trend))
    if rng.random() < 0.2:
        return frame
    dated = frame.assign(
        **{rng.choice(["date", "Tag", "t0"]): _format_dates(rng, np.arange(n_samples))}
    )
    return dated.sample(frac=1, random_state=0) if rng.random() < 0.5 else dated


def make_oversampled_table(rng: Generator) -> pd.DataFrame:
    frame = make_independent_table(rng).assign(y=lambda table: 1 * (rng.random(len(table)) < 0.15))
    extra = frame[frame["y"] == 1].sample(frac=rng.uniform(0.5, 5), replace=True, random_state=0)
    return pd.concat([frame, extra]).sample(frac=1, random_state=0)


def make_low_cardinality_table(rng: Generator) -> pd.DataFrame:
    latent = rng.normal(size=(rng.integers(200, 3_000), 1))
    X = np.digitize(latent + rng.normal(size=(len(latent), rng.integers(3, 11))), [-1, 0.5])
    return _make_frame(X, 1 * (latent[:, 0] + rng.normal(size=len(X)) > 0))


def make_birth_date_table(rng: Generator) -> pd.DataFrame:
    age = rng.uniform(18, 90, rng.integers(200, 1_000))
    X = rng.normal(size=(len(age), 4)) + (age[:, None] - 50) / 60
    extra_columns = {
        rng.choice(["dob", "Geburtsdatum", "urodzony"]): _format_dates(rng, (-365.25 * age).round())
    }
    extra_columns |= {"age": age.astype(int)} if rng.random() < 0.5 else {}
    return _make_frame(X, _make_target(rng, age / 20 + rng.normal(size=len(age))), **extra_columns)


def make_uninformative_date_table(rng: Generator) -> pd.DataFrame:
    frame = make_independent_table(rng)
    return frame.assign(
        id=range(len(frame)), date=_format_dates(rng, np.sort(rng.integers(0, 400, len(frame))))
    )


def make_sorted_table(rng: Generator) -> pd.DataFrame:
    return make_independent_table(rng).sort_values(rng.choice(["y", "x0"]))


def make_categorical_table(rng: Generator) -> pd.DataFrame:
    frame = make_independent_table(rng)
    city, age = rng.integers(0, rng.integers(15, 50), len(frame)), (45 + 10 * frame["x0"]).round()
    y = _make_target(rng, rng.normal(0, 0.7, 50)[city] + age / 10 + rng.normal(size=len(frame)))
    return frame.assign(city=[f"town {code}" for code in city], age=age, y=np.asarray(y))


def load_sklearn_table(rng: Generator) -> pd.DataFrame:
    loaders = [
        datasets.load_iris,
        datasets.load_wine,
        datasets.load_breast_cancer,
        datasets.load_diabetes,
    ]
    return loaders[rng.integers(4)](as_frame=True).frame.rename(columns={"target": "y"})


TableFactory = Callable[[Generator], pd.DataFrame]
DEPENDENT_TABLES: dict[TableFactory, str] = {
    make_grouped_table: "grouped",
    make_time_series_table: "ordered",
    make_oversampled_table: "grouped",
}
INDEPENDENT_TABLES = (
    make_independent_table,
    make_low_cardinality_table,
    make_birth_date_table,
    make_uninformative_date_table,
    make_sorted_table,
    make_categorical_table,
    load_sklearn_table,
)


def detect_scheme(frame: pd.DataFrame) -> str:
    """Return the split scheme that is detected for `frame`, or "ambiguous"."""
    try:
        dataset = prepare_inputs(
            frame,
            "y",
            lambda y, _positive: EncodedTarget.from_column(
                y, (), "regression" if y.nunique() > 3 else None
            ),
        ).dataset
    except AmbiguousInputError:
        return "ambiguous"
    if dataset.times is not None:
        return "ordered"
    return "shuffled" if dataset.groups is None else "grouped"


def measure_detection_errors(first_seed: int = 1_000) -> Iterator[Measurement]:
    """Yield both error rates. "ambiguous" is an error only for a table of independent rows."""
    for name, expected in (
        ("Misses", DEPENDENT_TABLES),
        ("False alarms", dict.fromkeys(INDEPENDENT_TABLES, "shuffled")),
    ):
        error_counts, n_ambiguous = Counter[str](), 0
        n_seeds = N_SEEDS * (2 if expected is DEPENDENT_TABLES else 1)
        for make_table, expected_scheme in expected.items():
            for seed in range(first_seed, first_seed + n_seeds):
                scheme = detect_scheme(make_table(np.random.default_rng(seed)))
                n_ambiguous += scheme == "ambiguous"
                is_tolerated = scheme == "ambiguous" and expected is DEPENDENT_TABLES
                error_counts[make_table.__name__] += scheme != expected_scheme and not is_tolerated
        n_tables = n_seeds * len(expected)
        detail = f"{n_tables} tables, {n_ambiguous} asked about; wrong: {dict(+error_counts)}"
        yield Measurement(
            f"{name} of the guards", 100 * error_counts.total() / n_tables, "%", 5, None, detail
        )
