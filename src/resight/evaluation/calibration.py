"""Fitting the match threshold on a labelled dataset."""

import logging
import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np

from resight.datasets.samples import DISTRACTOR_IDENTITY, Dataset
from resight.datasets.splits import shuffle_identities
from resight.errors import ResightError
from resight.evaluation.reid import select_unseen_samples
from resight.indexing.extractor import embed_inputs
from resight.indexing.inputs import InputSource, Scanning
from resight.inference.embedder import Model
from resight.metrics.calibration_fit import CalibrationCrops, fit_impostor_model
from resight.model_card import Calibration, EmbedderCard

log = logging.getLogger(__name__)

MIN_IDENTITY_COUNT = 20
_MAX_IDENTITY_COUNT = 2000
# An impostor's crops are strongly correlated, so the fit needs a typical count of them: at least
# this many, and more where there are few identities.
_MIN_CROPS_PER_IDENTITY = 5
_MIN_CROP_COUNT = 600


class TooFewIdentitiesError(ResightError):
    """The dataset has too few identities to fit a threshold."""


def fit_calibration(dataset: Dataset, model: Model) -> Calibration:
    return fit_impostor_model([embed_calibration_crops(dataset, model)], dataset.name)


def select_calibration_split(dataset: Dataset, card: EmbedderCard) -> Dataset:
    """Drop a training split with too few unseen identities, where a test split can replace it."""
    identities = [sample.identity for sample in select_unseen_samples(dataset, card)]
    if dataset.train and dataset.gallery and _count_usable(identities) < MIN_IDENTITY_COUNT:
        log.info("too few training identities are new to the model: calibrating on the test split")
        return replace(dataset, train=())
    return dataset


def embed_calibration_crops(dataset: Dataset, model: Model) -> CalibrationCrops:
    """Use the training split where there is one, so that the test split stays unseen."""
    samples = dataset.train or tuple(dict.fromkeys(dataset.samples))
    samples_by_identity = defaultdict(list)
    for sample in samples:
        if not (dataset.query and sample.identity == DISTRACTOR_IDENTITY):
            samples_by_identity[sample.identity].append(sample)
    unseen_samples = select_unseen_samples(dataset, model.card) if dataset.train else samples
    unseen = {sample.identity for sample in unseen_samples}
    _validate_identity_count(
        [name for name in samples_by_identity if name in unseen for _ in samples_by_identity[name]],
        dataset.name,
    )

    identities = sorted(
        shuffle_identities(samples_by_identity, 0), key=lambda name: name not in unseen
    )[:_MAX_IDENTITY_COUNT]
    rng = random.Random(0)
    crop_count = max(_MIN_CROPS_PER_IDENTITY, _MIN_CROP_COUNT // len(identities))
    chosen = (
        rng.sample(samples_by_identity[name], min(crop_count, len(samples_by_identity[name])))
        for name in identities
    )
    sample_by_path = {sample.path: sample for sample in chain.from_iterable(chosen)}
    inputs = [InputSource(path, "crop") for path in sample_by_path]
    embedded = embed_inputs(inputs, model, Scanning())
    samples = tuple(sample_by_path[path] for path in embedded.paths)
    # Again, because some files may have been unreadable.
    _validate_identity_count([s.identity for s in samples if s.identity in unseen], dataset.name)
    return CalibrationCrops(
        embedded.embeddings,
        np.array([entry.visibility for entry in embedded.entries], np.float32),
        np.array([sample.identity for sample in samples]),
        np.array([sample.camera or "" for sample in samples]),
        np.array([sample.identity in unseen for sample in samples]),
    )


def _count_usable(identities: list[str]) -> int:
    """Count the identities that have two or more crops."""
    return sum(count > 1 for count in Counter(identities).values())


def _validate_identity_count(identities: list[str], dataset_name: str) -> None:
    if (usable_count := _count_usable(identities)) < MIN_IDENTITY_COUNT:
        raise TooFewIdentitiesError(
            f"calibration needs {MIN_IDENTITY_COUNT} or more people with two crops each, "
            f"none of whom the model trained on, and {dataset_name} has {usable_count}: add people"
        )
