import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from honest_tuning.classroom import limits
from honest_tuning.dashboard.views.classroom.components import JoinAddress
from tests.support.server import ROOT, Server

LOCAL_URL = "http://localhost:8501/join"


@pytest.mark.parametrize(
    ("page_url", "bind_address", "public_address", "expected"),
    [
        (LOCAL_URL, "0.0.0.0", "192.0.2.7", "http://192.0.2.7:8501/join"),
        ("http://[::1]:9000/lab/join", None, "2001:db8::7", "http://[2001:db8::7]:9000/lab/join"),
        ("http://0.0.0.0/join", "0.0.0.0", "lab.example", "http://lab.example/join"),
        ("https://lab.example/a/join", "127.0.0.1", "localhost", "https://lab.example/a/join"),
        ("http://192.0.2.8:81/join", "0.0.0.0", "192.0.2.7", "http://192.0.2.8:81/join"),
    ],
)
def test_the_join_url_uses_a_host_that_other_devices_can_reach(
    page_url, bind_address, public_address, expected
):
    assert JoinAddress.from_url(page_url, bind_address, public_address) == (expected, True)


@pytest.mark.parametrize(
    ("bind_address", "public_address"),
    [("127.0.0.1", "localhost"), ("127.0.0.1", "lab.example"), ("0.0.0.0", "localhost")],
)
def test_a_loopback_only_join_url_is_flagged(bind_address, public_address):
    assert JoinAddress.from_url(LOCAL_URL, bind_address, public_address) == (LOCAL_URL, False)


def read_docker_instruction(name):
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.*)", dockerfile, re.MULTILINE)[-1]


def test_the_docker_health_check_passes_only_while_the_server_runs(tmp_path):
    environment = dict(
        assignment.split("=") for assignment in shlex.split(read_docker_instruction("ENV"))
    )
    assert environment["HONEST_TUNING_HOME"] == read_docker_instruction("VOLUME")
    assert read_docker_instruction("USER") not in ("0", "root")
    program, *arguments, port = json.loads(read_docker_instruction("CMD"))
    assert port == read_docker_instruction("EXPOSE")
    arguments.remove("--share")  # Tests stay on loopback.
    command = [Path(sys.executable).with_name(program), *arguments]
    server = Server(tmp_path / "data", command, base_path="/lab", **environment)

    def is_healthy():
        _python, script = json.loads(read_docker_instruction("HEALTHCHECK").split("CMD")[1])
        process = subprocess.run(
            [sys.executable, ROOT / script, str(server.port)],
            env=os.environ | {"STREAMLIT_SERVER_BASE_URL_PATH": "lab"},
            capture_output=True,
        )
        return process.returncode == 0

    with server:
        assert is_healthy()
    assert not is_healthy()


def test_the_documented_nginx_configuration_equals_the_tested_one():
    assert (ROOT / "deploy/nginx.conf").read_text() in (ROOT / "docs/hosting.md").read_text()


def test_the_documented_classroom_limits_equal_the_constants():
    markdown = (ROOT / "docs/classroom.md").read_text()
    documented_limits = dict(re.findall(r"^\| (.+?) \| (?:1 to )?(\d+)", markdown, re.MULTILINE))
    assert {name: int(number) for name, number in documented_limits.items()} == {
        "Students in a class": limits.MAX_STUDENTS,
        "Tries per student": limits.MAX_TRIALS_RANGE[-1],
        "Nickname": limits.MAX_NICKNAME_LENGTH,
        "Rounds per class": limits.MAX_ROUNDS,
        "Votes per class": limits.MAX_POLLS,
        "Classes on a server": limits.MAX_CLASSES,
        "Wrong codes from one browser": limits.MAX_FAILURES_PER_BROWSER,
        "Wrong codes from one network address": limits.MAX_FAILURES_PER_ADDRESS,
        "Retention": limits.RETENTION_DAYS,
    }
