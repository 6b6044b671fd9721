"""The read-only page for the projector. It requires only the join code."""

from pathlib import Path

import streamlit as st

from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import charts, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views.classroom import (
    components,
    debrief,
    polls,
    projector,
    store_client,
)
from honest_tuning.i18n import _

internals.inject_stylesheet("classroom")
round_state = store_client.require_round(
    _("Which round should the class see?"),
    translate_markdown(
        "Type its code. This view shows the leaderboard and, after the reveal, the debrief."
    ),
)
store_client.rerun_on_class_change(round_state)
with st.container(key="projector"), charts.use_projector_scale():
    if round_state.active_poll:
        polls.render_projector_poll(round_state, round_state.active_poll)
    else:
        selected_round = debrief.get_selected_round(round_state, round_state.number)
        if selected_round.is_revealed:
            layout.render_heading(
                _("Did the winner hold up?"), components.format_rules(selected_round)
            )
            debrief.render_debrief(selected_round)
            debrief.render_round_comparison(round_state)
        else:
            layout.render_heading(
                _("Who finds the best setting?"), components.format_rules(round_state)
            )
            projector.render_open_round(round_state)
        debrief.render_round_selector(round_state.number)
# This page hides the sidebar on wide screens, so it needs its own navigation link.
lesson_path = Path(__file__).with_name("search.py")
st.page_link(lesson_path, label=_("Back to the lesson"), icon=":material/arrow_back:")
