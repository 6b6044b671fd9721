"""Units of work, and running them in parallel for the Python API and the commands."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import scipy
import sklearn
from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
lazy from tqdm import tqdm

from honest_tuning.errors import Argument, InputError, WorkerCrashedError
from honest_tuning.i18n import _

type ProgressCallback = Callable[[int, int], None]
"""Receives the number of finished jobs and the total."""

_RESULT_OVERHEAD_BYTES = 500


@dataclass(frozen=True, eq=False)
class ArrayResult:
    """A job's result that holds only numbers, and can therefore be stored in an `.npz` file."""

    fingerprint: str
    """The fingerprint of the job."""

    @property
    def arrays(self) -> dict[str, Any]:
        fields = vars(self).items()
        return {name: np.asarray(value) for name, value in fields if name != "fingerprint"}

    @property
    def nbytes(self) -> int:
        return _RESULT_OVERHEAD_BYTES + sum(array.nbytes for array in self.arrays.values())


class Job(Protocol):
    result_type: ClassVar[type[ArrayResult] | None] = None
    """The class to load a result from the disk cache with, or `None` if it is never stored."""

    @property
    def fingerprint(self) -> str:
        """Equal for two jobs only if their results are equal."""

    @property
    def runtime_key(self) -> Hashable:
        """Equal for jobs that take about equally long."""

    @property
    def input_bytes(self) -> int: ...

    def run(self) -> Any:
        """Return a result with the attributes `fingerprint`, `seconds` and `nbytes`."""


@cache
def get_code_version() -> str:
    """Return a digest of the whole package's source, with the numerical libraries' versions."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{digest.hexdigest()} {sklearn.__version__} {np.__version__} {scipy.__version__}"


def resolve_n_jobs(n_jobs: int | None) -> int:
    """Return the number of workers: `n_jobs`, else that of `parallel_config`, else all cores."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(
            "{name} must be a non-zero integer, such as 4, or -1 for all cores; got {value}.",
            name=Argument("n_jobs", option="--jobs"),
            value=repr(n_jobs),
        )
    return int(effective_n_jobs(n_jobs or get_active_backend()[1] or -1))


def run_jobs(
    jobs: Sequence[Job], on_result: Callable[[Any], None], n_jobs: int | None = None
) -> None:
    """Run `jobs` with the active joblib backend, and pass each result to `on_result` in order."""
    backend, n_workers = get_active_backend()[0], resolve_n_jobs(n_jobs)
    if not jobs:
        return
    return_as = "generator" if backend.supports_return_generator else "list"
    try:
        with parallel_config(backend, n_jobs=n_workers):
            # Memory mapping is disabled, because it writes the user's data to temporary files.
            parallel = Parallel(return_as=return_as, max_nbytes=None)
            for result in parallel(delayed(job.run)() for job in jobs):
                on_result(result)
    except BrokenExecutor as error:
        raise WorkerCrashedError(
            _(
                "A worker process ended unexpectedly, probably for lack of memory. Run fewer "
                "jobs at once, or use a sample of the rows."
            )
        ) from error


@contextmanager
def track_progress(progress: bool | ProgressCallback | None, total: int) -> Iterator[Any]:
    """Yield a function that advances the count of finished steps, shown as `progress` asks."""
    if progress is True:
        # tqdm's monitor thread would make it unsafe to fork workers.
        bar_type = type("ProgressBar", (tqdm,), {"monitor_interval": 0})
        with bar_type(total=total, desc="Fitting models", unit="step") as bar:
            yield bar.update
        return
    n_finished = 0

    def advance(n_steps: int = 1) -> None:
        nonlocal n_finished
        n_finished += n_steps
        if progress:
            progress(n_finished, total)

    yield advance
