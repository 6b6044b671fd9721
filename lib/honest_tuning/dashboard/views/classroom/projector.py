"""The projector's view of an open round: the join code, the leaderboard and the newest students."""

from collections.abc import Sequence
from itertools import groupby

import streamlit as st

from honest_tuning.classroom.records import RoundState, Student
from honest_tuning.classroom.standings import LeaderboardEntry, build_leaderboard
from honest_tuning.dashboard.ui import layout
from honest_tuning.dashboard.ui.markdown import translate_markdown, translate_markdown_plural
from honest_tuning.dashboard.views.classroom import components
from honest_tuning.dashboard.views.classroom.store_client import get_store
from honest_tuning.i18n import _, format_number

_MAX_LEADERBOARD_ROWS = 7
_MAX_NAMES_LENGTH = 40
_MAX_NEWEST_STUDENTS = 5


def render_open_round(round_state: RoundState) -> None:
    students = get_store().get_students(round_state)
    left, right = st.columns([1, 2], gap="large")
    with left:
        components.render_invitation(round_state.code)
    with right:
        components.warn_if_not_shared(components.get_join_address())
        if not round_state.is_joinable:
            st.info(
                translate_markdown("This round is closed to new students."),
                icon=":material/door_front:",
            )
        components.render_participation(students)
        with st.container(key="leaderboard"):
            _render_leaderboard(students)
        if students:
            names = " · ".join(
                student.nickname for student in students[::-1][:_MAX_NEWEST_STUDENTS]
            )
            st.container(key="recent-joins").markdown(
                translate_markdown("**Latest to join:** {names}", names=names)
            )


def _render_leaderboard(students: Sequence[Student]) -> None:
    entries = build_leaderboard(students)
    if not entries:
        st.markdown(translate_markdown("Try a setting on your phone to get on the leaderboard."))
        return
    # One row per rank, not per student: in a large class, dozens of students tie for rank 1.
    rank_groups = [list(group) for _rank, group in groupby(entries, lambda entry: entry.rank)]
    header = [_("Place"), _("Students"), _("Validation"), _("Locked in")]
    layout.render_text_table(
        header, [_format_row(group) for group in rank_groups[:_MAX_LEADERBOARD_ROWS]]
    )
    if omitted_count := sum(map(len, rank_groups[_MAX_LEADERBOARD_ROWS:])):
        st.caption(
            translate_markdown_plural(
                "{n:n} more student follows.", "{n:n} more students follow.", omitted_count
            )
        )


def _format_row(tied_entries: Sequence[LeaderboardEntry]) -> list[str]:
    students = [entry.student for entry in tied_entries]
    locked_count = sum(student.locked_index is not None for student in students)
    locked_fraction = _("{part:n} of {whole:n}", part=locked_count, whole=len(students))
    return [
        format_number(tied_entries[0].rank, "n"),
        components.format_nicknames(students, _MAX_NAMES_LENGTH),
        format_number(tied_entries[0].selected_trial.validation_score, "pct"),
        {0: "", len(students): "✓"}.get(locked_count, locked_fraction),
    ]
