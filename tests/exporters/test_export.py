import os
import shutil

import numpy as np
import pytest
import torch
from helpers import REPOSITORY_ROOT, TINY_REID_SETTINGS, save_synthetic_dataset

import resight
from resight.exporters import embedder, quantization
from resight.inference.runtimes.torch import TorchRuntime
from resight.io.files import find_images
from resight.io.images import read_crop
from resight.model_card import read_embedder_card
from resight.model_registry import BUNDLED_EMBEDDER_DIRECTORY


def compute_torch_embeddings(directory, pixels):
    runtime = TorchRuntime(
        directory / "weights.safetensors",
        read_embedder_card(directory).architecture,
        "cpu",
        full_precision=True,
    )
    return runtime.run(pixels, ["embedding"])[0]


def read_pixels(model, directory):
    return np.stack([read_crop(path, *model.input_size) for path in find_images(directory)])


@pytest.fixture(scope="module")
def resnet_model(synthetic_dataset, tmp_path_factory):
    network = {"network.backbone": "test_resnet", "network.pooling": "gem", "epochs": 25}
    settings = TINY_REID_SETTINGS | network | {"network.visibility": False, "optimizer.lr": 3e-3}
    return resight.train(
        synthetic_dataset, tmp_path_factory.mktemp("resnet"), settings=settings
    ).folder


def test_float_export_matches_pytorch_and_separates_identities(synthetic_dataset, tmp_path):
    exported = resight.export("bundled", tmp_path / "float")
    model = resight.load_model(exported.folder, "cpu")
    embeddings = resight.embed(synthetic_dataset, model=model).embeddings
    pixels = read_pixels(model, synthetic_dataset)
    expected = compute_torch_embeddings(BUNDLED_EMBEDDER_DIRECTORY, pixels)
    assert (embeddings * expected).sum(1).min() > 0.9999
    same_identity = np.kron(np.eye(10), np.ones((4, 4))).astype(bool)
    similarities = embeddings @ embeddings.T
    assert similarities[same_identity].mean() > similarities[~same_identity].mean() + 0.2
    assert model.card.fingerprint == read_embedder_card(BUNDLED_EMBEDDER_DIRECTORY).fingerprint


def test_bundled_graph_matches_int8_weights(model, synthetic_dataset):
    pixels = read_pixels(model, synthetic_dataset)
    expected = compute_torch_embeddings(BUNDLED_EMBEDDER_DIRECTORY, pixels)
    assert (model.embed(pixels) * expected).sum(1).min() > 0.99


def test_int8_export_stores_weights_once_and_runs_in_onnxruntime(
    resnet_model, synthetic_dataset, tmp_path
):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    exported = resight.export(
        resnet_model, tmp_path / "int8", int8=True, calibrate=synthetic_dataset
    )
    sizes = [
        (directory / "weights.safetensors").stat().st_size
        for directory in (exported.folder, resnet_model)
    ]
    assert sizes[0] < sizes[1] / 3
    onnx_path = exported.folder / "model.onnx"
    assert onnx_path.stat().st_size < sizes[0] / 2
    assert str(REPOSITORY_ROOT).encode() not in onnx_path.read_bytes()

    model = resight.load_model(exported.folder, "cpu")
    pixels = read_pixels(model, synthetic_dataset)[:5]
    session = onnxruntime.InferenceSession(onnx_path)
    assert [output.name for output in session.get_outputs()] == [
        "embedding",
        "feature_map",
        "visibility",
    ]
    embedding, _, visibility = session.run(None, {"images": pixels})
    assert (embedding * model.embed(pixels)).sum(1).min() > 0.99
    assert (embedding * compute_torch_embeddings(exported.folder, pixels)).sum(1).min() > 0.99
    assert visibility.tolist() == [1] * 5


def test_parity_failure_leaves_no_output(
    cli, resnet_model, synthetic_dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr(quantization, "MAX_WEIGHT_CODE", 1)
    cli_result = cli(
        "export",
        resnet_model,
        "--out",
        tmp_path / "out",
        "--int8",
        "--calibrate",
        synthetic_dataset,
    )
    assert cli_result.assert_error("differs from its source")
    assert not list(tmp_path.iterdir())


def test_training_falls_back_to_float32_on_int8_parity_failure(
    resnet_model, synthetic_dataset, tmp_path, monkeypatch
):
    monkeypatch.setitem(embedder.MIN_EXPORT_COSINE, "int8", (2, 2))
    run_directory = shutil.copytree(resnet_model, tmp_path / "run")
    resight.train(
        synthetic_dataset,
        run_directory,
        recipe=run_directory / "recipe.toml",
        settings={"export": True},
    )
    assert resight.load_model(run_directory).card.precision == "float32"


def test_training_exports_usable_int8_model(tiny_model, synthetic_dataset):
    assert read_embedder_card(tiny_model).precision == "int8"
    query = synthetic_dataset / "person_00/0.png"
    assert len(resight.search(query, synthetic_dataset, model=tiny_model)) == 10
    assert not list(tiny_model.glob(".*.partial"))


def test_export_rejects_invalid_arguments(cli, resnet_model, tmp_path):
    assert cli("export", resnet_model, "--out", tmp_path / "a", "--int8").assert_error(
        "--calibrate"
    )
    assert cli("export", resnet_model, "--out", resnet_model).assert_error("not empty")
    small_dataset = save_synthetic_dataset(tmp_path / "few", 2, 2)
    cli_result = cli(
        "export", resnet_model, "--out", tmp_path / "a", "--int8", "--calibrate", small_dataset
    )
    assert cli_result.assert_error("16 or more")
    assert cli(
        "embed", small_dataset, "--out", tmp_path / "v", "--model", resnet_model
    ).assert_error("resight export")


def test_error_feedback_rounding_beats_nearest_rounding():
    torch.manual_seed(0)
    inputs, weights = torch.randn(500, 32) @ torch.randn(32, 32), 10 * torch.randn(32, 64)
    codes = quantization._round_with_feedback(weights, inputs.T @ inputs)
    assert (codes == codes.round()).all()
    assert (inputs @ (codes - weights)).norm() < 0.85 * (
        inputs @ (weights.round() - weights)
    ).norm()
