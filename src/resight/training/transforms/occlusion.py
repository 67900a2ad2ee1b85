"""Occluder placement. Each function returns a (batch, 4, height, width) RGBA layer in 0..1."""

from itertools import pairwise

import torch
from torch import Tensor

from resight.training.transforms.functional import (
    get_pixel_centers,
    sample_pixels,
    sample_sign,
    sample_uniform,
)

# Per side: x and y direction, probability, and minimum and maximum occluded fraction of that axis.
_OCCLUSION_SIDES = (
    (-1.0, 0.0, 0.22, 0.25, 0.6),  # left: walls, doors, people
    (0.0, 1.0, 0.44, 0.25, 0.68),  # below: furniture, cars, railings
    (0.0, -1.0, 0.12, 0.15, 0.5),  # above: umbrellas, branches, signs
    (1.0, 0.0, 0.22, 0.25, 0.6),  # right
)
_BODY_HALF_WIDTH = 0.55  # in units of half the crop's width


def paste_edge_occluder(occluders: Tensor, images: Tensor, occlusion_side: Tensor) -> Tensor:
    """Position each occluder at the image edge that `occlusion_side`, in 0..1, selects."""
    side_parameters, cumulative_probability = (
        [torch.full_like(occlusion_side, value) for value in _OCCLUSION_SIDES[0]],
        0.0,
    )
    for previous, row in pairwise(_OCCLUSION_SIDES):  # a lookup tensor would not compile
        cumulative_probability += previous[2]
        side_parameters = [
            old.masked_fill(occlusion_side > cumulative_probability, new)
            for old, new in zip(side_parameters, row, strict=True)
        ]
    side_x, side_y, _, min_fraction, max_fraction = side_parameters
    depth = 2 * sample_uniform(images, min_fraction, max_fraction)
    is_vertical = side_y != 0
    half_width = torch.where(
        is_vertical, sample_uniform(images, 1.0, 2.0), sample_uniform(images, 0.8, 1.4)
    )
    half_height = torch.where(
        is_vertical, sample_uniform(images, 0.7, 1.1), sample_uniform(images, 0.9, 1.4)
    )
    offset = sample_uniform(images, -0.3, 0.3)
    center_x = torch.where(is_vertical, offset, side_x * (1 - depth + half_width))
    center_y = torch.where(is_vertical, side_y * (1 - depth + half_height), offset + 0.15)
    x, y = get_pixel_centers(images)
    x, y = x - center_x, y - center_y
    tilt = sample_uniform(images, -1, 1) ** 3 * 0.5  # cubed, so that most tilts are small
    x, y = (x + tilt * y) / half_width * sample_sign(images), (y - tilt * x) / half_height
    return _warp_occluders(occluders, x, y)


def paste_full_frame_occluder(occluders: Tensor, images: Tensor) -> Tensor:
    """Fill the frame with a vertical strip of each occluder."""
    x, y = get_pixel_centers(images)
    kept_width = sample_uniform(images, 0.4, 0.8)
    return _warp_occluders(
        occluders,
        kept_width * x + sample_uniform(images, kept_width - 1, 1 - kept_width),
        y[None, None],
    )


def paste_center_occluder(occluders: Tensor, images: Tensor) -> Tensor:
    """Position each occluder over the center of the body, like a carried box or a sign."""
    x, y = get_pixel_centers(images)
    half_width, half_height = (
        sample_uniform(images, 0.6, 1.2),
        sample_uniform(images, 0.25, 0.5),
    )
    center_x, center_y = sample_uniform(images, -0.4, 0.4), sample_uniform(images, -0.4, 0.6)
    return _warp_occluders(occluders, (x - center_x) / half_width, (y - center_y) / half_height)


def paste_foreground_person(negatives: Tensor) -> Tensor:
    """Enlarge each of `negatives`, and shift it until its edge is near the frame's center."""
    if negatives.shape[1] == 3:  # no mask channel: use an approximate silhouette
        x, y = get_pixel_centers(negatives)
        half_widths = 0.22 + 0.38 * torch.sigmoid(25 * (y + 0.65))  # head, then shoulders
        silhouette = torch.sigmoid(50 * (half_widths - x.abs())).expand_as(negatives[:, :1])
        negatives = torch.cat([negatives, silhouette], dim=1)
    scale = sample_uniform(negatives, 1, 1.5)
    return _warp_person(
        negatives, scale, _BODY_HALF_WIDTH * scale + sample_uniform(negatives, -0.25, 0.25)
    )


def paste_background_person(negatives: Tensor) -> Tensor:
    """Shrink each of `negatives`, and shift it to one side."""
    return _warp_person(
        negatives, sample_uniform(negatives, 0.7, 1), sample_uniform(negatives, 0.5, 1)
    )


def _warp_person(negatives: Tensor, scale: Tensor, offset_x: Tensor) -> Tensor:
    """Scale and shift `negatives`. As in perspective, a larger `scale` moves them down."""
    x, y = get_pixel_centers(negatives)
    offset_y = (scale - 1) * sample_uniform(negatives, 0.2, 1.2) + sample_uniform(
        negatives, -0.1, 0.25
    )
    x = (x - offset_x * sample_sign(negatives)) * sample_sign(negatives)
    return sample_pixels(negatives, x / scale, (y - offset_y) / scale)


def _warp_occluders(occluders: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Sample `occluders` at `x`, `y`. Opaque patches are tiled, because upscaling blurs them."""
    colors, alpha = occluders.tensor_split([3], dim=1)
    tile_count = torch.where(
        alpha.amin((2, 3), keepdim=True) > 0.99, sample_uniform(alpha, 1, 3), 1.0
    )
    colors = sample_pixels(colors, tile_count * x, tile_count * y, padding="reflection")
    return torch.cat([colors, sample_pixels(alpha, x, y)], dim=1)
