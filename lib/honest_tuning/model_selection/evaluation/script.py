"""A plain scikit-learn script that repeats an evaluation, and the input files that it reads."""

from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
lazy import cloudpickle

from honest_tuning.data.preparation.table import build_prepared_frame
from honest_tuning.data.script_inputs import PREPARED_FILE, describe_dataset
from honest_tuning.export.rendering import render_script
from honest_tuning.export.source import SourceWriter
from honest_tuning.model_selection.estimators import find_search, get_final_step
from honest_tuning.model_selection.evaluation.nested_cv import BASELINES, make_dummy_spec
from honest_tuning.model_selection.evaluation.result import SCRIPT_FILE, EvaluationResult
from honest_tuning.model_selection.evaluation.search import Search
from honest_tuning.model_selection.inner_splits import FitSpec, get_splitter_groups
from honest_tuning.model_selection.predictors import uses_only_predictions
from honest_tuning.results import format_params

INPUTS_FILE = "inputs.joblib"
_RESULT_CONFIG_DEFAULTS = {"transform_output": "default", "enable_metadata_routing": False}
"""The options of `sklearn.set_config` that can change a result."""


def generate_script_files(
    result: EvaluationResult, *, with_inputs: bool = True
) -> dict[str, bytes]:
    """Return the script, and with `with_inputs` the files that it reads, by file name."""
    writer = _ScriptWriter(result)
    with sklearn.config_context(**result.plan.first_search.sklearn_config):
        script = writer.write_script()
    files = {SCRIPT_FILE: script.encode()}
    if with_inputs and writer.stored_values:
        # Unlike `joblib.dump`, this also stores lambdas and classes that cannot be imported.
        files[INPUTS_FILE] = cloudpickle.dumps(writer.stored_values)
    if with_inputs and result.plan.prepared.dataset.source == PREPARED_FILE:
        frame = build_prepared_frame(result.plan.prepared.dataset)
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
        files[PREPARED_FILE] = frame.to_csv(index=False).encode()
    return files


class _ScriptWriter(SourceWriter):
    def __init__(self, result: EvaluationResult) -> None:
        super().__init__()
        self._result, self._plan = result, result.plan
        self._first_search = result.plan.first_search

    def write_script(self) -> str:
        result, plan, first_search = self._result, self._plan, self._first_search
        searches = list(plan.searches.values())
        fit_specs = [spec for search in searches for spec in (search.fit_spec, search.untuned)]
        config = {
            name: first_search.sklearn_config[name]
            for name, default in _RESULT_CONFIG_DEFAULTS.items()
            if first_search.sklearn_config[name] != default
        }
        is_undefined = np.isnan(result.fold_scores) & (not result.pooled)
        context = {
            **self._write_data(),
            "scoring": self.write_value("scoring", first_search.scorer.scoring),
            "searches": [
                self._write_search(index, search) for index, search in enumerate(searches)
            ],
            "dummy": self._write_fit_spec("dummy", make_dummy_spec(first_search)),
            "splitters": [self.write_trusted_value(splitter) for splitter in plan.splitters or ()],
            "splits": None if plan.splitters else self.store_value("splits", plan.splits),
            "inner_splitter": len(searches) > 1
            and self.write_trusted_value(first_search.selection_splitter),
            "score_params": first_search.score_params
            and self.store_value("score params", first_search.score_params),
        }
        return render_script(
            "evaluation",
            **context,
            **self.describe_requirements(),
            has_inputs=bool(self.stored_values),
            inputs_file=INPUTS_FILE,
            config=config and format_params(config),
            is_routing=first_search.sklearn_config["enable_metadata_routing"],
            routes_groups=any(spec and spec.routes_groups for spec in fit_specs),
            seed=first_search.seed,
            seeds=plan.seeds and " ".join(format_params(plan.seeds).splitlines()),
            groups={"grouped": "groups", "ordered": "times"}.get(plan.strategy.name),
            unwraps_search=uses_only_predictions(first_search.scorer.scoring)
            and not first_search.model_spec,
            model_names=[
                "search",
                *(key for key in BASELINES if result.baselines[key] is not None),
            ],
            undefined_splits=np.flatnonzero(is_undefined).tolist(),
            is_pooled=result.pooled,
            is_classification=first_search.classes is not None,
            bounds=result.interval.bounds,
            widening=result.interval.widening,
            effective_size=plan.effective_size,
            number_format=".1%" if result.is_proportion else "#.4g",
            has_best_score=result.claimed is not None,
        )

    def _write_data(self) -> dict[str, Any]:
        """Return the context that defines `X`, `y` and any `groups` or `times`."""
        search, prepared = self._first_search, self._plan.prepared
        if search.model_spec is not None:
            return {
                "dataset": describe_dataset(
                    prepared.dataset, build_prepared_frame(prepared.dataset)
                ),
                "stored_data": {},
                "class_labels": None if search.y is search.dataset.y else repr(prepared.classes),
            }
        groups_variable = "groups" if search.dataset.times is None else "times"
        groups = get_splitter_groups(search.dataset, self._plan.strategy)
        arrays = {"X": search.dataset.X, "y": search.y, groups_variable: groups}
        stored_data = {
            name: self.store_value(name, array)
            for name, array in arrays.items()
            if array is not None
        }
        return {"dataset": None, "stored_data": stored_data, "class_labels": None}

    def _write_search(self, index: int, search: Search) -> dict[str, Any]:
        key, X = f"search {index + 1}", search.dataset.X
        fields: dict[str, Any] = {
            "X": "X" if X is self._first_search.dataset.X else self.store_value(f"X for {key}", X),
            "tuned": self._write_fit_spec(key, search.fit_spec),
        }
        if search.untuned is not None:
            fields["untuned"] = self._write_fit_spec(f"untuned {key}", search.untuned)
        if len(self._plan.searches) > 1:
            fields["is_tuned_for_scorer"] = repr(search.is_tuned_for_scorer)
            fields["prefix"] = repr(get_final_step(search.fit_spec.estimator)[0])
        return fields

    def _write_fit_spec(self, key: str, spec: FitSpec) -> dict[str, str]:
        estimator = clone(spec.estimator)
        search = find_search(estimator)
        if isinstance(getattr(search, "param_grid", None), dict):  # An array's `repr` is rounded.
            search.param_grid = {
                name: values.tolist() if isinstance(values, np.ndarray) else values
                for name, values in search.param_grid.items()
            }
        fields = {"model": self.write_value(key, estimator)}
        if spec.inner_splitters:
            fields["cv"] = self.write_value(f"inner cv of {key}", spec.inner_splitters)
        if spec.fit_params:
            fields["params"] = self.store_value(f"params of {key}", spec.fit_params)
        if spec.routes_groups:
            fields["route_groups"] = "True"
        return fields
