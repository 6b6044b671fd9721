"""The server's worker count and memory budgets, derived from the host's cores and memory."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
from joblib import cpu_count

from honest_tuning.data.files.table import MEGABYTE, Limits

MAX_WORKERS = 4
DEFAULT_MEMORY_MEGABYTES = 3_700
"""Sufficient for the largest upload. `HONEST_TUNING_MEMORY_MB` overrides it."""
IDLE_MEGABYTES = 450
"""The memory of the idle server process and the fork server."""
_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class ResourceLimits:
    n_workers: int
    file_limits: Limits
    receive_bytes: int
    """The budget for all files that are being received or are waiting to be parsed."""
    worker_bytes: int
    """The budget for the process that parses a large file, and separately for all long jobs."""
    upload_store_bytes: int
    """The budget for all uploaded tables and the data derived from them."""
    result_store_bytes: int

    @classmethod
    def from_hardware(cls, memory_megabytes: int, n_cores: int) -> ResourceLimits:
        free_megabytes = max(memory_megabytes - IDLE_MEGABYTES, 100)
        max_file_megabytes = min(200, free_megabytes // 16)
        return cls(
            n_workers=max(1, min(n_cores, MAX_WORKERS, free_megabytes // 200)),
            file_limits=Limits(megabytes=max_file_megabytes, cells=125_000 * max_file_megabytes),
            receive_bytes=free_megabytes * MEGABYTE // 8,
            worker_bytes=free_megabytes * MEGABYTE * 2 // 5,
            upload_store_bytes=free_megabytes * MEGABYTE * 3 // 10,
            result_store_bytes=min(128, free_megabytes // 8) * MEGABYTE,
        )


@cache
def get_resource_limits() -> ResourceLimits:
    configured_megabytes = int(os.environ.get("HONEST_TUNING_MEMORY_MB", DEFAULT_MEMORY_MEGABYTES))
    memory_megabytes = min(configured_megabytes, _get_memory_limit() // MEGABYTE)
    return ResourceLimits.from_hardware(memory_megabytes, cpu_count())


def _get_memory_limit() -> int:
    """Return the physical memory in bytes, or the cgroup limit, which psutil ignores, if lower."""
    limits = [int(psutil.virtual_memory().total)]
    for path in _CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):  # The file is missing, or contains "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)
