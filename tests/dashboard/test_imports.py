"""The dashboard's import order, and the confinement of private APIs to `server/internals`."""

import ast
import re
from graphlib import TopologicalSorter
from types import ModuleType

import pytest
import streamlit

from tests.support.server import ROOT

DASHBOARD = ROOT / "lib" / "honest_tuning" / "dashboard"
INTERNALS = DASHBOARD / "server" / "internals"
ALLOWED_LAYERS = {"server": {"server"}, "ui": {"ui", "server"}, "views": {"views", "ui", "server"}}
DOCUMENTED_MODULES = (
    "streamlit.column_config",
    "streamlit.components.v1",
    "streamlit.components.v2",
    "streamlit.connections",
    "streamlit.testing.v1",
    "streamlit.typing",
)
PATCHED_MODULES = ("multiprocessing.spawn", "starlette.formparsers")
PATHS_OUTSIDE_INTERNALS = [
    path
    for path in [ROOT / "streamlit_app.py", *ROOT.glob("pages/*.py"), *ROOT.glob("lib/**/*.*")]
    if path.suffix in (".py", ".css", ".html") and not path.is_relative_to(INTERNALS)
]


def find_imported_names(source):
    """Return the dotted names that `source` imports, or accesses through an imported module."""
    nodes = list(ast.walk(ast.parse(source)))
    names, modules_by_alias = set(), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
            modules_by_alias |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in modules_by_alias:
            names.add(f"{modules_by_alias[node.value.id]}.{node.attr}")
    return names


def is_in_module(name, module_name):
    return f"{name}.".startswith(f"{module_name}.")


def is_private_api(name):
    package_name, _dot, attribute = name.partition(".")
    if package_name != "streamlit" or not attribute:
        return any(is_in_module(name, module_name) for module_name in PATCHED_MODULES)
    if any(is_in_module(name, module_name) for module_name in DOCUMENTED_MODULES):
        return False
    # The remaining documented names are the top-level ones that are not modules.
    return attribute.startswith("_") or isinstance(
        getattr(streamlit, attribute, streamlit), ModuleType
    )


def find_private_apis(source):
    return set(filter(is_private_api, find_imported_names(source)))


@pytest.mark.parametrize("layer", ALLOWED_LAYERS)
def test_a_layer_imports_only_itself_and_lower_layers(layer):
    for path in (DASHBOARD / layer).rglob("*.py"):
        names = find_imported_names(path.read_text("utf-8"))
        layers = {
            name.split(".")[2] for name in names if name.startswith("honest_tuning.dashboard.")
        }
        assert layers <= ALLOWED_LAYERS[layer], path


def test_dashboard_modules_have_no_import_cycle():
    paths_by_module = {
        ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in DASHBOARD.rglob("*.py")
    }
    dependencies = {
        module_name: {
            name if name in paths_by_module else name.rpartition(".")[0]
            for name in find_imported_names(path.read_text("utf-8"))
        }
        for module_name, path in paths_by_module.items()
    }
    TopologicalSorter(dependencies).prepare()  # Raises CycleError, which lists the modules.


def test_only_internals_uses_private_apis():
    for path in PATHS_OUTSIDE_INTERNALS:
        if path.suffix == ".py":
            assert not find_private_apis(path.read_text("utf-8")), path


def test_only_internals_uses_streamlit_markup_and_routes():
    for path in PATHS_OUTSIDE_INTERNALS:
        assert not re.search("data-testid|st-key-|_stcore", path.read_text("utf-8")), path


@pytest.mark.parametrize(
    ("source", "is_private"),
    [
        ("lazy from streamlit.net_util import get_internal_ip", True),
        ("def serve():\n    from streamlit.web.cli import main", True),
        ("import streamlit.runtime.scriptrunner", True),
        ("from streamlit import runtime", True),
        ("import streamlit as st\nst.runtime.get_instance()", True),
        ("import streamlit as st\nst._main", True),
        ("from multiprocessing import spawn", True),
        ("import streamlit as st\nst.navigation([])", False),
        ("from streamlit import cache_data, column_config", False),
        ("from streamlit.testing.v1 import AppTest", False),
    ],
)
def test_private_apis_are_detected_in_every_import_form(source, is_private):
    assert bool(find_private_apis(source)) == is_private
