"""The events of `watch`."""

from dataclasses import dataclass, field
from typing import Literal

from resight.results import Verdict
from resight.type_aliases import Box

type EventKind = Literal[
    "connected", "disconnected", "enter", "leave", "match", "possible", "indexed", "expired"
]


@dataclass(frozen=True)
class WatchEvent:
    """One event of `watch`. A field that does not apply to its kind is None."""

    event: EventKind
    camera: str
    time: float  # Unix timestamp; for a person, when their frame was received
    track_id: int | None = None  # unique within the camera and the run
    box_xyxy: Box | None = None
    query: str | None = None
    score: float | None = None
    verdict: Verdict | None = None
    entry_id: int | None = None  # in the gallery
    entry_count: int | None = None  # of expired entries
    reason: str | None = None  # for a disconnection
    thumbnail: bytes | None = field(default=None, repr=False)  # JPEG, of an alert
