"""An evaluation as HTML. Its charts are plain SVG, so that it needs no script or network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from honest_tuning.export.rendering import render_template
from honest_tuning.i18n import _, current_language
from honest_tuning.model_selection.evaluation.result import EvaluationResult
from honest_tuning.results import format_params

VALIDATION_COLOR, TEST_COLOR, NEUTRAL_COLOR = "#E07B10", "#2B87D8", "#8C8C99"
MAX_LISTED_CANDIDATES = 10


class ScoreRow(NamedTuple):
    """One row of the chart of scores."""

    label: str
    score: float
    low: float
    high: float
    fold_scores: Sequence[float]
    color: str


def build_score_rows(result: EvaluationResult) -> list[ScoreRow]:
    estimates: list[tuple[str, Any, str]] = [(_("Report this"), result, TEST_COLOR)]
    if len(result.ranking) > 1:
        estimates += [(search.name, search, NEUTRAL_COLOR) for search in result.ranking]
    rows = []
    for label, estimate, color in estimates:
        fold_scores = [score for score in estimate.fold_scores if np.isfinite(score)]
        rows.append(
            ScoreRow(label, estimate.score, estimate.low, estimate.high, fold_scores, color)
        )
    optimistic_labels = (_("The search claimed"), _("With shuffled rows"))
    for label, score in result.reference_scores.items():
        color = VALIDATION_COLOR if label in optimistic_labels else NEUTRAL_COLOR
        rows.append(ScoreRow(label, score, score, score, (), color))
    return rows


def render_summary(result: EvaluationResult) -> str:
    """Return the headline, the chart of scores and the notes, for a notebook."""
    return render_template("evaluation_summary.html", **_build_summary_context(result))


def render_report(result: EvaluationResult) -> str:
    """Return a standalone HTML page with the summary, the methods, the columns and the script."""
    return render_template(
        "evaluation_report.html",
        **_build_summary_context(result),
        language=current_language.get(),
        methods=result.methods,
        search_name=result.search,
        n_splits=len(result.fold_scores),
        excluded_columns=result.left_out,
        script=result.script,
        best_params=format_params(result.shipped),
        wins=list(result.wins.items())[:MAX_LISTED_CANDIDATES],
        win_color=VALIDATION_COLOR,
        text={
            "title": _("The number to report"),
            "methods": _("Methods"),
            "model": _("The model to ship"),
            "wins": _("How often each setting won"),
            "columns": _("Columns"),
            "used": _("These columns are used: {columns}.", columns=", ".join(result.features)),
            "excluded": _("These columns are left out:"),
            "script": _("The same numbers in plain scikit-learn"),
        },
    )


def _build_summary_context(result: EvaluationResult) -> dict[str, Any]:
    rows = build_score_rows(result)
    values = [value for row in rows for value in (row.score, row.low, row.high, *row.fold_scores)]
    minimum, span = np.nanmin(values), np.nanmax(values) - np.nanmin(values)

    def normalize_score(score: float) -> float:
        return float((score - minimum) / (span or 1))

    return {
        "rows": [
            {
                "label": f"{row.label}: {result.format_score(row.score)}",
                "score": normalize_score(row.score),
                "low": normalize_score(row.low),
                "high": normalize_score(row.high),
                "fold_scores": [normalize_score(score) for score in row.fold_scores],
                "color": row.color,
            }
            for row in rows
        ],
        "headline": result.headline,
        "verdict": result.verdict,
        "split_reason": result.why,
        "notes": result.notes,
        "caption": _("The band is the 95% interval, and each stroke is one outer fold."),
    }
