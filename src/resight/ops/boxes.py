"""Box geometry."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from resight.type_aliases import Box

_MIN_SIDE = 4


@dataclass(frozen=True)
class Detection:
    box_xyxy: Box
    confidence: float = 1.0
    track_id: int | None = None  # from the user's own tracker


def clip_box(box_xyxy: ArrayLike, size: tuple[int, int]) -> Box | None:
    """Round and clip to an image of (width, height); None if a side is below `_MIN_SIDE`."""
    left, top, right, bottom = np.rint(box_xyxy).clip(0, size * 2).astype(int).tolist()
    return (left, top, right, bottom) if min(right - left, bottom - top) >= _MIN_SIDE else None


def scale_box(box_xyxy: Box, scale: tuple[float, float]) -> Box:
    """Multiply by the (x, y) factors of `scale`, and round."""
    left, top, right, bottom = (round(v * s) for v, s in zip(box_xyxy, scale * 2, strict=True))
    return left, top, right, bottom


def compute_box_iou(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union, (n, m), of n and m boxes."""
    a, b = np.reshape(first, (-1, 1, 2, 2)), np.reshape(second, (1, -1, 2, 2))
    intersection = (
        (np.minimum(a[:, :, 1], b[:, :, 1]) - np.maximum(a[:, :, 0], b[:, :, 0])).clip(0).prod(2)
    )
    area_a, area_b = ((boxes[:, :, 1] - boxes[:, :, 0]).prod(2) for boxes in (a, b))
    return intersection / (area_a + area_b - intersection)
