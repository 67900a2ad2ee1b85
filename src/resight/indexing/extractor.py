"""Extracting entries and embeddings from input files."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
from PIL import Image

from resight.datasets.directories import parse_camera_id
from resight.detection.scenes import is_scene_image
from resight.gallery.entries import FileRecord
from resight.indexing.inputs import InputSource, Scanning, remove_skipped_inputs, report_inputs
from resight.indexing.video_pipeline import WORKER_COUNT, extract_video_record
from resight.inference.embedder import Model
from resight.io.images import encode_thumbnail, read_capture_time, resize_image
from resight.ops.batching import map_parallel
from resight.ops.skipping import SkipLog
from resight.progress import track_progress
from resight.results import Embeddings, Entry
from resight.tracking.observation import extract_observations
from resight.type_aliases import Float32Array, Uint8Array

_MAX_PENDING_SCENES = 32


@dataclass
class EntryExtractor:
    """With `for_gallery`, entries also get a thumbnail, a camera and a time.

    An unreadable input is recorded in `skips`.
    """

    model: Model
    scanning: Scanning
    for_gallery: bool = False
    skips: SkipLog = field(default_factory=SkipLog)
    on_video: Callable[[float], None] = lambda fraction: None  # the progress through a video

    def extract_records(self, inputs: Iterable[InputSource]) -> Iterator[FileRecord]:
        """Yield one record per readable input. A scene may follow the crops listed after it."""
        for kind, group in groupby(inputs, lambda source: source.kind):
            if kind in ("crop", "image"):
                yield from self._extract_images(group)
            elif kind == "scene":
                yield from self._extract_scenes(group)
            else:
                yield from filter(None, map(self._wrap_reader(self._extract_video), group))

    def _wrap_reader[Result](
        self, read: Callable[[InputSource], Result]
    ) -> Callable[[InputSource], Result | None]:
        return self.skips.skip_unreadable(read, lambda source: source.path)

    def _extract_images(self, inputs: Iterator[InputSource]) -> Iterator[FileRecord]:
        """Classify each image as it is decoded for embedding, so that a crop is read only once."""
        scenes: list[InputSource] = []

        def iter_until_scenes_are_due() -> Iterator[InputSource]:
            while len(scenes) < _MAX_PENDING_SCENES and (source := next(inputs, None)):
                yield source

        while True:
            yield from self._extract_crops(iter_until_scenes_are_due(), scenes.append)
            if not scenes:
                return
            yield from self._extract_scenes(sorted(scenes, key=lambda source: source.path))
            scenes.clear()

    def _extract_scenes(self, inputs: Iterable[InputSource]) -> Iterator[FileRecord]:
        records = map_parallel(self._wrap_reader(self._extract_scene), inputs, WORKER_COUNT)
        return filter(None, records)

    def _extract_crops(
        self, inputs: Iterable[InputSource], on_scene: Callable[[InputSource], None]
    ) -> Iterator[FileRecord]:
        def read(source: InputSource) -> tuple[Entry, Uint8Array] | None:
            image = source.read_image()
            if source.kind == "image" and is_scene_image(image):
                on_scene(source)
                return None
            entry = Entry(source.path)
            if self.for_gallery:
                capture_time, camera = _get_image_time(image, source), parse_camera_id(source.path)
                entry = Entry(
                    source.path, time=capture_time, camera=camera, thumbnail=encode_thumbnail(image)
                )
            elif source.upload:  # there is no file to show later
                entry = Entry(source.path, thumbnail=encode_thumbnail(image))
            return entry, resize_image(image, *self.model.input_size)

        outputs = ["embedding", "visibility"]
        for entries, (embeddings, visibility) in self.model.stream_batches(
            inputs, self._wrap_reader(read), outputs
        ):
            for row, entry in enumerate(entries):
                yield FileRecord(
                    entry.path,
                    [replace(entry, visibility=float(visibility[row]))],
                    embeddings[row, None],
                )

    def _extract_scene(self, source: InputSource) -> FileRecord:
        image = replace(source, kind="scene").read_image()
        observations = extract_observations(image, self.scanning.detect(image), self.model)
        capture_time = _get_image_time(image, source) if self.for_gallery else None
        entries = [
            Entry(
                source.path,
                observation.detection.box_xyxy,
                time=capture_time,
                visibility=observation.visibility,
                thumbnail=encode_thumbnail(observation.crop),
            )
            for observation in observations
        ]
        return FileRecord(
            source.path,
            entries,
            self._stack_embeddings([observation.embedding for observation in observations]),
        )

    def _extract_video(self, source: InputSource) -> FileRecord:
        return extract_video_record(
            source, self.model, self.scanning, self.for_gallery, self.on_video
        )

    def _stack_embeddings(self, embeddings: Sequence[Float32Array]) -> Float32Array:
        return np.array(embeddings, np.float32).reshape(-1, self.model.card.dimensions)


def _get_image_time(image: Image.Image, source: InputSource) -> float:
    if source.upload:
        return read_capture_time(image) or source.upload.modified or time.time()
    return read_capture_time(image) or os.path.getmtime(source.path)


def embed_inputs(inputs: Sequence[InputSource], model: Model, scanning: Scanning) -> Embeddings:
    """Embed the readable inputs, and report the others. Raises if none is readable."""
    records, skips = [], SkipLog()
    readable = remove_skipped_inputs(inputs, skips)
    with track_progress("embedding", len(readable)) as advance:
        for record in EntryExtractor(model, scanning, skips=skips).extract_records(readable):
            records.append(record)
            advance(1)
    report_inputs(inputs, skips)
    input_indices = {source.path: index for index, source in enumerate(readable)}
    records.sort(key=lambda record: input_indices[record.path])
    empty = np.empty((0, model.card.dimensions), np.float32)
    return Embeddings(
        entries=tuple(entry for record in records for entry in record.entries),
        embeddings=np.concatenate([empty, *(record.embeddings for record in records)]),
        scanned=tuple(record.scanned for record in records if record.scanned),
        skipped=skips.paths,
        skip_reasons=skips.reasons,
    )
