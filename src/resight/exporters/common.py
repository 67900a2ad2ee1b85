"""What the exporters of all kinds of model share."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from resight.errors import ResightError
from resight.io.images import ImageLike
from resight.model_card import (
    GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    AnyCard,
    Precision,
    compute_file_sha256,
    get_model_file,
    write_card,
)
from resight.ops.skipping import SkipLog, format_skip_reasons
from resight.type_aliases import Float32Array, Uint8Array

log = logging.getLogger(__name__)

MIN_CALIBRATION_IMAGE_COUNT = 16


class TooFewImagesError(ResightError):
    """There are too few images to calibrate int8."""


class ExportParityError(ResightError):
    """The export's outputs differ from its source's."""


def sample_images(
    images: Sequence[ImageLike], read: Callable[[ImageLike], Uint8Array], count: int
) -> Uint8Array:
    """Return a seeded sample, since a directory's first files are often of one identity."""
    skips = SkipLog()
    read_or_skip = skips.skip_unreadable(read, str)
    indices = np.random.default_rng(0).permutation(len(images))[:count]
    sample = [pixels for index in indices if (pixels := read_or_skip(images[index])) is not None]
    for line in format_skip_reasons(skips.reasons):
        log.warning("skipped %s", line)
    if not sample:
        raise ResightError(
            "none of the images can be read: set `calibrate` to a directory of real images"
        )
    return np.stack(sample)


def validate_calibration_count(image_count: int) -> None:
    if image_count < MIN_CALIBRATION_IMAGE_COUNT:
        raise TooFewImagesError(
            f"int8 needs {MIN_CALIBRATION_IMAGE_COUNT} or more real images and has {image_count}: "
            "set `calibrate` to a larger directory"
        )


def compute_row_cosines(first: Float32Array, second: Float32Array) -> Float32Array:
    """Return the cosine of each pair of flattened rows."""
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(1) / norms


def write_exported_card(directory: Path, card: AnyCard, precision: Precision) -> None:
    """Write `card` with the checksums of the files that were exported into `directory`."""
    sha256 = {
        name: compute_file_sha256(get_model_file(directory, name))
        for name in (WEIGHTS_FILENAME, GRAPH_FILENAME)
    }
    write_card(directory, replace(card, precision=precision, sha256=sha256))
