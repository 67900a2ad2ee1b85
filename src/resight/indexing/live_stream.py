"""One live stream that runs in the background, and writes its tracks to a gallery."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from resight.errors import ResightError
from resight.gallery.gallery import Gallery
from resight.indexing.inputs import Scanning
from resight.indexing.stream_events import WatchEvent
from resight.indexing.stream_pipeline import StreamPipeline, TrackMatcher
from resight.indexing.stream_session import StreamSession
from resight.indexing.stream_writer import StreamWriter
from resight.io.containers import is_video
from resight.io.stream import NETWORK_SCHEMES, is_network_url
from resight.io.stream_urls import is_camera_index, redact_url

log = logging.getLogger(__name__)

type StreamState = Literal["connecting", "connected", "disconnected", "ended", "failed"]


@dataclass(frozen=True)
class StreamStatus:
    id: int
    url: str  # without its credentials
    camera: str
    state: StreamState
    reason: str | None  # for "disconnected" and "failed"
    person_count: int  # in view


def validate_stream_url(url: str) -> None:
    """The message omits `url`, which may hold a password in a form that is not recognised."""
    is_video_file = os.path.isabs(url) and os.path.isfile(url) and is_video(url)
    if "\0" in url or not (is_network_url(url) or is_camera_index(url) or is_video_file):
        raise ResightError(
            f"`url` is not a stream: expected a URL with a scheme of {', '.join(NETWORK_SCHEMES)}, "
            "a camera index, or the absolute path of a video file"
        )


class LiveStream:
    """Starts at once. `on_event` is called on its thread."""

    def __init__(
        self,
        stream_id: int,
        url: str,
        camera: str,
        gallery: Gallery,
        scanning: Scanning,
        retention_s: float | None,
        matcher: TrackMatcher,
        on_event: Callable[[WatchEvent], None],
    ) -> None:
        self.id, self.camera = stream_id, camera
        self._session = session = StreamSession()
        self._error: str | None = None
        name = redact_url(url).rstrip("/")
        writer = StreamWriter(gallery, {name: camera}, retention_s, session.events.put)
        shared = gallery.model, scanning, session.stop, session.events.put, matcher, writer
        self.pipeline = StreamPipeline(url, name, camera, *shared, is_restricted=True)
        self._thread = threading.Thread(target=self._run, args=(writer, on_event), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def get_status(self) -> StreamStatus:
        pipeline, failure, frame = self.pipeline, self.pipeline.failure, self.pipeline.latest_frame
        state: StreamState = "connected" if pipeline.has_connected else "connecting"
        reason = None
        if not self.is_running:
            state, reason = "failed" if self._error else "ended", self._error
        elif failure:
            state, reason = "disconnected", failure.reason
        person_count = len(frame.people) if frame and state == "connected" else 0
        return StreamStatus(self.id, pipeline.stream, self.camera, state, reason, person_count)

    def stop(self) -> None:
        self._session.stop.set()

    def join(self) -> None:
        self._thread.join()

    def _run(self, writer: StreamWriter, on_event: Callable[[WatchEvent], None]) -> None:
        try:
            for event in self._session.iter_events([self.pipeline], writer, lambda _: False):
                on_event(event)
        except ResightError as error:
            self._error = str(error)
        except Exception as error:  # its text could hold the URL
            self._error = f"an unexpected error: {type(error).__name__}"
            log.error("%s failed: %s", self.pipeline.stream, self._error)
        finally:
            self.pipeline.latest_frame = None
