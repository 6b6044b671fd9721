"""Honest Tuning Lab. Start it with `streamlit run streamlit_app.py`."""

from pathlib import Path

import streamlit as st

from honest_tuning.dashboard.navigation import run_current_page
from honest_tuning.dashboard.startup import MIDDLEWARE, lifespan
from honest_tuning.i18n import Message

COURSE = {
    Message("Learn"): {
        "search": Message("Grid or random search?"),
        "splits": Message("Is it just this split?"),
        "luck": Message("Why does the winner disappoint?"),
        "seeds": Message("What is the best seed worth?"),
        "honest": Message("How do I get an honest number?"),
        "remedies": Message("Which estimate can I trust?"),
        "intervals": Message("How sure is a fair number?"),
        "leaks": Message("Can you get 80% out of noise?"),
    },
    Message("Evaluate your own work"): {
        "evaluate": Message("What score should I report?"),
        "setup": Message("Which data and model?"),
        "audit": Message("How inflated is my search?"),
        "classifier": Message("How good is this classifier?"),
    },
    Message("Run a class"): {
        "teach": Message("Open a round"),
        "join": Message("Join a round"),
        "projector": Message("Projector view"),
    },
}


def main() -> None:
    run_current_page(COURSE, Path(__file__).with_name("pages"))


# With a callable, `main` also handles a deep link that is a new server's first request.
app = st.App(main, lifespan=lifespan, middleware=MIDDLEWARE)
