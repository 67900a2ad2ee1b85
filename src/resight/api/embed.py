"""`resight embed`."""

from typing import Any

import numpy as np

from resight.gallery.gallery import Gallery
from resight.indexing.inputs import Scanning, Sources
from resight.inference.embedder import Model
from resight.io.files import PathLike
from resight.io.outputs import validate_output_file, write_output
from resight.results import Embeddings
from resight.retrieval.corpus import open_corpus


def embed(
    source: Sources | Gallery,
    *,
    out: PathLike | None = None,
    detect: bool | None = None,
    scanning: Scanning | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> Embeddings:
    """Compute the embeddings that `search` would rank.

    Args:
        source: A gallery; or the path of an image, a video or a directory, a PIL image, a uint8 RGB
            array, a hit or an `Upload`, or a list of them.
        out: An .npz file to write the arrays to.
        detect: Take every image as a scene (True) or as a crop (False). By default this is decided
            per image.
        scanning: The options for videos and scenes.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The entries, and their (entries, dimensions) float32 embeddings of unit length.

    Example:
        >>> resight.embed("crops/").embeddings.shape
    """
    scanning = scanning or Scanning()
    if out is not None:
        validate_output_file(out, [source, scanning.boxes])
    with (
        open_corpus(source, detect, scanning, model, device) as corpus,
        corpus.open_snapshot() as snapshot,
    ):
        ids = snapshot.index.get_ids()
        entries = tuple(snapshot.index.get_entries(ids))
        scanned = tuple(snapshot.index.get_scan_summaries({entry.path for entry in entries}))
        embeddings = snapshot.index.get_embeddings(ids)
    result = Embeddings(entries, embeddings, scanned, snapshot.skipped, snapshot.skip_reasons)
    if out is not None:
        with write_output(out) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **_build_arrays(result))
    return result


def _build_arrays(result: Embeddings) -> dict[str, Any]:
    """Include boxes and times only if some entry has them; the others then hold -1 and NaN."""
    entries = result.entries
    arrays = {
        "paths": np.array(result.paths, str),
        "embeddings": result.embeddings,
        "visibility": np.array([entry.visibility for entry in entries], np.float32),
    }
    if any(entry.box_xyxy for entry in entries):
        arrays["box_xyxy"] = np.array([entry.box_xyxy or (-1,) * 4 for entry in entries])
    if result.scanned:
        arrays["start_s"] = np.array([entry.start_s for entry in entries], float)
        arrays["end_s"] = np.array([entry.end_s for entry in entries], float)
    return arrays
