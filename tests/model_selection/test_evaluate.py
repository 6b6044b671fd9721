import json
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier

from honest_tuning import InputError, compare, evaluate, study
from honest_tuning.cli import main
from honest_tuning.model_selection.model_registry import MODEL_NAMES, get_model_spec
from tests.support.pages import AppDriver
from tests.support.patients import make_daily_table, make_visits_table, to_csv_bytes
from tests.support.scripts import capture_script_output

BINARY_DATA = datasets.make_classification(120, 6, flip_y=0.1, random_state=0)
MULTICLASS_DATA = datasets.load_iris(return_X_y=True)
REGRESSION_DATA = datasets.make_regression(80, 4, noise=30, random_state=0)
TREE, DEPTHS = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, 6]}
TREE_SEARCH = GridSearchCV(TREE, DEPTHS, cv=3)
NEIGHBORS_SEARCH = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=3)
ALPHAS = [0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000]
NEIGHBORS = {"n_neighbors": [1, 2, 3, 5, 7, 9, 11, 15, 19, 25], "weights": ["distance", "uniform"]}
NAMED_MODEL_GRIDS = {
    ("tree", 2): (
        TREE,
        {
            "max_depth": [1, 2, 3, 4, 5, 6, 7, 8, 10, 12],
            "min_samples_leaf": [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48],
        },
    ),
    ("knn", 2): (KNeighborsClassifier(), NEIGHBORS),
    ("knn", 0): (KNeighborsRegressor(), NEIGHBORS),
    ("logistic", 2): (LogisticRegression(max_iter=1000), {"alpha": ALPHAS, "l1_ratio": [0, 1]}),
    ("logistic", 3): (LogisticRegression(max_iter=1000), {"alpha": ALPHAS}),
    ("logistic", 0): (Ridge(), {"alpha": [0.01, 0.1, 1, 3, 10, 30, 100, 300, 1000]}),
    ("svm", 0): (
        TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
        {
            "regressor__C": [0.1, 0.3, 1, 3, 10, 30, 100],
            "regressor__gamma": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
        },
    ),
}
OUTER_CV = KFold(4, shuffle=True, random_state=1)


@pytest.mark.parametrize(
    ("search", "data", "scoring"),
    [
        (TREE_SEARCH, BINARY_DATA, None),
        (TREE_SEARCH, BINARY_DATA, make_scorer(fbeta_score, beta=2)),
        (RandomizedSearchCV(TREE, DEPTHS, n_iter=2, random_state=0), MULTICLASS_DATA, "f1_macro"),
        (HalvingGridSearchCV(TREE, DEPTHS, cv=3, random_state=0), BINARY_DATA, "roc_auc"),
        (GridSearchCV(Ridge(), {"alpha": [0.1, 30]}), REGRESSION_DATA, "neg_mean_absolute_error"),
        (make_pipeline(StandardScaler(), TREE_SEARCH), MULTICLASS_DATA, None),
        (TREE, (BINARY_DATA[0], np.array(["no", "yes"])[BINARY_DATA[1]]), None),
    ],
)
def test_fold_scores_and_model_equal_scikit_learn(search, data, scoring):
    digest = joblib.hash((search, data))
    result = evaluate(search, *data, cv=OUTER_CV, scoring=scoring)
    assert joblib.hash((search, data)) == digest
    assert result.fold_scores == list(cross_val_score(search, *data, cv=OUTER_CV, scoring=scoring))
    assert (result.model.predict(data[0]) == clone(search).fit(*data).predict(data[0])).all()
    out_of_fold = result.predictions.sort_values("row")["predicted"]
    assert list(out_of_fold) == list(cross_val_predict(search, *data, cv=OUTER_CV))


def test_the_default_is_three_repeats_with_the_corrected_interval_and_both_baselines():
    result = evaluate(TREE_SEARCH, *BINARY_DATA)
    scores = cross_val_score(TREE_SEARCH, *BINARY_DATA, cv=result.splits)
    error = scores.std(ddof=1) * np.sqrt(1 / 15 + 1 / 4)
    assert (result.low, result.high) == pytest.approx(
        stats.t.interval(0.95, 14, scores.mean(), error)
    )
    assert result.claimed == clone(TREE_SEARCH).fit(*BINARY_DATA).best_score_
    for name, baseline in (("dummy", DummyClassifier()), ("default", TREE)):
        expected = cross_val_score(baseline, *BINARY_DATA, cv=result.splits).mean()
        assert result.baselines[name] == pytest.approx(expected)
    assert sum(result.wins.values()) == 15
    assert "It beats a dummy" in str(result)


def test_a_perfect_score_keeps_an_interval_within_the_range():
    y = np.arange(60) % 2
    result = evaluate(TREE, y[:, None] + np.linspace(0, 0.1, 60)[:, None], y)
    assert (result.score, result.high) == (1, 1)
    assert result.low == pytest.approx(stats.binomtest(60, 60).proportion_ci(method="wilson").low)


@pytest.mark.parametrize(
    ("model", "data", "n_classes"),
    [
        *((model, BINARY_DATA, 2) for model in ("tree", "knn", "logistic")),
        ("logistic", MULTICLASS_DATA, 3),
        *((model, REGRESSION_DATA, 0) for model in ("knn", "logistic", "svm")),
    ],
)
def test_a_named_model_equals_its_grid_search(model, data, n_classes):
    result = evaluate(model, *data, cv=KFold(2, shuffle=True, random_state=0))
    (X, y), (train, test) = data, result.splits[0]
    estimator, grid = NAMED_MODEL_GRIDS[model, n_classes]
    inner_cv = (StratifiedKFold if n_classes else KFold)(5, shuffle=True, random_state=1000)
    steps = [
        ("scale", "passthrough" if model == "tree" else StandardScaler()),
        ("model", estimator),
    ]
    grid = {f"model__{name}": values for name, values in grid.items()}
    expected = GridSearchCV(Pipeline(steps), grid, cv=inner_cv).fit(X[train], y[train])
    assert result.fold_scores[0] == expected.score(X[test], y[test])
    assert result.task == {0: "regression", 2: "binary", 3: "multiclass"}[n_classes]


@pytest.mark.parametrize("key", MODEL_NAMES)
def test_every_named_model_supports_every_task(key):
    for n_classes, (X, y) in {0: REGRESSION_DATA, 2: BINARY_DATA, 3: MULTICLASS_DATA}.items():
        model_spec = get_model_spec(key, n_classes)
        model = clone(model_spec.estimator).set_params(**model_spec.candidate_params[0]).fit(X, y)
        assert len(getattr(model, "classes_", ())) == n_classes


def test_compare_scores_the_selection_between_searches():
    searches = {"tree": TREE_SEARCH, "near": NEIGHBORS_SEARCH}
    result = compare(searches, *BINARY_DATA, cv=OUTER_CV)
    expected = []
    for train, test in OUTER_CV.split(BINARY_DATA[0]):
        fitted = [
            clone(search).fit(BINARY_DATA[0][train], BINARY_DATA[1][train])
            for search in searches.values()
        ]
        expected.append(
            max(fitted, key=lambda s: s.best_score_).score(
                BINARY_DATA[0][test], BINARY_DATA[1][test]
            )
        )
    assert result.fold_scores == expected
    best, other = result.ranking
    lead = np.subtract(best.fold_scores, other.fold_scores)
    limits = stats.t.interval(0.95, 3, lead.mean(), lead.std(ddof=1) * np.sqrt(1 / 4 + 1 / 3))
    assert (other.behind.low, other.behind.high) == pytest.approx(limits)
    assert other.indistinguishable == (limits[0] < 0)


@pytest.mark.parametrize(
    ("frame", "scheme"), [(make_visits_table(), "grouped"), (make_daily_table(), "ordered")]
)
def test_detected_structure_holds_in_outer_and_inner_folds(frame, scheme):
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]})
    for result in (evaluate(search, frame, "y"), evaluate("knn", frame, "y", repeats=1)):
        assert result.scheme == scheme
        assert result.low < 0.5 < result.high
        assert max(result.score, result.claimed) < 0.7 < 0.8 < result.shuffled
    lesson = study(frame, "y", model="knn", splits=2)
    assert lesson.nested.nested < 0.7 < 0.8 < lesson.nested.shuffled
    assert evaluate("knn", frame, "y", independent=True, repeats=1).score > 0.8


def test_an_outer_splitter_is_used_as_given():
    frame = make_visits_table()
    X, y = frame.filter(like="x"), frame["y"]
    by_group = evaluate(TREE, X, y, cv=GroupKFold(4), groups=frame["patient"])
    expected = cross_val_score(TREE, X, y, cv=GroupKFold(4), groups=frame["patient"])
    assert by_group.fold_scores == list(expected)
    assert evaluate(TREE, X, y, cv=TimeSeriesSplit(3)).scheme == "ordered"


def test_failed_fits_are_counted_and_named():
    result = evaluate(GridSearchCV(TREE, {"max_depth": [-1, 2]}, cv=3), *BINARY_DATA, cv=OUTER_CV)
    assert list(result.failed.values()) == [3 * 5]
    assert "max_depth" in next(iter(result.failed))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.r_[:12, 50:62], {}, "at least 30 rows"),
        (np.r_[:54], {}, "at least 10"),
        (np.r_[:100], {"groups": np.arange(100) % 4}, "at least 10"),
        (np.r_[:100], {"scoring": "nonsense"}, "not a scikit-learn scorer"),
    ],
)
def test_invalid_input_names_the_requirement(rows, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(TREE_SEARCH, MULTICLASS_DATA[0][rows], MULTICLASS_DATA[1][rows], **options)


@pytest.mark.parametrize(
    ("searches", "frame"),
    [
        ({"near": "knn"}, make_daily_table()),
        (
            {"tree": TREE_SEARCH, "plain": BaggingClassifier(n_estimators=2, random_state=0)},
            make_visits_table(),
        ),
        (
            {"ridge": "logistic"},
            pd.DataFrame(REGRESSION_DATA[0]).add_prefix("x").assign(y=REGRESSION_DATA[1]),
        ),
    ],
)
def test_the_script_prints_the_same_numbers(searches, frame, tmp_path):
    result = compare(searches, frame, "y", repeats=1)
    result.save(tmp_path)
    output = capture_script_output(tmp_path / "evaluate.py")
    for number in (result.score, result.low, result.high, result.baselines["dummy"]):
        assert result.format_score(number).replace("−", "-") in output


def test_the_command_writes_a_report_that_is_offline_and_escapes_column_names(tmp_path, capsys):
    frame = make_visits_table().rename(columns={"x0": "<script>alert(1)</script>"})
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    options = ["--model", "knn", "--repeats", "1", "--json", "--report", str(tmp_path / "r.html")]
    main(["evaluate", str(table), "--target", "y", *options])
    assert (
        json.loads(capsys.readouterr().out)["score"] == evaluate("knn", frame, "y", repeats=1).score
    )
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<svg" in html
    assert "<script" not in html
    assert "http" not in html


def test_a_named_model_takes_the_original_columns_and_predicts_labels():
    frame = pd.DataFrame(BINARY_DATA[0]).add_prefix("x").assign(ward=["a", "b", "c"] * 40)
    y = np.array(["well", "ill"])[BINARY_DATA[1]]
    model = evaluate("logistic", frame, y, repeats=1).model
    assert np.mean(model.predict(frame) == y) > 0.8


def test_the_page_equals_the_call_and_the_lesson_keeps_the_order_of_time():
    frame = make_daily_table()
    page = AppDriver("evaluate", evaluated="file", model="knn").upload_file(to_csv_bytes(frame))
    assert page.metrics["Report this"] == f"{evaluate('knn', frame, 'y').score:.1%}"
    lesson = AppDriver("honest", data="upload", model="knn").upload_file(to_csv_bytes(frame))
    expected = study(frame, "y", model="knn", splits=1).nested
    assert lesson.metrics["Nested CV"] == f"{expected.nested:.1%}"
    assert f"{expected.shuffled:.1%}" in lesson.text
    assert "take the score to report from" in lesson.text
    assert not re.search("number to report|and report", lesson.text)
    assert "report this" not in str(study(frame, "y", model="knn", splits=1)).lower()
