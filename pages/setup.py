"""Select the data set, the model and the metric for all lesson pages."""

from pathlib import Path

import numpy as np
import streamlit as st

from honest_tuning.dashboard.ui import controls, job_client, layout
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views import components, table_upload
from honest_tuning.dashboard.views.selection import UPLOAD_KEY, make_config
from honest_tuning.data.builtin import BUILTIN_LOADERS
from honest_tuning.errors import AmbiguousInputError
from honest_tuning.i18n import _, format_number
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.runtime_estimate import make_timing_jobs
from honest_tuning.model_selection.split_specs import Holdout

layout.render_heading(
    _("Which data and model?"),
    translate_markdown(
        "Choose once, and the lesson's pages follow, with their sentences and their scripts."
    ),
)

with st.grid(3, min_column_width=220, border=True) as grid:
    with grid.cell():
        options = {key: load_dataset().name for key, load_dataset in BUILTIN_LOADERS.items()} | {
            UPLOAD_KEY: _("My own file")
        }
        data_key = controls.render_choice(_("Data"), "data", options, "biopsies", style="list")
    with grid.cell():
        options = {key: model_spec.name for key, model_spec in LESSON_MODELS.items()}
        controls.render_choice(_("Model"), "model", options, "tree", style="list")
        components.render_tie_rule_selector()
    with grid.cell():
        options = {key: metric.name for key, metric in METRICS.items()}
        controls.render_choice(_("Metric"), "metric", options, "accuracy", style="list")

if data_key != UPLOAD_KEY:
    dataset = BUILTIN_LOADERS[data_key]()
    st.markdown(escape_markdown(str(dataset.description)))
elif upload := table_upload.render_uploader():
    dataset = table_upload.render_column_controls(upload).dataset
else:
    raise layout.StopRendering

try:
    config = make_config(dataset)
except AmbiguousInputError as error:
    layout.prompt_for_input(error, _("Values that count as positive"))
if data_key == UPLOAD_KEY:  # Prefetch the timing jobs, so that the runtime estimate is ready.
    job_client.prefetch_results(make_timing_jobs([config.make_job(Holdout(0))]))
layout.render_metrics(
    layout.MetricCard(_("Rows"), format_number(dataset.n_samples, "n")),
    layout.MetricCard(
        _("Columns"),
        format_number(len(dataset.feature_names), "n"),
        translate_markdown("with categories: {count:n}", count=len(dataset.categorical_indices)),
    ),
    layout.MetricCard(
        _("Positive"),
        format_number(np.mean(dataset.y == dataset.positive_index), "pct"),
        escape_markdown(dataset.positive_name),
    ),
    layout.MetricCard(_("Settings"), format_number(len(config.model_spec.candidate_params), "n")),
)
hyperparameter_descriptions = [
    translate_markdown(
        "{name} is {meaning}. The lab tries {values}.",
        name=hyperparameter.name,
        meaning=hyperparameter.description,
        values=", ".join(map(str, hyperparameter.sorted_values)),
    )
    for hyperparameter in config.model_spec.hyperparameters
]
st.markdown(layout.format_list([*hyperparameter_descriptions, components.describe_metric(config)]))
if st.button(_("Start the lesson"), type="primary", icon=":material/arrow_forward:"):
    st.switch_page(Path(__file__).with_name("search.py"))
components.render_dataset_credit(config)
