"""`resight track`."""

import os
from dataclasses import replace

import numpy as np

from resight.errors import ResightError
from resight.indexing.inputs import InputSource, Scanning
from resight.indexing.video_pipeline import VideoPipeline, find_video
from resight.inference.embedder import Model
from resight.io.destinations import Destination, write_report
from resight.io.files import PathLike
from resight.io.outputs import validate_output_files
from resight.io.video import Frame, create_frame_source
from resight.ops.trajectories import interpolate_box
from resight.options import DEFAULT_DETECTOR
from resight.reports.videos import LabelledBox, write_boxed_video
from resight.tracking.recording import TrackedVideo, TrackRecorder
from resight.tracking.tracker import Tracker


def track(
    video: PathLike,
    out: Destination | None = None,
    *,
    annotate: PathLike | None = None,
    fps: float | None = None,
    boxes: PathLike | None = None,
    frame_rate: float | None = None,
    detector: PathLike = DEFAULT_DETECTOR,
    detector_size: int | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> TrackedVideo:
    """Give each person in a video an id.

    Args:
        video: A video file, a MOT sequence directory, or a directory of numbered frames.
        out: A path or an open binary file for MOTChallenge rows.
        annotate: A path for an MP4 copy of the video, with boxes and ids drawn.
        fps: The frames sampled per second; by default every frame.
        boxes: A file of boxes, in place of the detector.
        frame_rate: The rate of a directory of numbered frames, or of a raw video stream.
        detector: As in `Scanning`.
        detector_size: As in `Scanning`.
        model: A model directory, a bundled name or a loaded `Model`; by default the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        Arrays with one row per person and sampled frame.

    Example:
        >>> resight.track("door.mp4", "tracks.txt", annotate="boxed.mp4").track_count
    """
    scanning = Scanning(detector, detector_size, boxes=boxes, frame_rate=frame_rate)
    scanning = scanning if fps is None else replace(scanning, fps=fps)
    validate_output_files([out, annotate], [video, boxes])
    if annotate is not None and not os.fspath(annotate).lower().endswith(".mp4"):
        raise ResightError(f"annotate={os.fspath(annotate)} must end in .mp4")
    source = find_video(video, scanning)
    frames = create_frame_source(source.path, source.frame_rate)
    pipeline = VideoPipeline(frames, scanning, fps, keeps_all_boxes=False)
    tracker, recorder = Tracker(model, device=device), TrackRecorder()
    for sampled, tracks in pipeline.iter_tracks(tracker):
        recorder.add_frame(sampled.frame.number, sampled.frame.time_s, tracks, tracker.merged_ids)
    result = recorder.build_result(smooths_boxes=boxes is None)
    result = replace(result, scanned=pipeline.build_summary(result.track_count))
    if out is not None:
        write_report(out, _format_mot_rows(result, frames.pixel_scale))
    if annotate is not None:
        _write_annotated_video(annotate, source, result, fps, frames.duration_s)
    return result


def _format_mot_rows(result: TrackedVideo, pixel_scale: tuple[float, float]) -> str:
    """Use the pixels in which `boxes` is read: counted from 1, before any sample aspect ratio."""
    corners = (result.boxes_xyxy / (pixel_scale * 2)).round().astype(int)
    columns = result.frame_numbers, result.ids, corners[:, :2] + 1, corners[:, 2:] - corners[:, :2]
    # `outputs` knows the file by its whole pixels and five decimals, as it can have no comment.
    return "".join(
        f"{','.join(map(str, row.tolist()))},{max(confidence, 1e-5):.5f},-1,-1,-1\n"
        for row, confidence in zip(np.column_stack(columns), result.confidences, strict=True)
    )


def _write_annotated_video(
    target: PathLike, source: InputSource, result: TrackedVideo, fps: float | None, end_s: float
) -> None:
    """Draw every frame. Between two sampled frames, boxes are interpolated."""
    step_s = 1 / fps if fps else 0

    def get_boxes(frame: Frame) -> list[LabelledBox]:
        start = np.searchsorted(result.times_s, frame.time_s - 1.5 * step_s)
        end = np.searchsorted(result.times_s, frame.time_s + 1.5 * step_s, "right")
        boxes = []
        for track_id in np.unique(result.ids[start:end]).tolist():
            rows = start + np.flatnonzero(result.ids[start:end] == track_id)
            points = [(result.times_s[row], *result.boxes_xyxy[row].tolist()) for row in rows]
            is_in_view = points[0][0] - step_s / 2 <= frame.time_s <= points[-1][0] + step_s / 2
            if is_in_view and (box := interpolate_box(points, frame.time_s)):
                boxes.append(LabelledBox(box, str(track_id), track_id))
        return boxes

    write_boxed_video(
        target, create_frame_source(source.path, source.frame_rate), get_boxes, 0, end_s
    )
