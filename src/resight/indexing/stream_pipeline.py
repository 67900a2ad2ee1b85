"""Tracking the people of one live stream."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from PIL import Image

from resight.detection.loading import load_detector
from resight.detection.motion_gate import MotionGate
from resight.errors import ResightError, UnreadableFileError
from resight.indexing.inputs import Scanning
from resight.indexing.stream_events import WatchEvent
from resight.indexing.stream_writer import StreamWriter, convert_to_timestamp
from resight.inference.embedder import Model
from resight.io.stream import StreamFailure, StreamFrame, StreamReader
from resight.results import Hit, Verdict
from resight.tracking.track import Track, Tracklet
from resight.tracking.tracker import Tracker
from resight.type_aliases import Box


class TrackedPerson(NamedTuple):
    track_id: int
    box_xyxy: Box
    query: str | None  # of their strongest alert
    verdict: Verdict | None


class ProcessedFrame(NamedTuple):
    image: Image.Image
    time: float  # Unix timestamp
    people: list[TrackedPerson]


class TrackMatcher(Protocol):
    def match_tracks(self, camera: str, tracks: Sequence[Track]) -> list[tuple[Track, Hit]]:
        """Return the hits on `tracks` whose verdict is "match" or "possible"."""


@dataclass
class _Visit:
    """A track, from its `enter` event to its `leave` event."""

    tracklet: Tracklet
    is_open: bool = True  # whether `tracklet` has not ended
    alerts: set[tuple[str, Verdict | None]] = field(default_factory=set)  # (query, verdict)


@dataclass
class StreamPipeline:
    """Processes the newest frame at most `scanning.fps` times a second, on the thread of `run`."""

    url: str = field(repr=False)
    stream: str  # the redacted URL
    camera: str
    model: Model
    scanning: Scanning
    stop: threading.Event
    on_event: Callable[[WatchEvent], None]
    matcher: TrackMatcher | None
    writer: StreamWriter | None
    is_restricted: bool = False  # as in `StreamReader`
    latest_frame: ProcessedFrame | None = field(default=None, repr=False)
    has_connected: bool = False
    failure: StreamFailure | None = None  # None while connected, and before the first attempt
    _visits: dict[int, _Visit] = field(default_factory=dict)  # by track id

    def __post_init__(self) -> None:
        self._reader = StreamReader(self.url, self.stop, self._report_status, self.is_restricted)
        self._tracker = Tracker(self.model, scanning=self.scanning, on_tracklet=self._end_tracklet)
        self._detector = load_detector(self.scanning.detector)
        self._gate = self._create_motion_gate()

    def run(self) -> None:
        """Return when `stop` is set or a recording has ended, with every tracklet written."""
        self._reader.thread.start()
        try:
            while not self.stop.is_set():
                started_at, is_receiving = time.monotonic(), self._reader.thread.is_alive()
                if frame := self._reader.read_newest_frame():
                    self._process_frame(frame)
                elif self._reader.error:
                    raise self._reader.error
                elif not is_receiving:
                    break
                elif self._visits and not self._reader.is_connected:
                    self._end_visits()
                interval_s = 1 / self.scanning.fps if frame else min(0.05, 1 / self.scanning.fps)
                self.stop.wait(started_at + interval_s - time.monotonic())
        except UnreadableFileError as error:
            raise ResightError(f"cannot read {self.stream}: {error}") from error
        finally:
            self._end_visits()
            self._reader.thread.join(0.5)  # it may be waiting for a server that does not answer

    def _create_motion_gate(self) -> MotionGate:
        return MotionGate(self.scanning.detector_size or self._detector.long_side)

    def _process_frame(self, frame: StreamFrame) -> None:
        image, time_s = frame
        if self._gate.detect_motion(image):
            detections = self.scanning.detect(image, self._detector.low_confidence)
            min_confidence = self._detector.min_confidence
            tracks = self._tracker.associate(image, time_s, detections, min_confidence)
        else:
            tracks = self._tracker.repeat_frame(time_s)
        timestamp = convert_to_timestamp(time_s)
        for new_id, old_id in self._tracker.merged_ids.items():
            if visit := self._visits.pop(new_id, None):
                self.on_event(WatchEvent("leave", self.camera, timestamp, new_id))
                if old_id in self._visits:
                    self._visits[old_id].alerts |= visit.alerts
        for track in tracks:
            if track.id not in self._visits:
                self.on_event(WatchEvent("enter", self.camera, timestamp, track.id, track.box_xyxy))
            visit = self._visits.setdefault(track.id, _Visit(track.tracklet))
            visit.tracklet, visit.is_open = track.tracklet, True
        self._remove_ended_visits()
        for track, hit in self.matcher.match_tracks(self.camera, tracks) if self.matcher else ():
            self._report_hit(track, hit, timestamp)
        self.latest_frame = ProcessedFrame(
            image, timestamp, list(map(self._describe_track, tracks))
        )

    def _describe_track(self, track: Track) -> TrackedPerson:
        alerts = self._visits[track.id].alerts
        strongest = max(alerts, key=lambda alert: alert[1] == "match", default=(None, None))
        return TrackedPerson(track.id, track.box_xyxy, *strongest)

    def _report_hit(self, track: Track, hit: Hit, timestamp: float) -> None:
        """Alert once per visit and query, and again if "possible" becomes "match"."""
        alerts = self._visits[track.id].alerts
        if alerts.isdisjoint({(hit.query, "match"), (hit.query, hit.verdict)}):
            alerts.add((hit.query, hit.verdict))
            event = WatchEvent(
                "match" if hit.match else "possible",
                self.camera,
                timestamp,
                track.id,
                track.box_xyxy,
                hit.query,
                hit.score,
                hit.verdict,
                thumbnail=track.tracklet.to_entry(self.stream).thumbnail,
            )
            self.on_event(event)

    def _end_tracklet(self, tracklet: Tracklet) -> None:
        starts_s = [visit.tracklet.start_s for visit in self._visits.values() if visit.is_open]
        for visit in self._visits.values():
            visit.is_open &= visit.tracklet is not tracklet
        if self.writer:
            self.writer.add_tracklet(self.stream, tracklet, min([tracklet.start_s, *starts_s]))

    def _end_visits(self) -> None:
        self._tracker.finish()
        self._remove_ended_visits()
        self._gate = self._create_motion_gate()  # so that the next frame is searched for people

    def _remove_ended_visits(self) -> None:
        for track_id, visit in list(self._visits.items()):
            if not visit.is_open:
                del self._visits[track_id]
                timestamp = convert_to_timestamp(visit.tracklet.end_s)
                self.on_event(WatchEvent("leave", self.camera, timestamp, track_id))

    def _report_status(self, failure: StreamFailure | None) -> None:
        """Report changes only, so that a long outage is one event."""
        previous, self.failure = self.failure, failure
        if failure is None:
            self.has_connected = True
            self.on_event(WatchEvent("connected", self.camera, time.time()))
        elif previous is None and (self.has_connected or not failure.is_permanent):
            event = WatchEvent("disconnected", self.camera, time.time(), reason=failure.reason)
            self.on_event(event)
