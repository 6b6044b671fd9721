"""Audit a finished search from its fold scores."""

import streamlit as st

from honest_tuning.dashboard.ui import controls, layout, query_state
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views import audit as view
from honest_tuning.dashboard.views import scripts
from honest_tuning.dashboard.views.selection import get_selected_config
from honest_tuning.i18n import _, format_number
from honest_tuning.results import format_params

SOURCE_LABELS = {"lesson": _("The lesson's search"), "file": _("My own search")}

is_lesson = query_state.get_param("audited", SOURCE_LABELS, "lesson") == "lesson"
config = get_selected_config() if is_lesson else None
layout.render_heading(
    _("How inflated is my search?"),
    translate_markdown(
        "A finished search has already scored every setting on every fold. That is enough for a "
        "rough check of its winner, without fitting anything again."
    ),
)
controls.render_choice(_("Search"), "audited", SOURCE_LABELS, "lesson", hide_label=True)
result = view.audit_lesson_search(config) if config else view.audit_uploaded_search()
cv_results = result.results
in_percent = not result.lower_is_better and bool(
    ((cv_results.fold_scores >= 0) & (cv_results.fold_scores <= 1)).all()
)


def format_score(score: float | None) -> str:
    return format_number(score, "pct2" if in_percent else "sig4")


metric = str(config.metric.name) if config else result.metric
layout.render_metrics(
    layout.MetricCard(
        f":orange[**{_('Reported')}**]",
        format_score(result.reported),
        translate_markdown("{metric}, lower is better", metric=metric)
        if result.lower_is_better
        else escape_markdown(metric),
    ),
    layout.MetricCard(
        f":blue[**{_('Corrected')}**]", format_score(result.corrected), _("a rough estimate")
    ),
    layout.MetricCard(
        _("Like the winner"),
        "–"
        if result.indistinguishable is None
        else _(
            "{part:n} of {whole:n}", part=result.indistinguishable, whole=len(result.ranking) - 1
        ),
        _("other settings"),
    ),
    layout.MetricCard(
        _("Settings"),
        format_number(result.settings, "n"),
        translate_markdown(
            "failed: {count:n}, pruned: {pruned:n}", count=result.failed, pruned=result.pruned
        )
        if result.pruned
        else translate_markdown("failed: {count:n}", count=result.failed),
    ),
)
if result.test_train_ratio is None:
    st.info(
        translate_markdown(
            "The file does not say how its {count:n} splits were made. Choose under **How the rows "
            "were split** to compare the settings.",
            count=result.folds,
        ),
        icon=":material/help:",
    )

top_indices = result.ranking["row"].to_numpy()[: view.MAX_PLOTTED_CANDIDATES]
candidate_labels = [format_params(params)[:200] for params in cv_results.get_params(top_indices)]
with st.grid(2, min_column_width=330) as grid:
    left, right = grid.cell(), grid.cell()
with right, st.grid(2, min_column_width=150):
    budgets = list(result.expected_best)
    budget = budgets[0]
    if len(budgets) > 1:
        budget = controls.render_select_slider(
            _("Budget"), "tried", budgets, budgets[len(budgets) // 3]
        )
    st.metric(
        _("Expected best of {count:n}", count=budget), format_score(result.expected_best[budget])
    )
with left:
    view.render_ranking(result, candidate_labels, in_percent=in_percent)
with right:
    view.render_tuning_curve(result, budget, in_percent=in_percent)

if result.like_winner:
    tied_scores = result.ranking[result.ranking["like_winner"]]["score"].iloc[1:6]
    layout.render_text_table(
        [_("The best of those like the winner"), _("Validation score")],
        [
            [format_params(params)[:200], format_score(score)]
            for params, score in zip(result.like_winner, tied_scores, strict=False)
        ],
    )
layout.render_suggestions(
    translate_markdown("Point at the orange settings. How different are they from the winner?"),
    translate_markdown(
        "Lower **Budget**. How few settings would have given almost the same score?"
    ),
    terms={
        _("Standard error"): translate_markdown(
            "how far a mean over folds would typically move with other rows."
        ),
        _("Like the winner"): translate_markdown(
            "the setting's deficit is small compared with how much it varies from fold to fold."
        ),
    },
)
layout.render_summary(*view.build_summary(result, budget, format_score))
layout.render_details(
    get_method_notes=lambda: [
        translate_markdown(
            "Settings are compared with the winner by a paired t-test at the 5% level, with Nadeau "
            "and Bengio's correction for folds that share training rows."
        ),
        translate_markdown(
            "The expected best is exact, over all ways to pick that many of the search's settings."
        ),
        translate_markdown(
            "Train scores are ignored. Of tied settings, the one with the lowest values is named "
            "as the winner, and the corrected score takes their mean."
        ),
    ],
    get_script=lambda: scripts.generate_audit_page_script(
        result, budget, ".2%" if in_percent else "#.4g"
    ),
    get_data=lambda: scripts.build_score_table(result).assign(
        params=list(map(str, cv_results.get_params(result.ranking["row"].to_numpy()))),
        like_winner=result.ranking["like_winner"],
    ),
    file_stem="audit",
)
