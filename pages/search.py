"""Grid or random search on one split, and validation against test for each draw."""

from pathlib import Path

import numpy as np
import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components, scripts
from honest_tuning.dashboard.views import search as view
from honest_tuning.dashboard.views.lesson_charts import (
    render_gap_decomposition,
    render_heat_map,
    render_score_scatter,
)
from honest_tuning.dashboard.views.selection import get_selected_config
from honest_tuning.experiments.search import (
    HoldoutSearchResult,
    compute_baseline_gap,
    select_best_by_test_score,
)
from honest_tuning.i18n import _, format_number
from honest_tuning.model_selection.split_specs import Holdout

with st.container(horizontal=True, key="sidebar-collapsed"):
    for page, label in (("evaluate", _("Evaluate your own work")), ("teach", _("Run a class"))):
        st.page_link(
            Path(__file__).with_name(f"{page}.py"), label=label, icon=":material/arrow_forward:"
        )

config = get_selected_config()
model_spec = config.model_spec
first_hyperparameter, second_hyperparameter = model_spec.hyperparameters
layout.render_heading(
    _("Grid or random search?"),
    translate_markdown(
        "Our model ({model}) has two *hyperparameters*, values that are chosen before training, "
        "with {count:n} possible settings. A search tries some and keeps the one with the best "
        ":orange[**validation score**]; does that score hold up on :blue[**test**] {noun} that "
        "the search never saw?",
        model=model_spec.name,
        count=len(model_spec.candidate_params),
        noun=config.dataset.row_noun,
    ),
)

control_panel, result_panel = layout.create_main_columns()
with control_panel:
    methods = {"grid": _("Grid"), "random": _("Random")}
    is_grid = controls.render_choice(_("Search"), "search", methods, "random") == "grid"
    grid_by_budget = view.get_grids(model_spec.key)
    budget = controls.render_select_slider(
        _("Budget"),
        "budget",
        list(grid_by_budget),
        min(size for size in grid_by_budget if size >= 9),
        help=_("How many settings the search may try."),
    )
    split_seed = components.render_split_slider()
    n_draws = controls.render_select_slider(_("Draws"), "draws", (20, 50, 100, 200, 500, 1000), 200)
    draw_number = controls.render_counter_button(_("Draw again"), "draw", n_draws, disabled=is_grid)
    show_test_scores = controls.render_toggle(_("Peek at the test"), "peek")

table = job_client.get_table(config.make_job(Holdout(split_seed)))
validation_scores = table.get_validation_scores(config.metric)
test_scores = table.get_test_scores(config.metric)
draws, best_candidates = view.run_random_searches(config, table, split_seed, budget, n_draws)
candidates = grid_by_budget[budget] if is_grid else draws[draw_number - 1]
search = HoldoutSearchResult.from_table(config, table, candidates)
best_candidate = search.best_candidate
baseline_gap = compute_baseline_gap(config, table)

with result_panel:
    layout.render_metrics(
        components.make_validation_card(
            best_candidate.validation,
            components.format_sample_count(
                config, best_candidate.validation, table.n_validation, exact=False
            ),
            _("Winner's validation"),
        ),
        components.make_test_card(
            best_candidate.test,
            components.format_sample_count(config, best_candidate.test, table.n_test),
            _("Winner's test"),
        ),
        components.make_gap_card(best_candidates.mean_gap, _("Mean gap of all draws")),
        components.make_validation_higher_card(best_candidates, _("random draws")),
    )
    left_column, right_column = st.columns([6, 7])
    with left_column:
        title = _("Validation scores: ● tried, ★ winner")
        render_heat_map(
            model_spec, validation_scores, best_candidate.index, candidates=candidates, title=title
        )
    with right_column:
        highlight_label = _("The grid's winner") if is_grid else _("This draw's winner")
        render_score_scatter(
            best_candidates.validation_scores,
            best_candidates.test_scores,
            title=_("The winner of each random draw"),
            count_label=_("Draws"),
            highlighted=(highlight_label, best_candidate.validation, best_candidate.test),
        )
    if show_test_scores:
        best_by_test = select_best_by_test_score(config, table, candidates)
        left_column, right_column = st.columns([6, 7], vertical_alignment="center")
        with left_column:
            title = _("Test scores: ● tried, ★ best")
            render_heat_map(
                model_spec,
                test_scores,
                best_by_test.index,
                candidates=candidates,
                title=title,
                kind="test",
            )
        right_column.info(
            view.describe_test_set_selection(
                config, best_candidate, best_by_test, test_scores, draws, best_candidates
            ),
            icon=":material/visibility:",
        )

left_column, right_column = st.columns(2, gap="medium")
with left_column:
    st.markdown(f"**{view.format_ranking_title(is_grid, draw_number)}**")
    components.render_candidate_table(
        config,
        [best_candidate, *search.runners_up],
        {
            _("Validation"): lambda candidate: format_number(candidate.validation, "pct"),
            _("Points behind"): lambda candidate: format_number(
                best_candidate.validation - candidate.validation, "pt2"
            ),
        },
    )
with right_column:
    render_gap_decomposition(baseline_gap, best_candidates.mean_gap.value - baseline_gap)

layout.render_suggestions(
    translate_markdown("Press **Draw again** a few times. Does the same setting win?"),
    translate_markdown(
        "Switch to **Grid** at the same budget. How many values of each hyperparameter does it see?"
    ),
    translate_markdown("Move **Split**. Can you find one where the points cross the diagonal?"),
    terms={
        _("Setting"): translate_markdown(
            "one value for each hyperparameter. Here {first} is {first_meaning}, and {second} is "
            "{second_meaning}.",
            first=first_hyperparameter.name,
            first_meaning=first_hyperparameter.description,
            second=second_hyperparameter.name,
            second_meaning=second_hyperparameter.description,
        ),
        _("Grid, random draw"): translate_markdown(
            "a grid tries evenly spaced values in every combination; a draw picks settings by lot."
        ),
        _("Validation score"): translate_markdown(
            "the tuning rows are dealt into five *folds*, and each is scored by a model trained on "
            "the other four. That is *cross-validation* (CV)."
        ),
        _("Split, test score"): translate_markdown(
            "a split locks 30% of the rows away before tuning. The test score is measured on them."
        ),
        _("Gap"): translate_markdown("validation minus test. From 91% to 93% is 2 *points*."),
    },
)
layout.render_summary(*view.build_summary(config, search, best_candidates, baseline_gap))
layout.render_details(
    get_method_notes=lambda: [
        *components.describe_search_method(config),
        translate_markdown(
            "This split's luck is the gap averaged over all settings, with no choosing. It "
            "includes a small handicap: validation models train on fewer rows. Selection is the "
            "rest of the draws' mean gap."
        ),
        translate_markdown(
            "The ± on this page covers the choice of draws only, not the choice of split."
        ),
    ],
    get_script=lambda: scripts.generate_search_page_script(
        config, split_seed, budget, n_draws, draw_number, candidates if is_grid else None
    ),
    get_data=lambda: pd.DataFrame(model_spec.candidate_params).assign(
        validation=validation_scores,
        test=test_scores,
        tried=np.isin(np.arange(len(test_scores)), candidates),
        draws_won=np.bincount(best_candidates.indices, minlength=len(test_scores)),
    ),
    file_stem="search",
    dataset=config.dataset,
)
components.render_dataset_credit(config)
