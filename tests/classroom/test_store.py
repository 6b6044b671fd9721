from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from honest_tuning.classroom import access, limits
from honest_tuning.classroom.records import PollStage
from honest_tuning.classroom.store import ClassroomStore
from honest_tuning.dashboard.views.selection import SPLIT_SEEDS
from honest_tuning.errors import InputError
from honest_tuning.experiments.study import MAX_SPLITS

SECONDS_PER_DAY = 24 * 3600


def get_trials(store, token):
    return store.get_session(token).student.trials


def test_no_secret_value_is_returned_before_the_reveal(store, join_code, scores):
    store.add_trial("ada", 1, 0)
    round_state = store.get_teacher_round("teacher")
    returned_text = repr(
        [
            round_state,
            store.get_round(join_code),
            store.get_students(round_state),
            store.get_session("ada"),
        ]
    )
    assert "0.71" in returned_text
    for secret in [scores.seed, *scores.test_scores, *scores.validation_scores[1:]]:
        assert str(secret) not in returned_text
    with pytest.raises(InputError, match="no results"):
        store.get_results(join_code, 1)


def test_holdout_seeds_are_disjoint_from_lesson_and_command_seeds():
    seeds = {access.generate_holdout_seed() for _index in range(200)}
    assert len(seeds) > 190
    assert min(seeds) > 100 * max(*SPLIT_SEEDS, MAX_SPLITS)
    assert max(seeds) < 2**32  # The upper bound of scikit-learn's `random_state`.


def test_repeated_trial_is_not_counted_and_max_trials_is_enforced(store, join_code):
    for candidate_index in (0, 0, 3, 0, 4, 3):
        store.add_trial("ada", 1, candidate_index)
    with pytest.raises(InputError, match="no tries left"):
        store.add_trial("ada", 1, 1)
    assert get_trials(store, "ada") == ((0, 0.71), (3, 0.93), (4, 0.64))


@pytest.mark.parametrize("candidate_index", [-1, 5])
def test_candidate_index_must_be_in_range(store, join_code, candidate_index):
    with pytest.raises(InputError, match=rf"must be in \[0, 4\]; got {candidate_index}"):
        store.add_trial("ada", 1, candidate_index)


def test_lock_is_final_and_requires_a_tried_candidate(store, join_code):
    store.add_trial("ada", 1, 0)
    store.add_trial("ada", 1, 3)
    with pytest.raises(InputError, match="that you have tried"):
        store.lock_candidate("ada", 1, 1)
    store.lock_candidate("ada", 1, 0)
    store.lock_candidate("ada", 1, 0)
    for action, candidate_index in ((store.lock_candidate, 3), (store.add_trial, 1)):
        with pytest.raises(InputError, match="already locked in"):
            action("ada", 1, candidate_index)
    assert store.get_session("ada").student.selected_trial == (0, 0.71)


def test_results_use_the_best_trial_and_exclude_students_without_trials(
    store: ClassroomStore, join_code
):
    store.add_student(join_code, "ben", "Ben")
    for candidate_index in (0, 2, 1):
        store.add_trial("ada", 1, candidate_index)
    store.reveal_round("teacher", 1)
    store.add_student(join_code, "late", "Late")
    for action in (store.add_trial, store.lock_candidate):
        with pytest.raises(InputError, match="too late"):
            action("ada", 1, 1)
    (result,) = store.get_results(join_code, 1).student_results
    assert (result.student.nickname, result.candidate_index, result.test_score) == ("Ada", 2, 0.77)


def test_teacher_actions_require_the_teacher_key(store, join_code, rules, scores):
    expected, student_id = store.get_round(join_code), store.get_session("ada").student.id
    for teacher_key in ("ada", join_code, "", access.hash_token("teacher")):
        store.delete_class(teacher_key)
        for action, *arguments in (
            (store.reveal_round, 1),
            (store.remove_student, student_id),
            (store.set_joinable, False),
            (store.start_next_round, 1, rules, scores),
        ):
            with pytest.raises(InputError, match="deleted or has expired"):
                action(teacher_key, *arguments)
    store.create_class("other teacher", rules, scores)
    store.remove_student("other teacher", student_id)
    store.reveal_round("other teacher", 1)
    assert store.get_session("ada").round_state == expected


def test_create_class_and_add_student_are_idempotent(store, join_code, rules, scores):
    store.create_class("teacher", rules, scores)
    store.add_student(join_code, "ada", "Ada")
    round_state = store.get_teacher_round("teacher")
    assert (round_state.code, len(store.get_students(round_state))) == (join_code, 1)


def test_next_round_retains_students_and_ignores_stale_requests(
    store: ClassroomStore, join_code, rules, scores
):
    second_scores = replace(
        scores, validation_scores=scores.test_scores, test_scores=scores.validation_scores
    )
    store.add_trial("ada", 1, 3)
    with pytest.raises(InputError, match="Reveal this round"):
        store.start_next_round("teacher", 1, rules, second_scores)
    for _click in range(2):
        store.reveal_round("teacher", 1)
        store.start_next_round("teacher", 1, rules, second_scores)
    assert (store.get_session("ada").round_state.number, get_trials(store, "ada")) == (2, ())
    with pytest.raises(InputError, match="too late"):
        store.add_trial("ada", 1, 0)
    with pytest.raises(InputError, match="no results"):
        store.get_results(join_code, 2)
    store.add_trial("ada", 2, 3)
    assert get_trials(store, "ada") == ((3, 0.58),)
    assert store.get_results(join_code, 1).student_results[0].validation_score == 0.93


def test_removal_invalidates_the_token_and_closed_class_rejects_joins(store, join_code):
    store.add_trial("ada", 1, 3)
    store.remove_student("teacher", store.get_session("ada").student.id)
    store.set_joinable("teacher", False)
    assert store.get_teacher_revision("ada") is None
    with pytest.raises(InputError, match="no longer in this round"):
        store.add_trial("ada", 1, 0)
    with pytest.raises(InputError, match="closed this round"):
        store.add_student(join_code, "ada", "Ada")
    store.set_joinable("teacher", True)
    store.add_student(join_code, "ada", "Ada")
    assert get_trials(store, "ada") == ()


@pytest.mark.parametrize("nickname", ["ADA", " a d a ", "\uff21da", "A\u200bda", "Ada\ufe0f"])
def test_visually_identical_nickname_is_rejected(store, join_code, nickname):
    with pytest.raises(InputError, match="is taken"):
        store.add_student(join_code, "duplicate", nickname)


def test_max_students_is_enforced(store, join_code):
    assert limits.MAX_STUDENTS >= 300
    for index in range(1, limits.MAX_STUDENTS):
        store.add_student(join_code, f"token {index}", f"student {index}")
    with pytest.raises(InputError, match="is full"):
        store.add_student(join_code, "one more", "One more")


def test_class_round_and_trial_limits_are_enforced(store, join_code, rules, scores, monkeypatch):
    with pytest.raises(InputError, match=r"max_trials must be in \[1, 15\]; got 16"):
        store.create_class("invalid", replace(rules, max_trials=16), scores)
    assert store.get_teacher_round("invalid") is None
    monkeypatch.setattr(limits, "MAX_CLASSES", 1)
    monkeypatch.setattr(limits, "MAX_ROUNDS", 1)
    with pytest.raises(InputError, match="which is its limit"):
        store.create_class("second", rules, scores)
    store.reveal_round("teacher", 1)
    with pytest.raises(InputError, match="at most 1 rounds"):
        store.start_next_round("teacher", 1, rules, scores)
    store.delete_class("teacher")
    store.create_class("second", rules, scores)
    assert store.get_teacher_round("second").number == 1


def test_class_expires_14_days_after_its_latest_round(store, join_code, rules, scores, clock):
    clock.now += 13 * SECONDS_PER_DAY
    store.reveal_round("teacher", 1)
    store.start_next_round("teacher", 1, rules, scores)
    clock.now += 13.9 * SECONDS_PER_DAY
    assert store.get_round(join_code).expires_at == pytest.approx(clock.now + 0.1 * SECONDS_PER_DAY)
    clock.now += 0.2 * SECONDS_PER_DAY
    assert store.get_round(join_code) is None
    assert store.get_teacher_round("teacher") is None
    assert store.get_session("ada") is None


def test_concurrent_trials_on_two_connections_respect_max_trials(store, join_code, tmp_path, clock):
    stores = [store, ClassroomStore(tmp_path / "rounds.sqlite3", clock)]
    for index in range(8):
        store.add_student(join_code, f"token {index}", f"student {index}")

    def submit_trial(request_index):
        student_index, candidate_index = divmod(request_index, 5)
        with suppress(InputError):
            stores[request_index % 2].add_trial(f"token {student_index}", 1, candidate_index)
            return student_index, candidate_index

    with ThreadPoolExecutor(8) as pool:
        accepted = set(pool.map(submit_trial, range(40))) - {None}
    stored = {
        (n, trial.candidate_index) for n in range(8) for trial in get_trials(store, f"token {n}")
    }
    assert stored == accepted
    assert len(stored) == 8 * 3


ACTIONS = st.tuples(
    st.sampled_from(["try", "try", "lock"]), st.sampled_from("ab"), st.integers(0, 4)
)


@settings(max_examples=30)
@given(st.lists(ACTIONS, max_size=20))
def test_any_action_sequence_matches_the_reference_model(tmp_path_factory, rules, scores, actions):
    store = ClassroomStore(tmp_path_factory.mktemp("clicks") / "rounds.sqlite3")
    store.create_class("teacher", rules, scores)
    tried_indices, locked_indices = {"a": [], "b": []}, {}
    for token in tried_indices:
        store.add_student(store.get_teacher_round("teacher").code, token, token)
    for action, token, candidate_index in actions:
        apply_action = store.lock_candidate if action == "lock" else store.add_trial
        with suppress(InputError):
            apply_action(token, 1, candidate_index)
        if action == "lock" and candidate_index in tried_indices[token]:
            locked_indices.setdefault(token, candidate_index)
        elif (
            action == "try"
            and token not in locked_indices
            and candidate_index not in tried_indices[token]
        ):
            tried_indices[token] = [*tried_indices[token], candidate_index][:3]
    for token in tried_indices:
        assert [trial.candidate_index for trial in get_trials(store, token)] == tried_indices[token]
        assert store.get_session(token).student.locked_index == locked_indices.get(token)


# Polls


@pytest.fixture
def advance_poll(store, join_code):
    """Start a poll for Ada and Ben, and return a function that advances it to a stage."""
    store.add_student(join_code, "ben", "Ben")
    store.start_poll("teacher", 0, "gap")
    return lambda *args: store.advance_poll(
        "teacher", store.get_round(join_code).active_poll, *args
    )


def cast_vote(store, token, value):
    poll = store.get_session(token).round_state.active_poll
    store.cast_vote(token, poll, value, lambda value: value < 10)


def test_each_student_has_one_vote_that_is_hidden_until_the_stage_closes(
    store, join_code, advance_poll
):
    for token, value in (("ada", 1), ("ada", 7), ("ben", 3), ("ben", 3)):
        cast_vote(store, token, value)
    assert store.count_votes(join_code, store.get_round(join_code).active_poll) == 2
    assert store.get_closed_ballots(join_code, 1) == []
    advance_poll(PollStage.DISCUSSION, 1.4)
    advance_poll(PollStage.SECOND_VOTE, 1.4)
    cast_vote(store, "ada", 2)
    assert store.get_closed_ballots(join_code, 1) == [(3, None), (7, None)]
    assert store.get_session("ada").round_state.active_poll.answer is None
    advance_poll(PollStage.ANSWERED, 1.4)
    assert store.get_closed_ballots(join_code, 1) == [(3, None), (7, 2)]
    advance_poll(PollStage.ENDED)
    assert (store.get_round(join_code).active_poll, store.get_polls(join_code)[0].answer) == (
        None,
        1.4,
    )


def test_stale_page_cannot_vote_or_advance_the_poll(store, join_code, advance_poll):
    stale_poll = store.get_round(join_code).active_poll
    with pytest.raises(InputError, match="11 is not a valid answer"):
        cast_vote(store, "ada", 11)
    advance_poll(PollStage.DISCUSSION)
    with pytest.raises(InputError, match="too late"):
        cast_vote(store, "ada", 1)
    advance_poll(PollStage.SECOND_VOTE)
    with pytest.raises(InputError, match="too late"):
        store.cast_vote("ada", stale_poll, 1, bool)
    store.advance_poll("teacher", stale_poll, PollStage.ENDED)
    store.start_poll("teacher", 0, "gap")
    assert [poll.stage for poll in store.get_polls(join_code)] == [PollStage.SECOND_VOTE]


def test_deleting_a_student_or_class_cascades_to_ballots(store, join_code, advance_poll):
    cast_vote(store, "ada", 1)
    cast_vote(store, "ben", 2)
    advance_poll(PollStage.DISCUSSION)
    store.remove_student("teacher", store.get_session("ada").student.id)
    assert store.get_closed_ballots(join_code, 1) == [(2, None)]
    store.delete_class("teacher")
    with store._acquire_connection() as db:
        assert not db.execute("SELECT 1 FROM ballots UNION SELECT 1 FROM polls").fetchall()


def test_ballots_are_isolated_between_classes(store, join_code, advance_poll, rules, scores):
    store.create_class("other", rules, scores)
    store.add_student(other_code := store.get_teacher_round("other").code, "cem", "Cem")
    store.start_poll("other", 0, "gap")
    cast_vote(store, "cem", 5)
    store.advance_poll("other", store.get_round(other_code).active_poll, PollStage.DISCUSSION)
    assert store.count_votes(join_code, store.get_round(join_code).active_poll) == 0
    advance_poll(PollStage.DISCUSSION)
    assert store.get_closed_ballots(join_code, 1) == []
    assert store.get_closed_ballots(other_code, 1) == [(5, None)]
