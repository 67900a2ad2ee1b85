"""Deleting files and people from a gallery, with their copies and their traces in thumbnails."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from resight.gallery.blanking import blank_neighbors
from resight.gallery.entries import EntryFilter
from resight.gallery.review_deletion import blank_review_crops, is_review_erased
from resight.gallery.review_records import (
    StoredReview,
    delete_reviews,
    iter_reviews_of_person,
    read_review,
    read_reviews,
)
from resight.gallery.schema import Transaction, build_path_condition
from resight.gallery.stored_files import delete_stored_files


@dataclass(frozen=True)
class Selection:
    """What to delete: whole sources by the first three fields, and people by the others."""

    paths: Collection[str] = ()  # files, or directories with everything below them
    contents: Collection[str] = ()
    indexed_before: float | None = None
    person: str | None = None  # the name is removed, and so are its entries unless `entry_ids`
    entry_ids: Collection[int] | None = None
    review_id: str | None = None  # a review of the person
    is_expiry: bool = False  # a stream's retention, which leaves the list of jobs


@dataclass(frozen=True)
class DeletionPlan:
    entry_ids: list[int]  # ascending
    file_contents: set[str]  # the sources that are deleted whole
    person_entries: dict[int, str]  # the content by id, of the entries that are deleted singly
    rejected_ids: set[int]  # rejected in a review of the person, and so never deleted as theirs
    reviews: list[StoredReview]  # those that are erased

    @property
    def contents(self) -> set[str]:
        return self.file_contents | set(self.person_entries.values())


def plan_deletion(transaction: Transaction, selection: Selection) -> DeletionPlan:
    """Return what `delete_selection` would delete."""
    own_reviews, chosen_ids = [], set(selection.entry_ids or ())
    if selection.review_id is not None:
        own_reviews.append(read_review(transaction, selection.review_id))
    if selection.person is not None:
        own_reviews += iter_reviews_of_person(transaction, selection.person)
        if selection.entry_ids is None:
            chosen_ids = set(transaction.get_ids(EntryFilter(person=selection.person)).tolist())
    rejected_ids = {entry_id for review in own_reviews for entry_id in review.rejected_ids}
    person_entries = _select_person_entries(transaction, chosen_ids - rejected_ids)
    file_contents = _select_contents(transaction, selection)
    statement = "SELECT id FROM entries WHERE content IN {}"
    ids = {entry_id for (entry_id,) in transaction.fetch_rows_in(statement, file_contents)}
    ids.update(person_entries)
    reviews = [
        review
        for review in read_reviews(transaction)
        if any(review.id == own.id for own in own_reviews)
        or review.created_at < (selection.indexed_before or 0)
        or is_review_erased(transaction, review, ids, file_contents, person_entries)
    ]
    return DeletionPlan(sorted(ids), file_contents, person_entries, rejected_ids, reviews)


def delete_selection(transaction: Transaction, selection: Selection) -> int:
    """Delete the selected entries, leave a tombstone per source, and return the entry count."""
    plan = plan_deletion(transaction, selection)
    ids = np.array(plan.entry_ids, np.int64)
    contents, file_contents = plan.contents, plan.file_contents
    delete_reviews(transaction, [review.id for review in plan.reviews])
    blank_review_crops(transaction, plan.person_entries)
    for content in set(plan.person_entries.values()):
        blank_neighbors(transaction, content, plan.person_entries)
    transaction.delete_entries(ids)
    if selection.person is not None:
        transaction.set_person(
            transaction.get_ids(EntryFilter(person=selection.person)).tolist(), None
        )
    delete_stored_files(transaction, contents)
    # A job's path and warnings can contain a person's name.
    if not selection.is_expiry and transaction.fetch_rows("DELETE FROM jobs RETURNING 1"):
        transaction.request_erasure()
    # A path can contain a person's name, so it is deleted with the source's last entry.
    statement = "SELECT DISTINCT content FROM entries WHERE content IN {}"
    emptied = contents - {content for (content,) in transaction.fetch_rows_in(statement, contents)}
    list(transaction.fetch_rows_in("DELETE FROM sources WHERE content IN {}", emptied))
    transaction.execute_many(
        "INSERT INTO tombstones VALUES (?, ?) ON CONFLICT (marker) DO UPDATE SET "
        "is_person = tombstones.is_person | excluded.is_person",
        [(_compute_marker(c), int(c not in file_contents)) for c in sorted(contents)],
    )
    if contents:
        transaction.request_erasure()
    transaction.update_metadata(np.empty(0, np.int64), ids)
    return len(ids)


def read_tombstones(transaction: Transaction, contents: Iterable[str]) -> dict[str, bool]:
    """Return, for each of `contents` that was forgotten, whether a person in it was."""
    markers = {_compute_marker(content): content for content in contents}
    rows = transaction.fetch_rows_in("SELECT * FROM tombstones WHERE marker IN {}", markers)
    return {markers[marker]: bool(is_person) for marker, is_person in rows}


def delete_tombstones(transaction: Transaction, contents: Iterable[str]) -> None:
    statement = "DELETE FROM tombstones WHERE marker IN {}"
    list(transaction.fetch_rows_in(statement, map(_compute_marker, contents)))


def _compute_marker(content: str) -> str:
    """A one-way hash, which recognises a file and reveals nothing without it."""
    return hashlib.sha256(f"tombstone {content}".encode()).hexdigest()[:24]


def _select_contents(transaction: Transaction, selection: Selection) -> set[str]:
    select = "SELECT content FROM sources WHERE "
    rows = list(transaction.fetch_rows_in(select + "content IN {}", selection.contents))
    for path in selection.paths:
        condition, values = build_path_condition(path)
        rows += transaction.fetch_rows(select + condition, *values)
    if selection.indexed_before is not None:
        rows += transaction.fetch_rows(select + "indexed_at < ?", selection.indexed_before)
    return {content for (content,) in rows}


def _select_person_entries(transaction: Transaction, ids: Collection[int]) -> dict[int, str]:
    """Return the content by id, including the duplicate entries that format 1 kept for copies."""
    select = (
        "SELECT copy.id, copy.content FROM entries AS chosen JOIN entries AS copy "
        "ON copy.content = chosen.content AND (copy.id = chosen.id OR (copy.path <> chosen.path "
        "AND coalesce(copy.box, '') = coalesce(chosen.box, '') "
        "AND coalesce(copy.start_s, 0) = coalesce(chosen.start_s, 0))) WHERE "
    )
    return dict(transaction.fetch_rows_in(select + "chosen.id IN {}", ids))
