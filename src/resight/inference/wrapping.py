"""Giving a third-party re-ID graph the input and outputs of resight's own."""

from pathlib import Path
from typing import Any

import numpy as np

from resight.errors import ResightError
from resight.inference.runtimes.openvino import read_onnx_graph
from resight.model_card import Precision, Preprocessing, format_size


def read_foreign_graph(path: Path) -> Any:
    """Read an ONNX or OpenVINO graph that has one input of four axes."""
    if path.suffix.lower() not in (".onnx", ".xml") or not path.is_file():
        raise ResightError(f"{path} is not a model file: expected .onnx, or OpenVINO's .xml")
    try:
        graph = read_onnx_graph(path)
    except RuntimeError as error:
        raise ResightError(f"cannot read {path}: {summarize_error(error)}") from error
    if len(graph.inputs) != 1 or graph.input().partial_shape.rank != 4:
        shapes = ", ".join(str(port.partial_shape) for port in graph.inputs)
        raise ResightError(f"{path} has the inputs {shapes}: expected one batch of images")
    return graph


def resolve_input_size(graph: Any, size: tuple[int, int] | None) -> tuple[int, int]:
    """Return (height, width): the graph's where it is fixed, and else `size`."""
    sides = list(graph.input().partial_shape)
    height, width = sides[1:3] if _is_channels_last(graph) else sides[2:]
    if height.is_static and width.is_static:
        fixed_size = height.get_length(), width.get_length()
        if size not in (None, fixed_size):
            raise ResightError(f"the model's input is {format_size(fixed_size)}: omit `size`")
        return fixed_size
    if size is None:
        raise ResightError("the model accepts any input size: set `size` to its training size")
    return size


def get_precision(graph: Any) -> Precision:
    is_quantized = any(node.get_type_name() == "FakeQuantize" for node in graph.get_ops())
    return "int8" if is_quantized else "float32"


def wrap_graph(
    graph: Any, size: tuple[int, int], preprocessing: Preprocessing, output_name: str | None
) -> Any:
    """Return a graph from one uint8 RGB `images` to `embedding`, and a `visibility` of 1."""
    from openvino import Model
    from openvino import opset13 as ops

    is_channels_last = _is_channels_last(graph)
    graph.reshape([1, *size, 3] if is_channels_last else [1, 3, *size])
    features = _select_output(graph, output_name).get_node().input_value(0)
    for node in graph.get_ops():  # so that none can collide with the names below
        for port in node.outputs():
            port.set_names(set())

    images = ops.parameter([1, *size, 3], np.uint8, name="images")
    pixels = ops.convert(images, np.float32)
    if preprocessing.color_order == "bgr":
        pixels = ops.gather(pixels, [2, 1, 0], 3)
    pixels = ops.subtract(pixels, np.array(preprocessing.mean, np.float32))
    pixels = ops.divide(pixels, np.array(preprocessing.std, np.float32))
    if not is_channels_last:
        pixels = ops.transpose(pixels, [0, 3, 1, 2])
    (original,) = graph.get_parameters()
    converted = ops.convert(pixels, original.get_element_type())
    for consumer in original.output(0).get_target_inputs():
        consumer.replace_source_output(converted.output(0))

    flattened = ops.reshape(ops.convert(features, np.float32), [1, -1], False)
    outputs = {
        "embedding": ops.normalize_l2(flattened, [1], 1e-24, "max"),
        "visibility": ops.constant(np.ones(1, np.float32)),
    }
    for name, node in outputs.items():
        node.output(0).set_names({name})
    return Model([node.output(0) for node in outputs.values()], [images])


def save_graph(graph: Any, path: Path) -> None:
    """Write `path`, an .xml file, and the weights beside it."""
    from openvino import save_model

    save_model(graph, path, compress_to_fp16=False)


def summarize_error(error: RuntimeError) -> str:
    """OpenVINO's messages start with a trace of its source files, and end with the cause."""
    lines = [line.strip() for line in str(error).splitlines()]
    causes = [line for line in lines if line and not line.startswith(("Exception from", "Check '"))]
    return " ".join(causes)[:300] or type(error).__name__


def _is_channels_last(graph: Any) -> bool:
    shape = graph.input().partial_shape
    if shape[1] != 3 and shape[3] != 3 and shape[1].is_static:
        raise ResightError(f"the model's input is {shape}: expected 3 colour channels")
    return bool(shape[1] != 3 and shape[3] == 3)


def _select_output(graph: Any, name: str | None) -> Any:
    outputs = [port for port in graph.outputs if name is None or name in port.names]
    if len(outputs) != 1:
        choices = ", ".join(f"{min(p.names, default='')} {p.partial_shape}" for p in graph.outputs)
        raise ResightError(f"set `output` to the embedding, among the model's outputs: {choices}")
    shape = outputs[0].partial_shape
    if shape.is_static and sum(side > 1 for side in shape.to_shape()) != 1:
        raise ResightError(f"the model's output is {shape}: expected one embedding per image")
    return outputs[0]
