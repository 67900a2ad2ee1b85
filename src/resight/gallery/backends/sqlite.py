"""A gallery in a directory: one SQLite file, and a copy of its model."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from resight.errors import ResightError
from resight.gallery.backends import binary_index
from resight.gallery.backends.page_scrubber import MAX_PAGE_COUNT, scrub_pages
from resight.gallery.entries import EntryFilter, IdArray, SearchIndex
from resight.gallery.sampling import SampleCache
from resight.gallery.schema import GalleryMetadata, Transaction, build_where_clause
from resight.gallery.store import Store
from resight.io.atomic import remove_path, write_atomically
from resight.io.files import is_ignored_file
from resight.model_card import EmbedderCard, copy_model
from resight.type_aliases import Float32Array

DATABASE_FILENAME = "gallery.sqlite"
BUSY_TIMEOUT_S = 60

_MODELS_DIRECTORY = "models"
_FIXED_POINT_SCALE = 32767  # a unit embedding in 16 bits changes a cosine by about 1e-5


class SqliteTransaction(Transaction):
    column_types = MappingProxyType({"id": "INTEGER", "bytes": "BLOB"})

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def fetch_rows(self, statement: str, *values: object) -> list[Any]:
        return self._connection.execute(statement, values).fetchall()

    def execute_many(self, statement: str, values: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(statement, values)

    def allocate_ids(self, count: int) -> IdArray:
        last = self._get_last_id()
        return np.arange(last + 1, last + 1 + count, dtype=np.int64)

    def delete_entries(self, ids: IdArray) -> None:
        """Record the highest id, so that no id that a client may still hold is reused."""
        if len(ids):
            self.fetch_rows(f"PRAGMA user_version = {self._get_last_id():d}")
        super().delete_entries(ids)

    def get_ids(self, entry_filter: EntryFilter) -> IdArray:
        """One string is parsed several times faster than a row per id."""
        condition, values = build_where_clause(entry_filter)
        ((text,),) = self.fetch_rows(
            f"SELECT group_concat(id) FROM entries WHERE {condition}", *values
        )
        return np.sort(np.fromstring(text or "", np.int64, sep=","))

    def _get_last_id(self) -> int:
        return self.fetch_rows(
            "SELECT max(user_version, (SELECT coalesce(max(id), 0) FROM entries)) "
            "FROM pragma_user_version"
        )[0][0]

    def create_embedding_table(self, table: str, dimensions: int) -> None:
        self.fetch_rows(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, vector BLOB NOT NULL)")

    def encode_embeddings(self, embeddings: Float32Array) -> list[bytes]:
        return [row.tobytes() for row in np.rint(embeddings * _FIXED_POINT_SCALE).astype("<i2")]

    def decode_embeddings(self, stored: Sequence[bytes], dimensions: int) -> Float32Array:
        integers = np.frombuffer(b"".join(stored), "<i2").reshape(-1, dimensions)
        return np.multiply(integers, 1 / _FIXED_POINT_SCALE, dtype=np.float32)

    def update_search_index(self, ids: IdArray | None, metadata: GalleryMetadata) -> None:
        binary_index.update_binary_codes(self, ids, metadata)


class SqliteStore(Store):
    def __init__(self, directory: Path) -> None:
        self.name = str(directory)
        self._directory = directory.absolute()
        self._reader: sqlite3.Connection | None = None
        self._reader_lock = threading.Lock()
        self._index_cache: binary_index.BinaryIndexCache | None = None
        self._samples = SampleCache()

    def exists(self) -> bool:
        return (self._directory / DATABASE_FILENAME).is_file()

    def create(self, model: Path, card: EmbedderCard) -> None:
        directory = self._directory
        gallery_filenames = (
            _MODELS_DIRECTORY,
            DATABASE_FILENAME,
            f"{DATABASE_FILENAME}-wal",
            f"{DATABASE_FILENAME}-shm",
        )
        if directory.exists() and not (
            directory.is_dir()
            and all(is_ignored_file(n) or n in gallery_filenames for n in os.listdir(directory))
        ):
            raise ResightError(f"{self.name} is not a gallery and not empty: give a new directory")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.chmod(0o700)  # it may have existed
        with self._acquire_write_lock():
            if self.exists():
                return
            with (
                write_atomically(directory / DATABASE_FILENAME) as temporary_path,
                closing(sqlite3.connect(temporary_path)) as connection,
            ):
                with connection:
                    transaction = SqliteTransaction(connection)
                    for statement in binary_index.SCHEMA:
                        transaction.fetch_rows(statement)
                    self._create_tables(transaction, model, card)
                connection.execute("PRAGMA journal_mode = WAL")
                temporary_path.chmod(0o600)

    def get_model_directory(self, metadata: GalleryMetadata) -> Path:
        return self._directory / _MODELS_DIRECTORY / Path(metadata.model).name

    def close(self) -> None:
        with self._reader_lock:
            if self._reader:
                self._reader.close()
            self._reader = self._index_cache = None
            self._samples = SampleCache()

    @contextmanager
    def begin_read(self) -> Iterator[Transaction]:
        with self._reader_lock, self._translate_errors():
            self._reader = self._reader or self._connect()
            self._reader.execute("BEGIN")
            try:
                yield SqliteTransaction(self._reader)
            finally:
                self._reader.rollback()

    @contextmanager
    def _begin_write(self, *, exclusive: bool = False) -> Iterator[Transaction]:
        with self._acquire_write_lock(), closing(self._connect()) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield SqliteTransaction(connection)

    def _open_search_index(
        self, transaction: Transaction, metadata: GalleryMetadata
    ) -> SearchIndex:
        cache = binary_index.load_binary_index(transaction, metadata, self._index_cache)
        self._index_cache = cache
        get_sample = partial(self._samples.get_sample, transaction, metadata, lambda: cache.ids)
        return binary_index.BinaryIndexSnapshot(transaction, metadata, get_sample, cache)

    def _store_model(self, transaction: Transaction, model: Path, key: str) -> None:
        if not (self._directory / _MODELS_DIRECTORY / key).exists():
            copy_model(model, self._directory / _MODELS_DIRECTORY / key)

    def _erase_deleted_data(self) -> None:
        """Empty the write-ahead log, and zero what `secure_delete` leaves in the pages."""
        path = self._directory / DATABASE_FILENAME
        with self._acquire_write_lock(), closing(self._connect()) as connection, connection:
            ((page_size, page_count),) = connection.execute(
                "SELECT * FROM pragma_page_size, pragma_page_count"
            ).fetchall()
            try:
                if page_count > MAX_PAGE_COUNT:
                    connection.execute("VACUUM")
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                connection.execute("BEGIN IMMEDIATE")
                cause = "another program is reading it" if os.path.getsize(f"{path}-wal") else None
                if not cause and page_count <= MAX_PAGE_COUNT:
                    scrub_pages(path, page_size)
            except (sqlite3.OperationalError, OSError) as error:
                cause = str(error)
            if cause:
                raise ResightError(
                    f"{self.name} is changed, but the old bytes are not erased yet ({cause}): "
                    "fix that and run the command again"
                )
            connection.execute("UPDATE facts SET erasure_pending = 0")
            current = self.get_model_directory(SqliteTransaction(connection).read_metadata())
            for directory in current.parent.iterdir():
                if directory != current and _is_model_copy(directory.name):
                    remove_path(directory)

    @contextmanager
    def _acquire_write_lock(self) -> Iterator[None]:
        """Some SQLite releases can corrupt a file that two connections write and checkpoint."""
        from filelock import FileLock

        with FileLock(self._directory / ".writer"), self._translate_errors():
            yield

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{(self._directory / DATABASE_FILENAME).as_uri()}?mode=rw",
            uri=True,
            timeout=BUSY_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA cache_size = -65536")  # KB; the default cannot hold the B-trees
        return connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise ResightError(
                f"cannot use the gallery {self.name}: {error}; check the disk and the directory"
            ) from error


def _is_model_copy(name: str) -> bool:
    """Whether `name` is a model key or a temporary copy; anything else is the user's."""
    return bool(re.fullmatch(r"[0-9a-f]{16}|\.[0-9a-f]+\.partial", name))
