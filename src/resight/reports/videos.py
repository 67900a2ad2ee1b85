"""Videos with people boxed: a whole annotated video, and the clip of one sighting."""

import colorsys
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from resight.errors import UnreadableFileError
from resight.io.files import PathLike
from resight.io.mp4 import write_mp4
from resight.io.video import Frame, FrameSource
from resight.io.video_seek import iter_displayed_frames
from resight.progress import track_progress
from resight.type_aliases import Box

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # its multiples give well-separated hues
_load_font = cache(ImageFont.load_default)


class LabelledBox(NamedTuple):
    box_xyxy: Box
    label: str
    color_index: int


def write_boxed_video(
    target: PathLike,
    video: FrameSource,
    get_boxes: Callable[[Frame], Iterable[LabelledBox]],
    start_s: float,
    end_s: float,
) -> None:
    """Write `video` from `start_s` to `end_s` as MP4, with the boxes of each frame drawn."""

    def iter_frames(advance: Callable[[int], None]) -> Iterator[tuple[float, float, Image.Image]]:
        for shown in iter_displayed_frames(video, start_s, end_s):
            try:
                image = shown.frame.image()
            except UnreadableFileError:  # the scan has reported it; the previous frame remains
                continue
            draw_labelled_boxes(image, get_boxes(shown.frame))
            yield shown.start_s, shown.end_s, image
            advance(round(shown.end_s - start_s) - round(shown.start_s - start_s))

    with track_progress("writing seconds", round(end_s - start_s)) as advance:
        write_mp4(target, iter_frames(advance))


def draw_labelled_boxes(image: Image.Image, boxes: Iterable[LabelledBox]) -> None:
    """Draw on `image` in place."""
    draw, thickness = ImageDraw.Draw(image), 2 + max(image.size) // 800
    font_size = 7 * thickness
    font = _load_font(font_size)
    for (left, top, right, bottom), label, color_index in boxes:
        hue = (0.14 + color_index * _GOLDEN_RATIO) % 1
        color = tuple(round(255 * level) for level in colorsys.hsv_to_rgb(hue, 0.75, 1))
        draw.rectangle((left, top, right, bottom), None, color, thickness)
        width, height = font.getlength(label) + 2 * thickness, font_size + 2 * thickness
        x, y = max(0, min(left, image.width - width)), max(0, top - height)
        draw.rectangle((x, y, x + width, y + height), color)
        draw.text((x + thickness, y), label, "black", font)
