"""Writing a model's weights and ONNX graph."""

import hashlib
import json
import logging
import struct
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import parametrize

from resight.errors import ResightError
from resight.io.atomic import write_atomically
from resight.model_card import (
    DETECTOR_STRIDE,
    AnyArchitecture,
    DetectorArchitecture,
    build_weights_metadata,
)
from resight.networks.graph import build_inference_graph
from resight.networks.weights import AnyNetwork

_OPSET = 20


class _UpcastToFloat32(nn.Module):
    def forward(self, weight: Tensor) -> Tensor:
        return weight.float()

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def convert_kernels_to_float16(
    network: nn.Module, excluded_layers: Collection[str] = ()
) -> dict[str, Tensor]:
    """Make convolutions store float16 and compute in float32. Return the tensors to save."""
    layers = [
        layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and name not in excluded_layers
    ]
    for layer in layers:
        layer.weight.data = layer.weight.data.half()
    tensors = dict(network.state_dict())
    for layer in layers:
        parametrize.register_parametrization(layer, "weight", _UpcastToFloat32(), unsafe=True)
    return tensors


def write_weights(path: Path, tensors: Mapping[str, Tensor], architecture: AnyArchitecture) -> None:
    """The same tensors and architecture always give the same bytes."""
    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(contiguous, dict(build_weights_metadata(architecture))))


def write_onnx_graph(path: Path, network: AnyNetwork, weights: Path) -> None:
    """Export with a dynamic batch size, and for a detector a dynamic height and width.

    The 8- and 16-bit tensors of `weights` are not stored again.
    """
    architecture, graph = network.architecture, build_inference_graph(network)
    dynamic_axes: dict[int, object] = {0: "batch"}
    if isinstance(architecture, DetectorArchitecture):
        height, width = 3 * DETECTOR_STRIDE, 5 * DETECTOR_STRIDE
        dynamic_axes |= {1: "height", 2: "width"}
    else:
        height, width = architecture.height, architecture.width
    example = torch.zeros(2, height, width, 3, dtype=torch.uint8)
    model = trace_module(graph, example, graph.outputs, dynamic_axes, architecture.backbone)
    _reference_external_tensors(model.graph, weights)
    path.write_bytes(model.SerializeToString())


def trace_module(
    graph: nn.Module,
    example: Tensor,
    output_names: Sequence[str],
    dynamic_axes: Mapping[int, object],
    backbone: str,
) -> onnx.ModelProto:
    """Convert `graph`, whose one input is named `images`. `backbone` is used in errors."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                graph,
                (example,),
                input_names=["images"],
                output_names=output_names,
                dynamic_shapes=(dynamic_axes,),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ResightError(f"cannot export {backbone} to ONNX: {cause}") from error
    assert program is not None
    model = program.model_proto
    _strip_debug_metadata(model.graph)
    return model


def _strip_debug_metadata(graph: onnx.GraphProto) -> None:
    """The exporter attaches stack traces, which contain local paths."""
    for part in (
        graph,
        *graph.node,
        *graph.initializer,
        *graph.value_info,
        *graph.input,
        *graph.output,
    ):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _reference_external_tensors(graph: onnx.GraphProto, weights: Path) -> None:
    """Point ONNX's external data at the byte ranges inside the safetensors file."""
    stored = weights.read_bytes()
    start = 8 + struct.unpack("<Q", stored[:8])[0]
    offsets = {}
    for entry in json.loads(stored[8:start]).values():
        if entry.get("dtype") in ("I8", "F16"):
            begin, end = (start + offset for offset in entry["data_offsets"])
            offsets[hashlib.sha256(stored[begin:end]).digest()] = begin
    for tensor in graph.initializer:
        if offset := offsets.get(hashlib.sha256(tensor.raw_data).digest()):
            onnx.external_data_helper.set_external_data(
                tensor, weights.name, offset, len(tensor.raw_data)
            )
            tensor.ClearField("raw_data")
