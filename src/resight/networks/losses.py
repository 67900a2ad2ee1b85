"""Auxiliary losses that are not part of MVI2P or DMF."""

import torch
from torch import Tensor
from torch.nn import functional

_PAIRWISE_WEIGHT = 20  # compensates for the smaller magnitude of the squared errors
_RANKING_WEIGHT = 0.5
_RANKING_TEMPERATURE = 0.1


def compute_triplet_loss(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Return the soft-margin batch-hard triplet loss of (batch, channels) `embeddings`."""
    squared_norms = embeddings.square().sum(1)
    distances = (
        (squared_norms[:, None] + squared_norms - 2 * embeddings @ embeddings.T)
        .clamp(min=1e-6)
        .sqrt()
    )
    is_same = labels[:, None] == labels
    hardest_positive = distances.masked_fill(~is_same, 0).amax(1)
    hardest_negative = distances.masked_fill(is_same, torch.inf).amin(1)
    return functional.softplus(hardest_positive - hardest_negative).mean()


def compute_distillation_loss(
    embeddings: Tensor, projected: Tensor, teacher_embeddings: Tensor
) -> Tensor:
    """Return the sum of cosine, pairwise-similarity and ranking distillation losses.

    Args:
        embeddings: (batch, channels), the student's.
        projected: `embeddings`, projected to the teacher's dimension.
        teacher_embeddings: (batch, teacher channels).
    """
    embeddings, teacher_embeddings = (
        functional.normalize(embeddings),
        functional.normalize(teacher_embeddings),
    )
    cosine_loss = 1 - functional.cosine_similarity(projected, teacher_embeddings).mean()
    similarities, teacher_similarities = (
        embeddings @ embeddings.T,
        teacher_embeddings @ teacher_embeddings.T,
    )
    diagonal = torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
    log_neighbors, teacher_log_neighbors = (
        (matrix / _RANKING_TEMPERATURE).masked_fill(diagonal, -1e4).log_softmax(1)
        for matrix in (similarities, teacher_similarities)
    )
    ranking_loss = functional.kl_div(
        log_neighbors, teacher_log_neighbors, log_target=True, reduction="batchmean"
    )
    pairwise_loss = functional.mse_loss(similarities, teacher_similarities)
    return cosine_loss + _PAIRWISE_WEIGHT * pairwise_loss + _RANKING_WEIGHT * ranking_loss


def compute_soft_iou_loss(probabilities: Tensor, masks: Tensor) -> Tensor:
    """Return 1 - the soft IoU of (batch, height, width) tensors, averaged over images."""
    intersection = (probabilities * masks).sum((1, 2))
    return (
        1 - ((intersection + 1) / ((probabilities + masks).sum((1, 2)) - intersection + 1)).mean()
    )


def compute_visibility_loss(logits: Tensor, visibility_mask: Tensor) -> Tensor:
    """Compare (batch, rows, columns) logits with a (batch, 1, height, width) mask in 0..1."""
    fractions = functional.adaptive_avg_pool2d(visibility_mask, (logits.shape[1], logits.shape[2]))
    return functional.binary_cross_entropy_with_logits(logits, fractions[:, 0])
