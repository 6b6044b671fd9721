import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

from honest_tuning.dashboard.ui.downloads import encode_csv
from honest_tuning.dashboard.views.classifier.analysis import ClassifierAnalysis
from honest_tuning.dashboard.views.classifier.scripts import build_predictions_frame
from honest_tuning.data.files import read_table
from honest_tuning.metrics.evidence import ReportColumns, ReportOptions
from honest_tuning.metrics.predictions import PredictionSet
from tests.support.exports import EXPORT_FORMATS, SimulatedPredictions
from tests.support.pages import AppDriver

MODEL = SimulatedPredictions(0)
CAT_DOG_CSV = (
    "truth;cat;dog\n" + "cat;0,9;0,1\ndog;0,6;0,4\ncat;0,7;0,3\ndog;0,2;0,8\n" * 3 + "dog;NA;NA\n"
)
PREDICTED_LABELS_CSV = "label,score,prediction\n0,0.1,0\n0,0.4,1\n1,0.45,1\n1,0.8,1\n"


def open_with_upload(content, name="mine.csv", **query) -> AppDriver:
    driver = AppDriver("classifier", **query | {"source": "upload"})
    driver.app.file_uploader[0].set_value((name, content.encode(), "text/csv"))
    return driver.run_until_idle()


def read_chart_dataset(driver, chart_index, name):
    datasets = driver.app.get("vega_lite_chart")[chart_index].proto.datasets
    data = next(dataset.data.data for dataset in datasets if dataset.name == name)
    return pa.ipc.open_stream(io.BytesIO(data)).read_all().to_pydict()


def test_example_shows_expected_metrics():
    driver = AppDriver("classifier", source="example")
    expected = {"Accuracy": "70.0%", "ROC AUC": "92.0%", "PR area": "91.8%", "Exact KS": "80.0%"}
    assert expected.items() <= driver.metrics.items()
    assert "| truly 0 | 4 | 1 |\n| truly 1 | 2 | 3 |" in driver.text
    assert "| 1 | 75.0% | 60.0% | 66.7% |" in driver.text


def test_threshold_slider_updates_tables_and_charts():
    driver = AppDriver("classifier", source="example").set_control("threshold", 0.3)
    assert "| truly 0 | 2 | 3 |\n| truly 1 | 0 | 5 |" in driver.text
    for chart_index in range(4):
        (position,) = read_chart_dataset(driver, chart_index, "slider")["position"]
        marker = (
            pd.DataFrame(read_chart_dataset(driver, chart_index, "markers"))
            .set_index("step")
            .loc[position]
        )
        assert marker.to_dict() == {"threshold": 0.3, "tpr": 1, "fpr": 0.6, "precision": 5 / 8}
    assert driver.query == {"source": "example", "threshold": "0.3"}
    assert (
        "finds 5 of 5 rows of “1”, and raises a false alarm on 1 of"
        in driver.click_button("Best KS").text
    )


def test_default_source_is_best_candidate_with_malignant_positive():
    driver = AppDriver("classifier")
    assert "The positive class is malignant" in driver.text
    accuracies = (
        AppDriver("classifier", threshold=threshold).metrics["Accuracy"]
        for threshold in (0.3, 0.6, 0.9)
    )
    assert len(set(accuracies)) == 3
    search_driver = AppDriver("search", search="grid", model="logistic")
    search_driver.set_control("budget", max(map(int, search_driver.get_control("budget").options)))
    assert driver.metrics["Accuracy"] == search_driver.metrics["Winner's test"]


@pytest.mark.parametrize(
    "query",
    [{"threshold": 0.25}, {"model": "logistic", "goal": "ks", "split": 1}, {"source": "example"}],
    ids=str,
)
def test_script_output_matches_page(query, tmp_path):
    AppDriver("classifier", **query).assert_script_matches_page(tmp_path, min_count=15)


@pytest.mark.parametrize(
    ("content", "positive"), [(CAT_DOG_CSV, "cat"), (PREDICTED_LABELS_CSV, "1")], ids=["cat", "1"]
)
def test_script_runs_on_downloaded_predictions(content, positive, tmp_path):
    driver = open_with_upload(content, positive=positive)
    (tmp_path / "classifier.csv").write_bytes(
        encode_csv(driver.expand_section("csv").app.dataframe[-1].value)
    )
    driver.assert_script_matches_page(tmp_path, min_count=14)


def test_upload_shows_preview_and_prompts_for_positive_class():
    driver = open_with_upload(CAT_DOG_CSV)
    assert driver.app.dataframe[0].value["cat"].tolist()[:2] == ["0.9", "0.6"]
    assert "decimal comma" in driver.text
    assert "does not say which class is positive" in driver.text
    assert not driver.metrics
    driver.set_control("positive", "dog")
    assert "True label: truth  \nScore: dog" in driver.text
    assert "Rows left out for a missing or non-finite value: 1." in driver.text
    assert driver.metrics["Accuracy"] == "75.0%"


def test_predicted_labels_apply_until_threshold_is_set():
    driver = open_with_upload(PREDICTED_LABELS_CSV)
    assert "the counts follow the predicted labels" in driver.text
    assert "finds 2 of 2" in driver.text
    assert "finds 1 of 2" in driver.set_control("threshold", 0.6).set_control("threshold", 0.5).text
    assert "finds 2 of 2" in driver.click_button("Predicted labels").text


def test_upload_persists_across_pages_in_its_session_until_removed():
    driver = open_with_upload(CAT_DOG_CSV, positive="cat")
    assert driver.switch_page("search").switch_page("classifier").metrics["ROC AUC"] == "100.0%"
    second_driver = AppDriver("classifier", **driver.query)
    assert not second_driver.metrics
    assert "a copied link does not carry it" in second_driver.text
    assert not driver.click_button("Remove").metrics
    assert driver.query == {"source": "upload"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label,score\n0,0.1\n1,0,9\n1,0.8\n", "“mine.csv” was not read. Row 3 has a different"),
        ("label,score\n0,0.1\n1,0.9\n2,0.8\n", "holds more: “0”, “1”, “2”"),
        ("label,a,b\n0,0.1,0.2\n1,0.9,0.8\n", "Several columns could hold the scores"),
        ("label,score\n0,0.1\n0,0.9\n", "only one class"),
        ("label,prediction\n0,0\n1,1\n0,1\n", "There are no scores"),
        ("label,score\n0,-30\n1,200\n1,4\n", "predicted where the score is above −10"),
        ("label,score\n0,7\n1,7\n", "not probabilities"),
        ("label,score\n0,0.01\n0,0.02\n1,0.03\n1,0.04\n", "the grid falls 100.00 points short"),
    ],
)
def test_edge_case_file_shows_message(content, message):
    assert message in open_with_upload(content).text


@pytest.mark.parametrize("export_format", EXPORT_FORMATS)
def test_page_reads_every_export_format(export_format):
    driver = open_with_upload(EXPORT_FORMATS[export_format](MODEL).to_csv(index=False))
    assert driver.metrics["ROC AUC"] == f"{MODEL.auc:.1%}"
    assert driver.metrics["Accuracy"] == f"{MODEL.accuracy:.1%}"


def test_ambiguity_prompt_names_control_that_resolves_it():
    stacked = pd.concat(
        MODEL.frame.assign(model=name, score=y_score)
        for name, y_score in [("a", MODEL.y_score), ("b", 0.5)]
    )
    driver = open_with_upload(stacked.drop(columns="prediction").to_csv(index=False))
    assert (
        "several sets of predictions, which one report would mix. Choose under Rows to use."
        in driver.text
    )
    assert driver.set_control("rows1", "model=a").metrics["ROC AUC"] == f"{MODEL.auc:.1%}"
    assert driver.set_control("score_for", "0").metrics["ROC AUC"] == f"{1 - MODEL.auc:.1%}"
    assert "Rows: 400" in driver.set_control("rows1", "(all)").text


def test_sample_weights_apply_to_page_and_script_once_selected(tmp_path):
    weights = np.random.default_rng(0).random(len(MODEL.y))
    driver = open_with_upload(MODEL.frame.assign(weight=weights).to_csv(index=False))
    assert "“weight” was not used" in driver.text
    expected = metrics.roc_auc_score(MODEL.y, MODEL.y_score, sample_weight=weights)
    assert driver.set_control("weights", "weight").metrics["ROC AUC"] == f"{expected:.1%}"
    (tmp_path / "classifier.csv").write_bytes(
        encode_csv(driver.expand_section("csv").app.dataframe[-1].value)
    )
    assert f"ROC AUC: {expected:.1%}" in driver.run_script(tmp_path)


def test_rows_without_predicted_label_are_included_once_threshold_is_set():
    frame = MODEL.frame.assign(
        prediction=MODEL.frame["prediction"].mask(abs(MODEL.y_score - 0.5) < 0.1)
    )
    driver = open_with_upload(frame.to_csv(index=False))
    assert f"Rows: {frame['prediction'].count()}" in driver.text
    assert "Rows: 200" in driver.set_control("threshold", 0.42).text
    assert driver.metrics["Accuracy"] == f"{np.mean(MODEL.y == (MODEL.y_score > 0.42)):.1%}"


@pytest.mark.parametrize(
    ("language", "typed"), [("en", "0.43859173201254"), ("de", "0,43859173201254")]
)
def test_typed_threshold_keeps_full_precision_in_query(language, typed):
    driver = AppDriver("classifier", source="example", lang=language)
    driver.app.text_input[0].set_value(typed)
    assert driver.run_until_idle().query["threshold"] == "0.43859173201254"
    second_driver = AppDriver("classifier", **driver.query | {"lang": "en"})
    assert "finds 5 of 5" in second_driver.text
    assert (
        "finds 4 of 5" in AppDriver("classifier", source="example", threshold=0.43859173201255).text
    )


def test_threshold_resets_when_source_model_or_file_changes():
    driver = AppDriver("classifier", source="example", threshold=0.3)
    assert "threshold" not in driver.set_control("source", "lesson").query
    driver.set_control("threshold", 0.3).switch_page("setup").set_control("model", "knn")
    assert "threshold" not in driver.switch_page("classifier").query

    query = open_with_upload(PREDICTED_LABELS_CSV).set_control("threshold", 0.6).query
    assert open_with_upload(PREDICTED_LABELS_CSV, **query).query == query
    assert "threshold" not in open_with_upload(PREDICTED_LABELS_CSV + "0,0.2,0\n", **query).query


def test_invalid_file_shows_error_and_next_upload_succeeds():
    driver = open_with_upload("split0_test_score,split1_test_score\n0.5,0.6\n0.7,0.8\n")
    assert "holds a search's results" in driver.text
    assert "is a PDF" in driver.upload_file(b"%PDF-1.4\n1 0 obj\n").text
    assert driver.upload_file(PREDICTED_LABELS_CSV.encode()).metrics["ROC AUC"] == "100.0%"


@pytest.mark.parametrize(
    "content", [None, "a,b\nx,y\n", PREDICTED_LABELS_CSV], ids=["none", "text", "other"]
)
def test_script_rejects_missing_or_different_file(content, tmp_path):
    if content:
        (tmp_path / "classifier.csv").write_text(content)
    with pytest.raises(SystemExit, match=r"^(Save )?classifier.csv (from|is not)"):
        open_with_upload(PREDICTED_LABELS_CSV).run_script(tmp_path)


def test_markdown_in_upload_is_escaped():
    image = "![x](x.png)"
    driver = open_with_upload(f"label,score\n{image},0.9\nb,0.1\n", f"{image}.csv", positive=image)
    assert f"The positive class is {image}" in driver.text
    markdown_texts = [element.value for element in driver.app.markdown]
    markdown_texts += [expander.label for expander in driver.app.expander]
    specs = [chart.proto.spec for chart in driver.app.get("vega_lite_chart")]
    assert image not in json.dumps(
        [markdown_texts, specs, driver.expand_section("script").app.code[0].value]
    )


def test_chart_data_is_downsampled_to_exact_points():
    rng = np.random.default_rng(0)
    y_true = rng.random(200_000) < 0.1
    y_score = 1 / (1 + np.exp(9 - rng.normal(y_true)))
    chart_data = ClassifierAnalysis.from_predictions(
        PredictionSet(y_true, y_score, None, 1, 0, ReportColumns())
    ).chart_data
    assert (
        max(map(len, (*chart_data.curve.values(), *chart_data.rates_by_threshold.values()))) < 800
    )
    fpr, tpr, _ = metrics.roc_curve(y_true, y_score, drop_intermediate=False)
    assert set(zip(chart_data.curve["fpr"], chart_data.curve["tpr"], strict=True)) <= set(
        zip(fpr, tpr, strict=True)
    )
    assert chart_data.histogram["positives"].sum() == y_true.sum()
    # The scores are concentrated near 0, yet each slider step spans under 10% of the rows.
    assert np.histogram(y_score, chart_data.thresholds.steps)[0].max() < len(y_score) / 10


def test_downloaded_scores_round_trip_exactly():
    frame = pd.DataFrame({"label": [0, 1], "score": [0.1 + 0.2, 1e-300]})
    predictions = PredictionSet.from_frame(frame, ReportOptions())
    assert (
        read_table(encode_csv(build_predictions_frame(predictions))).frame.to_numpy().tolist()
        == frame.to_numpy().tolist()
    )
