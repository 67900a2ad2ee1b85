"""Decoded training images, stored in a memory-mapped file or in GPU memory."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from resight.ops.batching import map_parallel, skip_unreadable
from resight.progress import track_progress
from resight.type_aliases import Uint8Array

_MAX_GPU_MEMORY_FRACTION = 0.3


def decode_images[Item](
    items: Sequence[Item],
    read_item: Callable[[Item], Uint8Array],
    shape: tuple[int, ...],
    temporary_directory: Path,
) -> tuple[Uint8Array, list[Item]]:
    """Decode `items` in parallel. Unreadable ones are logged and skipped.

    Returns:
        The (n, *shape) pixels and their n items. The pixels are memory-mapped from an unlinked
        file in `temporary_directory`, so they can exceed RAM and are deleted at process exit.
    """
    readable_items = []
    images = map_parallel(skip_unreadable(read_item), items, min(8, os.process_cpu_count() or 1))
    with (
        tempfile.TemporaryFile(dir=temporary_directory) as file,
        track_progress("reading", len(items)) as advance,
    ):
        for item, image in zip(items, images, strict=True):
            if image is not None:
                file.write(image.tobytes())
                readable_items.append(item)
            advance(1)
        if not readable_items:
            return np.empty((0, *shape), np.uint8), []
        file.flush()
        return np.memmap(file, np.uint8, "r+", shape=(len(readable_items), *shape)), readable_items


def describe_training_data(pixels: Uint8Array, occluders: Uint8Array, labels: object) -> str:
    """Return the image count and a content digest, which does not depend on file paths."""
    digest = hashlib.sha256(ascii(labels).encode())
    for image in (*pixels, *occluders):
        digest.update(image.tobytes())
    return f"{len(pixels)} crops, digest {digest.hexdigest()[:16]}"


class PixelStore:
    """(n, height, width, channels) pixels, copied to a GPU if they fit there."""

    def __init__(self, pixels: Uint8Array, device: torch.device) -> None:
        self._device = device
        self._pixels = torch.from_numpy(pixels)
        free_bytes = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
        if pixels.nbytes < _MAX_GPU_MEMORY_FRACTION * free_bytes:
            self._pixels = self._pixels.to(device)

    def __len__(self) -> int:
        return len(self._pixels)

    def get_batch(self, rows: ArrayLike) -> Tensor:
        """Return (rows, channels, height, width) floats in 0..1, on the device."""
        return self.get_uint8_batch(rows).permute(0, 3, 1, 2).contiguous() / 255

    def get_uint8_batch(self, rows: ArrayLike) -> Tensor:
        """Return (rows, height, width, channels) uint8, on the device."""
        return self._pixels[copy_to_device(rows, self._pixels.device)].to(self._device)


def copy_to_device(values: ArrayLike, device: torch.device) -> Tensor:
    """Copy `values` to `device` with a non-blocking transfer."""
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=True)
