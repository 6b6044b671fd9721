"""Ranks, and the debrief's summaries of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from honest_tuning.classroom.records import HoldoutScores, Student, Trial
from honest_tuning.classroom.standings import RoundResults
from honest_tuning.dashboard.views.classroom import debrief
from honest_tuning.dashboard.views.classroom.components import format_nicknames
from honest_tuning.experiments.search import BestCandidates

SCORES = st.integers(9000, 9040).map(lambda score: score / 10_000)


def make_results(*score_pairs, untried=()):
    """Return results with one student for each (validation, test) pair in `score_pairs`."""
    validation, test = map(list, zip(*score_pairs, *untried, strict=True))
    scores = HoldoutScores(1_234_567, 200, [{"n": n} for n in range(len(test))], validation, test)
    students = [Student(n, f"S{n}", (Trial(n, validation[n]),), n) for n in range(len(score_pairs))]
    return RoundResults.from_students(1, scores, students)


def join_as_plain_text(sentences):
    return " ".join(sentences).replace("**", "")


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=12))
def test_rank_is_one_plus_the_count_of_higher_rounded_scores(score_pairs):
    results: RoundResults = make_results(*score_pairs)
    rounded = [[float(f"{100 * score:.1f}") for score in pair] for pair in score_pairs]
    for result in results.student_results:
        validation, test = rounded[result.student.id]
        assert result.validation_rank == 1 + sum(other > validation for other, _test in rounded)
        assert result.test_rank == 1 + sum(other > test for _validation, other in rounded)
    assert results.overtaken_count == sum(
        any(other[0] < validation and other[1] > test for other in rounded)
        for validation, test in rounded
    )


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([(0.9, 0.7), (0.8, 0.8)], "S0 won on validation with 90.0%, but fell to place 2 of 2"),
        ([(0.9, 0.7), (0.8, 0.8)], "1 of 2 was overtaken"),
        ([(0.8, 0.7), (0.9, 0.8)], "S1 won on validation with 90.0%, and stayed first"),
        ([(0.9, 0.8), (0.8, 0.8)], "nobody beat their 80.0%"),
        ([(0.9, 0.8), (0.9, 0.7)], "they averaged 75.0%. Still first: 1 of 2"),
        ([(0.9, 0.8)], "no ranking to reshuffle"),
    ],
)
def test_summary_states_the_test_rank_of_the_winner(scores, expected):
    assert expected in join_as_plain_text(debrief.build_round_summary(make_results(*scores)))


@pytest.mark.parametrize(
    ("untried", "baseline_gap", "selection_bias", "conclusion"),
    [
        ((0.7, 0.7), "+5.00", "+5.00", "a larger gap"),
        ((0.7, 0.5), "+15.00", "−5.00", "a smaller gap"),
        ((0.7, 0.6), "+10.00", "+0.00", "no visible difference"),
    ],
)
def test_baseline_gap_and_selection_bias_sum_to_the_mean_gap(
    untried, baseline_gap, selection_bias, conclusion
):
    text = join_as_plain_text(
        debrief.build_round_summary(make_results((0.9, 0.8), untried=[untried]))
    )
    assert f"+10.0 points. {baseline_gap} of that is this split's luck" in text
    assert f"{selection_bias} is selection" in text
    assert conclusion in text


@pytest.mark.parametrize(
    ("gaps", "larger_count", "conclusion"),
    [
        ([0.03, 0.04, 0.05], 2, "promises too much"),
        ([-0.05, 0.0, 0.05], 1, "does not show"),
        ([-0.03, -0.04, -0.05], 0, "too modest"),
    ],
)
def test_replay_summary_compares_the_gap_with_other_splits(gaps, larger_count, conclusion):
    replay_winners = BestCandidates(np.zeros(3, dtype=int), 0.8 + np.array(gaps), np.full(3, 0.8))
    text = join_as_plain_text(
        debrief.build_replay_summary(make_results((0.93, 0.9), (0.8, 0.8)), replay_winners)
    )
    assert f"on 3 other splits, had a larger gap on {larger_count} of them" in text
    assert conclusion in text


@pytest.mark.parametrize(
    ("nicknames", "expected"),
    [
        (["A" * 20], "A" * 20),
        (["Ada", "Ben", "Chiara"], "Ada, Ben, Chiara"),
        (["Ada", "Benedikt", "Chiara"], "Ada and 2 more"),
        (["Giovanni Battista", "Ada"], "2 students"),
    ],
)
def test_format_nicknames_names_or_counts_every_student(nicknames, expected):
    assert (
        format_nicknames([Student(0, nickname, (), None) for nickname in nicknames], 18) == expected
    )
