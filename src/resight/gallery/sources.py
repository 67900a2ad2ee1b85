"""A source is its content; a row of `sources` is a path at which that content was seen.

A source's entries are stored once, under one of its paths.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from resight.datasets.directories import parse_camera_id
from resight.gallery.entries import FileRecord, IdArray, get_content_digest
from resight.gallery.label_transfer import transfer_labels
from resight.gallery.schema import Transaction, encode_scan_summary
from resight.gallery.stored_files import delete_stored_files, write_stored_file
from resight.io.uploads import is_upload_path


class SourceRow(NamedTuple):
    path: str
    content: str  # the SHA-256 of the file
    digest: str  # `content`, and the scanning settings that produced the entries
    indexed_at: float
    scanned: str | None


def read_sources(transaction: Transaction, column: str, keys: Iterable[str]) -> list[SourceRow]:
    """Return the rows whose `column`, "path" or "content", is among `keys`."""
    values = set(map(os.fsencode, keys)) if column == "path" else set(keys)
    rows = transaction.fetch_rows_in(f"SELECT * FROM sources WHERE {column} IN {{}}", values)
    return [SourceRow(os.fsdecode(path), *rest) for path, *rest in rows]


class SourceWriter:
    """The changes to sources of one write transaction. Call `finish` last."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._added_ids: list[int] = []
        self._deleted_ids: list[int] = []

    def add_records(self, records: Sequence[FileRecord], reprocess: bool) -> int:
        """Store `records`, and return the added entry count.

        Known content only gains a path, unless `reprocess` replaces its entries.
        """
        contents = {record.path: get_content_digest(record.digest) for record in records}
        known = {
            row.content for row in read_sources(self._transaction, "content", contents.values())
        }
        first_records = {contents[record.path]: record for record in reversed(records)}
        new_records = [
            record
            for record in records
            if first_records[contents[record.path]] is record and contents[record.path] not in known
        ]
        self._transaction.execute_many(
            "INSERT INTO sources VALUES (?, ?, ?, ?, ?)",
            [
                (os.fsencode(r.path), contents[r.path], r.digest, time.time(), _encode_summary(r))
                for r in new_records
            ],
        )
        self._added_ids += self._transaction.insert_entries(new_records).tolist()
        for record in records:
            if record.file_bytes:
                write_stored_file(self._transaction, contents[record.path], record.file_bytes)
        self.link_paths(contents)
        if reprocess:
            for content in known:
                self._replace_entries(content, first_records[content])
        return len(self._added_ids)

    def link_paths(self, contents: Mapping[str, str]) -> None:
        """Record that each path now holds its stored content, and no longer holds any other."""
        rows_by_content = defaultdict(list)
        for row in read_sources(self._transaction, "content", contents.values()):
            rows_by_content[row.content].append(row)
        linked = {path: content for path, content in contents.items() if content in rows_by_content}
        for path, content in linked.items():
            rows = rows_by_content[content]
            if all(row.path != path for row in rows):
                rows.append(rows[0]._replace(path=path))
                statement = "INSERT INTO sources VALUES (?, ?, ?, ?, ?)"
                self._transaction.fetch_rows(statement, os.fsencode(path), *rows[-1][1:])
        for content, rows in rows_by_content.items():
            self._follow_moves(rows, [r.path for r in rows if linked.get(r.path) == content])
        for row in read_sources(self._transaction, "path", linked):
            if row.content != linked[row.path]:
                self._retire_content(row, linked[row.path])

    def finish(self) -> None:
        if self._added_ids or self._deleted_ids:
            self._transaction.update_metadata(
                np.array(self._added_ids, np.int64), np.array(self._deleted_ids, np.int64)
            )

    def _follow_moves(self, rows: Sequence[SourceRow], seen_paths: Sequence[str]) -> None:
        """Move one source from its paths that no longer exist to one where it was just seen."""
        files = [path for path in seen_paths if not is_upload_path(path)]
        for row in rows if files else ():
            if row.path not in files and not os.path.exists(row.path):
                self._move_source(row, files[0])

    def _retire_content(self, row: SourceRow, new_content: str) -> None:
        """`row.path` now holds `new_content`. Move the old source to a copy, or supersede it."""
        copies = read_sources(self._transaction, "content", [row.content])
        if copy := next((other for other in copies if other.path != row.path), None):
            self._move_source(row, copy.path)
            return
        old_ids, new_ids = self._get_ids(row.content), self._get_ids(new_content)
        # A source with a name that has no successor stays whole, until it is forgotten.
        if not transfer_labels(self._transaction, old_ids, new_ids, is_same_content=False):
            self._delete_entries(old_ids)
            self._delete_row(row)
            delete_stored_files(self._transaction, [row.content])

    def _move_source(self, row: SourceRow, path: str) -> None:
        moved_ids, present_ids = (self._get_ids(row.content, p) for p in (row.path, path))
        if len(present_ids):  # format 1 stored each copy's entries again
            self._supersede_entries(moved_ids, present_ids)
        # A camera that came from the old file name follows the new one.
        self._transaction.fetch_rows(
            "UPDATE entries SET path = ?, camera = CASE WHEN coalesce(camera, '') = ? "
            "THEN coalesce(nullif(?, ''), camera) ELSE camera END WHERE content = ? AND path = ?",
            os.fsencode(path),
            parse_camera_id(row.path) or "",
            parse_camera_id(path) or "",
            row.content,
            os.fsencode(row.path),
        )
        self._delete_row(row)

    def _replace_entries(self, content: str, record: FileRecord) -> None:
        old_ids = self._get_ids(content)
        new_ids = self._transaction.insert_entries([record])
        self._added_ids += new_ids.tolist()
        self._supersede_entries(old_ids, new_ids)
        self._transaction.fetch_rows(
            "UPDATE sources SET digest = ?, scanned = coalesce(?, scanned) WHERE content = ?",
            record.digest,
            _encode_summary(record),
            content,
        )

    def _supersede_entries(self, old_ids: IdArray, new_ids: IdArray) -> None:
        """Delete `old_ids`, except the named ones whose name has no successor in `new_ids`."""
        kept_ids = transfer_labels(self._transaction, old_ids, new_ids, is_same_content=True)
        self._delete_entries(np.setdiff1d(old_ids, np.array(kept_ids, np.int64)))

    def _get_ids(self, content: str, path: str | None = None) -> IdArray:
        rows = self._transaction.fetch_rows(
            "SELECT id, path FROM entries WHERE content = ?", content
        )
        return np.array(sorted(i for i, p in rows if path in (None, os.fsdecode(p))), np.int64)

    def _delete_entries(self, ids: IdArray) -> None:
        self._transaction.delete_entries(ids)
        self._deleted_ids += ids.tolist()

    def _delete_row(self, row: SourceRow) -> None:
        statement = "DELETE FROM sources WHERE path = ? AND content = ?"
        self._transaction.fetch_rows(statement, os.fsencode(row.path), row.content)
        self._transaction.record_label_change()  # a move can change a camera


def _encode_summary(record: FileRecord) -> str | None:
    return encode_scan_summary(record.scanned) if record.scanned else None
