"""Mosaic augmentation: four rescaled images around a random centre."""

import torch
from torch import Tensor
from torch.nn import functional

from resight.networks.detection_loss import IGNORED_TARGET, compute_box_area, intersect_boxes

MOSAIC_TILES = ((0, 0), (1, 0), (0, 1), (1, 1))  # (is right, is bottom)
MAX_TARGETS = 64
_MAX_LOG_ASPECT_CHANGE = 0.12
_MIN_VISIBLE_FRACTION = 0.25
_MIN_BOX_WIDTH, _MIN_BOX_HEIGHT = 3, 11


def build_mosaics(
    pixels: Tensor, geometry: Tensor, targets: Tensor, probability: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Compose every four consecutive rows of `DetectionTrainingData` into one image.

    Args:
        pixels: (4 * batch, size, size, 3) uint8.
        geometry: (4 * batch, 4).
        targets: (4 * batch, boxes, 5).
        probability: Of a mosaic; otherwise the first image is used alone, and enlarged.

    Returns:
        (batch, 3, size, size) images in 0..1, (batch, MAX_TARGETS, 4) boxes, and their kinds.
    """
    batch_size, size, device = len(pixels) // len(MOSAIC_TILES), pixels.shape[1], pixels.device

    def sample_uniform(columns: int, low: Tensor | float, high: Tensor | float) -> Tensor:
        return low + (high - low) * torch.rand(batch_size, columns, device=device)

    is_single = sample_uniform(1, 0, 1) >= probability
    center = torch.where(is_single, size, sample_uniform(2, size / 4, 3 * size / 4).round())
    positions = torch.arange(size, device=device) + 0.5
    images = torch.zeros(batch_size, 3, size, size, device=device)
    tile_targets = []
    for index, sides in enumerate(MOSAIC_TILES):
        rows = slice(index, None, len(MOSAIC_TILES))
        edges = torch.stack([torch.zeros_like(center), center, torch.full_like(center, size)])
        low, high = (
            torch.stack([edges[side + is_far_edge, :, axis] for axis, side in enumerate(sides)], 1)
            for is_far_edge in (0, 1)
        )
        source_size, min_scale, max_scale = geometry[rows].split([2, 1, 1], dim=1)
        scale = sample_uniform(1, min_scale.log(), max_scale.log()).exp()
        scale = torch.where(is_single, scale.clamp(min=0.8) * sample_uniform(1, 1, 1.4), scale)
        scale = scale * sample_uniform(2, -_MAX_LOG_ASPECT_CHANGE, _MAX_LOG_ASPECT_CHANGE).exp()
        offset = low + (high - low - source_size * scale) * sample_uniform(2, 0, 1)
        is_flipped, width = sample_uniform(1, 0, 1) < 0.5, source_size[:, :1]

        x, y = ((positions - offset[:, axis, None]) / scale[:, axis, None] for axis in (0, 1))
        x = torch.where(is_flipped, width - x, x)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1) * (2 / size) - 1
        source = pixels[rows].permute(0, 3, 1, 2) / 255
        warped = functional.grid_sample(source, grid, align_corners=False)
        in_x, in_y = (
            (positions > low[:, n, None]) & (positions < high[:, n, None]) for n in (0, 1)
        )
        images = torch.where((in_y[:, :, None] & in_x[:, None])[:, None], warped, images)

        left, top, right, bottom, kinds = targets[rows].unbind(-1)
        left, right = (
            torch.where(is_flipped, width - right, left),
            torch.where(is_flipped, width - left, right),
        )
        boxes = torch.stack([left, top, right, bottom], -1)
        boxes = boxes * scale.repeat(1, 2)[:, None] + offset.repeat(1, 2)[:, None]
        tile_targets.append(_clip_targets(boxes, kinds, torch.cat([low, high], 1)))
    boxes, kinds = (torch.cat(parts, 1) for parts in zip(*tile_targets, strict=True))
    kinds, order = kinds.topk(MAX_TARGETS, dim=1)
    return images, boxes.gather(1, order[..., None].expand(-1, -1, 4)), kinds


def _clip_targets(boxes: Tensor, kinds: Tensor, tile_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    """Clip `boxes` to their tile. Those that are mostly outside, or too small, become ignored."""
    clipped = intersect_boxes(boxes, tile_xyxy[:, None])
    width, height = (clipped[..., 2:] - clipped[..., :2]).unbind(-1)
    area = compute_box_area(clipped)
    is_usable = area > _MIN_VISIBLE_FRACTION * compute_box_area(boxes)
    is_usable &= (width > _MIN_BOX_WIDTH) & (height > _MIN_BOX_HEIGHT)
    return clipped, torch.where(is_usable, kinds, kinds.clamp(max=IGNORED_TARGET)) * (area > 0)
