"""Autocast, compilation and memory settings that speed up training."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from resight.errors import ResightError
from resight.inference.runtimes.torch import supports_bf16
from resight.training.recipe import AnyRecipe, ReidRecipe

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def forward_with_autocast[Result](network: Callable[[Tensor], Result], images: Tensor) -> Result:
    """Run `network` on (batch, 3, height, width) `images` in 0..1, in bf16 where supported.

    The input is scaled to 0..255 and made channels-last, to match `prepare_network`.
    """
    device = images.device
    with torch.autocast(device.type, torch.bfloat16, enabled=supports_bf16(device)):
        return network((255 * images).contiguous(memory_format=torch.channels_last))


def compile_backbone(backbone: nn.Module) -> None:
    """Compile a transformer's blocks, which share one compilation, or else the whole module."""
    blocks = [module for module in backbone.modules() if isinstance(module, Block)]
    for module in blocks or [backbone]:
        module.compile(dynamic=False)


def disable_compilation() -> AbstractContextManager[object]:
    """Return a context for eager execution; compiling costs more than validation saves."""
    return torch.compiler.set_stance("force_eager")


@contextmanager
def translate_out_of_memory(device: torch.device, recipe: AnyRecipe) -> Iterator[None]:
    """Convert running out of device memory to a `ResightError` that names the batch setting."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        setting = (
            f"batch.people={recipe.batch.people}"
            if isinstance(recipe, ReidRecipe)
            else f"batch.images={recipe.batch.images}"
        )
        raise ResightError(f"{device} is out of memory: free some, or lower {setting}") from error


def prepare_network(network: nn.Module, device: torch.device) -> None:
    """Move `network` to `device` in channels-last format, and tune that device's backend."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type != "cpu":
        torch.backends.cudnn.benchmark = True  # input shapes are constant within a run
        return
    for module in network.modules():
        if hasattr(module, "fused_attn"):
            # On a CPU, the fused kernel's backward pass takes a third of a step at 51 tokens.
            module.fused_attn = False  # type: ignore[assignment]
    if platform.libc_ver()[0] == "glibc":
        # Disable mmap and heap trimming, which cause page faults for every step's activations.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
