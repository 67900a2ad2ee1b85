"""Grouping entries by identity, across cameras. docs/video.md explains the method."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from resight.errors import ResightError
from resight.gallery.entries import EntrySample, get_camera_key
from resight.metrics.adaptation import fit_camera_projection
from resight.metrics.calibration import compute_same_identity_threshold, get_same_identity_cosine
from resight.model_card import Calibration
from resight.ops.similarity import sample_evenly
from resight.results import Entry, Group
from resight.retrieval.clustering import IndexArray, cluster_average_linkage
from resight.tracking.observation import FULL_RESOLUTION_HEIGHT
from resight.type_aliases import Float32Array

_THRESHOLD_SAMPLE_SIZE = 256
# Of the same-camera threshold, for tracks. Chosen on the odd identities of WARD.
_MIN_CROSS_CAMERA_FRACTION = 0.8
_MAX_CAMERA_COLUMNS = 256  # further cameras share columns, which bounds memory
_TIME_TOLERANCE_S = 0.002  # adjacent intervals are rounded to milliseconds
_MAX_BRIEF_DURATION_S = 0.75


def label_identities(
    entries: Sequence[Entry],
    embeddings: Float32Array,
    sample: EntrySample,
    calibration: Calibration | None,
    threshold: float | None,
) -> IndexArray:
    """Return an identity label per entry. A given `threshold` applies to plain cosines."""
    cannot_link = find_concurrent_pairs(entries)
    if threshold is not None or not entries:
        return cluster_average_linkage(embeddings, threshold or 0, cannot_link)
    if calibration is None:
        raise ResightError("the model has no threshold: run calibrate, or set `threshold`")
    projection = fit_camera_projection(sample.embeddings, sample.cameras, calibration)
    impostors = projection.apply(sample_evenly(sample.embeddings, _THRESHOLD_SAMPLE_SIZE))
    threshold = compute_same_identity_threshold(calibration, impostors, len(entries))
    # Two tracks of one camera share its lighting and background, so they need a higher cosine.
    same_camera_threshold = get_same_identity_cosine(calibration)
    if any(entry.start_s is not None for entry in entries):
        threshold = max(threshold, _MIN_CROSS_CAMERA_FRACTION * same_camera_threshold)
    penalties = _encode_track_cameras(entries) * max(0, same_camera_threshold - threshold) ** 0.5
    return cluster_average_linkage(projection.apply(embeddings), threshold, cannot_link, penalties)


def find_concurrent_pairs(entries: Sequence[Entry]) -> IndexArray:
    """Return the (n, 2) pairs that one camera shows at one time, and so are two people."""
    intervals = defaultdict(list)
    for row, entry in enumerate(entries):
        if entry.start_s is not None and entry.end_s is not None:
            intervals["path", entry.path].append((entry.start_s, entry.end_s, row))
            if entry.camera and entry.time is not None:
                end = entry.time + entry.end_s - entry.start_s
                intervals["camera", entry.camera].append((entry.time, end, row))
        elif entry.box_xyxy:  # a person in a scene image
            intervals["path", entry.path].append((0, 1, row))
    pairs: list[tuple[int, int]] = []
    for timeline in intervals.values():
        current: list[tuple[float, int]] = []
        for start, end, row in sorted(timeline):
            current = [other for other in current if other[0] > start + _TIME_TOLERANCE_S]
            pairs += ((other_row, row) for _, other_row in current)
            current.append((max(end, start + 2 * _TIME_TOLERANCE_S), row))
    return np.array(pairs, np.intp).reshape(-1, 2)


def build_groups(
    entries: Sequence[Entry], embeddings: Float32Array, labels: IndexArray
) -> tuple[tuple[Group, ...], list[Entry]]:
    """Return the groups, largest first, and the brief detections that match no longer track."""
    rows_by_label = defaultdict(list)
    for row, label in enumerate(labels.tolist()):
        rows_by_label[label].append(row)
    clusters = []
    brief_entries: list[Entry] = []
    for rows in sorted(rows_by_label.values(), key=len, reverse=True):
        # False detections flicker, and match each other.
        if all(_is_brief(entries[row]) for row in rows):
            brief_entries += (entries[row] for row in rows)
        else:
            clusters.append(rows)
    digit_count = max(3, len(str(len(clusters))))
    groups = []
    for number, rows in enumerate(clusters, 1):
        members = tuple(entries[row] for row in rows)
        best_view = _select_best_view(members, embeddings[rows])
        groups.append(Group(f"person_{number:0{digit_count}}", members, best_view))
    return tuple(groups), brief_entries


def _encode_track_cameras(entries: Sequence[Entry]) -> Float32Array:
    """Return a one-hot row of its camera for each track, and zeros for any other entry."""
    rows = [row for row, entry in enumerate(entries) if entry.start_s is not None]
    cameras, columns = np.unique(
        [get_camera_key(entries[row]) for row in rows], return_inverse=True
    )
    one_hot = np.zeros((len(entries), min(len(cameras), _MAX_CAMERA_COLUMNS)), np.float32)
    one_hot[rows, columns % _MAX_CAMERA_COLUMNS] = 1
    return one_hot


def _is_brief(entry: Entry) -> bool:
    """Whether `entry` is a track of one detection, which neighbouring frames did not confirm."""
    duration_s = (entry.end_s or 0) - (entry.start_s or 0)
    return len(entry.trajectory) == 1 and duration_s <= _MAX_BRIEF_DURATION_S


def _select_best_view(members: Sequence[Entry], embeddings: Float32Array) -> Entry:
    """Prefer the visible, large and typical."""
    heights = [m.box_xyxy[3] - m.box_xyxy[1] if m.box_xyxy else np.inf for m in members]
    resolutions = np.minimum(heights, FULL_RESOLUTION_HEIGHT)
    typicality = embeddings @ embeddings.mean(0)
    return members[int(np.argmax(resolutions * typicality * [m.visibility for m in members]))]
