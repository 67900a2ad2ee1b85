"""Max F-beta, MAE and IoU of masks, as the saliency benchmarks define them."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.errors import ResightError
from resight.results import MaskScores, PrecisionRecallCurve
from resight.type_aliases import Uint8Array

BETA_SQUARED = 0.3
_LEVEL_COUNT = 256
_BINARY_THRESHOLD = 128


class MaskScorer:
    """Accumulates scores per image, from two histograms each. It stores no mask."""

    def __init__(self) -> None:
        self.image_count = 0
        self._curves = np.zeros(
            (3, _LEVEL_COUNT)
        )  # sums of precision, recall and F-beta by threshold
        self._error = self._iou = 0.0

    def add_image(self, predicted: Uint8Array, ground_truth: Uint8Array) -> None:
        """Both are (height, width) uint8. The object is where `ground_truth` is above 128."""
        if (
            predicted.shape != ground_truth.shape
            or not predicted.dtype == ground_truth.dtype == np.uint8
        ):
            raise ResightError(
                f"expected two uint8 masks of one shape, got {predicted.dtype} {predicted.shape} "
                f"and {ground_truth.dtype} {ground_truth.shape}"
            )
        image = Image.fromarray(predicted)
        histogram = np.array(image.histogram())
        foreground = np.array(image.histogram(Image.fromarray(ground_truth > _BINARY_THRESHOLD)))
        background = histogram - foreground
        values = _normalize_levels(histogram)
        union = foreground.sum() + background[_BINARY_THRESHOLD:].sum()
        self._curves += _compute_curves(values, foreground, histogram)
        self._error += float(foreground @ (1 - values) + background @ values) / predicted.size
        self._iou += float(foreground[_BINARY_THRESHOLD:].sum() / union) if union else 1.0
        self.image_count += 1

    def compute_scores(self, protocol: str) -> MaskScores:
        max_f = max(self.compute_curve().f_beta)
        count = self.image_count
        return MaskScores(max_f, self._error / count, self._iou / count, count, protocol)

    def compute_curve(self) -> PrecisionRecallCurve:
        if not self.image_count:
            raise ResightError("no image could be scored: each needs a readable mask of its size")
        precision, recall, f_beta = (self._curves / self.image_count).tolist()
        return PrecisionRecallCurve(tuple(precision), tuple(recall), tuple(f_beta))


def _normalize_levels(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return each grey level's value after the customary min-max scaling to 0..1."""
    values = np.arange(_LEVEL_COUNT) / 255
    low, high = values[np.flatnonzero(counts)[[0, -1]]]
    return values if low == high else ((values - low) / (high - low)).clip(0, 1)


def _compute_curves(
    values: NDArray[np.float64], foreground: NDArray[np.int64], histogram: NDArray[np.int64]
) -> NDArray[np.float64]:
    """(3, thresholds): precision, recall and F-beta of the pixels at or above each threshold."""
    levels = (values * 255).astype(np.uint8)
    true_positives, predicted_positives = (
        np.bincount(levels, counts, _LEVEL_COUNT)[::-1].cumsum()[::-1]
        for counts in (foreground, histogram)
    )
    precision, recall = (
        true_positives / predicted_positives.clip(1),
        true_positives / max(true_positives[0], 1),
    )
    denominator = np.where(true_positives, BETA_SQUARED * precision + recall, 1)
    return np.stack([precision, recall, (1 + BETA_SQUARED) * precision * recall / denominator])
