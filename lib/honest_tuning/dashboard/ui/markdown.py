"""Translated Markdown templates, whose interpolated values are escaped."""

import re

from honest_tuning.i18n import format_template, get_catalog

_PUNCTUATION_PATTERN = re.compile(r"([!-/:-@\[-`{-~])")
# Streamlit converts `:name:`, `a@b` and `www` to emoji, icons and links even when they are escaped.
_AUTOLINK_PATTERN = re.compile(r"(?<=[:@])(?=\S)|(?<=ww)(?=w)", re.IGNORECASE)


def escape_markdown(text: str) -> str:
    single_line = _AUTOLINK_PATTERN.sub("\N{WORD JOINER}", " ".join(text.splitlines()))
    return _PUNCTUATION_PATTERN.sub(r"\\\1", single_line)


def translate_markdown(template: str, /, **values: object) -> str:
    """Translate the Markdown `template`, and interpolate the escaped `values`."""
    return format_template(get_catalog().gettext(template), values, escape_markdown)


def translate_markdown_plural(singular: str, plural: str, n: int, /, **values: object) -> str:
    """Like `translate_markdown`, with the plural form for `n`, which is also the field `{n}`."""
    return format_template(
        get_catalog().ngettext(singular, plural, n), {"n": n, **values}, escape_markdown
    )
