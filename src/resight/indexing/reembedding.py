"""Re-embedding a gallery with another model."""

import logging
from collections.abc import Iterator

from PIL import Image

from resight.gallery.entries import StoredEntry
from resight.gallery.gallery import Gallery
from resight.gallery.source_files import read_original_crop, read_thumbnail_crop
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike
from resight.progress import track_progress
from resight.type_aliases import Float32Array

log = logging.getLogger(__name__)


def reembed_gallery(gallery: Gallery, model: PathLike | Model | None, device: str | None) -> None:
    """Re-embed all entries atomically, from the thumbnail where the image is missing or changed."""
    model = load_model(gallery.model if model is None else model, device)
    thumbnail_count = 0

    def iter_crops(entries: list[StoredEntry]) -> Iterator[Image.Image]:
        nonlocal thumbnail_count
        for stored in entries:
            original = read_original_crop(stored)
            thumbnail_count += original is None
            yield original or read_thumbnail_crop(stored.entry)

    with track_progress("embedding again", len(gallery)) as advance:

        def embed(entries: list[StoredEntry]) -> Float32Array:
            embeddings = model.embed(iter_crops(entries))
            advance(len(entries))
            return embeddings

        gallery.store.reembed(model.directory, model.card, embed)
    gallery.model = model
    if thumbnail_count:
        log.warning("%d entries were embedded from their thumbnails", thumbnail_count)
