"""The result of `audit`."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from honest_tuning.i18n import Message
from honest_tuning.model_selection.audit.cv_results import CVResults
from honest_tuning.model_selection.audit.direction import ScoreDirection
from honest_tuning.model_selection.tuning_curve import TuningCurve
from honest_tuning.results import Result, format_params


@dataclass(frozen=True)
class SimplestCandidate:
    """The simplest candidate within one standard error of the winner.

    Attributes
    ----------
    setting : dict
        Its parameters.
    score : float
        Its mean score.
    judged_by : tuple of str
        The parameters that ordered the candidates by complexity, in order of precedence.
    """

    setting: dict[str, Any]
    score: float
    judged_by: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    """The selection bias of a finished search, as returned by `audit`.

    A negated loss is reported as the positive loss. A field that depends on the splits is None
    if they are unknown.

    Attributes
    ----------
    metric : str
        The name of the audited metric, without the prefix ``neg_`` of a negated loss.
    lower_is_better : bool
        Whether the metric is a loss.
    settings : int
        The number of candidates, including the failed and the pruned ones.
    failed : int
        The number of candidates excluded because a fit failed.
    pruned : int
        The number of Optuna trials excluded as pruned or unfinished.
    folds : int
        The number of scores per candidate, over all repeats.
    test_train_ratio : float or None
        The number of test samples over the number of training samples.
    winner : dict
        The parameters that a fitted search selected, or else those with the best mean score.
    reported : float
        The winner's mean score.
    corrected : float or None
        The mean score of selecting on all folds but one and scoring on that one. None if the
        test sets overlap, or if the winner does not have the best mean score.
    inflation : float or None
        The amount by which `reported` is better than `corrected`.
    standard_error : float or None
        The standard error of `reported`.
    indistinguishable : int or None
        The number of other candidates that do not differ from the winner in a paired t-test at
        the 5% level, with Nadeau and Bengio's correction.
    like_winner : list of dict
        The parameters of the best 20 of those candidates.
    simplest : SimplestCandidate or None
        The simplest candidate within one standard error of the winner. None if the parameters
        have no known order of complexity.
    expected_best : dict of {int: float}
        For each budget, the expected best score of that many randomly drawn candidates.
    notes : tuple of Message
        The assumptions and limits that apply. `str` gives the text of each.
    ranking : pandas.DataFrame
        One row per scored candidate: the winner, then the others best first. The columns are
        ``row`` (the index among the scored candidates), ``score``, ``standard_error`` and
        ``like_winner``.
    curve : TuningCurve
        The values of `expected_best`, with the 10% and 90% quantiles of the best score.
    results : CVResults
        The parsed fold scores and parameters.
    direction : ScoreDirection
        The sign convention of the scores in `results`.

    See Also
    --------
    audit : Compute this result.
    """

    metric: str
    lower_is_better: bool
    settings: int
    failed: int
    pruned: int
    folds: int
    test_train_ratio: float | None
    winner: dict[str, Any]
    reported: float
    corrected: float | None
    inflation: float | None
    standard_error: float | None
    indistinguishable: int | None
    like_winner: list[dict[str, Any]]
    simplest: SimplestCandidate | None
    expected_best: dict[int, float]
    notes: tuple[Message, ...]
    ranking: pd.DataFrame = field(repr=False, compare=False)
    curve: TuningCurve = field(repr=False, compare=False)
    results: CVResults = field(repr=False, compare=False)
    direction: ScoreDirection = field(repr=False, compare=False)

    def __str__(self) -> str:
        def format_score(value: float | None) -> str:
            return "undefined" if value is None else f"{value:.7g}"

        lines = {
            "winner": format_params(self.winner),
            "reported": format_score(self.reported),
            "corrected": format_score(self.corrected),
            "inflation": format_score(self.inflation),
            "indistinguishable": "undefined"
            if self.indistinguishable is None
            else f"{self.indistinguishable:,} other settings",
        }
        for rank, params in enumerate(self.like_winner[:5], 1):
            lines[f"  {rank}."] = format_params(params)
        if self.simplest:
            lines["simplest within 1 SE"] = (
                f"{format_params(self.simplest.setting)} ({format_score(self.simplest.score)})"
            )
        budgets = [n for n in self.expected_best if n in (1, 10, 100, 1000, len(self.ranking))]
        lines["expected best"] = ", ".join(
            f"{format_score(self.expected_best[n])} of {n}" for n in budgets
        )
        pruned = f", {self.pruned} pruned" if self.pruned else ""
        title = (
            f"{self.settings} settings ({self.failed} failed{pruned}), {self.folds} folds, "
            f"{self.metric}{' (a loss: lower is better)' * self.lower_is_better}"
        )
        table = (f"  {label:<24}{value}" for label, value in lines.items())
        return "\n".join([title, *table, "", *map(str, self.notes)])
