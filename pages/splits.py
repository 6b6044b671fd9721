"""Selection bias over many splits, by search budget and by training size."""

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components, scripts
from honest_tuning.dashboard.views import splits as view
from honest_tuning.dashboard.views.lesson_charts import render_score_scatter
from honest_tuning.dashboard.views.selection import get_selected_config
from honest_tuning.experiments.splits import (
    DEFAULT_N_SPLITS,
    list_subsample_sizes,
    make_split_jobs,
    make_subsample_jobs,
)
from honest_tuning.i18n import _
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.results import format_params

config = get_selected_config()
layout.render_heading(
    _("Is it just this split?"),
    translate_markdown(
        "One split is mostly luck, so we split again and again, and each time search all {count:n} "
        "settings. Luck cancels out over many splits; a gap that remains belongs to the method.",
        count=len(config.model_spec.candidate_params),
    ),
)

control_panel, result_panel = layout.create_main_columns()
with control_panel:
    n_splits = controls.render_slider(_("Splits"), "splits", range(2, 201), DEFAULT_N_SPLITS)
    components.render_tie_rule_selector()

tables = job_client.get_tables(make_split_jobs(config, n_splits), min_results=2)
best_candidates, budget_curves, comparison = view.summarize_splits(config, tables)
mean_validation = MeanEstimate.from_values(best_candidates.validation_scores)
mean_test = MeanEstimate.from_values(best_candidates.test_scores)

with result_panel:
    layout.render_metrics(
        components.make_validation_card(
            mean_validation.value, components.format_margin(mean_validation), _("Mean validation")
        ),
        components.make_test_card(
            mean_test.value, components.format_margin(mean_test), _("Mean test")
        ),
        components.make_gap_card(best_candidates.mean_gap),
        components.make_validation_higher_card(best_candidates, _("splits")),
    )
    left_column, right_column = st.columns(2)
    with left_column:
        title = _("The winner of each split")
        render_score_scatter(
            best_candidates.validation_scores,
            best_candidates.test_scores,
            title=title,
            count_label=_("Splits"),
        )
    with right_column:
        view.render_gap_by_split(best_candidates.score_gaps)

layout.render_section(
    _("The two laws of the curse"),
    translate_markdown(
        "In theory the gap grows with the number of settings compared, and shrinks with the number "
        "of rows. Here both are measured; the bands are 95% intervals."
    ),
)
subsample_sizes = list_subsample_sizes(config)
subsample_tables = job_client.get_tables(make_subsample_jobs(config, n_splits), min_results=0)
size_curve = (
    view.compute_train_size_curve(config, subsample_tables, tables)
    if 0 < 2 * len(subsample_sizes) <= len(subsample_tables)
    else None
)
with st.grid(3, min_column_width=280):
    view.render_gap_by_budget(budget_curves)
    view.render_scores_by_budget(budget_curves, comparison.default_scores.mean())
    if size_curve:
        view.render_gap_by_train_size(size_curve.points)
    elif subsample_sizes:
        st.skeleton(height=view.CURVE_HEIGHT)
    else:
        st.info(_("Rows cannot be varied here: they are too few, or depend on one another."))

layout.render_section(
    _("Was tuning worth it?"),
    translate_markdown(
        "An inflated score does not say whether the model is better. For that, compare the "
        "winner's test score with that of the model as it comes: {setting}.",
        setting=format_params(config.model_spec.default_params),
    ),
)
view.render_default_comparison(comparison)

layout.render_suggestions(
    translate_markdown("Set **Splits** to 5. Could you tell the mean gap from zero?"),
    translate_markdown(
        "Now set it to 200. What happens to the ±, and what to the cloud of points?"
    ),
    translate_markdown(
        "Compare the winner's two scores. Which one gains more from a bigger search?"
    ),
    terms={
        _("Winner's curse"): translate_markdown(
            "whatever wins a noisy contest was probably also lucky, so it tends to do worse the "
            "next time."
        ),
        _("± and 95% interval"): translate_markdown(
            "the range in which the mean of endlessly many splits plausibly lies. If it includes "
            "zero, the gap could be chance."
        ),
    },
)
layout.render_summary(*view.build_summary(best_candidates, budget_curves, comparison, size_curve))
layout.render_details(
    get_method_notes=lambda: [
        *components.describe_search_method(config),
        translate_markdown(
            "The random-search curve is the exact average over all possible draws. With one "
            "setting the gap tends to start below zero, as validation models train on fewer rows."
        ),
        translate_markdown(
            "For fewer rows, the search uses a sample of each split's tuning rows and is tested on "
            "the same test set. Each ± is a t interval over the splits."
        ),
    ],
    get_script=lambda: scripts.generate_splits_page_script(config, n_splits),
    get_data=lambda: (
        pd.DataFrame(
            [config.model_spec.candidate_params[index] for index in best_candidates.indices]
        )
        .assign(
            validation=best_candidates.validation_scores,
            test=best_candidates.test_scores,
            default=comparison.default_scores,
        )
        .reset_index(names="split")
    ),
    file_stem="splits",
    dataset=config.dataset,
)
components.render_dataset_credit(config)
