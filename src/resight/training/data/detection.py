"""The images and boxes of a detector run: merged, split and decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from resight.datasets.detection import AnnotatedImage, DetectionDataset
from resight.errors import ResightError
from resight.io.images import read_image, resize_to_fit
from resight.networks.detection_loss import IGNORED_TARGET, POSITIVE_TARGET, UNLABELLED_TARGET
from resight.training.data.image_store import decode_images, describe_training_data
from resight.training.recipe import DetectionRecipe
from resight.type_aliases import Uint8Array

MAX_BOXES_PER_IMAGE = 48


@dataclass(frozen=True)
class DetectionTrainingData:
    pixels: Uint8Array  # (n, size, size, 3): each image at the top left of a black canvas
    geometry: NDArray[np.float32]  # (n, 4): width, height, minimum scale, maximum scale
    targets: NDArray[np.float32]  # (n, MAX_BOXES_PER_IMAGE, 5): xyxy and the target kind
    probabilities: NDArray[np.float64]  # of sampling each training row; later rows are held out

    def describe(self) -> str:
        return describe_training_data(self.pixels, self.pixels[:0], self.targets.tobytes())


def load_detection_training_data(
    datasets: Sequence[DetectionDataset], recipe: DetectionRecipe, temporary_directory: Path
) -> DetectionTrainingData:
    """Decode the images. A dataset without validation images has `recipe.validation` held out."""
    training: list[AnnotatedImage] = []
    validation: list[AnnotatedImage] = []
    rng = np.random.default_rng(recipe.seed)
    for dataset in datasets:
        shuffled = [dataset.train[index] for index in rng.permutation(len(dataset.train))]
        held_out_count = 0 if dataset.validation else round(recipe.validation * len(shuffled))
        training += shuffled[held_out_count:]
        validation += dataset.validation or shuffled[:held_out_count]
    size = recipe.mosaic.size
    sizes: dict[str, tuple[int, int, float]] = {}

    def read_canvas(annotated: AnnotatedImage) -> Uint8Array:
        original = read_image(annotated.path)
        image = resize_to_fit(original, size, size)
        sizes[annotated.path] = *image.size, image.width / original.width
        return np.asarray(image.crop((0, 0, size, size)))

    pixels, readable = decode_images(
        training + validation, read_canvas, (size, size, 3), temporary_directory
    )
    weights = np.array([image.weight for image in training if image.path in sizes])
    if len(weights) < 2:
        raise ResightError(
            f"datasets hold {len(weights)} readable training images: expected at least 2"
        )
    return DetectionTrainingData(
        pixels,
        np.array([(*sizes[image.path][:2], *image.scale_range) for image in readable], np.float32),
        np.stack([_build_targets(image, *sizes[image.path]) for image in readable]),
        weights / weights.sum(),
    )


def _build_targets(
    image: AnnotatedImage, width: int, height: int, scale: float
) -> NDArray[np.float32]:
    rows = [
        (*np.multiply(box.box_xyxy, scale), IGNORED_TARGET if box.is_ignored else POSITIVE_TARGET)
        for box in sorted(image.boxes, key=lambda box: box.is_ignored)
    ]
    if not image.is_exhaustive or len(rows) > MAX_BOXES_PER_IMAGE:
        rows = [*rows[: MAX_BOXES_PER_IMAGE - 1], (0, 0, width, height, UNLABELLED_TARGET)]
    targets = np.zeros((MAX_BOXES_PER_IMAGE, 5), np.float32)
    targets[: len(rows)] = np.reshape(rows, (-1, 5))
    targets[:, :4] = targets[:, :4].clip(0, (width, height) * 2)
    return targets
