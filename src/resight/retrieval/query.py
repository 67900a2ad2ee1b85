"""Building query embeddings from images."""

import logging
import os
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.detection.scenes import (
    has_crop_size,
    has_scene_size,
    is_filled_by_one_person,
    is_scene_image,
)
from resight.errors import ResightError
from resight.indexing.inputs import Scanning
from resight.inference.embedder import Model
from resight.inference.segmenter import Segmenter
from resight.io.files import find_images
from resight.io.images import (
    ImageLike,
    crop_image,
    name_item_in_errors,
    resize_image,
    to_image_iterable,
)
from resight.io.uploads import Upload, read_image_or_upload
from resight.ops.similarity import fuse_embeddings
from resight.ops.skipping import SkipLog, format_skip_reasons, summary_log
from resight.results import Entry
from resight.segmentation.predictor import fade_background
from resight.type_aliases import Box, Uint8Array

log = logging.getLogger(__name__)

MIN_QUERY_VISIBILITY = 0.4
_MAX_REPORT_IMAGES = 4


@dataclass(frozen=True, eq=False)
class Query:
    """One identity to search for."""

    name: str
    embedding: NDArray[np.float32]  # (dimensions,), unit length
    visibility: float  # the highest of its images
    images: list[ImageLike | Upload]  # at most `_MAX_REPORT_IMAGES`, for reports


class AmbiguousQueryError(ResightError):
    """A query scene shows more than one person. `boxes` lists them from left to right."""

    def __init__(self, name: str, image: Image.Image, boxes: list[Box]) -> None:
        choices = "; ".join(
            f"{n}: box_xyxy={','.join(map(str, box))}" for n, box in enumerate(boxes, 1)
        )
        super().__init__(
            f"{name} shows {len(boxes)} people, from the left {choices}; "
            "choose one (`html` writes a page that shows them)"
        )
        self.image, self.boxes = image, boxes


def embed_queries(
    query: ImageLike | Upload | Iterable[ImageLike | Upload],
    model: Model,
    box_xyxy: Box | None,
    each: bool,
    scanning: Scanning | None,
    segmenter: Segmenter | None = None,
    detect: bool | None = None,
) -> list[Query]:
    """Fuse all images into one query, weighted by visibility; with `each`, one query per image.

    Unless `box_xyxy` is given, the person is first detected in each image that is a scene;
    `detect` makes every image one, or none.
    With a `segmenter`, everything but the visible body is then faded.
    """
    items: list[ImageLike | Upload] = list(to_image_iterable(query))
    skips = SkipLog()
    images = [view for item in items for view in _expand_directory(item, skips)]
    for line in format_skip_reasons(skips.reasons):
        summary_log.warning("skipped in the query: %s", line)
    if not images:
        raise ResightError("`query` is empty: expected one image or more")
    names = [_get_image_name(image, f"query {n}") for n, image in enumerate(images, 1)]
    if box_xyxy is not None:
        if len(images) > 1:
            raise ResightError(f"`box_xyxy` marks one image, and the query has {len(images)}")
        images = [crop_image(read_image_or_upload(images[0]), box_xyxy)]
    elif detect is not False:
        for row, name in enumerate(names):
            with name_item_in_errors("query", row) if len(images) > 1 else nullcontext():
                images[row] = _crop_single_person(images[row], name, scanning or Scanning(), detect)

    if segmenter:
        images = [fade_background(read_image_or_upload(image), segmenter) for image in images]

    def read_crop(row: int) -> Uint8Array:
        with name_item_in_errors("query", row) if len(images) > 1 else nullcontext():
            image = read_image_or_upload(images[row], reduced=True)
        return resize_image(image, *model.input_size)

    embeddings, visibility = model.collect_outputs(
        range(len(images)), read_crop, ["embedding", "visibility"]
    )
    if each:
        queries = [
            Query(name, embedding, float(visible), [image])
            for name, embedding, visible, image in zip(
                names, embeddings, visibility, images, strict=True
            )
        ]
    else:
        name = _get_image_name(items[0], "query") if len(items) == 1 else "query"
        fused = fuse_embeddings(embeddings, visibility)
        queries = [Query(name, fused, float(visibility.max()), images[:_MAX_REPORT_IMAGES])]
    for built_query in queries:
        if built_query.visibility < MIN_QUERY_VISIBILITY:
            log.warning(
                "only %.0f%% of %s is unobstructed, so trust its hits less; add another image",
                100 * built_query.visibility,
                built_query.name,
            )
    return queries


def _crop_single_person(
    source: ImageLike | Upload, name: str, scanning: Scanning, detect: bool | None
) -> ImageLike | Upload:
    """Return the only person of a scene, or `source` itself if it is a crop."""
    image = read_image_or_upload(source)
    if detect:  # often given for the source alone; in a crop, the detector may find fragments
        is_crop = has_crop_size(image.size) and is_filled_by_one_person(image)
    else:
        is_crop = not is_scene_image(image)
    if is_crop or isinstance(source, Entry):
        return source
    boxes = [detection.box_xyxy for detection in scanning.detect(image)]
    if len(boxes) > 1:
        raise AmbiguousQueryError(name, image, boxes)
    if boxes:
        return crop_image(image, boxes[0])
    if has_scene_size(image.size):
        raise ResightError(f"nobody was found in {name}: mark the person with `box_xyxy`")
    return source  # a crop already, which is often too tight for a detector


def _expand_directory(item: ImageLike | Upload, skips: SkipLog) -> list[ImageLike | Upload]:
    return [*find_images(item, skips)] if isinstance(item, str | os.PathLike) else [item]


def _get_image_name(image: ImageLike | Upload, default: str) -> str:
    if isinstance(image, Upload):
        return image.name
    if isinstance(image, Entry):
        return image.path
    return os.fspath(image) if isinstance(image, str | os.PathLike) else default
