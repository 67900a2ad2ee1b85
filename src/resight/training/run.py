"""One training run, from datasets to the weights and card of a model."""

import copy
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch

from resight.datasets.detection import DetectionDataset
from resight.datasets.masks import MaskDataset
from resight.datasets.samples import Dataset
from resight.exporters.onnx import write_weights
from resight.io.atomic import write_atomically
from resight.model_card import (
    CARD_FILENAME,
    GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    AnyCard,
    DetectorCard,
    EmbedderCard,
    SegmenterCard,
    TrainingSource,
    compute_file_sha256,
    get_model_file,
    read_embedder_card,
    write_card,
)
from resight.model_registry import resolve_model_directory
from resight.networks.detector import PersonDetector
from resight.networks.dmf import Dmf
from resight.networks.embedder import Embedder
from resight.training.data.detection import load_detection_training_data
from resight.training.data.reid import load_reid_training_data
from resight.training.data.segmentation import load_segmentation_training_data
from resight.training.engine.checkpoint import History
from resight.training.engine.distributed import get_rank, synchronize_ranks
from resight.training.engine.logger import read_history
from resight.training.engine.loop import run_training_loop
from resight.training.initialization import InitialWeights, initialize_network
from resight.training.recipe import AnyRecipe, DetectionRecipe, ReidRecipe, SegmentationRecipe
from resight.training.run_directory import record_run_settings
from resight.training.selection import SELECTION_FILENAME, select_weights, write_selection
from resight.training.tasks.base import Task
from resight.training.tasks.detection import DetectionTask
from resight.training.tasks.reid import ReidTask
from resight.training.tasks.segmentation import SegmentationTask


def train_embedder(
    datasets: Sequence[Dataset],
    recipe: ReidRecipe,
    initial_weights: InitialWeights,
    directory: Path,
    device: torch.device,
) -> History:
    """Train or resume in `directory`, and write the final weights and the model card there."""
    training_sources, input_digests = (
        initial_weights.training_sources,
        {"starting_weights": initial_weights.name},
    )
    if recipe.teacher:
        teacher = read_embedder_card(resolve_model_directory(recipe.teacher))
        training_sources += teacher.trained_on
        input_digests["teacher_weights"] = teacher.fingerprint
    training_sources += tuple(
        TrainingSource(
            dataset.name,
            dataset.license,
            dataset.compute_file_list_digest(),
            recipe.validation,
            recipe.seed,
        )
        for dataset in datasets
    )
    training_data = load_reid_training_data(datasets, recipe, directory, device)
    embedder = initialize_network(
        partial(Embedder, dynamic_size=bool(recipe.extra_sizes)),
        recipe,
        initial_weights,
    )
    task = ReidTask(embedder, training_data, recipe, device)
    start_card = initial_weights.card if recipe.keep_best else None
    start_weights = copy.deepcopy(embedder.state_dict()) if start_card else {}
    history = _train_task(
        task, recipe, directory, input_digests | {"pictures": training_data.describe()}
    )
    if get_rank() == 0 and not (directory / CARD_FILENAME).exists():
        (directory / SELECTION_FILENAME).unlink(missing_ok=True)
        if start_card and initial_weights.path:
            selection = select_weights(task, start_weights)
            write_selection(directory, selection)
            has_same_sizes = start_card.architecture == recipe.network and not recipe.extra_sizes
            if not selection.update_fraction and has_same_sizes:
                _copy_starting_model(initial_weights.path, start_card, directory)
    if card_fields := _save_weights(embedder, recipe, directory, input_digests, training_sources):
        write_card(directory, EmbedderCard(dimensions=embedder.channels, **card_fields))
    return history


def train_segmenter(
    datasets: Sequence[MaskDataset],
    recipe: SegmentationRecipe,
    initial_weights: InitialWeights,
    directory: Path,
    device: torch.device,
) -> History:
    """As `train_embedder`, for DMF."""
    training_sources = initial_weights.training_sources + tuple(
        TrainingSource(d.name, d.license) for d in datasets
    )
    input_digests = {"starting_weights": initial_weights.name}
    training_data = load_segmentation_training_data(datasets, recipe, directory)
    dmf = initialize_network(Dmf, recipe, initial_weights)
    task = SegmentationTask(dmf, training_data, recipe, device)
    history = _train_task(
        task, recipe, directory, input_digests | {"pictures": training_data.describe()}
    )
    if card_fields := _save_weights(dmf, recipe, directory, input_digests, training_sources):
        write_card(directory, SegmenterCard(**card_fields))
    return history


def train_detector(
    datasets: Sequence[DetectionDataset],
    recipe: DetectionRecipe,
    initial_weights: InitialWeights,
    directory: Path,
    device: torch.device,
) -> History:
    """As `train_embedder`, for the person detector."""
    training_sources = initial_weights.training_sources + tuple(
        TrainingSource(*source) for dataset in datasets for source in dataset.licenses
    )
    input_digests = {"starting_weights": initial_weights.name}
    training_data = load_detection_training_data(datasets, recipe, directory)
    detector = initialize_network(PersonDetector, recipe, initial_weights)
    task = DetectionTask(detector, training_data, recipe, device)
    history = _train_task(
        task, recipe, directory, input_digests | {"pictures": training_data.describe()}
    )
    if card_fields := _save_weights(detector, recipe, directory, input_digests, training_sources):
        write_card(directory, DetectorCard(**card_fields))
    return history


def _train_task(
    task: Task, recipe: AnyRecipe, directory: Path, input_digests: dict[str, str]
) -> History:
    """Record the settings and run the loop; a finished run returns its stored history."""
    if get_rank() == 0:
        record_run_settings(directory, recipe, input_digests)
    synchronize_ranks()
    return (
        read_history(directory)
        if (directory / CARD_FILENAME).exists()
        else run_training_loop(task, recipe, directory)
    )


def _copy_starting_model(source: Path, card: AnyCard, directory: Path) -> None:
    """Copy it unchanged, so that it keeps its fingerprint, int8 rounding and threshold."""
    for name in (WEIGHTS_FILENAME, GRAPH_FILENAME) if card.precision else (WEIGHTS_FILENAME,):
        with write_atomically(directory / name) as temporary_path:
            shutil.copyfile(get_model_file(source, name), temporary_path)
    write_card(directory, card)


def _save_weights(
    network: Embedder | Dmf | PersonDetector,
    recipe: AnyRecipe,
    directory: Path,
    input_digests: dict[str, str],
    training_sources: tuple[TrainingSource, ...],
) -> dict[str, Any]:
    """Write the weights and return the card's fields; `{}` if the card exists or rank > 0."""
    if get_rank() or (directory / CARD_FILENAME).exists():
        return {}
    write_weights(directory / WEIGHTS_FILENAME, network.state_dict(), recipe.network)
    digest = compute_file_sha256(directory / WEIGHTS_FILENAME)
    # Cards are distributed with their models, so local paths are replaced or removed.
    settings = msgspec.to_builtins(recipe) | {"start": input_digests["starting_weights"]}
    settings["augment"]["occluders"] = Path(recipe.augment.occluders).name
    if "teacher_weights" in input_digests:
        settings["teacher"] = input_digests["teacher_weights"]
    return {
        "fingerprint": digest[:32],  # the weights file includes the preprocessing
        "architecture": recipe.network,
        "trained_on": tuple(dict.fromkeys(training_sources)),
        "recipe": settings,
        "sha256": {WEIGHTS_FILENAME: digest},
    }
