"""A tiny ONNX embedder, as a third party might ship one."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save_pooling_model(path, shape=("n", 3, 32, 16), outputs=("embedding",)):
    """An embedder whose features are each channel's mean over each quarter of the rows."""
    is_channels_last = shape[3] == 3
    nodes = [
        helper.make_node("Transpose", ["images"], ["x"], perm=[0, 3, 1, 2])
        if is_channels_last
        else helper.make_node("Identity", ["images"], ["x"]),
        helper.make_node("AveragePool", ["x"], ["map"], kernel_shape=[8, 16], strides=[8, 16]),
        helper.make_node("Reshape", ["map", "shape"], ["embedding"]),
    ]
    graph = helper.make_graph(
        nodes,
        "pooling",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.array([-1, 12]), "shape")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
