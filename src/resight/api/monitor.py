"""Live streams that can be added and removed while they run, with watches and alerts."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from typing import Self

from resight.errors import ResightError, require_extra
from resight.gallery.entries import EntryNotFoundError
from resight.gallery.gallery import Gallery
from resight.gallery.labels import normalize_label, parse_positive_duration
from resight.gallery.review_records import read_review, read_reviews
from resight.indexing.inputs import Scanning
from resight.indexing.live_stream import LiveStream, StreamStatus, validate_stream_url
from resight.indexing.stream_events import WatchEvent
from resight.indexing.stream_pipeline import ProcessedFrame
from resight.io.stream_urls import redact_url
from resight.options import DEFAULT_FALSE_HIT_RATE, WatchOptions
from resight.results import Hit
from resight.retrieval.query import Query
from resight.retrieval.review_ranking import (
    ReviewSummary,
    compute_refined_embedding,
    summarize_review,
)
from resight.retrieval.watchlist import Watchlist
from resight.tracking.track import Track

MAX_STREAM_COUNT = 32
MAX_ALERT_COUNT = 200


@dataclass(frozen=True)
class Alert:
    """A watched person on a stream. `event.query` is the id of their review."""

    id: int
    stream_id: int
    event: WatchEvent  # it gains its `entry_id` when the track ends


class Monitor:
    """Live streams whose tracks go into a gallery, and alerts on the people of its reviews.

    It holds streams, watches and alerts in memory only, so it stores no credentials. Threads may
    share it.

    Args:
        gallery: An open `Gallery`.
        scanning: The detector and the frames per second. By default those of `watch`.
        false_hit_rate: The probability that an absent person matches any of the recent tracks.

    Example:
        >>> with resight.Monitor(gallery) as monitor:
        ...     monitor.add_stream("rtsp://camera/door", camera="door")
        ...     monitor.add_watch(review.id)
        ...     alerts = monitor.list_alerts()
    """

    def __init__(
        self,
        gallery: Gallery,
        scanning: Scanning | None = None,
        false_hit_rate: float = DEFAULT_FALSE_HIT_RATE,
    ) -> None:
        self._gallery, self._false_hit_rate = gallery, false_hit_rate
        self._scanning = scanning or Scanning(fps=WatchOptions.fps)
        self._streams: dict[int, LiveStream] = {}
        self._matcher = _ReplaceableMatcher()
        self._alerts: deque[Alert] = deque(maxlen=MAX_ALERT_COUNT)
        self._stream_ids, self._alert_ids = count(1), count(1)
        self._lock = threading.RLock()

    def add_stream(
        self, url: str, *, camera: str | None = None, expire: timedelta | str | None = None
    ) -> StreamStatus:
        """Start tracking a stream. It connects in the background.

        Args:
            url: A network URL, a camera index, or a video file, which plays once in real time.
            camera: Its name; by default the URL without its credentials.
            expire: Erase its entries after a duration such as "24h".
        """
        require_extra("video", "watching a stream", "av")
        validate_stream_url(url)
        name, retention_s = redact_url(url).rstrip("/"), parse_positive_duration(expire, "expire")
        camera = normalize_label(name if camera is None else camera, "camera") or ""
        with self._lock:
            if len(self._streams) >= MAX_STREAM_COUNT:
                raise ResightError(f"there are {MAX_STREAM_COUNT} streams already: remove one")
            if any(s.camera == camera and s.is_running for s in self._streams.values()):
                raise ResightError(f"a stream is named {camera} already: set another `camera`")
            stream_id = next(self._stream_ids)
            self._streams[stream_id] = LiveStream(
                stream_id,
                url,
                camera,
                self._gallery,
                self._scanning,
                retention_s,
                self._matcher,
                lambda event: self._record_event(stream_id, event),
            )
            return self._streams[stream_id].get_status()

    def remove_stream(self, stream_id: int) -> None:
        """Stop the stream `stream_id`, after writing its open tracks. Its entries stay."""
        with self._lock:
            stream = self._get_stream(stream_id)
            del self._streams[stream_id]
        stream.stop()
        stream.join()

    def list_streams(self) -> list[StreamStatus]:
        """Return the status of each stream."""
        with self._lock:
            return [stream.get_status() for stream in self._streams.values()]

    def get_frame(self, stream_id: int) -> ProcessedFrame | None:
        """Return the newest frame of the stream `stream_id` with its people, if there is one."""
        return self._get_stream(stream_id).pipeline.latest_frame

    def add_watch(self, review_id: str) -> ReviewSummary:
        """Alert on the person of the review `review_id`, as its marks describe them now."""
        with self._gallery.store.begin_read() as transaction:
            review = read_review(transaction, review_id)
            summary = summarize_review(transaction, review)
        embedding = compute_refined_embedding(self._gallery, review)
        query = Query(review_id, embedding, review.query.visibility, [])
        with self._lock:
            self._set_queries([*(q for q in self._matcher.queries if q.name != review_id), query])
        return summary

    def remove_watch(self, review_id: str) -> None:
        """Stop alerting on the person of the review `review_id`."""
        with self._lock:
            self._set_queries([q for q in self._matcher.queries if q.name != review_id])

    def list_watches(self) -> list[ReviewSummary]:
        """Return the watched reviews."""
        summaries = self._drop_forgotten()
        return [summaries[q.name] for q in self._matcher.queries if q.name in summaries]

    def list_alerts(self, after_id: int = 0) -> list[tuple[Alert, ReviewSummary]]:
        """Return the recent alerts with an id above `after_id`, each with its review."""
        with self._lock:
            summaries = self._drop_forgotten()
            return [(a, summaries[a.event.query or ""]) for a in self._alerts if a.id > after_id]

    def clear_alerts(self) -> None:
        """Drop all alerts."""
        with self._lock:
            self._alerts.clear()

    def close(self) -> None:
        """Stop all streams, after writing their open tracks. A `with` block does so on exit."""
        with self._lock:
            streams, self._streams = list(self._streams.values()), {}
        for stream in streams:
            stream.stop()
        for stream in streams:
            stream.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_stream(self, stream_id: int) -> LiveStream:
        if stream := self._streams.get(stream_id):
            return stream
        raise EntryNotFoundError(f"there is no stream {stream_id}")

    def _set_queries(self, queries: Sequence[Query]) -> None:
        """A new watchlist also matches the people who are in view already."""
        watchlist = None
        if queries:
            metadata = self._gallery.store.read_metadata()
            if not (calibration := metadata.calibration or self._gallery.model.card.calibration):
                raise ResightError("the model has no threshold for alerts: run calibrate")
            watchlist = Watchlist(queries, calibration, self._false_hit_rate)
        self._matcher.watchlist = watchlist

    def _record_event(self, stream_id: int, event: WatchEvent) -> None:
        with self._lock:
            if event.verdict:
                self._alerts.append(Alert(next(self._alert_ids), stream_id, event))
            elif event.event == "indexed":
                for index, alert in enumerate(list(self._alerts)):
                    key = alert.stream_id, alert.event.track_id, alert.event.entry_id
                    if key == (stream_id, event.track_id, None):
                        linked_event = replace(alert.event, entry_id=event.entry_id)
                        self._alerts[index] = replace(alert, event=linked_event)

    def _drop_forgotten(self) -> dict[str, ReviewSummary]:
        """Drop the watches and alerts whose review or entry is gone; return the others' reviews."""
        with self._lock:
            queries, events = self._matcher.queries, [alert.event for alert in self._alerts]
            with self._gallery.store.begin_read() as transaction:
                summaries = {
                    review.id: summarize_review(transaction, review)
                    for review_id in {*(q.name for q in queries), *(e.query for e in events)}
                    for review in read_reviews(transaction, "WHERE id = ?", review_id)
                }
                rows = transaction.fetch_rows_in(
                    "SELECT id FROM entries WHERE id IN {}", {e.entry_id or 0 for e in events}
                )
                entry_ids = {None, *(entry_id for (entry_id,) in rows)}
            if any(query.name not in summaries for query in queries):
                self._set_queries([query for query in queries if query.name in summaries])
            kept = (
                alert
                for alert in self._alerts
                if alert.event.query in summaries and alert.event.entry_id in entry_ids
            )
            self._alerts = deque(kept, MAX_ALERT_COUNT)
            return summaries


@dataclass
class _ReplaceableMatcher:
    watchlist: Watchlist | None = None

    @property
    def queries(self) -> Sequence[Query]:
        return watchlist.queries if (watchlist := self.watchlist) else ()

    def match_tracks(self, camera: str, tracks: Sequence[Track]) -> list[tuple[Track, Hit]]:
        return watchlist.match_tracks(camera, tracks) if (watchlist := self.watchlist) else []
