"""The tables and statements that SQLite and PostgreSQL share. docs/gallery.md gives the format."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import batched
from typing import Any, ClassVar

import msgspec
import numpy as np

from resight.gallery.entries import (
    EntryFilter,
    EntryNotFoundError,
    FileRecord,
    IdArray,
    get_content_digest,
)
from resight.model_card import Calibration
from resight.results import Entry, ScanSummary
from resight.type_aliases import Float32Array

FORMAT_VERSION = 3

# Paths are bytes, because a file's name need not be valid text.
SOURCES_SCHEMA = """
CREATE TABLE sources (
    path {bytes} NOT NULL, content TEXT NOT NULL, digest TEXT NOT NULL,
    indexed_at DOUBLE PRECISION NOT NULL, scanned TEXT, PRIMARY KEY (path, content)
);
CREATE INDEX sources_by_content ON sources (content);
CREATE TABLE tombstones (marker TEXT PRIMARY KEY, is_person INTEGER NOT NULL)
"""
SORT_TIME = "coalesce(time, 0)"  # the expression that the indexes `*_in_order` hold
# What format 3 adds to format 2. `boxes` is a JSON array of [time_s, left, top, right, bottom].
FORMAT_3_SCHEMA = """
CREATE TABLE trajectories (id {id} PRIMARY KEY, box_time_s DOUBLE PRECISION, boxes TEXT NOT NULL);
ALTER TABLE facts ADD COLUMN label_generation BIGINT NOT NULL DEFAULT 0;
CREATE INDEX entries_in_order ON entries ((coalesce(time, 0)), id);
CREATE INDEX cameras_in_order ON entries (camera, (coalesce(time, 0)), id) WHERE camera IS NOT NULL;
CREATE INDEX people_in_order ON entries (person, (coalesce(time, 0)), id) WHERE person IS NOT NULL;
CREATE INDEX tracks_by_duration ON entries ((end_s - start_s)) WHERE start_s IS NOT NULL;
CREATE INDEX videos_by_path ON sources (path, content) WHERE scanned IS NOT NULL;
CREATE TABLE group_links (id {id} PRIMARY KEY, group_key TEXT NOT NULL);
CREATE INDEX group_links_by_key ON group_links (group_key);
CREATE TABLE reviews (
    id TEXT PRIMARY KEY, revision INTEGER NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
    document {bytes} NOT NULL
);
CREATE INDEX reviews_by_time ON reviews (updated_at);
CREATE TABLE jobs (id {id} PRIMARY KEY, document TEXT NOT NULL);
CREATE TABLE file_chunks (
    content TEXT NOT NULL, position INTEGER NOT NULL, data {bytes} NOT NULL,
    PRIMARY KEY (content, position)
)
"""
SCHEMA = """
CREATE TABLE facts (
    format_version INTEGER NOT NULL, model TEXT NOT NULL, fingerprint TEXT NOT NULL,
    dimensions INTEGER NOT NULL, calibration TEXT, entries BIGINT NOT NULL,
    generation BIGINT NOT NULL, erasure_pending INTEGER NOT NULL
);
CREATE TABLE entries (
    id {id} PRIMARY KEY, path {bytes} NOT NULL, box TEXT, start_s DOUBLE PRECISION,
    end_s DOUBLE PRECISION, time DOUBLE PRECISION, camera TEXT, person TEXT,
    visibility DOUBLE PRECISION NOT NULL, content TEXT, neighbor_boxes TEXT
);
CREATE INDEX entries_by_path ON entries (path);
CREATE INDEX entries_by_content ON entries (content);
CREATE INDEX entries_by_end ON entries ((time + coalesce(end_s - start_s, 0)));
CREATE INDEX entries_by_time ON entries (time);
CREATE TABLE thumbnails (id {id} PRIMARY KEY, jpeg {bytes})
"""

_VALUES_PER_STATEMENT = 1000
_SCAN_SUMMARY_ARRAY_FIELDS = ("seconds", "frames", "moving_frames", "tracks", "problem")


@dataclass(frozen=True)
class GalleryMetadata:
    model: str  # the key of the current stored copy of the model
    fingerprint: str
    dimensions: int
    calibration: Calibration | None  # the gallery's own, which overrides the model's
    entry_count: int
    generation: int  # incremented by every change to the embeddings
    erasure_pending: bool  # rows were deleted since the files were last rewritten


class Transaction(ABC):
    """An open transaction. Statements use `?` for their parameters."""

    column_types: ClassVar[Mapping[str, str]]  # for the placeholders of a schema

    @abstractmethod
    def fetch_rows(self, statement: str, *values: object) -> list[Any]: ...

    @abstractmethod
    def execute_many(self, statement: str, values: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def allocate_ids(self, count: int) -> IdArray: ...

    @abstractmethod
    def create_embedding_table(self, table: str, dimensions: int) -> None: ...

    @abstractmethod
    def encode_embeddings(self, embeddings: Float32Array) -> list[bytes] | list[str]: ...

    @abstractmethod
    def decode_embeddings(self, stored: Sequence[bytes], dimensions: int) -> Float32Array: ...

    @abstractmethod
    def update_search_index(self, ids: IdArray | None, metadata: GalleryMetadata) -> None:
        """Update the index for `ids`, or rebuild it if `ids` is None."""

    def execute_script(self, script: str) -> None:
        for statement in script.format(**self.column_types).split(";"):
            self.fetch_rows(statement)

    def request_erasure(self) -> None:
        """Record that deleted or replaced values may remain in storage."""
        self.fetch_rows("UPDATE facts SET erasure_pending = 1 WHERE erasure_pending = 0")

    @cached_property
    def renames(self) -> dict[int, set[str]]:
        """By label generation: the old and new names of each `set_person` call."""
        return {}

    def record_label_change(self) -> int:
        """Record that old labels may remain in storage, and return the new label generation."""
        return self.fetch_rows(
            "UPDATE facts SET label_generation = label_generation + 1, erasure_pending = 1 "
            "RETURNING label_generation"
        )[0][0]

    def set_person(self, ids: Iterable[int], person: str | None) -> int:
        """Set the person name of `ids`; return how many of them are in the gallery."""
        label_generation = self.record_label_change()  # first: its lock keeps `old_names` current
        old_names = dict(
            self.fetch_rows_in("SELECT id, person FROM entries WHERE id IN {}", set(ids))
        )
        self.execute_many(
            "UPDATE entries SET person = ? WHERE id = ?", [(person, key) for key in old_names]
        )
        self.renames[label_generation] = set(filter(None, [person, *old_names.values()]))
        return len(old_names)

    def fetch_rows_in(self, statement: str, values: Iterable[object]) -> Iterator[Any]:
        """Run `statement` in batches, with `{}` as the placeholder for a list of `values`."""
        for batch in batched(values, _VALUES_PER_STATEMENT, strict=False):
            yield from self.fetch_rows(statement.format(f"({','.join('?' * len(batch))})"), *batch)

    def read_metadata(self) -> GalleryMetadata:
        ((model, fingerprint, dimensions, calibration, entries, generation, pending),) = (
            self.fetch_rows(
                "SELECT model, fingerprint, dimensions, calibration, entries, generation, "
                "erasure_pending FROM facts"
            )
        )
        gallery_calibration = (
            msgspec.json.decode(calibration, type=Calibration) if calibration else None
        )
        return GalleryMetadata(
            model, fingerprint, dimensions, gallery_calibration, entries, generation, bool(pending)
        )

    def get_embeddings(self, ids: IdArray, dimensions: int) -> Float32Array:
        stored = dict(
            self.fetch_rows_in("SELECT id, vector FROM vectors WHERE id IN {}", ids.tolist())
        )
        return self.decode_embeddings(_order_by_ids(stored, ids), dimensions)

    def get_entries(self, ids: IdArray) -> list[Entry]:
        rows = self.fetch_rows_in(
            "SELECT id, path, box, start_s, end_s, time, camera, person, visibility, jpeg, "
            "box_time_s, boxes FROM entries JOIN thumbnails USING (id) "
            "LEFT JOIN trajectories USING (id) WHERE id IN {}",
            ids.tolist(),
        )
        rows_by_id = {entry_id: _decode_entry(*columns) for entry_id, *columns in rows}
        return _order_by_ids(rows_by_id, ids)

    def get_scan_summaries(self, paths: Iterable[str]) -> list[ScanSummary]:
        statement = (
            "SELECT path, scanned FROM sources WHERE scanned IS NOT NULL AND path IN {} "
            "ORDER BY indexed_at"
        )
        rows = self.fetch_rows_in(statement, map(os.fsencode, paths))
        return [
            decode_scan_summary(os.fsdecode(path), stored)
            for path, stored in sorted(dict(rows).items())
        ]

    def get_ids(self, entry_filter: EntryFilter) -> IdArray:
        """Return the ids that pass `entry_filter`, in ascending order."""
        condition, values = build_where_clause(entry_filter)
        rows = self.fetch_rows(f"SELECT id FROM entries WHERE {condition}", *values)
        return np.sort(np.array([entry_id for (entry_id,) in rows], np.int64))

    def insert_entries(self, records: Sequence[FileRecord]) -> IdArray:
        """Insert the entries of `records`, and return their new ids."""
        rows, thumbnails = [], []
        for record in records:
            for index, entry in enumerate(record.entries):
                box = entry.box_xyxy and json.dumps(entry.box_xyxy)
                labels = entry.time, entry.camera, entry.person, entry.visibility
                neighbors = record.neighbor_boxes and json.dumps(record.neighbor_boxes[index])
                source = get_content_digest(record.digest), neighbors or None
                rows.append(
                    (os.fsencode(entry.path), box, entry.start_s, entry.end_s, *labels, *source)
                )
                thumbnails.append(entry.thumbnail)
        ids = self.allocate_ids(len(rows))
        if rows:
            self.execute_many(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(entry_id, *row) for entry_id, row in zip(ids.tolist(), rows, strict=True)],
            )
            self.execute_many(
                "INSERT INTO thumbnails VALUES (?, ?)", zip(ids.tolist(), thumbnails, strict=True)
            )
            entries = (entry for record in records for entry in record.entries)
            self.execute_many(
                "INSERT INTO trajectories VALUES (?, ?, ?)",
                [
                    (entry_id, entry.box_time_s, msgspec.json.encode(entry.trajectory).decode())
                    for entry_id, entry in zip(ids.tolist(), entries, strict=True)
                    if entry.trajectory or entry.box_time_s is not None
                ],
            )
            self.insert_embeddings("vectors", ids, np.concatenate([r.embeddings for r in records]))
        return ids

    def insert_embeddings(self, table: str, ids: IdArray, embeddings: Float32Array) -> None:
        rows = zip(ids.tolist(), self.encode_embeddings(embeddings), strict=True)
        self.execute_many(f"INSERT INTO {table} VALUES (?, ?)", rows)

    def delete_entries(self, ids: IdArray) -> None:
        for table in ("vectors", "thumbnails", "trajectories", "group_links", "entries"):
            list(self.fetch_rows_in(f"DELETE FROM {table} WHERE id IN {{}}", ids.tolist()))

    def update_metadata(self, added: IdArray, deleted: IdArray) -> None:
        """Call last in a transaction that changed entries: it locks a row that writers share."""
        self.fetch_rows(
            "UPDATE facts SET entries = entries + ?, generation = generation + 1",
            len(added) - len(deleted),
        )
        if len(deleted):
            self.request_erasure()
        self.update_search_index(np.concatenate([added, deleted]), self.read_metadata())


@dataclass(frozen=True)
class Snapshot:
    """The part of `SearchIndex` that is common to both databases."""

    transaction: Transaction
    metadata: GalleryMetadata

    def get_ids(self) -> IdArray:
        return self.transaction.get_ids(EntryFilter())

    def get_embeddings(self, ids: IdArray) -> Float32Array:
        return self.transaction.get_embeddings(ids, self.metadata.dimensions)

    def get_entries(self, ids: IdArray) -> list[Entry]:
        return self.transaction.get_entries(ids)

    def get_scan_summaries(self, paths: Iterable[str]) -> list[ScanSummary]:
        return self.transaction.get_scan_summaries(paths)


def encode_scan_summary(summary: ScanSummary) -> str:
    """Return the JSON object of the column `sources.scanned`. The path is the row's key."""
    return json.dumps({name: value for name, value in asdict(summary).items() if name != "path"})


def decode_scan_summary(path: str, stored: str) -> ScanSummary:
    """Parse `sources.scanned`: a JSON object, or an array of `_SCAN_SUMMARY_ARRAY_FIELDS`."""
    fields = json.loads(stored)
    if isinstance(fields, list):
        fields = dict(zip(_SCAN_SUMMARY_ARRAY_FIELDS, fields, strict=True))
    return ScanSummary(path, **fields)


def _decode_entry(path: bytes, box: str | None, *columns: Any) -> Entry:
    """`columns` are the later fields of `Entry`, in order."""
    *fields, boxes = columns
    fields.append(tuple(map(tuple, json.loads(boxes))) if boxes else ())
    return Entry(os.fsdecode(path), tuple(json.loads(box)) if box else None, *fields)


def _order_by_ids(rows_by_id: Mapping[int, Any], ids: IdArray) -> list[Any]:
    try:
        return [rows_by_id[entry_id] for entry_id in ids.tolist()]
    except KeyError as entry_id:
        raise EntryNotFoundError(f"the gallery has no entry {entry_id}: search again") from None


def build_path_condition(path: str) -> tuple[str, list[object]]:
    """Return the SQL condition for `path` and everything below it, and its parameters."""
    prefix = os.fsencode(path).rstrip(os.sep.encode())
    # Everything below a directory sorts between its separator and the byte after it.
    bounds = prefix + os.sep.encode(), prefix + bytes([ord(os.sep) + 1])
    return "(path = ? OR (path >= ? AND path < ?))", [prefix, *bounds]


def build_where_clause(entry_filter: EntryFilter) -> tuple[str, list[object]]:
    """Return the SQL condition for `entry_filter` on the table `entries`, and its parameters."""
    clauses: list[str] = ["1 = 1"]
    values: list[object] = []
    if entry_filter.path is not None:
        condition, values = build_path_condition(entry_filter.path)
        clauses.append(f"content IN (SELECT content FROM sources WHERE {condition})")
    comparisons = {
        "camera = ?": entry_filter.camera,
        "person = ?": entry_filter.person,
        "time + coalesce(end_s - start_s, 0) >= ?": entry_filter.after,  # the entry's end
        "time < ?": entry_filter.before,
    }
    for clause, value in comparisons.items():
        if value is not None:
            clauses.append(clause)
            values.append(value)
    return " AND ".join(clauses), values
