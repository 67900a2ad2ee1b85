"""Market-1501, the sets that share its directories, CUHK03 and MSMT17."""

import os
from dataclasses import replace
from pathlib import Path

from resight.datasets.directories import read_labelled_directory, read_split_directories
from resight.datasets.metadata_files import open_mat_file, read_lines
from resight.datasets.samples import (
    OWNER_LICENSE,
    PUBLISHED_COUNTS,
    RESEARCH_ONLY_LICENSE,
    Dataset,
    Sample,
    Samples,
)
from resight.datasets.splits import build_protocols
from resight.errors import ResightError
from resight.io.files import list_directory_names

_DIRECTORIES = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
_CUHK03_VARIANTS = ("detected", "labeled")


def read_market(root: Path, names: set[str]) -> list[Dataset]:
    if not {"bounding_box_train", "bounding_box_test"} & names:
        return []
    dataset = _read_market_directories(root)
    for name, counts in PUBLISHED_COUNTS.items():
        if counts == (len(dataset.train), len(dataset.query), len(dataset.gallery)):
            return [replace(dataset, name=name, license=RESEARCH_ONLY_LICENSE)]
    license_text = (
        f"{RESEARCH_ONLY_LICENSE} if it comes from Market-1501 or DukeMTMC, else {OWNER_LICENSE}"
    )
    return [replace(dataset, name=root.resolve().name, license=license_text)]


def _read_market_directories(root: Path) -> Dataset:
    directories = {
        split: root / name
        for split, name in _DIRECTORIES.items()
        if list_directory_names(root / name)
    }
    if not directories:
        raise ResightError(f"no images in {root}: its split directories are empty")
    return read_split_directories(directories)


def read_occluded_duke(root: Path, names: set[str]) -> list[Dataset]:
    """Its query and gallery lists both refer to both of Duke's test directories."""
    if not {"train.list", "query.list", "gallery.list"} <= names:
        return []
    duke = _read_market_directories(root)
    by_name = {os.path.basename(sample.path): sample for sample in duke.samples}

    def read_list(split: str) -> Samples:
        file = root / f"{split}.list"
        try:
            return tuple(by_name[name] for name in read_lines(file))
        except KeyError as name:
            raise ResightError(f"{file} lists {name}, which is not in {root}") from None

    train, query, gallery = map(read_list, _DIRECTORIES)
    layout = "identity and camera from the file name, split from the .list files"
    return [Dataset("Occluded-Duke", RESEARCH_ONLY_LICENSE, train, query, gallery, layout=layout)]


def read_cuhk03(root: Path, names: set[str]) -> list[Dataset]:
    """Read the `detected` and `labeled` crops, from their parent or from one of them."""
    directories = {root.resolve().name: root} | {name: root / name for name in names}
    return [
        dataset
        for variant in _CUHK03_VARIANTS
        for name in (variant, f"images_{variant}")
        if name in directories
        for dataset in _read_cuhk03_variant(directories[name], variant)
    ]


def _read_cuhk03_variant(directory: Path, variant: str) -> list[Dataset]:
    names = list_directory_names(directory)
    if "bounding_box_test" in names:
        dataset = _read_market_directories(directory)
        return [replace(dataset, name="CUHK03-NP", license=RESEARCH_ONLY_LICENSE, protocol=variant)]
    if names == {"train", "val"} and (directory / "val/0000_00.jpg").is_file():
        # Both splits number their identities from 0, and the identities are disjoint.
        splits = {
            split: [
                replace(sample, identity=f"{split}/{sample.identity}")
                for sample in read_labelled_directory(directory / split, "{identity}_*")
            ]
            for split in names
        }
        layout = "identity from the split and the file name, no camera"
        return build_protocols(Dataset("CUHK03", RESEARCH_ONLY_LICENSE, layout=layout), splits)
    if not any(name.startswith(("1_001_", "1_002_")) for name in names):
        return []
    samples = read_labelled_directory(directory, "{identity}_{identity}_{camera}_*")
    layout = "identity from the file name's first two fields, camera from its third"
    file = directory.resolve().parent / f"cuhk03_new_protocol_config_{variant}.mat"
    if not file.is_file():
        layout += f", no split without {file.name}"
        return [Dataset("CUHK03", RESEARCH_ONLY_LICENSE, samples, protocol=variant, layout=layout)]
    by_name = {os.path.basename(sample.path): sample for sample in samples}
    with open_mat_file(file) as variables:
        train, query, gallery = (
            tuple(by_name[name] for name in variables["filelist"][variables[f"{split}_idx"] - 1])
            for split in _DIRECTORIES
        )
    layout += f", split from {file.name}"
    return [Dataset("CUHK03-NP", RESEARCH_ONLY_LICENSE, train, query, gallery, variant, layout)]


def read_msmt17(root: Path, names: set[str]) -> list[Dataset]:
    if "list_query.txt" not in names:
        return []
    is_version_2 = "mask_train_v2" in names
    train, test = ("mask_train_v2", "mask_test_v2") if is_version_2 else ("train", "test")

    def read_list(split: str, directory: str) -> Samples:
        file, samples = root / f"list_{split}.txt", []
        for line in read_lines(file):
            try:
                path, identity = line.split()
                camera = str(int(os.path.basename(path).split("_")[2]))
                # Both splits number their identities from 0, and the identities are disjoint.
                label = f"{directory}/{int(identity)}"
            except ValueError, IndexError:
                raise ResightError(
                    f"{file} is corrupt: expected a path and an identity, got {line[:80]!r}"
                ) from None
            samples.append(Sample(str(root / directory / path), label, camera))
        return tuple(samples)

    return [
        Dataset(
            "MSMT17",
            RESEARCH_ONLY_LICENSE,
            read_list("train", train) + read_list("val", train),
            read_list("query", test),
            read_list("gallery", test),
            layout="identity and split from the list files, camera from the file name",
        )
    ]
