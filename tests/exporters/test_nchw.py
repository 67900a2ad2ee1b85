import json

import cv2
import numpy as np
import onnxruntime
import pytest

import resight
from resight.datasets.synthetic import draw_synthetic_person

CROPS = [np.asarray(draw_synthetic_person(identity, 0)) for identity in range(3)]
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def assert_export_matches(source, directory, convention, runs_in_opencv=True, **options):
    """Preprocess as the library of `convention` does, and compare with `source` in resight."""
    resight.export(source, directory, layout="nchw", convention=convention, **options)
    (file,) = directory.iterdir()
    session = onnxruntime.InferenceSession(file.read_bytes())
    ((_, _, height, width),) = (port.shape for port in session.get_inputs())
    if convention == "ultralytics":
        size, order, (mean, std) = (height, height), "bgr", ([0, 0, 0], [1, 1, 1])
    else:
        size, order, (mean, std) = (width, height), "rgb", IMAGENET
    pixels = np.stack([cv2.resize(crop, size) for crop in CROPS])
    pixels = pixels[..., ::-1] if order == "bgr" else pixels
    batch = ((pixels / 255 - mean) / std).transpose(0, 3, 1, 2).astype(np.float32, order="C")

    metadata = session.get_modelmeta().custom_metadata_map
    assert [json.loads(metadata[key]) for key in ("mean", "std")] == [mean, std]
    assert (json.loads(metadata["imgsz"]), metadata["color_order"]) == ([height, width], order)
    (embeddings,) = session.run(None, {"images": batch})
    model = resight.load_model(source)
    expected = model.embed([cv2.resize(crop, model.input_size[::-1]) for crop in CROPS])
    cosines = embeddings @ expected.T
    assert cosines.diagonal().min() > 0.98
    assert cosines.argmax(1).tolist() == [0, 1, 2]
    if runs_in_opencv:
        network = cv2.dnn.readNetFromONNX(str(file))
        network.setInput(batch)
        np.testing.assert_allclose(network.forward(), embeddings, atol=1e-4)


@pytest.mark.parametrize("convention", [None, pytest.param("ultralytics", marks=pytest.mark.slow)])
def test_file_runs_in_onnx_runtime_and_opencv(tiny_model, tmp_path, convention):
    assert_export_matches(tiny_model, tmp_path / "out", convention)


@pytest.mark.slow
def test_bundled_model_exports(tmp_path):
    assert_export_matches("bundled", tmp_path / "out", None)


@pytest.mark.slow
def test_int8_file_runs_in_onnx_runtime(tiny_model, synthetic_dataset, tmp_path):
    options = {"int8": True, "calibrate": synthetic_dataset}
    assert_export_matches(tiny_model, tmp_path / "out", None, runs_in_opencv=False, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bundled", "--layout", "chw"), "nhwc or nchw"),
        (("bundled", "--convention", "boxmot"), "only with --layout nchw"),
        (("bundled", "--layout", "nchw", "--extra-size", "84x42"), "one size"),
        (("bundled-segmenter", "--layout", "nchw"), "applies to embedders"),
    ],
)
def test_invalid_options_are_refused(cli, tmp_path, arguments, message):
    cli("export", *arguments, "--out", tmp_path / "out").assert_error(message)
