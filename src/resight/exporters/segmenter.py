"""Exporting a DMF network, with a parity check against its source."""

from collections.abc import Sequence
from pathlib import Path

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
from resight.io.images import ImageLike, read_crop
from resight.model_card import (
    GRAPH_FILENAME,
    MASK_OUTPUT_NAME,
    WEIGHTS_FILENAME,
    Precision,
    SegmenterCard,
)
from resight.networks.dmf import Dmf
from resight.networks.weights import load_weights_file
from resight.results import Exported

_PARITY_IMAGE_COUNT = 8
_CALIBRATION_IMAGE_COUNT = 128
_MIN_COSINES = {"float16": 0.999, "int8": 0.97}  # of the worst mask


def export_segmenter(
    source: Path,
    card: SegmenterCard,
    directory: Path,
    images: Sequence[ImageLike],
    *,
    int8: bool = False,
) -> Exported:
    """Write the model of `source` into the new `directory`, or raise `ExportParityError`.

    Kernels are stored once, in float16 or mostly in int8, for the graph and for fine-tuning.
    """
    size = card.architecture.height, card.architecture.width
    precision: Precision = "int8" if int8 else "float16"
    count = _PARITY_IMAGE_COUNT + int8 * _CALIBRATION_IMAGE_COUNT
    crops = sample_images(images, lambda image: read_crop(image, *size), count)
    compared = crops[:_PARITY_IMAGE_COUNT]
    network = load_weights_file(Dmf(card.architecture), source / WEIGHTS_FILENAME)
    layers = {}
    if int8:
        validate_calibration_count(len(crops))
        # The stem, squeeze-excitation and score layers stay in float: cheap, but sensitive.
        _, *names = find_quantizable_layers(network)
        names = [name for name in names if ".se." not in name and "score" not in name]
        layers = quantize_layers([(network, crops[-_CALIBRATION_IMAGE_COUNT:])], names)
    directory.mkdir()
    tensors = convert_kernels_to_float16(network, layers) | get_int8_tensors(layers)
    write_weights(directory / WEIGHTS_FILENAME, tensors, card.architecture)
    replace_layers(network, layers)
    write_onnx_graph(directory / GRAPH_FILENAME, network, directory / WEIGHTS_FILENAME)

    reference = TorchRuntime(
        source / WEIGHTS_FILENAME, card.architecture, "cpu", full_precision=True
    )
    masks, expected = (
        runtime.run(compared, [MASK_OUTPUT_NAME])[0] - 0.5
        for runtime in (OpenVinoRuntime(directory / GRAPH_FILENAME), reference)
    )
    cosines = compute_row_cosines(masks, expected)
    if not cosines.min() >= _MIN_COSINES[precision]:
        raise ExportParityError(
            f"the export's masks differ from its source's: cosine {cosines.min():.4f} at worst, "
            f"expected {_MIN_COSINES[precision]}" + "; export without `int8`" * int8
        )
    write_exported_card(directory, card, precision)
    return Exported(
        directory, precision, len(compared), float(cosines.mean()), float(cosines.min())
    )
