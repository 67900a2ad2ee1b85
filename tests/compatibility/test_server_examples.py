"""The `resight serve` and curl examples of release 0.4.0 run unchanged."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

SERVER_URL = "http://127.0.0.1:8000"
TIMEOUT_S = 60


@pytest.fixture(scope="module")
def server_directory(examples, input_directory, tmp_path_factory):
    """Run the `resight serve` example in a temporary directory, and yield that directory."""
    if not shutil.which("curl"):
        pytest.skip("needs curl on the PATH")
    try:
        socket.create_server(("127.0.0.1", 8000)).close()
    except OSError:
        pytest.skip("port 8000, which the examples use, is not free")
    directory = tmp_path_factory.mktemp("server")
    shutil.copytree(input_directory / "G", directory / "G")
    shutil.copy(input_directory / "photo.jpg", directory)

    (command,) = examples["serve"].get_commands()
    environment = {name: value for name, value in os.environ.items() if name != "RESIGHT_TOKEN"}
    with subprocess.Popen(
        [sys.executable, "-m", *shlex.split(command)],
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            # The URL is printed after binding, so the requests reach this server and no other.
            assert SERVER_URL in server.stdout.readline()
            yield directory
        finally:
            server.send_signal(signal.SIGINT)


@pytest.fixture
def run_curl_example(examples, server_directory):
    """Return a function that runs the curl example for `route` and parses its response."""

    def run_curl(route):
        (command,) = (line for line in examples["curl"].get_commands() if line.endswith(route))
        process = subprocess.run(
            shlex.split(command),
            cwd=server_directory,
            env=os.environ | {"no_proxy": "*"},
            capture_output=True,
            timeout=TIMEOUT_S,
            check=True,
        )
        return json.loads(process.stdout)

    return run_curl


def test_curl_search(run_curl_example):
    response = run_curl_example("/api/search")
    assert response["found"]
    assert [hit["camera"] for hit in response["hits"]] == ["door"] * 5
    assert "person_03" in response["hits"][0]["path"]


def test_curl_add_path_starts_job(run_curl_example):
    """The example's path is absolute, so it is not created: the job must report it as missing."""
    if Path("/recordings/monday").exists():
        pytest.skip("/recordings/monday exists, and the example would index it")
    job = run_curl_example("/api/add-path")
    assert job["path"] == "/recordings/monday"
    deadline = time.monotonic() + TIMEOUT_S
    while job["state"] in ("waiting", "running") and time.monotonic() < deadline:
        time.sleep(0.05)
        job = httpx.get(f"{SERVER_URL}/api/jobs/{job['id']}", trust_env=False).json()
    assert "/recordings/monday" in job["error"]


def test_curl_forget(run_curl_example):
    assert run_curl_example("/api/forget")["forgotten"] == 4
