import gc
import os
import sys
from contextlib import suppress

import joblib
import pytest
from hypothesis import settings

# The tests run in parallel processes, so native thread pools would oversubscribe the cores.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


PRIORITY_PATH_PATTERNS = (
    "pages/test_course",
    "browser/test_round",
    "test_spark",
    "pages/",
    "browser/",
    "model_selection/",
)
"""Slow files and those that warm the cache run first. Fast files then balance the workers."""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [pattern not in item.nodeid for pattern in PRIORITY_PATH_PATTERNS])


def pytest_collection_finish():
    gc.set_threshold(50_000)  # As in the server: fewer garbage collections save time.


@pytest.fixture(scope="session", autouse=True)
def temporary_home(tmp_path_factory):
    """A temporary `HONEST_TUNING_HOME`. All xdist workers share its cache of fit results."""
    home, base_directory = tmp_path_factory.mktemp("home"), tmp_path_factory.getbasetemp()
    cache_directory = (
        base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    ) / "cache"
    cache_directory.mkdir(exist_ok=True)
    with suppress(OSError):  # If Windows refuses the symlink, each worker has its own cache.
        (home / "cache").symlink_to(cache_directory)
        os.environ["TESTS_CACHE"] = str(cache_directory)
    os.environ["HONEST_TUNING_HOME"] = str(home)


@pytest.fixture(scope="session", autouse=True)
def sequential_joblib_config():
    """Use `n_jobs=1`, to avoid import time in workers. test_workers.py covers parallel runs."""
    with joblib.parallel_config(n_jobs=1):
        yield


@pytest.fixture(autouse=True)
def restored_main_module(monkeypatch):
    """AppTest leaves its script as `__main__`, which a process spawned later would execute."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HONEST_TUNING_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
