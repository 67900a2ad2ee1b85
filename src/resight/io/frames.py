"""Frames from a caller's own pipeline: their colour order, and boxes in them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from resight.errors import ResightError
from resight.io.images import ImageLike, read_image, resize_image, validate_image_array
from resight.type_aliases import Box, Uint8Array

type ColorOrder = Literal["rgb", "bgr"]


def validate_color_order(color_order: object) -> None:
    if color_order not in ("rgb", "bgr"):
        raise ResightError(f"color_order={color_order!r} is unknown: expected 'rgb' or 'bgr'")


def convert_to_rgb_order(image: ImageLike, color_order: ColorOrder) -> ImageLike:
    """Swap the colour channels of a BGR or BGRA array. Any other image carries its own order."""
    has_colors = isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] in (3, 4)
    if color_order == "bgr" and isinstance(image, np.ndarray) and has_colors:
        return image.take([2, 1, 0, 3][: image.shape[2]], axis=2)
    return image


def validate_boxes(boxes_xyxy: ArrayLike, size: tuple[int, int]) -> list[Box]:
    """Round (n, 4) boxes, and clip them to a frame of (width, height).

    Every returned box has at least one pixel. One that lies outside the frame is an error.
    """
    expected = "expected (n, 4) numbers: left, top, right and bottom in pixels"
    try:
        boxes = np.asarray(boxes_xyxy, np.float64)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ResightError(f"`boxes_xyxy` is not an array ({error}): {expected}") from error
    if boxes.ndim and not len(boxes):
        return []
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ResightError(f"`boxes_xyxy` has the shape {boxes.shape}: {expected}")
    clipped = boxes.clip(0, size * 2)
    is_valid = np.isfinite(boxes).all(1) & (clipped[:, :2] < clipped[:, 2:]).all(1)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise ResightError(
            f"boxes_xyxy[{index}]={boxes[index].tolist()} is empty or outside the frame of "
            f"{size[0]}x{size[1]}: expected left < right and top < bottom, in pixels"
        )
    if boxes.max() < 2 < min(size):
        raise ResightError("`boxes_xyxy` is in fractions of the frame: expected pixels")
    starts = np.minimum(np.rint(clipped[:, :2]), np.subtract(size, 1))
    ends = np.maximum(np.rint(clipped[:, 2:]), starts + 1)
    return [tuple(box) for box in np.hstack([starts, ends]).astype(int).tolist()]


def build_crop_reader(
    frame: ImageLike, color_order: ColorOrder, input_size: tuple[int, int]
) -> tuple[Callable[[Box], Uint8Array], tuple[int, int]]:
    """Return a function from a box to its RGB crop at `input_size`, and the (width, height).

    Of an array, only the pixels in the boxes are read.
    """
    if not isinstance(frame, np.ndarray):
        image = read_image(frame)
        return lambda box: resize_image(image.crop(box), *input_size), image.size
    validate_image_array(frame)

    def read_box(box: Box) -> Uint8Array:
        left, top, right, bottom = box
        crop = resize_image(read_image(frame[top:bottom, left:right]), *input_size)
        return crop[..., ::-1] if color_order == "bgr" else crop

    return read_box, (frame.shape[1], frame.shape[0])
