"""MARS, which is scored by tracklet."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from resight.datasets.directories import read_labelled_directory
from resight.datasets.metadata_files import open_mat_file, read_lines
from resight.datasets.samples import DISTRACTOR_IDENTITY, RESEARCH_ONLY_LICENSE, Dataset, Samples
from resight.io.files import list_directory_names

_TRACKLET_NAME_LENGTH = len("0001C1T0001")


def read_mars(root: Path, names: set[str]) -> list[Dataset]:
    if not {"bbox_train", "bbox_test"} & names:
        return []
    train, test = _read_frames(root / "bbox_train"), _read_frames(root / "bbox_test")
    layout = "identity, camera and tracklet from the file name, "
    if (root / "info/query_IDX.mat").is_file():
        tracklets = _read_query_tracklets(root / "info")
        query = tuple(sample for sample in test if sample.tracklet in tracklets)
        gallery = tuple(sample for sample in test if sample.tracklet not in tracklets)
        layout += "queries from info/query_IDX.mat"
    else:
        query, gallery = tuple(s for s in test if s.identity != DISTRACTOR_IDENTITY), test
        layout += "every test tracklet as a query without info/query_IDX.mat"
    return [Dataset("MARS", RESEARCH_ONLY_LICENSE, train, query, gallery, layout=layout)]


def _read_frames(directory: Path) -> Samples:
    if not list_directory_names(directory):
        return ()
    return tuple(
        replace(sample, tracklet=os.path.basename(sample.path)[:_TRACKLET_NAME_LENGTH])
        for sample in read_labelled_directory(directory, "**/{identity:4}C{camera}T*")
    )


def _read_query_tracklets(directory: Path) -> set[str]:
    """The files count rows and names from 1; a tracklet's row starts with its first name."""
    file_names = read_lines(directory / "test_name.txt")
    with open_mat_file(directory / "tracks_test_info.mat") as variables:
        first_names = [file_names[int(row[0]) - 1] for row in variables["track_test_info"]]
    with open_mat_file(directory / "query_IDX.mat") as variables:
        rows = np.atleast_1d(variables["query_IDX"])
        return {first_names[int(row) - 1][:_TRACKLET_NAME_LENGTH] for row in rows}
