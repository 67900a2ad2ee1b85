"""Average precision of person detections."""

import numpy as np
from numpy.typing import NDArray

MATCH_IOU_THRESHOLD = 0.5


class DetectionScorer:
    """Accumulates detections over images, by the PASCAL VOC protocol."""

    def __init__(self) -> None:
        self._outcomes: list[tuple[float, bool]] = []  # (confidence, is a true positive)
        self._target_count = 0

    def add_image(
        self,
        iou: NDArray[np.floating],
        confidences: NDArray[np.floating],
        is_ignored: NDArray[np.bool_],
    ) -> None:
        """Match one image. `iou` is (detections, targets); `is_ignored`, (targets,)."""
        self._target_count += int((~is_ignored).sum())
        is_unmatched = ~is_ignored
        for index in np.argsort(-confidences):
            overlaps = iou[index] >= MATCH_IOU_THRESHOLD
            is_match = bool((overlaps & is_unmatched).any())
            if is_match:
                is_unmatched[np.argmax(iou[index] * is_unmatched)] = False
            if is_match or not (overlaps & is_ignored).any():
                self._outcomes.append((float(confidences[index]), is_match))

    def compute_average_precision(self) -> float:
        """Return the area under the interpolated precision-recall curve."""
        is_match = np.array([match for _, match in sorted(self._outcomes, reverse=True)], bool)
        precision = is_match.cumsum() / np.arange(1, len(is_match) + 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(envelope[is_match].sum() / max(self._target_count, 1))

    def compute_precision_recall(self, min_confidence: float) -> tuple[float, float]:
        matches = [match for confidence, match in self._outcomes if confidence >= min_confidence]
        return sum(matches) / max(len(matches), 1), sum(matches) / max(self._target_count, 1)
