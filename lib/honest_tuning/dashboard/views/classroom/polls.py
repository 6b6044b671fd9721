"""A live poll on the teacher's page, the student's page and the projector page."""

from typing import Any
from urllib.parse import parse_qsl

import altair as alt
import numpy as np
import pandas as pd
import streamlit as st

from honest_tuning.classroom.questions import QUESTIONS, PollQuestion
from honest_tuning.classroom.records import Ballot, Poll, PollStage, RoundState, StudentSession
from honest_tuning.dashboard.ui import charts, controls, job_client, layout
from honest_tuning.dashboard.ui.downloads import encode_csv, render_download_button
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views.classroom import components
from honest_tuning.dashboard.views.classroom.store_client import get_store, rerun_on_success
from honest_tuning.errors import InputError
from honest_tuning.i18n import _, current_language, format_number, parse_number

_N_BINS = 20


def render_teacher_poll(teacher_key: str, round_state: RoundState, student_count: int) -> None:
    st.subheader(_("Ask the class"), anchor=False)
    if round_state.active_poll:
        _render_poll_controls(teacher_key, round_state.code, round_state.active_poll, student_count)
        return
    labels = {key: question.name for key, question in QUESTIONS.items()}
    question_key = controls.render_choice(
        _("Question"), "question", labels, "split", style="menu", hide_label=True
    )
    st.markdown(escape_markdown(str(QUESTIONS[question_key].text)))
    button_key = f"irreversible-ask-{round_state.poll_count}"
    if st.button(_("Start the vote"), key=button_key, icon=":material/ballot:"):
        with rerun_on_success():
            get_store().start_poll(teacher_key, round_state.poll_count, question_key)


def _render_poll_controls(teacher_key: str, code: str, poll: Poll, student_count: int) -> None:
    question = QUESTIONS[poll.question_key]
    st.markdown(f"**{escape_markdown(str(question.text))}**")
    st.markdown(_format_status(code, poll, student_count))
    answer = poll.answer
    if answer is None:  # The jobs run while the class votes.
        results = job_client.get_results(jobs := question.make_jobs(), min_results=0)
        answer = float(question.compute_answer(results)) if len(results) == len(jobs) else None
    transition_labels = {
        PollStage.FIRST_VOTE: {PollStage.DISCUSSION: _("Close the vote")},
        PollStage.DISCUSSION: {
            PollStage.SECOND_VOTE: _("Vote again"),
            PollStage.ANSWERED: _("Show the answer"),
        },
        PollStage.SECOND_VOTE: {PollStage.ANSWERED: _("Close and show the answer")},
    }.get(poll.stage, {}) | {PollStage.ENDED: _("Back to the round")}
    button_row = st.container(horizontal=True)
    for index, (stage, label) in enumerate(transition_labels.items()):
        if button_row.button(
            label,
            key=f"irreversible-{poll.number}-{poll.stage}-{stage}",
            type="secondary" if index else "primary",
            disabled=stage is PollStage.ANSWERED and answer is None,
        ):
            with rerun_on_success():
                get_store().advance_poll(teacher_key, poll, stage, answer)
    if not poll.is_open:
        _render_poll_result(code, poll)


def _format_status(code: str, poll: Poll, student_count: int) -> str:
    if poll.is_open:
        return translate_markdown(
            "{turn}: **{count:n} of {joined:n}** have voted.",
            turn=_get_stage_labels()[poll.stage is PollStage.SECOND_VOTE],
            count=get_store().count_votes(code, poll),
            joined=student_count,
        )
    if poll.stage is PollStage.DISCUSSION:
        return translate_markdown("Find someone who answered differently, and convince them.")
    question = QUESTIONS[poll.question_key]
    assert poll.answer is not None
    return translate_markdown(
        "The answer: **{answer}**. {lesson}",
        answer=_format_answer(question, round(poll.answer, 1)),
        lesson=question.explanation,
    )


def _format_answer(question: PollQuestion, value: float) -> str:
    return str(question.options[int(value)]) if question.options else format_number(value, "g")


def _get_stage_labels() -> tuple[str, str]:
    return _("First vote"), _("Second vote")


def render_projector_poll(round_state: RoundState, poll: Poll) -> None:
    question = QUESTIONS[poll.question_key]
    status = _format_status(round_state.code, poll, len(get_store().get_students(round_state)))
    layout.render_heading(str(question.text), "")
    if not poll.is_open:
        st.container(key="vote-status").markdown(status)
        _render_poll_result(round_state.code, poll)
        return
    left, right = st.columns([1, 2], gap="large", vertical_alignment="center")
    with left:
        components.render_invitation(round_state.code)
    with right.container(key="vote-status"):
        st.markdown(
            layout.format_list([escape_markdown(str(option)) for option in question.options])
        )
        st.markdown(status)


def render_student_poll(token: str, session: StudentSession, poll: Poll) -> None:
    question = QUESTIONS[poll.question_key]
    ballot = get_store().get_ballot(session.student.id, poll)
    layout.render_heading(_("What do you think?"), f"**{escape_markdown(str(question.text))}**")
    if poll.is_open:
        _render_ballot_form(token, poll, question)
    else:
        st.markdown(_format_status(session.round_state.code, poll, student_count=0))
    for stage_label, value in zip(_get_stage_labels(), ballot, strict=True):
        if value is not None:
            answer = _format_answer(question, value)
            st.success(
                translate_markdown(
                    "{turn}: you said **{answer}**.", turn=stage_label, answer=answer
                )
            )
    if poll.is_open:
        st.caption(
            translate_markdown(
                "Nobody sees who voted what. You can change your vote until it closes."
            )
        )
    elif poll.answer is not None:
        _render_answer_link(question)


def _render_ballot_form(token: str, poll: Poll, question: PollQuestion) -> None:
    bounds = {"low": question.low, "high": question.high}
    # A change of language resets the form, so the submitted value is always the displayed one.
    form_key = f"ballot {poll.number} {poll.stage} {current_language.get()}"
    widget_key = f"{form_key} value"
    with st.form(form_key, border=False):
        value: float | None
        if question.options:
            labels = [escape_markdown(str(option)) for option in question.options]
            value = st.radio(
                _("Your answer"), range(len(labels)), None, labels.__getitem__, key=widget_key
            )
        else:
            label = _("Your guess, from {low:n} to {high:n}", **bounds)
            text = st.text_input(label, max_chars=12, autocomplete="off", key=widget_key)
            value = parse_number(text.strip().rstrip("%"))
        if st.form_submit_button(_("Vote"), type="primary", width="stretch"):
            with rerun_on_success():
                if question.options and value is None:
                    raise InputError("Choose an answer first.")
                if value is None or not question.is_valid_answer(value):
                    raise InputError("Type a number from {low:n} to {high:n}.", **bounds)
                get_store().cast_vote(token, poll, value, question.is_valid_answer)


def _render_answer_link(question: PollQuestion) -> None:
    page, _separator, query = question.link.partition("?")
    url = components.build_page_url(
        page or "./", **dict(parse_qsl(query)), lang=current_language.get()
    )
    st.link_button(_("See it for yourself"), url, icon=":material/open_in_new:")


def _render_poll_result(code: str, poll: Poll) -> None:
    question = QUESTIONS[poll.question_key]
    _render_histogram(question, get_store().get_closed_ballots(code, poll.number), poll.answer)
    if poll.answer is not None:
        _render_answer_link(question)


def _render_histogram(question: PollQuestion, ballots: list[Ballot], answer: float | None) -> None:
    """Render grouped bars of the first votes and, if there are any, the second votes."""
    votes_by_stage = np.array(ballots, float).reshape(-1, 2).T
    n_stages = 2 if np.isfinite(votes_by_stage[1]).any() else 1
    stage_labels = _get_stage_labels()[:n_stages]
    options = tuple(map(str, question.options))
    edges: Any = np.linspace(question.low, question.high, _N_BINS + 1)
    edges = np.arange(len(options) + 1) - 0.5 if options else edges
    bar_width = (edges[1] - edges[0]) * (0.7 if options else 0.9) / n_stages
    group_starts = (edges[:-1] + edges[1:]) / 2 - bar_width * n_stages / 2
    bar_starts = np.concatenate([group_starts + index * bar_width for index in range(n_stages)])
    counts = [
        np.histogram(votes[~np.isnan(votes)], edges)[0] for votes in votes_by_stage[:n_stages]
    ]
    charts.render_chart(
        _build_histogram,
        options,
        (float(edges[0]), float(edges[-1])),
        stage_labels,
        alt_text=_("How many students gave each answer."),
        bars={
            "stage": np.repeat(stage_labels, len(group_starts)),
            "left": bar_starts,
            "right": bar_starts + bar_width,
            "count": np.concatenate(counts),
        },
        answer={"left": [] if answer is None else [answer]},
    )


def _build_histogram(
    options: tuple[str, ...], domain: tuple[float, float], stage_labels: tuple[str, ...]
) -> Any:
    axis = alt.Axis(grid=False, tickCount=6)
    if options:
        label = f"{list(options)!r}[datum.value]"
        axis = alt.Axis(grid=False, values=[*range(len(options))], labelExpr=label, labelLimit=0)
    x = alt.X("left:Q", title=None, axis=axis).scale(domain=domain, nice=False, zero=False)
    colors = dict(zip(stage_labels, (charts.NEUTRAL_COLOR, charts.ACCENT_COLOR), strict=False))
    bars = charts.make_chart("bars").transform_filter("datum.count > 0")
    y = (
        alt.Y("count:Q", title=_("Students"))
        .axis(tickMinStep=1, tickCount=4, format="d")
        .scale(padding=0)
    )
    answer = charts.make_chart("answer").encode(x=x)
    layers = [
        bars.mark_rect().encode(
            x=x,
            x2="right:Q",
            y=y,
            y2=alt.datum(0),
            color=charts.make_color_encoding("stage", colors, columns=2),
            tooltip=[
                charts.make_tooltip("stage", " "),
                charts.make_tooltip("count", _("Students"), "d"),
            ],
        ),
        answer.mark_rule(color=charts.SECONDARY_COLOR, strokeWidth=4),
        answer.mark_text(text=_("Answer"), baseline="bottom", dy=-4, fontWeight=700).encode(
            y=alt.value(0)
        ),
    ]
    return alt.layer(*layers).properties(height=320)


def render_votes_download(code: str) -> None:
    rows = [
        (
            poll.number,
            poll.question_key,
            *(_format_csv_value(poll, value) for value in (*ballot, poll.answer)),
        )
        for poll in get_store().get_polls(code)
        for ballot in get_store().get_closed_ballots(code, poll.number)
    ]
    if rows:
        frame = pd.DataFrame(rows, columns=["vote", "question", "first", "second", "answer"])
        render_download_button(_("Download the votes"), encode_csv(frame), f"votes-{code}.csv")


def _format_csv_value(poll: Poll, value: float | None) -> object:
    options = QUESTIONS[poll.question_key].options
    return str(options[int(value)]) if options and value is not None else value
