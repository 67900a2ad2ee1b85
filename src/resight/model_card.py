"""`model.json`: a model's architecture, provenance and scores."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from resight.errors import ResightError
from resight.io.atomic import write_atomically
from resight.io.files import PathLike
from resight.results import MaskScores, Scores

FORMAT_VERSION = 1
WRAPPED_FORMAT_VERSION = 2  # adds `WrappedCard`; any other model is still written in format 1
MAX_NESTING_DEPTH = 16  # of a recipe; valid ones have 3 levels
CARD_FILENAME = "model.json"
GRAPH_FILENAME = "model.onnx"
WEIGHTS_FILENAME = "weights.safetensors"
MODEL_FILENAMES = (WEIGHTS_FILENAME, GRAPH_FILENAME, CARD_FILENAME)
WRAPPED_FILENAMES = ("model.xml", "model.bin")  # OpenVINO's graph and weights
EMBEDDER_OUTPUT_NAMES = ("embedding", "feature_map", "visibility")
MASK_OUTPUT_NAME = "mask"  # a segmenter's only output
DETECTOR_OUTPUT_NAMES = ("scores", "boxes")
DETECTOR_STRIDE = 32  # a detector's input height and width are multiples of this
# (mean, standard deviation), in RGB order and in levels of 0..255.
NORMALIZATIONS = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "unit": ((0.0,) * 3, (255.0,) * 3),
    "symmetric": ((127.5,) * 3, (127.5,) * 3),
    "none": ((0.0,) * 3, (1.0,) * 3),
}

type Precision = Literal["float32", "float16", "int8"]
type ImageSide = Annotated[int, Meta(ge=16, le=1024)]
type ImageSize = tuple[ImageSide, ImageSide]  # (height, width)


class StrictStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record in which a misspelt field is an error."""


class EmbedderArchitecture(StrictStruct, frozen=True):
    """Everything needed to rebuild an embedder before its weights are loaded."""

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    height: ImageSide = 140
    width: ImageSide = 70
    pooling: Literal["mean", "gem"] = "mean"
    visibility: bool = True
    instance_norm: bool = False
    mirror: bool = False


class SegmenterArchitecture(StrictStruct, frozen=True):
    """Everything needed to rebuild a DMF network before its weights are loaded."""

    backbone: str = "vgg16.tv_in1k"
    height: Annotated[int, Meta(ge=32, le=1024, multiple_of=32)] = 352
    width: Annotated[int, Meta(ge=32, le=1024, multiple_of=32)] = 352
    levels: Annotated[int, Meta(ge=2, le=5)] = 5
    channels: Annotated[int, Meta(ge=1)] = 128
    double_line: bool = True
    fusion: bool = True


class DetectorArchitecture(StrictStruct, frozen=True):
    """The configuration of a person detector. Its input is any multiple of 32 pixels."""

    backbone: str = "mobilenetv3_large_100.ra_in1k"
    channels: Annotated[int, Meta(ge=1)] = 96


AnyArchitecture = EmbedderArchitecture | SegmenterArchitecture | DetectorArchitecture


class TrainingSource(StrictStruct, frozen=True, omit_defaults=True):
    """Weights or data that a model was trained from, and the licence that it inherits."""

    name: str
    license: str = msgspec.field(name="terms")
    # For data: a digest of its file list, and the validation split's parameters, so that `evaluate`
    # can identify the held-out identities without the card naming any.
    file_list_digest: str | None = msgspec.field(default=None, name="listing")
    validation: float = 0.0
    seed: int = 0


class Calibration(StrictStruct, frozen=True):
    """A model of impostor scores. Scores are normalised: `impostor_median` is 0, and 1 is 1."""

    dataset_name: str = msgspec.field(name="data")
    identity_count: int = msgspec.field(name="people")
    # a query's median cosine with impostors
    impostor_median: float = msgspec.field(name="stranger_level")
    # above this, two crops more likely show one identity than two
    same_identity_threshold: float = msgspec.field(name="same_person")
    intercept: float  # of the line from a hit's z-score to the atanh of its score
    slope: float


class BaseCard(StrictStruct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    # Of the trained weights and the preprocessing: every export of one model has the same.
    fingerprint: str
    architecture: AnyArchitecture
    precision: Precision | None = None  # of the graph's weights; None until exported
    trained_on: tuple[TrainingSource, ...]
    recipe: dict[str, Any]
    sha256: dict[str, str]


class EmbedderCard(BaseCard, frozen=True, kw_only=True):
    """The card of a model that maps a crop to an embedding."""

    architecture: EmbedderArchitecture
    dimensions: int
    scores: dict[str, Scores] = {}
    calibration: Calibration | None = None


class Preprocessing(StrictStruct, frozen=True):
    """A wrapped graph's input: (level - mean) / std, of levels of 0..255 in `color_order`."""

    color_order: Literal["rgb", "bgr"]
    mean: tuple[float, ...]
    std: tuple[float, ...]


class WrappedCard(EmbedderCard, frozen=True, kw_only=True):
    """The card of a third-party embedder. It has a graph, and no weights that PyTorch loads."""

    format_version: int = WRAPPED_FORMAT_VERSION
    task: Literal["wrapped"] = "wrapped"
    preprocessing: Preprocessing


class SegmenterCard(BaseCard, frozen=True, kw_only=True):
    """The card of a model that maps an image to a mask."""

    task: Literal["masks"] = "masks"
    architecture: SegmenterArchitecture
    scores: dict[str, MaskScores] = {}


class DetectorCard(BaseCard, frozen=True, kw_only=True):
    """The card of a model that finds people in a scene."""

    task: Literal["detection"] = "detection"
    architecture: DetectorArchitecture


AnyCard = EmbedderCard | SegmenterCard | DetectorCard
_CARD_TYPES: dict[object, type[AnyCard]] = {
    None: EmbedderCard,
    "wrapped": WrappedCard,
    "masks": SegmenterCard,
    "detection": DetectorCard,
}
_KINDS: dict[type[BaseCard], tuple[str, str]] = {
    EmbedderCard: ("an embedder", "embeds people"),
    WrappedCard: ("an embedder", "embeds people"),
    SegmenterCard: ("a segmenter", "makes masks"),
    DetectorCard: ("a detector", "finds people in scenes"),
}


def read_embedder_card(directory: Path) -> EmbedderCard:
    return read_card(directory, EmbedderCard)


def read_segmenter_card(directory: Path) -> SegmenterCard:
    return read_card(directory, SegmenterCard)


def read_card[Card: BaseCard](directory: Path, card_type: type[Card]) -> Card:
    """As `read_any_card`, but a model of another kind is an error that names both kinds."""
    card = read_any_card(directory)
    if not isinstance(card, card_type):
        (kind, purpose), (expected_kind, expected_purpose) = _KINDS[type(card)], _KINDS[card_type]
        raise ResightError(
            f"{directory} is {kind}, which {purpose}: "
            f"give {expected_kind}, which {expected_purpose}"
        )
    return card


def read_any_card(directory: Path) -> AnyCard:
    """Read a model's card, and verify the checksums of its other files."""
    if not (directory / CARD_FILENAME).is_file():
        raise ResightError(
            f"{directory} is not a model: expected a directory with {CARD_FILENAME} in it"
        )
    try:
        fields = msgspec.json.decode((directory / CARD_FILENAME).read_text("utf-8-sig"), type=dict)
        version = fields.get("format_version")
        if isinstance(version, int) and version > WRAPPED_FORMAT_VERSION:
            raise ResightError(
                f"{directory} has model format {version}, and this resight reads up to "
                f"{WRAPPED_FORMAT_VERSION}: upgrade resight"
            )
        task = msgspec.convert(fields.get("task"), Literal["wrapped", "masks", "detection"] | None)
        card = msgspec.convert(fields, _CARD_TYPES[task])
        validate_nesting_depth(card.recipe)
    except (ValueError, RecursionError) as error:
        raise ResightError(
            f"{directory / CARD_FILENAME} is corrupt ({error}): restore it"
        ) from error
    names = (WEIGHTS_FILENAME, GRAPH_FILENAME) if card.precision else (WEIGHTS_FILENAME,)
    for name in WRAPPED_FILENAMES if isinstance(card, WrappedCard) else names:
        path = get_model_file(directory, name)
        if not path.is_file() or compute_file_sha256(path) != card.sha256.get(name):
            raise ResightError(
                f"{path} is missing, corrupt or another model's: restore the whole directory"
            )
    if not isinstance(card, WrappedCard):
        _validate_architecture(directory, card)
    return card


def validate_nesting_depth(value: object, max_depth: int = MAX_NESTING_DEPTH) -> None:
    """Raise `ValueError` if lists and dictionaries in `value` are nested beyond `max_depth`."""
    if isinstance(value, Mapping | list):
        if max_depth == 0:
            raise ValueError(f"values are nested more than {MAX_NESTING_DEPTH} levels deep")
        for child in value.values() if isinstance(value, Mapping) else value:
            validate_nesting_depth(child, max_depth - 1)


def list_model_filenames(directory: Path) -> tuple[str, ...]:
    """Return the names of the files that a copy of the exported model in `directory` needs."""
    is_wrapped = (directory / WRAPPED_FILENAMES[0]).exists()
    if is_wrapped and not (directory / WEIGHTS_FILENAME).exists():
        return (*WRAPPED_FILENAMES, CARD_FILENAME)
    return MODEL_FILENAMES


def get_model_file(directory: Path, filename: str) -> Path:
    """Return the path of one of `MODEL_FILENAMES` for the model in `directory`.

    An extra input size of an embedder is a subdirectory with only a card. It shares its parent's
    weights, and its graph is beside them, because ONNX external data cannot be in a parent.
    """
    if filename == WEIGHTS_FILENAME and filename not in list_model_filenames(directory):
        raise ResightError(
            f"{directory} is a wrapped model, which has no weights to train from, distil or "
            "export: use a model that resight trained"
        )
    if filename in (GRAPH_FILENAME, WEIGHTS_FILENAME) and not (directory / filename).exists():
        graph = get_extra_size_graph(directory.resolve())
        if graph.is_file():
            return graph if filename == GRAPH_FILENAME else graph.with_name(filename)
    return directory / filename


def get_extra_size_graph(directory: Path) -> Path:
    return directory.parent / f"{directory.name}.onnx"


def format_size(size: tuple[int, int]) -> str:
    """Return the name of (height, width): its subdirectory, and its fingerprint's prefix."""
    return f"{size[0]}x{size[1]}"


def parse_size(text: str) -> tuple[int, int]:
    """The inverse of `format_size`."""
    if not (match := re.fullmatch(r"(\d{1,9})[xX](\d{1,9})", text)):
        raise ResightError(f"{text!r} is not a size: expected HEIGHTxWIDTH, as in 84x42")
    return int(match[1]), int(match[2])


def resize_card(card: EmbedderCard, size: tuple[int, int]) -> EmbedderCard:
    """Return the card of the same weights at another (height, width), which embed differently."""
    return replace(
        card,
        fingerprint=f"{format_size(size)}-{card.fingerprint}",
        architecture=replace(card.architecture, height=size[0], width=size[1]),
        scores={},
        calibration=None,
    )


def write_card(directory: Path, card: BaseCard) -> None:
    with write_atomically(directory / CARD_FILENAME) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")


def copy_model(source: Path, target: Path, card: BaseCard | None = None) -> None:
    """Copy a model atomically into a new directory, with `card` in place of its own."""
    with write_atomically(target) as temporary_path:
        temporary_path.mkdir()
        for name in list_model_filenames(source):
            shutil.copyfile(get_model_file(source, name), temporary_path / name)
        if card:
            write_card(temporary_path, card)


def build_weights_metadata(architecture: AnyArchitecture) -> Mapping[str, str]:
    """Return the header of a weights file, against which `read_any_card` checks the card."""
    return {"architecture": msgspec.json.encode(architecture).decode()}


def compute_file_sha256(path: PathLike) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_stored_architecture[Architecture](
    weights: Path, architecture_type: type[Architecture]
) -> Architecture:
    """Return the architecture in the header of the file `weights`."""
    from safetensors import safe_open

    with safe_open(weights, "numpy") as file:
        return msgspec.json.decode(file.metadata()["architecture"], type=architecture_type)


def _validate_architecture(directory: Path, card: AnyCard) -> None:
    stored: Any
    try:
        weights = get_model_file(directory, WEIGHTS_FILENAME)
        stored = read_stored_architecture(weights, type(card.architecture))
    except msgspec.ValidationError:
        stored = "another kind of model"
    if isinstance(card, EmbedderCard) and isinstance(stored, EmbedderArchitecture):
        height, width = card.architecture.height, card.architecture.width
        if card.fingerprint.startswith(f"{format_size((height, width))}-"):  # see `resize_card`
            stored = replace(stored, height=height, width=width)
    if stored != card.architecture:
        raise ResightError(
            f"{directory / CARD_FILENAME} describes {card.architecture}, "
            f"but the weights are of {stored}: "
            "restore the card"
        )
