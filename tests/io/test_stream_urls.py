import os

import pytest

from resight.io.stream_urls import redact_url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://admin:secret@cam:554/Channels/101", "rtsp://cam:554/Channels/101"),
        ("rtsp://admin:se@c/r#e?t@cam/live", "rtsp://cam/live"),
        ("rtsp://admin:secret@[::1]:554/live", "rtsp://[::1]:554/live"),
        ("rtsp://admin:se?c=ret@cam/live", "rtsp://***"),
        ("rtsp://admin:secret", "rtsp://***"),
        ("admin:secret@cam/live", "cam/live"),
        ("rtsp:/admin:secret@cam/live", "cam/live"),
        ("https://cam/live.m3u8?token=secret#secret", "https://cam/live.m3u8"),
        ("http://cam/video?user=a@example.org&pwd=secret", "http://cam/video"),
        ("http://cam/video?secret", "http://cam/video"),
        ("srt://cam:9000?passphrase=secret", "srt://cam:9000"),
        ("rtsp://cam/monitor?channel=2&subtype=0&key=x", "rtsp://cam/monitor?channel=2&subtype=0"),
        ("rtsp://cam/user=admin_password=secret_channel=1.sdp", "rtsp://cam/?channel=1"),
        ("0", "camera://0"),
        ("door.mp4", os.path.abspath("door.mp4")),
    ],
)
def test_credentials_are_removed(url, expected):
    assert redact_url(url) == expected
