"""Validating the boxes that a caller gives to a tracker."""

import numpy as np
from numpy.typing import ArrayLike

from resight.errors import ResightError
from resight.ops.boxes import Detection

_MAX_COORDINATE = 1_000_000


def parse_detections(boxes_xyxy: ArrayLike, confidences: ArrayLike | None) -> list[Detection]:
    """Unlike a crop, a detection may be empty or lie outside the frame."""
    try:
        boxes = np.asarray(boxes_xyxy, float)
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        scores = np.ones(boxes.shape[:1]) if confidences is None else np.asarray(confidences, float)
    except (TypeError, ValueError) as error:
        raise ResightError(f"`boxes_xyxy` and `confidences` must be numeric: {error}") from error
    if boxes.shape[1:] != (4,):
        raise ResightError(f"`boxes_xyxy` has shape {boxes.shape}: expected (n, 4)")
    if scores.shape != (len(boxes),) or not ((scores >= 0) & (scores <= 1)).all():
        raise ResightError(f"`confidences` must be {len(boxes)} numbers from 0 to 1, one per box")
    for index, box in enumerate(boxes):
        if not (np.abs(box) <= _MAX_COORDINATE).all() or (box[2:] < box[:2]).any():
            raise ResightError(
                f"boxes_xyxy[{index}]={box.tolist()} must be finite (left, top, right, bottom)"
            )
    if boxes.size and boxes.max() <= 1:
        raise ResightError("`boxes_xyxy` has coordinates from 0 to 1: expected pixels")
    return [
        Detection((left, top, right, bottom), score)
        for (left, top, right, bottom), score in zip(
            boxes.round().astype(int).tolist(), scores.tolist(), strict=True
        )
    ]
