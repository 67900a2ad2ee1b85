"""The base class of loaded models: running a graph over a stream of images."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from resight.errors import ResightError
from resight.inference.devices import resolve_device
from resight.inference.runtimes.compile_cache import get_cache_key
from resight.inference.runtimes.openvino import OpenVinoRuntime
from resight.model_card import (
    GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    WRAPPED_FILENAMES,
    EmbedderCard,
    SegmenterCard,
    WrappedCard,
    get_model_file,
)
from resight.ops.batching import map_parallel
from resight.type_aliases import Float32Array, Uint8Array


class Runtime(Protocol):
    batch_size: int
    workers: int

    def run(self, pixels: Uint8Array, outputs: Sequence[str]) -> list[Float32Array]: ...


class InferenceModel[Card: EmbedderCard | SegmenterCard](ABC):
    """A model on a device. Threads may share it."""

    single_crop_hint = "LATENCY"  # how OpenVINO runs one crop: on all cores

    def __init__(self, directory: Path, card: Card, device: str) -> None:
        self.directory = directory
        self.card = card
        self.device = device

    def require_exported(self) -> Self:
        """Return this model if it is exported, and so runs without PyTorch."""
        if self.card.precision is None:
            directory = self.directory
            raise ResightError(f"{directory} is not exported: run resight export on it")
        return self

    @abstractmethod
    def get_batch_size(self) -> int:
        """Return the batch size for this device."""

    def to_device(self, device: str | None) -> Self:
        """Return this model on `device`; for None, unchanged."""
        return (
            self
            if device is None
            else type(self)(self.directory, self.card, resolve_device(device))
        )

    def stream_batches[Item, Context](
        self,
        items: Iterable[Item],
        read: Callable[[Item], tuple[Context, Uint8Array] | None],
        outputs: Sequence[str],
    ) -> Iterator[tuple[list[Context], list[Float32Array]]]:
        """Yield batches of (contexts, `outputs`) in order, decoding while the network computes.

        `read` converts an item to a context for the caller and a crop, or to None to skip it.
        """
        runtime = self.runtime

        def process_batch(batch: Sequence[Item]) -> tuple[list[Context], list[Float32Array]]:
            crops = [crop for item in batch if (crop := read(item))]
            if not crops:
                return [], []
            pixels = np.stack([crop for _, crop in crops])
            return [context for context, _ in crops], runtime.run(pixels, outputs)

        results = map_parallel(
            process_batch, batched(items, runtime.batch_size, strict=False), runtime.workers
        )
        return (batch for batch in results if batch[0])

    @property
    def input_size(self) -> tuple[int, int]:
        """(height, width) of the network's input."""
        return self.card.architecture.height, self.card.architecture.width

    @cached_property
    def runtime(self) -> Runtime:
        """Created on first use, so that errors in other arguments are reported without delay."""
        if isinstance(self.card, WrappedCard):  # a foreign graph may hard-code its batch size
            return OpenVinoRuntime(self.directory / WRAPPED_FILENAMES[0], batch_size=1)
        if self.device == "cpu" and self.card.precision:
            graph = get_model_file(self.directory, GRAPH_FILENAME)
            return OpenVinoRuntime(
                graph,
                self.get_batch_size(),
                cache_key=get_cache_key(self.card, graph),
                single_crop_hint=self.single_crop_hint,
            )
        from resight.inference.runtimes.torch import TorchRuntime

        return TorchRuntime(
            get_model_file(self.directory, WEIGHTS_FILENAME),
            self.card.architecture,
            self.device,
            self.get_batch_size(),
        )
