"""Scoring a segmenter against ground-truth masks."""

import csv
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image

from resight.datasets.masks import (
    ImageMaskPair,
    MaskDataset,
    read_image_mask_pair,
    read_mask_dataset,
)
from resight.errors import ResightError
from resight.inference.segmenter import Segmenter
from resight.io.files import PathLike
from resight.io.outputs import validate_output_file, write_output
from resight.io.png import write_png
from resight.metrics.masks import MaskScorer
from resight.ops.skipping import SkipLog
from resight.progress import track_progress
from resight.reports.plots.pr_curves import draw_pr_curves
from resight.results import MaskEvaluation
from resight.segmentation.prediction import MaskPrediction, PredictedMask
from resight.segmentation.predictor import predict_masks
from resight.type_aliases import Uint8Array


def evaluate_masks(
    source: PathLike, protocol: str | None, segmenter: Segmenter, crf: bool, curve: PathLike | None
) -> MaskEvaluation:
    if curve is not None:
        _validate_curve_file(Path(curve))
    dataset = read_mask_dataset(source)
    name, pairs = _select_split(dataset, protocol)
    training_sources = {training_source.name for training_source in segmenter.card.trained_on}
    if dataset.name in training_sources and not set(pairs).isdisjoint(dataset.train):
        name += ", images that the model may have been TRAINED ON"
    (evaluation,) = score_masks(name, pairs, segmenter, [crf])
    if curve is not None:
        _write_curve(Path(curve), evaluation)
    return evaluation


def score_masks(
    name: str,
    pairs: Sequence[ImageMaskPair],
    segmenter: Segmenter,
    crf: Sequence[bool] = (False, True),
) -> list[MaskEvaluation]:
    """Score the masks that `segment` would write, for each of `crf`, in one network pass."""

    def read(pair: ImageMaskPair) -> tuple[Uint8Array, Image.Image]:
        image, ground_truth = read_image_mask_pair(pair)
        return ground_truth, image

    def postprocess(
        ground_truth: Uint8Array, prediction: MaskPrediction
    ) -> tuple[Uint8Array, list[PredictedMask]]:
        return ground_truth, [prediction.compute_mask(with_crf) for with_crf in crf]

    scorers, skips = [MaskScorer() for _ in crf], SkipLog()
    read_or_skip = skips.skip_unreadable(read, lambda pair: pair.path)
    with track_progress("scoring", len(pairs)) as advance:
        for ground_truth, masks in predict_masks(pairs, read_or_skip, postprocess, segmenter):
            for scorer, mask in zip(scorers, masks, strict=True):
                scorer.add_image(np.asarray(mask.resize_to_original()), ground_truth)
            advance(1)
    skips.report(scorers[0].image_count)
    protocols = [f"{name}; {'with' if with_crf else 'without'} the CRF" for with_crf in crf]
    return [
        MaskEvaluation(**asdict(scorer.compute_scores(protocol)), curve=scorer.compute_curve())
        for scorer, protocol in zip(scorers, protocols, strict=True)
    ]


def _select_split(
    dataset: MaskDataset, protocol: str | None
) -> tuple[str, Sequence[ImageMaskPair]]:
    """Return the test pairs by default, or all pairs if the dataset has no test split."""
    splits = {"test": dataset.test, "validation": dataset.validation, "train": dataset.train}
    all_pairs = tuple(dict.fromkeys(pair for pairs in splits.values() for pair in pairs))
    splits = {name: pairs for name, pairs in splits.items() if 0 < len(pairs) < len(all_pairs)}
    splits["all"] = all_pairs
    protocol = protocol or next(iter(splits))
    if protocol not in splits:
        raise ResightError(
            f"{dataset.name} has no protocol {protocol!r}: choose from {', '.join(splits)}"
        )
    return f"{dataset.name}, {protocol}", splits[protocol]


def _validate_curve_file(file: Path) -> None:
    if file.suffix.lower() not in (".csv", ".png"):
        raise ResightError(f"`curve` must end in .png or .csv, and {file} is neither")
    validate_output_file(file)


def _write_curve(file: Path, evaluation: MaskEvaluation) -> None:
    if file.suffix.lower() == ".png":
        name, _, variant = evaluation.protocol.rpartition("; ")
        write_png(draw_pr_curves(name, {variant: evaluation.curve}), file)
        return
    columns = {"threshold": range(256), **asdict(evaluation.curve)}
    with write_output(file) as temporary_path, temporary_path.open("w", newline="") as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
