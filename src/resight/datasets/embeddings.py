"""Reading labelled embeddings from an .npz file."""

import os
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from resight.datasets.directories import JUNK_IDENTITIES
from resight.datasets.layouts import read_protocols
from resight.datasets.samples import Dataset
from resight.errors import ResightError


@dataclass(frozen=True)
class EmbeddingSet:
    embeddings: NDArray[np.float32]  # (n, dimensions), of any length
    identities: list[str]
    cameras: list[str | None]
    content_keys: list[str] | None = None  # equal for copies of one image; None if unknown


@dataclass(frozen=True)
class EmbeddedFiles:
    """Embeddings with absolute paths in place of labels, as `embed` writes them."""

    paths: list[str]
    embeddings: NDArray[np.float32]


def read_embeddings(file: Path) -> tuple[EmbeddingSet, EmbeddingSet] | EmbeddedFiles:
    """Return (query, gallery) without their junk, or the output of `embed`."""
    if not zipfile.is_zipfile(file):
        raise ResightError(f"{file} is missing or not an .npz file: write it with numpy.savez")
    with np.load(file) as arrays:
        try:
            if "query" not in arrays and "paths" in arrays and "embeddings" in arrays:
                return _read_embedded_files(file, arrays)
            query, gallery = (_read_split(file, arrays, split) for split in ("query", "gallery"))
        except (ValueError, zipfile.BadZipFile) as error:
            raise ResightError(
                f"cannot read {file} ({error}): store arrays of numbers or str, not objects"
            ) from error
    if query.embeddings.shape[1] != gallery.embeddings.shape[1]:
        raise ResightError(
            f"{file}: query has {query.embeddings.shape[1]} dimensions and gallery has "
            f"{gallery.embeddings.shape[1]}; embed both with one model"
        )
    return query, gallery


def label_embedded_files(files: EmbeddedFiles, layout: str | None) -> list[Dataset]:
    """Read the dataset that `files` come from; if it is not on this machine, label their paths."""
    root = os.path.commonpath([os.path.dirname(path) for path in files.paths])
    is_present = all(map(os.path.isfile, files.paths))
    return read_protocols(root, layout, () if is_present else files.paths)


def _read_embedded_files(file: Path, arrays: np.lib.npyio.NpzFile) -> EmbeddedFiles:
    embeddings = _read_matrix(file, arrays, "embeddings")
    paths = [os.path.abspath(path) for path in arrays["paths"].astype(str).ravel().tolist()]
    if not paths or len(paths) != len(embeddings):
        raise ResightError(f"{file} has {len(paths)} paths for {len(embeddings)} embeddings")
    ((path, count),) = Counter(paths).most_common(1)
    if count > 1:
        raise ResightError(
            f"{file} has {count} embeddings of {path}, which its path cannot label: embed crops"
        )
    return EmbeddedFiles(paths, embeddings)


def _read_matrix(file: Path, arrays: np.lib.npyio.NpzFile, name: str) -> NDArray[np.float32]:
    embeddings = arrays[name].astype(np.float32, copy=False)
    if embeddings.ndim != 2 or not np.isfinite(embeddings).all():
        raise ResightError(
            f"{file}: {name} must be finite numbers of shape (n, dimensions), "
            f"got shape {embeddings.shape}" + (" with NaN or infinity" * (embeddings.ndim == 2))
        )
    return embeddings


def _read_split(file: Path, arrays: np.lib.npyio.NpzFile, split: str) -> EmbeddingSet:
    for name in (split, f"{split}_identity"):
        if name not in arrays:
            raise ResightError(f"{file} has no array {name!r}, only {', '.join(arrays.files)}")
    embeddings = _read_matrix(file, arrays, split)

    def read_labels(name: str) -> NDArray[np.str_]:
        values = arrays[name]
        if values.shape != (len(embeddings),):
            raise ResightError(f"{file}: {name} has shape {values.shape}, not ({len(embeddings)},)")
        if values.dtype.kind == "f" and (values % 1 == 0).all():  # as MATLAB stores integers
            values = values.astype(np.int64)
        return np.asarray(values.astype(str))

    identities = read_labels(f"{split}_identity")
    kept = ~np.isin(identities, list(JUNK_IDENTITIES))
    has_cameras = f"{split}_camera" in arrays
    cameras = (
        read_labels(f"{split}_camera")[kept].tolist() if has_cameras else [None] * int(kept.sum())
    )
    return EmbeddingSet(
        embeddings if kept.all() else embeddings[kept], identities[kept].tolist(), cameras
    )
