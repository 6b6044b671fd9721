"""One search on one training set: by the engine where that is equivalent, else by its own `fit`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
    check_cv,
)

from honest_tuning.data.dataset import Dataset, Indices, take_rows
from honest_tuning.errors import InputError
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection.binary_metrics import (
    METRICS,
    BinaryPredictions,
    LabeledPredictions,
    Metric,
)
from honest_tuning.model_selection.engine import CandidateSet, fit_and_predict_one
from honest_tuning.model_selection.estimators import (
    clone_with_params,
    find_search,
    get_global_rng_position,
    preserve_global_rng,
    replace_final_step,
)
from honest_tuning.model_selection.evaluation.scorers import Scorer, get_tuning_scoring
from honest_tuning.model_selection.inner_splits import FitSpec
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.predictors import (
    SCORE_METHODS,
    CandidatePredictor,
    FittedPredictor,
    FoldData,
    Params,
    uses_only_predictions,
)
from honest_tuning.model_selection.shortcuts import SHORTCUTS
from honest_tuning.model_selection.split_strategies import CVSplits
from honest_tuning.results import format_params

_MAX_RETAINED_SCORES = 20_000_000
_SCREENING_TOLERANCE = 1e-9
"""Exceeds any rounding difference between a vectorised ranking metric and scikit-learn's."""


@dataclass(frozen=True)
class SearchOutcome:
    best_params: Params = field(default_factory=dict)
    best_score: float | None = None
    n_fits: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """By formatted candidate, the number of inner fits without a score."""
    model: Any = None
    """The fitted estimator, or `None` if the engine found the best candidate."""


@dataclass(frozen=True, eq=False)
class Search:
    """A search or a plain estimator, with the data that it is fitted and scored on."""

    fit_spec: FitSpec
    untuned: FitSpec | None
    """The estimator that the search tunes, or `None` if it is no search."""
    y: NDArray[Any]
    """The target as the estimator receives it."""
    scorer: Scorer
    is_tuned_for_scorer: bool
    seed: int
    sklearn_config: Params
    score_params: Params = field(default_factory=dict)
    selection_splitter: Any = None
    """Cross-validates the selected model in a comparison, unless `is_tuned_for_scorer`."""
    model_spec: ModelSpec | None = None
    """Set for a named model."""
    positive_label: Any = 1
    """The positive class of `binary_metric_name`."""
    binary_metric_name: str | None = None
    """The key in `METRICS` of the metric that the search tunes for, if it has one."""

    @property
    def dataset(self) -> Dataset:
        return self.fit_spec.dataset

    @cached_property
    def classes(self) -> Any:
        """The sorted labels, or `None` for regression."""
        return np.unique(self.y) if self.dataset.class_names else None

    def make_fold(
        self, train: Indices, test: Indices, fit_params: Params | None = None
    ) -> FoldData:
        X = self.dataset.X
        return FoldData(take_rows(X, train), self.y[train], take_rows(X, test), fit_params or {})

    def fit_and_predict(
        self, fit_spec: FitSpec, train: Indices, test: Indices, params: Params | None = None
    ) -> CandidatePredictor:
        """Fit the estimator of `fit_spec`, with `params` set, and return its predictor."""
        with fit_spec.bind(train) as (estimator, fit_params), preserve_global_rng(self.seed):
            return fit_and_predict_one(
                clone_with_params(estimator, params) if params else estimator,
                self.make_fold(train, test, fit_params),
                use_shortcuts=uses_only_predictions(self.scorer.scoring),
            )

    def fit_model(self, train: Indices) -> Any:
        """Return the estimator after its own `fit` on the samples at `train`."""
        with self.fit_spec.bind(train) as (estimator, fit_params), preserve_global_rng(self.seed):
            fold = self.make_fold(train, train[:0], fit_params)
            predictor = fit_and_predict_one(estimator, fold, use_shortcuts=False)
        assert isinstance(predictor, FittedPredictor)
        if splitters := self.fit_spec.inner_splitters:  # Explicit splits fit no other data.
            original = self.fit_spec.estimator.get_params()
            predictor.estimator.set_params(**{name: original[name] for name in splitters})
        return predictor.estimator

    def run(self, train: Indices) -> SearchOutcome:
        """Run the search on the samples at `train`."""
        if self.model_spec and len(train) * 4 // 5 < self.model_spec.min_training_samples:
            raise self.fit_spec.strategy.make_size_error(self.dataset, len(train) * 4 // 5)
        outcome = self._run_with_engine(train) or _read_outcome(self.fit_model(train))
        if outcome.best_score is not None and np.isnan(outcome.best_score):
            raise InputError(
                "No candidate of the search has a score in every inner fold, so none can be "
                "chosen. Its fits failed, or its metric is undefined on a fold that lacks a class. "
                "Choose another metric, or add rows or groups of the rarer class."
            )
        return outcome

    def predict_with_best(self, outcome: SearchOutcome, train: Indices, test: Indices) -> Any:
        """Return the predictor for `test` of the model that the search selected on `train`."""
        if (model := outcome.model) is None:
            assert self.untuned is not None
            return self.fit_and_predict(self.untuned, train, test, outcome.best_params)
        search = find_search(model)
        if uses_only_predictions(self.scorer.scoring) and hasattr(search, "best_estimator_"):
            # Not every library's search forwards the tags and methods that a scorer reads.
            model = replace_final_step(model, search.best_estimator_)
        return FittedPredictor(model, take_rows(self.dataset.X, test))

    def make_candidates(self, search: Any) -> tuple[CandidateSet, list[Params]]:
        """Return the candidates of a grid search or a randomised search, in its order."""
        if type(search) is GridSearchCV:
            candidate_params = list(ParameterGrid(search.param_grid))
        else:
            distributions, seed = search.param_distributions, search.random_state
            candidate_params = list(
                ParameterSampler(distributions, search.n_iter, random_state=seed)
            )
        can_share = uses_only_predictions(get_tuning_scoring(search))
        shortcuts = SHORTCUTS if can_share else ()
        candidates = CandidateSet(
            search.estimator, candidate_params, shortcuts, share_steps=can_share
        )
        return candidates, candidate_params

    def score_candidates(self, train: Indices, test: Indices) -> None:
        """Fit and score all candidates on one split, to measure the time that this takes."""
        candidates, _ = self.make_candidates(self.fit_spec.estimator)
        _InnerScorer(self, candidates, self.scorer.scoring, [(train, test)]).score_split(0)

    def _run_with_engine(self, train: Indices) -> SearchOutcome | None:
        """Return `None` if the search's own `fit` is as fast, or might select differently."""
        search = self.fit_spec.estimator
        if type(search) not in (GridSearchCV, RandomizedSearchCV) or callable(search.refit):
            return None
        with self.fit_spec.bind(train) as (search, fit_params), preserve_global_rng(self.seed):
            rng_position = get_global_rng_position()
            try:
                candidates, candidate_params = self.make_candidates(search := clone(search))
                if fit_params or not (self.model_spec or candidates.has_shared_work):
                    return None
                cv = check_cv(search.cv, self.y[train], classifier=self.classes is not None)
                inner = list(cv.split(take_rows(self.dataset.X, train), self.y[train]))
            except ValueError, TypeError:  # The search's own `fit` reports this.
                return None
            splits = [(train[fitted], train[validation]) for fitted, validation in inner]
            scorer = _InnerScorer(self, candidates, get_tuning_scoring(search), splits)
            for column in range(len(splits)):
                scorer.score_split(column)
                # The result of unseeded steps depends on the order of the fits.
                if not self.model_spec and get_global_rng_position() != rng_position:
                    return None
        # A numeric or "raise" `error_score`, and a total failure, are left to the search itself.
        is_error_nan = isinstance(search.error_score, float) and np.isnan(search.error_score)
        if scorer.n_errors == scorer.scores.size or (scorer.n_errors and not is_error_nan):
            return None
        best_index, best_score = scorer.select_best()
        failures = _count_failures(candidate_params, np.isnan(scorer.scores).sum(axis=1))
        return SearchOutcome(candidate_params[best_index], best_score, scorer.scores.size, failures)


class _InnerScorer:
    """Computes the inner scores that `GridSearchCV` would select by, to the last digit.

    A scorer's input checks can cost more than a shortcut's fit, so the common binary metrics are
    vectorised. Ranking metrics then differ in rounding, and the leading candidates are rescored.
    """

    def __init__(
        self, search: Search, candidates: CandidateSet, scoring: Any, splits: CVSplits
    ) -> None:
        self._search, self._candidates = search, candidates
        self._scoring, self._splits = scoring, splits
        self.scores = np.full((len(candidates), len(splits)), np.nan)
        self.n_errors = 0
        n_scores = len(candidates) * sum(len(validation) for _, validation in splits)
        name = search.binary_metric_name if n_scores <= _MAX_RETAINED_SCORES else None
        self._metric: Metric | None = METRICS.get(name or "")
        self._labeled: list[LabeledPredictions] = []
        self._exact_scores: dict[tuple[int, bytes], float] = {}

    def score_split(self, column: int) -> None:
        (train, validation), search = self._splits[column], self._search
        fold, y_true = search.make_fold(train, validation), search.y[validation]

        def record_scores(indices: Indices, predictor: CandidatePredictor) -> None:
            self.scores[indices, column] = predictor.score(y_true, self._scoring)

        # Parameters that were valid in the first split need no further validation.
        with config_context(skip_parameter_validation=(column > 0 and not self.n_errors) or None):
            if self._metric is None:
                self.n_errors += len(self._candidates.fit_and_predict(fold, record_scores))
                return
            predictions = BinaryPredictions.allocate(len(self._candidates), len(validation))
            record = partial(self._record_predictions, predictions, self._metric)
            self.n_errors += len(self._candidates.fit_and_predict(fold, record))
        labeled = LabeledPredictions.from_labels(y_true == search.positive_label, predictions)
        self.scores[:, column] = self._metric(labeled)
        if self._metric.needs_scores:
            self._labeled.append(LabeledPredictions.from_labels(labeled.y_true, predictions))

    def _record_predictions(
        self,
        predictions: BinaryPredictions,
        metric: Metric,
        indices: Indices,
        predictor: CandidatePredictor,
    ) -> None:
        has_scores = any(map(predictor.has_method, SCORE_METHODS))
        if metric.needs_scores and not has_scores:
            raise AttributeError(f"{metric.key} needs decision_function or predict_proba.")
        predictions.record(self._search.positive_label, indices, predictor, metric.needs_scores)

    def select_best(self) -> tuple[int, float]:
        """Return the index and mean score of the first best candidate; NaN if there is none."""
        means = self.scores.mean(axis=1)
        if np.isnan(means).all():
            return 0, np.nan
        if self._labeled:
            for index in np.flatnonzero(means >= np.nanmax(means) - _SCREENING_TOLERANCE).tolist():
                means[index] = self._rescore_candidate(index).mean()
        best_index = int(np.nanargmax(means))
        return best_index, float(means[best_index])

    def _rescore_candidate(self, index: int) -> Floats:
        assert self._metric is not None
        function, scores = getattr(metrics, f"{self._metric.key}_score"), []
        for column, labeled in enumerate(self._labeled):
            y_score = labeled.predictions.y_score[index]
            if (key := (column, y_score.tobytes())) not in self._exact_scores:
                self._exact_scores[key] = function(labeled.y_true, y_score)
            scores.append(self._exact_scores[key])
        return np.array(scores)


def _read_outcome(model: Any) -> SearchOutcome:
    if (search := find_search(model)) is None:
        return SearchOutcome(model=model)
    results, trials = getattr(search, "cv_results_", {}), getattr(search, "trials_", ())
    is_missing: dict[str, Any] = {}  # By split. There is a column for each metric.
    for column in results:
        split, is_test_score, _metric = str(column).partition("_test_")
        if is_test_score and split.startswith("split"):
            is_nan = np.isnan(np.asarray(results[column], dtype=float))
            is_missing[split] = is_missing.get(split, False) | is_nan
    candidate_params = results["params"] if "params" in results else [t.params for t in trials]
    best_score = getattr(search, "best_score_", None)
    if is_missing and np.any(list(is_missing.values()), axis=0).all() and callable(search.refit):
        best_score = np.nan
    return SearchOutcome(
        getattr(search, "best_params_", {}),
        None if best_score is None else float(best_score),
        sum(map(len, is_missing.values())),
        _count_failures(candidate_params, sum(is_missing.values(), np.zeros(1, int))),
        model,
    )


def _count_failures(candidate_params: Sequence[Params], counts: Indices) -> Counter[str]:
    failures = Counter[str]()
    for index in np.flatnonzero(counts).tolist():
        failures[format_params(candidate_params[index])] += int(counts[index])
    return failures
