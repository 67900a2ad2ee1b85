"""Fitting a `Calibration` to labelled embeddings. docs/not-found.md explains the method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from resight.metrics.adaptation import fit_camera_projection
from resight.metrics.calibration import (
    MIN_GALLERY_SIZE,
    compute_visibility_offset,
    compute_z_score,
    estimate_impostor_scores,
    weight_by_identity,
)
from resight.model_card import Calibration
from resight.ops.similarity import sample_evenly
from resight.options import DEFAULT_FALSE_HIT_RATE
from resight.type_aliases import Float32Array

_MAX_QUERIES = 2000
_QUERIES_PER_GALLERY = 128
_GALLERY_COUNT = 64
_MAX_SAMPLE_SIZE = 512
_MAX_GALLERY_FRACTION = 0.9  # of the identities; the others are the absent queries
_RATES = (0.05, 0.1, 0.25)


@dataclass(frozen=True)
class CalibrationCrops:
    """One dataset's crops. Each field has one row per crop."""

    embeddings: Float32Array
    visibility: Float32Array
    identities: NDArray[np.str_]
    cameras: NDArray[np.str_]
    is_query: NDArray[np.bool_]  # its identity is not one that the model trained on


def fit_impostor_model(datasets: Sequence[CalibrationCrops], name: str) -> Calibration:
    """Search random galleries for absent identities, and fit a curve to their best scores.

    All identities are impostors, because the hard negatives that set the threshold occur only among
    many. Each of `datasets` has the same weight, and the curve is then raised until the default
    rate holds on the larger half of each one's galleries, where it is highest.
    """
    rng = np.random.default_rng(0)
    median, same_identity = np.mean([_fit_pair_scores(crops) for crops in datasets], axis=0)
    calibration = Calibration(
        dataset_name=name,
        identity_count=sum(len(set(crops.identities)) for crops in datasets),
        impostor_median=round(float(median), 4),
        same_identity_threshold=round(float(same_identity), 4),
        intercept=0.0,
        slope=0.0,
    )
    searches = [list(_search_absent(crops, calibration, rng)) for crops in datasets]
    intercept, slope = _fit_quantile_line(list(chain.from_iterable(searches)))
    larger_searches = (part[_GALLERY_COUNT // 2 :] for part in searches)
    intercept = max(intercept, *(_fit_intercept(part, slope) for part in larger_searches))
    return replace(calibration, intercept=round(intercept, 4), slope=round(slope, 4))


def _fit_pair_scores(crops: CalibrationCrops) -> tuple[float, float]:
    """Return `Calibration.impostor_median` and `Calibration.same_identity_threshold`."""
    order = np.argsort(crops.identities, kind="stable")
    queries = sample_evenly(np.flatnonzero(crops.is_query), _MAX_QUERIES)
    cosines = crops.embeddings[queries] @ crops.embeddings[order].T
    is_same = crops.identities[queries, None] == crops.identities[order]
    medians = np.nanmedian(np.where(is_same, np.nan, cosines), axis=1, keepdims=True)
    normalized = (cosines - medians) / np.maximum(1 - medians, 1e-6)
    starts = np.unique(crops.identities[order], return_index=True)[1]
    closest = np.maximum.reduceat(np.where(is_same, -1, normalized), starts, axis=1)
    genuine = normalized[is_same & (queries[:, None] != order)]
    # Halfway between a poor pair of one person and the closest of a few dozen impostors.
    return float(np.median(medians)), (np.quantile(genuine, 0.25) + np.quantile(closest, 0.99)) / 2


def _search_absent(
    crops: CalibrationCrops, calibration: Calibration, rng: np.random.Generator
) -> Iterator[tuple[int, Float32Array]]:
    """Yield growing galleries' sizes, and their best scores on the scale of the fitted line."""
    names, labels = np.unique(crops.identities, return_inverse=True)
    query_labels = np.unique(labels[crops.is_query])
    max_count = _MAX_GALLERY_FRACTION * len(names)
    for count in np.geomspace(max(1, max_count / 16), max_count, _GALLERY_COUNT).astype(int):
        absent_count = max(1, min(len(names) - count, len(query_labels) // 2))
        absent = rng.choice(query_labels, absent_count, replace=False)
        present = rng.permutation(np.setdiff1d(np.arange(len(names)), absent))[:count]
        gallery = np.flatnonzero(np.isin(labels, present))
        rows = rng.choice(np.flatnonzero(np.isin(labels, absent)), _QUERIES_PER_GALLERY)
        sample = sample_evenly(gallery, _MAX_SAMPLE_SIZE)
        projection = fit_camera_projection(
            crops.embeddings[sample], crops.cameras[sample], calibration
        )
        queries, entries = (projection.apply(crops.embeddings[part]) for part in (rows, gallery))
        cosines = queries @ entries.T
        best = cosines.argmax(1)
        impostors = weight_by_identity(sample_evenly(entries, _MAX_SAMPLE_SIZE), calibration)
        medians, offsets = estimate_impostor_scores(
            calibration,
            queries,
            entries[best],
            impostors,
            projection.compute_removed_similarity(
                crops.embeddings[rows], crops.embeddings[gallery[best]]
            ),
        )
        offsets = offsets + compute_visibility_offset(crops.visibility[rows])
        normalized = (cosines.max(1) - medians) / np.maximum(1 - medians, 1e-6)
        size = max(impostors.compute_effective_size(len(gallery)), MIN_GALLERY_SIZE)
        yield size, np.arctanh(normalized.clip(-0.999, 0.999)) - offsets


def _fit_intercept(searches: Sequence[tuple[int, Float32Array]], slope: float) -> float:
    """Return the intercept at which `searches` have the default false-match rate."""
    residuals = [
        scores - slope * compute_z_score(size, DEFAULT_FALSE_HIT_RATE) for size, scores in searches
    ]
    return float(np.quantile(residuals, 1 - DEFAULT_FALSE_HIT_RATE))


def _fit_quantile_line(searches: Sequence[tuple[int, Float32Array]]) -> tuple[float, float]:
    """Return the intercept and the slope that minimize the pinball loss at all `_RATES`."""
    from scipy.optimize import minimize  # SciPy is slow to import

    scores = np.array([scores for _, scores in searches])  # (galleries, queries)
    z_scores = np.array([[compute_z_score(size, r) for size, _ in searches] for r in _RATES])
    rates = np.reshape(_RATES, (-1, 1, 1))

    def compute_loss(line: NDArray[np.float64]) -> float:
        residuals = scores - (line[0] + abs(line[1]) * z_scores[..., None])
        return float(np.mean(residuals * ((residuals > 0) - rates) / rates))

    intercept, slope = minimize(compute_loss, (scores.mean() - 1, 0.4), method="Nelder-Mead").x
    return float(intercept), abs(float(slope))
