"""Page that compares four estimators of a tuned model's accuracy on simulated data."""

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout, query_state
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components, scripts
from honest_tuning.dashboard.views import remedies as view
from honest_tuning.dashboard.views.selection import get_selected_model_spec
from honest_tuning.experiments.remedies import (
    DEFAULT_N_SAMPLES,
    DEFAULT_REPEATS,
    METHODS,
    N_FRESH_SAMPLES,
    BiasSimulation,
    RemediesResult,
)
from honest_tuning.i18n import _, format_number

GUESS_OPTIONS = range(45, 71, 5)

model_spec = get_selected_model_spec()
layout.render_heading(
    _("Which estimate can I trust?"),
    translate_markdown(
        "We run real searches on simulated data, and check each shipped model on {fresh:n} fresh "
        "rows. That gives us the truth, so we can see how far off each way of scoring is.",
        fresh=N_FRESH_SAMPLES,
    ),
)

guess = query_state.get_param("guess", GUESS_OPTIONS, 0)
if not guess:
    null_simulation = BiasSimulation(model_spec, 0.0, DEFAULT_N_SAMPLES)
    job_client.prefetch_results(null_simulation.make_jobs(range(DEFAULT_REPEATS)))
    question_column, chart_column = st.columns(2, gap="large")
    with question_column:
        layout.render_section(
            _("First, a guess"),
            translate_markdown(
                "Here are {rows:n} rows of pure noise: no model can truly beat 50%. We try "
                "{count:n} settings and keep the best. What accuracy will its cross-validation "
                "report?",
                rows=null_simulation.n_samples,
                count=len(model_spec.candidate_params),
            ),
        )
        options = {value: format_number(value / 100, "pct0") for value in GUESS_OPTIONS}
        controls.render_choice(_("My guess"), "guess", options, 0)
    with chart_column:
        view.render_feature_scatter(null_simulation.make_config(0).dataset)
    raise layout.StopRendering

controls_panel, results_panel = layout.create_main_columns()
with controls_panel:
    signal, n_samples, n_trials = view.render_simulation_controls(0.0, DEFAULT_REPEATS)

simulation = BiasSimulation(model_spec, signal, n_samples)
result = RemediesResult.from_trials(simulation, view.request_trials(simulation, n_trials))
naive = result.naive

with results_panel:
    guess_caption = translate_markdown("you guessed {guess:pct0}", guess=guess / 100)
    is_null_simulation = (signal, n_samples) == (0, DEFAULT_N_SAMPLES)
    layout.render_metrics(
        components.make_validation_card(
            naive.estimate,
            guess_caption if is_null_simulation else _("on average"),
            _("Tuning reports"),
        ),
        layout.MetricCard(_("The truth"), format_number(naive.truth, "pct"), _("on fresh rows")),
        layout.MetricCard(
            _("Inflation"),
            _("{gap:+pt} points", gap=naive.bias),
            translate_markdown("± {margin:pt} points", margin=naive.bias_margin),
        ),
        components.make_test_card(result.nested.estimate, _("on average"), _("Nested CV reports")),
        layout.MetricCard(
            _("Untuned default"), format_number(result.default, "pct"), _("on fresh rows")
        ),
    )
    view.render_error_chart(result)

layout.render_text_table(
    ["", _("Reports"), _("Truth"), _("Bias, in points"), _("Typical error"), _("Fits")],
    [
        [
            str(METHODS[key]),
            format_number(method.estimate, "pct"),
            format_number(method.truth, "pct"),
            f"{format_number(method.bias, '+pt')} ±\xa0{format_number(method.bias_margin, 'pt')}",
            format_number(method.rmse, "pt"),
            format_number(method.fits, "n"),
        ]
        for key, method in result.methods.items()
    ],
)
layout.render_suggestions(
    translate_markdown(
        "Raise **Signal**. Does the inflation go away when there is something to learn?"
    ),
    translate_markdown("Raise **Rows**. Which shrinks: the bias, the scatter, or both?"),
    translate_markdown("Find the widest cloud. Is an estimate without bias always a good one?"),
    terms={
        _("Signal"): translate_markdown(
            "the distance between the classes' centres, in standard deviations."
        ),
        _("Bias and typical error"): translate_markdown(
            "bias is the mean error, with its sign. Typical error (root mean square) is how far "
            "off one use tends to be, in points."
        ),
        _("Holdout"): translate_markdown("a test set of 30%, used once."),
        _("Bootstrap"): components.describe_bootstrap_correction(),
    },
)
layout.render_summary(*view.build_summary(result))
layout.render_details(
    get_method_notes=lambda: [
        view.describe_simulation(model_spec),
        translate_markdown(
            "The holdout ships the model that it tested, trained on 70% of the rows. The other "
            "three ship the winner of a search on all rows."
        ),
        translate_markdown(
            "The bootstrap correction is by Tsamardinos, Greasidou and Borboudakis (2018), here "
            "with 200 resamples. Fits are counted as plain scikit-learn would need them."
        ),
    ],
    get_script=lambda: scripts.generate_remedies_page_script(simulation, n_trials),
    get_data=lambda: pd.DataFrame(
        {f"{key}_error": method.errors for key, method in result.methods.items()}
    ).reset_index(names="seed"),
    file_stem="remedies",
)
