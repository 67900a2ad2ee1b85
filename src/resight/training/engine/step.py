"""One optimization step, run eagerly or as a CUDA graph."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from resight.training.engine.distributed import get_rank, get_world_size
from resight.training.engine.optimizer import compute_lr_factor
from resight.training.recipe import BaseRecipe
from resight.training.tasks.base import Task

type StepFunction = Callable[[list[Tensor]], dict[str, Tensor]]

_WARMUP_STEP_COUNT = 3  # eager steps, which select kernels and allocate optimizer state


class StepRunner:
    """Runs steps. Batch, augmentation and learning rate depend only on the seed and `step`."""

    def __init__(self, task: Task, optimizer: torch.optim.Optimizer, recipe: BaseRecipe) -> None:
        self._task, self._recipe = task, recipe
        self.step_count = recipe.count_steps(task.steps_per_epoch)
        device = next(task.parameters()).device
        peak_lrs = [group["peak_lr"] for group in optimizer.param_groups]
        self._peak_lrs = torch.tensor(peak_lrs).to(device)
        # Learning rates are views of one tensor, so that a captured CUDA graph reads new values.
        self._learning_rates = self._peak_lrs.clone()
        for group, learning_rate in zip(optimizer.param_groups, self._learning_rates, strict=True):
            group["lr"], group["capturable"] = learning_rate, device.type == "cuda"
        is_distributed = get_world_size() > 1
        module = DistributedDataParallel(task, static_graph=True) if is_distributed else task
        # Not a bound method: that reference cycle would keep a finished run's device memory.
        self._run_step: StepFunction = partial(_update_weights, module, optimizer, recipe)
        if device.type == "cuda" and not is_distributed:
            self._run_step = CudaGraphStep(self._run_step)

    def __call__(self, step: int) -> dict[str, Tensor]:
        """Return the losses and the gradient norm, without synchronizing with the device."""
        rng = np.random.default_rng([self._recipe.seed, step])
        torch.manual_seed(int(rng.integers(2**62)) + get_rank())
        lr_factor = compute_lr_factor(step, self.step_count, self._recipe.optimizer)
        torch.mul(self._peak_lrs, lr_factor, out=self._learning_rates)
        if not self._task.training:
            self._task.train()
        return self._run_step(self._task.sample_batch(rng))


def _update_weights(
    module: nn.Module, optimizer: torch.optim.Optimizer, recipe: BaseRecipe, batch: list[Tensor]
) -> dict[str, Tensor]:
    optimizer.zero_grad()
    losses = module(batch)
    losses["loss"].backward()
    max_norm = recipe.optimizer.clip or torch.inf
    losses["gradient"] = nn.utils.clip_grad_norm_(module.parameters(), max_norm)
    optimizer.step()
    return {name: loss.detach() for name, loss in losses.items()}


class CudaGraphStep:
    """Captures `update_weights` as a CUDA graph and replays it, to avoid launch overhead."""

    def __init__(self, update_weights: StepFunction) -> None:
        self._update_weights = update_weights
        self._call_count = 0
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, batch: list[Tensor]) -> dict[str, Tensor]:
        self._call_count += 1
        if self._call_count <= _WARMUP_STEP_COUNT:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                losses = self._update_weights(batch)
            torch.cuda.synchronize()
            return losses
        if self._call_count == _WARMUP_STEP_COUNT + 1:
            self._static_batch = [tensor.clone() for tensor in batch]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._static_losses = self._update_weights(self._static_batch)
                self._static_values = torch.stack(
                    [loss.float() for loss in self._static_losses.values()]
                )
        for static_tensor, tensor in zip(self._static_batch, batch, strict=True):
            static_tensor.copy_(tensor)
        self._graph.replay()
        return dict(zip(self._static_losses, self._static_values.clone(), strict=True))
