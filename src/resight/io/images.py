"""The image reader for both training and inference."""

import contextlib
import io
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache, lru_cache
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from resight.errors import ResightError, UnreadableFileError, require_extra
from resight.io.bit_depth import convert_grey_to_8_bits, decode_low_bytes, merge_low_bytes
from resight.io.placeholder import require_entry_image
from resight.results import Entry
from resight.type_aliases import Box, Uint8Array

log = logging.getLogger(__name__)

type ImageLike = str | os.PathLike[str] | Image.Image | Uint8Array | Entry

MAX_PIXELS = 200_000_000
WORKING_IMAGE_SIZE = 1000  # the long side that is enough for any network or mask: 12 MP over four
HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
IMAGE_SUFFIXES = HEIC_SUFFIXES | frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm"}
)

_THUMBNAIL_SIZE = (128, 224)
_ORIENTATION_TRANSFORMS: dict[object, Image.Transpose] = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_CAPTURE_TIME_KEY, _ORIGINAL_SIZE_KEY = "resight.taken", "resight.full_size"


def read_image(
    source: ImageLike, *, keep_alpha: bool = False, reduced: bool = False
) -> Image.Image:
    """Return the image as a viewer shows it: upright, 8-bit sRGB, transparency over white.

    Arrays are uint8, (height, width, 3) in RGB order, or greyscale or RGBA. With `keep_alpha`, an
    image that has transparency is returned as RGBA. With `reduced`, a large JPEG is decoded at a
    fraction of its original size, down to `WORKING_IMAGE_SIZE`. An entry or a hit gives its crop.
    """
    if isinstance(source, Entry):
        return _normalize_image(_read_entry_crop(source), keep_alpha)
    if isinstance(source, np.ndarray):
        validate_image_array(source)
        return _normalize_image(Image.fromarray(source), keep_alpha)
    if not isinstance(source, str | os.PathLike | Image.Image):
        raise ResightError(
            f"expected a path, a PIL image, an RGB array or a hit, got {type(source).__name__}"
        )
    if not isinstance(source, Image.Image):
        return decode_image(source, os.fspath(source), keep_alpha=keep_alpha, reduced=reduced)
    if not (source.width and source.height):
        raise ResightError(f"the image is empty: its size is {source.width}x{source.height}")
    with _translate_errors("the image"):
        return _normalize_image(source, keep_alpha)


def decode_image(
    file: str | os.PathLike[str] | IO[bytes],
    name: str,
    *,
    keep_alpha: bool = False,
    reduced: bool = False,
) -> Image.Image:
    """As `read_image`, for a path or an open file. `name` is used in errors."""
    with _translate_errors(name), Image.open(file, formats=_register_decoders()) as image:
        # The further images of a JPEG or HEIC file are previews and depth maps.
        if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):
            log.warning("%s has several frames or pages, and only the first was read", name)
        return _normalize_image(image, keep_alpha, reduced)


def has_image_signature(path: str | os.PathLike[str]) -> bool:
    """Whether one of the image decoders accepts the first bytes of the regular file `path`."""
    with open(path, "rb", buffering=0) as file:
        prefix = file.read(16)
    return any(accept(prefix) for accept in _list_signature_checks())


def to_image_iterable[Item](images: Item | Iterable[Item]) -> Iterable[Item]:
    """Wrap one image, path or hit in a list. A 4-D array is a batch already."""
    if isinstance(images, np.ndarray):
        is_single = images.dtype.kind not in "UO" and images.ndim != 4
    else:
        is_single = isinstance(images, str | bytes) or not isinstance(images, Iterable)
    return cast("Iterable[Item]", [images] if is_single else images)


@contextlib.contextmanager
def name_item_in_errors(parameter_name: str, index: int) -> Iterator[None]:
    """Prefix an error with the position of the list item that caused it."""
    try:
        yield
    except ResightError as error:
        raise type(error)(f"{parameter_name}[{index}]: {error}") from error


def get_original_size(image: Image.Image) -> tuple[int, int]:
    """Return the oriented (width, height) of an image from `read_image`, before reduction."""
    return image.info[_ORIGINAL_SIZE_KEY]


def crop_image(image: Image.Image, box_xyxy: Box) -> Image.Image:
    """Crop `box_xyxy` from the oriented image; right and bottom are exclusive."""
    left, top, right, bottom = map(round, box_xyxy)  # Pillow refuses NumPy's numbers
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        raise ResightError(
            f"box {left},{top},{right},{bottom} is empty or outside the image: expected "
            f"0 <= X1 < X2 <= {image.width} and 0 <= Y1 < Y2 <= {image.height}"
        )
    return image.crop((left, top, right, bottom))


def read_crop(source: ImageLike, height: int, width: int) -> Uint8Array:
    """Read a person crop and resize it to a network's input: (height, width, 3) uint8 RGB."""
    return resize_image(read_image(source, reduced=True), height, width)


def resize_image(image: Image.Image, height: int, width: int) -> Uint8Array:
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))


def resize_to_fit(image: Image.Image, width: int, height: int) -> Image.Image:
    """Scale down to fit, keeping the aspect ratio. An image that fits is returned unchanged."""
    scale = min(width / image.width, height / image.height)
    if scale >= 1:
        return image
    return Image.fromarray(
        resize_image(image, ceil(image.height * scale), ceil(image.width * scale))
    )


def encode_thumbnail(image: Image.Image) -> bytes:
    """Return a JPEG without metadata, large enough to re-embed if the original is lost."""
    jpeg = io.BytesIO()
    resize_to_fit(image, *_THUMBNAIL_SIZE).save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()


def read_capture_time(image: Image.Image) -> float | None:
    """Return the EXIF capture time of an image from `read_image` as a Unix timestamp, if any."""
    local_time, utc_offset = image.info.get(_CAPTURE_TIME_KEY, ("", ""))
    for text in (local_time + utc_offset, local_time):
        with contextlib.suppress(ValueError):  # a camera writes zeros or blanks for either part
            return datetime.fromisoformat(text.replace(":", "-", 2)).timestamp()
    return None


def _read_entry_crop(entry: Entry) -> Image.Image:
    """Read the crop from its file, or use the thumbnail if the file is missing or has changed."""
    require_entry_image(entry)
    if entry.start_s is None:
        try:
            image = read_image(entry.path, reduced=entry.box_xyxy is None)
            crop = crop_image(image, entry.box_xyxy) if entry.box_xyxy else image
            if entry.thumbnail in (None, encode_thumbnail(crop)):
                return crop
        except ResightError:
            if entry.thumbnail is None:
                raise
    return decode_image(io.BytesIO(entry.thumbnail or b""), f"the thumbnail of {entry.path}")


@cache
def _list_signature_checks() -> list[Callable[[bytes], object]]:
    formats = _register_decoders()
    Image.init()
    return [accept for name in formats if name in Image.OPEN and (accept := Image.OPEN[name][1])]


@cache
def _register_decoders() -> list[str]:
    """Configure Pillow and list the accepted formats. Others, like EPS, run external programs."""
    if Image.MAX_IMAGE_PIXELS is not None:
        # Pillow has no limit per call, and its own would refuse images within ours.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    formats = ["JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF"]
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats.append("HEIF")
    return formats


@contextlib.contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly every built-in kind on corrupt bytes
        raise UnreadableFileError(
            f"cannot read {name}: {_describe_decode_error(error, name)}"
        ) from error


def _describe_decode_error(error: Exception, name: str) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    if not isinstance(error, UnidentifiedImageError):
        return getattr(error, "strerror", None) or str(error)
    if Path(name).suffix.lower() in HEIC_SUFFIXES:
        try:
            require_extra("heic", "HEIC", "pillow_heif")
        except ResightError as missing_extra:
            return str(missing_extra)
    return "it is empty, corrupt or not an image"


def validate_image_array(array: NDArray[np.generic]) -> None:
    if array.size == 0:
        raise ResightError(f"the image is empty: its shape is {array.shape}")
    has_image_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if array.dtype != np.uint8 or not has_image_shape:
        raise ResightError(
            "expected a uint8 RGB array of shape (height, width, 3) with values in 0..255, "
            f"got {array.dtype} of shape {array.shape}"
        )


def _normalize_image(image: Image.Image, keep_alpha: bool, reduced: bool = False) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    profile, sides = image.info.get("icc_profile"), sorted(image.size)
    if reduced and sides[1] >= 2 * WORKING_IMAGE_SIZE:
        scale = WORKING_IMAGE_SIZE / sides[1]
        image.draft(None, (ceil(scale * image.width), ceil(scale * image.height)))
    low_bytes = decode_low_bytes(image)
    image.load()  # before the EXIF is read, because Pillow orients a TIFF while loading it
    orientation, capture_time = _read_exif(image)
    if low_bytes is not None:
        image = merge_low_bytes(image, low_bytes)
    image = (
        image.transpose(_ORIENTATION_TRANSFORMS[orientation])
        if orientation in _ORIENTATION_TRANSFORMS
        else image.copy()
    )
    if image.mode == "F" or image.mode.startswith("I"):
        image = convert_grey_to_8_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile and (transform := _build_srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    elif image.mode == "CMYK":
        image = image.convert("RGB")
    if alpha is not None and keep_alpha:
        image.putalpha(alpha)
    elif alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    # Drop the orientation and the profile, so that they are not applied twice.
    oriented_size = sides if image.width <= image.height else sides[::-1]
    image.info = {_CAPTURE_TIME_KEY: capture_time, _ORIGINAL_SIZE_KEY: tuple(oriented_size)}
    return image


def _read_exif(image: Image.Image) -> tuple[object, tuple[str, str]]:
    """Return the orientation, and the local capture time and UTC offset. Corrupt tags are empty."""
    orientation, local_time, utc_offset = None, "", ""
    with contextlib.suppress(Exception):
        exif = image.getexif()
        orientation = exif.get(ExifTags.Base.Orientation)
        details = exif.get_ifd(ExifTags.IFD.Exif)
        local_time = str(details.get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 ")
        utc_offset = str(details.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0 ")
    if not re.fullmatch(r"Z|[+-][\d:]+", utc_offset):
        utc_offset = ""
    return orientation, (local_time, utc_offset)


@lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB. Phones save wide-gamut colour, which shifts embeddings."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None  # viewers also ignore a profile that is corrupt or for another mode
