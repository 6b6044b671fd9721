"""The slope chart, which connects each student's validation rank to their test rank."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import altair as alt

from honest_tuning.classroom.standings import StudentResult
from honest_tuning.dashboard.ui import charts
from honest_tuning.dashboard.views.classroom.components import format_nicknames
from honest_tuning.i18n import _

_VALIDATION_X, _TEST_X = 0.38, 0.62
"""The horizontal positions of the two columns of nodes, as fractions of the chart's width."""
_MAX_LABELS = 18
_MAX_LABEL_LENGTH = 18


class _RankNode(NamedTuple):
    """The students who tie for `rank`."""

    rank: int
    members: list[StudentResult]

    @property
    def y(self) -> float:
        """The midpoint of the ranks that the members would occupy without the tie."""
        return self.rank + (len(self.members) - 1) / 2

    @property
    def has_winner(self) -> bool:
        return self.members[0].validation_rank == 1


def render_slope_chart(student_results: Sequence[StudentResult], height: int) -> None:
    """`student_results` must be sorted by validation rank, so that a node lists winners first."""
    validation_nodes = _group_by_rank(student_results, lambda result: result.validation_rank)
    test_nodes = _group_by_rank(student_results, lambda result: result.test_rank)
    edges = defaultdict(list)
    for result in reversed(student_results):  # The winners' edges are drawn last, on top.
        edges[result.validation_rank, result.test_rank].append(result)
    charts.render_chart(
        _build_chart,
        height,
        alt_text=_(
            "Places on validation and on the test. First on validation: {first}. First on the "
            "test: {best}.",
            first=_format_members(validation_nodes[1].members),
            best=_format_members(test_nodes[1].members),
        ),
        extent={"y": [0.5, len(student_results) + 0.5]},
        edges={
            "y": [validation_nodes[start].y for start, _end in edges],
            "y2": [test_nodes[end].y for _start, end in edges],
            "winner": [start == 1 for start, _end in edges],
            "width": [min(1.5 + len(members) ** 0.5, 9) for members in edges.values()],
            "names": [_format_members(members) for members in edges.values()],
            "validation": [members[0].validation_score for members in edges.values()],
            "test": [members[0].test_score for members in edges.values()],
        },
        left=_build_node_data(list(validation_nodes.values()), len(student_results)),
        right=_build_node_data(list(test_nodes.values()), len(student_results)),
    )


def _group_by_rank(
    student_results: Sequence[StudentResult], get_rank: Callable[[StudentResult], int]
) -> dict[int, _RankNode]:
    nodes: dict[int, _RankNode] = {}
    for result in student_results:
        rank = get_rank(result)
        nodes.setdefault(rank, _RankNode(rank, [])).members.append(result)
    return nodes


def _format_members(members: Sequence[StudentResult], max_length: int = 100) -> str:
    return format_nicknames([result.student for result in members], max_length)


def _build_node_data(nodes: list[_RankNode], student_count: int) -> charts.ChartData:
    """Omit labels that would overlap. Rank 1 and the validation winners have priority."""
    nodes.sort(key=lambda node: (node.rank != 1, not node.has_winner, node.rank))
    label_positions: list[float] = []
    for node in nodes:
        if all(abs(node.y - y) >= student_count / _MAX_LABELS for y in label_positions):
            label_positions.append(node.y)
    return {
        "y": [node.y for node in nodes],
        "label": [
            f"#{node.rank} · {_format_members(node.members, _MAX_LABEL_LENGTH)}"
            if node.y in label_positions
            else ""
            for node in nodes
        ],
        "names": [_format_members(node.members) for node in nodes],
        "rank": [node.rank for node in nodes],
        "winner": [node.has_winner for node in nodes],
    }


def _build_chart(height: int) -> Any:
    y = alt.Y("y:Q", axis=None).scale(reverse=True, zero=False, nice=False)
    font_size = alt.expr("clamp(width / 36, 12, 48)")
    names_tooltip = charts.make_tooltip("names", _("Students"))
    is_winner = alt.when("datum.winner")

    def make_x(fraction: float, offset: int = 0) -> Any:
        return alt.value(alt.expr(f"width * {fraction} + {offset}"))

    def build_node_layers(data_name: str, x: float, align: Any, title: str, color: str) -> Any:
        offset = -10 if align == "right" else 10
        nodes = charts.make_chart(data_name).encode(
            y=y, tooltip=[names_tooltip, charts.make_tooltip("rank", _("Place"), "d")]
        )
        text_style: dict[str, Any] = {"align": align, "fontSize": font_size}
        return [
            nodes.mark_circle(color=color, size=90, opacity=1).encode(x=make_x(x)),
            nodes.mark_text(
                **text_style,
                limit=alt.expr(f"width * {_VALIDATION_X} - 12"),
                fontWeight=alt.expr("datum.winner ? 700 : 400"),
            ).encode(x=make_x(x, offset), text="label:N"),
            charts.make_chart("extent")
            .transform_sample(1)
            .mark_text(**text_style, text=title, color=color, fontWeight=700, baseline="bottom")
            .encode(x=make_x(x, offset), y=alt.value(-10)),
        ]

    edges = charts.make_chart("edges").mark_rule(strokeCap="round")
    return alt.layer(
        charts.make_chart("extent").mark_point(opacity=0).encode(y=y, x=alt.value(0)),
        edges.encode(
            x=make_x(_VALIDATION_X),
            x2=make_x(_TEST_X),
            y=y,
            y2="y2:Q",
            color=is_winner.then(alt.value(charts.ACCENT_COLOR)).otherwise(
                alt.value(charts.NEUTRAL_COLOR)
            ),
            opacity=is_winner.then(alt.value(1)).otherwise(alt.value(0.4)),
            strokeWidth=alt.StrokeWidth("width:Q", scale=None),
            tooltip=[
                names_tooltip,
                charts.make_tooltip("validation", _("Validation"), charts.PERCENT_FORMAT),
                charts.make_tooltip("test", _("Test"), charts.PERCENT_FORMAT),
            ],
        ),
        *build_node_layers(
            "left", _VALIDATION_X, "right", _("Validation"), charts.VALIDATION_COLOR
        ),
        *build_node_layers("right", _TEST_X, "left", _("Test"), charts.TEST_COLOR),
    ).properties(title=_("Places before and after the reveal"), height=height)
