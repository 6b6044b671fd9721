"""Infer which columns hold the true labels, the scores and the predicted labels."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from honest_tuning.data.labels import (
    MAX_LISTED_VALUES,
    BinaryClasses,
    format_values,
    get_label_polarity,
    make_positive_class_error,
)
from honest_tuning.data.names import (
    normalize_column_name,
    reject_search_results,
    resolve_column_name,
)
from honest_tuning.errors import AmbiguousInputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.evidence import (
    NamePattern,
    ReportColumns,
    ReportOptions,
    ScoreAssociation,
    TableProfile,
    find_class_in_name,
)


def infer_columns(
    table: TableProfile, options: ReportOptions
) -> tuple[ReportColumns, list[Message]]:
    """Return the column for each role, and notes on plausible columns that were not used.

    Raise `AmbiguousInputError` if neither `options` nor `table` determines a column.
    """
    label, score, predicted, weights = (
        resolve_column_name(table.column_names, name, role)
        if (name := getattr(options, role))
        else None
        for role in vars(ReportColumns())
    )
    if label is not None and label in (score, predicted):
        raise AmbiguousInputError(
            "“{column}” cannot be both the true label and the model's output.", column=label
        ).ask_for("label", table.column_names)
    finder = _ColumnFinder(table, options, assigned={label, score, predicted, weights})
    label = finder.assign_column(label or finder.find_label_column())
    classes = BinaryClasses.from_values(label, table.get_distinct_values(label), options.positive)
    if options.predicted is None:
        predicted = finder.find_predicted_by_name(label, score)
    if options.score is None:
        score = finder.find_score_column(label, classes, predicted)
    finder.assign_column(score)
    if options.label is None:
        finder.check_label_is_not_feature(label, score or predicted)
        if score and not predicted:
            finder.check_label_is_not_prediction(label, score)
    if predicted is None and options.predicted is None:
        predicted = finder.find_predicted_by_values(label, classes, score)
    if score is None and predicted is None:
        raise AmbiguousInputError(
            "No column is clearly a model's scores or predicted labels, by its name or contents."
        ).ask_for("score", finder.unassigned, "predicted")
    if weights is None:
        finder.add_unused_weight_notes()
    return ReportColumns(label, score, predicted, weights), finder.notes


def _make_ambiguous_label_error(candidates: list[str]) -> AmbiguousInputError:
    return AmbiguousInputError(
        "Several columns could hold the true labels: {columns}.", columns=format_values(candidates)
    ).ask_for("label", candidates)


class _ColumnFinder:
    """Searches the columns without a role. `label`, `score` and `predicted` are column names."""

    def __init__(
        self, table: TableProfile, options: ReportOptions, assigned: set[str | None]
    ) -> None:
        self.table, self.options = table, options
        self.unassigned = [name for name in table.column_names if name not in assigned]
        self.notes: list[Message] = []

    def assign_column[Name: (str, str | None)](self, name: Name) -> Name:
        self.unassigned = [other for other in self.unassigned if other != name]
        return name

    def _select_by_name(self, *patterns: NamePattern) -> list[str]:
        return [name for pattern in patterns for name in self.unassigned if pattern.matches(name)]

    def _select_prediction_names(self) -> list[str]:
        names = self._select_by_name(NamePattern.PREDICTION)
        excluded = self._select_by_name(NamePattern.NON_PREDICTION, NamePattern.PROBABILITY)
        return [name for name in names if name not in excluded]

    def _select_by_classes(self, label: str) -> list[str]:
        """Return the unassigned columns that have the same classes as `label`."""
        keys = self.table.get_classes(label)
        return [name for name in self.unassigned if keys and self.table.get_classes(name) == keys]

    def _implies_threshold(self, score: str, predicted: str) -> bool:
        association = self.table.get_association(score, predicted)
        return association is not None and association.implies_threshold

    # True labels

    def find_label_column(self) -> str:
        reject_search_results(self.unassigned)
        candidates = self._select_by_name(NamePattern.LABEL) or self._find_label_candidates()
        if len(candidates) > 1:
            raise _make_ambiguous_label_error(candidates)
        if not candidates:
            raise AmbiguousInputError(
                "No column is clearly the true label. The columns are {columns}.",
                columns=format_values(self.unassigned),
            ).ask_for("label", self.unassigned)
        return candidates[0]

    def _find_label_candidates(self) -> list[str]:
        """Return the most plausible label columns of a table without a standard label name."""
        table = self.table
        outputs = self._select_by_name(NamePattern.PREDICTION, NamePattern.PROBABILITY)
        non_outputs = [name for name in self.unassigned if name not in outputs]
        binary = [name for name in non_outputs if len(table.get_classes(name)) == 2]
        # KNIME includes the target's name in that of the output, as in "Prediction (Churn)".
        referenced = [
            name
            for name in binary
            if any(
                f" {normalize_column_name(name)} " in f" {normalize_column_name(output)} "
                for output in outputs
            )
            and not NamePattern.RESPONSE.matches(name)
        ]
        candidates = list(filter(NamePattern.POSSIBLE_LABEL.matches, non_outputs))
        predicted_classes = [table.get_classes(name) for name in self._select_prediction_names()]
        compatible = [name for name in binary if table.get_classes(name) in predicted_classes]
        if candidates and not set(candidates) & set(compatible):
            candidates += compatible
        return referenced or candidates or binary

    def check_label_is_not_feature(self, label: str, output: str | None) -> None:
        """Raise if `output` is associated with another column, but not a `label` like "class"."""
        if output is None or NamePattern.LABEL.matches(label):
            return

        def get_z_score(name: str) -> float:
            association = self.table.get_association(output, name)
            return association.z_score if association else 0

        if get_z_score(label) < 2.5:
            binary = (name for name in self.unassigned if len(self.table.get_classes(name)) == 2)
            if alternatives := [name for name in binary if get_z_score(name) > 3.5]:
                raise _make_ambiguous_label_error([*alternatives, label])

    def check_label_is_not_prediction(self, label: str, score: str) -> None:
        """Raise if `label` may hold predictions, which PyCaret 2 and others name `Label`."""
        if not NamePattern.RESPONSE.matches(label) or NamePattern.TRUTH.matches(label):
            return
        alternatives = self._select_by_classes(label)
        if not alternatives or not self.table.is_probability(score):
            return
        if (
            self._implies_threshold(score, label) and self._matches_default_threshold(score, label)
        ) or self.table.is_probability(score, minimum=0.5):
            raise AmbiguousInputError(
                "“{label}” fits “{score}” as a model's predictions would, so the true labels may "
                "be in {columns} instead.",
                label=label,
                score=score,
                columns=format_values(alternatives),
            ).ask_for("label", [*alternatives, label])

    # Predicted labels

    def find_predicted_by_name(self, label: str, score: str | None) -> str | None:
        table = self.table
        candidates = list(filter(table.get_classes, self._select_prediction_names()))
        self.unassigned = [name for name in self.unassigned if name not in candidates]
        if score is not None:
            candidates = self._exclude_other_models(score, candidates)
        # Spark writes each prediction twice: as a class index, and decoded to a label.
        decoded = [
            name for name in candidates if table.get_classes(name) <= table.get_classes(label)
        ]
        if len(decoded) == 1 and all(table.find_bijection(decoded[0], name) for name in candidates):
            return decoded[0]
        if len(candidates) > 1 and not self.options.by_threshold:
            raise AmbiguousInputError(
                "Several columns could hold the predicted labels: {columns}.",
                columns=format_values(candidates),
            ).ask_for("predicted", candidates, "no_predicted")
        return candidates[0] if len(candidates) == 1 else None

    def _exclude_other_models(self, score: str, candidates: list[str]) -> list[str]:
        """Return the `candidates` derived from `score`, or else those not derived from another."""
        if derived := [name for name in candidates if self._implies_threshold(score, name)]:
            return derived
        remaining = []
        for name in candidates:
            association = self.table.get_association(score, name)
            is_compatible = association is None or association.fits_confidence
            others = [] if is_compatible else filter(self.table.is_continuous, self.unassigned)
            source = next((other for other in others if self._implies_threshold(other, name)), None)
            if source is None:
                remaining.append(name)
                continue
            self.notes.append(
                Message(
                    "“{column}” was not used: it follows “{other}”, not “{score}”.",
                    column=name,
                    other=source,
                    score=score,
                )
            )
        return remaining

    def find_predicted_by_values(
        self, label: str, classes: BinaryClasses, score: str | None
    ) -> str | None:
        """Return a column with `label`'s classes that `score` determines, like mlr3's `response`.

        A binary feature can meet both conditions too, so raise if there is no further evidence.
        """
        has_custom_labels = all(
            get_label_polarity(value) is None for value in classes.labels.values()
        )
        likely, possible = [], []
        for name in self._select_by_classes(label):
            is_index = NamePattern.LABEL_INDEX.matches(name)
            is_response = NamePattern.RESPONSE.matches(name) and not is_index
            association = self.table.get_association(score, name) if score else None
            if association is None or score is None:
                if is_response and NamePattern.TRUTH.matches(label):
                    likely.append(name)
            elif association.is_separable or association.fits_confidence:
                if is_response or (has_custom_labels and association.is_significant):
                    likely.append(name)
                elif self._affects_metrics(score, name, classes):
                    possible.append(name)
        if len(likely) == 1:
            return self.assign_column(likely[0])
        if candidates := likely or possible:
            raise AmbiguousInputError(
                "{columns} could hold the predicted labels, or be among the model's inputs.",
                columns=format_values(candidates),
            ).ask_for("predicted", candidates, "no_predicted")
        return None

    def _affects_metrics(self, score: str, predicted: str, classes: BinaryClasses) -> bool:
        """Return whether using `predicted` as the predicted labels would change a metric."""
        association = self.table.get_association(score, predicted)
        assert association is not None
        if not association.is_separable or self.table.is_probability(score, minimum=0.5):
            return association.is_significant and self.options.score_for is None
        if association.minority_count < 2 or not (
            association.is_significant and self.table.is_probability(score)
        ):
            return False
        high_score_class = association.high_score_class
        if not self._matches_default_threshold(score, predicted):
            return high_score_class == classes.positive_key and not self.options.by_threshold
        # Such predictions matter only if they imply that `score` is for the negative class.
        class_match = find_class_in_name(score, classes.labels, anywhere=True)
        is_class_known = class_match is not None or self.options.score_for is not None
        return classes.positive_key not in (None, high_score_class) and not is_class_known

    def _matches_default_threshold(self, score: str, predicted: str) -> bool:
        high_score_class = self.table.get_high_score_class(score, predicted)
        y_pred = self.table.get_labels(predicted).get_mask(high_score_class)
        return bool((y_pred == (self.table.get_scores(score) > 0.5)).all())

    # Scores

    def find_score_column(
        self, label: str, classes: BinaryClasses, predicted: str | None
    ) -> str | None:
        table = self.table
        class_scores = [
            name
            for name in self.unassigned
            if (class_match := find_class_in_name(name, classes.labels, label))
            and (class_match.is_certain or table.is_probability(name))
            and table.is_continuous(name)
        ] or self._find_complementary_columns(classes)
        preferred = self._select_by_name(NamePattern.PROBABILITY)
        scores = self._select_by_name(NamePattern.SCORE) + self._select_prediction_names()
        # A qualified name such as `rain_probability` may be a feature, so it has no priority.
        if not any(map(NamePattern.UNQUALIFIED_SCORE.matches, preferred)):
            preferred += scores
        preferred = [name for name in self.unassigned if name in preferred or name in class_scores]
        possible = self._select_by_name(NamePattern.POSSIBLE_SCORE)
        tiers = preferred, scores, possible
        unmatched = [
            name
            for name in self.unassigned
            if not any(name in tier for tier in tiers) and table.is_continuous(name)
        ]
        if predicted is not None and len(table.get_classes(predicted)) == 2:
            candidates = self._find_scores_by_association(predicted, tiers, unmatched)
        elif preferred:
            candidates = preferred
        else:
            if possible:
                candidates = possible + list(filter(table.is_probability, unmatched))
            else:
                candidates = [] if predicted else unmatched
            if len(candidates) == 1:
                self._check_score_is_not_feature(label, candidates[0])
        if len(candidates) == 2 and (
            positive_column := self._select_positive_column(candidates, label, classes, predicted)
        ):
            return positive_column
        if len(candidates) > 1:
            raise AmbiguousInputError(
                "Several columns could hold the scores: {columns}.",
                columns=format_values(candidates),
            ).ask_for("score", candidates, *["no_score"] * bool(predicted))
        if not candidates and predicted and possible:
            self.notes.append(
                Message(
                    "Not used as the score, because the predictions do not follow it: {columns}.",
                    columns=format_values(possible),
                )
            )
        return candidates[0] if candidates else None

    def _find_complementary_columns(self, classes: BinaryClasses) -> list[str]:
        """Return columns that name a class and sum to 1 in pairs, like Orange's "Forest (no)"."""
        names = [
            name
            for name in self.unassigned
            if find_class_in_name(name, classes.labels, anywhere=True)
            and self.table.is_continuous(name)
        ]
        pairs = combinations(names[:MAX_LISTED_VALUES], 2)
        return [name for pair in pairs if self.table.are_complementary(*pair) for name in pair]

    def _find_scores_by_association(
        self, predicted: str, tiers: Sequence[list[str]], unmatched: list[str]
    ) -> list[str]:
        """Return the columns that determine `predicted`, which a feature does not.

        `tiers` has the columns with a score's name, by descending priority, and `unmatched` the
        other continuous columns.
        """
        table = self.table

        def select_columns(
            predicate: Callable[[ScoreAssociation, str], bool], names: list[str]
        ) -> list[str]:
            return [
                name
                for name in names
                if (association := table.get_association(name, predicted))
                and predicate(association, name)
            ]

        def is_separable(association: ScoreAssociation, _name: str) -> bool:
            return association.implies_threshold

        def is_correlated(association: ScoreAssociation, name: str) -> bool:
            return association.high_score_class is not None and (
                association.is_separable
                or table.is_probability(name)
                or NamePattern.UNQUALIFIED_SCORE.matches(name)
            )

        def is_confidence(association: ScoreAssociation, _name: str) -> bool:
            return association.implies_confidence

        probabilities = list(filter(table.is_probability, unmatched))
        unqualified = [
            name
            for name in tiers[0] + tiers[1]
            if NamePattern.UNQUALIFIED_SCORE.matches(name) and not table.get_range(name)[1] > 1
        ]
        for candidates in (
            *(select_columns(is_separable, tier) for tier in tiers),
            select_columns(is_correlated, unqualified),
            select_columns(is_confidence, unqualified),
            select_columns(is_separable, probabilities),
            *(select_columns(is_correlated, tier) for tier in tiers),
            unqualified,
            select_columns(is_confidence, self._select_by_name(NamePattern.CONFIDENCE)),
        ):
            if candidates:
                return list(dict.fromkeys(candidates))
        if ambiguous := tiers[0] or select_columns(is_confidence, tiers[2] + probabilities):
            raise AmbiguousInputError(
                "No threshold on {columns} gives the predictions in “{predicted}”, so it may be "
                "one of the model's inputs and not its score.",
                columns=format_values(ambiguous),
                predicted=predicted,
            ).ask_for("score", ambiguous, "no_score")
        return []

    def _check_score_is_not_feature(self, label: str, score: str) -> None:
        """Raise unless `score`'s name and range, or the absence of features, make it a score."""
        table = self.table
        has_features = not NamePattern.TRUTH.matches(label) and any(
            not (NamePattern.METADATA.matches(name) or NamePattern.WEIGHT.matches(name))
            and not np.isnan(table.get_range(name)[0])
            for name in self.unassigned
            if name != score
        )
        low, high = table.get_range(score)
        if NamePattern.POSSIBLE_SCORE.matches(score):
            is_unqualified = NamePattern.UNQUALIFIED_SCORE.matches(score)
            is_score = is_unqualified or table.is_probability(score) or not has_features
        else:
            is_score = (table.is_probability(score) or low < 0 < high) and not has_features
        if not is_score:
            raise AmbiguousInputError(
                "Nothing shows that “{column}” is a model's score and not one of its inputs.",
                column=score,
            ).ask_for("score", self.unassigned, "no_score")

    def _select_positive_column(
        self, pair: list[str], label: str, classes: BinaryClasses, predicted: str | None
    ) -> str | None:
        """Return the positive class's column, or None unless `pair` has one column per class."""
        are_complementary = self.table.are_complementary(*pair)
        class_matches = (
            find_class_in_name(name, classes.labels, label, anywhere=are_complementary)
            for name in pair
        )
        keys = [match.key if match else None for match in class_matches]
        if are_complementary and set(keys) != set(classes.labels):
            keys = [self.table.get_high_score_class(name, predicted) for name in pair]
        if set(keys) != set(classes.labels):
            return None
        if classes.positive_key is None:
            raise make_positive_class_error(classes.labels.values())
        return pair[keys.index(classes.positive_key)]

    def add_unused_weight_notes(self) -> None:
        self.notes += [
            Message(
                "“{column}” was not used, so every row counts once. If it holds the rows' "
                "weights, name it as the weights.",
                column=name,
            )
            for name in self._select_by_name(NamePattern.WEIGHT)
            if self.table.get_range(name)[0] >= 0
        ]
