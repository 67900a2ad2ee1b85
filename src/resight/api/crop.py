"""`resight crop`."""

import os
from collections.abc import Callable, Iterable
from functools import partial

from PIL import Image

from resight.inference.segmenter import Segmenter, load_segmenter
from resight.io.files import PathLike
from resight.io.images import ImageLike, crop_image, read_image
from resight.reports.overlays import create_cutout
from resight.results import Crop
from resight.segmentation.writer import (
    CUTOUT_SUFFIX,
    MAIN_SUFFIX,
    OVERLAY_SUFFIX,
    SegmentedImage,
    segment_and_write,
)
from resight.type_aliases import Box


def crop(
    source: ImageLike | Iterable[ImageLike],
    out: PathLike | None = None,
    *,
    crf: bool = False,
    overlay: bool = False,
    cutout: bool = False,
    model: PathLike | Segmenter | None = None,
    device: str | None = None,
) -> tuple[Crop, ...]:
    """Crop images to the visible body.

    Args:
        source: An image, a directory, or a list of either.
        out: A directory that gets each crop as a PNG.
        crf: Refine the masks with the dense CRF. It does not improve the boxes.
        overlay: Also write the mask and box drawn over the image.
        cutout: Also write the person on a transparent background.
        model: A segmenter directory or a loaded `Segmenter`; by default the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        One `Crop` per readable image.

    Example:
        >>> resight.crop("occluded.jpg")[0].box_xyxy
    """
    renderers: dict[str, Callable[[SegmentedImage], Image.Image]] = {MAIN_SUFFIX: _crop_body}
    if overlay:
        renderers[OVERLAY_SUFFIX] = SegmentedImage.draw_overlay
    if cutout:
        renderers[CUTOUT_SUFFIX] = lambda segmented: create_cutout(
            _crop_body(segmented), segmented.mask.resize_to_original().crop(segmented.box_xyxy)
        )
    return segment_and_write(
        source, out, renderers, _build_result, load_segmenter(model, device), crf
    )


def _crop_body(segmented: SegmentedImage) -> Image.Image:
    return segmented.image.crop(segmented.box_xyxy)


def _build_result(segmented: SegmentedImage) -> Crop:
    target = segmented.target
    image = partial(
        _read_crop,
        os.path.abspath(target.path) if target.path else target.image,
        segmented.box_xyxy,
    )
    return Crop(
        target.path, segmented.box_xyxy, segmented.empty, target.get_output_path(MAIN_SUFFIX), image
    )


def _read_crop(image: ImageLike, box_xyxy: Box) -> Image.Image:
    return crop_image(read_image(image), box_xyxy)
