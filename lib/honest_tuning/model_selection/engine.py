"""The one operation that fits models: fit candidates on a training set and predict a test set.

The plain path clones the estimator and calls its `fit`. Pipeline steps that all candidates have in
common are fitted once, and a shortcut replaces the fits of the candidates that it covers.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR, NuSVR

from honest_tuning.data.dataset import Indices
from honest_tuning.model_selection.estimators import (
    clone_with_params,
    get_public_name,
    iter_components,
    preserve_global_rng,
)
from honest_tuning.model_selection.predictors import (
    CandidatePredictor,
    FittedPredictor,
    FoldData,
    Params,
    copy_data,
)
from honest_tuning.model_selection.shortcuts import SHORTCUTS
from honest_tuning.model_selection.shortcuts.base import Shortcut

type PredictionConsumer = Callable[[Indices, CandidatePredictor], None]
"""Receives the indices of some candidates and their predictor."""


@dataclass(frozen=True)
class _CandidateGroup:
    """Candidates that differ only in parameters that `shortcut` shares."""

    shortcut: Shortcut
    estimator: Any
    """Has the parameters of the first candidate."""
    indices: Indices


class CandidateSet:
    """An estimator with the hyperparameter candidates to fit, analysed once for many folds.

    `shortcuts` must be empty if a scorer needs more of a fitted estimator than its predictions.
    With `share_steps=False`, every candidate is fitted as a whole pipeline too.
    """

    def __init__(
        self,
        estimator: Any,
        candidate_params: Sequence[Params],
        shortcuts: Sequence[Shortcut] = SHORTCUTS,
        *,
        share_steps: bool = True,
    ) -> None:
        self._estimator, self._candidate_params = estimator, candidate_params
        self._shared_steps, self._model, self._model_params = (
            _split_pipeline(estimator, candidate_params)
            if share_steps
            else ([], estimator, candidate_params)
        )
        model_type: Any = type(self._model)
        self._shortcuts = [
            shortcut
            for shortcut in shortcuts
            if get_public_name(model_type) in shortcut.estimator_names
            and shortcut.is_exact(model_type)
        ]
        self._get_groups = cache(self._group_candidates)

    def __len__(self) -> int:
        return len(self._candidate_params)

    @property
    def has_shared_work(self) -> bool:
        """Whether the candidates can cost less together than in separate fits."""
        groups = self._get_groups(tuple(self._shortcuts), 1)
        is_shared = bool(self._shared_steps) or any(len(group.indices) > 1 for group in groups)
        return is_shared and len(self) > 1

    def fit_and_predict(
        self, fold: FoldData, consumer: PredictionConsumer, indices: Indices | None = None
    ) -> dict[int, Exception]:
        """Fit the candidates at `indices` (default: all) and pass their predictors to `consumer`.

        Returns the exception of each candidate that failed in `fit` or in `consumer`. A candidate
        that fails in a shortcut is fitted again on the plain path, which decides the outcome.
        """
        is_pending = np.zeros(len(self), dtype=bool)
        is_pending[slice(None) if indices is None else indices] = True
        estimator, candidate_params = self._estimator, self._candidate_params
        if not fold.fit_params:
            with suppress(Exception):
                fold = self._apply_shared_steps(fold)
                estimator, candidate_params = self._model, self._model_params
                for group in self._select_groups(fold):
                    with suppress(Exception):
                        for done, predictor in self._predict_group(group, fold, is_pending):
                            consumer(done, predictor)
                            is_pending[done] = False

        errors = {}
        for index in np.flatnonzero(is_pending).tolist():
            try:
                fitted = _fit_candidate(estimator, candidate_params[index], fold)
                consumer(np.array([index]), FittedPredictor(fitted, fold.X_test))
            except Exception as error:
                errors[index] = error
        return errors

    def _apply_shared_steps(self, fold: FoldData) -> FoldData:
        for step in map(clone, self._shared_steps):
            X_train = step.fit_transform(copy_data(fold.X_train), copy_data(fold.y_train))
            fold = replace(fold, X_train=X_train, X_test=step.transform(copy_data(fold.X_test)))
        return fold

    def _select_groups(self, fold: FoldData) -> list[_CandidateGroup]:
        shortcuts = tuple(shortcut for shortcut in self._shortcuts if shortcut.supports(fold))
        return self._get_groups(shortcuts, fold.X_train.shape[1]) if shortcuts else []

    def _group_candidates(
        self, shortcuts: Sequence[Shortcut], n_features: int
    ) -> list[_CandidateGroup]:
        """Assign each candidate to the first of `shortcuts` that covers it."""
        groups, remaining = [], dict(enumerate(self._model_params))
        for shortcut in shortcuts:
            indices_by_key: dict[object, list[int]] = {}
            for index, params in remaining.items():
                key = tuple(
                    (name, repr(value) if value is None or np.isscalar(value) else id(value))
                    for name, value in params.items()
                    if name not in shortcut.shared_params
                )
                indices_by_key.setdefault(key, []).append(index)
            for indices in indices_by_key.values():
                try:
                    estimator = clone_with_params(self._model, remaining[indices[0]])
                except ValueError:  # An unknown parameter, which the plain path reports.
                    continue
                if shortcut.covers_estimator(estimator) and (
                    covered := [
                        index
                        for index in indices
                        if shortcut.covers_params(vars(self._model) | remaining[index], n_features)
                    ]
                ):
                    groups.append(_CandidateGroup(shortcut, estimator, np.array(covered)))
                    for index in covered:
                        del remaining[index]
        return groups

    def _predict_group(
        self, group: _CandidateGroup, fold: FoldData, is_pending: Any
    ) -> Iterator[tuple[Indices, CandidatePredictor]]:
        if not len(indices := group.indices[is_pending[group.indices]]):
            return
        defaults = {name: getattr(self._model, name, None) for name in group.shortcut.shared_params}
        candidate_params = [defaults | self._model_params[index] for index in indices.tolist()]
        for positions, predictor in group.shortcut.predict(group.estimator, candidate_params, fold):
            yield indices[positions], predictor


def fit_and_predict_one(
    estimator: Any, fold: FoldData, *, use_shortcuts: bool
) -> CandidatePredictor:
    """Return the predictor of `estimator` on `fold`, or raise the exception of its fit.

    Without `use_shortcuts`, the result is a `FittedPredictor` of the whole estimator.
    """
    predictors = []
    candidates = CandidateSet(
        estimator, [{}], SHORTCUTS if use_shortcuts else (), share_steps=use_shortcuts
    )
    if errors := candidates.fit_and_predict(fold, lambda _, result: predictors.append(result)):
        raise errors[0]
    predictor: CandidatePredictor = predictors[0]
    return predictor


def _fit_candidate(estimator: Any, params: Params, fold: FoldData) -> Any:
    """The plain path."""
    fitted = clone_with_params(estimator, params)
    X, y = copy_data(fold.X_train), copy_data(fold.y_train)
    # LIBSVM's regressors draw a seed that they do not use, which would look like randomness.
    with preserve_global_rng() if type(fitted) in (SVR, NuSVR) else nullcontext():
        fitted.fit(X, y, **fold.fit_params)
    return fitted


def _split_pipeline(
    estimator: Any, candidate_params: Sequence[Params]
) -> tuple[list[Any], Any, Sequence[Params]]:
    """Return the leading steps that no candidate changes, the remainder, and its parameters."""
    if type(estimator) is not Pipeline:
        return [], estimator, candidate_params
    varied = {name.partition("__")[0] for name in set().union(*candidate_params)}
    if not varied <= estimator.named_steps.keys():
        return [], estimator, candidate_params
    shared_steps, steps = [], list(estimator.steps)
    while len(steps) > 1 and steps[0][0] not in varied:
        if (step := steps[0][1]) not in (None, "passthrough"):
            if not _is_deterministic(step):
                break
            shared_steps.append(step)
        del steps[0]
    (name, model), *later_steps = steps
    if later_steps or any(name in params for params in candidate_params):
        return shared_steps, Pipeline(steps), candidate_params
    start = len(f"{name}__")
    model_params = [{key[start:]: params[key] for key in params} for params in candidate_params]
    return shared_steps, model, model_params


def _is_deterministic(step: Any) -> bool:
    """Return whether `step` consists of seeded scikit-learn classes and library functions."""
    for component in iter_components(step):
        if not type(component.value).__module__.startswith("sklearn."):
            return False
        seed = getattr(component.value, "random_state", 0)
        if not isinstance(seed, Integral | str) and component.is_estimator:
            return False
        for function in filter(callable, component.params.values()):
            if not str(getattr(function, "__module__", "")).startswith(("sklearn.", "numpy")):
                return False
    return True
