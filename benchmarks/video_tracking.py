"""IDF1 and HOTA of `resight track` and of ByteTrack on the same boxes, by TrackEval.

uv pip install trackers trackeval
python benchmarks/video_tracking.py MOT17_DIR/MOT17-02-FRCNN MOT17_DIR/MOT17-09-FRCNN
"""

import contextlib
import io
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import supervision
import trackers
import trackeval
from timing import print_table

import resight
from resight.detection.loading import load_detector
from resight.io.files import find_images
from resight.io.video import read_sequence_frame_rate
from resight.tracking.tracker import MIN_PROVIDED_CONFIDENCE

SAMPLED_FPS = 2


def evaluate_rows(
    sequence: Path, rows: np.ndarray, frame_numbers: list[int]
) -> tuple[float, float]:
    """Return IDF1 and HOTA in percent of `rows`, (frame, id, *box_xyxy), on `frame_numbers`."""
    truth = np.loadtxt(sequence / "gt/gt.txt", delimiter=",")
    sizes = rows[:, 4:6] - rows[:, 2:4]
    predicted = np.column_stack([rows[:, :2], rows[:, 2:4] + 1, sizes, np.ones(len(rows))])
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        for name, table in (("video/gt/gt.txt", truth), ("tracker/data/video.txt", predicted)):
            table = table[np.isin(table[:, 0], frame_numbers)]
            table[:, 0] = np.searchsorted(frame_numbers, table[:, 0]) + 1
            Path(directory, name).parent.mkdir(parents=True)
            np.savetxt(Path(directory, name), table, "%g", ",")
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "GT_FOLDER": directory,
                "TRACKERS_FOLDER": directory,
                "TRACKERS_TO_EVAL": ["tracker"],
                "SEQ_INFO": {"video": len(frame_numbers)},
                "SKIP_SPLIT_FOL": True,
            }
        )
        raw = dataset.get_raw_seq_data("tracker", "video")
        data = dataset.get_preprocessed_seq_data(raw, "pedestrian")
        idf1 = trackeval.metrics.Identity().eval_sequence(data)["IDF1"]
        return 100 * idf1, 100 * trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean()


def run_bytetrack(boxes: dict[int, np.ndarray], fps: float, **options: float) -> np.ndarray:
    """`boxes` holds (*box_xyxy, confidence) rows by frame number."""
    tracker, rows = trackers.ByteTrackTracker(frame_rate=fps, **options), []
    for number, table in boxes.items():
        tracked = tracker.update(supervision.Detections(table[:, :4], confidence=table[:, 4]))
        pairs = zip(tracked.tracker_id, tracked.xyxy, strict=True)
        rows += [(number, track_id + 1, *box) for track_id, box in pairs if track_id >= 0]
    return np.reshape(rows, (-1, 6))


def detect_sequence(sequence: Path) -> dict[int, np.ndarray]:
    detector, scanning = load_detector(), resight.Scanning()
    return {
        number: np.reshape(
            [(*d.box_xyxy, d.confidence) for d in scanning.detect(file, detector.low_confidence)],
            (-1, 5),
        )
        for number, file in enumerate(find_images(sequence / "img1"), 1)
    }


def read_public_detections(sequence: Path, frame_count: int) -> dict[int, np.ndarray]:
    table = np.loadtxt(sequence / "det/det.txt", delimiter=",")
    boxes = np.column_stack([table[:, 2:4] - 1, table[:, 2:4] - 1 + table[:, 4:6], table[:, 6]])
    return {number: boxes[table[:, 0] == number] for number in range(1, frame_count + 1)}


def run_resight(sequence: Path, boxes: dict[int, np.ndarray], fps: float | None) -> dict:
    """Return the rows of `track`, and those that its `Tracker` returned frame by frame."""
    online_rows, associate = [], resight.Tracker.associate
    frame_rate = read_sequence_frame_rate(sequence)

    def record_tracks(
        tracker: resight.Tracker, image: object, time_s: float, *rest: object
    ) -> list:
        tracks = associate(tracker, image, time_s, *rest)
        online_rows.extend((round(time_s * frame_rate) + 1, t.id, *t.box_xyxy) for t in tracks)
        return tracks

    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(resight.Tracker, "associate", record_tracks),
    ):
        file = Path(directory, "boxes.csv")
        rows = [
            (number, *row)
            for number, table in boxes.items()
            for row in np.add(table, (1, 1, 1, 1, 0))
        ]
        np.savetxt(file, rows, "%g", ",", header="frame,x1,y1,x2,y2,confidence", comments="")
        result = resight.track(sequence, boxes=file, fps=fps)
    return {
        "`Tracker`": np.array(online_rows),
        "`track`": np.column_stack([result.frame_numbers, result.ids, result.boxes_xyxy]),
    }


def main(sequences: list[Path]) -> None:
    scores = defaultdict(dict)
    for sequence in sequences:
        frame_rate, detected = read_sequence_frame_rate(sequence), detect_sequence(sequence)
        step = round(frame_rate / SAMPLED_FPS)
        for name, boxes, fps in (
            ("bundled detector", detected, None),
            (
                f"bundled detector, {SAMPLED_FPS} fps",
                dict(list(detected.items())[::step]),
                SAMPLED_FPS,
            ),
            ("public boxes", read_public_detections(sequence, len(detected)), None),
        ):
            results = {
                "ByteTrack": run_bytetrack(boxes, fps or frame_rate),
                "ByteTrack at our threshold": run_bytetrack(
                    boxes,
                    fps or frame_rate,
                    track_activation_threshold=MIN_PROVIDED_CONFIDENCE,
                    high_conf_det_threshold=MIN_PROVIDED_CONFIDENCE,
                ),
            } | run_resight(sequence, boxes, fps)
            for tracker, rows in results.items():
                pair = evaluate_rows(sequence, rows, list(boxes))
                scores[f"{sequence.name[:8]}, {name}"][tracker] = "{:.1f} / {:.1f}".format(*pair)
    print_table(("IDF1 / HOTA", *results), *((name, *row.values()) for name, row in scores.items()))


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
