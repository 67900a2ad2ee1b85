"""Writing H.264 MP4 files that browsers, phones and office programs play."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import numpy as np
from PIL import Image

from resight.errors import ResightError
from resight.io.files import PathLike
from resight.io.outputs import write_output

_TIME_BASE = Fraction(1, 90_000)
_MAX_LONG_SIDE, _MAX_SHORT_SIDE = 3840, 2160  # the limit of hardware decoders
_BT709 = 1  # as a colour matrix, as primaries and as a transfer function
# Without B-frames, the first frame is at time 0 even in players that ignore edit lists.
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "21", "bf": "0"}


def write_mp4(target: PathLike, frames: Iterable[tuple[float, float, Image.Image]]) -> None:
    """Encode `frames`, which are (start_s, end_s, RGB image). The file starts at the first."""
    import av

    remaining = iter(frames)
    if (first := next(remaining, None)) is None:
        raise ResightError(f"cannot write {target}: the video has no frames at that time")
    origin_s, first_end_s, first_image = first
    size = first_image.size
    scale = min(1, _MAX_LONG_SIDE / max(size), _MAX_SHORT_SIDE / min(size))
    width, height = (max(2, 2 * round(side * scale / 2)) for side in size)  # 4:2:0 needs even sides
    rate = Fraction(1 / max(first_end_s - origin_s, 1 / 240)).limit_denominator(1001)
    with (
        write_output(target) as path,
        av.open(f"file:{path}", "w", "mp4", {"movflags": "faststart"}) as container,
    ):
        stream = container.add_stream("libx264", rate, _ENCODER_OPTIONS)
        stream.metadata["encoder"] = "resight"  # the signature by which `outputs` knows the file
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.time_base = _TIME_BASE
        durations: dict[int | None, int] = {}  # by timestamp, until the encoder returns the packet

        def mux_packets(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.pop(packet.pts)
                container.mux(packet)

        pts = -1
        for start_s, end_s, image in chain([first], remaining):
            frame = av.VideoFrame.from_numpy_buffer(np.asarray(image), "rgb24").reformat(
                width, height, "yuv420p", dst_colorspace="itu709", dst_color_range="MPEG"
            )
            frame.pts = pts = max(pts + 1, round((start_s - origin_s) / _TIME_BASE))
            frame.time_base = _TIME_BASE
            durations[pts] = max(1, round((end_s - start_s) / _TIME_BASE))
            mux_packets(frame)
        mux_packets(None)
