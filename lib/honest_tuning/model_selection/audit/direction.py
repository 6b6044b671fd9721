"""Infer whether higher or lower fold scores are better."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from honest_tuning.data.names import normalize_column_name
from honest_tuning.errors import AmbiguousInputError
from honest_tuning.model_selection.audit.cv_results import CVResults

_LOSS_NAME = re.compile(
    r".*(loss|error|\b(r?ms[le]?e|s?m[ae]d?a?p?e|err|brier|deviance|entropy|cost|nll)\b).*"
)
_GAIN_NAME = re.compile(r"(.*\b)?(acc|auc|f ?\d|[rd] ?2|prec|recall|mcc|kappa|gini|jaccard|ap\b).*")
_COMPLEMENT_NAME = re.compile(r".*\b(minus|neg|negative|negated|loss|losses|errors?)\b.*")
"""Next to the name of a gain, these words may reverse it, as in `one_minus_auc`."""
_MIN_RANK_CORRELATION = 0.8
_MIN_TRIALS_FOR_CORRELATION = 5


@dataclass(frozen=True)
class ScoreDirection:
    """Whether the metric is a loss, and the sign with which it is stored."""

    is_loss: bool
    is_negated: bool = False
    """Whether the loss is stored negated, as scikit-learn's scorers return it."""

    @property
    def stored_sign(self) -> int:
        """Return -1 if lower stored scores are better, otherwise 1."""
        return -1 if self.is_loss and not self.is_negated else 1


def is_loss_name(metric_name: str) -> bool:
    name = normalize_column_name(metric_name)
    return bool(_LOSS_NAME.fullmatch(name)) and not _GAIN_NAME.fullmatch(name)


def is_gain_name(metric_name: str) -> bool:
    name = normalize_column_name(metric_name)
    return bool(_GAIN_NAME.fullmatch(name)) and not _COMPLEMENT_NAME.fullmatch(name)


def infer_direction(
    results: CVResults,
    metric_name: str,
    lower_is_better: bool | None,
    *,
    was_maximized: bool,
    objective_signs: Sequence[int],
) -> ScoreDirection:
    """Return the direction of the fold scores, or raise `AmbiguousInputError`.

    `was_maximized` is true for a fitted scikit-learn search, which always maximizes its scorer.
    `objective_signs` has 1 for each objective that an Optuna study maximized and -1 for each that
    it minimized. An objective's direction need not be that of the fold scores.
    """
    scores = results.fold_scores
    is_negative = bool((scores <= 0).all() and scores.any())
    has_neg_prefix = metric_name.lower().startswith("neg_")
    is_negated = has_neg_prefix or (is_negative and is_loss_name(metric_name))
    if lower_is_better is None and objective_signs:
        is_named = is_negated or is_loss_name(metric_name) or is_gain_name(metric_name)
        for index, objective_sign in enumerate(objective_signs):
            # A correlation is weaker evidence than the metric's name; a formula is stronger.
            if slope := match_objective_formula(results, index) or (
                0 if is_named else _correlate_with_objective(results, index)
            ):
                if slope * objective_sign < 0:
                    return ScoreDirection(is_loss=True)
                is_negated = is_negated or (is_negative and objective_sign < 0)
                return ScoreDirection(is_negated, is_negated)
    if results.has_custom_objective and has_neg_prefix and is_gain_name(metric_name[4:]):
        return ScoreDirection(is_loss=True)
    if is_negated:
        return ScoreDirection(is_loss=True, is_negated=True)
    if lower_is_better is not None:
        return ScoreDirection(bool(lower_is_better), is_negative and bool(lower_is_better))
    if was_maximized:
        return ScoreDirection(is_loss=False)
    if is_loss_name(metric_name):
        return ScoreDirection(is_loss=True)
    if results.ranks is not None and np.ptp(results.ranks) > 0:
        first, last = results.mean_scores[[results.ranks.argmin(), results.ranks.argmax()]]
        return ScoreDirection(is_loss=bool(first < last))
    if results.has_custom_objective and not is_gain_name(metric_name):
        raise AmbiguousInputError(
            "The trials do not determine whether a high or a low “{metric}” is better. Answer for "
            "these fold scores (mean {mean:sig4}), not for the study's objective.",
            metric=metric_name,
            mean=float(scores.mean()),
        ).ask_for("lower_is_better", (), "higher_is_better")
    may_be_percentages = ((scores >= 40) & (scores <= 100)).all()
    if (
        scores.max() > 1
        and not may_be_percentages
        and not _GAIN_NAME.fullmatch(normalize_column_name(metric_name))
    ):
        raise AmbiguousInputError(
            "Nothing in the file says whether a high or a low “{metric}” is better.",
            metric=metric_name,
        ).ask_for("lower_is_better", (), "higher_is_better")
    return ScoreDirection(is_loss=False)


def match_objective_formula(results: CVResults, objective_index: int) -> int:
    """Return 1 if the objective is the mean score, -1 if it is c - mean, and otherwise 0.

    The constant c is 0, 1 or 100.
    """
    values, means = results.objective_values[objective_index], results.mean_scores
    for offset, slope in ((0, 1), (0, -1), (1, -1), (100, -1)):
        if np.allclose(slope * (values - offset), means, rtol=1e-5, atol=0):
            return slope
    return 0


def _correlate_with_objective(results: CVResults, objective_index: int) -> int:
    """Return the sign of a strong rank correlation between objective and mean score, or 0."""
    pairs = pd.DataFrame(np.c_[results.objective_values[objective_index], results.mean_scores])
    correlation = pairs.corr("spearman", min_periods=_MIN_TRIALS_FOR_CORRELATION).iloc[0, 1]
    return int(np.sign(correlation)) if abs(correlation) >= _MIN_RANK_CORRELATION else 0
