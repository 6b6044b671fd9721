"""Normalization of class labels, and inference of the positive class."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import _

Label = bool | int | float | str
LabelKey = float | str

MAX_DISTINCT_LABELS = 50
MAX_LISTED_VALUES = 8
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0, "falsch": 0.0, "wahr": 1.0}
DIGIT_CODE_PATTERN = "0[0-9]+|[0-9]{16,}"
"""Digit strings that collide when parsed as floats: leading zeros, or more than 15 digits."""
_DIGIT_CODE = re.compile(DIGIT_CODE_PATTERN)
_NEGATIVE_POSITIVE_PAIRS: tuple[tuple[Label, Label], ...] = (
    (0, 1),
    (-1, 1),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("-", "+"),
    ("nein", "ja"),
    ("negativ", "positiv"),
    ("否", "是"),
)
_CASE_SENSITIVE_SYMBOL = re.compile(
    r"(?!(?:no|ja|ok)$)(?:[\W\d_]*+[^\W\d_]){1,2}[\W\d_]*|(?:(\w)\1++)++"
)
"""Case-folded labels whose case may be significant: one or two letters, or a genotype (aabb)."""
_ABBREVIATION_PAIRS = ({"n", "y"}, {"j", "n"}, {"f", "t"}, {"f", "m"}, {"m", "w"})
"""Initials of no/yes, false/true and female/male, in English and German."""
_MIN_CASE_VARIANT_FRACTION = 0.1
"""A spelling with a smaller fraction of its label's rows is taken as a typing error."""


def normalize_label(value: object, *, case_sensitive: bool = False) -> LabelKey | None:
    """Return a key that is equal for all spellings of a class, such as 1, 1.0, "1" and True.

    The key of a blank or non-finite `value` is `None`.
    """
    spelling = unicodedata.normalize("NFKC", str(value)).strip()
    text = spelling.casefold()
    if _DIGIT_CODE.fullmatch(text):
        return text
    try:
        number = float(value if isinstance(value, Real) else _BOOLEAN_VALUES.get(text, text))
    except ValueError:
        return (spelling if case_sensitive else text) or None
    return number if math.isfinite(number) else None


def get_label_polarity(label: object) -> int | None:
    """Return 1 if `label` is positive by convention (1, yes), 0 if negative, otherwise `None`."""
    key = normalize_label(label)
    return next((pair.index(key) for pair in _NEGATIVE_POSITIVE_PAIRS if key in pair), None)


def get_unique_labels(
    values: Iterable[object], *, case_sensitive: bool = False
) -> dict[LabelKey, Label]:
    """Return the first spelling of each class by key, ordered like scikit-learn's `classes_`."""
    labels: dict[LabelKey, Label] = {}
    for value in values:
        if (key := normalize_label(value, case_sensitive=case_sensitive)) is not None:
            labels.setdefault(key, _to_python_scalar(value))
    sorted_keys = sorted(
        labels, key=lambda key: (1, str(labels[key])) if isinstance(key, str) else (0, key)
    )
    return {key: labels[key] for key in sorted_keys}


def _to_python_scalar(value: object) -> Label:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value).strip()


def format_values(values: Iterable[object]) -> str:
    """Return `values` quoted and comma-separated, truncated after `MAX_LISTED_VALUES`."""
    names = [_("“{name}”", name=str(value)[:60]) for value in values]
    return ", ".join(names[:MAX_LISTED_VALUES] + ["…"] * (len(names) > MAX_LISTED_VALUES))


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A factorized column of class labels."""

    name: str
    codes: NDArray[Any]
    unique_values: list[Any]
    """The raw value of each code. Code −1 denotes a missing value."""
    case_sensitive: bool = False

    @classmethod
    def from_series(cls, column: pd.Series) -> LabelColumn:
        try:
            codes, unique_values = pd.factorize(column, size_hint=MAX_DISTINCT_LABELS)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                "“{column}” holds lists, and not one label a row.", column=column.name
            ) from error
        if len(unique_values) > MAX_DISTINCT_LABELS:
            raise _make_too_many_classes_error(column.name, unique_values[:MAX_DISTINCT_LABELS])
        return cls(str(column.name), codes, list(unique_values))

    @property
    def labels(self) -> dict[LabelKey, Label]:
        return get_unique_labels(self.unique_values, case_sensitive=self.case_sensitive)

    def get_key(self, value: object) -> LabelKey | None:
        return normalize_label(value, case_sensitive=self.case_sensitive)

    def count_case_variants(self) -> dict[str, Counter[str]]:
        """Return the row count of each spelling, for the labels that occur in several cases."""
        row_counts = np.bincount(self.codes + 1, minlength=len(self.unique_values) + 1)[1:]
        variants: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for spelling, row_count in zip(self.unique_values, row_counts, strict=True):
            if isinstance(key := normalize_label(spelling, case_sensitive=True), str):
                variants[key.casefold()][key] += row_count
        return {key: counts for key, counts in variants.items() if len(counts) > 1}

    def infer_case_sensitivity(self) -> bool:
        """Return whether case distinguishes classes, as in c/C or AA/Aa but not in yes/Yes."""
        keys = get_unique_labels(self.unique_values).keys()
        return not any(keys <= pair for pair in _ABBREVIATION_PAIRS) and any(
            _CASE_SENSITIVE_SYMBOL.fullmatch(key)
            and counts.total() - max(counts.values()) >= _MIN_CASE_VARIANT_FRACTION * counts.total()
            for key, counts in self.count_case_variants().items()
        )

    def get_mask(self, key: LabelKey | None) -> NDArray[np.bool_]:
        """Return a mask of the rows of class `key`, or of the unlabeled rows if `key` is `None`."""
        mask = self.codes == -1 if key is None else np.zeros(len(self.codes), dtype=bool)
        for code, spelling in enumerate(self.unique_values):
            if self.get_key(spelling) == key:
                mask |= self.codes == code
        return mask


def _make_too_many_classes_error(column: object, labels: Iterable[object]) -> InputError:
    return InputError(
        "The report is for two classes, but “{column}” holds more: {labels}.",
        column=column,
        labels=format_values(labels),
    )


@dataclass(frozen=True)
class BinaryClasses:
    """At most two labels by key, and the key of the positive class if it is known."""

    labels: dict[LabelKey, Label]
    positive_key: LabelKey | None

    @classmethod
    def from_values(
        cls, column: str, values: Iterable[object], positive: object = None
    ) -> BinaryClasses:
        """Collect the classes in `values`. If `positive` is `None`, infer it by convention."""
        labels = get_unique_labels(values)
        if not labels:
            raise InputError("“{column}” holds no labels.", column=column)
        if len(labels) > 2:
            raise _make_too_many_classes_error(column, labels.values())
        key = None if positive is None else normalize_label(positive)
        if positive is not None and (key is None or (len(labels) == 2 and key not in labels)):
            raise AmbiguousInputError(
                "The positive class “{positive}” is not one of the labels: {labels}.",
                positive=positive,
                labels=format_values(labels.values()),
            ).ask_for("positive", list(labels.values()))
        if key is not None:
            labels = get_unique_labels([*labels.values(), positive])
        for pair in _NEGATIVE_POSITIVE_PAIRS:
            # If `values` has a single class, the matching pair supplies the other.
            if len(completed := get_unique_labels([*labels.values(), *pair])) == 2:
                return cls(completed, normalize_label(pair[1]) if key is None else key)
        return cls(labels, key)

    @property
    def positive_label(self) -> Label | None:
        return None if self.positive_key is None else self.labels[self.positive_key]

    def get_other_key(self, key: LabelKey | None) -> LabelKey | None:
        return next((other for other in self.labels if other != key), None)


def make_positive_class_error(labels: Iterable[Label]) -> AmbiguousInputError:
    """Return the error for a metric that depends on a positive class that is undetermined."""
    options = list(labels)
    return AmbiguousInputError(
        "The data does not say which class is positive: {labels}.", labels=format_values(options)
    ).ask_for("positive", options)
