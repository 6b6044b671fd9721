import json
import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from sklearn.metrics import confusion_matrix

from tests.support.server import drag_slider, wait_for_results

GERMAN_UTF16_CSV = "Label;Wahrscheinlichkeit\nja;0,9\nnein;0,5\nja;0,45\nnein;0,2\n".encode(
    "utf-16"
)


def download_file(page, label):
    with page.expect_download() as download_info:
        page.get_by_role("button", name=label).click()
    return download_info.value.path()


def test_default_page_shows_histograms_and_three_curves_in_viewport(open_path):
    page = open_path("classifier")
    charts = page.locator("[data-testid=stVegaLiteChart] svg.marks")
    expect(charts).to_have_count(6)
    for index in range(4):
        expect(charts.nth(index)).to_be_in_viewport(ratio=1)


def test_upload_report_updates_with_slider_and_downloads(open_path, open_page):
    page = open_path("classifier?source=upload")
    file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": GERMAN_UTF16_CSV}
    page.locator("input[type=file]").set_input_files(file)
    accuracy = page.get_by_test_id("stMetricValue").first
    expect(accuracy).to_have_text("75.0%")
    page.get_by_role("slider", name="Threshold").press("ArrowLeft")
    expect(accuracy).to_have_text("50.0%")
    expect(page).to_have_url(re.compile(r"threshold=0\.49"))

    page.get_by_role("link", name="Grid or random search?").click()
    expect(page.get_by_role("heading", name="Grid or random search?")).to_be_visible()
    wait_for_results(page).get_by_role("link", name="How good is this classifier?").click()
    expect(accuracy).to_have_text("50.0%")

    report = json.loads(
        download_file(wait_for_results(page), "Report as JSON").read_text(encoding="utf-8")
    )
    assert (report["threshold"], report["positive"], report["fp"]) == (0.49, "ja", 1)
    csv_values = pd.read_csv(download_file(page, "Report as CSV"), index_col="item")["value"]
    assert float(csv_values["roc_auc"]) == report["roc_auc"] == 0.75

    second_page = open_page(page.url)
    expect(second_page.get_by_text("a copied link does not carry it")).to_be_visible()
    expect(second_page.get_by_text("mine.csv")).to_have_count(0)


def test_late_loading_widgets_preserve_query_params(open_path):
    blocked_routes = []

    def block_widget_scripts(page):
        script_pattern = re.compile(r"/js/(ButtonGroup|Checkbox|Radio|Slider|TextInput)\.")
        page.route(script_pattern, lambda route: blocked_routes.append(route))

    page = open_path("classifier?lang=de&source=example&intervals=1", prepare=block_widget_scripts)
    page.get_by_role("button", name="Bestes F1").click()
    expect(page).to_have_url(re.compile("threshold="))
    url = wait_for_results(page).url
    assert len(blocked_routes) == 5
    for route in blocked_routes:
        route.continue_()
    expect(page.get_by_role("slider")).to_be_attached()
    expect(page.get_by_role("textbox")).not_to_be_empty()
    page.get_by_text("English").click()
    expect(page).to_have_url(url.replace("lang=de", "lang=en"))


def test_text_from_upload_is_not_autolinked(open_path):
    page = open_path("classifier?source=upload")
    text = "label,WWW.a.test score,prediction http://b.test\nwww.c.test,0.9,www.c.test\nd@e.test,0.1,d@e.test\n"
    file = {"name": "www.f.test.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_text("The positive class is")).to_be_visible()
    links = wait_for_results(page).get_by_test_id("stMain").locator("a[href]")
    assert [link.get_attribute("href") for link in links.all()] == []


def get_roc_marker_rates(page):
    """Return [fpr, tpr] from the datum of the ROC curve's threshold marker."""
    marker = page.locator("svg.marks").nth(1).locator(".mark-symbol.role-mark path")
    return marker.evaluate("marker => [marker.__data__.datum.fpr, marker.__data__.datum.tpr]")


def test_roc_marker_tracks_dragged_slider_except_for_predicted_labels(open_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"label": rng.integers(0, 2, 99), "score": rng.random(99)})
    frame["predicted"] = rng.integers(0, 2, 99)

    def compute_rates(y_pred):
        return confusion_matrix(frame["label"], y_pred, normalize="true")[:, 1].tolist()

    page = open_path("classifier?source=upload")
    file = {
        "name": "mine.csv",
        "mimeType": "text/csv",
        "buffer": frame.to_csv(index=False).encode(),
    }
    page.locator("input[type=file]").set_input_files(file)
    expect(page.locator("svg.marks")).to_have_count(6)
    drag_slider(page, "Threshold", 30)
    assert get_roc_marker_rates(page) == compute_rates(frame["predicted"])
    page.mouse.up()
    expect(page).to_have_url(re.compile("threshold="))

    dragged_threshold = float(drag_slider(wait_for_results(page), "Threshold", -70))
    assert get_roc_marker_rates(page) == compute_rates(frame["score"] > dragged_threshold)
    page.mouse.up()
    expect(page).to_have_url(re.compile(f"threshold={dragged_threshold}"))
    wait_for_results(page).get_by_role("button", name="Predicted labels").click()
    expect(page).not_to_have_url(re.compile("threshold="))
    wait_for_results(page).wait_for_timeout(500)
    assert get_roc_marker_rates(page) == compute_rates(frame["predicted"])
