"""A common interface to a gallery and to files that are embedded for one search."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from resight.gallery.backends.factory import is_gallery
from resight.gallery.backends.memory import InMemoryIndex
from resight.gallery.entries import SearchIndex
from resight.gallery.gallery import Gallery, open_gallery
from resight.indexing.extractor import embed_inputs
from resight.indexing.inputs import InputSource, Scanning, Sources, find_inputs
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike
from resight.model_card import Calibration


@dataclass(frozen=True)
class CorpusSnapshot:
    index: SearchIndex
    calibration: Calibration | None
    skip_reasons: Mapping[str, str] = field(default_factory=dict)

    @property
    def skipped(self) -> tuple[str, ...]:
        return tuple(sorted(self.skip_reasons))


@dataclass(frozen=True)
class Corpus:
    """`open_snapshot` does the embedding, so that a query can be validated with `model` first."""

    model: Model
    is_gallery: bool
    open_snapshot: Callable[[], AbstractContextManager[CorpusSnapshot]]


@contextmanager
def open_corpus(
    source: Sources | Gallery,
    detect: bool | None,
    scanning: Scanning,
    model: PathLike | Model | None,
    device: str | None,
) -> Iterator[Corpus]:
    if isinstance(source, Gallery) or (
        isinstance(source, str | os.PathLike) and is_gallery(source)
    ):
        with open_gallery(source, model, device) as gallery:
            yield Corpus(gallery.model, True, lambda: _open_gallery_snapshot(gallery))
    else:
        inputs, loaded_model = find_inputs(source, detect, scanning), load_model(model, device)
        yield Corpus(
            loaded_model, False, lambda: _embed_file_snapshot(inputs, loaded_model, scanning)
        )


@contextmanager
def _open_gallery_snapshot(gallery: Gallery) -> Iterator[CorpusSnapshot]:
    card = gallery.model.card
    with gallery.store.open_snapshot(card.fingerprint) as (index, metadata):
        yield CorpusSnapshot(index, metadata.calibration or card.calibration)


@contextmanager
def _embed_file_snapshot(
    inputs: list[InputSource], model: Model, scanning: Scanning
) -> Iterator[CorpusSnapshot]:
    embedded = embed_inputs(inputs, model, scanning)
    index = InMemoryIndex(embedded.entries, embedded.embeddings, embedded.scanned)
    yield CorpusSnapshot(index, model.card.calibration, embedded.skip_reasons)
