"""Average precision, checked against precomputed values."""

import numpy as np
import pytest

from resight.metrics.detection import DetectionScorer


def score_images(*images):
    """Each image is (IoU per detection and target, confidences, is_ignored per target)."""
    scorer = DetectionScorer()
    for iou, confidences, is_ignored in images:
        iou_matrix = np.reshape(iou, (len(confidences), len(is_ignored)))
        scorer.add_image(iou_matrix, np.array(confidences), np.array(is_ignored, bool))
    return scorer


def test_average_precision_interpolates_over_images():
    # By confidence: true, false, true, true, with 4 targets. Precision 2/3 is raised to 3/4.
    scorer = score_images(
        ([[0.9, 0], [0, 0.5]], [0.9, 0.6], [False, False]),
        ([[0.49, 0], [0, 0.8]], [0.8, 0.7], [False, False]),
    )
    assert scorer.compute_average_precision() == pytest.approx((1 + 0.75 + 0.75) / 4)
    assert scorer.compute_precision_recall(0.7) == pytest.approx((2 / 3, 2 / 4))


def test_duplicate_with_lower_confidence_is_false_positive():
    scorer = score_images(([[0.9], [0.6]], [0.3, 0.8], [False]))
    assert scorer.compute_average_precision() == 1
    assert scorer.compute_precision_recall(0) == (0.5, 1)


def test_detections_of_ignored_target_are_not_counted():
    scorer = score_images(([[0.9, 0], [0.8, 0], [0, 0.7]], [0.9, 0.8, 0.1], [True, False]))
    assert scorer.compute_average_precision() == 1
    assert scorer.compute_precision_recall(0) == (1, 1)


@pytest.mark.parametrize(
    "image", [([], [], [False]), ([], [0.9], [])], ids=["no_detections", "no_targets"]
)
def test_empty_input_scores_zero(image):
    assert score_images(image).compute_average_precision() == 0
