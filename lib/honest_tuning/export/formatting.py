"""The layout of generated scripts, so that they pass `ruff check` without ruff at run time."""

import ast
import re
import sys
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

MAX_LINE_LENGTH = 100
_INDENT = "    "
_STRING_PATTERN = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(rf"{_STRING_PATTERN}|#.*|[][(){{}},]|\b(?:for|if)\b")
"""Brackets and separators. Strings and comments match too, so that their content is skipped."""


def format_script(source: str, default_imports: str) -> str:
    """Return `source` with sorted imports at the top, standard blank lines and no long lines.

    Only the imports that the script uses are kept. They come from its own top level, or else from
    `default_imports`. Lines within a multi-line string must already fit `MAX_LINE_LENGTH`.
    """
    module, lines = ast.parse(source), source.split("\n")
    used_names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    imports = _format_imports([*ast.parse(default_imports).body, *module.body], used_names)
    docstring, body, start, follows_definition = "", "", 0, False
    for node in module.body:
        # This includes the comments and blank lines above the statement.
        text, start = "\n".join(lines[start : node.end_lineno]), node.end_lineno or start
        if node is module.body[0] and ast.get_docstring(module):
            docstring = f"{text.strip()}\n\n"
        elif not isinstance(node, ast.Import | ast.ImportFrom):
            is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
            is_paragraph = not body or text.startswith("\n")
            n_blank_lines = 2 if is_definition or follows_definition else int(is_paragraph)
            body += "\n" * n_blank_lines + text.strip() + "\n"
            follows_definition = is_definition
    script = f"{docstring}{imports}\n{body}"
    return "\n".join(wrapped for line in script.split("\n") for wrapped in _wrap_line(line))


def _format_imports(statements: Iterable[ast.stmt], used_names: set[str]) -> str:
    """Return the imports of `used_names` in isort's order. The last import of a name applies."""
    import_by_name = {
        alias.asname or alias.name: (getattr(node, "module", ""), ast.unparse(alias))
        for node in statements
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    entries, members_by_module = [], defaultdict(list)
    for name in used_names & import_by_name.keys():
        module, member = import_by_name[name]
        if module:
            members_by_module[module].append(member)
        else:
            entries.append((False, member, f"import {member}"))
    for module, members in members_by_module.items():
        # Constants come first, then classes, then functions.
        members.sort(key=lambda name: (not name.isupper(), not name[0].isupper(), name.lower()))
        line = f"from {module} import {', '.join(members)}"
        if len(line) > MAX_LINE_LENGTH:
            member_lines = "".join(f"{_INDENT}{member},\n" for member in members)
            line = f"from {module} import (\n{member_lines})"
        entries.append((True, module.lower(), line))
    standard_library: list[str] = []
    third_party: list[str] = []
    for _is_from_import, module, line in sorted(entries):
        is_standard = re.split(r"[. ]", module)[0] in sys.stdlib_module_names
        (standard_library if is_standard else third_party).append(line)
    return "\n\n".join("\n".join(section) for section in (standard_library, third_party) if section)


def _wrap_line(line: str) -> Iterator[str]:
    """Yield `line`, split recursively inside its widest pair of brackets if it is too long."""
    code = line.lstrip()
    indent = line.removesuffix(code)
    if _get_display_width(line) <= MAX_LINE_LENGTH:
        yield line
    elif code.startswith("#"):
        yield from _fill_lines(code.removeprefix("# "), f"{indent}# ")
    elif span := max(_find_bracket_spans(line), key=lambda span: span[1] - span[0], default=None):
        start, end = span
        yield from _wrap_line(line[:start])
        yield from _wrap_items(line[start:end], indent + _INDENT)
        yield from _wrap_line(indent + line[end:])
    else:  # A long string literal. Ruff accepts a long line that has no spaces.
        yield f"{line}  # noqa: E501" if " " in code else line


def _wrap_items(content: str, indent: str) -> Iterator[str]:
    """Yield the `content` of a pair of brackets on one line, or else one item or clause a line."""
    if _get_display_width(indent + content) <= MAX_LINE_LENGTH:
        yield indent + content
    elif re.fullmatch(r"[-\d., ]+", content):
        yield from _fill_lines(content, indent)
    else:
        tokens = [token for token, depth in _iter_tokens(content) if depth == 0]
        if any(token[0] == "for" for token in tokens):
            offsets = [token.start() for token in tokens if token[0] in ("for", "if")]
        else:
            offsets = [token.end() for token in tokens if token[0] == ","]
            content = content.removesuffix(",") + "," if offsets else content
        for start, end in pairwise(sorted({0, *offsets, len(content)})):
            yield from _wrap_line(indent + content[start:end].strip())


def _fill_lines(text: str, prefix: str) -> list[str]:
    width = MAX_LINE_LENGTH - len(prefix)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [prefix + line for line in lines]


def _find_bracket_spans(line: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of the content of each outermost, non-empty bracket pair."""
    start = None
    for token, depth in _iter_tokens(line):
        if depth == 0 and token[0] in "([{":
            start = token.end()
        elif depth == 0 and token[0] in ")]}" and start and start < token.start():
            yield start, token.start()


def _iter_tokens(code: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each match of `_TOKEN` with the number of bracket pairs that enclose it."""
    depth = 0
    for token in _TOKEN.finditer(code):
        depth = max(0, depth - (token[0] in ")]}"))
        yield token, depth
        depth += token[0] in "([{"


def _get_display_width(line: str) -> int:
    """Return the number of columns. As in ruff, an East Asian wide character counts as two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in line)
