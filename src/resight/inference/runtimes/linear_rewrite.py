"""Rewriting int8 linear layers as convolutions, for CPUs without VNNI.

There OpenVINO runs an int8 matrix product in a generic kernel that is no faster than float32, and
the same product as a convolution of width 1 in a kernel that is 2.5 times as fast. The arithmetic
is the same. A channels-last convolution reads (batch, tokens, channels) as it is, so the
transpositions around it move no data.
"""

from typing import Any

import numpy as np

_SWAP_TOKENS_AND_CHANNELS = [0, 2, 1]
_ELEMENTWISE_TYPES = frozenset({"Add", "Subtract", "Multiply", "Gelu", "FakeQuantize", "Convert"})


def has_slow_int8_linear(core: Any) -> bool:
    """Whether OpenVINO selects its generic kernel for an int8 linear layer on this CPU."""
    from openvino import Model, opset13

    tokens = opset13.parameter([1, 16, 64], np.float32)
    low, high = np.float32(0), np.float32(255)
    codes = opset13.constant(np.ones((64, 64), np.int8))
    weights = opset13.multiply(opset13.convert(codes, np.float32), np.float32(0.5))
    quantized = opset13.fake_quantize(tokens, low, high, low, high, 256)
    graph = Model([opset13.matmul(quantized, weights, False, False)], [tokens])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "SNIPPETS_MODE": "DISABLE"}
    nodes = core.compile_model(graph, "CPU", settings).get_runtime_model().get_ops()
    return any(node.rt_info["primitiveType"].astype(str).startswith("jit_gemm") for node in nodes)


def rewrite_linear_layers(graph: Any) -> None:
    """Replace each int8 linear layer of `graph`, in place."""
    for matmul in _find_int8_linear_nodes(graph):
        _rewrite_as_convolution(matmul)


def _find_int8_linear_nodes(graph: Any) -> list[Any]:
    """Return the products of (batch, tokens, channels) with dequantized int8 weights."""
    return [
        node
        for node in graph.get_ordered_ops()
        if node.get_type_name() == "MatMul"
        and node.get_input_partial_shape(0).rank == 3
        and not (node.get_transpose_a() or node.get_transpose_b())
        and _get_int8_weights(node)
    ]


def _rewrite_as_convolution(matmul: Any) -> None:
    """Replace `matmul` and the elementwise nodes that follow it.

    Those move before the closing transposition, where OpenVINO fuses them into the convolution.
    """
    from openvino import opset13

    codes, scales = _get_int8_weights(matmul)
    kernel = opset13.constant(np.ascontiguousarray(codes.data.T)[..., None])
    weights = opset13.multiply(opset13.convert(kernel, np.float32), _to_channel_column(scales, 0))
    source = matmul.input_value(0)
    if "restores_layout" in source.get_node().rt_info:
        channels_first = source.get_node().input_value(0)
    else:
        channels_first = opset13.transpose(source, _SWAP_TOKENS_AND_CHANNELS)
    last = opset13.convolution(channels_first, weights, [1], [0], [0], [1])
    matmul.output(0).replace(last.output(0))
    while follower := _get_elementwise_follower(last):
        for constant in follower.inputs()[1:]:
            constant.replace_source_output(_to_channel_column(constant.get_source_output(), 1))
        follower.validate_and_infer_types()
        last = follower
    consumers = last.output(0).get_target_inputs()
    restored = opset13.transpose(last, _SWAP_TOKENS_AND_CHANNELS)
    restored.rt_info["restores_layout"] = True
    for consumer in consumers:
        consumer.replace_source_output(restored.output(0))


def _get_int8_weights(matmul: Any) -> Any:
    product = matmul.input_value(1).get_node()
    if product.get_type_name() != "Multiply":
        return None
    converted, scales = product.input_values()
    if converted.get_node().get_type_name() != "Convert":
        return None
    codes = converted.get_node().input_value(0).get_node()
    is_int8 = codes.get_type_name() == "Constant" and codes.get_element_type().to_string() == "i8"
    if is_int8 and len(codes.shape) == 2 and _is_channel_constant(scales):
        return codes, scales
    return None


def _get_elementwise_follower(node: Any) -> Any:
    consumers = node.output(0).get_target_inputs()
    if len(consumers) != 1:
        return None
    (consumer,) = consumers
    follower = consumer.get_node()
    is_elementwise = follower.get_type_name() in _ELEMENTWISE_TYPES and consumer.get_index() == 0
    if is_elementwise and all(map(_is_channel_constant, follower.input_values()[1:])):
        return follower
    return None


def _is_channel_constant(value: Any) -> bool:
    node = value.get_node()
    while node.get_type_name() in ("Convert", "Reshape"):
        node = node.input_value(0).get_node()
    is_constant = node.get_type_name() == "Constant" and value.partial_shape.is_static
    return is_constant and len(value.shape) <= 3 and set(list(value.shape)[:-1]) <= {1}


def _to_channel_column(value: Any, axis: int) -> Any:
    from openvino import opset13

    if not len(value.shape):
        return value
    shape = [1, 1, 1]
    shape[axis] = -1
    return opset13.reshape(value, shape, False).output(0)
