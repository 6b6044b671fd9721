"""Python source for the objects in a generated script."""

import ast
import builtins
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
import sklearn.metrics
from sklearn import config_context
from sklearn.base import BaseEstimator, clone

_PACKAGE = __name__.partition(".")[0]


class VariableName(str):
    """A value whose `repr` is the name of a variable in the script."""

    __repr__ = str.__str__


class SourceWriter:
    """Converts objects to expressions, and collects what those expressions need."""

    def __init__(self) -> None:
        self._imports: set[tuple[str, str]] = set()
        """Pairs of module and name."""
        self._definitions: dict[str, str] = {}
        """By name, the source of this package's classes and functions."""
        self.stored_values: dict[str, Any] = {}
        """The values that the script must load into a dictionary named `inputs`."""

    def store_value(self, key: str, value: Any) -> str:
        """Return an expression that loads `value` from the script's input file."""
        self.stored_values[key] = value
        return f'inputs["{key}"]'

    def write_value(self, key: str, value: Any) -> str:
        """Return the `repr` of `value` if evaluating it gives an equal object, else store it.

        A `repr` omits state such as that of `set_output`, and may name what cannot be imported.
        """
        try:
            text, namespace = _get_full_repr(value), _collect_namespace(value)
            evaluated = eval(text, {"np": np, **namespace})
            # The hash also reflects which equal objects are shared, which cloning normalises.
            if joblib.hash(clone(evaluated, safe=False)) != joblib.hash(clone(value, safe=False)):
                return self.store_value(key, value)
        except Exception:
            return self.store_value(key, value)
        return self.write_trusted_value(value)

    def write_trusted_value(self, value: Any) -> str:
        """Return the `repr` of a value made by this package, and record the names in it."""
        text, namespace = _get_full_repr(value), _collect_namespace(value)
        for name in sorted(_find_names(text) & namespace.keys()):
            self._require_definition(namespace[name])
        return ast.unparse(ast.parse(text, mode="eval"))  # One line, which `format_script` wraps.

    def _require_definition(self, definition: Any) -> None:
        """Import a class or function in the script, or copy it there if this package defines it."""
        if not definition.__module__.startswith(_PACKAGE):
            self._imports.add((definition.__module__.split("._")[0], definition.__name__))
            return
        source = _strip_annotations(inspect.getsource(definition))
        self._definitions[definition.__name__] = source
        module_globals = vars(sys.modules[definition.__module__])
        for name in _find_names(source) & module_globals.keys() - {definition.__name__, "np"}:
            self._require_definition(module_globals[name])

    def describe_requirements(self) -> dict[str, Any]:
        """Return the context of `shared/requirements.py.jinja` for the expressions so far."""
        return {"imports": sorted(self._imports), "definitions": list(self._definitions.values())}


def _get_full_repr(value: Any) -> str:
    with config_context(print_changed_only=True):
        return value.__repr__(N_CHAR_MAX=10**6) if isinstance(value, BaseEstimator) else repr(value)


def _find_names(source: str) -> set[str]:
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    return names - vars(builtins).keys()


def _strip_annotations(source: str) -> str:
    """Remove the type annotations of signatures, and the comments for the type checker."""
    source = re.sub(r"  # type: ignore.*", "", source.rstrip())
    signature = re.compile(r"^( *def \w+\()(.*)\) -> .*:$", re.MULTILINE)
    return signature.sub(
        lambda match: match[1] + re.sub(r": \w+", "", match[2]).replace(" = ", "=") + "):", source
    )


def _collect_namespace(value: Any) -> dict[str, Any]:
    """Return the importable classes and functions in `value`, and all metrics, by name."""
    namespace = {name: getattr(sklearn.metrics, name) for name in sklearn.metrics.__all__}
    for definition in _iter_definitions(value):
        module = definition.__module__.split("._")[0]
        name = definition.__name__
        if module != "__main__" and getattr(importlib.import_module(module), name, 0) is definition:
            namespace[name] = definition
    return namespace


def _iter_definitions(value: Any) -> Iterator[Any]:
    if isinstance(value, str | type):
        return
    if type(value).__module__.startswith("sklearn.metrics."):  # A scorer names its function.
        yield from filter(inspect.isfunction, vars(value).values())
    if hasattr(value, "get_params") or hasattr(value, "split"):
        yield type(value)
        value = value.get_params(deep=False) if hasattr(value, "get_params") else None
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_definitions(item)
