"""Samples of a gallery's entries, from which a search estimates camera bias and impostor scores."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from resight.gallery.entries import (
    ENTRY_SAMPLE_SIZE,
    EntryFilter,
    EntrySample,
    IdArray,
    get_camera_key,
)
from resight.gallery.schema import GalleryMetadata, Snapshot, Transaction, build_where_clause
from resight.ops.similarity import sample_evenly
from resight.results import Entry

# Knuth's multiplicative hash: every n-th id could be one camera's, where several write in turn.
_ID_HASH, _ID_HASH_RANGE = "(id * 2654435761) & 4294967295", 2**32


@dataclass(frozen=True)
class SampledSnapshot(Snapshot):
    """A `Snapshot` with the sampling methods of `SearchIndex`."""

    get_sample: Callable[[], EntrySample]  # of all entries

    def sample_entries(self) -> EntrySample:
        return self.get_sample()

    def sample_filtered_entries(self, entry_filter: EntryFilter, searched: int) -> EntrySample:
        condition, values = build_where_clause(entry_filter)
        rows = self.transaction.fetch_rows(
            f"SELECT id FROM entries WHERE {condition} AND {_ID_HASH} < ?",
            *values,
            _ID_HASH_RANGE * ENTRY_SAMPLE_SIZE // max(searched, 1),
        )
        ids = np.sort(np.array([entry_id for (entry_id,) in rows], np.int64))
        return _read_sample(self.transaction, self.metadata, ids)


class SampleCache:
    """Keeps the sample of all entries until the gallery's generation changes."""

    def __init__(self) -> None:
        self._cached: tuple[int, EntrySample] | None = None

    def get_sample(
        self, transaction: Transaction, metadata: GalleryMetadata, get_ids: Callable[[], IdArray]
    ) -> EntrySample:
        """`get_ids` returns ascending ids: all of them, or an evenly spaced subset."""
        if not self._cached or self._cached[0] != metadata.generation:
            ids = sample_evenly(get_ids(), ENTRY_SAMPLE_SIZE)
            self._cached = metadata.generation, _read_sample(transaction, metadata, ids)
        return self._cached[1]


def _read_sample(transaction: Transaction, metadata: GalleryMetadata, ids: IdArray) -> EntrySample:
    rows = transaction.fetch_rows_in(
        "SELECT id, path, start_s, camera FROM entries WHERE id IN {}", ids.tolist()
    )
    cameras = {
        entry_id: get_camera_key(Entry(os.fsdecode(path), start_s=start_s, camera=camera))
        for entry_id, path, start_s, camera in rows
    }
    embeddings = transaction.get_embeddings(ids, metadata.dimensions)
    return EntrySample(embeddings, [cameras[entry_id] for entry_id in ids.tolist()])
