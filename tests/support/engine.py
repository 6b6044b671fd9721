"""Direct calls to the fitting engine."""

from functools import partial

from honest_tuning.model_selection.binary_metrics import BinaryPredictions
from honest_tuning.model_selection.engine import CandidateSet
from honest_tuning.model_selection.shortcuts import SHORTCUTS


def predict_all(estimator, candidate_params, fold, positive=1, shortcuts=SHORTCUTS):
    predictions = BinaryPredictions.allocate(len(candidate_params), len(fold.X_test))
    candidates = CandidateSet(estimator, candidate_params, shortcuts)
    assert not candidates.fit_and_predict(fold, partial(predictions.record, positive))
    return predictions
