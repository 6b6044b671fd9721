"""Page on data leakage: common preprocessing and splitting errors, applied to pure noise."""

from pathlib import Path

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views import components, leak_cases
from honest_tuning.dashboard.views import leaks as view
from honest_tuning.dashboard.views.leak_cases import LEAK_DESCRIPTIONS
from honest_tuning.experiments.leaks import (
    DEFAULT_N_DATASETS,
    N_FRESH_SAMPLES,
    LeakJob,
    LeakResult,
    LeakSummary,
    make_leak_jobs,
)
from honest_tuning.i18n import _
from honest_tuning.model_selection.intervals import MeanEstimate

layout.render_heading(
    _("Can you get 80% out of noise?"),
    translate_markdown(
        "These six tables hold no signal, so no model can truly beat 50%. Each switch is a step "
        "that looks ordinary. We dare you to reach 80% in :orange[**cross-validation**]."
    ),
)

controls_panel, results_panel = layout.create_main_columns()
with controls_panel:
    is_enabled = {
        key: controls.render_toggle(str(LEAK_DESCRIPTIONS[key].toggle_label), key)
        for key in LEAK_DESCRIPTIONS
    }
    is_revealed = controls.render_toggle(f":blue[**{_('Score on fresh rows')}**]", "fresh")
    seed = controls.render_counter_button(_("Draw again"), "noise", 200)

results: list[LeakResult] = job_client.get_results(
    [LeakJob(key, seed) for key in LEAK_DESCRIPTIONS]
)
cv_scores, test_scores = {}, {}
for key, result in zip(LEAK_DESCRIPTIONS, results, strict=True):
    cv_scores[key] = result.leaky_cv_score if is_enabled[key] else result.leak_free_cv_score
    if is_revealed:
        test_scores[key] = (
            result.leaky_test_score if is_enabled[key] else result.leak_free_test_score
        )
with results_panel:
    view.render_score_chart(cv_scores, test_scores)
    st.markdown(view.describe_best_score(cv_scores, test_scores))

layout.render_section(_("The wrong way and the right way"))
leak_names = {key: description.name for key, description in LEAK_DESCRIPTIONS.items()}
leak_column, slider_column = st.columns([3, 1], gap="medium", vertical_alignment="center")
with leak_column:
    leak_key = controls.render_choice(_("Step"), "leak", leak_names, "select", hide_label=True)
with slider_column:
    n_datasets = controls.render_slider(
        _("Data sets"), "tables", range(5, 101, 5), DEFAULT_N_DATASETS
    )
description = LEAK_DESCRIPTIONS[leak_key]
st.markdown(escape_markdown(f"{description.data_description} {description.cause}"))
summary = LeakSummary.from_results(
    job_client.get_results(make_leak_jobs(leak_key, n_datasets), min_results=2)
)
score_columns = {
    "wrong": summary.leaky_cv_scores,
    "right": summary.leak_free_cv_scores,
    "nested": summary.leaky_nested_scores,
    "fresh": summary.leaky_test_scores,
}
leaky, leak_free, nested, test = map(MeanEstimate.from_values, score_columns.values())
layout.render_metrics(
    components.make_validation_card(
        leaky.value, components.format_margin(leaky), _("The wrong way")
    ),
    components.make_validation_card(
        nested.value, components.format_margin(nested), _("Wrong way, nested CV")
    ),
    components.make_test_card(
        leak_free.value, components.format_margin(leak_free), _("The right way")
    ),
    components.make_test_card(test.value, components.format_margin(test), _("On fresh rows")),
)
with st.grid(2, min_column_width=320):
    view.render_comparison_chart(summary)
    view.render_split_diagram(leak_key)
with st.grid(2, min_column_width=320) as grid:
    for label, code in (
        (_("The wrong way"), description.leaky_code),
        (_("The right way"), description.leak_free_code),
    ):
        with grid.cell():
            st.markdown(f"**{label}**")
            st.code(code, wrap_lines=True)

layout.render_suggestions(
    translate_markdown("Before you flip a switch, guess: will it gain 1 point, or 30?"),
    translate_markdown(
        "Compare **Scaling** with the other steps. Which one were you warned about most?"
    ),
    translate_markdown("Look at **Wrong way, nested CV** for each step. Does it ever help?"),
    terms={
        _("Data leakage"): translate_markdown(
            "anything that lets a model know more about the rows that score it than it will know "
            "about new ones."
        ),
        _("Balanced accuracy"): translate_markdown(
            "the share that the model gets right, averaged over the two classes. Guessing gets "
            "50%, however rare a class is."
        ),
        _("Pipeline"): translate_markdown(
            "a model with its preparing steps, all fitted anew in each fold."
        ),
    },
)
layout.render_summary(*view.build_summary(leak_key, summary))
layout.render_section(_("Now audit: does it leak?"))
components.render_self_check(
    leak_cases.PIPELINE_QUESTIONS, {"leaks": _("It leaks"), "clean": _("It is clean")}, "audit"
)
st.page_link(
    Path(__file__).with_name("evaluate.py"),
    label=_("Check your own table for repeated patients, duplicates and an order in time"),
    icon=":material/fact_check:",
)
layout.render_details(
    get_method_notes=lambda: [
        translate_markdown(
            "The model is 5-nearest-neighbours, scored by five-fold cross-validation. The game "
            "shows one data set for each step, and the comparison data sets 1, 2, 3 and so on."
        ),
        translate_markdown(
            "Nested CV tunes the number of neighbours among 1, 5 and 15, after the same mistake. "
            "The fresh rows are {count:n} more from the same source: later days, or new patients.",
            count=N_FRESH_SAMPLES,
        ),
        translate_markdown(
            "See Kapoor and Narayanan (2023) on leaks in published science, and section 7.10.2 of "
            "Hastie, Tibshirani and Friedman on selecting columns."
        ),
    ],
    get_script=lambda: leak_cases.generate_leak_script(leak_key, n_datasets),
    get_data=lambda: pd.DataFrame(
        score_columns, range(1, len(summary.leaky_cv_scores) + 1)
    ).reset_index(names="seed"),
    file_stem="leaks",
)
