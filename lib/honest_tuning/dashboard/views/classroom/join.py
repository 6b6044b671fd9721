"""The student's page: joining, trying candidates, locking one in, and the student's result."""

from typing import Any

import streamlit as st

from honest_tuning.classroom import limits
from honest_tuning.classroom.access import generate_token
from honest_tuning.classroom.records import RoundState, StudentSession, Trial
from honest_tuning.classroom.standings import RoundResults, StudentResult
from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import controls, layout, query_state
from honest_tuning.dashboard.ui.markdown import (
    escape_markdown,
    translate_markdown,
    translate_markdown_plural,
)
from honest_tuning.dashboard.views import components as lesson_components
from honest_tuning.dashboard.views.classroom import components, polls, store_client
from honest_tuning.dashboard.views.classroom.store_client import get_store, rerun_on_success
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message, _
from honest_tuning.results import format_params


def render_join_form(round_state: RoundState) -> None:
    layout.render_heading(_("What shall we call you?"), components.format_rules(round_state))
    saved_token = internals.get_cookie_token("seat")
    session = get_store().get_session(saved_token)
    if session and session.round_state.code == round_state.code:
        st.button(
            translate_markdown("Continue as {nickname}", nickname=session.student.nickname),
            type="primary",
            width="stretch",
            on_click=query_state.set_param,
            args=("seat", saved_token),
        )
    with st.form("nickname", border=False):
        nickname = st.text_input(
            _("Nickname"), max_chars=limits.MAX_NICKNAME_LENGTH, autocomplete="off"
        )
        st.caption(
            translate_markdown("The whole class will see it. It need not be your real name.")
        )
        if st.form_submit_button(_("Join"), type="primary", width="stretch"):
            token = st.session_state.setdefault("pending_student_token", generate_token())
            with rerun_on_success():
                get_store().add_student(round_state.code, token, nickname)
                query_state.set_param("seat", token)


def render_student_page(token: str, session: StudentSession) -> None:
    st.session_state.pop("pending_student_token", None)
    message = st.session_state.pop("trial_message", None)
    internals.set_cookie_token("seat", token)
    round_state, student = session
    refresh_seconds = store_client.IDLE_REFRESH_SECONDS
    if round_state.active_poll:
        polls.render_student_poll(token, session, round_state.active_poll)
    elif round_state.is_revealed:
        _render_result(session)
    elif student.locked_index is not None and student.selected_trial:
        _render_locked_trial(round_state, student.selected_trial)
    else:
        _render_tuning(token, session, message)
        refresh_seconds = store_client.TUNING_REFRESH_SECONDS

    st.caption(
        translate_markdown(
            "You are **{nickname}**. Keep this page's address to yourself: whoever opens it plays "
            "as you. Friends join with the code **{code}**.",
            nickname=student.nickname,
            code=round_state.code,
        )
    )
    if st.button(
        translate_markdown("I am not {nickname}", nickname=student.nickname), type="tertiary"
    ):
        query_state.set_param("seat", None)
        query_state.set_param("code", round_state.code)
        st.rerun()
    store_client.rerun_on_change(
        lambda: get_store().get_teacher_revision(token) != round_state.teacher_revision,
        refresh_seconds,
    )


def _render_tuning(
    token: str, session: StudentSession, message: Message | InputError | None
) -> None:
    round_state, student = session
    n_remaining = round_state.rules.max_trials - len(student.trials)
    layout.render_heading(_("Which setting is best?"), components.format_rules(round_state))
    with st.container():  # Rendered even if empty, so that the lock form keeps its element index.
        if n_remaining:
            _render_trial_form(token, session, n_remaining)
        if message:
            st.info(escape_markdown(str(message)))
    if student.trials:
        _render_lock_form(token, session, n_remaining)
    else:
        st.markdown(
            translate_markdown(
                "A try shows a setting's :orange[**validation score**]. Lock in one setting; at "
                "the end, your teacher reveals its score on the sealed :blue[**test**] set."
            )
        )


def _render_trial_form(token: str, session: StudentSession, n_remaining: int) -> None:
    round_state, student = session
    descriptions = {
        hyperparameter.name: hyperparameter.description
        for hyperparameter in components.make_config(round_state.rules).model_spec.hyperparameters
    }
    # Every widget key includes the round number, so a click on a stale page has no effect.
    with st.form(f"trial {round_state.number}", border=False):
        for name in round_state.candidate_params[0]:
            st.pills(
                translate_markdown("**{name}**: {meaning}", name=name, meaning=descriptions[name])
                if name in descriptions  # A stored round may have a hyperparameter since removed.
                else f"**{escape_markdown(name)}**",
                sorted({params[name] for params in round_state.candidate_params}),
                required=True,
                wrap=True,
                key=f"{name} {round_state.number}",
            )
        st.form_submit_button(
            _("Try this setting"),
            type="primary",
            width="stretch",
            on_click=_submit_trial,
            args=(token, session),
        )
    status = translate_markdown_plural("{n:n} try left.", "{n:n} tries left.", n_remaining)
    if student.trials:
        score = student.trials[-1].validation_score
        status = (
            translate_markdown("Last try: :orange[**{score:pct}**].", score=score) + f" {status}"
        )
    st.container(key="tries-left").markdown(status)


def _submit_trial(token: str, session: StudentSession) -> None:
    """Record the selected candidate. As a callback, this takes one script run instead of two."""
    round_state, student = session
    params = {
        name: st.session_state[f"{name} {round_state.number}"]
        for name in round_state.candidate_params[0]
    }
    if params not in round_state.candidate_params:
        st.session_state["trial_message"] = Message("Pick a value in each group first.")
    elif (candidate_index := round_state.candidate_params.index(params)) in dict(student.trials):
        st.session_state["trial_message"] = Message(
            "You tried that setting before. It cost you no try."
        )
    else:
        try:
            get_store().add_trial(token, round_state.number, candidate_index)
        except InputError as error:
            st.session_state["trial_message"] = error


def _render_lock_form(token: str, session: StudentSession, n_remaining: int) -> None:
    round_state, student = session
    option_labels = {
        candidate_index: translate_markdown(
            ":orange[**{score:pct}**] {setting}",
            score=score,
            setting=format_params(round_state.candidate_params[candidate_index]),
        )
        for candidate_index, score in student.trials
    }
    assert student.selected_trial is not None
    default_index = student.selected_trial.candidate_index
    query_state.reset_on_change(["pick"], "pick_of", f"{student.id} {round_state.number}")
    with st.container(border=True):
        label = (
            _("Your validation scores")
            if n_remaining
            else _("No tries left. Which one do you choose?")
        )
        selected_index = controls.render_choice(
            label, "pick", option_labels, default_index, style="rich list"
        )
        # The key includes `selected_index`, so a click locks only the candidate that was shown.
        key = f"irreversible-lock-{round_state.number}-{selected_index}-{bool(n_remaining)}"
        style: dict[str, Any] = {"icon": ":material/lock:", "width": "stretch"}
        if n_remaining:
            with st.popover(_("Lock in for good"), **style):
                st.markdown(option_labels[selected_index])
                st.markdown(
                    translate_markdown_plural(
                        "You would give up your last try. This cannot be undone.",
                        "You would give up {n:n} tries. This cannot be undone.",
                        n_remaining,
                    )
                )
                is_confirmed = st.button(_("Yes, lock it in"), key=key, type="primary", **style)
        else:
            is_confirmed = st.button(_("Lock in for good"), key=key, type="primary", **style)
        if is_confirmed:
            with rerun_on_success():
                get_store().lock_candidate(token, round_state.number, selected_index)
        _render_tie_rules()


def _render_tie_rules() -> None:
    st.caption(
        translate_markdown(
            "Without a lock-in your best try counts, and of equal scores the earliest. Students "
            "whose scores read the same share a place, as in 1, 1, 3."
        )
    )


def _render_locked_trial(round_state: RoundState, trial: Trial) -> None:
    layout.render_heading(_("Will it hold up?"), components.format_rules(round_state))
    caption = escape_markdown(format_params(round_state.candidate_params[trial.candidate_index]))
    layout.render_metrics(
        lesson_components.make_validation_card(
            trial.validation_score, caption, _("Your validation")
        )
    )
    st.success(
        translate_markdown(
            "You are locked in. Your test score appears here when your teacher reveals it."
        ),
        icon=":material/lock:",
    )


def _render_result(session: StudentSession) -> None:
    round_state, student = session
    results = store_client.get_results(round_state)
    student_result = next(
        (result for result in results.student_results if result.student.id == student.id), None
    )
    layout.render_heading(_("Did it hold up?"), components.format_rules(round_state))
    if student_result is None:
        st.info(translate_markdown("This round was revealed before you tried a setting."))
    else:
        validation_caption, test_caption = (
            translate_markdown(
                "place {rank:n} of {count:n}", rank=rank, count=len(results.student_results)
            )
            for rank in (student_result.validation_rank, student_result.test_rank)
        )
        layout.render_metrics(
            lesson_components.make_validation_card(
                student_result.validation_score, validation_caption, _("Your validation")
            ),
            lesson_components.make_test_card(
                student_result.test_score, test_caption, _("Your test")
            ),
        )
        layout.render_summary(*_build_student_summary(results, student_result))
        _render_tie_rules()
    st.markdown(translate_markdown("If your teacher starts another round, it appears here."))
    # A link button opens a new tab, so this tab continues to poll for the next round.
    st.link_button(
        _("See the whole class's results"),
        components.build_projector_url(round_state.code),
        icon=":material/leaderboard:",
        width="stretch",
    )


def _build_student_summary(results: RoundResults, student_result: StudentResult) -> list[str]:
    params_text = format_params(results.scores.candidate_params[student_result.candidate_index])
    return [
        translate_markdown(
            "You did not lock in, so your best try counts: {setting}.", setting=params_text
        )
        if student_result.student.locked_index is None
        else translate_markdown("You locked in {setting}.", setting=params_text),
        translate_markdown(
            "Your gap, validation minus test, is **{gap:+pt}** points. With no choosing at all, "
            "the average setting's gap on this split is **{luck:+pt}**: that is the split's luck.",
            gap=student_result.validation_score - student_result.test_score,
            luck=results.baseline_gap,
        ),
    ]
