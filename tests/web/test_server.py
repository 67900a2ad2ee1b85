import re
import signal
import socket
import subprocess
import sys

import httpx
from web_server import TOKEN, build_image_upload

from resight import errors


def test_serve_creates_gallery_and_exits_cleanly_on_sigint(tmp_path):
    command = [sys.executable, "-m", "resight", "serve", "--gallery", "new", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--device", "cpu"], cwd=tmp_path, **pipes) as server:
        try:
            (address,) = re.findall(r"http://127\.0\.0\.1:\d+", server.stdout.readline())
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as api:
                assert api.post("/api/add", files=build_image_upload(1)).json()["total"] == 1
                assert api.post("/api/search", files=build_image_upload(1)).json()["found"]
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.communicate(timeout=30), server.returncode) == (("", ""), 0)
    assert [path.name for path in tmp_path.iterdir()] == ["new"]


def test_invalid_settings_are_rejected_before_gallery_creation(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("RESIGHT_TOKEN", raising=False)
    serve_command = ("serve", "--gallery", tmp_path / "new")
    for host in ("0.0.0.0", "::", ""):
        assert cli(*serve_command, "--host", host).assert_error("needs a token", "RESIGHT_TOKEN")
    assert cli(*serve_command, "--allow-host", "cameras.example").assert_error("needs a token")
    assert cli(*serve_command, "--token", "short").assert_error("16 or more")
    assert cli(*serve_command, "--token", TOKEN, "--add-from", tmp_path / "absent").assert_error(
        "not a directory"
    )
    assert cli(*serve_command, "--port", 70_000).assert_error("--port")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert cli(*serve_command, "--port", listener.getsockname()[1]).assert_error(
            "in use", "--port"
        )
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert cli(*serve_command).assert_error('pip install ".[web]"')
    assert not list(tmp_path.iterdir())
