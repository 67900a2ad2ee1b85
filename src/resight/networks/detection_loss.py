"""The detector's losses, with task-aligned assignment (Feng et al. 2021).

Boxes are xyxy in the last dimension, and broadcast against each other.
"""

import torch
from torch import Tensor
from torch.nn import functional

from resight.networks.detector import decode_boxes

# Target kinds, in order of priority where an image has too many; 0 is padding.
POSITIVE_TARGET = 3
IGNORED_TARGET = 2  # a box whose detection is excluded from the score loss
UNLABELLED_TARGET = 1  # a region that may contain people without a box

_CELLS_PER_TARGET = 10
_IGNORED_IOU_THRESHOLD = 0.35


def compute_box_area(boxes: Tensor) -> Tensor:
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def intersect_boxes(first: Tensor, second: Tensor) -> Tensor:
    corners = first[..., :2].maximum(second[..., :2]), first[..., 2:].minimum(second[..., 2:])
    return torch.cat(corners, dim=-1)


def compute_detection_losses(
    outputs: Tensor, anchors: Tensor, targets: Tensor, kinds: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the score loss and the GIoU loss.

    Args:
        outputs: (batch, cells, 5), from `PersonDetector`.
        anchors: (cells, 3), from `build_anchors`.
        targets: (batch, targets, 4) boxes.
        kinds: (batch, targets) target kinds.
    """
    logits, boxes = outputs[..., 0], decode_boxes(outputs, anchors)
    soft_labels, matched_boxes, is_ignored = _assign_targets(
        logits.detach().sigmoid(), boxes.detach(), anchors, targets, kinds
    )
    normalizer = soft_labels.sum().clamp(min=1)
    score_errors = functional.binary_cross_entropy_with_logits(
        logits, soft_labels, reduction="none"
    )
    iou, union = _compute_iou_and_union(boxes, matched_boxes)
    corners = (
        boxes[..., :2].minimum(matched_boxes[..., :2]),
        boxes[..., 2:].maximum(matched_boxes[..., 2:]),
    )
    enclosing_area = compute_box_area(torch.cat(corners, dim=-1)) + 1e-6
    box_errors = 1 - iou + (enclosing_area - union) / enclosing_area
    return (score_errors * ~is_ignored).sum() / normalizer, (
        box_errors * soft_labels
    ).sum() / normalizer


def _compute_iou_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    intersection = compute_box_area(intersect_boxes(first, second))
    union = compute_box_area(first) + compute_box_area(second) - intersection + 1e-6
    return intersection / union, union


def _assign_targets(
    scores: Tensor, boxes: Tensor, anchors: Tensor, targets: Tensor, kinds: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's soft label, its target box, and whether its score has no loss."""
    left, top, right, bottom = targets[:, :, None].unbind(-1)
    x, y = anchors[:, 0], anchors[:, 1]
    is_inside = (x > left) & (x < right) & (y > top) & (y < bottom)  # (batch, targets, cells)
    kinds = kinds[..., None]
    iou, _ = _compute_iou_and_union(targets[:, :, None], boxes[:, None])
    is_candidate = is_inside & (kinds == POSITIVE_TARGET)
    alignment = (scores[:, None] ** 0.5 * iou**6 + 1e-20 * iou) * is_candidate
    cutoff = alignment.topk(_CELLS_PER_TARGET, dim=2).values[..., -1:]
    is_selected = is_candidate & (alignment >= cutoff)
    best_iou, target_index = (iou * is_selected).max(1)
    indices = torch.arange(targets.shape[1], device=targets.device)[:, None]
    is_selected = is_selected & (target_index[:, None] == indices)
    alignment = alignment * is_selected
    scale = (iou * is_selected).amax(2, keepdim=True) / (alignment.amax(2, keepdim=True) + 1e-30)
    is_ignored = ((iou > _IGNORED_IOU_THRESHOLD) & (kinds == IGNORED_TARGET)).any(1) & (
        best_iou == 0
    )
    is_ignored |= (is_inside & (kinds == UNLABELLED_TARGET)).any(1) & ~is_candidate.any(1)
    matched_boxes = targets.gather(1, target_index[..., None].expand(-1, -1, 4))
    return (alignment * scale).amax(1), matched_boxes, is_ignored
