"""A joblib backend that forks, so that workers skip imports that take longer than most fits."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from joblib import ParallelBackendBase, cpu_count, parallel_config
from threadpoolctl import threadpool_limits


def use_forked_workers() -> AbstractContextManager[object]:
    """Return a context in which joblib forks, if that is safe: on Linux, with no other threads."""
    is_safe = sys.platform == "linux" and threading.active_count() == 1
    return parallel_config(_ForkBackend(nesting_level=0)) if is_safe else nullcontext()


class _ForkBackend(ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        n_jobs = n_jobs or -1
        return n_jobs if n_jobs > 0 else max(1, int(cpu_count()) + 1 + n_jobs)

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_kwargs: Any) -> int:
        n_workers = self.effective_n_jobs(n_jobs)
        self._pool = ProcessPoolExecutor(
            n_workers, multiprocessing.get_context("fork"), _initialize_worker
        )
        return n_workers

    def submit(self, func: Any, callback: Any = None) -> Future[Any]:
        future = self._pool.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for worker in multiprocessing.active_children():
            worker.kill()

    def terminate(self) -> None:
        self._pool.shutdown()


def _initialize_worker() -> None:
    def exit_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    threadpool_limits(1)  # OpenMP's threads did not survive the fork.
    parent = multiprocessing.parent_process()
    threading.Thread(target=exit_with_parent, args=[parent], daemon=True).start()
