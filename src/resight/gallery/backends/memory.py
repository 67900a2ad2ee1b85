"""Exact search over embeddings held in memory."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from resight.gallery.entries import (
    ENTRY_SAMPLE_SIZE,
    Candidates,
    EntryFilter,
    EntrySample,
    IdArray,
    get_camera_key,
    select_top_candidates,
)
from resight.ops.similarity import sample_evenly
from resight.results import Entry, ScanSummary
from resight.type_aliases import Float32Array


@dataclass(frozen=True, eq=False)
class InMemoryIndex:
    """Files that were embedded for one search. Only a filter on one file's path applies."""

    entries: Sequence[Entry]
    embeddings: Float32Array
    scan_summaries: Sequence[ScanSummary] = ()

    def find_nearest(
        self, embedding: Float32Array, count: int, entry_filter: EntryFilter
    ) -> Candidates:
        if entry_filter.path is None:
            return select_top_candidates(
                self.get_ids(), self.embeddings, embedding, count, len(self.entries)
            )
        ids = np.flatnonzero(
            [os.path.abspath(entry.path) == entry_filter.path for entry in self.entries]
        )
        return select_top_candidates(ids, self.embeddings[ids], embedding, count, len(ids))

    def sample_entries(self) -> EntrySample:
        ids = sample_evenly(self.get_ids(), ENTRY_SAMPLE_SIZE)
        return EntrySample(self.embeddings[ids], [*map(get_camera_key, self.get_entries(ids))])

    def sample_filtered_entries(self, entry_filter: EntryFilter, searched: int) -> EntrySample:
        return self.sample_entries()

    def get_ids(self) -> IdArray:
        return np.arange(len(self.entries))

    def get_embeddings(self, ids: IdArray) -> Float32Array:
        return self.embeddings[ids]

    def get_entries(self, ids: IdArray) -> list[Entry]:
        return [self.entries[index] for index in ids]

    def get_scan_summaries(self, paths: Iterable[str]) -> list[ScanSummary]:
        return list(self.scan_summaries)
