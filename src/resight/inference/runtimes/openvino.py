"""The CPU runtime: OpenVINO, reading an ONNX or OpenVINO file."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from resight import telemetry
from resight.inference.runtimes.compile_cache import compile_with_cache
from resight.inference.runtimes.linear_rewrite import (
    has_slow_int8_linear,
    rewrite_linear_layers,
)
from resight.type_aliases import Uint8Array

# Compiling takes about as long as this many calls lose by running on one stream.
_LATENCY_COMPILE_THRESHOLD = 20
_CORE_LOCK = threading.Lock()
_FORK_LOCK = threading.Lock()  # held across a fork, and while a pool is added to `_live_pools`
_live_pools: WeakSet[RequestPool] = WeakSet()


@cache
def _get_core() -> Any:
    telemetry.disable_telemetry()
    import openvino

    # The first use of `data` initialises a static table while it releases the GIL, and a second
    # thread that arrives then deadlocks with it. So the first use is here.
    openvino.Tensor(openvino.Type.u8, [1]).data.fill(0)
    return openvino.Core()


def read_onnx_graph(path: Path) -> Any:
    with _CORE_LOCK:
        return _get_core().read_model(path)


@cache
def needs_linear_rewrite() -> bool:
    """Whether int8 linear layers run as convolutions on this CPU, which then has no VNNI."""
    with _CORE_LOCK:
        return has_slow_int8_linear(_get_core())


class RequestPool:
    """A compiled graph and a pool of inference requests, each used by one thread at a time."""

    size: int

    def __init__(
        self, graph: Any, settings: Mapping[str, str], cache_key: str | None = None
    ) -> None:
        """With a `cache_key` that identifies `graph` at its shapes, it is compiled only once."""
        self._cache_key, self._needs_rewrite = cache_key, needs_linear_rewrite()
        self._graph, self._settings = graph.clone(), settings  # callers reshape their graph again
        self._idle: SimpleQueue[Any] = SimpleQueue()
        self._lock = threading.Lock()
        self._is_compiled = False
        with _FORK_LOCK:
            _live_pools.add(self)
        with self._lock:
            self._compile_graph()

    @contextmanager
    def acquire_request(self) -> Iterator[Any]:
        with self._lock:
            if not self._is_compiled:
                self._compile_graph()
            request = self._idle.get()
        try:
            yield request
        finally:
            self._idle.put(request)

    def suspend(self) -> None:
        """Wait for running requests, free the compiled graph, and block callers until `resume`."""
        self._lock.acquire()
        for _ in range(self.size if self._is_compiled else 0):
            self._idle.get()
        self._is_compiled = False

    def resume(self) -> None:
        self._lock.release()

    def _compile_graph(self) -> None:
        with _CORE_LOCK:
            core = _get_core()
        settings = {"ENABLE_CPU_PINNING": False, **self._settings}
        if self._cache_key:
            key = f"{self._cache_key} {self._needs_rewrite}"
            compiled = compile_with_cache(core, self._prepare_graph, settings, key)
        else:
            compiled = core.compile_model(self._prepare_graph(), "CPU", settings)
        self.size = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        for _ in range(self.size):
            self._idle.put(compiled.create_infer_request())
        self._is_compiled = True

    def _prepare_graph(self) -> Any:
        if self._needs_rewrite:
            rewrite_linear_layers(self._graph)
        return self._graph

    @staticmethod
    def infer(request: Any) -> None:
        """Run on OpenVINO's own threads, and wait with the GIL released."""
        request.start_async()
        request.wait()


def _stop_threads_before_fork() -> None:
    """A child inherits OpenVINO's thread pools without their threads, and would wait forever.

    Freeing the compiled graphs and the core joins those threads. Both processes compile again
    on their next request.
    """
    _FORK_LOCK.acquire()
    for pool in _live_pools:
        pool.suspend()
    _CORE_LOCK.acquire()
    _get_core.cache_clear()


def _resume_after_fork() -> None:
    _CORE_LOCK.release()
    for pool in _live_pools:
        pool.resume()
    _FORK_LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_stop_threads_before_fork,
        after_in_parent=_resume_after_fork,
        after_in_child=_resume_after_fork,
    )


class OpenVinoRuntime:
    """Runs a graph at fixed shapes: faster, and a crop's result never depends on its batch.

    Concurrent calls each get a stream, which is a share of the cores. Once calls have kept
    arriving alone or half empty, such a call runs crop by crop on all cores, in a second graph.
    """

    def __init__(
        self,
        graph: Path,
        batch_size: int = 8,
        input_size: tuple[int, int] | None = None,
        cache_key: str | None = None,
        single_crop_hint: str = "LATENCY",
    ) -> None:
        """`input_size` is (height, width), for a graph in which they are dynamic.

        With a `cache_key` that identifies the graph and its weights, compilations are kept on disk.
        A `single_crop_hint` of THROUGHPUT keeps a single crop on one stream.
        """
        self._single_crop_hint = single_crop_hint
        self.batch_size = batch_size
        self._graph = read_onnx_graph(graph)
        self._input_size = input_size or list(self._graph.input().partial_shape)[1:3]
        self._cache_key = cache_key and f"{cache_key} {self._input_size}"
        self._lock = threading.Lock()
        self._running_count = self._lone_call_count = 0
        self._has_overlap = False  # among the calls since the runtime was last idle
        self._throughput_pool = self._build_pool(batch_size, "THROUGHPUT")
        self._latency_pool: RequestPool | None = None
        # One more than the request count, so that one thread decodes while the others compute.
        self.workers = self._throughput_pool.size + 1

    def run(self, pixels: Uint8Array, outputs: Sequence[str]) -> list[NDArray[np.float32]]:
        """`pixels` is (at most `batch_size`, height, width, 3). Thread-safe."""
        with self._track_call(len(pixels)) as latency_pool:
            if latency_pool is None or not len(pixels):
                return _run_batch(self._throughput_pool, pixels, outputs)
            results = [_run_batch(latency_pool, crop[None], outputs) for crop in pixels]
            return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    @contextmanager
    def _track_call(self, crop_count: int) -> Iterator[RequestPool | None]:
        """Yield the latency pool if this call is alone, as the last one was, or mostly padding."""
        with self._lock:
            is_alone = not (self._running_count or self._has_overlap)
            prefers_latency = is_alone or 2 * crop_count <= self.batch_size
            self._lone_call_count += prefers_latency
            if not self._latency_pool and self._lone_call_count > _LATENCY_COMPILE_THRESHOLD:
                self._latency_pool = self._build_pool(1, self._single_crop_hint)
            self._has_overlap = self._running_count > 0
            self._running_count += 1
        try:
            yield self._latency_pool if prefers_latency else None
        finally:
            with self._lock:
                self._running_count -= 1

    def _build_pool(self, batch_size: int, hint: str) -> RequestPool:
        graph = self._graph.clone()
        graph.reshape([batch_size, *self._input_size, 3])
        settings = {
            "PERFORMANCE_HINT": hint,
            # bf16 is no faster around int8 layers, and differs from CPU to CPU.
            "INFERENCE_PRECISION_HINT": "f32",
            # Generating fused kernels takes half of the compile, and they run no faster.
            "SNIPPETS_MODE": "DISABLE",
        }
        return RequestPool(graph, settings, self._cache_key and f"{self._cache_key} {batch_size}")


def _run_batch(
    pool: RequestPool, pixels: Uint8Array, outputs: Sequence[str]
) -> list[NDArray[np.float32]]:
    with pool.acquire_request() as request:
        request.get_input_tensor().data[: len(pixels)] = pixels
        pool.infer(request)
        return [request.get_tensor(name).data[: len(pixels)].copy() for name in outputs]
