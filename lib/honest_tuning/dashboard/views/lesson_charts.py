"""Charts that several pages share: the score scatter plot, heat map and gap decomposition."""

from typing import Any, Literal

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts
from honest_tuning.experiments.search import CandidateIndices
from honest_tuning.i18n import _
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.model_spec import ModelSpec


def render_score_scatter(
    validation_scores: Floats,
    test_scores: Floats,
    *,
    title: str,
    count_label: str,
    highlighted: tuple[str, float, float] | None = None,
    height: int = 430,
) -> None:
    """Plot one point per search. Coinciding points are merged and labelled with their count.

    `count_label` is the plural noun for that count in the tooltip. `highlighted` is the (label,
    validation score, test score) of an extra point that is drawn as a star.
    """
    # Scores that are equal to three decimals overlap on screen, so they are merged.
    pairs, counts = np.unique(
        np.c_[validation_scores, test_scores].round(3), axis=0, return_counts=True
    )
    markers = [
        (_("Mean"), validation_scores.mean(), test_scores.mean()),
        *([highlighted] if highlighted else []),
    ]
    labels, marked_validation, marked_test = map(list, zip(*markers, strict=True))
    coordinates = np.r_[pairs.ravel(), marked_validation, marked_test]
    margin = max(np.ptp(coordinates) * 0.08, 0.005)
    low, high = coordinates.min() - margin, coordinates.max() + margin

    charts.render_chart(
        _build_score_scatter,
        title,
        count_label,
        tuple(labels),
        height,
        alt_text=_("Validation against test scores. Above the diagonal, validation flattered."),
        diagonal={"validation": [low, high], "test": [low, high]},
        points={
            "validation": pairs[:, 0],
            "test": pairs[:, 1],
            "count": counts,
            "area": 45 * counts ** min(1, np.log(7) / np.log(counts.max() + 1)),
            **_position_count_labels(
                pairs / (high - low), counts, np.c_[marked_validation, marked_test] / (high - low)
            ),
        },
        marks={
            "label": labels,
            "validation": marked_validation,
            "test": marked_test,
            "area": [90, 700][: len(labels)],
        },
    )


def _position_count_labels(points: Floats, counts: Any, markers: Floats) -> dict[str, list[Any]]:
    """Return a label and a horizontal offset for each point whose count exceeds 1.

    `points` and `markers` are (validation, test) coordinates as fractions of the axis length. A
    label is omitted if it would overlap a point or another label on both sides.
    """
    labels, offsets = [""] * len(counts), [0.0] * len(counts)
    occupied = np.vstack([points, markers])
    for index in np.argsort(-counts)[: (counts > 1).sum()]:
        is_marked = (np.abs(markers - points[index]) < 0.02).all(axis=1).any()
        for offset in (-0.07, 0.07) if is_marked else (-0.052, 0.052):
            position = points[index] + (0, offset)
            if not (np.abs(occupied - position) < (0.04, 0.045)).all(axis=1).any():
                labels[index], offsets[index] = str(counts[index]), offset
                occupied = np.vstack([occupied, position])
                break
    return {"label": labels, "shift": offsets}


def _build_score_scatter(title: str, count_label: str, labels: tuple[str, ...], height: int) -> Any:
    axis_length = "min(width, height)"  # Keeps both axes the same length at any chart width.
    x_scale = alt.Scale(zero=False, nice=False, range=[0, alt.expr(axis_length)])
    y_scale = alt.Scale(
        zero=False, nice=False, range=[alt.expr("height"), alt.expr(f"height - {axis_length}")]
    )
    area = alt.expr(f"datum.area * pow(max({axis_length} / 310, 1), 2)")
    # The diagonal sets both domains. Its margin may exceed [0, 1], where tick labels are hidden.
    label_expr = "datum.value > 1.0001 || datum.value < 0 ? '' : datum.label"
    encoding: dict[str, Any] = {
        "x": alt.X("test:Q", scale=x_scale).axis(
            charts.make_score_axis(
                title=_("Test score"), titleColor=charts.TEST_COLOR, labelExpr=label_expr, grid=True
            )
        ),
        "y": alt.Y("validation:Q", scale=y_scale).axis(
            charts.make_score_axis(
                title=_("Validation score"),
                titleColor=charts.VALIDATION_COLOR,
                labelExpr=label_expr,
            )
        ),
    }
    score_tooltips = [
        charts.make_tooltip("validation", _("Validation"), charts.PERCENT_FORMAT),
        charts.make_tooltip("test", _("Test"), charts.PERCENT_FORMAT),
    ]
    points = charts.make_chart("points").encode(
        **encoding, tooltip=[*score_tooltips, charts.make_tooltip("count", count_label, "d")]
    )
    annotation = charts.make_chart("diagonal").transform_sample(1)
    shapes = alt.Scale(domain=list(labels), range=["cross", charts.STAR_SHAPE])
    return alt.layer(
        charts.make_chart("diagonal")
        .mark_line(color=charts.NEUTRAL_COLOR, strokeDash=[5, 4])
        .encode(**encoding),
        annotation.mark_text(
            text=_("↖ validation flattered"),
            align="left",
            color=charts.VALIDATION_COLOR,
            fontWeight=600,
        ).encode(x=alt.value(6), y=alt.value(alt.expr(f"height - {axis_length} - 8"))),
        annotation.mark_text(
            text=_("test was higher ↘"), align="right", color=charts.TEST_COLOR, fontWeight=600
        ).encode(x=alt.value(alt.expr(f"{axis_length} - 6")), y=alt.value(alt.expr("height - 14"))),
        points.mark_circle(color=charts.ACCENT_COLOR, opacity=0.7, size=area),
        points.mark_text(dx=alt.expr(f"datum.shift * {axis_length}")).encode(text="label:N"),
        charts.make_chart("marks")
        .mark_point(color=charts.TEXT_COLOR, strokeWidth=1.6, opacity=1, size=area)
        .encode(
            **encoding,
            shape=alt.Shape("label:N", scale=shapes).legend(
                title=None,
                symbolSize=130,
                symbolStrokeColor=charts.TEXT_COLOR,
                symbolStrokeWidth=1.3,
            ),
            tooltip=[charts.make_tooltip("label", " "), *score_tooltips],
        ),
    ).properties(title=title, height=height)


ScoreKind = Literal["validation", "test"]
_COLOUR_RANGES = {
    "validation": ["#FDF0DF", "#F4B469", "#CF6A05"],
    "test": ["#E8F2FC", "#86BCEC", "#1B6FBB"],
}


def render_heat_map(
    model_spec: ModelSpec,
    scores: Floats,
    best_index: int,
    *,
    title: str,
    candidates: CandidateIndices | None = None,
    kind: ScoreKind = "validation",
    height: int = 430,
) -> None:
    """Plot `scores` by hyperparameter, with a star at `best_index` and dots at `candidates`."""
    y_values, x_values = (
        np.array([str(params[hyperparameter.name]) for params in model_spec.candidate_params])
        for hyperparameter in model_spec.hyperparameters
    )
    other_indices = (
        np.array([], dtype=int) if candidates is None else candidates[candidates != best_index]
    )
    cells = {"y": y_values, "x": x_values, "score": scores}
    charts.render_chart(
        _build_heat_map,
        model_spec,
        title,
        kind,
        height,
        alt_text=_("Heat map of every setting's score. A star marks the winner."),
        cells=cells,
        candidates={name: column[other_indices] for name, column in cells.items()},
        best={name: column[[best_index]] for name, column in cells.items()},
    )


def _build_heat_map(model_spec: ModelSpec, title: str, kind: ScoreKind, height: int) -> Any:
    y_hyperparameter, x_hyperparameter = model_spec.hyperparameters
    score_label = _("Validation") if kind == "validation" else _("Test")
    encoding: dict[str, Any] = {
        "x": alt.X("x:O", title=x_hyperparameter.name)
        .scale(domain=[str(value) for value in x_hyperparameter.sorted_values])
        .axis(labelAngle=0, labelOverlap=False),
        "y": alt.Y("y:O", title=y_hyperparameter.name).scale(
            domain=[str(value) for value in reversed(y_hyperparameter.sorted_values)]
        ),
        "tooltip": [
            charts.make_tooltip("y", y_hyperparameter.name),
            charts.make_tooltip("x", x_hyperparameter.name),
            charts.make_tooltip("score", score_label, charts.PERCENT_FORMAT),
        ],
    }
    colour = (
        alt.Color("score:Q", title=None)
        .scale(range=_COLOUR_RANGES[kind], interpolate="rgb")
        .legend(format=".1~%", tickCount=3, gradientLength=200, gradientThickness=10)
    )
    style: dict[str, Any] = {"filled": True, "opacity": 1, "color": "#1B1B24", "stroke": "white"}
    return alt.layer(
        charts.make_chart("cells")
        .mark_rect(stroke="#8884", strokeWidth=0.5)
        .encode(**encoding, color=colour),
        charts.make_chart("candidates")
        .mark_point(size=70, strokeWidth=1, **style)
        .encode(**encoding),
        charts.make_chart("best")
        .mark_point(size=650, shape=charts.STAR_SHAPE, strokeWidth=1.5, **style)
        .encode(**encoding),
    ).properties(title=title, height=height)


def render_gap_decomposition(baseline_gap: float, selection_bias: float) -> None:
    """Plot the mean gap as a waterfall chart of `baseline_gap` plus `selection_bias`."""
    gap = baseline_gap + selection_bias
    starts, ends = np.array([0, baseline_gap, 0]) * 100, np.array([baseline_gap, gap, gap]) * 100
    charts.render_chart(
        _build_gap_decomposition,
        alt_text=_("The mean gap as the sum of this split's luck and selection."),
        origin=charts.ORIGIN_DATA,
        parts={
            "part": list(_get_component_colours()),
            "start": starts,
            "end": ends,
            "size": ends - starts,
            "right": np.maximum(starts, ends),
        },
    )


def _get_component_colours() -> dict[str, str]:
    return {
        _("This split's luck"): charts.NEUTRAL_COLOR,
        _("Selection"): charts.SECONDARY_COLOR,
        _("Mean gap"): charts.ACCENT_COLOR,
    }


def _build_gap_decomposition() -> Any:
    colours = _get_component_colours()
    bars = charts.make_chart("parts").encode(
        y=alt.Y("part:N", title=None).scale(domain=list(colours)).axis(labelLimit=0),
        tooltip=[
            charts.make_tooltip("part", " "),
            charts.make_tooltip("size", _("Points"), charts.POINTS_FORMAT),
        ],
    )
    return alt.layer(
        bars.mark_bar(height=18).encode(
            x=alt.X("start:Q", title=_("Validation minus test, in points")).axis(tickCount=5),
            x2="end:Q",
            color=charts.make_color_encoding("part", colours).legend(None),
        ),
        bars.mark_text(align="left", dx=5, fontWeight=600).encode(
            x="right:Q", text=alt.Text("size:Q", format="+.2f")
        ),
        charts.make_zero_rule("x"),
    ).properties(title=_("Where the gap comes from"), height=190)
