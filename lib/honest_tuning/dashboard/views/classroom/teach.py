"""The teacher's page: creating a class, controlling its rounds, administration and homework."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import streamlit as st
from babel.dates import format_date

from honest_tuning.classroom import access, limits
from honest_tuning.classroom.homework import MAX_VARIANTS, Homework
from honest_tuning.classroom.homework_files import render_homework_files
from honest_tuning.classroom.records import HoldoutScores, RoundRules, RoundState, Student
from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import controls, job_client, query_state
from honest_tuning.dashboard.ui.downloads import encode_csv, render_download_button
from honest_tuning.dashboard.ui.markdown import (
    escape_markdown,
    translate_markdown,
    translate_markdown_plural,
)
from honest_tuning.dashboard.views.classroom import components, debrief, polls, store_client
from honest_tuning.dashboard.views.classroom.store_client import get_store, rerun_on_success
from honest_tuning.data.builtin import BUILTIN_LOADERS
from honest_tuning.errors import InputError
from honest_tuning.experiments.splits import DEFAULT_N_SPLITS, make_split_jobs
from honest_tuning.i18n import _, current_language
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.result_store import ResultStore
from honest_tuning.model_selection.score_table import ScoreTable
from honest_tuning.model_selection.split_specs import Holdout

_DEFAULT_RULES = RoundRules("biopsies", "tree", max_trials=5)
_FIT_TIMEOUT_SECONDS = 90


def render_saved_classes() -> None:
    """Render a button for each class whose teacher key is in this browser's cookies."""
    for cookie_name, teacher_key in internals.get_cookie_tokens("teacher_").items():
        if not (round_state := get_store().get_teacher_round(teacher_key)):
            continue
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button(
                _("Continue with class {code}", code=round_state.code),
                type="primary",
                on_click=query_state.set_param,
                args=("teacher", teacher_key),
            )
            st.caption(components.format_rules(round_state), width="content")
            button_key = f"forget {cookie_name}"
            if st.button(_("Forget it in this browser"), key=button_key, type="tertiary"):
                internals.set_cookie_token(cookie_name, "")
                st.toast(_("This browser has forgotten the class. Its teacher link still works."))


def render_new_class_form() -> None:
    store_client.ensure_browser_cookie()
    left, right = st.columns([2, 3], gap="large")
    with left:
        rules = _select_rules(_DEFAULT_RULES)
        with st.form("open", border=False):
            passphrase = ""
            if access.is_passphrase_required():
                passphrase = st.text_input(_("This server's passphrase"), type="password")
            if st.form_submit_button(_("Open the round"), type="primary", width="stretch"):
                teacher_key = st.session_state.setdefault(
                    "pending_teacher_key", access.generate_token()
                )
                with rerun_on_success():
                    store_client.require_passphrase(passphrase)
                    get_store().create_class(teacher_key, rules, _compute_holdout_scores(rules))
                    query_state.set_param("teacher", teacher_key)
    with right.container(border=True):
        st.subheader(_("How it goes"), anchor=False)
        st.markdown(
            translate_markdown(
                "1. **Invite.** The projector view shows a code. Students join on their phones "
                "with a nickname.\n"
                "2. **Tune.** They try settings, see only :orange[**validation**] scores, and "
                "lock in one.\n"
                "3. **Reveal.** You unseal the :blue[**test**] scores. A debrief shows how much of "
                "the difference was luck, and how much was selection."
            )
        )
        st.caption(
            translate_markdown(
                "Up to {students:n} students. Nicknames and tries are deleted after {days:n} days, "
                "or sooner by you.",
                students=limits.MAX_STUDENTS,
                days=limits.RETENTION_DAYS,
            )
        )
    with right:
        components.warn_if_not_shared(components.get_join_address())


def _select_rules(default: RoundRules) -> RoundRules:
    dataset_names = {key: load_dataset().name for key, load_dataset in BUILTIN_LOADERS.items()}
    dataset_key = controls.render_choice(
        _("Data"), "data", dataset_names, default.dataset_key, style="menu"
    )
    st.caption(escape_markdown(str(BUILTIN_LOADERS[dataset_key]().description)))
    model_names = {key: model_spec.name for key, model_spec in LESSON_MODELS.items()}
    model_key = controls.render_choice(
        _("Model"), "model", model_names, default.model_key, style="menu"
    )
    max_trials = controls.render_slider(
        _("Tries per student"), "tries", limits.MAX_TRIALS_RANGE, default.max_trials
    )
    return RoundRules(dataset_key, model_key, max_trials)


def _compute_holdout_scores(rules: RoundRules) -> HoldoutScores:
    """Score every candidate on a new secret split, so that a trial needs only a lookup."""
    config, seed = components.make_config(rules), access.generate_holdout_seed()
    private_store = ResultStore()  # Keeps the table out of the cache that the lesson pages read.
    with st.spinner(_("Fitting models …")):
        jobs = [config.make_job(Holdout(seed))]
        tables = job_client.get_scheduler().request_results(
            internals.get_session_id(), jobs, private_store, timeout=_FIT_TIMEOUT_SECONDS
        )
    if not tables:
        raise InputError("The server is too busy to fit the models. Try again in a minute.")
    table: ScoreTable = tables[0]
    return HoldoutScores(
        seed,
        table.n_test,
        config.model_spec.candidate_params,
        table.get_validation_scores(config.metric).tolist(),
        table.get_test_scores(config.metric).tolist(),
    )


def render_class_controls(teacher_key: str, round_state: RoundState) -> None:
    st.session_state.pop("pending_teacher_key", None)
    internals.set_cookie_token(f"teacher_{round_state.code}", teacher_key, limits.RETENTION_DAYS)
    # The projector page reads `code` when it is opened from the menu.
    query_state.set_param("code", round_state.code)
    # Prefetch the replay's splits during the round, so that the debrief does not wait for them.
    job_client.prefetch_results(
        make_split_jobs(components.make_config(round_state.rules), DEFAULT_N_SPLITS)
    )
    students = get_store().get_students(round_state)
    st.info(
        translate_markdown(
            "This page's address is your **private teacher link**: whoever has it can reveal and "
            "delete. Bookmark it, and show the class only the projector view."
        ),
        icon=":material/key:",
    )
    left, right = st.columns(2, border=True)
    with left:
        _render_join_details(round_state.code)
    with right:
        if round_state.is_revealed:
            _render_next_round_form(teacher_key, round_state)
        else:
            _render_reveal_controls(teacher_key, round_state, students)
    with st.container(border=True):
        polls.render_teacher_poll(teacher_key, round_state, len(students))
    _render_administration(teacher_key, round_state, students)


def _render_join_details(code: str) -> None:
    address = components.get_join_address()
    st.subheader(_("Invite the class"), anchor=False)
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        with st.container(width=150):
            components.render_qr_code(address.build_url(code))
        with st.container(key="teacher-code"):
            st.metric(_("Code"), code)
            st.link_button(
                _("Open the projector view"),
                components.build_projector_url(code),
                icon=":material/present_to_all:",
            )
    st.container(key="join-link").code(address.build_url(code), None, wrap_lines=True)
    components.warn_if_not_shared(address)


def _render_reveal_controls(
    teacher_key: str, round_state: RoundState, students: Sequence[Student]
) -> None:
    st.subheader(_("Reveal when they are ready"), anchor=False)
    components.render_participation(students)
    st.markdown(
        translate_markdown(
            "The reveal ends the round. For anyone who has not locked in, their best try counts; "
            "anyone without a try is left out."
        )
    )
    label, key = _("Reveal the test scores"), f"reveal {round_state.number}"
    with st.popover(label, type="primary", icon=":material/visibility:", width="stretch", key=key):
        unlocked_count = sum(student.locked_index is None for student in students)
        st.markdown(
            translate_markdown_plural(
                "{n:n} student has not locked in. The reveal cannot be undone.",
                "{n:n} students have not locked in. The reveal cannot be undone.",
                unlocked_count,
            )
            if unlocked_count
            else translate_markdown("The reveal cannot be undone.")
        )
        if st.button(_("Reveal now"), type="primary", key=f"irreversible {key}"):
            with rerun_on_success():
                get_store().reveal_round(teacher_key, round_state.number)


def _render_next_round_form(teacher_key: str, round_state: RoundState) -> None:
    st.subheader(_("Play again?"), anchor=False)
    st.markdown(
        translate_markdown(
            "The test scores are out; the debrief is below and on the projector. Another round "
            "draws a new sealed split, and the students need not join again."
        )
    )
    with st.expander(_("Change the data, model or tries")):
        rules = _select_rules(round_state.rules)
    button_key = f"irreversible-again-{round_state.number}"
    if st.button(_("Start another round"), width="stretch", key=button_key):
        with rerun_on_success():
            scores = _compute_holdout_scores(rules)
            get_store().start_next_round(teacher_key, round_state.number, rules, scores)


def _render_administration(
    teacher_key: str, round_state: RoundState, students: Sequence[Student]
) -> None:
    expander = st.expander(_("Students"), key="student_list", on_change="rerun")
    if expander.open:
        with expander:
            _render_student_list(teacher_key, round_state, students)
    with st.container(horizontal=True):
        if round_count := round_state.revealed_round_count:
            student_ids = [student.id for student in students]
            content = _build_results_csv(round_state.code, round_count, student_ids)
            render_download_button(
                _("Download the results"), content, f"round-{round_state.code}.csv"
            )
        polls.render_votes_download(round_state.code)
        with st.popover(_("Teacher link"), icon=":material/key:"):
            st.code(components.build_page_url("teach", teacher=teacher_key), None, wrap_lines=True)
        st.link_button(_("Open a round for another class"), components.build_page_url("teach"))
        with st.popover(_("Delete"), icon=":material/delete:"):
            st.markdown(
                translate_markdown(
                    "This erases the class's nicknames, tries, votes and results, for good."
                )
            )
            if st.button(_("Delete now"), type="primary", key="irreversible-delete"):
                with rerun_on_success():
                    get_store().delete_class(teacher_key)
                    query_state.set_param("teacher", None)
                    query_state.set_param("code", None)
                    st.toast(_("The round is deleted."))
    st.caption(
        translate_markdown(
            "Everything is deleted on {date}, {days:n} days after the latest round or vote began.",
            date=_format_local_date(round_state.expires_at),
            days=limits.RETENTION_DAYS,
        )
    )


@st.cache_data(scope="session", max_entries=1, show_spinner=False)
def _build_results_csv(code: str, round_count: int, student_ids: list[int]) -> bytes:
    """`student_ids` is only a cache key: removing a student also changes the earlier rounds."""
    results = (get_store().get_results(code, number) for number in range(1, round_count + 1))
    return encode_csv(pd.concat(map(debrief.build_results_frame, results)))


def _render_student_list(
    teacher_key: str, round_state: RoundState, students: Sequence[Student]
) -> None:
    nicknames = {student.id: student.nickname for student in students}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        selected_id = st.selectbox(
            _("Remove a student"),
            list(nicknames),
            index=None,
            format_func=lambda student_id: nicknames.get(student_id, ""),
            placeholder=_("Choose a nickname"),
            key="student_to_remove",
            width=260,
        )
        with st.popover(_("Remove"), disabled=selected_id is None, key=f"remove {selected_id}"):
            if selected_id is not None:
                st.markdown(
                    translate_markdown(
                        "This erases **{nickname}** from every round and vote, for good.",
                        nickname=nicknames.get(selected_id, ""),
                    )
                )
                if st.button(
                    _("Remove now"), type="primary", key=f"irreversible-remove-{selected_id}"
                ):
                    with rerun_on_success():
                        get_store().remove_student(teacher_key, selected_id)
                        del st.session_state["student_to_remove"]
        is_joinable = round_state.is_joinable
        label = _("Close to new students") if is_joinable else _("Let new students join")
        if st.button(
            label, icon=":material/door_front:", key=f"irreversible-joinable-{is_joinable}"
        ):
            with rerun_on_success():
                get_store().set_joinable(teacher_key, not is_joinable)
    if students:
        st.dataframe(
            {
                _("Nickname"): list(nicknames.values()),
                _("Tries made"): [len(student.trials) for student in students],
                _("Locked in"): [student.locked_index is not None for student in students],
            },
            hide_index=True,
        )


def _format_local_date(timestamp: float) -> str:
    timezone_offset = timedelta(minutes=st.context.timezone_offset or 0)
    local_date = (datetime.fromtimestamp(timestamp, UTC) - timezone_offset).date()
    return format_date(local_date, "long", locale=current_language.get())


def render_homework_download() -> None:
    expander = st.expander(_("Homework that marks itself"), key="homework", on_change="rerun")
    if not expander.open:
        return
    with expander:
        address = components.get_join_address()
        base_url = address.page_url.removesuffix("join")
        st.markdown(
            translate_markdown(
                "Five questions, each with a link to a screen of its own. You get a quiz for "
                "Moodle, sheets to print, and the key. The links go to {address}, which students "
                "must be able to open from home.",
                address=base_url,
            )
        )
        components.warn_if_not_shared(address)
        with st.container(width=200):
            n_variants = controls.render_integer_input(
                _("Variants"), "variants", range(1, MAX_VARIANTS + 1), 10
            )
        homework = Homework(n_variants, base_url)
        results = job_client.get_results(homework.jobs, min_results=0)
        if len(results) == len(homework.jobs):
            content = _build_homework_zip(n_variants, base_url, current_language.get(), results)
            render_download_button(_("Download the homework"), content, "homework.zip")


@st.cache_data(max_entries=10, show_spinner=False)
def _build_homework_zip(
    n_variants: int, base_url: str, language: str, _results: list[Any]
) -> bytes:
    files = render_homework_files(Homework(n_variants, base_url).build_exercises(_results))
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
