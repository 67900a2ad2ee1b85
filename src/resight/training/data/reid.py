"""Loading the training and validation crops of a re-identification run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from resight.datasets.samples import Dataset, Sample
from resight.datasets.splits import find_singleton_identities, split_by_identity
from resight.errors import ResightError
from resight.io.images import read_crop
from resight.training.data.image_store import decode_images, describe_training_data
from resight.training.data.occluders import read_occluders
from resight.training.data.person_masks import fill_person_masks
from resight.training.recipe import ReidRecipe
from resight.type_aliases import Uint8Array

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReidTrainingData:
    pixels: Uint8Array  # (n, height, width, 3), or 4 with the person's mask
    path_to_row: dict[str, int]
    training: list[Sample]
    validation: list[Sample]
    occluders: Uint8Array

    def describe(self) -> str:
        """Return a content digest. It excludes the masks, whose rounding depends on the device."""
        labels = [sample.identity for sample in self.training]
        return describe_training_data(self.pixels[..., :3], self.occluders, labels)


def get_dataset_index(identity: str) -> int:
    """Return the index of the dataset that an identity of `ReidTrainingData` comes from."""
    return int(identity.partition("/")[0])


def load_reid_training_data(
    datasets: Sequence[Dataset], recipe: ReidRecipe, temporary_directory: Path, device: torch.device
) -> ReidTrainingData:
    """Split each dataset by identity and decode its crops, skipping unreadable files."""
    training: list[Sample] = []
    validation: list[Sample] = []
    for dataset_index, dataset in enumerate(datasets):
        if not dataset.train:
            raise ResightError(f"{dataset.name} has no training images: it is a test-only dataset")
        if singletons := find_singleton_identities(dataset.train):
            log.warning("%d identities have only one image: %s", len(singletons), singletons[:20])
        splits = split_by_identity(dataset.train, recipe.validation, recipe.seed)
        for merged, split in zip((training, validation), splits, strict=True):
            # The prefix keeps equal labels of different datasets distinct.
            merged += (
                replace(sample, identity=f"{dataset_index}/{sample.identity}") for sample in split
            )

    size = recipe.network.height, recipe.network.width
    paths = [sample.path for sample in training + validation]
    needs_masks = bool(recipe.augment.background or recipe.augment.crowd)
    mask_channel = np.zeros((*size, int(needs_masks)), np.uint8)
    pixels, readable_paths = decode_images(
        paths,
        lambda path: np.dstack([read_crop(path, *size), mask_channel]),
        (*size, 3 + mask_channel.shape[2]),
        temporary_directory,
    )
    if len(readable_paths) < len(paths):
        log.warning("skipped %d of %d images", len(paths) - len(readable_paths), len(paths))
    path_to_row = {path: row for row, path in enumerate(readable_paths)}
    training = [sample for sample in training if sample.path in path_to_row]
    validation = [sample for sample in validation if sample.path in path_to_row]
    if (identity_count := len({sample.identity for sample in training})) < 2:
        raise ResightError(
            f"training requires readable images of at least 2 identities, got {identity_count}: "
            + (
                f"lower validation={recipe.validation}"
                if validation
                else "use one directory per identity"
            )
        )
    occluders = read_occluders(recipe.augment.occluders, size[0], temporary_directory)
    if needs_masks:
        fill_person_masks(pixels, device)
    return ReidTrainingData(pixels, path_to_row, training, validation, occluders)
