"""The score histograms, the ROC, precision-recall and KS curves, and the reliability diagram."""

from typing import Any

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts
from honest_tuning.dashboard.views.classifier.analysis import ScoreChartData
from honest_tuning.i18n import _
from honest_tuning.metrics import formulas
from honest_tuning.metrics.result import BinaryReport

_POSITIVE_COLOR, _NEGATIVE_COLOR = charts.ACCENT_COLOR, charts.SECONDARY_COLOR
_CURVE_HEIGHT = 235
_THRESHOLD_FORMAT = "~g"

MarkerData = dict[str, charts.ChartData]


def compute_markers(chart_data: ScoreChartData, report: BinaryReport) -> MarkerData:
    """Return the chart data of the threshold markers, one for each step of the slider.

    If `report` counts predicted labels that the default threshold does not reproduce, return a
    single marker whose threshold and step are NaN: it has no rule and ignores the slider.
    """
    steps, default_threshold = chart_data.thresholds.steps, chart_data.thresholds.default
    threshold = default_threshold if report.threshold is None else report.threshold
    if np.allclose(
        chart_data.counts.count_above(threshold), np.array([report.tp, report.fp]), 1e-12, 0
    ):
        thresholds, indices = np.array(steps), np.arange(len(steps))
        tp, fp = chart_data.counts.count_above(thresholds)
    else:
        thresholds = indices = np.array([np.nan])
        tp, fp = np.array([[report.tp], [report.fp]])
    tpr, fpr = chart_data.counts.compute_rates(tp, fp)
    rates = {"tpr": tpr, "fpr": fpr, "precision": formulas.compute_precision(tp, fp)}
    return {
        "slider": {"position": [steps.index(threshold)]},
        "markers": {"step": indices, "threshold": thresholds, **rates},
    }


def _make_marker_layer() -> alt.Chart:
    return charts.make_chart("markers").transform_filter(
        "datum.step == position || isNaN(datum.step)"
    )


def render_histograms(
    chart_data: ScoreChartData, report: BinaryReport, markers: MarkerData
) -> None:
    """Plot the positive class above the axis and the negative below, each normalized to sum 1."""
    bars, counts = chart_data.histogram, chart_data.counts
    positive_fractions = bars["positives"] / (counts.n_positive or 1)
    negative_fractions = bars["negatives"] / (counts.n_negative or 1)
    negative, positive = report.classes
    # The margin fits the class labels.
    y_limit = max(positive_fractions.max(), negative_fractions.max()) * 1.35
    charts.render_chart(
        _build_histogram_chart,
        alt_text=_("Histograms of the two classes' scores, with the threshold."),
        bars={
            "low": np.tile(bars["low"], 2),
            "high": np.tile(bars["high"], 2),
            "height": np.r_[positive_fractions, -negative_fractions],
            "fraction": np.r_[positive_fractions, negative_fractions],
            "row_count": np.r_[bars["positives"], bars["negatives"]],
            "color": np.repeat([_POSITIVE_COLOR, _NEGATIVE_COLOR], len(positive_fractions)),
        },
        labels={
            "name": [_("truly {name}", name=name) for name in (positive, negative)],
            "height": [y_limit * 0.9, -y_limit * 0.9],
            "color": [_POSITIVE_COLOR, _NEGATIVE_COLOR],
        },
        limits={"height": [y_limit, -y_limit]},
        **markers,
    )


def _build_histogram_chart() -> Any:
    color = alt.Color("color:N", scale=None)
    y_axis = alt.Axis(labelExpr="format(abs(datum.value), '.0%')", tickCount=4)
    height = alt.Y("height:Q", title=_("Share of the class"), axis=y_axis).scale(nice=False)
    marker = _make_marker_layer().encode(x="threshold:Q")
    return alt.layer(
        charts.make_chart("limits").mark_point(opacity=0).encode(y=height),
        charts.make_chart("bars")
        .mark_rect(opacity=0.85)
        .encode(
            x=_make_score_encoding("low", _("Score")),
            x2="high:Q",
            y=height,
            y2=alt.datum(0),
            color=color,
            tooltip=[
                charts.make_tooltip("low", _("Score above"), _THRESHOLD_FORMAT),
                charts.make_tooltip("high", _("Score up to"), _THRESHOLD_FORMAT),
                charts.make_tooltip("row_count", _("Rows"), ",.7~r"),
                charts.make_tooltip("fraction", _("Share of the class"), charts.PERCENT_FORMAT),
            ],
        ),
        charts.make_chart("labels")
        .mark_text(align="left", fontWeight=700, fontSize=13, limit=170)
        .encode(x=alt.value(6), y=height, text="name:N", color=color),
        marker.mark_rule(color=charts.TEXT_COLOR, strokeWidth=2),
        marker.mark_text(
            text=_("predicted positive →"),
            align=alt.expr("scale('x', datum.threshold) > width - 125 ? 'right' : 'left'"),
        ).encode(y=alt.value(-8)),
    ).properties(title=_("The scores of the two classes"), height=255)


def render_roc_curve(chart_data: ScoreChartData, markers: MarkerData) -> None:
    charts.render_chart(
        _build_curve_chart,
        _("ROC curve"),
        ("fpr", _("False positive rate")),
        ("tpr", _("True positive rate")),
        alt_text=_("The ROC curve, with a dot at the threshold."),
        curve=_get_ordered_curve(chart_data),
        chance={"fpr": [0.0, 1.0], "tpr": [0.0, 1.0]},
        **markers,
    )


def render_precision_recall_curve(chart_data: ScoreChartData, markers: MarkerData) -> None:
    prevalence = chart_data.counts.n_positive / (
        chart_data.counts.n_positive + chart_data.counts.n_negative
    )
    charts.render_chart(
        _build_curve_chart,
        _("Precision and recall"),
        ("tpr", _("Recall")),
        ("precision", _("Precision")),
        alt_text=_("The precision-recall curve, with a dot at the threshold."),
        curve=_get_ordered_curve(chart_data),
        chance={"tpr": [0.0, 1.0], "precision": [prevalence] * 2},
        **markers,
    )


def _build_curve_chart(title: str, x: tuple[str, str], y: tuple[str, str]) -> Any:
    """Return a curve with its chance line and marker. `x` and `y` are (field, axis title)."""
    encoding: dict[str, Any] = {
        "x": alt.X(f"{x[0]}:Q", title=x[1], **_make_rate_axis_options()),
        "y": alt.Y(f"{y[0]}:Q", title=y[1], **_make_rate_axis_options()),
    }
    tooltips = [charts.make_tooltip(*axis, charts.PERCENT_FORMAT) for axis in (x, y)]
    return alt.layer(
        charts.make_chart("chance")
        .mark_line(color=charts.NEUTRAL_COLOR, strokeDash=[5, 4])
        .encode(**encoding),
        charts.make_chart("curve")
        .mark_line(color=_POSITIVE_COLOR, strokeWidth=2.5)
        .encode(**encoding, order="order:Q", tooltip=tooltips),
        _make_marker_layer()
        .mark_circle(color=charts.TEXT_COLOR, size=130, opacity=1)
        .encode(**encoding, tooltip=tooltips),
    ).properties(title=title, height=_CURVE_HEIGHT)


def render_ks_chart(chart_data: ScoreChartData, markers: MarkerData) -> None:
    charts.render_chart(
        _build_ks_chart,
        alt_text=_("The true and the false positive rate at each threshold."),
        rates=chart_data.rates_by_threshold,
        **markers,
    )


def _build_ks_chart() -> Any:
    x = _make_score_encoding("threshold", _("Threshold"))
    tooltips = [
        charts.make_tooltip("threshold", _("Threshold"), _THRESHOLD_FORMAT),
        charts.make_tooltip("tpr", _("True positive rate"), charts.PERCENT_FORMAT),
        charts.make_tooltip("fpr", _("False positive rate"), charts.PERCENT_FORMAT),
    ]
    rates, marker = (
        chart.encode(x=x, tooltip=tooltips)
        for chart in (charts.make_chart("rates"), _make_marker_layer())
    )
    label_anchor = charts.make_chart("rates").transform_sample(1)
    layers = [
        marker.mark_rule(color=charts.TEXT_COLOR, strokeWidth=2).encode(y="tpr:Q", y2="fpr:Q")
    ]
    for field, name, color, label_x, label_y in (
        ("tpr", _("TPR"), _POSITIVE_COLOR, "width - 30", "9"),
        ("fpr", _("FPR"), _NEGATIVE_COLOR, "7", "height - 8"),
    ):
        y = alt.Y(f"{field}:Q", title=_("Predicted positive"), **_make_rate_axis_options())
        layers += [
            rates.mark_line(color=color, strokeWidth=2.5, interpolate="step-after").encode(y=y),
            marker.mark_circle(color=charts.TEXT_COLOR, size=70, opacity=1).encode(y=y),
            label_anchor.mark_text(text=name, color=color, fontWeight=700, align="left").encode(
                x=alt.value(alt.expr(label_x)), y=alt.value(alt.expr(label_y))
            ),
        ]
    return alt.layer(*layers).properties(title=_("KS: the widest gap"), height=_CURVE_HEIGHT)


def render_reliability_diagram(report: BinaryReport) -> None:
    charts.render_chart(
        _build_reliability_chart,
        alt_text=_("The share of positive rows against their mean probability."),
        bins={
            "predicted": [calibration_bin.predicted for calibration_bin in report.reliability],
            "observed": [calibration_bin.observed for calibration_bin in report.reliability],
            "row_count": [calibration_bin.rows for calibration_bin in report.reliability],
        },
        ideal={"predicted": [0.0, 1.0], "observed": [0.0, 1.0]},
    )


def _build_reliability_chart() -> Any:
    titles = {"predicted": _("Mean probability"), "observed": _("Share positive")}
    encoding: dict[str, Any] = {
        "x": alt.X("predicted:Q", title=titles["predicted"], **_make_rate_axis_options()),
        "y": alt.Y("observed:Q", title=titles["observed"], **_make_rate_axis_options()),
    }
    tooltips = [
        charts.make_tooltip(field, title, charts.PERCENT_FORMAT) for field, title in titles.items()
    ]
    return alt.layer(
        charts.make_chart("ideal")
        .mark_line(color=charts.NEUTRAL_COLOR, strokeDash=[5, 4])
        .encode(**encoding),
        charts.make_chart("bins")
        .mark_circle(color=_POSITIVE_COLOR, opacity=0.85)
        .encode(
            **encoding,
            size=alt.Size("row_count:Q", legend=None).scale(range=[30, 400]),
            tooltip=[*tooltips, charts.make_tooltip("row_count", _("Rows"), ",.7~r")],
        ),
    ).properties(title=_("Reliability diagram"), height=_CURVE_HEIGHT)


def _make_score_encoding(field: str, title: str) -> alt.X:
    return (
        alt.X(f"{field}:Q", title=title)
        .scale(zero=False, nice=False)
        .axis(tickCount=5, format=_THRESHOLD_FORMAT)
    )


def _make_rate_axis_options() -> dict[str, Any]:
    return {
        "scale": alt.Scale(domain=[0, 1]),
        "axis": charts.make_score_axis(values=[0, 0.5, 1], grid=True),
    }


def _get_ordered_curve(chart_data: ScoreChartData) -> charts.ChartData:
    return {**chart_data.curve, "order": np.arange(len(chart_data.curve["tpr"]))}
