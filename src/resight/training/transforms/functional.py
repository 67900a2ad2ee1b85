"""Augmentation primitives: per-image random values, and resampling at new coordinates.

Images are (batch, channels, height, width). Coordinates are `grid_sample`'s: -1 to 1 across the
image. All randomness comes from torch's generator, which the loop seeds at each step.
"""

import torch
from torch import Tensor
from torch.nn import functional


def sample_uniform(
    images: Tensor, low: float | Tensor, high: float | Tensor, channels: int = 1
) -> Tensor:
    """Return (batch, channels, 1, 1) values, uniform between `low` and `high`."""
    return low + (high - low) * torch.rand(len(images), channels, 1, 1, device=images.device)


def sample_bernoulli(images: Tensor, probability: float) -> Tensor:
    return sample_uniform(images, 0, 1) < probability


def sample_sign(images: Tensor) -> Tensor:
    return torch.where(sample_bernoulli(images, 0.5), -1.0, 1.0)


def get_pixel_centers(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixel centers' coordinates: x as (width,) and y as (height, 1)."""
    height, width = images.shape[2:]
    x, y = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (width, height))
    return x, y[:, None]


def sample_pixels(images: Tensor, x: Tensor, y: Tensor, padding: str = "zeros") -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
    return functional.grid_sample(images, grid, padding_mode=padding, align_corners=False)
