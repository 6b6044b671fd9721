"""The SQLite file: its schema, migrations, transactions and queries."""

import json
import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from honest_tuning.classroom.access import hash_token
from honest_tuning.classroom.records import (
    Ballot,
    HoldoutScores,
    Poll,
    PollStage,
    RoundRules,
    RoundState,
    Student,
    StudentSession,
    Trial,
)
from honest_tuning.errors import InputError

# Migration n upgrades a file from version n to n + 1. Never edit a released migration: add one.
_MIGRATIONS = (
    (
        """CREATE TABLE classes (
            code TEXT PRIMARY KEY,
            teacher_hash TEXT NOT NULL UNIQUE,
            expires REAL NOT NULL,
            joinable INTEGER NOT NULL DEFAULT 1,
            changes INTEGER NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE rounds (
            code TEXT NOT NULL REFERENCES classes ON DELETE CASCADE,
            number INTEGER NOT NULL,
            revealed INTEGER NOT NULL DEFAULT 0,
            dataset TEXT NOT NULL,
            model TEXT NOT NULL,
            tries INTEGER NOT NULL,
            seed INTEGER NOT NULL,
            test_rows INTEGER NOT NULL,
            settings TEXT NOT NULL,  -- These three are JSON lists, with one item a setting.
            validation TEXT NOT NULL,
            test TEXT NOT NULL,
            PRIMARY KEY (code, number)
        )""",
        """CREATE TABLE students (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            code TEXT NOT NULL REFERENCES classes ON DELETE CASCADE,
            seat_hash TEXT NOT NULL UNIQUE,
            nickname TEXT NOT NULL,
            likeness TEXT NOT NULL,
            UNIQUE (code, likeness)
        )""",
        """CREATE TABLE entries (
            student INTEGER NOT NULL REFERENCES students ON DELETE CASCADE,
            round INTEGER NOT NULL,
            tried TEXT NOT NULL,  -- A JSON list of positions in the round's settings.
            locked INTEGER,
            PRIMARY KEY (student, round)
        )""",
    ),
    (
        "ALTER TABLE classes ADD COLUMN notices INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE polls (
            code TEXT NOT NULL REFERENCES classes ON DELETE CASCADE,
            number INTEGER NOT NULL,
            question TEXT NOT NULL,
            stage INTEGER NOT NULL,
            answer REAL,
            PRIMARY KEY (code, number)
        )""",
        """CREATE TABLE ballots (
            student INTEGER NOT NULL REFERENCES students ON DELETE CASCADE,
            poll INTEGER NOT NULL,
            stage INTEGER NOT NULL,
            value REAL NOT NULL,
            PRIMARY KEY (student, poll, stage)
        )""",
    ),
)
SCHEMA_VERSION = len(_MIGRATIONS)


class Database:
    """One SQLite connection that the server's threads share under a lock."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        with _convert_storage_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # The file contains unrevealed scores and nicknames.
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._connection.row_factory = sqlite3.Row
        self._apply_migrations()
        with self.acquire_connection() as connection:
            connection.execute("PRAGMA journal_mode=WAL")
            connection.execute("PRAGMA synchronous=FULL")
            connection.execute("PRAGMA foreign_keys=1")
            connection.execute("PRAGMA secure_delete=1")

    @contextmanager
    def acquire_connection(self) -> Iterator[Connection]:
        with self._lock, _convert_storage_errors():
            yield self._connection

    @contextmanager
    def begin_transaction(self) -> Iterator[Connection]:
        """Commit durably when the block exits, or roll back if it raises."""
        with self.acquire_connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def truncate_wal(self) -> None:
        """Empty the write-ahead log, in which deleted rows would remain readable."""
        with self.acquire_connection() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _apply_migrations(self) -> None:
        with self.begin_transaction() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise InputError(
                    "The rounds on this server were saved by a newer release of the lab. They "
                    "are unchanged; the host has to upgrade the lab to open them."
                )
            for new_version, statements in enumerate(_MIGRATIONS[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version={new_version}"):
                    connection.execute(statement)


@contextmanager
def _convert_storage_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        logging.getLogger(__name__).exception("Cannot read or write the classroom database")
        raise InputError(
            "The server cannot read or save its rounds. The host will find the reason in its log."
        ) from error


def read_round(db: Connection, code: str, max_number: int | None = None) -> RoundState | None:
    """Return the latest round of class `code` whose number is at most `max_number`."""
    row = db.execute(
        """SELECT number, dataset, model, tries, settings, revealed, joinable, expires, changes,
        notices FROM classes JOIN rounds USING (code)
        WHERE code = ? AND number <= ifnull(?, number) ORDER BY number DESC LIMIT 1""",
        [code, max_number],
    ).fetchone()
    if row is None:
        return None
    polls = read_polls(db, code)
    return RoundState(
        code=code,
        number=row["number"],
        rules=RoundRules(row["dataset"], row["model"], row["tries"]),
        candidate_params=json.loads(row["settings"]),
        is_revealed=bool(row["revealed"]),
        is_joinable=bool(row["joinable"]),
        expires_at=row["expires"],
        revision=row["changes"],
        teacher_revision=row["notices"],
        poll_count=len(polls),
        active_poll=next((poll for poll in polls if poll.stage is not PollStage.ENDED), None),
    )


def read_teacher_round(db: Connection, teacher_key: str) -> RoundState | None:
    query = "SELECT code FROM classes WHERE teacher_hash = ?"
    row = db.execute(query, [hash_token(teacher_key)]).fetchone()
    return None if row is None else read_round(db, row["code"])


def read_session(db: Connection, token: str) -> StudentSession | None:
    row = db.execute("SELECT * FROM students WHERE seat_hash = ?", [hash_token(token)]).fetchone()
    if row is None or (round_state := read_round(db, row["code"])) is None:
        return None
    (student,) = read_students(db, round_state.code, round_state.number, student_id=row["id"])
    return StudentSession(round_state, student)


def read_students(
    db: Connection, code: str, round_number: int, student_id: int | None = None
) -> list[Student]:
    """Return the students in join order, with the validation scores of their own trials only."""
    # One aggregated row: every fetch releases the GIL, which is slow to reacquire under load.
    students_json, scores_json = db.execute(
        """SELECT json_group_array(json_array(id, nickname, json(ifnull(tried, '[]')), locked)),
            (SELECT validation FROM rounds WHERE code = :code AND number = :number)
        FROM students LEFT JOIN entries ON student = id AND round = :number
        WHERE code = :code AND id = ifnull(:student_id, id)""",
        {"code": code, "number": round_number, "student_id": student_id},
    ).fetchone()
    scores = json.loads(scores_json or "[]")
    return [
        Student(row_id, nickname, tuple(Trial(i, scores[i]) for i in tried_indices), locked_index)
        for row_id, nickname, tried_indices, locked_index in sorted(json.loads(students_json))
    ]


def read_revealed_scores(db: Connection, code: str, round_number: int) -> HoldoutScores | None:
    """Return `None` unless the round is revealed. No other query reads a seed or a test score."""
    row = db.execute(
        """SELECT seed, test_rows, settings, validation, test
        FROM rounds WHERE code = ? AND number = ? AND revealed""",
        [code, round_number],
    ).fetchone()
    return None if row is None else HoldoutScores(row[0], row[1], *map(json.loads, row[2:]))


def read_polls(db: Connection, code: str) -> list[Poll]:
    (polls_json,) = db.execute(
        """SELECT json_group_array(json_array(number, question, stage, answer))
        FROM polls WHERE code = ?""",
        [code],
    ).fetchone()
    return [
        Poll(number, question_key, PollStage(stage), answer)
        for number, question_key, stage, answer in sorted(json.loads(polls_json))
    ]


def read_closed_ballots(db: Connection, code: str, poll_number: int) -> list[Ballot]:
    """Return each student's votes, sorted by value so that the order identifies nobody.

    A vote in a stage that is still open is returned as `None`.
    """
    (ballots_json,) = db.execute(
        """SELECT json_group_array(json_array(first, second)) FROM (
            SELECT max(CASE ballots.stage WHEN :first THEN value END) AS first,
                max(CASE ballots.stage WHEN :second THEN value END) AS second
            FROM polls JOIN students USING (code) JOIN ballots ON student = id AND poll = number
            WHERE code = :code AND number = :number AND ballots.stage < polls.stage
            GROUP BY student ORDER BY first, second
        )""",
        {
            "code": code,
            "number": poll_number,
            "first": PollStage.FIRST_VOTE,
            "second": PollStage.SECOND_VOTE,
        },
    ).fetchone()
    return [Ballot(*votes) for votes in json.loads(ballots_json)]
