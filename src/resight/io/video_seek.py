"""Reading a video from a given time."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from resight.io.containers import is_raw_stream
from resight.io.video import (
    Frame,
    FrameDirectoryReader,
    FrameSource,
    SampledFrame,
    VideoReader,
    sample_frames,
)

if TYPE_CHECKING:
    import av

# Seeking in MPEG streams is imprecise, and the next key frame may be after the target.
_SEEK_OFFSETS_S = (0, 10, 100)
_TIME_TOLERANCE_S = 0.001  # reported times are rounded to milliseconds


class SeekingVideoReader(VideoReader):
    """Yields frames from a key frame before `start_s`, with the timestamps of `VideoReader`."""

    def __init__(self, path: str, start_s: float, frame_rate: float = 0) -> None:
        super().__init__(path, frame_rate)
        self._start_s = start_s

    def _decode_frames(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[Frame]:
        key_s = 0.0
        if self._start_s and container.start_time is not None and not is_raw_stream(container):
            key_s = self._seek_key_frame(container)
        # An AVI's times count from the first frame that is read.
        time_offset_s = key_s if container.format.name == "avi" else 0
        for frame in super()._decode_frames(container, stream):
            yield replace(frame, time_s=frame.time_s + time_offset_s)
        self.duration_s += time_offset_s

    def _seek_key_frame(self, container: av.container.InputContainer) -> float:
        """Seek to a key frame that is not after `start_s`, and return its time."""
        import av

        origin_s = (container.start_time or 0) / av.time_base
        for offset_s in _SEEK_OFFSETS_S:
            target = round((origin_s + max(0, self._start_s - offset_s)) * av.time_base)
            container.seek(target)
            key = next((packet for packet in container.demux(video=0) if packet.is_keyframe), None)
            if key is not None and key.dts is not None and key.time_base:
                key_s = float(key.dts * key.time_base) - origin_s
                if key_s <= self._start_s:
                    container.seek(target)
                    return key_s
        container.seek(0)
        return 0


def seek_frame_source(path: str, start_s: float, frame_rate: float = 0) -> FrameSource:
    """As `create_frame_source`; the source may skip frames that end before `start_s`."""
    if os.path.isdir(path):
        return FrameDirectoryReader(path, frame_rate)
    return SeekingVideoReader(path, start_s, frame_rate)


def iter_displayed_frames(
    video: FrameSource, start_s: float, end_s: float
) -> Iterator[SampledFrame]:
    """Yield the frames that a player shows from `start_s` to `end_s`, with their intervals."""
    for shown in sample_frames(video, None):
        if shown.end_s > start_s + _TIME_TOLERANCE_S:
            yield SampledFrame(shown.frame, max(shown.start_s, start_s), min(shown.end_s, end_s))
            if shown.end_s >= end_s - _TIME_TOLERANCE_S:
                return
