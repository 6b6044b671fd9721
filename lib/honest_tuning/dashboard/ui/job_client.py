"""A page's access to the scheduler: job results, progress, and a cache for derived values.

Results on built-in data are shared between sessions. Results on an upload stay in its `Workspace`,
which never reaches the disk or another browser.
"""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from cachetools import LRUCache

from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.server.rerun_lock import rerun_lock
from honest_tuning.dashboard.server.resource_limits import get_resource_limits
from honest_tuning.dashboard.server.scheduler import SLOW_JOB_SECONDS, Scheduler
from honest_tuning.dashboard.ui import query_state
from honest_tuning.dashboard.ui.layout import StopRendering
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.errors import InputError
from honest_tuning.i18n import _
from honest_tuning.model_selection.jobs import Job
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.runtime_estimate import (
    LONG_RUN_SECONDS,
    ModelJob,
    RuntimeEstimate,
    format_duration,
    make_timing_jobs,
)
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable, ScoreTableJob

WAIT_TIMEOUT_SECONDS = 4
"""How long a rerun blocks for its required results, to avoid briefly rendering an empty page."""
MAX_FINAL_WAIT_SECONDS = 0.4
"""A rerun also blocks for remaining jobs shorter than this, because it polls only once a second."""


@st.cache_resource(show_spinner=False, on_release=Scheduler.close)
def get_scheduler() -> Scheduler:
    limits = get_resource_limits()
    return Scheduler(limits.n_workers, limits.worker_bytes)


@st.cache_resource(show_spinner=False)
def get_shared_store() -> ResultStore:
    return ResultStore.open_default(get_resource_limits().result_store_bytes)


class Workspace:
    """The results for one upload. Its jobs get a runtime estimate first, and can be stopped."""

    def __init__(self) -> None:
        self.store = ResultStore(memory_bytes=2 * get_resource_limits().result_store_bytes)
        self.cache: LRUCache[Any, Any] = LRUCache(100)
        self.cache_lock = threading.Lock()
        self._is_long_by_fingerprint: dict[str, bool] = {}  # Has an entry for each approved job.
        self._is_stopped = False

    def request_approval(self, jobs: Sequence[ModelJob]) -> bool:
        """Return whether `jobs` are short or confirmed. If not, render a confirmation prompt."""
        pending_jobs = [
            job
            for job in jobs
            if job.fingerprint not in self._is_long_by_fingerprint and not self.store.get(job)
        ]
        if not pending_jobs:
            return True
        if _rerun_state.get().has_prompt:
            return False
        with st.bottom, st.spinner(_("Estimating the time …")), rerun_lock.release_temporarily():
            timing_jobs = make_timing_jobs(pending_jobs)
            timings = get_scheduler().request_results(
                internals.get_session_id(), timing_jobs, self.store, timeout=600
            )
        if len(timings) < len(timing_jobs):
            raise StopRendering  # A disconnect or a newer rerun has cancelled the request.
        estimate = RuntimeEstimate.from_timings(pending_jobs, timings, get_scheduler().n_workers)
        job_seconds = estimate.predict_seconds() * estimate.n_workers / len(pending_jobs)
        approvals = {job.fingerprint: job_seconds > SLOW_JOB_SECONDS for job in pending_jobs}
        if estimate.predict_seconds() <= LONG_RUN_SECONDS and not self._is_stopped:
            self._is_long_by_fingerprint |= approvals
            return True
        if _render_start_prompt(pending_jobs, len(jobs), estimate):
            self._is_long_by_fingerprint |= approvals
            self._is_stopped = False
            st.rerun()
        _rerun_state.get().has_prompt = True
        return False

    def has_long_job(self, jobs: Sequence[Job]) -> bool:
        return any(self._is_long_by_fingerprint.get(job.fingerprint) for job in jobs)

    def stop_jobs(self) -> None:
        """Revoke all approvals. Until the user confirms again, even short jobs do not start."""
        self._is_long_by_fingerprint.clear()
        self._is_stopped = True


def _render_start_prompt(
    pending_jobs: Sequence[ModelJob], n_total: int, estimate: RuntimeEstimate
) -> bool:
    """Render `estimate` with an option to subsample, and return whether Start was clicked."""
    key = pending_jobs[-1].fingerprint
    with st.container(border=True):
        st.markdown(
            translate_markdown(
                "**This will take {time}** on {rows:n} rows, by a rough estimate. So far "
                "{done:n} of {total:n} steps are done. You can stop at any time.",
                time=format_duration(estimate.predict_seconds()),
                rows=estimate.n_samples,
                done=n_total - len(pending_jobs),
                total=n_total,
            )
        )
        button_row = st.container(horizontal=True)
    is_confirmed = button_row.button(_("Start"), key=f"start {key}", type="primary")
    if estimate.predict_seconds() > LONG_RUN_SECONDS and (
        n_samples := estimate.suggested_sample_size
    ):
        label = _(
            "Use a stratified sample of {rows:n} rows ({time})",
            rows=n_samples,
            time=format_duration(estimate.predict_seconds(n_samples)),
        )
        button_row.button(
            label, key=f"sample {key}", on_click=query_state.set_param, args=("sample", n_samples)
        )
    return is_confirmed


@dataclass
class _RerunState:
    started_at: float = field(default_factory=time.monotonic)
    workspace: Workspace | None = None
    has_prompt: bool = False
    """A rerun renders at most one confirmation prompt."""
    n_finished: int = 0
    n_total: int = 0
    remaining_seconds: float = 0

    @property
    def store(self) -> ResultStore:
        return self.workspace.store if self.workspace else get_shared_store()


_rerun_state: ContextVar[_RerunState] = ContextVar("rerun_state")


def begin_rerun() -> None:
    _rerun_state.set(_RerunState())


def use_workspace(workspace: Workspace) -> None:
    """Store results in `workspace`, not in the shared caches, for the rest of this rerun."""
    _rerun_state.get().workspace = workspace


def get_results(
    jobs: Sequence[Any], *, min_results: int | None = None, n_finished_before: int = 0
) -> list[Any]:
    """Return the results of `jobs` up to the first unfinished one.

    Raises `StopRendering` if there are fewer than `min_results`, by default all. While any is
    missing, the page shows a progress bar and reruns. The bar counts `n_finished_before` more jobs.
    """
    n_required = len(jobs) if min_results is None else min(min_results, len(jobs))
    state = _rerun_state.get()
    store, workspace = state.store, state.workspace
    if workspace and not workspace.request_approval(jobs):
        return _require_results(store.get_leading(jobs), n_required)
    is_long = workspace is not None and workspace.has_long_job(jobs)

    def request_jobs(n_required: int, timeout: float) -> list[Any]:
        return get_scheduler().request_results(
            internals.get_session_id(),
            jobs,
            store,
            n_required=n_required,
            timeout=timeout,
            is_long=is_long,
        )

    finished = request_jobs(n_required, timeout=0)
    # Once the progress bar is visible, blocking again would hide it and its Stop button.
    if len(finished) < n_required and not st.session_state.get("has_pending_jobs"):
        get_scheduler().cancel_requests(internals.get_session_id(), created_before=state.started_at)
        query_state.update_url_after_page_change()
        with st.bottom, st.spinner(_("Fitting models …")), rerun_lock.release_temporarily():
            finished = request_jobs(n_required, WAIT_TIMEOUT_SECONDS)
    remaining_seconds = _estimate_remaining_seconds(finished, len(jobs))
    # If earlier jobs of this rerun are unfinished, the page reruns regardless, so do not block.
    if 0 < remaining_seconds < MAX_FINAL_WAIT_SECONDS and not state.remaining_seconds:
        with rerun_lock.release_temporarily():
            finished = request_jobs(len(jobs), timeout=2 * remaining_seconds + 0.1)
    state.n_finished += n_finished_before + len(finished)
    state.n_total += n_finished_before + len(jobs)
    state.remaining_seconds += _estimate_remaining_seconds(finished, len(jobs))
    return _require_results(finished, n_required)


def _estimate_remaining_seconds(finished: list[Any], n_total: int) -> float:
    """Extrapolate from the mean runtime of the `finished` results. Return 0 if there are none."""
    if not 0 < len(finished) < n_total:
        return 0
    mean_seconds = sum(float(result.seconds) for result in finished) / len(finished)
    return mean_seconds * (n_total - len(finished)) / get_scheduler().n_workers


def _require_results(finished: list[Any], n_required: int) -> list[Any]:
    if len(finished) < n_required:
        raise StopRendering
    return finished


def get_tables(
    jobs: Sequence[ScoreTableJob], *, min_results: int | None = None, n_finished_before: int = 0
) -> list[ScoreTable]:
    return get_results(jobs, min_results=min_results, n_finished_before=n_finished_before)


def get_table(job: ScoreTableJob) -> ScoreTable:
    return get_tables([job])[0]


def prefetch_results(jobs: Sequence[Job]) -> None:
    """Queue `jobs` with background priority, because the session is likely to need them next."""
    with suppress(InputError):  # The page that requires the results reports the error.
        get_scheduler().request_results(
            internals.get_session_id(), jobs, _rerun_state.get().store, is_background=True
        )


def finish_rerun() -> None:
    """Cancel the requests that this rerun did not repeat. While jobs are pending, show progress."""
    state = _rerun_state.get()
    get_scheduler().cancel_requests(internals.get_session_id(), created_before=state.started_at)
    st.session_state["has_pending_jobs"] = state.n_finished < state.n_total
    if state.n_finished < state.n_total:
        text = _(
            "Fitting models: {done:n} of {total:n} done. The numbers so far are provisional.",
            done=state.n_finished,
            total=state.n_total,
        )
        if state.remaining_seconds:
            text += " " + _("Time left: {time}.", time=format_duration(state.remaining_seconds))
        with st.bottom.container(
            key="progress", horizontal=True, wrap=False, vertical_alignment="bottom"
        ):
            st.progress(state.n_finished / state.n_total, text)
            if state.workspace and st.button(_("Stop"), key="stop"):
                state.workspace.stop_jobs()
                st.rerun()
        st.set_page_config(run_every=1)


def cache_data[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Like `st.cache_data`, for configs and score tables. For an upload, cache in its workspace."""
    hash_funcs: Any = dict.fromkeys((ExperimentConfig, ScoreTable, list), _make_cache_key)
    cached_function = st.cache_data(
        max_entries=500, max_size="16MB", show_spinner=False, hash_funcs=hash_funcs
    )(function)

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if (workspace := _rerun_state.get().workspace) is None:
            return cached_function(*args, **kwargs)
        key = function, _make_cache_key([*args, *kwargs.values()])
        with workspace.cache_lock:
            if key not in workspace.cache:
                workspace.cache[key] = function(*args, **kwargs)
            result: Result = workspace.cache[key]
        return result

    return wrapper


def _make_cache_key(value: object) -> str:
    """Return an exact key. Streamlit hashes only a sample of a large array, so keys can collide."""
    if isinstance(value, list):
        return f"[{' '.join(map(_make_cache_key, value))}]"
    if isinstance(value, ScoreTable):
        return value.fingerprint
    return value.cache_key if isinstance(value, ExperimentConfig) else repr(value)
