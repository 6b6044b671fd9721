"""The inputs of column inference: the caller's options, and each column's name and statistics."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd

from honest_tuning.data.labels import (
    Label,
    LabelColumn,
    LabelKey,
    get_label_polarity,
    get_unique_labels,
    normalize_label,
)
from honest_tuning.data.names import (
    PREDICTION_PATTERN,
    PROBABILITY_PATTERN,
    TRUTH_PATTERN,
    normalize_column_name,
)
from honest_tuning.errors import InputError
from honest_tuning.metrics.conversion import (
    is_vector_column,
    is_vector_like,
    parse_scores,
    squeeze_vectors,
)
from honest_tuning.metrics.formulas import Floats

PREDICTED_CLASS = "predicted"
"""The value of `score_for` for a score that is the confidence in the predicted class."""
_MAX_DISTINCT_LABELS = 10
_PROFILE_SAMPLE_SIZE = 1_000
_ASSOCIATION_SAMPLE_SIZE = 5_000
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ReportColumns:
    """The name of the column in each role of a report."""

    label: str | None = None
    score: str | None = None
    predicted: str | None = None
    weights: str | None = None

    def __contains__(self, name: str) -> bool:
        return name in (self.label, self.score, self.predicted, self.weights)


@dataclass(frozen=True)
class ReportOptions:
    """The arguments of `binary_report`. None means "infer"; False means "no such column"."""

    label: str | None = None
    score: str | Literal[False] | None = None
    predicted: str | Literal[False] | None = None
    weights: str | None = None
    positive: object = None
    score_for: object = None
    predicted_positive: object = None
    where: tuple[tuple[str, object], ...] = ()
    pool: bool = False
    by_threshold: bool = False
    """Whether a threshold gives the predictions. Predicted labels then only inform inference."""


# Column names

_PREDICTION_WORD = rf"{PREDICTION_PATTERN}|estimate"
_SCORE_WORD = r"scores?|logits?|decision|margin|risk|raw prediction|confidence|output"
_CLASS_SCORE_WORD = rf"p|{PROBABILITY_PATTERN}|confidence|class"
_MODEL_OUTPUT_WORD = rf"{_PREDICTION_WORD}|{_SCORE_WORD}"
_FILLER_WORD = r"y|model|of|for|is|function|value|hat|scored|positive|pos|\d"
_CLASS_ALIASES = ("0", "no", "false", "neg", "negative"), ("1", "yes", "true", "pos", "positive")


class NamePattern(Enum):
    """Regular expressions for normalized column names: preLabel and pre_label are "pre label"."""

    TRUTH = TRUTH_PATTERN
    """Names such as `y_true`, which occur in tables of predictions but not in training data."""
    LABEL = rf"labels?|targets?|y|标签|{TRUTH_PATTERN}"
    POSSIBLE_LABEL = r"class|klasse|outcome|diagnosis|response|.*\b(label|target)"
    PREDICTION = rf".*\b({_PREDICTION_WORD})\b.*"
    RESPONSE = r"(\w+ )?(response|labels?|class|output|decision|result|answer|guess)"
    """Names that some tools use for predicted labels, and others for true labels."""
    NON_PREDICTION = r"raw prediction|.*\b(id|date|time|timestamp)"
    PROBABILITY = rf".*\b({PROBABILITY_PATTERN})\b.*|p( hat| \d)?"
    SCORE = r"(y ?|model )?scores?( \w+)?|(pred|predicted|prediction) scores?|confidence"
    POSSIBLE_SCORE = rf".*\b({_SCORE_WORD})\b.*"
    UNQUALIFIED_SCORE = rf"(({_CLASS_SCORE_WORD}|{_MODEL_OUTPUT_WORD}|{_FILLER_WORD}) ?){{1,6}}"
    """Unlike `credit_score` or `rain_probability`, such a name cannot be that of a feature."""
    CONFIDENCE = r".*\b(confidence|conf|certainty|max)\b.*"
    LABEL_INDEX = r".*(index|indexed|idx)\b.*"
    WEIGHT = r"((sample|case|instance|survey|row|obs) )?(weights?|wgt|wt|gewicht|权重)|w"
    METADATA = r".*\b(ids?|index|idx|row|fold|resample|split|column \d+|unnamed \d+)\b.*"
    ROW_ID = r"row( ?(index|ids?|number|names?))?|index|idx|id|(column|unnamed) \d"
    ENTITY_ID = r".*\bids?"
    SAVED_INDEX = r"index|idx|(column|unnamed) \d"
    MODEL = r".*\b(model|method|algorithm|classifier|learner|config|setting|param|seed)s?\b.*"
    TIME = r".*\b(visit|time|date|day|week|month|year|period|session|wave)s?\b.*"
    REPEAT = r".*\b(repeat|repetition)s?\b.*"
    RESAMPLE = r".*\b(split|fold|resample|rep|iter|iteration|run)s?\b.*"

    def matches(self, name: str) -> bool:
        return bool(re.fullmatch(self.value, normalize_column_name(name)))


class ClassMatch(NamedTuple):
    """The class that a column name refers to."""

    key: LabelKey
    is_certain: bool
    """True for `prob0`. False for `score0`, where the 0 may also number a model or a fold."""


def find_class_in_name(
    name: str, labels: Mapping[LabelKey, Label], label_column: str = "", *, anywhere: bool = False
) -> ClassMatch | None:
    """Return the class in a `name` such as `yes`, `.pred_yes`, `P (Churn=yes)` or `prob1`.

    With `anywhere`, `name` is known to refer to a class, so any surrounding words are accepted.
    """
    spellings = {_normalize_signed(label): ClassMatch(key, True) for key, label in labels.items()}
    keys_by_polarity = {get_label_polarity(label): key for key, label in labels.items()}
    if keys_by_polarity.keys() == {0, 1}:
        for polarity, aliases in enumerate(_CLASS_ALIASES):
            alias_match = ClassMatch(keys_by_polarity[polarity], False)
            spellings = dict.fromkeys(aliases, alias_match) | spellings
        if not NamePattern.LABEL.matches(label_column):
            spellings.setdefault(
                normalize_column_name(label_column), ClassMatch(keys_by_polarity[1], False)
            )
    elif list(labels)[:1] == [1]:
        # With the labels 1 and 2, the number in `prob1` may be a label or a zero-based index.
        spellings.pop("1", None)

    normalized_name, target = (
        _normalize_signed(name),
        re.escape(normalize_column_name(label_column)),
    )
    connectors = rf"( (of|for|is|{target}))*"
    for spelling in sorted(
        filter(None, spellings), key=lambda text: (not spellings[text].is_certain, -len(text))
    ):
        key, is_certain = spellings[spelling]
        mention = rf"(?P<negation>(not|non|no) )?{re.escape(spelling)}"
        after_score = rf"(.* )?({_CLASS_SCORE_WORD}){connectors} {mention}( \w+)?"
        after_output = rf"(.* )?({_MODEL_OUTPUT_WORD}|{target}){connectors} {mention}"
        leading = rf"({target} )?(class )?{mention}( ({_CLASS_SCORE_WORD}|{_MODEL_OUTPUT_WORD}))*"
        is_integer = spelling.lstrip("-").isdigit()
        for pattern, is_conclusive in (
            (rf"(.* )?{mention}( .*)?" if anywhere else leading, is_certain or anywhere),
            (after_score, is_certain),
            (after_output, is_certain and not is_integer),
        ):
            if match := re.fullmatch(pattern, normalized_name):
                if not match["negation"]:
                    return ClassMatch(key, is_conclusive)
                other_key = next((other for other in labels if other != key), None)
                return None if other_key is None else ClassMatch(other_key, is_conclusive)
    return None


def _normalize_signed(name: object) -> str:
    """Return the normalized `name`, preserving the sign of a class such as −1."""
    return normalize_column_name(re.sub(r"(?<![^\W_])-(?=\d)", "minus ", str(name))).replace(
        "minus ", "-"
    )


# Column contents


@dataclass(frozen=True)
class ScoreAssociation:
    """The association between a numeric column and a column of two predicted classes.

    It gives the direction of a score without the true labels, so an AUC below 0.5 is not flipped.
    """

    high_score_class: LabelKey | None
    """The class that is always or almost always predicted for the higher scores, if any."""
    is_separable: bool
    """Whether one threshold on the scores reproduces the predictions."""
    fits_confidence: bool
    """Whether one would, if each score were the probability of its row's predicted class."""
    minority_count: int
    p_value: float
    """The probability of separation in one direction, or of that fit, under independence."""
    z_score: float
    """The absolute z-score of the Mann-Whitney U statistic."""

    @classmethod
    def from_scores(cls, scores: Floats, predicted: LabelColumn) -> ScoreAssociation | None:
        """Return None unless exactly two classes are predicted for the finite `scores`."""
        if len(keys := list(predicted.labels)) != 2:
            return None
        is_finite = np.isfinite(scores)
        first, second = (scores[predicted.get_mask(key) & is_finite] for key in keys)
        if not (minority_count := min(len(first), len(second))):
            return None
        auc = _estimate_auc(first, second)
        lower, upper, upper_key = (
            (second, first, keys[0]) if auc > 0.5 else (first, second, keys[1])
        )
        lower_max, upper_min = lower.max(), upper.min()
        is_strong = abs(auc - 0.5) >= 0.4
        is_separable = upper_min > lower_max or (upper_min == lower_max and is_strong)
        sizes = [min(len(values), _ASSOCIATION_SAMPLE_SIZE) for values in (first, second)]
        z_score = abs(auc - 0.5) / math.sqrt((sum(sizes) + 1) / (12 * math.prod(sizes)))
        return cls(
            high_score_class=upper_key if is_separable or (is_strong and z_score > 2.5) else None,
            is_separable=bool(is_separable),
            fits_confidence=bool(
                lower.min() + upper_min >= 1 - _ROUNDING_TOLERANCE
                and max(lower_max, upper.max()) <= 1
            ),
            minority_count=minority_count,
            p_value=1 / math.comb(len(first) + len(second), min(minority_count, 20)),
            z_score=z_score,
        )

    @property
    def is_significant(self) -> bool:
        return self.p_value <= 0.05

    @property
    def implies_threshold(self) -> bool:
        return self.is_separable and self.is_significant

    @property
    def implies_confidence(self) -> bool:
        return self.fits_confidence and self.is_significant and not self.is_separable


def _estimate_auc(first: Floats, second: Floats) -> float:
    """Return P(`first` > `second`) + P(`first` = `second`) / 2, from strided subsamples."""
    first, second = (
        np.sort(values[:: len(values) // _ASSOCIATION_SAMPLE_SIZE + 1])
        for values in (first, second)
    )
    doubled_ranks = second.searchsorted(first, "left") + second.searchsorted(first, "right")
    return float(doubled_ranks.mean() / 2 / len(second))


class TableProfile:
    """A DataFrame with cached conversions and statistics of its columns."""

    def __init__(
        self, frame: pd.DataFrame, indexer_labels: Mapping[str, tuple[str, ...]] | None = None
    ) -> None:
        """`indexer_labels` maps each `StringIndexer` output column to its labels in index order."""
        self.frame, self.indexer_labels = frame, indexer_labels or {}
        self.column_names: list[str] = list(frame.columns)
        self._cache: dict[tuple[object, ...], object] = {}

    def _get_cached[Value](self, key: tuple[object, ...], compute: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute()
        return cast("Value", self._cache[key])

    def get_column(self, name: str) -> pd.Series:
        return self._get_cached(("column", name), lambda: squeeze_vectors(self.frame[name]))

    def get_distinct_values(self, name: str) -> list[Any]:
        """Return all distinct values, or a subset that is larger than `_MAX_DISTINCT_LABELS`."""
        return self._get_cached(("values", name), lambda: _sample_values(self.get_column(name)))

    def get_labels(self, name: str) -> LabelColumn:
        return self._get_cached(
            ("labels", name), lambda: LabelColumn.from_series(self.get_column(name))
        )

    def get_scores(self, name: str, element_index: int = 1) -> Floats:
        return self._get_cached(
            ("scores", name, element_index),
            lambda: parse_scores(self.get_column(name), element_index),
        )

    def get_range(self, name: str) -> tuple[float, float]:
        """Return the minimum and the maximum finite score, or NaNs if the column has none."""

        def compute_range() -> tuple[float, float]:
            try:
                scores = self.get_scores(name)
            except InputError:
                return np.nan, np.nan
            if not (is_finite := np.isfinite(scores)).all():
                scores = scores[is_finite]
            return (scores.min(), scores.max()) if len(scores) else (np.nan, np.nan)

        return self._get_cached(("range", name), compute_range)

    def is_probability(self, name: str, minimum: float = 0) -> bool:
        """Return whether the column's finite scores are in [`minimum`, 1]."""
        low, high = self.get_range(name)
        return bool(minimum <= low and high <= 1)

    def are_complementary(self, first: str, second: str) -> bool:
        """Return whether two columns are probabilities that sum to 1, allowing for rounding."""
        if not (self.is_probability(first) and self.is_probability(second)):
            return False
        return not (np.abs(self.get_scores(first) + self.get_scores(second) - 1) > 0.011).any()

    def get_association(self, score: str, predicted: str | None) -> ScoreAssociation | None:
        if predicted is None or np.isnan(self.get_range(score)[0]):
            return None
        return self._get_cached(
            ("association", score, predicted),
            lambda: ScoreAssociation.from_scores(
                self.get_scores(score), self.get_labels(predicted)
            ),
        )

    def get_high_score_class(self, score: str, predicted: str | None) -> LabelKey | None:
        association = self.get_association(score, predicted)
        return association.high_score_class if association else None

    def is_vector(self, name: str) -> bool:
        return is_vector_column(self.get_column(name))

    def is_continuous(self, name: str) -> bool:
        """Return whether the column has vectors or non-integer numbers."""
        return any(map(_is_continuous_value, self.get_distinct_values(name)))

    def get_classes(self, name: str) -> set[LabelKey]:
        """Return the column's label keys, or an empty set if it is not categorical."""
        if len(self.get_distinct_values(name)) > _MAX_DISTINCT_LABELS or self.is_continuous(name):
            return set()
        return set(get_unique_labels(self.get_distinct_values(name)))

    def find_bijection(self, source: str, target: str) -> dict[LabelKey, LabelKey] | None:
        """Return the one-to-one map from the classes of `source` to those of `target`, if any."""
        source_column, target_column = self.get_labels(source), self.get_labels(target)
        pairs = [
            (source_key, target_key)
            for source_key in source_column.labels
            for target_key in target_column.labels
            if (source_column.get_mask(source_key) & target_column.get_mask(target_key)).any()
        ]
        is_bijective = len(pairs) == len(source_column.labels) == len(target_column.labels)
        return dict(pairs) if is_bijective else None


def _sample_values(column: pd.Series) -> list[Any]:
    if is_vector_column(column):
        return list(column.dropna().head(_MAX_DISTINCT_LABELS + 1))
    values = column.iloc[:: len(column) // _PROFILE_SAMPLE_SIZE + 1].dropna().unique()
    # Scan the full column only if the subsample is categorical.
    if len(values) <= _MAX_DISTINCT_LABELS:
        values = column.dropna().unique()
    return list(values[:_PROFILE_SAMPLE_SIZE])


def _is_continuous_value(value: object) -> bool:
    if is_vector_like(value):
        return True
    key = normalize_label(value)
    return isinstance(key, float) and not key.is_integer()
