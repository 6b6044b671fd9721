"""Every size of an ensemble from one fit: its first members are the smaller ensemble."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from honest_tuning.model_selection.estimators import clone_with_params
from honest_tuning.model_selection.predictors import FittedPredictor, FoldData, Params, copy_data
from honest_tuning.model_selection.shortcuts.base import PredictorBatches, Shortcut, is_count


def _make_names(*prefixes: str) -> frozenset[str]:
    suffixes = ("Classifier", "Regressor")
    return frozenset(f"sklearn.ensemble.{start}{end}" for start in prefixes for end in suffixes)


class EnsembleSizeShortcut(Shortcut):
    """Forests and gradient boosting, over `n_estimators`."""

    estimator_names = _make_names("RandomForest", "ExtraTrees", "GradientBoosting")
    shared_params = ("n_estimators",)
    members_attribute = "estimators_"

    def covers_estimator(self, estimator: Any) -> bool:
        params = vars(estimator)
        needs_all_members = params.get("n_iter_no_change") or params.get("oob_score")
        return is_count(estimator.random_state, 0) and not needs_all_members

    def covers_params(self, params: Params, n_features: int) -> bool:
        return is_count(params[self.shared_params[0]])

    def predict(
        self, estimator: Any, candidate_params: Sequence[Params], fold: FoldData
    ) -> PredictorBatches:
        (size_param,) = self.shared_params
        sizes = [params[size_param] for params in candidate_params]
        largest = clone_with_params(estimator, {size_param: max(sizes)})
        largest.fit(copy_data(fold.X_train), copy_data(fold.y_train))
        for position, size in enumerate(sizes):
            truncated, members = copy(largest), getattr(largest, self.members_attribute)[:size]
            vars(truncated).update({size_param: size, self.members_attribute: members})
            yield [position], FittedPredictor(truncated, fold.X_test)

    def make_reference_candidates(self, estimator_type: type) -> tuple[Any, list[Params]]:
        return estimator_type(random_state=0), [{self.shared_params[0]: size} for size in (1, 2)]


class HistGradientBoostingShortcut(EnsembleSizeShortcut):
    """Histogram-based gradient boosting, over `max_iter`."""

    estimator_names = _make_names("HistGradientBoosting")
    shared_params = ("max_iter",)
    members_attribute = "_predictors"

    def covers_estimator(self, estimator: Any) -> bool:
        # A fit that stops early would stop at the same iteration with any higher `max_iter`.
        return is_count(estimator.random_state, 0)
