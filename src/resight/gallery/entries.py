"""The records of a gallery, and the protocol of a search index."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from resight.datasets.directories import parse_camera_id
from resight.errors import ResightError
from resight.ops.similarity import select_top_k
from resight.results import Entry, ScanSummary
from resight.type_aliases import Box, Float32Array

type IdArray = NDArray[np.int64]

type Labels = Mapping[str, str | float]  # `camera`, `person` and `time`, where given

MAX_EXACT_SEARCH_ENTRIES = 50_000
ENTRY_SAMPLE_SIZE = 1024


class EntryNotFoundError(ResightError):
    """An entry, or its source file, no longer exists."""


@dataclass(frozen=True)
class StoredEntry:
    """An entry, with its source file's digest and indexing time."""

    entry: Entry
    digest: str
    indexed_at: float
    is_redacted: bool = False  # a person in the source was forgotten


@dataclass(frozen=True, eq=False)
class FileRecord:
    """The entries of one file. They are stored atomically."""

    path: str
    entries: Sequence[Entry]
    embeddings: Float32Array  # (entries, dimensions)
    scanned: ScanSummary | None = None
    digest: str = ""  # of the file's content and its scanning settings; required by a gallery
    # Per track: the boxes of the other people in the frame of its thumbnail.
    neighbor_boxes: Sequence[Sequence[Box]] | None = None
    file_bytes: bytes | None = None  # of an upload that the gallery keeps


def get_content_digest(digest: str) -> str:
    """Return the part of a `FileRecord.digest` that depends on the file's content alone."""
    return digest.partition(" ")[0]


@dataclass(frozen=True)
class EntryFilter:
    """Restricts a search. A field that is None matches every entry."""

    path: str | None = None  # a file, or a directory and all below it
    camera: str | None = None
    person: str | None = None
    after: float | None = None
    before: float | None = None


class Candidates(NamedTuple):
    """The nearest entries, best first."""

    ids: IdArray
    embeddings: Float32Array
    searched: int  # how many entries passed the filter


@dataclass(frozen=True, eq=False)
class EntrySample:
    embeddings: Float32Array
    cameras: Sequence[str]  # from `get_camera_key`


class SearchIndex(Protocol):
    def find_nearest(
        self, embedding: Float32Array, count: int, entry_filter: EntryFilter
    ) -> Candidates: ...

    def sample_entries(self) -> EntrySample:
        """Return up to `ENTRY_SAMPLE_SIZE` evenly spaced entries."""

    def sample_filtered_entries(self, entry_filter: EntryFilter, searched: int) -> EntrySample:
        """Return about as many of the `searched` entries that pass `entry_filter`."""

    def get_ids(self) -> IdArray: ...

    def get_embeddings(self, ids: IdArray) -> Float32Array: ...

    def get_entries(self, ids: IdArray) -> list[Entry]: ...

    def get_scan_summaries(self, paths: Iterable[str]) -> list[ScanSummary]:
        """Return the summaries of the videos among `paths`, and possibly of others."""


def get_camera_key(entry: Entry) -> str:
    """Return what identifies the camera of `entry`.

    That is its label, the video, the camera in a Market-1501 file name, or else the directory.
    """
    if entry.camera or entry.start_s is not None:
        return entry.camera or entry.path
    return parse_camera_id(entry.path) or os.path.dirname(entry.path)


def select_top_candidates(
    ids: IdArray, embeddings: Float32Array, embedding: Float32Array, count: int, searched: int
) -> Candidates:
    rows = select_top_k((embeddings @ embedding)[None], count)[0]
    return Candidates(ids[rows], embeddings[rows], searched)
