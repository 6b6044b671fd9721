"""Two estimates of a tuned model's score without selection bias: a holdout set and nested CV."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout, query_state
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components, scripts
from honest_tuning.dashboard.views import honest as view
from honest_tuning.dashboard.views.lesson_charts import render_heat_map
from honest_tuning.dashboard.views.selection import get_selected_config, is_upload_selected
from honest_tuning.experiments.honest import NestedCVScores, make_nested_jobs
from honest_tuning.i18n import _, format_number
from honest_tuning.model_selection.split_specs import Holdout
from honest_tuning.model_selection.split_strategies import N_SPLITS, Shuffled

FINAL_STEP = N_SPLITS + 1
"""The step after the outer folds, which shows the search on all samples."""

config = get_selected_config()
layout.render_heading(
    _("How do I get an honest number?"),
    translate_markdown(
        "There is one rule: rows that :orange[**choose**] the winner must not also "
        ":blue[**score**] it. There are two fair ways to keep it."
    ),
)
methods = {"nested": _("Nested cross-validation"), "once": _("A test set, used once")}
method = controls.render_choice(_("Fair way"), "way", methods, "nested", hide_label=True)

control_panel, left_column, right_column = st.columns([1.35, 1.65, 1.65], gap="small")

if method == "once":
    with control_panel:
        split_seed = components.render_split_slider()
    table = job_client.get_table(config.make_job(Holdout(split_seed, store_predictions=True)))
    best_candidate, test_start = config.select_best(table), table.n_train
    control_panel.markdown(view.describe_holdout_steps(config, table, best_candidate))
else:
    tables = job_client.get_tables(make_nested_jobs(config))
    nested = NestedCVScores.from_tables(config, tables)
    with control_panel:
        steps = {number: str(number) for number in range(1, FINAL_STEP)} | {FINAL_STEP: _("Ship")}
        step = controls.render_choice(_("Outer fold"), "step", steps, 1)
        table = tables[step % FINAL_STEP]
        best_candidate = [nested.best_candidate, *nested.outer_folds][step % FINAL_STEP]
        test_start = sum(fold_table.n_test for fold_table in tables[1:step])
        st.button(
            _("Start again") if step == FINAL_STEP else _("Next step"),
            key="next-step",
            type="primary",
            on_click=query_state.set_param,
            args=("step", step % FINAL_STEP + 1),
        )
        if step == FINAL_STEP:
            st.markdown(view.describe_final_search(config, nested))
        else:
            st.markdown(view.describe_outer_fold(config, table, best_candidate))
with left_column:
    is_inner_cv = method == "nested" and step != FINAL_STEP
    view.render_cv_diagram(
        table,
        test_start=test_start,
        is_inner_cv=is_inner_cv,
        title=_("What each row does"),
        height=420,
    )
with right_column:
    validation_scores = table.get_validation_scores(config.metric)
    render_heat_map(
        config.model_spec,
        validation_scores,
        best_candidate.index,
        title=_("The search: ★ winner"),
        height=420,
    )

if method == "nested":
    left_column, right_column = st.columns(2, gap="medium")
    with left_column:
        st.markdown(f"**{_('The outer folds so far')}**")
        components.render_candidate_table(
            config,
            nested.outer_folds[:step],
            {
                _("Inner score"): lambda fold: format_number(fold.validation, "pct"),
                _("Outer score"): lambda fold: format_number(fold.test, "pct"),
            },
        )
    with right_column:
        view.render_fold_scores(nested.outer_folds, step)

layout.render_section(
    _("The lesson's estimate") if is_upload_selected() else _("The number to report")
)
if method == "once":
    interval = view.get_holdout_interval(config, split_seed, table)
    test_note = components.format_sample_count(config, best_candidate.test, table.n_test)
    layout.render_metrics(
        components.make_validation_card(
            best_candidate.validation, _("the same rows chose and scored"), _("Winner's validation")
        ),
        components.make_test_card(best_candidate.test, test_note, _("Winner's test")),
        view.make_interval_card(interval, _("for the test score")),
    )
    summary = view.build_holdout_summary(config, best_candidate, interval)
else:
    bbc_score = view.get_bbc_score(config, tables[0])
    interval = view.get_nested_interval(config, tables[1:])
    layout.render_metrics(
        components.make_validation_card(
            nested.non_nested_score, _("the same rows chose and scored"), _("The winner's CV")
        ),
        components.make_test_card(
            nested.nested_score, _("mean of the five outer scores"), _("Nested CV")
        ),
        view.make_interval_card(interval, _("for nested CV")),
        components.make_test_card(
            bbc_score, _("a shortcut with no new fits"), _("Bootstrap correction")
        ),
    )
    summary = view.build_nested_summary(config, nested, bbc_score, interval)
if config.strategy != Shuffled():
    shuffled_config = replace(config, strategy=Shuffled())
    if method == "once":
        job = shuffled_config.make_job(Holdout(split_seed, test_all_candidates=False))
        shuffled_score = shuffled_config.select_best(job_client.get_table(job)).test
    else:
        shuffled_tables = job_client.get_tables(make_nested_jobs(shuffled_config))
        shuffled_score = NestedCVScores.from_tables(shuffled_config, shuffled_tables).nested_score
    st.info(view.describe_shuffled_score(config, shuffled_score))

layout.render_suggestions(
    *(
        (
            translate_markdown(
                "Move **Split**. How steady is the test score, and does the winner stay?"
            ),
            translate_markdown(
                "Switch to **Nested cross-validation**. How many rows does its score rest on?"
            ),
        )
        if method == "once"
        else (
            translate_markdown(
                "Press **Next step** until you ship. Does the same setting win in every outer fold?"
            ),
            translate_markdown("Watch the blue block. How often is each row used to score?"),
            translate_markdown(
                "Switch to **A test set, used once** and move **Split**. How steady is that number?"
            ),
        )
    ),
    terms={
        _("Nested CV"): translate_markdown(
            "cross-validation of the whole search. Each *outer fold* is the test set once, while a "
            "new search runs on the other rows."
        ),
        _("Inner and outer score"): translate_markdown(
            "the winner's validation score within that search, and its score on the outer fold."
        ),
        _("Bootstrap correction"): components.describe_bootstrap_correction(),
        _("Ship"): translate_markdown("hand over the model that will really be used."),
    },
)
layout.render_summary(*summary)
if is_upload_selected():
    st.page_link(
        Path(__file__).with_name("evaluate.py"),
        label=_("What score should I report?"),
        icon=":material/arrow_forward:",
        query_params={"evaluated": "file"},
    )
layout.render_section(_("Check yourself"))
components.render_self_check(view.QUESTIONS, {"true": _("True"), "false": _("False")}, "q")
if method == "once":
    layout.render_details(
        get_method_notes=lambda: [
            *components.describe_search_method(config),
            translate_markdown(
                "The interval comes from resampling the test rows, and is never narrower than "
                "Wilson's. It describes the model that was tested."
            ),
        ],
        get_script=lambda: scripts.generate_single_test_script(config, split_seed),
        get_data=lambda: pd.DataFrame(config.model_spec.candidate_params).assign(
            validation=validation_scores
        ),
        file_stem="test-once",
        dataset=config.dataset,
    )
else:
    layout.render_details(
        get_method_notes=lambda: [
            translate_markdown(
                "The winner's CV and the outer folds use the same five folds of all rows. The "
                "inner folds are shuffled with another seed."
            ),
            translate_markdown(
                "Each outer fold's model trains on fewer rows than the shipped one, so nested CV "
                "leans a little pessimistic."
            ),
            translate_markdown(
                "The corrected interval is Nadeau and Bengio's (2003). Near a perfect score, or "
                "where the folds hardly vary, it widens to Wilson's."
            ),
            *components.describe_search_method(config)[1:],
        ],
        get_script=lambda: scripts.generate_nested_cv_script(config),
        get_data=lambda: pd.DataFrame(
            {"outer_fold": number, **config.model_spec.candidate_params[fold.index]}
            | {"inner": fold.validation, "outer": fold.test}
            for number, fold in enumerate(nested.outer_folds, 1)
        ),
        file_stem="nested",
        dataset=config.dataset,
    )
components.render_dataset_credit(config)
