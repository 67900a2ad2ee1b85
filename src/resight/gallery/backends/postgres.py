"""A gallery on a PostgreSQL server with pgvector, for many writers and many machines."""

import hashlib
import os
import re
import struct
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import psycopg

from resight.errors import ResightError
from resight.gallery import entries
from resight.gallery.entries import (
    ENTRY_SAMPLE_SIZE,
    Candidates,
    EntryFilter,
    IdArray,
    select_top_candidates,
)
from resight.gallery.sampling import SampleCache, SampledSnapshot
from resight.gallery.schema import GalleryMetadata, Transaction, build_where_clause
from resight.gallery.store import Store
from resight.model_card import (
    MODEL_FILENAMES,
    WRAPPED_FILENAMES,
    EmbedderCard,
    get_model_file,
    list_model_filenames,
)
from resight.type_aliases import Float32Array

_WRITERS_LOCK = "1919251305, 1"  # two 32-bit keys, which cannot collide with a file's 64-bit one
_MAX_INDEXED_DIMENSIONS = 4000  # pgvector's limit for `halfvec`
HNSW_EF_SEARCH = 200
_HALFVEC_HEADER = struct.Struct(">HH")  # of a binary `halfvec`: its length, and two unused bytes


class PostgresTransaction(Transaction):
    column_types = MappingProxyType({"id": "BIGINT", "bytes": "BYTEA"})

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def fetch_rows(self, statement: str, *values: object) -> list[Any]:
        # In binary, a type that psycopg does not know, such as `halfvec`, comes back as its bytes.
        cursor = self._connection.execute(
            statement.replace("?", "%s").encode(), values, binary=True
        )
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, statement: str, values: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(statement.replace("?", "%s").encode(), values)

    def allocate_ids(self, count: int) -> IdArray:
        rows = self.fetch_rows(
            "SELECT nextval('entry_ids') FROM generate_series(1, ?::bigint)", count
        )
        return np.array([key for (key,) in rows], np.int64)

    def create_embedding_table(self, table: str, dimensions: int) -> None:
        self.fetch_rows(
            f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, vector halfvec({dimensions:d}))"
        )

    def encode_embeddings(self, embeddings: Float32Array) -> list[str]:
        pattern = f"[{','.join(['%.5g'] * embeddings.shape[1])}]"
        return [pattern % tuple(row) for row in embeddings.tolist()]

    def decode_embeddings(self, stored: Sequence[bytes], dimensions: int) -> Float32Array:
        values = np.frombuffer(b"".join(row[_HALFVEC_HEADER.size :] for row in stored), ">f2")
        return values.reshape(-1, dimensions).astype(np.float32)

    def update_search_index(self, ids: IdArray | None, metadata: GalleryMetadata) -> None:
        """The server maintains its own index, which `PostgresStore.build_ann_index` creates."""


class _PostgresSnapshot(SampledSnapshot):
    def find_nearest(
        self, embedding: Float32Array, count: int, entry_filter: EntryFilter
    ) -> Candidates:
        condition, values = build_where_clause(entry_filter)
        searched, source = self.metadata.entry_count, "vectors"
        if entry_filter != EntryFilter():
            ((searched,),) = self.transaction.fetch_rows(
                f"SELECT count(*) FROM entries WHERE {condition}", *values
            )
            source = "vectors JOIN entries USING (id)"
        limit = min(searched, count + HNSW_EF_SEARCH // 2)
        query = self.transaction.encode_embeddings(embedding[None])[0]

        def fetch_nearest(order: str) -> list[Any]:
            statement = (
                f"SELECT id, vector FROM {source} WHERE {condition} ORDER BY {order} LIMIT ?"
            )
            return self.transaction.fetch_rows(statement, *values, query, limit)

        is_approximate = searched > entries.MAX_EXACT_SEARCH_ENTRIES
        rows = fetch_nearest("vector <#> ?::halfvec") if is_approximate else []
        # The index's scan has a tuple limit, which a filter far from the query can exhaust.
        if len(rows) < limit:
            rows = fetch_nearest("(vector <#> ?::halfvec) + 0")  # adding 0 bypasses the index
        rows.sort()
        ids = np.array([row[0] for row in rows], np.int64)
        return select_top_candidates(
            ids,
            self.transaction.decode_embeddings([row[1] for row in rows], len(embedding)),
            embedding,
            count,
            searched,
        )


class PostgresStore(Store):
    """Its tables are in the schema `resight`: one gallery to a database."""

    def __init__(self, url: str) -> None:
        self._url = url
        # No user, password or parameters. A password can hold any character, even a `/` or `?`.
        self.name = (
            "postgresql://" + re.split(r"[?&]", url.partition("://")[2].rpartition("@")[2])[0]
        )
        self._connections: dict[str, psycopg.Connection[Any]] = {}
        self._locks = {role: threading.RLock() for role in ("reader", "writer")}
        self._samples = SampleCache()
        self._model_cache = tempfile.TemporaryDirectory(prefix="resight-model-")

    def exists(self) -> bool:
        with self._acquire_connection("reader") as connection:
            return _has_tables(PostgresTransaction(connection))

    def create(self, model: Path, card: EmbedderCard) -> None:
        with self._begin_write(exclusive=True) as transaction:
            if not _has_tables(transaction):
                self._create_extension(transaction)
                transaction.fetch_rows("CREATE SCHEMA IF NOT EXISTS resight")
                transaction.fetch_rows("CREATE SEQUENCE entry_ids")
                transaction.fetch_rows(
                    "CREATE TABLE model_files (name TEXT PRIMARY KEY, content BYTEA)"
                )
                self._create_tables(transaction, model, card)

    def _create_extension(self, transaction: Transaction) -> None:
        try:
            transaction.fetch_rows("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except psycopg.errors.InsufficientPrivilege:
            raise ResightError(
                f"{self.name} lacks the pgvector extension, and this role may not create it: "
                "have a superuser run CREATE EXTENSION vector in that database"
            ) from None

    def get_model_directory(self, metadata: GalleryMetadata) -> Path:
        directory = Path(self._model_cache.name, Path(metadata.model).name)
        if not directory.exists():
            with self.begin_read() as transaction:
                files = dict(transaction.fetch_rows("SELECT name, content FROM model_files"))
            directory.mkdir()
            for name in files.keys() & {*MODEL_FILENAMES, *WRAPPED_FILENAMES}:
                (directory / name).write_bytes(files[name])
        return directory

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
        self._model_cache.cleanup()

    def lock_paths(self, paths: Sequence[str]) -> list[str]:
        """Use advisory locks, which the server releases when a writer's connection ends."""
        with self._acquire_connection("writer") as connection:
            granted = PostgresTransaction(connection).fetch_rows(
                "SELECT pg_try_advisory_lock(key) FROM unnest(?::bigint[]) AS key",
                _compute_lock_keys(paths),
            )
        return [path for path, (is_granted,) in zip(paths, granted, strict=True) if is_granted]

    def unlock_paths(self, paths: Sequence[str] | None = None) -> None:
        with self._acquire_connection("writer") as connection:
            transaction = PostgresTransaction(connection)
            if paths is None:
                transaction.fetch_rows("SELECT pg_advisory_unlock_all()")
            else:
                statement = "SELECT pg_advisory_unlock(key) FROM unnest(?::bigint[]) AS key"
                transaction.fetch_rows(statement, _compute_lock_keys(paths))

    def build_ann_index(self) -> None:
        """Build the HNSW index once the gallery outgrows exact search. Inserts then update it."""
        metadata = self.read_metadata()
        if (
            metadata.entry_count <= entries.MAX_EXACT_SEARCH_ENTRIES
            or metadata.dimensions > _MAX_INDEXED_DIMENSIONS
        ):
            return
        with self.begin_read() as transaction:
            ((missing,),) = transaction.fetch_rows("SELECT to_regclass('vectors_graph') IS NULL")
        if missing:
            with self._begin_write(exclusive=True) as transaction:
                transaction.fetch_rows(
                    "CREATE INDEX IF NOT EXISTS vectors_graph ON vectors "
                    "USING hnsw (vector halfvec_ip_ops) WITH (ef_construction = 100)"
                )

    @contextmanager
    def begin_read(self) -> Iterator[Transaction]:
        with self._acquire_connection("reader") as connection, connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            # Before the snapshot, because `reembed` swaps this table.
            connection.execute("LOCK TABLE vectors IN ACCESS SHARE MODE")
            yield PostgresTransaction(connection)

    @contextmanager
    def _begin_write(self, *, exclusive: bool = False) -> Iterator[Transaction]:
        with self._acquire_connection("writer") as connection, connection.transaction():
            transaction = PostgresTransaction(connection)
            lock = "pg_advisory_xact_lock" if exclusive else "pg_advisory_xact_lock_shared"
            transaction.fetch_rows(f"SELECT {lock}({_WRITERS_LOCK})")
            yield transaction

    def _open_search_index(
        self, transaction: Transaction, metadata: GalleryMetadata
    ) -> _PostgresSnapshot:
        get_ids = partial(_sample_ids, transaction, metadata)
        get_sample = partial(self._samples.get_sample, transaction, metadata, get_ids)
        return _PostgresSnapshot(transaction, metadata, get_sample)

    def _store_model(self, transaction: Transaction, model: Path, key: str) -> None:
        transaction.fetch_rows("DELETE FROM model_files")
        for name in list_model_filenames(model):
            transaction.fetch_rows(
                "INSERT INTO model_files VALUES (?, ?)",
                name,
                get_model_file(model, name).read_bytes(),
            )

    def _erase_deleted_data(self) -> None:
        """Free the rows for reuse. The server's WAL, replicas and backups are not affected."""
        with self._acquire_connection("writer") as connection:
            connection.execute(
                "VACUUM vectors, thumbnails, trajectories, entries, sources, model_files, "
                "group_links, reviews, jobs, file_chunks"
            )
            connection.execute("UPDATE facts SET erasure_pending = 0")

    @contextmanager
    def _acquire_connection(self, role: str) -> Iterator[psycopg.Connection[Any]]:
        """Searches and writes have a connection each, so that neither waits for the other."""
        with self._locks[role]:
            try:
                if role not in self._connections or self._connections[role].closed:
                    self._connections[role] = self._connect()
                yield self._connections[role]
            except psycopg.Error as error:
                cause = str(error).strip().split("\n")[0]
                raise ResightError(f"cannot use the gallery {self.name}: {cause}") from error

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            settings = psycopg.conninfo.conninfo_to_dict(self._url)
        except psycopg.ProgrammingError:
            settings = None  # its message would quote the URL, password and all
        if settings is None or self._url.count("@") > 1 or "@" in str(settings.get("dbname")):
            raise ResightError(
                "the gallery's URL is malformed: expected postgresql://USER:PASSWORD@HOST/DATABASE,"
                " with the password percent-encoded"
            )
        connection = psycopg.connect(
            self._url, autocommit=True, prepare_threshold=None, client_encoding="utf8"
        )
        connection.execute(
            "SELECT set_config('search_path', 'resight,' || current_setting('search_path'), false);"
            f"SET hnsw.ef_search = {HNSW_EF_SEARCH};"
            "SET hnsw.iterative_scan = relaxed_order".encode()
        )
        return connection


def _has_tables(transaction: Transaction) -> bool:
    return bool(
        transaction.fetch_rows(
            "SELECT 1 FROM pg_tables WHERE schemaname = 'resight' AND tablename = 'facts'"
        )
    )


def _compute_lock_keys(paths: Sequence[str]) -> list[int]:
    digests = (hashlib.sha256(os.fsencode(path)).digest() for path in paths)
    return [int.from_bytes(digest[:8], signed=True) for digest in digests]


def _sample_ids(transaction: Transaction, metadata: GalleryMetadata) -> IdArray:
    if metadata.entry_count <= entries.MAX_EXACT_SEARCH_ENTRIES:
        return transaction.get_ids(EntryFilter())
    rows = transaction.fetch_rows(
        "SELECT (SELECT min(id) FROM vectors WHERE id >= low + (high - low) * step / ?) "
        "FROM (SELECT min(id) AS low, max(id) AS high FROM vectors) AS span, "
        "generate_series(1, ?::bigint) AS step",
        ENTRY_SAMPLE_SIZE,
        ENTRY_SAMPLE_SIZE,
    )
    return np.unique([key for (key,) in rows])
