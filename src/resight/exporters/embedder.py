"""Exporting an embedder at one or more input sizes, with a parity check against its source."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from resight.exporters.common import (
    ExportParityError,
    sample_images,
    validate_calibration_count,
    write_exported_card,
)
from resight.exporters.onnx import write_onnx_graph, write_weights
from resight.exporters.quantization import (
    find_quantizable_layers,
    get_int8_tensors,
    quantize_layers,
    replace_layers,
)
from resight.inference.embedder import Model
from resight.inference.runtimes.torch import TorchRuntime
from resight.io.images import ImageLike, read_crop
from resight.model_card import (
    GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    EmbedderArchitecture,
    EmbedderCard,
    Precision,
    format_size,
    get_extra_size_graph,
    get_model_file,
    read_stored_architecture,
    resize_card,
)
from resight.networks.embedder import Embedder
from resight.networks.weights import load_weights_file
from resight.results import Exported
from resight.type_aliases import Float32Array, Uint8Array

CALIBRATION_CROP_COUNT = 256
PARITY_CROP_COUNT = 64
# The minimum cosine with the source's embedding: (mean, worst crop).
MIN_EXPORT_COSINE = {"float32": (0.9999, 0.9999), "int8": (0.99, 0.95)}


def export_embedder(
    source: Path,
    card: EmbedderCard,
    directory: Path,
    images: Sequence[ImageLike],
    *,
    int8: bool,
    extra_sizes: Sequence[tuple[int, int]] = (),
    keep_float_weights: bool = False,
) -> Exported:
    """Write the model of `source` into the new `directory`, or raise `ExportParityError`.

    Each of `extra_sizes` becomes a subdirectory that shares the weights. int8 is calibrated once,
    on some of `images` at every size, and, where there are enough, compared on others.
    """
    precision: Precision = "int8" if int8 else "float32"
    source_weights, weights = get_model_file(source, WEIGHTS_FILENAME), directory / WEIGHTS_FILENAME
    cards = {directory: card} | {
        directory / format_size(size): resize_card(card, size)
        for size in extra_sizes
        if size != (card.architecture.height, card.architecture.width)
    }
    crops = {target: _sample_crops(images, cards[target].architecture) for target in cards}
    networks = {
        target: load_weights_file(Embedder(cards[target].architecture), source_weights)
        for target in cards
    }
    layers = {}
    if int8:
        validate_calibration_count(len(crops[directory]))
        layers = quantize_layers(
            [(networks[target], crops[target][-CALIBRATION_CROP_COUNT:]) for target in cards],
            find_quantizable_layers(networks[directory].backbone, "backbone"),
        )
    directory.mkdir()
    if int8 and not keep_float_weights:
        # Position embeddings stay at the stored size, from which every other is resampled.
        stored = read_stored_architecture(source_weights, EmbedderArchitecture)
        tensors = load_weights_file(Embedder(stored), source_weights).state_dict()
        write_weights(weights, tensors | get_int8_tensors(layers), stored)
    else:
        shutil.copyfile(source_weights, weights)

    cosines = []
    for target, network in networks.items():
        replace_layers(network, layers)
        graph = directory / GRAPH_FILENAME if target == directory else get_extra_size_graph(target)
        write_onnx_graph(graph, network, weights)
        model = Model(target, replace(cards[target], precision=precision), "cpu")
        cosines.append(_validate_parity(model, source_weights, crops[target][:PARITY_CROP_COUNT]))
        write_exported_card(target, cards[target], precision)
    return Exported(
        directory, precision, len(cosines[0]), float(np.mean(cosines)), float(np.min(cosines))
    )


def _sample_crops(images: Sequence[ImageLike], architecture: EmbedderArchitecture) -> Uint8Array:
    return sample_images(
        images,
        lambda image: read_crop(image, architecture.height, architecture.width),
        CALIBRATION_CROP_COUNT + PARITY_CROP_COUNT,
    )


def _validate_parity(model: Model, source_weights: Path, crops: Uint8Array) -> Float32Array:
    """Return each crop's cosine between `model` and `source_weights` in float32."""
    reference = TorchRuntime(source_weights, model.card.architecture, "cpu", full_precision=True)
    cosines: Float32Array = (model.embed(crops) * reference.run(crops, ["embedding"])[0]).sum(1)
    validate_cosines(cosines, str(model.card.precision), model.input_size)
    return cosines


def validate_cosines(cosines: Float32Array, precision: str, size: tuple[int, int]) -> None:
    """Raise `ExportParityError` if an export's `cosines` with its source are too low."""
    min_mean, min_worst = MIN_EXPORT_COSINE[precision]
    if not (cosines.mean() >= min_mean and cosines.min() >= min_worst):
        raise ExportParityError(
            f"the {precision} export differs from its source at {format_size(size)}: "
            f"cosine {cosines.mean():.4f} on average and {cosines.min():.4f} at worst, "
            f"expected {min_mean} and {min_worst}"
            + ("; export without `int8`" if precision == "int8" else "")
        )
