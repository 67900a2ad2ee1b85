"""The detector's anchors, box decoding and losses."""

import math

import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import box_iou, generalized_box_iou

from resight.errors import ResightError
from resight.model_card import DetectorArchitecture
from resight.networks.detection_loss import (
    IGNORED_TARGET,
    POSITIVE_TARGET,
    UNLABELLED_TARGET,
    compute_detection_losses,
)
from resight.networks.detector import PersonDetector, build_anchors, decode_boxes

ANCHORS = build_anchors(64, 64)
TARGET_BOX = torch.tensor([10.0, 6.0, 38.0, 58.0])
PADDING_TARGET = 0


def create_outputs(box_xyxy):
    """Return (1, cells, 5) outputs with logit 0.

    Cells inside `box_xyxy` predict that box; the others predict a near-empty box.
    """
    centers, strides = ANCHORS[:, :2], ANCHORS[:, 2:]
    distances = torch.cat([centers - box_xyxy[:2], box_xyxy[2:] - centers], dim=1) / strides
    distances[~select_cells_inside(box_xyxy)] = 1e-3
    outputs = torch.cat([torch.zeros_like(strides), distances.log()], dim=1)
    return outputs[None].requires_grad_()


def compute_losses(outputs, kind, box_xyxy=TARGET_BOX):
    return compute_detection_losses(outputs, ANCHORS, box_xyxy[None, None], torch.tensor([[kind]]))


def compute_logit_gradients(kind):
    outputs = create_outputs(TARGET_BOX)
    score_loss, _ = compute_losses(outputs, kind)
    score_loss.backward()
    return outputs.grad[0, :, 0]


def select_cells_inside(box_xyxy):
    return ((ANCHORS[:, :2] > box_xyxy[:2]) & (ANCHORS[:, :2] < box_xyxy[2:])).all(1)


def test_detector_has_one_output_per_anchor():
    detector = PersonDetector(DetectorArchitecture("test_resnet", channels=8))
    anchors = build_anchors(64, 96)
    assert detector(torch.zeros(2, 3, 64, 96)).shape == (2, len(anchors), 5)
    assert len(anchors) == 8 * 12 + 4 * 6 + 2 * 3
    assert anchors[[0, 1, 12, -1]].tolist() == [[4, 4, 8], [12, 4, 8], [4, 12, 8], [80, 48, 32]]


def test_backbone_without_pyramid_is_rejected():
    with pytest.raises(ResightError, match=r"network\.backbone='test_vit'"):
        PersonDetector(DetectorArchitecture("test_vit"))


def test_decoded_distances_are_exponential_in_strides():
    outputs = torch.tensor([[[1.0, 1.0, 2.0, 3.0, 4.0]]]).log()
    boxes = decode_boxes(outputs, torch.tensor([[20.0, 28.0, 8.0]]))
    assert_close(boxes, torch.tensor([[[12.0, 12.0, 44.0, 60.0]]]))


@pytest.mark.parametrize("offset", [0, 1.5])
def test_box_loss_matches_torchvision_giou(offset):
    predicted_box = TARGET_BOX + offset
    _, box_loss = compute_losses(create_outputs(predicted_box), POSITIVE_TARGET)
    expected = 1 - generalized_box_iou(predicted_box[None], TARGET_BOX[None])
    assert box_loss.item() == pytest.approx(expected.item(), abs=1e-5)


def test_image_without_targets_has_only_background_loss():
    score_loss, box_loss = compute_losses(
        create_outputs(TARGET_BOX), PADDING_TARGET, torch.zeros(4)
    )
    assert score_loss.item() == pytest.approx(len(ANCHORS) * math.log(2))
    assert box_loss == 0


def test_positive_cells_lie_inside_target():
    is_positive = compute_logit_gradients(POSITIVE_TARGET) < 0
    assert is_positive.sum() >= 10
    assert select_cells_inside(TARGET_BOX)[is_positive].all()


def test_predictions_overlapping_ignored_target_have_no_score_loss():
    gradients = compute_logit_gradients(IGNORED_TARGET)
    iou = box_iou(decode_boxes(create_outputs(TARGET_BOX), ANCHORS)[0], TARGET_BOX[None])[:, 0]
    assert torch.equal(gradients == 0, iou > 0.35)
    assert gradients.min() == 0 < gradients.max()


def test_cells_in_unlabelled_region_have_no_score_loss():
    gradients = compute_logit_gradients(UNLABELLED_TARGET)
    assert torch.equal(gradients == 0, select_cells_inside(TARGET_BOX))
