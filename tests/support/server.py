"""A real server on loopback, for browser tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
STREAMLIT_COMMAND = [sys.executable, "-m", "streamlit", "run", "streamlit_app.py", "--server.port"]
NO_WARM_UP_COMMAND = [
    sys.executable,
    "-c",
    "from honest_tuning.dashboard import startup; startup.WARM_UP_DELAY_SECONDS = 1e6; "
    "from streamlit.web.cli import main; main(prog_name='streamlit')",
    *STREAMLIT_COMMAND[3:],
]
"""Starts a server that runs only the jobs that a test requests, not every page's defaults."""


def find_free_port():
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


class Server:
    """A server subprocess, usable as a context manager. A free port is appended to `command`."""

    def __init__(
        self,
        home,
        command=STREAMLIT_COMMAND,
        cwd=ROOT,
        base_path="",
        isolate_cache=False,
        **environment,
    ):
        if (shared_cache := os.environ.get("TESTS_CACHE")) and not isolate_cache:
            Path(home).mkdir(exist_ok=True)
            Path(home, "cache").symlink_to(shared_cache)
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}{base_path}"
        self.log_path = Path(home).with_suffix(".log")
        self._command = [*command, str(self.port)]
        self._cwd = cwd
        self._environment = os.environ | environment
        self._environment.update(HONEST_TUNING_HOME=str(home), STREAMLIT_SERVER_HEADLESS="true")
        if base_path:
            self._environment["STREAMLIT_SERVER_BASE_URL_PATH"] = base_path

    def start(self):
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                self._command,
                cwd=self._cwd,
                env=self._environment,
                stdout=log_file,
                stderr=log_file,
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                urllib.request.urlopen(f"{self.url}/_stcore/health", timeout=5).close()
                return self
            except OSError:
                assert self.process.poll() is None, self.log_path.read_text()
                assert time.monotonic() < deadline, self.log_path.read_text()
                time.sleep(0.05)

    def stop(self, *, kill=False):
        """Stop the server, assert that its child processes exit, and return them."""
        if self.process.poll() is not None:
            return []
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(30)
        deadline = time.monotonic() + 20
        while running_children := list(filter(_is_alive, children)):
            assert time.monotonic() < deadline, running_children
            time.sleep(0.05)
        return children

    @contextmanager
    def kill_and_restart(self):
        """Kill the server, yield its child processes, and restart it when the block ends."""
        try:
            yield self.stop(kill=True)
        finally:
            self.start()

    __enter__ = start

    def __exit__(self, *_exc_info):
        self.stop()


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def find_chromium():
    executable_names = (
        os.environ.get("CHROMIUM", "chromium-headless-shell"),
        "chromium",
        "chromium-browser",
        "google-chrome",
    )
    return next(filter(None, map(shutil.which, executable_names)), None)


def launch_chromium(playwright, *flags):
    return playwright.chromium.launch(
        executable_path=find_chromium(), args=["--disable-background-networking", *flags]
    )


def wait_for_results(page):
    """Wait until the rerun has finished and no job is pending, and return `page`."""
    page.wait_for_function(
        """() => document.querySelector('h1')
            && document.querySelector('[data-testid=stApp]').dataset.testScriptState == 'notRunning'
            && !document.querySelector('.st-key-progress')""",
        timeout=150_000,
    )
    return page


def drag_slider(page, label, pixels):
    """Drag the slider `label` by `pixels` without releasing it, and return its displayed value."""
    page.wait_for_timeout(500)  # Lets the charts finish their last data update.
    slider = page.get_by_role("slider", name=label)
    thumb = slider.bounding_box()
    page.mouse.move(thumb["x"], thumb["y"])
    page.mouse.down()
    page.mouse.move(thumb["x"] + pixels, thumb["y"], steps=3)
    page.wait_for_timeout(500)
    return slider.get_attribute("aria-valuetext")
