"""Exporting an embedder as one self-contained ONNX file with a float NCHW input."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from resight.exporters.common import sample_images, validate_calibration_count
from resight.exporters.embedder import (
    CALIBRATION_CROP_COUNT,
    PARITY_CROP_COUNT,
    validate_cosines,
)
from resight.exporters.onnx import trace_module
from resight.exporters.quantization import find_quantizable_layers, quantize_layers, replace_layers
from resight.inference.runtimes.openvino import RequestPool, read_onnx_graph
from resight.io.images import ImageLike, read_crop
from resight.model_card import (
    GRAPH_FILENAME,
    NORMALIZATIONS,
    WEIGHTS_FILENAME,
    EmbedderCard,
    Precision,
    Preprocessing,
    get_model_file,
)
from resight.networks.embedder import Embedder
from resight.networks.graph import EmbedderGraph
from resight.networks.weights import load_weights_file
from resight.results import Exported
from resight.type_aliases import Float32Array


@dataclass(frozen=True)
class InputConvention:
    """The batch that a tracking library passes to any ONNX re-ID model."""

    preprocessing: Preprocessing
    is_square: bool  # it resizes both sides of a crop to the graph's height


# Ultralytics reverses the channels of a crop twice, so its batch is in the frame's BGR order.
CONVENTIONS = {
    "boxmot": InputConvention(Preprocessing("rgb", *NORMALIZATIONS["imagenet"]), is_square=False),
    "ultralytics": InputConvention(Preprocessing("bgr", *NORMALIZATIONS["unit"]), is_square=True),
}


class NchwGraph(nn.Module):
    """Undoes a convention's preprocessing, and returns the embedding alone."""

    mean: Tensor
    std: Tensor

    def __init__(self, embedder: Embedder, convention: InputConvention) -> None:
        super().__init__()
        self.nhwc_graph, self.convention = EmbedderGraph(embedder), convention
        self.size = embedder.architecture.height, embedder.architecture.width
        self.input_size = (self.size[0],) * 2 if convention.is_square else self.size
        for name in ("mean", "std"):
            values = getattr(convention.preprocessing, name)
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1))
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        if self.input_size != self.size:
            images = functional.interpolate(images, self.size, mode="bilinear")
        pixels = images * self.std + self.mean
        if self.convention.preprocessing.color_order == "bgr":
            pixels = torch.cat(pixels.split(1, dim=1)[::-1], dim=1)
        embeddings: Tensor = self.nhwc_graph(pixels.permute(0, 2, 3, 1))[0]
        return embeddings

    def preprocess(self, crops: Tensor) -> Tensor:
        """Convert (batch, height, width, 3) uint8 RGB as the convention does."""
        pixels = crops.permute(0, 3, 1, 2).float()
        if self.convention.preprocessing.color_order == "bgr":
            pixels = pixels.flip(1)
        # Repeating columns leaves the crop unchanged after `forward` has averaged them again.
        return (
            (functional.interpolate(pixels, self.input_size) - self.mean) / self.std
        ).contiguous()


def export_nchw(
    source: Path,
    card: EmbedderCard,
    directory: Path,
    images: Sequence[ImageLike],
    *,
    int8: bool,
    convention: str,
) -> Exported:
    """Write `model.onnx` into the new `directory`, or raise `ExportParityError`."""
    precision: Precision = "int8" if int8 else "float32"
    network = load_weights_file(
        Embedder(card.architecture), get_model_file(source, WEIGHTS_FILENAME)
    )
    graph = NchwGraph(network, CONVENTIONS[convention])
    crops = sample_images(
        images,
        lambda image: read_crop(image, *graph.size),
        PARITY_CROP_COUNT + int8 * CALIBRATION_CROP_COUNT,
    )
    batch = graph.preprocess(torch.from_numpy(crops[:PARITY_CROP_COUNT]))
    with torch.no_grad():
        expected = graph(batch).numpy()
    if int8:
        validate_calibration_count(len(crops))
        names = find_quantizable_layers(network.backbone, "backbone")
        replace_layers(
            network, quantize_layers([(network, crops[-CALIBRATION_CROP_COUNT:])], names)
        )

    example = torch.zeros(2, 3, *graph.input_size)
    model = trace_module(graph, example, ["embedding"], {0: "batch"}, card.architecture.backbone)
    onnx.helper.set_model_props(model, _build_metadata(card, graph))
    directory.mkdir()
    (directory / GRAPH_FILENAME).write_bytes(model.SerializeToString())

    cosines = (_run_graph(directory / GRAPH_FILENAME, batch.numpy()) * expected).sum(1)
    validate_cosines(cosines, precision, graph.size)
    return Exported(directory, precision, len(cosines), float(cosines.mean()), float(cosines.min()))


def _build_metadata(card: EmbedderCard, graph: NchwGraph) -> dict[str, str]:
    preprocessing = graph.convention.preprocessing
    return {
        "layout": "nchw",
        "imgsz": json.dumps(graph.input_size),
        "color_order": preprocessing.color_order,
        "scale": repr(1 / 255),
        "mean": json.dumps([round(level / 255, 6) for level in preprocessing.mean]),
        "std": json.dumps([round(level / 255, 6) for level in preprocessing.std]),
        "preprocessing": "resize the crop to imgsz (height, width); (level * scale - mean) / std",
        "args": "{'dynamic': True}",  # Ultralytics reads here whether the batch size is free
        "dimensions": str(card.dimensions),
        "fingerprint": card.fingerprint,
        "license": "; ".join(f"{source.name}: {source.license}" for source in card.trained_on),
    }


def _run_graph(path: Path, batch: Float32Array) -> Float32Array:
    graph = read_onnx_graph(path)
    graph.reshape(list(batch.shape))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "SNIPPETS_MODE": "DISABLE"}
    with RequestPool(graph, settings).acquire_request() as request:
        return np.array(request.infer([batch])[0])
