"""Infer the positive class, the class of the score, and the class of each predicted label.

The true labels never determine the direction of a score.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from honest_tuning.data.labels import (
    BinaryClasses,
    Label,
    LabelKey,
    format_values,
    get_label_polarity,
    make_positive_class_error,
    normalize_label,
)
from honest_tuning.data.names import normalize_column_name
from honest_tuning.errors import AmbiguousInputError, Argument, InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.conversion import has_spark_format
from honest_tuning.metrics.evidence import (
    PREDICTED_CLASS,
    ClassMatch,
    NamePattern,
    ReportColumns,
    ReportOptions,
    TableProfile,
    find_class_in_name,
)

_CLASS_INDICES = {0.0, 1.0}
_CONFIDENCE = ""
"""Sentinel class of a score that is the confidence in the prediction. No label key is empty."""

ClassOrder = tuple[LabelKey, LabelKey]
InvertedRows = Literal["none", "all", "predicted_negative"]


@dataclass(frozen=True)
class LabelMapping:
    """How to convert a table's columns to labels and scores for the positive class."""

    columns: ReportColumns
    classes: BinaryClasses
    positive_predictions: frozenset[LabelKey]
    """The predicted labels that map to the positive class."""
    element_index: int
    """The index of the positive class in a probability vector."""
    inverted_rows: InvertedRows
    """The rows whose score is for the negative class, and becomes `inversion_offset` − score."""
    inversion_offset: float
    score_for: Label | None
    notes: tuple[Message, ...]


def infer_label_mapping(
    table: TableProfile, columns: ReportColumns, options: ReportOptions
) -> LabelMapping:
    return _LabelMappingBuilder(table, columns, options).build_mapping()


class _LabelMappingBuilder:
    """`prediction_map` maps the key of each predicted label to the key of a true class."""

    def __init__(self, table: TableProfile, columns: ReportColumns, options: ReportOptions) -> None:
        assert columns.label is not None
        self.table, self.options, self.columns = table, options, columns
        self.label = columns.label
        self.score, self.predicted = columns.score or "", columns.predicted or ""
        self.has_scores = columns.score is not None
        self.is_vector = bool(self.score) and table.is_vector(self.score)
        self.notes: list[Message] = []
        self.predicted_labels = table.get_labels(self.predicted).labels if self.predicted else {}
        self.association = (
            table.get_association(self.score, columns.predicted) if self.score else None
        )

        spellings = table.get_labels(self.label).unique_values
        self.classes = BinaryClasses.from_values(self.label, spellings, options.positive)
        # If the true labels have only one class, the predicted labels may supply the other.
        if len(self.classes.labels) == 1 and len(self.classes.labels | self.predicted_labels) == 2:
            spellings = [*spellings, *self.predicted_labels.values()]
            self.classes = BinaryClasses.from_values(self.label, spellings, options.positive)

    def build_mapping(self) -> LabelMapping:
        if not self.has_scores and self.options.by_threshold:
            raise InputError(
                "A threshold needs scores, and there are only predicted labels. Specify the "
                "scores with {score}, or omit {threshold}.",
                score=Argument("y_score", option="--score", control=Message("Score")),
                threshold=Argument("threshold", control=Message("Threshold")),
            )
        score_class = self._get_specified_score_class()
        class_order = self._infer_class_order(score_class)
        prediction_map = self._map_predictions(class_order)
        if self.has_scores and score_class is None:
            if self.is_vector:
                score_class = self._infer_vector_class(class_order, prediction_map)
            else:
                score_class = self._infer_scalar_class(prediction_map)
        if score_class == _CONFIDENCE and not prediction_map:
            raise AmbiguousInputError(
                "A confidence in the predicted class needs the column of predicted labels."
            ).ask_for("predicted", self.table.column_names)

        positive = self.classes.positive_key
        if positive is None and score_class and (prediction_map or not self.is_vector):
            positive = score_class
        if positive is None:
            raise make_positive_class_error(self.classes.labels.values())
        score_class = positive if score_class is None else score_class
        is_for_negative = score_class not in (positive, _CONFIDENCE)
        inverted_rows: InvertedRows = "all" if is_for_negative and not self.is_vector else "none"
        if score_class == _CONFIDENCE:
            inverted_rows = "predicted_negative"
        score_for = positive if self.is_vector else score_class
        mapping = LabelMapping(
            columns=self.columns if prediction_map else replace(self.columns, predicted=None),
            classes=BinaryClasses(self.classes.labels, positive),
            positive_predictions=frozenset(
                prediction for prediction, key in prediction_map.items() if key == positive
            ),
            element_index=int(not is_for_negative),
            inverted_rows=inverted_rows,
            inversion_offset=float(score_class != positive and self._is_probability()),
            score_for=self._get_label(score_for) if self.score else None,
            notes=(),
        )
        return replace(mapping, notes=(*self.notes, *self._build_notes(mapping, prediction_map)))

    def _get_label(self, key: LabelKey) -> Label:
        return PREDICTED_CLASS if key == _CONFIDENCE else self.classes.labels[key]

    def _is_probability(self, minimum: float = 0) -> bool:
        return self.has_scores and self.table.is_probability(self.score, minimum)

    def _get_specified_score_class(self) -> LabelKey | None:
        score_for = self.options.score_for
        if score_for is None or not self.has_scores:
            return None
        if (key := normalize_label(score_for)) in self.classes.labels:
            return key
        if key == PREDICTED_CLASS and not self.is_vector:
            return _CONFIDENCE
        raise self._make_score_class_error(
            Message("“{value}” is no class that the score could be for", value=score_for)
        )

    def _make_score_class_error(self, cause: Message) -> AmbiguousInputError:
        choices = [*self.classes.labels.values(), *[PREDICTED_CLASS] * (not self.is_vector)]
        return AmbiguousInputError(
            "{cause}, so say which class it belongs to: {options}.",
            cause=cause,
            options=format_values(choices),
        ).ask_for("score_for", choices)

    def _make_small_sample_error(self) -> AmbiguousInputError:
        return self._make_score_class_error(
            Message(
                "“{score}” runs against the predicted labels, in too few rows to be sure",
                score=self.score,
            )
        )

    def _make_possible_confidence_error(self) -> AmbiguousInputError:
        return self._make_score_class_error(
            Message(
                "“{score}” is never below 0.5, like a confidence in the predicted class",
                score=self.score,
            )
        )

    # Class order. Spark's vectors and predictions index the labels by descending frequency.

    def _infer_class_order(self, score_class: LabelKey | None) -> ClassOrder | None:
        """Return the classes with indices 0 and 1, if `score_class` or a column determines them."""
        keys, predicted_keys = self.classes.labels.keys(), self.predicted_labels.keys()
        if self.is_vector and score_class:
            other_class = self.classes.get_other_key(score_class)
            if other_class is not None:
                return other_class, score_class
        uses_indices = self.is_vector or bool(predicted_keys and predicted_keys <= _CLASS_INDICES)
        if not uses_indices or len(keys) < 2:
            return None
        index_columns: dict[ClassOrder, str] = {}
        other_columns: dict[ClassOrder, str] = {}
        for name in self.table.column_names:
            is_index = name in self.table.indexer_labels or NamePattern.LABEL_INDEX.matches(name)
            is_relevant = is_index or self.is_vector or keys != _CLASS_INDICES
            if is_relevant and (class_order := self._read_class_order(name)):
                (index_columns if is_index else other_columns)[class_order] = name
        if len(candidates := index_columns or other_columns) != 1:
            return None
        ((class_order, name),) = candidates.items()
        if class_order == (0, 1):
            return class_order
        if keys == _CLASS_INDICES and not index_columns:
            raise self._make_score_class_error(
                Message(
                    "“{column}” numbers the labels the other way round, and the second number of "
                    "each pair in “{score}” may follow it",
                    column=name,
                    score=self.columns.score,
                )
            )
        self.notes.append(
            Message(
                "“{column}” gave the order of the labels: {labels}.",
                column=name,
                labels=format_values(map(self._get_label, class_order)),
            )
        )
        return class_order

    def _read_class_order(self, name: str) -> ClassOrder | None:
        """Return the class order if the column `name` encodes the true labels as 0 and 1."""
        table = self.table
        if name in self.columns or NamePattern.PREDICTION.matches(name):
            return None
        if not table.get_classes(name) or not table.get_classes(name) <= _CLASS_INDICES:
            return None
        if (observed := table.find_bijection(name, self.label)) is None:
            return None
        # The indexer's metadata also lists classes that occur in no row.
        indexer_keys = map(normalize_label, table.indexer_labels.get(name, ()))
        declared = dict(zip((0.0, 1.0), indexer_keys, strict=False))
        if declared and not observed.items() <= declared.items():
            return None
        first, second = ((declared | observed).get(index) for index in (0.0, 1.0))
        if first is None or second is None or {first, second} != self.classes.labels.keys():
            return None
        return first, second

    def _infer_vector_class(
        self, class_order: ClassOrder | None, prediction_map: dict[LabelKey, LabelKey]
    ) -> LabelKey | None:
        """Return the class of element 1 of the probability vectors."""
        if class_order:
            return class_order[1]
        if (high_score_class := self._get_high_score_class(prediction_map)) is None:
            return self._get_default_order()[1] if len(self.classes.labels) == 2 else None
        assert self.association is not None
        if high_score_class == list(self.classes.labels)[-1] or self.association.is_significant:
            return high_score_class
        raise self._make_small_sample_error()

    def _get_default_order(self) -> ClassOrder:
        """Return scikit-learn's sorted order. Raise if Spark may have used the reverse order."""
        first, second = self.classes.labels
        y_true = self.table.get_labels(self.label)
        is_from_spark = not self.predicted_labels.keys() <= {first, second}
        is_from_spark |= has_spark_format(self.table.get_column(self.score))
        is_first_minority = y_true.get_mask(first).sum() < y_true.get_mask(second).sum()
        if is_from_spark and is_first_minority and (first, second) != (0, 1):
            raise self._make_score_class_error(
                Message(
                    "The second number of each pair in “{score}” is for “{second}” if the labels "
                    "were sorted, but for “{first}” if Spark numbered them by frequency",
                    score=self.score,
                    first=self._get_label(first),
                    second=self._get_label(second),
                )
            )
        return first, second

    # Predicted labels

    def _map_predictions(self, class_order: ClassOrder | None) -> dict[LabelKey, LabelKey]:
        """Return the `prediction_map`, which is empty if the predicted labels are not used."""
        if not self.predicted:
            return {}
        prediction_map = self._get_specified_map() or self._infer_prediction_map(class_order)
        if prediction_map or self.options.by_threshold:
            return prediction_map
        fields = {
            "column": self.predicted,
            "predicted": format_values(self.predicted_labels.values()),
            "labels": format_values(self.classes.labels.values()),
        }
        is_disjoint = self.predicted_labels.keys().isdisjoint(self.classes.labels)
        if self.has_scores and is_disjoint and not self._is_probability(minimum=0.5):
            self.notes.append(
                Message("“{column}” was not used: it holds none of the labels.", **fields)
            )
            return {}
        if len(self.predicted_labels) not in (1, 2):
            raise InputError(
                "The predicted labels in “{column}” ({predicted}) do not match the true labels "
                "({labels}). Correct them, or deselect the column with {argument}.",
                argument=Argument(
                    "predicted=False", option="--no-predicted", control=Message("Predicted label")
                ),
                **fields,
            )
        raise AmbiguousInputError(
            "The predicted labels in “{column}” ({predicted}) do not match the true labels "
            "({labels}), so say which of them stands for the positive class.",
            **fields,
        ).ask_for("predicted_positive", list(self.predicted_labels.values()), "no_predicted")

    def _get_specified_map(self) -> dict[LabelKey, LabelKey]:
        specified = self.options.predicted_positive
        if specified is None or len({normalize_label(specified), *self.predicted_labels}) > 2:
            return {}
        if (positive := self.classes.positive_key) is None:
            raise make_positive_class_error(self.classes.labels.values())
        if (negative := self.classes.get_other_key(positive)) is None:
            negative = "?"
        return {
            key: positive if key == normalize_label(specified) else negative
            for key in self.predicted_labels
        }

    def _infer_prediction_map(self, class_order: ClassOrder | None) -> dict[LabelKey, LabelKey]:
        predictions, labels = self.predicted_labels, self.classes.labels
        if self.options.predicted_positive is not None or len(predictions) > 2:
            return {}
        are_labels = predictions.keys() <= labels.keys()
        if predictions.keys() <= _CLASS_INDICES:
            if self.is_vector and not (class_order or are_labels) and len(labels) == 2:
                class_order = self._get_default_order()
            if class_order and not (are_labels and self._are_predictions_decoded()):
                return {index: class_order[int(index)] for index in predictions}
        if are_labels:
            return {key: key for key in predictions}
        keys_by_polarity = {get_label_polarity(label): key for key, label in labels.items()}
        if predictions.keys().isdisjoint(labels) and keys_by_polarity.keys() == {0, 1}:
            polarities = {key: get_label_polarity(label) for key, label in predictions.items()}
            if len(set(polarities.values()) - {None}) == len(predictions):
                return {key: keys_by_polarity[polarity] for key, polarity in polarities.items()}
        return {}

    def _are_predictions_decoded(self) -> bool:
        """Return whether predictions of 0 and 1 are labels rather than class indices."""
        if self.is_vector and self.association and self.association.high_score_class is not None:
            return self.association.high_score_class == 0
        return NamePattern.RESPONSE.matches(self.predicted)

    # Scalar scores

    def _infer_scalar_class(self, prediction_map: dict[LabelKey, LabelKey]) -> LabelKey | None:
        """Return the class of the score, or None if nothing contradicts the positive class."""
        class_match, positive = self._find_class_in_score_name(), self.classes.positive_key
        if not (class_match and class_match.is_certain) and self._is_confidence(prediction_map):
            return _CONFIDENCE
        high_score_class = self._get_high_score_class(prediction_map)
        is_significant = self.association is not None and self.association.is_significant
        if class_match and class_match.is_certain:
            key = class_match.key
            if is_significant and high_score_class is not None and high_score_class != key:
                raise self._make_score_class_error(
                    Message(
                        "“{score}” is named after “{named}”, but is high where “{predicted}” is "
                        "predicted",
                        score=self.score,
                        named=self._get_label(key),
                        predicted=self._get_label(high_score_class),
                    )
                )
            return key
        if high_score_class is not None:
            if is_significant or positive in (None, high_score_class):
                return high_score_class
            raise self._make_small_sample_error()
        if class_match and positive not in (None, class_match.key):
            raise self._make_score_class_error(
                Message(
                    "The name “{score}” suggests a score for “{named}”, which is not the positive "
                    "class",
                    score=self.score,
                    named=self._get_label(class_match.key),
                )
            )
        self._check_one_sided_scores(prediction_map)
        return None

    def _find_class_in_score_name(self) -> ClassMatch | None:
        table, score, labels = self.table, self.score, self.classes.labels
        unassigned = [name for name in table.column_names if name not in self.columns]
        if any(
            find_class_in_name(name, labels, anywhere=True) and table.are_complementary(score, name)
            for name in unassigned
        ):
            return find_class_in_name(score, labels, self.label, anywhere=True)
        # Numbered probabilities that do not sum to 1 belong to different models, not classes.
        prefix = _get_numbered_prefix(score)
        siblings = [name for name in unassigned if prefix and _get_numbered_prefix(name) == prefix]
        if siblings and all(map(table.is_probability, [score, *siblings])):
            return None
        return find_class_in_name(score, labels, self.label)

    def _get_high_score_class(self, prediction_map: dict[LabelKey, LabelKey]) -> LabelKey | None:
        prediction = self.association.high_score_class if self.association else None
        return None if prediction is None else prediction_map.get(prediction)

    def _is_confidence(self, prediction_map: dict[LabelKey, LabelKey]) -> bool:
        association = self.association
        if not prediction_map or not self._is_probability():
            return False
        is_at_least_half = self._is_probability(minimum=0.5)
        if is_at_least_half and NamePattern.CONFIDENCE.matches(self.score):
            return True
        if association is None or not association.fits_confidence:
            return False
        if association.implies_confidence or not is_at_least_half:
            return association.implies_confidence
        is_increasing = self.classes.positive_key in (
            None,
            self._get_high_score_class(prediction_map),
        )
        if association.is_separable and is_increasing and association.minority_count >= 5:
            return False
        raise self._make_possible_confidence_error()

    def _check_one_sided_scores(self, prediction_map: dict[LabelKey, LabelKey]) -> None:
        """With at most one predicted class, raise if all scores are on the wrong side of 0.5."""
        positive, predicted_classes = self.classes.positive_key, set(prediction_map.values())
        if positive is None or len(predicted_classes) > 1 or not self._is_probability():
            return
        max_score = self.table.get_range(self.score)[1]
        if predicted_classes == {positive} and max_score < 0.5:
            raise self._make_score_class_error(
                Message(
                    "“{score}” is below 0.5 in every row, though every row is predicted positive",
                    score=self.score,
                )
            )
        if predicted_classes == {positive} or not self._is_probability(minimum=0.5):
            return
        y_true = self.table.get_labels(self.label).get_mask(positive)
        is_implausible = len(y_true) >= 8 and y_true.mean() < 0.75 and max_score > 0.5
        if predicted_classes or (is_implausible and self.options.score is None):
            raise self._make_possible_confidence_error()

    def _build_notes(
        self, mapping: LabelMapping, prediction_map: dict[LabelKey, LabelKey]
    ) -> list[Message]:
        fields = {"column": self.score, "positive": mapping.classes.positive_label}
        formula = "1 − " if mapping.inversion_offset else "−"
        notes = []
        if self.is_vector:
            notes.append(
                Message(
                    "The score is element {element:n} of each vector in “{column}”, counting "
                    "from 0, taken as the score for “{positive}”.",
                    element=mapping.element_index,
                    **fields,
                )
            )
        elif mapping.inverted_rows == "all":
            notes.append(
                Message(
                    "“{column}” is the score for “{other}”, so “{positive}” gets {formula}score.",
                    other=mapping.score_for,
                    formula=formula,
                    **fields,
                )
            )
        elif mapping.inverted_rows == "predicted_negative":
            notes.append(
                Message(
                    "“{column}” is the confidence in the predicted class, so “{positive}” gets "
                    "{formula}score in the rows where it is not predicted.",
                    formula=formula,
                    **fields,
                )
            )
        if not self.options.by_threshold:
            notes += [
                Message(
                    "In “{column}”, “{predicted}” stands for “{label}”.",
                    column=self.predicted,
                    predicted=self.predicted_labels[prediction],
                    label=self._get_label(key),
                )
                for prediction, key in prediction_map.items()
                if prediction != key and key in self.classes.labels
            ]
        return notes


def _get_numbered_prefix(name: str) -> str | None:
    """Return the normalized text before a trailing number, such as "prob " for `prob_1`."""
    return match[1] if (match := re.fullmatch(r"(\D*)\d+", normalize_column_name(name))) else None
