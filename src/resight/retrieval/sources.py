"""Several galleries and files as one corpus."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain

import numpy as np

from resight.gallery.backends.factory import is_gallery
from resight.gallery.entries import (
    Candidates,
    EntryFilter,
    EntryNotFoundError,
    EntrySample,
    IdArray,
    SearchIndex,
    select_top_candidates,
)
from resight.gallery.gallery import Gallery, open_gallery
from resight.indexing.inputs import Scanning, Sources
from resight.inference.embedder import Model
from resight.io.files import PathLike
from resight.io.images import ImageLike, to_image_iterable
from resight.io.uploads import Upload
from resight.results import Entry, ScanSummary
from resight.retrieval.corpus import Corpus, CorpusSnapshot, open_corpus
from resight.type_aliases import Float32Array

type SourceItem = ImageLike | Upload | Gallery
type MixedSources = Sources | Gallery | Iterable[SourceItem]

# Entry `id` of part `n` has the id `n * ID_STRIDE + id`. The galleries are the first parts.
ID_STRIDE = 1 << 40


@dataclass(frozen=True)
class CombinedIndex:
    parts: Sequence[SearchIndex]

    def find_nearest(
        self, embedding: Float32Array, count: int, entry_filter: EntryFilter
    ) -> Candidates:
        found = [part.find_nearest(embedding, count, entry_filter) for part in self.parts]
        ids = _combine_ids(candidates.ids for candidates in found)
        embeddings = np.concatenate([candidates.embeddings for candidates in found])
        searched = sum(candidates.searched for candidates in found)
        return select_top_candidates(ids, embeddings, embedding, count, searched)

    def sample_entries(self) -> EntrySample:
        return _combine_samples([part.sample_entries() for part in self.parts])

    def sample_filtered_entries(self, entry_filter: EntryFilter, searched: int) -> EntrySample:
        return _combine_samples(
            [part.sample_filtered_entries(entry_filter, searched) for part in self.parts]
        )

    def get_ids(self) -> IdArray:
        return _combine_ids(part.get_ids() for part in self.parts)

    def get_embeddings(self, ids: IdArray) -> Float32Array:
        part_ids, order = self._split_ids(ids)
        return np.concatenate([part.get_embeddings(local) for part, local in part_ids])[order]

    def get_entries(self, ids: IdArray) -> list[Entry]:
        part_ids, order = self._split_ids(ids)
        entries = [entry for part, local in part_ids for entry in part.get_entries(local)]
        return [entries[index] for index in order]

    def get_scan_summaries(self, paths: Iterable[str]) -> list[ScanSummary]:
        paths = list(paths)
        return list(chain.from_iterable(part.get_scan_summaries(paths) for part in self.parts))

    def _split_ids(self, ids: IdArray) -> tuple[list[tuple[SearchIndex, IdArray]], IdArray]:
        """Return each part's own ids, and the order that restores `ids` from their sequence."""
        numbers, local_ids = np.divmod(ids, ID_STRIDE)
        if unknown := ids[(numbers < 0) | (numbers >= len(self.parts))].tolist():
            raise EntryNotFoundError(f"the sources have no entry {unknown[0]}: search again")
        part_ids = [(part, local_ids[numbers == n]) for n, part in enumerate(self.parts)]
        return part_ids, np.argsort(np.argsort(numbers, kind="stable"))


def list_mixed_sources(sources: MixedSources) -> list[SourceItem]:
    return [sources] if isinstance(sources, Gallery) else list(to_image_iterable(sources))


@contextmanager
def open_sources(
    sources: Sequence[SourceItem],
    detect: bool | None,
    scanning: Scanning,
    model: PathLike | Model | None,
    device: str | None,
) -> Iterator[tuple[Corpus, list[Gallery]]]:
    """Yield one corpus of all `sources`, and those that are galleries. They share one model."""
    with ExitStack() as stack:
        galleries: dict[str, Gallery] = {}
        files: list[ImageLike | Upload] = []
        for source in sources:
            if isinstance(source, Gallery) or (
                isinstance(source, str | os.PathLike) and is_gallery(source)
            ):
                gallery = stack.enter_context(open_gallery(source, model, device))
                galleries.setdefault(os.path.realpath(gallery.store.name), gallery)
            else:
                files.append(source)
        parts = [
            stack.enter_context(open_corpus(gallery, detect, scanning, None, None))
            for gallery in galleries.values()
        ]
        if parts:
            model, device = parts[0].model, None
            for gallery in list(galleries.values())[1:]:
                store = gallery.store
                store.validate_fingerprint(store.read_metadata(), model.card.fingerprint)
        if files or not parts:
            parts.append(stack.enter_context(open_corpus(files, detect, scanning, model, device)))
        corpus = parts[0]
        if len(parts) > 1:
            corpus = Corpus(corpus.model, not files, lambda: _open_combined_snapshot(parts))
        yield corpus, list(galleries.values())


@contextmanager
def _open_combined_snapshot(parts: Sequence[Corpus]) -> Iterator[CorpusSnapshot]:
    """The first part's calibration applies to all."""
    with ExitStack() as stack:
        snapshots = [stack.enter_context(part.open_snapshot()) for part in parts]
        index = CombinedIndex([snapshot.index for snapshot in snapshots])
        yield CorpusSnapshot(index, snapshots[0].calibration, snapshots[-1].skip_reasons)


def _combine_samples(samples: Sequence[EntrySample]) -> EntrySample:
    return EntrySample(
        np.concatenate([sample.embeddings for sample in samples]),
        [camera for sample in samples for camera in sample.cameras],
    )


def _combine_ids(part_ids: Iterable[IdArray]) -> IdArray:
    return np.concatenate([ids + number * ID_STRIDE for number, ids in enumerate(part_ids)])
