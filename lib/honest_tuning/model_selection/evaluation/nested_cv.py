"""The job for one outer fold: run a search on the training set, and score it on the test set."""

import time
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning, UndefinedMetricWarning

from honest_tuning.data.dataset import Dataset, Indices, draw_stratified_sample
from honest_tuning.errors import InputError
from honest_tuning.model_selection.estimators import get_final_step
from honest_tuning.model_selection.evaluation.scorers import compute_score
from honest_tuning.model_selection.evaluation.search import Search, SearchOutcome
from honest_tuning.model_selection.inner_splits import (
    FitSpec,
    take_params,
)
from honest_tuning.model_selection.jobs import get_code_version
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.predictors import CandidatePredictor
from honest_tuning.model_selection.runtime_estimate import ModelJob
from honest_tuning.model_selection.split_strategies import N_SPLITS

BASELINES = ("dummy", "default")
_MAX_WARNING_LENGTH = 200


@dataclass(frozen=True, eq=False)
class OuterFoldResult:
    """The result on all samples has no test scores, and only it keeps `outcome.model`."""

    fingerprint: str
    seconds: float
    outcome: SearchOutcome = field(default_factory=SearchOutcome)
    selection_score: float = np.nan
    """The search's inner score in the reported metric, by which searches are compared."""
    scores: dict[str, float] = field(default_factory=dict)
    y_pred: dict[str, NDArray[Any]] = field(default_factory=dict)
    """These two are keyed by "search", and by each of `BASELINES` that could be fitted."""
    y_proba: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The search's probabilities, with a column for each class."""
    warning_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By category name and first line of the message."""

    @property
    def nbytes(self) -> int:
        arrays = [self.y_proba.to_numpy(), *self.y_pred.values()]
        return 1_000 + sum(array.nbytes for array in arrays)


@dataclass(frozen=True, eq=False)
class OuterFoldJob(ModelJob):
    search: Search
    train: Indices
    test: Indices
    is_compared: bool = False
    is_optional: bool = False
    """If set, a failure gives a result without scores instead of an exception."""

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the result for a named model. Other results are never cached."""
        search = self.search
        model = search.model_spec.fingerprint if search.model_spec else id(search)
        values = self.dataset.digest, search.fit_spec.strategy, search.scorer, search.seed, model
        text = f"{values} {len(self.train)} {get_code_version()}"
        return sha256(text.encode() + self.train.tobytes() + self.test.tobytes()).hexdigest()

    def run(self) -> OuterFoldResult:
        search = self.search
        if search.model_spec:  # The shortcuts' one-time checks must not count towards `seconds`.
            search.make_candidates(search.fit_spec.estimator)
        start_time, fields = time.process_time(), {}
        with (
            config_context(**search.sklearn_config),
            suppress(InputError) if self.is_optional else nullcontext(),
            _report_failure(len(self.train)),
        ):
            fields = self._compute_fields()
        return OuterFoldResult(self.fingerprint, time.process_time() - start_time, **fields)

    def _compute_fields(self) -> dict[str, Any]:
        search = self.search
        search.fit_spec.strategy.verify_splits(self.dataset, [(self.train, self.test)])
        with warnings.catch_warnings(record=True, action="always") as caught:
            outcome = search.run(self.train)
            if len(self.test):
                best = search.predict_with_best(outcome, self.train, self.test)
        fields: dict[str, Any] = {"outcome": outcome, "warning_counts": _count_warnings(caught)}
        with warnings.catch_warnings(action="ignore"):
            if self.is_compared:
                fields["selection_score"] = self._compute_selection_score(outcome)
            if len(self.test):
                fields |= self._score_test_set(best) | {"outcome": replace(outcome, model=None)}
        return fields

    def _compute_selection_score(self, outcome: SearchOutcome) -> float:
        search, train = self.search, self.train
        if outcome.best_score is not None and search.is_tuned_for_scorer:
            return outcome.best_score
        # A plain estimator, or a search for another metric: cross-validate its selected model.
        fit_spec, params = search.fit_spec, {}
        if search.untuned and outcome.best_params:
            prefix, fit_spec = get_final_step(fit_spec.estimator)[0], search.untuned
            params = {prefix + name: value for name, value in outcome.best_params.items()}
        splits = fit_spec.strategy.apply_splitter(self.dataset, search.selection_splitter, train)
        scores = []
        for fitted, validation in splits:
            predictor = search.fit_and_predict(fit_spec, train[fitted], train[validation], params)
            scores.append(self._score_predictor(predictor, train[validation]))
        return float(np.nanmean(scores))

    def _score_predictor(self, predictor: CandidatePredictor, indices: Indices) -> float:
        search = self.search
        params = take_params(search.score_params, self.dataset, indices)
        y_true = search.y[indices]
        return compute_score(predictor, y_true, search.scorer.scoring, search.classes, **params)

    def _score_test_set(self, best: CandidatePredictor) -> dict[str, Any]:
        search = self.search
        scores, y_pred = (
            {"search": self._score_predictor(best, self.test)},
            {"search": best.predict()[0]},
        )
        fields: dict[str, Any] = {"scores": scores, "y_pred": y_pred}
        with suppress(Exception):  # The score does not depend on the probabilities.
            fields["y_proba"] = pd.DataFrame(best.predict("predict_proba")[0], columns=best.classes)
        for name, fit_spec in (("dummy", make_dummy_spec(search)), ("default", search.untuned)):
            if fit_spec is not None and not self.is_optional:
                with suppress(Exception):  # The default may be invalid without the search's values.
                    predictor = search.fit_and_predict(fit_spec, self.train, self.test)
                    scores[name] = self._score_predictor(predictor, self.test)
                    y_pred[name] = predictor.predict()[0]
        return fields

    @property
    def dataset(self) -> Dataset:
        return self.search.dataset

    @property
    def model_spec(self) -> ModelSpec:
        assert self.search.model_spec is not None
        return self.search.model_spec

    @property
    def cost_key(self) -> Hashable:
        return len(self.train)

    def get_training_sizes(self) -> list[int]:
        return [len(self.train) * (N_SPLITS - 1) // N_SPLITS] * N_SPLITS

    def make_timing_job(self, n_samples: int) -> OuterFoldJob:
        indices = self.train[draw_stratified_sample(self.dataset.y[self.train], n_samples)]
        return _TimingJob(self.search, indices[np.arange(len(indices)) % 4 > 0], indices[::4])


class _TimingJob(OuterFoldJob):
    """One fit of every candidate."""

    def get_training_sizes(self) -> list[int]:
        return [len(self.train)]

    def _compute_fields(self) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore"):
            self.search.score_candidates(self.train, self.test)
        return {}


def make_dummy_spec(search: Search) -> FitSpec:
    """Return the baseline that ignores the features, with the sample weights of `search`."""
    dummy = DummyRegressor() if search.classes is None else DummyClassifier()
    params = search.fit_spec.fit_params
    weights = [params[name] for name in params if name.endswith("sample_weight")]
    fit_params = {"sample_weight": weights[0]} if weights else {}
    return FitSpec(dummy, search.dataset, search.fit_spec.strategy, fit_params)


def _count_warnings(caught: list[warnings.WarningMessage]) -> Counter[tuple[str, str]]:
    """Omit the warnings about fits without a score, which the result counts by candidate."""
    return Counter(
        (warning.category.__name__, _get_first_line(warning.message)[:_MAX_WARNING_LENGTH])
        for warning in caught
        if not issubclass(warning.category, FitFailedWarning | UndefinedMetricWarning)
        and not str(warning.message).startswith(("One or more of the", "Scoring failed"))
    )


def _get_first_line(error: object) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def _report_failure(n_train: int) -> Iterator[None]:
    """Convert an estimator's exception to an `InputError` of one line."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        # If all its fits fail, a search raises with their tracebacks, which end with the cause.
        lines = str(error).strip().splitlines()
        causes = [line for line in lines if line.split(":")[0].endswith(("Error", "Exception"))]
        raise InputError(
            "The search could not be fitted and scored on {rows:n} rows: {why}",
            rows=n_train,
            why=causes[-1] if causes and "Traceback" in str(error) else _get_first_line(error),
        ) from error
