"""Estimate the score to report for a table, by nested cross-validation."""

import streamlit as st

from honest_tuning.dashboard.ui import controls, layout
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views import evaluate as view
from honest_tuning.i18n import _

layout.render_heading(
    _("What score should I report?"),
    translate_markdown(
        "Nested cross-validation scores the whole search on rows that had no say in it. Rows of "
        "one group, such as one patient's, stay on one side of each split, and rows in time order "
        "are predicted only from earlier ones."
    ),
)
source_labels = {"example": _("An example: the biopsies"), "file": _("My own file")}
is_example = (
    controls.render_choice(_("Data"), "evaluated", source_labels, "example", hide_label=True)
    == "example"
)
prepared = view.load_example() if is_example else view.load_upload()

result = view.evaluate_selected_models(prepared)
view.render_metrics(result)
view.render_score_chart(result)

layout.render_summary(*view.build_summary(result))
view.render_report(result)
layout.render_suggestions(
    translate_markdown("Add a model under **Compare with**. Can the two be told apart?"),
    *[translate_markdown("Raise **Repeats of five folds**. Why does the interval hardly shrink?")]
    * (prepared.dataset.times is None),
    terms={
        _("Untuned default"): translate_markdown(
            "the same model with scikit-learn's own settings."
        ),
        _("Dummy"): translate_markdown("always predicts the commonest class, or the mean."),
    },
)
layout.render_details(
    get_method_notes=view.describe_method,
    get_script=lambda: result.script,
    get_data=lambda: result.predictions,
    file_stem="evaluate",
    dataset=prepared.dataset,
)
if prepared.dataset.credit:
    st.caption(escape_markdown(str(prepared.dataset.credit)))
