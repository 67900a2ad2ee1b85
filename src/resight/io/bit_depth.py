"""Converting images with more than 8 bits per channel."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from resight.type_aliases import Uint8Array

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)


def convert_grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale to 8 bits. Pillow's own conversion clips at 255, which saturates a 16-bit image."""
    values = np.asarray(image)
    limit = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= limit):
        raise ValueError(f"its grey values are outside 0..{limit}; save it with 8 or 16 bits")
    levels = _rescale(values, 1 if image.mode == "F" else _infer_white_level(values))
    return Image.fromarray(np.maximum(levels, values > 0))  # a mask's label 1 must not turn black


def decode_low_bytes(image: Image.Image) -> Uint8Array | None:
    """Return the (height, width, 3) low bytes of a 16-bit colour file that is not loaded yet.

    Pillow keeps only the high byte of each colour sample. With the opposite byte order, its decoder
    keeps the low byte.
    """
    if not (isinstance(image, ImageFile.ImageFile) and image.tile and image.fp):
        return None
    arguments = image.tile[0].args
    raw_mode = str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)
    bands, _, byte_order = raw_mode.partition(";16")
    if bands not in ("RGB", "RGBA", "RGBX", "LA") or byte_order not in ("B", "L", "N"):
        return None
    # Grey with alpha has no opposite raw mode, but its four bytes can be read as RGBA.
    swapped = "RGBA" if bands == "LA" else f"{bands};16{'L' if byte_order == 'B' else 'B'}"
    twin = Image.open(image.fp, formats=[image.format or ""])
    twin.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in twin.tile
    ]
    return np.asarray(twin)[..., [1, 1, 1] if bands == "LA" else [0, 1, 2]]


def merge_low_bytes(image: Image.Image, low_bytes: Uint8Array) -> Image.Image:
    """Rescale the colours of `image`, the high bytes, by the range that the samples use."""
    pixels = np.array(image)
    values = pixels[..., :3].astype(np.uint16) << 8 | low_bytes
    white_level = _infer_white_level(values)
    if white_level == 65535:
        return image
    pixels[..., :3] = _rescale(values, white_level)
    return Image.fromarray(pixels)


def _infer_white_level(values: NDArray[np.integer]) -> int:
    """Cameras store 10 to 14 bits unscaled in 16, so take the smallest depth that holds `values`.

    An image that was scaled up to 16 bits has only multiples of 16 or of 257, however dark it is.
    """
    max_value = int(values.max())
    if max_value > 255 and not ((values % 16).any() and (values % 257).any()):
        return 65535
    return next(2**bits - 1 for bits in _SENSOR_BIT_DEPTHS if max_value < 2**bits)


def _rescale(values: NDArray[np.number], white_level: int) -> Uint8Array:
    return np.rint(values * np.float32(255 / white_level)).astype(np.uint8)
