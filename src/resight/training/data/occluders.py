"""Loading and sampling the images that augmentation pastes as occluders and backgrounds."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from resight.errors import ResightError
from resight.io.files import find_images
from resight.io.images import read_image
from resight.training.data.image_store import PixelStore, decode_images
from resight.training.transforms.functional import sample_bernoulli
from resight.type_aliases import Uint8Array

_SIDE_TO_HEIGHT_RATIO = 0.7  # occluder side / crop height; gives similar sharpness after pasting
_DIRECTORY_PROBABILITY = 0.85


def read_occluders(directory: str, height: int, temporary_directory: Path) -> Uint8Array:
    """Return (n, side, side, 4) RGBA occluders for crops of `height`; n=0 if `directory=""`.

    An image with transparency is a cutout; any other is an opaque patch.
    """
    side = round(_SIDE_TO_HEIGHT_RATIO * height)

    def read_rgba(path: str) -> Uint8Array:
        return np.asarray(read_image(path, keep_alpha=True).convert("RGBA").resize((side, side)))

    paths = find_images(Path(directory).expanduser()) if directory else []
    pixels, _ = decode_images(paths, read_rgba, (side, side, 4), temporary_directory)
    if directory and not len(pixels):
        raise ResightError(f"augment.occluders={directory!r} contains no readable image")
    return pixels


def sample_occluders(store: PixelStore, sample_count: int, rng: np.random.Generator) -> Tensor:
    """Return (sample_count, 4, side, side) in 0..1, or an empty batch if `store` is empty."""
    return store.get_batch(rng.integers(len(store) or 1, size=sample_count if len(store) else 0))


def mix_occluders(negatives: Tensor, directory_occluders: Tensor) -> Tensor:
    """Return (batch, 4, height, side) occluders in 0..1, one per row of `negatives`.

    Args:
        negatives: (batch, 3 or 4, height, width) crops of other identities, in 0..1. Some of their
            background patches are always used, because they have the cameras' blur and noise.
        directory_occluders: The output of `sample_occluders`; may be empty.
    """
    occluders = _crop_background(negatives)
    if not len(directory_occluders):
        return occluders
    directory_occluders = functional.interpolate(
        directory_occluders, occluders.shape[2:], mode="bilinear"
    )
    return torch.where(
        sample_bernoulli(negatives, _DIRECTORY_PROBABILITY), directory_occluders, occluders
    )


def sample_negative_indices(
    labels: NDArray[np.int64], rng: np.random.Generator, dataset_indices: ArrayLike = 0
) -> NDArray[np.intp]:
    """Return, per row, a random row with another label, from the same dataset if possible."""
    priorities = rng.random((len(labels), len(labels))) + 2 * (labels[:, None] != labels)
    priorities += np.reshape(dataset_indices, (-1, 1)) == dataset_indices
    return np.asarray(priorities.argmax(1))


def _crop_background(images: Tensor) -> Tensor:
    """Return an opaque background patch from the top left corner of each crop."""
    height, width = images.shape[2:]
    corner = images[:, :3, : height // 4, : width // 3]
    size = height, round(_SIDE_TO_HEIGHT_RATIO * height)
    patch = functional.interpolate(corner, size, mode="bilinear")
    return torch.cat([patch, torch.ones_like(patch[:, :1])], dim=1)
