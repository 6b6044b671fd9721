"""The public functions `evaluate` and `compare`."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.utils import get_tags

from honest_tuning.data.preparation.dependence import ROW_ORDER
from honest_tuning.data.preparation.inputs import prepare_inputs
from honest_tuning.data.preparation.table import PreparedData
from honest_tuning.data.preparation.target import TASKS, EncodedTarget
from honest_tuning.errors import AmbiguousInputError, InputError, get_option
from honest_tuning.i18n import Message
from honest_tuning.model_selection.estimators import find_search, is_splitter
from honest_tuning.model_selection.evaluation import outer_splits
from honest_tuning.model_selection.evaluation.nested_cv import OuterFoldResult
from honest_tuning.model_selection.evaluation.plan import (
    DEFAULT_REPEATS,
    find_time_series_gap,
    make_plan,
)
from honest_tuning.model_selection.evaluation.result import EvaluationResult
from honest_tuning.model_selection.evaluation.summary import summarize_folds
from honest_tuning.model_selection.jobs import ProgressCallback, run_jobs, track_progress
from honest_tuning.model_selection.runtime_estimate import estimate_long_duration
from honest_tuning.model_selection.split_strategies import select_strategy


def evaluate(
    search: Any,
    X: Any,
    y: Any = None,
    *,
    scoring: Any = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    params: Mapping[str, Any] | None = None,
    repeats: int = DEFAULT_REPEATS,
    seed: int = 0,
    task: str | None = None,
    positive: Any = None,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    sample: int | None = None,
    n_jobs: int | None = None,
    progress: bool | ProgressCallback | None = False,
    on_note: Callable[[Message], None] | None = None,
) -> EvaluationResult:
    """Estimate the score to report for a search, with its 95% interval, by nested cross-validation.

    Parameters
    ----------
    search : estimator or str
        A scikit-learn estimator, pipeline or search, which is cloned and not modified; or one of
        "tree", "knn", "logistic", "svm", "forest" and "boosting".
    X : array-like, sparse matrix, pandas or Polars DataFrame, or path
        The features, of shape (n_samples, n_features). Leave IDs and dates in a table: they are
        used to split it, and are not passed on as features.
    y : array-like of shape (n_samples,) or str
        The target, or the name of its column in `X`. Rows without a value are excluded.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. By default the search's own, or else accuracy or R².
    cv : int, splitter or iterable of (train, test), default=None
        The outer splits; by default `repeats` × 5 folds. An integer gives one round of folds that
        follow the groups or the time order. A splitter or list must respect them too.
    groups : array-like of shape (n_samples,) or str, default=None
        Group labels, or their column. No split separates the rows of a group.
    time : array-like of shape (n_samples,) or str, default=None
        Dates or numbers, their column, or "rows" for the row order. Models train on the past.
    independent : bool, default=False
        State that the rows are independent. Without this, `groups` or `time`, the dependence
        between rows is inferred from the table.
    params : dict, default=None
        Parameters for the estimator's ``fit``, such as ``{"sample_weight": w}``. With metadata
        routing enabled they are routed as in ``cross_val_score``, to the scorer too.
    repeats : int, default=3
        The number of rounds of five outer folds, from 1 to 100. Ignored if `cv` is given.
    seed : int, default=0
        The seed of the folds, and of every estimator or splitter with ``random_state=None``.
    task : {"classification", "regression"}, default=None
        For a named model. By default it is inferred from `y`.
    positive : label or list of labels, default=None
        The positive class, for a named model.
    keep, drop : list of str, default=()
        Columns to use although they were excluded automatically, and columns to exclude.
    sample : int, default=None
        Use a stratified sample of this many rows.
    n_jobs : int, default=None
        The number of outer folds to run in parallel, as in scikit-learn. By default that of
        ``joblib.parallel_config``, or else all cores.
    progress : bool or callable, default=False
        Show a progress bar on standard error, or call ``progress(n_finished, n_total)``.
    on_note : callable, default=None
        Called before fitting with an estimate of the time, if a named model will take long.

    Returns
    -------
    result : EvaluationResult

    Raises
    ------
    InputError
        If an argument is invalid, `cv` breaks stated groups, or the search cannot be fitted.
    AmbiguousInputError
        If the data does not determine an argument, which the exception names.

    See Also
    --------
    compare : Evaluate the choice between several searches.
    audit : Estimate the optimism of a finished search, without fitting.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.svm import SVC
    >>> result = evaluate(GridSearchCV(SVC(), {"C": [0.1, 1]}), *load_iris(return_X_y=True))
    >>> result.low < result.score < result.high, len(result.fold_scores)
    (True, 15)
    """
    return compare(
        {search if isinstance(search, str) else type(search).__name__: search},
        X,
        y,
        scoring=scoring,
        cv=cv,
        groups=groups,
        time=time,
        independent=independent,
        params=params,
        repeats=repeats,
        seed=seed,
        task=task,
        positive=positive,
        keep=keep,
        drop=drop,
        sample=sample,
        n_jobs=n_jobs,
        progress=progress,
        on_note=on_note,
    )


def compare(
    searches: Mapping[str, Any],
    X: Any,
    y: Any = None,
    *,
    scoring: Any = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    params: Mapping[str, Any] | None = None,
    repeats: int = DEFAULT_REPEATS,
    seed: int = 0,
    task: str | None = None,
    positive: Any = None,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    sample: int | None = None,
    n_jobs: int | None = None,
    progress: bool | ProgressCallback | None = False,
    on_note: Callable[[Message], None] | None = None,
) -> EvaluationResult:
    """Rank several searches on the same splits, and estimate the score of choosing between them.

    Parameters
    ----------
    searches : dict of str to estimator or str
        By name, either estimators and searches, or named models.
    X, y, scoring, cv, groups, time, independent, params, repeats, seed
        As in `evaluate`.
    task, positive, keep, drop, sample, n_jobs, progress, on_note
        As in `evaluate`.

    Returns
    -------
    result : EvaluationResult
        Its `score` is that of letting each outer training set choose by the inner scores. Its
        `ranking` has each search's own score.

    See Also
    --------
    evaluate : The same for one search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> result = compare({"near": "knn", "linear": "logistic"}, X, y, repeats=1)
    >>> sorted(search.name for search in result.ranking)
    ['linear', 'near']
    """
    if not isinstance(searches, Mapping):
        raise InputError(
            "searches must be a dictionary from names to searches; got {kind}.",
            kind=type(searches).__name__,
        )
    estimators = [search for search in searches.values() if not isinstance(search, str)]
    if not searches or 0 < len(estimators) < len(searches):
        raise InputError(
            "searches must hold either only estimators or only model names; got "
            "{estimators:n} estimators and {names:n} names.",
            estimators=len(estimators),
            names=len(searches) - len(estimators),
        )
    if task is not None:
        get_option("task", task, dict.fromkeys(TASKS))
    if estimators and positive is not None:
        raise InputError(
            "positive={value} applies only to named models. With your own search, pass "
            "pos_label to its scorer.",
            value=repr(positive),
        )
    task = _infer_task(estimators) if estimators else task
    params = dict(params or {})
    groups = params.pop("groups", groups)  # Where metadata routing expects it.
    cv = list(cv) if isinstance(cv, Iterable) and not is_splitter(cv) else cv

    def make_target(column: pd.Series, positives: Sequence[object]) -> EncodedTarget:
        if estimators and task:
            return EncodedTarget.from_raw_labels(column, task)
        return EncodedTarget.from_column(column, positives, task)

    prepare = partial(
        prepare_inputs,
        X,
        y,
        make_target,
        positive=positive,
        keep=keep,
        drop=drop,
        sample=sample,
        estimators=estimators,
    )
    if independent or groups is not None or time is not None:
        prepared = prepare(groups=groups, time=time, independent=independent)
    else:
        prepared = _prepare_with_splitters(prepare, cv, estimators)
    plan = make_plan(searches, prepared, scoring, cv=cv, params=params, repeats=repeats, seed=seed)
    if on_note and not estimators and (duration := estimate_long_duration(plan.jobs, n_jobs)):
        on_note(
            Message(
                "This will take {time}. Fewer repeats or a sample of the rows are quicker, and "
                "Ctrl-C stops it.",
                time=duration,
            )
        )
    results: list[OuterFoldResult] = []
    with track_progress(progress, len(plan.jobs)) as advance:

        def collect_result(result: OuterFoldResult) -> None:
            results.append(result)
            advance()

        run_jobs(plan.jobs, collect_result, n_jobs)
    evaluation = summarize_folds(plan, results)
    for category, count in evaluation.warnings.items():
        warnings.warn(
            f"{category} was raised {count} times during the fits; see result.notes.",
            ConvergenceWarning if category == ConvergenceWarning.__name__ else UserWarning,
            skip_file_prefixes=(__file__.removesuffix(".py"),),
        )
    return evaluation


def _infer_task(estimators: Sequence[Any]) -> str:
    """Raises `InputError` for estimators that cannot be evaluated, or not together."""
    models = []
    for estimator in estimators:
        protocol = ("fit", "get_params", "__sklearn_tags__")
        if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in protocol):
            raise InputError(
                "search must be a scikit-learn estimator instance or the name of a model; got "
                "{value}.",
                value=repr(estimator)[:100],
            )
        search = find_search(estimator)
        if search and search.refit is False and type(search) is not TunedThresholdClassifierCV:
            raise InputError("A search needs refit=True, so that its winner can be scored.")
        # Not every library's search forwards the tags of its estimator.
        models.append(estimator if search is None else search.estimator)
    try:
        tags = [get_tags(model) for model in models]
    except AttributeError as error:  # A meta-estimator whose estimator is missing.
        raise InputError(
            "search must be a scikit-learn estimator instance or the name of a model; got {value}.",
            value=repr(estimator)[:100],
        ) from error
    if any(model_tags.input_tags.pairwise for model_tags in tags):
        raise InputError("Precomputed kernels and distances are not supported. Pass the features.")
    for task, estimator_type in zip(TASKS, ("classifier", "regressor"), strict=True):
        if all(model_tags.estimator_type == estimator_type for model_tags in tags):
            return task
    raise InputError(
        "The searches must be all classifiers or all regressors; got {types}.",
        types=", ".join(type(model).__name__ for model in models),
    )


def _prepare_with_splitters(
    prepare: Callable[..., PreparedData], cv: Any, estimators: list[Any]
) -> PreparedData:
    """Infer the dependence between rows from the table, and from the user's splitters."""
    is_time_series = outer_splits.follows_strategy(cv) and (
        find_time_series_gap(estimators) is not None
    )
    try:
        prepared = prepare()
    except AmbiguousInputError as question:
        if question.argument == "groups" and len(question.options) == 1:
            if is_time_series and question.options[0] == ROW_ORDER:
                return prepare(time=ROW_ORDER)
            if not outer_splits.follows_strategy(cv):
                with suppress(InputError):  # Splits that only go forward in time answer it.
                    ordered = prepare(time=question.options[0])
                    strategy = select_strategy(ordered.dataset)
                    splits = outer_splits.apply_user_cv(cv, ordered, strategy)
                    outer_splits.check_user_splits(splits, ordered, strategy)
                    return ordered
        raise
    if not is_time_series or prepared.dataset.times is not None:
        return prepared
    if prepared.dataset.groups is None:
        return prepare(time=ROW_ORDER)
    raise AmbiguousInputError(
        "{reason} But the search has a TimeSeriesSplit, so it matters whether the model is for new "
        "groups or for later times.",
        reason=prepared.split_reason,
    ).ask_for("groups", (), "time")
