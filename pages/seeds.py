"""The seed-maximum curve: one fixed model, many random splits."""

import numpy as np
import pandas as pd
import streamlit as st

from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import controls, job_client, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components, scripts
from honest_tuning.dashboard.views import seeds as view
from honest_tuning.dashboard.views.selection import get_selected_config
from honest_tuning.experiments.seeds import N_SEEDS, SEEDS_PER_BLOCK, make_seed_jobs
from honest_tuning.i18n import _, format_number

config = get_selected_config()
layout.render_heading(
    _("What is the best seed worth?"),
    translate_markdown(
        "No tuning this time: one fixed model ({model}), and only the *seed* changes, the number "
        "that decides which {noun} land in the test set. What if you try a few and report the "
        "best?",
        model=config.model_spec.untuned.name,
        noun=config.dataset.row_noun,
    ),
)

control_panel, result_panel = layout.create_main_columns()
with control_panel:
    slider_container = internals.create_live_slider_container()
    max_seeds = (
        N_SEEDS if controls.render_toggle(_("Go up to 200 seeds"), "more") else SEEDS_PER_BLOCK
    )
    with slider_container:
        n_requested = controls.render_slider(
            _("Seeds tried"), "seeds", range(1, max_seeds + 1), SEEDS_PER_BLOCK
        )

tables = job_client.get_tables(make_seed_jobs(config), min_results=2 * SEEDS_PER_BLOCK)
seed_scores = view.compute_seed_scores(config, tables)
seeds = seed_scores.get_first_seeds(n_requested)
best_seed = int(seeds[np.nan_to_num(seed_scores.scores[seeds], nan=-1).argmax()])
best_score, mean = seed_scores.scores[best_seed], seed_scores.mean

with result_panel:
    layout.render_metrics(
        layout.MetricCard(
            _("Best so far"),
            format_number(best_score, "pct"),
            translate_markdown("seed {seed:n}", seed=best_seed),
        ),
        layout.MetricCard(
            _("Mean of all seeds"),
            format_number(mean.value, "pct"),
            translate_markdown(
                "spread ± {spread:pt} points", spread=seed_scores.standard_deviation
            ),
        ),
        layout.MetricCard(_("Best minus mean"), _("{gap:+pt} points", gap=best_score - mean.value)),
        layout.MetricCard(
            _("Expected best of {count:n}", count=len(seeds)),
            format_number(seed_scores.best_of_k.expected[len(seeds) - 1], "pct"),
        ),
    )
    view.render_maximum_curve(seed_scores, len(seeds), max_seeds)

layout.render_section(
    _("Ten people, one method"),
    translate_markdown(
        "Each of them tries {block:n} seeds of their own and reports only the best.",
        block=SEEDS_PER_BLOCK,
    ),
)
with st.grid(2, min_column_width=300):
    view.render_histogram(seed_scores)
    view.render_block_maxima(seed_scores)

layout.render_section(
    _("Two equally good models"),
    translate_markdown(
        "“Ours” and “theirs” are the very same model. Ours gets as many seeds as the slider above "
        "says, and reports the best. Theirs gets a single one."
    ),
)
comparison = seed_scores.simulate_comparison(
    len(seeds), controls.render_counter_button(_("Compare again"), "duel", 1000)
)
view.render_comparison(seed_scores, comparison)

layout.render_suggestions(
    translate_markdown(
        "Slide **Seeds tried** back to 1, then up step by step. Can the best ever go down?"
    ),
    translate_markdown(
        "Go up to 200 seeds. How much do the last 100 add, compared with the first 10?"
    ),
    translate_markdown("Press **Compare again** a few times. How often does “theirs” win?"),
    terms={
        _("Seed"): translate_markdown(
            "the starting number of a random shuffle. The same seed, the same split."
        ),
        _("Spread"): translate_markdown(
            "the standard deviation: how far one seed typically lies from the mean."
        ),
        _("Expected best"): translate_markdown(
            "what the best of that many seeds comes to on average. In at least 8 tries of 10 it "
            "lands inside the band."
        ),
    },
)
layout.render_summary(*view.build_summary(seed_scores, len(seeds), best_seed, comparison))
layout.render_details(
    get_method_notes=lambda: [
        translate_markdown(
            "Seeds 0 to 199 each make a 70/30 split that does not keep the mix of classes. The "
            "slider tries them from seed 1 on, with seed 0 last."
        ),
        components.describe_metric(config),
        translate_markdown(
            "The expected best and its band are exact, over all ways to pick that many of the 200 "
            "scores. The band runs from the 10th to the 90th percentile."
        ),
        translate_markdown("Person 1 has seeds 0 to 19, person 2 has seeds 20 to 39, and so on."),
    ],
    get_script=lambda: scripts.generate_seeds_page_script(config, n_requested),
    get_data=lambda: pd.DataFrame({"test": seed_scores.scores}).reset_index(names="seed"),
    file_stem="seeds",
    dataset=config.dataset,
)
components.render_dataset_credit(config)
