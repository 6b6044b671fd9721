import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from honest_tuning import audit, study
from honest_tuning.dashboard.ui import job_client
from honest_tuning.dashboard.ui.downloads import encode_csv
from honest_tuning.data.preparation.dependence import SplitOptions
from honest_tuning.data.preparation.table import LabeledTable, build_prepared_frame
from honest_tuning.data.preparation.target import EncodedTarget
from honest_tuning.data.script_inputs import PREPARED_FILE
from tests.support.pages import AppDriver
from tests.support.patients import FEATURE_NAMES, make_patients_table, to_csv_bytes

PATIENT_FRAME = make_patients_table()


def open_setup_with_upload(frame=PATIENT_FRAME, **query) -> AppDriver:
    return AppDriver("setup", data="upload", **query).upload_file(to_csv_bytes(frame))


def test_upload_is_prepared_persists_across_pages_and_is_not_written_to_disk():
    home = Path(os.environ["HONEST_TUNING_HOME"])
    driver = open_setup_with_upload(model="knn")
    assert "billed: it restates the target" in driver.text
    assert (driver.metrics["Rows"], driver.metrics["Columns"]) == ("120", "4")
    assert driver.set_control("keep", [7]).metrics["Columns"] == "5"

    paths_before = set(home.rglob("*"))
    driver.set_control("keep", []).switch_page("honest")
    expected = study(PATIENT_FRAME, "outcome", model="knn", splits=1).nested
    assert driver.metrics["Nested CV"] == f"{expected.nested:.1%}"
    assert "biopsies" not in driver.text
    assert set(home.rglob("*")) == paths_before


def test_shared_url_prompts_for_upload_and_then_shows_same_page():
    first_driver = (
        open_setup_with_upload(model="knn")
        .set_control("drop", [2])
        .switch_page("search")
        .set_control("split", 3)
    )
    second_driver = AppDriver("search", **first_driver.query)
    assert "This page needs a file" in second_driver.text
    assert second_driver.metrics == {}
    assert second_driver.query == first_driver.query
    assert second_driver.upload_file(to_csv_bytes(PATIENT_FRAME)).text == first_driver.text


def test_multiclass_target_prompts_for_positive_labels():
    driver = open_setup_with_upload(target="ward")
    assert "must count as positive" in driver.text
    assert driver.set_control("classes", [1, 2]).metrics["Rows"] == str(
        PATIENT_FRAME["ward"].notna().sum()
    )
    assert "east, north" in driver.text


def test_small_class_error_states_minimum_count():
    imbalanced_frame = pd.concat(
        [
            PATIENT_FRAME[PATIENT_FRAME["outcome"] == "well"],
            PATIENT_FRAME[PATIENT_FRAME["outcome"] == "ill"].head(6),
        ]
    )
    assert "needs at least 10" in open_setup_with_upload(imbalanced_frame).switch_page("seeds").text


def test_long_job_shows_runtime_estimate_and_offers_subsample(monkeypatch):
    monkeypatch.setattr(job_client, "LONG_RUN_SECONDS", 0)
    driver = open_setup_with_upload(
        make_patients_table(300).drop(columns="PatientId"), model="knn"
    ).switch_page("search")
    assert "This will take about 5 seconds" in driver.text
    assert driver.metrics == {}
    driver.click_button("Use a stratified sample of 250 rows (about 5 seconds)").click_button(
        "Start"
    )
    assert driver.query["sample"] == "250"
    assert "of 75 rows" in driver.text


def test_two_long_jobs_are_confirmed_one_at_a_time(monkeypatch):
    table = make_patients_table(300).drop(columns="PatientId")
    driver = open_setup_with_upload(table, model="knn", splits=2).switch_page("splits")
    monkeypatch.setattr(job_client, "LONG_RUN_SECONDS", 0)
    assert re.findall(r"\d+ of \d+ steps", driver.set_control("splits", 3).text) == ["2 of 3 steps"]
    assert re.findall(r"\d+ of \d+ steps", driver.click_button("Start").text) == ["4 of 6 steps"]


@pytest.mark.parametrize(
    ("page", "query"),
    [
        ("search", {"group": "PatientId", "peek": 1}),
        ("seeds", {"model": "knn", "metric": "f1", "classes": 0}),
    ],
)
def test_script_output_matches_page_for_upload(page, query, tmp_path):
    table = LabeledTable.from_frame(
        "t",
        PATIENT_FRAME.drop(columns="outcome"),
        EncodedTarget.from_binary_column(PATIENT_FRAME["outcome"]),
    )
    prepared = table.prepare(
        split_options=SplitOptions(PATIENT_FRAME["PatientId"] if "group" in query else None)
    )
    (tmp_path / PREPARED_FILE).write_bytes(encode_csv(build_prepared_frame(prepared.dataset)))
    driver = AppDriver(page, data="upload", **query).upload_file(to_csv_bytes(PATIENT_FRAME))
    driver.assert_script_matches_page(tmp_path, min_count=4)
    assert "Download the table that it reads" in [
        button.label for button in driver.app.download_button
    ]


def test_audit_defaults_to_lesson_search(tmp_path):
    driver = AppDriver("audit")
    assert driver.metrics["Reported"] == "94.02%"
    (tmp_path / "audit.csv").write_bytes(
        encode_csv(driver.expand_section("csv").app.dataframe[0].value)
    )
    driver.assert_script_matches_page(tmp_path, min_count=4)


def test_audit_accepts_multimetric_results():
    content = (
        b"param_alpha,split0_test_r2,split1_test_r2,split0_test_neg_mae,split1_test_neg_mae\n"
        b"1,0.9,0.7,-2,-4\n2,0.6,0.8,-5,-3\n"
    )
    driver = AppDriver("audit", audited="file").upload_file(content)
    assert (driver.metrics["Reported"], driver.metrics["Corrected"]) == ("80.00%", "65.00%")
    driver.set_control("scorer", "neg_mae")
    assert (driver.metrics["Reported"], driver.metrics["Corrected"]) == ("3.000", "4.500")
    assert "mae, lower is better" in driver.text


def test_audit_prompts_for_fold_count_and_formats_small_losses(tmp_path):
    losses = np.random.default_rng(0).normal([[3e-5], [4e-5]], 1e-5, (2, 20))
    frame = pd.DataFrame(losses, columns=[f"split{fold}_test_mse" for fold in range(20)])
    driver = AppDriver("audit", audited="file").upload_file(to_csv_bytes(frame))
    assert driver.metrics["Reported"] == f"{losses[0].mean():.8f}"
    assert driver.metrics["Like the winner"] == "–"
    assert "Choose under How the rows were split" in driver.text
    expected_count = audit(frame, folds=5).indistinguishable
    assert driver.set_control("folds", 5.0).metrics["Like the winner"] == f"{expected_count} of 1"
    (tmp_path / "audit.csv").write_bytes(
        encode_csv(driver.expand_section("csv").app.dataframe[-1].value)
    )
    assert f"Like the winner: {expected_count} of 1" in driver.run_script(tmp_path)


def test_positive_class_is_required_only_where_it_affects_results():
    driver = open_setup_with_upload(model="knn")
    assert driver.metrics["Rows"] == "120"
    assert "does not say which class is positive" in driver.switch_page("classifier").text
    assert (
        "Choose under Values that count as positive"
        in driver.switch_page("setup").set_control("metric", "f1").text
    )
    assert (
        "The positive class is well"
        in driver.set_control("classes", [1]).switch_page("classifier").text
    )


def test_ambiguous_id_column_prompts_and_lesson_page_lists_columns():
    driver = open_setup_with_upload(
        PATIENT_FRAME.assign(steps=np.arange(120) * 25)[[*FEATURE_NAMES, "steps", "outcome"]],
        model="knn",
    )
    assert "Choose under Include columns or Exclude columns" in driver.text
    page_text = driver.set_control("drop", [4]).switch_page("search").text
    assert "These columns are used: age, dose, ward, smoker." in page_text
    assert "steps: you left it out" in page_text


def test_evaluate_offers_target_with_non_numeric_value():
    level = (
        PATIENT_FRAME["age"] + np.random.default_rng(0).normal(0, 9, len(PATIENT_FRAME))
    ).round(2)
    frame = PATIENT_FRAME[FEATURE_NAMES].assign(level=level.astype(object))
    frame.loc[7, "level"] = "n.d."
    query = {"evaluated": "file", "model": "knn", "rounds": 1}
    actual = AppDriver("evaluate", **query).upload_file(to_csv_bytes(frame))
    expected = AppDriver("evaluate", **query).upload_file(to_csv_bytes(frame.drop(index=7)))
    assert actual.get_control("target").value == "level"
    assert "Rows left out because “level” is not a number: 1 (“n.d.”)." in actual.text
    assert actual.metrics["Report this"] == expected.metrics["Report this"]


@pytest.mark.parametrize(
    ("page", "query"), [("evaluate", {"evaluated": "file"}), ("setup", {"data": "upload"})]
)
def test_predictions_file_error_refers_to_classifier_page(page, query):
    frame = pd.DataFrame({"id": range(60), "y_true": [0, 1] * 30, "y_score": np.linspace(0, 1, 60)})
    driver = AppDriver(page, **query).upload_file(to_csv_bytes(frame))
    assert "“How good is this classifier?” (/classifier)" in driver.text
    assert driver.metrics == {}
