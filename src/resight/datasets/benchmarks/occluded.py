"""The benchmarks that match occluded or partial crops against whole ones, without cameras."""

from dataclasses import replace
from pathlib import Path

from resight.datasets.directories import read_labelled_directory
from resight.datasets.samples import RESEARCH_ONLY_LICENSE, Dataset, Samples
from resight.datasets.splits import build_trials
from resight.io.files import list_directory_names

_OCCLUDED, _PARTIAL, _WHOLE = "occluded_body_images", "partial_body_images", "whole_body_images"
_LAYOUT = "identity from the directory or the file name, no camera, whole bodies as the gallery"


def read_p_duke(root: Path, names: set[str]) -> list[Dataset]:
    if not (root / "test" / _WHOLE).is_dir():
        return []
    train = _read_crops(root / "train" / _OCCLUDED) + _read_crops(root / "train" / _WHOLE)
    query, gallery = (_read_crops(root / "test" / name) for name in (_OCCLUDED, _WHOLE))
    return [Dataset("P-Duke", RESEARCH_ONLY_LICENSE, train, query, gallery, layout=_LAYOUT)]


def read_partial_reid(root: Path, names: set[str]) -> list[Dataset]:
    if not {_WHOLE, _PARTIAL} <= names:
        return []
    queries = {
        kind: _read_crops(root / name) if list_directory_names(root / name) else ()
        for kind, name in (("occluded", _OCCLUDED), ("partial", _PARTIAL))
    }
    for kind, samples in tuple(queries.items()):
        queries[f"{kind}-001-030"] = tuple(s for s in samples if s.identity <= "030")
        queries[f"{kind}-031-060"] = tuple(s for s in samples if s.identity > "030")
    whole = _read_crops(root / _WHOLE)
    return [
        Dataset("Partial-REID", RESEARCH_ONLY_LICENSE, (), query, whole, protocol, _LAYOUT)
        for protocol, query in queries.items()
    ]


def read_occluded_reid(root: Path, names: set[str]) -> list[Dataset]:
    if not {_WHOLE, _OCCLUDED} <= names:
        return []
    query, gallery = _read_crops(root / _OCCLUDED), _read_crops(root / _WHOLE)
    dataset = Dataset(
        "Occluded-REID", RESEARCH_ONLY_LICENSE, (), query, gallery, "occluded", _LAYOUT
    )
    return [dataset, *build_trials(dataset, query, gallery)]


def read_partial_ilids(root: Path, names: set[str]) -> list[Dataset]:
    file_names = list_directory_names(root / "Probe") if {"Probe", "Gallery"} <= names else ()
    if not file_names or any("_" in name or "." not in name for name in file_names):
        return []
    query, gallery = (
        read_labelled_directory(root / name, "{identity}") for name in ("Probe", "Gallery")
    )
    layout = "identity from the file name, no camera"
    return [Dataset("Partial-iLIDS", RESEARCH_ONLY_LICENSE, (), query, gallery, layout=layout)]


def _read_crops(directory: Path) -> Samples:
    """Drop the cameras: these protocols match across directories, whatever the names say."""
    is_nested = any((directory / name).is_dir() for name in list_directory_names(directory))
    samples = read_labelled_directory(directory, "{identity}/**" if is_nested else "{identity}_*")
    return tuple(replace(sample, camera=None) for sample in samples)
