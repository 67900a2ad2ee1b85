import json
import shutil

import numpy as np
import pytest
from foreign_models import save_pooling_model
from helpers import require_dataset, require_sample_files, save_synthetic_dataset

import resight
from resight import ResightError
from resight.datasets.synthetic import draw_synthetic_person

CROPS = [np.asarray(draw_synthetic_person(identity, 0).resize((16, 32))) for identity in range(3)]


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wrapped")
    file = save_pooling_model(directory / "a.onnx")
    return resight.wrap(file, directory / "model", color_order="rgb", normalization="symmetric")


@pytest.mark.parametrize(
    ("shape", "options", "mean", "std"),
    [
        (("n", 3, 32, 16), {"color_order": "bgr", "normalization": "none"}, 0, 1),
        (
            (4, 32, 16, 3),
            {"color_order": "bgr", "normalization": "imagenet"},
            255 * np.array([0.406, 0.456, 0.485]),
            255 * np.array([0.225, 0.224, 0.229]),
        ),
        (
            ("n", 3, "h", "w"),
            {"color_order": "rgb", "mean": [1, 50, 99], "std": [2, 3, 4], "size": (32, 16)},
            [1, 50, 99],
            [2, 3, 4],
        ),
    ],
)
def test_preprocessing_is_applied(tmp_path, shape, options, mean, std):
    file = save_pooling_model(tmp_path / "a.onnx", shape, ("map", "embedding"))
    model = resight.wrap(file, tmp_path / "model", output="embedding", **options)
    pixels = np.array(CROPS)[..., :: -1 if options["color_order"] == "bgr" else 1]
    features = ((pixels - np.array(mean)) / std).reshape(3, 4, -1, 3).mean(2)
    expected = features.transpose(0, 2, 1).reshape(3, 12)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(model.embed(CROPS), expected, atol=1e-5)


def test_fingerprint_follows_the_file_and_the_preprocessing(wrapped, tmp_path):
    file = save_pooling_model(tmp_path / "renamed.onnx")
    same, other = (
        resight.wrap(file, tmp_path / order, color_order=order, normalization="symmetric")
        for order in ("rgb", "bgr")
    )
    assert wrapped.card.fingerprint == same.card.fingerprint != other.card.fingerprint


def test_calibrate_index_and_search(cli, wrapped, tmp_path):
    people = save_synthetic_dataset(tmp_path / "people", 22, 2)
    resight.calibrate(people, out=tmp_path / "calibrated", model=wrapped)
    resight.index(people, tmp_path / "gallery", model=tmp_path / "calibrated")
    shutil.rmtree(tmp_path / "calibrated")  # the gallery has its own copy
    result = cli("search", people / "person_03/0.png", tmp_path / "gallery", "--json")
    hit = json.loads(result.stdout)[0]
    assert hit["path"] == str(people / "person_03/0.png")
    assert hit["match"] is not None


def test_evaluate_compares_models(cli, wrapped, synthetic_dataset, tmp_path):
    file = save_pooling_model(tmp_path / "a.onnx")
    options = ("--color-order", "rgb", "--normalization", "none")
    assert "12 dimensions" in cli("wrap", file, "--out", tmp_path / "raw", *options).stdout
    directories = wrapped.directory, tmp_path / "raw"
    command = ("evaluate", synthetic_dataset, "--model", directories[0], "--model")
    _, _, *rows, _, note = cli(*command, directories[1], "--adapt").stdout.splitlines()
    for row, directory in zip(rows, directories, strict=True):
        scores = resight.evaluate(synthetic_dataset, model=directory, adapt=True)
        cells = row.split(" | ")
        assert (cells[0], cells[4], note) == (
            f"| {directory}",
            f"{scores.map:.1%}",
            scores.protocol,
        )
    records = json.loads(cli(*command, directories[1], "--json").stdout)
    assert [record["model"] for record in records] == list(map(str, directories))
    cli(*command, tmp_path / "missing").assert_error("missing is not a model")


def test_features_that_need_the_network_refuse_it(cli, wrapped, synthetic_dataset, tmp_path):
    with pytest.raises(ResightError, match="no feature map"):
        resight.explain(*CROPS[:2], model=wrapped)
    with pytest.raises(ResightError, match="CPU only"):
        resight.load_model(wrapped.directory, "cuda")
    output = ("--out", tmp_path / "out")
    cli("export", wrapped.directory, *output).assert_error("wrapped model")
    cli("train", synthetic_dataset, "--from", wrapped.directory, *output).assert_error("wrapped")


@pytest.mark.parametrize(
    ("model_options", "flags", "message"),
    [
        ({}, (), "--normalization to one of imagenet"),
        ({}, ("--mean", "0.4,0.4,0.4", "--std", "0.2,0.2,0.2"), "multiply both by 255"),
        ({}, ("--normalization", "unit", "--size", "64x32"), "input is 32x16"),
        ({"shape": ("n", 3, "h", "w")}, ("--normalization", "unit"), "set --size"),
        ({"shape": ("n", 1, 32, 16)}, ("--normalization", "unit"), "3 colour channels"),
        ({"outputs": ("map", "embedding")}, ("--normalization", "unit"), "set --output"),
        ({"outputs": ("map",)}, ("--normalization", "unit"), "one embedding per image"),
        (None, ("--normalization", "unit"), "cannot read"),
    ],
)
def test_invalid_input_is_named(cli, tmp_path, model_options, flags, message):
    file = tmp_path / "a.onnx"
    if model_options is None:
        file.write_text("not a graph")
    else:
        save_pooling_model(file, **model_options)
    cli("wrap", file, "--out", tmp_path / "out", "--color-order", "rgb", *flags).assert_error(
        message
    )
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.slow
def test_intel_model_keeps_its_accuracy(tmp_path):
    file = require_sample_files("intel") / "person-reidentification-retail-0265.xml"
    model = resight.wrap(file, tmp_path / "intel", color_order="bgr", normalization="none")
    scores = resight.evaluate(require_dataset("partial_reid"), protocol="occluded", model=model)
    assert scores.map == pytest.approx(0.919, abs=0.005)
