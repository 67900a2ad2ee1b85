"""Camera adaptation: projecting each camera's mean embedding out of queries and entries.

docs/not-found.md explains the method.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from resight.metrics.calibration import weight_by_identity
from resight.model_card import Calibration
from resight.ops.similarity import l2_normalize, sample_evenly
from resight.type_aliases import Float32Array

# Chosen on the odd identities of WARD and PKU-Reid. The mean of n identities has the ridge weight
# `_GAIN * (n - offset) ** 2`, so that a mean that is mostly one person is not removed.
_GAIN = 0.3
_CAMERA_IDENTITY_OFFSET = 1
_POOLED_IDENTITY_OFFSET = 12
_MAX_RANK_FRACTION = 1 / 16  # of the dimensions, however many cameras there are
_MAX_ROWS_PER_MEAN = 512
_MAX_ROW_COUNT_RATIO = 5


@dataclass(frozen=True, eq=False)
class CameraProjection:
    """Shrinks embeddings along orthonormal `directions`. With none, it changes nothing."""

    directions: Float32Array  # (rank, dimensions)
    removed_fractions: Float32Array  # (rank,), in 0..1

    @classmethod
    def build_identity(cls) -> CameraProjection:
        return cls(np.empty((0, 0), np.float32), np.empty(0, np.float32))

    def apply(self, embeddings: Float32Array) -> Float32Array:
        """Return `embeddings`, (..., dimensions), projected and at unit length."""
        if not len(self.directions):
            return embeddings
        components = embeddings @ self.directions.T * self.removed_fractions
        return l2_normalize(embeddings - components @ self.directions)

    def compute_removed_similarity(self, first: Float32Array, second: Float32Array) -> Float32Array:
        """Return the part of the plain cosine of each pair of rows that `apply` removes."""
        if not len(self.directions):
            return np.zeros(len(first), np.float32)
        return (first @ self.directions.T * (second @ self.directions.T)) @ self.removed_fractions


def fit_camera_projection(
    embeddings: Float32Array, cameras: Iterable[Hashable], calibration: Calibration | None
) -> CameraProjection:
    """Fit the projection to a gallery's unit `embeddings`. It needs no identity labels.

    Args:
        embeddings: (n, dimensions).
        cameras: One label per embedding; None where the camera is unknown.
        calibration: The model's, for telling how many identities a camera has seen.
    """
    rows_by_camera = defaultdict(list)
    for row, camera in enumerate(cameras):
        if camera is not None:
            rows_by_camera[camera].append(row)
    groups = [(embeddings[rows], _CAMERA_IDENTITY_OFFSET) for rows in rows_by_camera.values()]
    groups.append((embeddings, _POOLED_IDENTITY_OFFSET))
    weighted_means = []
    for group, offset in groups:
        if len(group := sample_evenly(group, _MAX_ROWS_PER_MEAN)) > offset:
            mean, identity_count = _estimate_mean(group, calibration)
            if identity_count > offset:
                weighted_means.append(_GAIN**0.5 * (identity_count - offset) * mean)
    if not weighted_means:
        return CameraProjection.build_identity()
    _, singular_values, directions = np.linalg.svd(weighted_means, full_matrices=False)
    max_rank = max(1, int(_MAX_RANK_FRACTION * embeddings.shape[1]))
    energies = singular_values[:max_rank] ** 2
    return CameraProjection(directions[:max_rank], energies / (1 + energies))


def _estimate_mean(
    embeddings: Float32Array, calibration: Calibration | None
) -> tuple[Float32Array, float]:
    """Return the mean of `embeddings`, and the effective number of identities in it.

    An identity with many times the usual number of rows is weighted down.
    """
    identity_weights = weight_by_identity(embeddings, calibration).weights
    row_counts = 1 / identity_weights
    usual_count = np.quantile(row_counts, 0.5, weights=identity_weights, method="inverted_cdf")
    weights = np.minimum(_MAX_ROW_COUNT_RATIO * usual_count / row_counts, 1)
    weights /= weights.sum()
    return weights @ embeddings, float(1 / (weights**2 @ row_counts))
