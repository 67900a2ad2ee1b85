"""Re-identification as a task for the training loop: PK batches, losses and validation."""

import copy
import math
from collections.abc import Mapping
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from resight.datasets.splits import is_cross_camera
from resight.metrics.ranking import LabelledEmbeddings, compute_ranking_metrics
from resight.model_registry import resolve_model_directory
from resight.networks.backbones import Backbone
from resight.networks.classifier import IdentityClassifier
from resight.networks.embedder import Embedder, EmbedderOutput
from resight.networks.losses import (
    compute_distillation_loss,
    compute_triplet_loss,
    compute_visibility_loss,
)
from resight.networks.multiview import MultiViewHead
from resight.progress import track_progress
from resight.training.data.image_store import PixelStore, copy_to_device
from resight.training.data.occluders import mix_occluders, sample_negative_indices, sample_occluders
from resight.training.data.reid import ReidTrainingData, get_dataset_index
from resight.training.data.sampler import IdentitySampler
from resight.training.engine.acceleration import (
    compile_backbone,
    disable_compilation,
    forward_with_autocast,
    prepare_network,
)
from resight.training.engine.distributed import get_rank_shard, validate_batch_size
from resight.training.recipe import ReidRecipe
from resight.training.tasks.base import Task
from resight.training.tasks.distillation import Teacher
from resight.training.transforms.augmentation import augment_batch

_INFERENCE_BATCH_SIZE = 128
_NECK_STATISTICS_BATCH_COUNT = 32
_SIZE_CONSISTENCY_WEIGHT = 2.0


class ReidTask(Task):
    def __init__(
        self, embedder: Embedder, crops: ReidTrainingData, recipe: ReidRecipe, device: torch.device
    ) -> None:
        super().__init__()
        self.crops, self.recipe, self.device = crops, recipe, device
        self.pixels = PixelStore(crops.pixels, device)
        self.occluders = PixelStore(crops.occluders, device)
        identities, self.labels = np.unique(
            [s.identity for s in crops.training], return_inverse=True
        )
        self.rows = np.array([crops.path_to_row[sample.path] for sample in crops.training])
        self._class_datasets = np.array([get_dataset_index(name) for name in identities])
        self.sampler = IdentitySampler(self.labels, recipe.batch, self._class_datasets)
        self._sizes = (recipe.network.height, recipe.network.width), *recipe.extra_sizes
        validate_batch_size(self.sampler.identities_per_batch, "batch.people")
        self.steps_per_epoch = self.sampler.steps_per_epoch
        self.embedder = embedder
        self.head = MultiViewHead(
            embedder.channels,
            len(identities),
            recipe.network.pooling,
            recipe.multiview,
            recipe.loss.label_smoothing,
            torch.from_numpy(self._class_datasets) if recipe.batch.dataset_groups else None,
        )
        self.teacher = None
        if recipe.teacher:
            self.teacher = Teacher(
                resolve_model_directory(recipe.teacher), device, use_compile=recipe.compile
            )
            self.to_teacher = nn.Linear(embedder.channels, self.teacher.channels, bias=False)
        prepare_network(self, device)
        self._start = copy.deepcopy(embedder.state_dict()) if recipe.average else {}
        self._public = (
            Backbone(recipe.network, pretrained=True).state_dict() if recipe.rewind else {}
        )
        self._augment = torch.compile(_augment_batch, dynamic=False, disable=not recipe.compile)
        if recipe.compile:
            compile_backbone(embedder.backbone)

    def get_pretrained_module(self) -> nn.Module:
        net: nn.Module = self.embedder.backbone.net
        return net

    def sample_batch(self, rng: np.random.Generator) -> list[Tensor]:
        # A shard contains whole identities, so no group of views is split across ranks.
        indices = get_rank_shard(self.sampler.sample_batch(rng))
        labels = self.labels[indices]
        return [
            self.pixels.get_batch(self.rows[indices]),
            copy_to_device(labels, self.device),
            copy_to_device(
                sample_negative_indices(labels, rng, self._class_datasets[labels]), self.device
            ),
            sample_occluders(self.occluders, len(indices), rng),
        ]

    def forward(self, batch: list[Tensor]) -> dict[str, Tensor]:
        images, labels, negative_indices, directory_occluders = batch
        recipe = self.recipe
        images, visibility_mask = self._augment(
            images, negative_indices, directory_occluders, recipe
        )
        teacher_embeddings = self.teacher(images) if self.teacher else None
        features_per_size = [self._embed_at_size(images, size) for size in self._sizes]
        losses: dict[str, Tensor] = {}
        for features in features_per_size:
            size_losses = self._compute_losses(
                features, labels, visibility_mask, teacher_embeddings
            )
            for name, loss in size_losses.items():
                losses[name] = losses.get(name, 0) + loss / len(features_per_size)
        if recipe.extra_sizes:
            target = features_per_size[0].embeddings.detach()
            cosines = [
                functional.cosine_similarity(f.embeddings, target) for f in features_per_size[1:]
            ]
            losses["size_consistency"] = 1 - torch.cat(cosines).mean()
            losses["loss"] = losses["loss"] + _SIZE_CONSISTENCY_WEIGHT * losses["size_consistency"]
        return losses

    def _embed_at_size(self, images: Tensor, size: tuple[int, int]) -> EmbedderOutput:
        if images.shape[2:] != size:
            images = functional.interpolate(images, size, mode="bicubic", antialias=True)
            images = images.clamp(0, 1)
        return forward_with_autocast(self.embedder, images)

    def _compute_losses(
        self,
        features: EmbedderOutput,
        labels: Tensor,
        visibility_mask: Tensor,
        teacher_embeddings: Tensor | None,
    ) -> dict[str, Tensor]:
        """Return the losses at one input size; `loss` is their weighted sum."""
        weights = self.recipe.loss
        losses = self.head(features, labels, self.embedder.neck)._asdict()
        total = weights.identity * losses.pop("total")
        auxiliary_losses = {}
        if weights.triplet:
            auxiliary_losses["triplet"] = compute_triplet_loss(features.pooled, labels)
        if features.visibility_logits is not None:
            auxiliary_losses["visibility"] = compute_visibility_loss(
                features.visibility_logits, visibility_mask
            )
        if teacher_embeddings is not None:
            auxiliary_losses["distillation"] = compute_distillation_loss(
                features.embeddings, self.to_teacher(features.embeddings), teacher_embeddings
            )
        total = total + sum(
            getattr(weights, name) * loss for name, loss in auxiliary_losses.items()
        )
        return {"loss": total, **losses, **auxiliary_losses}

    @torch.no_grad()
    def initialize_training(self) -> None:
        """Imprint the classifiers: a short run sees each identity too rarely to learn them."""
        if not self.recipe.imprint:
            return
        self.eval()
        indices = self.sampler.sample_every_identity(np.random.default_rng(self.recipe.seed))
        size = min(self._sizes, key=math.prod)
        outputs = []
        with disable_compilation(), track_progress("imprinting", len(indices)) as advance:
            for rows in batched(self.rows[indices], _INFERENCE_BATCH_SIZE, strict=False):
                outputs.append(self._embed_at_size(self.pixels.get_batch(rows)[:, :3], size).pooled)
                advance(len(rows))
        # Batch statistics, as in a training step: the running ones may be of other data.
        embeddings = self.embedder.neck.normalize_batch(torch.cat(outputs))
        labels = copy_to_device(self.labels[indices], self.device)
        for module in self.head.modules():
            if isinstance(module, IdentityClassifier):
                module.imprint_weights(embeddings, labels, self.recipe.imprint)

    def finalize_training(self) -> None:
        """Interpolate with the initial and pretrained weights, which reduces forgetting."""
        interpolate_weights(self.embedder, self._start, self.recipe.average)
        interpolate_weights(self.embedder.backbone, self._public, self.recipe.rewind)
        if self.recipe.rewind or self.recipe.extra_sizes:
            self.update_neck_statistics()

    @torch.no_grad()
    def update_neck_statistics(self) -> None:
        """Estimate the neck's mean and variance on training crops, over every input size."""
        self.eval()
        rng = np.random.default_rng(self.recipe.seed)
        pooled: list[Tensor] = []
        with disable_compilation():
            for _ in range(min(self.steps_per_epoch, _NECK_STATISTICS_BATCH_COUNT)):
                images = self.pixels.get_batch(self.rows[self.sampler.sample_batch(rng)])[:, :3]
                pooled += (self._embed_at_size(images, size).pooled for size in self._sizes)
        norm = self.embedder.neck.norm
        norm.running_var, norm.running_mean = torch.var_mean(torch.cat(pooled), 0)

    def validate(self) -> dict[str, float]:
        return score_embeddings(self.embed_validation_crops())

    @torch.no_grad()
    def embed_validation_crops(self) -> LabelledEmbeddings | None:
        samples = self.crops.validation
        if len(samples) == len({sample.identity for sample in samples}):  # no positive pairs
            return None
        rows = [self.crops.path_to_row[sample.path] for sample in samples]

        with disable_compilation():
            embeddings = [
                forward_with_autocast(self.embedder, self.pixels.get_batch(batch)[:, :3]).embeddings
                for batch in batched(rows, _INFERENCE_BATCH_SIZE, strict=False)
            ]
        use_cameras = is_cross_camera(samples)
        return LabelledEmbeddings(
            nn.functional.normalize(torch.cat(embeddings)).cpu().numpy(),
            [sample.identity for sample in samples],
            [str(sample.camera) if use_cameras else sample.path for sample in samples],
        )


def score_embeddings(crops: LabelledEmbeddings | None) -> dict[str, float]:
    if crops is None:
        return {}
    scores = compute_ranking_metrics(crops, crops, "held-out identities")
    return {"rank1": scores.rank1, "map": scores.map}


def interpolate_weights(
    network: nn.Module, other_weights: Mapping[str, Tensor], fraction: float
) -> None:
    for name, weights in network.state_dict().items():
        if fraction and weights.is_floating_point():
            weights.lerp_(other_weights[name].to(weights.device), fraction)


def _augment_batch(
    images: Tensor, negative_indices: Tensor, directory_occluders: Tensor, recipe: ReidRecipe
) -> tuple[Tensor, Tensor]:
    """Return the augmented images and their visibility masks."""
    negatives = images[negative_indices]
    occluders = mix_occluders(negatives, directory_occluders)
    return augment_batch(images, occluders, recipe.augment, recipe.multiview.views, negatives)[:2]
