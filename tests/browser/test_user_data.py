import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from playwright.sync_api import expect

from benchmarks.client import StreamlitClient
from benchmarks.inputs import make_cv_results_csv, make_predictions_csv, make_table_csv
from tests.support.dependencies import require_dependency
from tests.support.server import wait_for_results


def upload_csv(page, content):
    file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def test_audit_page_accepts_upload(open_path):
    page = open_path("audit?audited=file")
    upload_csv(page, make_cv_results_csv(40))
    expect(page.get_by_test_id("stMetricValue").nth(3)).to_have_text("40")
    expect(page.locator("[data-testid=stVegaLiteChart] svg.marks")).to_have_count(2)


def test_long_job_requires_confirmation_and_is_killed_on_stop_or_disconnect(server, open_path):
    page = open_path("setup?data=upload")
    upload_csv(page, make_table_csv(20_000, 30))
    expect(page.get_by_text("No row repeats another.")).to_be_visible()
    page.get_by_role("link", name="Is it just this split?").click()

    def find_busy_workers():
        """Return the busy workers, identified by the nice value that they set on starting a job."""
        server_process = psutil.Process(server.process.pid)
        return [
            child
            for child in server_process.children(recursive=True)
            if child.nice() > server_process.nice()
        ]

    def start_and_suspend_workers():
        """Click Start and return the workers, suspended so that they exit only when killed."""
        page.get_by_role("button", name="Start").click()
        workers, deadline = set(), time.monotonic() + 60
        while not (workers and page.get_by_text("0 of 50 done").count()):
            assert time.monotonic() < deadline
            for worker in set(find_busy_workers()) - workers:
                worker.suspend()
                workers.add(worker)
            time.sleep(0.2)
        return workers

    def wait_for_exit(workers):
        return not psutil.wait_procs(workers, timeout=60)[1]

    expect(page.get_by_text("This will take about")).to_be_visible()
    workers = start_and_suspend_workers()
    page.locator(".st-key-stop button").click()
    expect(page.get_by_text("This will take about")).to_be_visible()
    assert wait_for_exit(workers)
    workers = start_and_suspend_workers()
    page.close()
    assert wait_for_exit(workers)


def test_upload_survives_reload_and_expires_with_its_downloads(open_path, open_page):
    sockets = []

    def record_sockets(page):
        page.route_web_socket("**/stream", lambda route: sockets.append(route.connect_to_server()))

    page = open_path("classifier?source=upload", width=390, prepare=record_sockets)
    upload_csv(page, make_predictions_csv(100_000))
    row_count_label = page.get_by_text("Rows: 100,000")
    expect(row_count_label).to_be_visible()
    wait_for_results(page).reload()
    expect(row_count_label).to_be_visible()
    wait_for_results(page)
    connection_count = len(sockets)
    sockets[-1].close()
    while len(sockets) == connection_count:
        page.wait_for_timeout(100)
    page.get_by_text("95% intervals", exact=True).first.click()
    expect(page.get_by_test_id("stMetric").first).to_contain_text("–")
    expect(open_page(page.url).get_by_text("Upload a file")).to_be_visible()

    wait_for_results(page).get_by_text("The same numbers in plain scikit-learn").click()
    with page.expect_download() as download_info:
        page.get_by_role("button", name="Download the script").click()
    page_url, download_url = page.url, download_info.value.url
    assert page.request.get(download_url).ok
    page.goto("about:blank")
    deadline = time.monotonic() + 60
    while page.request.get(download_url).ok:
        assert time.monotonic() < deadline
        time.sleep(0.5)
    page.goto(page_url)
    expect(page.get_by_text("Upload a file")).to_be_visible()


def test_large_upload_is_not_spooled_to_disk(server):
    async def collect_open_paths():
        async with StreamlitClient(server.port, "classifier", "source=upload") as client:
            open_paths = set()

            async def poll_descriptors():
                while True:
                    with suppress(OSError):  # A descriptor was closed during the scan.
                        open_paths.update(
                            str(descriptor.readlink())
                            for descriptor in descriptor_directory.iterdir()
                        )
                    await asyncio.sleep(0.001)

            descriptor_directory = Path(f"/proc/{server.process.pid}/fd")
            polling_task = asyncio.create_task(poll_descriptors())
            await client.upload_file("large.csv", make_predictions_csv(1_000_000))
            polling_task.cancel()
            assert client.chart_count
            return open_paths

    require_dependency(Path("/proc/self/fd").exists(), "open files are listed on Linux only")
    # Playwright already runs an event loop in this thread.
    open_paths = ThreadPoolExecutor(1).submit(asyncio.run, collect_open_paths()).result()
    temporary_directory = str(server.log_path.parent)
    assert not [
        name for name in open_paths if name.startswith(temporary_directory) and "deleted" in name
    ]
    assert "No runtime found" not in server.log_path.read_text()
