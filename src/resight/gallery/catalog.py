"""Listing a gallery's entries, sources and names. A page costs the same in any size of gallery."""

import math
import os
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime
from itertools import islice

import numpy as np

from resight.errors import ResightError
from resight.gallery.entries import EntryFilter, EntryNotFoundError
from resight.gallery.labels import build_entry_filter, fold_name, normalize_label
from resight.gallery.records import EntryKind, GalleryEntry, Page, Person, Source, SourceKind
from resight.gallery.schema import SORT_TIME, Transaction, build_where_clause, decode_scan_summary
from resight.gallery.store import Store
from resight.results import Entry

DEFAULT_PAGE_SIZE = 60

_NEWEST_FIRST = f"ORDER BY {SORT_TIME} DESC, id DESC"
_HAS_TRACKS = (
    "EXISTS (SELECT 1 FROM entries WHERE content = sources.content AND start_s IS NOT NULL)"
)
_SOURCE_CONDITIONS = {
    None: "1 = 1",
    "video": "scanned IS NOT NULL",
    "image": f"scanned IS NULL AND NOT {_HAS_TRACKS}",
    "stream": f"scanned IS NULL AND {_HAS_TRACKS}",
}


class Catalog:
    """The listings of a gallery: `gallery.catalog`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def list_entries(
        self,
        *,
        camera: str | None = None,
        person: str | None = None,
        source_id: str | None = None,
        after: datetime | str | None = None,
        before: datetime | str | None = None,
        limit: int = DEFAULT_PAGE_SIZE,
        cursor: str | None = None,
    ) -> Page[GalleryEntry]:
        """Return a page of entries, newest first.

        Args:
            camera: Only this camera.
            person: Only the entries with this name.
            source_id: Only the entries of this source.
            after: Only from this time on.
            before: Only before this time.
            limit: The page size.
            cursor: The `next_cursor` of the previous page.
        """
        _validate_limit(limit)
        entry_filter = build_entry_filter(camera, person, after, before)
        with self._store.begin_read() as transaction:
            condition, values = _build_page_condition(transaction, entry_filter, source_id)
            select = f"SELECT {SORT_TIME}, id FROM entries WHERE {condition} AND {SORT_TIME}"
            rows, end_time = [], math.inf if entry_filter.before is None else entry_filter.before
            if cursor is not None:
                cursor_time, cursor_id = _parse_entry_cursor(cursor)
                if cursor_time < end_time:  # a separate index seek, because many times can be equal
                    statement = f"{select} = ? AND id < ? ORDER BY id DESC LIMIT ?"
                    end_time = cursor_time
                    rows = transaction.fetch_rows(
                        statement, *values, cursor_time, cursor_id, limit + 1
                    )
            statement = f"{select} < ? {_NEWEST_FIRST} LIMIT ?"
            rows += transaction.fetch_rows(statement, *values, end_time, limit + 1 - len(rows))
            entries = read_gallery_entries(transaction, [row[1] for row in rows[:limit]])
        next_cursor = "{!r}_{}".format(*rows[limit - 1]) if len(rows) > limit else None
        return Page(tuple(entries), next_cursor)

    def get_entries(self, ids: Iterable[int]) -> list[GalleryEntry]:
        """Return the entries of `ids`, in that order, without those that no longer exist."""
        with self._store.begin_read() as transaction:
            return read_gallery_entries(transaction, ids)

    def get_entry(self, entry_id: int) -> GalleryEntry:
        """Return the entry with the id `entry_id`."""
        if entries := self.get_entries([entry_id]):
            return entries[0]
        raise EntryNotFoundError(f"the gallery has no entry {entry_id}: search again")

    def list_sources(
        self,
        kind: SourceKind | None = None,
        *,
        limit: int = DEFAULT_PAGE_SIZE,
        cursor: str | None = None,
    ) -> Page[Source]:
        """Return a page of sources, by path. A file's copies are one source.

        Args:
            kind: Only `video`, `image` or `stream`.
            limit: The page size.
            cursor: The `next_cursor` of the previous page.
        """
        _validate_limit(limit)
        if kind not in _SOURCE_CONDITIONS:
            raise ResightError(f"kind={kind!r} must be video, image or stream")
        last_path, last_content = _parse_source_cursor(cursor or "_")
        with self._store.begin_read() as transaction:
            rows = transaction.fetch_rows(
                f"SELECT path, content, scanned FROM sources WHERE {_SOURCE_CONDITIONS[kind]} "
                "AND (path, content) > (?, ?) AND NOT EXISTS (SELECT 1 FROM sources AS other "
                "WHERE other.content = sources.content AND other.path < sources.path) "
                "ORDER BY path, content LIMIT ?",
                last_path,
                last_content,
                limit + 1,
            )
            sources = tuple(_read_source(transaction, *row) for row in rows[:limit])
        if len(rows) <= limit:
            return Page(sources, None)
        return Page(sources, f"{os.fsencode(sources[-1].path).hex()}_{sources[-1].id}")

    def get_source(self, source_id: str) -> Source:
        """Return the source with the id `source_id`."""
        with self._store.begin_read() as transaction:
            statement = "SELECT path, content, scanned FROM sources WHERE content = ? ORDER BY path"
            if rows := transaction.fetch_rows(statement, source_id):
                return _read_source(transaction, *rows[0])
        raise EntryNotFoundError(f"the gallery has no source {source_id}")

    def list_tracks(
        self, source_id: str, start_s: float = 0, end_s: float = math.inf
    ) -> list[GalleryEntry]:
        """Return the entries of a source that overlap an interval; of an image, all.

        Args:
            source_id: The source.
            start_s: The start, in seconds into the video.
            end_s: The end.
        """
        self.get_source(source_id)
        with self._store.begin_read() as transaction:
            rows = transaction.fetch_rows(
                "SELECT id FROM entries WHERE content = ? "
                "AND (start_s IS NULL OR (start_s <= ? AND end_s >= ?)) ORDER BY id",
                source_id,
                end_s,
                start_s,
            )
            return read_gallery_entries(transaction, [entry_id for (entry_id,) in rows])

    def list_people(
        self, text: str = "", *, limit: int = DEFAULT_PAGE_SIZE, cursor: str | None = None
    ) -> Page[Person]:
        """Return a page of names, in alphabetical order.

        Args:
            text: Only the names that contain this, whatever their case and accents.
            limit: The page size.
            cursor: The `next_cursor` of the previous page.
        """
        _validate_limit(limit)
        folded_text, last_name = fold_name(text.strip()), normalize_label(cursor, "cursor")
        with self._store.begin_read() as transaction:
            counts = self._store.label_counts.read_counts(transaction, "person")
            start = 0
            if last_name is not None:
                start = bisect_right(counts, (fold_name(last_name), last_name, math.inf))
            matches = (row for row in islice(counts, start, None) if folded_text in row.folded)
            rows = list(islice(matches, limit + 1))
            people = tuple(_read_person(transaction, r.label, r.entry_count) for r in rows[:limit])
        return Page(people, people[-1].name if len(rows) > limit else None)

    def count_people(self, text: str = "") -> int:
        """Return the number of names that contain `text`, as in `list_people`."""
        with self._store.begin_read() as transaction:
            counts = self._store.label_counts.read_counts(transaction, "person")
        folded_text = fold_name(text.strip())
        return sum(folded_text in row.folded for row in counts) if folded_text else len(counts)

    def get_time_range(self) -> tuple[float | None, float | None]:
        """Return the Unix timestamps of the first and the last moment of any entry."""
        with self._store.begin_read() as transaction:
            return transaction.fetch_rows(
                "SELECT (SELECT min(time) FROM entries), "
                "(SELECT max(time + coalesce(end_s - start_s, 0)) FROM entries)"
            )[0]


def read_gallery_entries(transaction: Transaction, ids: Iterable[int]) -> list[GalleryEntry]:
    """Return the entries of `ids` that exist, once each, in that order."""
    unique_ids = list(dict.fromkeys(map(int, ids)))
    rows = transaction.fetch_rows_in(
        "SELECT id, content, start_s IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sources "
        "WHERE content = entries.content AND scanned IS NOT NULL) FROM entries WHERE id IN {}",
        unique_ids,
    )
    sources = {entry_id: rest for entry_id, *rest in rows}
    existing_ids = [entry_id for entry_id in unique_ids if entry_id in sources]
    entries = transaction.get_entries(np.array(existing_ids, np.int64))
    names = [field.name for field in fields(Entry)]
    return [
        GalleryEntry(
            id=entry_id,
            source_id=sources[entry_id][0],
            kind=_get_entry_kind(entry, sources[entry_id][1]),
            **{name: getattr(entry, name) for name in names},
        )
        for entry_id, entry in zip(existing_ids, entries, strict=True)
    ]


def _get_entry_kind(entry: Entry, is_live: bool) -> EntryKind:
    if entry.start_s is not None:
        return "live" if is_live else "track"
    return "scene" if entry.box_xyxy else "crop"


def _build_page_condition(
    transaction: Transaction, entry_filter: EntryFilter, source_id: str | None
) -> tuple[str, list[object]]:
    """Return the SQL condition for all but `entry_filter.before`, and its parameters."""
    labels = EntryFilter(camera=entry_filter.camera, person=entry_filter.person)
    condition, values = build_where_clause(labels)
    if source_id is not None:
        condition, values = f"{condition} AND content = ?", [*values, source_id]
    if (after := entry_filter.after) is not None:
        # No track is longer than the longest, which bounds the scan of the index of start times.
        statement = "SELECT max(end_s - start_s) FROM entries WHERE start_s IS NOT NULL"
        ((max_duration_s,),) = transaction.fetch_rows(statement)
        condition += f" AND {SORT_TIME} >= ? AND coalesce(end_s - start_s, 0) + time >= ?"
        values += [after - (max_duration_s or 0) - 1, after]
    return condition, values


def _read_source(
    transaction: Transaction, stored_path: bytes, content: str, scanned: str | None
) -> Source:
    ((entry_count, camera, time, end_s, cover_id),) = transaction.fetch_rows(
        "SELECT count(*), min(camera), min(time - coalesce(start_s, 0)), max(end_s), min(id) "
        "FROM entries WHERE content = ?",
        content,
    )
    path = os.fsdecode(stored_path)
    kind: SourceKind = "image" if end_s is None else "stream"
    problem = None
    if scanned:
        summary = decode_scan_summary(path, scanned)
        kind, end_s, problem = "video", summary.seconds, summary.problem
    return Source(content, path, kind, entry_count, camera, time, end_s, cover_id, problem)


def _read_person(transaction: Transaction, name: str, entry_count: int) -> Person:
    select = "FROM entries WHERE person = ?"
    ((cover_id, last_time, first_time),) = transaction.fetch_rows(
        f"SELECT id, time, (SELECT time {select} ORDER BY {SORT_TIME} LIMIT 1) "
        f"{select} {_NEWEST_FIRST} LIMIT 1",
        name,
        name,
    )
    return Person(name, entry_count, cover_id, first_time, last_time)


def _validate_limit(limit: int) -> None:
    if limit < 1:
        raise ResightError(f"limit={limit} must be 1 or more")


def _parse_entry_cursor(cursor: str) -> tuple[float, int]:
    time, _, entry_id = cursor.partition("_")
    try:
        return float(time), int(np.int64(entry_id))
    except ValueError, OverflowError:
        raise ResightError(f"cursor={cursor!r} is not a `next_cursor` of entries") from None


def _parse_source_cursor(cursor: str) -> tuple[bytes, str]:
    path, _, content = cursor.partition("_")
    try:
        bytes.fromhex(content.replace("-", "") * 2)  # validates the characters of a source id
        return bytes.fromhex(path), content
    except ValueError:
        raise ResightError(f"cursor={cursor!r} is not a `next_cursor` of sources") from None
