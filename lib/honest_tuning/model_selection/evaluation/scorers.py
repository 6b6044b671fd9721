"""The scorer that an evaluation reports, and the folds on which it is undefined."""

import inspect
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.feature_selection import RFE
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from honest_tuning.data.dataset import Dataset
from honest_tuning.errors import AmbiguousInputError, InputError
from honest_tuning.model_selection.estimators import find_search, get_final_step, iter_components
from honest_tuning.model_selection.predictors import (
    SCORE_METHODS,
    CandidatePredictor,
    PrecomputedPredictor,
    uses_only_predictions,
)

_NEED_POSITIVE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
_MULTICLASS_FORMS = {"roc_auc": "roc_auc_ovr"} | {
    name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")
}
_STANDARD_SCORE_METHODS = [
    inspect.getattr_static(owner, "score")
    for owner in (
        *(ClassifierMixin, RegressorMixin, KNeighborsClassifier, DummyClassifier, DummyRegressor),
        *(Pipeline, RFE),  # These delegate to a component.
    )
]
"""The `score` methods that are known to compute accuracy or R²."""


@dataclass(frozen=True)
class Scorer:
    name: str
    scoring: Any
    """A value for scikit-learn's `scoring` parameter: a name or a callable, never `None`."""


def get_default_scoring(dataset: Dataset) -> str:
    return "accuracy" if dataset.class_names else "r2"


def get_tuning_scoring(estimator: Any) -> Any:
    """Return the scoring by which `estimator` tunes itself, or `None` for its `score` method.

    Raises `AmbiguousInputError` if it has several metrics and `refit` does not name one of them.
    """
    step = get_final_step(estimator)[1]
    # Without `cv`, a `scoring` parameter is for early stopping.
    scoring = getattr(step, "scoring", None) if hasattr(step, "cv") else None
    refit: Any = getattr(step, "refit", True)
    if isinstance(scoring, list | tuple | set | dict):
        if isinstance(refit, str) and refit in scoring:
            return scoring[refit] if isinstance(scoring, dict) else refit
    elif isinstance(scoring, str):
        is_placeholder = scoring not in metrics.get_scorer_names() and not find_search(step)
        return None if is_placeholder else scoring
    elif scoring is None or not isinstance(refit, str):
        return scoring
    raise AmbiguousInputError(
        "The search has several metrics, and refit={refit} does not name the one to report.",
        refit=getattr(refit, "__name__", repr(refit)),
    ).ask_for("scoring")


def is_tuned_for(estimator: Any, scorer: Scorer, dataset: Dataset) -> bool:
    """Return whether the `best_score_` of the search in `estimator` is a value of `scorer`."""
    try:
        scoring = get_tuning_scoring(estimator)
    except AmbiguousInputError:
        return False
    search = find_search(estimator)
    if scoring is None and all(
        inspect.getattr_static(component.value, "score") in _STANDARD_SCORE_METHODS
        for component in iter_components(search)
        if component.value is not search and hasattr(component.value, "predict")
    ):
        scoring = get_default_scoring(dataset)
    return _get_identity(scoring) == _get_identity(scorer.scoring)


def _get_identity(scoring: Any) -> str:
    """Return a key that is equal for a scorer's name, its object and copies of that."""
    is_known = isinstance(scoring, str) and scoring in metrics.get_scorer_names()
    scorer = metrics.get_scorer(scoring) if is_known else scoring
    attributes = getattr(scorer, "__dict__", {}).values()
    # A scorer's `repr` has only the name of its function, which need not be unique.
    return repr((scorer, [id(value) for value in attributes if inspect.isfunction(value)]))


def resolve_user_scorer(scoring: Any, estimators: Sequence[Any], dataset: Dataset) -> Scorer:
    """Return `scoring`, else the estimators' own scoring, else accuracy or R²."""
    if scoring is None:
        own = {_get_identity(own): own for own in map(get_tuning_scoring, estimators) if own}
        if len(own) > 1:
            raise AmbiguousInputError("The searches are tuned for different metrics.").ask_for(
                "scoring"
            )
        scoring = next(iter(own.values()), get_default_scoring(dataset))
    return Scorer(_get_scorer_name(scoring), scoring)


def resolve_named_model_scorer(scoring: Any, dataset: Dataset, estimators: Sequence[Any]) -> Scorer:
    """Return the scorer for named models, where a name adapts to the classes of `dataset`."""
    n_classes = len(dataset.class_names)
    scoring = get_default_scoring(dataset) if scoring is None else scoring
    name = _get_scorer_name(scoring)
    if not isinstance(scoring, str):
        return Scorer(name, scoring)
    name = _MULTICLASS_FORMS.get(name, name) if n_classes > 2 else name
    if bool(re.search("r2|error|deviance|variance", name)) == bool(n_classes):
        raise InputError("“{metric}” is no metric for this kind of target.", metric=name)
    has_probabilities = all(hasattr(estimator, "predict_proba") for estimator in estimators)
    if name == "roc_auc_ovr" and n_classes > 2 and not has_probabilities:
        return Scorer(name, metrics.make_scorer(roc_auc_ovr, response_method=SCORE_METHODS))
    if not has_probabilities and re.search("log_loss|brier|roc_auc_ov", name):
        raise InputError(
            "{metric} needs probabilities, which “svm” does not give. Choose another metric, such "
            "as roc_auc, or another model.",
            metric=name,
        )
    if n_classes != 2 or name not in _NEED_POSITIVE_CLASS:
        return Scorer(name, name)
    dataset.check_positive_class()
    options = {"response_method": SCORE_METHODS} if name == "average_precision" else {}
    function = getattr(metrics, f"{name}_score")
    return Scorer(name, metrics.make_scorer(function, pos_label=dataset.positive_index, **options))


def roc_auc_ovr(y_true: Any, y_score: Any) -> float:
    """One-vs-rest ROC AUC, macro-averaged, for scores that need not be probabilities."""
    is_class = y_true[:, None] == np.unique(y_true)
    return float(roc_auc_score(is_class, y_score)) if is_class.shape == y_score.shape else np.nan


def _get_scorer_name(scoring: Any) -> str:
    """Raises `InputError` if `scoring` is neither a scorer nor the name of one."""
    if isinstance(scoring, str):
        if scoring not in metrics.get_scorer_names():
            raise InputError(
                "“{metric}” is not a scikit-learn scorer. Usual ones are accuracy, "
                "balanced_accuracy, f1, roc_auc, neg_log_loss, r2 and neg_mean_absolute_error.",
                metric=scoring,
            )
        return scoring
    if not callable(scoring):
        raise InputError(
            "scoring must be one scorer or its name; got {value}.", value=repr(scoring)[:100]
        )
    if match := re.match(r"make_scorer\((\w+)", repr(scoring)):
        return "neg_" * ("greater_is_better=False" in repr(scoring)) + match[1]
    return str(getattr(scoring, "__name__", "score")).replace("<lambda>", "score")


def make_label_predictor(y_pred: NDArray[Any], classes: Any) -> CandidatePredictor:
    """Return a predictor of `y_pred` that has no scores. `classes` is `None` for regression."""
    return PrecomputedPredictor({"predict": y_pred[np.newaxis]}, classes)


def accepts_labels(scoring: Any, y: NDArray[Any], classes: Any, *, with_scores: bool) -> bool:
    """Return whether `scoring` can score perfect predictions of `y`, with or without scores."""
    predictor = make_label_predictor(y, classes)
    if with_scores and classes is not None:
        predictor = _make_probe(y[np.newaxis], classes)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        predictor.score(y, scoring)
        return uses_only_predictions(scoring)
    return False


def compute_score(
    predictor: CandidatePredictor, y_true: NDArray[Any], scoring: Any, classes: Any, **params: Any
) -> float:
    """Return one candidate's score, or NaN if the metric is undefined on these samples.

    scikit-learn's metrics return 0 or raise in that case. `classes` are those of the whole data.
    """
    is_degenerate = len(np.unique(y_true)) < (2 if classes is None else len(classes))
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            (score,) = predictor.score(y_true, scoring, **params)
        except ValueError:
            if is_degenerate:
                return np.nan
            raise
        is_zero_division = score == 0 and any(
            issubclass(warning.category, UndefinedMetricWarning) for warning in caught
        )
        if is_zero_division or (is_degenerate and _ignores_predictions(scoring, y_true, classes)):
            return np.nan
    return float(score)


def _ignores_predictions(scoring: Any, y_true: NDArray[Any], classes: Any) -> bool:
    """Return whether good and bad predictions of `y_true` get the same score."""
    if classes is None:
        errors = np.outer([1, 2], 1 + np.arange(len(y_true)))
        probe: CandidatePredictor = PrecomputedPredictor({"predict": y_true + errors})
    else:
        wrong = classes[(np.searchsorted(classes, y_true) + 1) % len(classes)]
        probe = _make_probe(np.array([y_true, wrong]), classes)
    with suppress(Exception):  # A scorer that needs a real estimator cannot be probed.
        good, bad = probe.score(y_true, scoring)
        return bool(good == bad)
    return False


def _make_probe(y_pred: NDArray[Any], classes: NDArray[Any]) -> CandidatePredictor:
    """Return a predictor that is confident of `y_pred`, of shape (n_candidates, n_samples)."""
    y_proba = 0.9 * (y_pred[..., np.newaxis] == classes) + 0.1 / len(classes)
    decision = y_proba[..., 1] - 0.5 if len(classes) == 2 else y_proba
    responses = {"predict": y_pred, "predict_proba": y_proba, "decision_function": decision}
    return PrecomputedPredictor(responses, classes)
