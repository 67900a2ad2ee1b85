"""Training and exporting DMF."""

import pytest
import torch
from helpers import TINY_DMF_SETTINGS, build_set_flags, save_mask_dataset
from safetensors.torch import load_file

import resight
from resight.datasets.masks import read_mask_dataset
from resight.model_card import SegmenterArchitecture
from resight.networks.dmf import Dmf, DoubleLine
from resight.training.data.segmentation import split_pairs
from resight.training.recipe import SegmentationRecipe


def test_training_improves_iou_and_export_stores_weights_once(cli, tmp_path):
    dataset_directory, run_directory = save_mask_dataset(tmp_path / "data", 20), tmp_path / "run"
    settings = TINY_DMF_SETTINGS | {"epochs": 25, "optimizer.head_lr": 1e-2, "optimizer.lr": 3e-3}
    trained = resight.train(dataset_directory, run_directory, recipe="dmf-vgg16", settings=settings)
    assert trained.after["iou"] > 0.8 > trained.before["iou"]
    assert resight.evaluate(dataset_directory, model=run_directory, crf=False).iou > 0.8
    kernels = [t for t in load_file(run_directory / "weights.safetensors").values() if t.ndim == 4]
    largest_kernel = max(kernels, key=torch.numel)
    assert largest_kernel.dtype == torch.float16
    graph = (run_directory / "model.onnx").read_bytes()
    assert largest_kernel.numpy().tobytes() not in graph
    assert largest_kernel.float().numpy().tobytes() not in graph

    finetune_command = (
        "train",
        dataset_directory,
        "--out",
        tmp_path / "tuned",
        "--recipe",
        "dmf-vgg16",
        "--from",
        run_directory,
    )
    assert cli(*finetune_command, *build_set_flags({"epochs": 1, "export": False})).exit_code == 0
    assert cli(
        "search", dataset_directory / "images/0.png", dataset_directory, "--model", run_directory
    ).assert_error("is a segmenter")


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"multiview.views": 2}, "unknown setting"),
        ({"network.height": 100}, "multiple of 32"),
        ({"network.backbone": "test_vit"}, "convolutional backbone"),
    ],
)
def test_invalid_settings_are_rejected(cli, tmp_path, settings, expected_message):
    command = ("train", save_mask_dataset(tmp_path / "data", 4), "--out", tmp_path / "run")
    assert cli(
        *command, "--recipe", "dmf-vgg16", *build_set_flags(TINY_DMF_SETTINGS | settings)
    ).assert_error(expected_message)
    assert not (tmp_path / "run").exists()


def test_mask_dataset_is_rejected_by_reid_recipe(cli, tmp_path):
    dataset_directory = save_mask_dataset(tmp_path / "data", 4)
    assert cli("train", dataset_directory, "--out", tmp_path / "run").assert_error(
        "--recipe to person"
    )


def test_split_has_requested_image_counts(tmp_path):
    dataset = read_mask_dataset(save_mask_dataset(tmp_path, 20))
    training, validation = split_pairs(dataset, SegmentationRecipe(pictures=10, validation=0.3))
    assert (len(training), len(validation), len({*training, *validation})) == (10, 3, 13)


def test_contrast_line_is_zero_on_uniform_input():
    features, contrast = DoubleLine(3, 4, True).eval()(torch.ones(1, 3, 9, 9)).chunk(2, dim=1)
    assert features.abs().sum() > 0
    assert contrast[..., 2:-2, 2:-2].abs().max() < 1e-6 < contrast.abs().max()


@pytest.mark.parametrize("ablation", [{}, {"double_line": False, "fusion": False}])
def test_every_vgg_level_receives_gradient(ablation):
    network = Dmf(SegmenterArchitecture(channels=4, **ablation))
    images = 255 * torch.rand(2, 3, 64, 32)
    assert [tuple(m.shape[1:]) for m in network.backbone(images)] == [
        (channels, 32 >> level, 16 >> level)
        for level, channels in enumerate((64, 128, 256, 512, 512))
    ]
    logits = network(images)
    logits.square().mean().backward()
    assert logits.shape == (2, 2, 64, 32)
    assert all(line.convolution[0].weight.grad.abs().sum() > 0 for line in network.lines)
