"""Motion gating: skipping detection on frames without motion."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_DETECTOR_PIXELS_PER_CELL = 3  # averaging over cells removes sensor and compression noise
_MIN_PIXEL_DIFFERENCE = 20
# In cells, and smaller than the smallest detectable person, about 14 by 5. A person who only
# sways changes a thinner line along their outline.
_PATCH_HEIGHT, _PATCH_WIDTH = 4, 3


class MotionGate:
    """Compares with the last frame that passed, so that slow motion accumulates."""

    def __init__(self, detector_size: int) -> None:
        self._cell_count = detector_size / _DETECTOR_PIXELS_PER_CELL
        self._reference: NDArray[np.int16] | None = None

    def detect_motion(self, image: Image.Image) -> bool:
        downscaled = np.asarray(
            image.reduce(max(1, round(max(image.size) / self._cell_count))), np.int16
        )
        reference = self._reference
        if reference is not None and reference.shape == downscaled.shape:
            changed = (np.abs(downscaled - reference) > _MIN_PIXEL_DIFFERENCE).any(2)
            for _ in range(_PATCH_HEIGHT - 1):
                changed = changed[1:] & changed[:-1]
            for _ in range(_PATCH_WIDTH - 1):
                changed = changed[:, 1:] & changed[:, :-1]
            if not changed.any():
                return False
        self._reference = downscaled
        return True
