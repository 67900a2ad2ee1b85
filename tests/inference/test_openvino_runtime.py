from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from resight.inference.runtimes.compile_cache import get_cache_key
from resight.inference.runtimes.linear_rewrite import rewrite_linear_layers
from resight.inference.runtimes.openvino import OpenVinoRuntime

PIXELS = np.random.default_rng(0).integers(256, size=(3, 4, 4, 3), dtype=np.uint8)


def build_int8_mlp():
    """uint8 images, through two quantized linear layers and a residual sum."""
    from openvino import Model
    from openvino import opset13 as ops

    rng, low, high = np.random.default_rng(0), np.float32(-64), np.float32(191)
    images = ops.parameter([-1, 4, 4, 3], np.uint8)
    tokens = hidden = ops.reshape(ops.convert(images, np.float32), [0, 4, 12], True)
    for shape in ((12, 32), (32, 12)):
        codes = ops.convert(ops.constant(rng.integers(-63, 64, shape, np.int8)), np.float32)
        weights = ops.multiply(codes, rng.random((1, shape[1]), np.float32) / 200)
        hidden = ops.fake_quantize(hidden, low, high, low, high, 256)
        hidden = ops.matmul(hidden, weights, False, False)
        hidden = ops.gelu(ops.add(hidden, rng.random(shape[1], np.float32)), "erf")
    graph = Model([ops.add(hidden, tokens)], [images])
    graph.output().set_names({"tokens"})
    return graph


@pytest.fixture
def graph_path(tmp_path):
    from openvino import save_model

    save_model(build_int8_mlp(), tmp_path / "graph.xml", compress_to_fp16=False)
    return tmp_path / "graph.xml"


def test_convolutions_compute_what_the_linear_layers_do():
    from openvino import compile_model

    graph = build_int8_mlp()
    rewrite_linear_layers(graph)
    node_types = [node.get_type_name() for node in graph.get_ops()]
    assert [node_types.count(name) for name in ("MatMul", "Convolution", "Transpose")] == [0, 2, 2]
    actual, expected = (
        compile_model(candidate, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(PIXELS)[0]
        for candidate in (graph, build_int8_mlp())
    )
    np.testing.assert_allclose(actual, expected, atol=0.5)  # one step of a rounded activation


def test_lone_and_concurrent_calls_give_the_same_result(graph_path):
    runtime = OpenVinoRuntime(graph_path, batch_size=4)
    results = [runtime.run(PIXELS, ["tokens"])[0] for _ in range(25)]
    assert runtime._latency_pool is not None
    with ThreadPoolExecutor(4) as executor:
        results += executor.map(lambda _: runtime.run(PIXELS, ["tokens"])[0], range(20))
    np.testing.assert_allclose(results, [results[0]] * 45, atol=1e-4)


def test_cache_is_reused_and_replaced_if_corrupt(graph_path, tmp_path, monkeypatch):
    def run_graph():
        return OpenVinoRuntime(graph_path, cache_key="key").run(PIXELS, ["tokens"])[0]

    monkeypatch.setenv("RESIGHT_CACHE", str(tmp_path / "cache"))
    expected = run_graph()
    (blob,) = (tmp_path / "cache/compiled").iterdir()
    inode = blob.stat().st_ino
    assert (run_graph() == expected).all()
    assert blob.stat().st_ino == inode

    blob.write_bytes(blob.read_bytes()[:-100] + bytes(100))
    assert (run_graph() == expected).all()
    assert blob.stat().st_ino != inode

    monkeypatch.setenv("RESIGHT_CACHE", str(graph_path))  # not a directory
    assert (run_graph() == expected).all()


def test_only_bundled_weights_are_cached(model):
    graph = model.directory / "model.onnx"
    assert get_cache_key(model.card, graph)
    assert get_cache_key(model.card, model.directory.parent / "segmenter/model.onnx") is None
    assert get_cache_key(replace(model.card, sha256={"weights.safetensors": "0"}), graph) is None
