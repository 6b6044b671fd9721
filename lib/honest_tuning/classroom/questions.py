"""The poll questions of the teacher's guide, with links to the pages that show the answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from honest_tuning.data.builtin import load_biopsies, load_wine
from honest_tuning.experiments import intervals, remedies
from honest_tuning.experiments.honest import NestedCVScores, make_nested_jobs
from honest_tuning.experiments.leaks import DEFAULT_N_DATASETS, LeakSummary, make_leak_jobs
from honest_tuning.experiments.luck import SelectionSimulation
from honest_tuning.experiments.search import BestCandidates, draw_random_candidates
from honest_tuning.experiments.seeds import SEEDS_PER_BLOCK, SeedScores, make_seed_jobs
from honest_tuning.experiments.splits import (
    DEFAULT_N_SPLITS,
    DefaultComparison,
    RepeatedHoldoutScores,
    make_split_jobs,
)
from honest_tuning.i18n import Message
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, MeanEstimate
from honest_tuning.model_selection.jobs import Job
from honest_tuning.model_selection.model_registry import SVM, TREE
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout


@dataclass(frozen=True)
class PollQuestion:
    name: Message
    text: Message
    explanation: Message
    link: str
    make_jobs: Callable[[], Sequence[Job]]
    compute_answer: Callable[[Sequence[Any]], float]
    """Maps the jobs' results to the numeric answer, or to the index of the correct option."""
    options: tuple[Message, ...] = ()
    low: float = 0
    high: float = 100
    """`low` and `high` bound a numeric answer. They are unused if there are `options`."""

    def is_valid_answer(self, value: float) -> bool:
        return value in range(len(self.options)) if self.options else self.low <= value <= self.high


def simulate_default_searches(
    config: ExperimentConfig, table: Any, split_seed: int
) -> BestCandidates:
    """Return the winners that the first page shows for `split_seed` with default controls."""
    return BestCandidates.from_draws(
        config, table, draw_random_candidates(config.model_spec, 9, 200, seed=split_seed)
    )


def _make_default_config() -> ExperimentConfig:
    return ExperimentConfig(load_biopsies())


def _compare_tuned_with_default(tables: Sequence[Any]) -> int:
    """Return 0 if tuning scores higher, 1 if the difference is not significant, otherwise 2."""
    config = ExperimentConfig(load_wine(), SVM)
    gains = DefaultComparison.from_tables(
        config, tables, RepeatedHoldoutScores.from_tables(config, tables).select_best()
    ).gains
    return 1 - MeanEstimate.from_values(gains).sign


def _compute_best_seed_gain(tables: Sequence[Any]) -> float:
    seeds = SeedScores.from_tables(_make_default_config(), tables)
    return float(
        100 * (seeds.scores[seeds.get_first_seeds(SEEDS_PER_BLOCK)].max() - seeds.mean.value)
    )


def _compare_non_nested_with_nested(tables: Sequence[Any]) -> int:
    """Return 0 if the non-nested score is higher, 1 if the scores are equal, otherwise 2."""
    nested = NestedCVScores.from_tables(_make_default_config(), tables)
    return (
        1
        - (nested.non_nested_score > nested.nested_score + TIE_TOLERANCE)
        + (nested.non_nested_score < nested.nested_score - TIE_TOLERANCE)
    )


_NOISE_EXPERIMENT = remedies.BiasSimulation(TREE, 0.0, remedies.DEFAULT_N_SAMPLES)
_NOISE_REPEATS = range(remedies.DEFAULT_REPEATS)
_COVERAGE_EXPERIMENT = intervals.CoverageSimulation(
    TREE, intervals.DEFAULT_SIGNAL, remedies.DEFAULT_N_SAMPLES
)
_COVERAGE_REPEATS = range(intervals.DEFAULT_REPEATS)


def _compute_cv_score_on_noise(tables: Sequence[Any]) -> float:
    trials = _NOISE_EXPERIMENT.collect_trials(_NOISE_REPEATS, tables).values()
    return 100 * MeanEstimate.from_values([trial.estimates["naive"] for trial in trials]).value


def _count_non_covering_intervals(tables: Sequence[Any]) -> int:
    trials = list(_COVERAGE_EXPERIMENT.collect_trials(_COVERAGE_REPEATS, tables).values())
    return int(intervals.CoverageSummary.from_trials(trials, "usual").miss_mask.sum())


QUESTIONS = {
    "split": PollQuestion(
        Message("Another split"),
        Message(
            "We run 200 random searches on another split of the biopsies. In how many is "
            "validation higher than test?"
        ),
        Message("All draws share one test set, so its luck can decide them all."),
        "?split=5",
        lambda: [_make_default_config().make_job(Holdout(5))],
        lambda tables: (
            simulate_default_searches(_make_default_config(), tables[0], 5).n_validation_higher
        ),
        high=200,
    ),
    "gap": PollQuestion(
        Message("The mean gap"),
        Message(
            "Over 50 splits, by how many points is the winner's validation score above its test "
            "score, on average?"
        ),
        Message("Luck cancels out over many splits. What remains belongs to the method."),
        "splits",
        lambda: make_split_jobs(_make_default_config(), DEFAULT_N_SPLITS),
        lambda tables: (
            100
            * RepeatedHoldoutScores.from_tables(_make_default_config(), tables)
            .select_best()
            .mean_gap.value
        ),
        low=-5,
        high=15,
    ),
    "coins": PollQuestion(
        Message("Coin-flippers"),
        Message(
            "100 people each guess 100 coin flips. What share does the best of them get right on "
            "average, in %?"
        ),
        Message("The best of many scores is high even where nobody has any skill."),
        "luck?settings=100&quality=50&spread=0",
        tuple,
        lambda _results: 100 * SelectionSimulation(100, 0.5).compute_expected_scores(100)[0][0],
        low=40,
    ),
    "seeds": PollQuestion(
        Message("The best seed"),
        Message("One fixed model, 20 seeds. By how many points is the best seed above the mean?"),
        Message("Anything that you choose by its score is tuned, a seed too."),
        "seeds",
        lambda: make_seed_jobs(_make_default_config()),
        _compute_best_seed_gain,
        high=10,
    ),
    "nested": PollQuestion(
        Message("Nested CV"),
        Message("On the biopsies, how does the winner's own CV score compare with nested CV?"),
        Message("Only in nested CV do the rows that score have no part in choosing."),
        "honest",
        lambda: make_nested_jobs(_make_default_config()),
        _compare_non_nested_with_nested,
        (Message("It is higher"), Message("It is the same"), Message("It is lower")),
    ),
    "noise": PollQuestion(
        Message("Tuning on noise"),
        Message(
            "We tune a tree on 100 rows of pure noise. What accuracy does its cross-validation "
            "report on average, in %?"
        ),
        Message("Cross-validation that chooses the winner cannot also score it."),
        "remedies?guess=50",
        lambda: _NOISE_EXPERIMENT.make_jobs(_NOISE_REPEATS),
        _compute_cv_score_on_noise,
        low=40,
    ),
    "default": PollQuestion(
        Message("Tuned or untuned"),
        Message("We tune an SVM on the wines. How does it test, against the untuned default?"),
        Message("Tuning can fit the folds' luck. Always compare with the default."),
        "splits?data=wine&model=svm",
        lambda: make_split_jobs(ExperimentConfig(load_wine(), SVM), DEFAULT_N_SPLITS),
        _compare_tuned_with_default,
        (Message("Better"), Message("No clear difference"), Message("Worse")),
    ),
    "misses": PollQuestion(
        Message("Missing the truth"),
        Message(
            "We make 40 intervals of five folds ± 1.96 standard errors. How many miss the truth?"
        ),
        Message("Folds share their training rows, so their standard error is too small."),
        "intervals",
        lambda: _COVERAGE_EXPERIMENT.make_jobs(_COVERAGE_REPEATS),
        _count_non_covering_intervals,
        high=40,
    ),
    "select": PollQuestion(
        Message("Selecting columns"),
        Message(
            "We keep the best 20 of 2,000 columns of noise, and then cross-validate. What score "
            "do we get on average, in %?"
        ),
        Message("A step that sees the classes belongs inside the folds."),
        "leaks",
        lambda: make_leak_jobs("select", DEFAULT_N_DATASETS),
        lambda tables: 100 * LeakSummary.from_results(tables).leaky_cv_scores.mean(),
        low=40,
    ),
    "patients": PollQuestion(
        Message("Patients and nested CV"),
        Message("A patient's visits land in different folds. Does nested CV remove that leak?"),
        Message("Nested CV guards against tuning. It does not know which rows belong together."),
        "leaks?leak=visits",
        lambda: make_leak_jobs("visits", DEFAULT_N_DATASETS),
        lambda tables: LeakSummary.from_results(tables).nested_inflation.sign > 0,
        (Message("Yes"), Message("No")),
    ),
}
"""The database stores these keys and the indices of the options, so neither may change."""
