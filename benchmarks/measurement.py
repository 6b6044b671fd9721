"""A benchmark measurement with its targets, and timing functions."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

CLI_PATH = str(Path(sys.executable).with_name("honest-tuning"))


class Measurement(NamedTuple):
    name: str
    value: float
    unit: str
    """Higher is better for a speed-up ("×"). For any other unit, lower is better."""
    requirement: float | None = None
    """The run exits with status 1 if `value` misses this target."""
    goal: float | None = None
    detail: str = ""

    def meets_target(self, target: float | None) -> bool:
        return target is None or (
            self.value >= target if self.unit == "×" else self.value <= target
        )

    def __str__(self) -> str:
        def format_value(value: float | None) -> str:
            digits = 0 if self.unit in ("ms", "MB") else 1
            return "" if value is None else f"{value:.{digits}f} {self.unit}".replace(" ×", "×")

        def format_target(value: float | None) -> str:
            suffix = "" if self.meets_target(value) else " **missed**"
            return format_value(value).replace(".0", "") + suffix

        cells = (
            self.name,
            format_value(self.value),
            format_target(self.requirement),
            format_target(self.goal),
            self.detail,
        )
        return f"| {' | '.join(cells)} |"


def time_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """Return the elapsed seconds and the result of `function(*args, **kwargs)`."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start_time, result


def time_command(*command: object, **kwargs: Any) -> tuple[float, str]:
    """Return the elapsed seconds and the standard output of `command`."""
    args = [str(part) for part in command]
    seconds, process = time_call(
        subprocess.run, args, check=True, capture_output=True, text=True, **kwargs
    )
    return seconds, process.stdout
