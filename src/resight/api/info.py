"""`resight info`."""

from pathlib import Path
from typing import Any

import msgspec

from resight.datasets.layouts import read_dataset
from resight.datasets.masks import is_mask_dataset, read_mask_dataset
from resight.evaluation.dataset_audit import audit_dataset, audit_mask_dataset
from resight.gallery.backends.factory import is_gallery
from resight.gallery.gallery import Gallery, open_gallery
from resight.gallery.schema import FORMAT_VERSION
from resight.io.files import PathLike
from resight.model_card import CARD_FILENAME, GRAPH_FILENAME, WEIGHTS_FILENAME, read_any_card
from resight.model_registry import resolve_model_directory


def info(target: PathLike | Gallery = "bundled", *, layout: str | None = None) -> dict[str, Any]:
    """Describe a model or a gallery, or audit a dataset.

    Args:
        target: A path, a bundled name, a postgresql:// URL or an open `Gallery`.
        layout: For a dataset: where its paths hold the labels. By default it is inferred.

    Returns:
        JSON-compatible data. Its `kind` is `model`, `gallery`, `dataset` or `masks`.

    Example:
        >>> resight.info("bundled")["dimensions"]
    """
    if isinstance(target, Gallery) or is_gallery(target):
        with open_gallery(target) as gallery:
            return _describe_gallery(gallery)
    directory = resolve_model_directory(target)
    if any(
        (directory / name).exists() for name in (CARD_FILENAME, GRAPH_FILENAME, WEIGHTS_FILENAME)
    ):
        return {
            "kind": "model",
            "path": str(directory),
            **msgspec.to_builtins(read_any_card(directory)),
        }
    if not layout and is_mask_dataset(target):
        return {
            "kind": "masks",
            "path": str(directory),
            **audit_mask_dataset(read_mask_dataset(target)),
        }
    return {
        "kind": "dataset",
        "path": str(Path(target)),
        **audit_dataset(read_dataset(target, layout=layout)),
    }


def _describe_gallery(gallery: Gallery) -> dict[str, Any]:
    metadata, card = gallery.store.read_metadata(), gallery.model.card
    return {
        "kind": "gallery",
        "path": gallery.store.name,
        "format_version": FORMAT_VERSION,
        **gallery.store.get_summary(),
        "fingerprint": metadata.fingerprint,
        "trained_on": [f"{source.name}: {source.license}" for source in card.trained_on],
        "calibration": msgspec.to_builtins(metadata.calibration or card.calibration),
    }
