"""The pipeline that `segment` and `crop` share: a mask per image, and its output files."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image

from resight.errors import ResightError
from resight.inference.segmenter import Segmenter
from resight.io.files import PathLike
from resight.io.images import ImageLike, read_image
from resight.io.png import encode_png, write_png
from resight.ops.skipping import SkipLog
from resight.progress import track_progress
from resight.reports.overlays import draw_overlay
from resight.results import VisibleRegion
from resight.segmentation.output_paths import OutputTarget, plan_output_targets
from resight.segmentation.prediction import MaskPrediction, PredictedMask
from resight.segmentation.predictor import predict_masks
from resight.type_aliases import Box

log = logging.getLogger(__name__)

MAIN_SUFFIX, OVERLAY_SUFFIX, CUTOUT_SUFFIX = ".png", ".overlay.png", ".cutout.png"


@dataclass(frozen=True)
class SegmentedImage:
    """One image with its mask, held while its outputs are written."""

    target: OutputTarget
    prediction: MaskPrediction
    mask: PredictedMask
    box_xyxy: Box
    empty: bool

    @cached_property
    def image(self) -> Image.Image:
        """The full-size image, read again only if the working image was reduced."""
        working = self.prediction.working_image
        return working if working.size == self.prediction.size else read_image(self.target.image)

    def draw_overlay(self) -> Image.Image:
        return draw_overlay(self.image, self.mask.resize_to_original(), self.box_xyxy)


def segment_and_write[Region: VisibleRegion](
    source: ImageLike | Iterable[ImageLike],
    out: PathLike | None,
    renderers: Mapping[str, Callable[[SegmentedImage], Image.Image]],
    build_result: Callable[[SegmentedImage], Region],
    segmenter: Segmenter,
    crf: bool,
) -> tuple[Region, ...]:
    """Write each image's `renderers`, keyed by suffix, under `out`, and build its result."""
    if out is None and renderers.keys() != {MAIN_SUFFIX}:
        raise ResightError("an overlay or a cut-out is a file: set `out` to a directory for it")
    skips = SkipLog()
    targets = plan_output_targets(source, out, list(renderers), skips)

    def postprocess(target: OutputTarget, prediction: MaskPrediction) -> Region:
        mask = prediction.compute_mask(crf)
        segmented = SegmentedImage(target, prediction, mask, *mask.compute_box())
        for suffix, render in renderers.items():
            if file := target.get_output_path(suffix):
                _write_image(render(segmented), file)
        return build_result(segmented)

    regions = []
    with track_progress("segmenting", len(targets)) as advance:
        for region in predict_masks(
            targets,
            skips.skip_unreadable(_read_target, lambda target: target.path or ""),
            postprocess,
            segmenter,
        ):
            regions.append(region)
            advance(1)
    skips.report(len(regions))
    if empty := [region.path or "an image" for region in regions if region.empty]:
        more = f" (and {len(empty) - 1} more)" if len(empty) > 1 else ""
        log.warning("nobody was found in %s%s: the box is the whole image", empty[0], more)
    return tuple(regions)


def _write_image(image: Image.Image, file: Path) -> None:
    """Create a new file directly, which takes a tenth of the time of an atomic write.

    If that is interrupted, the file is empty or has resight's tag, so that a rerun replaces it.
    """
    try:
        with file.open("xb") as new_file:
            new_file.write(encode_png(image))
    except OSError:  # it exists, its directory does not, or `write_png` names the cause
        write_png(image, file)


def _read_target(target: OutputTarget) -> tuple[OutputTarget, Image.Image]:
    return target, read_image(target.image, reduced=True)
