"""Authentication, origin checks and request size limits."""

import http.client
import struct
import tracemalloc
import zlib

import pytest
from helpers import save_synthetic_crop
from web_server import TOKEN, build_image_upload, run_server, wait_for_job

from resight import ResightError
from resight.web.auth import AccessPolicy
from resight.web.middleware import MAX_UPLOAD_BYTES

AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}
MULTIPART_CONTENT_TYPE = "multipart/form-data; boundary=b"


def test_cross_origin_requests_and_unknown_hosts_are_rejected(api, populated_gallery):
    server_origin = str(api.base_url)
    for headers in [
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example"},
        {"Host": "elsewhere.example@localhost"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert api.get("/api/entries/1/thumbnail", headers=headers).status_code == 403, headers
        assert api.post("/api/forget", json={"ids": [1]}, headers=headers).status_code == 403
    assert len(populated_gallery) == 40
    for headers in [{"Origin": server_origin}, {"Host": "LOCALHOST:9"}, {"Host": "[::1]:9"}]:
        assert api.get("/api/health", headers=headers).status_code == 200
    assert api.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200  # navigation


def test_security_headers_and_disabled_routes(api, populated_gallery):
    assert api.get("/api/entries/1/thumbnail").headers["cache-control"] == "no-store"
    policy = api.get("/").headers["content-security-policy"]
    assert "default-src 'self'" in policy
    assert "frame-ancestors 'none'" in policy
    for route in ("/docs", "/redoc", "/static/%2e%2e/app.py"):
        assert api.get(route).status_code == 404


def test_token_is_required_on_every_route(populated_gallery):
    with run_server(populated_gallery, token=TOKEN) as api:
        routes = api.get("/openapi.json", headers=AUTH_HEADERS).json()["paths"]
        assert {"/api/embed", "/api/search", "/api/segment", "/api/add"} < set(routes)
        for route in [*routes, "/", "/openapi.json", "/session"]:
            for headers in ({}, {"Authorization": "Bearer é".encode()}):
                assert api.get(route, headers=headers).status_code == 401, route
        cookie = api.post("/session", headers=AUTH_HEADERS).headers["set-cookie"]
        assert (TOKEN in cookie, "HttpOnly" in cookie) == (False, True)
        assert api.get("/api/entries/1/thumbnail").status_code == 200


def test_public_server_allows_ip_addresses_and_configured_hosts():
    access = AccessPolicy("0.0.0.0", TOKEN, ["Cameras.example"])
    hosts = ("192.0.2.7:8000", "cameras.example", "elsewhere.example", "")
    assert [access.is_allowed_host(host) for host in hosts] == [True, True, False, False]
    assert not AccessPolicy().is_allowed_host("192.0.2.7:8000")


def test_add_path_is_restricted_to_allowed_directories(gallery, tmp_path):
    allowed_file = save_synthetic_crop(tmp_path / "shared/a.png", 1)
    private_file = save_synthetic_crop(tmp_path / "shared-not/b.png", 2)
    (tmp_path / "shared/link").symlink_to(private_file.parent)

    def post_add_path(api, path):
        return api.post("/api/add-path", json={"path": str(path)})

    with run_server(gallery, token=TOKEN) as api:
        api.headers.update(AUTH_HEADERS)
        assert "`add_from`" in post_add_path(api, allowed_file).json()["detail"]
    with run_server(gallery, token=TOKEN, allowed_directories=[allowed_file.parent]) as api:
        api.headers.update(AUTH_HEADERS)
        for path in (private_file, "shared/../shared-not", "shared/link/b.png", "absent"):
            assert post_add_path(api, tmp_path / path).status_code == 403
        assert "leads out" in wait_for_job(api, post_add_path(api, allowed_file.parent))["error"]
        assert wait_for_job(api, post_add_path(api, allowed_file))["result"]["total"] == 1


def test_filesystem_root_is_rejected_as_source():
    with pytest.raises(ResightError, match="whole disk"):
        AccessPolicy().validate_source_path("/.")


@pytest.mark.parametrize(
    ("content_type", "content_length"),
    [(MULTIPART_CONTENT_TYPE, 10**10), ("application/json", 2**21)],
)
def test_oversized_content_length_is_rejected_before_body(api, content_type, content_length):
    connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port, timeout=10)
    connection.request(
        "POST", "/api/add", headers={"Content-Type": content_type, "Content-Length": content_length}
    )
    assert connection.getresponse().status == 413
    connection.close()


def test_oversized_chunked_upload_is_not_buffered(api):
    def generate_body():
        yield b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'
        yield from [bytes(2**20)] * (MAX_UPLOAD_BYTES // 2**20 + 1)

    tracemalloc.start()
    response = api.post(
        "/api/search", content=generate_body(), headers={"Content-Type": MULTIPART_CONTENT_TYPE}
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (response.status_code, "100 MB" in response.json()["detail"]) == (413, True)
    assert peak_bytes < MAX_UPLOAD_BYTES / 5


@pytest.mark.filterwarnings("ignore:Image size")
def test_pixel_limit_is_checked_from_header(api):
    png = build_image_upload(1)[0][1][1]
    header = b"IHDR" + struct.pack(">II", 15_000, 15_000) + png[24:29]
    patched_png = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    for route in ("search", "embed", "segment", "add", "preview", "detect"):
        response = api.post(f"/api/{route}", files={"image": ("big.png", patched_png)})
        assert (response.status_code, "200 megapixels" in response.json()["detail"]) == (400, True)
