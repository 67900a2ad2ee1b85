"""The small benchmarks that match one view against another, averaged over ten trials."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from resight.datasets.directories import read_labelled_directory
from resight.datasets.metadata_files import open_mat_file
from resight.datasets.samples import RESEARCH_ONLY_LICENSE, Dataset, Samples
from resight.datasets.splits import build_trials
from resight.io.files import list_directory_names

_PRID_SHARED_IDENTITY_COUNT = 200
_PRID_IDENTITY_COUNTS = (385, 749)


def read_viper(root: Path, names: set[str]) -> list[Dataset]:
    if not {"cam_a", "cam_b"} <= names or "cam_c" in names:
        return []
    if not _has_names(root / "cam_a", r"\d{3}_(0|45|90|135|180)\.bmp"):
        return []
    samples = _read_cameras(root, ("cam_a", "cam_b"), "{identity}_*")
    layout = "identity from the file name, camera from the directory"
    dataset = Dataset("VIPeR", RESEARCH_ONLY_LICENSE, samples, protocol="all", layout=layout)
    return _build_camera_protocols(dataset, "cam_a")


def build_cuhk01_protocols(dataset: Dataset) -> list[Dataset]:
    """Map the image numbers that were read as cameras: 1 and 2 are one camera, 3 and 4 another."""
    samples = tuple(
        replace(sample, camera="1" if sample.camera in ("1", "2") else "2")
        for sample in dataset.train
    )
    layout = "identity from the file name's first four digits, camera from its last"
    return _build_camera_protocols(
        replace(dataset, train=samples, protocol="all", layout=layout), "1"
    )


def read_prid(root: Path, names: set[str]) -> list[Dataset]:
    directories = {name: root / name for name in ("single_shot", "multi_shot") if name in names}
    if {"cam_a", "cam_b"} <= names:
        counts = tuple(len(list_directory_names(root / name)) for name in ("cam_a", "cam_b"))
        if counts == _PRID_IDENTITY_COUNTS or root.resolve().name in ("single_shot", "multi_shot"):
            is_video = _has_names(root / "cam_a", r"person_\d+")
            directories = {"multi_shot" if is_video else "single_shot": root}
    datasets: list[Dataset] = []
    for variant, directory in directories.items():
        is_video = variant == "multi_shot"
        pattern = "person_{identity}/*" if is_video else "person_{identity}"
        # Beyond the shared identities, equal numbers in the two cameras are different people.
        samples = tuple(
            sample
            if sample.identity <= f"{_PRID_SHARED_IDENTITY_COUNT:04}"
            else replace(sample, identity=f"{sample.camera}/{sample.identity}")
            for sample in _read_cameras(directory, ("cam_a", "cam_b"), pattern, is_video)
        )
        layout = "identity from person_NNNN, shared up to 0200, camera from the directory"
        protocol = variant.replace("_", "-")
        dataset = Dataset("PRID", RESEARCH_ONLY_LICENSE, samples, protocol=protocol, layout=layout)
        datasets += _build_camera_protocols(dataset, "cam_a", f"{protocol}-" * bool(datasets))
    return datasets


def read_ilids_vid(root: Path, names: set[str]) -> list[Dataset]:
    datasets: list[Dataset] = []
    for variant in ("sequences", "images"):
        if variant not in names or not _has_names(root / variant / "cam1", r"person\d{3}"):
            continue
        samples = _read_cameras(
            root / variant, ("cam1", "cam2"), "person{identity}/*", variant == "sequences"
        )
        layout, training_identities = "identity and camera from the directories", None
        file = root.resolve().parent / "train-test people splits/train_test_splits_ilidsvid.mat"
        if file.is_file():
            identities = sorted({sample.identity for sample in samples})
            with open_mat_file(file) as variables:  # each row: test, then training, counted from 1
                training_identities = [
                    {identities[int(number) - 1] for number in row[len(row) // 2 :]}
                    for row in variables["ls_set"]
                ]
            layout += f", trials from {file.name}"
        dataset = Dataset("iLIDS-VID", RESEARCH_ONLY_LICENSE, samples, (), (), variant, layout)
        prefix = f"{variant}-" * bool(datasets)
        datasets += _build_camera_protocols(dataset, "cam1", prefix, training_identities)
    return datasets


def read_grid(root: Path, names: set[str]) -> list[Dataset]:
    if "gallery" not in names or not _has_names(root / "probe", r"\d{4}_\d(_\d+){5}\.jpe?g"):
        return []
    query, gallery = (
        read_labelled_directory(root / name, "{identity}_{camera}_*")
        for name in ("probe", "gallery")
    )
    layout, training_identities = "identity and camera from the file name", None
    if (file := root / "features_and_partitions.mat").is_file():
        with open_mat_file(file) as variables:  # a struct per trial; its third field is the list
            training_identities = [
                {f"{int(number):04}" for number in trial.item()[2]}
                for trial in variables["trainIdxAll"]
            ]
        layout += f", trials from {file.name}"
    dataset = Dataset("GRID", RESEARCH_ONLY_LICENSE, (), query, gallery, "all", layout)
    return [dataset, *build_trials(dataset, query, gallery, "", training_identities)]


def _has_names(directory: Path, expression: str) -> bool:
    names = list_directory_names(directory)
    return 2 * sum(bool(re.fullmatch(expression, name)) for name in names) > len(names)


def _read_cameras(
    root: Path, cameras: Sequence[str], layout: str, is_video: bool = False
) -> Samples:
    return tuple(
        replace(sample, camera=camera, tracklet=f"{camera}/{sample.identity}" if is_video else None)
        for camera in cameras
        for sample in read_labelled_directory(root / camera, layout)
    )


def _build_camera_protocols(
    dataset: Dataset,
    query_camera: str,
    prefix: str = "",
    training_identities: Sequence[set[str]] | None = None,
) -> list[Dataset]:
    """Return the unsplit `dataset`, whose queries are those of `query_camera`, and its trials."""
    query = tuple(sample for sample in dataset.train if sample.camera == query_camera)
    gallery = tuple(sample for sample in dataset.train if sample.camera != query_camera)
    trials = build_trials(dataset, query, gallery, prefix, training_identities)
    return [replace(dataset, query_camera=query_camera), *trials]
