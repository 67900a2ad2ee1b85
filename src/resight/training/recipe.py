"""Recipes: every setting of a training run, read from TOML. docs/training.md lists the fields."""

import contextlib
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from resight.errors import ResightError
from resight.io.files import PathLike
from resight.model_card import (
    DetectorArchitecture,
    EmbedderArchitecture,
    ImageSize,
    SegmenterArchitecture,
    StrictStruct,
    validate_nesting_depth,
)
from resight.networks.multiview import MultiViewSettings

BUILTIN_RECIPE_DIRECTORY = Path(__file__).with_name("recipes")

type Fraction = Annotated[float, Meta(ge=0, le=1)]
type NonNegativeFloat = Annotated[float, Meta(ge=0)]


class BatchConfig(StrictStruct, frozen=True):
    people: Annotated[int, Meta(ge=2)] = 16
    images: Annotated[int, Meta(ge=1)] = 4
    least_crops: Annotated[int, Meta(ge=1)] = 1
    dataset_groups: Annotated[int, Meta(ge=0)] = 0


class LossConfig(StrictStruct, frozen=True):
    label_smoothing: Fraction = 0.1
    identity: NonNegativeFloat = 1.0
    triplet: NonNegativeFloat = 1.0
    visibility: NonNegativeFloat = 1.0
    distillation: NonNegativeFloat = 10.0


class OptimizerConfig(StrictStruct, frozen=True):
    name: Literal["adamw", "adam"] = "adamw"
    lr: NonNegativeFloat = 1e-4
    head_lr: NonNegativeFloat = 2e-3
    layer_decay: Fraction = 0.85
    frozen: Annotated[int, Meta(ge=0)] = 0
    weight_decay: NonNegativeFloat = 0.05
    clip: NonNegativeFloat = 1.0
    warmup: Fraction = 0.05
    schedule: Literal["linear", "steps"] = "linear"
    milestones: tuple[Fraction, ...] = ()


class AugmentConfig(StrictStruct, frozen=True):
    shift: Fraction = 0.08
    zoom: Fraction = 0.1
    colour: Fraction = 0.2
    blur: Fraction = 0.2
    partial: Fraction = 0.15
    occlude: Fraction = 0.5
    held: Fraction = 0.0
    crowd: Fraction = 0.0
    misframe: Fraction = 0.0
    background: Fraction = 0.0
    soften: Fraction = 0.0
    erase: Fraction = 0.0
    greyscale: Fraction = 0.0
    occluders: str = ""


class BaseRecipe(StrictStruct, frozen=True):
    start: str = "bundled"
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    epochs: Annotated[int, Meta(ge=1)] | Annotated[float, Meta(gt=0, le=1e6)] = 20
    validation: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    export: bool = True
    compile: bool = False
    optimizer: OptimizerConfig = OptimizerConfig()
    augment: AugmentConfig = AugmentConfig()

    def count_steps(self, steps_per_epoch: int) -> int:
        return max(1, round(self.epochs * steps_per_epoch))


class ImageBatchConfig(StrictStruct, frozen=True):
    images: Annotated[int, Meta(ge=2)] = 40


class SegmentationLossConfig(StrictStruct, frozen=True):
    overlap: NonNegativeFloat = 0.0


class SegmentationRecipe(BaseRecipe, frozen=True):
    """The settings for training a DMF segmenter."""

    task: Literal["masks"] = "masks"
    pictures: Annotated[int, Meta(ge=0)] = 0
    network: SegmenterArchitecture = SegmenterArchitecture()
    batch: ImageBatchConfig = ImageBatchConfig()
    loss: SegmentationLossConfig = SegmentationLossConfig()


class DetectionLossConfig(StrictStruct, frozen=True):
    box: NonNegativeFloat = 5.0


class MosaicConfig(StrictStruct, frozen=True):
    size: Annotated[int, Meta(ge=64, le=1024, multiple_of=32)] = 384
    probability: Fraction = 0.65


class DetectionRecipe(BaseRecipe, frozen=True):
    """The settings for training a person detector."""

    task: Literal["detection"] = "detection"
    network: DetectorArchitecture = DetectorArchitecture()
    mosaic: MosaicConfig = MosaicConfig()
    batch: ImageBatchConfig = ImageBatchConfig()
    loss: DetectionLossConfig = DetectionLossConfig()


class ReidRecipe(BaseRecipe, frozen=True):
    """The settings for training an embedder."""

    protocol: str = ""
    teacher: str = ""
    imprint: NonNegativeFloat = 0.0
    average: Fraction = 0.0
    rewind: Fraction = 0.0
    keep_best: bool = False
    extra_sizes: tuple[ImageSize, ...] = ()
    network: EmbedderArchitecture = EmbedderArchitecture()
    batch: BatchConfig = BatchConfig()
    multiview: MultiViewSettings = MultiViewSettings()
    loss: LossConfig = LossConfig()

    def __post_init__(self) -> None:
        if self.multiview.enabled and self.batch.images % self.multiview.views:
            raise ValueError(
                f"batch.images={self.batch.images} must be a multiple of "
                f"multiview.views={self.multiview.views}"
            )
        if (group_count := self.batch.dataset_groups) and self.batch.people % group_count:
            raise ValueError(
                f"batch.people={self.batch.people} must be a multiple of "
                f"batch.dataset_groups={group_count}"
            )


type AnyRecipe = ReidRecipe | SegmentationRecipe | DetectionRecipe


def read_recipe_settings(name_or_path: PathLike, overrides: Mapping[str, object]) -> dict[str, Any]:
    """Return a recipe's settings under dotted keys, with `overrides` on top."""
    builtin_paths = {path.stem: path for path in sorted(BUILTIN_RECIPE_DIRECTORY.glob("*.toml"))}
    path = builtin_paths.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise ResightError(
            f"recipe={str(path)!r} not found: "
            f"expected a TOML file or one of {', '.join(builtin_paths)}"
        )
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        validate_nesting_depth(table)
    except (ValueError, RecursionError) as error:
        raise ResightError(f"{path} is not valid UTF-8 TOML: {error}") from error
    try:
        validate_nesting_depth(overrides)
    except ValueError as error:
        raise ResightError(f"invalid `settings`: {error}") from error
    base_name = table.pop("extends", None)
    if base_name not in (None, *builtin_paths):
        raise ResightError(
            f"{path} extends {base_name!r}: expected one of {', '.join(builtin_paths)}"
        )
    inherited = read_recipe_settings(base_name, {}) if base_name else {}
    return inherited | dict(flatten_settings(table)) | dict(flatten_settings(overrides))


def build_recipe(settings: Mapping[str, object]) -> AnyRecipe:
    """Validate `settings`, which has dotted keys, and fill in the defaults."""
    defaults: AnyRecipe = ReidRecipe()
    if "task" in settings:
        defaults = DetectionRecipe() if settings["task"] == "detection" else SegmentationRecipe()
    default_settings = dict(flatten_settings(msgspec.to_builtins(defaults)))
    table: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in default_settings:
            raise ResightError(
                f"unknown setting {key!r}: expected one of {', '.join(default_settings)}"
            )
        if isinstance(value, str) and not isinstance(default_settings[key], str):
            with contextlib.suppress(ValueError, RecursionError):  # reported below, with its key
                value = tomllib.loads(f"value = {value}")["value"]
        section, _, field = key.rpartition(".")
        (table.setdefault(section, {}) if section else table)[field] = value
    try:
        return msgspec.convert(table, type(defaults))
    except msgspec.ValidationError as error:
        # Without backticks, which would mark a recipe key as a Python parameter.
        cause = str(error).replace("$.", "").replace("`", "")
        raise ResightError(f"invalid recipe: {cause}") from error


def flatten_settings(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted key, value) for each leaf of nested tables."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten_settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
