"""`resight wrap`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from resight.datasets.samples import OWNER_LICENSE
from resight.datasets.synthetic import draw_synthetic_person
from resight.errors import ResightError
from resight.inference import wrapping
from resight.inference.embedder import Model, load_model
from resight.io.atomic import write_atomically
from resight.io.files import PathLike
from resight.io.frames import ColorOrder, validate_color_order
from resight.io.outputs import validate_empty_directory
from resight.model_card import (
    NORMALIZATIONS,
    WRAPPED_FILENAMES,
    EmbedderArchitecture,
    Preprocessing,
    TrainingSource,
    WrappedCard,
    compute_file_sha256,
    write_card,
)


def wrap(
    file: PathLike,
    out: PathLike,
    *,
    color_order: ColorOrder,
    normalization: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: tuple[int, int] | None = None,
    output: str | None = None,
    license: str = OWNER_LICENSE,
) -> Model:
    """Make a model directory from any ONNX or OpenVINO re-ID model.

    Args:
        file: An .onnx file, or an .xml file beside its .bin.
        out: A new directory.
        color_order: The channel order that the model expects: `rgb` or `bgr`.
        normalization: The values that it expects: `imagenet` (ImageNet's mean and standard
            deviation), `unit` (0..1), `symmetric` (-1..1) or `none` (0..255).
        mean: With `std`, in place of `normalization`: three levels of 0..255 to subtract, in
            `color_order`.
        std: Three levels to divide by.
        size: The input's (height, width), if the graph does not fix it.
        output: The name of the embedding, if the graph has several outputs.
        license: The model's terms, for its card.

    Returns:
        The loaded model. It has no match threshold until `calibrate` fits one.

    Example:
        >>> resight.wrap("osnet.onnx", "osnet/", color_order="rgb", normalization="imagenet")
    """
    preprocessing = _build_preprocessing(color_order, normalization, mean, std)
    validate_empty_directory(out)
    path = Path(file)
    graph = wrapping.read_foreign_graph(path)
    height, width = wrapping.resolve_input_size(graph, size and (size[0], size[1]))
    fields = {"backbone": "wrapped", "height": height, "width": width, "visibility": False}
    try:
        architecture = msgspec.convert(fields, EmbedderArchitecture)
    except msgspec.ValidationError as error:
        raise ResightError(f"the input size is {height}x{width}: expected 16 to 1024") from error
    card = WrappedCard(
        fingerprint="",
        architecture=architecture,
        precision=wrapping.get_precision(graph),
        trained_on=(TrainingSource(path.name, license),),
        recipe={},
        sha256={},
        dimensions=0,
        preprocessing=preprocessing,
    )
    with write_atomically(out) as directory:
        directory.mkdir()
        try:
            wrapped = wrapping.wrap_graph(graph, (height, width), preprocessing, output)
            wrapping.save_graph(wrapped, directory / WRAPPED_FILENAMES[0])
            dimensions = _measure_dimensions(Model(directory, card, "cpu"))
        except RuntimeError as error:
            raise ResightError(f"cannot run {path}: {wrapping.summarize_error(error)}") from error
        sha256 = {name: compute_file_sha256(directory / name) for name in WRAPPED_FILENAMES}
        # The saved weights include the preprocessing; the saved graph has arbitrary node names.
        source = compute_file_sha256(path), sha256[WRAPPED_FILENAMES[1]]
        identity = msgspec.json.encode([source, preprocessing, architecture, output])
        fingerprint = hashlib.sha256(identity).hexdigest()[:32]
        write_card(
            directory, replace(card, fingerprint=fingerprint, sha256=sha256, dimensions=dimensions)
        )
    return load_model(Path(out))


def _build_preprocessing(
    color_order: ColorOrder,
    normalization: str | None,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
) -> Preprocessing:
    validate_color_order(color_order)
    if normalization in NORMALIZATIONS and mean is None and std is None:
        step = -1 if color_order == "bgr" else 1
        mean, std = (values[::step] for values in NORMALIZATIONS[normalization])
    elif normalization is not None or mean is None or std is None:
        raise ResightError(
            f"set `normalization` to one of {', '.join(NORMALIZATIONS)}, or else set both "
            "`mean` and `std`"
        )
    if not (len(mean) == len(std) == 3 and np.isfinite([mean, std]).all() and min(std) > 0):
        raise ResightError("`mean` and `std` are three numbers each, and `std` is positive")
    if max(std) < 1:
        raise ResightError("`mean` and `std` are in levels of 0..255: multiply both by 255")
    return Preprocessing(color_order, tuple(map(float, mean)), tuple(map(float, std)))


def _measure_dimensions(model: Model) -> int:
    """Embed two images, and check that the results are usable."""
    first, second = model.embed([draw_synthetic_person(identity, 0) for identity in range(2)])
    if not np.isfinite([first, second]).all() or (first == second).all():
        raise ResightError(
            "the model's embeddings are constant or not finite: check `normalization` and `output`"
        )
    return len(first)
