"""Detection of dependence between samples, which a shuffled split would turn into data leakage.

Three structures are detected: groups, time order, and duplicate rows.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from scipy.sparse import coo_array, csgraph
from scipy.special import fdtrc

from honest_tuning.data.dataset import MIN_GROUPS, MIN_TIME_STEPS, Indices
from honest_tuning.data.labels import format_values
from honest_tuning.data.names import normalize_column_name
from honest_tuning.data.preparation.encoding import encode_groups, parse_times
from honest_tuning.data.preparation.exclusion import (
    ID_NAME_PATTERN,
    has_scalar_values,
    is_integer_valued,
)
from honest_tuning.errors import AmbiguousInputError, Argument, InputError
from honest_tuning.i18n import Message

ROW_ORDER = "rows"
"""The value of `time` that selects the row order instead of a column."""
UPSTREAM_LEAKAGE_NOTE = Message(
    "No tool can see what happened before the table got here. If columns were selected, encoded "
    "or scaled with the help of all rows, or new rows were synthesised, every score is too good."
)
_MAX_TESTED_COLUMNS = 30
_MAX_SMALL_GROUP_SIZE = 30
_SUBJECT_NAME = re.compile(
    r"(patient|subject|participant|person|proband|user|customer|client|kunde|household|animal"
    r"|speaker|writer|device)( (name|code|no|nr|number))?"
)
_DATE_NAME = re.compile(r".*\b(date|datum|fecha|timestamp|datetime|日期)\b.*")
_TIME_NAME = re.compile(r"(t|time|step|day|week|month|year|period|zeit|tag|jahr|时间)( \w+)?")
_BIRTH_NAME = re.compile(
    r".*(birth|born|\bdob\b|geb(urt|oren)|naissance|nacimiento|nascita|出生).*"
)


class SplitOptions(NamedTuple):
    """The caller's `groups`, `time` and `independent`. Messages quote the `name` of a series."""

    groups: pd.Series | None = None
    time: pd.Series | None = None
    independent: bool = False

    @property
    def has_constraint(self) -> bool:
        return self.groups is not None or self.time is not None


@dataclass(frozen=True, eq=False)
class Dependence:
    """The groups or the time order that splits must respect, and the reason for them."""

    reason: Message
    groups: Indices | None = None
    times: Indices | None = None
    """The dense rank of each sample's time."""
    column_name: str | None = None
    """The column that defines `groups` or `times`. It is excluded from the features."""
    group_column: pd.Series | None = None

    def get_group_labels(self, indices: Indices) -> Any:
        """Return the original labels at `indices` if they sort like `groups`, else `None`."""
        if self.groups is None or self.group_column is None or self.group_column.hasnans:
            return None
        labels = self.group_column.to_numpy()[indices]
        try:
            ranks = _rank_densely(labels)
        except TypeError:  # Labels of mixed types have no order.
            return None
        return labels if np.array_equal(ranks, _rank_densely(self.groups[indices])) else None

    def get_groups(self, indices: Indices) -> Indices | None:
        return None if self.groups is None else self.groups[indices]

    def get_times(self, indices: Indices) -> Indices | None:
        return None if self.times is None else _rank_densely(self.times[indices])


def _rank_densely(values: NDArray[Any]) -> Indices:
    return np.unique(values, return_inverse=True)[1]


def find_dependence(
    table: pd.DataFrame | pd.Series,
    y: NDArray[Any],
    feature_names: Collection[str],
    options: SplitOptions,
) -> Dependence:
    """Return the dependence that `options` specify, or else the one detected in `table`.

    `table` has every column except the target, including those not in `feature_names`. For
    non-tabular data it is a series with one key per sample.
    """
    given = [
        name
        for name, value in options._asdict().items()
        if value is not None and value is not False
    ]
    if len(given) > 1:
        raise InputError(
            "Give only one of groups, time and independent; got {arguments}.",
            arguments=", ".join(given),
        )
    if options.independent:
        return Dependence(Message("You said that the rows are independent."))
    if options.time is not None:
        return _make_time_dependence(options.time, Message("you said so"))
    duplicate_groups = _find_duplicate_groups(
        table.to_frame() if table.ndim == 1 else table[list(feature_names)], y
    )
    if options.groups is not None:
        if encode_groups(options.groups).max() + 1 == len(y):
            raise InputError(
                "No value of “{column}” repeats, so it puts no rows into one group. Set {groups} "
                "to the column that identifies the subject, or state with {independent} that the "
                "rows are independent.",
                column=options.groups.name,
                groups=Argument("groups", option="--group", control=Message("Group column")),
                independent=Argument("independent=True", control=Message("Time column")),
            )
        return _make_group_dependence(options.groups, duplicate_groups, Message("you said so"))
    if table.ndim == 1:
        table, feature_names = table.to_frame()[[]], ()
    return _detect_dependence(_add_index_columns(table), y, feature_names, duplicate_groups)


def _detect_dependence(
    table: pd.DataFrame,
    y: NDArray[Any],
    feature_names: Collection[str],
    duplicate_groups: Indices | None,
) -> Dependence:
    # With duplicates included, every column would resemble a group ID.
    unique_indices = np.arange(len(y))
    if duplicate_groups is not None:
        unique_indices = np.sort(np.unique(duplicate_groups, return_index=True)[1])
    detector = _DependenceDetector(table.iloc[unique_indices], y[unique_indices], feature_names)
    group_name = detector.find_group_column()
    groups = None if group_name is None else encode_groups(detector.table[group_name])
    time_name = detector.find_time_column(groups)
    if group_name is not None and time_name is not None:
        cause = Message(
            "Rows share a “{column}”, and also depend on their order in time, so it matters "
            "whether the model is for new groups or for later times",
            column=group_name,
        )
        raise _make_ambiguity_error(cause, [group_name, time_name])
    if group_name is not None:
        cause = Message("it repeats, like the ID of one group")
        return _make_group_dependence(table[group_name], duplicate_groups, cause)
    if time_name is not None:
        time = table.get(time_name, pd.Series(np.arange(len(y)), name=ROW_ORDER))
        cause = Message("neighbouring rows have similar targets and similar columns")
        return _make_time_dependence(time, cause)
    if duplicate_groups is not None:
        reason = Message(
            "{count:n} rows are duplicates of others, as from oversampling, so each stays on one "
            "side with its original. Duplicates still count in the scores: oversample inside the "
            "pipeline.",
            count=len(y) - len(unique_indices),
        )
        return Dependence(reason, duplicate_groups)
    return Dependence(
        Message(
            "No repeating ID, order in time or duplicate rows were found. If rows belong together "
            "by something that the data does not hold, add it as the group."
        )
    )


def _add_index_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index levels as columns, since an index often holds IDs or dates."""
    levels = {}
    for level, name in enumerate(table.index.names):
        values = table.index.get_level_values(level)
        values = values.to_timestamp() if isinstance(values, pd.PeriodIndex) else values
        if name not in table and (values.has_duplicates or not types.is_integer_dtype(values)):
            levels[f"row labels {level + 1}" if name is None else str(name)] = values
    return table.assign(**levels).reset_index(drop=True)


def _make_ambiguity_error(cause: Message, column_names: list[str]) -> AmbiguousInputError:
    return AmbiguousInputError("{cause}.", cause=cause).ask_for(
        "groups", column_names, "time", "independent"
    )


def _make_group_dependence(
    column: pd.Series, duplicate_groups: Indices | None, cause: Message
) -> Dependence:
    """Group the rows by `column`, and merge groups that share a duplicate row."""
    groups = encode_groups(column)
    if duplicate_groups is not None:
        n_nodes = groups.max() + duplicate_groups.max() + 2
        edges = (groups, groups.max() + 1 + duplicate_groups)
        graph = coo_array((np.ones(len(groups)), edges), (n_nodes, n_nodes))
        groups = csgraph.connected_components(graph, directed=False)[1][groups].astype(np.intp)
    reason = Message(
        "Rows with the same “{column}” stay together, because {why}.", column=column.name, why=cause
    )
    return Dependence(reason, groups, column_name=str(column.name), group_column=column)


def _make_time_dependence(column: pd.Series, cause: Message) -> Dependence:
    times = parse_times(column)
    if times is None or np.isnan(times).all():
        raise InputError("“{column}” holds neither dates nor numbers.", column=column.name)
    reason = Message(
        "Models train on the past and are scored on the future, in the order of “{column}”, "
        "because {why}.",
        column=column.name,
        why=cause,
    )
    # A missing time ranks first, so that its row is used only for training.
    ranks = _rank_densely(np.nan_to_num(times, nan=-np.inf))
    return Dependence(reason, times=ranks, column_name=str(column.name))


def _has_enough_repeats(n_repeats: int, n_samples: int) -> bool:
    """Return whether `n_repeats` rows could change a score by one percentage point."""
    return n_repeats >= max(3, n_samples / 100)


def _find_duplicate_groups(features: pd.DataFrame, y: NDArray[Any]) -> Indices | None:
    """Return an index that is equal for duplicate rows, or `None` if chance explains them.

    If rows coincide by chance, many others are near-duplicates that differ in a single column.
    """
    column_hashes = [
        _hash_column(column) for _name, column in features.items() if has_scalar_values(column)
    ]
    row_hashes = sum(column_hashes, _hash_column(pd.Series(y, name="the target")))
    codes, unique_hashes = pd.factorize(row_hashes)
    n_unique = len(unique_hashes)
    if not _has_enough_repeats(n_duplicates := len(y) - n_unique, len(y)):
        return None
    if len(column_hashes) == 1 and not types.is_numeric_dtype(features.iloc[:, 0]):
        # A single text column has no near-duplicates. If its values coincide by chance, they are
        # few, or equal values have different targets.
        n_texts = len(pd.unique(column_hashes[0]))
        return codes if n_texts >= len(y) / 4 and n_unique - n_texts < n_duplicates / 20 else None
    distributions = (np.bincount(pd.factorize(hashes)[0]) / len(y) for hashes in column_hashes)
    collision_rates = np.array([frequencies @ frequencies for frequencies in distributions])
    n_expected = len(y) ** 2 / 2 * collision_rates.prod()
    n_near_duplicates = max(
        (
            n_unique - len(pd.unique(row_hashes - column_hashes[index]))
            for index in np.argsort(collision_rates)[:_MAX_TESTED_COLUMNS]
        ),
        default=0,
    )
    return codes if max(n_expected, n_near_duplicates) < n_duplicates / 3 else None


def _hash_column(column: pd.Series) -> NDArray[np.uint64]:
    """Return a hash per value, salted by column name so that the sum over columns hashes a row."""
    codes = pd.factorize(column)[0].astype(np.uint64)
    salt = pd.util.hash_array(np.array([str(column.name)], dtype=object))
    hashes: NDArray[np.uint64] = pd.util.hash_array(codes + salt)
    return hashes


class _CorrelationSummary(NamedTuple):
    """The correlation between related samples, in the target and in a typical feature."""

    target: float
    features: float
    is_significant: bool


class _DependenceDetector:
    """Tests the columns of a table without duplicates as group IDs and as time axes."""

    def __init__(
        self, table: pd.DataFrame, y: NDArray[Any], feature_names: Collection[str]
    ) -> None:
        self.table, self.feature_names = table, feature_names
        is_classification = types.is_integer_dtype(y)
        self.target = _standardize_column(
            pd.Series(y == np.bincount(y).argmax() if is_classification else y)
        )
        names = [name for name in feature_names if has_scalar_values(table[name])]
        names = sorted(names)[:: len(names) // _MAX_TESTED_COLUMNS + 1]
        features = pd.DataFrame(
            {name: _standardize_column(table[name]) for name in names}, range(len(y))
        )
        # Regress out the target; otherwise samples of the same class would appear correlated.
        if is_classification:
            features -= features.groupby(y).transform("mean")
        else:
            features -= np.outer(self.target, self.target @ features / len(y))
        self.residuals = (features / features.std(ddof=0)).loc[:, features.std() > 1e-9]

    def find_group_column(self) -> str | None:
        """Return the name of the group ID column, if any, or raise `AmbiguousInputError`."""
        priorities, correlated_ids, ambiguous = {}, [], []
        for name, column in self.table.items():
            has_id_name = any(
                pattern.fullmatch(normalize_column_name(name))
                for pattern in (ID_NAME_PATTERN, _SUBJECT_NAME)
            )
            if not _is_group_candidate(column, has_id_name):
                continue
            groups = encode_groups(column)
            n_groups = groups.max() + 1
            correlation = self._compute_intraclass_correlation(groups, name)
            has_small_groups = len(groups) <= _MAX_SMALL_GROUP_SIZE * n_groups
            min_correlation = 0.2 if has_small_groups or has_id_name else 0.5
            is_correlated = correlation.is_significant and correlation.target >= min_correlation
            is_conclusive = is_correlated and (
                has_id_name
                or correlation.features >= 0.3
                or (correlation.target >= 0.7 and has_small_groups)
            )
            if n_groups < MIN_GROUPS:
                if is_correlated and correlation.features >= 0.3:
                    ambiguous.append(name)
            elif is_conclusive or (has_id_name and has_small_groups):
                priorities[name] = has_id_name, correlation.target + correlation.features, n_groups
                if has_id_name and is_correlated:
                    correlated_ids.append(name)
            elif is_correlated and correlation.features >= 0.15:
                ambiguous.append(name)
        if not priorities and not ambiguous:
            return None
        if not priorities:
            cause = Message(
                "Rows that share a value of {columns} resemble one another, so they may be one "
                "group that must not be split",
                columns=format_values(ambiguous),
            )
            raise _make_ambiguity_error(cause, ambiguous)
        best_name = max(priorities, key=priorities.__getitem__)
        for name in correlated_ids:
            if name != best_name and _are_crossed(self.table[[best_name, name]]):
                cause = Message(
                    "Both {columns} tie rows together, and across one another",
                    columns=format_values([best_name, name]),
                )
                raise _make_ambiguity_error(cause, [best_name, name])
        return str(best_name)

    def _compute_intraclass_correlation(self, groups: Indices, name: str) -> _CorrelationSummary:
        """Return the correlation within `groups`, ignoring the feature `name` that defines them.

        The between-group variance is estimated from groups that are adjacent in value, so that a
        column with a smooth effect, such as an age, is not taken for an ID.
        """
        values = self.residuals.drop(columns=name, errors="ignore").assign(**{"": self.target})
        sizes, means = np.bincount(groups), values.groupby(groups).mean().to_numpy()
        within_dof = len(groups) - len(sizes)
        within = ((values.to_numpy() - means[groups]) ** 2).sum(axis=0) / within_dof + 1e-12
        squared_steps = np.diff(means, axis=0) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])[:, None]
        between = squared_steps.mean(axis=0)
        group_size = (len(groups) - sizes @ sizes / len(groups)) / (len(sizes) - 1)
        *features, target = (between - within) / (between + (group_size - 1) * within)
        p_value = fdtrc(2 / 3 * (len(sizes) - 1), within_dof, between[-1] / within[-1])
        return _CorrelationSummary(
            float(target), float(np.mean(features or [0])), bool(p_value < 1e-3)
        )

    def find_time_column(self, groups: Indices | None) -> str | None:
        """Return the name of the time column, `ROW_ORDER` or `None`; raise if it is ambiguous."""
        candidates = {
            name: times
            for name, column in self.table.items()
            if not _BIRTH_NAME.fullmatch(normalize_column_name(name))
            and _is_time_like(column)
            and (times := parse_times(column)) is not None
            and len(np.unique(times)) >= MIN_TIME_STEPS
            and not self._is_birth_date(name, times)
        }
        priorities, ambiguous = {}, []
        for name, times in candidates.items():
            correlation = self._compute_autocorrelation(times, groups, name)
            is_numeric = types.is_numeric_dtype(self.table[name])
            is_date = not is_numeric or _DATE_NAME.fullmatch(normalize_column_name(name))
            if not correlation.is_significant:
                continue
            spans_decades = not is_numeric and np.nanmax(times) > 30 * 365
            if correlation.features >= 0.5 or (is_date and not spans_decades):
                priorities[name] = correlation.target
            elif correlation.features >= 0.25 or (is_date and correlation.target >= 0.3):
                ambiguous.append(name)
        if not priorities and groups is None and not self._is_sorted_by_measurement():
            positions = np.arange(len(self.target), dtype=float)
            correlation = self._compute_autocorrelation(positions, None, ROW_ORDER)
            if correlation.is_significant and correlation.features >= 0.7:
                return ROW_ORDER
            if correlation.is_significant and correlation.features >= 0.4:
                ambiguous.append(ROW_ORDER)
        if ambiguous and not priorities:
            cause = Message(
                "Neighbours in the order of “{column}” resemble one another, so it may be an order "
                "in time, in which the future must not train",
                column=ambiguous[0],
            )
            raise _make_ambiguity_error(cause, ambiguous)
        return max(priorities, key=priorities.__getitem__, default=None)

    def _is_birth_date(self, name: str, days: NDArray[np.float64]) -> bool:
        """Return whether another column, an age, decreases by one per year of `days`."""
        numbers = self.table.drop(columns=name).select_dtypes("number").iloc[:5_000, :200]
        years = days[:5_000] / 365.25
        deviations = numbers.astype(float).add(years, axis=0).std()
        return bool((deviations < min(1, np.nanstd(years) / 4)).any())

    def _is_sorted_by_measurement(self) -> bool:
        """Return whether a feature or the target is sorted, which also correlates adjacent rows."""
        columns = [*(self.table[name] for name in self.feature_names), pd.Series(self.target)]
        return any(
            types.is_numeric_dtype(column)
            and (column.is_monotonic_increasing or column.is_monotonic_decreasing)
            and column.nunique() > 10
            for column in columns
        )

    def _compute_autocorrelation(
        self, times: NDArray[np.float64], groups: Indices | None, name: str
    ) -> _CorrelationSummary:
        """Return the correlation at lags 1 to 5 in `times`, over pairs from different `groups`."""
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(times)))
        order = shuffled[np.argsort(times[shuffled], stable=True)][:20_000]
        earlier = np.concatenate([order[:-lag] for lag in range(1, 6)])
        later = np.concatenate([order[lag:] for lag in range(1, 6)])
        units = np.arange(len(times)) if groups is None else groups
        is_between_groups = units[earlier] != units[later]
        earlier, later = earlier[is_between_groups], later[is_between_groups]
        if not len(earlier):
            return _CorrelationSummary(0, 0, False)
        residuals = self.residuals.drop(columns=name, errors="ignore").to_numpy()
        correlations = np.sort((residuals[earlier] * residuals[later]).mean(axis=0))
        median = float(correlations[len(correlations) // 2]) if len(correlations) else 0
        target = float(np.mean(self.target[earlier] * self.target[later]))
        n_pairs = len(np.unique(units[earlier] * len(times) + units[later]))
        is_significant = target >= 0.05 and target * n_pairs**0.5 >= (3.5 if groups is None else 5)
        return _CorrelationSummary(target, median, is_significant)


def _is_group_candidate(column: pd.Series, has_id_name: bool) -> bool:
    if not has_scalar_values(column) or types.is_bool_dtype(column):
        return False
    if types.is_numeric_dtype(column) and not is_integer_valued(column.dropna()):
        return False
    n_unique = column.nunique()
    n_repeats = column.count() - n_unique
    if n_unique < (3 if has_id_name else 15) or not _has_enough_repeats(n_repeats, len(column)):
        return False
    return has_id_name or (n_unique <= 0.8 * len(column) and not _is_time_like(column))


def _are_crossed(id_columns: pd.DataFrame) -> bool:
    """Return whether neither of two ID columns is nested in the other, with a 10% tolerance."""
    return bool(len(id_columns.drop_duplicates()) > 1.1 * id_columns.nunique().max())


def _is_time_like(column: pd.Series) -> bool:
    if types.is_numeric_dtype(column):
        return any(
            pattern.fullmatch(normalize_column_name(column.name))
            for pattern in (_DATE_NAME, _TIME_NAME)
        )
    return parse_times(column.dropna().head(200)) is not None


def _standardize_column(column: pd.Series) -> NDArray[np.float64]:
    """Return winsorized z-scores. A categorical `column` becomes an indicator of its mode."""
    if not types.is_numeric_dtype(column):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        column = pd.Series(codes == np.bincount(codes).argmax())
    values = column.to_numpy(float, na_value=np.nan)
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.zeros(len(values))
    low, median, high = np.quantile(values[is_finite], [0.001, 0.5, 0.999])
    values = np.where(is_finite, values.clip(low, high), median)
    z_scores: NDArray[np.float64] = (values - values.mean()) / (values.std() or 1)
    return z_scores
