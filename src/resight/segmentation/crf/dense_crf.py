"""The fully connected CRF of Krahenbuhl and Koltun (2011), for two classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from resight.segmentation.crf.jit import jit_compile
from resight.segmentation.crf.lattice import PermutohedralLattice
from resight.type_aliases import Float32Array, Uint8Array

MIN_PROBABILITY = 1e-5
_REFERENCE_SIDE = 352  # of the square image that the default sigmas were chosen for
_KERNEL_RADIUS_SIGMAS = 3  # of the smoothness kernel, in sigmas


@dataclass(frozen=True)
class CrfSettings:
    """Sigmas are in pixels and in levels of 0..255."""

    appearance_weight: float = 4
    appearance_sigma: float = 20
    color_sigma: float = 13
    smoothness_weight: float = 1
    smoothness_sigma: float = 3
    iterations: int = 5

    def scale_to(self, side: float) -> CrfSettings:
        """Scale the spatial sigmas to an image whose area is `side` squared."""
        return replace(
            self,
            appearance_sigma=self.appearance_sigma * side / _REFERENCE_SIDE,
            smoothness_sigma=self.smoothness_sigma * side / _REFERENCE_SIDE,
        )


def apply_dense_crf(
    pixels: Uint8Array, probabilities: Float32Array, settings: CrfSettings
) -> Float32Array:
    """Mean-field inference with a Potts model, at the size given.

    `pixels` is (height, width, 3) uint8. `probabilities` and the result are (height, width).
    """
    probabilities = np.ascontiguousarray(probabilities, np.float32).clip(
        MIN_PROBABILITY, 1 - MIN_PROBABILITY
    )
    appearance = PermutohedralLattice(pixels, settings.appearance_sigma, settings.color_sigma)
    smoothness = partial(_apply_gaussian, sigma=settings.smoothness_sigma)
    kernels = [
        _normalize_kernel(appearance, settings.appearance_weight / 2, probabilities),
        _normalize_kernel(smoothness, settings.smoothness_weight / 2, probabilities),
    ]
    # Two probabilities that sum to one need one channel: their difference, tanh(logit / 2).
    difference = 2 * probabilities - 1
    unary = np.log(probabilities / (1 - probabilities)) / 2
    for _ in range(settings.iterations):
        difference = np.tanh(sum((kernel(difference) for kernel in kernels), unary))
    return np.divide(difference + 1, 2)


def _normalize_kernel(
    kernel: Callable[[Float32Array], Float32Array], weight: float, template: Float32Array
) -> Callable[[Float32Array], Float32Array]:
    """Scale a kernel on both sides, to keep it symmetric with rows that sum to about `weight`."""
    scale = np.sqrt(np.float32(weight) / kernel(np.ones_like(template)))
    return lambda values: scale * kernel(scale * values)


def _apply_gaussian(values: Float32Array, sigma: float) -> Float32Array:
    """The spatial kernel is separable, so it is exact and needs no lattice."""
    radius = int(np.ceil(_KERNEL_RADIUS_SIGMAS * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)
    height, width = values.shape
    # In a zero-padded, flattened array, horizontal and vertical steps are both offsets.
    pitch = width + 2 * radius
    padded = np.zeros((height + 2 * radius + 1, pitch), np.float32)
    padded[radius : radius + height, radius : radius + width] = values
    vertical, horizontal = (
        np.zeros((height + 1) * pitch, np.float32),
        np.zeros(height * pitch, np.float32),
    )
    _convolve(padded.ravel(), taps, pitch, vertical)
    _convolve(vertical, taps, 1, horizontal)
    return horizontal.reshape(height, pitch)[:, :width]


@jit_compile
def _convolve(values: Float32Array, taps: Float32Array, step: int, out: Float32Array) -> None:
    for tap in range(len(taps)):
        weight, shifted = taps[tap], values[tap * step :]
        for index in range(len(out)):
            out[index] += weight * shifted[index]
