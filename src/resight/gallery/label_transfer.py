"""Carrying a user's labels from a source's old entries to the entries that replace them."""

from collections.abc import Sequence

import numpy as np

from resight.gallery.entries import IdArray
from resight.gallery.group_links import transfer_group_keys
from resight.gallery.review_records import transfer_marks
from resight.gallery.schema import Transaction
from resight.ops.boxes import compute_box_iou
from resight.results import Entry

_MIN_IOU = 0.5
# Two embeddings of one sighting. A wrong name is worse than a duplicate entry, so this is strict.
_MIN_COSINE = 0.85


def transfer_labels(
    transaction: Transaction, old_ids: IdArray, new_ids: IdArray, *, is_same_content: bool
) -> list[int]:
    """Copy the camera to `new_ids`, and each name to the entries that show the same sighting.

    Group corrections and review marks follow likewise.
    With `is_same_content`, the time is copied too, and overlapping boxes prove a correspondence.

    Returns:
        The named entries of `old_ids` whose name no corresponding new entry has.
    """
    old_entries, new_entries = transaction.get_entries(old_ids), transaction.get_entries(new_ids)
    scores = np.zeros((len(old_ids), len(new_ids)))
    if scores.size:
        dimensions = transaction.read_metadata().dimensions
        old, new = (transaction.get_embeddings(ids, dimensions) for ids in (old_ids, new_ids))
        for (row, column), cosine in np.ndenumerate(old @ new.T):
            pair = old_entries[row], new_entries[column]
            scores[row, column] = _score_correspondence(*pair, float(cosine), is_same_content)
    names = [
        entry.person or (old_entries[column.argmax()].person if column.any() else None)
        for entry, column in zip(new_entries, scores.T, strict=True)
    ]
    camera = next((entry.camera for entry in old_entries if entry.camera), None)
    origin = _get_time_origin(old_entries) if is_same_content else None
    transaction.execute_many(
        "UPDATE entries SET person = ?, camera = ?, time = ? WHERE id = ?",
        [
            (
                name,
                (camera or entry.camera) if is_same_content else (entry.camera or camera),
                entry.time if origin is None else origin + (entry.start_s or 0),
                entry_id,
            )
            for entry_id, entry, name in zip(new_ids.tolist(), new_entries, names, strict=True)
        ],
    )
    successors = {
        entry_id: int(new_ids[row.argmax()])
        for entry_id, row in zip(old_ids.tolist(), scores, strict=True)
        if row.any()
    }
    transfer_group_keys(transaction, successors)
    transfer_marks(transaction, successors)
    is_single_pair = scores.shape == (1, 1)
    return [
        entry_id
        for entry_id, entry, row in zip(old_ids.tolist(), old_entries, scores, strict=True)
        if entry.person
        and entry.person not in [n for n, s in zip(names, row, strict=True) if s or is_single_pair]
    ]


def _score_correspondence(old: Entry, new: Entry, cosine: float, is_same_content: bool) -> float:
    """Return a positive score if `old` and `new` are the same sighting, else 0."""
    old_span, new_span = (old.start_s or 0, old.end_s or 0), (new.start_s or 0, new.end_s or 0)
    if max(old_span[0], new_span[0]) > min(old_span[1], new_span[1]):
        return 0
    iou = float(old.box_xyxy == new.box_xyxy)
    if old.box_xyxy and new.box_xyxy:
        iou = compute_box_iou(old.box_xyxy, new.box_xyxy).item()
    if old.start_s is not None:  # a track's box is that of one frame, which may differ
        return cosine + iou if cosine >= _MIN_COSINE else 0
    is_located = iou >= _MIN_IOU or not (old.box_xyxy and new.box_xyxy)
    is_confirmed = cosine >= _MIN_COSINE or (is_same_content and iou >= _MIN_IOU)
    return 1 + cosine + iou if is_located and is_confirmed else 0


def _get_time_origin(entries: Sequence[Entry]) -> float | None:
    """Return the time of a source's start, from any of its entries."""
    return next((e.time - (e.start_s or 0) for e in entries if e.time is not None), None)
