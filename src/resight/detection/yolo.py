"""Finding people with a YOLO or YOLOX ONNX file, on OpenVINO."""

import ast
import math
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from resight.detection.detector import (
    PersonDetector,
    Predictions,
    convert_centers_to_corners,
    resize_by_scale,
)
from resight.errors import ResightError
from resight.inference.runtimes.openvino import RequestPool
from resight.type_aliases import Float32Array

# yolox:         (cells, 5 + classes), offsets from each cell; BGR in 0..255, where the rest take
#                RGB in 0..1
# yolox_decoded: the same, in pixels
# yolov5:        (anchors, 5 + classes): centre, size, objectness, class scores; also v6 and v7
# yolov8:        (4 + classes, cells): centre, size, class scores; also v9, 11 and 12
# end_to_end:    (detections, 6): corners, score, class index; v10, 26, and exports with NMS
type Layout = Literal["yolox", "yolox_decoded", "yolov5", "yolov8", "end_to_end"]

_PADDING_VALUE = 114
_STRIDES = (8, 16, 32, 64)  # the last only in P6 models


class YoloDetector(PersonDetector):
    """The layout is inferred from the graph's output. A fixed input size overrides `long_side`."""

    long_side = 640
    min_confidence = 0.4
    low_confidence = 0.1
    nms_iou_threshold = 0.45

    def __init__(self, path: Path, graph: Any) -> None:
        self._path, self._graph = path, graph
        shape = graph.inputs[0].partial_shape
        if len(graph.inputs) != 1 or len(shape) != 4 or shape[1].get_min_length() > 3:
            raise self._build_error(f"its input has shape {shape}, expected one of (1, 3, H, W)")
        self._fixed_size: tuple[int, int] | None = None
        if shape[2].is_static and shape[3].is_static:
            self._fixed_size = shape[2].get_length(), shape[3].get_length()
        self._lock = threading.Lock()
        self._get_pool = lru_cache(maxsize=2)(self._compile_graph)
        self._person_class = self._read_person_class()
        self.layout = self._infer_layout()

    def _predict(self, image: Image.Image, long_side: int | None) -> Predictions:
        height, width = size = self._select_input_size(long_side)
        resized = resize_by_scale(image, min(height / image.height, width / image.width))
        canvas = np.full((*size, 3), _PADDING_VALUE, np.float32)
        canvas[: resized.height, : resized.width] = np.asarray(resized)
        rows = self._run_graph(
            canvas[..., ::-1] if "yolox" in self.layout else canvas / np.float32(255)
        )
        if self.layout == "end_to_end":
            boxes, scores = rows[:, :4], rows[:, 4] * (rows[:, 5] == self._person_class)
        elif self.layout == "yolov8":
            boxes, scores = convert_centers_to_corners(rows.T), rows[4 + self._person_class]
        else:
            if self.layout == "yolox":
                cells = _list_cells(size)[: len(rows)]
                rows[:, :2] = (rows[:, :2] + cells[:, :2]) * cells[:, 2:]
                rows[:, 2:4] = np.exp(rows[:, 2:4]) * cells[:, 2:]
            boxes = convert_centers_to_corners(rows)
            scores = rows[:, 4] * rows[:, 5 + self._person_class]
        return boxes * np.divide(image.size * 2, resized.size * 2), scores

    def _select_input_size(self, long_side: int | None) -> tuple[int, int]:
        side = _STRIDES[-1] * math.ceil((long_side or self.long_side) / _STRIDES[-1])
        return self._fixed_size or (side, side)

    def _run_graph(self, pixels: Float32Array) -> Float32Array:
        with self._lock:
            pool = self._get_pool(pixels.shape[:2])
        with pool.acquire_request() as request:
            request.get_input_tensor().data[0] = pixels.transpose(2, 0, 1)
            pool.infer(request)
            return request.get_output_tensor(0).data[0].astype(np.float32)

    def _compile_graph(self, size: tuple[int, int]) -> RequestPool:
        batch = self._graph.input().partial_shape[0]
        settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
        try:
            self._graph.reshape([batch.get_length() if batch.is_static else 1, 3, *size])
            return RequestPool(self._graph, settings)
        except RuntimeError as error:
            raise self._build_error(f"it does not compile at size {size}") from error

    def _infer_layout(self) -> Layout:
        size = self._select_input_size(None)
        rows = self._run_graph(np.zeros((*size, 3), np.float32))
        cell_counts = np.cumsum([(size[0] // s) * (size[1] // s) for s in _STRIDES])[2:]
        if rows.ndim == 2:
            row_count, column_count = rows.shape
            if column_count in cell_counts and row_count > 4 + self._person_class:
                return "yolov8"
            if row_count in 3 * cell_counts and column_count > 5 + self._person_class:
                return "yolov5"
            if row_count in cell_counts and column_count > 5 + self._person_class:
                if (rows[:, 4] == 1).all():  # YOLOv6 has no objectness
                    return "yolov5"
                return "yolox_decoded" if rows[:, 0].max() > size[1] / 2 else "yolox"
            if column_count == 6:
                return "end_to_end"
        raise self._build_error(f"its output has shape {(1, *rows.shape)}, which is no YOLO layout")

    def _read_person_class(self) -> int:
        """Use the class names that Ultralytics stores in the file. Without them, assume COCO."""
        if not self._graph.has_rt_info(["framework", "names"]):
            return 0
        try:
            names = ast.literal_eval(self._graph.get_rt_info(["framework", "names"]).astype(str))
        except (ValueError, SyntaxError) as error:
            raise self._build_error("its class names are corrupt") from error
        labels = [str(name).lower() for name in (names.values() if type(names) is dict else names)]
        for label in ("person", "pedestrian", "people", "human"):
            if label in labels:
                return labels.index(label)
        if len(labels) > 1:
            raise self._build_error(f"none of its {len(labels)} classes is 'person'")
        return 0

    def _build_error(self, reason: str) -> ResightError:
        return ResightError(f"{self._path} is not a usable detector: {reason}")


@lru_cache(maxsize=2)
def _list_cells(size: tuple[int, int]) -> Float32Array:
    """Return (x, y, stride) for each output cell of an input of (height, width)."""
    grids = [(np.indices((size[0] // s, size[1] // s))[::-1].reshape(2, -1), s) for s in _STRIDES]
    levels = [np.c_[grid.T, np.full(grid.shape[1], stride)] for grid, stride in grids]
    return np.concatenate(levels, dtype=np.float32)
