"""The result types of browsing a gallery."""

from dataclasses import dataclass
from typing import Literal

from resight.results import Entry

type EntryKind = Literal["crop", "scene", "track", "live"]
type SourceKind = Literal["video", "image", "stream"]


@dataclass(frozen=True, kw_only=True)
class GalleryEntry(Entry):
    """An entry, with its id and its source."""

    id: int
    source_id: str
    kind: EntryKind  # "live" is a track of a stream, which is not recorded

    @property
    def end_time(self) -> float | None:
        """The Unix timestamp at which the sighting ends."""
        return self.time and self.time + (self.end_s or 0) - (self.start_s or 0)


@dataclass(frozen=True)
class Source:
    """An indexed image or video, or a segment of a stream."""

    id: str  # of a file, its SHA-256
    path: str
    kind: SourceKind
    entry_count: int
    camera: str | None
    time: float | None  # the Unix timestamp of its start; None without entries
    duration_s: float | None
    cover_id: int | None  # its first entry
    problem: str | None  # why a video was only partly decoded


@dataclass(frozen=True)
class Person:
    """A name, and the extent of its entries."""

    name: str
    entry_count: int
    cover_id: int  # the newest entry
    first_time: float | None  # the Unix timestamp at which the oldest entry starts
    last_time: float | None  # the same for the newest


@dataclass(frozen=True)
class Page[Item]:
    """One page of a listing. Pass `next_cursor` as `cursor` for the next; None marks the last."""

    items: tuple[Item, ...]
    next_cursor: str | None
