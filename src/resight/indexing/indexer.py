"""Incremental indexing: lock, embed and commit input files."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, groupby

from resight.gallery.entries import FileRecord, Labels, get_content_digest
from resight.gallery.gallery import Gallery
from resight.indexing.extractor import EntryExtractor
from resight.indexing.inputs import InputSource, Scanning, compute_input_digest
from resight.ops.skipping import SkipLog

FILES_PER_COMMIT = 256
COMMIT_INTERVAL_S = 5
_LOCK_BATCH_SIZE = 64
_LOCK_RETRY_INTERVAL_S = 0.5


@dataclass
class Indexer:
    """One run of `index`. The fields after `on_commit` are its results and its state."""

    gallery: Gallery
    scanning: Scanning
    inputs: dict[str, InputSource]  # by absolute path
    labels: dict[str, Labels]
    advance: Callable[[int], None]
    on_progress: Callable[[float, int], None]
    reprocess: bool = False
    restore: bool = False
    skips: SkipLog = field(default_factory=SkipLog)
    keep_uploads: bool = False
    on_commit: Callable[[int, int], None] = lambda entry_count, file_count: None
    added: int = 0
    committed_file_count: int = 0
    unchanged: int = 0
    outdated: list[str] = field(default_factory=list)  # unchanged, but scanned with other options
    excluded: list[str] = field(default_factory=list)  # a person in them was forgotten
    restored: list[str] = field(default_factory=list)  # forgotten earlier, and indexed again
    finished: set[str] = field(default_factory=set)
    _digests: dict[str, str] = field(default_factory=dict)
    _postponed: set[str] = field(default_factory=set)
    _pending: list[FileRecord] = field(default_factory=list)  # embedded, and not yet committed

    def add_all(self) -> None:
        """Index every input. Files that another writer has locked are retried, in case it fails."""
        store = self.gallery.store
        extractor = EntryExtractor(
            self.gallery.model,
            self.scanning,
            for_gallery=True,
            skips=self.skips,
            on_video=self._report_progress,
        )
        deferred = list(self.inputs)
        while deferred:
            paths, deferred = deferred, []
            try:
                new_inputs = self._iter_new_inputs(paths, deferred)
                self._commit_in_batches(extractor.extract_records(new_inputs))
            finally:
                store.unlock_paths()
            if deferred == paths:
                time.sleep(_LOCK_RETRY_INTERVAL_S)
        store.build_ann_index()

    def _iter_new_inputs(self, paths: list[str], deferred: list[str]) -> Iterator[InputSource]:
        """Yield the files that need embedding, and finish the others."""
        for batch in self._iter_lock_batches(paths):
            contents = self._lock_batch(batch)
            deferred += (path for path in batch if path not in contents)
            readable = {path: content for path, content in contents.items() if content}
            # A path with new content waits a pass, in which its old content may turn up elsewhere.
            postponed = self.gallery.store.find_modified_paths(readable) - self._postponed
            self._postponed |= postponed
            deferred += sorted(postponed)
            ready = {path: content for path, content in readable.items() if path not in postponed}
            yield from (self.inputs[path] for path in self._finish_known_sources(ready))

    def _lock_batch(self, paths: list[str]) -> dict[str, str | None]:
        """Lock `paths` and their contents. Return the locked ones' content; None if unreadable."""
        store = self.gallery.store
        compute_digest = self.skips.skip_unreadable(
            partial(compute_input_digest, scanning=self.scanning), lambda source: source.path
        )
        contents: dict[str, str | None] = {}
        for path in store.lock_paths(paths):
            if digest := self._digests.get(path) or compute_digest(self.inputs[path]):
                self._digests[path] = digest
            contents[path] = get_content_digest(digest) if digest else None
        locked = {None, *store.lock_paths([content for content in contents.values() if content])}
        return {path: content for path, content in contents.items() if content in locked}

    def _finish_known_sources(self, contents: dict[str, str]) -> list[str]:
        """Link and label the paths whose content needs no embedding, and return the others."""
        stored_digests, tombstones = self.gallery.store.look_up_contents(contents.values())
        new_paths, known = [], {}
        for path, content in contents.items():
            if tombstones.get(content) and not self.restore:
                self.excluded.append(path)
                known[path] = content
            elif content in tombstones:
                self.restored.append(path)
                new_paths.append(path)
            elif content in stored_digests and not self.reprocess:
                self.unchanged += 1
                if not self._has_same_settings(path, stored_digests[content]):
                    self.outdated.append(path)
                known[path] = content
            else:
                new_paths.append(path)
        self.gallery.store.link_paths(known, self.labels)
        self._mark_finished(list(known))
        self._report_progress()
        return new_paths

    def _has_same_settings(self, path: str, stored_digest: str) -> bool:
        """An image whose kind is not forced agrees with having been stored as a crop."""
        is_stored_as_crop = stored_digest == get_content_digest(stored_digest)
        return stored_digest == self._digests[path] or (
            is_stored_as_crop and self.inputs[path].kind == "image"
        )

    def _iter_lock_batches(self, paths: list[str]) -> Iterator[list[str]]:
        """Batch images, and yield videos singly, so that writers divide the work evenly."""
        for kind, group in groupby(paths, lambda path: self.inputs[path].kind):
            batch_size = _LOCK_BATCH_SIZE if kind not in ("video", "frames") else 1
            yield from map(list, batched(group, batch_size, strict=False))

    def _commit_in_batches(self, records: Iterable[FileRecord]) -> None:
        deadline = time.monotonic() + COMMIT_INTERVAL_S
        for record in records:
            digest = self._digests[record.path]
            upload, file_bytes = self.inputs[record.path].upload, None
            if record.entries and record.entries[0].box_xyxy is None:
                digest = get_content_digest(digest)  # no scanning setting affects a crop
            elif upload and self.keep_uploads:
                file_bytes = upload.content
            self._pending.append(replace(record, digest=digest, file_bytes=file_bytes))
            self._report_progress()
            is_due = len(self._pending) >= FILES_PER_COMMIT or time.monotonic() > deadline
            if is_due or record.scanned:
                self._commit_pending()
                deadline = time.monotonic() + COMMIT_INTERVAL_S
        self._commit_pending()

    def _commit_pending(self) -> None:
        if records := self._pending:
            self.added += self.gallery.store.upsert_records(
                records,
                self.gallery.model.card.fingerprint,
                self.labels,
                reprocess=self.reprocess or self.restore,
            )
            self._pending = []
            self.committed_file_count += len(records)
            self.on_commit(self.added, self.committed_file_count)
            self._mark_finished([record.path for record in records])

    def _mark_finished(self, paths: list[str]) -> None:
        contents = [get_content_digest(self._digests.pop(path)) for path in paths]
        self.gallery.store.unlock_paths([*paths, *contents])
        self.finished.update(paths)
        self.advance(len(paths))

    def _report_progress(self, fraction_of_next: float = 0) -> None:
        finished_count = len(self.finished) + len(self._pending) + fraction_of_next
        self.on_progress(finished_count, len(self.inputs))
