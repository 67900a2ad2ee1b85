"""Labelling the images of a directory tree, by a given or an inferred layout."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from resight.datasets.patterns import LayoutPattern, describe_layout
from resight.datasets.samples import OWNER_LICENSE, RESEARCH_ONLY_LICENSE, Dataset, Sample, Samples
from resight.datasets.splits import SPLIT_NAMES, build_protocols
from resight.datasets.structure import infer_layout
from resight.errors import ResightError
from resight.io.files import find_images
from resight.ops.skipping import SkipLog, format_skip_reasons

log = logging.getLogger(__name__)

JUNK_IDENTITIES = frozenset({"-1", "00-1", "junk"})

_DISTRACTOR_PATTERN = re.compile("distractors?|unknown|unlabell?ed|unsorted", re.I)
_MARKET_CAMERA_PATTERN = re.compile(r"(?:-1|\d+)_[cC](\d+)")
_CAMERA_WORD_PATTERN = re.compile(
    r"(?:^|[-_ ])(?:c|cam[-_]?|camera[-_]?)(\d{1,3})(?=[-_ .s])", re.I
)
_PERSON_CLASSES = frozenset({"person", "pedestrian"})

type RelativePaths = Mapping[str, str]  # by path: its labelled part, in NFC with / separators


def read_directory_tree(root: Path, paths: Sequence[str], layout: str | None) -> list[Dataset]:
    """Return one dataset per protocol for `paths`, which are below `root` and need not exist."""
    return _label_paths(root, _get_relative_paths(root, paths), layout)


def read_split_directories(directories: Mapping[str, Path], layout: str | None = None) -> Dataset:
    """Read the directory of each split, inferring one layout from all of them."""
    splits: dict[str, Samples] = {}
    descriptions: dict[str, None] = {}
    relative_paths = {
        split: _get_relative_paths(directory, find_dataset_images(directory), f"{split}/")
        for split, directory in directories.items()
    }
    root = Path(os.path.commonpath([path.absolute() for path in directories.values()]))
    layouts = (
        dict.fromkeys(directories, ("{split}/" + layout, ""))
        if layout
        else _infer_split_layouts(root, {(s, 0): paths for s, paths in relative_paths.items()})
    )
    for split, paths in relative_paths.items():
        labelled = _apply_layout(paths, layouts[split][0], is_inferred=not layout)
        splits[split] = tuple(sample for samples in labelled.values() for sample in samples)
        descriptions[_describe(layouts[split][0].partition("/")[2], splits[split])] = None
    train, query, gallery = (splits.get(split, ()) for split in ("train", "query", "gallery"))
    return Dataset(root.name, OWNER_LICENSE, train, query, gallery, layout="; ".join(descriptions))


def read_labelled_directory(directory: Path, layout: str) -> Samples:
    """Read a directory of a benchmark, all of whose images must match `layout`."""
    paths = _get_relative_paths(directory, find_dataset_images(directory))
    return tuple(_apply_layout(paths, layout, is_inferred=True)["train"])


def normalize_identity(text: str) -> str:
    """Normalise to NFC: macOS and other systems store `Zoë` differently."""
    return unicodedata.normalize("NFC", text)


def parse_camera_id(path: str) -> str | None:
    """Return the camera of a name like `0002_c1s1_000451_03.jpg`."""
    match = _MARKET_CAMERA_PATTERN.match(os.path.basename(path))
    return str(int(match[1])) if match else None


def find_dataset_images(directory: Path) -> list[str]:
    """Return the images below `directory`, and log the entries that are not read."""
    if not directory.is_dir():
        raise ResightError(f"{directory} is not a directory: give a directory of labelled crops")
    skips = SkipLog()
    paths = find_images(directory, skips)
    for line in format_skip_reasons(skips.reasons):
        log.warning("skipped %s", line)
    return paths


def _get_relative_paths(root: Path, paths: Sequence[str], prefix: str = "") -> RelativePaths:
    start = len(os.path.join(root, ""))
    return {path: prefix + normalize_identity(path[start:]).replace(os.sep, "/") for path in paths}


def _label_paths(root: Path, paths: RelativePaths, layout: str | None) -> list[Dataset]:
    benchmark = ""
    if layout:
        splits = _apply_layout(paths, layout, is_inferred=False)
        descriptions = [_describe(layout, [s for split in splits.values() for s in split])]
    else:
        groups = _group_by_split(_select_person_class(paths))
        layouts = _infer_split_layouts(root, groups)
        splits, descriptions = {}, []
        for (split, _), group in groups.items():
            split_layout, benchmark = layouts[split]
            splits[split] = _apply_layout(group, split_layout, is_inferred=True)[split]
            descriptions.append(_describe(split_layout, splits[split]))
    dataset = Dataset(
        benchmark or root.resolve().name,
        RESEARCH_ONLY_LICENSE if benchmark else OWNER_LICENSE,
        layout="; ".join(dict.fromkeys(descriptions)),
    )
    return build_protocols(dataset, splits)


def _select_person_class(paths: RelativePaths) -> RelativePaths:
    """Keep only `person/` where a detector or a tracker wrote a directory per object class."""
    people = {
        path: relative
        for path, relative in paths.items()
        if not _PERSON_CLASSES.isdisjoint(relative.split("/")[:-1])
    }
    if not people:
        return paths
    _log_left_out([path for path in paths if path not in people], "of other classes than person")
    return people


def _group_by_split(paths: RelativePaths) -> dict[tuple[str, int | None], RelativePaths]:
    """Group `paths` by (split, the index of its directory level)."""
    groups: dict[tuple[str, int | None], dict[str, str]] = defaultdict(dict)
    unassigned = []
    for path, relative in paths.items():
        directories = relative.lower().split("/")[:-1]
        levels = [level for level, name in enumerate(directories) if name in SPLIT_NAMES]
        if levels:
            groups[SPLIT_NAMES[directories[levels[-1]]], levels[-1]][path] = relative
        else:
            unassigned.append(path)
    splits = {split for split, _ in groups}
    # One such name alone, or Val beside a test directory, may be a person's.
    if len(splits) < 2 or len(splits) < len(groups) or (unassigned and splits == {"val", "test"}):
        return {("train", None): paths}
    _log_left_out(unassigned, "outside the split directories")
    return dict(groups)


def _infer_split_layouts(
    root: Path, groups: Mapping[tuple[str, int | None], RelativePaths]
) -> dict[str, tuple[str, str]]:
    """Return (layout, benchmark) by split. Splits of equal depth are inferred together."""
    splits_by_shape = defaultdict(list)
    parts_by_shape: dict[tuple[int | None, int], list[list[str]]] = defaultdict(list)
    for (split, split_level), paths in groups.items():
        parts = [relative.split("/") for relative in paths.values()]
        shape = split_level, min(map(len, parts))
        splits_by_shape[shape].append(split)
        parts_by_shape[shape] += parts
    layouts: dict[str, tuple[str, str]] = {}
    for shape, parts in parts_by_shape.items():
        inferred = infer_layout(parts, shape[0], str(root))
        layouts |= dict.fromkeys(splits_by_shape[shape], (inferred.layout, inferred.benchmark))
    return layouts


def _apply_layout(paths: RelativePaths, layout: str, is_inferred: bool) -> dict[str, list[Sample]]:
    """Return the samples by split. A given layout selects; an inferred one must fit every path."""
    pattern = LayoutPattern(layout)
    splits: dict[str, list[Sample]] = defaultdict(list)
    unmatched, junk = [], []
    for path, relative in paths.items():
        labels = pattern.parse_path(relative)
        if not labels or not (split := SPLIT_NAMES.get(labels.split.lower() or "train")):
            unmatched.append(path)
        elif labels.identity in JUNK_IDENTITIES:
            junk.append(path)
        else:
            identity, camera, _ = labels
            if _DISTRACTOR_PATTERN.fullmatch(identity):  # several people under one label
                identity = relative
            camera = str(int(camera)) if camera.isdecimal() else camera
            splits[split].append(Sample(path, identity, camera or None))
    if unmatched and is_inferred:
        raise ResightError(
            f"{unmatched[0]} does not fit the layout '{layout}' of the other images: move it, or "
            "set `layout` to that pattern to leave it out"
        )
    if len(unmatched) == len(paths):
        raise ResightError(
            f"layout={layout!r} matches no image: expected a pattern for {paths[unmatched[0]]}"
        )
    _log_left_out(unmatched, f"that do not match '{layout}'")
    _log_left_out(junk, "labelled as junk", logging.INFO)
    if "{camera" not in layout:
        splits.update({split: _add_name_cameras(samples) for split, samples in splits.items()})
    return splits


def _add_name_cameras(samples: list[Sample]) -> list[Sample]:
    """Take the cameras from words such as `c1` or `cam2`, if every file name has one."""
    labelled = []
    for sample in samples:
        if not (match := _CAMERA_WORD_PATTERN.search(os.path.basename(sample.path))):
            return samples
        labelled.append(replace(sample, camera=str(int(match[1]))))
    return labelled


def _describe(layout: str, samples: Sequence[Sample]) -> str:
    description = describe_layout(layout)
    if "{camera" not in layout:
        has_cameras = any(sample.camera for sample in samples)
        description += ", camera from the file name" if has_cameras else ", no camera"
    return f"{description} ('{layout}')"


def _log_left_out(paths: Sequence[str], reason: str, level: int = logging.WARNING) -> None:
    if paths:
        log.log(level, "left out %d images %s, such as %s", len(paths), reason, paths[0])
