"""Widgets whose value is stored in the query parameter `key`.

Each widget also gets that value as its default. Streamlit sends a state change only once, so a
widget that a slow network delivers after the next rerun would otherwise show its first option.
"""

from collections.abc import Callable, Collection, Container, Mapping, Sequence, Sized
from typing import Any, Literal

import streamlit as st

from honest_tuning.dashboard.ui import query_state
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.i18n import current_language, format_number, parse_number


def render_slider(
    label: str, key: str, values: range, default: int, *, help: str | None = None
) -> int:
    value, widget_kwargs = _bind_widget(key, values, default)
    st.slider(label, values[0], values[-1], value, values.step, help=help, **widget_kwargs)
    return value


def render_select_slider[Value: (str, int, float, bool)](
    label: str,
    key: str,
    values: Sequence[Value],
    default: Value,
    *,
    format_func: Callable[[Value], str] = str,
    help: str | None = None,
) -> Value:
    """Render a slider over unevenly spaced or fractional `values`, and return the selected one."""
    value, widget_kwargs = _bind_widget(key, values, default)
    get_label = _precompute_labels(values, format_func)
    st.select_slider(label, values, value, format_func=get_label, help=help, **widget_kwargs)
    return value


def render_integer_input(
    label: str, key: str, values: range, default: int, *, help: str | None = None
) -> int:
    value = query_state.get_param(key, values, default)
    render_number_input(label, key, format_number(value, "n"), bounds=values, help=help)
    return value


def render_percent_input(label: str, key: str, default: float, *, help: str | None = None) -> float:
    """Return the value as a fraction. The input, the URL and `default` are in percent."""
    bounds = query_state.FloatRange(0, 100)
    value = query_state.get_param(key, bounds, default)
    render_number_input(label, key, format_number(value, "g"), bounds=bounds, help=help)
    return value / 100


def render_number_input(
    label: str,
    key: str,
    formatted_value: str,
    *,
    bounds: range | query_state.FloatRange | None = None,
    **kwargs: Any,
) -> None:
    """Render a locale-aware number input, which Streamlit lacks. Empty input resets `key`."""
    widget_key = f"typed-{key}"

    def on_change(language: str) -> None:
        current_language.set(language)  # Callbacks run before the rerun sets the language.
        text = st.session_state[widget_key].strip()
        value, error = parse_number(text), ""
        if value is None:
            error = translate_markdown("“{text}” is not a number.", text=text) if text else ""
        elif isinstance(bounds, range):
            if not value.is_integer() or (value := int(value)) not in bounds:
                low, high = bounds[0], bounds[-1]
                error = translate_markdown(
                    "Type a whole number from {low:n} to {high:n}.", low=low, high=high
                )
        elif bounds and value not in bounds:
            error = translate_markdown(
                "Type a number from {low:n} to {high:n}.", low=bounds.low, high=bounds.high
            )
        if error:
            st.toast(error, icon=":material/error:")
        else:
            query_state.set_param(key, value)

    _sync_widget_state(widget_key, formatted_value)
    st.text_input(
        label,
        formatted_value,
        key=widget_key,
        max_chars=40,
        on_change=on_change,
        args=(current_language.get(),),
        **kwargs,
    )


def render_toggle(label: str, key: str, *, help: str | None = None) -> bool:
    value, widget_kwargs = _bind_widget(key, (False, True), False)
    st.toggle(label, value, help=help, wrap=True, **widget_kwargs)
    return value


def render_choice[Value: (str, int, float, bool)](
    label: str,
    key: str,
    options: Mapping[Value, object],
    default: Value,
    *,
    style: Literal["buttons", "list", "rich list", "menu"] = "buttons",
    hide_label: bool = False,
    dependent_keys: Sequence[str] = (),
    help: str | None = None,
) -> Value:
    """Return the selected key of `options`, which maps values to labels.

    A `default` outside `options` means no selection. A change resets the parameters in
    `dependent_keys` to their defaults.
    """
    value, widget_kwargs = _bind_widget(key, options, default, dependent_keys)
    # A "menu" does not render Markdown, and the labels of a "rich list" are already Markdown.
    format_label = str if style in ("menu", "rich list") else escape_markdown
    widget_kwargs.update(
        format_func=_precompute_labels(options, lambda option: format_label(str(options[option]))),
        label_visibility="collapsed" if hide_label else "visible",
        help=help,
    )
    values = list(options)
    selected, index = (value, values.index(value)) if value in options else (None, None)
    if style == "buttons":
        st.segmented_control(
            label, values, default=selected, required=default in options, wrap=True, **widget_kwargs
        )
    elif style == "menu":
        st.selectbox(label, values, index, **widget_kwargs)
    else:
        st.radio(label, values, index, **widget_kwargs)
    return value


def render_multiselect(
    label: str,
    key: str,
    options: Sequence[object],
    *,
    placeholder: str,
    visible_options: Collection[object] | None = None,
) -> None:
    """Render `options`, or only `visible_options`. `query_state.get_list_param` reads the value."""
    indices = [
        index
        for index, option in enumerate(options)
        if visible_options is None or option in visible_options
    ]
    stored_indices = query_state.get_list_param(key, range(len(options)))
    selected_indices = [index for index in stored_indices if index in indices]
    widget_key = f"{key} {hash(tuple(options[index] for index in indices))}"
    _sync_widget_state(widget_key, selected_indices)
    st.multiselect(
        label,
        indices,
        selected_indices,
        format_func=lambda index: str(options[index]),
        key=widget_key,
        placeholder=placeholder,
        select_all=False,
        on_change=lambda: query_state.set_list_param(key, st.session_state[widget_key]),
    )


def render_counter_button(label: str, key: str, max_value: int, *, disabled: bool = False) -> int:
    """Render a button that cycles `key` from 1 to `max_value`, and return the current value."""
    value = query_state.get_param(key, range(1, max_value + 1), 1)
    st.button(
        label,
        key=key,
        icon=":material/casino:",
        disabled=disabled,
        on_click=query_state.set_param,
        args=(key, value % max_value + 1),
    )
    return value


def _precompute_labels[Value: (str, int, float, bool)](
    values: Collection[Value], format_func: Callable[[Value], str]
) -> Callable[[Value], str]:
    """Return a label look-up. Streamlit also calls it between reruns, when no language is set."""
    labels = {value: format_func(value) for value in values}
    return lambda value: labels.get(value, "")


def _sync_widget_state(widget_key: str, value: object) -> None:
    if st.session_state.get(widget_key) != value:
        st.session_state[widget_key] = value


def _bind_widget[Value: (str, int, float, bool)](
    key: str, values: Container[Value], default: Value, dependent_keys: Sequence[str] = ()
) -> tuple[Value, dict[str, Any]]:
    """Return the parameter `key`, and the keyword arguments that bind a widget to it."""
    value = query_state.get_param(key, values, default)
    # Another language or range creates a new widget, which starts from the parameter's value.
    widget_key = (
        f"{key} {current_language.get()} {len(values) if isinstance(values, Sized) else ''}"
    )
    _sync_widget_state(widget_key, value if value in values else None)

    def on_change() -> None:
        query_state.set_param(key, st.session_state[widget_key])
        for dependent_key in dependent_keys:
            query_state.set_param(dependent_key, None)

    return value, {"key": widget_key, "on_change": on_change}
