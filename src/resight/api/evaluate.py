"""`resight evaluate`."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import cast

from resight.datasets.directories import read_split_directories
from resight.datasets.embeddings import EmbeddedFiles, label_embedded_files, read_embeddings
from resight.datasets.layouts import read_protocols, select_trials
from resight.datasets.masks import is_mask_dataset
from resight.datasets.samples import Dataset
from resight.errors import ResightError
from resight.evaluation.masks import evaluate_masks
from resight.evaluation.reid import (
    ScoringOptions,
    average_scores,
    embed_faded_images,
    embed_files,
    score_embedding_sets,
    score_split,
    select_test_split,
)
from resight.inference.embedder import Model, load_model
from resight.inference.segmenter import Segmenter, load_segmenter
from resight.io.files import PathLike
from resight.results import Evaluation, Scores

log = logging.getLogger(__name__)


def evaluate(
    dataset: PathLike | None = None,
    *,
    query: PathLike | None = None,
    gallery: PathLike | None = None,
    embeddings: PathLike | None = None,
    protocol: str | None = None,
    layout: str | None = None,
    rerank: bool = False,
    adapt: bool = False,
    crop: bool = False,
    segmenter: PathLike | Segmenter | None = None,
    crf: bool | None = None,
    curve: PathLike | None = None,
    model: PathLike | Model | Segmenter | None = None,
    device: str | None = None,
) -> Evaluation:
    """Score a model on labelled data, or score precomputed embeddings.

    Args:
        dataset: A benchmark, a directory per identity, a manifest or a mask dataset.
        query: With `gallery`, in place of `dataset`: a directory of labelled query crops.
        gallery: A directory of labelled gallery crops.
        embeddings: In place of `dataset`: an .npz file of labelled embeddings, or from `embed`.
        protocol: The split, for a dataset that has several.
        layout: Where the paths below a directory hold the labels, as in
            `"{camera}/{identity}_*"`. By default it is inferred.
        rerank: Apply k-reciprocal re-ranking.
        adapt: Remove the gallery's camera bias, as `search` does. Published scores do not.
        crop: Match each query on its visible body.
        segmenter: The segmenter for `crop`; by default the bundled one.
        crf: On a mask dataset, whether to apply the dense CRF; by default True.
        curve: On a mask dataset, a .png or .csv file for the precision-recall curve.
        model: A model, or on a mask dataset a segmenter; by default the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        `Scores`; on a mask dataset, `MaskEvaluation`.

    Example:
        >>> resight.evaluate("market1501/").map
    """
    input_forms = [dataset, embeddings, query or gallery]
    if sum(form is not None for form in input_forms) != 1 or (query is None) != (gallery is None):
        raise ResightError(
            "give a dataset, or `query` with `gallery`, or `embeddings`: one of these"
        )
    if dataset is not None and not layout and is_mask_dataset(dataset):
        _reject_options(
            "for people, and this is a set of masks", rerank=rerank, adapt=adapt, crop=crop
        )
        if isinstance(model, Model) or (model and segmenter):
            raise ResightError("a set of masks scores one segmenter: give it as the model")
        evaluated_segmenter = load_segmenter(model or segmenter, device)
        result = evaluate_masks(dataset, protocol, evaluated_segmenter, crf is None or crf, curve)
        return cast("Evaluation", result)
    if isinstance(model, Segmenter):
        raise ResightError("a segmenter is scored on a set with the directories images and masks")
    _reject_options(
        "for a set with the directories images and masks", crf=crf is not None, curve=curve
    )
    _reject_options("used only with `crop`: add that", segmenter=segmenter and not crop)
    options = ScoringOptions(rerank, adapt)
    if embeddings is not None:
        _reject_options("for images, and these are embeddings", crop=crop)
        return cast("Evaluation", _evaluate_embeddings(Path(embeddings), protocol, layout, options))

    if query is not None and gallery is not None:
        _reject_options("for a dataset, not for two directories", protocol=protocol)
        directories = {"query": Path(query), "gallery": Path(gallery)}
        datasets = [replace(read_split_directories(directories, layout), name="given directories")]
    else:
        datasets = read_protocols(dataset or "", layout)
    trials = select_trials(datasets, protocol)
    model = load_model(model, device)
    query_segmenter = load_segmenter(segmenter, device) if crop else None
    options = replace(options, calibration=model.card.calibration)
    return cast("Evaluation", _evaluate_images(trials, model, query_segmenter, options))


def _evaluate_images(
    trials: list[Dataset], model: Model, segmenter: Segmenter | None, options: ScoringOptions
) -> Scores:
    splits = [select_test_split(trial, model.card) for trial in trials]
    files = embed_files(model, (sample for split in splits for sample in split.samples))
    faded_files = None
    if segmenter:
        queries = {os.path.abspath(sample.path) for split in splits for sample in split.query}
        faded_files = embed_faded_images([p for p in files.paths if p in queries], model, segmenter)
    return average_scores([score_split(split, files, options, faded_files) for split in splits])


def _evaluate_embeddings(
    file: Path, protocol: str | None, layout: str | None, options: ScoringOptions
) -> Scores:
    contents = read_embeddings(file)
    if not isinstance(contents, EmbeddedFiles):
        _reject_options(f"for paths, and {file} has labels", protocol=protocol, layout=layout)
        return score_embedding_sets("given embeddings", options, *contents)
    trials = select_trials(label_embedded_files(contents, layout), protocol)
    splits = [select_test_split(trial, None) for trial in trials]
    paths = {sample.path for split in splits for sample in split.samples}
    if missing := paths.difference(contents.paths):
        log.warning(
            "left out %d images that %s lacks, such as %s", len(missing), file, min(missing)
        )
    return average_scores([score_split(split, contents, options) for split in splits])


def _reject_options(reason: str, **options: object) -> None:
    for name, is_given in options.items():
        if is_given:
            raise ResightError(f"`{name}` is {reason}")
