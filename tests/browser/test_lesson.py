import re

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.browser import SLIDER_LABELS
from streamlit_app import COURSE
from tests.support.server import Server, drag_slider, wait_for_results

PAGE_TITLES = {name: str(title) for pages in COURSE.values() for name, title in pages.items()}
CHART_COUNTS = {"search": 3, "splits": 5, "seeds": 4, "honest": 3}


def get_url_path(name):
    return "" if name == "search" else name


def locate_charts(page):
    return page.locator("[data-testid=stVegaLiteChart] svg.marks")


def locate_metric_values(page):
    return page.get_by_test_id("stMetricValue")


@pytest.mark.parametrize("name", PAGE_TITLES)
def test_page_has_no_horizontal_overflow_at_phone_width(open_path, name):
    page = open_path(get_url_path(name), width=390, color_scheme="dark")
    expect(page).to_have_title(f"{PAGE_TITLES[name]} · Honest Tuning Lab")
    main_container = page.get_by_test_id("stMainBlockContainer")
    page.wait_for_function("main => main.scrollWidth <= 390", arg=main_container.element_handle())


@pytest.mark.parametrize("name", CHART_COUNTS)
def test_lesson_page_renders_all_charts_with_first_in_viewport(open_path, name):
    page = open_path(get_url_path(name))
    expect(locate_charts(page)).to_have_count(CHART_COUNTS[name])
    expect(locate_charts(page).first).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("CC BY 4.0")).to_be_attached()


@pytest.mark.parametrize("width", [390, 820, 1280])
def test_score_scatter_is_square_and_charts_exceed_minimum_width(open_path, width):
    page = open_path("", width=width)
    expect(locate_charts(page)).to_have_count(3)
    diagonal_aspect_ratio = (
        locate_charts(page)
        .nth(1)
        .locator(".mark-line path")
        .evaluate("line => line.getBBox().width / line.getBBox().height")
    )
    assert diagonal_aspect_ratio == pytest.approx(1, abs=0.01)
    assert all(chart.bounding_box()["width"] > 320 for chart in locate_charts(page).all())


def test_slider_updates_chart_and_browser_back_restores_it(open_path):
    page = open_path("seeds?seeds=16")
    points = locate_charts(page).first.locator(".mark-symbol.role-mark").last.locator("path")
    expect(points).to_have_count(16)
    page.get_by_role("slider", name="Seeds tried").press("ArrowRight")
    expect(points).to_have_count(17)
    expect(locate_metric_values(page).first).to_have_text("97.1%")
    expect(page).to_have_url(re.compile("seeds=17$"))
    page.go_back()
    expect(points).to_have_count(16)


@pytest.mark.parametrize("width", [1280, 390])
def test_navigation_adds_one_history_entry_that_restores_page_state(open_path, width):
    page = open_path("?lang=de&data=wine&split=6", width=width)
    first_state = page.url, locate_metric_values(page).all_inner_texts()
    page.get_by_role("link", name="Weiter:").click()
    expect(page).to_have_url(re.compile(r"/splits\?.*data=wine"))
    expect(locate_metric_values(page).last).to_contain_text("von 50", timeout=120_000)
    second_state = wait_for_results(page).url, locate_metric_values(page).all_inner_texts()
    history_steps = (page.go_back, first_state), (page.go_forward, second_state)
    for navigate, (expected_url, expected_values) in history_steps * 2:
        navigate()
        expect(locate_metric_values(page)).to_have_text(expected_values)
        assert wait_for_results(page).url == expected_url


def test_first_interaction_after_server_restart_is_applied(server, open_path):
    page = open_path("?split=2")
    button = page.get_by_role("button", name="Draw again")
    for interact, expected_query in (
        (button.click, "split=2&draw=2"),
        (
            lambda: page.get_by_role("slider", name="Split").press("ArrowRight"),
            "split=3&draw=2",
        ),
    ):
        with server.kill_and_restart():
            expect(button).to_be_disabled()
        expect(button).to_be_enabled()
        interact()
        expect(page).to_have_url(f"{server.url}/?{expected_query}")
        wait_for_results(page)


def test_new_server_restores_url_state_binds_to_loopback_and_exits_cleanly(
    server, open_path, open_page, tmp_path
):
    teacher_page = open_path("?model=knn")
    teacher_page.get_by_role("link", name="How do I get an honest number?").click()
    teacher_page.get_by_role("button", name="Next step").click()
    expect(teacher_page).to_have_url(re.compile(r"/honest\?.*step=2"))
    expected_items = (
        wait_for_results(teacher_page)
        .get_by_test_id("stMain")
        .get_by_role("listitem")
        .all_inner_texts()
    )

    with Server(tmp_path / "home", isolate_cache=True) as new_server:
        student_page = open_page(teacher_page.url.replace(server.url, new_server.url))
        list_items = student_page.get_by_test_id("stMain").get_by_role("listitem")
        expect(list_items).to_have_text(expected_items)
        student_page.close()
        process = psutil.Process(new_server.process.pid)
        listening_addresses = {
            connection.laddr.ip
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        }
        assert listening_addresses == {"127.0.0.1"}
        assert new_server.stop()


def test_browser_locale_sets_page_and_chart_language_until_overridden(open_path):
    page = open_path("seeds?seeds=17", locale="de-AT")
    expect(locate_metric_values(page).first).to_have_text("97,1 %")
    expect(locate_charts(page).first).to_contain_text("Probierte Seeds")
    expect(locate_charts(page).first).to_contain_text("95 %")
    page.get_by_text("English").click()
    expect(locate_metric_values(page).first).to_have_text("97.1%")
    expect(page).to_have_url(re.compile(r"lang=en&seeds=17$"))


@pytest.mark.parametrize(("url_path", "label"), SLIDER_LABELS.items())
def test_slider_updates_chart_data_without_recreating_chart(open_path, url_path, label):
    page = open_path(url_path)
    page.wait_for_load_state("networkidle")
    chart_element, initial_url = locate_charts(page).first.element_handle(), page.url
    page.get_by_role("slider", name=label).first.press("ArrowRight")
    expect(page).not_to_have_url(initial_url)
    wait_for_results(page).wait_for_timeout(500)
    assert chart_element.evaluate("chart => chart.isConnected")


def test_seed_curve_updates_during_slider_drag(open_path):
    page = open_path("seeds")
    points = locate_charts(page).first.locator(".mark-symbol.role-mark").last.locator("path")
    expect(points).to_have_count(20)
    dragged_value = int(drag_slider(page, "Seeds tried", -60))
    assert dragged_value < 20
    expect(points).to_have_count(dragged_value)
    assert "seeds=" not in page.url
    page.mouse.up()
    expect(page).to_have_url(re.compile(f"seeds={dragged_value}$"))
    wait_for_results(page)
    expect(points).to_have_count(dragged_value)
