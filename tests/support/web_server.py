"""A real server on a free loopback port, in a thread, so that tests can swap the detector."""

import io
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

import resight
from resight.datasets.synthetic import draw_synthetic_person
from resight.web.app import create_app
from resight.web.auth import AccessPolicy
from resight.web.state import AppState

TOKEN = "a-secret-of-enough-length"


@contextmanager
def run_server(gallery, **access):
    """Yield a client, which sends no token by default."""
    app = create_app(AppState(gallery, AccessPolicy(**access), resight.Scanning(), "cpu"))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def encode_image(image, image_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def build_image_upload(identity, view=7, name="photo.png"):
    """The `files` of a request."""
    return [("image", (name, encode_image(draw_synthetic_person(identity, view))))]


def wait_for_job(client, response):
    """Wait for the job that a request to add by path has started."""
    assert response.status_code == 202, response.text
    job, deadline = response.json(), time.monotonic() + 60
    while job["state"] in ("waiting", "running") and time.monotonic() < deadline:
        time.sleep(0.02)
        job = client.get(f"/api/jobs/{job['id']}").json()
    return job


def wait_until(get_result, timeout_s=30):
    """Return the first true result of `get_result`."""
    deadline = time.monotonic() + timeout_s
    while not (result := get_result()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
