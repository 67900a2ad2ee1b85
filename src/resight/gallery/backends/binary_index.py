"""The search index of a SQLite gallery.

A small gallery is held in memory and searched exactly. A large one is scanned by 512-bit codes:
the signs of a fixed random projection, whose Hamming distance estimates the angle. The nearest few
hundred candidates are then scored exactly. The codes need no training, so they suit any later
addition, and they are updated in the same transaction as their embeddings.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resight.gallery import entries
from resight.gallery.entries import (
    Candidates,
    EntryFilter,
    IdArray,
    select_top_candidates,
)
from resight.gallery.sampling import SampledSnapshot
from resight.gallery.schema import GalleryMetadata, Transaction
from resight.type_aliases import Float32Array

SCHEMA = (
    "CREATE TABLE directions (matrix BLOB NOT NULL)",
    "CREATE TABLE blocks (block INTEGER PRIMARY KEY, generation INTEGER, ids BLOB, codes BLOB)",
)

_CODE_BITS = 512
_BLOCK_SIZE = 1024  # ids per row of `blocks`; a million codes load in a thousand reads
_MIN_CANDIDATE_COUNT = 128


def update_binary_codes(
    transaction: Transaction, ids: IdArray | None, metadata: GalleryMetadata
) -> None:
    """Rebuild the blocks that hold `ids`; for None, create the projection and rebuild all."""
    if ids is None:
        gaussian = np.random.default_rng(0).normal(size=(metadata.dimensions, _CODE_BITS))
        left, _, right = np.linalg.svd(gaussian, full_matrices=False)  # the nearest orthogonal one
        transaction.fetch_rows("DELETE FROM directions")
        transaction.fetch_rows(
            "INSERT INTO directions VALUES (?)", (left @ right).astype("<f4").tobytes()
        )
        ids = transaction.get_ids(EntryFilter())
    projection_matrix = _read_projection_matrix(transaction)
    for block in np.unique(ids // _BLOCK_SIZE).tolist():
        block_ids, embeddings = _read_embedding_range(
            transaction, block * _BLOCK_SIZE, (block + 1) * _BLOCK_SIZE, metadata
        )
        # An emptied block keeps its row, so that readers detect the change.
        transaction.fetch_rows(
            "REPLACE INTO blocks VALUES (?, ?, ?, ?)",
            block,
            metadata.generation,
            block_ids.astype("<i8").tobytes(),
            _compute_binary_codes(embeddings, projection_matrix).tobytes(),
        )


@dataclass(frozen=True, eq=False)
class BinaryIndexCache:
    """What one generation of a gallery keeps in memory between searches."""

    metadata: GalleryMetadata
    ids: IdArray  # ascending
    rows: NDArray[Any]  # per id: its embedding, or its code if there is a `projection_matrix`
    projection_matrix: Float32Array | None


def load_binary_index(
    transaction: Transaction, metadata: GalleryMetadata, previous: BinaryIndexCache | None
) -> BinaryIndexCache:
    """Read the blocks that changed since `previous`: during indexing, only the last few."""
    if previous and previous.metadata.generation == metadata.generation:
        return previous
    is_exact = metadata.entry_count <= entries.MAX_EXACT_SEARCH_ENTRIES
    if previous and (
        previous.metadata.model != metadata.model
        or (previous.projection_matrix is None) != is_exact
    ):
        previous = None
    first = 0
    if previous:
        statement = "SELECT coalesce(min(block), ?) FROM blocks WHERE generation > ?"
        ((first,),) = transaction.fetch_rows(statement, 2**50, previous.metadata.generation)

    rows: NDArray[Any]
    if is_exact:
        ids, rows = _read_embedding_range(transaction, first * _BLOCK_SIZE, 2**62, metadata)
    else:
        blocks = transaction.fetch_rows(
            "SELECT ids, codes FROM blocks WHERE block >= ? ORDER BY block", first
        )
        ids = np.frombuffer(b"".join(block[0] for block in blocks), "<i8")
        rows = np.frombuffer(b"".join(block[1] for block in blocks), np.uint8).reshape(
            -1, _CODE_BITS // 8
        )
    if previous:
        kept = np.searchsorted(previous.ids, first * _BLOCK_SIZE)
        ids, rows = (
            np.concatenate([previous.ids[:kept], ids]),
            np.concatenate([previous.rows[:kept], rows]),
        )
    return BinaryIndexCache(
        metadata, ids, rows, None if is_exact else _read_projection_matrix(transaction)
    )


@dataclass(frozen=True)
class BinaryIndexSnapshot(SampledSnapshot):
    cache: BinaryIndexCache

    def find_nearest(
        self, embedding: Float32Array, count: int, entry_filter: EntryFilter
    ) -> Candidates:
        ids, rows = self.cache.ids, self.cache.rows
        if entry_filter != EntryFilter():
            ids = self.transaction.get_ids(entry_filter)
            rows = rows[np.searchsorted(self.cache.ids, ids)]
        searched = len(ids)
        if self.cache.projection_matrix is None:
            return select_top_candidates(ids, rows, embedding, count, searched)
        if searched > (candidate_count := _MIN_CANDIDATE_COUNT + 4 * count):
            code = _compute_binary_codes(embedding[None], self.cache.projection_matrix)
            ids = np.sort(ids[_find_nearest_codes(code, rows, candidate_count)])
        return select_top_candidates(ids, self.get_embeddings(ids), embedding, count, searched)


def _find_nearest_codes(code: NDArray[np.uint8], codes: NDArray[np.uint8], count: int) -> IdArray:
    import faiss  # slow to import, and only large galleries need it

    # faiss parallelises over queries, so with one query its other threads only spin at a barrier,
    # which is slow when a core is busy. The setting is thread-local.
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return faiss.knn_hamming(code, codes, count)[1][0]
    finally:
        faiss.omp_set_num_threads(thread_count)


def _read_projection_matrix(transaction: Transaction) -> Float32Array:
    return np.frombuffer(
        transaction.fetch_rows("SELECT matrix FROM directions")[0][0], "<f4"
    ).reshape(-1, _CODE_BITS)


def _compute_binary_codes(
    embeddings: Float32Array, projection_matrix: Float32Array
) -> NDArray[np.uint8]:
    return np.packbits(embeddings @ projection_matrix > 0, axis=1)


def _read_embedding_range(
    transaction: Transaction, first: int, end: int, metadata: GalleryMetadata
) -> tuple[IdArray, Float32Array]:
    statement = "SELECT id, vector FROM vectors WHERE id >= ? AND id < ? ORDER BY id"
    rows = transaction.fetch_rows(statement, first, end)
    ids = np.array([row[0] for row in rows], np.int64)
    return ids, transaction.decode_embeddings([row[1] for row in rows], metadata.dimensions)
