"""The rules of rounds and polls. Every action is one idempotent transaction.

Callers generate the `teacher_key` and a student's `token` in advance, and pass the round or poll
that their page shows. A double click or a stale page therefore cannot apply an action twice.
"""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from honest_tuning.classroom import database, limits
from honest_tuning.classroom.access import (
    generate_code,
    hash_token,
    make_nickname_key,
    sanitize_nickname,
)
from honest_tuning.classroom.database import Database
from honest_tuning.classroom.records import (
    Ballot,
    HoldoutScores,
    Poll,
    PollStage,
    RoundRules,
    RoundState,
    Student,
    StudentSession,
)
from honest_tuning.classroom.standings import RoundResults
from honest_tuning.errors import Argument, InputError
from honest_tuning.i18n import Message

_RETENTION_SECONDS = limits.RETENTION_DAYS * 24 * 3600
_CLEANUP_INTERVAL_SECONDS = 60
_POLL_TRANSITIONS = {
    PollStage.FIRST_VOTE: {PollStage.DISCUSSION, PollStage.ENDED},
    PollStage.DISCUSSION: {PollStage.SECOND_VOTE, PollStage.ANSWERED, PollStage.ENDED},
    PollStage.SECOND_VOTE: {PollStage.ANSWERED, PollStage.ENDED},
    PollStage.ANSWERED: {PollStage.ENDED},
}


class ClassroomStore:
    """The classes in the SQLite file at `path`, with their rounds, students and polls."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self._database = Database(path)
        self._clock = clock
        self._last_cleanup_time = -math.inf

    # Methods that require the join code

    def get_round(self, code: str, round_number: int | None = None) -> RoundState | None:
        """Return round `round_number` of class `code`, by default its latest round."""
        with self._acquire_connection() as db:
            return database.read_round(db, code, round_number)

    def get_students(self, round_state: RoundState) -> list[Student]:
        with self._acquire_connection() as db:
            return database.read_students(db, round_state.code, round_state.number)

    def get_results(self, code: str, round_number: int) -> RoundResults:
        with self._acquire_connection() as db:
            scores = database.read_revealed_scores(db, code, round_number)
            students = database.read_students(db, code, round_number)
        if scores is None:
            raise InputError(
                "Round {number:n} has no results: it is not revealed yet, or it was deleted.",
                number=round_number,
            )
        return RoundResults.from_students(round_number, scores, students)

    def get_polls(self, code: str) -> list[Poll]:
        with self._acquire_connection() as db:
            return database.read_polls(db, code)

    def get_closed_ballots(self, code: str, poll_number: int) -> list[Ballot]:
        with self._acquire_connection() as db:
            return database.read_closed_ballots(db, code, poll_number)

    def count_votes(self, code: str, poll: Poll) -> int:
        """Return the number of students who have voted in `poll.stage`."""
        with self._acquire_connection() as db:
            (vote_count,) = db.execute(
                """SELECT count(*) FROM ballots JOIN students ON student = id
                WHERE code = ? AND poll = ? AND stage = ?""",
                [code, poll.number, poll.stage],
            ).fetchone()
        return int(vote_count)

    def add_student(self, code: str, token: str, nickname: str) -> None:
        nickname = sanitize_nickname(nickname)
        nickname_key = make_nickname_key(nickname)
        with self._begin_transaction() as db:
            if database.read_session(db, token):
                return
            if not _require_round(database.read_round(db, code)).is_joinable:
                raise InputError("Your teacher has closed this round to new students.")
            student_count, is_taken = db.execute(
                "SELECT count(*), total(likeness = ?) FROM students WHERE code = ?",
                [nickname_key, code],
            ).fetchone()
            if student_count >= limits.MAX_STUDENTS:
                raise InputError(
                    "This round is full: it has {count:n} students.", count=student_count
                )
            if is_taken:
                raise InputError("“{nickname}” is taken. Choose another.", nickname=nickname)
            db.execute(
                "INSERT INTO students (code, seat_hash, nickname, likeness) VALUES (?, ?, ?, ?)",
                [code, hash_token(token), nickname, nickname_key],
            )
            _increment_revision(db, code)

    # Methods for a student

    def get_session(self, token: str) -> StudentSession | None:
        with self._acquire_connection() as db:
            return database.read_session(db, token)

    def get_teacher_revision(self, token: str) -> int | None:
        """Return `teacher_revision` of the student's class, with a query cheap enough to poll."""
        with self._acquire_connection() as db:
            row = db.execute(
                "SELECT notices FROM students JOIN classes USING (code) WHERE seat_hash = ?",
                [hash_token(token)],
            ).fetchone()
        return None if row is None else int(row["notices"])

    def get_ballot(self, student_id: int, poll: Poll) -> Ballot:
        with self._acquire_connection() as db:
            query = "SELECT stage, value FROM ballots WHERE student = ? AND poll = ?"
            votes = dict(map(tuple, db.execute(query, [student_id, poll.number])))
        return Ballot(votes.get(PollStage.FIRST_VOTE), votes.get(PollStage.SECOND_VOTE))

    def add_trial(self, token: str, round_number: int, candidate_index: int) -> None:
        """Record a trial. A repeated `candidate_index` does not count towards `max_trials`."""
        with self._begin_student_transaction(token) as (db, (round_state, student)):
            _require_open_round(round_state, round_number)
            tried_indices = [trial.candidate_index for trial in student.trials]
            if candidate_index in tried_indices:
                return
            if student.locked_index is not None:
                raise InputError("You have already locked in your choice.")
            if len(tried_indices) >= round_state.rules.max_trials:
                raise InputError("You have no tries left.")
            if candidate_index not in range(len(round_state.candidate_params)):
                raise InputError(
                    "{name} must be in [{low:n}, {high:n}]; got {value}.",
                    name=Argument("candidate_index"),
                    low=0,
                    high=len(round_state.candidate_params) - 1,
                    value=candidate_index,
                )
            db.execute(
                "REPLACE INTO entries (student, round, tried) VALUES (?, ?, ?)",
                [student.id, round_number, json.dumps([*tried_indices, candidate_index])],
            )

    def lock_candidate(self, token: str, round_number: int, candidate_index: int) -> None:
        with self._begin_student_transaction(token) as (db, (round_state, student)):
            _require_open_round(round_state, round_number)
            if student.locked_index not in (None, candidate_index):
                raise InputError("You have already locked in your choice.")
            if all(trial.candidate_index != candidate_index for trial in student.trials):
                raise InputError("You can only lock in a setting that you have tried.")
            db.execute(
                "UPDATE entries SET locked = ? WHERE student = ? AND round = ?",
                [candidate_index, student.id, round_number],
            )

    def cast_vote(
        self, token: str, poll: Poll, value: float, is_valid: Callable[[float], bool]
    ) -> None:
        """Record `value`, replacing the student's earlier vote in the same stage of `poll`."""
        with self._begin_student_transaction(token) as (db, (round_state, student)):
            if round_state.active_poll != poll or not poll.is_open:
                raise InputError("That came too late: the vote is closed.")
            if not is_valid(value):
                raise InputError("{value:g} is not a valid answer to this question.", value=value)
            db.execute(
                "REPLACE INTO ballots (student, poll, stage, value) VALUES (?, ?, ?, ?)",
                [student.id, poll.number, poll.stage, value],
            )

    # Methods that require the teacher key

    def create_class(self, teacher_key: str, rules: RoundRules, scores: HoldoutScores) -> None:
        """Create a class with a unique join code, and its first round."""
        with self._begin_transaction() as db:
            if database.read_teacher_round(db, teacher_key):
                return
            codes = {row["code"] for row in db.execute("SELECT code FROM classes")}
            if len(codes) >= limits.MAX_CLASSES:
                raise InputError(
                    "This server already has {count:n} rounds open, which is its limit. One has "
                    "to be deleted or expire first.",
                    count=len(codes),
                )
            while (code := generate_code()) in codes:
                pass
            db.execute(
                "INSERT INTO classes (code, teacher_hash, expires) VALUES (?, ?, 0)",
                [code, hash_token(teacher_key)],
            )
            self._insert_round(db, code, 1, rules, scores)

    def get_teacher_round(self, teacher_key: str) -> RoundState | None:
        with self._acquire_connection() as db:
            return database.read_teacher_round(db, teacher_key)

    def reveal_round(self, teacher_key: str, round_number: int) -> None:
        with self._begin_teacher_transaction(teacher_key) as (db, round_state):
            db.execute(
                "UPDATE rounds SET revealed = 1 WHERE code = ? AND number = ?",
                [round_state.code, round_number],
            )

    def start_next_round(
        self, teacher_key: str, previous_number: int, rules: RoundRules, scores: HoldoutScores
    ) -> None:
        """Add the round after `previous_number`. The join code and all tokens remain valid."""
        with self._begin_teacher_transaction(teacher_key) as (db, round_state):
            if round_state.number != previous_number:
                return
            if not round_state.is_revealed:
                raise InputError("Reveal this round before you start another.")
            if previous_number >= limits.MAX_ROUNDS:
                raise InputError(
                    "A class can play at most {limit:n} rounds.", limit=previous_number
                )
            self._insert_round(db, round_state.code, previous_number + 1, rules, scores)

    def start_poll(self, teacher_key: str, poll_count: int, question_key: str) -> None:
        """Add a poll, unless one is active or the `poll_count` that the page shows is stale."""
        with self._begin_teacher_transaction(teacher_key) as (db, round_state):
            if round_state.active_poll or round_state.poll_count != poll_count:
                return
            if poll_count >= limits.MAX_POLLS:
                raise InputError("A class can hold at most {limit:n} votes.", limit=poll_count)
            db.execute(
                "INSERT INTO polls (code, number, question, stage) VALUES (?, ?, ?, ?)",
                [round_state.code, poll_count + 1, question_key, PollStage.FIRST_VOTE],
            )
            self._refresh_expiry(db, round_state.code)

    def advance_poll(
        self, teacher_key: str, poll: Poll, stage: PollStage, answer: float | None = None
    ) -> None:
        """Move `poll` to `stage`. `answer` is stored only with `ANSWERED`, so it cannot leak."""
        stored_answer = answer if stage is PollStage.ANSWERED else None
        with self._begin_teacher_transaction(teacher_key) as (db, round_state):
            if round_state.active_poll == poll and stage in _POLL_TRANSITIONS[poll.stage]:
                db.execute(
                    """UPDATE polls SET stage = ?, answer = ifnull(?, answer)
                    WHERE code = ? AND number = ?""",
                    [stage, stored_answer, round_state.code, poll.number],
                )

    def set_joinable(self, teacher_key: str, is_joinable: bool) -> None:
        with self._begin_teacher_transaction(teacher_key) as (db, round_state):
            db.execute(
                "UPDATE classes SET joinable = ? WHERE code = ?", [is_joinable, round_state.code]
            )

    def remove_student(self, teacher_key: str, student_id: int) -> None:
        """Delete the student, with their trials and votes in all rounds and polls."""
        with self._begin_teacher_transaction(teacher_key) as (db, round_state):
            db.execute(
                "DELETE FROM students WHERE id = ? AND code = ?", [student_id, round_state.code]
            )
        self._database.truncate_wal()

    def delete_class(self, teacher_key: str) -> None:
        with self._begin_transaction() as db:
            db.execute("DELETE FROM classes WHERE teacher_hash = ?", [hash_token(teacher_key)])
        self._database.truncate_wal()

    # Expiry and transactions

    def delete_expired_classes(self) -> None:
        """Run the deletion at most once per `_CLEANUP_INTERVAL_SECONDS`; every access calls it."""
        now = self._clock()
        if now - self._last_cleanup_time >= _CLEANUP_INTERVAL_SECONDS:
            with self._database.begin_transaction() as db:
                deleted_count = db.execute("DELETE FROM classes WHERE expires <= ?", [now]).rowcount
            self._last_cleanup_time = now
            if deleted_count:
                self._database.truncate_wal()

    def _insert_round(
        self, db: Connection, code: str, round_number: int, rules: RoundRules, scores: HoldoutScores
    ) -> None:
        if rules.max_trials not in limits.MAX_TRIALS_RANGE:
            raise InputError(
                "{name} must be in [{low:n}, {high:n}]; got {value}.",
                name=Argument("max_trials", control=Message("Tries per student")),
                low=limits.MAX_TRIALS_RANGE[0],
                high=limits.MAX_TRIALS_RANGE[-1],
                value=rules.max_trials,
            )
        db.execute(
            """INSERT INTO rounds
            (code, number, dataset, model, tries, seed, test_rows, settings, validation, test)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            [
                code,
                round_number,
                rules.dataset_key,
                rules.model_key,
                rules.max_trials,
                scores.seed,
                scores.n_test,
                json.dumps(scores.candidate_params),
                json.dumps(scores.validation_scores),
                json.dumps(scores.test_scores),
            ],
        )
        self._refresh_expiry(db, code)

    def _refresh_expiry(self, db: Connection, code: str) -> None:
        expires_at = self._clock() + _RETENTION_SECONDS
        db.execute("UPDATE classes SET expires = ? WHERE code = ?", [expires_at, code])

    @contextmanager
    def _begin_student_transaction(self, token: str) -> Iterator[tuple[Connection, StudentSession]]:
        with self._begin_transaction() as db:
            if (session := database.read_session(db, token)) is None:
                raise InputError("You are no longer in this round.")
            yield db, session
            _increment_revision(db, session.round_state.code)

    @contextmanager
    def _begin_teacher_transaction(
        self, teacher_key: str
    ) -> Iterator[tuple[Connection, RoundState]]:
        with self._begin_transaction() as db:
            round_state = _require_round(database.read_teacher_round(db, teacher_key))
            yield db, round_state
            _increment_revision(db, round_state.code)
            db.execute(
                "UPDATE classes SET notices = notices + 1 WHERE code = ?", [round_state.code]
            )

    @contextmanager
    def _acquire_connection(self) -> Iterator[Connection]:
        self.delete_expired_classes()
        with self._database.acquire_connection() as db:
            yield db

    @contextmanager
    def _begin_transaction(self) -> Iterator[Connection]:
        self.delete_expired_classes()
        with self._database.begin_transaction() as db:
            yield db


def _require_round(round_state: RoundState | None) -> RoundState:
    if round_state is None:
        raise InputError("This round has been deleted or has expired.")
    return round_state


def _require_open_round(round_state: RoundState, expected_number: int) -> None:
    if round_state.is_revealed or round_state.number != expected_number:
        raise InputError("That came too late: the round has been revealed.")


def _increment_revision(db: Connection, code: str) -> None:
    db.execute("UPDATE classes SET changes = changes + 1 WHERE code = ?", [code])
