"""The documented nginx configuration, in front of a real server under a sub-path."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.classroom import browser_actions
from tests.support.dependencies import require_dependency
from tests.support.server import NO_WARM_UP_COMMAND, ROOT, Server, find_free_port

NGINX_PATH = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
NGINX_CONFIG_TEMPLATE = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log info;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        {location}
    }}
}}
"""


@contextmanager
def run_nginx(directory, upstream_port):
    port = find_free_port()
    location = (ROOT / "deploy/nginx.conf").read_text().replace(":8501", f":{upstream_port}")
    (directory / "nginx.conf").write_text(
        NGINX_CONFIG_TEMPLATE.format(port=port, location=location)
    )
    with subprocess.Popen(
        [NGINX_PATH, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    ) as process:
        try:
            while not is_port_open(port):
                assert process.poll() is None
                time.sleep(0.05)
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxy_address(tmp_path):
    require_dependency(NGINX_PATH, "no nginx on PATH")
    server = Server(tmp_path / "home", NO_WARM_UP_COMMAND, base_path="/lab")
    with server, run_nginx(tmp_path, server.port) as address:
        yield address


def test_round_completes_through_nginx_under_base_path(proxy_address, open_page, tmp_path):
    websocket_urls = []

    def record_websockets(page):
        page.on("websocket", lambda websocket: websocket_urls.append(websocket.url))

    teacher = open_page(
        f"http://{proxy_address}/lab/teach?data=wine&model=knn", prepare=record_websockets
    )
    join_url = browser_actions.open_round(teacher)
    assert join_url.startswith(f"http://{proxy_address}/lab/join?code=")
    expect(teacher.get_by_role("link", name="Open the projector view")).to_have_attribute(
        "href", join_url.replace("/join", "/projector") + "&lang=en"
    )

    student = browser_actions.join_round(
        open_page(join_url, width=390, prepare=record_websockets), "Ada"
    )
    browser_actions.submit_trial(student, n_neighbors=5, weights="uniform")
    student.goto(join_url)
    browser_actions.click_button(student, "Continue as Ada")
    browser_actions.lock_candidate(student)
    browser_actions.reveal_round(teacher)
    expect(student.get_by_text("Did it hold up?")).to_be_visible()
    assert "Ada" in browser_actions.download_results(teacher)

    script_url = student.locator("script[src]").first.evaluate("script => script.src")
    assert student.request.get(script_url).headers["content-encoding"] == "gzip"
    assert set(websocket_urls) == {f"ws://{proxy_address}/lab/_stcore/stream"}
    assert "seat=" not in (tmp_path / "access.log").read_text()
    for page in (teacher, student):
        page.close()


def test_teacher_key_is_not_logged_when_upstream_is_down(browser, tmp_path):
    require_dependency(NGINX_PATH, "no nginx on PATH")
    with run_nginx(tmp_path, find_free_port()) as address, browser.new_page() as page:
        assert page.goto(f"http://{address}/lab/teach?teacher=5ec2e7").status == 502
        page.evaluate("fetch('/favicon.ico')")  # A request outside the `location` block.
    logs = "".join(path.read_text() for path in tmp_path.glob("*.log"))
    assert "favicon" in logs
    assert "5ec2e7" not in logs
