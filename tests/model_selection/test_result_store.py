from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

from honest_tuning.experiments.leaks import LeakJob
from honest_tuning.model_selection import jobs, score_table
from honest_tuning.model_selection.model_registry import KNN, TREE
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout
from honest_tuning.model_selection.split_strategies import Grouped
from tests.support.tables import make_tied_dataset

DATA = make_tied_dataset(0)
JOB = ExperimentConfig(DATA, TREE).make_job(Holdout(0))
TABLE = JOB.run()


@pytest.fixture
def cache_directory(tmp_path):
    ResultStore(tmp_path).put(TABLE)
    return tmp_path


def test_a_table_survives_a_restart(cache_directory):
    assert_array_equal(ResultStore(cache_directory).get(JOB).scores, TABLE.scores)


def test_a_leaks_scores_survive_a_restart(tmp_path):
    ResultStore(tmp_path).put(scores := LeakJob("days", 1).run())
    assert vars(ResultStore(tmp_path).get(LeakJob("days", 1))) == vars(scores)
    assert ResultStore(tmp_path).get(LeakJob("days", 2)) is None


def test_other_data_candidates_or_versions_miss(cache_directory, monkeypatch):
    X = DATA.X.copy()
    X[17, 3] += 1
    smaller_grid = replace(TREE, hyperparameters=TREE.hyperparameters[:1])
    changes = [
        {"dataset": replace(DATA, X=X)},
        {"dataset": replace(DATA, positive_index=0)},
        {"model_spec": KNN},
        {"model_spec": smaller_grid},
        {"model_spec": replace(TREE, needs_scaling=True)},
        {"strategy": Grouped()},
    ]
    others = [replace(JOB.config, **change).make_job(JOB.split_spec) for change in changes]
    others.append(replace(JOB, split_spec=Holdout(1)))
    assert [ResultStore(cache_directory).get(job) for job in others] == [None] * 7
    assert ResultStore(cache_directory).get(
        replace(JOB.config, ties="first").make_job(JOB.split_spec)
    )
    monkeypatch.setattr(jobs.sklearn, "__version__", "99")
    monkeypatch.setattr(score_table, "get_code_version", jobs.get_code_version.__wrapped__)
    assert ResultStore(cache_directory).get(replace(JOB.config).make_job(JOB.split_spec)) is None


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda _: b"",
        lambda content: content[:1000],
        lambda content: content[:2000] + b"\x01" * 8 + content[2008:],
    ],
    ids=["emptied", "truncated", "changed"],
)
def test_a_corrupt_file_is_a_miss_and_is_rewritten(cache_directory, corrupt):
    (path,) = cache_directory.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert ResultStore(cache_directory).get(JOB) is None
    ResultStore(cache_directory).put(TABLE)
    assert_array_equal(ResultStore(cache_directory).get(JOB).scores, TABLE.scores)


def test_an_unwritable_directory_leaves_the_memory_cache_working(tmp_path):
    (tmp_path / "file").touch()
    store = ResultStore(tmp_path / "file" / "cache")
    store.put(TABLE)
    assert store.get(JOB) is TABLE


def test_both_caches_drop_the_oldest_to_stay_within_bounds(tmp_path):
    max_bytes = 5 * TABLE.scores.nbytes
    table_jobs = [replace(JOB, split_spec=Holdout(seed)) for seed in range(20)]
    for store in (
        ResultStore(tmp_path, memory_bytes=1, disk_bytes=max_bytes),
        ResultStore(None, max_bytes),
    ):
        for job in table_jobs:
            store.put(replace(TABLE, fingerprint=job.fingerprint))
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= max_bytes
        assert store.get(table_jobs[0]) is None
        assert store.get(table_jobs[-1]) is not None
