"""Update the catalogs from the source code: `python -m tests.support.messages`."""

import ast

from babel.messages import Catalog, pofile

from honest_tuning.dashboard.ui.markdown import translate_markdown, translate_markdown_plural
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import Message, _, ngettext
from tests.support.server import ROOT

LOCALE_DIRECTORY = ROOT / "lib" / "honest_tuning" / "locale"
_HEADER = r"""# A model-made translation. Corrections from native speakers are welcome.
msgid ""
msgstr ""
"Language: {locale}\n"
"Plural-Forms: {plural}\n"
"Content-Type: text/plain; charset=utf-8\n"

"""
_TEMPLATE_COUNTS = {
    **{
        function.__name__: 1
        for function in (_, translate_markdown, Message, InputError, AmbiguousInputError)
    },
    **{function.__name__: 2 for function in (ngettext, translate_markdown_plural)},
}
"""The number of leading arguments that are templates, by the name of the callable."""


def extract_messages():
    """Return a catalog of all literal templates. An f-string or a concatenation fails."""
    catalog = Catalog()
    paths = [path for name in ("pages", "lib") for path in sorted((ROOT / name).rglob("*.py"))]
    for path in [ROOT / "streamlit_app.py", *paths]:
        calls = (
            node
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in _TEMPLATE_COUNTS
        )
        for call in sorted(calls, key=lambda call: call.lineno):
            arguments = call.args[: _TEMPLATE_COUNTS[call.func.id]]
            assert not isinstance(arguments[0], ast.JoinedStr | ast.BinOp), (path, call.lineno)
            if isinstance(arguments[0], ast.Constant):
                forms = tuple(argument.value for argument in arguments)
                catalog.add(forms if forms[1:] else forms[0], locations=[(path.name, None)])
    return catalog


def read_catalog(path):
    with path.open("rb") as file:
        return pofile.read_po(file)


def write_catalog(path, catalog):
    for message in catalog:
        message.flags.clear()  # Babel flags text such as "5% of" as python-format.
    with path.open("wb") as file:
        file.write(_HEADER.format(locale=catalog.locale, plural=catalog.plural_forms).encode())
        pofile.write_po(
            file, catalog, width=100, no_location=True, omit_header=True, ignore_obsolete=True
        )


if __name__ == "__main__":
    for path in LOCALE_DIRECTORY.glob("*.po"):
        catalog = read_catalog(path)
        catalog.update(extract_messages(), no_fuzzy_matching=True, update_creation_date=False)
        write_catalog(path, catalog)
