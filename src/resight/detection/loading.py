"""Loading a detector by name."""

import os
import threading
from functools import lru_cache
from pathlib import Path

from resight.detection.bundled import BundledDetector
from resight.detection.detector import PersonDetector
from resight.detection.detr import DetrDetector, prepare_detr_graph
from resight.detection.yolo import YoloDetector
from resight.errors import ResightError
from resight.inference.runtimes.openvino import read_onnx_graph
from resight.io.files import PathLike
from resight.model_card import CARD_FILENAME
from resight.model_registry import BUNDLED_DETECTOR_DIRECTORY, resolve_model_directory
from resight.options import DEFAULT_DETECTOR

__all__ = ["PersonDetector", "load_detector"]

_LOAD_LOCK = threading.Lock()


def load_detector(name: PathLike = DEFAULT_DETECTOR) -> PersonDetector:
    """`name` is "bundled", a model directory, an ONNX file, or a Hugging Face model."""
    with _LOAD_LOCK:  # several threads reach their first frame at once
        return _load_cached(os.fspath(name))


@lru_cache(maxsize=2)  # the user's, and the bundled one, which tells crops from scenes
def _load_cached(name: str) -> PersonDetector:
    directory = resolve_model_directory(name, BUNDLED_DETECTOR_DIRECTORY)
    if name == "bundled" or (directory / CARD_FILENAME).is_file():
        return BundledDetector(directory)
    if name.lower().endswith((".pt", ".pth")):
        raise ResightError(f"detector={name} is a PyTorch checkpoint: export it to an ONNX file")
    path = Path(name) if name.lower().endswith(".onnx") else prepare_detr_graph(name)
    try:
        graph = read_onnx_graph(path)
    except RuntimeError as error:
        reason = "it is not a valid ONNX file" if path.exists() else "there is no such file"
        raise ResightError(f"{path} is not a usable detector: {reason}") from error
    is_detr = any("pixel_values" in port.names for port in graph.inputs)
    return DetrDetector(path, graph) if is_detr else YoloDetector(path, graph)
