"""Parse `cv_results_` or Optuna's trials into one metric's fold scores and candidate params."""

import ast
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from honest_tuning.data.labels import format_values
from honest_tuning.data.names import FOLD_SCORE_PATTERN
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.formulas import Floats

MAX_CANDIDATES = 100_000
_CUSTOM_FOLD_COLUMN = re.compile(r"user_attrs_(.*?)_?(?:fold|split|cv)_?(\d+)_?(.*)", re.IGNORECASE)
_CUSTOM_LIST_COLUMN = re.compile(r"user_attrs_(.*(?:fold|cv|split|scores|losses).*)", re.IGNORECASE)
_OBJECTIVE_COLUMN = re.compile(r"values?(_.+)?")
_PARAM_COLUMN = re.compile(r"params?_(.+)", re.IGNORECASE)
_NUMPY_REPR = re.compile(r"(?:np\.\w+|array)\(([^()]*)\)")
_MAX_LITERAL_LENGTH = 5_000


def find_score_columns(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Return each metric's fold score columns: one column per fold, or one column of lists."""
    standard: defaultdict[str, dict[int, str]] = defaultdict(dict)
    custom: defaultdict[str, dict[int, str]] = defaultdict(dict)
    list_columns = {}
    for column in frame:
        if match := FOLD_SCORE_PATTERN.fullmatch(str(column)):
            standard[match[2]][int(match[1])] = column
        elif re.search("train|time", str(column)):
            continue
        elif match := _CUSTOM_FOLD_COLUMN.fullmatch(str(column)):
            custom[match[1] or match[3] or "score"][int(match[2])] = column
        elif (match := _CUSTOM_LIST_COLUMN.fullmatch(str(column))) and any(
            map(_parse_list, frame[column])
        ):
            list_columns[match[1]] = [column]
    score_columns = {
        metric: [columns[fold] for fold in sorted(columns)]
        for metric, columns in (standard or custom).items()
        if len(columns) > 1
    }
    if score_columns or list_columns:
        return score_columns or list_columns
    if {"number", "state"} <= set(frame):
        raise InputError(
            "These Optuna trials have no fold scores, which the audit needs. Save them in the "
            'objective with: trial.set_user_attr("fold_scores", list(scores))'
        )
    raise InputError(
        "The audit needs each setting's scores on at least two folds, in columns such as "
        "split0_test_score and split1_test_score. Export all of them with: "
        'pandas.DataFrame(search.cv_results_).to_csv("search.csv")'
    )


@dataclass(frozen=True, eq=False)
class CVResults:
    """One metric's scores for the candidates that have a finite score on every fold."""

    metric: str
    frame: pd.DataFrame
    """The source rows of those candidates, with their original index."""
    fold_scores: Floats
    """Shape (n_candidates, n_splits)."""
    mean_scores: Floats
    ranks: Floats | None
    """The search's `rank_test_<metric>`, if present."""
    n_failed: int
    n_pruned: int
    has_custom_objective: bool
    """Whether the scores come from a custom Optuna objective, which may have been minimized."""
    objective_values: Floats
    """Optuna's objective values, of shape (n_objectives, n_candidates); empty for other sources."""
    notes: tuple[Message, ...]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, metric: str | None) -> CVResults:
        metrics = find_score_columns(frame)
        if metric is None and len(metrics) == 1:
            (metric,) = metrics
        if metric is None or metric not in metrics:
            raise AmbiguousInputError(
                "Name one of the search's metrics exactly: {metrics}.",
                metrics=format_values(metrics),
            ).ask_for("metric", list(metrics))
        if len(frame) > MAX_CANDIDATES:
            raise InputError("The audit takes at most {limit:n} settings.", limit=MAX_CANDIDATES)

        columns = {str(column).lower().removeprefix("user_attrs_"): column for column in frame}
        notes, n_failed, n_pruned = [], 0, 0
        if {"iter", "n_resources"} <= columns.keys():
            iteration = _parse_numbers(frame[columns["iter"]])
            frame = frame[iteration == np.nanmax(iteration, initial=0)]
            notes.append(
                Message(
                    "This is a halving search, so only its last iteration is used. The luck of "
                    "surviving the earlier ones is not corrected."
                )
            )
        if is_optuna := str(metrics[metric][0]).startswith("user_attrs_"):
            states = frame.get("state", pd.Series("COMPLETE", frame.index)).astype(str).str.upper()
            frame = frame[states.str.endswith("COMPLETE")]
            n_failed = int(states.str.endswith("FAIL").sum())
            n_pruned = len(states) - len(frame) - n_failed
            notes.append(
                Message(
                    "Optuna chose each trial after seeing the earlier ones' scores on all folds. "
                    "That luck is not corrected."
                )
            )
        fold_scores = _parse_fold_scores(frame, metrics[metric])
        is_complete = _find_complete_rows(fold_scores, metrics[metric])
        frame, fold_scores = frame[is_complete], fold_scores[is_complete]

        def read_statistic(statistic: str) -> Floats | None:
            column = columns.get(f"{statistic}_test_{metric}".lower())
            values = None if column is None else _parse_numbers(frame[column])
            return values if values is not None and np.isfinite(values).all() else None

        # Old scikit-learn versions weighted the folds by size, so stored means take precedence.
        stored_means = read_statistic("mean")
        objectives = [
            pd.to_numeric(frame[column], errors="coerce").to_numpy(float, na_value=np.nan)
            for column in frame
            if is_optuna and _OBJECTIVE_COLUMN.fullmatch(str(column))
        ]
        # OptunaSearchCV stores the mean, and maximizes it.
        is_search_cv = stored_means is not None and all(
            np.allclose(values, stored_means) for values in objectives
        )
        return cls(
            metric=metric,
            frame=frame,
            fold_scores=fold_scores,
            mean_scores=fold_scores.mean(axis=1) if stored_means is None else stored_means,
            ranks=read_statistic("rank"),
            n_failed=n_failed + int((~is_complete).sum()),
            n_pruned=n_pruned,
            has_custom_objective=is_optuna and not is_search_cv,
            objective_values=np.reshape(objectives, (len(objectives), len(frame))),
            notes=tuple(notes),
        )

    def get_params(self, indices: NDArray[np.intp]) -> list[dict[str, Any]]:
        """Return the params of the candidates at `indices`.

        They come from the `params` column, or from the `param_<name>` columns if `params` is
        missing or is not a Python literal.
        """
        dict_column = next((name for name in self.frame if str(name).lower() == "params"), None)
        param_columns = {
            match[1]: name for name in self.frame if (match := _PARAM_COLUMN.fullmatch(str(name)))
        }
        columns = [*param_columns.values(), *([] if dict_column is None else [dict_column])]
        records = self.frame.iloc[indices][columns].to_dict("records") or [{}] * len(indices)

        def parse_record(record: dict[Any, Any]) -> dict[str, Any]:
            if (params := _parse_dict(text := record.get(dict_column))) is not None:
                return params
            params = {name: _parse_param(record[column]) for name, column in param_columns.items()}
            # An empty cell is either None or a parameter of another grid or trial.
            if isinstance(text, str):
                return {name: value for name, value in params.items() if f"'{name}':" in text}
            if any(str(column).startswith("params_") for column in param_columns.values()):
                return {name: value for name, value in params.items() if value is not None}
            return params

        return list(map(parse_record, records))


def make_grid_sort_key(params: dict[str, Any]) -> list[tuple[str, bool, float, str]]:
    """Return a key that sorts candidates as a `ParameterGrid` of ascending values does."""
    return [
        (name, False, float(value), "") if isinstance(value, Real) else (name, True, 0, repr(value))
        for name, value in sorted(params.items())
    ]


def _parse_fold_scores(frame: pd.DataFrame, columns: list[str]) -> Floats:
    if len(columns) == 1:
        frame = pd.DataFrame(map(_parse_list, frame[columns[0]]), frame.index, dtype=float)
        columns = list(frame)
    scores = [_parse_numbers(frame[column]) for column in columns]
    return np.column_stack(scores) if scores else np.empty((0, 0))


def _find_complete_rows(fold_scores: Floats, columns: list[str]) -> NDArray[np.bool_]:
    finite = np.isfinite(fold_scores)
    if (is_complete := finite.all(axis=1)).any():
        return np.asarray(is_complete)
    empty = [column for column, filled in zip(columns, finite.T, strict=False) if not filled.any()]
    if 0 < len(empty) < len(columns):
        raise InputError(
            "No setting has a score in {columns}, perhaps because that fold holds one class only. "
            "Search again with stratified folds, or delete the column to audit the other folds.",
            columns=format_values(empty),
        )
    raise InputError("No setting has a score on every fold: all their fits failed.")


def _parse_numbers(column: pd.Series) -> Floats:
    numbers = pd.to_numeric(column, errors="coerce")
    if (invalid := column[numbers.isna() & column.notna()]).size:
        raise InputError(
            "“{column}” should hold numbers, but row {row} has “{value}”.",
            column=column.name,
            row=invalid.index[0],
            value=str(invalid.iloc[0])[:60],
        )
    values: Floats = numbers.to_numpy(dtype=float, na_value=np.nan)
    return values


def _parse_literal(cell: object) -> object:
    if isinstance(cell, str) and len(cell) <= _MAX_LITERAL_LENGTH:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(_NUMPY_REPR.sub(r"\1", cell))
    return cell


def _parse_list(cell: object) -> list[float]:
    """Return the numbers in `cell`, or an empty list unless it holds at least two."""
    if isinstance(cell, str):  # NumPy prints no commas.
        cell = _NUMPY_REPR.sub(r"\1", cell).strip("[]()").replace(",", " ").split()
    with suppress(TypeError, ValueError):
        if (numbers := np.asarray(cell, dtype=float)).ndim == 1 and len(numbers) > 1:
            return list(numbers)
    return []


def _parse_dict(cell: object) -> dict[str, Any] | None:
    if not isinstance(params := _parse_literal(cell), dict):
        return None
    return {
        str(name): value.item() if isinstance(value, np.generic) else value
        for name, value in params.items()
    }


def _parse_param(cell: Any) -> Any:
    """Undo pandas' conversions: None becomes an empty cell, and the column's integers floats."""
    if pd.isna(cell) is True or (isinstance(cell, str) and cell == "None"):
        return None
    if isinstance(cell, str):
        with suppress(ValueError):
            cell = float(cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
