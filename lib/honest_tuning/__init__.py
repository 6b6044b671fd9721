"""Learn why a tuned model's score is too good, and what to report instead."""

from honest_tuning.errors import AmbiguousInputError, InputError, WorkerCrashedError

# Lazy, because `binary_report` does not need scikit-learn, which takes a second to load.
lazy from honest_tuning.experiments.remedies import RemediesResult, remedies
lazy from honest_tuning.experiments.study import StudyResult, study
lazy from honest_tuning.metrics.report import binary_report
lazy from honest_tuning.metrics.result import BinaryReport, BinaryReports
lazy from honest_tuning.model_selection.audit.result import AuditResult
lazy from honest_tuning.model_selection.audit.search_audit import audit
lazy from honest_tuning.model_selection.evaluation.api import compare, evaluate
lazy from honest_tuning.model_selection.evaluation.result import EvaluationResult, RankedSearch
lazy from honest_tuning.model_selection.intervals import Interval

__all__ = [
    "AmbiguousInputError",
    "AuditResult",
    "BinaryReport",
    "BinaryReports",
    "EvaluationResult",
    "InputError",
    "Interval",
    "RankedSearch",
    "RemediesResult",
    "StudyResult",
    "WorkerCrashedError",
    "audit",
    "binary_report",
    "compare",
    "evaluate",
    "remedies",
    "study",
]
