"""Saving and loading a run's state as one safetensors file."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from resight.errors import ResightError
from resight.io.atomic import write_atomically

CHECKPOINT_FILENAME = "checkpoint.safetensors"

type History = list[dict[str, Any]]


def save_checkpoint(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, step: int, history: History
) -> None:
    """Write `path` atomically. RNG state is omitted: it is derived from the seed and step."""
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    with write_atomically(path) as temporary_path:
        save_file(
            {name: value.contiguous() for name, value in tensors.items()},
            temporary_path,
            metadata={"step": str(step), "history": json.dumps(history)},
        )


def load_checkpoint(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[int, History]:
    """Restore `network` and `optimizer`; return the completed step count and the history."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ResightError(f"{path} is corrupt ({error}): delete it to restart training") from error
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    weights = {}
    states: dict[int, dict[str, torch.Tensor]] = {}
    for key, value in tensors.items():
        match key.split("/"):
            case ["network", name]:
                weights[name] = value
            case ["optimizer", index, name]:
                # The fused optimizer requires each moment to have its parameter's strides.
                template = parameters[int(index)] if name != "step" else value
                states.setdefault(int(index), {})[name] = torch.empty_like(template).copy_(value)
    network.load_state_dict(weights)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    return int(metadata["step"]), json.loads(metadata["history"])
