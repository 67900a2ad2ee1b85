"""Segmentation as a task for the training loop: batches, DMF's loss and validation."""

import math
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from resight.metrics.masks import MaskScorer
from resight.networks.dmf import Dmf
from resight.networks.losses import compute_soft_iou_loss
from resight.training.data.image_store import PixelStore
from resight.training.data.occluders import mix_occluders, sample_occluders
from resight.training.data.segmentation import SegmentationTrainingData
from resight.training.engine.acceleration import (
    disable_compilation,
    forward_with_autocast,
    prepare_network,
)
from resight.training.engine.distributed import get_rank_shard, validate_batch_size
from resight.training.recipe import SegmentationRecipe
from resight.training.tasks.base import Task
from resight.training.transforms.augmentation import augment_batch


class SegmentationTask(Task):
    def __init__(
        self,
        dmf: Dmf,
        images: SegmentationTrainingData,
        recipe: SegmentationRecipe,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.dmf, self.pictures, self.recipe = dmf, images, recipe
        self.pixels = PixelStore(images.pixels, device)
        self.occluders = PixelStore(images.occluders, device)
        self.batch_size = min(recipe.batch.images, images.training_count)
        validate_batch_size(self.batch_size, "batch.images")
        self.steps_per_epoch = math.ceil(images.training_count / self.batch_size)
        prepare_network(self, device)
        if recipe.compile:
            dmf.compile(dynamic=False)

    def get_pretrained_module(self) -> nn.Module:
        net: nn.Module = self.dmf.backbone.net
        return net

    def sample_batch(self, rng: np.random.Generator) -> list[Tensor]:
        rows = get_rank_shard(
            rng.choice(self.pictures.training_count, self.batch_size, replace=False)
        )
        return [self.pixels.get_batch(rows), sample_occluders(self.occluders, len(rows), rng)]

    def forward(self, batch: list[Tensor]) -> dict[str, Tensor]:
        images, directory_occluders = batch
        negatives = images.roll(1, 0)
        occluders = mix_occluders(negatives, directory_occluders)
        images, _, masks = augment_batch(
            images, occluders, self.recipe.augment, negatives=negatives
        )
        log_odds = self._compute_log_odds(images)
        # With two classes, the softmax loss is the logistic loss of the logits' difference.
        softmax_loss = functional.binary_cross_entropy_with_logits(log_odds, masks[:, 0])
        iou_loss = compute_soft_iou_loss(log_odds.sigmoid(), masks[:, 0])
        loss = softmax_loss + self.recipe.loss.overlap * iou_loss
        return {"loss": loss, "softmax": softmax_loss, "overlap": iou_loss}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        rows = range(self.pictures.training_count, len(self.pixels))
        if not rows:
            return {}
        scorer = MaskScorer()
        for batch in batched(rows, self.batch_size, strict=False):
            with disable_compilation():
                probabilities = self._compute_log_odds(
                    self.pixels.get_batch(batch)[:, :3]
                ).sigmoid()
            masks = (255 * probabilities).round().byte().cpu().numpy()
            for row, mask in zip(batch, masks, strict=True):
                scorer.add_image(mask, self.pictures.pixels[row, :, :, 3])
        scores = scorer.compute_scores("held-out images")
        return {"max_f": scores.max_f, "mae": scores.mae, "iou": scores.iou}

    def _compute_log_odds(self, images: Tensor) -> Tensor:
        logits = forward_with_autocast(self.dmf, images)
        return logits[:, 1] - logits[:, 0]
