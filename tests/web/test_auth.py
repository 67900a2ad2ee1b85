"""A server without a token answers only the user who started it."""

import os
import re
import shutil
import socket
import subprocess
import sys

import httpx
import pytest
import uvicorn
from web_server import TOKEN, run_server, wait_for_job

import resight
from resight.web import auth, peer_credentials
from resight.web.peer_credentials import get_peer_uid

OTHER_UID = 65534

requires_peer_credentials = pytest.mark.skipif(
    not peer_credentials.can_identify_peers(), reason="needs Linux's sock_diag interface"
)


@pytest.fixture
def without_peer_credentials(monkeypatch):
    monkeypatch.setattr(peer_credentials, "get_peer_uid", lambda client, server: None)


def get_curl_status(uid, *arguments):
    process = subprocess.run(
        ["curl", "-qs", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *arguments],
        user=uid,
        cwd="/",
        capture_output=True,
        check=True,
    )
    return int(process.stdout)


@requires_peer_credentials
def test_other_user_cannot_add_or_read_owner_files(api, populated_gallery, synthetic_dataset):
    if os.geteuid() != 0 or not shutil.which("curl"):
        pytest.skip("needs root and curl, to connect as another user")
    add_request = ("--json", f'{{"path": "{synthetic_dataset}"}}', f"{api.base_url}/api/add-path")
    thumbnail_url = f"{api.base_url}/api/entries/1/thumbnail"
    assert get_curl_status(OTHER_UID, *add_request) == 403
    assert get_curl_status(OTHER_UID, thumbnail_url) == 403
    assert api.get("/api/jobs").json() == []
    assert get_curl_status(0, thumbnail_url) == 200
    assert get_curl_status(0, *add_request) == 202


@requires_peer_credentials
def test_every_route_refuses_other_uid(api, monkeypatch):
    routes = api.get("/openapi.json").json()["paths"]
    client_uid = os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: client_uid + 1)
    for route in [*routes, "/", "/?token=", "/openapi.json", "/session"]:
        for method in ("GET", "POST"):
            response = api.request(method, route, headers={"Authorization": "Bearer"})
            assert response.status_code == 403, route
            assert "only the user who started it" in response.json()["detail"]


@requires_peer_credentials
@pytest.mark.parametrize(
    ("server_host", "client_host"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.2", "127.0.0.2"),
        ("127.0.0.1", "::ffff:127.0.0.1"),  # as Java connects
        ("::1", "::1"),
    ],
)
def test_peer_uid_is_known_only_while_socket_is_open(server_host, client_host):
    family = socket.AF_INET6 if ":" in server_host else socket.AF_INET
    try:
        socket.create_server((client_host, 0), family=socket.AF_INET6, dualstack_ipv6=True).close()
    except OSError, ValueError:
        if ":" in client_host:
            pytest.skip("needs IPv6 on loopback")
    with socket.create_server((server_host, 0), family=family) as listener:
        server_address = listener.getsockname()[:2]
        client = socket.create_connection((client_host, server_address[1]))
        connection, client_address = listener.accept()
        with connection:
            with client:
                assert get_peer_uid(client_address[:2], server_address) == os.geteuid()
            # The kernel now reports uid 0, which would pass for the owner of root's server.
            assert get_peer_uid(client_address[:2], server_address) is None


@requires_peer_credentials
def test_listener_on_client_port_is_not_a_peer():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert get_peer_uid(listener.getsockname(), ("127.0.0.1", 1)) is None


def test_generated_token_signs_owner_in(gallery, synthetic_dataset, without_peer_credentials):
    with pytest.MonkeyPatch.context() as monkeypatch:
        tokens = iter([TOKEN, "the-session-secret"])
        monkeypatch.setattr(auth.secrets, "token_urlsafe", lambda: next(tokens))
        with run_server(gallery) as api:
            for route in ("/", "/?token=wrong", "/api/health", f"/api/health?token={TOKEN}"):
                assert api.get(route).status_code == 401, route
            assert api.get("/api/health", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
            page = api.get(f"/?token={TOKEN}", follow_redirects=True)
            assert (page.status_code, page.url.query) == (200, b"")
            assert TOKEN not in api.cookies.values()
            response = api.post(
                "/api/add-path", json={"path": str(synthetic_dataset / "person_00")}
            )
            assert wait_for_job(api, response)["result"]["added"] == 4


def capture_address(gallery, monkeypatch, **options):
    addresses = []
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: None)
    resight.serve(gallery, port=0, on_ready=addresses.append, **options)
    return addresses[0]


def test_address_carries_only_a_generated_token(gallery, monkeypatch, without_peer_credentials):
    addresses = [capture_address(gallery, monkeypatch) for _ in range(2)]
    tokens = {httpx.URL(address).params["token"] for address in addresses}
    assert [len(token) for token in tokens] == [43, 43]
    assert re.fullmatch(
        r"http://127\.0\.0\.1:\d+", capture_address(gallery, monkeypatch, token=TOKEN)
    )


@requires_peer_credentials
def test_address_has_no_token_where_peers_are_identified(gallery, monkeypatch):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", capture_address(gallery, monkeypatch))


def test_other_platform_generates_token(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    access = auth.AccessPolicy()
    assert access.is_valid_token(access.token)
    assert not access.is_authorized(("127.0.0.1", 2), ("127.0.0.1", 1), "", "")


def test_signing_out_ends_that_session_alone(gallery):
    with run_server(gallery, token=TOKEN) as api:
        cookies = []
        for _ in range(2):
            response = api.post("/session", headers={"Authorization": f"Bearer {TOKEN}"})
            cookies.append(response.headers["set-cookie"].partition(";")[0])
        assert api.get("/api/overview").json()["can_sign_out"]
        assert api.delete("/session").status_code == 204
        assert not api.cookies
        statuses = [api.get("/api/health", headers={"Cookie": c}).status_code for c in cookies]
        assert statuses == [200, 401]
