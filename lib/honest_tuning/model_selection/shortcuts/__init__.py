"""Exact shortcuts: each computes the predictions of several candidates from less work."""

from honest_tuning.model_selection.shortcuts.base import Shortcut
from honest_tuning.model_selection.shortcuts.ensembles import (
    EnsembleSizeShortcut,
    HistGradientBoostingShortcut,
)
from honest_tuning.model_selection.shortcuts.neighbors import NeighborsShortcut
from honest_tuning.model_selection.shortcuts.svm import SVCShortcut
from honest_tuning.model_selection.shortcuts.trees import TreeKernelShortcut

SHORTCUTS: tuple[Shortcut, ...] = (
    TreeKernelShortcut(),
    EnsembleSizeShortcut(),
    HistGradientBoostingShortcut(),
    NeighborsShortcut(),
    SVCShortcut(),
)
"""In order of preference."""
