"""Runs jobs in the background, and shares the workers fairly between sessions.

Sessions that request the same job share one task. There are three priority classes, so that a short
request never queues behind a long one:

- interactive, for a session that is blocked on a few short jobs;
- bulk, round-robin between sessions, starting with those that cannot render anything yet;
- long, for jobs that take many seconds each.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from cachetools import LRUCache

from honest_tuning.dashboard.server import workers
from honest_tuning.errors import InputError
from honest_tuning.model_selection.jobs import Job
from honest_tuning.model_selection.result_store import ResultStore

MAX_INTERACTIVE_JOBS = 6
"""Maximum pending jobs for interactive priority: five outer folds plus the refit."""
SLOW_JOB_SECONDS = 2
"""After this time, a batch frees its interactive slot, and is killed if it is cancelled."""
BATCH_SECONDS = 0.4
"""The target duration of a batch of short jobs, which share one process."""
DISCONNECT_GRACE_SECONDS = 10
"""The minimum age at which the requests of a disconnected session are cancelled."""
MAX_ATTEMPTS = 3
MAX_EXTRA_LONG_WORKERS = 2
HIGH_CPU_FRACTION = 0.3

logger = logging.getLogger(__name__)


class _PriorityClass(Enum):
    INTERACTIVE = auto()
    BULK = auto()
    LONG = auto()


@dataclass(eq=False)
class _Task:
    job: Job
    store: ResultStore
    is_started: bool = False
    n_crashes: int = 0
    error: InputError | None = None
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def key(self) -> tuple[ResultStore, str]:
        return self.store, self.job.fingerprint


@dataclass(eq=False)
class _JobRequest:
    tasks: list[_Task]
    required_tasks: set[_Task]
    """The tasks without which the page cannot render a result."""
    is_long: bool
    is_background: bool
    created_at: float = field(default_factory=time.monotonic)

    def iter_queued_tasks(self) -> Iterator[_Task]:
        return (task for task in self.tasks if not task.is_started)


@dataclass(eq=False)
class _Session:
    requests: dict[Hashable, _JobRequest] = field(default_factory=dict)
    last_scheduled_at: float = 0.0


@dataclass(eq=False)
class _Batch:
    tasks: list[_Task]
    session: _Session
    priority: _PriorityClass
    started_at: float = field(default_factory=time.monotonic)

    @property
    def is_slow(self) -> bool:
        return time.monotonic() - self.started_at > SLOW_JOB_SECONDS

    def can_share_process(self, other: _Batch) -> bool:
        """Compare stores and runtimes. Each upload has its own store, which isolates its data."""
        task, other_task = self.tasks[0], other.tasks[0]
        return task.store is other_task.store and task.job.runtime_key == other_task.job.runtime_key

    @property
    def memory_bytes(self) -> int:
        """The estimated peak memory: a fit makes several copies of its input."""
        return 6 * self.tasks[0].job.input_bytes


class Scheduler:
    """A job queue for `n_workers` cores. All running long jobs share `long_job_bytes` of memory."""

    def __init__(self, n_workers: int, long_job_bytes: int) -> None:
        self.n_workers, self._long_job_bytes = n_workers, long_job_bytes
        self._sessions: dict[str, _Session] = {}
        self._tasks: dict[tuple[ResultStore, str], _Task] = {}
        self._running_batches: list[_Batch] = []
        self._seconds_by_runtime_key: LRUCache[Hashable, float] = LRUCache(1_000)
        self._condition = threading.Condition()
        self._cpu_monitor = CpuMonitor()
        self._is_closed = False
        self._threads = [
            threading.Thread(target=self._dispatch_batches, daemon=True)
            for _ in range(4 * n_workers + MAX_EXTRA_LONG_WORKERS)
        ]
        for thread in self._threads:
            thread.start()

    def request_results(
        self,
        session_id: str,
        jobs: Sequence[Job],
        store: ResultStore,
        *,
        n_required: int | None = None,
        timeout: float = 0,
        is_long: bool = False,
        is_background: bool = False,
    ) -> list[Any]:
        """Queue the `jobs` that `store` lacks, and return the results up to the first missing one.

        Blocks up to `timeout` seconds for the first `n_required` jobs, by default all. A failed
        job raises its error once, and the next request retries it.
        """
        results = store.get_leading(jobs)
        if len(results) == len(jobs):
            return results
        request_key, deadline = (store, jobs[0].fingerprint, len(jobs)), time.monotonic() + timeout
        with self._condition:
            requests = self._sessions.setdefault(session_id, _Session()).requests
            self._raise_if_failed(requests, request_key)
        # Disk look-ups are slow, so they happen outside the lock, and only once for each task.
        missing_jobs = [
            (index, job)
            for index, job in enumerate(jobs)
            if (store, job.fingerprint) in self._tasks or store.get(job) is None
        ]
        with self._condition:
            tasks = {
                index: self._tasks.setdefault((store, job.fingerprint), _Task(job, store))
                for index, job in missing_jobs
            }
            required_tasks = [
                task for index, task in tasks.items() if n_required is None or index < n_required
            ]
            requests = self._sessions.setdefault(session_id, _Session()).requests
            requests[request_key] = _JobRequest(
                list(tasks.values()), set(required_tasks), is_long, is_background
            )
            self._condition.notify()
        for task in required_tasks:
            if not task.finished.wait(max(0, deadline - time.monotonic())) or task.error:
                break
        with self._condition:
            self._raise_if_failed(requests, request_key)
        return store.get_leading(jobs)

    def cancel_requests(self, session_id: str, created_before: float = math.inf) -> None:
        """Cancel the session's requests that have not been repeated since `created_before`."""
        with self._condition:
            requests = self._sessions.get(session_id, _Session()).requests
            stale_keys = [key for key in requests if requests[key].created_at < created_before]
            for key in stale_keys:
                del requests[key]
            if not requests:
                self._sessions.pop(session_id, None)
            if stale_keys:
                self._cancel_unrequested_tasks()

    def cancel_disconnected_sessions(self, is_connected: Callable[[str], bool]) -> None:
        for session_id in list(self._sessions):
            if not is_connected(session_id):
                self.cancel_requests(session_id, time.monotonic() - DISCONNECT_GRACE_SECONDS)

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        for thread in self._threads:
            thread.join()

    def _raise_if_failed(self, requests: dict[Hashable, _JobRequest], key: Hashable) -> None:
        tasks = requests[key].tasks if key in requests else []
        if error := next((task.error for task in tasks if task.error), None):
            del requests[key]
            self._cancel_unrequested_tasks()
            raise InputError(error.args[0], **error.values)

    def _cancel_unrequested_tasks(self) -> None:
        requested_tasks = {
            task
            for session in self._sessions.values()
            for request in session.requests.values()
            for task in request.tasks
        }
        for task in [task for task in self._tasks.values() if task not in requested_tasks]:
            del self._tasks[task.key]
            task.finished.set()

    # Scheduling policy

    def _select_batch(self) -> _Batch | None:
        candidates = []
        for session in self._sessions.values():
            requests = session.requests.values()
            foreground = [request for request in requests if not request.is_background]
            for request in requests:
                if (task := next(request.iter_queued_tasks(), None)) is None:
                    continue
                is_required = task in request.required_tasks and not request.is_background
                if request.is_long:
                    priority = _PriorityClass.LONG
                elif is_required and _count_pending_tasks(foreground) <= MAX_INTERACTIVE_JOBS:
                    priority = _PriorityClass.INTERACTIVE
                else:
                    priority = _PriorityClass.BULK
                rank = (
                    priority is not _PriorityClass.INTERACTIVE,
                    not is_required,
                    request.is_background,
                    session.last_scheduled_at,
                )
                candidates.append((rank, _Batch([task], session, priority), request))
        candidates.sort(key=lambda candidate: candidate[0])
        for _rank, batch, request in candidates:
            if self._has_capacity(batch):
                queued_tasks = list(request.iter_queued_tasks())
                if batch.priority is _PriorityClass.INTERACTIVE:
                    # A fork takes longer than a short job, so concurrent sessions share a process.
                    queued_tasks += [
                        other.tasks[0]
                        for _rank, other, _request in candidates
                        if other.priority is batch.priority and other.can_share_process(batch)
                    ]
                batch.tasks = self._limit_batch_size(list(dict.fromkeys(queued_tasks)))
                return batch
        return None

    def _has_capacity(self, batch: _Batch) -> bool:
        running = self._running_batches
        counts = Counter(other.priority for other in running)
        n_interactive, n_bulk = counts[_PriorityClass.INTERACTIVE], counts[_PriorityClass.BULK]
        session_batches = [other for other in running if other.session is batch.session]
        if batch.priority is _PriorityClass.INTERACTIVE:
            n_fast = sum(
                other.priority is batch.priority and not other.is_slow for other in running
            )
            has_slow_batch = any(other.is_slow for other in session_batches)
            is_throttled = has_slow_batch and n_interactive >= self.n_workers
            return n_fast < self.n_workers and not is_throttled
        if batch.priority is _PriorityClass.BULK:
            return not n_bulk or n_interactive + n_bulk < self.n_workers
        long_batches = [other for other in running if other.priority is _PriorityClass.LONG]
        total_bytes = sum(other.memory_bytes for other in [*long_batches, batch])
        if long_batches and total_bytes > self._long_job_bytes:
            return False
        # A session gets a second worker only while a core is idle. Niceness is not sufficient:
        # with a job on every core, the rerun latency under load doubles.
        has_idle_core = len(running) < self.n_workers - self._cpu_monitor.is_busy()
        max_long_batches = self.n_workers + MAX_EXTRA_LONG_WORKERS
        return has_idle_core or (not session_batches and len(long_batches) < max_long_batches)

    def _limit_batch_size(self, tasks: list[_Task]) -> list[_Task]:
        job_seconds = self._seconds_by_runtime_key.get(tasks[0].job.runtime_key, BATCH_SECONDS)
        batch_size = min(BATCH_SECONDS / max(job_seconds, 0.005), len(tasks) / self.n_workers)
        return tasks[: max(1, int(batch_size))]

    # Execution

    def _dispatch_batches(self) -> None:
        while batch := self._wait_for_batch():
            try:
                self._run_batch(batch)
            finally:
                with self._condition:
                    self._running_batches.remove(batch)
            del batch  # An idle thread must not hold a reference to a session's data.

    def _wait_for_batch(self) -> _Batch | None:
        with self._condition:
            while not self._is_closed:
                if batch := self._select_batch():
                    for task in batch.tasks:
                        task.is_started = True
                    batch.session.last_scheduled_at = batch.started_at
                    self._running_batches.append(batch)
                    self._condition.notify()  # There may be capacity for another batch.
                    return batch
                self._condition.wait()
        return None

    def _run_batch(self, batch: _Batch) -> None:
        # A result may have been stored between a request's look-up and its registration.
        tasks = [task for task in batch.tasks if task.store.get(task.job) is None]
        results: list[Any] = []
        try:
            if tasks:
                jobs = [task.job for task in tasks]
                is_cancelled = self._make_cancellation_check(batch)
                results = workers.run_in_worker(_run_jobs, jobs, is_cancelled=is_cancelled)
        except workers.JobCancelledError:
            self._requeue_tasks(batch.tasks)
            return
        except Exception:
            logger.exception("A worker failed")
            for task in tasks:
                task.n_crashes += 1
            if tasks[0].n_crashes < MAX_ATTEMPTS:
                self._requeue_tasks(batch.tasks)
                return
            results = [_make_fit_error() for _task in tasks]
        durations = []
        for task, result in zip(tasks, results, strict=True):
            if isinstance(result, InputError):
                task.error = result
            else:
                task.store.put(result)
                durations.append(result.seconds)
        with self._condition:
            if durations:
                self._seconds_by_runtime_key[tasks[0].job.runtime_key] = float(max(durations))
            for task in batch.tasks:
                if self._tasks.get(task.key) is task:
                    del self._tasks[task.key]
                task.finished.set()

    def _make_cancellation_check(self, batch: _Batch) -> Callable[[], bool]:
        was_slow = False

        def is_cancelled() -> bool:
            nonlocal was_slow
            if batch.is_slow and not was_slow:
                was_slow = True
                with self._condition:
                    self._condition.notify()  # The batch no longer occupies an interactive slot.
            is_unrequested = all(task.finished.is_set() for task in batch.tasks)
            is_expensive = was_slow or batch.priority is _PriorityClass.LONG
            return self._is_closed or (is_unrequested and is_expensive)

        return is_cancelled

    def _requeue_tasks(self, tasks: list[_Task]) -> None:
        with self._condition:
            for task in tasks:
                task.is_started = False


def _count_pending_tasks(requests: list[_JobRequest]) -> int:
    return sum(not task.finished.is_set() for request in requests for task in request.tasks)


def _run_jobs(jobs: list[Job]) -> list[Any]:
    """Return each job's result, or an `InputError` if the job failed."""
    results: list[Any] = []
    for job in jobs:
        try:
            results.append(job.run())
        except InputError as error:
            results.append(error)
        except Exception:
            logger.exception("A job failed")
            results.append(_make_fit_error())
    return results


def _make_fit_error() -> InputError:
    return InputError("The models could not be fitted on this data. Reload to try again.")


class CpuMonitor:
    """Samples the CPU usage of the server process, to decide whether reruns need their own core."""

    def __init__(self) -> None:
        self._wall_time, self._cpu_time = time.monotonic(), time.process_time()
        self._is_busy = False

    def is_busy(self) -> bool:
        wall_time, cpu_time = time.monotonic(), time.process_time()
        if (elapsed := wall_time - self._wall_time) >= 1:
            self._is_busy = cpu_time - self._cpu_time > HIGH_CPU_FRACTION * elapsed
            self._wall_time, self._cpu_time = wall_time, cpu_time
        return self._is_busy
