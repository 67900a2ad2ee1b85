"""Converting a decoded video frame to the image that a player shows."""

import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from PIL import Image

from resight.errors import UnreadableFileError

if TYPE_CHECKING:
    import av

_UNSPECIFIED_COLORSPACE = 2
_MAX_SD_WIDTH, _MAX_SD_HEIGHT = 1279, 576
_MAX_SAMPLE_ASPECT_RATIO = 8  # and its inverse; beyond them the tag is corrupt


@dataclass(frozen=True)
class DisplayTransform:
    """A stream's geometry. It is applied in this order."""

    sample_aspect_ratio: float  # the factor on the width
    is_flipped: bool  # top to bottom; with a rotation, this gives any mirroring
    rotation: int  # degrees counterclockwise

    @classmethod
    def from_stream(cls, stream: av.VideoStream, first_frame: av.VideoFrame) -> Self:
        ratio = float(stream.sample_aspect_ratio or 1)
        if not 1 / _MAX_SAMPLE_ASPECT_RATIO <= ratio <= _MAX_SAMPLE_ASPECT_RATIO:
            ratio = 1
        is_flipped = False
        if matrix := first_frame.side_data.get("DISPLAYMATRIX"):
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            is_flipped = a * d < b * c  # a negative determinant
        return cls(ratio, is_flipped, first_frame.rotation)

    @property
    def pixel_scale(self) -> tuple[float, float]:
        """The (x, y) factors from the oriented frame's stored pixels to its displayed pixels."""
        ratio = self.sample_aspect_ratio
        return (1, ratio) if self.rotation % 180 == 90 else (ratio, 1)

    def render_frame(self, frame: av.VideoFrame) -> Image.Image:
        import av

        # Players take an untagged stream for BT.709 if it is HD; FFmpeg's default is BT.601.
        is_hd = frame.width > _MAX_SD_WIDTH or frame.height > _MAX_SD_HEIGHT
        is_bt709 = is_hd and frame.colorspace == _UNSPECIFIED_COLORSPACE
        try:
            pixels = frame.to_ndarray(
                format="rgb24",
                width=max(1, round(frame.width * self.sample_aspect_ratio)),
                src_colorspace="itu709" if is_bt709 else None,
            )
        except (av.FFmpegError, OSError, ValueError) as error:
            raise UnreadableFileError(
                f"its colours cannot be converted to RGB (pixel format {frame.format.name}, "
                f"matrix coefficients {frame.colorspace})"
            ) from error
        image = Image.fromarray(pixels)
        if self.is_flipped:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        return image.rotate(self.rotation, expand=True) if self.rotation else image
