"""The tracks of a whole video, refined with what later frames show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from resight.results import ScanSummary
from resight.tracking.motion import Float64Array
from resight.tracking.track import Track

_MAX_INTERPOLATED_GAP_S = 1.5
_MIN_DURATION_S = 0.4
_MIN_SHORT_TRACK_CONFIDENCE = 0.7
_SMOOTHING_STD_S = 0.08
_INTERPOLATED_CONFIDENCE = 0.1  # not 0, which a MOT file takes for "ignore"


@dataclass(frozen=True, eq=False)
class TrackedVideo:
    """The result of `track`: one row per person and sampled frame, ordered by frame and id."""

    frame_numbers: NDArray[np.int64]  # (rows,), from 1
    times_s: Float64Array  # (rows,)
    ids: NDArray[np.int64]  # (rows,), from 1 in order of appearance
    boxes_xyxy: NDArray[np.int64]  # (rows, 4)
    confidences: Float64Array  # (rows,); 0.1 where the box is interpolated
    scanned: ScanSummary | None = None

    @property
    def track_count(self) -> int:
        return int(self.ids.max(initial=0))


class TrackRecorder:
    """Collects what a tracker returns for each frame."""

    def __init__(self) -> None:
        self._frame_numbers: list[int] = []
        self._times_s: list[float] = []
        self._rows = [np.empty((0, 7))]  # id, frame index, box_xyxy, confidence
        self._merged_ids: dict[int, int] = {}

    def add_frame(
        self, number: int, time_s: float, tracks: Sequence[Track], merged_ids: Mapping[int, int]
    ) -> None:
        index = len(self._times_s)
        self._frame_numbers.append(number)
        self._times_s.append(time_s)
        self._merged_ids |= merged_ids
        if tracks:
            self._rows.append(np.array([(t.id, index, *t.box_xyxy, t.confidence) for t in tracks]))

    def build_result(self, smooths_boxes: bool) -> TrackedVideo:
        """Apply late re-identifications, drop brief false detections, and fill short gaps."""
        rows, times_s = np.concatenate(self._rows), np.array(self._times_s)
        final_ids = np.arange(int(rows[:, 0].max(initial=0)) + 1)
        for new_id, old_id in sorted(self._merged_ids.items()):  # an old id is the smaller
            if new_id < len(final_ids):
                final_ids[new_id] = final_ids[old_id]
        rows[:, 0] = final_ids[rows[:, 0].astype(int)]
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        frame_interval_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else np.inf
        refined = [rows[:0]]
        for track in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1) if len(rows) else ():
            is_brief = len(track) * frame_interval_s < _MIN_DURATION_S
            if is_brief and track[:, 6].max() < _MIN_SHORT_TRACK_CONFIDENCE:
                continue
            track[:, 0] = len(refined)
            refined.append(_refine_track(track, times_s, smooths_boxes))
        rows = np.concatenate(refined)
        rows = rows[np.argsort(rows[:, 1], kind="stable")]
        indices = rows[:, 1].astype(int)
        return TrackedVideo(
            np.array(self._frame_numbers, np.int64)[indices],
            times_s[indices],
            rows[:, 0].astype(np.int64),
            rows[:, 2:6].round().astype(np.int64),
            rows[:, 6],
        )


def _refine_track(rows: Float64Array, times_s: Float64Array, smooths_boxes: bool) -> Float64Array:
    """Interpolate one track's rows across short gaps, and smooth each continuous part."""
    from scipy.ndimage import gaussian_filter1d  # slow to import

    indices = rows[:, 1].astype(int)
    is_break = (np.diff(times_s[indices]) > _MAX_INTERPOLATED_GAP_S) & (np.diff(indices) > 1)
    parts = []
    for part in np.split(rows, np.flatnonzero(is_break) + 1):
        detected = part[:, 1].astype(int)
        filled = np.arange(detected[0], detected[-1] + 1)
        boxes = np.transpose(
            [np.interp(times_s[filled], times_s[detected], side) for side in part[:, 2:6].T]
        )
        if smooths_boxes and (duration_s := np.ptp(times_s[filled])):
            std_frames = _SMOOTHING_STD_S * (len(filled) - 1) / duration_s
            boxes = gaussian_filter1d(boxes, std_frames, axis=0, mode="nearest")
        confidences = np.full(len(filled), _INTERPOLATED_CONFIDENCE)
        confidences[detected - detected[0]] = part[:, 6]
        parts.append(
            np.column_stack([np.full(len(filled), part[0, 0]), filled, boxes, confidences])
        )
    return np.concatenate(parts)
