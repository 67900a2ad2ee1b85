"""The interface between the training loop and a network with its data and losses."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor, nn


class Task(nn.Module, ABC):
    steps_per_epoch: int

    @abstractmethod
    def get_pretrained_module(self) -> nn.Module:
        """Return the timm model, whose layers get layer-wise learning rates."""

    @abstractmethod
    def sample_batch(self, rng: np.random.Generator) -> list[Tensor]:
        """Return this rank's shard of a batch, on the device. The shapes must be constant."""

    @abstractmethod
    def forward(self, batch: list[Tensor]) -> dict[str, Tensor]:
        """Return the batch's losses by name; `loss` is the one to minimize.

        It is captured in a CUDA graph, so it must not transfer values to or from the host.
        """

    def initialize_training(self) -> None:
        """Called before the first step, but not when a run resumes."""

    def finalize_training(self) -> None:
        """Called after the last step, before its validation."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Return the validation scores; `{}` if there is no validation data."""
