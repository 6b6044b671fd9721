"""The base class of the public results, and the formatting of hyperparameters."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from honest_tuning.i18n import Message


def format_params(params: Mapping[str, Any]) -> str:
    """Return `params` as Python keyword arguments, which read the same in every language."""
    return ", ".join(f"{name}={value!r}" for name, value in params.items()) or "–"


class Result:
    """Base of a frozen dataclass (with `repr=False`) whose `__str__` is a text report."""

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON types, with `None` for an undefined number."""
        converted: dict[str, Any] = _to_json_types(self)
        return converted

    def __repr__(self) -> str:
        # A notebook shows the repr of a cell's last value.
        return str(self)


def _to_json_types(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: _to_json_types(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): _to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(item) for item in value]
    if hasattr(value, "tolist"):
        return _to_json_types(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Message):
        return str(value)
    return value if value is None or isinstance(value, int | str) else repr(value)
