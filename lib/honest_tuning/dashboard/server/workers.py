"""Runs a function in a child process, which can be killed.

Each call gets a new process, forked in about 25 ms from a fork server with the libraries loaded.
So no worker retains a session's data or the peak memory of an earlier job.
"""

import multiprocessing
import os
import signal
import threading
import uuid
from collections.abc import Callable
from concurrent import futures
from functools import cache
from multiprocessing.process import BaseProcess
from typing import Any

import pebble
import psutil
from pebble import concurrent

from honest_tuning.dashboard.server import internals

CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
_POLL_SECONDS = 0.03
_NICENESS = 5
"""Niceness favours reruns, but also every other program. On a contended core, a worker gets 1/4 of
the CPU time at 5, and 1/70 at 19."""
_SHARED_LIBRARY_BYTES = 150 * 2**20
"""Resident memory that all workers share, and that does not count towards `max_memory_bytes`."""


class JobCancelledError(Exception):
    """The worker was killed, because its result is no longer requested."""


def run_in_worker[Result](
    function: Callable[..., Result],
    *args: Any,
    is_cancelled: Callable[[], bool] = lambda: False,
    timeout: float | None = None,
    max_memory_bytes: int | None = None,
) -> Result:
    """Return `function(*args)`, computed in a child process.

    Raises `TimeoutError` after `timeout` seconds, `MemoryError` above `max_memory_bytes`,
    `JobCancelledError` once `is_cancelled()` is true, and `pebble.ProcessExpired` after a crash.
    """
    process_name = uuid.uuid4().hex
    # A spawned process repeats all imports, so calls without a memory limit reuse a pool.
    pool = None if CAN_FORK or max_memory_bytes else _get_pool()
    # Pebble's type hints name `mp_context`, but it ignores that and forks the server process.
    options: dict[str, Any] = {
        "name": process_name,
        "timeout": timeout,
        "context": _get_process_context(),
        "pool": pool,
    }
    future = concurrent.process(**options)(_call_function)(function, args)
    processes = [child for child in multiprocessing.active_children() if child.name == process_name]
    while not futures.wait([future], _POLL_SECONDS).done:
        # The parent polls the memory, because native code can allocate without releasing the GIL.
        is_over_limit = (
            max_memory_bytes is not None
            and sum(map(_get_memory_usage, processes)) > max_memory_bytes
        )
        if is_over_limit or is_cancelled():
            if pool:
                future.cancel()
            for process in processes:  # Pebble's `cancel` fails if the result has just arrived.
                process.kill()
            raise MemoryError if is_over_limit else JobCancelledError
    result: Result = future.result()
    return result


def _get_memory_usage(process: BaseProcess) -> int:
    try:
        return int(psutil.Process(process.pid).memory_info().rss) - _SHARED_LIBRARY_BYTES
    except psutil.Error:  # The process has exited.
        return 0


@cache
def _get_process_context() -> Any:
    internals.disable_main_import_in_workers()
    if not CAN_FORK:
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload([f"{__package__}.preload"])
    return multiprocessing.get_context("forkserver")


@cache
def _get_pool() -> pebble.ProcessPool:
    return pebble.ProcessPool(min(os.cpu_count() or 1, 4) + 2, context=_get_process_context())


def _call_function(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A Python handler would wait for native code.
    if CAN_FORK:
        os.nice(_NICENESS)
    _start_parent_watchdog()
    return function(*args)


@cache
def _start_parent_watchdog() -> None:
    def exit_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    parent = multiprocessing.parent_process()
    threading.Thread(target=exit_with_parent, args=[parent], daemon=True).start()
