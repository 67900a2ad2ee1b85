"""What forgetting does to reviews: those of the person are erased, and the others lose them."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace

from resight.gallery.blanking import blank_boxes
from resight.gallery.review_records import StoredReview, read_reviews, update_review
from resight.gallery.schema import Transaction
from resight.ops.boxes import compute_box_iou
from resight.ops.trajectories import interpolate_box
from resight.results import Entry
from resight.type_aliases import Box

_MIN_SUBJECT_IOU = 0.5


def is_review_erased(
    transaction: Transaction,
    review: StoredReview,
    deleted_ids: set[int],
    file_contents: Collection[str],
    person_entries: Mapping[int, str],
) -> bool:
    """Whether `review` is about a forgotten person, or its query is from a forgotten source."""
    query = review.query
    if any(content in file_contents for content in query.contents):
        return True
    if query.entry_ids and deleted_ids.issuperset(query.entry_ids):
        return True
    if not query.crops:
        return False  # it holds only ids, and some of its query remains
    has_other_subjects = bool(review.subject_ids - deleted_ids)
    evidence = review.subject_ids if has_other_subjects else review.subject_ids | review.matched_ids
    if any(entry_id in person_entries for entry_id in evidence - review.rejected_ids):
        return True
    return any(
        not (box and query.box_xyxy)
        or compute_box_iou(box, query.box_xyxy).item() >= _MIN_SUBJECT_IOU
        for box in _find_boxes_in_query_frame(transaction, review, person_entries)
    )


def blank_review_crops(transaction: Transaction, person_entries: Mapping[int, str]) -> None:
    """Blank the forgotten people in the query crops that were cut from the same frame."""
    for review in read_reviews(transaction) if person_entries else ():
        query = review.query
        if boxes := _find_boxes_in_query_frame(transaction, review, person_entries):
            crop = Entry("", query.box_xyxy, thumbnail=query.crops[0])
            if blanked := blank_boxes(crop, filter(None, boxes)):
                update_review(transaction, replace(review, query=replace(query, crops=(blanked,))))


def _find_boxes_in_query_frame(
    transaction: Transaction, review: StoredReview, person_entries: Mapping[int, str]
) -> list[Box | None]:
    """None stands for an entry that is the whole image."""
    query, time_s = review.query, review.query.time_s or 0
    ids = [entry_id for entry_id, content in person_entries.items() if content in query.contents]
    return [
        interpolate_box(entry.trajectory, time_s) or entry.box_xyxy
        for entry in transaction.get_entries(np.array(ids, np.int64))
        if entry.start_s is None or entry.start_s <= time_s <= (entry.end_s or 0)
    ]
