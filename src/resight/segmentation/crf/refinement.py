"""Applying the dense CRF to an image's mask, at its own or a lower resolution."""

from math import sqrt

import numpy as np
from PIL import Image

from resight.segmentation.crf.dense_crf import MIN_PROBABILITY, CrfSettings, apply_dense_crf
from resight.type_aliases import Float32Array

_COARSE_ITERATIONS = 3


def refine_mask(image: Image.Image, probabilities: Float32Array, stride: int) -> Float32Array:
    """Refine (height, width) `probabilities` on blocks of `stride` by `stride` pixels.

    Each block's change in odds is interpolated, and applied to the pixels' own probabilities.
    """
    coarse = np.asarray(Image.fromarray(probabilities).reduce(stride))
    settings = CrfSettings() if stride == 1 else CrfSettings(iterations=_COARSE_ITERATIONS)
    settings = settings.scale_to(sqrt(coarse.size))
    refined = apply_dense_crf(np.asarray(image.reduce(stride)), coarse, settings)
    if stride == 1:
        return refined
    change = Image.fromarray(np.log(_compute_odds(refined) / _compute_odds(coarse)))
    extent = (0, 0, image.width / stride, image.height / stride)
    factors = np.exp(np.asarray(change.resize(image.size, Image.Resampling.BILINEAR, extent)))
    odds = _compute_odds(probabilities) * factors
    return np.divide(odds, 1 + odds)


def _compute_odds(probabilities: Float32Array) -> Float32Array:
    clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.divide(clipped, 1 - clipped)
