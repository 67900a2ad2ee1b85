"""Finding the people in a frame, for a user to choose one."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from resight.detection.loading import load_detector
from resight.gallery.records import GalleryEntry
from resight.indexing.inputs import Scanning
from resight.ops.boxes import compute_box_iou
from resight.ops.trajectories import interpolate_box
from resight.type_aliases import Box

_MIN_SAME_PERSON_IOU = 0.4


@dataclass(frozen=True)
class FramePerson:
    """A person in a frame, with their entry if the gallery has one."""

    box_xyxy: Box
    entry_id: int | None = None
    person: str | None = None


def list_frame_people(
    frame: Image.Image, time_s: float, entries: Sequence[GalleryEntry], scanning: Scanning
) -> list[FramePerson]:
    """Return the stored `entries` and the other detections, from left to right."""
    people = []
    for entry in entries:
        still_box = entry.box_xyxy if entry.start_s is None else None
        if box := interpolate_box(entry.trajectory, time_s) or still_box:
            people.append(FramePerson(box, entry.id, entry.person))
    stored_boxes = [person.box_xyxy for person in people]
    people += (
        FramePerson(detection.box_xyxy)
        for detection in scanning.detect(frame)
        if compute_box_iou(detection.box_xyxy, stored_boxes).max(initial=0) < _MIN_SAME_PERSON_IOU
    )
    return sorted(people, key=lambda person: person.box_xyxy)


def select_person_at(
    image: Image.Image, boxes: Sequence[Box], x: int, y: int, scanning: Scanning
) -> Box | None:
    """Return the box at (x, y) among `boxes`, or else among the detections of low confidence."""
    if box := _select_box(boxes, x, y):
        return box
    detections = scanning.detect(image, load_detector(scanning.detector).low_confidence)
    return _select_box([detection.box_xyxy for detection in detections], x, y)


def _select_box(boxes: Sequence[Box], x: int, y: int) -> Box | None:
    """Of the boxes that contain the point, return the one whose centre is relatively nearest."""

    def compute_offset(box: Box) -> float:
        left, top, right, bottom = box
        return abs((x - left) / (right - left) - 0.5) + abs((y - top) / (bottom - top) - 0.5)

    containing = (box for box in boxes if box[0] <= x < box[2] and box[1] <= y < box[3])
    return min(containing, key=compute_offset, default=None)
