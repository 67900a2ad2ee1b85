"""The time and accuracy of a whole `search` of 1080p H.264 video, beside another release.

python benchmarks/video_search.py ADL_RUNDLE_6_DIR [OTHER_RELEASE/src]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
from PIL import Image
from timing import print_table

from resight.io.files import find_images
from resight.io.mot import read_mot_detections
from resight.io.video import read_sequence_frame_rate
from resight.ops.boxes import clip_box, compute_box_iou

BT601 = 6


def encode_video(path: Path, files: list[str], rate: int) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=rate, options={"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = Image.open(files[0]).size
        stream.codec_context.colorspace = BT601  # what PyAV converts to; untagged HD means BT.709
        for file in files:
            container.mux(stream.encode(av.VideoFrame.from_image(Image.open(file))))
        container.mux(stream.encode())


def write_queries(directory: Path, ground_truth: dict, files: list[str]) -> None:
    """Write each identity's least occluded box as IDENTITY.png."""
    size, observations = Image.open(files[0]).size, defaultdict(list)
    for number, detections in ground_truth.items():
        boxes = [detection.box_xyxy for detection in detections]
        iou_sums = (compute_box_iou(boxes, boxes) - np.eye(len(boxes))).sum(1)
        for detection, iou_sum in zip(detections, iou_sums, strict=True):
            if box := clip_box(detection.box_xyxy, size):
                occlusion = iou_sum + 1 - compute_box_iou(box, detection.box_xyxy).item()
                observations[detection.track_id].append((occlusion, box[1] - box[3], number, box))
    directory.mkdir()
    for identity, candidates in observations.items():
        *_, number, box = min(candidates)
        Image.open(files[number - 1]).crop(box).save(directory / f"{identity}.png")


def run_search(source_directory: str, *arguments: object) -> tuple[list[dict], float, float]:
    """Return the hits, and the CPU and wall-clock seconds of the process."""
    command = [sys.executable, "-m", "resight", "search", *map(str, arguments), "--json"]
    cpu_s, wall_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source_directory})
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_s
    return json.loads(output), cpu_s, time.perf_counter() - wall_s


def compute_precision_recall(hits: list[dict], ground_truth: dict, times_s: np.ndarray) -> list:
    """Return the means over the queries, of the time that matches cover. No match counts as 0."""
    rows = []
    for query in {hit["query"] for hit in hits}:
        identity = int(Path(query).stem)
        is_present = np.array(
            [
                any(detection.track_id == identity for detection in ground_truth.get(number, ()))
                for number in range(1, len(times_s) + 1)
            ]
        )
        is_reported = np.zeros_like(is_present)
        for hit in hits:
            if hit["query"] == query and hit["match"]:
                is_reported |= (times_s >= hit["start_s"]) & (times_s < hit["end_s"])
        overlap = (is_present & is_reported).sum()
        rows.append((overlap / max(1, is_reported.sum()), overlap / is_present.sum()))
    return [f"{mean:.3f}" for mean in np.mean(rows, axis=0)]


def main(directory: Path, sequence: Path, other_releases: list[str]) -> None:
    ground_truth, files = (
        read_mot_detections(sequence / "gt/gt.txt"),
        find_images(sequence / "img1"),
    )
    rate = round(read_sequence_frame_rate(sequence))
    encode_video(video := directory / "video.mp4", files, rate)
    write_queries(queries := directory / "queries", ground_truth, files)
    rows = []
    for release in ["", *other_releases]:
        hits, cpu_s, wall_s = run_search(release, queries, video, "--each")
        scores = compute_precision_recall(hits, ground_truth, np.arange(len(files)) / rate)
        rows.append((release or "This release", f"{cpu_s:.1f}", f"{wall_s:.1f}", *scores))
    print_table(("", "CPU, s", "Wall clock, s", "Precision", "Recall"), *rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name), Path(sys.argv[1]), sys.argv[2:])
