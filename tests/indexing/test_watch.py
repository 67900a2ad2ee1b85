"""`watch` on loopback servers, with synthetic people and a threshold detector."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from itertools import pairwise
from pathlib import Path

import pytest
from stream_servers import PASSWORD, HttpStreamServer, RtspServer, find_free_port, write_clip
from synthetic_videos import detect_on_black_background, draw_scene

import resight
from resight import ResightError
from resight.datasets.synthetic import draw_synthetic_person
from resight.indexing import stream_session
from resight.io.stream import StreamReader

ANN, BOB = 1, 4
ANN_LEFT, BOB_LEFT = 40, 300
TIMEOUT = "20s"  # reached only by a failing test


@pytest.fixture(autouse=True)
def threshold_detector(monkeypatch):
    monkeypatch.setattr(resight.Scanning, "detect", detect_on_black_background)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """One second in which both people stand still."""
    scene = draw_scene((ANN, ANN_LEFT), (BOB, BOB_LEFT))
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", [scene] * 10, 10)


@pytest.fixture
def server(clip):
    with HttpStreamServer(clip) as http_server:
        yield http_server


def read_until(events, kind, count=1):
    """Return the events up to the `count`-th of `kind`."""
    seen = []
    for event in events:
        seen.append(event)
        if sum(other.event == kind for other in seen) == count:
            return seen
    pytest.fail(f"expected {count} {kind!r} events, got {seen}")


def read_stored_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def test_two_streams_alert_reconnect_and_are_indexed(server, gallery, tmp_path):
    urls = [server.get_url("door?token=T0KEN"), server.get_url("hall")]
    cameras = {f"http://{server.address}/{path}" for path in ("door", "hall")}
    query = draw_synthetic_person(ANN, 7)
    events = resight.watch(urls, gallery=gallery, queries=query, duration=TIMEOUT)
    seen = read_until(events, "match", 2)
    server.disconnect_clients()
    seen += read_until(events, "match", 2)
    assert len(gallery) == 4  # the tracks before the disconnection
    events.close()

    matches = [event for event in seen if event.event == "match"]
    assert {event.camera for event in matches} == cameras
    assert all(abs(event.box_xyxy[0] - ANN_LEFT) < 10 and event.thumbnail for event in matches)
    assert [event.event for event in seen].count("disconnected") == 2
    assert gallery.cameras() == dict.fromkeys(cameras, 4)
    hit = resight.search(query, gallery)[0]
    assert abs(hit.box_xyxy[0] - ANN_LEFT) < 10
    assert abs(hit.time - time.time()) < 60
    recorded = read_stored_bytes(tmp_path / "gallery") + repr(seen).encode()
    assert PASSWORD.encode() not in recorded
    assert b"T0KEN" not in recorded
    assert resight.forget(gallery, path=urls[0]) == 4


def test_expiry_erases_only_the_watched_stream(clip, gallery):
    resight.index([draw_synthetic_person(BOB, 1), clip], gallery)
    indexed_count = len(gallery)
    kinds = [event.event for event in resight.watch(clip, gallery=gallery)]
    assert sorted(kinds) == sorted(["connected", *["enter", "leave", "indexed"] * 2])
    assert len(gallery) == indexed_count + 2
    time.sleep(0.5)
    events = resight.watch(clip, gallery=gallery, expire="0.5s")
    assert read_until(events, "expired")[-1].entry_count == 2
    assert len(gallery) == indexed_count
    events.close()


def test_slow_consumer_gets_the_newest_frame(server):
    stop = threading.Event()
    reader = StreamReader(server.get_url("door"), stop, lambda failure: None)
    reader.thread.start()
    frames, deadline = [], time.monotonic() + 20
    while len(frames) < 3:
        assert time.monotonic() < deadline
        time.sleep(0.6)
        requested_at = time.monotonic()
        if frame := reader.read_newest_frame():
            frames.append(frame)
            assert requested_at - frame.received_at < 0.5
    stop.set()
    assert all(b.received_at - a.received_at > 0.2 for a, b in pairwise(frames))


def test_failure_names_the_cause_without_credentials(server, model, monkeypatch):
    monkeypatch.setattr(stream_session, "STARTUP_TIMEOUT_S", 0.2)
    password = "wr0ng" + "Passw0rd"
    for address, cause in (
        (f"http://viewer:{password}@{server.address}/door", "401"),
        (f"rtsp://viewer:{password}@127.0.0.1:{find_free_port()}/door", "Connection refused"),
        (f"rstp://viewer:{password}@{server.address}/door", "Protocol not found"),
        ("missing.mp4", "No such file"),
        (99, "camera://99"),
    ):
        with pytest.raises(ResightError, match=cause) as raised:
            list(resight.watch(address, model=model, duration=TIMEOUT))
        assert password not in "".join(traceback.format_exception(raised.value))


def test_offline_stream_does_not_stop_the_others(server, model, monkeypatch):
    monkeypatch.setattr(stream_session, "STARTUP_TIMEOUT_S", 0)
    urls = [server.get_url("door"), f"rtsp://127.0.0.1:{find_free_port()}/hall"]
    events = resight.watch(urls, cameras=["door", "hall"], model=model, duration=TIMEOUT)
    seen = {(event.camera, event.event) for event in read_until(events, "enter")}
    assert seen == {("door", "connected"), ("door", "enter"), ("hall", "disconnected")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0", "0"], "given twice"),
        (["0", "--expire", "1h"], "add --gallery"),
        (["0", "--duration", "soon"], "not a duration"),
        (["0", "1", "--camera", "door"], "each of the 2 streams"),
    ],
)
def test_bad_usage_is_refused(cli, arguments, message):
    assert cli("watch", *arguments).assert_error(message)


@pytest.mark.parametrize(
    "signal_number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_signal_writes_open_tracks(server, tmp_path, signal_number):
    script = (
        "import resight, synthetic_videos; from resight.cli.main import main; "
        "resight.Scanning.detect = synthetic_videos.detect_on_black_background; main()"
    )
    options = ["--gallery", tmp_path / "gallery", "--json", "--duration", TIMEOUT]
    with subprocess.Popen(
        [sys.executable, "-c", script, "watch", server.get_url("door"), *options],
        cwd=Path(__file__).parents[1] / "support",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        kinds = [json.loads(process.stdout.readline())["event"] for _ in range(3)]
        assert kinds == ["connected", "enter", "enter"]
        process.send_signal(signal_number)
        kinds = sorted(json.loads(line)["event"] for line in process.stdout)
    assert (process.returncode, kinds) == (0, ["indexed", "indexed", "leave", "leave"])
    assert resight.info(tmp_path / "gallery")["entries"] == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs MediaMTX on PATH")
def test_rtsp_stream_resumes_after_server_restart(clip, model, tmp_path):
    with RtspServer("mediamtx", tmp_path, clip, {"door": time.monotonic()}) as server:
        query = draw_synthetic_person(ANN, 7)
        events = resight.watch(server.get_url("door"), queries=query, model=model, duration=TIMEOUT)
        first = read_until(events, "match")[-1]
        server.stop()
        read_until(events, "leave", 2)
        server.start()
        assert read_until(events, "match")[-1].track_id == first.track_id
        events.close()
