"""GPU failures, simulated on the CPU."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch
from helpers import TINY_REID_SETTINGS, build_set_flags

import resight
from resight.inference import devices
from resight.inference.runtimes import torch as torch_runtime
from resight.model_card import read_embedder_card
from resight.training.engine import loop
from resight.training.tasks.reid import ReidTask

CROPS = np.random.default_rng(0).integers(256, size=(7, 64, 32, 3), dtype=np.uint8)


@pytest.fixture
def runtime(tiny_model):
    architecture = read_embedder_card(tiny_model).architecture
    weights = tiny_model / "weights.safetensors"
    return torch_runtime.TorchRuntime(weights, architecture, "cpu", full_precision=True)


def raise_out_of_memory(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")


def test_gpu_without_kernels_is_not_selected(monkeypatch, caplog):
    def raise_missing_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(torch_runtime, "count_cuda_devices", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert devices.resolve_device("auto") == "cuda"
    monkeypatch.setattr(torch, "ones", raise_missing_kernel)
    assert devices.resolve_device("auto") == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(resight.ResightError, match=r"cannot run on cuda:0 .*no kernel image"):
        devices.resolve_device("cuda:0")


def test_out_of_memory_splits_the_batch(runtime):
    (expected,) = runtime.run(CROPS, ["embedding"])
    runtime._graph.register_forward_pre_hook(
        lambda _, inputs: raise_out_of_memory() if len(inputs[0]) > 2 else None
    )
    np.testing.assert_allclose(runtime.run(CROPS, ["embedding"])[0], expected, atol=1e-5)
    runtime._graph.register_forward_pre_hook(raise_out_of_memory)
    with pytest.raises(resight.ResightError, match="out of memory"):
        runtime.run(CROPS, ["embedding"])


def test_every_call_runs_on_one_thread(runtime, tiny_model):
    threads = set()
    runtime._graph.register_forward_pre_hook(lambda *_: threads.add(threading.current_thread()))
    model = resight.load_model(tiny_model, "cpu")
    model.runtime = runtime
    for _ in range(3):
        model.embed(CROPS)
    assert len(threads) == 1


def test_torch_runtime_refuses_a_forked_child(runtime, monkeypatch):
    monkeypatch.setattr(runtime, "_process_id", -1)
    with pytest.raises(resight.ResightError, match="spawn"):
        runtime.run(CROPS, ["embedding"])


def test_out_of_memory_in_training_names_the_setting(cli, synthetic_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(ReidTask, "forward", raise_out_of_memory)
    flags = build_set_flags(TINY_REID_SETTINGS)
    result = cli("train", synthetic_dataset, "--out", tmp_path / "run", *flags)
    assert result.assert_error("out of memory", "batch.people=4")


def test_step_runner_is_freed_without_garbage_collection(synthetic_dataset, tmp_path, monkeypatch):
    references, step_runner_type = [], loop.StepRunner

    def build_step_runner(*arguments):
        runner = step_runner_type(*arguments)
        references.append(weakref.ref(runner))
        return runner

    monkeypatch.setattr(loop, "StepRunner", build_step_runner)
    gc.disable()
    try:
        resight.train(synthetic_dataset, tmp_path / "run", settings=TINY_REID_SETTINGS)
        assert [reference() for reference in references] == [None]
    finally:
        gc.enable()
