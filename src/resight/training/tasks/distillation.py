"""The frozen teacher of knowledge distillation."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from resight.model_card import WEIGHTS_FILENAME, get_model_file, read_embedder_card
from resight.networks.embedder import Embedder
from resight.networks.weights import load_weights_file
from resight.training.engine.acceleration import (
    compile_backbone,
    forward_with_autocast,
    prepare_network,
)


class Teacher:
    """A frozen embedder. It is not an `nn.Module`, so the student's checkpoint excludes it."""

    def __init__(self, directory: Path, device: torch.device, *, use_compile: bool) -> None:
        self._embedder = load_weights_file(
            Embedder(read_embedder_card(directory).architecture),
            get_model_file(directory, WEIGHTS_FILENAME),
        )
        self.channels = self._embedder.channels
        prepare_network(self._embedder.requires_grad_(False), device)
        if use_compile:
            compile_backbone(self._embedder.backbone)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Resize (batch, 3, height, width) `images` in 0..1 and return their embeddings."""
        size = self._embedder.architecture.height, self._embedder.architecture.width
        images = functional.interpolate(images, size, mode="bilinear")
        return forward_with_autocast(self._embedder, images).embeddings
