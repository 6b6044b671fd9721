"""The colours, encodings and rendering that all charts share."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import count
from typing import Any

import altair as alt
import numpy as np
import pyarrow as pa
import streamlit as st

from honest_tuning.i18n import current_language, get_number_symbols

# Colour-blind safe, and legible in the light and the dark theme.
VALIDATION_COLOR = "#E07B10"
TEST_COLOR = "#2B87D8"
ACCENT_COLOR = "#8B6FD9"
SECONDARY_COLOR = "#12A08A"
WARNING_COLOR = "#D6336C"
NEUTRAL_COLOR = "#8C8C99"
TEXT_COLOR = "currentColor"
STAR_SHAPE = "M0,-1L.26,-.36L.95,-.31L.42,.14L.59,.81L0,.44L-.59,.81L-.42,.14L-.95,-.31L-.26,-.36Z"
PERCENT_FORMAT = ".1%"
POINTS_FORMAT = "+.1f"
"""For differences in percentage points, which the caller has already multiplied by 100."""

_POSITION_PARAM = {
    "name": "position",
    "expr": "data('slider')[0].position",
    "on": [{"events": "window:sliderdrag", "update": "event.detail"}],
}
# Vega-Lite removes a dataset that no layer references.
_HIDDEN_SLIDER_LAYER = {
    "data": {"name": "slider"},
    "transform": [{"filter": "false"}],
    "mark": "point",
}

ChartData = Mapping[str, Any]


def make_chart(name: str) -> alt.Chart:
    """Return a chart of the dataset that is passed to `render_chart` as the keyword `name`."""
    return alt.Chart(alt.NamedData(name))


def render_chart(
    build_chart: Callable[..., Any], *args: Hashable, alt_text: str, **data: ChartData
) -> None:
    """Render `build_chart(*args)` with the named datasets in `data`.

    The browser rebuilds the whole chart when `args` or `alt_text` change, which is several times
    slower than a data update. So pass user text, and all that a slider changes, including axis
    limits, in `data`. With a dataset named `slider`, the chart updates while the live slider is
    dragged: pass the rows for every position, and filter them by the Vega parameter `position`.
    """
    frame_ids = _projector_frame_ids.get()
    spec = _build_spec(build_chart, args, current_language.get(), frame_ids is not None)
    if "slider" in data:
        spec = spec | {"params": [_POSITION_PARAM], "layer": [_HIDDEN_SLIDER_LAYER, *spec["layer"]]}
    datasets = {name: _serialize_arrow(columns) for name, columns in data.items()}
    spec = spec | {"datasets": datasets}
    if frame_ids is None:
        st.vega_lite_chart(spec, width="stretch", alt=alt_text)
        return
    height = spec.pop("height")  # On a wide screen, classroom.css overrides the frame's height.
    key = f"frame-{'tall' if height > 300 else 'short'}-{next(frame_ids)}"
    frame = st.container(key=key, height=height, border=False)
    frame.vega_lite_chart(spec, width="stretch", height="stretch", alt=alt_text)


_projector_frame_ids: ContextVar[Iterator[int] | None] = ContextVar("frame_ids", default=None)


@contextmanager
def use_projector_scale() -> Iterator[None]:
    """Scale the charts in this block, and their fonts, with the viewport."""
    with _projector_frame_ids.set(count()):
        yield


@lru_cache(maxsize=512)
def _build_spec(
    build_chart: Callable[..., Any], args: tuple[Hashable, ...], language: str, is_projector: bool
) -> Any:
    def scale_font(pixels: int) -> object:
        return (
            {"expr": f"{pixels} * clamp(windowSize()[0] / 960, 1, 4)"} if is_projector else pixels
        )

    symbols = get_number_symbols(language)
    number_locale = {**symbols, "grouping": [3], "currency": ["", ""]}
    spec = build_chart(*args).to_dict(validate=False)
    spec["config"] = {
        "locale": {"number": number_locale},
        "axis": {
            "labelFontSize": scale_font(12),
            "titleFontSize": scale_font(13),
            "titlePadding": 8,
            "labelColor": TEXT_COLOR,
            "labelOpacity": 0.8,
            "titleColor": TEXT_COLOR,
        },
        "legend": {
            "orient": "bottom",
            "labelFontSize": scale_font(12),
            "labelColor": TEXT_COLOR,
            "labelLimit": 600,
            "titleColor": TEXT_COLOR,
            "offset": 6,
            "padding": 0,
            "rowPadding": 2,
            "layout": {"bottom": {"direction": "vertical", "margin": 2}},
        },
        "title": {"fontSize": scale_font(14), "anchor": "start", "offset": 8, "frame": "bounds"},
        "mark": {"aria": False},  # Per-mark ARIA labels are slow, and the chart has alt text.
        "text": {"color": TEXT_COLOR, "fontSize": scale_font(12)},
    }
    return spec


def _serialize_arrow(columns: ChartData) -> bytes:
    batch = pa.RecordBatch.from_arrays([*map(_to_arrow_array, columns.values())], [*columns])
    return b"".join((batch.schema.serialize(), batch.serialize()))


def _to_arrow_array(column: Any) -> Any:
    """Return strings or floats. Integers would become BigInts, which Vega cannot compute with."""
    values = np.asarray(column)
    if values.size and isinstance(values.item(0), str):
        return pa.array(values.tolist(), pa.string())
    buffer = pa.py_buffer(np.ascontiguousarray(values, dtype=float))
    return pa.Array.from_buffers(pa.float64(), len(values), [None, buffer])


def make_score_axis(**kwargs: Any) -> alt.Axis:
    return alt.Axis(format=".1~%", tickCount=5, **kwargs)


def make_log_axis(field: str, title: str, ticks: tuple[int, ...]) -> alt.X:
    return (
        alt.X(f"{field}:Q", title=title)
        .scale(type="log", nice=False, padding=12)
        .axis(values=list(ticks), format=",d")
    )


def make_color_encoding(field: str, colors: Mapping[str, str], **legend_kwargs: Any) -> alt.Color:
    """Return an encoding of `field` by `colors` (label → colour), with the legend in that order."""
    scale = alt.Scale(domain=list(colors), range=list(colors.values()))
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Legend(title=None, **legend_kwargs))


def make_tooltip(field: str, title: str, number_format: str | None = None) -> alt.Tooltip:
    if number_format is None:
        return alt.Tooltip(f"{field}:N", title=title)
    return alt.Tooltip(f"{field}:Q", title=title, format=number_format)


def make_jitter_offset(field: str) -> Any:
    """Return a golden-ratio offset from the index `field`, which is stable as points are added."""
    return alt.expr(f"(datum.{field} * 0.618034 % 1 - 0.5) * 42")


def make_zero_rule(channel: str = "y") -> Any:
    """Return a rule at zero. The chart must be rendered with `origin=ORIGIN_DATA`."""
    encoding: dict[str, Any] = {channel: "zero:Q"}
    return make_chart("origin").mark_rule(color=NEUTRAL_COLOR, strokeWidth=1.5).encode(**encoding)


ORIGIN_DATA = {"zero": [0.0]}
