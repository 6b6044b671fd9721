"""Page on selection bias, with simulated candidates whose true accuracy is known."""

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, layout, query_state
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components, scripts
from honest_tuning.dashboard.views import luck as view
from honest_tuning.experiments.luck import SelectionSimulation
from honest_tuning.i18n import _, format_number

CANDIDATE_COUNTS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000)
SAMPLE_COUNTS = (20, 30, 50, 100, 200, 300, 500, 1000, 2000, 5000, 10000)
NULL_MODEL_PARAMS = {
    "settings": 100,
    "validation_rows": 100,
    "quality": 50,
    "spread": 0,
    "shared": 0,
}


def select_null_model() -> None:
    for key, value in NULL_MODEL_PARAMS.items():
        query_state.set_param(key, value)


layout.render_heading(
    _("Why does the winner disappoint?"),
    translate_markdown(
        "On real data nobody knows how good a setting truly is. Here we invent the settings, so we "
        "do: each :orange[**measured score**] is true quality plus the luck of a few rows."
    ),
)

controls_panel, results_panel = layout.create_main_columns()
with controls_panel:
    n_candidates = controls.render_select_slider(
        _("Settings compared"), "settings", CANDIDATE_COUNTS, 50
    )
    n_samples = controls.render_select_slider(
        _("Validation rows"), "validation_rows", SAMPLE_COUNTS, 100
    )
    std_percent = controls.render_slider(_("True differences, in points"), "spread", range(6), 2)
    shared_percent = controls.render_slider(_("Shared luck, in %"), "shared", range(0, 81, 10), 0)
    mean_percent = controls.render_slider(
        _("Typical quality, in %"), "quality", range(50, 91, 5), 75
    )
    with st.container(gap="xsmall"):
        seed = controls.render_counter_button(_("Draw again"), "contest", 1000)
        st.button(_("100 coin-flippers"), on_click=select_null_model)

simulation = SelectionSimulation(
    n_samples, mean_percent / 100, std_percent / 100, shared_percent / 100
)
scores = simulation.simulate_search(n_candidates, seed)
expected_scores = view.get_expected_scores(
    simulation, n_candidates, CANDIDATE_COUNTS, SAMPLE_COUNTS
)

with results_panel:
    layout.render_metrics(
        components.make_validation_card(
            scores.validation_scores[scores.best_index],
            translate_markdown("on average {score:pct2}", score=expected_scores.validation_score),
            _("Winner's measured score"),
        ),
        layout.MetricCard(
            _("Its true quality"),
            format_number(scores.true_scores[scores.best_index], "pct"),
            translate_markdown("on average {score:pct2}", score=expected_scores.true_score),
        ),
        components.make_test_card(
            scores.test_score,
            translate_markdown("on {rows:n} new rows", rows=n_samples),
            _("Its fresh score"),
        ),
        layout.MetricCard(
            _("Expected inflation"),
            _(
                "{gap:+pt} points",
                gap=expected_scores.validation_score - expected_scores.true_score,
            ),
            _("exact, over all contests"),
        ),
    )
    score_column, bias_column = st.columns([3, 2])
    with score_column:
        view.render_score_chart(scores)
    with bias_column:
        title = _("Expected inflation, by settings")
        view.render_bias_chart(
            CANDIDATE_COUNTS,
            expected_scores.bias_by_n_candidates,
            n_candidates,
            title=title,
            x_title=_("Settings compared"),
        )
        title = _("Expected inflation, by rows")
        view.render_bias_chart(
            SAMPLE_COUNTS,
            expected_scores.bias_by_n_samples,
            n_samples,
            title=title,
            x_title=_("Validation rows"),
        )

layout.render_suggestions(
    translate_markdown("Press **Draw again**. The settings stay the same; does the winner?"),
    translate_markdown("Press **100 coin-flippers**. How good does pure guessing look?"),
    translate_markdown("Which helps more: ten times fewer settings, or ten times more rows?"),
    terms={
        _("True quality"): translate_markdown("a setting's accuracy on endlessly many rows."),
        _("Inflation"): translate_markdown("the winner's measured score minus its true quality."),
        _("True differences"): translate_markdown(
            "how far a setting's quality typically lies from the mean."
        ),
        _("Shared luck"): translate_markdown(
            "the share of rows that all settings get right or wrong together, as similar models "
            "do. Luck that everyone has cannot pick a winner."
        ),
    },
)
layout.render_summary(*view.build_summary(simulation, scores, expected_scores))
calculator_input = view.render_calculator()
layout.render_details(
    get_method_notes=lambda: [
        translate_markdown(
            "No model is fitted. Shared rows are right or wrong for all settings at once. On the "
            "other rows each setting has its own skill, drawn from a beta distribution."
        ),
        translate_markdown(
            "A setting's count of right answers is then beta-binomial, so the expected best score "
            "and the winner's expected quality are exact sums, not simulations."
        ),
        translate_markdown(
            "*Could be luck* finds the quality at which the expected best equals your score. *Safe "
            "to claim* is a Clopper–Pearson bound with Bonferroni's correction for the settings."
        ),
    ],
    get_script=lambda: scripts.generate_luck_page_script(
        simulation, n_candidates, seed, calculator_input
    ),
    get_data=lambda: pd.DataFrame(
        {"true_quality": scores.true_scores, "measured": scores.validation_scores}
    ),
    file_stem="luck",
)
