"""The gallery operations that are common to both databases."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from resight.errors import ResightError
from resight.gallery.deletion import Selection, delete_selection, delete_tombstones, read_tombstones
from resight.gallery.entries import (
    EntryFilter,
    FileRecord,
    IdArray,
    Labels,
    SearchIndex,
    StoredEntry,
    get_content_digest,
)
from resight.gallery.label_counts import LabelColumn, LabelCountCache
from resight.gallery.migration import migrate_gallery
from resight.gallery.review_records import delete_reviews, read_review
from resight.gallery.schema import (
    FORMAT_3_SCHEMA,
    FORMAT_VERSION,
    SCHEMA,
    SOURCES_SCHEMA,
    GalleryMetadata,
    Transaction,
    build_path_condition,
)
from resight.gallery.sources import SourceWriter, read_sources
from resight.gallery.streams import append_to_segment
from resight.model_card import Calibration, EmbedderCard
from resight.type_aliases import Float32Array

_REEMBED_BATCH_SIZE = 1024


class Store(ABC):
    """A thread-safe gallery database. Reads see the last commit, and never wait for a writer."""

    name: str  # safe to print: it holds no password

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self, model: Path, card: EmbedderCard) -> None:
        """Create an empty gallery with a copy of `model`, unless a concurrent writer has."""

    @abstractmethod
    def get_model_directory(self, metadata: GalleryMetadata) -> Path: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def begin_read(self) -> AbstractContextManager[Transaction]:
        """Begin a read transaction with snapshot isolation."""

    @abstractmethod
    def _begin_write(self, *, exclusive: bool = False) -> AbstractContextManager[Transaction]:
        """Begin a durable write transaction. With `exclusive`, no other writer overlaps it."""

    @abstractmethod
    def _open_search_index(
        self, transaction: Transaction, metadata: GalleryMetadata
    ) -> SearchIndex: ...

    @abstractmethod
    def _store_model(self, transaction: Transaction, model: Path, key: str) -> None: ...

    @abstractmethod
    def _erase_deleted_data(self) -> None:
        """Erase the remaining bytes of deleted rows and replaced models from storage."""

    @cached_property
    def label_counts(self) -> LabelCountCache:
        return LabelCountCache()

    @contextmanager
    def begin_write(self) -> Iterator[Transaction]:
        """Begin a write transaction that does not change embeddings."""
        with self._begin_write() as transaction:
            yield transaction
        self.label_counts.record_renames(transaction.renames)

    def lock_paths(self, paths: Sequence[str]) -> list[str]:
        """Lock `paths` until `unlock_paths`; return those that no other writer holds."""
        return list(paths)

    def unlock_paths(self, paths: Sequence[str] | None = None) -> None:  # noqa: B027
        """Release the locks on `paths`, by default all."""

    def build_ann_index(self) -> None:  # noqa: B027
        """Build the approximate index, if it was deferred during a bulk insert."""

    def read_metadata(self) -> GalleryMetadata:
        """Return the metadata, first migrating a gallery of an earlier format."""
        with self.begin_read() as transaction:
            if self._read_format_version(transaction) == FORMAT_VERSION:
                return transaction.read_metadata()
        with self._begin_write(exclusive=True) as transaction:
            # The version is read again, because another writer may just have migrated.
            migrate_gallery(transaction, self._read_format_version(transaction))
            return transaction.read_metadata()

    def _read_format_version(self, transaction: Transaction) -> int:
        ((version,),) = transaction.fetch_rows("SELECT format_version FROM facts")
        if version > FORMAT_VERSION:
            raise ResightError(
                f"{self.name} has gallery format {version}, and this resight reads up to "
                f"{FORMAT_VERSION}: upgrade resight"
            )
        return version

    @contextmanager
    def open_snapshot(self, fingerprint: str) -> Iterator[tuple[SearchIndex, GalleryMetadata]]:
        with self.begin_read() as transaction:
            metadata = self.validate_fingerprint(transaction.read_metadata(), fingerprint)
            yield self._open_search_index(transaction, metadata), metadata

    def validate_fingerprint(self, metadata: GalleryMetadata, fingerprint: str) -> GalleryMetadata:
        if fingerprint != metadata.fingerprint:
            raise ResightError(
                f"{self.name} holds embeddings of the model {metadata.fingerprint[:12]}, not "
                f"{fingerprint[:12]}: omit `model`, or re-embed the gallery: index with `reembed`"
            )
        return metadata

    def look_up_contents(self, contents: Collection[str]) -> tuple[dict[str, str], dict[str, bool]]:
        """Return, by content, the stored digests and the result of `read_tombstones`."""
        with self.begin_read() as transaction:
            rows = read_sources(transaction, "content", contents)
            return {row.content: row.digest for row in rows}, read_tombstones(transaction, contents)

    def find_modified_paths(self, contents: Mapping[str, str]) -> set[str]:
        """Return the paths of `contents` at which the gallery last saw other content."""
        with self.begin_read() as transaction:
            rows = read_sources(transaction, "path", contents)
        return {row.path for row in rows if row.content != contents[row.path]}

    def has_sources_outside(self, path: str) -> bool:
        condition, values = build_path_condition(path)
        with self.begin_read() as transaction:
            statement = f"SELECT 1 FROM sources WHERE NOT {condition} LIMIT 1"
            return bool(transaction.fetch_rows(statement, *values))

    def get_stored_entry(self, entry_id: int) -> StoredEntry:
        with self.begin_read() as transaction:
            return _read_stored_entries(transaction, np.array([entry_id]))[0]

    def count_entries_by(self, column: LabelColumn) -> dict[str, int]:
        """Return the entry count of each `camera` or `person`, sorted by name."""
        with self.begin_read() as transaction:
            counts = self.label_counts.read_counts(transaction, column)
        return {row.label: row.entry_count for row in counts}

    def upsert_records(
        self,
        records: Sequence[FileRecord],
        fingerprint: str,
        labels: Mapping[str, Labels] | None = None,
        *,
        reprocess: bool = False,
    ) -> int:
        """Store `records`, apply each path's `labels`, and return the added entry count."""
        labels = labels or {}
        contents = {record.path: get_content_digest(record.digest) for record in records}
        with self._begin_write() as transaction:
            self.validate_fingerprint(transaction.read_metadata(), fingerprint)
            writer = SourceWriter(transaction)
            # A given name is on the new entries from the start, so it supersedes an equal old one.
            named = [_set_person(record, labels.get(record.path, {})) for record in records]
            added_count = writer.add_records(named, reprocess)
            _update_labels(transaction, contents, labels)
            delete_tombstones(transaction, contents.values())
            writer.finish()
            return added_count

    def append_record(self, record: FileRecord, fingerprint: str) -> IdArray:
        """Add entries to the segment of a live stream, and return their ids."""
        with self._begin_write() as transaction:
            self.validate_fingerprint(transaction.read_metadata(), fingerprint)
            return append_to_segment(transaction, record)

    def link_paths(self, contents: Mapping[str, str], labels: Mapping[str, Labels]) -> None:
        """Record that each path holds its already stored content, and apply its `labels`."""
        if contents:
            with self._begin_write() as transaction:
                writer = SourceWriter(transaction)
                writer.link_paths(contents)
                _update_labels(transaction, contents, labels)
                writer.finish()

    def set_person(self, ids: Iterable[int], person: str | None) -> int:
        with self.begin_write() as transaction:
            return transaction.set_person(ids, person)

    def rename_person(self, person: str, new_name: str | None) -> int:
        with self.begin_write() as transaction:
            ids = transaction.get_ids(EntryFilter(person=person))
            return transaction.set_person(ids.tolist(), new_name)

    def delete_entries(self, selection: Selection) -> int:
        """Delete the selected entries, erase their bytes, and return their count."""
        with self._begin_write(exclusive=True) as transaction:
            deleted_count = delete_selection(transaction, selection)
            is_erasure_pending = transaction.read_metadata().erasure_pending
        if is_erasure_pending:  # also set by an interrupted earlier call
            self._erase_deleted_data()
        return deleted_count

    def delete_review(self, review_id: str) -> None:
        """Delete a review. If it holds images, erase its bytes too."""
        with self._begin_write() as transaction:
            has_images = bool(read_review(transaction, review_id).query.crops)
            delete_reviews(transaction, [review_id])
        if has_images:
            self._erase_deleted_data()

    def set_calibration(self, calibration: Calibration, fingerprint: str) -> None:
        with self._begin_write() as transaction:
            self.validate_fingerprint(transaction.read_metadata(), fingerprint)
            transaction.fetch_rows(
                "UPDATE facts SET calibration = ?", msgspec.json.encode(calibration).decode()
            )

    def reembed(
        self,
        model: Path,
        card: EmbedderCard,
        embed: Callable[[list[StoredEntry]], Float32Array],
    ) -> None:
        """Change the model in one transaction."""
        with self._begin_write(exclusive=True) as transaction:
            transaction.create_embedding_table("next_vectors", card.dimensions)
            all_ids = transaction.get_ids(EntryFilter())
            for start in range(0, len(all_ids), _REEMBED_BATCH_SIZE):
                ids = all_ids[start : start + _REEMBED_BATCH_SIZE]
                embeddings = embed(_read_stored_entries(transaction, ids))
                transaction.insert_embeddings("next_vectors", ids, embeddings)
            self._store_model(transaction, model, _compute_model_key(card))
            transaction.fetch_rows("DROP TABLE vectors")
            transaction.fetch_rows("ALTER TABLE next_vectors RENAME TO vectors")
            transaction.fetch_rows(
                "UPDATE facts SET model = ?, fingerprint = ?, dimensions = ?, calibration = NULL, "
                "generation = generation + 1, erasure_pending = 1",
                _compute_model_key(card),
                card.fingerprint,
                card.dimensions,
            )
            transaction.update_search_index(None, transaction.read_metadata())
        self._erase_deleted_data()

    def get_summary(self) -> dict[str, Any]:
        with self.begin_read() as transaction:
            ((files, people, cameras),) = transaction.fetch_rows(
                "SELECT (SELECT count(DISTINCT content) FROM sources), count(DISTINCT person), "
                "count(DISTINCT camera) FROM entries"
            )
            entries = transaction.read_metadata().entry_count
        return {"entries": entries, "files": files, "named_people": people, "cameras": cameras}

    def _create_tables(self, transaction: Transaction, model: Path, card: EmbedderCard) -> None:
        transaction.execute_script(f"{SCHEMA};{SOURCES_SCHEMA};{FORMAT_3_SCHEMA}")
        transaction.create_embedding_table("vectors", card.dimensions)
        transaction.fetch_rows(
            "INSERT INTO facts VALUES (?, ?, ?, ?, NULL, 0, 0, 0, 0)",
            FORMAT_VERSION,
            _compute_model_key(card),
            card.fingerprint,
            card.dimensions,
        )
        self._store_model(transaction, model, _compute_model_key(card))
        transaction.update_search_index(None, transaction.read_metadata())


def _compute_model_key(card: EmbedderCard) -> str:
    """Return a key that distinguishes two exports, or two calibrations, of one model."""
    return hashlib.sha256(msgspec.json.encode(card)).hexdigest()[:16]


def _read_stored_entries(transaction: Transaction, ids: IdArray) -> list[StoredEntry]:
    entries = transaction.get_entries(ids)
    statement = (
        "SELECT id, digest, indexed_at FROM entries JOIN sources USING (path, content) "
        "WHERE id IN {}"
    )
    sources = {key: rest for key, *rest in transaction.fetch_rows_in(statement, ids.tolist())}
    rows = [sources[entry_id] for entry_id in ids.tolist()]
    tombstones = read_tombstones(transaction, (get_content_digest(digest) for digest, _ in rows))
    return [
        StoredEntry(entry, digest, indexed_at, get_content_digest(digest) in tombstones)
        for entry, (digest, indexed_at) in zip(entries, rows, strict=True)
    ]


def _set_person(record: FileRecord, labels: Labels) -> FileRecord:
    if "person" not in labels:
        return record
    entries = [replace(entry, person=str(labels["person"])) for entry in record.entries]
    return replace(record, entries=entries)


def _update_labels(
    transaction: Transaction, contents: Mapping[str, str], labels: Mapping[str, Labels]
) -> None:
    """Apply each path's `labels` to all entries of its content."""
    for column, value in (("camera", "?"), ("person", "?"), ("time", "? + coalesce(start_s, 0)")):
        if rows := [
            (labels[p][column], c) for p, c in contents.items() if column in labels.get(p, ())
        ]:
            transaction.execute_many(
                f"UPDATE entries SET {column} = {value} WHERE content = ?", rows
            )
            if column == "camera":  # readers cache the camera projection per generation
                transaction.fetch_rows("UPDATE facts SET generation = generation + 1")
            transaction.record_label_change()
