import os
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from numpy.testing import assert_array_equal

from honest_tuning.dashboard.server import scheduler as scheduler_module
from honest_tuning.dashboard.server import workers
from honest_tuning.dashboard.server.scheduler import CpuMonitor, Scheduler
from honest_tuning.errors import InputError
from honest_tuning.model_selection.model_registry import TREE
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout
from tests.support.scripted import START_LOG_NAME, UNBLOCK_FILE_NAME, ScriptedHoldout
from tests.support.tables import make_tied_dataset

SMALL_DATASET, LARGE_DATASET = make_tied_dataset(0), make_tied_dataset(0, n_samples=2_000)


@pytest.fixture
def scheduler():
    with closing(Scheduler(n_workers=1, long_job_bytes=2**30)) as scheduler:
        yield scheduler


def make_scripted_job(directory, seed, action="", dataset=SMALL_DATASET):
    split_spec = ScriptedHoldout(seed, directory=str(directory), action=action)
    return ExperimentConfig(dataset, TREE).make_job(split_spec)


def read_start_log(directory):
    """Return the (seed, process ID) of every scripted job that has started, in order."""
    log_path = directory / START_LOG_NAME
    lines = log_path.read_text().splitlines() if log_path.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return True


def get_started_seeds(directory):
    return [seed for seed, _pid in read_start_log(directory)]


def has_first_worker_exited(directory):
    return not psutil.pid_exists(read_start_log(directory)[0][1])


@pytest.mark.parametrize("can_fork", [True, False])
def test_worker_results_equal_in_process_results(scheduler: Scheduler, monkeypatch, can_fork):
    monkeypatch.setattr(workers, "CAN_FORK", can_fork and workers.CAN_FORK)
    datasets = [make_tied_dataset(seed) for seed in (1, 1, 2, 1)]
    jobs = [
        ExperimentConfig(dataset).make_job(Holdout(seed)) for seed, dataset in enumerate(datasets)
    ]
    for job, table in zip(
        jobs, scheduler.request_results("a", jobs, ResultStore(), timeout=120), strict=True
    ):
        assert_array_equal(table.scores, job.run().scores)


def test_an_interactive_job_bypasses_bulk_jobs_and_a_duplicate_runs_once(
    scheduler: Scheduler, tmp_path
):
    store = ResultStore()
    bulk_jobs = [make_scripted_job(tmp_path, seed, "block") for seed in range(10)]
    assert scheduler.request_results("a", bulk_jobs, store, n_required=2) == []
    wait_until(lambda: read_start_log(tmp_path))
    scheduler.request_results("b", [make_scripted_job(tmp_path, 99)], store)
    assert scheduler.request_results("c", [make_scripted_job(tmp_path, 99)], store, timeout=120)
    assert get_started_seeds(tmp_path) == [0, 99]
    (tmp_path / UNBLOCK_FILE_NAME).touch()
    wait_until(lambda: store.get(bulk_jobs[-1]))  # The jobs continue without a new request.
    assert os.getpid() not in {pid for _seed, pid in read_start_log(tmp_path)}


@pytest.mark.skipif(not workers.CAN_FORK, reason="niceness is set only in forked workers")
def test_a_worker_increases_its_niceness_by_five(scheduler: Scheduler, tmp_path):
    scheduler.request_results(
        "a", [make_scripted_job(tmp_path, seed, "block") for seed in range(10)], ResultStore()
    )
    wait_until(lambda: read_start_log(tmp_path))
    worker = psutil.Process(read_start_log(tmp_path)[0][1])
    assert worker.nice() == min(19, psutil.Process().nice() + 5)


def test_required_jobs_run_first_then_round_robin_then_background_jobs(
    scheduler: Scheduler, tmp_path, monkeypatch
):
    monkeypatch.setattr(scheduler_module, "BATCH_SECONDS", 0)
    store = ResultStore()
    scheduler.request_results(
        "a", [make_scripted_job(tmp_path, seed, "block") for seed in range(8)], store, n_required=1
    )
    wait_until(lambda: read_start_log(tmp_path))
    background_jobs = [make_scripted_job(tmp_path, 90)]
    scheduler.request_results("c", background_jobs, store, is_background=True)
    scheduler.request_results(
        "b", [make_scripted_job(tmp_path, seed) for seed in range(10, 18)], store, n_required=2
    )
    (tmp_path / UNBLOCK_FILE_NAME).touch()
    wait_until(lambda: store.get(background_jobs[0]))
    assert get_started_seeds(tmp_path) == [
        0,
        10,
        11,
        1,
        12,
        2,
        13,
        3,
        14,
        4,
        15,
        5,
        16,
        6,
        17,
        7,
        90,
    ]


def test_short_jobs_share_a_process_only_if_they_share_a_store(
    scheduler: Scheduler, tmp_path, monkeypatch
):
    monkeypatch.setattr(scheduler_module, "SLOW_JOB_SECONDS", 600)
    monkeypatch.setattr(scheduler_module, "BATCH_SECONDS", 600)
    shared_store, upload_store = ResultStore(), ResultStore()
    scheduler.request_results("first", [make_scripted_job(tmp_path, 0, "block")], shared_store)
    wait_until(lambda: read_start_log(tmp_path))
    for seed, store in enumerate([shared_store, upload_store, shared_store, shared_store], 1):
        scheduler.request_results(f"session {seed}", [make_scripted_job(tmp_path, seed)], store)
    (tmp_path / UNBLOCK_FILE_NAME).touch()
    wait_until(lambda: len(read_start_log(tmp_path)) == 5)
    pid_by_seed = dict(read_start_log(tmp_path))
    assert pid_by_seed[1] == pid_by_seed[3] == pid_by_seed[4] != pid_by_seed[2]


def test_cancelled_jobs_are_dequeued_or_killed_unless_another_session_requests_them(
    scheduler: Scheduler, tmp_path
):
    store = ResultStore()
    jobs = [make_scripted_job(tmp_path, seed, "block") for seed in range(8)]
    scheduler.request_results("a", jobs, store)
    wait_until(lambda: read_start_log(tmp_path))
    scheduler.request_results("b", jobs[-1:], store, is_background=True)
    scheduler.cancel_requests("a")
    wait_until(lambda: len(read_start_log(tmp_path)) == 2)
    assert get_started_seeds(tmp_path) == [0, 7]
    assert wait_until(lambda: has_first_worker_exited(tmp_path))


def test_a_job_is_retried_after_its_worker_crashes(scheduler: Scheduler, tmp_path):
    assert scheduler.request_results(
        "a", [make_scripted_job(tmp_path, 0, "crash once")], ResultStore(), timeout=120
    )
    assert len(read_start_log(tmp_path)) == 2


def test_a_failed_job_raises_input_error_and_the_next_request_retries_it(
    scheduler: Scheduler, tmp_path
):
    jobs, store = [make_scripted_job(tmp_path, 0, "raise once")], ResultStore()
    with pytest.raises(InputError, match="could not be fitted"):
        scheduler.request_results("a", jobs, store, timeout=120)
    assert scheduler.request_results("a", jobs, store, timeout=120)


def test_a_slow_job_frees_its_interactive_slot(scheduler: Scheduler, tmp_path):
    scheduler.request_results("a", [make_scripted_job(tmp_path, 0, "block")], ResultStore())
    wait_until(lambda: read_start_log(tmp_path))
    assert scheduler.request_results(
        "b", [make_scripted_job(tmp_path, 1)], ResultStore(), timeout=120
    )


def test_a_long_job_is_killed_when_its_session_disconnects(
    scheduler: Scheduler, tmp_path, monkeypatch
):
    monkeypatch.setattr(scheduler_module, "DISCONNECT_GRACE_SECONDS", 0)
    scheduler.request_results(
        "a", [make_scripted_job(tmp_path, 0, "block", LARGE_DATASET)], ResultStore(), is_long=True
    )
    wait_until(lambda: read_start_log(tmp_path))
    scheduler.cancel_disconnected_sessions(lambda session_id: session_id != "a")
    assert wait_until(lambda: has_first_worker_exited(tmp_path))


@pytest.mark.parametrize(("is_cpu_busy", "expected_workers"), [(False, 2), (True, 1)])
def test_long_jobs_leave_capacity_for_reruns_and_other_sessions(
    tmp_path, monkeypatch, is_cpu_busy, expected_workers
):
    monkeypatch.setattr(CpuMonitor, "is_busy", lambda _self: is_cpu_busy)
    with closing(Scheduler(n_workers=2, long_job_bytes=2**30)) as scheduler:
        jobs = [make_scripted_job(tmp_path, seed, "block", LARGE_DATASET) for seed in range(4)]
        scheduler.request_results("a", jobs, ResultStore(), is_long=True)
        wait_until(lambda: len(read_start_log(tmp_path)) == expected_workers)
        other_jobs = [ExperimentConfig(SMALL_DATASET).make_job(Holdout(seed)) for seed in range(8)]
        for n_jobs, is_long in ((1, True), (1, False), (8, False)):
            assert scheduler.request_results(
                "b", other_jobs[:n_jobs], ResultStore(), timeout=120, is_long=is_long
            )
        assert len(read_start_log(tmp_path)) == expected_workers


def test_cpu_monitor_measures_usage_since_its_previous_sample(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: wall_time, process_time=lambda: cpu_time)
    monkeypatch.setattr(scheduler_module, "time", clock)
    wall_time, cpu_time = 0, 0
    monitor = CpuMonitor()
    wall_time, cpu_time = 2, 1.5
    assert monitor.is_busy()
    wall_time, cpu_time = 4, 1.6
    assert not monitor.is_busy()
