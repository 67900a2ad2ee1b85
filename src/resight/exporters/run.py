"""Exporting a finished training run in its own directory."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from resight.exporters.common import ExportParityError, TooFewImagesError
from resight.exporters.detector import export_detector
from resight.exporters.embedder import export_embedder
from resight.exporters.segmenter import export_segmenter
from resight.io.atomic import remove_path
from resight.model_card import CARD_FILENAME, DetectorCard, EmbedderCard, read_any_card

log = logging.getLogger(__name__)


def export_run(directory: Path, image_paths: Sequence[str]) -> None:
    """Export in int8 where that passes the parity check. An embedder keeps its float weights."""
    card = read_any_card(directory)
    if card.precision:
        return
    log.info("exporting")
    with tempfile.TemporaryDirectory(".partial", ".", directory) as temporary_path:
        output = Path(temporary_path, "model")
        if isinstance(card, EmbedderCard):
            export = partial(
                export_embedder,
                extra_sizes=[tuple(size) for size in card.recipe.get("extra_sizes", ())],
                keep_float_weights=True,
            )
            _export_with_fallback(partial(export, directory, card, output, image_paths), output)
        elif isinstance(card, DetectorCard):
            _export_with_fallback(
                partial(export_detector, directory, card, output, image_paths), output
            )
        else:
            export_segmenter(directory, card, output, image_paths)
        # After a kill from here on, the next call saves from the checkpoint again.
        (directory / CARD_FILENAME).unlink()
        for path in sorted(output.iterdir(), key=lambda path: path.name == CARD_FILENAME):
            remove_path(directory / path.name)
            path.replace(directory / path.name)


def _export_with_fallback(export: Callable[..., object], output_directory: Path) -> None:
    try:
        export(int8=True)
    except (ExportParityError, TooFewImagesError) as error:
        if isinstance(error, ExportParityError):
            log.warning("int8 would change this model's outputs, so it is exported in float")
        remove_path(output_directory)
        export(int8=False)
