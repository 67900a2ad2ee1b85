"""Mosaic augmentation transforms boxes and pixels consistently."""

import pytest
import torch

from resight.networks.detection_loss import IGNORED_TARGET, POSITIVE_TARGET
from resight.training.transforms.mosaic import MAX_TARGETS, build_mosaics

BATCH_SIZE, SIZE = 32, 64


def build_test_mosaics(box_xyxy, probability, scale_range=(0.6, 1.2)):
    """Build mosaics of black 48x64 images that each contain one white box."""
    torch.manual_seed(0)
    left, top, right, bottom = box_xyxy
    pixels = torch.zeros(4 * BATCH_SIZE, SIZE, SIZE, 3, dtype=torch.uint8)
    pixels[:, top:bottom, left:right] = 255
    geometry = torch.tensor([48, SIZE, *scale_range]).expand(len(pixels), 4)
    targets = torch.zeros(len(pixels), MAX_TARGETS, 5)
    targets[:, 0] = torch.tensor([*box_xyxy, POSITIVE_TARGET])
    return build_mosaics(pixels, geometry, targets, probability)


def rasterize_boxes(boxes, margin):
    centers = torch.arange(SIZE) + 0.5
    left, top, right, bottom = boxes.T[..., None, None]
    in_columns = (centers > left - margin) & (centers < right + margin)
    in_rows = (centers[:, None] > top - margin) & (centers[:, None] < bottom + margin)
    return (in_columns & in_rows).any(0)


@pytest.mark.parametrize(("probability", "max_box_count"), [(0, 1), (1, 4)])
def test_boxes_match_transformed_pixels(probability, max_box_count):
    images, boxes, kinds = build_test_mosaics((6, 14, 22, 54), probability)
    assert images.shape == (BATCH_SIZE, 3, SIZE, SIZE)
    assert (kinds > 0).sum(1).max() == max_box_count
    for image, image_boxes, image_kinds in zip(images, boxes, kinds, strict=True):
        valid_boxes = image_boxes[image_kinds > 0]
        assert (image[0, rasterize_boxes(valid_boxes, margin=-1)] > 0.9).all()
        assert (image[0, ~rasterize_boxes(valid_boxes, margin=1)] < 0.5).all()


def test_boxes_below_min_height_are_ignored():
    _, _, kinds = build_test_mosaics((10, 28, 30, 34), probability=1)
    assert kinds.max() == IGNORED_TARGET


def test_boxes_mostly_outside_their_tile_are_ignored():
    _, _, enlarged_kinds = build_test_mosaics((0, 0, 48, 64), 1, scale_range=(3.0, 3.0))
    _, _, reduced_kinds = build_test_mosaics((0, 0, 48, 64), 1, scale_range=(0.22, 0.22))
    assert (enlarged_kinds[:, :4] == IGNORED_TARGET).all()
    assert (reduced_kinds[:, :4] == POSITIVE_TARGET).all()
