"""`resight segment`."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from PIL import Image

from resight.inference.segmenter import Segmenter, load_segmenter
from resight.io.files import PathLike
from resight.io.images import ImageLike, read_image
from resight.reports.overlays import create_cutout
from resight.results import Segment
from resight.segmentation.writer import (
    CUTOUT_SUFFIX,
    MAIN_SUFFIX,
    OVERLAY_SUFFIX,
    SegmentedImage,
    segment_and_write,
)


def segment(
    source: ImageLike | Iterable[ImageLike],
    out: PathLike | None = None,
    *,
    crf: bool = True,
    overlay: bool = False,
    cutout: bool = False,
    model: PathLike | Segmenter | None = None,
    device: str | None = None,
) -> tuple[Segment, ...]:
    """Compute the mask of the visible person in each image.

    Args:
        source: An image, a directory, or a list of either.
        out: A directory that gets each mask as a PNG.
        crf: Refine the masks with the dense CRF.
        overlay: Also write the mask and box drawn over the image.
        cutout: Also write the person on a transparent background.
        model: A segmenter directory or a loaded `Segmenter`; by default the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        One `Segment` per readable image.

    Example:
        >>> resight.segment("occluded.jpg")[0].mask.shape
    """
    renderers: dict[str, Callable[[SegmentedImage], Image.Image]] = {
        MAIN_SUFFIX: lambda segmented: segmented.mask.resize_to_original()
    }
    if overlay:
        renderers[OVERLAY_SUFFIX] = SegmentedImage.draw_overlay
    if cutout:
        renderers[CUTOUT_SUFFIX] = lambda segmented: create_cutout(
            segmented.image, segmented.mask.resize_to_original()
        )
    return segment_and_write(
        source, out, renderers, _build_result, load_segmenter(model, device), crf
    )


def _build_result(segmented: SegmentedImage) -> Segment:
    file = segmented.target.get_output_path(MAIN_SUFFIX)
    mask = partial(_read_mask_file, file.absolute()) if file else segmented.mask.resize_to_original
    return Segment(segmented.target.path, segmented.box_xyxy, segmented.empty, file, mask)


def _read_mask_file(file: Path) -> Image.Image:
    return read_image(file).getchannel(0)
