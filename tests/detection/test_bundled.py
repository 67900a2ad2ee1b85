"""Exporting a trained detector, and running it without PyTorch."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from detection_data import TINY_DETECTOR_SETTINGS, save_coco_dataset
from PIL import Image
from torchvision.ops import nms

import resight
from resight.detection import bundled
from resight.detection.bundled import BundledDetector
from resight.detection.detector import suppress_overlaps
from resight.detection.loading import load_detector
from resight.exporters import detector as detector_exporter
from resight.inference.runtimes.torch import TorchRuntime
from resight.model_card import read_any_card
from resight.ops.boxes import compute_box_iou


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    corners = np.random.default_rng(0).integers((44, 28), size=(32, 2)).tolist()
    boxes_per_image = [[(left, top, 18, 34, 0)] for left, top in corners]
    directory = tmp_path_factory.mktemp("scenes") / "data"
    return save_coco_dataset(directory, boxes_per_image, scale_range=(0.8, 1.2))


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    settings = TINY_DETECTOR_SETTINGS | {"epochs": 40, "validation": 0.25, "export": True}
    settings |= {"optimizer.lr": 3e-3, "optimizer.head_lr": 2e-2}
    directory = tmp_path_factory.mktemp("detector")
    return resight.train(scenes, directory, recipe="detector", settings=settings, device="cpu")


def draw_scene(size, box_xyxy):
    pixels = np.random.default_rng(1).integers(100, size=(size[1], size[0], 3), dtype=np.uint8)
    image = Image.fromarray(pixels)
    image.paste((240, 20, 20), box_xyxy)
    return image


def test_training_ends_in_an_int8_detector(trained):
    assert trained.after["ap50"] > 0.5 > trained.before["ap50"]
    description = resight.info(trained.folder)
    assert (description["task"], description["precision"]) == ("detection", "int8")
    assert description["trained_on"][0]["name"] == "data"


@pytest.mark.parametrize(
    ("size", "long_side", "box_xyxy"),
    [((64, 50), 64, (30, 8, 48, 42)), ((150, 192), 64, (12, 60, 66, 162))],
)
def test_boxes_are_in_image_coordinates(trained, size, long_side, box_xyxy):
    detections = load_detector(str(trained.folder)).detect(
        draw_scene(size, box_xyxy), long_side, 0.1
    )
    best = max(detections, key=lambda detection: detection.confidence)
    assert compute_box_iou(best.box_xyxy, box_xyxy) > 0.6


def test_result_does_not_depend_on_the_previous_image(trained):
    detector, image = BundledDetector(trained.folder), draw_scene((64, 40), (30, 2, 48, 36))
    expected = detector.detect(image, 64, 0.05)
    for _ in range(os.process_cpu_count()):
        detector.detect(Image.new("RGB", (64, 64), "red"), 64)
    assert detector.detect(image, 64, 0.05) == expected != []
    assert detector.detect(Image.new("RGB", (1, 1)), 64) == []


@pytest.mark.slow
def test_graph_takes_any_multiple_of_32_in_onnxruntime(trained, scenes, tmp_path):
    import onnxruntime

    exported = resight.export(trained.folder, tmp_path / "float", calibrate=scenes)
    card = read_any_card(exported.folder)
    assert (card.precision, card.fingerprint) == (
        "float16",
        read_any_card(trained.folder).fingerprint,
    )
    session = onnxruntime.InferenceSession(exported.folder / "model.onnx")
    weights = exported.folder / "weights.safetensors"
    reference = TorchRuntime(weights, card.architecture, "cpu", full_precision=True)
    for shape in ((1, 32, 64, 3), (3, 128, 96, 3)):
        images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        scores, boxes = session.run(["scores", "boxes"], {"images": images})
        expected_scores, expected_boxes = reference.run(images, ["scores", "boxes"])
        np.testing.assert_allclose(scores, expected_scores, atol=1e-4)
        np.testing.assert_allclose(boxes, expected_boxes, atol=0.05, rtol=1e-3)


@pytest.mark.slow
def test_parity_failure_leaves_no_output(cli, trained, scenes, tmp_path, monkeypatch):
    monkeypatch.setitem(detector_exporter.MIN_AGREEMENT, "int8", (0, 1.1))
    arguments = ("--out", tmp_path / "out", "--int8", "--calibrate", scenes)
    assert cli("export", trained.folder, *arguments).assert_error("box IoU")
    assert not list(tmp_path.iterdir())


def test_finetuning_starts_from_the_exported_detector(trained, scenes, tmp_path):
    settings = TINY_DETECTOR_SETTINGS | {"epochs": 1, "validation": 0.25}
    resumed = resight.train(
        scenes, tmp_path, recipe="detector", settings=settings, start=trained.folder
    )
    assert resumed.before["ap50"] == pytest.approx(trained.after["ap50"], abs=0.15)
    with pytest.raises(resight.ResightError, match="not exported"):
        BundledDetector(tmp_path)


def test_wrong_kind_of_model_is_named(trained, tiny_model):
    with pytest.raises(resight.ResightError, match=r"is a detector.*give an embedder"):
        resight.load_model(trained.folder)
    with pytest.raises(resight.ResightError, match=r"is a detector.*give a segmenter"):
        resight.load_segmenter(trained.folder)
    with pytest.raises(resight.ResightError, match=r"is an embedder.*give a detector"):
        BundledDetector(tiny_model)


def test_detection_does_not_import_torch(trained):
    script = """
import pathlib, sys
from PIL import Image
from resight.detection.bundled import BundledDetector
BundledDetector(pathlib.Path(sys.argv[1])).detect(Image.new("RGB", (64, 64)), 64)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, trained.folder], check=True)


@pytest.mark.parametrize("long_side", [64, 500, 640, 1280])
def test_input_sizes_are_few_and_contain_the_image(long_side):
    sizes = set()
    for short_side in range(1, long_side + 1):
        height, width = bundled._select_input_size(short_side, long_side, long_side)
        assert (height >= short_side, width >= long_side) == (True, True)
        assert height % 32 == width % 32 == 0
        sizes.add((height, width))
    assert len(sizes) <= 4


def test_suppression_matches_torchvision():
    rng = np.random.default_rng(0)
    corners, scores = rng.uniform(0, 50, (200, 2)), rng.random(200)
    boxes = np.c_[corners, corners + rng.uniform(5, 40, (200, 2))]
    expected = nms(torch.from_numpy(boxes), torch.from_numpy(scores), 0.5).tolist()
    assert suppress_overlaps(boxes, scores, 0.5) == expected
