"""Choosing between the starting weights and the fine-tuned ones, on held-out identities."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor

from resight.io.atomic import write_atomically
from resight.metrics.ranking import LabelledEmbeddings, compute_ranking_metrics
from resight.training.tasks.reid import ReidTask, interpolate_weights, score_embeddings

SELECTION_FILENAME = "selection.json"
MIN_IDENTITY_COUNT = 4
# Fewer held-out identities cannot reveal the forgetting that the full update causes.
MIN_IDENTITY_COUNT_FOR_FULL_UPDATE = 20
CONFIDENCE = 0.95
_MAX_FOLD_COUNT = 32
_DESCRIPTIONS = {
    0.0: "the starting model",
    0.5: "the average of the starting and the fine-tuned weights",
    1.0: "the fine-tuned weights",
}


class Selection(msgspec.Struct, frozen=True):
    update_fraction: float  # 0 is the starting weights, and 1 the fine-tuned ones
    reason: str
    scores: dict[str, float]

    def describe(self) -> str:
        return f"{_DESCRIPTIONS[self.update_fraction]}: {self.reason}"


def select_weights(task: ReidTask, start_weights: Mapping[str, Tensor]) -> Selection:
    """Load the best interpolation of `start_weights` and the trained weights into the embedder.

    An update is accepted only if it does not lower Rank-1, and raises mAP by more than a paired,
    one-sided t-test over identities attributes to chance.
    """
    embedder = task.eval().embedder
    trained_weights = {name: tensor.clone() for name, tensor in embedder.state_dict().items()}

    def load_update(fraction: float) -> None:
        embedder.load_state_dict(trained_weights if fraction else start_weights)
        if fraction:
            interpolate_weights(embedder, start_weights, 1 - fraction)

    if not task.recipe.validation:
        load_update(0.5)
        return Selection(0.5, "with validation=0, nothing could be compared", {})
    load_update(0)
    baseline = task.embed_validation_crops()
    start_scores = score_embeddings(baseline)
    identity_count = len({sample.identity for sample in task.crops.validation})
    if baseline is None or identity_count < MIN_IDENTITY_COUNT:
        reason = (
            f"a comparison needs {MIN_IDENTITY_COUNT} held-out identities, got {identity_count}"
        )
        return Selection(0, reason, start_scores)

    held_out = f"on {identity_count} held-out identities"
    best = Selection(0, f"fine-tuning was not significantly better {held_out}", start_scores)
    start_fold_scores = _compute_fold_scores(baseline)
    for fraction in (0.5, 1.0) if identity_count >= MIN_IDENTITY_COUNT_FOR_FULL_UPDATE else (0.5,):
        load_update(fraction)
        candidate = task.embed_validation_crops()
        assert candidate is not None
        scores = score_embeddings(candidate)
        if (
            scores["map"] > best.scores["map"]
            and scores["rank1"] >= start_scores["rank1"]
            and is_significant_gain(_compute_fold_scores(candidate) - start_fold_scores)
        ):
            best = Selection(fraction, f"better than the starting model {held_out}", scores)
    load_update(best.update_fraction)
    return best


def is_significant_gain(gains: NDArray[np.float64]) -> bool:
    """Whether the mean of the independent `gains` is above zero, at `CONFIDENCE`."""
    if len(gains) < MIN_IDENTITY_COUNT:
        return False
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > stats.t.ppf(CONFIDENCE, len(gains) - 1) * standard_error)


def write_selection(directory: Path, selection: Selection) -> None:
    with write_atomically(directory / SELECTION_FILENAME) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(selection) + b"\n")


def read_selection(directory: Path) -> Selection | None:
    path = directory / SELECTION_FILENAME
    return msgspec.json.decode(path.read_bytes(), type=Selection) if path.exists() else None


def _compute_fold_scores(crops: LabelledEmbeddings) -> NDArray[np.float64]:
    """Return the mAP of each fold of identities, whose crops query all of `crops`."""
    identities, cameras = np.asarray(crops.identities), np.asarray(crops.cameras)
    names, counts = np.unique(identities, return_counts=True)
    names = names[counts > 1]
    scores = []
    for fold in np.array_split(names, min(len(names), _MAX_FOLD_COUNT)):
        rows = np.isin(identities, fold)
        queries = LabelledEmbeddings(crops.embeddings[rows], identities[rows], cameras[rows])
        scores.append(compute_ranking_metrics(queries, crops, "").map)
    return np.array(scores)
