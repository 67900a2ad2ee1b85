"""A segmenter's output for one image, and the mask and box derived from it."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.segmentation.boxes import compute_body_box, is_mask_empty
from resight.type_aliases import Box

_CRF_BLOCK_COUNT = 128 * 64
_MAX_CRF_STRIDE = 4


@dataclass(frozen=True)
class PredictedMask:
    """An 8-bit mask at the working size, for an image of `size`, (width, height)."""

    working_mask: Image.Image
    size: tuple[int, int]

    def resize_to_original(self) -> Image.Image:
        return self.working_mask.resize(self.size, Image.Resampling.BILINEAR)

    def compute_box(self) -> tuple[Box, bool]:
        """Return the visible body's box and whether the mask is empty; if so, the full image."""
        box = compute_body_box(np.asarray(self.working_mask), self.size)
        return box or (0, 0, *self.size), box is None


@dataclass(frozen=True, eq=False)
class MaskPrediction:
    working_image: Image.Image  # at most `WORKING_IMAGE_SIZE`, which bounds the CRF's cost
    size: tuple[int, int]  # the image's own (width, height)
    probabilities: NDArray[np.float32]  # (height, width) of the network

    def compute_mask(self, crf: bool) -> PredictedMask:
        scaled = Image.fromarray(self.probabilities).resize(
            self.working_image.size, Image.Resampling.BILINEAR
        )
        probabilities = np.asarray(scaled)
        if crf:
            from resight.segmentation.crf.refinement import refine_mask  # Numba is slow to import

            # A square input is a saliency network's, which keeps the paper's CRF at every pixel.
            height, width = self.probabilities.shape
            stride = round(sqrt(probabilities.size / _CRF_BLOCK_COUNT)) if height > width else 1
            stride = min(max(stride, 1), _MAX_CRF_STRIDE)
            probabilities = refine_mask(self.working_image, probabilities, stride)
        return PredictedMask(
            Image.fromarray(np.rint(255 * probabilities).astype(np.uint8)), self.size
        )

    def fade_background(self) -> Image.Image:
        """Blend the background halfway to grey. With an empty mask the image is unchanged.

        An embedder does better on this than on a crop, which shifts and rescales the body, or on
        a hard mask, which loses whatever the segmenter missed.
        """
        mask = self.compute_mask(crf=False).working_mask
        if is_mask_empty(np.asarray(mask)):
            return self.working_image
        grey = Image.new("RGB", mask.size, "grey")
        return Image.composite(self.working_image, grey, mask.point(lambda level: 128 + level // 2))
