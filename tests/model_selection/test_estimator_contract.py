"""`evaluate` follows scikit-learn's contract for data, metrics, seeds and fit parameters."""

import inspect
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, metrics
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RandomizedSearchCV,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import honest_tuning
from honest_tuning import AmbiguousInputError, InputError, compare, evaluate, study
from tests.support.scripts import assert_script_matches

X, Y = datasets.make_classification(120, 6, flip_y=0.1, scale=[1, 9, 1, 30, 1, 1], random_state=0)
FRAME = pd.DataFrame(X).add_prefix("x")
CV = KFold(3, shuffle=True, random_state=1)
TREE = DecisionTreeClassifier(random_state=0)
TREE_SEARCH = GridSearchCV(TREE, {"max_depth": [1, 3]}, cv=3)
WEIGHTS = np.random.default_rng(0).exponential(size=120)


def search_neighbors(*steps, **options):
    pipeline = Pipeline(
        [*((f"step{n}", step) for n, step in enumerate(steps)), ("knn", KNeighborsClassifier())]
    )
    return GridSearchCV(pipeline, {"knn__n_neighbors": [1, 9]}, cv=3, **options)


def shift_in_place(features):
    features += 5
    return features


@pytest.mark.parametrize("features", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    "search",
    [
        search_neighbors(StandardScaler(copy=False)),
        search_neighbors(FunctionTransformer(shift_in_place)),
        make_pipeline(FunctionTransformer(shift_in_place), GaussianNB()),
        GridSearchCV(
            make_pipeline(SimpleImputer(), FunctionTransformer(shift_in_place), GaussianNB()),
            {"gaussiannb__var_smoothing": [1e-9, 1e-3]},
        ),
    ],
)
def test_a_step_that_works_in_place_gets_fresh_data(search, features):
    digest = joblib.hash(features)
    result = evaluate(search, features, Y, cv=CV)
    assert result.fold_scores == list(cross_val_score(search, features, Y, cv=CV))
    expected = cross_val_predict(search, features, Y, cv=CV, method="predict_proba")
    assert_array_equal(result.predictions.sort_values("row")["probability_1"], expected[:, 1])
    result.model.predict(features.copy())
    assert joblib.hash(features) == digest


def test_a_search_at_the_end_of_a_pipeline_names_its_metric(tmp_path):
    pipeline = make_pipeline(StandardScaler(), search_neighbors(scoring="roc_auc"))
    result = evaluate(pipeline, X, Y, cv=CV)
    assert result.metric == "roc_auc"
    assert result.fold_scores == list(cross_val_score(pipeline, X, Y, cv=CV, scoring="roc_auc"))
    assert result.claimed == clone(pipeline).fit(X, Y)[-1].best_score_
    assert_script_matches(result, tmp_path)


def test_an_estimators_own_score_method_is_not_called_r2():
    y = np.random.default_rng(0).poisson(np.exp(1 + X[:, 0] / 2))
    search = GridSearchCV(PoissonRegressor(), {"alpha": [0.1, 1]})
    result = evaluate(search, X[:, :1], y, cv=CV, independent=True)
    assert result.fold_scores == list(cross_val_score(search, X[:, :1], y, cv=CV, scoring="r2"))
    assert (result.metric, result.claimed) == ("r2", None)


def test_several_metrics_with_a_callable_refit_need_scoring():
    search = search_neighbors(scoring=["f1", "roc_auc"], refit=lambda results: 1)
    with pytest.raises(AmbiguousInputError) as question:
        evaluate(search, X, Y, cv=CV)
    assert question.value.argument == "scoring"
    expected = cross_val_score(search, X, Y, cv=CV, scoring="f1")
    assert evaluate(search, X, Y, cv=CV, scoring="f1").fold_scores == list(expected)


def test_a_scorer_with_the_name_of_a_built_in_metric_is_used_as_written():
    def f1(y_true, y_pred):
        return -np.mean(y_true == y_pred)

    result = evaluate("knn", X, Y, cv=CV, scoring=metrics.make_scorer(f1))
    assert result.claimed < 0
    assert result.shipped != evaluate("knn", X, Y, cv=CV, scoring="f1").shipped


@pytest.mark.parametrize(
    ("labels", "pos_label"), [([1, 2], 1), (["ill", "well"], "ill"), (["1", "2"], "1")]
)
def test_pos_label_refers_to_the_callers_labels(labels, pos_label, tmp_path):
    y, scoring = np.array(labels)[Y], metrics.make_scorer(metrics.recall_score, pos_label=pos_label)
    own = evaluate(TREE_SEARCH, X, y, cv=CV, scoring=scoring)
    assert own.fold_scores == list(cross_val_score(TREE_SEARCH, X, y, cv=CV, scoring=scoring))
    assert_script_matches(own, tmp_path / "own")
    named = evaluate("knn", X, y, cv=CV, scoring=scoring)
    expected = evaluate("knn", X, y, cv=CV, scoring="recall", positive=pos_label)
    assert named.fold_scores == expected.fold_scores
    pd.testing.assert_frame_equal(named.predictions, expected.predictions)


@pytest.mark.parametrize(
    "search",
    [
        RandomForestClassifier(5),
        VotingClassifier([("a", RandomForestClassifier(2)), ("b", RandomForestClassifier(2))]),
        RandomizedSearchCV(
            RandomForestClassifier(3),
            {"max_depth": range(1, 9)},
            n_iter=2,
            cv=KFold(2, shuffle=True),
        ),
        GridSearchCV(Pipeline([("model", TREE)]), {"model": [RandomForestClassifier(3)]}, cv=2),
        search_neighbors(FunctionTransformer(np.round), SelectKBest(mutual_info_classif, k=3)),
    ],
)
def test_the_seed_fixes_every_random_component(search, tmp_path):
    digest = joblib.hash(search)
    first, second = (evaluate(search, X, Y, cv=KFold(2, shuffle=True), seed=3) for _ in range(2))
    assert joblib.hash(search) == digest
    assert first.to_dict() == second.to_dict()
    assert_array_equal(first.model.predict(X), second.model.predict(X))
    assert first.seeds["cv__random_state"] == 3
    assert "cv__random_state=3" in first.script
    assert_script_matches(first, tmp_path)


def test_an_unseeded_estimator_equals_the_seeded_one_and_the_global_state_is_kept():
    np.random.seed(5)
    result = evaluate(RandomForestClassifier(5), X, Y, cv=CV, seed=7)
    assert np.random.random() == np.random.RandomState(5).random()
    expected = cross_val_score(RandomForestClassifier(5, random_state=7), X, Y, cv=CV)
    assert result.fold_scores == list(expected)
    assert result.seeds == {"random_state": 7}
    assert "seeded in the clone: random_state=7" in " ".join(map(str, result.notes))


def test_an_unused_random_draw_does_not_prevent_shared_steps():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVR()), {"svr__C": [1, 9]})
    result = evaluate(search, X, X[:, 0] + WEIGHTS, cv=CV)
    assert result.final_outcome.model is None
    assert result.fold_scores == list(cross_val_score(search, X, X[:, 0] + WEIGHTS, cv=CV))


def test_a_polars_frame_gives_the_result_of_a_pandas_frame():
    frame = FRAME.assign(patient_id=range(120), ward=list("abc") * 40, y=np.sort(Y))
    select = make_column_transformer((StandardScaler(), ["x0", "x1"]))
    for search in ("tree", search_neighbors(select)):
        expected = evaluate(search, frame, "y", cv=CV)
        for table in (pl.from_pandas(frame), pl.from_pandas(frame).lazy()):
            result = evaluate(search, table, "y", cv=CV)
            assert result.to_dict() == expected.to_dict()
        assert list(result.left_out) == ["patient_id"]
        columns = list(result.features)
        predicted = result.model.predict(pl.from_pandas(frame[columns]))
        assert_array_equal(predicted, expected.model.predict(frame[columns]))
    polars = pl.from_pandas(frame)
    result = study(polars.drop("y"), polars["y"], splits=1)
    assert result.to_dict() == study(frame, "y", splits=1).to_dict()


@pytest.mark.parametrize("scoring", ["f1", "recall", "precision", "matthews_corrcoef"])
def test_a_metric_that_is_undefined_on_a_fold_is_pooled(scoring, tmp_path):
    order = np.argsort(Y + 1.5 * np.random.default_rng(0).random(120))
    features, y = X[order], Y[order]
    for cv in (KFold(8), LeaveOneOut()):
        result = evaluate(GaussianNB(), features, y, cv=cv, scoring=scoring, independent=True)
        y_pred = cross_val_predict(GaussianNB(), features, y, cv=cv)
        function = getattr(metrics, scoring, None) or getattr(metrics, f"{scoring}_score")
        assert result.pooled
        assert np.isnan(result.fold_scores).any()
        assert result.low < result.score == pytest.approx(function(y, y_pred))
        assert_script_matches(result, tmp_path)


def test_leave_one_out_r2_is_pooled_and_a_ranking_metric_omits_folds(tmp_path):
    y = X[:40, 0] + WEIGHTS[:40]
    expected = metrics.r2_score(y, cross_val_predict(Ridge(), X[:40], y, cv=LeaveOneOut()))
    assert evaluate(Ridge(), X[:40], y, cv=LeaveOneOut()).score == pytest.approx(expected)
    cv = PredefinedSplit(np.where((Y == 0) & (np.arange(120) < 20), 3, np.arange(120) % 3))
    for scoring in ("roc_auc", "average_precision"):
        result = evaluate(GaussianNB(), X, Y, cv=cv, scoring=scoring)
        defined = cross_val_score(GaussianNB(), X, Y, cv=list(cv.split())[:3], scoring=scoring)
        assert result.score == pytest.approx(defined.mean())
        assert_script_matches(result, tmp_path)
        with pytest.raises(InputError, match="undefined on too many test folds"):
            evaluate(GaussianNB(), X, Y, cv=LeaveOneOut(), scoring=scoring)


def test_the_lesson_refuses_f1_on_a_fold_without_positives():
    groups = np.arange(120) // 6
    with pytest.raises(InputError, match="F1 is undefined"):
        study(X, 1 * (groups < 4), groups=groups, metric="f1", splits=1)


@pytest.mark.parametrize("search", ["knn", TREE_SEARCH])
@pytest.mark.parametrize("sample", [None, 70])
def test_rows_and_splits_index_the_callers_table(search, sample):
    y = np.where(np.arange(120) % 6 == 0, np.nan, Y)
    result = evaluate(search, FRAME, y, sample=sample, repeats=1)
    rows = result.predictions["row"]
    assert len(rows) == (sample or 100)
    assert_array_equal(result.predictions["actual"].astype(float), y[rows])
    assert_array_equal(np.concatenate([test for _, test in result.splits]), rows)
    assert (
        evaluate(search, FRAME, y, sample=sample, cv=result.splits).fold_scores
        == result.fold_scores
    )


def test_a_users_regressor_gets_numbers_that_were_stored_as_text():
    y = X[:, 0] + WEIGHTS
    text = pd.Series(y.round(3)).astype(str).mask(np.arange(120) == 5, "n.d.")
    expected = evaluate(KNeighborsRegressor(), np.delete(X, 5, 0), np.delete(y.round(3), 5), cv=CV)
    assert evaluate(KNeighborsRegressor(), X, text, cv=CV).fold_scores == expected.fold_scores


def test_a_model_without_probabilities_has_a_multiclass_auc(tmp_path):
    features, y = datasets.make_classification(60, 5, n_informative=3, n_classes=3, random_state=0)
    result = evaluate("svm", features, y, scoring="roc_auc", cv=2)
    train, test = result.splits[0]
    best = GridSearchCV(
        make_pipeline(StandardScaler(), SVC()),
        {
            "svc__C": [0.1, 0.3, 1, 3, 10, 30, 100],
            "svc__gamma": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
        },
        scoring=lambda model, X, y: np.mean(
            [metrics.roc_auc_score(y == k, model.decision_function(X)[:, k]) for k in range(3)]
        ),
        cv=StratifiedKFold(5, shuffle=True, random_state=1000),
    ).fit(features[train], y[train])
    assert result.fold_scores[0] == pytest.approx(best.score(features[test], y[test]))
    with pytest.raises(InputError, match="neg_log_loss needs probabilities"):
        evaluate("svm", features, y, scoring="neg_log_loss")
    assert "def roc_auc_ovr(y_true, y_score):" in result.script


@pytest.mark.parametrize("order", [1, -1])
def test_every_compared_search_keeps_its_columns(order, tmp_path):
    frame = pd.concat([pd.Series(np.argsort(np.argsort(Y, stable=True)), name="id"), FRAME], axis=1)
    by_position = search_neighbors(ColumnTransformer([("pick", "passthrough", [1, 2])]))
    searches = dict([("all", TREE_SEARCH), ("position", by_position)][::order])
    result = compare(searches, frame, Y, cv=CV)
    assert {search.name: search.fold_scores for search in result.ranking} == {
        "all": list(cross_val_score(TREE_SEARCH, FRAME, Y, cv=CV)),
        "position": list(cross_val_score(by_position, frame, Y, cv=CV)),
    }
    assert_script_matches(result, tmp_path)
    after_imputer = search_neighbors(
        SimpleImputer(), ColumnTransformer([("pick", "passthrough", [1])])
    )
    with pytest.raises(AmbiguousInputError, match="Your pipeline uses “id”"):
        evaluate(after_imputer, frame, Y, cv=CV)


@pytest.mark.parametrize("model", ["knn", "tree"])
def test_a_named_model_is_the_model_that_was_scored(model):
    rng = np.random.default_rng(0)
    frame = FRAME.iloc[:, :2].assign(
        sex=np.where(Y == 1, rng.choice(["Male", "male", "MALE "], 120), "female"),
        ward=pd.Categorical(rng.choice(["a", "b", None], 120)),
        dose=np.where(np.arange(120) % 9 == 0, "?", X[:, 2].round(2).astype(str)),
        count=pd.array(np.where(np.arange(120) % 7 == 0, None, rng.integers(5, size=120)), "Int64"),
        ratio=np.where(np.arange(120) == 3, np.inf, X[:, 4]),
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=120), "D"),
    )
    y = np.array(["well", "ill"])[Y]
    result = evaluate(model, frame, y, cv=CV, keep=["seen", "sex"], independent=True)
    fitted = pickle.loads(serialized := pickle.dumps(result.model))
    assert b"honest_tuning" not in serialized
    assert result.features == tuple(frame)
    assert_allclose(fitted[0].transform(frame).astype(float), result.plan.prepared.dataset.X)
    assert set(fitted.predict(frame.assign(sex="other", y=0))) <= {"well", "ill"}
    assert evaluate(model, X, Y, cv=CV).model.score(X, Y) > 0.7


@pytest.mark.parametrize("refit", [True, lambda results: 0])
@pytest.mark.parametrize("estimator", [TREE, GaussianNB()])
def test_a_search_without_any_inner_score_is_refused(estimator, refit):
    scoring = metrics.make_scorer(lambda y_true, y_pred: np.nan)
    grid = {"max_depth": [1, 2]} if estimator is TREE else {"var_smoothing": [1, 2]}
    search = GridSearchCV(estimator, grid, scoring=scoring, refit=refit)
    with pytest.raises(InputError, match="No candidate of the search has a score"):
        evaluate(search, X, Y, cv=CV, scoring="accuracy")


def test_a_frozen_step_is_refused_by_name():
    frozen = FrozenEstimator(SelectKBest(k=2).fit(X, Y))
    with pytest.raises(InputError, match="“estimator__step0” is a FrozenEstimator"):
        evaluate(search_neighbors(frozen), X, Y)
    with pytest.raises(InputError, match="FrozenEstimator"):
        study(X, Y, estimator=make_pipeline(frozen, TREE), param_grid={})


def test_the_script_keeps_set_output_and_the_global_configuration(tmp_path):
    by_name = make_column_transformer(("passthrough", ["x0", "x1"]))
    search = search_neighbors(StandardScaler().set_output(transform="pandas"), by_name)
    result = evaluate(search, FRAME, Y, cv=CV)
    assert_script_matches(result, tmp_path)
    with sklearn.config_context(transform_output="pandas"):
        configured = evaluate(search_neighbors(StandardScaler(), by_name), FRAME, Y, cv=CV)
    assert configured.fold_scores == result.fold_scores
    assert configured.model.best_score_ == result.claimed
    assert_script_matches(configured, tmp_path)


def test_a_convergence_warning_is_reported_once_with_its_count():
    search = GridSearchCV(LogisticRegression(max_iter=1), {"alpha": [0.1, 1]}, cv=2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = evaluate(search, X, Y, cv=CV)
    assert result.warnings == {"ConvergenceWarning": 4 * (2 * 2 + 1)}
    assert [(warning.category, warning.filename) for warning in caught] == [
        (ConvergenceWarning, __file__)
    ]
    assert str(result).count("ConvergenceWarning") == 1


@pytest.mark.parametrize("estimator", [TREE, TREE_SEARCH])
def test_fit_parameters_equal_cross_val_score(estimator, tmp_path):
    params = {"sample_weight": WEIGHTS}
    result = evaluate(estimator, X, Y, cv=CV, params=params)
    assert result.fold_scores == list(cross_val_score(estimator, X, Y, cv=CV, params=params))
    assert_array_equal(result.model.predict(X), clone(estimator).fit(X, Y, **params).predict(X))
    assert_script_matches(result, tmp_path)
    padded = {"sample_weight": [9, *WEIGHTS]}
    unlabeled = evaluate(estimator, np.r_[X[:1], X], [None, *Y], cv=CV, params=padded)
    assert unlabeled.fold_scores == result.fold_scores
    with pytest.raises(InputError, match="sample_weight must have one value for each of the 120"):
        evaluate(estimator, X, Y, params=padded)


def test_a_named_model_takes_sample_weights():
    y = X[:, 0] + WEIGHTS
    result = evaluate("logistic", X, y, cv=CV, params={"sample_weight": WEIGHTS})
    scaled = StandardScaler().fit_transform(X)
    expected = Ridge(**result.shipped).fit(scaled, y, sample_weight=WEIGHTS)
    assert_allclose(result.model.predict(X), expected.predict(scaled))


@pytest.mark.parametrize("has_scorer", [False, True])
def test_routed_metadata_equals_cross_val_score(has_scorer, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        tree = (
            clone(TREE)
            .set_fit_request(sample_weight="fit_weight")
            .set_score_request(sample_weight="score_weight")
        )
        scoring = metrics.get_scorer("f1").set_score_request(sample_weight="score_weight")
        options = {"cv": CV, "scoring": scoring if has_scorer else None}
        params = {"fit_weight": WEIGHTS, "score_weight": WEIGHTS[::-1]}
        for estimator in (
            tree,
            GridSearchCV(tree, {"max_depth": [1, 3]}, scoring=options["scoring"]),
        ):
            result = evaluate(estimator, X, Y, params=params, **options)
            expected = cross_val_score(estimator, X, Y, params=params, **options)
            assert result.fold_scores == list(expected)
            assert_script_matches(result, tmp_path)
        with pytest.raises(InputError, match="params cannot be routed"):
            evaluate(tree, X, Y, params={"unknown": WEIGHTS}, **options)


def test_progress_is_a_bar_or_a_callback(capsys):
    evaluate(TREE, X, Y, cv=CV, progress=True)
    output = capsys.readouterr()
    assert ("4/4" in output.err, output.out) == (True, "")
    calls = []
    evaluate(TREE, X, Y, cv=CV, progress=lambda *counts: calls.append(counts))
    assert calls == [(1, 4), (2, 4), (3, 4), (4, 4)]


@pytest.mark.parametrize("name", honest_tuning.__all__)
def test_every_public_name_has_a_numpydoc_docstring(name):
    value = getattr(honest_tuning, name)
    if not isinstance(value, type):
        for section in ("Parameters", "Returns", "Examples"):
            assert f"{section}\n{'-' * len(section)}" in value.__doc__
        for parameter in inspect.signature(value).parameters:
            assert parameter in value.__doc__
    else:
        assert "\n----" in value.__doc__ or issubclass(value, Exception)
