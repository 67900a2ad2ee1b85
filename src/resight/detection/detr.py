"""Finding people with a DETR-style detector, on OpenVINO."""

import json
import logging
import math
import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight import telemetry
from resight.detection.detector import PersonDetector, Predictions, convert_centers_to_corners
from resight.errors import ResightError, require_extra
from resight.inference.runtimes.openvino import RequestPool
from resight.io.atomic import remove_stale_temporaries, write_atomically

log = logging.getLogger(__name__)

_STRIDE = 32
_CONFIG_FILENAMES = ("config.json", "preprocessor_config.json")


class DetrDetector(PersonDetector):
    """An ONNX graph from `pixel_values` to `logits` and `pred_boxes`, beside its two configs."""

    long_side = 800
    min_confidence = 0.7
    low_confidence = 0.4
    nms_iou_threshold = 0.7

    def __init__(self, path: Path, graph: Any) -> None:
        self._graph = graph
        try:
            config, processing = (
                json.loads((path.parent / name).read_bytes()) for name in _CONFIG_FILENAMES
            )
            labels = {name.lower(): int(index) for index, name in config["id2label"].items()}
            self._person_class, self._class_count = labels["person"], len(config["id2label"])
            shape = self._graph.input("pixel_values").partial_shape
            self._graph.output("logits"), self._graph.output("pred_boxes")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ResightError(
                f"{path} is not a usable detector: expected an ONNX graph from pixel_values to "
                f"logits and pred_boxes, beside {' and '.join(_CONFIG_FILENAMES)} "
                "with the label 'person'"
            ) from error
        size = processing.get("size")
        self._fixed_size: tuple[int, int] | None = None
        if shape[2].is_static and shape[3].is_static:
            self._fixed_size = shape[3].get_length(), shape[2].get_length()
        elif isinstance(size, dict) and size.get("height"):
            self._fixed_size = size["width"], size["height"]
        normalize = processing.get("do_normalize", True)
        self._mean = 255 * np.float32(processing.get("image_mean", 0) if normalize else 0)
        self._std = 255 * np.float32(processing.get("image_std", 1) if normalize else 1)
        self._lock = threading.Lock()
        self._pool = lru_cache(maxsize=2)(self._compile_graph)

    def _predict(self, image: Image.Image, long_side: int | None) -> Predictions:
        size = self._fixed_size or _select_input_size(image.size, long_side or self.long_side)
        pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2))
        with self._lock:
            pool = self._pool(size)
        with pool.acquire_request() as request:
            request.get_tensor("pixel_values").data[0] = (
                (pixels - self._mean) / self._std
            ).transpose(2, 0, 1)
            if len(self._graph.inputs) > 1:
                request.get_tensor("pixel_mask").data[:] = 1
            pool.infer(request)
            confidences = self._compute_confidences(request.get_tensor("logits").data[0])
            boxes = request.get_tensor("pred_boxes").data[0] * (image.size * 2)
        return convert_centers_to_corners(boxes), confidences

    def _compute_confidences(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """DETR uses a softmax with an extra no-object class; its successors use sigmoids."""
        if logits.shape[1] > self._class_count:
            return np.exp(logits[:, self._person_class] - np.logaddexp.reduce(logits, axis=1))
        return np.exp(-np.logaddexp(0, -logits[:, self._person_class]))

    def _compile_graph(self, size: tuple[int, int]) -> RequestPool:
        width, height = size
        shapes: dict[str, Any] = {"pixel_values": [1, 3, height, width]}
        if (
            len(self._graph.inputs) > 1
            and self._graph.input("pixel_mask").partial_shape[1].is_dynamic
        ):
            shapes["pixel_mask"] = [1, height, width]
        self._graph.reshape(shapes)
        return RequestPool(self._graph, {"PERFORMANCE_HINT": "THROUGHPUT"})


def _select_input_size(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    """Round to one of a few shapes, as each is compiled. The aspect ratio changes under 16%."""
    aspect_ratio = (4 / 3) ** round(math.log(max(size) / min(size), 4 / 3))
    long, short = (
        _STRIDE * max(2, round(side / _STRIDE)) for side in (long_side, long_side / aspect_ratio)
    )
    return (long, short) if size[0] >= size[1] else (short, long)


def prepare_detr_graph(name: str) -> Path:
    """Return the ONNX file of the Hugging Face model `name`, converting it on first use."""
    require_extra("detr", f"detector={name}, a Hugging Face model,", "platformdirs")
    from platformdirs import user_cache_path

    cache = Path(os.environ.get("RESIGHT_CACHE") or user_cache_path("resight"))
    directory = (
        cache / "detectors" / quote(os.path.abspath(name) if os.path.isdir(name) else name, safe="")
    )
    if not directory.is_dir():
        _convert_with_lock(name, directory)
    return directory / "model.onnx"


def _convert_with_lock(name: str, directory: Path) -> None:
    require_extra("detr", f"converting detector={name}", "transformers", "torch", "onnxscript")
    telemetry.disable_telemetry()
    from filelock import FileLock

    from resight.detection.conversion import convert_detector

    with FileLock(directory.parent / ".converting"):
        if not directory.is_dir():
            log.warning(
                "first use: downloading %s from huggingface.co and converting it into %s",
                name,
                directory,
            )
            remove_stale_temporaries(directory.parent)
            with write_atomically(directory) as temporary_path:
                convert_detector(name, temporary_path)
