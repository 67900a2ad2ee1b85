"""Finding people with resight's own detector, on OpenVINO."""

import math
import threading
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from resight.detection.detector import PersonDetector, Predictions, resize_by_scale
from resight.errors import ResightError
from resight.inference.runtimes.compile_cache import get_cache_key
from resight.inference.runtimes.openvino import RequestPool, read_onnx_graph
from resight.model_card import (
    DETECTOR_OUTPUT_NAMES,
    DETECTOR_STRIDE,
    GRAPH_FILENAME,
    DetectorCard,
    read_card,
)
from resight.model_registry import BUNDLED_DETECTOR_DIRECTORY

_MAX_UPSCALE = 2  # beyond it, people are larger and blurrier than any in training
_MAX_DEFAULT_UPSCALE = 1.25  # more loses near people, on validation data
# Each input shape is compiled, so the short side is padded to one of these fractions of the long.
_ASPECT_RATIOS = (3 / 8, 9 / 16, 3 / 4, 1)
_LONG_SIDE_STEP = 128


class BundledDetector(PersonDetector):
    """The bundled detector, or an exported run of the `detector` recipe."""

    # Chosen on validation data by `benchmarks/detection.py --validate`.
    long_side = 768
    min_confidence = 0.45
    low_confidence = 0.15
    nms_iou_threshold = 0.55

    def __init__(self, directory: Path = BUNDLED_DETECTOR_DIRECTORY) -> None:
        self.directory, self.card = directory, read_card(directory, DetectorCard)
        if self.card.precision is None:
            raise ResightError(f"{directory} is not exported: run resight export on it")
        self._graph = read_onnx_graph(directory / GRAPH_FILENAME)
        self._cache_key = get_cache_key(self.card, directory / GRAPH_FILENAME)
        self._lock = threading.Lock()
        self._get_pool = lru_cache(maxsize=12)(self._compile_graph)

    def _predict(self, image: Image.Image, long_side: int | None) -> Predictions:
        max_upscale = _MAX_UPSCALE if long_side else _MAX_DEFAULT_UPSCALE
        long_side = long_side or self.long_side
        resized = resize_by_scale(image, min(long_side / max(image.size), max_upscale))
        pixels, (width, height) = np.asarray(resized), resized.size
        with self._lock:
            pool = self._get_pool(_select_input_size(height, width, long_side))
        with pool.acquire_request() as request:
            canvas = request.get_input_tensor().data[0]
            canvas[:] = 0  # black, as the padding in training
            canvas[:height, :width] = pixels
            pool.infer(request)
            scores, boxes = (request.get_tensor(name).data[0] for name in DETECTOR_OUTPUT_NAMES)
            return boxes * np.divide(image.size * 2, resized.size * 2), scores.copy()

    def _compile_graph(self, size: tuple[int, int]) -> RequestPool:
        self._graph.reshape([1, *size, 3])
        settings = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "INFERENCE_PRECISION_HINT": "f32",  # bf16 would round box corners to several pixels
            "SNIPPETS_MODE": "DISABLE",
        }
        return RequestPool(self._graph, settings, self._cache_key and f"{self._cache_key} {size}")


def _select_input_size(height: int, width: int, long_side: int) -> tuple[int, int]:
    """Return the padded (height, width) for an image that is already scaled."""
    long = min(long_side, _round_up(max(height, width), _LONG_SIDE_STEP))
    long = _round_up(long, DETECTOR_STRIDE)
    candidates = (_round_up(long * ratio, DETECTOR_STRIDE) for ratio in _ASPECT_RATIOS)
    short = next(side for side in candidates if side >= min(height, width))
    return (short, long) if width >= height else (long, short)


def _round_up(value: float, multiple: int) -> int:
    return multiple * math.ceil(value / multiple)
