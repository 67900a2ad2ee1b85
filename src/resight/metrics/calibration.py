"""Match thresholds from a model of impostor scores. docs/not-found.md explains the method."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from resight.model_card import Calibration
from resight.options import DEFAULT_FALSE_HIT_RATE
from resight.type_aliases import Float32Array

# These were chosen on the odd identities of WARD, PKU-Reid and Market-1501's test split, in colour
# and in greyscale, and on Partial-REID's 001 to 030.
_SKIPPED_FRACTION, _TAIL_FRACTION = 0.05, 0.1
_TAIL_WEIGHT = 0.7
_CAMERA_SIMILARITY_WEIGHT = 0.3
_VISIBILITY_WEIGHT = 0.2
_UNOCCLUDED_VISIBILITY = 0.9
_TYPICAL_CROPS_PER_IDENTITY = 5
# 0 counts crops as independent impostors, and 1 counts identities. The first is for a sample that
# covers almost none of the gallery, and so understates the crops per identity; the second, all.
_DENSITY_EXPONENTS = (0.5, 0.75)
_TAIL_TO_SAME_IDENTITY_RATIO = 1 / 3
_MEDIAN_PRIOR_IDENTITIES, _TAIL_PRIOR_IDENTITIES = 2, 10
# A few crops cannot show how much an unknown camera raises scores, so the threshold stops falling.
MIN_GALLERY_SIZE = 50
_POSSIBLE_SEARCH_COUNT = 5
_UNCALIBRATED_SAME_IDENTITY_COSINE = 0.55
# The largest that costs no BCubed F-score in groups of 3 to 30 of those identities, or of MOT17's.
_COMPACTNESS_WEIGHT = 0.6


class ImpostorSample(NamedTuple):
    embeddings: Float32Array
    weights: Float32Array  # they sum to about 1 over the rows of each identity

    def compute_effective_size(self, searched: int) -> int:
        """Scale the `searched` count: crops of one identity are less than independent impostors."""
        relative_density = 1 / (_TYPICAL_CROPS_PER_IDENTITY * float(self.weights.mean()))
        coverage = min(1, len(self.weights) / max(searched, 1))
        exponent = np.interp(coverage, (0, 1), _DENSITY_EXPONENTS)
        return round(searched / math.pow(relative_density, exponent))


class ImpostorScores(NamedTuple):
    """Per query: how its impostor scores differ from the calibration's."""

    medians: Float32Array
    offsets: Float32Array  # to add to the atanh of the normalized threshold


class Thresholds(NamedTuple):
    match: float
    possible: float


def compute_thresholds(
    calibration: Calibration,
    size: int,
    rate: float,
    impostor_scores: tuple[float, float] | None = None,
    visibility: float | None = None,
) -> Thresholds:
    """Return the cosines that the verdicts "match" and "possible" must exceed.

    Args:
        calibration: The model's or the gallery's.
        size: The number of crops that are searched.
        rate: The probability that some impostor among them is a match.
        impostor_scores: The query's row of `ImpostorScores`; by default the calibration's own.
        visibility: The query's; by default it is unoccluded.
    """
    median, offset = impostor_scores or (calibration.impostor_median, 0.0)
    size = max(size, MIN_GALLERY_SIZE)
    match_offset = offset + (0.0 if visibility is None else compute_visibility_offset(visibility))
    match = _compute_normalized_threshold(calibration, size, rate, match_offset)
    # Occlusion lowers the rare, highest impostor scores, and hardly the others.
    possible_rate = min(1 - (1 - rate) ** _POSSIBLE_SEARCH_COUNT, (1 + rate) / 2)
    possible = min(_compute_normalized_threshold(calibration, size, possible_rate, offset), match)
    return Thresholds(denormalize_score(match, median), denormalize_score(possible, median))


def compute_visibility_offset[Value: (float, Float32Array)](visibility: Value) -> Value:
    return _VISIBILITY_WEIGHT * (visibility - _UNOCCLUDED_VISIBILITY)


def _compute_normalized_threshold(
    calibration: Calibration, size: int, rate: float, offset: float = 0.0
) -> float:
    z_score = compute_z_score(size, rate)
    return math.tanh(calibration.intercept + calibration.slope * z_score + offset)


def denormalize_score(score: float, impostor_median: float) -> float:
    """Map `score` to embeddings whose common component raises impostors to `impostor_median`."""
    return impostor_median + (1 - impostor_median) * score


def get_same_identity_cosine(calibration: Calibration | None) -> float:
    """Return the cosine above which two crops more likely show one identity than two."""
    if calibration is None:
        return _UNCALIBRATED_SAME_IDENTITY_COSINE
    return denormalize_score(calibration.same_identity_threshold, calibration.impostor_median)


def weight_by_identity(embeddings: Float32Array, calibration: Calibration | None) -> ImpostorSample:
    """Weight each row by the inverse of the number of rows that likely show its identity."""
    is_neighbor = embeddings @ embeddings.T > get_same_identity_cosine(calibration)
    return ImpostorSample(embeddings, 1 / is_neighbor.sum(1, dtype=np.float32).clip(min=1))


def estimate_impostor_scores(
    calibration: Calibration,
    queries: Float32Array,
    best_hits: Float32Array,
    sample: ImpostorSample,
    camera_similarity: Float32Array | float = 0.0,
) -> ImpostorScores:
    """Measure the scores of `queries` with the impostors in a `sample` of the searched entries.

    If a query's identity is present, its row of `best_hits` shows it, so entries similar to that
    are excluded. Where few identities remain, the calibration is the prior. Impostors score
    higher on the query's own camera, which a high `camera_similarity` with the best hit indicates.
    """
    is_impostor = best_hits @ sample.embeddings.T < get_same_identity_cosine(calibration)
    scores = queries @ sample.embeddings.T
    order = np.argsort(-scores, axis=1)
    scores = np.take_along_axis(scores, order, 1)
    weights = np.take_along_axis(is_impostor * sample.weights, order, 1)
    cumulative_weights = weights.cumsum(1)
    counts = cumulative_weights[:, -1]
    middle = scores[np.arange(len(scores)), (cumulative_weights >= counts[:, None] / 2).argmax(1)]
    medians = _shrink(middle, counts, calibration.impostor_median, _MEDIAN_PRIOR_IDENTITIES)
    # The closest identities are skipped: they may be other views of the query's own.
    skipped = np.maximum(_SKIPPED_FRACTION * counts, np.minimum(counts / 3, 1))[:, None]
    tail_counts = np.maximum(_TAIL_FRACTION * counts, (counts / 2).clip(1e-6, 1))
    tail_weights = np.diff((cumulative_weights - skipped).clip(0, tail_counts[:, None]), prepend=0)
    tail_means = (tail_weights * scores).sum(1) / tail_counts
    tails = (tail_means - medians) / np.maximum(1 - medians, 1e-6)
    typical_tail = _TAIL_TO_SAME_IDENTITY_RATIO * calibration.same_identity_threshold
    excess = _shrink(tails, counts, typical_tail, _TAIL_PRIOR_IDENTITIES) - typical_tail
    offsets = _TAIL_WEIGHT * excess + _CAMERA_SIMILARITY_WEIGHT * camera_similarity
    return ImpostorScores(medians, offsets.astype(np.float32))


def _shrink(
    estimates: Float32Array, counts: Float32Array, prior: float, prior_count: int
) -> Float32Array:
    return ((counts * estimates + prior_count * prior) / (counts + prior_count)).astype(np.float32)


def compute_same_identity_threshold(
    calibration: Calibration, sample: Float32Array, size: int
) -> float:
    """The mean cosine above which two groups of crops are one person.

    Among few crops a hard negative is unlikely, so the threshold falls; but not where nearly every
    crop has a very close neighbour, since there one identity's crops score far higher than that.
    """
    impostors = weight_by_identity(sample, calibration)
    medians = estimate_impostor_scores(calibration, sample, sample, impostors).medians
    median_score = float(np.median(medians))
    impostor_threshold = _compute_normalized_threshold(calibration, size, DEFAULT_FALSE_HIT_RATE)
    cosines = sample @ sample.T
    np.fill_diagonal(cosines, median_score)
    compactness = (np.quantile(cosines.max(1), 0.1) - median_score) / max(1 - median_score, 1e-6)
    threshold = max(impostor_threshold, _COMPACTNESS_WEIGHT * float(compactness) ** 2)
    return denormalize_score(min(calibration.same_identity_threshold, threshold), median_score)


def compute_z_score(size: float, rate: float) -> float:
    """Return the z-score that the maximum of `size` normals exceeds with probability `rate`."""
    return -NormalDist().inv_cdf(max(-math.expm1(math.log1p(-rate) / size), 1e-300))
