"""Loading the training and validation images and masks of a DMF run."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from resight.datasets.masks import ImageMaskPair, MaskDataset, read_image_mask_pair
from resight.errors import ResightError
from resight.io.images import resize_image
from resight.training.data.image_store import decode_images, describe_training_data
from resight.training.data.occluders import read_occluders
from resight.training.recipe import SegmentationRecipe
from resight.type_aliases import Uint8Array

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SegmentationTrainingData:
    pixels: Uint8Array  # (n, height, width, 4): RGB and the mask
    training_count: int  # the leading rows are for training; the rest are for validation
    occluders: Uint8Array

    def describe(self) -> str:
        return describe_training_data(self.pixels, self.occluders, self.training_count)


def load_segmentation_training_data(
    datasets: Sequence[MaskDataset], recipe: SegmentationRecipe, temporary_directory: Path
) -> SegmentationTrainingData:
    training: list[ImageMaskPair] = []
    validation: list[ImageMaskPair] = []
    for dataset in datasets:
        if not dataset.train:
            raise ResightError(f"{dataset.name} has no training images: it is a test-only dataset")
        for merged, split in zip((training, validation), split_pairs(dataset, recipe), strict=True):
            merged += split
    height, width = recipe.network.height, recipe.network.width

    def read_pixels(pair: ImageMaskPair) -> Uint8Array:
        image, mask = read_image_mask_pair(pair)
        layers = image, Image.fromarray(mask)
        return np.dstack([resize_image(layer, height, width) for layer in layers])

    pairs = training + validation
    pixels, readable_pairs = decode_images(
        pairs, read_pixels, (height, width, 4), temporary_directory
    )
    if len(readable_pairs) < len(pairs):
        log.warning("skipped %d of %d images", len(pairs) - len(readable_pairs), len(pairs))
    if (training_count := len(set(training) & set(readable_pairs))) < 2:
        raise ResightError(
            f"training requires at least 2 readable image-mask pairs, got {training_count}"
        )
    return SegmentationTrainingData(
        pixels,
        training_count,
        read_occluders(recipe.augment.occluders, height, temporary_directory),
    )


def split_pairs(
    dataset: MaskDataset, recipe: SegmentationRecipe
) -> tuple[list[ImageMaskPair], list[ImageMaskPair]]:
    """Return (training, validation) pairs, split by a seeded hash of the file stems.

    If `dataset` has a validation split, that split is used and no pair is held out.
    """

    def compute_sort_key(pair: ImageMaskPair) -> bytes:
        return hashlib.sha256(f"{recipe.seed}:{Path(pair.path).stem!a}".encode()).digest()

    pairs = sorted(dataset.train, key=compute_sort_key)
    training_count = min(recipe.pictures or len(pairs), len(pairs))
    validation_count = 0 if dataset.validation else round(recipe.validation * training_count)
    return pairs[validation_count : validation_count + training_count], pairs[
        :validation_count
    ] or list(dataset.validation)
