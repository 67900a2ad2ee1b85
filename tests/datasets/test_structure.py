"""Inferring the identity, camera and split of directory trees."""

import logging
import re
from itertools import product

import pytest
from helpers import require_dataset

from resight.datasets.layouts import read_dataset
from resight.errors import ResightError

NAMES = ("alice", "bob", "carol", "dave", "erin", "frank")


def create_tree(root, *templates):
    """Create each template for 6 identities (`i`, `name`), 2 cameras (`c`, `ab`, `site`), 2 `n`."""
    for template, i, c, n in product(templates, range(6), (1, 2), (1, 2)):
        fields = {"name": NAMES[i], "ab": " ab"[c], "site": ("north", "south")[c - 1]}
        path = root / template.format(i=i + 1, c=c, n=n, **fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return root


def count_labels(samples):
    return len({s.identity for s in samples}), len({s.camera for s in samples} - {None})


@pytest.mark.parametrize(
    ("template", "camera_count"),
    [
        ("cam_{ab}/{i:03}_{n}5.jpg", 2),
        ("cam_{ab}/person_{i:04}/{n}.png", 2),
        ("Camera {c}/{name}/{n}.png", 2),
        ("c{c}/{i}/{n}.png", 2),
        ("{site}_cam/{name}.png", 2),
        ("cam{c}/cam{c}_person{i:03}_{n}.png", 2),
        ("cam{c}/{i:04}_c{c}s1_{n}.png", 2),
        ("{name}/cam{c}/{n}.png", 2),
        ("{name}/cam{c}_{n}.png", 2),
        ("{i:03}/0{c}_{n}.png", 2),
        ("c{c}_id{i}_{n}.png", 2),
        ("{i:04}000{c}000{n}.png", 2),
        ("1_{i:03}_{c}_0{n}.png", 2),
        ("archive/images/{i:04}_c{c}_{n}.png", 2),
        ("2026-01-0{n}/{i:04}_c{c}_{n}.png", 2),
        ("crops/person/{i}/{c}{n}.jpg", 0),
        ("runs/track/exp/crops/person/{i}/{c}{n}.jpg", 0),
        ("{name}/{site}/{n}.png", 0),
        ("{name}/day {c}/{n}.png", 0),
        ("day {c}/{name}/{n}.png", 0),
        ("{name}/20260101_12000{n}.jpg", 0),
        ("{name}/IMG_00{c}{n}.JPG", 0),
        ("person_{i}/track_{c}/{n}.png", 0),
        ("front/{i:03}_{c}{n}.png", 0),
        ("{i:03}_{c}{n}.png", 0),
    ],
)
def test_identity_and_camera_are_inferred(tmp_path, template, camera_count):
    samples = read_dataset(create_tree(tmp_path, template)).train
    assert count_labels(samples) == (6, camera_count)
    assert len(samples) == sum(path.is_file() for path in tmp_path.rglob("*"))


def test_camera_pair_is_part_of_torchreid_cuhk03_identity(tmp_path):
    dataset = read_dataset(create_tree(tmp_path, "{n}_{i:03}_{c}_01.png"))
    assert (dataset.name, count_labels(dataset.train)) == ("CUHK03", (12, 2))


@pytest.mark.parametrize(
    ("template", "identity_counts"),
    [
        ("{site}/{name}/{n}.png", [2, 6]),
        ("{site}/{i}/{n}.png", [2, 6]),
        ("{site}/{i:03}_{n}.png", [2, 6]),
        ("{site}/{name}_{n}.png", [2, 6]),
        ("{site}/person_{i}/{n}.png", [6, 12]),
        ("video{c}/crops/person/{i}/{n}.png", [6, 12]),
        ("cam{c}/track_{i}/{n}.png", [6, 12]),
        ("{c}_{i:04}_{n}.png", [2, 6]),
        ("{name}/000{n}_c{c}.png", [6, 2]),
    ],
)
def test_ambiguous_tree_is_refused_with_working_layouts(tmp_path, template, identity_counts):
    with pytest.raises(ResightError, match=r"two ways.*`layout`") as error:
        read_dataset(create_tree(tmp_path, template))
    layouts = re.findall("'(.*?)'", str(error.value))
    datasets = [read_dataset(tmp_path, layout=layout) for layout in layouts]
    assert [count_labels(dataset.train)[0] for dataset in datasets] == identity_counts


@pytest.mark.parametrize(
    ("templates", "expected_error"),
    [
        (["alice/{i}.jpg"], "at least 2 identities"),
        (["0001_c{c}_{i}.jpg"], "at least 2 identities"),
        (["crops/person/frame{i}.jpg", "crops/car/frame{i}.jpg"], "at least 2 identities"),
        (["cam{c}/frame_{i:04}.jpg"], "cannot tell who"),
        (["JPEGImages/{i}.jpg", "outlines/{i}.png"], "cannot tell who"),
        (["pos/{i}.jpg", "neg/{i}.jpg"], "cannot tell who"),
        (["2026010{i}_12000{n}.jpg"], "cannot tell who"),
        (["{name}/{c}{n}.jpg", "stray.jpg"], "stray.jpg does not fit"),
        (["a/bounding_box_test/{i}_c1.jpg", "b/bounding_box_test/{i}_c1.jpg"], "give one"),
    ],
)
def test_unlabelled_tree_is_refused(tmp_path, templates, expected_error):
    with pytest.raises(ResightError, match=expected_error):
        read_dataset(create_tree(tmp_path, *templates))


def test_other_object_classes_are_left_out_and_counted(tmp_path, caplog):
    create_tree(tmp_path, "crops/person/{i}/{n}.jpg", "crops/car/1{i}/1.jpg")
    assert count_labels(read_dataset(tmp_path).train) == (6, 0)
    assert "left out 6 images of other classes" in caplog.text


def test_junk_is_dropped_and_distractors_match_nothing(tmp_path):
    create_tree(tmp_path, "query/{i}/1.jpg", "gallery/{i}/2.jpg", "query/-1/{i}.jpg")
    create_tree(tmp_path, "gallery/-1/{i}.jpg", "gallery/junk/{i}.jpg", "gallery/unknown/{i}.jpg")
    dataset = read_dataset(tmp_path)
    assert (len(dataset.query), len(dataset.gallery)) == (6, 12)
    assert count_labels(dataset.gallery) == (12, 0)


def test_splits_may_differ_in_depth(tmp_path):
    create_tree(tmp_path, "Train/0{i}/{n}.png", "val/all/1{i}/{n}.png", "test/2{i}/{c}{n}.png")
    sizes = {
        protocol: tuple(map(len, (dataset.train, dataset.query, dataset.gallery)))
        for protocol in (None, "val", "all")
        for dataset in [read_dataset(tmp_path, protocol)]
    }
    assert sizes == {None: (12, 24, 24), "val": (12, 12, 12), "all": (48, 0, 0)}


def test_person_named_like_split_is_an_identity(tmp_path):
    dataset = read_dataset(create_tree(tmp_path, "{name}/{n}.png", "Val/{n}.png"))
    assert count_labels(dataset.train) == (7, 0)


def test_layout_selects_files_and_reading_is_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    create_tree(tmp_path, "{site}/{name}-{n}.jpg", "other/{n}.jpg")
    assert count_labels(read_dataset(tmp_path, layout="{camera}/{identity}-*").train) == (6, 2)
    assert "left out 2 images" in caplog.text
    assert "identity from the file name, camera from directory level 1" in caplog.text
    assert "24 images of 6 identities" in caplog.text


@pytest.mark.parametrize(
    ("layout", "expected_error"),
    [
        ("{person}/*", "unknown field"),
        ("{camera}/*", "no {identity}"),
        ("a/{identity}", "no image"),
    ],
)
def test_invalid_layout_is_rejected(tmp_path, layout, expected_error):
    with pytest.raises(ResightError, match=expected_error):
        read_dataset(create_tree(tmp_path, "{name}/1.jpg"), layout=layout)


@pytest.mark.parametrize(
    ("name", "image_count", "label_counts"),
    [
        ("ward", 4_786, (70, 3)),
        ("cuhk01", 3_884, (971, 2)),
        ("pku_reid_part", 1_184, (74, 2)),
        ("cuhk03", 8_177, (843, 0)),
        ("cuhk03_full", 14_097, (1_467, 0)),
    ],
)
def test_real_datasets_have_published_labels(name, image_count, label_counts):
    samples = set(read_dataset(require_dataset(name)).samples)
    assert (len(samples), count_labels(samples)) == (image_count, label_counts)
