"""Live streams, watches and alerts."""

import socket
import threading
from pathlib import Path

import pytest
from stream_servers import PASSWORD, HttpStreamServer, write_clip
from synthetic_videos import SIZE, draw_scene
from web_server import TOKEN, build_image_upload, run_server, wait_until

from resight.io.stream import StreamReader


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """One second in which people 1 and 4 stand still."""
    scene = draw_scene((1, 40), (4, 300))
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", [scene] * 10, 10)


def test_stream_shows_boxes_alerts_and_never_reveals_its_password(api, gallery, clip, caplog):
    bodies = []
    api.event_hooks["response"].append(lambda response: bodies.append(response.read()))

    def find_match():
        return next(
            (a for a in api.get("/api/alerts").json()["alerts"] if a["verdict"] == "match"), None
        )

    with HttpStreamServer(clip) as server:
        request = {"url": server.get_url("door"), "camera": "door"}
        url = f"/api/streams/{api.post('/api/streams', json=request).json()['id']}"
        assert "already" in api.post("/api/streams", json=request).json()["detail"]
        assert api.post("/api/streams", json=request | {"expire": 1}).status_code == 422
        wait_until(lambda: api.get("/api/streams").json()["streams"][0]["people"] == 2)

        review = api.post("/api/reviews", files=build_image_upload(4)).json()
        assert api.post("/api/watches", json={"review_id": review["id"]}).status_code == 201
        alert = wait_until(find_match)
        assert (alert["camera"], alert["review_id"]) == ("door", review["id"])
        assert alert["box_xyxy"][0] == pytest.approx(300, abs=12)
        wait_until(lambda: "match" in api.get(f"{url}/frame").text)
        frame = api.get(f"{url}/frame").json()
        assert (frame["width"], frame["height"]) == SIZE
        assert [p["track_id"] for p in frame["people"] if p["verdict"] == "match"] == [
            alert["track_id"]
        ]
        assert api.delete(url).status_code == 204

    assert [entry["kind"] for entry in api.get("/api/entries").json()["entries"]] == ["live"] * 2
    stored = b"".join(path.read_bytes() for path in Path(gallery.store.name).glob("gallery.*"))
    assert PASSWORD.encode() not in b"".join([*bodies, stored, caplog.text.encode()])

    api.post(
        "/api/forget/confirm", json={"ids": [find_match()["entry_id"]], "review_id": review["id"]}
    )
    assert (
        api.get("/api/alerts").json()["alerts"] == api.get("/api/watches").json()["watches"] == []
    )
    assert len(gallery) == 1


def test_stream_reads_only_the_files_that_may_be_added(gallery, clip, tmp_path):
    allowed = tmp_path / "allowed"
    allowed.mkdir()
    (allowed / "own.mp4").write_bytes(clip.read_bytes())
    (allowed / "link.mp4").symlink_to(clip)
    (allowed / "list.mp4").write_text("ffconcat version 1.0\nfile link.mp4\n")
    statuses = dict.fromkeys([clip, allowed / "link.mp4", "99"], 403)
    statuses |= dict.fromkeys(
        [allowed / "list.mp4", f"file://{clip}", f"concat:{clip}", f"cache:{clip}", "clip.mp4"], 400
    )
    with run_server(gallery, token=TOKEN, allowed_directories=[allowed]) as api:
        api.headers["Authorization"] = f"Bearer {TOKEN}"
        for url, status in (statuses | {allowed / "own.mp4": 201}).items():
            assert api.post("/api/streams", json={"url": str(url)}).status_code == status, url
        wait_until(lambda: api.get("/api/streams").json()["streams"][0]["state"] == "ended")
    assert len(gallery) == 2


@pytest.mark.parametrize("is_restricted", [False, True])
def test_restricted_playlist_does_not_open_a_local_file(clip, is_restricted):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nfile://{clip}\n#EXT-X-ENDLIST\n"
    statuses, stop = [], threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"tcp://127.0.0.1:{listener.getsockname()[1]}/list.m3u8"
        reader = StreamReader(url, stop, statuses.append, is_restricted)
        reader.thread.start()
        with listener.accept()[0] as connection:
            connection.sendall(playlist.encode())
        wait_until(lambda: statuses)
        stop.set()
    is_connected = statuses[0] is None
    assert is_connected != is_restricted
