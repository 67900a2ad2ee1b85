"""PNG files tagged as generated, so that a rerun replaces only its own outputs."""

import io
import zlib

from PIL import Image, PngImagePlugin

from resight.io.files import PathLike
from resight.io.outputs import write_output

_SOFTWARE_TAG = ("Software", "resight")


def write_png(image: Image.Image, file: PathLike) -> None:
    with write_output(file) as temporary_path:
        temporary_path.write_bytes(encode_png(image))


def encode_png(image: Image.Image) -> bytes:
    content, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text(*_SOFTWARE_TAG)
    # On photographic content, run-length encoding alone is faster and smaller.
    image.save(content, "PNG", pnginfo=text, compress_level=1, compress_type=zlib.Z_RLE)
    return content.getvalue()
