import hashlib
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from honest_tuning.classroom.database import SCHEMA_VERSION
from honest_tuning.classroom.store import ClassroomStore
from honest_tuning.errors import InputError

# A file as written by the first release. Every later release must open it, so never change it.
VERSION_1_SQL = """
CREATE TABLE classes (code TEXT PRIMARY KEY, teacher_hash TEXT NOT NULL UNIQUE,
    expires REAL NOT NULL, joinable INTEGER NOT NULL DEFAULT 1, changes INTEGER NOT NULL DEFAULT 0);
CREATE TABLE rounds (code TEXT NOT NULL REFERENCES classes ON DELETE CASCADE,
    number INTEGER NOT NULL, revealed INTEGER NOT NULL DEFAULT 0, dataset TEXT NOT NULL,
    model TEXT NOT NULL, tries INTEGER NOT NULL, seed INTEGER NOT NULL, test_rows INTEGER NOT NULL,
    settings TEXT NOT NULL, validation TEXT NOT NULL, test TEXT NOT NULL,
    PRIMARY KEY (code, number));
CREATE TABLE students (id INTEGER PRIMARY KEY AUTOINCREMENT,
    code TEXT NOT NULL REFERENCES classes ON DELETE CASCADE, seat_hash TEXT NOT NULL UNIQUE,
    nickname TEXT NOT NULL, likeness TEXT NOT NULL, UNIQUE (code, likeness));
CREATE TABLE entries (student INTEGER NOT NULL REFERENCES students ON DELETE CASCADE,
    round INTEGER NOT NULL, tried TEXT NOT NULL, locked INTEGER, PRIMARY KEY (student, round));
INSERT INTO classes VALUES ('BCD234', '{teacher}', 2000000, 1, 4);
INSERT INTO rounds VALUES ('BCD234', 1, 0, 'wine', 'knn', 3, 4000000000, 54,
    '[{{"n_neighbors": 1, "weights": "uniform"}}, {{"n_neighbors": 3, "weights": "uniform"}}]',
    '[0.9, 0.95]', '[0.875, 0.75]');
INSERT INTO students VALUES (1, 'BCD234', '{student}', 'Zoë', 'zoë');
INSERT INTO entries VALUES (1, 1, '[1, 0]', 0);
PRAGMA user_version = 1;
"""


def execute_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def read_database_files(directory):
    return b"".join(path.read_bytes() for path in directory.glob("rounds.sqlite3*"))


def test_version_1_file_is_migrated_and_accepts_new_actions(tmp_path, clock):
    hashes = {name: hashlib.sha256(name.encode()).hexdigest() for name in ("teacher", "student")}
    execute_script(tmp_path / "old", VERSION_1_SQL.format(**hashes))
    store = ClassroomStore(tmp_path / "old", clock)
    round_state, student = store.get_session("student")
    assert round_state.candidate_params[1] == {"n_neighbors": 3, "weights": "uniform"}
    assert (student.nickname, student.trials) == ("Zoë", ((1, 0.95), (0, 0.9)))
    store.add_student("BCD234", "new", "Ben")
    store.add_trial("new", 1, 1)
    store.reveal_round("teacher", 1)
    results = store.get_results("BCD234", 1)
    assert [(result.student.nickname, result.test_score) for result in results.student_results] == [
        ("Ben", 0.75),
        ("Zoë", 0.875),
    ]
    assert results.scores.seed == 4_000_000_000
    store.start_poll("teacher", 0, "gap")
    store.cast_vote("student", poll := store.get_teacher_round("teacher").active_poll, 2.5, bool)
    assert ClassroomStore(tmp_path / "old", clock).get_ballot(student.id, poll) == (2.5, None)


def test_file_from_a_newer_release_is_rejected_and_unmodified(tmp_path):
    execute_script(
        tmp_path / "new", f"CREATE TABLE other (x); PRAGMA user_version = {SCHEMA_VERSION + 1}"
    )
    expected = (tmp_path / "new").read_bytes()
    with pytest.raises(InputError, match="newer release"):
        ClassroomStore(tmp_path / "new")
    assert (tmp_path / "new").read_bytes() == expected


@pytest.mark.parametrize("name", ["damaged", "damaged/below a file"])
def test_unusable_file_raises_input_error(tmp_path, name):
    (tmp_path / "damaged").write_text("not a database" * 100)
    with pytest.raises(InputError, match="cannot read or save"):
        ClassroomStore(tmp_path / name)


def test_file_is_owner_only_and_contains_no_token(store, rules, scores, tmp_path):
    store.create_class("the teacher's key", rules, scores)
    store.add_student(
        store.get_teacher_round("the teacher's key").code, "the student's token", "Ada"
    )
    assert b"Ada" in read_database_files(tmp_path)
    assert b"teacher's key" not in read_database_files(tmp_path)
    assert b"student's token" not in read_database_files(tmp_path)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}


@pytest.mark.parametrize("cause", ["removed", "deleted", "expired"])
def test_deleted_nickname_is_absent_from_the_files(store, join_code, clock, tmp_path, cause):
    store.add_student(join_code, "token", "Rumpelstiltskin")
    store.add_trial("token", 1, 0)
    if cause == "removed":
        store.remove_student("teacher", store.get_session("token").student.id)
    elif cause == "deleted":
        store.delete_class("teacher")
    else:
        clock.now += 15 * 24 * 3600
    assert store.get_session("token") is None
    assert b"umpelstiltskin" not in read_database_files(tmp_path)


def test_committed_trial_survives_sigkill(store, join_code, clock, tmp_path):
    program = (
        "import os, pathlib\n"
        "from honest_tuning.classroom.store import ClassroomStore\n"
        f"store = ClassroomStore(pathlib.Path('rounds.sqlite3'), lambda: {clock.now})\n"
        "store.add_trial('ada', 1, 3)\n"
        f"os.kill(os.getpid(), {signal.SIGKILL.value})"
    )
    process = subprocess.run([sys.executable, "-c", program], cwd=tmp_path)
    assert process.returncode == -signal.SIGKILL
    reopened_store = ClassroomStore(tmp_path / "rounds.sqlite3", clock)
    assert reopened_store.get_session("ada").student.trials == ((3, 0.93),)
