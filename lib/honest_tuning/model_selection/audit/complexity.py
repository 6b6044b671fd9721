"""Order candidates by model complexity, for the one-standard-error rule."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

_SMALLER, _LARGER = 1, -1
_SIMPLER_DIRECTION = {
    "max_depth": _SMALLER,
    "depth": _SMALLER,
    "max_leaf_nodes": _SMALLER,
    "num_leaves": _SMALLER,
    "degree": _SMALLER,
    "n_components": _SMALLER,
    "C": _SMALLER,
    "alpha": _LARGER,
    "ccp_alpha": _LARGER,
    "n_neighbors": _LARGER,
    "min_samples_leaf": _LARGER,
    "min_samples_split": _LARGER,
    "min_child_weight": _LARGER,
    "reg_alpha": _LARGER,
    "reg_lambda": _LARGER,
    "l2_regularization": _LARGER,
    "n_estimators": _SMALLER,
}
"""For each hyperparameter, which values give the simpler model; in order of precedence."""


def find_simplest(candidates: Sequence[dict[str, Any]]) -> tuple[int | None, tuple[str, ...]]:
    """Return the index of the first simplest candidate, and the parameters that determine it.

    The index is None if no parameter has a known order, or if the candidates have different
    parameters and so may be different models.
    """
    names = candidates[0].keys()
    if any(params.keys() != names for params in candidates):
        return None, ()
    base_names = {name: name.rsplit("__", 1)[-1] for name in names}
    # A larger `gamma` makes a kernel more flexible, but regularizes a boosted tree.
    has_kernel = "C" in base_names.values()
    directions = _SIMPLER_DIRECTION | {"gamma": _SMALLER if has_kernel else _LARGER}
    if not {"C", "n_estimators", "max_depth"} & set(base_names.values()):
        del directions["gamma"]
    signs = {
        name: direction
        for base_name, direction in directions.items()
        for name in names
        if base_names[name] == base_name
        and all(params[name] is None or isinstance(params[name], Real) for params in candidates)
    }
    if not signs:
        return None, ()

    def compute_complexity(index: int) -> list[float]:
        return [_to_number(name, candidates[index][name]) * sign for name, sign in signs.items()]

    return min(range(len(candidates)), key=compute_complexity), tuple(signs)


def _to_number(name: str, value: float | None) -> float:
    """Return infinity for "no limit": None, or a depth of 0 or -1 in the boosting libraries."""
    return math.inf if value is None or (name.endswith("depth") and value <= 0) else value
