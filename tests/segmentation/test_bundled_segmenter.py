"""The commands, with the bundled segmenter."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import require_dataset, require_sample_files, save_synthetic_dataset
from PIL import Image

import resight
from resight.datasets.synthetic import draw_fence_occluder, draw_synthetic_person
from resight.ops.boxes import compute_box_iou


@pytest.fixture(scope="module")
def segmenter():
    return resight.load_segmenter(device="cpu")


def test_crop_removes_fence_occluder(tmp_path, cli):
    draw_fence_occluder(draw_synthetic_person(1, 0)).save(tmp_path / "occluded.jpg")
    (result,) = json.loads(cli("crop", tmp_path, "--out", tmp_path / "out", "--json").stdout)
    assert result["path"] == str(tmp_path / "occluded.jpg")
    assert result["box_xyxy"] == pytest.approx([0, 0, 96, 96], abs=12)
    assert Image.open(result["file"]).size == tuple(result["box_xyxy"][2:])


def test_box_iou_on_partial_reid(segmenter):
    directory = require_dataset("partial_reid") / "occluded_body_images"
    _, *rows = csv.reader(require_sample_files("partial_reid_boxes.csv").read_text().splitlines())
    crops = resight.crop([directory / row[0] for row in rows], model=segmenter)
    ground_truth = [[int(coordinate) for coordinate in row[1:]] for row in rows]
    assert compute_box_iou([crop.box_xyxy for crop in crops], ground_truth).diagonal().mean() >= 0.7


def test_segment_writes_masks_at_image_size(tmp_path, cli):
    source = save_synthetic_dataset(tmp_path / "in", 2, 1)
    Image.new("RGB", (1, 1)).save(source / "pixel.gif")
    soft_pixel_counts = []
    for flag in "--crf", "--no-crf":
        assert "3 masked" in cli("segment", source, "--out", tmp_path / "out", flag).stdout
        assert Image.open(tmp_path / "out/pixel.png").size == (1, 1)
        mask = np.asarray(Image.open(tmp_path / "out/person_01/0.png"))
        assert (mask.shape, mask[70, 48] > 200, mask[3, 3] < 50) == ((192, 96), True, True)
        soft_pixel_counts.append(np.count_nonzero((mask > 25) & (mask < 230)))
    assert soft_pixel_counts[0] < soft_pixel_counts[1]


def test_mask_is_independent_of_batch(segmenter):
    images = [draw_synthetic_person(identity, 0) for identity in range(6)]
    batched, (unbatched,) = (
        resight.segment(source, model=segmenter) for source in (images, images[2])
    )
    assert np.array_equal(batched[2].mask, unbatched.mask)


def test_wrong_model_kind_is_rejected(segmenter, model, synthetic_dataset, cli, tmp_path):
    assert cli(
        "crop", synthetic_dataset, "--out", tmp_path, "--model", model.directory
    ).assert_error("is an embedder", "give a segmenter")
    assert cli("evaluate", synthetic_dataset, "--model", segmenter.directory).assert_error(
        "is a segmenter"
    )
    assert resight.info(segmenter.directory)["task"] == "masks"


def test_crop_imports_neither_torch_nor_numba(synthetic_dataset, tmp_path):
    program = """
import sys
from resight.cli.main import run_cli

assert run_cli(["crop", sys.argv[1], "--out", sys.argv[2], "--device", "cpu"]) == 0
print({"torch", "numba"} & sys.modules.keys())
"""
    command = [sys.executable, "-c", program, synthetic_dataset / "person_00", tmp_path]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


@pytest.mark.slow
def test_int8_export_keeps_the_masks(segmenter, synthetic_dataset, tmp_path):
    resight.export(segmenter.directory, tmp_path / "int8", int8=True, calibrate=synthetic_dataset)
    assert resight.info(tmp_path / "int8")["precision"] == "int8"
    image = draw_fence_occluder(draw_synthetic_person(20, 0))
    expected, actual = (
        resight.segment(image, model=model)[0].mask > 127
        for model in (segmenter, tmp_path / "int8")
    )
    assert (expected & actual).sum() / (expected | actual).sum() > 0.95
