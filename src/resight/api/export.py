"""`resight export`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from resight.datasets.synthetic import draw_synthetic_person
from resight.errors import ResightError
from resight.io.atomic import write_atomically
from resight.io.files import PathLike, find_images
from resight.io.images import ImageLike
from resight.io.outputs import validate_empty_directory
from resight.model_card import (
    WEIGHTS_FILENAME,
    AnyCard,
    DetectorCard,
    EmbedderCard,
    ImageSize,
    SegmenterCard,
    get_model_file,
    read_any_card,
)
from resight.model_registry import resolve_model_directory
from resight.ops.skipping import SkipLog
from resight.results import Exported
from resight.training.dependencies import require_train_extra

log = logging.getLogger(__name__)


def export(
    model: PathLike,
    out: PathLike,
    *,
    int8: bool = False,
    calibrate: PathLike | None = None,
    extra_sizes: Sequence[tuple[int, int]] = (),
    layout: str = "nhwc",
    convention: str | None = None,
) -> Exported:
    """Export a model to ONNX, and fail if its outputs differ from the source's.

    Args:
        model: A model directory or a bundled name.
        out: A new directory.
        int8: Quantize to static int8. It needs `calibrate`.
        calibrate: A directory of real crops, or of scenes for a detector, for the int8 ranges and
            for the comparison.
        extra_sizes: For an embedder, further (height, width) input sizes. Each becomes a model
            in a subdirectory such as `84x42`, which shares the weights.
        layout: `nhwc` writes a model directory. `nchw` writes an embedder for other libraries:
            only a self-contained `model.onnx`, with float input and its preprocessing as metadata.
        convention: With `nchw`, whose preprocessing the input has: `boxmot`, the default, or
            `ultralytics`.

    Returns:
        The directory, its precision, and the cosines with the source's outputs.

    Example:
        >>> resight.export("run/", "exported/", int8=True, calibrate="crops/")
    """
    if int8 and calibrate is None:
        raise ResightError("`int8` is calibrated on real crops: set `calibrate` to a directory")
    source = resolve_model_directory(model)
    card = read_any_card(source)
    _validate_layout(layout, convention, card, extra_sizes)
    get_model_file(source, WEIGHTS_FILENAME)  # refuses a wrapped model
    if extra_sizes and not isinstance(card, EmbedderCard):
        raise ResightError(f"`extra_sizes` applies to embedders, and {source} is not one")
    try:
        sizes = msgspec.convert(list(extra_sizes), list[ImageSize])
    except msgspec.ValidationError as error:
        raise ResightError(
            f"extra_sizes={extra_sizes!r} is invalid: expected a height and a width of 16 to 1024"
        ) from error
    validate_empty_directory(out)
    images: Sequence[ImageLike]
    if calibrate is None:
        log.info("comparing on synthetic images; set `calibrate` to compare on real crops")
        images = [draw_synthetic_person(person, view=0) for person in range(16)]
    else:
        images = find_images(calibrate, skips := SkipLog())
        skips.report(len(images))
    require_train_extra("exporting")
    from resight.exporters.detector import export_detector
    from resight.exporters.embedder import export_embedder
    from resight.exporters.nchw import export_nchw
    from resight.exporters.segmenter import export_segmenter

    with write_atomically(out) as temporary_path:
        if isinstance(card, SegmenterCard):
            exported = export_segmenter(source, card, temporary_path, images, int8=int8)
        elif isinstance(card, DetectorCard):
            exported = export_detector(source, card, temporary_path, images, int8=int8)
        elif layout == "nchw":
            exported = export_nchw(
                source, card, temporary_path, images, int8=int8, convention=convention or "boxmot"
            )
        else:
            exported = export_embedder(
                source, card, temporary_path, images, int8=int8, extra_sizes=sizes
            )
    return replace(exported, folder=Path(out))


def _validate_layout(
    layout: str, convention: str | None, card: AnyCard, extra_sizes: Sequence[tuple[int, int]]
) -> None:
    if layout not in ("nhwc", "nchw"):
        raise ResightError(f"layout={layout!r} is unknown: expected nhwc or nchw")
    if convention not in (None, "boxmot", "ultralytics"):
        raise ResightError(f"convention={convention!r} is unknown: expected boxmot or ultralytics")
    if convention and layout != "nchw":
        raise ResightError("`convention` is used only with `layout=nchw`: add that")
    if layout == "nchw" and not isinstance(card, EmbedderCard):
        raise ResightError("`layout=nchw` applies to embedders, and this model is not one")
    if layout == "nchw" and extra_sizes:
        raise ResightError("`layout=nchw` writes one size: omit `extra_sizes`, and export each")
