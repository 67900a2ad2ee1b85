"""The training loop, shared by all tasks."""

import logging
import math
import time
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor

from resight.errors import ResightError
from resight.progress import track_progress
from resight.training.engine.checkpoint import (
    CHECKPOINT_FILENAME,
    History,
    load_checkpoint,
    save_checkpoint,
)
from resight.training.engine.distributed import get_rank
from resight.training.engine.logger import open_epoch_logger
from resight.training.engine.optimizer import build_optimizer, compute_lr_factor
from resight.training.engine.step import StepRunner
from resight.training.recipe import BaseRecipe
from resight.training.tasks.base import Task

log = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_S = 30
_METRICS_INTERVAL_STEPS = 32  # reading a loss synchronizes the host with the device


def run_training_loop(task: Task, recipe: BaseRecipe, directory: Path) -> History:
    """Train `task`, resuming from the checkpoint in `directory` if there is one.

    In a distributed run, only rank 0 validates and writes files.

    Returns:
        One record per epoch. Epoch 0 has the validation scores before training.
    """
    is_main_process = get_rank() == 0
    optimizer = build_optimizer(task, task.get_pretrained_module(), recipe.optimizer)
    step_count = recipe.count_steps(task.steps_per_epoch)
    if (directory / CHECKPOINT_FILENAME).exists():
        start_step, history = load_checkpoint(directory / CHECKPOINT_FILENAME, task, optimizer)
        log.info("resuming after step %d of %d", start_step, step_count)
    else:
        task.initialize_training()
        initial_scores = task.eval().validate() if is_main_process else {}
        start_step, history = 0, [{"epoch": 0, "step": 0} | initial_scores]

    run_step = StepRunner(task, optimizer, recipe)
    pending_metrics: list[dict[str, Tensor]] = []
    last_save_time = last_read_time = time.monotonic()
    completed_epochs = (
        history if start_step == step_count else history[: start_step // task.steps_per_epoch + 1]
    )
    epoch_logger = (
        open_epoch_logger(directory, completed_epochs)
        if is_main_process
        else nullcontext(lambda _: None)
    )
    with epoch_logger as write_logs, track_progress("training", step_count, start_step) as advance:
        for step in range(start_step, step_count):
            pending_metrics.append(run_step(step))
            is_epoch_end = (step + 1) % task.steps_per_epoch == 0 or step + 1 == step_count
            is_checkpoint_due = time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_S
            should_save = is_main_process and (
                is_checkpoint_due or step + 1 in (task.steps_per_epoch, step_count)
            )
            if is_epoch_end or should_save or len(pending_metrics) == _METRICS_INTERVAL_STEPS:
                step_metrics = _copy_metrics_to_host(pending_metrics)
                seconds_per_step = (time.monotonic() - last_read_time) / len(step_metrics)
                for metrics in step_metrics:
                    learning_rate = recipe.optimizer.lr * compute_lr_factor(
                        history[-1]["step"], step_count, recipe.optimizer
                    )
                    timed_metrics = metrics | {
                        "lr": learning_rate,
                        "seconds_per_step": seconds_per_step,
                    }
                    _record_step(history, timed_metrics, task.steps_per_epoch)
                if step + 1 == step_count:
                    task.finalize_training()
                if is_main_process and is_epoch_end:
                    history[-1] |= task.eval().validate()
                    log.info("%s", ", ".join(f"{k} {v:.4g}" for k, v in history[-1].items()))
                if should_save:
                    save_checkpoint(
                        directory / CHECKPOINT_FILENAME, task, optimizer, step + 1, history
                    )
                    last_save_time = time.monotonic()
                if is_epoch_end:
                    write_logs(history)
                pending_metrics, last_read_time = [], time.monotonic()
            advance(1)
    return history


def _copy_metrics_to_host(pending_metrics: list[dict[str, Tensor]]) -> list[dict[str, float]]:
    values = torch.stack(
        [value.float() for metrics in pending_metrics for value in metrics.values()]
    )
    rows = values.view(len(pending_metrics), -1).tolist()
    return [dict(zip(pending_metrics[0], row, strict=True)) for row in rows]


def _record_step(history: History, metrics: dict[str, float], steps_per_epoch: int) -> None:
    """Add `metrics` to the current epoch's running means, which checkpoints store."""
    step = history[-1]["step"]
    if not math.isfinite(sum(metrics.values())):
        raise ResightError(
            f"the loss is NaN or infinite at step {step + 1}; the last checkpoint is unchanged: "
            "lower optimizer.lr and optimizer.head_lr, and train into a new directory"
        )
    epoch, step_in_epoch = divmod(step, steps_per_epoch)
    if step_in_epoch == 0:
        history.append({"epoch": epoch + 1})
    record = history[-1]
    record["step"] = step + 1
    for name, value in metrics.items():
        record[name] = (record.get(name, 0) * step_in_epoch + value) / (step_in_epoch + 1)
