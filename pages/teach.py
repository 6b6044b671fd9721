"""The teacher's page. Once a class exists, the `teacher` query parameter is its key."""

import streamlit as st

from honest_tuning.classroom.access import is_passphrase_required
from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import layout, query_state
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views.classroom import components, debrief, store_client, teach
from honest_tuning.i18n import _

internals.inject_stylesheet("classroom")
internals.suppress_double_taps()
teacher_key = query_state.get_text_param("teacher")
with st.container(key="teacher"):
    if round_state := store_client.get_store().get_teacher_round(teacher_key):
        layout.render_heading(_("How is your class doing?"), components.format_rules(round_state))
        store_client.rerun_on_class_change(round_state)
        teach.render_class_controls(teacher_key, round_state)
        teach.render_homework_download()
        if round_count := round_state.revealed_round_count:
            layout.render_section(_("Did the winner hold up?"))
            selected_round = debrief.get_selected_round(round_state, round_count)
            debrief.render_round_selector(round_count)
            debrief.render_debrief(selected_round)
            debrief.render_round_comparison(round_state)
    else:
        layout.render_heading(
            _("Will your class's winner hold up?"),
            translate_markdown(
                "A ten-minute contest: everyone tunes the same model on their phone, and the test "
                "set stays sealed until you reveal it."
            ),
        )
        if teacher_key:
            st.warning(
                translate_markdown(
                    "This teacher link is incomplete, or its round was deleted or has expired."
                )
            )
        teach.render_saved_classes()
        teach.render_new_class_form()
        if not is_passphrase_required():  # The download includes the answer key.
            teach.render_homework_download()
