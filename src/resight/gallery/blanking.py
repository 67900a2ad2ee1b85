"""Blanking forgotten people in the thumbnails of those beside them."""

import io
import json
from collections.abc import Collection, Iterable

import numpy as np
from PIL import Image, ImageDraw

from resight.gallery.entries import IdArray
from resight.gallery.schema import Transaction
from resight.io.images import encode_thumbnail
from resight.ops.trajectories import interpolate_box
from resight.results import Entry
from resight.type_aliases import Box

_BLANK_COLOUR = (128, 128, 128)


def blank_neighbors(transaction: Transaction, content: str, deleted_ids: Collection[int]) -> None:
    """Blank the deleted people in the thumbnails of the source's other entries."""
    statement = "SELECT id, neighbor_boxes FROM entries WHERE content = ?"
    neighbor_boxes = dict(transaction.fetch_rows(statement, content))
    ids: IdArray = np.array(list(neighbor_boxes), np.int64)
    entries = dict(zip(neighbor_boxes, transaction.get_entries(ids), strict=True))
    deleted = [entry for entry_id, entry in entries.items() if entry_id in deleted_ids]
    for entry_id, entry in entries.items():
        concurrent = [other for other in deleted if _overlaps_in_time(entry, other)]
        if entry_id in deleted_ids or not concurrent:
            continue
        boxes = [other.box_xyxy for other in concurrent if other.box_xyxy]
        if neighbor_boxes[entry_id] is not None:  # a track: any neighbour in its frame may be them
            boxes = json.loads(neighbor_boxes[entry_id])
        if entry.box_time_s is not None:  # also where they were too occluded to be detected
            paths = (other.trajectory for other in concurrent)
            boxes += filter(None, (interpolate_box(path, entry.box_time_s) for path in paths))
        if thumbnail := blank_boxes(entry, boxes):
            statement = "UPDATE thumbnails SET jpeg = ? WHERE id = ?"
            transaction.fetch_rows(statement, thumbnail, entry_id)


def _overlaps_in_time(first: Entry, second: Entry) -> bool:
    return max(first.start_s or 0, second.start_s or 0) <= min(first.end_s or 0, second.end_s or 0)


def blank_boxes(entry: Entry, boxes: Iterable[Box]) -> bytes | None:
    """Return the entry's thumbnail with `boxes` blanked, or None if none of them is in it."""
    image, is_changed = Image.open(io.BytesIO(entry.thumbnail or b"")).convert("RGB"), False
    for box in boxes:
        corners = np.array([0, 0, *image.size])  # a whole-image entry does not record its scale
        if entry.box_xyxy:
            origin, end = np.reshape(entry.box_xyxy, (2, 2))
            scaled = (np.reshape(box, (2, 2)) - origin) / (end - origin) * image.size
            corners = scaled.clip(0, image.size).ravel()
        if corners[0] < corners[2] and corners[1] < corners[3]:
            ImageDraw.Draw(image).rectangle(corners.tolist(), _BLANK_COLOUR)
            is_changed = True
    return encode_thumbnail(image) if is_changed else None
