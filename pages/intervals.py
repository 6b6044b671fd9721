"""Page on the coverage of two confidence intervals for the nested CV score."""

import numpy as np
import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import layout
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import intervals as view
from honest_tuning.dashboard.views import remedies, scripts
from honest_tuning.dashboard.views.selection import get_selected_model_spec
from honest_tuning.experiments.intervals import (
    DEFAULT_REPEATS,
    DEFAULT_SIGNAL,
    CoverageSimulation,
    CoverageSummary,
)
from honest_tuning.experiments.remedies import N_FRESH_SAMPLES
from honest_tuning.i18n import _

model_spec = get_selected_model_spec()
layout.render_heading(
    _("How sure is a fair number?"),
    translate_markdown(
        "Nested CV is fair, but noisy, so it needs a confidence interval. A 95% interval may miss "
        "the truth one time in twenty. On simulated data we know the truth: count the misses."
    ),
)

controls_panel, results_panel = layout.create_main_columns()
with controls_panel:
    signal, n_samples, n_trials = remedies.render_simulation_controls(
        DEFAULT_SIGNAL, DEFAULT_REPEATS
    )

simulation = CoverageSimulation(model_spec, signal, n_samples)
trials = remedies.request_trials(simulation, n_trials)
usual, corrected = (
    CoverageSummary.from_trials(trials, "usual"),
    CoverageSummary.from_trials(trials, "corrected"),
)

with results_panel:
    layout.render_metrics(
        *(
            layout.MetricCard(
                label,
                _("{part:n} of {whole:n}", part=coverage.miss_mask.sum(), whole=len(trials)),
                translate_markdown("{width:pt} points wide, on average", width=coverage.mean_width),
            )
            for label, coverage in (
                (_("The usual interval misses"), usual),
                (_("The corrected one misses"), corrected),
            )
        )
    )
    axis_limit = np.abs([usual.low, usual.high, corrected.low, corrected.high]).max()
    with st.grid(2, min_column_width=250):
        view.render_interval_chart(usual, title=_("The usual interval"), axis_limit=axis_limit)
        view.render_interval_chart(
            corrected, title=_("The corrected interval"), axis_limit=axis_limit
        )

layout.render_suggestions(
    translate_markdown(
        "Set **Data sets** to 20. One miss is allowed. How many does each side have?"
    ),
    translate_markdown("Raise **Rows**. The intervals shrink; do the misses go away?"),
    translate_markdown("Raise **Signal** to 3. What happens when the folds agree by chance?"),
    terms={
        _("The usual interval"): translate_markdown(
            "the mean of five outer scores ± 1.96 standard errors, as if the folds were "
            "independent."
        ),
        _("The corrected interval"): translate_markdown(
            "the one that *What score should I report?* gives. It uses 3 × 5 outer folds, and "
            "allows for the rows that they share."
        ),
        _("The truth"): translate_markdown(
            "the shipped model's accuracy on {count:n} fresh rows.", count=N_FRESH_SAMPLES
        ),
    },
)
layout.render_summary(*view.build_summary(usual, corrected))
layout.render_details(
    get_method_notes=lambda: [
        remedies.describe_simulation(model_spec),
        translate_markdown(
            "The corrected interval is Nadeau and Bengio's (2003). Near a perfect score, or where "
            "the folds hardly vary, it widens to Wilson's."
        ),
        translate_markdown(
            "“Too many” means that a true 95% interval misses as often in under 1 run of 20."
        ),
    ],
    get_script=lambda: scripts.generate_intervals_page_script(simulation, n_trials),
    get_data=lambda: pd.DataFrame(
        {"truth": trial.true_score}
        | {
            f"{method}_{field}": value
            for method, interval in trial.intervals.items()
            for field, value in vars(interval).items()
        }
        for trial in trials
    ).reset_index(names="seed"),
    file_stem="intervals",
)
