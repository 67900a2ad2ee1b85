"""Person detection as a task for the training loop."""

import math
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_iou, nms

from resight.metrics.detection import DetectionScorer
from resight.networks.detection_loss import (
    IGNORED_TARGET,
    POSITIVE_TARGET,
    compute_detection_losses,
)
from resight.networks.detector import PersonDetector, build_anchors, decode_boxes
from resight.training.data.detection import DetectionTrainingData
from resight.training.data.image_store import PixelStore, copy_to_device
from resight.training.engine.acceleration import (
    disable_compilation,
    forward_with_autocast,
    prepare_network,
)
from resight.training.engine.distributed import get_rank_shard, validate_batch_size
from resight.training.recipe import DetectionRecipe
from resight.training.tasks.base import Task
from resight.training.transforms.augmentation import simulate_camera
from resight.training.transforms.mosaic import MOSAIC_TILES, build_mosaics

_MIN_VALIDATION_CONFIDENCE = 0.05
_NMS_IOU_THRESHOLD = 0.55


class DetectionTask(Task):
    anchors: Tensor
    geometry: Tensor
    targets: Tensor

    def __init__(
        self,
        detector: PersonDetector,
        scenes: DetectionTrainingData,
        recipe: DetectionRecipe,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.detector, self.scenes, self.recipe = detector, scenes, recipe
        self.pixels = PixelStore(scenes.pixels, device)
        self.batch_size = min(recipe.batch.images, len(scenes.probabilities))
        validate_batch_size(self.batch_size, "batch.images")
        self.steps_per_epoch = math.ceil(len(scenes.probabilities) / self.batch_size)
        for name, values in (
            ("anchors", build_anchors(recipe.mosaic.size, recipe.mosaic.size)),
            ("geometry", torch.from_numpy(scenes.geometry)),
            ("targets", torch.from_numpy(scenes.targets)),
        ):
            self.register_buffer(name, values, persistent=False)
        prepare_network(self, device)
        self._augment = torch.compile(_augment_batch, dynamic=False, disable=not recipe.compile)
        self._compute_losses = torch.compile(
            compute_detection_losses, dynamic=False, disable=not recipe.compile
        )
        if recipe.compile:
            detector.compile(dynamic=False)

    def get_pretrained_module(self) -> nn.Module:
        net: nn.Module = self.detector.backbone.net
        return net

    def sample_batch(self, rng: np.random.Generator) -> list[Tensor]:
        probabilities = self.scenes.probabilities
        rows = get_rank_shard(
            rng.choice(len(probabilities), len(MOSAIC_TILES) * self.batch_size, p=probabilities)
        )
        indices = copy_to_device(rows, self.anchors.device)
        return [self.pixels.get_uint8_batch(rows), self.geometry[indices], self.targets[indices]]

    def forward(self, batch: list[Tensor]) -> dict[str, Tensor]:
        pixels, geometry, targets = batch
        images, boxes, kinds = self._augment(pixels, geometry, targets, self.recipe)
        outputs = forward_with_autocast(self.detector, images).float()
        score_loss, box_loss = self._compute_losses(outputs, self.anchors, boxes, kinds)
        return {
            "loss": score_loss + self.recipe.loss.box * box_loss,
            "score": score_loss,
            "box": box_loss,
        }

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        validation_rows = range(len(self.scenes.probabilities), len(self.pixels))
        scorer = DetectionScorer()
        for rows in batched(validation_rows, self.batch_size, strict=False):
            with disable_compilation():
                outputs = forward_with_autocast(self.detector, self.pixels.get_batch(rows)).float()
            predictions = decode_boxes(outputs, self.anchors).cpu(), outputs[..., 0].sigmoid().cpu()
            for row, boxes, scores in zip(rows, *predictions, strict=True):
                is_confident = scores > _MIN_VALIDATION_CONFIDENCE
                boxes, scores = boxes[is_confident], scores[is_confident]
                kept_indices = nms(boxes, scores, _NMS_IOU_THRESHOLD)
                targets = self.scenes.targets[row]
                targets = targets[targets[:, 4] >= IGNORED_TARGET]
                iou = box_iou(boxes[kept_indices], torch.from_numpy(targets[:, :4]))
                scorer.add_image(
                    iou.numpy(), scores[kept_indices].numpy(), targets[:, 4] != POSITIVE_TARGET
                )
        return {"ap50": scorer.compute_average_precision()} if validation_rows else {}


def _augment_batch(
    pixels: Tensor, geometry: Tensor, targets: Tensor, recipe: DetectionRecipe
) -> tuple[Tensor, Tensor, Tensor]:
    images, boxes, kinds = build_mosaics(pixels, geometry, targets, recipe.mosaic.probability)
    return simulate_camera(images, recipe.augment), boxes, kinds
