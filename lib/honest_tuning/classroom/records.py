"""The records that the store accepts and returns. Only `HoldoutScores` contains secret values."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple


@dataclass(frozen=True)
class RoundRules:
    dataset_key: str
    model_key: str
    max_trials: int


@dataclass(frozen=True)
class HoldoutScores:
    """The seed of a round's split, and the validation and test score of every candidate."""

    seed: int
    n_test: int
    candidate_params: list[dict[str, Any]]
    validation_scores: list[float]
    test_scores: list[float]


class PollStage(IntEnum):
    """The integer values are stored in the database, and must not change."""

    FIRST_VOTE = 1
    DISCUSSION = 2
    SECOND_VOTE = 3
    ANSWERED = 4
    ENDED = 5


class Poll(NamedTuple):
    number: int
    question_key: str
    stage: PollStage
    answer: float | None

    @property
    def is_open(self) -> bool:
        return self.stage in (PollStage.FIRST_VOTE, PollStage.SECOND_VOTE)


class Ballot(NamedTuple):
    """One student's two votes in a poll, without the student's identity."""

    first_vote: float | None
    second_vote: float | None


@dataclass(frozen=True)
class RoundState:
    code: str
    number: int
    rules: RoundRules
    candidate_params: list[dict[str, Any]]
    is_revealed: bool
    is_joinable: bool
    expires_at: float
    revision: int
    """Incremented by every change to the class."""
    teacher_revision: int
    """Incremented by every action of the teacher, after which each student's page must rerun."""
    poll_count: int
    active_poll: Poll | None
    """The poll that has not ended, if any. The pages show it instead of the round."""

    @property
    def revealed_round_count(self) -> int:
        """The number of revealed rounds of the class, up to and including this one."""
        return self.number if self.is_revealed else self.number - 1


class Trial(NamedTuple):
    candidate_index: int
    validation_score: float


@dataclass(frozen=True)
class Student:
    """A member of the class, with their trials in one round."""

    id: int
    nickname: str
    trials: tuple[Trial, ...]
    locked_index: int | None
    """The index of the candidate that the student locked in, if any."""

    @property
    def selected_trial(self) -> Trial | None:
        """The locked trial, or else the earliest trial with the best validation score."""
        eligible = [
            trial for trial in self.trials if self.locked_index in (None, trial.candidate_index)
        ]
        return max(eligible, key=lambda trial: round(trial.validation_score, 10), default=None)


class StudentSession(NamedTuple):
    round_state: RoundState
    student: Student
