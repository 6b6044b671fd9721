"""Imported only by the fork server, so that workers start with the libraries loaded."""

# ruff: noqa: F401

import gc
import os

# The libraries read these variables on import. Their thread pools would not survive a fork.
os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
)

from honest_tuning.dashboard.server import scheduler
from honest_tuning.data import files
from honest_tuning.experiments import intervals, leaks
from honest_tuning.model_selection.engine import CandidateSet
from honest_tuning.model_selection.evaluation import nested_cv
from honest_tuning.model_selection.model_registry import LESSON_MODELS

for model_spec in LESSON_MODELS.values():
    CandidateSet(model_spec.estimator, [])  # Runs the one-time checks of its shortcuts.
gc.freeze()  # A collection in a worker would trigger copy-on-write of every page that it visits.
