"""The calls, fields, options, link parameters and figures that README.md and docs/ show.

The tests import only public names. They require at least the documented names, so additions pass,
and they pin neither sentences nor internal class names.
"""

import inspect
import json
import os
import re
import subprocess
import sys
from functools import cache
from operator import attrgetter
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

from honest_tuning import InputError, audit, binary_report, compare, evaluate, remedies, study
from honest_tuning.cli import main
from honest_tuning.data.files import Limits, read_table
from tests.support.exports import SimulatedPredictions
from tests.support.pages import ROOT, AppDriver

X, Y = make_classification(80, 4, flip_y=0.2, random_state=0)
TABLE = pd.DataFrame(X).add_prefix("x").assign(outcome=Y)
SEARCH = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9]})
MODEL = SimulatedPredictions(seed=0)
PREDICTIONS = MODEL.frame.assign(other=SimulatedPredictions(seed=1).y_score)


# Calls and keywords

TABLE_KEYWORDS = "X y positive groups time independent keep drop sample"
EVALUATE_KEYWORDS = f"{TABLE_KEYWORDS} scoring task repeats seed cv"
KEYWORDS = {
    evaluate: f"search {EVALUATE_KEYWORDS}",
    compare: EVALUATE_KEYWORDS,
    study: f"{TABLE_KEYWORDS} model metric estimator param_grid splits ties cache",
    remedies: "signal rows repeats model",
    audit: "search metric folds test_share lower_is_better",
    binary_report: "y_true y_score data predicted weights positive score_for predicted_positive "
    "where pool threshold intervals bins",
    read_table: "name limits",
    Limits: "megabytes cells",
}


@pytest.mark.parametrize("function", KEYWORDS, ids=attrgetter("__name__"))
def test_call_accepts_documented_keywords(function):
    keywords = dict.fromkeys(KEYWORDS[function].split())
    assert inspect.signature(function).bind_partial(**keywords).arguments


def test_evaluate_applies_table_keywords():
    result = evaluate(
        search="knn",
        X=TABLE.assign(row=range(80), ward=np.arange(80) // 2),
        y="outcome",
        scoring="f1",
        task="classification",
        positive=0,
        groups="ward",
        keep=["row"],
        drop=["x0"],
        repeats=1,
        seed=1,
    )
    assert (result.metric, result.scheme, len(result.fold_scores)) == ("f1", "grouped", 5)
    assert set(result.features) == {"x1", "x2", "x3", "row"}


def test_evaluate_applies_split_keywords():
    estimator = KNeighborsClassifier()
    assert len(evaluate(estimator, X, Y, cv=KFold(4)).splits) == 4
    assert evaluate(estimator, X, Y, time=np.arange(80)).scheme == "ordered"
    sampled = evaluate(estimator, X, Y, independent=True, sample=60, repeats=1)
    assert (sampled.scheme, len(sampled.predictions)) == ("shuffled", 60)


def test_read_table_reads_paths_and_bytes_within_limits(tmp_path):
    content = b"a,b\n1,2\n3,4\n"
    (tmp_path / "table.csv").write_bytes(content)
    for table in (read_table(tmp_path / "table.csv"), read_table(content, name="table.csv")):
        assert table.frame.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
        assert list(table.notes) == []
    with pytest.raises(InputError):
        read_table(content, name="table.csv", limits=Limits(megabytes=1, cells=1))


# Result fields and JSON keys. A dot separates nested names.

EVALUATION_FIELDS = """score low high fold_scores claimed baselines gains verdict shipped wins fits
    failed scheme why shuffled methods ranking features"""
STUDY_FIELDS = """data.rows data.features data.positive data.left_out data.duplicates data.scheme
    data.why splits.count splits.validation splits.test splits.validation_higher splits.gap
    splits.gap_margin nested.flat nested.nested nested.shipped nested.shuffled seeds.mean
    seeds.best_of_20"""
REMEDIES_FIELDS = "default tuning_gain " + " ".join(
    f"{method}.{field}"
    for method in ("naive", "holdout", "nested", "bootstrap")
    for field in ("estimate", "truth", "bias", "bias_margin", "rmse", "fits")
)
AUDIT_FIELDS = """settings failed pruned winner reported corrected indistinguishable like_winner
    test_train_ratio simplest expected_best lower_is_better"""
REPORT_FIELDS = """rows left_out columns.label columns.score columns.predicted columns.weights
    positive negative score_for threshold tp fp tn fn accuracy precision recall f1 classes mcc brier
    log_loss reliability roc_auc pr_auc average_precision ks ks_threshold ks_grid ks_table intervals
    approximate notes"""


def find_missing_attributes(result, fields):
    missing = []
    for field in fields.split():
        try:
            attrgetter(field)(result)
        except AttributeError:
            missing.append(field)
    return missing


def find_missing_keys(document, fields):
    return set(fields.split()) - {*document, *pd.json_normalize(document, max_level=1)}


def test_evaluation_has_documented_fields(tmp_path):
    result = compare({"near": SEARCH, "plain": KNeighborsClassifier()}, X, Y, repeats=1)
    assert not find_missing_attributes(result, f"{EVALUATION_FIELDS} splits script")
    assert {"dummy", "default"} <= result.baselines.keys() & result.gains.keys()
    assert {"row", "split"} <= set(result.predictions)
    assert len(result.model.predict(X)) == len(X)
    assert not find_missing_attributes(result.ranking[1], "name score behind indistinguishable")
    result.to_html(tmp_path / "report.html")
    result.save(tmp_path / "saved")
    assert (tmp_path / "report.html").stat().st_size
    assert {".html", ".py"} <= {path.suffix for path in (tmp_path / "saved").iterdir()}


def test_audit_has_documented_fields():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5]}).fit(X, Y)
    result = audit(search)
    assert not find_missing_attributes(result, AUDIT_FIELDS)
    assert (result.winner, result.reported) == (search.best_params_, search.best_score_)


def test_binary_report_has_documented_fields():
    report = binary_report("label", "score", data=PREDICTIONS, intervals=True)
    assert not find_missing_attributes(report, REPORT_FIELDS)
    assert not find_missing_attributes(report.classes["1"], "precision recall f1 support")
    assert {"roc_auc", "accuracy", "precision", "recall"} <= report.intervals.keys()
    assert report.to_dict()["roc_auc"] == pytest.approx(roc_auc_score(MODEL.y, MODEL.y_score))
    assert isinstance(report.to_frame(), pd.DataFrame)
    several = binary_report("label", ["score", "other"], data=PREDICTIONS, predicted=False)
    assert (list(several.reports), len(several.paired)) == (["score", "other"], 1)


# Commands

TABLE_OPTIONS = "target positive group time independent keep drop sample model metric json"
OPTIONS = {
    "serve": "share port",
    "evaluate": f"{TABLE_OPTIONS} task repeats seed report save",
    "study": f"{TABLE_OPTIONS} splits ties no-cache",
    "remedies": "signal rows repeats model json",
    "audit": "metric folds test-share lower-is-better higher-is-better json",
    "metrics": "label score no-score predicted no-predicted weights positive score-for "
    "predicted-positive where pool threshold intervals json",
    "homework": "variants base-url out lang seed",
}


@pytest.mark.parametrize("command", OPTIONS)
def test_command_has_documented_options(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    assert set(OPTIONS[command].split()) <= set(re.findall(r"--([\w-]+)", usage))


@cache
def make_cv_results():
    """Return the results of a search with two metrics and six folds."""
    search = GridSearchCV(KNeighborsClassifier(), SEARCH.param_grid, cv=6, refit=False)
    return pd.DataFrame(search.set_params(scoring=["accuracy", "roc_auc"]).fit(X, Y).cv_results_)


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("evaluate table.csv --target outcome --model knn --repeats 1", EVALUATION_FIELDS),
        ("study", STUDY_FIELDS),
        ("remedies --repeats 2", REMEDIES_FIELDS),
        ("audit search.csv --metric roc_auc", AUDIT_FIELDS),
        ("metrics predictions.csv --intervals", REPORT_FIELDS),
        ("metrics predictions.csv --score score --score other", "reports.score paired"),
    ],
    ids=lambda text: text.split()[0],
)
def test_command_prints_documented_json_keys(command, fields, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = {"table": TABLE, "search": make_cv_results(), "predictions": PREDICTIONS}
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
    assert main([*command.split(), "--json"]) == 0
    assert not find_missing_keys(json.loads(capsys.readouterr().out), fields)


# Link parameters

UPLOADS = {
    "audit": lambda: make_cv_results().to_csv(index=False),
    "classifier": lambda: pd.concat(
        PREDICTIONS.assign(
            model=name,
            score=scores,
            prediction=(scores > 0.4).astype(int),
            flipped=1 - MODEL.y,
            vote=np.where(scores > 0.7, "up", "down"),
            mass=MODEL.credit_score,
        )
        for name, scores in (("a", MODEL.y_score), ("b", MODEL.y_score**2))
    ).to_csv(index=False),
}


def parse_link(link):
    url = urlsplit(link)
    return url.path.lstrip("/") or "search", dict(parse_qsl(url.query))


@cache
def open_link(link):
    """Return a session at `link`. A page that needs a file gets one from `UPLOADS`."""
    page, query = parse_link(link)
    session = AppDriver(page, **query)
    if page in UPLOADS and session.app.file_uploader:
        session.upload_file(UPLOADS[page]().encode())
    return session


def get_content(session):
    """Return the text and the charts' data, without the controls."""
    charts = session.app.get("vega_lite_chart")
    return session.text, [dataset.data.data for chart in charts for dataset in chart.proto.datasets]


CLASSIFIER_FILE = "/classifier?source=upload&label=label&score=score&predicted=prediction&"
LINK_PARAMETERS = {
    "/?": "lang=de lang=zh data=diabetes data=wine data=digits data=upload model=knn metric=f1 "
    "search=grid budget=25 split=5 draws=20 draw=2 peek=1",
    "/splits?": "splits=5 ties=first",
    "/luck?": "settings=100 validation_rows=200 spread=0 shared=40 quality=50 contest=2 "
    "chosen=fixed chosen=adaptive",
    "/luck?chosen=fixed&": "k=7 n=1000 x=72.5 baseline=60.5",
    "/seeds?": "seeds=1 duel=2",
    "/seeds?seeds=200&": "more=1",
    "/seeds?more=1&": "seeds=200",
    "/honest?": "way=once step=6 q1=true q2=true q3=true q4=true",
    "/honest?way=once&": "split=5",
    "/remedies?repeats=5&": "guess=45 guess=70",
    "/remedies?guess=50&": "repeats=5",
    "/remedies?guess=50&repeats=5&": "signal=1.5 rows=50",
    "/intervals?repeats=5&": "signal=3.0 rows=50 repeats=10",
    "/leaks?tables=5&": "scale=1 encode=1 select=1 oversample=1 days=1 visits=1 fresh=1 noise=2 "
    "leak=visits tables=10 " + " ".join(f"audit{number}=leaks" for number in range(1, 7)),
    "/evaluate?": "evaluated=file rounds=1",
    "/evaluate?rounds=1&": "model=knn rivals=1 scoring=f1",
    "/audit?": "audited=file tried=110",
    "/audit?audited=file&": "scorer=roc_auc folds=3.0 folds=0.2 better=low",
    "/audit?audited=file&better=low&": "better=high",
    "/classifier?": "source=example source=upload model=tree threshold=0.123 split=5 intervals=1 "
    "goal=ks",
    CLASSIFIER_FILE: "rows1=model=a",
    f"{CLASSIFIER_FILE}rows1=model=a&": "label=flipped score=other predicted=(none) weights=mass "
    "positive=0 score_for=0 rival=other",
    f"{CLASSIFIER_FILE}rows1=model=a&predicted=vote&score=(none)&": "predicted_positive=up",
}


@pytest.mark.parametrize(
    ("link", "parameter"),
    [(link, pair) for link, pairs in LINK_PARAMETERS.items() for pair in pairs.split()],
)
def test_link_parameter_is_kept_and_changes_the_page(link, parameter):
    session = open_link(link + parameter)
    name, _separator, value = parameter.partition("=")
    assert session.query.get(name) == value
    assert get_content(session) != get_content(open_link(link))


@pytest.mark.parametrize(
    ("link", "defaults"),
    [
        ("/?", "lang=en&data=biopsies&model=tree&search=random&budget=9&split=0"),
        ("/splits?", "splits=50&metric=accuracy&ties=simplest"),
        ("/seeds?", "seeds=20"),
        ("/honest?", "way=nested&step=1"),
        ("/leaks?tables=5&", "leak=select"),
        ("/evaluate?", "evaluated=example&rounds=3"),
        ("/audit?", "audited=lesson"),
        ("/classifier?", "source=lesson&model=logistic"),
    ],
)
def test_documented_defaults_do_not_change_the_page(link, defaults):
    assert get_content(open_link(link + defaults)) == get_content(open_link(link))


def submit_text(session, text, button_label):
    session.app.text_input[0].set_value(text)
    return session.click_button(button_label)


def test_classroom_links_and_passphrase_variable(monkeypatch):
    monkeypatch.setenv("HONEST_TUNING_PASSPHRASE", "green tea")
    teacher = AppDriver("teach", data="wine", model="knn").click_button("Open the round")
    assert "teacher" not in teacher.query
    code = submit_text(teacher, "green tea", "Open the round").metrics["Code"]
    assert AppDriver("teach", teacher=teacher.query["teacher"]).metrics["Code"] == code
    student = submit_text(AppDriver("join", code=code), "Ada", "Join")
    assert "Ada" in AppDriver("join", seat=student.query["seat"]).text
    assert "Ada" in AppDriver("projector", code=code).text
    student.click_button("Try this setting")
    teacher.click_button("Reveal now").click_button("Start another round")
    first, second = (AppDriver("projector", code=code, round=number) for number in (1, 2))
    assert first.query["round"] == "1"
    assert first.metrics != second.metrics


# Environment variables


def test_home_variable_locates_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HONEST_TUNING_HOME", str(tmp_path))
    remedies(rows=50, repeats=2, model="knn")
    assert any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_memory_and_expiry_variables_set_the_upload_limits():
    """The server reads both variables once, so this needs a new process."""
    script = (
        "from tests.support.pages import AppDriver\n"
        "session = AppDriver('classifier', source='upload')\n"
        "print(session.app.file_uploader[0].proto, session.text)"
    )
    variables = {"HONEST_TUNING_MEMORY_MB": "690", "HONEST_TUNING_UPLOAD_MINUTES": "37"}
    output = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", script],
        cwd=ROOT,
        env=os.environ | variables,
        encoding="utf-8",
    )
    assert "max_upload_size_mb: 15\n" in output
    assert "37 minutes" in output


# The lesson's figures


def assert_figures(result, expected):
    actual = {field: attrgetter(field)(result) for field in expected}
    assert actual == pytest.approx(expected, abs=5e-7)


def test_study_default_figures():
    result = study()
    assert not find_missing_attributes(result, STUDY_FIELDS)
    assert (len(result.by_split), result.data.positive) == (50, "malignant")
    assert result.nested.shipped == {"max_depth": 7, "min_samples_leaf": 2}
    expected = {
        "data.rows": 569,
        "splits.count": 50,
        "splits.validation": 0.933028,
        "splits.test": 0.918713,
        "splits.validation_higher": 34,
        "splits.gap": 0.014314,
        "splits.gap_margin": 0.007403,
        "nested.flat": 0.940227,
        "nested.nested": 0.920913,
        "seeds.mean": 0.937339,
        "seeds.best_of_20": 0.963743,
    }
    assert_figures(result, expected)


def test_remedies_default_figures():
    result = remedies()
    fields = ("estimate", "truth", "bias", "bias_margin", "rmse", "fits")
    expected = {
        "naive": (0.5792, 0.5001, 0.0791, 0.014642, 0.094118, 551),
        "holdout": (0.488667, 0.500176, -0.011509, 0.022232, 0.078291, 551),
        "nested": (0.5026, 0.5001, 0.0025, 0.015145, 0.052814, 3306),
        "bootstrap": (0.502370, 0.5001, 0.002270, 0.018640, 0.064968, 551),
    }
    for method, values in expected.items():
        assert_figures(getattr(result, method), dict(zip(fields, values, strict=True)))
    assert_figures(result, {"default": 0.499234, "tuning_gain.value": 0.000866})


def test_evaluate_tree_figures_on_the_biopsies():
    features, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    result = evaluate("tree", features.iloc[:, :10], labels)
    expected = {"score": 0.919122, "low": 0.892289, "high": 0.945956, "claimed": 0.919174}
    assert_figures(result, expected | {"fits": 8800})
    assert result.baselines == pytest.approx(
        result.baselines | {"dummy": 0.627418, "default": 0.916183}, abs=5e-7
    )
    assert result.shipped == {"max_depth": 4, "min_samples_leaf": 6}
    assert (len(result.fold_scores), len(result.predictions)) == (15, 3 * 569)


PAGE_FIGURES = {
    # The table of leaks in docs/lesson.md: wrong way, with nested CV, right way.
    "/leaks?leak=scale": "51.8% 50.3% 51.7%",
    "/leaks?leak=encode": "72.6% 73.9% 50.7%",
    "/leaks?": "80.8% 83.2% 50.3%",
    "/leaks?leak=oversample": "83.1% 93.6% 48.7%",
    "/leaks?leak=days": "88.2% 90.8% 52.1%",
    "/leaks?leak=visits": "95.2% 99.8% 50.8%",
    # The other screens in docs/teaching.md.
    "/?": "93.0% 90.1% +3.9 200",
    "/?search=grid": "93.2% 89.5%",
    "/?split=5": "91.7% 94.7% −2.9 0",
    "/splits?splits=5": "93.3% 91.3% +1.9",
    "/splits?": "93.3% 91.9% +1.4 34 91.4% +0.5",
    "/splits?data=wine&model=svm": "98.8% 97.0% +1.8 41 98.3% −1.3",
    "/luck?": "86.0% 78.6% 77.0% +8.4",
    "/luck?settings=100&quality=50&spread=0": "59.0% 50.0% 53.0% +12.5",
    "/seeds?seeds=1": "93.0% 93.7% −0.8",
    "/seeds?": "97.1% 93.7% +3.3 96.4%",
    "/honest?": "94.0% 92.1% 86.6% 97.6% 93.1%",
    "/honest?way=once": "93.7% 88.9% 83.3% 93.6%",
    "/remedies?guess=50": "57.9% 50.0% +7.9 50.3% 49.9%",
    "/intervals?": "14 1 40",
    "/evaluate?": "91.9% 89.2% 94.6% 91.6% 62.7%",
    "/audit?": "94.02% 92.86% 73 109 93.52%",
    "/classifier?": "91.2% 97.6% 96.8% 0.057 0.186 86.3% 85.3% 91.6% 88.1%",
}


@pytest.mark.parametrize("link", PAGE_FIGURES)
def test_page_shows_recorded_figures(link):
    shown = " ".join(metric.value for metric in open_link(link).app.metric)
    assert set(PAGE_FIGURES[link].split()) <= set(shown.split()), shown
