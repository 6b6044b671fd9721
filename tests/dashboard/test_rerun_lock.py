import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from honest_tuning.dashboard.server import rerun_lock


def test_reruns_do_not_overlap_and_an_exception_releases_the_lock(monkeypatch):
    monkeypatch.setattr(rerun_lock, "TIME_SLICE_SECONDS", 600)
    lock, events = rerun_lock.RerunLock(), []

    def simulate_rerun(_index):
        with pytest.raises(ZeroDivisionError), lock.hold():  # noqa: PT012
            events.append("enter")
            time.sleep(0.002)
            events.append("exit")
            raise ZeroDivisionError

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(simulate_rerun, range(20)))
    assert events == ["enter", "exit"] * 20


def test_a_rerun_that_exceeds_its_time_slice_does_not_block_the_next():
    lock = rerun_lock.RerunLock()

    def simulate_rerun():
        with lock.hold():
            return "done"

    with ThreadPoolExecutor(1) as pool, lock.hold():
        assert pool.submit(simulate_rerun).result(timeout=60) == "done"


def test_reruns_are_concurrent_while_released_and_serialized_afterwards(monkeypatch):
    monkeypatch.setattr(rerun_lock, "TIME_SLICE_SECONDS", 60)
    lock, barrier, events = rerun_lock.RerunLock(), threading.Barrier(4, timeout=30), []

    def simulate_rerun(_index):
        with lock.hold():
            with lock.release_temporarily():
                barrier.wait()
            events.append("enter")
            time.sleep(0.002)
            events.append("exit")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(simulate_rerun, range(4)))
    assert events == ["enter", "exit"] * 4
