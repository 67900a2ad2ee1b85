"""Writing the tracklets of live streams to a gallery, and expiring them."""

import math
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from queue import Empty, SimpleQueue

from resight.gallery.deletion import Selection
from resight.gallery.entries import FileRecord
from resight.gallery.gallery import Gallery
from resight.gallery.streams import find_expired_segments
from resight.indexing.stream_events import WatchEvent
from resight.tracking.track import Tracklet

MAX_SEGMENT_DURATION_S = 600
MAX_EXPIRY_INTERVAL_S = 3600  # erasing rewrites the database
_MIN_SEGMENT_FRACTION = 0.1  # of the maximum duration
_MAX_RETENTION_ERROR = 0.1  # as a fraction, for each of the segment and the expiry interval


@dataclass
class Segment:
    """An interval of a stream, stored as one source. Times are by `time.monotonic`."""

    start_s: float
    end_s: float
    started_at: float  # Unix timestamp
    digest: str = field(default_factory=lambda: secrets.token_hex(32))


@dataclass
class StreamWriter:
    """Writes on the thread of `run`, so that a busy gallery does not delay an alert."""

    gallery: Gallery
    cameras: Mapping[str, str]  # by redacted URL
    retention_s: float | None
    on_event: Callable[[WatchEvent], None]
    _segments: dict[str, Segment] = field(default_factory=dict)  # by redacted URL
    _queue: SimpleQueue[tuple[FileRecord, int] | None] = field(default_factory=SimpleQueue)

    def add_tracklet(self, stream: str, tracklet: Tracklet, open_since_s: float) -> None:
        """`open_since_s` is the earliest start of `tracklet` and of the stream's open ones."""
        segment = self._select_segment(stream, open_since_s)
        segment.end_s = max(segment.end_s, tracklet.end_s)
        started_at = datetime.fromtimestamp(segment.started_at, UTC)
        entry = tracklet.to_entry(f"{stream}/{started_at:%Y-%m-%dT%H:%M:%S}Z")

        def to_offset(time_s: float) -> float:
            return max(0.0, round(time_s - segment.start_s, 3))

        entry = replace(
            entry,
            start_s=to_offset(tracklet.start_s),
            end_s=to_offset(tracklet.end_s),
            box_time_s=to_offset(entry.box_time_s or 0),
            trajectory=tuple((to_offset(point[0]), *point[1:]) for point in entry.trajectory),
            time=convert_to_timestamp(tracklet.start_s),
            camera=self.cameras[stream],
        )
        record = FileRecord(
            entry.path,
            [entry],
            tracklet.compute_embedding()[None],
            digest=segment.digest,
            neighbor_boxes=[tracklet.best_observations[0].neighbor_boxes],
        )
        self._queue.put((record, tracklet.track_id))

    def run(self) -> None:
        """Write until `close` is called and the queue is empty."""
        expiry_due_at = 0.0
        while True:
            if self.retention_s and time.monotonic() >= expiry_due_at:
                self._expire_segments(time.time() - self.retention_s)
                interval_s = min(MAX_EXPIRY_INTERVAL_S, _MAX_RETENTION_ERROR * self.retention_s)
                expiry_due_at = time.monotonic() + interval_s
            with suppress(Empty):
                if (item := self._queue.get(timeout=0.25)) is None:
                    break
                self._write_record(*item)
        self.gallery.store.build_ann_index()

    def close(self) -> None:
        self._queue.put(None)

    def _select_segment(self, stream: str, open_since_s: float) -> Segment:
        """Prefer to split while nobody is in view: `forget` blanks neighbours within one source."""
        max_duration_s = min(
            MAX_SEGMENT_DURATION_S, _MAX_RETENTION_ERROR * (self.retention_s or math.inf)
        )
        if segment := self._segments.get(stream):
            fraction = _MIN_SEGMENT_FRACTION if open_since_s > segment.end_s else 1
            if time.monotonic() - segment.start_s < fraction * max_duration_s:
                return segment
        segment = Segment(open_since_s, open_since_s, convert_to_timestamp(open_since_s))
        self._segments[stream] = segment
        return segment

    def _write_record(self, record: FileRecord, track_id: int) -> None:
        (entry,) = record.entries
        ids = self.gallery.store.append_record(record, self.gallery.model.card.fingerprint)
        camera, entry_id = entry.camera or "", int(ids[0])
        self.on_event(
            WatchEvent("indexed", camera, time.time(), track_id, entry.box_xyxy, entry_id=entry_id)
        )

    def _expire_segments(self, before: float) -> None:
        store = self.gallery.store
        for stream, camera in self.cameras.items():
            with store.begin_read() as transaction:
                contents = find_expired_segments(transaction, stream, before)
            if contents:
                entry_count = store.delete_entries(Selection(contents=contents, is_expiry=True))
                self.on_event(WatchEvent("expired", camera, time.time(), entry_count=entry_count))


def convert_to_timestamp(monotonic_s: float) -> float:
    """Convert a recent `time.monotonic` value to a Unix timestamp."""
    return time.time() - (time.monotonic() - monotonic_s)
