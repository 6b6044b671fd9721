"""The metrics and curves of one binary classifier, at an adjustable decision threshold."""

from dataclasses import replace

import streamlit as st

from honest_tuning.dashboard.server import internals
from honest_tuning.dashboard.ui import controls, layout, query_state
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views import components
from honest_tuning.dashboard.views.classifier import charts, scripts, sections, sources
from honest_tuning.dashboard.views.selection import get_selected_config
from honest_tuning.i18n import _

SOURCE_LABELS = {"lesson": _("The lesson's data"), "example": _("Ten rows"), "upload": _("My file")}

is_lesson = query_state.get_param("source", SOURCE_LABELS, "lesson") == "lesson"
# The default is logistic regression: a small tree has too few distinct scores for a threshold.
config = get_selected_config(require_positive=True, default_model="logistic") if is_lesson else None
layout.render_heading(
    _("How good is this classifier?"),
    translate_markdown(
        "A classifier gives every row a score, and a *threshold* turns the score into a yes or a "
        "no. Move it, and you trade missed positives for false alarms."
    ),
)

control_panel, result_panel = layout.create_main_columns()
with control_panel:
    source_key = controls.render_choice(
        _("Predictions"),
        "source",
        SOURCE_LABELS,
        "lesson",
        style="list",
        dependent_keys=["threshold"],
    )
    threshold_container = internals.create_live_slider_container()
    split_seed = components.render_split_slider() if config else 0
with result_panel:
    if config:
        source = sources.load_lesson_source(config, split_seed)
    elif source_key == "example":
        source = sources.load_example_source()
    else:
        source = sources.load_upload_source()

query_state.reset_on_change(["threshold"], "threshold_of", source.threshold_scope)
selected_threshold = sections.get_selected_threshold() if source.analysis.chart_data else None
analysis = (
    source.label_analysis
    if source.label_analysis and selected_threshold is None
    else source.analysis
)
statistics, chart_data, threshold = analysis.statistics, analysis.chart_data, selected_threshold
if chart_data and source.analysis.chart_data:
    if selected_threshold is not None:
        chart_data = chart_data.with_threshold(selected_threshold)
    elif not source.label_analysis:
        threshold = chart_data.thresholds.default
    else:  # The slider's steps cover all rows, including those without a predicted label.
        chart_data = replace(chart_data, thresholds=source.analysis.chart_data.thresholds)
    with threshold_container:
        sections.render_threshold_controls(
            chart_data.thresholds, selected_threshold, has_labels=bool(source.label_analysis)
        )
with control_panel:
    show_intervals = controls.render_toggle(_("95% intervals"), "intervals")
control_panel.cell(column_span="all").caption(source.description)
report = statistics.build_report(threshold, intervals=show_intervals)

with result_panel:
    st.markdown(sections.describe_decision_rule(report))
    left, right = st.columns([7, 6])
    with right:
        sections.render_confusion_matrix(report)
        sections.render_class_table(report)
    if chart_data:
        markers = charts.compute_markers(chart_data, report)
        with left:
            charts.render_histograms(chart_data, report, markers)
    if chart_data and chart_data.counts.has_both_classes:
        with st.grid(3, min_column_width=200, gap="xsmall"):
            charts.render_roc_curve(chart_data, markers)
            charts.render_precision_recall_curve(chart_data, markers)
            charts.render_ks_chart(chart_data, markers)
    sections.render_metrics(report)
    if report.notes:
        st.info(
            "\n\n".join(escape_markdown(str(note)) for note in report.notes), icon=":material/info:"
        )
    sections.render_report_downloads(report)

if source.render_comparison:
    source.render_comparison(threshold)
sections.render_calibration(report)
sections.render_ks_comparison(report)
metric_key = sections.render_threshold_tuning(analysis)

layout.render_suggestions(
    translate_markdown(
        "Lower **Threshold** until no positive row is missed. How many false alarms does it cost?"
    ),
    translate_markdown("Press **Best F1**, then **Best KS**. Do they pick the same threshold?"),
    translate_markdown(
        "Choose **Ten rows** and turn on **95% intervals**. How much can ten rows tell you?"
    ),
    terms={
        _("Precision"): translate_markdown(
            "of the rows predicted to be in a class, the share that truly are."
        ),
        _("Recall"): translate_markdown("of the rows truly in a class, the share that are found."),
        _("F1"): translate_markdown(
            "the harmonic mean of the two, which is high only if both are."
        ),
        _("TPR, FPR"): translate_markdown(
            "the *true positive rate* is the recall of the positive class. The *false positive "
            "rate* is the share of negative rows that raise a false alarm."
        ),
        _("ROC curve"): translate_markdown(
            "TPR against FPR at every threshold. Guessing gives the dashed line."
        ),
    },
)
layout.render_summary(
    *sections.describe_confusion_matrix(report),
    sections.describe_roc_auc(statistics),
    sections.describe_coarse_scores(statistics),
    sections.describe_threshold_tuning(analysis.split_half_results[metric_key])
    if metric_key
    else "",
)
layout.render_details(
    get_method_notes=sections.describe_method,
    get_script=lambda: source.generate_script(
        statistics.predictions, scripts.generate_metrics_code(analysis, report, metric_key)
    ),
    get_data=lambda: scripts.build_predictions_frame(statistics.predictions),
    file_stem="classifier",
    dataset=config.dataset if config else None,
)
if config:
    components.render_dataset_credit(config)
