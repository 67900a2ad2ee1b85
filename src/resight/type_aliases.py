"""Array and box type aliases that every layer shares."""

import numpy as np
from numpy.typing import NDArray

type Uint8Array = NDArray[np.uint8]
type Float32Array = NDArray[np.float32]
type Box = tuple[int, int, int, int]
