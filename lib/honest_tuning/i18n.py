"""Message translation and locale-aware number formatting.

A template is English text with named fields. A field may name a number format:

    {score:pct} 93.7%     {score:pct0} 94%     {score:pct2} 93.73%     {rows:n} 4,119
    {gap:pt} 1.4          {gap:+pt} +1.4       {auc:dec3} 0.937        {value:g} 0.001
    {loss:sig4} 0.00002993, with at least that many digits
"""

import gettext
import io
import math
import string
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from importlib import resources
from typing import Any

lazy from babel import Locale, numbers
lazy from babel.messages import mofile, pofile

_LOCALE_DIRECTORY = resources.files("honest_tuning") / "locale"
current_language: ContextVar[str] = ContextVar("current_language", default="en")


def get_language_codes() -> list[str]:
    """Return "en" and the code of every language that has a `.po` file."""
    file_names = sorted(path.name for path in _LOCALE_DIRECTORY.iterdir())
    return ["en", *(name.removesuffix(".po") for name in file_names if name.endswith(".po"))]


@cache
def get_language_names() -> dict[str, str]:
    """Return the native name of each language, by language code."""
    return {code: str(Locale.parse(code).get_display_name()) for code in get_language_codes()}


def _(template: str, /, **values: object) -> str:
    """Return `template` translated and formatted with `values`, as plain text."""
    return format_template(get_catalog().gettext(template), values)


def ngettext(singular: str, plural: str, n: int, /, **values: object) -> str:
    """Like `_`, but select the plural form for `n`, which is also the field `{n}`."""
    return format_template(get_catalog().ngettext(singular, plural, n), {"n": n, **values})


class Message:
    """A template with its values, translated by `str()`, so it can be cached or be a constant."""

    def __init__(self, template: str, /, **values: object) -> None:
        self.template = template
        self.values = values

    def __str__(self) -> str:
        return _(self.template, **self.values)

    def __repr__(self) -> str:
        return repr(str(self))


def format_template(
    template: str, values: dict[str, object], escape: Callable[[str], str] = str
) -> str:
    """Substitute `values` into `template`, applying `escape` to fields without a format spec."""
    parts = []
    for literal, field, spec, _conversion in string.Formatter().parse(template):
        parts.append(literal)
        if field is not None:
            value = values[field]
            parts.append(format_number(value, spec) if spec else escape(str(value)))
    return "".join(parts)


def format_number(value: Any, spec: str) -> str:
    """Format `value` by a `spec` from the module docstring. `None` and NaN become a dash."""
    if value is None or math.isnan(value):
        return "–"
    style = spec.strip("+0123456789")
    n_digits = int(spec[-1]) if spec[-1].isdigit() else {"n": 0}.get(style, 1)
    sign = "+" if spec.startswith("+") else ""
    if style == "sig" and 1e-9 <= abs(value) < math.inf:
        n_digits = max(0, n_digits - 1 - math.floor(math.log10(abs(value))))
    elif style == "sig":
        style = "g"
    scaled = value * 100 if style in ("pct", "pt") else value
    text = f"{value:g}" if style == "g" else f"{scaled:{sign}z,.{n_digits}f}"
    symbols = get_number_symbols(current_language.get())
    replacements = {",": symbols["thousands"], ".": symbols["decimal"], "-": "−"}
    text = text.translate(str.maketrans(replacements))
    return text + symbols["percent"] if style == "pct" else text


def parse_number(text: str) -> float | None:
    """Return the finite number in `text`, or `None`.

    The current locale's format takes precedence; otherwise "." and "," are decimal separators.
    """
    text = text.strip().replace("−", "-")
    try:
        number = float(numbers.parse_decimal(text, current_language.get(), strict=True))
    except ValueError, ArithmeticError:
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            return None
    return number if math.isfinite(number) else None


@cache
def get_number_symbols(language: str) -> dict[str, str]:
    """Return the decimal and thousands separators and the percent suffix of `language`."""
    return {
        "decimal": numbers.get_decimal_symbol(language),
        "thousands": numbers.get_group_symbol(language),
        "percent": numbers.format_percent(0, locale=language).lstrip("0"),
    }


def get_catalog() -> gettext.NullTranslations:
    """Return the message catalog of `current_language`."""
    return _load_catalog(current_language.get())


@cache
def _load_catalog(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    # Compile in memory on first use, so that there is no `.mo` file to become stale.
    mo_file = io.BytesIO()
    with (_LOCALE_DIRECTORY / f"{language}.po").open("rb") as po_file:
        mofile.write_mo(mo_file, pofile.read_po(po_file))
    mo_file.seek(0)
    return gettext.GNUTranslations(mo_file)
