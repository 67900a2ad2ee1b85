"""Exporting a person detector, with a parity check against its source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from resight.exporters.common import (
    ExportParityError,
    compute_row_cosines,
    sample_images,
    validate_calibration_count,
    write_exported_card,
)
from resight.exporters.onnx import convert_kernels_to_float16, write_onnx_graph, write_weights
from resight.exporters.quantization import (
    find_quantizable_layers,
    get_int8_tensors,
    quantize_layers,
    replace_layers,
)
from resight.inference.runtimes.openvino import OpenVinoRuntime
from resight.inference.runtimes.torch import TorchRuntime
from resight.io.images import ImageLike, read_image, resize_to_fit
from resight.model_card import (
    DETECTOR_OUTPUT_NAMES,
    GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    DetectorCard,
    Precision,
)
from resight.networks.detector import PersonDetector
from resight.networks.weights import load_weights_file
from resight.results import Exported
from resight.type_aliases import Float32Array, Uint8Array

CALIBRATION_IMAGE_COUNT = 96
PARITY_IMAGE_COUNT = 32
# The minimum mean cosine of the score maps, and the minimum mean IoU of the boxes.
MIN_AGREEMENT = {"float16": (0.999, 0.99), "int8": (0.98, 0.93)}
_IMAGE_SIDE = 384


def export_detector(
    source: Path, card: DetectorCard, directory: Path, images: Sequence[ImageLike], *, int8: bool
) -> Exported:
    """Write the model of `source` into the new `directory`, or raise `ExportParityError`.

    Kernels are stored once, in int8 or float16. `images` are scenes.
    """
    precision: Precision = "int8" if int8 else "float16"
    scenes = sample_images(images, _read_scene, CALIBRATION_IMAGE_COUNT + PARITY_IMAGE_COUNT)
    network = load_weights_file(PersonDetector(card.architecture), source / WEIGHTS_FILENAME)
    layers = {}
    if int8:
        validate_calibration_count(len(scenes))
        inputs = [(network, scenes[-CALIBRATION_IMAGE_COUNT:])]
        layers = quantize_layers(inputs, _select_int8_layers(network))
    directory.mkdir()
    tensors = convert_kernels_to_float16(network, layers) | get_int8_tensors(layers)
    write_weights(directory / WEIGHTS_FILENAME, tensors, card.architecture)
    replace_layers(network, layers)
    write_onnx_graph(directory / GRAPH_FILENAME, network, directory / WEIGHTS_FILENAME)

    compared = scenes[:PARITY_IMAGE_COUNT]
    runtimes = (
        OpenVinoRuntime(directory / GRAPH_FILENAME, 1, (_IMAGE_SIDE, _IMAGE_SIDE)),
        TorchRuntime(source / WEIGHTS_FILENAME, card.architecture, "cpu", full_precision=True),
    )
    (scores, boxes), (expected_scores, expected_boxes) = (
        map(
            np.concatenate,
            zip(
                *(runtime.run(scene[None], DETECTOR_OUTPUT_NAMES) for scene in compared),
                strict=True,
            ),
        )
        for runtime in runtimes
    )
    cosines = compute_row_cosines(scores, expected_scores)
    # Weighted by score, so that cells on people count and the background does not.
    iou = np.average(_compute_paired_iou(boxes, expected_boxes), weights=expected_scores**2)
    min_cosine, min_iou = MIN_AGREEMENT[precision]
    if not (cosines.mean() >= min_cosine and iou >= min_iou):
        raise ExportParityError(
            f"the {precision} export differs from its source: score cosine {cosines.mean():.4f} "
            f"and box IoU {iou:.3f} on average, expected {min_cosine} and {min_iou}"
            + ("; export without `int8`" if int8 else "")
        )
    write_exported_card(directory, card, precision)
    return Exported(
        directory, precision, len(compared), float(cosines.mean()), float(cosines.min())
    )


def _select_int8_layers(network: PersonDetector) -> list[str]:
    """Keep the stem, squeeze-excitation and prediction layers in float: cheap, but sensitive."""
    _, *names = find_quantizable_layers(network)
    predictions = {head[-1] for head in network.heads}  # type: ignore[index]
    return [
        name
        for name in names
        if ".se." not in name and network.get_submodule(name) not in predictions
    ]


def _read_scene(image: ImageLike) -> Uint8Array:
    resized = resize_to_fit(read_image(image), _IMAGE_SIDE, _IMAGE_SIDE)
    return np.asarray(resized.crop((0, 0, _IMAGE_SIDE, _IMAGE_SIDE)))


def _compute_paired_iou(first: Float32Array, second: Float32Array) -> Float32Array:
    """Return the IoU of two (..., 4) xyxy boxes per cell. Both contain the cell's centre."""
    intersection = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(
        first[..., :2], second[..., :2]
    )
    overlap = intersection.prod(-1)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (first, second))
    return overlap / np.maximum(areas - overlap, 1e-9)
