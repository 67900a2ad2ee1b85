"""The identity classifier that trains an embedder."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class IdentityClassifier(nn.Linear):
    """A linear classifier without bias, and its cross-entropy loss.

    Args:
        channels: The embedding's dimension.
        identity_count: The number of classes.
        label_smoothing: The probability mass spread over the candidate classes.
        class_datasets: (identity_count,) dataset indices. If given, a sample's candidates are the
            identities of its own dataset, so that the loss does not reward telling datasets apart.
    """

    class_datasets: Tensor

    def __init__(
        self,
        channels: int,
        identity_count: int,
        label_smoothing: float,
        class_datasets: Tensor | None = None,
    ) -> None:
        super().__init__(channels, identity_count, bias=False)
        nn.init.normal_(self.weight, std=0.001)
        self.label_smoothing = label_smoothing
        if class_datasets is None:
            class_datasets = torch.zeros(identity_count, dtype=torch.int64)
        self.register_buffer("class_datasets", class_datasets, persistent=False)

    @torch.no_grad()
    def imprint_weights(self, embeddings: Tensor, labels: Tensor, scale: float) -> None:
        """Set each class's weights to its mean embedding, so that a logit is `scale` x cosine.

        `embeddings` is (n, channels), and `labels` must include every class. Each dataset's mean
        is subtracted, because it does not distinguish that dataset's classes.
        """
        means = torch.zeros_like(self.weight).index_add_(0, labels, embeddings)
        means /= labels.bincount()[:, None]
        for dataset_index in self.class_datasets.unique():
            rows = self.class_datasets == dataset_index
            means[rows] -= means[rows].mean(0)
        self.weight.copy_(functional.normalize(means) * scale / embeddings.norm(dim=1).mean())

    def compute_log_probabilities(
        self, embeddings: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return (batch, identity_count) log probabilities, and the mask of candidate classes."""
        logits = self(embeddings)
        is_candidate = self.class_datasets == self.class_datasets[labels, None]
        return logits.masked_fill(~is_candidate, -1e4).log_softmax(1), is_candidate

    def compute_loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Return the mean cross-entropy of (batch, channels) `embeddings`."""
        log_probabilities, is_candidate = self.compute_log_probabilities(embeddings, labels)
        target_log_probability = log_probabilities.gather(1, labels[:, None])[:, 0]
        mean_log_probability = (log_probabilities * is_candidate).sum(1) / is_candidate.sum(1)
        return -target_log_probability.lerp(mean_log_probability, self.label_smoothing).mean()
