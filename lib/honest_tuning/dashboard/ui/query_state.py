"""Widget state, stored in the URL's query string so that a copied link shows the same screen.

Streamlit's own binding writes an option's translated label and accepts any step of a slider.
Here the URL holds the value itself, and a value outside the options falls back to the default.
"""

import sys
from collections.abc import Container, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import streamlit as st

from honest_tuning.dashboard.server import internals

_url_params: ContextVar[dict[str, str]] = ContextVar("url_params")
"""The parameters that the current rerun has read, which `update_url` writes to the URL."""


@dataclass(frozen=True)
class FloatRange:
    """The closed interval [`low`, `high`], for use as the `options` of `get_param`."""

    low: float = -sys.float_info.max
    high: float = sys.float_info.max

    def __contains__(self, value: object) -> bool:
        return isinstance(value, float) and self.low <= value <= self.high


def begin_rerun() -> None:
    """Load the state from the URL in a new session, and after Back or Forward.

    In other reruns the URL may lag behind the widgets, so it is ignored.
    """
    if "query_state" not in st.session_state or internals.is_history_navigation():
        st.session_state["query_state"] = st.query_params.to_dict()
    _url_params.set({})


def enter_page(url_path: str) -> None:
    """Merge the URL's parameters into the state if the previous rerun was on another page."""
    if st.session_state.get("url_path") != url_path:
        _get_state().update(st.query_params.to_dict())
    st.session_state["has_page_changed"] = st.session_state.get("url_path", url_path) != url_path
    st.session_state["url_path"] = url_path


def get_param[Value: (str, int, float, bool)](
    key: str, options: Container[Value], default: Value, *, keep_default: bool = False
) -> Value:
    """Return the parameter `key` if it is in `options`, otherwise `default`.

    A value equal to `default` is omitted from the URL, unless `keep_default` is set.
    """
    text = _get_state().get(key)
    value = None if text is None else _parse_value(text, options, type(default))
    if value is not None and (keep_default or value != default):
        _url_params.get()[key] = _serialize_value(value)
    return default if value is None else value


def get_text_param(key: str) -> str:
    """Return the free-text parameter `key`, such as a class code, or "" if it is not set."""
    if text := _get_state().get(key, ""):
        _url_params.get()[key] = text
    return text


def peek_param(key: str) -> str:
    """Like `get_text_param`, but without keeping the parameter in the URL."""
    return _get_state().get(key, "")


def get_list_param[Item](key: str, options: Sequence[Item]) -> tuple[Item, ...]:
    """Return the `options` whose indices the parameter lists: `keep=0.3` selects 0 and 3."""
    tokens = set(_get_state().get(key, "").split("."))
    indices = [index for index in range(len(options)) if str(index) in tokens]
    if indices:
        _url_params.get()[key] = ".".join(map(str, indices))
    return tuple(options[index] for index in indices)


def set_list_param(key: str, indices: Sequence[int]) -> None:
    set_param(key, ".".join(map(str, indices)))


def reset_on_change(dependent_keys: Sequence[str], key: str, value: str) -> None:
    """Set the parameter `key` to `value`, and reset `dependent_keys` if it had another value."""
    state = _get_state()
    if state.get(key, value) != value:
        for dependent_key in dependent_keys:
            state.pop(dependent_key, None)
    state[key] = value


def preserve_params() -> None:
    """Keep all current parameters in the URL, for a page that cannot render its widgets yet."""
    _url_params.get().update(st.query_params.to_dict())


def set_param[Value: (str, int, float, bool)](key: str, value: Value | None) -> None:
    """Set the parameter `key`, usually from a callback. `None` resets it to its default."""
    if value is None:
        _get_state().pop(key, None)
    else:
        _get_state()[key] = _serialize_value(value)


def update_url() -> None:
    """Replace the query string with the parameters that this rerun has read."""
    if st.query_params.to_dict() != _url_params.get():
        st.query_params.from_dict(_url_params.get())


def update_url_after_page_change() -> None:
    """Write the parameters before a blocking wait, during which the user may leave the new page."""
    if st.session_state["has_page_changed"]:
        st.query_params.update(_url_params.get())


def _get_state() -> dict[str, str]:
    state: dict[str, str] = st.session_state["query_state"]
    return state


def _serialize_value(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _parse_value[Value: (str, int, float, bool)](
    text: str, options: Container[Value], value_type: type[Value]
) -> Value | None:
    try:
        value: Any = {"0": False, "1": True}[text] if value_type is bool else value_type(text)
    except KeyError, ValueError:
        return None
    return value if value in options else None
