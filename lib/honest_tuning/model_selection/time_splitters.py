"""Cross-validators for samples that are ordered in time.

`groups` holds each sample's time, so the rows may come in any order and may share a time.
Generated scripts contain the source of these classes, which must therefore use only NumPy and
scikit-learn.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator


class ForwardSplit(BaseCrossValidator):  # type: ignore[misc]
    """Test on consecutive periods in the later half of the times, and train on the past.

    `groups` holds each sample's time. At least `gap` samples before each test period are unused.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, gap: int = 0) -> None:
        self.n_splits, self.gap = n_splits, gap

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        times, distinct_times = np.asarray(groups), np.unique(groups)
        if not (test_size := len(distinct_times) // (2 * self.n_splits)):
            raise ValueError(f"n_splits={self.n_splits} needs twice as many distinct times.")
        for period in np.split(distinct_times[-self.n_splits * test_size :], self.n_splits):
            past = np.sort(times[times <= period[0]])
            end = past[max(0, past.searchsorted(period[0]) - self.gap)]
            yield np.flatnonzero(times < end), np.flatnonzero(np.isin(times, period))


class ForwardHoldout(BaseCrossValidator):  # type: ignore[misc]
    """End at a random time in the last 30% of the period, and test on the last 30% before that.

    `groups` holds the rank of each sample's time.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        times = np.asarray(groups)
        end = (times.max() + 1) * (1 - 0.3 * np.random.default_rng(self.random_state).random())
        is_past = times < 0.7 * end
        yield np.flatnonzero(is_past), np.flatnonzero(~is_past & (times < end))


class TimeBlockKFold(BaseCrossValidator):  # type: ignore[misc]
    """Hold out consecutive periods, for cross-fitting that needs a prediction for every sample.

    `groups` holds each sample's time.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5) -> None:
        self.n_splits = n_splits

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        for period in np.array_split(np.unique(groups), self.n_splits):
            is_test = np.isin(groups, period)
            yield np.flatnonzero(~is_test), np.flatnonzero(is_test)
