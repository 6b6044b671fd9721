"""A bounded cache of job results, in memory and on disk."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache

from honest_tuning.home import get_home_directory
from honest_tuning.model_selection.jobs import (
    ArrayResult,
    Job,
    ProgressCallback,
    run_jobs,
    track_progress,
)

MAX_MEMORY_BYTES = 128 * 2**20
MAX_DISK_BYTES = 256 * 2**20


class ResultStore:
    """Keeps the most recently used results. A store for users' data must have no `directory`."""

    def __init__(
        self,
        directory: Path | None = None,
        memory_bytes: int = MAX_MEMORY_BYTES,
        disk_bytes: int = MAX_DISK_BYTES,
    ) -> None:
        self._directory = directory
        self._disk_bytes = disk_bytes
        # A result that exceeds `memory_bytes` is kept until the next one arrives.
        self._results: LRUCache[str, Any] = LRUCache(
            memory_bytes, lambda result: min(result.nbytes, memory_bytes)
        )
        self._free_disk_bytes = 0  # Measured at the first write.
        self._lock = threading.Lock()

    @classmethod
    def open_default(cls, memory_bytes: int = MAX_MEMORY_BYTES) -> ResultStore:
        """Return a store in the user's data directory."""
        return cls(get_home_directory() / "cache", memory_bytes)

    def get(self, job: Job) -> Any:
        with self._lock:
            result = self._results.get(job.fingerprint)
        if result is None and (result := self._read_file(job)) is not None:
            self._cache_in_memory(result)
        return result

    def put(self, result: Any) -> None:
        if isinstance(result, ArrayResult):
            self._write_file(result)
        self._cache_in_memory(result)

    def get_leading(self, jobs: Sequence[Job]) -> list[Any]:
        """Return the results of `jobs` up to the first that is missing."""
        return list(takewhile(bool, map(self.get, jobs)))

    def get_or_compute(
        self,
        jobs: Sequence[Job],
        progress: bool | ProgressCallback | None = None,
        n_jobs: int | None = None,
    ) -> list[Any]:
        """Return the results of `jobs` in order, running those that are not stored."""
        results = {job.fingerprint: self.get(job) for job in jobs}
        missing = [job for job in jobs if results[job.fingerprint] is None]
        with track_progress(progress, len(missing)) as advance:

            def store_result(result: Any) -> None:
                self.put(result)
                results[result.fingerprint] = result
                advance()

            run_jobs(missing, store_result, n_jobs)
        return [results[job.fingerprint] for job in jobs]

    def _cache_in_memory(self, result: Any) -> None:
        with self._lock:
            self._results[result.fingerprint] = result

    def _read_file(self, job: Job) -> ArrayResult | None:
        if self._directory is None or job.result_type is None:
            return None
        path = self._directory / f"{job.fingerprint}.npz"
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                result = job.result_type(
                    job.fingerprint, **{key: arrays[key][()] for key in arrays}
                )
        except Exception:  # The file is missing or corrupt (each array has a checksum).
            return None
        with suppress(OSError):
            path.touch()
        return result

    def _write_file(self, result: ArrayResult) -> None:
        if self._directory is None:
            return
        path = self._directory / f"{result.fingerprint}.npz"
        temporary_path = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}.npz")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(temporary_path, **result.arrays)
            self._free_disk_bytes -= temporary_path.stat().st_size
            temporary_path.replace(path)
            if self._free_disk_bytes < 0:
                self._evict_files(path.parent)

    def _evict_files(self, directory: Path) -> None:
        """Delete the least recently used files, down to 80% of the limit."""
        files = [(path.stat(), path) for path in directory.glob("*.npz")]
        used_bytes = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            if used_bytes + status.st_size > 0.8 * self._disk_bytes:
                path.unlink(missing_ok=True)
            else:
                used_bytes += status.st_size
        self._free_disk_bytes = self._disk_bytes - used_bytes
