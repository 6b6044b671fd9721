"""Matching of column names, and detection of files that do not hold training data."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from honest_tuning.data.labels import MAX_DISTINCT_LABELS, format_values, get_unique_labels
from honest_tuning.errors import AmbiguousInputError, InputError

_MAX_NAME_LENGTH = 200
"""Longer names are truncated before matching, to bound the run time of the patterns."""
FOLD_SCORE_PATTERN = re.compile(r"(?:user_attrs_)?split(\d+)_test_(.+)", re.IGNORECASE)
"""Matches a score column of `cv_results_`, and captures the fold index and the metric name."""

# These patterns match the output of `normalize_column_name`.
TRUTH_PATTERN = (
    r"y ?(true|test|actual|val)|(ground ?)?truth|obs|reference"
    r"|(true|actual|real|observed|gold)s?( ?(label|class|value|y)s?)?"
)
PROBABILITY_PATTERN = r"y?prob(a|as|s|ability|abilities)?|wahrscheinlichkeit|概率"
PREDICTION_PATTERN = r"y?preds?|predict(ed|ions?)?|pre ?label|y ?hat|vorhersage|预测"
_LABEL_PATTERN = rf"labels?|targets?|y|class|klasse|outcome|标签|{TRUTH_PATTERN}"
_OUTPUT_WORD = rf"{PROBABILITY_PATTERN}|{PREDICTION_PATTERN}|logits?|(y ?|model )scores?"
_OUTPUT_PATTERN = rf"(.* )?({_OUTPUT_WORD})( .*)?"
_UNQUALIFIED_OUTPUT_PATTERN = (
    rf"((y|raw|model|scored) )?({_OUTPUT_WORD})( (label|class|score|value|{_OUTPUT_WORD}|\d))*"
)
"""Unlike `rain_probability`, such a name has no subject that would make it a feature."""
_SCORE_PATTERN = r"(scores?|confidence|decision( function| value)?|p( hat)?)( \d)?"
"""Names that model outputs and features have in common."""
_METADATA_PATTERN = (
    r"(.* )?(ids?|index|idx|row|fold|split)|(column|unnamed) \d+|resample|model|sample weight"
)


def normalize_column_name(name: object) -> str:
    """Return `name` as lowercase words: "PassengerId" and "passenger_id" give "passenger id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", str(name)[:_MAX_NAME_LENGTH])
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def reject_search_results(names: Iterable[object]) -> None:
    """Raise `InputError` if the column `names` are those of a search's `cv_results_`."""
    if sum(bool(FOLD_SCORE_PATTERN.fullmatch(str(name))) for name in names) > 1:
        raise InputError(
            "The file holds a search's results, with one row per setting and not per sample. "
            "The audit takes such files."
        )


def require_training_table(frame: pd.DataFrame) -> None:
    """Raise `InputError` if `frame` holds a search's results or a model's predictions."""
    reject_search_results(frame)
    if columns := _find_prediction_columns(frame):
        raise InputError(
            "The file holds a model's predictions, not training data: “{label}” has the true "
            "values and “{output}” the model's output. To score a binary classifier, use the page "
            "“How good is this classifier?” (/classifier), the command “honest-tuning metrics” or "
            "binary_report() in Python. If “{output}” is a feature, rename it.",
            label=columns[0],
            output=columns[1],
        )


def _find_prediction_columns(frame: pd.DataFrame) -> tuple[str, str] | None:
    """Return the names of a label column and of a model's output for it, if `frame` has both."""
    normalized_names = {name: normalize_column_name(name) for name in frame}

    def select_columns(pattern: str) -> list[str]:
        return [name for name, text in normalized_names.items() if re.fullmatch(pattern, text)]

    outputs, scores = select_columns(_OUTPUT_PATTERN), select_columns(_SCORE_PATTERN)
    if not outputs and not scores:
        return None
    unqualified = select_columns(_UNQUALIFIED_OUTPUT_PATTERN)
    probabilities = [name for name in outputs + scores if _is_probability(frame[name])]
    true_value_columns, labels = select_columns(TRUTH_PATTERN), select_columns(_LABEL_PATTERN)
    excluded = {*outputs, *scores, *select_columns(_METADATA_PATTERN)}
    remaining = [name for name in frame if name not in excluded]
    has_features = len(remaining) > 1
    output_classes = {name: _get_classes(frame[name]) for name in unqualified}

    for name in sorted(
        remaining, key=lambda name: (name not in true_value_columns, name not in labels)
    ):
        classes = _get_classes(frame[name])
        if name in true_value_columns and (classes or not has_features):
            evidence = outputs + probabilities + ([] if has_features else scores)
        elif not has_features:
            is_binary = len(classes) == 2
            evidence = unqualified if is_binary or name in labels else []
            evidence = evidence + (probabilities if is_binary and name in labels else [])
        elif name in labels or (probabilities and len(unqualified) > 1):
            # Beside features, only a column of predicted labels is conclusive.
            evidence = [
                output for output in unqualified if classes and output_classes[output] == classes
            ]
        else:
            evidence = []
        if evidence:
            return name, evidence[0]
    return None


def _get_classes(column: pd.Series) -> set[object]:
    """Return the label keys of `column`, or an empty set if it does not hold classes."""
    try:
        values = column.dropna().unique()
    except TypeError, NotImplementedError:  # Nested values are not hashable.
        return set()
    return set(get_unique_labels(values)) if 2 <= len(values) <= MAX_DISTINCT_LABELS else set()


def _is_probability(column: pd.Series) -> bool:
    return pd.api.types.is_float_dtype(column) and bool(column.dropna().between(0, 1).all())


def resolve_column_name(names: Sequence[str], name: str, argument: str) -> str:
    """Return the item of `names` that `name` matches exactly, ignoring case, or by 1-based index.

    Without a unique match, raise `AmbiguousInputError` for `argument`.
    """
    if name in names:
        return name
    matches = [column for column in names if column.strip().casefold() == name.strip().casefold()]
    matches = matches or [column for number, column in enumerate(names, 1) if str(number) == name]
    if len(matches) != 1:
        raise AmbiguousInputError(
            "There is no column “{column}”. The columns are {columns}.",
            column=name,
            columns=format_values(names),
        ).ask_for(argument, names)
    return matches[0]
