"""Pairing images with their masks."""

import logging
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from resight.errors import ResightError
from resight.io.files import find_images, list_directory_names
from resight.io.images import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

_IMAGE_DIRECTORY_PATTERN = re.compile(r"(.*[-_ ]|png|jpeg)?(images?|imgs?|pictures|photos)", re.I)
_MASK_DIRECTORY_PATTERN = re.compile(
    r"(.*[-_ ]|ped)?(masks?|gt|ground.?truth|annotations?|labels|segs?|mattes?|silhouettes?)"
    r"|segmentations?(class|object)?|.*(pixelwisegt|gt-pixelwise).*",
    re.I,
)
_MASK_SUFFIX_PATTERN = re.compile(r"[-_.](mask|gt)$")
_MAX_LOGGED_PATHS = 5


@dataclass(frozen=True, slots=True)
class ImageMaskPair:
    path: str
    mask_path: str


@dataclass(frozen=True)
class PairingResult:
    pairs: tuple[ImageMaskPair, ...] = ()
    unpaired: tuple[str, ...] = ()


def find_image_mask_directories(root: Path) -> tuple[Path, Path] | None:
    """Return the (images, masks) directories in `root`; itself twice if it holds both."""
    for bundle in root, root / "datasets":  # PASCAL-S comes in a bundle of several sets
        if (bundle / "imgs/pascal").is_dir():
            return bundle / "imgs/pascal", bundle / "masks/pascal"
    names = list_directory_names(root)
    images, masks = (
        [root / name for name in names if pattern.fullmatch(name) and (root / name).is_dir()]
        for pattern in (_IMAGE_DIRECTORY_PATTERN, _MASK_DIRECTORY_PATTERN)
    )
    for word in ("mask", "segmentationclass", "seg"):  # beside the annotations that they come from
        if len(masks) > 1:
            masks = [directory for directory in masks if word in directory.name.lower()] or masks
    if len(images) == len(masks) == 1:
        return images[0], masks[0]
    jpegs, pngs = (
        {name[:-4] for name in names if name.lower().endswith(suffix)}
        for suffix in (".jpg", ".png")
    )
    return (root, root) if 2 * len(jpegs & pngs) > len(jpegs | pngs) else None


def pair_images_with_masks(image_directory: Path, mask_directory: Path) -> PairingResult:
    """Match files by name, and by subdirectory too if names repeat. Logs unpaired files."""
    images, masks = find_images(image_directory), find_images(mask_directory)
    if image_directory == mask_directory:
        masks = list(filter(_is_png, masks))
        images = [path for path in images if not _is_png(path)]
    by_directory = any(
        len(set(map(get_pairing_key, paths)))
        < len({(os.path.dirname(p), get_pairing_key(p)) for p in paths})
        for paths in (images, masks)
    )

    def key(path: str, root: Path) -> tuple[str, str]:
        return os.path.relpath(
            os.path.dirname(path), root
        ) if by_directory else "", get_pairing_key(path)

    # PNGs sort last and so take precedence: DUTS-TE has stray JPEGs among its masks.
    masks_by_key = {key(path, mask_directory): path for path in sorted(masks, key=_is_png)}
    pairs: dict[str, ImageMaskPair] = {}
    for path in images:
        mask = masks_by_key.get(key(path, image_directory))
        if mask in pairs:
            raise ResightError(
                f"{pairs[mask].path} and {path} both fit {mask}: rename or remove one"
            )
        if mask:
            pairs[mask] = ImageMaskPair(path, mask)
    if not pairs:
        raise ResightError(
            f"no mask in {mask_directory} is named like an image in {image_directory}: "
            "the mask of a.jpg is a.png"
        )
    unpaired = sorted({*images, *masks} - {*pairs, *(pair.path for pair in pairs.values())})
    if unpaired:
        logged_paths = ", ".join(unpaired[:_MAX_LOGGED_PATHS]) + ", ..." * (
            len(unpaired) > _MAX_LOGGED_PATHS
        )
        log.warning("left out %d without an image or a mask: %s", len(unpaired), logged_paths)
    return PairingResult(tuple(pairs.values()), tuple(unpaired))


def get_pairing_key(path: str) -> str:
    """Return the key of a pair: `a` for `a.JPG`, `a.jpg.png` and `a_mask.png`."""
    name = unicodedata.normalize("NFC", os.path.basename(path))
    while (parts := os.path.splitext(name))[1].lower() in IMAGE_SUFFIXES:
        name = parts[0]
    return _MASK_SUFFIX_PATTERN.sub("", name)


def _is_png(path: str) -> bool:
    return path.lower().endswith(".png")
