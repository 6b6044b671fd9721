"""Generated tables with IDs, missing values, leakage, groups and time order."""

import numpy as np
import pandas as pd

FEATURE_NAMES = ["age", "dose", "ward", "smoker"]


def make_patients_table(n_samples=120, seed=0):
    """Return a table with `FEATURE_NAMES`, four columns to exclude, and the target `outcome`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "row": np.arange(1, n_samples + 1),
            "PatientId": rng.integers(100, 140, n_samples),
            "age": rng.integers(20, 90, n_samples),
            "dose": np.where(
                rng.random(n_samples) < 0.1, np.nan, rng.normal(5, 2, n_samples).round(3)
            ),
            "ward": rng.choice(["east", "north", "south", None], n_samples, p=[0.4, 0.3, 0.2, 0.1]),
            "smoker": rng.choice(["no", "yes"], n_samples),
            "remark": [f"seen on day {day}" for day in rng.permutation(n_samples)],
        }
    )
    frame.loc[3, "ward"] = "annex"  # A category that is unseen in training when this row is tested.
    is_ill = frame["age"] / 20 + (frame["smoker"] == "yes") + rng.normal(size=n_samples) > 3.6
    return frame.assign(billed=np.where(is_ill, 250, 0), outcome=np.where(is_ill, "ill", "well"))


def to_csv_bytes(frame, **options):
    return frame.to_csv(index=False, na_rep="?", **options).encode()


def make_visits_table():
    """Return 40 groups of five rows, with a target that is unrelated to the features."""
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(40), 5)
    X = rng.normal(size=(40, 8))[groups] + rng.normal(0, 0.3, (200, 8))
    return pd.DataFrame(X).add_prefix("x").assign(patient=groups, y=groups % 2)


def make_daily_table():
    """Return 300 daily rows of random walks, with an autocorrelated binary target."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(300, 8)).cumsum(axis=0)).add_prefix("x")
    dates = pd.date_range("2024-01-01", periods=300).strftime("%d.%m.%Y")
    return frame.assign(date=dates, y=(rng.random(300) < 0.08).cumsum() % 2)
