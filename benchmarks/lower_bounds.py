"""Lower bounds on run time for this machine, and the run time of a PyTorch baseline."""

import os
import time
from collections.abc import Sequence

import numpy as np
import openvino
import torch
from openvino import opset13 as ops
from PIL import Image
from timing import measure_seconds
from torch.utils.flop_counter import FlopCounterMode

from resight.model_card import EmbedderArchitecture, SegmenterArchitecture
from resight.networks.graph import build_inference_graph
from resight.networks.weights import build_network

PAPER_RESNET_ARCHITECTURE = EmbedderArchitecture(
    "resnet50.tv_in1k", 256, 128, "gem", visibility=False
)
_MATRIX_SIZE = 2048


def measure_peak_throughput(precision: str, per_cpu_second: bool = False) -> float:
    """Return the multiply-adds per second of a large matrix product in float32 or int8.

    It is the faster of two forms, a linear layer and a convolution. With `per_cpu_second` it runs
    on one thread, and is timed by CPU time.
    """
    size = _MATRIX_SIZE
    settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_HYPER_THREADING": True}
    if per_cpu_second:
        settings |= {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    clock, durations = time.process_time if per_cpu_second else time.perf_counter, []
    for is_convolution in (False, True):
        parameter = ops.parameter([1, size, size], np.float32)
        shape = (size, size, 1) if is_convolution else (size, size)
        activations = parameter
        weights = ops.constant(np.random.default_rng(0).random(shape, np.float32))
        if precision == "int8":
            low, high = np.float32(0), np.float32(1)
            activations = ops.fake_quantize(parameter, low, high, low, high, 256)
            weights = ops.fake_quantize(weights, -high, high, -high, high, 255)
        if is_convolution:
            product = ops.convolution(activations, weights, [1], [0], [0], [1])
        else:
            product = ops.matmul(activations, weights, False, True)
        graph = openvino.Model([product], [parameter])
        request = openvino.compile_model(graph, "CPU", settings).create_infer_request()
        request.get_input_tensor().data[:] = 0.5
        for _ in range(8):
            start_time = clock()
            request.start_async()
            request.wait()
            durations.append(clock() - start_time)
    return size**3 / min(durations)


def count_multiply_adds(architecture: EmbedderArchitecture | SegmenterArchitecture) -> float:
    """Return the multiply-adds of the inference graph for one image."""
    image = torch.zeros(1, architecture.height, architecture.width, 3, dtype=torch.uint8)
    with FlopCounterMode(display=False) as counter:
        build_inference_graph(build_network(architecture))(image)
    return counter.get_total_flops() / 2


def measure_forward_seconds(architecture: EmbedderArchitecture | SegmenterArchitecture) -> float:
    """Return the seconds per image of a batched PyTorch forward pass with random weights."""
    network = build_network(architecture).eval()
    batch = 255 * torch.rand(8, 3, architecture.height, architecture.width)
    with torch.inference_mode():
        return measure_seconds(lambda: network(batch), 5) / len(batch)


def measure_decode_seconds(paths: Sequence[str]) -> float:
    """Estimate the seconds that Pillow needs to decode `paths`, assuming linear core scaling."""
    sample = paths[:: -(-len(paths) // 100)]
    seconds = measure_seconds(lambda: [Image.open(path).load() for path in sample])
    return seconds * len(paths) / len(sample) / (os.process_cpu_count() or 1)
