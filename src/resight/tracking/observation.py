"""Embedded detections, and the quality of a view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.inference.embedder import Model
from resight.io.frames import ColorOrder, convert_to_rgb_order
from resight.io.images import read_image, validate_image_array
from resight.ops.boxes import Detection, clip_box, compute_box_iou
from resight.type_aliases import Box, Float32Array, Uint8Array

FULL_RESOLUTION_HEIGHT = 256  # in pixels; a taller crop is no better a view

_BORDER_MARGIN = 0.005  # of the frame's width
_BORDER_PENALTY = 0.5


@dataclass(frozen=True, eq=False)
class Observation:
    detection: Detection
    crop: Image.Image
    embedding: Float32Array
    visibility: float
    box_quality: float
    neighbor_boxes: tuple[Box, ...] = ()  # the frame's other detections that overlap this one
    time_s: float = 0

    @property
    def quality(self) -> float:
        return self.visibility * self.box_quality + 1e-6


class ArrayImage:
    """An array with `size` and `crop` as in PIL. It converts only the pixels that are cropped."""

    def __init__(self, pixels: Uint8Array, color_order: ColorOrder) -> None:
        validate_image_array(pixels)
        self._pixels, self._color_order = pixels, color_order
        self.size = pixels.shape[1], pixels.shape[0]

    def crop(self, box_xyxy: Box) -> Image.Image:
        left, top, right, bottom = box_xyxy
        pixels = self._pixels[top:bottom, left:right].copy()  # the caller may reuse its buffer
        return read_image(convert_to_rgb_order(pixels, self._color_order))


class FrameDetections:
    """The detections of one frame, each embedded on request and at most once."""

    def __init__(
        self,
        image: Image.Image | ArrayImage,
        detections: Sequence[Detection],
        model: Model,
        time_s: float = 0,
        min_confidence: float = 0,
    ) -> None:
        """Drops the boxes outside `image`. Those below `min_confidence` occlude nobody."""
        kept = [(d, box) for d in detections if (box := clip_box(d.box_xyxy, image.size))]
        self.detections, self.time_s = [detection for detection, _ in kept], time_s
        self.clipped_boxes = [box for _, box in kept]
        self.boxes = np.reshape([detection.box_xyxy for detection in self.detections], (-1, 4))
        self.confidences = np.array([detection.confidence for detection in self.detections])
        self.is_confident = self.confidences >= min_confidence
        self.observations: dict[int, Observation] = {}  # by index into `detections`
        self._image, self._model = image, model
        self.iou = compute_box_iou(self.boxes, self.boxes) * self.is_confident
        np.fill_diagonal(self.iou, 0)
        self.box_qualities = self._compute_box_qualities()

    def embed(self, indices: Sequence[int]) -> None:
        """Add the missing ones of `indices` to `observations`."""
        missing = [index for index in indices if index not in self.observations]
        if not missing:
            return
        crops = [self._image.crop(self.clipped_boxes[index]) for index in missing]
        embeddings, visibility = self._model.compute_outputs(crops, ["embedding", "visibility"])
        for row, index in enumerate(missing):
            self.observations[index] = Observation(
                replace(self.detections[index], box_xyxy=self.clipped_boxes[index]),
                crops[row],
                embeddings[row],
                float(visibility[row]),
                float(self.box_qualities[index]),
                tuple(self.clipped_boxes[other] for other in np.flatnonzero(self.iou[index])),
                self.time_s,
            )

    def _compute_box_qualities(self) -> NDArray[np.float64]:
        """Score each box from 0 to 1 by overlap, truncation, resolution and confidence."""
        left, top, right, bottom = self.boxes.T
        width = self._image.size[0]
        margin = _BORDER_MARGIN * width
        is_truncated = (left <= margin) | (right >= width - margin)
        return np.asarray(
            (1 - self.iou.max(1, initial=0))
            * (1 - _BORDER_PENALTY * is_truncated)
            * ((bottom - top) / FULL_RESOLUTION_HEIGHT).clip(max=1)
            * self.confidences
        )


def extract_observations(
    image: Image.Image, detections: Sequence[Detection], model: Model
) -> list[Observation]:
    """Embed every detection that lies in `image`."""
    frame = FrameDetections(image, detections, model)
    frame.embed(range(len(frame.detections)))
    return list(frame.observations.values())
