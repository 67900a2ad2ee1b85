"""Encoding frames as WebM, for videos that a browser cannot play."""

import io
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from PIL import Image

from resight.errors import ResightError, require_extra

_MAX_CLIP_SIDE = 960
_MILLISECOND = Fraction(1, 1000)


def encode_clip(frames: Iterable[tuple[float, Image.Image]]) -> bytes:
    """Encode `frames`, which are (timestamp in seconds, image), keeping their timestamps.

    Players count from the first frame, so that frame is repeated at 0.
    """
    require_extra("video", "playing this video", "av")
    import av

    webm, last_pts = io.BytesIO(), -1
    with av.open(webm, "w", format="webm") as container:
        stream = container.add_stream("libvpx", options={"deadline": "realtime", "cpu-used": "8"})
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.bit_rate, encoder.time_base = 2_500_000, _MILLISECOND
        encoder.thread_count = 1  # libvpx's threads spin while they wait for a busy core
        for time_s, image in frames:
            if last_pts < 0:
                scale = min(1, _MAX_CLIP_SIDE / max(image.size))
                encoder.width, encoder.height = (max(1, round(n * scale)) for n in image.size)
            for presentation_s in [0, time_s] if last_pts < 0 else [time_s]:
                frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
                frame.pts = last_pts = max(last_pts + 1, round(presentation_s / _MILLISECOND))
                frame.time_base = _MILLISECOND
                container.mux(stream.encode(frame))
        if last_pts < 0:
            raise ResightError("the video has no frames at that time")
        container.mux(stream.encode())
    return webm.getvalue()
