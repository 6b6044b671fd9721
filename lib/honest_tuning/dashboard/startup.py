"""Server start-up and shutdown: cache warm-up, interpreter settings and periodic tasks."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import import_module

import streamlit as st
from starlette.middleware import Middleware

from honest_tuning.dashboard.server import internals, upload_store, workers
from honest_tuning.dashboard.server.rerun_lock import TIME_SLICE_SECONDS
from honest_tuning.dashboard.ui import job_client
from honest_tuning.dashboard.views.classroom import store_client
from honest_tuning.data.builtin import load_biopsies
from honest_tuning.experiments import intervals
from honest_tuning.experiments.honest import make_nested_jobs
from honest_tuning.experiments.leaks import LEAKS, make_leak_jobs
from honest_tuning.experiments.remedies import (
    DEFAULT_N_SAMPLES,
    DEFAULT_REPEATS,
    BiasSimulation,
)
from honest_tuning.experiments.seeds import make_seed_jobs
from honest_tuning.experiments.splits import DEFAULT_N_SPLITS, make_split_jobs, make_subsample_jobs
from honest_tuning.model_selection.jobs import Job
from honest_tuning.model_selection.score_table import ExperimentConfig

MIDDLEWARE = [Middleware(upload_store.UploadQueueMiddleware)]
_WARM_UP_SESSION_ID = "warm-up"
WARM_UP_DELAY_SECONDS = 4
"""The fork server's imports take seconds, which on two cores would delay the first page."""


@asynccontextmanager
async def lifespan(_app: st.App) -> AsyncIterator[None]:
    config = ExperimentConfig(load_biopsies())
    _cache_first_table(config)
    import_module("altair")  # Otherwise the first rerun pays for this import.
    _configure_interpreter()
    internals.disable_upload_spooling()
    background_tasks = [
        asyncio.create_task(_warm_up_cache(config)),
        asyncio.create_task(_run_periodically(3600, store_client.delete_expired_classes)),
        asyncio.create_task(_run_periodically(3, _release_stale_resources)),
    ]
    try:
        yield
    finally:
        for task in background_tasks:
            task.cancel()
        job_client.get_scheduler.clear()


async def _warm_up_cache(config: ExperimentConfig) -> None:
    """Queue the jobs for every page's default parameters, in page order, after a delay."""
    await asyncio.sleep(WARM_UP_DELAY_SECONDS)
    noise_comparison = BiasSimulation(config.model_spec, 0.0, DEFAULT_N_SAMPLES)
    coverage = intervals.CoverageSimulation(
        config.model_spec, intervals.DEFAULT_SIGNAL, DEFAULT_N_SAMPLES
    )
    jobs: list[Job] = [
        *make_split_jobs(config, DEFAULT_N_SPLITS),
        *make_subsample_jobs(config, DEFAULT_N_SPLITS),
        *make_seed_jobs(config),
        *make_nested_jobs(config),
        *noise_comparison.make_jobs(range(DEFAULT_REPEATS)),
        *(job for key in LEAKS for job in make_leak_jobs(key, 2)),
        *coverage.make_jobs(range(intervals.DEFAULT_REPEATS)),
    ]
    # Start the fork server even if all results are cached, so that no request waits for it.
    await asyncio.to_thread(workers.run_in_worker, int)
    scheduler, store = job_client.get_scheduler(), job_client.get_shared_store()
    await asyncio.to_thread(
        scheduler.request_results, _WARM_UP_SESSION_ID, jobs, store, is_background=True
    )


def _release_stale_resources() -> None:
    job_client.get_scheduler().cancel_disconnected_sessions(
        lambda session_id: session_id == _WARM_UP_SESSION_ID or internals.is_connected(session_id)
    )
    upload_store.delete_unclaimed_files()
    upload_store.delete_expired_uploads()


def _cache_first_table(config: ExperimentConfig) -> None:
    """Fit in process without shortcuts, so the first page waits for neither a worker nor Numba."""
    (job,) = make_split_jobs(config, 1)
    if job_client.get_shared_store().get(job) is None:
        job_client.get_shared_store().put(job.run(shortcuts=()))


def _configure_interpreter() -> None:
    gc.freeze()  # The libraries' objects are permanent, so collections can skip them.
    gc.set_threshold(50_000)  # Most of a rerun's objects are then freed before a collection.
    sys.setswitchinterval(TIME_SLICE_SECONDS)  # A rerun keeps the GIL for its whole time slice.


async def _run_periodically(interval_seconds: float, function: Callable[[], object]) -> None:
    while True:
        try:
            await asyncio.to_thread(function)
        except Exception:  # A failure must not prevent later calls.
            logging.getLogger(__name__).exception("The periodic task %r failed", function)
        await asyncio.sleep(interval_seconds)
