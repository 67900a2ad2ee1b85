"""The base class of person detectors: thresholding, clipping and non-maximum suppression."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.ops.boxes import Detection, clip_box, compute_box_iou

type Predictions = tuple[NDArray[np.floating], NDArray[np.floating]]  # (n, 4) xyxy; (n,) scores


class PersonDetector(ABC):
    """Threads may share a detector."""

    long_side: int  # the default input size
    min_confidence: float  # the default threshold
    low_confidence: float  # the threshold for boxes that may continue a track, but not start one
    nms_iou_threshold: float

    def detect(
        self, image: Image.Image, long_side: int | None = None, min_confidence: float | None = None
    ) -> list[Detection]:
        """Return the people in the RGB `image` from left to right, in its pixels.

        `long_side` and `min_confidence` default to the attributes of the same names.
        """
        boxes, scores = self._predict(image, long_side)
        is_confident = scores >= (self.min_confidence if min_confidence is None else min_confidence)
        boxes, scores = boxes[is_confident].clip(0, image.size * 2), scores[is_confident]
        detections = [
            Detection(box, float(scores[index]))
            for index in suppress_overlaps(boxes, scores, self.nms_iou_threshold)
            if (box := clip_box(boxes[index], image.size))
        ]
        return sorted(detections, key=lambda detection: detection.box_xyxy)

    @abstractmethod
    def _predict(self, image: Image.Image, long_side: int | None) -> Predictions:
        """Return every candidate box, in the pixels of `image`, and its person score."""


def resize_by_scale(image: Image.Image, scale: float) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)


def convert_centers_to_corners(boxes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Convert (n, 4) boxes from (centre x, centre y, width, height) to xyxy."""
    centers, sizes = boxes[:, :2], boxes[:, 2:4]
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=1)


def suppress_overlaps(
    boxes: NDArray[np.floating], scores: NDArray[np.floating], max_iou: float
) -> list[int]:
    """Return the indices that greedy non-maximum suppression keeps. Empty boxes are dropped."""
    remaining = np.argsort(-scores, kind="stable")
    remaining = remaining[(boxes[remaining, 2:] > boxes[remaining, :2]).all(1)]
    kept: list[int] = []
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        kept.append(best)
        remaining = remaining[compute_box_iou(boxes[best], boxes[remaining])[0] <= max_iou]
    return kept
