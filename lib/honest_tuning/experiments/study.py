"""The public function `study`: the lesson's three experiments on any table."""

import reprlib
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from honest_tuning.data.builtin import load_biopsies
from honest_tuning.data.preparation.dependence import UPSTREAM_LEAKAGE_NOTE
from honest_tuning.data.preparation.inputs import prepare_inputs
from honest_tuning.data.preparation.table import PreparedData
from honest_tuning.data.preparation.target import EncodedTarget
from honest_tuning.errors import Argument, InputError, get_option
from honest_tuning.experiments.honest import NestedCVScores, make_nested_jobs
from honest_tuning.experiments.seeds import N_SEEDS, SEEDS_PER_BLOCK, SeedScores, make_seed_jobs
from honest_tuning.experiments.splits import (
    DEFAULT_N_SPLITS,
    RepeatedHoldoutScores,
    make_split_jobs,
)
from honest_tuning.i18n import Message, format_template
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.estimators import clone_with_params, clone_with_seed
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.jobs import ProgressCallback
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.predictors import SCORE_METHODS
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.runtime_estimate import estimate_long_duration
from honest_tuning.model_selection.score_table import TIE_RULES, ExperimentConfig, ScoreTable
from honest_tuning.model_selection.split_strategies import Shuffled
from honest_tuning.results import Result, format_params

MAX_SPLITS = 1_000


@dataclass(frozen=True)
class DataSummary:
    rows: int
    features: tuple[str, ...]
    positive: str
    left_out: dict[str, Message]
    duplicates: int | None
    """The number of duplicate rows, or None if the lab did not prepare the table."""
    scheme: str
    why: Message


@dataclass(frozen=True)
class SplitsSummary:
    """The scores of the full search's best candidate, averaged over the splits."""

    count: int
    validation: float
    test: float
    validation_higher: int
    gap: float
    gap_margin: float
    """The half-width of the 95% confidence interval of `gap`."""


@dataclass(frozen=True)
class NestedSummary:
    flat: float
    nested: float
    shipped: dict[str, Any]
    shuffled: float | None
    """The nested CV score with shuffled splits, if the actual splits are grouped or ordered."""


@dataclass(frozen=True)
class SeedsSummary:
    model: str
    mean: float
    best_of_20: float
    """The maximum score in a block of 20 seeds, averaged over ten disjoint blocks."""


_REPORT_TEMPLATE = """\
{model}, {settings:n} settings, scored by {metric}
{rows:n} rows, {columns:n} columns, positive class: {positive}
{used}{left_out}
Splits are {scheme}. {why}

The winner on {count:n} splits
  validation           {validation:pct}
  test                 {test:pct}
  gap                  {gap:+pt} ± {gap_margin:pt} points (95% interval)
  validation higher    {validation_higher:n} of {count:n}

Cross-validation on all rows
  the winner's CV      {flat:pct}
  nested CV            {nested:pct}{shuffled_line}
  setting to ship      {shipped}

{seeds:n} seeds, {seed_model} without tuning
  mean                 {mean:pct}
  best of {block:n}           {best_of_20:pct}

These figures follow the lesson's protocol of five folds. For the score to report, with its
interval, use `evaluate`."""


@dataclass(frozen=True, repr=False)
class StudyResult(Result):
    """The results of the lesson's three experiments. Scores are fractions.

    Attributes
    ----------
    data : DataSummary
        ``rows``, ``features``, ``positive``, ``left_out``, ``duplicates``, ``scheme`` and ``why``.
    model, metric, ties : str
        The tuned model, the metric and the tie rule.
    settings : int
        The number of candidates.
    splits : SplitsSummary
        The best candidate over the train/test splits: ``count``, ``validation``, ``test``,
        ``validation_higher``, ``gap`` and ``gap_margin``.
    nested : NestedSummary
        On all samples: the non-nested score ``flat``, the ``nested`` score, the best
        parameters ``shipped``, and the nested score with ``shuffled`` splits.
    seeds : SeedsSummary
        An untuned ``model`` over 200 seeds: its ``mean``, and the mean ``best_of_20``.
    by_split : pandas.DataFrame
        Each split's best parameters with its validation and test score.
    """

    data: DataSummary
    model: str
    metric: str
    ties: str
    settings: int
    splits: SplitsSummary
    nested: NestedSummary
    seeds: SeedsSummary
    by_split: pd.DataFrame = field(repr=False, compare=False)

    def __str__(self) -> str:
        values = {**vars(self.data), **vars(self.splits), **vars(self.nested), **vars(self.seeds)}
        values.update(
            model=self.model,
            metric=self.metric,
            settings=self.settings,
            columns=len(self.data.features),
            shipped=format_params(self.nested.shipped),
            seed_model=self.seeds.model,
            used=textwrap.fill(
                ", ".join(self.data.features),
                88,
                initial_indent="  used: ",
                subsequent_indent=" " * 8,
            ),
            left_out="".join(
                f"\n  left out {name}: {reason}" for name, reason in self.data.left_out.items()
            ),
            shuffled_line=""
            if self.nested.shuffled is None
            else f"\n  with shuffled rows   {self.nested.shuffled:.1%}   <- leaks",
            seeds=N_SEEDS,
            block=SEEDS_PER_BLOCK,
        )
        return format_template(_REPORT_TEMPLATE, values)


def _summarize_tables(
    config: ExperimentConfig,
    prepared: PreparedData,
    n_splits: int,
    tables: list[ScoreTable],
    shuffled_score: float | None,
) -> StudyResult:
    """`tables` are the results of the nested CV jobs, then the split jobs, then the seed jobs."""
    nested = NestedCVScores.from_tables(config, tables[: -n_splits - N_SEEDS])
    best_candidates = RepeatedHoldoutScores.from_tables(
        config, tables[-n_splits - N_SEEDS : -N_SEEDS]
    ).select_best()
    seed_scores = SeedScores.from_tables(config, tables[-N_SEEDS:])

    dataset, model_spec = config.dataset, config.model_spec
    by_split = pd.DataFrame(
        [model_spec.candidate_params[index] for index in best_candidates.indices]
    )
    return StudyResult(
        data=DataSummary(
            dataset.n_samples,
            dataset.feature_names,
            dataset.positive_name,
            prepared.excluded_columns,
            prepared.n_duplicates,
            config.strategy.name,
            prepared.split_reason,
        ),
        model=str(model_spec.name),
        metric=config.metric.key,
        ties=config.ties,
        settings=len(model_spec.candidate_params),
        splits=SplitsSummary(
            count=n_splits,
            validation=MeanEstimate.from_values(best_candidates.validation_scores).value,
            test=MeanEstimate.from_values(best_candidates.test_scores).value,
            validation_higher=best_candidates.n_validation_higher,
            gap=best_candidates.mean_gap.value,
            gap_margin=best_candidates.mean_gap.margin,
        ),
        nested=NestedSummary(
            nested.non_nested_score,
            nested.nested_score,
            model_spec.candidate_params[nested.best_candidate.index],
            shuffled_score,
        ),
        seeds=SeedsSummary(
            str(model_spec.untuned.name),
            seed_scores.mean.value,
            MeanEstimate.from_values(seed_scores.block_maxima).value,
        ),
        by_split=by_split.assign(
            validation=best_candidates.validation_scores, test=best_candidates.test_scores
        ),
    )


def study(
    X: Any = None,
    y: Any = None,
    *,
    model: str = "tree",
    estimator: Any = None,
    param_grid: Any = None,
    metric: str = "accuracy",
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    sample: int | None = None,
    splits: int = DEFAULT_N_SPLITS,
    ties: str = "simplest",
    cache: bool = True,
    n_jobs: int | None = None,
    progress: bool | ProgressCallback | None = False,
    on_note: Callable[[Message], None] | None = None,
) -> StudyResult:
    """Measure how much tuning inflates a score: on many splits, by nested CV, and over seeds.

    This is the lesson's protocol, for two classes. For a score to report, use `evaluate`.

    Parameters
    ----------
    X : array-like, sparse matrix, pandas or Polars DataFrame, or path, default=None
        The features. By default the lesson's breast cancer data.
    y : array-like of shape (n_samples,) or str
        The target, or the name of its column in `X`.
    model : {"tree", "knn", "logistic", "svm"}, default="tree"
        The named model to tune, unless `estimator` is given.
    estimator : classifier, default=None
        A scikit-learn classifier or pipeline, which receives `X` without preprocessing. In its
        clone, every ``random_state=None`` is seeded.
    param_grid : dict or list of dict, default=None
        The candidates for `estimator`, as in ``GridSearchCV``.
    metric : str, default="accuracy"
        "accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision" or "ks".
    positive : label or list of labels, default=None
        The positive class. It is required if `y` has more than two values.
    groups, time, independent, keep, drop, sample
        As in `evaluate`.
    splits : int, default=50
        The number of train/test splits, from 1 to 1,000. Split i has seed i.
    ties : {"simplest", "first"}, default="simplest"
        Which of several tied candidates is selected. With `estimator` it is always the first.
    cache : bool, default=True
        Whether to use the disk cache. Results on your own data are never written to it.
    n_jobs, progress
        As in `evaluate`.
    on_note : callable, default=None
        Called before fitting with each note on the data, and with the run time if it is long.

    Returns
    -------
    result : StudyResult

    See Also
    --------
    evaluate : The score to report, with its interval.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> study(X, y, positive=1, model="knn", splits=5).splits.count
    5
    """
    if not 1 <= splits <= MAX_SPLITS:
        raise InputError(
            "{name} must be an integer from {low:n} to {high:n}; got {value}.",
            name=Argument("splits"),
            low=1,
            high=MAX_SPLITS,
            value=splits,
        )
    get_option("ties", ties, dict.fromkeys(TIE_RULES))
    scoring = get_option("metric", metric, METRICS)
    if estimator is None and param_grid is None:
        model_spec = get_option("model", model, LESSON_MODELS)
    else:
        model_spec = _make_user_spec(estimator, param_grid, needs_scores=scoring.needs_scores)
        ties = "first"

    if X is not None:
        prepared = prepare_inputs(
            X,
            y,
            EncodedTarget.from_binary_column,
            positive=positive,
            groups=groups,
            time=time,
            independent=independent,
            keep=keep,
            drop=drop,
            sample=sample,
            estimators=[] if model_spec.is_builtin else [estimator],
        )
    else:
        _reject_table_arguments(
            y=y,
            positive=positive,
            groups=groups,
            time=time,
            sample=sample,
            keep=keep or None,
            drop=drop or None,
        )
        prepared = PreparedData(load_biopsies(), {}, None, ())
    config = ExperimentConfig(prepared.dataset, model_spec, scoring, ties)
    config.check_dataset()

    tuning_jobs = [
        *make_nested_jobs(config),
        *make_split_jobs(config, splits, test_all_candidates=False),
    ]
    if on_note and X is not None:
        for note in (*prepared.notes, UPSTREAM_LEAKAGE_NOTE):
            on_note(note)
        # The run time can be extrapolated only for built-in models.
        if model_spec.is_builtin and (duration := estimate_long_duration(tuning_jobs, n_jobs)):
            on_note(
                Message(
                    "This will take {time}. Fewer splits or a sample of the rows are quicker, and "
                    "Ctrl-C stops it.",
                    time=duration,
                )
            )
    is_lesson_data = X is None
    use_cache = cache and is_lesson_data and model_spec.is_builtin
    store = ResultStore.open_default() if use_cache else ResultStore()
    tables = store.get_or_compute([*tuning_jobs, *make_seed_jobs(config)], progress, n_jobs)
    shuffled_score = None
    if config.strategy != Shuffled():
        shuffled_config = replace(config, strategy=Shuffled())
        shuffled_tables = store.get_or_compute(make_nested_jobs(shuffled_config), n_jobs=n_jobs)
        shuffled_score = NestedCVScores.from_tables(shuffled_config, shuffled_tables).nested_score
    return _summarize_tables(config, prepared, splits, tables, shuffled_score)


def _reject_table_arguments(**arguments: Any) -> None:
    """Raise `InputError` if any of `arguments`, which all require `X`, is not None."""
    options = {"y": "--target", "groups": "--group"}
    for keyword, value in arguments.items():
        if value is not None:
            raise InputError(
                "{name} applies only to your own data; got {value} without {data}. "
                "Pass {data}, or omit {name}.",
                name=Argument(keyword, option=options.get(keyword)),
                value=reprlib.repr(value),
                data=Argument("X", option="FILE"),
            )


def _make_user_spec(estimator: Any, param_grid: Any, *, needs_scores: bool) -> ModelSpec:
    if estimator is None or param_grid is None:
        raise InputError(
            "estimator and param_grid must be passed together; got {name}=None. "
            "Pass both, or omit both to tune a named model.",
            name="estimator" if estimator is None else "param_grid",
        )
    (estimator, param_grid), _seeds = clone_with_seed((estimator, param_grid), seed=0)
    name = Message("{name}", name=type(estimator).__name__)
    spec = ModelSpec("user", name, estimator, user_grid=param_grid)
    try:
        for params in spec.candidate_params:
            candidate = clone_with_params(estimator, params)
            if not is_classifier(candidate):
                raise TypeError(f"{name} is not a classifier")
            if needs_scores and not any(hasattr(candidate, method) for method in SCORE_METHODS):
                raise TypeError(f"metric requires {' or '.join(SCORE_METHODS)}, which {name} lacks")
    except (TypeError, ValueError) as error:
        raise InputError(
            "estimator={name} cannot be searched over param_grid: {reason}", name=name, reason=error
        ) from error
    return spec
