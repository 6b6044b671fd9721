"""Controls, charts and summary of the page that compares estimators on simulated data."""

from typing import Any

import altair as alt
import numpy as np
import streamlit as st

from honest_tuning.dashboard.ui import charts, controls, job_client
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views import components
from honest_tuning.data.dataset import Dataset
from honest_tuning.experiments.remedies import (
    DEFAULT_N_SAMPLES,
    METHODS,
    MIN_TRIALS,
    MethodSummary,
    RemediesResult,
    Simulation,
)
from honest_tuning.i18n import _, format_number
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.model_spec import ModelSpec


def render_simulation_controls(
    default_signal: float, default_repeats: int
) -> tuple[float, int, int]:
    """Return the selected signal, number of samples and number of data sets."""
    return (
        controls.render_select_slider(
            _("Signal"),
            "signal",
            (0.0, 0.5, 1.0, 1.5, 2.0, 3.0),
            default_signal,
            format_func=lambda value: format_number(value, "g") if value else _("pure noise"),
        ),
        controls.render_select_slider(
            _("Rows"), "rows", (50, 100, 200, 400, 800), DEFAULT_N_SAMPLES
        ),
        controls.render_slider(_("Data sets"), "repeats", range(5, 201, 5), default_repeats),
    )


def describe_simulation(model_spec: ModelSpec) -> str:
    return translate_markdown(
        "Each data set has ten normally distributed columns and two equally common classes. "
        "The signal lies in the first two columns. The model is {model}, scored by accuracy.",
        model=model_spec.name,
    )


@st.cache_resource(max_entries=300, show_spinner=False)
def _get_trial_cache(experiment: str, model: str, signal: float, n_samples: int) -> dict[int, Any]:
    """Return a shared dict of trials by seed. Trials are small, so they outlive their tables."""
    return {}


def request_trials[TrialT](simulation: Simulation[TrialT], n_trials: int) -> list[TrialT]:
    """Request the first `n_trials` trials and return the finished ones, at least `MIN_TRIALS`."""
    cache = _get_trial_cache(
        type(simulation).__name__,
        simulation.model_spec.key,
        simulation.signal,
        simulation.n_samples,
    )
    missing_seeds = [seed for seed in range(n_trials) if seed not in cache]
    n_cached = n_trials - len(missing_seeds)
    tables = job_client.get_tables(
        simulation.make_jobs(missing_seeds),
        min_results=max(0, MIN_TRIALS - n_cached) * simulation.jobs_per_trial,
        n_finished_before=n_cached * simulation.jobs_per_trial,
    )
    cache.update(simulation.collect_trials(missing_seeds, tables))
    return [cache[seed] for seed in range(n_trials) if seed in cache]


def render_error_chart(result: RemediesResult) -> None:
    names = [str(name) for name in METHODS.values()]
    methods = result.methods.values()
    seeds = np.arange(result.repeats)
    bias = np.array([method.bias for method in methods]) * 100
    margin = np.array([method.bias_margin for method in methods]) * 100
    axis_limit = max(np.abs(method.errors).max() for method in methods) * 100
    charts.render_chart(
        _build_error_chart,
        alt_text=_("Each method's errors around zero, with their mean."),
        origin=charts.ORIGIN_DATA,
        extent={"error": [-axis_limit, axis_limit]},
        errors={
            "method": np.repeat(names, result.repeats),
            "repeat": np.tile(seeds + 1, len(names)),
            "error": np.concatenate([method.errors for method in methods]) * 100,
        },
        bias={"method": names, "error": bias, "low": bias - margin, "high": bias + margin},
    )


def _build_error_chart() -> Any:
    names = [str(name) for name in METHODS.values()]
    x = alt.X("error:Q", title=_("Estimate minus truth, in points")).axis(format="+d", tickCount=7)
    y = alt.Y("method:N", title=None).scale(domain=names, type="band").axis(labelFontSize=13)
    color_scale = alt.Scale(domain=names, range=[charts.VALIDATION_COLOR, *[charts.TEST_COLOR] * 3])
    bias_layer = charts.make_chart("bias").encode(
        y=y.bandPosition(0.5),
        tooltip=[
            charts.make_tooltip("error", _("Bias"), charts.POINTS_FORMAT),
            charts.make_tooltip("low", _("95% interval from"), charts.POINTS_FORMAT),
            charts.make_tooltip("high", _("95% interval to"), charts.POINTS_FORMAT),
        ],
    )
    annotation_layer = charts.make_chart("origin").encode(y=alt.value(-8))
    return alt.layer(
        charts.make_chart("extent").mark_point(opacity=0).encode(x=x),
        charts.make_zero_rule("x"),
        annotation_layer.mark_text(text=_("← too modest"), align="left").encode(x=alt.value(0)),
        annotation_layer.mark_text(text=_("flattering →"), align="right").encode(
            x=alt.value("width")
        ),
        charts.make_chart("errors")
        .mark_circle(size=42, opacity=0.55, yOffset=charts.make_jitter_offset("repeat"))
        .encode(
            x=x,
            y=y.bandPosition(0.5),
            color=alt.Color("method:N", scale=color_scale, legend=None),
            tooltip=[
                charts.make_tooltip("repeat", _("Data set"), "d"),
                charts.make_tooltip("error", _("Error"), charts.POINTS_FORMAT),
            ],
        ),
        bias_layer.mark_rule(color=charts.TEXT_COLOR, strokeWidth=3).encode(x="low:Q", x2="high:Q"),
        bias_layer.mark_point(
            shape="diamond", filled=True, color=charts.TEXT_COLOR, size=130, opacity=1
        ).encode(x=x),
    ).properties(title=_("● one data set, ◆ bias with its 95% interval"), height=380)


def render_feature_scatter(dataset: Dataset) -> None:
    charts.render_chart(
        _build_feature_scatter,
        alt_text=_("Two columns of one simulated data set, coloured by class."),
        rows={"first": dataset.X[:, 0], "second": dataset.X[:, 1], "label": dataset.y.astype(str)},
    )


def _build_feature_scatter() -> Any:
    classes = ["0", "1"]
    return (
        charts.make_chart("rows")
        .mark_point(filled=True, size=70, opacity=0.8)
        .encode(
            x=alt.X("first:Q", title=_("Column 1")).axis(tickCount=5),
            y=alt.Y("second:Q", title=_("Column 2")).axis(tickCount=5),
            color=alt.Color("label:N", title=_("Class")).scale(
                domain=classes, range=[charts.ACCENT_COLOR, charts.SECONDARY_COLOR]
            ),
            shape=alt.Shape("label:N", title=_("Class")).scale(domain=classes),
            tooltip=[charts.make_tooltip("label", _("Class"))],
        )
        .properties(title=_("Pure noise: no column says anything about the class"), height=400)
    )


def build_summary(result: RemediesResult) -> list[str]:
    remedies = {key: method for key, method in result.methods.items() if key != "naive"}
    return [
        _describe_naive_bias(result.naive),
        _describe_tuning_gain(result),
        *(_describe_remedy(key, method) for key, method in remedies.items()),
        _recommend_remedy(result, remedies),
    ]


def _describe_naive_bias(naive: MethodSummary) -> str:
    details = translate_markdown(
        "The winner's CV reports {estimate:pct} for a model that is truly worth {truth:pct} "
        "({bias:+pt} ± {bias_margin:pt} points).",
        estimate=naive.estimate,
        truth=naive.truth,
        bias=naive.bias,
        bias_margin=naive.bias_margin,
    )
    conclusions = {
        1: translate_markdown("**Is the score inflated? Yes.**"),
        0: translate_markdown("**Is the score inflated? Not clearly, at these settings.**"),
        -1: translate_markdown("**Is the score inflated? No, here it is too modest.**"),
    }
    return f"{conclusions[MeanEstimate.from_values(naive.errors).sign]} {details}"


def _describe_tuning_gain(result: RemediesResult) -> str:
    details = translate_markdown(
        "The untuned default is truly worth {default:pct}, and the winner {gain:+pt} ± {margin:pt} "
        "points against that.",
        default=result.default,
        gain=result.tuning_gain.value,
        margin=result.tuning_gain.margin,
    )
    return f"{components.describe_tuning_gain(result.tuning_gain)} {details}"


def _describe_remedy(key: str, method: MethodSummary) -> str:
    values = {"name": METHODS[key], "rmse": method.rmse}
    return {
        1: translate_markdown(
            "{name}: leans flattering, and is typically off by {rmse:pt} points.", **values
        ),
        0: translate_markdown(
            "{name}: no clear bias, but typically off by {rmse:pt} points.", **values
        ),
        -1: translate_markdown(
            "{name}: leans modest, and is typically off by {rmse:pt} points.", **values
        ),
    }[MeanEstimate.from_values(method.errors).sign]


def _recommend_remedy(result: RemediesResult, remedies: dict[str, MethodSummary]) -> str:
    conservative_keys = [
        key for key, method in remedies.items() if MeanEstimate.from_values(method.errors).sign <= 0
    ]
    if not conservative_keys:
        return translate_markdown(
            "**Advice:** every remedy flattered here. Add data sets before you judge them."
        )
    best_key, *other_keys = sorted(conservative_keys, key=lambda key: remedies[key].rmse)
    best_squared_errors = remedies[best_key].errors ** 2
    # Methods whose squared error is not significantly higher in a paired comparison.
    comparable_keys = [
        key
        for key in other_keys
        if MeanEstimate.from_values(remedies[key].errors ** 2 - best_squared_errors).sign <= 0
    ]
    recommendation = translate_markdown(
        "**Advice:** of the remedies that did not flatter, **{name}** came closest here, at a cost "
        "of {fits:n} fits.",
        name=METHODS[best_key],
        fits=remedies[best_key].fits,
    )
    if comparable_keys:
        names = ", ".join(str(METHODS[key]) for key in comparable_keys)
        recommendation += " " + translate_markdown(
            "Its lead could be chance against: {names}.", names=names
        )
    if result.naive.rmse <= remedies[best_key].rmse:
        recommendation += " " + translate_markdown(
            "At these settings the winner's own CV was no further off than that."
        )
    return recommendation
