import pytest

from honest_tuning.classroom.records import HoldoutScores, RoundRules
from honest_tuning.classroom.store import ClassroomStore


class FakeClock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(scope="session")
def rules():
    return RoundRules("biopsies", "tree", max_trials=3)


@pytest.fixture(scope="session")
def scores():
    """Five candidates, of which those at indices 1 and 2 tie on validation."""
    return HoldoutScores(
        seed=987_654_321,
        n_test=100,
        candidate_params=[{"depth": depth} for depth in range(1, 6)],
        validation_scores=[0.71, 0.82, 0.82, 0.93, 0.64],
        test_scores=[0.75, 0.86, 0.77, 0.58, 0.69],
    )


@pytest.fixture
def store(tmp_path, clock):
    return ClassroomStore(tmp_path / "rounds.sqlite3", clock)


@pytest.fixture
def join_code(store, rules, scores):
    """The code of a class with the teacher key "teacher" and one student with the token "ada"."""
    store.create_class("teacher", rules, scores)
    code = store.get_teacher_round("teacher").code
    store.add_student(code, "ada", "Ada")
    return code
