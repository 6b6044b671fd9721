"""An estimator with its hyperparameter grid, and the pipeline that prepares a table for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from honest_tuning.data.dataset import Dataset, Indices
from honest_tuning.i18n import Message
from honest_tuning.model_selection.predictors import Params
from honest_tuning.results import format_params

MODEL_PREFIX = "model__"
"""The prefix of the estimator's parameters in `ModelSpec.make_pipeline`."""
BUILTIN_CONFIG = {
    "assume_finite": True,
    "skip_parameter_validation": True,
    "enable_metadata_routing": False,
    "transform_output": "default",
}
"""scikit-learn's configuration for named models, whose data and grids are already validated."""


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    description: Message
    """Completes the sentence "`name` is …"."""
    values: tuple[Any, ...]
    """From the simplest model to the most complex."""

    @property
    def sorted_values(self) -> list[Any]:
        return sorted(self.values)


@dataclass(frozen=True, eq=False)
class ModelSpec:
    key: str
    name: Message
    estimator: Any
    hyperparameters: tuple[Hyperparameter, ...] = ()
    """Two for a model that the pages can draw. The first has priority in `complexity_ranks`."""
    needs_scaling: bool = True
    min_samples: int = 0
    min_training_samples: int = 0
    runtime_exponent: float = 1.0
    """The fit time is about proportional to `n_samples ** runtime_exponent`."""
    timing_samples: int = 600
    """The sample size at which a fit takes long enough to be timed."""
    seed_model: ModelSpec | None = None
    """The model of the seed experiment, if it is not `estimator` with its defaults."""
    user_grid: Any = None
    """The `param_grid` of a user's own estimator, which gets the data without preprocessing."""

    @property
    def is_builtin(self) -> bool:
        return self.user_grid is None

    @property
    def param_grid(self) -> Any:
        if self.is_builtin:
            return {param.name: param.sorted_values for param in self.hyperparameters}
        return self.user_grid

    @cached_property
    def candidate_params(self) -> list[Params]:
        """In the order of `GridSearchCV`."""
        return list(ParameterGrid(self.param_grid))

    @cached_property
    def default_params(self) -> Params:
        """scikit-learn's defaults of the hyperparameters."""
        params = self.estimator.get_params()
        return {param.name: params[param.name] for param in self.hyperparameters}

    @cached_property
    def complexity_ranks(self) -> Indices:
        """Each candidate's rank, where 0 is the simplest."""
        keys = [
            tuple(param.values.index(params[param.name]) for param in self.hyperparameters)
            for params in self.candidate_params
        ]
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))

    @cached_property
    def fingerprint(self) -> str:
        params = self.estimator.get_params()
        return repr((type(self.estimator), params, self.param_grid, self.needs_scaling))

    @cached_property
    def untuned(self) -> ModelSpec:
        """The model of the seed experiment, with a single candidate."""
        user_grid: Any = None if self.is_builtin else {}
        return self.seed_model or replace(self, hyperparameters=(), user_grid=user_grid)

    def format_candidate(self, index: int) -> str:
        return format_params(self.candidate_params[index])

    def make_preprocessor(self, dataset: Dataset) -> Any:
        """Return the imputation, one-hot encoding and scaling that `dataset` needs."""
        steps = [SimpleImputer(strategy="median", keep_empty_features=True)] * dataset.has_missing
        steps += [StandardScaler()] if self.needs_scaling else []
        numeric = make_pipeline(*steps) if len(steps) > 1 else next(iter(steps), "passthrough")
        if not dataset.categorical_indices:
            return numeric
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_column_transformer(
            (encoder, list(dataset.categorical_indices)), remainder=numeric
        )

    def make_pipeline(self, dataset: Dataset) -> Any:
        """Return the pipeline of a built-in model for `dataset`."""
        return Pipeline([("prepare", self.make_preprocessor(dataset)), ("model", self.estimator)])


def add_model_prefix(params: Params) -> Params:
    return {MODEL_PREFIX + name: value for name, value in params.items()}
