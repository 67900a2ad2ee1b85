"""Appearance models of tracks, and similarities relative to one camera's impostors."""

from collections import deque

import numpy as np

from resight.metrics.calibration import compute_thresholds, denormalize_score
from resight.model_card import Calibration
from resight.ops.similarity import l2_normalize
from resight.tracking.observation import Observation
from resight.type_aliases import Float32Array

_MOMENTUM = 0.9
_MAX_IMPOSTOR_SCORES = 512
_PRIOR_SCORE_COUNT = 3
# One camera's lighting and background raise all scores, by about this fraction of the threshold.
_SAME_CAMERA_BIAS = 0.4
_UNCALIBRATED_THRESHOLD = 0.5
_MIN_RETURN_SIMILARITY = 1.2
_FALSE_RETURN_RATE = 0.01


class Appearance:
    """A moving average of a track's embeddings, weighted by quality."""

    def __init__(self, observation: Observation) -> None:
        self._sum = observation.embedding * observation.quality
        self.embedding = self.latest_embedding = observation.embedding

    def add_observation(self, observation: Observation) -> None:
        self._sum = _MOMENTUM * self._sum + observation.embedding * observation.quality
        self.embedding, self.latest_embedding = l2_normalize(self._sum), observation.embedding

    def merge(self, other: Appearance) -> None:
        self._sum = self._sum + other._sum
        self.embedding = l2_normalize(self._sum)


class SimilarityScale:
    """Maps cosines so that a typical impostor is 0 and the same-identity threshold is 1.

    People who are in view at the same time are impostors for certain, so their scores replace the
    calibration's median as they accumulate.
    """

    def __init__(self, calibration: Calibration | None) -> None:
        self._calibration = calibration
        median = calibration.impostor_median if calibration else 0
        self._threshold = (
            calibration.same_identity_threshold if calibration else _UNCALIBRATED_THRESHOLD
        )
        self._prior_median = median + (1 - median) * _SAME_CAMERA_BIAS * self._threshold
        self._median = self._prior_median
        self._impostor_scores: deque[float] = deque(maxlen=_MAX_IMPOSTOR_SCORES)

    def add_impostor_scores(self, cosines: Float32Array) -> None:
        self._impostor_scores.extend(cosines.tolist())
        if count := len(self._impostor_scores):
            weight = count / (count + _PRIOR_SCORE_COUNT)
            median = float(np.median(self._impostor_scores))
            self._median = weight * median + (1 - weight) * self._prior_median

    def normalize(self, cosines: Float32Array) -> Float32Array:
        return (cosines - self._median) / ((1 - self._median) * self._threshold)

    def compute_return_threshold(self, candidate_count: int) -> float:
        """Return the cosine above which a new track is one of `candidate_count` departed people."""
        threshold = denormalize_score(_MIN_RETURN_SIMILARITY * self._threshold, self._median)
        if self._calibration is None:
            return threshold
        thresholds = compute_thresholds(
            self._calibration, candidate_count, _FALSE_RETURN_RATE, (self._median, 0)
        )
        return max(threshold, thresholds.match)
