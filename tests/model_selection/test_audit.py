import numpy as np
import optuna
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    LeaveOneGroupOut,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from honest_tuning import InputError, audit
from honest_tuning.errors import current_interface
from honest_tuning.model_selection.audit.complexity import find_simplest

X, Y = make_classification(200, flip_y=0.2, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)
GRID = {"max_depth": [2, 4, None], "min_samples_leaf": [1, 5, 20]}


def compute_corrected_score(folds):
    left_out = range(folds.shape[1])
    return np.mean([folds[np.delete(folds, k, 1).mean(1).round(11).argmax(), k] for k in left_out])


def make_cv_results(folds):
    return {f"split{k}_test_score": scores for k, scores in enumerate(np.transpose(folds))}


def save_cv_results(search, tmp_path, **options):
    pd.DataFrame(search.cv_results_).to_csv(tmp_path / "search.csv", **options)
    return tmp_path / "search.csv"


@given(st.integers(0, 10_000), st.integers(1, 30), st.integers(2, 8))
def test_the_correction_and_the_t_test_equal_plain_loops(seed, settings, count):
    rng = np.random.default_rng(seed)
    folds = rng.normal(size=(settings, count)) + rng.normal(0, 2, (settings, 1))
    result = audit(make_cv_results(folds), lower_is_better=False)
    assert result.corrected == pytest.approx(compute_corrected_score(folds))
    best = folds[folds.mean(1).argmax()]
    t = [stats.ttest_rel(best, scores).statistic for scores in folds if (scores != best).any()]
    corrected_t = np.array(t) / np.sqrt(1 + count / (count - 1))
    assert result.indistinguishable == (2 * stats.t.sf(corrected_t, count - 1) >= 0.05).sum()
    assert result.expected_best[1] == pytest.approx(folds.mean())
    assert result.expected_best[settings] == pytest.approx(result.reported)


def test_on_pure_noise_the_corrected_score_is_unbiased_and_the_reported_one_is_not():
    noise = np.random.default_rng(0).normal(size=(150, 40, 5))
    audits = [audit(make_cv_results(folds), lower_is_better=False) for folds in noise]
    assert stats.ttest_1samp([result.corrected for result in audits], 0).pvalue > 0.001
    assert stats.ttest_1samp([result.reported for result in audits], 0).statistic > 10


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "index": False}])
def test_a_file_gives_what_the_fitted_search_gives(tmp_path, options):
    search = GridSearchCV(TREE, GRID, return_train_score=True).fit(X, Y)
    from_object, from_file = audit(search), audit(save_cv_results(search, tmp_path, **options))
    assert (from_object.winner, from_object.reported) == (search.best_params_, search.best_score_)
    assert from_file.to_dict() | {"notes": 0} == from_object.to_dict() | {"notes": 0}


def test_none_survives_as_a_parameter_without_the_params_column(tmp_path):
    search = GridSearchCV(TREE, {"max_depth": [None, 3]}).fit(X, Y)
    path = save_cv_results(
        search, tmp_path, columns=[c for c in search.cv_results_ if c != "params"]
    )
    assert repr(audit(path).results.get_params([0, 1])) == "[{'max_depth': None}, {'max_depth': 3}]"


@pytest.mark.filterwarnings("ignore")
def test_failed_fits_are_left_out_and_counted(tmp_path):
    search = GridSearchCV(TREE, {"max_depth": [-1, 2, 4]}).fit(X, Y)
    result = audit(save_cv_results(search, tmp_path))
    assert (result.settings, result.failed, result.winner) == (3, 1, search.best_params_)


def test_metrics_match_by_exact_name_and_a_neg_one_is_a_loss(tmp_path):
    scoring = ["f1", "f1_macro", "neg_brier_score"]
    search = GridSearchCV(TREE, GRID, scoring=scoring, refit="f1_macro").fit(X, Y)
    path = save_cv_results(search, tmp_path)
    assert audit(search).reported == search.best_score_
    assert audit(path, "f1").reported == search.cv_results_["mean_test_f1"].max()
    loss = audit(path, "neg_brier_score")
    assert (loss.metric, loss.lower_is_better) == ("brier_score", True)
    assert loss.reported == -search.cv_results_["mean_test_neg_brier_score"].max()
    assert loss.inflation == pytest.approx(loss.corrected - loss.reported)
    for metric in (None, "f1_m"):
        with pytest.raises(InputError, match="“f1”, “f1_macro”, “neg_brier_score”"):
            audit(path, metric)


def test_a_single_neg_scorer_is_a_loss_too():
    search = GridSearchCV(TREE, GRID, scoring="neg_brier_score").fit(X, Y)
    assert audit(search).reported == -search.best_score_


def test_a_halving_search_counts_its_last_iteration_only(tmp_path):
    search = HalvingGridSearchCV(TREE, GRID, random_state=0).fit(X, Y)
    result = audit(save_cv_results(search, tmp_path))
    assert (result.settings, result.reported) == (search.n_candidates_[-1], search.best_score_)


def test_overlapping_folds_get_no_corrected_score():
    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    result = audit(GridSearchCV(TREE, GRID, cv=cv).fit(X, Y))
    assert result.to_dict()["corrected"] is None
    assert "overlap" in str(result)


def count_indistinguishable(search, ratio):
    count = search.n_splits_
    folds = np.array([search.cv_results_[f"split{k}_test_score"] for k in range(count)]).T
    behind = np.delete(folds[search.best_index_] - folds, search.best_index_, axis=0)
    with np.errstate(invalid="ignore"):
        t = behind.mean(1) / np.sqrt(behind.var(1, ddof=1) * (1 / count + ratio))
    return int((~(2 * stats.t.sf(t, count - 1) < 0.05)).sum())


REPEATED = RepeatedStratifiedKFold(n_splits=4, n_repeats=5, random_state=0)
SHUFFLED = ShuffleSplit(6, test_size=0.4, random_state=0)


@pytest.mark.parametrize(
    ("cv", "ratio", "overlaps"),
    [
        (REPEATED, 1 / 3, True),
        (list(REPEATED.split(X, Y)), 1 / 3, True),
        (SHUFFLED, 2 / 3, True),
        (SHUFFLED.split(X), 2 / 3, True),
        (list(KFold(4).split(X)), 1 / 3, False),
        (LeaveOneGroupOut(), 1 / 4, False),
        (TimeSeriesSplit(4), 0.4, False),
    ],
    ids=["repeated", "list", "shuffled", "generator", "plain list", "groups", "time"],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_the_ratio_and_the_overlap_come_from_the_splits(cv, ratio, overlaps):
    search = GridSearchCV(TREE, GRID, cv=cv).fit(X, Y, groups=np.arange(200) % 5)
    result = audit(search)
    assert result.test_train_ratio == pytest.approx(ratio)
    assert result.indistinguishable == count_indistinguishable(search, ratio)
    assert (result.corrected is None) == overlaps


def test_what_depends_on_unknown_splits_is_withheld_until_they_are_given(tmp_path):
    search = GridSearchCV(TREE, GRID, cv=REPEATED).fit(X, Y)
    unknown = audit(path := save_cv_results(search, tmp_path))
    assert (unknown.indistinguishable, unknown.corrected, unknown.simplest) == (None, None, None)
    remedies = {"python": "(folds)", "command": "(--folds)", "page": "(“How the rows were split”)"}
    for interface, expected in remedies.items():
        with current_interface.set(interface):
            assert expected in str(unknown)
    assert audit(path, folds=4).indistinguishable == count_indistinguishable(search, 1 / 3)
    assert audit(path, test_share=0.5).indistinguishable == count_indistinguishable(search, 1)
    with pytest.raises(InputError, match="no whole repeats of 3 folds"):
        audit(path, folds=3)
    by_rows = GridSearchCV(TREE, GRID, cv=ShuffleSplit(3, test_size=50)).fit(X, Y)
    assert audit(by_rows).indistinguishable is None


@given(st.integers(0, 10_000))
def test_the_order_of_rows_and_columns_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(make_cv_results(rng.integers(7, 10, (12, 4)) / 10)).assign(
        param_C=range(12)
    )
    shuffled = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    assert audit(shuffled.reset_index(drop=True)).to_dict() == audit(frame).to_dict()


LOSSES = np.array([[4.0, 4.4, 4.2], [2.0, 2.2, 2.4], [8.0, 9.0, 7.0]])


@pytest.mark.parametrize(
    ("metric", "sign", "more", "options"),
    [
        ("rmse", 1, {}, {}),
        ("mean_absolute_error", -1, {}, {}),
        ("score", 1, {"rank_test_score": [2, 1, 3]}, {}),
        ("score", 1, {}, {"lower_is_better": True}),
        ("score", -1, {}, {"lower_is_better": True}),
        ("neg_log_loss", -1, {}, {"lower_is_better": True}),
    ],
)
def test_a_loss_is_minimised(metric, sign, more, options):
    scores = {f"split{k}_test_{metric}": sign * losses for k, losses in enumerate(LOSSES.T)}
    result = audit(scores | more | {"param_a": [1, 2, 3]}, **options)
    assert (result.winner, result.lower_is_better) == ({"a": 2}, True)
    assert (result.reported, result.corrected) == pytest.approx((2.2, 2.2))


def test_an_unknown_direction_is_asked_for():
    with pytest.raises(InputError, match="whether a high or a low “score” is better"):
        audit(make_cv_results(LOSSES))
    assert audit(make_cv_results(LOSSES), lower_is_better=False).reported == 8


def test_a_searchs_own_winner_is_audited():
    search = GridSearchCV(TREE, GRID, refit=lambda scores: scores["rank_test_score"].argmax())
    result = audit(search.fit(X, Y))
    assert (result.winner, result.corrected) == (search.best_params_, None)
    assert result.reported == search.cv_results_["mean_test_score"].min()


def test_a_list_of_grids_keeps_each_settings_own_parameters(tmp_path):
    grids = [{}, {"m": [LogisticRegression()], "m__alpha": [2]}, {"m__max_depth": [None]}]
    search = GridSearchCV(Pipeline([("m", TREE)]), grids).fit(X, Y)
    for source in (search, save_cv_results(search, tmp_path)):
        settings = audit(source).results.get_params([0, 1, 2])
        assert [list(params) for params in settings] == [[], ["m", "m__alpha"], ["m__max_depth"]]


@pytest.mark.parametrize(
    "stored",
    [
        {f"user_attrs_split{k}_test_mse": losses for k, losses in enumerate(LOSSES.T)},
        {f"user_attrs_mse_fold_{k}": losses for k, losses in enumerate(LOSSES.T)},
        {"user_attrs_fold_losses": LOSSES.tolist()},
    ],
    ids=["OptunaSearchCV", "columns", "lists"],
)
def test_optunas_complete_trials_are_audited_and_the_others_counted(stored, tmp_path):
    trials = pd.DataFrame(
        {"number": range(3), "params_C": [1, 2, 3], **stored, "state": "COMPLETE"}
    )
    trials.loc[1, "state"] = "PRUNED"
    trials.loc[3, ["number", "params_C", "state"]] = 3, 4, "FAIL"
    trials.to_csv(tmp_path / "trials.csv")
    result = audit(tmp_path / "trials.csv")
    assert (result.settings, result.failed, result.pruned, result.winner) == (4, 1, 1, {"C": 1})
    assert result.reported == pytest.approx(4.2)


ACCURACIES = np.linspace(0.6, 0.9, 6)[[2, 0, 5, 3, 1, 4], None] + [-0.02, 0.0, 0.02]
"""Trial 2 is the best, and trial 1 the worst."""


def run_study(fold_scores, objective, *directions, name="fold_scores", metric_names=None):
    def score_trial(trial):
        scores = fold_scores[trial.suggest_int("index", trial.number, trial.number)]
        trial.set_user_attr(name, scores.tolist())
        return objective(scores)

    study = optuna.create_study(directions=directions)
    if metric_names:
        study.set_metric_names(metric_names)
    study.optimize(score_trial, n_trials=len(fold_scores))
    return study


OBJECTIVES = {
    "accuracy": (ACCURACIES, np.mean, "maximize", "fold_accuracy"),
    "1 - accuracy": (ACCURACIES, lambda s: 1 - s.mean(), "minimize", "fold_accuracy"),
    "100 - percent": (100 * ACCURACIES, lambda s: 100 - s.mean(), "minimize", "cv_accuracy"),
    "-log accuracy": (ACCURACIES, lambda s: -np.log(s).mean(), "minimize", "fold_accuracy"),
    "loss": (1 - ACCURACIES, np.mean, "minimize", "fold_losses"),
    "-loss": (1 - ACCURACIES, lambda s: -s.mean(), "maximize", "fold_losses"),
    "1 / loss": (1 - ACCURACIES, lambda s: 1 / s.mean(), "maximize", "fold_losses"),
    "-negated loss": (ACCURACIES - 1, lambda s: -s.mean(), "minimize", "neg_mse_folds"),
    "negated accuracy": (-ACCURACIES, np.mean, "minimize", "neg_accuracy_folds"),
}


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("case", OBJECTIVES.values(), ids=OBJECTIVES)
def test_winner_is_the_best_trial_for_any_objective(case, is_named):
    scores, objective, direction, name = case
    study = run_study(scores, objective, direction, name=name if is_named else "fold_scores")
    result = audit(study)
    assert result.winner == study.best_params == {"index": 2}
    assert abs(result.reported) == pytest.approx(abs(scores[2].mean()))
    assert result.corrected == pytest.approx(result.reported)


@pytest.mark.parametrize("case", OBJECTIVES.values(), ids=OBJECTIVES)
def test_exported_trials_give_the_best_trial_or_a_question(case, tmp_path):
    scores, objective, direction, name = case
    trials = run_study(scores, objective, direction, name=name).trials_dataframe()
    trials.to_csv(tmp_path / "trials.csv")
    assert audit(trials).winner == audit(tmp_path / "trials.csv").winner == {"index": 2}
    for unclear_name in ("fold_scores", "fold_one_minus_auc"):
        with pytest.raises(InputError, match="not for the study's objective"):
            audit(trials.rename(columns={f"user_attrs_{name}": f"user_attrs_{unclear_name}"}))


def test_stored_mean_does_not_imply_maximization():
    trials = pd.DataFrame(make_cv_results(1 - ACCURACIES)).add_prefix("user_attrs_")
    means = trials.mean(axis=1)
    trials = trials.assign(user_attrs_mean_test_score=means, value=-means, params_index=range(6))
    with pytest.raises(InputError, match="not for the study's objective"):
        audit(trials)
    result = audit(trials, lower_is_better=True)
    assert result.winner == {"index": 2}
    assert "objective falls as “score” rises" in str(result)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("metric_names", [None, ["size", "error"]])
def test_direction_follows_the_objective_that_matches_the_fold_scores(metric_names):
    study = run_study(
        ACCURACIES, lambda s: (7, 1 - s.mean()), "maximize", "minimize", metric_names=metric_names
    )
    assert audit(study).winner == {"index": 2}


def test_unrelated_objective_gives_no_direction():
    def objective(scores):
        return abs(scores.mean() - 0.77)

    with pytest.raises(InputError, match="not for the study's objective"):
        audit(run_study(ACCURACIES, objective, "minimize"))
    study = run_study(ACCURACIES, objective, "minimize", name="fold_accuracy")
    result = audit(study)
    assert result.winner == {"index": 2}
    assert f"selected trial {study.best_trial.number}, which does not have" in str(result)


def test_study_that_minimizes_an_accuracy_gets_a_note():
    study = run_study(ACCURACIES, np.mean, "minimize", name="fold_accuracy")
    result = audit(study)
    assert result.winner == study.best_params == {"index": 1}
    assert "check the search's direction" in str(result)


def test_tied_trials_resolve_to_the_best_trial():
    study = optuna.create_study(direction="maximize")
    for value in (9, 1):
        study.enqueue_trial({"C": value})
        trial = study.ask({"C": optuna.distributions.IntDistribution(1, 9)})
        trial.set_user_attr("fold_scores", [0.7, 0.9])
        study.tell(trial, 0.8)
    assert audit(study).winner == study.best_params == {"C": 9}


@pytest.mark.parametrize("source", ["csv", "columns", "series"])
def test_polars_cv_results_give_the_same_result_as_pandas(source, tmp_path):
    search = GridSearchCV(TREE, GRID).fit(X, Y)
    if source == "csv":
        frame = pl.read_csv(save_cv_results(search, tmp_path))
    else:
        columns = search.cv_results_.items()
        frame = pl.DataFrame({name: np.asarray(values).tolist() for name, values in columns})
    actual = audit(frame.to_dict() if source == "series" else frame)
    assert repr(actual.to_dict()) == repr(audit(pd.DataFrame(search.cv_results_)).to_dict())


def test_polars_list_column_holds_fold_scores():
    trials = pl.DataFrame(
        {"params_index": range(6), "user_attrs_fold_accuracy": ACCURACIES.tolist()}
    )
    result = audit(trials)
    assert (result.winner, result.reported) == ({"index": 2}, pytest.approx(0.9))


def test_the_simplest_choice_stays_within_one_standard_error():
    folds = np.array([[0.7, 0.9], [0.6, 0.82], [0.6, 0.78]])  # The winner has 0.8 ± 0.1.
    params = [{"tree__max_depth": depth} for depth in (None, 4, 1)]
    assert audit(make_cv_results(folds) | {"params": params}).simplest.setting == params[1]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([{"C": 1, "gamma": 1}, {"C": 1, "gamma": 0.1}], 1),
        ([{"max_depth": 3, "gamma": 1}, {"max_depth": 3, "gamma": 0.1}], 0),
        ([{"max_depth": -1}, {"max_depth": 9}], 1),
        ([{"alpha": 0.1}, {"alpha": 10}], 1),
        ([{"solver": "a"}, {"solver": "b"}], None),
        ([{"C": 1}, {"max_depth": 2}], None),
    ],
)
def test_simplicity_is_claimed_only_where_an_order_is_known(settings, expected):
    assert find_simplest(settings)[0] == expected


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"mean_test_score": [0.9]}, r"split0_test_score.*DataFrame\(search.cv_results_\).to_csv"),
        (make_cv_results([[np.nan, 1], [1, np.nan]]), "all their fits failed"),
        (make_cv_results([[np.nan, 1]]), "No setting has a score in “split0_test_score”"),
        ({"number": [0], "value": [0.9], "state": ["COMPLETE"]}, "trials have no fold scores"),
        (
            make_cv_results([["0.5", "high"]]),
            "“split1_test_score” should hold numbers, but row 0 has “high”",
        ),
        (GridSearchCV(TREE, GRID), "must be a fitted search"),
    ],
)
def test_what_cannot_be_audited_is_explained(search, message):
    with pytest.raises(InputError, match=message):
        audit(search)
