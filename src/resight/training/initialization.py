"""Resolving and loading a run's initial weights, and the licences that they carry."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from timm.models import load_state_dict

from resight.datasets.samples import OWNER_LICENSE
from resight.errors import ResightError
from resight.io.files import PathLike
from resight.model_card import (
    WEIGHTS_FILENAME,
    AnyCard,
    DetectorCard,
    TrainingSource,
    compute_file_sha256,
    get_model_file,
    read_card,
    read_embedder_card,
    read_segmenter_card,
)
from resight.model_registry import (
    BUNDLED_DETECTOR_DIRECTORY,
    BUNDLED_SEGMENTER_DIRECTORY,
    resolve_model_directory,
)
from resight.networks.backbones import get_pretrained_config
from resight.networks.weights import AnyNetwork, load_weights_file
from resight.training.recipe import (
    AnyRecipe,
    DetectionRecipe,
    ReidRecipe,
    SegmentationRecipe,
    build_recipe,
    flatten_settings,
    read_recipe_settings,
)

PRETRAINED, SCRATCH = "pretrained", "scratch"


@dataclass(frozen=True)
class InitialWeights:
    name: str  # a digest of the weights, PRETRAINED or SCRATCH
    training_sources: tuple[TrainingSource, ...]
    path: Path | None = None  # a model's directory, or a file of backbone weights
    card: AnyCard | None = None  # a model's


def resolve_recipe(
    name: PathLike, overrides: Mapping[str, object]
) -> tuple[AnyRecipe, InitialWeights]:
    """Build the recipe `name` with `overrides`, and resolve its `start`.

    If `start` is a model, the recipe takes that model's architecture; only the input size may
    differ.
    """
    recipe, initial_weights = _resolve_initial_weights(read_recipe_settings(name, overrides))
    has_pretrained_source = any(
        source.name == recipe.network.backbone for source in initial_weights.training_sources
    )
    if (
        isinstance(recipe, ReidRecipe) and not has_pretrained_source
    ):  # unrelated weights cannot be interpolated
        recipe = msgspec.structs.replace(recipe, rewind=0.0)
    return recipe, initial_weights


def _resolve_initial_weights(settings: dict[str, object]) -> tuple[AnyRecipe, InitialWeights]:
    recipe = build_recipe(settings)
    starts_from_backbone = recipe.start in (SCRATCH, PRETRAINED) or Path(recipe.start).is_file()
    if starts_from_backbone and isinstance(recipe, ReidRecipe) and recipe.average:
        raise ResightError(
            f"average={recipe.average} requires a trained model as `start`, got {recipe.start!r}: "
            "pass a model directory, or set average=0"
        )
    if recipe.start == SCRATCH:
        return recipe, InitialWeights(SCRATCH, ())
    if recipe.start == PRETRAINED:
        license_name = get_pretrained_config(recipe.network.backbone).license or "see its publisher"
        return recipe, InitialWeights(
            PRETRAINED, (TrainingSource(recipe.network.backbone, license_name),)
        )
    if (weights_path := Path(recipe.start)).is_file():
        return recipe, InitialWeights(
            compute_file_sha256(weights_path)[:32],
            (TrainingSource(weights_path.name, OWNER_LICENSE),),
            weights_path,
        )
    card: AnyCard
    if isinstance(recipe, DetectionRecipe):
        directory = resolve_model_directory(recipe.start, BUNDLED_DETECTOR_DIRECTORY)
        card = read_card(directory, DetectorCard)
    elif isinstance(recipe, SegmentationRecipe):
        card = read_segmenter_card(
            directory := resolve_model_directory(recipe.start, BUNDLED_SEGMENTER_DIRECTORY)
        )
    else:
        card = read_embedder_card(directory := resolve_model_directory(recipe.start))
    network_settings = dict(flatten_settings(msgspec.to_builtins(card.architecture), "network."))
    recipe = build_recipe(network_settings | settings)
    if any(
        value != getattr(card.architecture, field)
        for field, value in msgspec.structs.asdict(recipe.network).items()
        if field not in ("height", "width")
    ):
        raise ResightError(
            f"the recipe's network is {recipe.network}, but start={recipe.start!r} has "
            f"{card.architecture}: remove the network settings, or use start='pretrained'"
        )
    return recipe, InitialWeights(card.fingerprint, card.trained_on, directory, card)


def initialize_network[Network: AnyNetwork](
    build: Callable[..., Network], recipe: AnyRecipe, initial_weights: InitialWeights
) -> Network:
    """Seed torch, call `build` with `recipe.network`, and load `initial_weights`."""
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns about the unused classifier
    torch.manual_seed(recipe.seed)
    network = build(recipe.network, pretrained=initial_weights.name == PRETRAINED)
    if initial_weights.path and initial_weights.card:
        load_weights_file(network, get_model_file(initial_weights.path, WEIGHTS_FILENAME))
    elif initial_weights.path:
        _load_backbone(network, initial_weights.path)
    return network


def _load_backbone(network: AnyNetwork, weights_path: Path) -> None:
    """Load every backbone tensor from `weights_path`. Extra keys are ignored."""
    net, name = network.backbone.net, network.architecture.backbone
    try:
        missing_keys, _ = net.load_state_dict(
            load_state_dict(str(weights_path), weights_only=True), strict=False
        )
    except Exception as error:  # pickle, torch and safetensors share no exception type
        cause = " ".join(str(error).split())[:200]
        raise ResightError(
            f"cannot load {weights_path} as weights of network.backbone={name!r}: {cause}"
        ) from error
    if missing_keys:
        raise ResightError(
            f"{weights_path} does not match network.backbone={name!r}: "
            f"missing keys {', '.join(missing_keys[:3])}, ..."
        )
