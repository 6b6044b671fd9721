"""The run time of jobs, extrapolated from two timed fits on subsamples."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from honest_tuning.data.dataset import Dataset
from honest_tuning.i18n import Message
from honest_tuning.model_selection.jobs import Job, resolve_n_jobs
from honest_tuning.model_selection.model_spec import ModelSpec

LONG_RUN_SECONDS = 30
_SUBSAMPLE_SIZES = (100_000, 50_000, 20_000, 10_000, 5_000, 2_000, 1_000, 500, 250)


class ModelJob(Job, Protocol):
    """A job that fits a named model on a data set, so that its run time can be estimated."""

    @property
    def dataset(self) -> Dataset: ...
    @property
    def model_spec(self) -> ModelSpec: ...
    @property
    def cost_key(self) -> Hashable:
        """Equal for jobs of one model with equal `get_training_sizes()`."""

    def get_training_sizes(self) -> list[int]:
        """Return the size of each training set on which all candidates are fitted."""

    def make_timing_job(self, n_samples: int) -> ModelJob:
        """Return a job that fits all candidates once, on part of `n_samples` samples."""

    @property
    def runtime_key(self) -> Hashable:
        return self.model_spec.fingerprint, self.dataset.X.shape, type(self)

    @property
    def input_bytes(self) -> int:
        return int(self.dataset.X.nbytes)


def make_timing_jobs(jobs: Sequence[ModelJob]) -> list[ModelJob]:
    """Return a smaller and a larger timing job for each model in `jobs`."""
    timing_jobs: list[ModelJob] = []
    for job, *_others in _group_by_model(jobs):
        larger = min(job.dataset.n_samples, job.model_spec.timing_samples)
        timing_jobs += map(job.make_timing_job, (max(larger // 4, min(larger, 50)), larger))
    return timing_jobs


def _group_by_model(jobs: Sequence[ModelJob]) -> list[list[ModelJob]]:
    specs = dict.fromkeys(job.model_spec for job in jobs)
    return [[job for job in jobs if job.model_spec is spec] for spec in specs]


@dataclass(frozen=True)
class _CostModel:
    """Fitting all candidates on n samples takes `overhead + scale * n ** exponent` seconds."""

    overhead: float
    scale: float
    exponent: float
    counts_by_size: Counter[int]

    @classmethod
    def from_timings(
        cls, jobs: Sequence[ModelJob], timings: Sequence[tuple[ModelJob, Any]]
    ) -> _CostModel:
        exponent = jobs[0].model_spec.runtime_exponent
        (small, small_seconds), (large, large_seconds) = (
            (job.get_training_sizes()[0] ** exponent, float(result.seconds))
            for job, result in timings
        )
        # The lower bounds keep timing noise from giving a slope of zero or a huge one.
        seconds_increase = max(large_seconds - small_seconds, 0.05 * large_seconds)
        scale = seconds_increase / max(large - small, large / 2)
        jobs_by_key, counts_by_size = {job.cost_key: job for job in jobs}, Counter[int]()
        for key, n_jobs in Counter(job.cost_key for job in jobs).items():
            for size in jobs_by_key[key].get_training_sizes():
                counts_by_size[size] += n_jobs
        return cls(max(0, large_seconds - scale * large), scale, exponent, counts_by_size)


@dataclass(frozen=True)
class RuntimeEstimate:
    cost_models: list[_CostModel]
    n_samples: int
    n_workers: int

    @classmethod
    def from_timings(
        cls, jobs: Sequence[ModelJob], results: Sequence[Any], n_workers: int
    ) -> RuntimeEstimate:
        """`results` are those of `make_timing_jobs(jobs)`."""
        timings = list(zip(make_timing_jobs(jobs), results, strict=True))
        cost_models = [
            _CostModel.from_timings(model_jobs, timings[2 * index : 2 * index + 2])
            for index, model_jobs in enumerate(_group_by_model(jobs))
        ]
        return cls(cost_models, jobs[0].dataset.n_samples, min(n_workers, len(jobs)))

    def predict_seconds(self, n_samples: int | None = None) -> float:
        """Return the elapsed time on all samples, or on a subsample of `n_samples`."""
        fraction = 1 if n_samples is None else n_samples / self.n_samples
        cpu_seconds = sum(
            count * (model.overhead + model.scale * (size * fraction) ** model.exponent)
            for model in self.cost_models
            for size, count in model.counts_by_size.items()
        )
        return float(cpu_seconds / self.n_workers)

    @property
    def suggested_sample_size(self) -> int | None:
        """The largest subsample with a short run time, else the smallest, else `None`."""
        sizes = [size for size in _SUBSAMPLE_SIZES if size < self.n_samples]
        short = (size for size in sizes if self.predict_seconds(size) <= 0.8 * LONG_RUN_SECONDS)
        return next(short, min(sizes, default=None))


def estimate_long_duration(jobs: Sequence[ModelJob], n_jobs: int | None) -> Message | None:
    """Time subsamples in this process, and return the duration of `jobs` if it is long."""
    results = [job.run() for job in make_timing_jobs(jobs)]
    seconds = RuntimeEstimate.from_timings(jobs, results, resolve_n_jobs(n_jobs)).predict_seconds()
    return format_duration(seconds) if seconds > LONG_RUN_SECONDS else None


def format_duration(seconds: float) -> Message:
    if seconds < 120:
        return Message("about {count:n} seconds", count=max(5, 5 * round(seconds / 5)))
    if seconds < 7200:
        return Message("about {count:n} minutes", count=seconds / 60)
    return Message("about {count:n} hours", count=seconds / 3600)
