"""Showing what forgetting would erase, and erasing what the user has confirmed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from resight.errors import ResightError
from resight.gallery.catalog import read_gallery_entries
from resight.gallery.deletion import Selection, plan_deletion
from resight.gallery.entries import EntryFilter, EntryNotFoundError
from resight.gallery.gallery import Gallery, open_gallery
from resight.gallery.labels import normalize_label
from resight.gallery.records import GalleryEntry
from resight.gallery.review_records import (
    ReviewFilters,
    ReviewState,
    StoredHit,
    StoredReview,
    iter_reviews_of_person,
    read_review,
    read_subject_name,
)
from resight.gallery.sources import read_sources
from resight.gallery.stored_files import read_stored_size
from resight.io.files import PathLike
from resight.retrieval.review_query import build_entry_query
from resight.retrieval.review_ranking import ReviewHit, ReviewSummary, rank_review, summarize_review

_INITIAL_HIT_COUNT = 128


@dataclass(frozen=True)
class ForgetPreview:
    """The result of `preview_forget`."""

    entries: tuple[GalleryEntry, ...]  # those that will be erased
    possible: tuple[ReviewHit, ...]  # others that may show the person, best first
    rejected: tuple[GalleryEntry, ...]  # rejected in a review of the person; they stay
    reviews: tuple[ReviewSummary, ...]  # erased with `entries`
    uploads: tuple[str, ...]  # the uploaded videos and scenes whose stored file is erased too
    person: str | None  # the name that will be removed


def preview_forget(
    gallery: PathLike | Gallery,
    *,
    person: str | None = None,
    review_id: str | None = None,
    ids: Sequence[int] | None = None,
    source_id: str | None = None,
) -> ForgetPreview:
    """List what forgetting would erase, and search the whole gallery for more of the person.

    Args:
        gallery: A directory, a postgresql:// URL or an open `Gallery`.
        person: A name: its entries, and those confirmed in its reviews.
        review_id: A review: its confirmed entries, its person's, and its unnamed matches.
        ids: In place of those two, entries.
        source_id: In place of those two, a source.

    Example:
        >>> preview = resight.preview_forget("my-gallery", person="Zoë")
    """
    if sum(choice is not None for choice in (person or review_id, ids, source_id)) != 1:
        raise ResightError("give `person` or `review_id`, or else `ids`, or else `source_id`")
    with open_gallery(gallery) as opened:
        hits: dict[int, StoredHit] = {}
        if source_id is not None:
            selection = Selection(contents=[opened.catalog.get_source(source_id).id])
        elif ids is not None:
            selection = Selection(entry_ids=ids)
        else:
            selection, hits = _select_person(opened, normalize_label(person), review_id)
        with opened.store.begin_read() as transaction:
            plan = plan_deletion(transaction, selection)
            excluded_ids = plan.rejected_ids.union(plan.entry_ids)
            possible = read_gallery_entries(transaction, (i for i in hits if i not in excluded_ids))
            stored = [c for c in plan.contents if read_stored_size(transaction, c) is not None]
            rows = read_sources(transaction, "content", stored)
            return ForgetPreview(
                tuple(read_gallery_entries(transaction, plan.entry_ids)),
                tuple(
                    ReviewHit(e, (e.id,), None, hits[e.id].score, verdict=hits[e.id].verdict)
                    for e in possible
                ),
                tuple(read_gallery_entries(transaction, sorted(plan.rejected_ids))),
                tuple(summarize_review(transaction, review) for review in plan.reviews),
                tuple(sorted({row.content: os.path.basename(row.path) for row in rows}.values())),
                selection.person,
            )


def confirm_forget(
    gallery: PathLike | Gallery,
    ids: Sequence[int] = (),
    *,
    person: str | None = None,
    review_id: str | None = None,
    source_id: str | None = None,
) -> int:
    """Erase what was chosen from a preview. An entry that was rejected for the person stays.

    Args:
        gallery: A directory, a postgresql:// URL or an open `Gallery`.
        ids: The chosen entries.
        person: Also erase this name, and its reviews.
        review_id: Also erase this review, and the name of its person.
        source_id: Also erase this source, with all its entries.

    Returns:
        The number of erased entries.

    Example:
        >>> resight.confirm_forget("my-gallery", [e.id for e in preview.entries], person="Zoë")
    """
    selection = Selection(person=normalize_label(person), entry_ids=ids, review_id=review_id)
    with open_gallery(gallery) as opened:
        if source_id is not None:
            selection = replace(selection, contents=[opened.catalog.get_source(source_id).id])
        if review_id is not None and person is None:
            with opened.store.begin_read() as transaction:
                name = read_subject_name(transaction, read_review(transaction, review_id))
            selection = replace(selection, person=name)
        return opened.store.delete_entries(selection)


def _select_person(
    gallery: Gallery, person: str | None, review_id: str | None
) -> tuple[Selection, dict[int, StoredHit]]:
    """Return the person's entries, and by entry id the matching and possible hits on them."""
    with gallery.store.begin_read() as transaction:
        review = None if review_id is None else read_review(transaction, review_id)
        reviews, ids = [review] if review else [], set()
        if review and not person:
            person = read_subject_name(transaction, review)
        if person:
            reviews += iter_reviews_of_person(transaction, person)
            ids = set(transaction.get_ids(EntryFilter(person=person)).tolist())
    rejected_ids = {entry_id for other in reviews for entry_id in other.rejected_ids}
    if not (review or ids):
        raise EntryNotFoundError(f"no entry is named {person}")
    ids = ids.union(*(other.subject_ids for other in reviews))
    query = (
        review.query if review else build_entry_query(gallery, sorted(ids - rejected_ids or ids))
    )
    probe = review or StoredReview("", 0, 0, 0, query, ReviewState(ReviewFilters()))
    hits = {entry_id: hit for hit in _find_likely_hits(gallery, probe) for entry_id in hit.ids}
    if review:
        matches = gallery.catalog.get_entries(i for i in hits if hits[i].verdict == "match")
        ids.update(entry.id for entry in matches if entry.person is None)
    return Selection(person=person, entry_ids=ids, review_id=review_id), hits


def _find_likely_hits(gallery: Gallery, review: StoredReview) -> list[StoredHit]:
    """Return every matching and possible hit, whatever the review's filters."""
    top, rate = _INITIAL_HIT_COUNT, review.state.filters.false_hit_rate
    while True:
        state = structs.replace(review.state, filters=ReviewFilters(top=top, false_hit_rate=rate))
        hits = rank_review(gallery, structs.replace(review, state=state)).state.hits
        if len(hits) < top or hits[-1].verdict in ("no", None):
            return [hit for hit in hits if hit.verdict != "no"]
        top *= 8
