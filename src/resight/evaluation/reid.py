"""Re-identification evaluation: test splits, embeddings and ranking metrics."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from resight.datasets.embeddings import EmbeddedFiles, EmbeddingSet
from resight.datasets.samples import Dataset, Sample, Samples
from resight.datasets.splits import find_singleton_identities, split_by_identity
from resight.errors import ResightError
from resight.indexing.extractor import embed_inputs
from resight.indexing.inputs import InputSource, Scanning
from resight.inference.embedder import Model
from resight.inference.segmenter import Segmenter
from resight.io.images import resize_image
from resight.metrics.adaptation import fit_camera_projection
from resight.metrics.ranking import LabelledEmbeddings, compute_ranking_metrics
from resight.model_card import Calibration, EmbedderCard, compute_file_sha256
from resight.ops.similarity import l2_normalize
from resight.progress import track_progress
from resight.results import Scores
from resight.segmentation.predictor import fade_backgrounds
from resight.type_aliases import Float32Array, Uint8Array

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoringOptions:
    """Departures from the standard protocol. `calibration` is the model's, for `adapt`."""

    rerank: bool = False
    adapt: bool = False
    calibration: Calibration | None = None


def select_unseen_samples(dataset: Dataset, card: EmbedderCard) -> Samples:
    """Return the training samples of `dataset` whose identities the model did not train on."""
    unseen, file_list_digest = dataset.train, dataset.compute_file_list_digest()
    for source in card.trained_on:
        if source.file_list_digest == file_list_digest:
            held_out = set(split_by_identity(dataset.train, source.validation, source.seed)[1])
            unseen = tuple(sample for sample in unseen if sample in held_out)
    return unseen


def embed_files(model: Model, samples: Iterable[Sample]) -> EmbeddedFiles:
    """Embed each readable file of `samples` once. Copies of a file get identical embeddings."""
    paths = dict.fromkeys(sample.path for sample in samples)
    embedded = embed_inputs([InputSource(path, "crop") for path in paths], model, Scanning())
    # An embedding's rounding may depend on its batch, and scoring finds copies by their embeddings.
    first_rows: dict[str, int] = {}
    rows = [
        first_rows.setdefault(compute_file_sha256(path), row)
        for row, path in enumerate(embedded.paths)
    ]
    return EmbeddedFiles([*map(os.path.abspath, embedded.paths)], embedded.embeddings[rows])


def select_embeddings(files: EmbeddedFiles, samples: Samples) -> EmbeddingSet:
    """Return a row for each of `samples` that is in `files`; for a tracklet, its frames' mean."""
    rows_by_path = {path: row for row, path in enumerate(files.paths)}
    rows_by_item: dict[tuple[str, str, str | None], list[int]] = defaultdict(list)
    for sample in samples:
        if (row := rows_by_path.get(os.path.abspath(sample.path))) is not None:
            rows_by_item[sample.tracklet or sample.path, sample.identity, sample.camera].append(row)
    embeddings = files.embeddings[[rows[0] for rows in rows_by_item.values()]]
    for index, rows in enumerate(rows_by_item.values()):
        if len(rows) > 1:
            embeddings[index] = files.embeddings[rows].mean(axis=0)
    return EmbeddingSet(
        embeddings,
        [identity for _, identity, _ in rows_by_item],
        [camera for _, _, camera in rows_by_item],
        _compute_content_keys(embeddings),
    )


def _compute_content_keys(embeddings: Float32Array) -> list[str]:
    return [hashlib.sha256(embedding.tobytes()).hexdigest()[:24] for embedding in embeddings]


def average_scores(trials: Sequence[Scores]) -> Scores:
    if len(trials) == 1:
        return trials[0]
    metric_names = ("rank1", "rank5", "rank10", "map", "minp")
    return Scores(
        **{
            name: float(np.mean([getattr(trial, name) for trial in trials]))
            for name in metric_names
        },
        queries=sum(trial.queries for trial in trials),
        skipped_queries=sum(trial.skipped_queries for trial in trials),
        protocol=trials[0].protocol.replace("trial-0", f"mean of {len(trials)} trials"),
    )


def embed_faded_images(paths: list[str], model: Model, segmenter: Segmenter) -> EmbeddedFiles:
    with track_progress("segmenting", len(paths)) as advance:

        def read(image: Image.Image) -> Uint8Array:
            advance(1)
            return resize_image(image, *model.input_size)

        outputs = model.collect_outputs(fade_backgrounds(paths, segmenter), read, ["embedding"])
    return EmbeddedFiles(paths, outputs[0])


def select_test_split(dataset: Dataset, card: EmbedderCard | None) -> Dataset:
    """Return the `query` and `gallery` to score, with a `name` that states the protocol."""
    name = ", ".join(filter(None, (dataset.name, dataset.protocol)))
    query, gallery = dataset.query, dataset.gallery
    if not (query or gallery):
        unseen = select_unseen_samples(dataset, card) if card else dataset.train
        query = gallery = unseen or dataset.train
        if len(query) < len(dataset.train):
            name += ", the people held out of training"
        elif not unseen:
            name += ", people that the model was TRAINED ON"
        if camera := dataset.query_camera:
            name += f", camera {camera} against the other"
            query = tuple(sample for sample in query if sample.camera == camera)
            gallery = tuple(sample for sample in gallery if sample.camera != camera)
    if query == gallery:
        name += ", each crop against the rest"
        if len({(s.identity, s.camera) for s in query}) == len({s.identity for s in query}):
            query = gallery = tuple(replace(s, camera=None) for s in query)  # none is seen twice
        if singletons := find_singleton_identities(query):
            log.warning(
                "%d with one image, who cannot be queries: %s", len(singletons), singletons[:20]
            )
    if any(sample.tracklet for sample in query):
        name += ", by tracklet"
    return Dataset(name, dataset.license, (), query, gallery)


def score_split(
    split: Dataset,
    files: EmbeddedFiles,
    options: ScoringOptions,
    faded_files: EmbeddedFiles | None = None,
) -> Scores:
    """Score a result of `select_test_split`, with the queries of `faded_files` if it is given."""
    queries, gallery = (select_embeddings(files, s) for s in (split.query, split.gallery))
    if faded_files:  # the content keys stay those of the unfaded images
        faded = select_embeddings(faded_files, split.query)
        queries = replace(queries, embeddings=faded.embeddings)
    scores = score_embedding_sets(split.name, options, queries, gallery)
    suffix = "; queries by their visible part" * bool(faded_files)
    return replace(scores, protocol=scores.protocol + suffix)


def score_embedding_sets(
    name: str, options: ScoringOptions, queries: EmbeddingSet, gallery: EmbeddingSet
) -> Scores:
    if len(identities := set(gallery.identities)) == 1:
        raise ResightError(
            f"expected at least 2 identities in the gallery, got {sorted(identities)}: "
            "every ranking would be perfect"
        )
    by_camera = len({*queries.cameras, *gallery.cameras} - {None}) > 1
    projection = None
    if options.adapt:  # from the gallery alone, as in a search
        projection = fit_camera_projection(
            l2_normalize(gallery.embeddings), gallery.cameras, options.calibration
        )

    def label_embeddings(split: EmbeddingSet) -> LabelledEmbeddings:
        # An image without a camera is its own, shared with its copies, so it never matches itself.
        cameras = [camera if by_camera else None for camera in split.cameras]
        if None in cameras:
            keys = split.content_keys or _compute_content_keys(split.embeddings)
            cameras = [camera or key for camera, key in zip(cameras, keys, strict=True)]
        embeddings = l2_normalize(split.embeddings)
        if projection:
            embeddings = projection.apply(embeddings)
        return LabelledEmbeddings(
            embeddings, split.identities, np.array(cameras), split.content_keys
        )

    rule = "matches from other cameras only" if by_camera else "no cameras, self-matches left out"
    protocol = f"{name}; {rule}" + "; camera adaptation" * options.adapt
    protocol += "; re-ranked" * options.rerank
    return compute_ranking_metrics(
        label_embeddings(queries), label_embeddings(gallery), protocol, rerank=options.rerank
    )
