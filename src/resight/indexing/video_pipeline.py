"""Sampling a video, and detecting and tracking its people."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from resight.detection.loading import load_detector
from resight.detection.motion_gate import MotionGate
from resight.errors import ResightError, UnreadableFileError
from resight.gallery.entries import FileRecord
from resight.indexing.inputs import InputSource, Scanning, find_inputs, open_upload
from resight.inference.embedder import Model
from resight.io.files import PathLike
from resight.io.mot import read_mot_detections, validate_box_coverage
from resight.io.video import FrameSource, SampledFrame, create_frame_source, sample_frames
from resight.ops.batching import map_parallel
from resight.ops.boxes import Detection, scale_box
from resight.ops.skipping import summary_log
from resight.progress import track_progress
from resight.results import Entry, ScanSummary
from resight.tracking.observation import extract_observations
from resight.tracking.track import Track, Tracklet
from resight.tracking.tracker import MIN_PROVIDED_CONFIDENCE, Tracker
from resight.type_aliases import Box, Float32Array

__all__ = ["WORKER_COUNT", "VideoPipeline", "extract_observations", "extract_video_record"]

WORKER_COUNT = min(8, os.process_cpu_count() or 1) + 1

type _DecodedFrame = tuple[SampledFrame, Image.Image | None]  # None where there is no motion


@dataclass
class VideoPipeline:
    """Feeds one video to a tracker, once. It holds only a few frames at a time."""

    video: FrameSource
    scanning: Scanning
    fps: float | None  # None for every frame
    keeps_all_boxes: bool = True  # whether each box of `scanning.boxes` may start a track
    frame_count: int = 0  # sampled
    moving_frame_count: int = 0  # the sampled frames that passed the motion gate
    frame_size: tuple[int, int] = (0, 0)  # (width, height) of the last sampled frame

    def __post_init__(self) -> None:
        boxes = self.scanning.boxes
        self._provided = {} if boxes is None else read_mot_detections(Path(boxes))
        self._detector = None if self._provided else load_detector(self.scanning.detector)

    def iter_tracks(self, tracker: Tracker) -> Iterator[tuple[SampledFrame, list[Track]]]:
        """Yield each sampled frame with its tracks; then finish `tracker` and log any problem."""
        min_confidence = self._get_min_confidence()
        results = map_parallel(self._detect_people, self._iter_decoded_frames(), WORKER_COUNT)
        first = next(results, None)  # opens the file, which sets `declared_duration_s`
        total_s = round(self.video.declared_duration_s or 0)
        time_s = 0.0
        with track_progress("scanning seconds", total_s) as advance:
            for (sampled, image), detections in chain(filter(None, [first]), results):
                self.frame_count += 1
                self.moving_frame_count += image is not None
                time_s = max(time_s, sampled.frame.time_s)  # a file's timestamps may jitter
                interval_s = sampled.start_s, sampled.end_s
                if image is None:
                    tracks = tracker.repeat_frame(time_s, interval_s)
                else:
                    tracks = tracker.associate(
                        image, time_s, detections, min_confidence, interval_s
                    )
                yield sampled, tracks
                advance(round(sampled.end_s) - round(sampled.start_s))
        tracker.finish()
        self._report_problems()

    def build_summary(self, track_count: int) -> ScanSummary:
        return ScanSummary(
            self.video.path,
            round(self.video.duration_s, 3),
            self.frame_count,
            self.moving_frame_count,
            track_count,
            self.video.decode_error,
        )

    def _get_min_confidence(self) -> float:
        if self._detector:
            return self._detector.min_confidence
        if self.keeps_all_boxes:
            return 0
        # The scale of another detector's scores is unknown, so the better half always counts.
        confidences = (box.confidence for boxes in self._provided.values() for box in boxes)
        return min(MIN_PROVIDED_CONFIDENCE, median(confidences))

    def _iter_decoded_frames(self) -> Iterator[_DecodedFrame]:
        gate, failure = None, None
        if self._detector:
            gate = MotionGate(self.scanning.detector_size or self._detector.long_side)
        for sampled in sample_frames(self.video, self.fps, self._provided):
            try:
                image = sampled.frame.image()
            except UnreadableFileError as error:
                failure = error
                self.video.decode_error = f"some of its frames are unreadable ({error})"
                continue
            self.frame_size = image.size
            yield sampled, image if not gate or gate.detect_motion(image) else None
        if failure and not any(self.frame_size):
            raise UnreadableFileError(f"cannot read {self.video.path}: {failure}")

    def _detect_people(self, decoded: _DecodedFrame) -> tuple[_DecodedFrame, Sequence[Detection]]:
        sampled, image = decoded
        if not self._detector:
            return decoded, self._get_provided_detections(sampled.frame.number)
        if image is None:
            return decoded, ()
        return decoded, self.scanning.detect(image, self._detector.low_confidence)

    def _get_provided_detections(self, frame_number: int) -> list[Detection]:
        """Return the user's boxes, which other programs measure in stored pixels, as displayed."""
        return [
            replace(box, box_xyxy=scale_box(box.box_xyxy, self.video.pixel_scale))
            for box in self._provided.get(frame_number, ())
        ]

    def _report_problems(self) -> None:
        video = self.video
        if self.scanning.boxes is not None:
            displayed = {number: self._get_provided_detections(number) for number in self._provided}
            validate_box_coverage(
                Path(self.scanning.boxes), displayed, self.frame_size, video.last_frame_number
            )
        if video.guessed_frame_rate:
            summary_log.warning(
                "%s does not state its frame rate, so its times assume %g frames per second: "
                "set `frame_rate` if that is wrong",
                video.path,
                video.guessed_frame_rate,
            )
        if video.decode_error:
            summary_log.warning("%s was read in part: %s", video.path, video.decode_error)


def find_video(video: PathLike, scanning: Scanning) -> InputSource:
    """Return `video` as an input. Raises unless it is one video or a directory of frames."""
    path = os.fspath(video)
    source = next((s for s in find_inputs(path, False, scanning) if s.path == path), None)
    if source is None:
        raise ResightError(
            f"{path} is a directory without seqinfo.ini: give one video, or set `frame_rate` if it "
            "holds numbered frames"
        )
    if source.kind not in ("video", "frames"):
        raise ResightError(source.skip_reason or f"{path} is an image: expected a video")
    return source


def extract_video_record(
    source: InputSource,
    model: Model,
    scanning: Scanning,
    for_gallery: bool,
    on_progress: Callable[[float], None],
) -> FileRecord:
    """Return one entry per tracklet, in time order. `on_progress` gets the fraction scanned."""
    sampled_fps = scanning.fps if scanning.boxes is None else None  # boxes need frame numbers
    video = create_frame_source(source.path, source.frame_rate, sampled_fps)
    if source.upload:
        video.open_file = partial(open_upload, source.upload)
    rows: list[tuple[Entry, Float32Array, tuple[Box, ...]]] = []

    def add_row(tracklet: Tracklet) -> None:
        neighbor_boxes = tracklet.best_observations[0].neighbor_boxes
        rows.append((tracklet.to_entry(source.path), tracklet.compute_embedding(), neighbor_boxes))

    pipeline = VideoPipeline(video, scanning, scanning.fps)
    for sampled, _ in pipeline.iter_tracks(Tracker(model, on_tracklet=add_row)):
        on_progress(min(1, sampled.start_s / (video.declared_duration_s or math.inf)))
    rows.sort(key=lambda row: (row[0].start_s, row[0].end_s))
    entries = [entry for entry, _, _ in rows]
    if for_gallery:
        # A recorder's file is last modified when the recording ends.
        upload = source.upload
        modified = (upload.modified or time.time()) if upload else os.path.getmtime(source.path)
        started_at = video.recorded_at or modified - video.duration_s
        entries = [replace(entry, time=started_at + (entry.start_s or 0)) for entry in entries]
    embeddings = np.array([embedding for _, embedding, _ in rows], np.float32)
    return FileRecord(
        source.path,
        entries,
        embeddings.reshape(-1, model.card.dimensions),
        pipeline.build_summary(len(entries)),
        neighbor_boxes=[neighbor_boxes for _, _, neighbor_boxes in rows],
    )
