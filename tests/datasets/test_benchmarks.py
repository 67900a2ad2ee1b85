"""Generated trees in the published layouts of the benchmarks."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from resight.datasets.layouts import read_dataset, read_protocols, select_trials
from resight.errors import ResightError


def create_files(root, *templates, numbers=range(1, 7)):
    for name in (template.format(number) for template in templates for number in numbers):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def get_split_sizes(dataset):
    return len(dataset.train), len(dataset.query), len(dataset.gallery)


def get_identities(samples):
    return {sample.identity for sample in samples}


def test_benchmark_is_found_beside_its_archive(tmp_path):
    create_files(tmp_path / "Market", "query/{:04}_c1.jpg", "bounding_box_test/{:04}_c2.jpg")
    create_files(tmp_path, "Market.zip", "docs/readme.txt")
    assert get_split_sizes(read_dataset(tmp_path)) == (0, 6, 6)


def test_viper_trials_match_camera_a_against_camera_b(tmp_path):
    create_files(tmp_path / "VIPeR", "cam_a/{:03}_45.bmp", "cam_b/{:03}_180.bmp")
    dataset = read_dataset(tmp_path)
    assert (dataset.name, len(get_identities(dataset.train))) == ("VIPeR", 6)
    trials = select_trials(read_protocols(tmp_path), "trials")
    assert [get_split_sizes(trial) for trial in trials] == [(6, 3, 3)] * 10
    assert {sample.camera for sample in trials[0].query} == {"cam_a"}
    assert not get_identities(trials[0].train) & get_identities(trials[0].gallery)


def test_cuhk01_has_two_images_per_camera(tmp_path):
    create_files(tmp_path / "campus", *(f"{{:04}}00{n}.png" for n in range(1, 5)))
    dataset = read_dataset(tmp_path)
    assert [sample.camera for sample in dataset.train[:4]] == ["1", "1", "2", "2"]
    assert get_split_sizes(read_dataset(tmp_path, "trial-3")) == (12, 6, 6)


def test_cuhk03_np_variants_are_protocols(tmp_path):
    for variant in ("detected", "labeled"):
        create_files(
            tmp_path / "cuhk03-np" / variant,
            "bounding_box_train/1{:03}_c1_1.png",
            "query/{:04}_c1_1.png",
            "bounding_box_test/{:04}_c2_6.png",
        )
    dataset = read_dataset(tmp_path)
    assert (dataset.name, dataset.protocol) == ("CUHK03-NP", "detected")
    assert get_split_sizes(dataset) == (6, 6, 6)
    assert Path(read_dataset(tmp_path, "labeled").query[0].path).parts[-3] == "labeled"


def test_torchreid_cuhk03_uses_new_protocol_file(tmp_path):
    names = [f"{pair}_001_{view}_01.png" for pair in (1, 2, 3) for view in (1, 2)]
    create_files(tmp_path / "images_detected", *names)
    assert len(get_identities(read_dataset(tmp_path).train)) == 3
    variables = {"train_idx": [1, 2], "query_idx": [3, 5], "gallery_idx": [4, 6]}
    file = tmp_path / "cuhk03_new_protocol_config_detected.mat"
    savemat(file, variables | {"filelist": np.array(names, object)}, oned_as="column")
    dataset = read_dataset(tmp_path)
    assert dataset.name == "CUHK03-NP"
    assert [(s.identity, s.camera) for s in dataset.gallery] == [("2/001", "2"), ("3/001", "2")]
    file.write_text("truncated")
    with pytest.raises(ResightError, match="is corrupt"):
        read_dataset(tmp_path)


def test_prid_shares_only_first_200_identities(tmp_path):
    for camera in ("cam_a", "cam_b"):
        create_files(
            tmp_path / "prid_2011",
            f"single_shot/{camera}/person_{{:04}}.png",
            *(f"multi_shot/{camera}/person_{{:04}}/000{frame}.png" for frame in (1, 2)),
            numbers=range(197, 203),
        )
    assert len(get_identities(read_dataset(tmp_path).train)) == 4 + 2 * 2
    assert get_split_sizes(read_dataset(tmp_path, "trial-0")) == (4, 2, 4)
    video = read_dataset(tmp_path, "multi-shot-trial-0")
    assert (len(video.query), len({sample.tracklet for sample in video.query})) == (4, 2)


def test_ilids_vid_uses_published_trials(tmp_path):
    for camera in ("cam1", "cam2"):
        create_files(
            tmp_path / "i-LIDS-VID",
            f"sequences/{camera}/person{{0:03}}/{camera}_person{{0:03}}_00317.png",
            f"images/{camera}/person{{0:03}}/{camera}_person{{0:03}}.png",
            numbers=(1, 2, 6, 9),
        )
    (directory := tmp_path / "train-test people splits").mkdir()
    savemat(directory / "train_test_splits_ilidsvid.mat", {"ls_set": [[4, 1, 2, 3], [1, 2, 3, 4]]})
    dataset = read_dataset(tmp_path, "trial-0")
    assert (dataset.name, get_identities(dataset.query)) == ("iLIDS-VID", {"001", "009"})
    assert dataset.query[0].tracklet
    assert not read_dataset(tmp_path, "images").train[0].tracklet


def test_grid_keeps_distractors_and_uses_published_trials(tmp_path):
    root = create_files(
        tmp_path / "underground_reid",
        "probe/{:04}_1_25004_107_32_106_221.jpeg",
        "gallery/{:04}_2_25023_116_134_128_330.jpeg",
        "gallery/0000_5_{}_116_134_128_330.jpeg",
    )
    assert get_split_sizes(read_dataset(tmp_path)) == (0, 6, 12)
    trials = [{"a": [0, 0], "b": [0, 0], "c": numbers} for numbers in ([1, 2, 5], [2, 3, 4])]
    savemat(root / "features_and_partitions.mat", {"trainIdxAll": np.array(trials, object)})
    dataset = read_dataset(tmp_path, "trial-1")
    assert (dataset.name, get_split_sizes(dataset)) == ("GRID", (6, 3, 9))
    assert get_identities(dataset.query) == {"0001", "0005", "0006"}


def test_mars_queries_are_listed_tracklets(tmp_path):
    tracklets = ["00-1C1T0001", "0000C2T0001", "0002C1T0001", "0002C3T0002", "0004C1T0001"]
    names = [f"{tracklet}F00{frame}.jpg" for tracklet in tracklets for frame in (1, 2)]
    create_files(tmp_path / "bbox_test", *(f"{name[:4]}/{name}" for name in names))
    create_files(tmp_path, "bbox_train/0001/0001C1T0001F00{}.jpg", "info/test_name.txt")
    (tmp_path / "info/test_name.txt").write_text("\r\n".join(names))
    rows = [[2 * row + 1, 2 * row + 2, 0, 0] for row in range(5)]
    savemat(tmp_path / "info/tracks_test_info.mat", {"track_test_info": rows})
    savemat(tmp_path / "info/query_IDX.mat", {"query_IDX": [4, 5]})
    dataset = read_dataset(tmp_path)
    assert get_split_sizes(dataset) == (6, 4, 4)
    assert {(s.identity, s.camera) for s in dataset.query} == {("0002", "3"), ("0004", "1")}
    assert get_identities(dataset.gallery) == {"0000", "0002"}
