"""Students' ranks: by validation score during a round, and also by test score after the reveal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from scipy.stats import rankdata

from honest_tuning.classroom.records import HoldoutScores, Student, Trial


def rank_scores(scores: Sequence[float]) -> list[int]:
    """Return competition ranks (1, 1, 3), best first, of `scores` rounded to 0.1 points."""
    ranks = rankdata([-round(100 * score, 1) for score in scores], method="min")
    return [int(rank) for rank in ranks]


class LeaderboardEntry(NamedTuple):
    rank: int
    student: Student
    selected_trial: Trial


def build_leaderboard(students: Sequence[Student]) -> list[LeaderboardEntry]:
    """Return the students who have a trial, sorted by validation rank and then by join order."""
    selections = [(student, trial) for student in students if (trial := student.selected_trial)]
    ranks = rank_scores([trial.validation_score for _student, trial in selections])
    entries = (
        LeaderboardEntry(rank, student, trial)
        for rank, (student, trial) in zip(ranks, selections, strict=True)
    )
    return sorted(entries, key=lambda entry: entry.rank)


@dataclass(frozen=True)
class StudentResult:
    student: Student
    candidate_index: int
    validation_score: float
    test_score: float
    validation_rank: int
    test_rank: int


class MeanScores(NamedTuple):
    validation: float
    test: float

    @classmethod
    def from_results(cls, student_results: Sequence[StudentResult]) -> Self:
        return cls(
            fmean(result.validation_score for result in student_results),
            fmean(result.test_score for result in student_results),
        )

    @property
    def gap(self) -> float:
        return self.validation - self.test


@dataclass(frozen=True)
class RoundResults:
    round_number: int
    scores: HoldoutScores
    student_results: list[StudentResult]
    """One result for each student who has a trial, in leaderboard order."""

    @classmethod
    def from_students(
        cls, round_number: int, scores: HoldoutScores, students: Sequence[Student]
    ) -> Self:
        entries = build_leaderboard(students)
        test_scores = [
            scores.test_scores[entry.selected_trial.candidate_index] for entry in entries
        ]
        student_results = [
            StudentResult(
                student, trial.candidate_index, trial.validation_score, test_score, rank, test_rank
            )
            for (rank, student, trial), test_score, test_rank in zip(
                entries, test_scores, rank_scores(test_scores), strict=True
            )
        ]
        return cls(round_number, scores, student_results)

    @property
    def winners(self) -> list[StudentResult]:
        """The results with validation rank 1."""
        return [result for result in self.student_results if result.validation_rank == 1]

    @property
    def overtaken_count(self) -> int:
        """The number of students outranked on the test by one with a worse validation rank."""
        counts = Counter(
            (result.validation_rank, result.test_rank) for result in self.student_results
        )
        return sum(
            count
            for (validation_rank, test_rank), count in counts.items()
            if any(
                other_validation_rank > validation_rank and other_test_rank < test_rank
                for other_validation_rank, other_test_rank in counts
            )
        )

    @property
    def tried_indices(self) -> list[int]:
        """The sorted indices of the candidates that at least one student tried."""
        return sorted(
            {
                trial.candidate_index
                for result in self.student_results
                for trial in result.student.trials
            }
        )

    @property
    def baseline_gap(self) -> float:
        """Validation minus test score, averaged over all candidates: the gap without selection."""
        return fmean(self.scores.validation_scores) - fmean(self.scores.test_scores)
