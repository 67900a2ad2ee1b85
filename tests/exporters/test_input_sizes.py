"""One set of weights exported at several input sizes."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY_REID_SETTINGS
from msgspec.structs import replace
from safetensors.torch import load_file

import resight
from resight import model_registry
from resight.inference.runtimes.torch import TorchRuntime
from resight.io.files import find_images
from resight.io.images import read_crop
from resight.model_card import MODEL_FILENAMES, copy_model, read_embedder_card
from resight.networks.embedder import Embedder
from resight.networks.graph import EmbedderGraph
from resight.networks.weights import load_weights

SIZE = (96, 48)


@pytest.fixture(scope="module")
def resized_model(tiny_model, synthetic_dataset, tmp_path_factory):
    """The subdirectory of an int8 export's extra size."""
    directory = tmp_path_factory.mktemp("sizes") / "model"
    resight.export(
        tiny_model, directory, int8=True, calibrate=synthetic_dataset, extra_sizes=[SIZE]
    )
    return directory / "96x48"


@pytest.fixture(scope="module")
def crops(synthetic_dataset):
    return np.stack([read_crop(path, *SIZE) for path in find_images(synthetic_dataset)[:8]])


def test_sizes_share_weights_and_differ_in_fingerprint(resized_model, tiny_model):
    directory = resized_model.parent
    assert [path.name for path in directory.rglob("*.safetensors")] == ["weights.safetensors"]
    assert b"weights.safetensors" in (directory / "96x48.onnx").read_bytes()
    source, primary, resized = map(read_embedder_card, (tiny_model, directory, resized_model))
    assert source.fingerprint == primary.fingerprint != resized.fingerprint
    assert resight.load_model(resized_model).input_size == SIZE
    assert resight.info(resized_model)["architecture"]["height"] == SIZE[0]


def test_extra_size_matches_the_training_forward_pass(resized_model, tiny_model, crops):
    network = Embedder(read_embedder_card(tiny_model).architecture, dynamic_size=True)
    load_weights(network, load_file(tiny_model / "weights.safetensors"))
    with torch.no_grad():
        expected = EmbedderGraph(network)(torch.from_numpy(crops))[0].numpy()
    model = resight.load_model(resized_model, "cpu")
    assert (model.embed(crops) * expected).sum(1).min() > 0.99
    architecture = model.card.architecture
    runtime = TorchRuntime(
        tiny_model / "weights.safetensors", architecture, "cpu", full_precision=True
    )
    np.testing.assert_allclose(runtime.run(crops, ["embedding"])[0], expected, atol=1e-5)


def test_torch_runtime_finds_the_shared_weights(resized_model, crops):
    model = resight.load_model(resized_model, "cpu")
    unexported = resight.Model(resized_model, replace(model.card, precision=None), "cpu")
    assert isinstance(unexported.runtime, TorchRuntime)
    assert (unexported.embed(crops) * model.embed(crops)).sum(1).min() > 0.98


def test_copy_is_a_self_contained_model(resized_model, crops, tmp_path):
    copy_model(resized_model, tmp_path / "copy")
    assert {path.name for path in (tmp_path / "copy").iterdir()} == set(MODEL_FILENAMES)
    copied, original = (resight.load_model(d, "cpu") for d in (tmp_path / "copy", resized_model))
    assert (copied.embed(crops) == original.embed(crops)).all()


def test_gallery_outlives_its_extra_size_model(resized_model, synthetic_dataset, tmp_path):
    directory = shutil.copytree(resized_model.parent, tmp_path / "model")
    resight.index(synthetic_dataset, tmp_path / "gallery", model=directory / "96x48")
    query = synthetic_dataset / "person_00/0.png"
    with pytest.raises(resight.ResightError, match="model"):
        resight.search(query, tmp_path / "gallery", model=directory)
    shutil.rmtree(directory)
    assert resight.search(query, tmp_path / "gallery")[0].score == pytest.approx(1, abs=0.01)


def test_export_and_finetune_from_a_registered_size(
    resized_model, synthetic_dataset, crops, tmp_path, monkeypatch
):
    monkeypatch.setitem(model_registry.MODEL_DIRECTORIES, "bundled-fast", resized_model)
    original = resight.load_model("bundled-fast", "cpu")
    exported = resight.load_model(resight.export("bundled-fast", tmp_path / "float").folder, "cpu")
    assert exported.card.fingerprint == original.card.fingerprint
    assert (exported.embed(crops) * original.embed(crops)).sum(1).min() > 0.99
    settings = {"epochs": 1, "export": False, "keep_best": False}
    resight.train(synthetic_dataset, tmp_path / "run", start="bundled-fast", settings=settings)
    card = read_embedder_card(tmp_path / "run")
    assert card.architecture == original.card.architecture
    assert card.recipe["start"] == original.card.fingerprint


@pytest.mark.slow
def test_training_exports_its_extra_sizes(synthetic_dataset, tmp_path):
    settings = TINY_REID_SETTINGS | {"epochs": 1, "export": True, "extra_sizes": [[32, 16]]}
    resight.train(synthetic_dataset, tmp_path / "run", settings=settings, device="cpu")
    model = resight.load_model(tmp_path / "run/32x16", "cpu")
    assert model.embed(synthetic_dataset / "person_00/0.png").shape == (1, model.card.dimensions)


@pytest.mark.parametrize("subdirectory", ["", "96x48"])
def test_edited_input_size_is_rejected(resized_model, tmp_path, subdirectory):
    directory = shutil.copytree(resized_model.parent, tmp_path / "model") / subdirectory
    card = json.loads((directory / "model.json").read_text())
    card["architecture"]["height"] = 128
    (directory / "model.json").write_text(json.dumps(card))
    with pytest.raises(resight.ResightError, match="restore the card"):
        resight.load_model(directory)


@pytest.mark.parametrize(
    ("model", "size", "expected_message"),
    [
        ("bundled", "84", "HEIGHTxWIDTH"),
        ("bundled", "8x4", "16 to 1024"),
        ("bundled-segmenter", "84x42", "applies to embedders"),
    ],
)
def test_invalid_extra_size_is_rejected(cli, tmp_path, model, size, expected_message):
    result = cli("export", model, "--out", tmp_path / "out", "--extra-size", size)
    assert result.assert_error(expected_message)


def test_bundled_models_load_and_fit_the_size_limit():
    for name in ("bundled", *model_registry.MODEL_DIRECTORIES):
        assert resight.info(name)["precision"] in ("int8", "float16")
    paths = model_registry.BUNDLED_DIRECTORY.rglob("*")
    assert sum(path.stat().st_size for path in paths if path.is_file()) < 45e6
