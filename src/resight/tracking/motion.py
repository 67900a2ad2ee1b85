"""A constant-velocity Kalman filter for boxes, at any interval between frames.

Each of (centre x, centre y, width, height) is filtered on its own. Noise is in box heights, so
that it does not depend on the resolution or on a person's distance.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Float64Array = NDArray[np.float64]

_MEASUREMENT_STD = np.array([0.02, 0.02, 0.04, 0.04])
_POSITION_DRIFT_STD = np.array([0.06, 0.04, 0.06, 0.06])  # after one second
_VELOCITY_DRIFT_STD = np.array([0.25, 0.05, 0.02, 0.05])  # per second, after one second
_INITIAL_VELOCITY_STD = np.array([0.6, 0.12, 0.03, 0.08])  # per second
_DEGREES_OF_FREEDOM = 4  # of the residuals' t-distribution: occlusion gives outliers


def convert_to_center_size(boxes_xyxy: ArrayLike) -> Float64Array:
    corners = np.asarray(boxes_xyxy, float)
    start, end = corners[..., :2], corners[..., 2:]
    return np.concatenate([(start + end) / 2, end - start], axis=-1)


class BoxFilter:
    """`state` has the rows position, velocity, their two variances and their covariance."""

    def __init__(self, box_xyxy: ArrayLike, time_s: float) -> None:
        position, zeros = convert_to_center_size(box_xyxy), np.zeros(4)
        variances = (position[3] * np.array([_MEASUREMENT_STD, _INITIAL_VELOCITY_STD])) ** 2
        self.state = np.array([position, zeros, *variances, zeros])
        self.time_s = time_s

    def update(self, box_xyxy: ArrayLike, time_s: float) -> None:
        position, velocity, position_variance, velocity_variance, covariance = _predict_state(
            self.state, time_s - self.time_s
        )
        residual = convert_to_center_size(box_xyxy) - position
        residual_variance = position_variance + (self.state[0, 3] * _MEASUREMENT_STD) ** 2
        position_gain = position_variance / residual_variance
        velocity_gain = covariance / residual_variance
        self.state = np.array(
            [
                position + position_gain * residual,
                velocity + velocity_gain * residual,
                position_variance * (1 - position_gain),
                velocity_variance - velocity_gain * covariance,
                covariance * (1 - position_gain),
            ]
        )
        self.state[0, 2:] = self.state[0, 2:].clip(1)
        self.time_s = time_s


def compute_motion_log_likelihoods(
    filters: Sequence[BoxFilter], boxes_xyxy: ArrayLike, time_s: float
) -> Float64Array:
    """Return (filters, boxes) log-densities of each box at `time_s`, up to a constant."""
    states = np.stack([box_filter.state for box_filter in filters], axis=1)
    elapsed_s = np.array([[time_s - box_filter.time_s] for box_filter in filters])
    position, _, variance, *_ = _predict_state(states, elapsed_s)
    height = states[0, :, 3:]
    variance = (variance / height**2 + _MEASUREMENT_STD**2)[:, None]
    residuals = (convert_to_center_size(boxes_xyxy) - position[:, None]) / height[:, None]
    tails = np.log1p(residuals**2 / (_DEGREES_OF_FREEDOM * variance))
    return np.asarray(-0.5 * ((_DEGREES_OF_FREEDOM + 1) * tails + np.log(variance)).sum(2))


def _predict_state(state: Float64Array, elapsed_s: float | Float64Array) -> list[Float64Array]:
    position, velocity, position_variance, velocity_variance, covariance = state
    scale = position[..., 3:] ** 2 * elapsed_s
    velocity_noise = scale * _VELOCITY_DRIFT_STD**2
    return [
        position + velocity * elapsed_s,
        velocity,
        position_variance
        + elapsed_s * (2 * covariance + elapsed_s * (velocity_variance + velocity_noise / 3))
        + scale * _POSITION_DRIFT_STD**2,
        velocity_variance + velocity_noise,
        covariance + elapsed_s * (velocity_variance + velocity_noise / 2),
    ]
