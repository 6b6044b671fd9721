import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from honest_tuning import InputError, binary_report, study
from tests.support.patients import make_patients_table

FRAME = make_patients_table()
X = np.random.default_rng(0).normal(size=(80, 3))
Y = (X[:, 0] + np.random.default_rng(1).normal(size=80) > 0).astype(int)
NAIVE_BAYES_ARGUMENTS = {
    "estimator": GaussianNB(),
    "param_grid": {"var_smoothing": [1e-9, 1, 10]},
    "splits": 2,
}


def make_cv(seed):
    return StratifiedKFold(5, shuffle=True, random_state=seed)


def test_user_pipeline_scores_match_scikit_learn():
    preprocessor = make_column_transformer(
        (OneHotEncoder(), ["smoker"]), (StandardScaler(), ["age"])
    )
    pipeline = make_pipeline(preprocessor, LogisticRegression())
    param_grid = [{"logisticregression__alpha": [100, 1]}, {"logisticregression": [GaussianNB()]}]
    options = {"metric": "roc_auc", "splits": 1, "independent": True}
    result = study(FRAME, "outcome", estimator=pipeline, param_grid=param_grid, **options)

    def make_search(seed):
        return GridSearchCV(pipeline, param_grid, scoring="roc_auc", cv=make_cv(seed))

    y = FRAME["outcome"]
    X_train, X_test, y_train, y_test = train_test_split(
        FRAME, y, test_size=0.3, stratify=y, random_state=0
    )
    fitted_search = make_search(0).fit(X_train, y_train)
    assert result.splits.validation == pytest.approx(fitted_search.best_score_)
    assert result.splits.test == pytest.approx(fitted_search.score(X_test, y_test))
    assert result.nested.flat == pytest.approx(make_search(0).fit(FRAME, y).best_score_)
    nested_scores = cross_val_score(make_search(1), FRAME, y, scoring="roc_auc", cv=make_cv(0))
    assert result.nested.nested == pytest.approx(nested_scores.mean())


def test_failing_candidate_is_skipped_on_sparse_input():
    param_grid = {"alpha": [-1, 1]}
    with pytest.warns(FitFailedWarning, match="1 fits failed: The 'alpha' parameter"):
        result = study(
            sparse.coo_matrix(X), Y, estimator=LogisticRegression(), param_grid=param_grid, splits=2
        )
    assert result.nested.shipped == {"alpha": 1}


def test_user_data_is_not_cached_and_excluded_columns_are_reported(empty_home):
    result = study(FRAME, "Outcome", model="knn", groups="PatientId", splits=2)
    assert result.data.features == ("age", "dose", "ward", "smoker")
    assert "left out billed: it restates the target" in repr(result)
    assert result.by_split["validation"].mean() == pytest.approx(result.splits.validation)
    assert not empty_home.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X, "y": np.arange(80) < 7}, r"too few rows \(7\). Each class needs at least 10"),
        ({"X": X[:40], "y": Y[:40], "model": "knn"}, "at least 50 rows"),
        ({"X": X, "y": Y[:9]}, "one value for each of the 80 rows"),
        ({"X": X, "y": Y, "groups": Y}, "at least 10 different values"),
        ({"X": X[:, 0], "y": Y}, "dense table"),
        ({"X": FRAME}, "Which column should be predicted"),
        ({"X": FRAME, "y": "result"}, "no column “result”"),
        ({"y": "outcome"}, "y applies only to your own data; got 'outcome' without X"),
        ({"model": "forest"}, "Choose from: tree, knn, logistic, svm"),
        ({"splits": 0}, "splits must be an integer from 1 to 1,000; got 0"),
        ({"estimator": GaussianNB()}, "passed together; got param_grid=None"),
        ({"estimator": GaussianNB(), "param_grid": {"C": [1]}}, "Invalid parameter"),
        ({"estimator": LinearRegression(), "param_grid": {}}, "not a classifier"),
        ({"X": FRAME, "y": "outcome", **NAIVE_BAYES_ARGUMENTS}, "No setting could be fitted"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        study(**arguments)


def test_public_api_does_not_import_streamlit():
    code = "from honest_tuning import *; import sys; assert 'streamlit' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def make_noise_with_leaky_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=80), "y": np.repeat([0, 1], 40)})
    return frame.assign(id=range(80), hint=frame["y"] + rng.normal(0, 0.3, 80))


def run_tree_study(frame, steps, **options):
    pipeline = Pipeline([*steps, ("tree", DecisionTreeClassifier(random_state=0))])
    param_grid = {"tree__max_depth": [1, 2]}
    return study(frame, "y", estimator=pipeline, param_grid=param_grid, splits=1, **options)


def make_selector_steps(columns, **options):
    return [("select", ColumnTransformer([("selected", "passthrough", columns)], **options))]


@pytest.fixture(scope="module")
def result_without_leaky_columns():
    return run_tree_study(make_noise_with_leaky_columns()[["a", "y"]], [])


@pytest.mark.parametrize(
    "steps",
    [
        [],
        make_selector_steps(["a"]),
        make_selector_steps([0]),
        make_selector_steps(["a"], remainder="passthrough"),
    ],
    ids=["all", "name", "index", "remainder"],
)
def test_user_estimator_receives_neither_id_nor_dropped_columns(
    steps, result_without_leaky_columns
):
    result = run_tree_study(make_noise_with_leaky_columns(), steps, drop=["hint"])
    assert (result.data.features, list(result.data.left_out)) == (("a",), ["id", "hint"])
    assert result.nested == result_without_leaky_columns.nested


def test_pipeline_that_selects_id_column_requires_keep():
    with pytest.raises(InputError, match="Your pipeline uses “id”, although it looks like an ID"):
        run_tree_study(make_noise_with_leaky_columns(), make_selector_steps(["a", "id"]))
    assert (
        run_tree_study(
            make_noise_with_leaky_columns(), make_selector_steps(["a", "id"]), keep=["id"]
        ).nested.nested
        > 0.95
    )


def test_imbalanced_group_sizes_are_reported_in_error():
    frame = make_noise_with_leaky_columns().sample(frac=1, random_state=0)
    groups = np.r_[np.repeat([0, 1], [42, 18]), 2 + np.arange(20) // 2]
    with pytest.raises(InputError, match="too uneven: the largest has 42 of the 80 rows"):
        study(frame, "y", groups=groups, model="knn")


def test_study_and_binary_report_raise_same_error_for_ambiguous_positive_class():
    frame = make_noise_with_leaky_columns().assign(y=np.repeat(["cat", "dog"], 40))
    for call in (
        lambda: study(frame, "y", metric="f1"),
        lambda: binary_report(frame["y"], frame["a"]),
    ):
        with pytest.raises(InputError, match="does not say which class is positive: “cat”, “dog”"):
            call()
