"""Distributed data-parallel training under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import distributed

from resight.errors import ResightError


def get_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def init_distributed(device: str) -> Iterator[torch.device]:
    """Initialize the process group if `WORLD_SIZE` exceeds 1, and yield this rank's device."""
    is_single_process = int(os.environ.get("WORLD_SIZE", 1)) == 1
    rank_device = torch.device(device)
    if rank_device.type == "cuda":
        rank_device = torch.device(
            "cuda", (rank_device.index or 0) if is_single_process else int(os.environ["LOCAL_RANK"])
        )
        torch.cuda.set_device(rank_device)
    if is_single_process:
        yield rank_device
        return
    distributed.init_process_group("nccl" if rank_device.type == "cuda" else "gloo")
    try:
        yield rank_device
    finally:
        distributed.destroy_process_group()


def synchronize_ranks() -> None:
    if distributed.is_initialized():
        distributed.barrier()


def validate_batch_size(batch_size: int, recipe_key: str) -> None:
    """Check that `batch_size` divides evenly into at least 2 samples per rank.

    Batch norm and the triplet loss require 2. `recipe_key` names the setting in the error.
    """
    world_size = get_world_size()
    if batch_size % world_size or batch_size < 2 * world_size:
        raise ResightError(
            f"{recipe_key}={batch_size} must be a multiple of world_size={world_size} "
            f"and at least {2 * world_size}"
        )


def get_rank_shard(indices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return this rank's contiguous slice of `indices`, which must be equal on all ranks."""
    return indices.reshape(get_world_size(), -1)[get_rank()]
