"""Computing the visible body's box from a mask. docs/crop.md explains the constants."""

import numpy as np
from numpy.typing import NDArray

from resight.type_aliases import Box, Uint8Array

_MIN_FOREGROUND_LEVEL = 128
# Of the mask's peak. A false-positive occluder seldom has the confidence of the body.
_MIN_PEAK_FRACTION = 0.75
# Of the largest component's area. A railing splits a body into similar parts; noise is far smaller.
_MIN_COMPONENT_FRACTION = 0.2
# Fractions of the image's side: a gap under the first is never cropped, one over the second is.
_MIN_CROPPED_GAP, _MAX_KEPT_GAP = 0.15, 1 / 3
_MIN_RELATIVE_GAP = 0.7


def is_mask_empty(mask: Uint8Array) -> bool:
    return bool(mask.max() < _MIN_FOREGROUND_LEVEL)


def compute_body_box(mask: Uint8Array, size: tuple[int, int]) -> Box | None:
    """Return the visible body's box in an image of (width, height); None for an empty mask."""
    if is_mask_empty(mask):
        return None
    body = _keep_large_components(
        mask >= max(_MIN_FOREGROUND_LEVEL, _MIN_PEAK_FRACTION * mask.max())
    )
    columns, rows = (np.flatnonzero(body.any(axis)) for axis in (0, 1))
    height, width = body.shape
    gaps = np.array([columns[0], rows[0], width - 1 - columns[-1], height - 1 - rows[-1]])
    side_lengths = np.array([width, height] * 2)
    left, top, right, bottom = (
        gaps * _find_occluded_sides(gaps / side_lengths) * (size * 2) // side_lengths
    ).tolist()
    return left, top, size[0] - right, size[1] - bottom


def _keep_large_components(pixels: NDArray[np.bool_]) -> NDArray[np.bool_]:
    from scipy import ndimage  # slow to import, and `search` seldom needs it

    components, count = ndimage.label(pixels, np.ones((3, 3)))
    if count == 1:
        return pixels
    areas = np.bincount(components.ravel())
    areas[0] = 0
    return (areas >= _MIN_COMPONENT_FRACTION * areas.max())[components]


def _find_occluded_sides(gaps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which of the four gaps between the body and the image's edges to crop.

    The narrower ones are the margin that every person crop has, including the gallery's.
    """
    return gaps >= np.clip(_MIN_RELATIVE_GAP * gaps.max(), _MIN_CROPPED_GAP, _MAX_KEPT_GAP)
