"""`resight train`."""

import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from resight.datasets.detection import read_detection_dataset
from resight.datasets.layouts import read_dataset
from resight.datasets.masks import is_mask_dataset, read_mask_dataset
from resight.datasets.samples import Dataset
from resight.errors import ResightError
from resight.evaluation.calibration import TooFewIdentitiesError, fit_calibration
from resight.inference.devices import resolve_device
from resight.inference.embedder import load_model
from resight.io.files import PathLike
from resight.model_card import CARD_FILENAME, read_any_card, write_card
from resight.results import Trained
from resight.training.dependencies import require_train_extra

log = logging.getLogger(__name__)

CURVES_FILENAME = "curves.png"


def train(
    datasets: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: PathLike = "finetune",
    settings: Mapping[str, object] | None = None,
    start: PathLike | None = None,
    layout: str | None = None,
    device: str | None = None,
) -> Trained:
    """Train a model. Called again after an interruption, it resumes.

    Args:
        datasets: One dataset or several.
        out: The run directory, which becomes the model.
        recipe: A built-in recipe's name, or a TOML file.
        settings: Overrides by dotted key, as in `{"batch.people": 8}`.
        start: A model directory, a bundled name, a file of backbone weights, "pretrained" (the
            public backbone) or "scratch"; by default the recipe's.
        layout: Where the paths below each dataset hold the labels, as in
            `"{camera}/{identity}_*"`. By default it is inferred.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The directory, the validation scores before and after, the inherited licences, and after
        fine-tuning which weights were `kept`. Under torchrun, only the main process returns these.

    Example:
        >>> resight.train("people/", "model/", settings={"epochs": 10}).after
    """
    require_train_extra("training")
    from resight.exporters.run import export_run
    from resight.reports.plots.curves import draw_curves
    from resight.training.engine.acceleration import translate_out_of_memory
    from resight.training.engine.distributed import get_rank, init_distributed, synchronize_ranks
    from resight.training.initialization import resolve_recipe
    from resight.training.recipe import DetectionRecipe, SegmentationRecipe
    from resight.training.run import train_detector, train_embedder, train_segmenter
    from resight.training.run_directory import lock_run_directory
    from resight.training.selection import read_selection

    overrides = dict(settings or {}) | ({"start": os.fspath(start)} if start else {})
    resolved, initial_weights = resolve_recipe(recipe, overrides)
    sources = [datasets] if isinstance(datasets, str | os.PathLike) else datasets
    if len({os.path.realpath(source) for source in sources}) < len(sources):
        raise ResightError(
            "a dataset is given twice, so its identities would be their own negatives"
        )
    if (
        not isinstance(resolved, SegmentationRecipe)
        and not layout
        and any(map(is_mask_dataset, sources))
    ):
        raise ResightError("a mask dataset trains a segmenter: set `recipe` to person or dmf-light")
    directory, reid_datasets = Path(out), []
    with (
        init_distributed(resolve_device(device)) as rank_device,
        contextlib.nullcontext() if get_rank() else lock_run_directory(directory),
        translate_out_of_memory(rank_device, resolved),
    ):
        synchronize_ranks()
        if isinstance(resolved, SegmentationRecipe):
            mask_datasets = [read_mask_dataset(source) for source in sources]
            paths = [pair.path for dataset in mask_datasets for pair in dataset.train]
            history = train_segmenter(
                mask_datasets, resolved, initial_weights, directory, rank_device
            )
        elif isinstance(resolved, DetectionRecipe):
            detection_datasets = [read_detection_dataset(source) for source in sources]
            paths = [image.path for dataset in detection_datasets for image in dataset.train]
            history = train_detector(
                detection_datasets, resolved, initial_weights, directory, rank_device
            )
        else:
            reid_datasets = [read_dataset(source, resolved.protocol, layout) for source in sources]
            paths = [sample.path for dataset in reid_datasets for sample in dataset.train]
            history = train_embedder(
                reid_datasets, resolved, initial_weights, directory, rank_device
            )
        if get_rank():
            return Trained(directory, {}, {}, ())
        draw_curves(
            [_omit_keys(record, "step") for record in history], "epoch", directory / CURVES_FILENAME
        )
        if resolved.export:
            export_run(directory, paths)
            for card_path in (directory / CARD_FILENAME, *directory.glob(f"*x*/{CARD_FILENAME}")):
                _calibrate_on_held_out(reid_datasets, card_path.parent)
    before = _omit_keys(history[0], "epoch", "step")
    terms = tuple(f"{a.name}: {a.license}" for a in read_any_card(directory).trained_on)
    if selection := read_selection(directory):
        return Trained(directory, before, selection.scores, terms, selection.describe())
    return Trained(directory, before, {name: history[-1][name] for name in before}, terms)


def _omit_keys(record: Mapping[str, float], *names: str) -> dict[str, float]:
    return {name: value for name, value in record.items() if name not in names}


def _calibrate_on_held_out(datasets: Sequence[Dataset], directory: Path) -> None:
    if not datasets or (model := load_model(directory, "cpu")).card.calibration:
        return
    for dataset in datasets:
        with contextlib.suppress(TooFewIdentitiesError):
            write_card(directory, replace(model.card, calibration=fit_calibration(dataset, model)))
            return
    log.info("too few held-out identities for a threshold; resight calibrate can add one")
