"""Reading oriented, timestamped frames from a video or a directory of numbered images."""

import configparser
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING

from PIL import Image

from resight.errors import ResightError, UnreadableFileError
from resight.io.containers import is_raw_stream, list_video_streams, open_video
from resight.io.display import DisplayTransform
from resight.io.files import find_images
from resight.io.images import read_image

if TYPE_CHECKING:
    import av

_DURATION_TOLERANCE_S = 1.0
_MAX_SPARSE_FRACTION = (
    1 / 10
)  # of the frames, up to which sampling does without the disposable ones


@dataclass(frozen=True)
class Frame:
    number: int  # from 1, counting all frames, as MOT files do
    time_s: float  # from the start of the video, as a player shows it
    image: Callable[[], Image.Image]  # lazy, because conversion costs more than decoding


@dataclass(frozen=True)
class SampledFrame:
    """A sampled frame, and the time interval that it represents."""

    frame: Frame
    start_s: float
    end_s: float


class FrameSource(ABC):
    """A single-use iterable. `duration_s` and `decode_error` are final once it is exhausted."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.open_file: Callable[[], IO[bytes]] | None = None  # replaces the file at `path`
        self.duration_s = 0.0  # read so far
        self.declared_duration_s: float | None = None
        self.recorded_at: float | None = None
        self.decode_error: str | None = None
        self.last_frame_number = 0  # read so far
        self.pixel_scale = (1.0, 1.0)  # (x, y), from stored pixels to the pixels of `Frame.image`
        self.guessed_frame_rate: float | None = None  # if the file does not state its timing

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...


class VideoReader(FrameSource):
    def __init__(self, path: str, frame_rate: float = 0, sampled_fps: float | None = None) -> None:
        """`frame_rate`, unless it is 0, replaces the timing of the file.

        A caller that samples only `sampled_fps` may get fewer frames, numbered without gaps.
        """
        super().__init__(path)
        self._frame_rate, self._sampled_fps = frame_rate, sampled_fps

    def __iter__(self) -> Iterator[Frame]:
        with open_video(self.open_file() if self.open_file else self.path, self.path) as (
            container,
            stream,
        ):
            import av

            try:
                yield from self._decode_frames(container, stream)
            except (av.FFmpegError, OSError) as error:
                self.decode_error = error.strerror or str(error)
        if not self.duration_s:
            raise UnreadableFileError(
                f"cannot read {self.path}: {self.decode_error or 'it holds no video'}"
            )
        if self.duration_s < (self.declared_duration_s or 0) - _DURATION_TOLERANCE_S:
            self.decode_error = (
                f"it is truncated after {self.duration_s:.1f} of {self.declared_duration_s:.1f} s"
            )

    def _decode_frames(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[Frame]:
        import av

        decoder = stream.codec_context
        decoder.thread_type = "AUTO"
        if (stream_count := len(list_video_streams(container))) > 1:
            self.decode_error = f"it has {stream_count} video streams, and only one was read"
        frame_interval_s = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        if is_raw_stream(container) and not (self._frame_rate or decoder.framerate):
            self.guessed_frame_rate = 1 / frame_interval_s
        origin = None if container.start_time is None else container.start_time / av.time_base
        self.declared_duration_s = _get_declared_duration(container, stream, origin or 0)
        if self._frame_rate:
            frame_interval_s, self.declared_duration_s = 1 / self._frame_rate, None
        self.recorded_at = _parse_creation_time(container.metadata.get("creation_time", ""))
        # AVI stores no display times, and FFmpeg's guesses are out of order with B-frames.
        by_decode_time = container.format.name == "avi"
        has_timestamps = not (by_decode_time or self._frame_rate or is_raw_stream(container))
        is_sparse = (self._sampled_fps or math.inf) * frame_interval_s <= _MAX_SPARSE_FRACTION
        if has_timestamps and is_sparse and decoder.name == "h264":
            decoder.skip_frame = "NONREF"  # no other frame depends on these
        number, transform = 0, None
        for packet in container.demux(stream):
            try:
                decoded = stream.decode(packet)
            except av.InvalidDataError:
                self.decode_error = "some of its frames are corrupt"
                continue
            for frame in decoded:
                number += 1
                ticks = frame.dts if by_decode_time else frame.pts
                if self._frame_rate:
                    time_s = (number - 1) * frame_interval_s
                elif ticks is None or not stream.time_base:
                    time_s = self.duration_s
                else:
                    if origin is None or (by_decode_time and number == 1):
                        origin = float(ticks * stream.time_base)
                    time_s = max(0.0, float(ticks * stream.time_base) - origin)
                # A large jump backwards is a timestamp discontinuity.
                if time_s < self.duration_s - _DURATION_TOLERANCE_S - frame_interval_s:
                    origin, time_s = (origin or 0) + time_s - self.duration_s, self.duration_s
                frame_duration_s = float(frame.duration * (stream.time_base or 0))
                if self._frame_rate or not frame_duration_s:
                    frame_duration_s = frame_interval_s
                self.duration_s = max(self.duration_s, time_s + frame_duration_s)
                transform = transform or DisplayTransform.from_stream(stream, frame)
                self.last_frame_number, self.pixel_scale = number, transform.pixel_scale
                yield Frame(number, time_s, partial(transform.render_frame, frame))


class FrameDirectoryReader(FrameSource):
    def __init__(self, path: str, frame_rate: float) -> None:
        super().__init__(path)
        self._frame_rate = frame_rate

    def __iter__(self) -> Iterator[Frame]:
        files_by_number = {}
        for file in find_images(self.path):
            digits = re.findall(r"\d+", os.path.basename(file).split(".")[0])
            if not digits or int(digits[-1]) in files_by_number:
                raise ResightError(f"{file} has no frame number of its own: number the frames")
            files_by_number[int(digits[-1])] = file
        first = min(files_by_number)
        self.declared_duration_s = (max(files_by_number) - first + 1) / self._frame_rate
        for number, file in sorted(files_by_number.items()):
            self.duration_s = (number - first + 1) / self._frame_rate
            self.last_frame_number = number + (first == 0)
            yield Frame(
                self.last_frame_number,
                (number - first) / self._frame_rate,
                partial(read_image, file),
            )


def create_frame_source(
    path: str, frame_rate: float = 0, sampled_fps: float | None = None
) -> FrameSource:
    """`path` is a video file, or a directory of numbered frames, which needs `frame_rate`."""
    if os.path.isdir(path):
        return FrameDirectoryReader(path, frame_rate)
    return VideoReader(path, frame_rate, sampled_fps)


def read_sequence_frame_rate(directory: Path) -> float | None:
    """Read the frame rate from `seqinfo.ini`, if `directory` is a MOT sequence or its `img1`."""
    file = (directory.parent if directory.name == "img1" else directory) / "seqinfo.ini"
    if not file.is_file():
        return None
    info = configparser.ConfigParser()
    try:
        info.read(file, "utf-8-sig")
        return info.getfloat("Sequence", "frameRate")
    except (configparser.Error, ValueError) as error:
        raise ResightError(f"{file} has no valid frameRate: fix it, or set `frame_rate`") from error


def sample_frames(
    video: FrameSource, fps: float | None, preferred: Container[int] = ()
) -> Iterator[SampledFrame]:
    """One frame of each 1/`fps` seconds: the first whose number is `preferred`, else the first.

    With `fps=None`, every frame.
    """
    previous, start_s = None, 0.0
    for _, frames in groupby(
        video, lambda frame: math.floor(frame.time_s * fps + 1e-6) if fps else frame.number
    ):
        frame = _select_frame(frames, preferred)
        if previous:
            # Across a gap in the recording, the earlier frame remains displayed.
            lead_s = 0.5 / fps if fps else 0
            boundary = max((previous.time_s + frame.time_s) / 2, frame.time_s - lead_s)
            yield SampledFrame(previous, start_s, boundary)
            start_s = boundary
        else:
            start_s = frame.time_s
        previous = frame
    if previous:
        yield SampledFrame(previous, start_s, video.duration_s)


def _select_frame(frames: Iterable[Frame], preferred: Container[int]) -> Frame:
    remaining = iter(frames)
    first = next(remaining)
    if first.number in preferred:
        return first
    return next((frame for frame in remaining if frame.number in preferred), first)


def _get_declared_duration(
    container: av.container.InputContainer, stream: av.VideoStream, origin: float
) -> float | None:
    """Return the video stream's duration; the container's may be that of a longer audio stream."""
    if container.format.name == "avi" and stream.frames and stream.time_base:
        return float(stream.frames * stream.time_base)  # its `duration` shrinks with the file
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if end := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
        return 3600 * int(end[1]) + 60 * int(end[2]) + float(end[3]) - origin
    return None


def _parse_creation_time(text: str) -> float | None:
    try:
        return max(0.0, datetime.fromisoformat(text).timestamp()) or None
    except ValueError:
        return None
