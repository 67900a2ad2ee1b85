"""Stored reviews: searches for one person each, with marks, filters and undo."""

import os
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from resight.errors import ResightError
from resight.gallery import review_records
from resight.gallery.entries import EntryFilter, EntryNotFoundError
from resight.gallery.gallery import Gallery
from resight.gallery.labels import normalize_label, parse_timestamp, validate_time_window
from resight.gallery.review_records import ReviewFilters, ReviewQuery, ReviewState, StoredReview
from resight.indexing.inputs import Scanning
from resight.io.destinations import Destination
from resight.io.outputs import validate_output_files
from resight.results import Verdict
from resight.retrieval.review_export import parse_time_zone, write_review_csv, write_review_html
from resight.retrieval.review_query import QueryImages, build_entry_query, build_image_query
from resight.retrieval.review_ranking import (
    Mark,
    Review,
    ReviewSummary,
    rank_review,
    resolve_review,
    summarize_review,
)
from resight.type_aliases import Box

MAX_UNDO_STEPS = 50


class Reviews:
    """The reviews of a gallery: `gallery.reviews`."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._store = gallery, gallery.store

    def build_query(
        self,
        images: QueryImages | None = None,
        *,
        entry_ids: Sequence[int] = (),
        person: str | None = None,
        source_id: str | None = None,
        time_s: float = 0,
        box_xyxy: Box | None = None,
        detect: bool | None = None,
        scanning: Scanning | None = None,
    ) -> ReviewQuery:
        """Describe a person by one of `images`, `entry_ids`, `person` and `source_id`.

        Args:
            images: One image or several of the person, as `search` takes them.
            entry_ids: Entries that show the person.
            person: A name in the gallery. Case and accents matter only if they tell two apart.
            source_id: A video or an image of the gallery.
            time_s: The frame of `source_id`, in seconds.
            box_xyxy: The person's box in that frame, or in a single image.
            detect: Take each image as a scene (True) or as a crop (False).
            scanning: The options for scenes.
        """
        gallery = self._gallery
        subjects = images, entry_ids if len(entry_ids) else None, person, source_id
        if sum(subject is not None for subject in subjects) != 1:
            raise ResightError("give one of: images, entries, `person` and `source_id`")
        if images is not None:
            return build_image_query(gallery, images, box_xyxy, detect, scanning)
        if source_id is not None:
            frame = gallery.read_frame(source_id, time_s)
            query = build_image_query(gallery, frame, box_xyxy, detect, scanning)
            name = os.path.basename(gallery.catalog.get_source(source_id).path)
            name = name.encode("utf-8", "backslashreplace").decode()
            return replace(query, name=name, contents=(source_id,), time_s=float(time_s))
        if person is not None:
            with self._store.begin_read() as transaction:
                name = self._store.label_counts.resolve_name(
                    transaction, normalize_label(person) or ""
                )
                named_ids = transaction.get_ids(EntryFilter(person=name))
            if not (entry_ids := named_ids.tolist()):
                raise EntryNotFoundError(f"no entry is named {person}")
        return build_entry_query(gallery, entry_ids)

    def create(self, query: ReviewQuery, **filters: Any) -> Review:
        """Search for a person, and store the result as a new review.

        Args:
            query: From `build_query`.
            filters: `camera`, `after`, `before`, `top`, `rerank` and `false_hit_rate`, as in
                `search`.
        """
        state, now = ReviewState(_update_filters(ReviewFilters(), filters)), time.time()
        review = StoredReview(secrets.token_hex(8), 1, now, now, query, state)
        review = rank_review(self._gallery, review)
        with self._store.begin_write() as transaction:
            review_records.insert_review(transaction, review)
            return resolve_review(transaction, review)

    def get(self, review_id: str) -> Review:
        """Return the review `review_id`, as it was last ranked."""
        with self._store.begin_read() as transaction:
            return resolve_review(transaction, review_records.read_review(transaction, review_id))

    def list_recent(self, limit: int = 200) -> list[ReviewSummary]:
        """Return up to `limit` reviews, the most recently changed first."""
        with self._store.begin_read() as transaction:
            clause = "ORDER BY updated_at DESC LIMIT ?"
            reviews = review_records.read_reviews(transaction, clause, limit)
            return [summarize_review(transaction, review) for review in reviews]

    def set_mark(self, review_id: str, ids: Sequence[int], mark: Mark | None) -> Review:
        """Mark a hit, and rank again. Repeating a mark changes nothing.

        Args:
            review_id: The review.
            ids: The hit's `ids`.
            mark: `confirmed`, `rejected`, or None to remove a mark.
        """
        if mark not in ("confirmed", "rejected", None):
            raise ResightError(f"mark={mark!r} must be confirmed, rejected or None")
        marked_ids = tuple(entry.id for entry in self._gallery.catalog.get_entries(ids))
        if not marked_ids:
            raise EntryNotFoundError("the gallery has none of these entries: search again")

        def apply_mark(review: StoredReview) -> StoredReview:
            marks = {}
            for name in ("confirmed", "rejected"):
                groups = getattr(review.state, name)
                if name == mark and {i for group in groups for i in group}.issuperset(marked_ids):
                    return review
                others = (tuple(i for i in group if i not in marked_ids) for group in groups)
                marks[name] = (*filter(None, others), *[marked_ids] * (name == mark))
            state = replace(review.state, **marks)
            return review if state == review.state else self._push_state(review, state)

        return self._update(review_id, apply_mark)

    def set_filters(self, review_id: str, **filters: Any) -> Review:
        """Change the given filters, and rank again.

        Args:
            review_id: The review.
            filters: As in `create`; None restores a default. With none, it only ranks again.
        """

        def apply_filters(review: StoredReview) -> StoredReview:
            state = replace(review.state, filters=_update_filters(review.state.filters, filters))
            if state == review.state:
                return rank_review(self._gallery, review)
            return self._push_state(review, state)

        return self._update(review_id, apply_filters)

    def set_query(self, review_id: str, query: ReviewQuery) -> Review:
        """Describe the same person anew. The marks stay, and the undo history is cleared.

        Args:
            review_id: The review.
            query: From `build_query`.
        """
        return self._update(
            review_id, lambda r: rank_review(self._gallery, replace(r, query=query, history=()))
        )

    def undo(self, review_id: str) -> Review:
        """Restore the previous marks, filters and hits of the review `review_id`."""

        def pop_state(review: StoredReview) -> StoredReview:
            if not review.history:
                raise ResightError("the review has no step to undo")
            return replace(review, state=review.history[-1], history=review.history[:-1])

        return self._update(review_id, pop_state)

    def delete(self, review_id: str) -> None:
        """Erase the review `review_id`, with its query images."""
        self._store.delete_review(review_id)

    def export(
        self,
        review: Review,
        out: Destination,
        file_format: Literal["html", "csv"] = "html",
        *,
        verdicts: Collection[Verdict] | None = None,
        time_zone: str | None = None,
        clips: bool = True,
    ) -> None:
        """Write a review as it is, with its filters and marks, in one self-contained file.

        Args:
            review: From any of these methods.
            out: A path or an open binary file.
            file_format: `html` or `csv`.
            verdicts: Only the hits with these verdicts.
            time_zone: An IANA name such as "Europe/Oslo"; by default the local zone.
            clips: In HTML, embed a clip of each confirmed, matching and possible track.
        """
        validate_output_files([out], [hit.entry.path for hit in review.hits])
        zone = parse_time_zone(time_zone)
        if file_format == "csv":
            write_review_csv(out, review, verdicts, zone)
        else:
            write_review_html(out, self._gallery, review, verdicts, zone, clips)

    def _push_state(self, review: StoredReview, state: ReviewState) -> StoredReview:
        history = (*review.history, review.state)[-MAX_UNDO_STEPS:]
        return rank_review(self._gallery, replace(review, state=state, history=history))

    def _update(self, review_id: str, change: Callable[[StoredReview], StoredReview]) -> Review:
        """Apply `change`; again if another writer commits first."""
        while True:
            with self._store.begin_read() as transaction:
                review = review_records.read_review(transaction, review_id)
            if (changed := change(review)) == review:
                return self.get(review_id)
            with self._store.begin_write() as transaction:
                changed = replace(changed, updated_at=time.time())
                if stored := review_records.update_review(transaction, changed):
                    return resolve_review(transaction, stored)


def _update_filters(filters: ReviewFilters, changes: dict[str, Any]) -> ReviewFilters:
    values = msgspec.structs.asdict(filters)
    for name, value in changes.items():
        if name not in values:
            raise ResightError(f"`{name}` is not a filter: expected one of {', '.join(values)}")
        if name in ("after", "before"):
            value = parse_timestamp(value, name)
        values[name] = normalize_label(value, name) if name == "camera" else value
    try:
        updated = msgspec.convert({k: v for k, v in values.items() if v is not None}, ReviewFilters)
    except msgspec.ValidationError as error:
        raise ResightError(f"invalid filter: {error}") from error
    validate_time_window(updated.after, updated.before)
    return updated
