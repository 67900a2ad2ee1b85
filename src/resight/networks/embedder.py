"""The embedder network, which maps a crop to an embedding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from resight.model_card import EmbedderArchitecture
from resight.networks.backbones import Backbone

MIN_CELL_WEIGHT = 1e-3  # keeps the embedding of a fully occluded crop defined


class Neck(nn.Module):
    """Pooling followed by batch norm: maps a feature map to an embedding."""

    def __init__(self, channels: int, pooling: str) -> None:
        super().__init__()
        # A generalised mean (GeM) needs positive features, which a transformer's are not.
        self.power = nn.Parameter(torch.tensor(3.0)) if pooling == "gem" else None
        self.norm = nn.BatchNorm1d(channels)
        self.norm.bias.requires_grad_(False)  # a bias would shift the origin of cosines

    def pool(self, feature_maps: Tensor) -> Tensor:
        """(batch, channels, rows, columns) -> (batch, channels)."""
        if self.power is None:
            return feature_maps.mean((2, 3))
        return feature_maps.clamp(min=1e-6).pow(self.power).mean((2, 3)).pow(1 / self.power)

    def normalize_batch(self, pooled: Tensor) -> Tensor:
        """Apply batch norm with the statistics of `pooled`; the running ones stay unchanged."""
        norm = self.norm
        return functional.batch_norm(pooled, None, None, norm.weight, norm.bias, training=True)

    def forward(self, feature_maps: Tensor) -> Tensor:
        embeddings: Tensor = self.norm(self.pool(feature_maps))
        return embeddings


class EmbedderOutput(NamedTuple):
    """The embedder's outputs for a batch, all float32."""

    feature_maps: Tensor  # (batch, channels, rows, columns): F, weighted by visibility if enabled
    visibility_logits: Tensor | None  # (batch, rows, columns)
    pooled: Tensor  # (batch, channels), before batch norm
    embeddings: Tensor  # (batch, channels): f, after batch norm and not L2-normalized


class Embedder(nn.Module):
    """Backbone -> feature map -> weighting by visibility -> pooling -> batch norm."""

    def __init__(
        self,
        architecture: EmbedderArchitecture,
        *,
        pretrained: bool = False,
        dynamic_size: bool = False,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = Backbone(architecture, pretrained=pretrained, dynamic_size=dynamic_size)
        self.channels = self.backbone.channels
        self.visibility = nn.Conv2d(self.channels, 1, 1) if architecture.visibility else None
        self.neck = Neck(self.channels, architecture.pooling)

    def forward(self, images: Tensor) -> EmbedderOutput:
        """Embed `images`, (batch, 3, height, width) float RGB in 0..255."""
        feature_maps = self.backbone(images).float()
        with torch.autocast(images.device.type, enabled=False):
            logits = None
            if self.visibility is not None:
                logits = self.visibility(feature_maps)
                # Detached, so that only the visibility loss trains the visibility layer.
                cell_weights = logits.detach().sigmoid() + MIN_CELL_WEIGHT
                feature_maps = feature_maps * (
                    cell_weights / cell_weights.mean((2, 3), keepdim=True)
                )
                logits = logits[:, 0]
            pooled = self.neck.pool(feature_maps)
            return EmbedderOutput(feature_maps, logits, pooled, self.neck.norm(pooled))
