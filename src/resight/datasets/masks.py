"""Images with masks: the saliency benchmarks as their authors ship them, and users' own sets."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from resight.datasets.metadata_files import open_mat_file, read_lines
from resight.datasets.pairing import (
    ImageMaskPair,
    PairingResult,
    find_image_mask_directories,
    get_pairing_key,
    pair_images_with_masks,
)
from resight.datasets.samples import OWNER_LICENSE, RESEARCH_ONLY_LICENSE
from resight.errors import ResightError, UnreadableFileError
from resight.io.files import PathLike, list_directory_names
from resight.io.images import read_image
from resight.type_aliases import Uint8Array

__all__ = [
    "ImageMaskPair",
    "MaskDataset",
    "is_mask_dataset",
    "read_image_mask_pair",
    "read_mask",
    "read_mask_dataset",
]

log = logging.getLogger(__name__)

_BENCHMARKS = ("DUTS-TR", "DUTS-TE", "DUTS", "DUT-OMRON", "ECSSD", "HKU-IS", "MSRA-B", "PASCAL-S")
_MAX_SEARCH_DEPTH = 8
_MSRA_B_SPLIT = (2_500, 500, 2_000)
_SPLIT_NAMES = ("train|duts-tr", "val|valid|validation", "test|duts-te")
_LIST_SUFFIX_PATTERN = r"(_cvpr2013)?\.txt|imgset\.mat"  # MSRA-B's and HKU-IS's
_MAX_LABELS = 64  # a higher grey level is a fraction of observers, as in PASCAL-S
_MAX_LABELS_BESIDE_VOID = 20  # PASCAL VOC's classes; PASCAL-S's lowest level is 21
_MIN_LABELLED_PER_VOID = 0.1  # pixels
_VOC_VOID_COLOR = (224, 224, 192)
VOID_VALUE = 128  # a training target of one half; scoring counts it as background

type Pairs = tuple[ImageMaskPair, ...]


@dataclass(frozen=True)
class MaskDataset:
    """A set with no split of its own has every pair in both `train` and `test`."""

    name: str
    license: str
    train: Pairs
    test: Pairs
    validation: Pairs = ()
    unpaired: tuple[str, ...] = ()  # images without a mask, and masks without an image


def read_mask(path: PathLike) -> Uint8Array:
    """(height, width) grey values, where 255 is the object.

    It may be drawn in white or in colours on black, numbered from 1, or opaque on transparent.
    The void outline of a label map is `VOID_VALUE`.
    """
    image = read_image(path, keep_alpha=True)
    red, green, blue, *alpha = map(np.asarray, image.split())
    if alpha and alpha[0].min() < 255:
        return alpha[0]
    values = np.maximum(np.maximum(red, green), blue)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        is_void = values == 255
        if values.max() <= _MAX_LABELS:
            return (values > 0) * np.uint8(255)
        if values[~is_void].max(initial=0) > _MAX_LABELS_BESIDE_VOID:
            return values
    elif image.getcolors(_MAX_LABELS) or values.max() <= 128:  # palettes of labels use 128
        colors = np.dstack([red, green, blue])
        is_void = (colors == 255).all(axis=2) | (colors == _VOC_VOID_COLOR).all(axis=2)
    else:
        return values
    labelled_count = np.count_nonzero(values[~is_void])
    if labelled_count < _MIN_LABELLED_PER_VOID * np.count_nonzero(is_void):
        return values  # white is the object, and the rest is noise
    return np.where(is_void, np.uint8(VOID_VALUE), (values > 0) * np.uint8(255))


def read_image_mask_pair(pair: ImageMaskPair) -> tuple[Image.Image, Uint8Array]:
    """An image and its mask, which are of one size."""
    image, mask = read_image(pair.path), read_mask(pair.mask_path)
    if mask.shape != (image.height, image.width):
        raise UnreadableFileError(
            f"{pair.mask_path} is {mask.shape[1]}x{mask.shape[0]}, and its image is "
            f"{image.width}x{image.height}: save both at one size"
        )
    return image, mask


def is_mask_dataset(source: PathLike) -> bool:
    """Whether `source` holds images with masks, and not labelled people."""
    return bool(_find_split_directories(Path(source))[1])


def read_mask_dataset(source: PathLike) -> MaskDataset:
    """Recognise the layout of `source`, and pair its images with their masks."""
    if not Path(source).is_dir():
        raise ResightError(
            f"{source} is not a directory: give a directory that holds images and masks"
        )
    root, parts = _find_split_directories(Path(source))
    if not parts:
        raise ResightError(
            f"{source} has no masks: expected the directories images and masks in it"
        )
    pairings = [
        pair_images_with_masks(*directories) if directories else PairingResult()
        for directories in parts
    ]
    name = _get_benchmark_name(
        [
            *(directory for directories in parts if directories for directory in directories),
            root.resolve(),
        ]
    )
    if len(pairings) == 1:
        train, validation, test = _split_pairs(root, pairings[0].pairs, name)
    else:
        train, validation, test = (part.pairs for part in pairings)
        name = "DUTS" if name and name.startswith("DUTS") else name
    return MaskDataset(
        name or Path(source).resolve().name,
        RESEARCH_ONLY_LICENSE if name else OWNER_LICENSE,
        train,
        test or validation,
        validation if test else (),
        tuple(path for part in pairings for path in part.unpaired),
    )


def _find_split_directories(
    root: Path, depth: int = 0
) -> tuple[Path, list[tuple[Path, Path] | None]]:
    """Return the dataset's root, and the (images, masks) directories of it or of each split."""
    if pair := find_image_mask_directories(root):
        return root, [pair]
    splits = [
        find_image_mask_directories(part) if part else None for part in _find_split_paths(root, "")
    ]
    if any(splits):
        return root, splits
    directories = [name for name in list_directory_names(root) if (root / name).is_dir()]
    if len(directories) == 1 and depth < _MAX_SEARCH_DEPTH:  # the top directory of an archive
        return _find_split_directories(root / directories[0], depth + 1)
    return root, []


def _find_split_paths(root: Path, suffix_pattern: str) -> list[Path | None]:
    """Return the paths in `root` that are named for training, validation and testing."""
    names = sorted(list_directory_names(root))
    return [
        next(
            (root / n for n in names if re.fullmatch(f"({split})({suffix_pattern})", n.lower())),
            None,
        )
        for split in _SPLIT_NAMES
    ]


def _get_benchmark_name(directories: list[Path]) -> str | None:
    """Recognise a benchmark from the names of its image, mask and root directories."""
    names = " ".join(directory.name for directory in directories).upper().replace("_", "-")
    if directories[0].parts[-2:] == ("imgs", "pascal"):
        return "PASCAL-S"
    if directories[1].name == "ground_truth_mask":
        return "ECSSD"
    return next((name for name in _BENCHMARKS if re.search(rf"\b{name}\b", names)), None)


def _split_pairs(root: Path, pairs: Pairs, name: str | None) -> list[Pairs]:
    """(train, validation, test), by the lists that came with the set."""
    voc_directory = root / "ImageSets/Segmentation"
    lists = _find_split_paths(
        voc_directory if voc_directory.is_dir() else root, _LIST_SUFFIX_PATTERN
    )
    if any(lists[1:]):
        return [_read_pair_list(file, pairs) if file else () for file in lists]
    if name != "MSRA-B":
        return [pairs, (), pairs]
    log.warning("%s has no test_cvpr2013.txt: the split has the paper's sizes, not its lists", root)
    order = np.random.RandomState(0).permutation(len(pairs))  # a generator that NumPy has frozen
    ends = np.cumsum(_MSRA_B_SPLIT[:-1]) * len(pairs) // sum(_MSRA_B_SPLIT)
    return [tuple(pairs[row] for row in sorted(rows)) for rows in np.split(order, ends)]


def _read_pair_list(file: Path, pairs: Pairs) -> Pairs:
    if file.suffix.lower() == ".mat":
        with open_mat_file(file) as variables:
            lines = np.atleast_1d(variables[file.stem]).tolist()
    else:
        lines = read_lines(file)
    by_name = {get_pairing_key(pair.path): pair for pair in pairs}
    names = [get_pairing_key(line.strip()) for line in lines if line.strip()]
    if missing := [name for name in names if name not in by_name]:
        raise ResightError(f"{file} lists {missing[0]}, whose image or mask is missing")
    return tuple(by_name[name] for name in names)
