"""The data set, model, metric and tie rule that are selected for all lesson pages."""

import streamlit as st

from honest_tuning.dashboard.ui import layout, query_state, uploads
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import table_upload
from honest_tuning.data.builtin import BUILTIN_LOADERS
from honest_tuning.data.dataset import Dataset
from honest_tuning.data.preparation.table import PreparedData
from honest_tuning.errors import InputError
from honest_tuning.i18n import _
from honest_tuning.model_selection.binary_metrics import METRICS
from honest_tuning.model_selection.model_registry import LESSON_MODELS
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.score_table import TIE_RULES, ExperimentConfig

SPLIT_SEEDS = range(200)
UPLOAD_KEY = "upload"


def get_selected_model_spec(default_model: str = "tree") -> ModelSpec:
    return LESSON_MODELS[query_state.get_param("model", LESSON_MODELS, default_model)]


def make_config(dataset: Dataset, default_model: str = "tree") -> ExperimentConfig:
    """Return the validated config of `dataset` with the selected model, metric and tie rule."""
    config = ExperimentConfig(
        dataset,
        get_selected_model_spec(default_model),
        METRICS[query_state.get_param("metric", METRICS, "accuracy")],
        query_state.get_param("ties", TIE_RULES, "simplest"),
    )
    config.check_dataset()
    return config


def is_upload_selected() -> bool:
    return query_state.peek_param("data") == UPLOAD_KEY


def get_selected_config(
    *, require_positive: bool = False, default_model: str = "tree"
) -> ExperimentConfig:
    """Return the config in the query parameters, and render a caption if it is not the default.

    If an upload is selected but missing, render the uploader and stop the page. With
    `require_positive`, an upload whose positive class is ambiguous raises `InputError`.
    """
    data_key = query_state.get_param("data", [*BUILTIN_LOADERS, UPLOAD_KEY], "biopsies")
    config, prepared = (
        _load_upload(require_positive, default_model)
        if data_key == UPLOAD_KEY
        else (make_config(BUILTIN_LOADERS[data_key](), default_model), None)
    )
    selected_keys = data_key, config.model_spec.key, config.metric.key
    if selected_keys != ("biopsies", default_model, "accuracy"):
        caption = translate_markdown(
            "{data} ({rows:n} rows) · {model} · {metric}",
            data=config.dataset.name,
            rows=config.dataset.n_samples,
            model=config.model_spec.name,
            metric=config.metric.name,
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(caption, width="content")
            if prepared:
                label = _(
                    "Columns: {used:n} used, {left_out:n} left out",
                    used=len(config.dataset.feature_names),
                    left_out=len(prepared.excluded_columns),
                )
                st.popover(label, type="tertiary").markdown(table_upload.describe_columns(prepared))
    return config


def _load_upload(
    require_positive: bool, default_model: str
) -> tuple[ExperimentConfig, PreparedData]:
    if upload := uploads.get_upload(table_upload.UPLOAD_SLOT):
        try:
            prepared = table_upload.prepare_upload(upload)
            if require_positive:
                prepared.dataset.check_positive_class()
            return make_config(prepared.dataset, default_model), prepared
        except InputError as error:
            raise InputError(
                "{problem} You can change that under “Which data and model?”.", problem=error
            ) from None
    query_state.preserve_params()
    layout.render_heading(
        _("This page needs a file"),
        translate_markdown(
            "It was set up for an uploaded table, and a link does not carry the file. Upload it "
            "here to see the same results, or go on with the built-in data."
        ),
    )
    table_upload.render_uploader()
    st.button(_("Use the biopsies instead"), on_click=query_state.set_param, args=("data", None))
    raise layout.StopRendering
