"""Stored reviews. They refer to entries by id, so they hold no copy of a name or a thumbnail."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from resight.gallery.entries import EntryNotFoundError
from resight.gallery.schema import Transaction
from resight.options import DEFAULT_FALSE_HIT_RATE
from resight.results import Verdict
from resight.type_aliases import Box

type Marks = tuple[tuple[int, ...], ...]  # the ids of each marked hit


class ReviewFilters(msgspec.Struct, frozen=True):
    camera: str | None = None
    after: float | None = None  # Unix timestamp
    before: float | None = None
    top: int = 50
    rerank: bool = False
    false_hit_rate: float = DEFAULT_FALSE_HIT_RATE


class ReviewQuery(msgspec.Struct, frozen=True):
    """Either `entry_ids`, or `crops` with their fused `embedding`."""

    entry_ids: tuple[int, ...] = ()
    crops: tuple[bytes, ...] = ()  # JPEG
    embedding: tuple[float, ...] = ()
    fingerprint: str = ""  # of the model that computed `embedding`
    visibility: float = 1.0
    name: str = ""  # of the file
    contents: tuple[str, ...] = ()  # the SHA-256 of each file that a crop is from
    time_s: float | None = None  # set for a frame of a gallery's source
    box_xyxy: Box | None = None


class StoredHit(msgspec.Struct, frozen=True):
    ids: tuple[int, ...]
    score: float
    plain_score: float | None
    verdict: Verdict | None
    reason: str | None
    start_s: float | None
    end_s: float | None


class ReviewState(msgspec.Struct, frozen=True):
    """One undo step: the marks and filters, and the ranking that they gave."""

    filters: ReviewFilters
    confirmed: Marks = ()
    rejected: Marks = ()
    hits: tuple[StoredHit, ...] = ()
    threshold: float | None = None
    possible_threshold: float | None = None
    searched: int = 0
    generation: int = 0  # of the gallery, when it was ranked


class StoredReview(msgspec.Struct, frozen=True):
    id: str
    revision: int
    created_at: float
    updated_at: float
    query: ReviewQuery
    state: ReviewState
    history: tuple[ReviewState, ...] = ()
    matched_ids: frozenset[int] = frozenset()  # every entry that was a match, under any filter

    @property
    def rejected_ids(self) -> set[int]:
        return {entry_id for ids in self.state.rejected for entry_id in ids}

    @property
    def subject_ids(self) -> set[int]:
        """The entries that the user has declared to show the person."""
        confirmed_ids = (entry_id for ids in self.state.confirmed for entry_id in ids)
        return {*self.query.entry_ids, *confirmed_ids} - self.rejected_ids


def read_review(transaction: Transaction, review_id: str) -> StoredReview:
    if review_id.isalnum() and (reviews := read_reviews(transaction, "WHERE id = ?", review_id)):
        return reviews[0]
    raise EntryNotFoundError(f"there is no review {review_id}: it was deleted or forgotten")


def read_reviews(transaction: Transaction, clause: str = "", *values: object) -> list[StoredReview]:
    rows = transaction.fetch_rows(f"SELECT document FROM reviews {clause}", *values)
    return [msgspec.msgpack.decode(document, type=StoredReview) for (document,) in rows]


def insert_review(transaction: Transaction, review: StoredReview) -> None:
    row = review.id, review.revision, review.updated_at, msgspec.msgpack.encode(review)
    transaction.fetch_rows("INSERT INTO reviews VALUES (?, ?, ?, ?)", *row)


def update_review(transaction: Transaction, review: StoredReview) -> StoredReview | None:
    """Store `review` as its next revision. Return None if another writer has changed it."""
    updated = replace(review, revision=review.revision + 1)
    rows = transaction.fetch_rows(
        "UPDATE reviews SET revision = ?, updated_at = ?, document = ? "
        "WHERE id = ? AND revision = ? RETURNING 1",
        updated.revision,
        updated.updated_at,
        msgspec.msgpack.encode(updated),
        review.id,
        review.revision,
    )
    return updated if rows else None


def delete_reviews(transaction: Transaction, review_ids: Collection[str]) -> None:
    if review_ids:
        list(transaction.fetch_rows_in("DELETE FROM reviews WHERE id IN {}", review_ids))
        transaction.request_erasure()


def read_subject_name(transaction: Transaction, review: StoredReview) -> str | None:
    """Return the most frequent name among the review's `subject_ids`."""
    statement = "SELECT person FROM entries WHERE person IS NOT NULL AND id IN {}"
    names = sorted(name for (name,) in transaction.fetch_rows_in(statement, review.subject_ids))
    return Counter(names).most_common(1)[0][0] if names else None


def iter_reviews_of_person(transaction: Transaction, person: str) -> Iterator[StoredReview]:
    return (r for r in read_reviews(transaction) if read_subject_name(transaction, r) == person)


def transfer_marks(transaction: Transaction, successors: Mapping[int, int]) -> None:
    """Replace the ids of superseded entries in each review's query and marks."""

    def map_ids(ids: Iterable[int]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(successors.get(entry_id, entry_id) for entry_id in ids))

    for review in read_reviews(transaction) if successors else ():
        state = review.state
        updated = replace(
            review,
            query=replace(review.query, entry_ids=map_ids(review.query.entry_ids)),
            state=replace(
                state,
                confirmed=tuple(map(map_ids, state.confirmed)),
                rejected=tuple(map(map_ids, state.rejected)),
            ),
            matched_ids=frozenset(map_ids(review.matched_ids)),
        )
        if updated != review:
            update_review(transaction, replace(updated, history=()))
