"""Loading float or int8 tensors from `weights.safetensors` into a network."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import Tensor

from resight.errors import ResightError
from resight.model_card import (
    AnyArchitecture,
    DetectorArchitecture,
    EmbedderArchitecture,
    read_stored_architecture,
)
from resight.networks.detector import PersonDetector
from resight.networks.dmf import Dmf
from resight.networks.embedder import Embedder

type AnyNetwork = Embedder | Dmf | PersonDetector


def build_network(architecture: AnyArchitecture) -> AnyNetwork:
    """Build the network of `architecture` with random weights."""
    if isinstance(architecture, EmbedderArchitecture):
        return Embedder(architecture)
    if isinstance(architecture, DetectorArchitecture):
        return PersonDetector(architecture)
    return Dmf(architecture)


def load_weights_file[Network: AnyNetwork](network: Network, path: Path) -> Network:
    """As `load_weights`, from a file whose input size may differ from `network`'s."""
    tensors, name = load_file(path), "backbone.net.pos_embed"
    if isinstance(network, Embedder) and isinstance(net := network.backbone.net, VisionTransformer):
        stored = read_stored_architecture(path, EmbedderArchitecture)
        patch_height, patch_width = net.patch_embed.patch_size
        stored_grid_size = stored.height // patch_height, stored.width // patch_width
        if name in tensors and stored_grid_size != tuple(net.patch_embed.grid_size):
            # The same resampling as in training with `extra_sizes`.
            prefix_token_count = 0 if net.no_embed_class else net.num_prefix_tokens
            tensors[name] = resample_abs_pos_embed(
                tensors[name], net.patch_embed.grid_size, stored_grid_size, prefix_token_count
            )
    return load_weights(network, tensors)


def load_weights[Network: AnyNetwork](network: Network, tensors: Mapping[str, Tensor]) -> Network:
    """Dequantize and load `tensors`, and return `network` in evaluation mode.

    Raises:
        ResightError: A tensor is missing, is unexpected or has the wrong shape.
    """
    tensors = dict(tensors)
    for name in [name for name, tensor in tensors.items() if tensor.dtype == torch.int8]:
        quantized, output_scale = tensors[name], tensors.pop(f"{name}.output_scale")
        input_scale = tensors.pop(f"{name}.input_scale", 1)
        if quantized.ndim == 2:  # linear, stored as (inputs, outputs) for the graph to share
            tensors[name] = (quantized * output_scale).T * input_scale
        else:
            tensors[name] = quantized * output_scale.view(-1, 1, 1, 1) * input_scale
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        backbone = network.architecture.backbone
        raise ResightError(f"the weights do not match backbone={backbone!r}: {cause}") from error
    network.eval()
    return network
