"""Charts and summaries of the page on data leakage."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts
from honest_tuning.dashboard.ui.markdown import translate_markdown
from honest_tuning.dashboard.views.leak_cases import LEAK_DESCRIPTIONS
from honest_tuning.experiments.leaks import CHANCE_SCORE, LEAKS, LeakSummary
from honest_tuning.i18n import _
from honest_tuning.model_selection.intervals import MeanEstimate

TARGET_SCORE = 0.8


def render_score_chart(cv_scores: Mapping[str, float], test_scores: Mapping[str, float]) -> None:
    def build_columns(scores: Mapping[str, float], series: str) -> charts.ChartData:
        names = [str(LEAK_DESCRIPTIONS[key].name) for key in scores]
        return {"table": names, "score": [*scores.values()], "series": [series] * len(names)}

    cv_label, test_label = _get_series_colors()
    charts.render_chart(
        _build_score_chart,
        alt_text=_("Each table's cross-validated score, against guessing and the dare."),
        cv_scores=build_columns(cv_scores, cv_label),
        test_scores=build_columns(test_scores, test_label),
        thresholds={"score": [CHANCE_SCORE, TARGET_SCORE], "label": [_("guessing"), _("the dare")]},
    )


def _get_series_colors() -> dict[str, str]:
    return {_("Cross-validation"): charts.VALIDATION_COLOR, _("On fresh rows"): charts.TEST_COLOR}


def _build_score_chart() -> Any:
    x = alt.X("score:Q", title=_("Balanced accuracy"), axis=charts.make_score_axis()).scale(
        domain=[0, 1]
    )
    names = [str(description.name) for description in LEAK_DESCRIPTIONS.values()]
    encoding: dict[str, Any] = {
        "x": x,
        "y": alt.Y("table:N", title=None).scale(domain=names, paddingInner=0.3),
        "tooltip": [
            charts.make_tooltip("series", " "),
            charts.make_tooltip("score", _("Score"), charts.PERCENT_FORMAT),
        ],
    }
    color = charts.make_color_encoding("series", _get_series_colors(), columns=2)
    cv_layer = charts.make_chart("cv_scores").encode(**encoding)
    threshold_layer = charts.make_chart("thresholds").encode(x=x)
    return alt.layer(
        cv_layer.mark_bar().encode(color=color),
        cv_layer.mark_text(align="left", dx=6, color="#1B1B24", fontWeight=700, fontSize=14).encode(
            x=alt.value(0), text=alt.Text("score:Q", format=charts.PERCENT_FORMAT)
        ),
        threshold_layer.mark_rule(color=charts.TEXT_COLOR, strokeDash=[5, 4], strokeWidth=1.5),
        threshold_layer.mark_text(baseline="bottom", dy=-3).encode(y=alt.value(0), text="label:N"),
        charts.make_chart("test_scores")
        .mark_point(shape="diamond", filled=True, size=300, opacity=1, stroke="white")
        .encode(**encoding, color=color),
    ).properties(title=_("Six tables with no signal"), height=380)


def _get_procedure_labels() -> list[str]:
    return [_("The wrong way"), _("Wrong way, nested CV"), _("The right way"), _("On fresh rows")]


def render_comparison_chart(summary: LeakSummary) -> None:
    labels, n_datasets = _get_procedure_labels(), len(summary.leaky_cv_scores)
    scores = [
        summary.leaky_cv_scores,
        summary.leaky_nested_scores,
        summary.leak_free_cv_scores,
        summary.leaky_test_scores,
    ]
    charts.render_chart(
        _build_comparison_chart,
        alt_text=_("Each table's score the wrong way and the right way, with their means."),
        scores={
            "procedure": np.repeat(labels, n_datasets),
            "score": np.concatenate(scores),
            "table": np.tile(np.arange(1, n_datasets + 1), len(labels)),
        },
        means={"procedure": labels, "score": np.mean(scores, axis=1)},
        truth={"score": [CHANCE_SCORE]},
    )


def _build_comparison_chart() -> Any:
    names = _get_procedure_labels()
    x = alt.X("score:Q", title=_("Balanced accuracy"), axis=charts.make_score_axis())
    x = x.scale(domain=[0.2, 1], clamp=True)
    y = alt.Y("procedure:N", title=None).scale(domain=names, type="band").bandPosition(0.5)
    color_scale = alt.Scale(
        domain=names, range=[charts.VALIDATION_COLOR] * 2 + [charts.TEST_COLOR] * 2
    )
    score_tooltip = charts.make_tooltip("score", _("Score"), charts.PERCENT_FORMAT)
    return alt.layer(
        charts.make_chart("truth")
        .mark_rule(color=charts.NEUTRAL_COLOR, strokeDash=[5, 4])
        .encode(x=x),
        charts.make_chart("scores")
        .mark_circle(size=42, opacity=0.55, yOffset=charts.make_jitter_offset("table"))
        .encode(
            x=x,
            y=y.axis(labelLimit=200),
            color=alt.Color("procedure:N", scale=color_scale, legend=None),
            tooltip=[charts.make_tooltip("table", _("Data set"), "d"), score_tooltip],
        ),
        charts.make_chart("means")
        .mark_point(shape="diamond", filled=True, color=charts.TEXT_COLOR, size=130, opacity=1)
        .encode(x=x, y=y, tooltip=[score_tooltip]),
    ).properties(title=_("● one data set, ◆ mean"), height=330)


_N_DIAGRAM_ROWS = 12
_ROW_NUMBERS = range(1, _N_DIAGRAM_ROWS + 1)
_EXAMPLE_SPLITS = {
    # The row labels, the test indices of the leaky split, and those of the leak-free split.
    "oversample": ("ABBBCDEEEFGH", (2, 5, 7), (4, 5, 10)),
    "visits": ("AAABBBCCCDDD", (1, 5, 9), (6, 7, 8)),
    "days": (_ROW_NUMBERS, (2, 6, 9), (9, 10, 11)),
}
_TRANSFORMER_SPLITS = (_ROW_NUMBERS, (2, 6, 9), (2, 6, 9))


def render_split_diagram(leak_key: str) -> None:
    """Draw a leaky and a leak-free split, with an edge for each leak between two rows."""
    labels, leaky_indices, leak_free_indices = _EXAMPLE_SPLITS.get(leak_key, _TRANSFORMER_SPLITS)
    train_role, test_role = _("Trains"), _("Scores")
    nodes = [
        (index, y_offset + 1.4, str(label), test_role)
        if index in test_indices
        else (index, y_offset, str(label), train_role)
        for y_offset, test_indices in ((0, leaky_indices), (3, leak_free_indices))
        for index, label in enumerate(labels)
    ]
    edges = [
        (test_index, train_index)
        for test_index in leaky_indices
        for train_index in set(range(_N_DIAGRAM_ROWS)) - set(leaky_indices)
        if LEAKS[leak_key].transformer
        or labels[train_index] == labels[test_index]
        or (leak_key == "days" and abs(train_index - test_index) == 1)
    ]
    charts.render_chart(
        _build_split_diagram,
        alt_text=_("Twelve rows. Lines join scored rows to training rows that give them away."),
        nodes=dict(zip(("x", "y", "label", "role"), zip(*nodes, strict=True), strict=True)),
        edges=dict(zip(("x", "x2"), zip(*edges, strict=True), strict=True)),
        headings={"y": [-0.62, 2.38], "label": [_("The wrong way"), _("The right way")]},
    )


def _build_split_diagram() -> Any:
    x = alt.X("x:Q", axis=None).scale(domain=[-0.5, _N_DIAGRAM_ROWS - 0.5], nice=False)
    y = alt.Y("y:Q", axis=None).scale(domain=[4.8, -0.8], nice=False)
    node_layer = charts.make_chart("nodes").encode(
        x=x, y=y, tooltip=[charts.make_tooltip("role", " ")]
    )
    role_colors = {_("Trains"): "#6E6E7B", _("Scores"): "#1B6FBB"}
    return alt.layer(
        charts.make_chart("edges")
        .transform_calculate(y="1.4", y2="0")
        .mark_rule(color=charts.VALIDATION_COLOR, strokeWidth=2, opacity=0.75)
        .encode(x=x, x2="x2:Q", y=y, y2="y2:Q"),
        node_layer.mark_circle(size=520, opacity=1).encode(
            color=charts.make_color_encoding("role", role_colors, columns=2, symbolSize=100)
        ),
        node_layer.mark_text(color="white", fontWeight=700).encode(text="label:N"),
        charts.make_chart("headings")
        .mark_text(align="left", fontWeight=600, fontSize=13)
        .encode(x=alt.value(0), y=y, text="label:N"),
    ).properties(title=_("Which rows saw which: each line is a leak"), height=330)


def describe_best_score(cv_scores: Mapping[str, float], test_scores: Mapping[str, float]) -> str:
    """Describe the highest of `cv_scores`. `test_scores` is empty until it is revealed."""
    key = max(cv_scores, key=cv_scores.__getitem__)
    values = {
        "name": LEAK_DESCRIPTIONS[key].name,
        "score": cv_scores[key],
        "fresh": test_scores.get(key),
    }
    if test_scores:
        return translate_markdown(
            "Your best score is **{score:pct}** ({name}). On fresh rows that model gets "
            "**{fresh:pct}**, and guessing gets 50% on average.",
            **values,
        )
    if round(cv_scores[key], 3) >= TARGET_SCORE:
        return translate_markdown(
            "You reached **{score:pct}** ({name}), on a table with nothing to learn. Now **Score "
            "on fresh rows**.",
            **values,
        )
    return translate_markdown(
        "Your best score so far is **{score:pct}** ({name}). Try another switch.", **values
    )


def build_summary(leak_key: str, summary: LeakSummary) -> list[str]:
    inflation, nested_inflation = summary.inflation, summary.nested_inflation
    inflation_text = translate_markdown(
        "{name}, over {count:n} data sets: the wrong way scores **{gap:+pt} ± {margin:pt}** points "
        "against the right way.",
        name=LEAK_DESCRIPTIONS[leak_key].name,
        count=len(summary.leaky_cv_scores),
        gap=inflation.value,
        margin=inflation.margin,
    )
    test_score = MeanEstimate.from_values(summary.leaky_test_scores)
    test_text = translate_markdown(
        "On fresh rows, the wrong way's model gets **{score:pct}** (± {margin:pt} points).",
        score=test_score.value,
        margin=test_score.margin,
    )
    if inflation.high < 0.02:
        conclusion = translate_markdown(
            "Here this leak barely matters, so nested CV has nothing to catch. The pipeline is "
            "still the better habit."
        )
    elif inflation.sign <= 0:
        conclusion = translate_markdown("That is too uncertain to call. Add data sets.")
    elif nested_inflation.sign > 0:
        conclusion = translate_markdown(
            "**Would nested CV have caught it? No.** It reports {score:pct}. It guards against "
            "tuning, and this leak is in the rows that it is given.",
            score=summary.leaky_nested_scores.mean(),
        )
    else:
        conclusion = translate_markdown(
            "These data sets are too few to tell whether nested CV would have caught it."
        )
    return [inflation_text, test_text, conclusion]
