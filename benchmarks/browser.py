"""Latency in Chromium: from slider input to repaint, and from server start to the first chart."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, sync_playwright

from benchmarks.load import start_cold_server, start_warm_server
from benchmarks.measurement import Measurement
from tests.support.server import STREAMLIT_COMMAND, Server, launch_chromium, wait_for_results

SLIDER_LABELS = {
    "": "Budget",
    "splits?splits=40": "Splits",
    "seeds?seeds=10": "Seeds tried",
    "honest?way=once": "Split",
    "classifier": "Threshold",
    "luck": "Settings compared",
    "remedies?guess=50&repeats=20": "Data sets",
    "intervals?repeats=20": "Data sets",
    "leaks?tables=10": "Data sets",
    "evaluate?rounds=2": "Repeats of five folds",
    "audit": "Budget",
}
_LIVE_DRAG_PAGES = ("seeds", "classifier")
_MOVE_COUNT = 12

# Times an input event until the frame after the last change to a visible chart, metric or table.
_PAINT_LATENCY_SCRIPT = """eventType => {
    const selector = '[data-testid=stVegaLiteChart], [data-testid=stMetric], table';
    const visible = [...document.querySelectorAll(selector)]
        .filter(element => element.getBoundingClientRect().top < innerHeight);
    const isVisible = mutation => visible.some(element => element.contains(mutation.target));
    window.paintLatency = new Promise(resolve => addEventListener(eventType, event => {
        let latency, timer;
        const observer = new MutationObserver(mutations => {
            if (!mutations.some(isVisible)) return;
            requestAnimationFrame(() => setTimeout(() => {
                latency = performance.now() - event.timeStamp;
                clearTimeout(timer);
                timer = setTimeout(() => { observer.disconnect(); resolve(latency); }, 350);
            }));
        });
        const options = {subtree: true, childList: true, attributes: true, characterData: true};
        timer = setTimeout(() => resolve(null), 5000);
        observer.observe(document.body, options);
    }, {once: true, capture: true}));
}"""


def _time_key_presses(page: Page, slider: Locator) -> float:
    """Return the median milliseconds from an arrow key on `slider` to the repaint."""
    latencies = []
    for move_index in range(_MOVE_COUNT + 2):
        page.evaluate(_PAINT_LATENCY_SCRIPT, "keydown")
        slider.press("ArrowLeft" if move_index % 2 else "ArrowRight")
        latencies.append(page.evaluate("window.paintLatency"))
        wait_for_results(page)
    return statistics.median(latencies[2:])  # The first two moves may have to fit models.


def _time_drag(page: Page, slider: Locator) -> float:
    """Return the median milliseconds from a pointer move during a drag to the repaint."""
    thumb = slider.bounding_box()
    page.mouse.move(thumb["x"], thumb["y"])
    page.mouse.down()
    latencies = []
    for move_index in range(_MOVE_COUNT):
        page.evaluate(_PAINT_LATENCY_SCRIPT, "pointermove")
        page.mouse.move(thumb["x"] + 10 + 40 * (move_index % 2), thumb["y"])
        latencies.append(page.evaluate("window.paintLatency"))
    page.mouse.up()
    return statistics.median(latencies)


@contextmanager
def _start_bare_server() -> Iterator[Server]:
    app_path = str(Path(__file__).with_name("bare_app.py"))
    command = [part.replace("streamlit_app.py", app_path) for part in STREAMLIT_COMMAND]
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory, "home"), command) as server,
    ):
        yield server


@contextmanager
def _open_slider(browser: Browser, url: str, label: str) -> Iterator[tuple[Page, Locator]]:
    with browser.new_page(viewport={"width": 1280, "height": 720}, locale="en-GB") as page:
        page.goto(url)
        wait_for_results(page).wait_for_timeout(1000)
        slider = page.get_by_role("slider", name=label).first
        slider.evaluate("""slider => slider.getBoundingClientRect().top > 500
            && slider.scrollIntoView({block: "center"})""")
        yield page, slider


def measure_sliders() -> Iterator[Measurement]:
    with (
        start_warm_server() as server,
        _start_bare_server() as bare_server,
        sync_playwright() as playwright,
    ):
        browser = launch_chromium(playwright)
        for path, label in SLIDER_LABELS.items():
            name = path.split("?")[0] or "search"
            with _open_slider(browser, f"{server.url}/{path}", label) as page_and_slider:
                latency = _time_key_presses(*page_and_slider)
                yield Measurement(f"Slider to painted page, `{name}`", latency, "ms", 150, 100)
                if name in _LIVE_DRAG_PAGES:
                    latency = _time_drag(*page_and_slider)
                    yield Measurement("… to its charts, while dragging", latency, "ms", 200, 30)
        with _open_slider(browser, bare_server.url, "Position") as page_and_slider:
            latency = _time_key_presses(*page_and_slider)
            yield Measurement("… a bare Streamlit app with one chart", latency, "ms")


def _time_startup(
    browser: Browser, start_server: Callable[[], AbstractContextManager[Server]]
) -> float:
    with browser.new_page() as page:
        start_time = time.perf_counter()
        with start_server() as server:
            page.goto(server.url)
            page.wait_for_selector("[data-testid=stVegaLiteChart] .role-mark", state="attached")
            return time.perf_counter() - start_time


def measure_startup() -> Iterator[Measurement]:
    """Time a server with an empty cache from its start to the first chart in an open browser."""
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        runs = [
            (_time_startup(browser, start_cold_server), _time_startup(browser, _start_bare_server))
            for _ in range(3)
        ]
    app_seconds, bare_seconds = map(statistics.median, zip(*runs, strict=True))
    yield Measurement("Server start, empty cache, to the first chart", app_seconds, "s", 6, 4)
    yield Measurement("… a bare Streamlit app that imports scikit-learn", bare_seconds, "s")
