"""Static int8 for the linear and convolution layers of a network.

Weights use 7 of their 8 bits. A CPU without VNNI adds pairs of products in 16 bits, and
2 x 255 x 63 is the most that fits. Two steps recover the lost accuracy: SmoothQuant (Xiao et al.
2023) moves outliers from the activations into the weights, and GPTQ (Frantar et al. 2023) rounds
each weight so as to cancel the error of those before it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from resight.networks.graph import build_inference_graph
from resight.networks.weights import AnyNetwork
from resight.type_aliases import Uint8Array

MAX_WEIGHT_CODE = 63
_SMOOTHQUANT_ALPHA = 0.7
_DAMPING = 0.01
_BATCH_PIXELS = 2**18


@dataclass
class _InputStatistics:
    """The statistics of one layer's inputs during calibration, per channel."""

    is_smoothed: bool  # whether the layer gets SmoothQuant and GPTQ
    low: Tensor = field(default_factory=lambda: torch.zeros(1))
    high: Tensor = field(default_factory=lambda: torch.zeros(1))
    moments: Tensor = field(default_factory=lambda: torch.zeros(1))  # (inputs, inputs)
    is_observed: bool = False

    def observe(self, layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        is_linear = isinstance(layer, nn.Linear)
        rows = (arguments[0] if is_linear else arguments[0].movedim(1, -1)).flatten(0, -2)
        self.low, self.high = self.low.minimum(rows.amin(0)), self.high.maximum(rows.amax(0))
        if self.is_smoothed:
            self.moments = self.moments + rows.T @ rows
        self.is_observed = True


class Int8Layer(nn.Module):
    """Replaces a layer during export, and emits ONNX's quantize and dequantize nodes."""

    codes: Tensor  # linear: (inputs, outputs); convolution: as its weight
    output_scale: Tensor
    input_scale: Tensor | None
    scale: Tensor
    zero_point: Tensor

    def __init__(self, layer: nn.Linear | nn.Conv2d, inputs: _InputStatistics) -> None:
        super().__init__()
        self.layer = layer
        weight, low, high, input_scale = layer.weight.detach(), inputs.low, inputs.high, None
        if inputs.is_smoothed:
            weight = weight.flatten(1)
            max_magnitude = high.maximum(-low).clamp(min=1e-5)
            input_scale = (
                weight.abs().amax(0).clamp(min=1e-5) ** (1 - _SMOOTHQUANT_ALPHA)
                / max_magnitude**_SMOOTHQUANT_ALPHA
            )
            weight, low, high = weight / input_scale, low * input_scale, high * input_scale
        output_scale = weight.flatten(1).abs().amax(1).clamp(min=1e-12) / MAX_WEIGHT_CODE
        if input_scale is None:
            codes = (weight / output_scale.view(-1, 1, 1, 1)).round()
        else:
            moments = inputs.moments * input_scale * input_scale[:, None]
            codes = _round_with_feedback(weight.T / output_scale, moments)
            if isinstance(layer, nn.Conv2d):
                codes, input_scale = codes.T[..., None, None], input_scale[:, None, None]
        scale = (high.max() - low.min()).clamp(min=1e-6) / 255
        self.register_buffer("codes", codes.to(torch.int8).contiguous())
        self.register_buffer("output_scale", output_scale)
        self.register_buffer("input_scale", input_scale)
        self.register_buffer("scale", scale)
        self.register_buffer("zero_point", (-low.min() / scale).round().to(torch.uint8))

    def forward(self, x: Tensor) -> Tensor:
        if self.input_scale is not None:
            x = x * self.input_scale
        node = torch.onnx.ops.symbolic
        x = node(
            "QuantizeLinear", (x, self.scale, self.zero_point), dtype=torch.uint8, shape=x.shape
        )
        x = node(
            "DequantizeLinear", (x, self.scale, self.zero_point), dtype=torch.float, shape=x.shape
        )
        weight: Tensor = node(
            "DequantizeLinear",
            (self.codes, self.output_scale),
            {"axis": int(isinstance(self.layer, nn.Linear))},
            dtype=torch.float,
            shape=self.codes.shape,
        )
        if isinstance(self.layer, nn.Conv2d):
            return self.layer._conv_forward(x, weight, self.layer.bias)
        return x @ weight if self.layer.bias is None else x @ weight + self.layer.bias


def find_quantizable_layers(module: nn.Module, prefix: str = "") -> list[str]:
    """Skips subclasses, which compute something else, and grouped convolutions, which lose much."""
    return [
        name
        for name, layer in module.named_modules(prefix=prefix)
        if type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1)
    ]


@torch.no_grad()
def quantize_layers(
    inputs: Iterable[tuple[AnyNetwork, Uint8Array]], names: Collection[str]
) -> dict[str, Int8Layer]:
    """Return the int8 replacements of the layers `names` that run.

    `inputs` pairs networks that have the same weights with (n, height, width, 3) images. The
    layers are calibrated on all of them together.
    """
    statistics: dict[str, _InputStatistics] = {}
    originals = {}
    for network, images in inputs:
        # Channels differ widely in range after a depthwise convolution.
        has_depthwise = any(isinstance(m, nn.Conv2d) and m.groups > 1 for m in network.modules())
        hooks = []
        for name in names:
            layer = originals[name] = network.get_submodule(name)
            is_smoothed = isinstance(layer, nn.Linear) or (
                has_depthwise and layer.kernel_size == (1, 1)
            )
            observer = statistics.setdefault(name, _InputStatistics(is_smoothed))
            hooks.append(layer.register_forward_pre_hook(observer.observe))
        graph = build_inference_graph(network)
        batch_size = max(1, _BATCH_PIXELS // (images.shape[1] * images.shape[2]))
        for batch in torch.from_numpy(images).split(batch_size):
            graph(batch)
        for hook in hooks:
            hook.remove()
    return {
        name: Int8Layer(layer, statistics[name])
        for name, layer in originals.items()
        if statistics[name].is_observed and isinstance(layer, nn.Linear | nn.Conv2d)
    }


def get_int8_tensors(layers: Mapping[str, Int8Layer]) -> dict[str, Tensor]:
    """Return the tensors that replace the layers' weights in `weights.safetensors`."""
    tensors = {}
    for name, layer in layers.items():
        tensors[f"{name}.weight"] = layer.codes
        tensors[f"{name}.weight.output_scale"] = layer.output_scale
        if layer.input_scale is not None:
            tensors[f"{name}.weight.input_scale"] = layer.input_scale
    return tensors


def replace_layers(network: nn.Module, layers: Mapping[str, Int8Layer]) -> None:
    for name, layer in layers.items():
        network.set_submodule(name, layer)


def _round_with_feedback(weights: Tensor, moments: Tensor) -> Tensor:
    """Round (inputs, outputs) `weights` row by row, propagating each error to the later rows."""
    damping = _DAMPING * moments.diag().mean().clamp(min=1e-12) * torch.eye(len(moments))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky((moments + damping).double()))
    factor = torch.linalg.cholesky(inverse).float()
    feedback = factor / factor.diag()
    codes = weights.contiguous().clone()
    errors = torch.zeros_like(codes)
    for index in range(len(codes)):
        compensated = codes[index] - feedback[index, :index] @ errors[:index]
        codes[index] = compensated.round().clamp(-MAX_WEIGHT_CODE, MAX_WEIGHT_CODE)
        errors[index] = compensated - codes[index]
    return codes
