"""Estimate the selection bias of a finished search from its fold scores."""

import math
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from honest_tuning.data.files import read_table
from honest_tuning.errors import Argument, InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.conversion import convert_to_pandas
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.audit.complexity import find_simplest
from honest_tuning.model_selection.audit.cv_results import CVResults, make_grid_sort_key
from honest_tuning.model_selection.audit.direction import (
    ScoreDirection,
    infer_direction,
    is_gain_name,
    is_loss_name,
    match_objective_formula,
)
from honest_tuning.model_selection.audit.result import AuditResult, SimplestCandidate
from honest_tuning.model_selection.audit.splits import SplitSummary
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, compute_t_margin
from honest_tuning.model_selection.tuning_curve import TuningCurve

MAX_LISTED_CANDIDATES = 20
_CORRECTION_LIMITS = Message(
    "The corrected score chooses on all folds but one, scores that choice on the fold left out, "
    "and averages. It is rough: there are few folds, and their models share training rows. It "
    "cannot see leaks or earlier searches. For a number to publish, use nested CV or an untouched "
    "test set."
)

_SPLIT_CONTROL = Message("How the rows were split")
_SPLIT_ARGUMENTS = {
    "folds": Argument("folds", control=_SPLIT_CONTROL),
    "test_share": Argument("test_share", control=_SPLIT_CONTROL),
}


def audit(
    search: Any,
    metric: str | None = None,
    *,
    folds: Any = None,
    test_share: float | None = None,
    lower_is_better: bool | None = None,
) -> AuditResult:
    """Estimate the selection bias in a search's best score, without fitting anything.

    Parameters
    ----------
    search : fitted search, dict, DataFrame, optuna.Study, str or path-like
        A fitted `GridSearchCV` or a similar search; its ``cv_results_``; an Optuna study or its
        ``trials_dataframe()``, with fold scores in the user attributes; or the path of a file
        that holds one of these tables. A DataFrame may be from pandas or Polars.
    metric : str, default=None
        The exact name of the metric, if there are several. By default, a fitted search's
        ``refit`` metric.
    folds : int, cross-validation splitter or iterable of splits, default=None
        The number of folds in one repeat of K-fold, or the splits themselves. By default, a
        fitted search's ``cv``. For a table, up to 10 scores per candidate, or a prime number,
        are assumed to be unrepeated K-fold.
    test_share : float, default=None
        The test fraction of shuffled splits, in (0, 1). It excludes `folds`.
    lower_is_better : bool, default=None
        Whether the fold scores are losses. It refers to the fold scores, not to the objective of
        an Optuna study. By default it is inferred from the search, the metric's name or the
        ranks.

    Returns
    -------
    AuditResult
        The reported and the corrected score, and the candidates that do not differ
        significantly from the winner.

    Raises
    ------
    InputError
        If `search` has no fold scores, or if it does not determine `metric` or
        `lower_is_better` and that argument is missing.

    See Also
    --------
    evaluate : Score a search by nested cross-validation, with a confidence interval.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.svm import SVC
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}).fit(*load_iris(return_X_y=True))
    >>> bool(audit(search).reported == search.best_score_)
    True
    """
    frame, notes = _load_search_table(search)
    is_fitted = hasattr(search, "get_params")
    search_params = search.get_params(deep=False) if is_fitted else {}
    refit, scoring = search_params.get("refit"), search_params.get("scoring")
    refit_metric = refit if isinstance(refit, str) else None
    results = CVResults.from_frame(frame, metric or refit_metric)

    scorer = scoring.get(results.metric) if isinstance(scoring, dict) else scoring
    metric_name = _get_metric_name(scorer, results.metric)
    if "greater_is_better=False" in repr(scorer):
        lower_is_better = True
    objective_signs = [
        -1 if objective.name == "MINIMIZE" else 1 for objective in getattr(search, "directions", ())
    ]
    direction = infer_direction(
        results,
        metric_name,
        lower_is_better,
        was_maximized=is_fitted,
        objective_signs=objective_signs,
    )

    n_splits = results.fold_scores.shape[1]
    if folds is not None or test_share is not None:
        splits = SplitSummary.from_options(n_splits, folds, test_share)
    elif is_fitted:
        # A generator passed as `cv` is exhausted, but `_checked_cv_orig` holds its splits.
        cv = getattr(search, "_checked_cv_orig", search_params.get("cv"))
        splits = SplitSummary.from_cv(cv, n_splits)
    else:
        splits = SplitSummary.from_split_count(n_splits)

    # `best_index_` does not apply to another metric, or to the opposite direction.
    has_selection = refit_metric in (None, results.metric) and direction.stored_sign > 0
    is_selected = results.frame.index == getattr(search, "best_index_", None)
    selected_index = int(is_selected.argmax()) if has_selection and is_selected.any() else None
    if len(objective_signs) == 1:
        means = direction.stored_sign * results.mean_scores
        is_selected = results.frame["number"].to_numpy() == search.best_trial.number
        if np.isclose(means[is_selected], means.max(), rtol=TIE_TOLERANCE, atol=0).any():
            selected_index = int(is_selected.argmax())
        else:
            notes += (
                Message(
                    "The study selected trial {number}, which does not have the best mean "
                    "“{metric}”. The audit is of the trial that does.",
                    number=search.best_trial.number,
                    metric=metric_name,
                ),
            )
    return _compute_audit(results, metric_name, direction, splits, selected_index, notes)


def _load_search_table(search: Any) -> tuple[pd.DataFrame, tuple[Message, ...]]:
    if isinstance(search, str | PathLike):
        table = read_table(search)
        return table.frame, table.notes
    study = getattr(search, "study_", search)
    if hasattr(study, "trials_dataframe") and not hasattr(study, "get_params"):
        return study.trials_dataframe(), ()
    cv_results = convert_to_pandas(getattr(search, "cv_results_", search))
    if isinstance(cv_results, Mapping):
        cv_results = {name: convert_to_pandas(column) for name, column in cv_results.items()}
    if isinstance(cv_results, dict | pd.DataFrame):
        return pd.DataFrame(cv_results), ()
    raise InputError(
        "search must be a fitted search, its cv_results_, an Optuna study or a path; got {kind}.",
        kind=type(search).__name__,
    )


def _get_metric_name(scorer: Any, column_suffix: str) -> str:
    """Return the scorer's name. With one metric, `cv_results_` always uses the suffix "score"."""
    if isinstance(scorer, str):
        return scorer
    match = re.match(r"make_scorer\((\w+)", repr(scorer))
    return match[1] if match and column_suffix == "score" else column_suffix


def _compute_audit(
    results: CVResults,
    metric_name: str,
    direction: ScoreDirection,
    splits: SplitSummary,
    selected_index: int | None,
    notes: tuple[Message, ...],
) -> AuditResult:
    # Higher is better in `means` and `fold_scores`; `sign` converts a score back to a loss.
    means = direction.stored_sign * results.mean_scores
    fold_scores = direction.stored_sign * results.fold_scores
    sign = -1 if direction.is_loss else 1
    n_candidates, n_splits = fold_scores.shape
    ratio = splits.test_train_ratio
    tolerance = TIE_TOLERANCE * np.abs(fold_scores).max()

    order = _rank_candidates(results, means, fold_scores, tolerance)
    is_best = means >= means.max() - tolerance
    n_tied = int(is_best.sum()) if selected_index is None else 1
    winner = order[0] if selected_index is None else selected_index
    order = np.r_[winner, order[order != winner]]
    corrected = None
    if is_best[winner] and splits.has_overlap is False:
        corrected = _compute_leave_one_fold_out_score(fold_scores, tolerance)

    standard_errors = np.full(n_candidates, np.nan)
    like_winner = np.arange(n_candidates) == winner
    simplest = None
    if ratio is not None:
        # Repeats reuse the samples, so they count as at most the folds of one repeat.
        n_independent = min(n_splits, 1 + 1 / ratio) if splits.has_overlap else n_splits
        standard_errors = fold_scores.std(axis=1, ddof=1) / math.sqrt(n_independent)
        differences = fold_scores[winner] - fold_scores
        margins = compute_t_margin(differences, ratio)
        like_winner = np.abs(differences.mean(axis=1)) <= margins + tolerance
        eligible = order[means[order] >= means[winner] - standard_errors[winner] - tolerance]
        candidates = results.get_params(eligible)
        index, judged_by = find_simplest(candidates)
        if index is not None:
            score = sign * float(means[eligible[index]])
            simplest = SimplestCandidate(candidates[index], score, judged_by)
    budgets = _choose_budgets(n_candidates)
    curve = TuningCurve.from_scores(means, budgets)
    return AuditResult(
        metric=re.sub("(?i)^neg_", "", metric_name) if direction.is_negated else metric_name,
        lower_is_better=direction.is_loss,
        settings=n_candidates + results.n_failed + results.n_pruned,
        failed=results.n_failed,
        pruned=results.n_pruned,
        folds=n_splits,
        test_train_ratio=ratio,
        winner=results.get_params(order[:1])[0],
        reported=sign * float(means[winner]),
        corrected=None if corrected is None else sign * corrected,
        inflation=None if corrected is None else float(means[winner]) - corrected,
        standard_error=None if ratio is None else float(standard_errors[winner]),
        indistinguishable=None if ratio is None else int(like_winner.sum()) - 1,
        like_winner=results.get_params(order[like_winner[order]][1 : MAX_LISTED_CANDIDATES + 1]),
        simplest=simplest,
        expected_best=dict(zip(budgets.tolist(), (sign * curve.expected).tolist(), strict=True)),
        notes=(
            *notes,
            *results.notes,
            *_generate_score_notes(results, metric_name, direction, n_tied),
            *_generate_split_notes(splits, n_splits, has_best_mean=bool(is_best[winner])),
        ),
        ranking=pd.DataFrame(
            {
                "row": order,
                "score": sign * means[order],
                "standard_error": standard_errors[order],
                "like_winner": like_winner[order],
            }
        ),
        curve=TuningCurve(sign * curve.expected, sign * curve.low, sign * curve.high),
        results=results,
        direction=direction,
    )


def _rank_candidates(
    results: CVResults, means: Floats, fold_scores: Floats, tolerance: float
) -> NDArray[np.intp]:
    """Return indices best first. Ties are broken by rank and then params, never by row order."""
    order = np.argsort(-means)
    tie_groups = np.split(order, np.flatnonzero(np.diff(means[order]) < -tolerance) + 1)
    tied = np.concatenate([order[:0], *(group for group in tie_groups if len(group) > 1)])
    params = dict(zip(tied.tolist(), results.get_params(tied), strict=True))
    ranks = np.zeros(len(means)) if results.ranks is None else results.ranks

    def make_sort_key(index: int) -> tuple[object, ...]:
        return ranks[index], make_grid_sort_key(params.get(index, {})), fold_scores[index].tolist()

    return np.array(
        [index for group in tie_groups for index in sorted(group.tolist(), key=make_sort_key)]
    )


def _compute_leave_one_fold_out_score(fold_scores: Floats, tolerance: float) -> float:
    """Select on the other folds, score on each fold, and average. Tied candidates are averaged."""
    n_splits = fold_scores.shape[1]
    other_means = (fold_scores.sum(axis=1, keepdims=True) - fold_scores) / (n_splits - 1)
    is_selected = other_means >= other_means.max(axis=0) - tolerance
    # Sorting makes the floating-point sum independent of the row order.
    selected = (np.sort(fold_scores[is_selected[:, fold], fold]) for fold in range(n_splits))
    return float(np.mean([scores.mean() for scores in selected]))


def _choose_budgets(n_candidates: int) -> NDArray[np.intp]:
    powers_of_ten = [budget for budget in (10, 100, 1000) if budget <= n_candidates]
    log_spaced = np.geomspace(1, n_candidates, 30).round()
    return np.unique(np.r_[log_spaced, powers_of_ten].astype(np.intp))


def _generate_score_notes(
    results: CVResults, metric_name: str, direction: ScoreDirection, n_tied: int
) -> Iterator[Message]:
    if results.n_failed:
        yield Message("Settings left out because a fit failed: {count:n}.", count=results.n_failed)
    if results.n_pruned:
        yield Message("Trials left out as pruned or unfinished: {count:n}.", count=results.n_pruned)
    if n_tied > 1:
        yield Message(
            "{count:n} settings share the best score, so the search may have picked another.",
            count=n_tied,
        )
    if not direction.is_loss and (results.fold_scores <= 0).all():
        yield Message("No score is above zero. If the scorer is a neg_ one, read them as losses.")
    if direction.stored_sign < 0 and is_gain_name(metric_name):
        yield Message(
            "The lowest “{metric}” was taken as the best. If higher is better, check the search's "
            "direction, or set {argument}.",
            argument=Argument("lower_is_better=False", "--higher-is-better", Message("Better is")),
            metric=metric_name,
        )
    if len(results.objective_values) == 1 and match_objective_formula(results, 0) < 0:
        yield Message(
            "The study's objective falls as “{metric}” rises. The scores and the direction shown "
            "are those of “{metric}”, not of the objective.",
            metric=metric_name,
        )
    top_ranked_score = (
        -math.inf if results.ranks is None else results.mean_scores[results.ranks.argmin()]
    )
    if (
        is_loss_name(metric_name)
        and not direction.is_negated
        and top_ranked_score > results.mean_scores.min()
    ):
        yield Message(
            "The search ranked the highest “{metric}” first. For a loss that is the worst "
            "setting: make the scorer with greater_is_better=False, and search again.",
            metric=metric_name,
        )


def _generate_split_notes(
    splits: SplitSummary, n_splits: int, *, has_best_mean: bool
) -> Iterator[Message]:
    if splits.test_train_ratio is None:
        yield Message(
            "The {count:n} scores of each setting do not say how the rows were split, so all "
            "that depends on it is left out. Give the folds in one round ({folds}) or the "
            "test share of shuffled splits ({test_share}).",
            count=n_splits,
            **_SPLIT_ARGUMENTS,
        )
    elif splits.is_assumed:
        yield Message(
            "The scores were taken as one round of {count:n} folds. For repeated or shuffled "
            "splits, give the folds in one round ({folds}) or the test share ({test_share}).",
            count=n_splits,
            **_SPLIT_ARGUMENTS,
        )
    if splits.has_overlap:
        yield Message(
            "This search's test rows overlap from fold to fold, so leaving one fold out would "
            "still flatter. There is no corrected score; use nested CV."
        )
    elif not has_best_mean:
        yield Message(
            "This search chose by its own rule, not by the best mean. The audit cannot repeat "
            "that choice without a fold, so there is no corrected score; use nested CV."
        )
    elif splits.has_overlap is False:
        yield _CORRECTION_LIMITS
