"""Ranking a gallery for a review, and reading the stored ranking back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from resight.gallery.catalog import read_gallery_entries
from resight.gallery.entries import EntryFilter
from resight.gallery.gallery import Gallery
from resight.gallery.records import GalleryEntry
from resight.gallery.review_records import (
    Marks,
    ReviewFilters,
    ReviewQuery,
    StoredHit,
    StoredReview,
    read_subject_name,
)
from resight.gallery.schema import Transaction
from resight.options import SearchOptions
from resight.reports.records import format_timestamp
from resight.results import ScanSummary, Verdict
from resight.retrieval.feedback import refine_query
from resight.retrieval.ranker import Ranker
from resight.retrieval.review_query import compute_query_embedding
from resight.type_aliases import Float32Array

type Mark = Literal["confirmed", "rejected"]


@dataclass(frozen=True)
class ReviewHit:
    """A hit or a marked sighting. The interval of `entry` covers all of `ids`."""

    entry: GalleryEntry
    ids: tuple[int, ...]
    mark: Mark | None
    score: float | None = None
    plain_score: float | None = None
    verdict: Verdict | None = None
    reason: str | None = None


@dataclass(frozen=True)
class ReviewSummary:
    """What a list of reviews shows."""

    id: str
    title: str
    person: str | None  # the name of its query's entries and its confirmed ones
    created_at: float  # Unix timestamp
    updated_at: float
    confirmed_count: int
    rejected_count: int


@dataclass(frozen=True)
class Review(ReviewSummary):
    """A stored search for one person, as it was last ranked."""

    revision: int
    query: ReviewQuery
    query_thumbnails: tuple[bytes, ...]  # JPEG
    filters: ReviewFilters
    threshold: float | None
    possible_threshold: float | None
    searched: int
    hits: tuple[ReviewHit, ...]  # best first, without the rejected ones
    confirmed: tuple[ReviewHit, ...]  # all marks, whatever the filters
    rejected: tuple[ReviewHit, ...]
    scanned: tuple[ScanSummary, ...]  # the videos with a hit
    undo_count: int
    is_stale: bool  # entries were added or deleted after it was ranked

    @property
    def found(self) -> bool | None:
        """Whether any hit is a match; None if the model has no threshold."""
        if self.hits and self.threshold is None:
            return None
        return any(hit.verdict == "match" for hit in self.hits)


_MAX_QUERY_THUMBNAILS = 4


def compute_refined_embedding(gallery: Gallery, review: StoredReview) -> Float32Array:
    """Return the query's embedding, refined by the marks."""
    embedding = compute_query_embedding(gallery, review)
    marks = review.state.confirmed, review.state.rejected
    if not any(marks):
        return embedding
    existing_ids = {e.id for e in gallery.catalog.get_entries(_flatten(marks[0] + marks[1]))}
    confirmed, rejected = (
        [kept[0] for ids in groups if (kept := [i for i in ids if i in existing_ids])]
        for groups in marks
    )
    confirmed = [entry_id for entry_id in confirmed if entry_id not in rejected]
    with gallery.store.open_snapshot(gallery.model.card.fingerprint) as (index, _):
        return refine_query(index, embedding, confirmed, rejected).embedding


def rank_review(gallery: Gallery, review: StoredReview) -> StoredReview:
    """Return `review` with the hits that its query, marks and filters give now."""
    card, filters = gallery.model.card, review.state.filters
    options = SearchOptions(filters.top, filters.false_hit_rate, filters.rerank)
    entry_filter = EntryFilter(camera=filters.camera, after=filters.after, before=filters.before)
    embedding = compute_refined_embedding(gallery, review)
    with gallery.store.open_snapshot(card.fingerprint) as (index, metadata):
        ranker = Ranker(index, metadata.calibration or card.calibration, options, entry_filter)
        ranking = ranker.rank("", embedding, review.rejected_ids, review.query.visibility)
    state = structs.replace(
        review.state,
        hits=tuple(
            StoredHit(h.ids, h.score, h.plain_score, h.verdict, h.reason, h.start_s, h.end_s)
            for h in ranking.hits
        ),
        threshold=ranking.threshold and float(ranking.threshold),
        possible_threshold=ranking.possible_threshold and float(ranking.possible_threshold),
        searched=ranking.searched,
        generation=metadata.generation,
    )
    matched_ids = review.matched_ids.union(_flatten(hit.ids for hit in ranking.hits if hit.match))
    return structs.replace(review, state=state, matched_ids=matched_ids)


def summarize_review(transaction: Transaction, review: StoredReview) -> ReviewSummary:
    person, query, state = read_subject_name(transaction, review), review.query, review.state
    title = query.name or f"Entry {query.entry_ids[0]}"
    if query.time_s:
        title += f" at {format_timestamp(query.time_s)}"
    times, counts = (
        (review.created_at, review.updated_at),
        map(len, (state.confirmed, state.rejected)),
    )
    return ReviewSummary(review.id, person or title, person, *times, *counts)


def resolve_review(transaction: Transaction, review: StoredReview) -> Review:
    """Join the stored ids with their entries. Those that no longer exist are left out."""
    state, query = review.state, review.query
    query_ids = query.entry_ids[:_MAX_QUERY_THUMBNAILS]
    id_groups = (query_ids, *(hit.ids for hit in state.hits), *state.confirmed, *state.rejected)
    entries = {entry.id: entry for entry in read_gallery_entries(transaction, _flatten(id_groups))}
    confirmed_ids = set(_flatten(state.confirmed))

    def resolve_marks(groups: Marks, mark: Mark) -> tuple[ReviewHit, ...]:
        existing = (tuple(filter(entries.__contains__, ids)) for ids in groups)
        return tuple(ReviewHit(entries[ids[0]], ids, mark) for ids in existing if ids)

    hits = tuple(
        ReviewHit(
            _extend_interval(entries[hit.ids[0]], hit),
            tuple(filter(entries.__contains__, hit.ids)),
            None if confirmed_ids.isdisjoint(hit.ids) else "confirmed",
            hit.score,
            hit.plain_score,
            hit.verdict,
            hit.reason,
        )
        for hit in state.hits
        if hit.ids[0] in entries
    )
    thumbnails = [entries[i].thumbnail or b"" for i in query_ids if i in entries]
    return Review(
        **vars(summarize_review(transaction, review)),
        revision=review.revision,
        query=query,
        query_thumbnails=query.crops or tuple(thumbnails),
        filters=state.filters,
        threshold=state.threshold,
        possible_threshold=state.possible_threshold,
        searched=state.searched,
        hits=hits,
        confirmed=resolve_marks(state.confirmed, "confirmed"),
        rejected=resolve_marks(state.rejected, "rejected"),
        scanned=tuple(transaction.get_scan_summaries({hit.entry.path for hit in hits})),
        undo_count=len(review.history),
        is_stale=state.generation != transaction.read_metadata().generation,
    )


def _flatten(groups: Iterable[Iterable[int]]) -> list[int]:
    return [entry_id for ids in groups for entry_id in ids]


def _extend_interval(entry: GalleryEntry, hit: StoredHit) -> GalleryEntry:
    if len(hit.ids) == 1:
        return entry
    time = entry.time and entry.time + (hit.start_s or 0) - (entry.start_s or 0)
    return replace(entry, start_s=hit.start_s, end_s=hit.end_s, time=time)
