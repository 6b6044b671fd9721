"""Serializes reruns: under the GIL, concurrent threads finish later than consecutive ones."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

TIME_SLICE_SECONDS = 0.05
"""The longest that a rerun blocks the next one. After that, they run concurrently."""


class RerunLock:
    def __init__(self) -> None:
        self._queue_lock = threading.Lock()
        self._latest_released = threading.Event()
        self._latest_released.set()
        self._thread_state = threading.local()

    @contextmanager
    def hold(self) -> Iterator[None]:
        self._acquire()
        try:
            yield
        finally:
            self._thread_state.released.set()

    @contextmanager
    def release_temporarily(self) -> Iterator[None]:
        """Release the lock for a blocking wait, so that other sessions can submit their jobs."""
        self._thread_state.released.set()
        yield
        self._acquire()

    def _acquire(self) -> None:
        with self._queue_lock:
            self._latest_released.wait(TIME_SLICE_SECONDS)
            self._latest_released = self._thread_state.released = threading.Event()


rerun_lock = RerunLock()
