import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.dependencies import require_dependency
from tests.support.server import (
    NO_WARM_UP_COMMAND,
    Server,
    find_chromium,
    launch_chromium,
    wait_for_results,
)

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    require_dependency(
        find_chromium(), "no Chromium on PATH; install it or set CHROMIUM to its path"
    )
    with sync_playwright() as playwright:
        # Pages are too short-lived for JIT optimization to save time.
        yield launch_chromium(playwright, "--js-flags=--no-opt --no-maglev --single-threaded-gc")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    environment = {"HONEST_TUNING_UPLOAD_MINUTES": "0.15", "TMPDIR": str(directory)}
    with Server(directory / "home", NO_WARM_UP_COMMAND, **environment) as running_server:
        yield running_server


class PagePool:
    """Pages with separate browser contexts. A reused page loads the app in half the time."""

    def __init__(self, browser):
        self._browser = browser
        self._idle_pages, self._open_pages, self._errors = [], [], []

    def open_page(
        self, url, *, width=1280, height=720, color_scheme="light", prepare=None, locale=None
    ):
        is_reusable = not (prepare or locale)
        page = (
            self._idle_pages.pop()
            if is_reusable and self._idle_pages
            else self._create_page(locale or "en-GB")
        )
        self._open_pages.append((page, is_reusable))
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=color_scheme)
        if prepare:
            prepare(page)
        page.goto(url)
        return wait_for_results(page)

    def _create_page(self, locale):
        def record_external_request(request):
            if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
                self._errors.append(request.url)

        page = self._browser.new_context(locale=locale).new_page()
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: self._errors.append(error))
        page.on("request", record_external_request)
        return page

    def release_pages(self):
        """Reset or close all open pages, and return their errors and non-loopback requests."""
        while self._open_pages:
            page, is_reusable = self._open_pages.pop()
            if not page.is_closed():
                self._errors += page.get_by_test_id("stException").all_inner_texts()
            if page.is_closed() or not is_reusable:
                page.context.close()
                continue
            with page.expect_navigation():  # Navigating by script keeps the renderer process.
                page.evaluate(
                    "localStorage.clear(); sessionStorage.clear(); location = 'about:blank'"
                )
            page.context.clear_cookies()
            self._idle_pages.append(page)
        errors, self._errors = self._errors, []
        return errors


@pytest.fixture(scope="package")
def page_pool(browser):
    return PagePool(browser)


@pytest.fixture
def open_page(page_pool):
    """A function that opens a URL in a new session."""
    yield page_pool.open_page
    assert not page_pool.release_pages()


@pytest.fixture
def open_path(open_page, server):
    """A function that opens a path on the shared server in a new session."""
    return lambda path, **options: open_page(f"{server.url}/{path}", **options)
