"""Variants of a short assignment: each has its own page links and the answers that they show."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np

from honest_tuning.classroom.questions import simulate_default_searches
from honest_tuning.data.builtin import BUILTIN_LOADERS
from honest_tuning.errors import Argument, InputError
from honest_tuning.experiments.leaks import LEAKS, LeakJob
from honest_tuning.experiments.search import compute_baseline_gap
from honest_tuning.experiments.seeds import SeedScores, make_seed_jobs
from honest_tuning.i18n import Message, _, current_language
from honest_tuning.model_selection.jobs import Job
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout

MAX_VARIANTS = 200
"""The number of split seeds that the lesson pages offer."""
TOLERANCE = 0.1
"""The accepted error of an answer, in points: the pages round to one decimal."""
_INFLATING_LEAKS = [key for key in LEAKS if key != "scale"]


class Exercise(NamedTuple):
    title: str
    text: str
    link: str
    answer: float
    feedback: str
    distractor: float | None = None
    """Another number on the linked page that is a plausible wrong answer."""


@dataclass(frozen=True)
class HomeworkVariant:
    dataset_key: str
    search_split_seed: int
    report_split_seed: int
    n_seeds: int
    comparison_number: int
    noise_seed: int
    leak_key: str

    def make_jobs(self, config: ExperimentConfig) -> list[Job]:
        return [
            config.make_job(Holdout(self.search_split_seed)),
            config.make_job(Holdout(self.report_split_seed)),
            *(LeakJob(key, self.noise_seed) for key in LEAKS),
        ]


@dataclass(frozen=True)
class Homework:
    """A variant depends only on its index and `seed`, so raising `n_variants` changes none."""

    n_variants: int
    base_url: str
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.n_variants <= MAX_VARIANTS:
            raise InputError(
                "{name} must be in [{low:n}, {high:n}]; got {value}.",
                name=Argument("n_variants", option="--variants", control=Message("Variants")),
                low=1,
                high=MAX_VARIANTS,
                value=self.n_variants,
            )
        if self.seed < 0:
            raise InputError(
                "{name} must not be negative; got {value}.", name=Argument("seed"), value=self.seed
            )
        if not _is_valid_base_url(self.base_url):
            raise InputError(
                "{name} must be the lab's address as students open it, such as "
                "https://lab.example.org; got {value}.",
                name=Argument("base_url"),
                value=repr(self.base_url),
            )

    @cached_property
    def variants(self) -> list[HomeworkVariant]:
        rng = np.random.default_rng(self.seed)
        search_split_seeds, report_split_seeds, comparison_indices, noise_indices = (
            rng.permutation(MAX_VARIANTS).tolist() for _index in range(4)
        )
        return [
            HomeworkVariant(
                dataset_key=list(BUILTIN_LOADERS)[index % len(BUILTIN_LOADERS)],
                search_split_seed=search_split_seeds[index],
                report_split_seed=report_split_seeds[index],
                n_seeds=5 + comparison_indices[index] % 16,
                comparison_number=comparison_indices[index] + 1,
                noise_seed=noise_indices[index] + 1,
                leak_key=_INFLATING_LEAKS[index % len(_INFLATING_LEAKS)],
            )
            for index in range(self.n_variants)
        ]

    @cached_property
    def _configs(self) -> dict[str, ExperimentConfig]:
        dataset_keys = list(BUILTIN_LOADERS)[: self.n_variants]
        return {key: ExperimentConfig(BUILTIN_LOADERS[key]()) for key in dataset_keys}

    @cached_property
    def jobs(self) -> list[Job]:
        jobs: list[Job] = [
            job for config in self._configs.values() for job in make_seed_jobs(config)
        ]
        for variant in self.variants:
            jobs += variant.make_jobs(self._configs[variant.dataset_key])
        return list({job.fingerprint: job for job in jobs}.values())

    def build_exercises(self, results: Sequence[Any]) -> list[list[Exercise]]:
        """Return each variant's exercises in the current language, from the `results` of `jobs`."""
        results_by_fingerprint = {result.fingerprint: result for result in results}

        def get_results(jobs: Sequence[Job]) -> list[Any]:
            return [results_by_fingerprint[job.fingerprint] for job in jobs]

        seeds_by_dataset = {
            key: SeedScores.from_tables(config, get_results(make_seed_jobs(config)))
            for key, config in self._configs.items()
        }
        exercises = []
        for variant in self.variants:
            config, seeds = (
                self._configs[variant.dataset_key],
                seeds_by_dataset[variant.dataset_key],
            )
            job_results = get_results(variant.make_jobs(config))
            exercises.append(
                list(_generate_exercises(variant, config, job_results, seeds, self._build_url))
            )
        return exercises

    def _build_url(self, page: str, **query: object) -> str:
        query["lang"] = current_language.get()
        return f"{self.base_url.rstrip('/')}/{page}?{urlencode(query)}"


def _is_valid_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    has_safe_characters = text.isprintable() and not set(text) & set(' "<>?#')
    return url.scheme in ("http", "https") and bool(url.hostname) and has_safe_characters


def _convert_to_points(score: float, decimals: int = 1) -> float:
    return float(f"{100 * score:z.{decimals}f}")


def _generate_exercises(
    variant: HomeworkVariant,
    config: ExperimentConfig,
    results: list[Any],
    seeds: SeedScores,
    build_url: Callable[..., str],
) -> Iterator[Exercise]:
    search_table, report_table, *leak_results = results
    gap = simulate_default_searches(config, search_table, variant.search_split_seed).mean_gap.value
    baseline_gap = compute_baseline_gap(config, search_table)
    search_url = build_url("", data=variant.dataset_key, split=variant.search_split_seed)
    yield Exercise(
        _("The winner's curse"),
        _("By how many points is validation above test, on average? The answer may be negative."),
        search_url,
        _convert_to_points(gap),
        _("That is the mean gap. One split cannot show whether it is the curse or luck."),
    )
    yield Exercise(
        _("Luck or selection"),
        _("How many points of the mean gap come from choosing the best validation score?"),
        search_url,
        _convert_to_points(gap - baseline_gap, 2),
        _("That part is selection. The rest is the split's luck, which is there with no choosing."),
        _convert_to_points(gap),
    )
    comparison = seeds.simulate_comparison(variant.n_seeds, variant.comparison_number)
    yield Exercise(
        _("The best seed"),
        _("Two equal models are compared. What does the one that tried many seeds report, in %?"),
        build_url(
            "seeds", data=variant.dataset_key, seeds=variant.n_seeds, duel=variant.comparison_number
        ),
        _convert_to_points(comparison.our_scores.max()),
        _("It reports its best seed. The fair report is the mean of all seeds, with their spread."),
        _convert_to_points(comparison.their_score),
    )
    best_cv_score, new_data_score = max(
        (
            (result.leaky_cv_score, result.leaky_test_score)
            if key == variant.leak_key
            else (result.leak_free_cv_score, result.leak_free_test_score)
            for key, result in zip(LEAKS, leak_results, strict=True)
        ),
        key=lambda scores: scores[0],
    )
    yield Exercise(
        _("A leak"),
        _(
            "Find the best cross-validated score of the six. "
            "What does it become on fresh rows, in %?"
        ),
        build_url("leaks", **{variant.leak_key: 1}, fresh=1, noise=variant.noise_seed),
        _convert_to_points(new_data_score),
        _("Only fresh rows show it. Cross-validation cannot see a leak in its own rows."),
        _convert_to_points(best_cv_score),
    )
    best_candidate = config.select_best(report_table)
    yield Exercise(
        _("The number to report"),
        _("Which score would you report for this search, in %?"),
        build_url("honest", data=variant.dataset_key, way="once", split=variant.report_split_seed),
        _convert_to_points(best_candidate.test),
        _("Report the test score with its interval. The validation score helped to choose."),
        _convert_to_points(best_candidate.validation),
    )
