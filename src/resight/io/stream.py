"""Reading the newest frame of a live stream, with reconnection.

FFmpeg's exceptions contain the URL, and so its password. They never leave this module.
"""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from resight.errors import UnreadableFileError, require_extra
from resight.io.containers import DEMUXERS
from resight.io.display import DisplayTransform
from resight.io.images import MAX_PIXELS
from resight.io.stream_urls import is_camera_index, is_url, redact_url

if TYPE_CHECKING:
    import av

log = logging.getLogger(__name__)

OPEN_TIMEOUT_S = 10
READ_TIMEOUT_S = 5
MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 0.25, 2.0
_MAX_BACKLOG_S = 0.5  # an older backlog is dropped at the next keyframe
_MAX_BACKLOG_PACKETS = 2000  # for streams without keyframes
_MAX_UNDECODED_PACKETS = 500  # more than any usual keyframe interval
_MAX_TIMESTAMP_GAP_S = 10  # a longer one is a discontinuity
_OPEN_OPTIONS = {"analyzeduration": "1000000", "fpsprobesize": "0"}
NETWORK_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "tcp", "udp")
_NETWORK_PROTOCOLS = ",".join([*NETWORK_SCHEMES, "tls", "rtp", "srtp", "crypto", "httpproxy"])


def is_network_url(url: str) -> bool:
    return url.startswith(tuple(f"{scheme}://" for scheme in NETWORK_SCHEMES))


class StreamFailure(NamedTuple):
    reason: str  # safe to print
    is_permanent: bool  # a retry cannot help


class StreamFrame(NamedTuple):
    image: Image.Image
    received_at: float  # by `time.monotonic`


class _ReceivedPacket(NamedTuple):
    packet: av.Packet[Any]
    decoder: av.VideoCodecContext
    received_at: float


@dataclass
class StreamReader:
    """A thread receives packets, and `read_newest_frame` decodes them, so neither waits.

    A recording plays in real time, once. Any other stream is reopened until `stop` is set.
    `on_status` is called on that thread with None after connecting, and with each failure.
    """

    url: str = field(repr=False)
    stop: threading.Event
    on_status: Callable[[StreamFailure | None], None]
    is_restricted: bool = False  # whether a playlist is kept from opening local files
    is_connected: bool = False
    error: Exception | None = None  # an unexpected one, which ended the thread
    _undecoded_count: int = 0  # packets since the last frame
    _backlog: deque[_ReceivedPacket] = field(default_factory=deque)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        require_extra("video", "watching a stream", "av")
        self.thread = threading.Thread(
            target=self._receive_until_stopped, name=redact_url(self.url), daemon=True
        )

    def read_newest_frame(self) -> StreamFrame | None:
        """Return None if no frame has arrived since the last call. Call it from one thread."""
        import av

        with self._lock:
            backlog, self._backlog = self._backlog, deque()
        newest = None
        for packet, decoder, received_at in backlog:
            try:
                for frame in decoder.decode(packet):
                    newest = frame, decoder, received_at
            except av.FFmpegError:  # lost or corrupt data; the next keyframe recovers
                continue
        if newest is None:
            previous_count = self._undecoded_count
            self._undecoded_count += len(backlog)
            if previous_count <= _MAX_UNDECODED_PACKETS < self._undecoded_count:
                log.warning("%s sends video that cannot be decoded", redact_url(self.url))
            return None
        self._undecoded_count = 0
        frame, decoder, received_at = newest
        # The decoder stands in for its stream, whose container may be closed by now.
        transform = DisplayTransform.from_stream(decoder, frame)  # type: ignore[arg-type]
        return StreamFrame(transform.render_frame(frame), received_at)

    def _receive_until_stopped(self) -> None:
        import av

        delay_s = MIN_RETRY_DELAY_S
        while not self.stop.is_set():
            try:
                with self._open_container() as container:
                    if self._receive_packets(container):
                        return
                failure = StreamFailure("the stream ended", False)
            except (av.FFmpegError, OSError, ValueError, UnreadableFileError) as error:
                failure = self._describe_failure(error)
            except Exception as error:
                self.error = error
                return
            delay_s = MIN_RETRY_DELAY_S if self.is_connected else 2 * delay_s
            self.is_connected = False
            self.on_status(failure)
            self.stop.wait(delay_s := min(delay_s, MAX_RETRY_DELAY_S))

    def _open_container(self) -> av.container.InputContainer:
        import av

        url, format_name, options = self.url, None, _OPEN_OPTIONS
        if self.is_restricted and is_network_url(url):
            options = options | {"protocol_whitelist": _NETWORK_PROTOCOLS}
        elif self.is_restricted:
            options = options | {"protocol_whitelist": "file", "format_whitelist": DEMUXERS}
        if url.startswith("rtsp://"):
            options = options | {"rtsp_flags": "prefer_tcp"}  # UDP loses packets under load
        elif is_camera_index(url) or url.startswith(("/dev/video", "/dev/v4l/", "video=")):
            url, format_name, options = _get_device_arguments(url, sys.platform)
        timeouts_s = (OPEN_TIMEOUT_S, READ_TIMEOUT_S)
        return av.open(url, "r", format_name, container_options=dict(options), timeout=timeouts_s)

    def _receive_packets(self, container: av.container.InputContainer) -> bool:
        """Return whether the reader is finished: stopped, or at the end of a recording."""
        if not container.streams.video:
            raise UnreadableFileError("it holds no video")
        stream = container.streams.video[0]
        decoder = stream.codec_context
        if decoder.width * decoder.height > MAX_PIXELS:
            raise UnreadableFileError(f"its frames are over {MAX_PIXELS // 10**6} megapixels")
        is_playlist = container.format.name in ("hls", "dash")
        has_length = container.format.name != "sdp" and (container.size or 0) > 0
        is_recording = bool(container.duration) if is_playlist else has_length
        # These arrive faster than real time, and would otherwise be dropped as a backlog.
        is_paced = is_recording or is_playlist
        frame_interval_s = 1 / float(stream.guessed_rate or 25)
        due_at, previous_s = time.monotonic(), None
        for packet in container.demux(stream):
            if not packet.size:
                continue
            if is_paced:
                time_s = None if packet.dts is None else float(packet.dts * (stream.time_base or 0))
                gap_s = -1 if time_s is None or previous_s is None else time_s - previous_s
                due_at += gap_s if 0 < gap_s < _MAX_TIMESTAMP_GAP_S else frame_interval_s
                previous_s = time_s
                self.stop.wait(due_at - time.monotonic())
            if self.stop.is_set():
                return True
            if not self.is_connected:
                self.is_connected = True
                self.on_status(None)
            self._append_packet(_ReceivedPacket(packet, decoder, time.monotonic()))
        return is_recording

    def _append_packet(self, received: _ReceivedPacket) -> None:
        with self._lock:
            backlog = self._backlog
            if backlog and received.packet.is_keyframe:
                is_intra_only = backlog[-1].packet.is_keyframe
                if is_intra_only or received.received_at - backlog[0].received_at > _MAX_BACKLOG_S:
                    backlog.clear()
            elif len(backlog) >= _MAX_BACKLOG_PACKETS:
                backlog.clear()
            backlog.append(received)

    def _describe_failure(self, error: Exception) -> StreamFailure:
        """Use only `strerror`, which is FFmpeg's fixed text for the error code."""
        import av

        if isinstance(error, UnreadableFileError):
            return StreamFailure(str(error), True)
        if isinstance(error, av.ExitError):
            return StreamFailure("the connection timed out", False)
        permanent = (av.HTTPUnauthorizedError, av.HTTPForbiddenError, av.ProtocolNotFoundError)
        reason = getattr(error, "strerror", None) or "it cannot be opened"
        return StreamFailure(reason, isinstance(error, permanent) or not is_url(self.url))


def _get_device_arguments(device: str, platform: str) -> tuple[str, str, dict[str, str]]:
    """Return FFmpeg's (input, format, options) for a camera index or a device name."""
    if platform == "darwin":
        return f"{device}:none", "avfoundation", {"framerate": "30"}
    if platform == "win32":
        return device, "vfwcap" if is_camera_index(device) else "dshow", {}
    return f"/dev/video{device}" if is_camera_index(device) else device, "v4l2", {}
