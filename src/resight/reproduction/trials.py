"""Training a model only to score it, as a row of a table needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from resight.api.train import train
from resight.inference.devices import resolve_device
from resight.inference.embedder import Model
from resight.inference.segmenter import Segmenter
from resight.io.files import PathLike
from resight.model_card import read_embedder_card, read_segmenter_card

type Sources = PathLike | Sequence[PathLike]


def train_trial_embedder(
    sources: Sources,
    directory: Path,
    recipe: str,
    settings: Mapping[str, object],
    device: str | None,
    layout: str | None = None,
) -> Model:
    """Train or resume, and return the last weights on the PyTorch runtime, unquantized."""
    _train_without_checkpoint(sources, directory, recipe, settings, device, layout)
    return Model(directory, read_embedder_card(directory), resolve_device(device))


def train_trial_segmenter(
    sources: Sources,
    directory: Path,
    recipe: str,
    settings: Mapping[str, object],
    device: str | None,
) -> Segmenter:
    """As `train_trial_embedder`, for DMF."""
    _train_without_checkpoint(sources, directory, recipe, settings, device)
    return Segmenter(directory, read_segmenter_card(directory), resolve_device(device))


def _train_without_checkpoint(
    sources: Sources,
    directory: Path,
    recipe: str,
    settings: Mapping[str, object],
    device: str | None,
    layout: str | None = None,
) -> None:
    """Train, then delete the checkpoint: a table has dozens, each three times its model's size."""
    train(
        sources,
        directory,
        recipe=recipe,
        settings={**settings, "export": False},
        layout=layout,
        device=device,
    )
    from resight.training.engine.checkpoint import CHECKPOINT_FILENAME

    (directory / CHECKPOINT_FILENAME).unlink(missing_ok=True)
