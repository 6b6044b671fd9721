"""Stated or detected groups and time order hold in every split that is scored."""

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    RandomizedSearchCV,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

from honest_tuning import AmbiguousInputError, InputError, evaluate, study
from honest_tuning.model_selection.evaluation import plan
from honest_tuning.model_selection.model_spec import ModelSpec
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout
from honest_tuning.model_selection.time_splitters import ForwardSplit
from tests.support.patients import make_daily_table, make_visits_table
from tests.support.scripts import assert_script_matches
from tests.support.tables import make_dataset

VISITS, DAYS = make_visits_table(), make_daily_table()
X, Y, PATIENT = VISITS.filter(like="x"), VISITS["y"], VISITS["patient"]
SCORED_SPLITS = []


def make_search(cv=3):
    return GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=cv)


class SplitRecorder(ClassifierMixin, BaseEstimator):
    """Records the row numbers, in column 0, that it was fitted on and that it predicts."""

    def __init__(self, threshold=0):
        self.threshold = threshold

    def fit(self, X, y):
        self.classes_, self.train_ = np.array([0, 1]), np.asarray(X)[:, 0].astype(int)
        return self

    def predict_proba(self, X):
        SCORED_SPLITS.append((self.train_, np.asarray(X)[:, 0].astype(int)))
        return np.eye(2)[1 * (np.asarray(X)[:, 1] > self.threshold)]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@pytest.fixture
def without_shuffled_comparison(monkeypatch):
    """The comparison with shuffled rows leaks on purpose."""
    original = plan.NestedCVPlan
    monkeypatch.setattr(plan, "NestedCVPlan", lambda *fields: original(*fields[:-1], []))


SPLITTERS = [
    None,
    2,
    4,
    KFold(3),
    KFold(3, shuffle=True),
    StratifiedKFold(3, shuffle=True),
    ShuffleSplit(2),
    GroupKFold(3),
    StratifiedGroupKFold(3),
    GroupShuffleSplit(2),
    LeaveOneGroupOut(),
    TimeSeriesSplit(2),
    TimeSeriesSplit(2, gap=5),
]
WRAPPERS = [
    lambda cv: GridSearchCV(SplitRecorder(), {"threshold": [0, 1]}, cv=cv),
    lambda cv: RandomizedSearchCV(SplitRecorder(), {"threshold": [0, 1]}, n_iter=2, cv=cv),
    lambda cv: make_pipeline(FunctionTransformer(), WRAPPERS[0](cv)),
    lambda cv: GridSearchCV(
        make_pipeline(FunctionTransformer(), SplitRecorder()),
        {"splitrecorder__threshold": [0, 1]},
        cv=cv,
    ),
    lambda cv: VotingClassifier([("search", WRAPPERS[0](cv))]),
    lambda cv: GridSearchCV(WRAPPERS[0](cv), {"error_score": [np.nan]}, cv=2),
]


@pytest.mark.filterwarnings("ignore")
def test_no_scored_split_leaks(without_shuffled_comparison):
    n_evaluated = []

    @settings(max_examples=120)
    @given(
        st.sampled_from(SPLITTERS),
        st.sampled_from(SPLITTERS),
        st.sampled_from(WRAPPERS),
        st.sampled_from([("groups", 3), ("groups", 12), ("time", 30), ("time", 120)]),
        st.booleans(),
        st.integers(0, 100),
    )
    def check(outer_cv, inner_cv, wrap, structure, is_sorted, seed):
        (argument, n_values), rng = structure, np.random.default_rng(seed)
        values = np.arange(120) * n_values // 120
        values = values if is_sorted else rng.permutation(values)
        features, y = np.c_[np.arange(120), rng.normal(size=120)], rng.permutation(120) % 2
        SCORED_SPLITS.clear()
        try:
            evaluate(wrap(inner_cv), features, y, cv=outer_cv, repeats=1, **{argument: values})
        except InputError:
            assert not (n_values >= 12 and (outer_cv is None or isinstance(outer_cv, int)))
            return
        n_evaluated.append(len(SCORED_SPLITS))
        for train, test in SCORED_SPLITS:
            if argument == "groups":
                assert not set(values[train]) & set(values[test])
            else:
                assert values[train].max() < values[test].min()

    check()
    assert len(n_evaluated) > 30
    assert min(n_evaluated) > 4


def test_an_integer_cv_follows_stated_and_detected_structure():
    for result in (
        evaluate(make_search(), X, Y, groups=PATIENT, cv=5),
        evaluate(make_search(), VISITS, "y", cv=5),
        evaluate(make_search(), DAYS, "y", time="date", cv=5),
    ):
        assert len(result.fold_scores) == 5
        assert max(result.score, result.claimed) < 0.7 < 0.8 < result.shuffled
    independent = evaluate(make_search(), X, Y, cv=4)
    assert independent.fold_scores == list(cross_val_score(make_search(), X, Y, cv=4))


@pytest.mark.parametrize(
    ("frame", "stated"), [(VISITS, {"groups": "patient"}), (DAYS, {"time": "date"})]
)
def test_a_leaking_splitter_is_refused_or_questioned(frame, stated):
    cv = KFold(5, shuffle=True, random_state=0)
    for splits in (cv, cv.split(frame)):
        with pytest.raises(InputError, match="Split 1 of cv breaks") as refusal:
            evaluate(make_search(), frame, "y", cv=splits, **stated)
        assert type(refusal.value) is InputError
    with pytest.raises(AmbiguousInputError) as question:
        evaluate(make_search(), frame, "y", cv=cv)
    assert question.value.argument == "independent"
    numeric = frame.select_dtypes("number")
    assert evaluate(make_search(), numeric, "y", cv=cv, independent=True).score > 0.8


@pytest.mark.parametrize("inner_cv", [GroupKFold(3), StratifiedGroupKFold(3), LeaveOneGroupOut()])
@pytest.mark.parametrize("n_groups", [4, 5])
def test_own_group_splitters_equal_routed_cross_val_score(inner_cv, n_groups, tmp_path):
    hospital = np.array(list("edcba"))[PATIENT // 2 % n_groups]
    search, cv = make_search(inner_cv), LeaveOneGroupOut()
    with sklearn.config_context(enable_metadata_routing=True):
        expected = cross_val_score(search, X, Y, cv=cv, params={"groups": hospital})
        routed = evaluate(search, X, Y, cv=cv, params={"groups": hospital})
    result = evaluate(search, X, Y, cv=cv, groups=hospital)
    assert result.fold_scores == routed.fold_scores == list(expected)
    assert result.shuffled > 0.8
    assert result.model.best_score_ == result.claimed
    assert evaluate(search, X, Y, groups=hospital).fold_scores == list(expected)
    assert_script_matches(result, tmp_path)


@pytest.mark.parametrize("search", [make_search(), make_search(GroupKFold(3)), "knn"])
def test_three_groups_are_enough_for_an_own_splitter(search):
    result = evaluate(search, X, Y, groups=PATIENT % 3, cv=LeaveOneGroupOut())
    assert (result.scheme, len(result.fold_scores)) == ("grouped", 3)
    assert max(result.score, result.claimed) < 0.7


def test_a_custom_splitter_gets_the_original_group_labels():
    class NorthAndSouth:
        def split(self, X, y, groups):
            for name in ("north", "south"):
                yield np.flatnonzero(groups != name), np.flatnonzero(groups == name)

    site = np.array(["north", "south", "west"])[PATIENT % 3]
    result = evaluate(GaussianNB(), X, Y, groups=site, cv=NorthAndSouth())
    assert [set(site[test]) for _, test in result.splits] == [{"north"}, {"south"}]


def test_groups_that_never_repeat_and_missing_groups_are_refused():
    for call in (
        lambda **options: evaluate("knn", X, Y, **options),
        lambda **options: study(X, Y, **options),
    ):
        with pytest.raises(InputError, match="No value of “groups” repeats"):
            call(groups=np.arange(200))
    with pytest.raises(AmbiguousInputError, match="A splitter needs groups"):
        evaluate(make_search(GroupKFold(3)), X, Y)


@pytest.mark.parametrize("time", [None, "rows", np.arange(400) // 2])
def test_the_gap_of_a_time_series_split_holds_inside_and_outside(time, without_shuffled_comparison):
    rng = np.random.default_rng(0)
    features, y = np.c_[np.arange(400), rng.normal(size=400)], rng.integers(2, size=400)
    SCORED_SPLITS.clear()
    result = evaluate(WRAPPERS[0](TimeSeriesSplit(3, gap=40)), features, y, time=time)
    assert result.scheme == "ordered"
    assert {test.min() - train.max() - 1 for train, test in SCORED_SPLITS} == {40}


@pytest.mark.parametrize("gap", [0, 7])
def test_forward_splits_of_distinct_times_equal_time_series_split(gap):
    times = np.random.default_rng(0).permutation(103)
    expected = TimeSeriesSplit(4, test_size=103 // 8, gap=gap).split(times)
    for actual, reference in zip(
        ForwardSplit(4, gap).split(times, groups=times), expected, strict=True
    ):
        for indices, expected_times in zip(actual, reference, strict=True):
            assert_array_equal(np.sort(times[indices]), expected_times)


@pytest.mark.parametrize("structure", ["groups", "time"])
@pytest.mark.parametrize(
    "estimator",
    [
        StackingClassifier([("bayes", GaussianNB())]),
        CalibratedClassifierCV(GaussianNB(), ensemble=False),
        CalibratedClassifierCV(GaussianNB()),
        TunedThresholdClassifierCV(GaussianNB(), thresholds=5),
        TunedThresholdClassifierCV(GaussianNB(), thresholds=5, cv=0.3, refit=False),
        make_pipeline(RFECV(LogisticRegression(), step=4, cv=2), GaussianNB()),
        make_pipeline(TargetEncoder(), LogisticRegressionCV(cv=2)),
        GridSearchCV(CalibratedClassifierCV(GaussianNB(), cv=2), {"ensemble": [True]}, cv=2),
        GridSearchCV(
            make_pipeline(TargetEncoder(cv=2), GaussianNB()),
            {"gaussiannb__var_smoothing": [1e-9, 1]},
            cv=2,
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_every_cross_validating_component_follows_the_structure(estimator, structure, tmp_path):
    rng = np.random.default_rng(0)
    features, y = rng.integers(4, size=(240, 8)), np.arange(240) % 2
    result = evaluate(estimator, features, y, cv=2, **{structure: np.arange(240) // 4})
    notes = " ".join(map(str, result.notes))
    assert "inner splits were replaced" in notes
    assert "cannot pass" not in notes
    assert_script_matches(result, tmp_path)


def test_splits_that_routing_cannot_reach_are_named():
    stacking = StackingClassifier([("bayes", GaussianNB())], cv=2)
    search = GridSearchCV(stacking, {"passthrough": [False]}, cv=2)
    assert "the times to estimator__cv" in str(evaluate(search, X, Y, groups=PATIENT, cv=2))


def test_a_lesson_applies_the_groups_inside_an_estimator():
    data = make_dataset(np.c_[np.arange(200), X["x0"]], Y.to_numpy(), groups=PATIENT.to_numpy())
    model_spec = ModelSpec("user", "user", WRAPPERS[0](2), user_grid={})
    SCORED_SPLITS.clear()
    ExperimentConfig(data, model_spec).make_job(Holdout(0)).run()
    assert len(SCORED_SPLITS) == 6 * (2 * 2 + 2)
    assert not any(set(train // 5) & set(test // 5) for train, test in SCORED_SPLITS)
