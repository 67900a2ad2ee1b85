"""Listing inputs, deciding what each one is, and the options for reading them."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Literal

from PIL import Image

from resight.detection.loading import load_detector
from resight.errors import ResightError, UnreadableFileError
from resight.gallery.digests import compute_content_digest
from resight.io.containers import is_raw_stream, is_video, open_video
from resight.io.files import PathLike, find_images, has_image_suffix, list_files
from resight.io.images import (
    HEIC_SUFFIXES,
    ImageLike,
    has_image_signature,
    name_item_in_errors,
    read_image,
    to_image_iterable,
)
from resight.io.range_reader import open_range_reader
from resight.io.uploads import Upload, convert_to_upload, read_image_or_upload
from resight.io.video import read_sequence_frame_rate
from resight.model_card import CARD_FILENAME, compute_file_sha256
from resight.model_registry import BUNDLED_DETECTOR_DIRECTORY, resolve_model_directory
from resight.ops.boxes import Detection
from resight.ops.skipping import SkipLog
from resight.options import ScanningOptions

log = logging.getLogger(__name__)

type Sources = ImageLike | Upload | Iterable[ImageLike | Upload]
type ImageKind = Literal["crop", "scene", "image"]  # an "image" is classified when it is read


@dataclass(frozen=True)
class Scanning(ScanningOptions):
    """The options for finding people in videos and scenes.

    Args:
        detector: "bundled", a YOLO, YOLOX or DETR ONNX file, a model directory, or the name of a
            Hugging Face model.
        detector_size: The long side of the detector's input; larger finds smaller people. By
            default the detector's own.
        fps: The frames sampled per second of video.
        boxes: A file of boxes for one video, in place of the detector.
        frame_rate: The rate of a directory of numbered frames, or of a raw video stream.

    Example:
        >>> resight.search("query.jpg", "door.mp4", scanning=resight.Scanning(fps=5))
    """

    def detect(self, image: ImageLike, min_confidence: float | None = None) -> list[Detection]:
        """Return the people in `image` from left to right, with `box_xyxy` and `confidence`.

        Args:
            image: A path, a PIL image or a uint8 RGB array.
            min_confidence: Replaces the detector's default threshold.
        """
        scene = read_image(image)
        return load_detector(self.detector).detect(scene, self.detector_size, min_confidence)


@dataclass(frozen=True, slots=True)
class InputSource:
    path: str
    kind: ImageKind | Literal["video", "frames", "skipped"]
    frame_rate: float = 0  # of `frames`, or of a raw stream if the user gave one
    upload: Upload | None = None  # in place of a file at `path`
    skip_reason: str = ""

    def read_image(self) -> Image.Image:
        return read_image_or_upload(self.upload or self.path, reduced=self.kind != "scene")


def open_upload(upload: Upload) -> IO[bytes]:
    """Unlike `io.BytesIO`, this does not copy memory-mapped content."""
    content = upload.content
    return open_range_reader(len(content), lambda offset, n: content[offset : offset + n])


def is_video_upload(upload: Upload) -> bool:
    return not has_image_suffix(upload.name) and is_video(open_upload(upload))


def list_sources(sources: Sources) -> list[str | Upload]:
    """Return each source as a path, or as an `Upload` if it is an image in memory or a hit."""
    listed: list[str | Upload] = []
    items: Iterable[ImageLike | Upload] = to_image_iterable(sources)
    for index, source in enumerate(items):
        if isinstance(source, Upload):
            listed.append(source)
        elif isinstance(source, str | os.PathLike):
            listed.append(os.fspath(source))
        else:
            with name_item_in_errors("source", index):
                listed.append(convert_to_upload(read_image(source), f"image_{index}"))
    return listed


def find_inputs(sources: Sources, detect: bool | None, scanning: Scanning) -> list[InputSource]:
    """Return an input for every file of `sources`, including those that are skipped.

    `detect` makes every image a scene or a crop; with None, each is classified when it is read.
    """
    image_kind: ImageKind = "image" if detect is None else "scene" if detect else "crop"
    listed = list_sources(sources)
    inputs = {
        input_source.path: input_source
        for source in listed
        for input_source in _list_inputs(source, image_kind, scanning)
    }
    kinds = [source.kind for source in inputs.values() if source.kind != "skipped"]
    if scanning.boxes is not None and kinds not in ([], ["video"], ["frames"]):
        name = listed[0] if len(listed) == 1 and isinstance(listed[0], str) else "the source"
        raise ResightError(f"`boxes` describes one video, and {name} is not one")
    return list(inputs.values())


def report_inputs(inputs: Iterable[InputSource], skips: SkipLog) -> None:
    """Log what was read and what was skipped. Raises if everything was skipped."""
    kinds = [source.kind for source in inputs if source.path not in skips.reasons]
    video_count = kinds.count("video") + kinds.count("frames")
    skips.report(len(kinds) - video_count, video_count)


def remove_skipped_inputs(inputs: Sequence[InputSource], skips: SkipLog) -> list[InputSource]:
    """Move the inputs of kind "skipped" to `skips`. Raises if no others remain."""
    remaining = [source for source in inputs if source.kind != "skipped"]
    for source in inputs:
        if source.kind == "skipped":
            skips.record(source.path, source.skip_reason)
    if inputs and not remaining:
        skips.report(0)
    return remaining


def _list_inputs(
    source: str | Upload, image_kind: ImageKind, scanning: Scanning
) -> list[InputSource]:
    if isinstance(source, Upload):
        return [InputSource(source.path, image_kind, upload=source)]
    listing = list_files(source)
    inputs = [_probe_file(path, image_kind, scanning.frame_rate) for path in listing.paths]
    inputs += (
        InputSource(path, "skipped", skip_reason=reason)
        for path, reason in listing.skip_reasons.items()
    )
    if not inputs:
        raise ResightError(f"no images or videos in {source}: the directory is empty")
    if not os.path.isdir(source):
        if scanning.frame_rate and inputs[0].kind == image_kind:
            raise ResightError(f"`frame_rate` is for frames or a video, and {source} is one image")
        return inputs
    rate = scanning.frame_rate or read_sequence_frame_rate(Path(source))
    kinds = [input_source.kind for input_source in inputs]
    if not rate or kinds.count(image_kind) <= kinds.count("video"):
        return inputs
    # The frame reader reports a corrupt frame, and a sequence's own metadata is not skipped input.
    others = [
        replace(other, kind="skipped", skip_reason="`boxes` describes the frames beside it")
        if other.kind == "video" and scanning.boxes
        else other
        for other in inputs
        if other.kind != image_kind
        and not has_image_suffix(other.path)
        and os.path.basename(other.path) not in ("seqinfo.ini", "gt.txt", "det.txt")
    ]
    return [InputSource(source, "frames", rate), *others]


def _probe_file(path: str, image_kind: ImageKind, frame_rate: float | None) -> InputSource:
    """Ask the decoders what `path` is."""
    try:
        if has_image_signature(path):
            # A raw Motion JPEG stream starts as a JPEG image does.
            if has_image_suffix(path) or not is_video(path):
                return InputSource(path, image_kind)
        elif os.path.splitext(path)[1].lower() in HEIC_SUFFIXES:
            return InputSource(path, image_kind)  # reading it names the missing extra
        with open_video(path, path) as (container, _):
            is_raw = is_raw_stream(container)
    except OSError as error:
        return InputSource(path, "skipped", skip_reason=error.strerror or str(error))
    except UnreadableFileError as error:
        return InputSource(path, "skipped", skip_reason=str(error))
    if frame_rate and not is_raw:
        log.warning("%s has its own timestamps, so `frame_rate` does not apply to it", path)
    return InputSource(path, "video", (is_raw and frame_rate) or 0)


def is_within_directories(path: PathLike, directories: Sequence[PathLike]) -> bool:
    """Whether `path` is below one of `directories`, with all symbolic links resolved."""
    real_path = Path(os.path.realpath(path))
    return any(real_path.is_relative_to(os.path.realpath(directory)) for directory in directories)


def validate_within_directories(input_source: InputSource, directories: Sequence[PathLike]) -> None:
    files = find_images(input_source.path) if input_source.kind == "frames" else [input_source.path]
    if not input_source.upload and not all(
        is_within_directories(file, directories) for file in files
    ):
        # The message omits the file, so that it does not disclose paths outside the directories.
        raise ResightError("the source, or a link in it, leads out of the allowed directories")


def compute_input_digest(input_source: InputSource, scanning: Scanning) -> str:
    """Return a digest of the file's content and of the settings that affect its entries."""
    try:
        content = (
            input_source.upload.digest
            if input_source.upload
            else compute_content_digest(input_source.path)
        )
    except OSError as error:
        raise UnreadableFileError(f"cannot read {input_source.path}: {error.strerror}") from error
    if input_source.kind == "crop":
        return content
    settings: list[object] = [
        compute_file_sha256(scanning.boxes)
        if scanning.boxes
        else (_identify_detector(os.fspath(scanning.detector)), scanning.detector_size)
    ]
    if input_source.kind in ("video", "frames"):
        settings += [float(scanning.fps), float(input_source.frame_rate)]
    return f"{content} {settings!a}"


def _identify_detector(name: str) -> str:
    """Return the SHA-256 of a detector's file or model card; for any other, its base name."""
    path = resolve_model_directory(name, BUNDLED_DETECTOR_DIRECTORY)
    file = path / CARD_FILENAME if path.is_dir() else path
    if not os.path.isfile(file):
        return os.path.basename(name)
    return _compute_cached_sha256(os.path.abspath(file), os.stat(file).st_ctime_ns)


@lru_cache(maxsize=4)
def _compute_cached_sha256(path: str, changed_at_ns: int) -> str:
    """`changed_at_ns` invalidates the cache entry."""
    return compute_file_sha256(path)
