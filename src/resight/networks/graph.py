"""Inference wrappers of the networks, used by the exporters and the torch runtime."""

import torch
from torch import Tensor, nn

from resight.model_card import DETECTOR_OUTPUT_NAMES, EMBEDDER_OUTPUT_NAMES, MASK_OUTPUT_NAME
from resight.networks.detector import PersonDetector, build_anchors, decode_boxes
from resight.networks.dmf import Dmf
from resight.networks.embedder import MIN_CELL_WEIGHT, Embedder, EmbedderOutput


def build_inference_graph(
    network: Embedder | Dmf | PersonDetector,
) -> EmbedderGraph | SegmenterGraph | DetectorGraph:
    if isinstance(network, PersonDetector):
        return DetectorGraph(network)
    return SegmenterGraph(network) if isinstance(network, Dmf) else EmbedderGraph(network)


class DetectorGraph(nn.Module):
    """Maps (batch, height, width, 3) uint8 RGB, sides multiples of 32, to candidate boxes.

    Outputs, before non-maximum suppression:

    - scores, (batch, cells), in 0..1;
    - boxes, (batch, cells, 4): xyxy in input pixels, not clipped.
    """

    outputs = DETECTOR_OUTPUT_NAMES

    def __init__(self, network: PersonDetector) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        predictions = self.network(images.permute(0, 3, 1, 2).float())
        anchors = build_anchors(images.shape[1], images.shape[2]).to(images.device)
        return predictions[..., 0].sigmoid(), decode_boxes(predictions, anchors)


class SegmenterGraph(nn.Module):
    """Maps (batch, height, width, 3) uint8 RGB to (batch, height, width) mask probabilities."""

    outputs = (MASK_OUTPUT_NAME,)

    def __init__(self, network: Dmf) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor]:
        logits = self.network(images.permute(0, 3, 1, 2).float())
        return ((logits[:, 1] - logits[:, 0]).sigmoid(),)  # the softmax of two classes


class EmbedderGraph(nn.Module):
    """Embeds (batch, height, width, 3) uint8 RGB. Normalization is part of the graph.

    Outputs:

    - embedding, (batch, dimensions), L2-normalized;
    - feature_map, (batch, dimensions, rows, columns): per-cell contributions that sum to the
      embedding;
    - visibility, (batch,): the unoccluded fraction of the crop; 1 without a visibility layer.
    """

    outputs = EMBEDDER_OUTPUT_NAMES

    def __init__(self, embedder: Embedder) -> None:
        super().__init__()
        self.embedder = embedder
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nchw_images = images.permute(0, 3, 1, 2).float()
        embeddings, contributions, visibility = self._embed_images(nchw_images)
        if self.embedder.architecture.mirror:
            mirrored, mirrored_contributions, _ = self._embed_images(nchw_images.flip(3))
            embeddings, contributions = (
                embeddings + mirrored,
                contributions + mirrored_contributions.flip(3),
            )
        norms = embeddings.square().sum(1, keepdim=True).sqrt().clamp(min=1e-12)
        return embeddings / norms, contributions / norms[:, :, None, None], visibility

    def _embed_images(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features: EmbedderOutput = self.embedder(images)
        if features.visibility_logits is None:
            visibility_map = torch.ones_like(features.feature_maps[:, 0])
        else:
            visibility_map = features.visibility_logits.sigmoid()
        return (
            features.embeddings,
            self._compute_contributions(features, visibility_map),
            visibility_map.mean((1, 2)),
        )

    def _compute_contributions(self, features: EmbedderOutput, visibility_map: Tensor) -> Tensor:
        """Decompose `features.embeddings` into a sum over the feature map's cells."""
        neck = self.embedder.neck
        if neck.power is not None:
            powers = features.feature_maps.clamp(min=1e-6).pow(neck.power)
            return features.embeddings[:, :, None, None] * powers / powers.sum((2, 3), keepdim=True)
        # Batch norm is affine. Its shift is distributed in proportion to the cell weights.
        assert neck.norm.running_var is not None
        scale = neck.norm.weight * (neck.norm.running_var + neck.norm.eps).rsqrt()
        shift = (features.embeddings - scale * features.pooled)[:, :, None, None]
        weights = (visibility_map + MIN_CELL_WEIGHT)[:, None]
        fractions = weights / weights.sum((2, 3), keepdim=True)
        cell_count = features.feature_maps.shape[2] * features.feature_maps.shape[3]
        return scale[:, None, None] * features.feature_maps / cell_count + shift * fractions
