"""The GPU runtime: PyTorch, reading the model's weights."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from resight.errors import ResightError
from resight.model_card import AnyArchitecture
from resight.networks.graph import build_inference_graph
from resight.networks.weights import build_network, load_weights_file
from resight.type_aliases import Uint8Array


class TorchRuntime:
    """Also runs on the CPU: for unexported weights, and as the reference for an export."""

    def __init__(
        self,
        weights: Path,
        architecture: AnyArchitecture,
        device: str,
        batch_size: int = 16,
        *,
        full_precision: bool = False,
    ) -> None:
        self._device = torch.device(device)
        self._graph = build_inference_graph(load_weights_file(build_network(architecture), weights))
        try:
            self._graph.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        except torch.OutOfMemoryError as error:
            raise self._build_memory_error() from error
        # cuDNN caches its plans per thread, so one long-lived thread runs every batch.
        self._executor = ThreadPoolExecutor(1)
        self._process_id = os.getpid()
        self.batch_size = batch_size
        self._max_chunk_size = sys.maxsize
        on_gpu = self._device.type == "cuda"
        self.workers = (
            min(16, os.process_cpu_count() or 1) if on_gpu else 1
        )  # decoding is the slow part
        self._use_autocast = not full_precision and (on_gpu or supports_bf16(self._device))

    def run(self, pixels: Uint8Array, outputs: Sequence[str]) -> list[NDArray[np.float32]]:
        """`pixels` is (batch, height, width, 3). Thread-safe."""
        if os.getpid() != self._process_id:
            raise ResightError(
                f"a model on {self._device} cannot be used after fork: "
                "load it in the child, with the 'spawn' start method"
            )
        return self._executor.submit(self._run_in_chunks, pixels, outputs).result()

    def _run_in_chunks(
        self, pixels: Uint8Array, outputs: Sequence[str]
    ) -> list[NDArray[np.float32]]:
        """Halve the chunk size until a chunk fits in the device's memory, and keep that size."""
        while True:
            chunk_size = min(self._max_chunk_size, len(pixels))
            chunks = np.split(pixels, range(chunk_size, len(pixels), chunk_size or 1))
            try:
                results = [self._run_chunk(chunk, outputs) for chunk in chunks]
                return [np.concatenate(parts) for parts in zip(*results, strict=True)]
            except torch.OutOfMemoryError as error:
                if chunk_size <= 1:
                    raise self._build_memory_error() from error
                self._max_chunk_size = chunk_size // 2

    def _run_chunk(self, pixels: Uint8Array, outputs: Sequence[str]) -> list[NDArray[np.float32]]:
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=self._use_autocast):
            results = self._graph(torch.from_numpy(pixels).to(self._device))
            by_name = dict(zip(self._graph.outputs, results, strict=True))
            return [by_name[name].float().cpu().numpy() for name in outputs]

    def _build_memory_error(self) -> ResightError:
        return ResightError(f"{self._device} is out of memory: free some, or set `device` to cpu")


def supports_bf16(device: torch.device) -> bool:
    """Whether `device` has native bf16; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def probe_device(device: str) -> str | None:
    """Run one kernel on `device`. Return the error, such as a wheel without kernels for it."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def count_cuda_devices() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0
