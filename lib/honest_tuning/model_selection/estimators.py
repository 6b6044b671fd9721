"""Inspection and seeding of composite estimators, through scikit-learn's public protocol."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from honest_tuning.errors import InputError


@dataclass(frozen=True)
class Component:
    """An estimator or a splitter within a composite estimator, or that estimator itself."""

    value: Any
    params: dict[str, Any]
    """Its own constructor parameters; empty for a splitter."""
    path: tuple[str, ...]
    """The parameter and step names that lead to it."""
    ancestors: tuple[Any, ...]
    """The estimators that contain it, outermost first."""
    is_candidate: bool
    """Whether it is in a parameter grid, where `set_params` cannot reach it."""

    @property
    def is_estimator(self) -> bool:
        return _is_estimator(self.value)

    @property
    def name(self) -> str:
        """The path in `set_params` notation, or the class name for the outermost estimator."""
        return "__".join(self.path) or type(self.value).__name__

    def qualify_param(self, param: str) -> str:
        """Return the name of `param` for `set_params` of the outermost estimator."""
        return "__".join([*self.path, param])


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_splitter(value: Any) -> bool:
    return hasattr(value, "split") and not isinstance(value, str | bytes | type)


def iter_components(
    value: Any,
    path: tuple[str, ...] = (),
    ancestors: tuple[Any, ...] = (),
    is_candidate: bool = False,
) -> Iterator[Component]:
    """Yield every estimator and splitter in `value`, parents first, parameter grids included."""
    if _is_estimator(value):
        params = value.get_params(deep=False)
        yield Component(value, params, path, ancestors, is_candidate)
        for name, param in params.items():
            yield from iter_components(param, (*path, name), (*ancestors, value), is_candidate)
    elif is_splitter(value):
        yield Component(value, {}, path, ancestors, is_candidate)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from iter_components(item, (*path, str(name)), ancestors, True)
    elif isinstance(value, list | tuple):
        for item in value:
            match item:
                case (str(name), step, *_) if _is_estimator(step):  # A named step.
                    yield from iter_components(step, (*path[:-1], name), ancestors, is_candidate)
                case _:
                    yield from iter_components(item, path, ancestors, True)


def get_public_name(estimator_type: type) -> str:
    """Return the import path of a class without private modules, such as `sklearn.svm.SVC`."""
    return f"{estimator_type.__module__.split('._')[0]}.{estimator_type.__qualname__}"


def clone_with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    """Return an unfitted copy of `estimator` with copies of `params`, as a search makes it."""
    copy = clone(estimator)
    return copy.set_params(**clone(dict(params), safe=False)) if params else copy


def get_final_step(estimator: Any) -> tuple[str, Any]:
    """Return the parameter prefix and the last step of nested pipelines, or ("", `estimator`)."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def replace_final_step(estimator: Any, step: Any) -> Any:
    """Return `estimator` with `step` as its final step. The other steps are not copied."""
    if not isinstance(estimator, Pipeline):
        return step
    pipeline, (name, last_step) = estimator[:], estimator.steps[-1]
    pipeline.steps[-1] = name, replace_final_step(last_step, step)
    return pipeline


def find_search(estimator: Any) -> Any:
    """Return the search that `estimator` is or ends with, or `None`.

    Searches of other libraries share no base class with scikit-learn's, only these parameters.
    """
    step = get_final_step(estimator)[1]
    is_search = all(hasattr(step, name) for name in ("estimator", "scoring", "cv", "refit"))
    return step if is_search else None


def clone_with_seed(estimator: Any, seed: int) -> tuple[Any, dict[str, int]]:
    """Return a clone in which every `random_state=None` is an integer, and those seeds by name.

    Components of the same class get consecutive seeds, so that they do not become identical.

    Raises `InputError` for a component that stays fitted when it is cloned.
    """
    try:
        copy = clone(estimator, safe=False)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            "{name} cannot be cloned: {why}", name=type(estimator).__name__, why=error
        ) from error
    originals = {id(component.value) for component in iter_components(estimator)}
    seeds, counts = {}, Counter[type]()
    for component in iter_components(copy):
        value = component.value
        if id(value) in originals:
            raise InputError(
                "“{step}” is a {kind} that is already fitted, so it may have seen the test rows. "
                "Pass the unfitted step. If it was fitted on other data, apply it to X beforehand.",
                step=component.name,
                kind=type(value).__name__,
            )
        if component.is_estimator:
            is_unseeded = component.params.get("random_state", 0) is None
        else:
            is_unseeded = getattr(value, "random_state", 0) is None and getattr(
                value, "shuffle", True
            )
        if is_unseeded:
            name = component.qualify_param("random_state")
            value.random_state = seeds[name] = seed + counts[type(value)]
            counts[type(value)] += 1
    return copy, seeds


@contextmanager
def preserve_global_rng(seed: int | None = None) -> Iterator[None]:
    """Restore NumPy's global random state on exit. With `seed`, seed it on entry.

    Some steps have no `random_state` and use that state: `TargetEncoder`, `mutual_info_classif`.
    """
    state = np.random.get_state()
    try:
        if seed is not None:
            np.random.seed(seed)
        yield
    finally:
        np.random.set_state(state)


def get_global_rng_position() -> tuple[int, int]:
    """Return a value that changes with every draw from NumPy's global random state."""
    state: Any = np.random.get_state()
    return int(state[1][0]), state[2]
