"""The Jinja environment. HTML and XML templates are autoescaped.

Templates receive plain values (strings, numbers and their containers), because no type checker
sees the attributes that a template reads.
"""

from functools import cache
from typing import Any

lazy import jinja2

from honest_tuning.export.formatting import format_script


@cache
def _get_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("honest_tuning.export"),
        autoescape=jinja2.select_autoescape(["html.jinja", "xml.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render_template(name: str, /, **context: Any) -> str:
    """Render `templates/<name>.jinja` with `context`."""
    return _get_environment().get_template(f"{name}.jinja").render(context)


def render_script(name: str, /, **context: Any) -> str:
    """Render `templates/scripts/<name>.py.jinja` as a formatted script with its imports."""
    return format_script(
        render_template(f"scripts/{name}.py", **context),
        default_imports=render_template("scripts/shared/imports.py"),
    )


def render_macro(name: str, macro_name: str, /, *args: Any) -> str:
    """Call one macro of `templates/<name>.jinja`, and strip the whitespace around its output."""
    module = _get_environment().get_template(f"{name}.jinja").module
    return str(getattr(module, macro_name)(*args)).strip()
