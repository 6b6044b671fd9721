"""The bias of four estimators of a tuned model's accuracy, measured on simulated data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import ClassVar

import numpy as np

from honest_tuning.data.builtin import make_simulated_dataset, simulate_samples
from honest_tuning.data.dataset import Dataset
from honest_tuning.errors import Argument, InputError, get_option
from honest_tuning.experiments.honest import (
    NON_NESTED_SPEC,
    NestedCVScores,
    compute_bbc_score,
    make_nested_jobs,
)
from honest_tuning.i18n import Message, format_template
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.jobs import ProgressCallback, track_progress
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable, ScoreTableJob
from honest_tuning.model_selection.split_specs import Holdout, Partition, SplitSpec
from honest_tuning.model_selection.split_strategies import N_SPLITS, SplitStrategy
from honest_tuning.results import Result

N_FRESH_SAMPLES = 10_000
METHODS = {
    "naive": Message("Winner's CV"),
    "holdout": Message("Holdout"),
    "nested": Message("Nested CV"),
    "bootstrap": Message("Bootstrap"),
}
MIN_TRIALS = 2
"""A standard error needs two values."""
DEFAULT_N_SAMPLES, DEFAULT_REPEATS = 100, 50
_ARGUMENT_RANGES = {"signal": (0, 10), "rows": (50, 10_000), "repeats": (MIN_TRIALS, 1_000)}
_BATCH_SIZE = 25
"""The number of data sets whose score tables are in memory at once."""


@dataclass(frozen=True)
class FreshSampleSplit(SplitSpec):
    """Train on the training indices of `base_split`, and test on a large new simulated sample."""

    base_split: SplitSpec
    signal: float
    seed: int

    def extend_dataset(self, dataset: Dataset) -> Dataset:
        X, y = simulate_samples(self.signal, N_FRESH_SAMPLES, [self.seed, 1])
        return replace(dataset, X=np.vstack([dataset.X, X]), y=np.r_[dataset.y, y])

    def make_partition(self, dataset: Dataset, scheme: SplitStrategy) -> Partition:
        n_original = dataset.n_samples - N_FRESH_SAMPLES
        original = replace(dataset, X=dataset.X[:n_original], y=dataset.y[:n_original])
        train_indices = self.base_split.make_partition(original, scheme).train
        return Partition(train_indices, np.arange(n_original, dataset.n_samples), folds=[])


@dataclass(frozen=True)
class Simulation[TrialT]:
    """An experiment that is repeated on simulated data sets, with one trial per seed."""

    model_spec: ModelSpec
    signal: float
    n_samples: int
    jobs_per_trial: ClassVar[int]

    def make_config(self, seed: int) -> ExperimentConfig:
        return ExperimentConfig(
            make_simulated_dataset(self.signal, self.n_samples, seed), self.model_spec
        )

    def make_jobs(self, seeds: Sequence[int]) -> list[ScoreTableJob]:
        return [
            job for seed in seeds for job in self._make_trial_jobs(self.make_config(seed), seed)
        ]

    def collect_trials(
        self, seeds: Sequence[int], tables: Sequence[ScoreTable]
    ) -> dict[int, TrialT]:
        """Return the complete trials by seed. `tables` is a prefix of the jobs' results."""
        n_complete = len(tables) // self.jobs_per_trial
        tables_by_trial = batched(tables, self.jobs_per_trial, strict=False)
        return {
            seed: self._build_trial(self.make_config(seed), trial_tables)
            for seed, trial_tables in zip(seeds[:n_complete], tables_by_trial, strict=False)
        }

    def _make_fresh_split(self, base_split: SplitSpec, seed: int) -> SplitSpec:
        return FreshSampleSplit(base_split, self.signal, seed, ranking_metrics=False)

    def _make_trial_jobs(self, config: ExperimentConfig, seed: int) -> list[ScoreTableJob]:
        raise NotImplementedError

    def _build_trial(self, config: ExperimentConfig, tables: Sequence[ScoreTable]) -> TrialT:
        raise NotImplementedError


@dataclass(frozen=True)
class BiasTrial:
    """The estimated and true scores on one data set, by key of `METHODS`."""

    estimates: dict[str, float]
    true_scores: dict[str, float]
    """The holdout's final model is the one that it tested; the others are refit on all samples."""
    default_true_score: float
    """The true score of the untuned model, fitted on all samples."""


class BiasSimulation(Simulation[BiasTrial]):
    jobs_per_trial: ClassVar[int] = N_SPLITS + 4

    def _make_trial_jobs(self, config: ExperimentConfig, seed: int) -> list[ScoreTableJob]:
        holdout = Holdout(0, test_all_candidates=False, ranking_metrics=False)
        fresh_splits = [self._make_fresh_split(split, seed) for split in (NON_NESTED_SPEC, holdout)]
        return [*make_nested_jobs(config), *map(config.make_job, [holdout, *fresh_splits])]

    def _build_trial(self, config: ExperimentConfig, tables: Sequence[ScoreTable]) -> BiasTrial:
        *nested_tables, holdout_table, fresh_table, holdout_fresh_table = tables
        nested, holdout_best = (
            NestedCVScores.from_tables(config, nested_tables),
            config.select_best(holdout_table),
        )
        true_score = fresh_table.get_test_scores(config.metric)[nested.best_candidate.index]
        holdout_true_score = holdout_fresh_table.get_test_scores(config.metric)[holdout_best.index]
        estimates = {
            "naive": nested.non_nested_score,
            "holdout": holdout_best.test,
            "nested": nested.nested_score,
            "bootstrap": compute_bbc_score(config, NON_NESTED_SPEC, nested_tables[0]),
        }
        return BiasTrial(
            estimates,
            dict.fromkeys(METHODS, float(true_score)) | {"holdout": float(holdout_true_score)},
            fresh_table.get_default_score(config.metric),
        )


@dataclass(frozen=True)
class MethodSummary:
    """The error of one estimation method over all simulated data sets."""

    estimate: float
    truth: float
    bias: float
    bias_margin: float
    """The half-width of the 95% confidence interval of `bias`."""
    rmse: float
    fits: int
    """The number of fits that plain scikit-learn needs for one estimate."""
    errors: Floats = field(repr=False, compare=False)
    """The estimate minus the true score, for each data set."""

    @classmethod
    def from_trials(cls, key: str, trials: Sequence[BiasTrial], n_candidates: int) -> MethodSummary:
        estimates = np.array([trial.estimates[key] for trial in trials])
        true_scores = np.array([trial.true_scores[key] for trial in trials])
        errors = estimates - true_scores
        bias = MeanEstimate.from_values(errors)
        n_searches = N_SPLITS + 1 if key == "nested" else 1
        return cls(
            estimate=float(estimates.mean()),
            truth=float(true_scores.mean()),
            bias=bias.value,
            bias_margin=bias.margin,
            rmse=float(np.sqrt(np.mean(errors**2))),
            fits=n_searches * (N_SPLITS * n_candidates + 1),
            errors=errors,
        )


@dataclass(frozen=True, repr=False)
class RemediesResult(Result):
    """How far four estimates of a tuned model's accuracy are from its true accuracy.

    Attributes
    ----------
    model : str
    signal : float
    rows, repeats : int
        The arguments of the simulation.
    naive, holdout, nested, bootstrap : MethodSummary
        For each method, the mean ``estimate`` and ``truth``, the ``bias`` with its 95%
        ``bias_margin``, the ``rmse``, and the number of ``fits`` that one use costs.
    default : float
        The untuned model's true accuracy.
    tuning_gain : MeanEstimate
        The selected model's true accuracy minus `default`.
    """

    model: str
    signal: float
    rows: int
    repeats: int
    naive: MethodSummary
    holdout: MethodSummary
    nested: MethodSummary
    bootstrap: MethodSummary
    default: float
    tuning_gain: MeanEstimate

    @classmethod
    def from_trials(cls, simulation: BiasSimulation, trials: Sequence[BiasTrial]) -> RemediesResult:
        n_candidates = len(simulation.model_spec.candidate_params)
        return cls(
            model=str(simulation.model_spec.name),
            signal=simulation.signal,
            rows=simulation.n_samples,
            repeats=len(trials),
            **{key: MethodSummary.from_trials(key, trials, n_candidates) for key in METHODS},
            default=MeanEstimate.from_values([trial.default_true_score for trial in trials]).value,
            tuning_gain=MeanEstimate.from_values(
                [trial.true_scores["naive"] - trial.default_true_score for trial in trials]
            ),
        )

    @property
    def methods(self) -> dict[str, MethodSummary]:
        return {key: getattr(self, key) for key in METHODS}

    def __str__(self) -> str:
        cell_templates = (
            "{estimate:pct}",
            "{truth:pct}",
            "{bias:+pt} ± {bias_margin:pt}",
            "{rmse:pt}",
            "{fits:n}",
        )
        table = [["", "estimate", "truth", "bias", "typical error", "fits"]] + [
            [
                str(METHODS[key]),
                *(format_template(template, vars(method)) for template in cell_templates),
            ]
            for key, method in self.methods.items()
        ]
        title = "{model} on {repeats:n} simulated data sets of {rows:n} rows, signal {signal:g}"
        lines = ("{:<12}{:>9}{:>8}{:>13}{:>15}{:>7}".format(*row) for row in table)
        note = "Bias (with its 95% interval) and typical error are in points of accuracy."
        return "\n".join([format_template(title, vars(self)), "", *lines, "", note])


def remedies(
    *,
    signal: float = 0.0,
    rows: int = DEFAULT_N_SAMPLES,
    repeats: int = DEFAULT_REPEATS,
    model: str = "tree",
    cache: bool = True,
    n_jobs: int | None = None,
    progress: bool | ProgressCallback | None = False,
) -> RemediesResult:
    """Compare the winner's own CV score, a holdout, nested CV and the bootstrap correction.

    Parameters
    ----------
    signal : float, default=0.0
        The distance between the two classes' means in standard deviations, from 0 to 10.
    rows : int, default=100
        The size of each simulated data set, from 50 to 10,000.
    repeats : int, default=50
        The number of data sets, from 2 to 1,000. Data set i has seed i.
    model : {"tree", "knn", "logistic", "svm"}, default="tree"
        The named model to tune.
    cache : bool, default=True
        Whether to use the disk cache.
    n_jobs, progress
        As in `evaluate`.

    Returns
    -------
    result : RemediesResult

    See Also
    --------
    study : The lesson's experiments on real data.

    Examples
    --------
    >>> result = remedies(repeats=10)
    >>> result.naive.estimate > result.nested.estimate
    True
    """
    for name, value in (("signal", signal), ("rows", rows), ("repeats", repeats)):
        low, high = _ARGUMENT_RANGES[name]
        if not low <= value <= high:
            raise InputError(
                "{argument} must be from {low:n} to {high:n}; got {value}.",
                argument=Argument(name),
                low=low,
                high=high,
                value=value,
            )
    simulation = BiasSimulation(get_option("model", model, LESSON_MODELS), float(signal), rows)
    store = ResultStore.open_default() if cache else ResultStore()
    trials: list[BiasTrial] = []
    with track_progress(progress, repeats) as advance:
        for seeds in batched(range(repeats), _BATCH_SIZE, strict=False):
            tables = store.get_or_compute(simulation.make_jobs(seeds), n_jobs=n_jobs)
            trials += simulation.collect_trials(seeds, tables).values()
            advance(len(seeds))
    return RemediesResult.from_trials(simulation, trials)
