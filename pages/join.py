"""The student's page. After joining, the `seat` query parameter is the student's token."""

import streamlit as st

from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import query_state
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views.classroom import join, store_client
from honest_tuning.i18n import _

internals.inject_stylesheet("classroom")
internals.suppress_double_taps()
with st.container(key="student"):
    token = query_state.get_text_param("seat")
    if session := store_client.get_store().get_session(token):
        join.render_student_page(token, session)
    else:
        if token:
            st.warning(
                translate_markdown(
                    "Your place is gone: you were removed, or the round was deleted."
                )
            )
        round_state = store_client.require_round(
            _("What is your round's code?"),
            translate_markdown("Type the code that your teacher shows. You need no account."),
        )
        join.render_join_form(round_state)
