"""Selection and encoding of the target column, and inference of the task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from honest_tuning.data.files.numbers import MAX_NON_NUMERIC_FRACTION, MISSING_MARKERS, PLACEHOLDERS
from honest_tuning.data.files.table import get_column_roles
from honest_tuning.data.labels import (
    DIGIT_CODE_PATTERN,
    MAX_DISTINCT_LABELS,
    MAX_LISTED_VALUES,
    BinaryClasses,
    Label,
    LabelColumn,
    format_values,
    get_label_polarity,
)
from honest_tuning.data.names import normalize_column_name
from honest_tuning.data.preparation.encoding import convert_numeric_text
from honest_tuning.data.preparation.exclusion import MIN_CONTINUOUS_VALUES, is_integer_valued
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import Message

TASKS = ("classification", "regression")
_COMMON_TARGET_NAMES = {"target", "label", "class", "y", "outcome", "diagnosis", "klasse", "ziel"}
_CLASS_NAME = re.compile(
    r"(.* )?(class|category|type|code|cluster|species|letter|klasse|kategorie|类别)( id| index)?"
)
_QUANTITY_NAME = re.compile(
    r".*\b(age|count|price|cost|rating|score|points|days|weeks|months|years|number of|tenure"
    r"|seniority|duration|alter|anzahl|preis|年龄|数量|价格)\b.*"
)
_SAMPLE_SIZE = 200


def find_target_candidates(frame: pd.DataFrame, *, include_numeric: bool = False) -> list[str]:
    """Return the names of the columns that could be the target, the most likely first.

    These are the columns with 2 to `MAX_DISTINCT_LABELS` values, and with `include_numeric` also
    the numeric columns with more.
    """
    counts = {name: _count_unique(frame[name]) for name in frame}
    numeric = {
        name
        for name in frame
        if include_numeric and counts[name] and _has_numeric_values(frame[name])
    }
    return sorted(
        (
            name
            for name, count in counts.items()
            if count >= 2 and (count <= MAX_DISTINCT_LABELS or name in numeric)
        ),
        key=lambda name: (
            get_column_roles(frame).get(name) != "target",
            normalize_column_name(name) not in _COMMON_TARGET_NAMES,
            name != frame.columns[-1] or (counts[name] > 10 and name not in numeric),
            counts[name] != 2,
        ),
    )


def _count_unique(column: pd.Series) -> int:
    try:
        return int(column.nunique())
    except TypeError, NotImplementedError:  # Nested values are not hashable.
        return 0


def get_target_labels(column: pd.Series) -> list[Label]:
    return list(_parse_labels(column).labels.values())


def _parse_labels(column: pd.Series) -> LabelColumn:
    if _count_unique(column) > MAX_DISTINCT_LABELS:
        raise InputError(
            "“{column}” has over {most:n} different values, so it does not hold classes.",
            column=column.name,
            most=MAX_DISTINCT_LABELS,
        )
    labels = LabelColumn.from_series(column)
    return replace(labels, case_sensitive=labels.infer_case_sensitivity())


def _build_case_notes(labels: LabelColumn) -> tuple[Message, ...]:
    """Return a note on labels that differ only in case, except for yes/no and the like."""
    spellings = [
        spelling
        for key, counts in labels.count_case_variants().items()
        if labels.case_sensitive or get_label_polarity(key) is None
        for spelling in sorted(counts)
    ]
    if not spellings:
        return ()
    fields = {"column": labels.name, "labels": format_values(spellings)}
    if labels.case_sensitive:
        return (
            Message(
                "In “{column}”, labels that differ only in letter case are separate classes: "
                "{labels}. To merge them, spell them identically.",
                **fields,
            ),
        )
    return (
        Message(
            "In “{column}”, labels that differ only in letter case were merged: {labels}. "
            "To separate them, rename them.",
            **fields,
        ),
    )


def _parse_numbers(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return `column` as floats, and the non-numeric values, which became NaN."""
    if pd.api.types.is_numeric_dtype(column):
        return column, column.iloc[:0]
    text = column.astype(str).str.strip()
    text = text.mask(text.isin(MISSING_MARKERS | PLACEHOLDERS))
    is_number = pd.to_numeric(text, errors="coerce").notna()
    # Unlike `to_numeric`, `astype` rounds to the nearest float.
    return text.where(is_number).astype(float), text[~is_number].dropna()


def _is_mostly_numeric(numbers: pd.Series, non_numeric: pd.Series) -> bool:
    value_count = numbers.count() + len(non_numeric)
    return bool(
        len(non_numeric) <= MAX_NON_NUMERIC_FRACTION * value_count
        and non_numeric.nunique() <= MAX_LISTED_VALUES
    )


def _has_numeric_values(column: pd.Series) -> bool:
    """Return whether `column` is numeric, or is text that holds numbers rather than codes."""
    if pd.api.types.is_numeric_dtype(column):
        return not pd.api.types.is_bool_dtype(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    sample = column.dropna().head(_SAMPLE_SIZE).astype(str)
    if 2 * len(_parse_numbers(sample)[1]) > len(sample):
        return False
    if sample.str.fullmatch(DIGIT_CODE_PATTERN).any():
        return False
    numbers, non_numeric = _parse_numbers(column)
    return numbers.nunique() >= MIN_CONTINUOUS_VALUES and _is_mostly_numeric(numbers, non_numeric)


def _resembles_class_codes(numbers: pd.Series) -> bool:
    """Return whether integers look like the output of a label encoder.

    Codes are consecutive from 0 or 1. So are counts, but their histogram is smooth and has a tail,
    whereas the frequencies of adjacent codes are unrelated, or all similar.
    """
    name = normalize_column_name(numbers.name)
    if _CLASS_NAME.fullmatch(name):
        return True
    histogram = numbers[np.isfinite(numbers)].value_counts().sort_index()
    is_consecutive = histogram.index[0] in (0, 1) and histogram.index[-1] <= 1.1 * len(histogram)
    if not is_consecutive or histogram.median() < 2 or _QUANTITY_NAME.fullmatch(name):
        return False
    counts = histogram.to_numpy(float)
    tail_length = len(counts) // 7
    has_tail = min(counts[:tail_length].mean(), counts[-tail_length:].mean()) < 0.4 * counts.mean()
    # The square root of a Poisson count has a standard deviation of 0.5, so noise alone gives the
    # second differences a median magnitude of 0.83. The relative term allows for curvature.
    roots = np.sqrt(counts)
    is_irregular = np.median(np.abs(np.diff(roots, 2))) > 1.5 + 0.1 * np.median(roots)
    return bool(is_irregular or not has_tail)


def _infer_task(column: pd.Series) -> tuple[str, tuple[Message, ...]]:
    """Return the task and any notes on it, or raise `AmbiguousInputError` for `task`."""
    if _count_unique(column) <= 2 or not _has_numeric_values(column):
        return "classification", ()
    numbers = _parse_numbers(column)[0].dropna()
    value_count = numbers.nunique()
    if not is_integer_valued(numbers):
        return "regression", ()
    if value_count <= 10:
        return "classification", ()
    if value_count > 20 and not _resembles_class_codes(numbers):
        return "regression", ()
    if value_count <= MAX_DISTINCT_LABELS:
        raise AmbiguousInputError(
            "The {count:n} integers in “{column}” could be classes or a regression target.",
            count=value_count,
            column=column.name,
        ).ask_for("task", TASKS)
    note = Message(
        "The {count:n} integers in “{column}” were used as a regression target. If they are class "
        "codes, pass your own classifier in Python: named models take at most {limit:n} classes.",
        count=value_count,
        column=column.name,
        limit=MAX_DISTINCT_LABELS,
    )
    return "regression", (note,)


@dataclass(frozen=True, eq=False)
class EncodedTarget:
    """A target column as class indices or floats, without its unlabeled rows."""

    is_labeled: NDArray[np.bool_]
    y: NDArray[Any]
    """The encoded target of the rows where `is_labeled` is true."""
    positive_index: int
    class_names: tuple[str, ...]
    is_positive_ambiguous: bool = False
    classes: tuple[Label, ...] = ()
    """The original label of each class index. Empty if several labels form one class."""
    inference_notes: tuple[Message, ...] = ()
    """The assumptions made in parsing the column."""
    non_numeric_count: int = 0
    """Rows excluded from a regression target for a non-numeric value."""

    @classmethod
    def from_column(
        cls, column: pd.Series, positive: Sequence[object], task: str | None
    ) -> EncodedTarget:
        """Encode `column` for `task`: "classification", "regression", or `None` to infer it."""
        notes: tuple[Message, ...] = ()
        if task is None and not positive:
            task, notes = _infer_task(column)
        if task == "regression":
            return cls._from_numbers(column, notes)
        column = convert_numeric_text(column)
        label_column = _parse_labels(column)
        if positive or len(label_column.labels) <= 2:
            return cls.from_binary_column(column, positive)
        is_labeled = ~label_column.get_mask(None)
        class_masks = [label_column.get_mask(key) for key in label_column.labels]
        return cls(
            is_labeled,
            np.argmax(class_masks, axis=0)[is_labeled],
            0,
            tuple(map(str, label_column.labels.values())),
            classes=tuple(label_column.labels.values()),
            inference_notes=_build_case_notes(label_column),
        )

    @classmethod
    def _from_numbers(cls, column: pd.Series, notes: tuple[Message, ...]) -> EncodedTarget:
        numbers, non_numeric = _parse_numbers(column)
        if len(non_numeric):
            fields = {
                "column": column.name,
                "count": len(non_numeric),
                "values": format_values(non_numeric.unique()[: MAX_LISTED_VALUES + 1]),
            }
            if not _is_mostly_numeric(numbers, non_numeric):
                raise InputError(
                    "Regression needs a numeric target, but {count:n} values of “{column}” are "
                    "not numbers: {values}. Correct or clear them, or choose another target.",
                    **fields,
                )
            notes += (
                Message(
                    "Rows left out because “{column}” is not a number: {count:n} ({values}).",
                    **fields,
                ),
            )
        y = numbers.to_numpy(float, na_value=np.nan)
        is_finite = np.isfinite(y)
        return cls(
            is_finite,
            y[is_finite],
            0,
            (),
            inference_notes=notes,
            non_numeric_count=len(non_numeric),
        )

    @classmethod
    def from_raw_labels(cls, column: pd.Series, task: str) -> EncodedTarget:
        """Encode `column` for a user's estimator, to which each spelling is a separate class."""
        if task == "regression":
            return cls.from_column(column, (), task)
        codes, labels = pd.factorize(column, sort=True)
        return cls(codes >= 0, codes[codes >= 0], int(len(labels) == 2), tuple(map(str, labels)))

    @classmethod
    def from_binary_column(
        cls, column: pd.Series, positive: Sequence[object] = ()
    ) -> EncodedTarget:
        """Encode `column` as two classes, with the labels in `positive` as the positive class.

        If neither `positive` nor a convention determines it, the minority class is the fallback.
        """
        label_column = _parse_labels(column)
        labels = label_column.labels
        class_masks = {key: label_column.get_mask(key) for key in labels}
        positive_keys = [key for key in labels if key in set(map(label_column.get_key, positive))]
        fields = {"column": column.name, "labels": format_values(labels.values())}
        if len(labels) < 2:
            raise InputError("“{column}” needs at least two different values.", **fields)
        if unknown := [value for value in positive if label_column.get_key(value) not in labels]:
            raise InputError(
                "“{column}” has no value {unknown}. Its values are {labels}.",
                unknown=format_values(unknown),
                **fields,
            )
        if len(positive_keys) == len(labels) or (not positive_keys and len(labels) > 2):
            raise AmbiguousInputError(
                "“{column}” has the values {labels}. Some, but not all, must count as positive.",
                **fields,
            ).ask_for("positive", list(labels.values()))
        is_ambiguous = False
        if not positive_keys:
            conventional_key = BinaryClasses.from_values(
                label_column.name, labels.values()
            ).positive_key
            minority_key = min(reversed(class_masks), key=lambda key: class_masks[key].sum())
            is_ambiguous = conventional_key is None
            positive_keys = [minority_key if conventional_key is None else conventional_key]

        # Two labels keep their sorted order, as in scikit-learn; merged ones become 0 and 1.
        negative_keys = [key for key in labels if key not in positive_keys]
        positive_index = list(labels).index(positive_keys[0]) if len(labels) == 2 else 1
        class_keys = (
            (negative_keys, positive_keys) if positive_index else (positive_keys, negative_keys)
        )
        is_labeled = ~label_column.get_mask(None)
        y = np.any([class_masks[key] for key in class_keys[1]], axis=0)[is_labeled].astype(np.intp)
        names = [", ".join(str(labels[key]) for key in keys) for keys in class_keys]
        return cls(
            is_labeled,
            y,
            positive_index,
            (names[0], names[1]),
            is_ambiguous,
            tuple(labels.values()) if len(labels) == 2 else (),
            _build_case_notes(label_column),
        )

    @property
    def notes(self) -> tuple[Message, ...]:
        if count := len(self.is_labeled) - len(self.y) - self.non_numeric_count:
            missing = Message("Rows left out for having no label: {count:n}.", count=count)
            return (*self.inference_notes, missing)
        return self.inference_notes
