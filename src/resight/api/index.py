"""`resight index`."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from resight.errors import ResightError
from resight.gallery.entries import Labels
from resight.gallery.gallery import Gallery, open_gallery
from resight.gallery.labels import normalize_label, parse_timestamp
from resight.indexing.indexer import Indexer
from resight.indexing.inputs import (
    InputSource,
    Scanning,
    Sources,
    find_inputs,
    is_video_upload,
    list_sources,
    remove_skipped_inputs,
    report_inputs,
    validate_within_directories,
)
from resight.indexing.reembedding import reembed_gallery
from resight.inference.embedder import Model
from resight.io.files import PathLike
from resight.io.uploads import Upload
from resight.ops.skipping import SkipLog
from resight.progress import track_progress
from resight.results import Indexed

log = logging.getLogger(__name__)


def index(
    sources: Sources,
    gallery: PathLike | Gallery,
    *,
    detect: bool | None = None,
    scanning: Scanning | None = None,
    camera: str | None = None,
    person: str | None = None,
    names_from_folders: bool = False,
    time: datetime | str | None = None,
    reprocess: bool = False,
    restore: bool = False,
    reembed: bool = False,
    keep_uploads: bool = False,
    within: Sequence[PathLike] = (),
    on_progress: Callable[[float, int], None] = lambda done, total: None,
    on_commit: Callable[[int, int], None] = lambda entry_count, file_count: None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> Indexed:
    """Add images and videos to a gallery, creating it if necessary.

    A file is identified by its content: a moved, renamed or copied one is not added again, and an
    unchanged one stays as it is, whatever the options.

    Args:
        sources: The path of an image, a video or a directory; a PIL image, a uint8 RGB array, a hit
            or an `Upload`; or a list of them.
        gallery: A directory, a postgresql:// URL or an open `Gallery`.
        detect: Take every image as a scene (True) or as a crop (False). By default this is decided
            per image.
        scanning: The options for videos and scenes.
        camera: A camera name for all of `sources`, including files that are already indexed.
        person: A person name, applied likewise.
        names_from_folders: Name each person after their directory directly below the source.
        time: The recording time, applied likewise.
        reprocess: Scan unchanged files again with these options, carrying their labels over.
        restore: As `reprocess`, and also for the files in which a person was forgotten.
        reembed: First re-embed the whole gallery with `model`, by default its own.
        keep_uploads: Accept an `Upload` of a video, and store each uploaded video and scene in the
            gallery, so that it can be shown.
        within: Directories that every file, and every link target, must be inside.
        on_progress: Called from any thread with the finished file count, fractional for a video,
            and the total. If it raises, indexing stops and committed entries remain.
        on_commit: Called after each commit with the entry count and the file count added so far.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The counts of added entries and unchanged files, and the skipped files.

    Example:
        >>> resight.index("crops/", "my-gallery", camera="door").added
    """
    items = list_sources(sources)
    if not items and not reembed:
        raise ResightError("nothing to index: give an image or a directory")
    if person is not None and names_from_folders:
        raise ResightError("give `person` or `names_from_folders`, not both")
    common_labels = {
        "camera": normalize_label(camera, "camera"),
        "person": normalize_label(person),
        "time": parse_timestamp(time),
    }
    scanning = scanning or Scanning()
    if scanning.boxes is not None and len(items) > 1:
        raise ResightError("`boxes` describes one video: index the videos one by one")
    inputs: dict[str, InputSource] = {}
    labels: dict[str, Labels] = {}
    for item in items:
        source = item if isinstance(item, Upload) else os.path.abspath(item)
        for input_source in find_inputs(source, detect, scanning):
            if keep_uploads and isinstance(source, Upload) and is_video_upload(source):
                input_source = replace(input_source, kind="video")
            if within:
                validate_within_directories(input_source, within)
            source_labels = common_labels
            if names_from_folders and isinstance(source, str):
                source_labels = common_labels | {
                    "person": _get_directory_label(input_source.path, source)
                }
            inputs[input_source.path] = input_source
            labels[input_source.path] = {
                name: value for name, value in source_labels.items() if value is not None
            }
    skips = SkipLog()
    inputs = {item.path: item for item in remove_skipped_inputs(list(inputs.values()), skips)}

    if reembed:
        with open_gallery(gallery) as gallery_handle:
            reembed_gallery(gallery_handle, model, device)
        model = None
    with open_gallery(gallery, model, device, create=True) as gallery_handle:
        with track_progress("indexing", len(inputs)) as advance:
            indexer = Indexer(
                gallery_handle,
                scanning,
                inputs,
                labels,
                advance,
                on_progress,
                reprocess,
                restore,
                skips,
                keep_uploads,
                on_commit,
            )
            indexer.add_all()
        if inputs:
            report_inputs(inputs.values(), skips)
        indexed = Indexed(
            indexer.added,
            indexer.unchanged,
            skips.paths,
            len(gallery_handle),
            tuple(indexer.excluded),
            tuple(indexer.restored),
            tuple(indexer.outdated),
            skips.reasons,
        )
    for paths, notice in (
        (indexed.excluded, "left as they are, as a person in them was forgotten (see `restore`)"),
        (indexed.restored, "had been forgotten, and are in the gallery again"),
        (indexed.outdated, "were indexed with other options, and stay so (see `reprocess`)"),
    ):
        if paths:
            log.warning("%d files, such as %s, %s", len(paths), paths[0], notice)
    return indexed


def _get_directory_label(path: str, source: PathLike) -> str | None:
    parts = Path(path).relative_to(source).parts
    return normalize_label(parts[0]) if len(parts) > 1 else None
