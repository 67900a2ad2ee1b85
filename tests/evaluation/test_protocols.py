"""Scoring inferred datasets: cameras, copies, tracklets, mask sets and the output of `embed`."""

import json
import shutil

import numpy as np
import pytest
from helpers import save_mask_dataset, save_synthetic_crop, save_synthetic_dataset
from PIL import Image

import resight
from resight.datasets.embeddings import EmbeddedFiles
from resight.datasets.masks import VOID_VALUE, read_mask, read_mask_dataset
from resight.datasets.samples import Sample
from resight.evaluation.reid import select_embeddings


def save_two_cameras(root, template):
    for identity in range(4):
        for view, camera in enumerate("ab"):
            save_synthetic_crop(root / template.format(camera, identity), identity, view)
    return root


def test_viper_scores_camera_a_against_camera_b_and_states_it(cli, tmp_path):
    result = cli("evaluate", save_two_cameras(tmp_path, "cam_{}/{:03}_45.bmp"), "--json")
    scores = json.loads(result.stdout)
    assert (scores["queries"], scores["skipped_queries"]) == (4, 0)
    assert "other cameras" in scores["protocol"]
    assert "identity from the file name, camera from the directory" in result.stderr


def test_layout_flag_settles_ambiguous_tree(cli, tmp_path):
    root = save_two_cameras(tmp_path / "set", "door {}/{}/1.png")
    for command in (
        ["evaluate", root],
        ["calibrate", root, "--out", tmp_path / "model"],
        ["train", root, "--out", tmp_path / "model"],
        ["reproduce", "main", root, "--out", tmp_path / "tables"],
    ):
        assert cli(*command).assert_error("--layout", "'*/{identity}/**'")
        assert cli(*command, "--layout", "{identity}").assert_error("matches no image")
    result = cli("evaluate", root, "--layout", "{camera}/{identity}/*", "--json")
    assert json.loads(result.stdout)["queries"] == 8


def test_identity_in_one_camera_does_not_disable_cameras(model, tmp_path):
    save_two_cameras(tmp_path, "cam_{}/person_{}/1.png")
    for view in (0, 1):
        save_synthetic_crop(tmp_path / f"cam_a/person_9/{view}.png", 9, view)
    scores = resight.evaluate(tmp_path, model=model)
    assert (scores.queries, scores.skipped_queries) == (8, 2)


@pytest.mark.parametrize("name", ["{}/renamed.png", "{:04}_c2_renamed.png"])
def test_renamed_copy_is_not_a_match(model, tmp_path, name):
    original = "{}/1.png" if "/" in name else "{:04}_c1_1.png"
    for identity in range(3):
        save_synthetic_crop(tmp_path / "gallery" / original.format(identity), identity)
        save_synthetic_crop(tmp_path / "query" / name.format(identity), identity, identity // 2)
    scores = resight.evaluate(tmp_path, model=model)
    assert (scores.queries, scores.skipped_queries) == (1, 2)


def test_gallery_of_one_identity_is_rejected(cli, tmp_path):
    save_synthetic_crop(tmp_path / "q/alice/1.png", 0, 0)
    save_synthetic_crop(tmp_path / "g/alice/2.png", 0, 1)
    result = cli("evaluate", "--query", tmp_path / "q", "--gallery", tmp_path / "g")
    assert result.assert_error("at least 2 identities")


def test_tracklet_is_scored_by_its_mean_embedding():
    files = EmbeddedFiles(["/a", "/b", "/c"], np.eye(3, dtype=np.float32))
    samples = (
        Sample("/a", "1", "1", "t"),
        Sample("/b", "1", "1", "t"),
        Sample("/c", "1", "1", "u"),
    )
    assert select_embeddings(files, samples).embeddings.tolist() == [[0.5, 0.5, 0], [0, 0, 1]]


def test_output_of_embed_scores_like_its_images(model, tmp_path):
    root = save_synthetic_dataset(tmp_path / "people", 4, 2)
    save_synthetic_crop(root / "person_00/mislabelled.png", 1, 3)
    expected = resight.evaluate(root, model=model)
    resight.embed(root, out=tmp_path / "e.npz", model=model)
    with_images = resight.evaluate(embeddings=tmp_path / "e.npz")
    shutil.rmtree(root)
    assert with_images == resight.evaluate(embeddings=tmp_path / "e.npz") == expected
    assert expected.map < 1


def test_cvat_export_is_a_mask_dataset(tmp_path):
    root = save_mask_dataset(tmp_path / "export", 3)
    (root / "images").rename(root / "JPEGImages")
    shutil.copytree(root / "masks", root / "SegmentationObject")
    (root / "masks").rename(root / "SegmentationClass")
    (tmp_path / "export.zip").touch()
    assert "SegmentationClass" in read_mask_dataset(tmp_path).test[0].mask_path
    assert resight.evaluate(tmp_path, crf=False).images == 3


@pytest.mark.parametrize(
    ("label", "void"),
    [(1, 255), (15, 255), ((192, 128, 128), (224, 224, 192)), ((140, 120, 40), (255, 255, 255))],
)
def test_void_outline_is_not_the_object(tmp_path, label, void):
    pixels, expected = np.zeros((12, 12, 3), np.uint8), np.zeros((12, 12), np.uint8)
    pixels[1:11, 1:11], expected[1:11, 1:11] = void, VOID_VALUE
    pixels[2:10, 2:10], expected[2:10, 2:10] = label, 255
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png"), expected)


def test_white_object_with_noise_is_not_void(tmp_path):
    pixels = np.zeros((12, 12), np.uint8)
    pixels[2:10, 2:10], pixels[0, 0] = 255, 1
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png"), pixels)


def test_image_without_camera_does_not_disable_cameras(model, tmp_path):
    save_synthetic_dataset(tmp_path, ["a", "b", "c"], 2)
    cameras = {"a/0": 1, "a/1": 1, "b/0": 1, "b/1": 2, "c/0": 2, "c/1": ""}
    rows = [f"{name}.png,{name[0]},{camera}" for name, camera in cameras.items()]
    (tmp_path / "set.csv").write_text("\n".join(["path,identity,camera", *rows]))
    scores = resight.evaluate(tmp_path / "set.csv", model=model)
    assert (scores.queries, scores.skipped_queries) == (4, 2)
