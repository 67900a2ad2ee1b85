"""Alert latency, memory and recovery of `resight watch` on RTSP streams from MediaMTX.

    python benchmarks/watch.py one-by-one-person-detection.mp4 [--streams 4] [--minutes 60]

The video is Intel's sample of that name (CC BY 4.0). Each stream loops one minute that is cut from
it: the empty room, with 5 s of the first visitor, whom `--for` names, and 5 s of the second. The
query is a later frame. Latency runs from when the visitor's first frame is sent until the alert is
read from stdout. Midway the server is killed for 10 s. Linux only.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import av
import numpy as np
from timing import print_table

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from stream_servers import PASSWORD, RtspServer, write_clip

RATE = 10
LOOP_S, VISIT_S = 60, 5
TARGET_AT_S, IMPOSTOR_AT_S = 20, 50  # in the loop
TARGET_FROM_S, IMPOSTOR_FROM_S, QUERY_AT_S = 7, 24, 17  # in the video
OUTAGE_S = 10

type TimedEvent = tuple[float, dict]


def write_inputs(video: Path, clip: Path, query: Path) -> None:
    with av.open(video) as source:
        frames = list(islice(source.decode(video=0), RATE * (IMPOSTOR_FROM_S + VISIT_S)))
    frames[RATE * QUERY_AT_S].to_image().save(query)
    numbers = np.arange(RATE * LOOP_S) % (RATE * 5)  # the room is empty for the first 5 s
    for at_s, from_s in ((TARGET_AT_S, TARGET_FROM_S), (IMPOSTOR_AT_S, IMPOSTOR_FROM_S)):
        numbers[RATE * at_s :][: RATE * VISIT_S] = RATE * from_s + np.arange(RATE * VISIT_S)
    write_clip(clip, (frames[number].to_image() for number in numbers), RATE)


def read_rss_mb(pid: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def score_alerts(
    events: list[TimedEvent], origins: dict[str, float], intervals: list[tuple[float, float]]
) -> tuple[list[float], int, int]:
    """Return the latencies, the visit count within `intervals`, and the false alert count."""
    latencies, visit_count, false_count = [], 0, 0
    for camera, origin in origins.items():
        alerts = [t for t, e in events if (e["event"], e["camera"]) == ("match", camera)]
        false_count += sum((t - origin - TARGET_AT_S) % LOOP_S > 2 * VISIT_S for t in alerts)
        for sent_at in np.arange(origin + TARGET_AT_S, intervals[-1][1], LOOP_S):
            if any(start <= sent_at <= end - VISIT_S for start, end in intervals):
                visit_count += 1
                latencies += [t - sent_at for t in alerts if 0 <= t - sent_at <= 2 * VISIT_S][:1]
    return latencies, visit_count, false_count


def measure_watch(arguments: argparse.Namespace, directory: Path) -> None:
    clip, query = directory / "clip.mp4", directory / "query.png"
    write_inputs(arguments.video, clip, query)
    started_at, duration_s = time.monotonic(), 60 * arguments.minutes
    origins = {
        f"camera{n}": started_at - n * LOOP_S / arguments.streams for n in range(arguments.streams)
    }
    events: list[TimedEvent] = []
    rss_mb = []
    with RtspServer(arguments.mediamtx, directory, clip, origins) as server:
        command = [sys.executable, "-m", "resight", "watch", *map(server.get_url, origins)]
        command += [f"--camera={camera}" for camera in origins]
        command += ["--for", query, "--gallery", directory / "gallery", "--expire", "20m", "--json"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        timed_events = ((time.monotonic(), json.loads(line)) for line in process.stdout)
        reader = threading.Thread(target=lambda: [events.append(event) for event in timed_events])
        reader.start()
        try:
            for tenth in range(1, 11):
                time.sleep(max(0, started_at + tenth * duration_s / 10 - time.monotonic()))
                rss_mb.append(read_rss_mb(process.pid))
                print(f"{tenth}0%: {rss_mb[-1]:.0f} MB, {len(events)} events", flush=True)
                if tenth == 5:
                    killed_at = time.monotonic()
                    server.stop()
                    time.sleep(OUTAGE_S)
                    server.start()
                    restarted_at = time.monotonic()
        finally:
            stopped_at = time.monotonic()
            os.kill(process.pid, signal.SIGTERM)
            _, status, usage = os.wait4(process.pid, 0)
            stop_duration_s = time.monotonic() - stopped_at
            reader.join()

    connected = [time_s for time_s, event in events if event["event"] == "connected"]
    first_at = max(time_s for time_s in connected if time_s < killed_at)
    resumed = [time_s for time_s in connected if time_s > restarted_at]
    intervals = [(first_at, killed_at), (max(resumed), stopped_at)]
    latencies, visit_count, false_count = score_alerts(events, origins, intervals)
    stored = b"".join(f.read_bytes() for f in (directory / "gallery").rglob("*") if f.is_file())
    print_table(
        ("Measure", "Value"),
        ("Streams; minutes", f"{arguments.streams}; {arguments.minutes:g}"),
        ("Visits with an alert; false alerts", f"{len(latencies)} of {visit_count}; {false_count}"),
        ("Latency in s: median, 95%, maximum", np.percentile(latencies, [50, 95, 100]).round(2)),
        ("Streams resumed; s after restart", f"{len(resumed)}; {max(resumed) - restarted_at:.1f}"),
        ("Memory in MB at each tenth", " ".join(f"{size:.0f}" for size in rss_mb)),
        ("CPU, in cores", f"{(usage.ru_utime + usage.ru_stime) / duration_s:.2f}"),
        ("Exit status after SIGTERM; s", f"{status}; {stop_duration_s:.1f}"),
        ("Password stored or printed", PASSWORD.encode() in stored or PASSWORD in str(events)),
        ("Events", dict(Counter(event["event"] for _, event in events))),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--mediamtx", default="mediamtx", help="the server's program")
    with tempfile.TemporaryDirectory() as directory:
        measure_watch(parser.parse_args(), Path(directory))


if __name__ == "__main__":
    main()
