"""MVI2P: multi-view information integration and propagation. Used in training only.

A batch is a sequence of groups, each of M consecutive views of one identity. Equation numbers
are the paper's.
"""

from typing import Annotated, Literal, NamedTuple

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from resight.model_card import StrictStruct
from resight.networks.classifier import IdentityClassifier
from resight.networks.embedder import EmbedderOutput, Neck


class MultiViewSettings(StrictStruct, frozen=True):
    """The defaults are the paper's; the other choices are its released code's."""

    enabled: bool = True
    views: Annotated[int, Meta(ge=1)] = 4
    weight: Annotated[float, Meta(ge=0)] = 0.007
    localize: bool = True
    quantify: bool = True
    view_weights: Literal["softmax", "share"] = "softmax"
    norm: Literal["image", "batch"] = "image"
    targets: Literal["group", "leading"] = "group"


def compute_activation_maps(feature_maps: Tensor, class_weights: Tensor) -> Tensor:
    """Equation 2, scaled to 0..1 per image.

    (batch, channels, rows, columns) and (batch, channels) -> (batch, 1, rows, columns).
    """
    activations = (class_weights[:, None] @ feature_maps.flatten(2)).view_as(feature_maps[:, :1])
    activations = activations - activations.amin((2, 3), keepdim=True)
    return activations / activations.amax((2, 3), keepdim=True).clamp(min=1e-12)


def localize_features(feature_maps: Tensor, class_weights: Tensor) -> Tensor:
    """Equation 3: weight `feature_maps` by the true identity's class activation map."""
    return feature_maps * compute_activation_maps(feature_maps.detach(), class_weights.detach())


def compute_view_weights(probabilities: Tensor, method: str) -> Tensor:
    """Equation 4: (groups, views) probabilities of the true identity -> weights that sum to 1."""
    if method == "softmax":
        return probabilities.softmax(1)
    probabilities = probabilities.clamp(min=1e-30)
    return probabilities / probabilities.sum(1, keepdim=True)


def integrate_views(feature_maps: Tensor, weights: Tensor) -> Tensor:
    """Equations 5 and 6: the weighted sum of each group's maps.

    (groups * views, channels, rows, columns) and (groups, views) -> (groups, channels, ...).
    """
    cells = feature_maps.permute(0, 2, 3, 1)  # channels-last order, so reshape does not copy
    summed = weights[:, None] @ cells.reshape(*weights.shape, -1)
    return summed.view(len(weights), *cells.shape[1:]).permute(0, 3, 1, 2)


def compute_propagation_loss(
    embeddings: Tensor, integrated: Tensor, norm: str, targets: str
) -> Tensor:
    """Equation 8: return the L2 distance of each view's embedding from its group's.

    Args:
        embeddings: (groups * views, channels).
        integrated: (groups, channels).
        norm: `MultiViewSettings.norm`.
        targets: `MultiViewSettings.targets`.
    """
    target_embeddings = integrated.repeat_interleave(len(embeddings) // len(integrated), dim=0)
    if targets == "leading":  # the first `group_count` rows keep their target; the rest get zero
        group_count = len(integrated)
        target_embeddings = functional.pad(
            target_embeddings[:group_count], (0, 0, 0, len(embeddings) - group_count)
        )
    distances: Tensor = torch.linalg.vector_norm(
        target_embeddings - embeddings, dim=1 if norm == "image" else None
    )
    return distances.mean()


class MultiViewLosses(NamedTuple):
    identity: Tensor  # equation 1
    integrated_identity: Tensor  # equation 7
    propagation: Tensor  # equation 8
    total: Tensor  # equation 9


class MultiViewHead(nn.Module):
    """The two classifiers and the multi-view branch; if disabled, the paper's baseline."""

    def __init__(
        self,
        channels: int,
        identity_count: int,
        pooling: str,
        settings: MultiViewSettings,
        label_smoothing: float,
        class_datasets: Tensor | None = None,
    ) -> None:
        """`class_datasets` is as for `IdentityClassifier`."""
        super().__init__()
        self.settings = settings
        options = channels, identity_count, label_smoothing, class_datasets
        self.classifier = IdentityClassifier(*options)
        if settings.enabled:
            self.integrated_neck = Neck(channels, pooling)
            self.integrated_classifier = IdentityClassifier(*options)

    def forward(self, features: EmbedderOutput, labels: Tensor, neck: Neck) -> MultiViewLosses:
        """Compute the losses for (batch,) `labels`. `neck` produced `features.embeddings`."""
        settings = self.settings
        identity_loss = self.classifier.compute_loss(features.embeddings, labels)
        if not settings.enabled:
            zero = torch.zeros_like(identity_loss)
            return MultiViewLosses(identity_loss, zero, zero, identity_loss)

        feature_maps = features.feature_maps
        if settings.localize:
            feature_maps = localize_features(feature_maps, self.classifier.weight[labels])
        weights = feature_maps.new_full(
            (len(feature_maps) // settings.views, settings.views), 1 / settings.views
        )
        if settings.quantify:
            probabilities = self._compute_target_probabilities(feature_maps, labels, neck).view_as(
                weights
            )
            weights = compute_view_weights(probabilities, settings.view_weights)
        integrated = self.integrated_neck(integrate_views(feature_maps, weights))

        integrated_identity = self.integrated_classifier.compute_loss(
            integrated, labels[:: settings.views]
        )
        propagation = compute_propagation_loss(
            features.embeddings, integrated, settings.norm, settings.targets
        )
        total = identity_loss + integrated_identity + settings.weight * propagation
        return MultiViewLosses(identity_loss, integrated_identity, propagation, total)

    @torch.no_grad()
    def _compute_target_probabilities(
        self, feature_maps: Tensor, labels: Tensor, neck: Neck
    ) -> Tensor:
        """Return the classifier's (batch,) probability of each feature map's true identity."""
        # Use batch statistics: localized maps must not update the neck's running statistics.
        embeddings = neck.normalize_batch(neck.pool(feature_maps))
        log_probabilities, _ = self.classifier.compute_log_probabilities(embeddings, labels)
        return log_probabilities.gather(1, labels[:, None])[:, 0].exp()
