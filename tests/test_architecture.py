"""Imports run one way: pages → dashboard → experiments → model_selection → metrics → data."""

import ast

import pytest

from tests.support.pages import ROOT

PACKAGE = ROOT / "lib" / "honest_tuning"
BASE_MODULES = {"errors", "home", "i18n", "results"}
_CORE = {"model_selection", "export", "metrics", "data"}
ALLOWED_IMPORTS = {
    "data": set(),
    "export": set(),
    "metrics": {"data"},
    "model_selection": _CORE,
    "experiments": _CORE,
    "classroom": {"experiments", *_CORE},
    "cli": {"classroom", "experiments", *_CORE},
    "dashboard": {"classroom", "experiments", *_CORE},
    **{name: set() for name in BASE_MODULES},
}
LAYERS = sorted(
    path.stem
    for path in PACKAGE.iterdir()
    if path.suffix == ".py" or (path / "__init__.py").exists()
)


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "__init__"])
def test_a_package_imports_only_lower_layers(layer):
    for path in [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")]:
        modules = list(iter_imports(path))
        imported = {module[1] for module in modules if module[0] == "honest_tuning"}
        if (
            path == PACKAGE / "cli" / "serve.py"
        ):  # It starts Streamlit through the internals module.
            imported.discard("dashboard")
        assert imported <= ALLOWED_IMPORTS[layer] | BASE_MODULES | {layer}, path
        if layer != "dashboard":
            assert not {"streamlit", "altair"} & {module[0] for module in modules}, path
