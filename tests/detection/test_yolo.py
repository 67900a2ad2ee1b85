"""Each YOLO layout, in a graph that reports one box if its input is scaled and ordered right."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from resight import ResightError, Scanning

SIDE, CELL_COUNT = 64, 8 * 8 + 4 * 4 + 2 * 2
IMAGE = Image.new("RGB", (256, 128), (255, 0, 0))
EXPECTED_BOX = (48, 16, 112, 112)  # in the graph's pixels: centre (20, 16), size (16, 24)


def save_detector(path, blank, found, channel, value, names=None, side=SIDE):
    """The output is `found` if the first pixel has `value` in `channel`, and otherwise `blank`."""
    constants = {"blank": blank[None], "found": found[None], "value": value}
    initializers = [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()]
    initializers.append(numpy_helper.from_array(np.array([[0, channel, 0, 0]]), "index"))
    nodes = [
        helper.make_node("GatherND", ["images", "index"], ["pixel"]),
        helper.make_node("Equal", ["pixel", "value"], ["is_found"]),
        helper.make_node("Where", ["is_found", "found", "blank"], ["output"]),
    ]
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, side, side])
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, *blank.shape])
    graph = helper.make_graph(nodes, "yolo", [images], [output], initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    if names:
        helper.set_model_props(model, {"names": str(names)})
    onnx.save(model, path)
    return path


def build_outputs(row_count, person_row, other_row):
    blank = np.zeros((row_count, len(person_row)))
    found = blank.copy()
    found[10], found[40] = person_row, other_row
    return blank, found


def save_yolov8(path, names=None, side=SIDE, cell_count=CELL_COUNT):
    blank, found = build_outputs(cell_count, [20, 16, 16, 24, 0.9, 0], [50, 16, 16, 24, 0, 0.9])
    return save_detector(path, blank.T, found.T, 0, 1, names, side)


def detect_boxes(path, **options):
    return [detection.box_xyxy for detection in Scanning(path, **options).detect(IMAGE)]


@pytest.mark.parametrize(
    ("layout", "row_count", "person_row", "other_row"),
    [
        # Row 10 is the cell (2, 1) of stride 8.
        ("yolox", CELL_COUNT, [0.5, 1, np.log(2), np.log(3), 1, 0.9, 0], [0, 0, 1, 1, 1, 0, 1]),
        ("decoded", CELL_COUNT, [20, 16, 16, 24, 1, 0.9, 0], [50, 16, 16, 24, 0.1, 1, 0]),
        ("yolov5", 3 * CELL_COUNT, [20, 16, 16, 24, 1, 0.9, 0], [50, 16, 16, 24, 0.1, 1, 0]),
        ("end_to_end", 300, [12, 4, 28, 28, 0.9, 0], [40, 4, 60, 28, 0.9, 2]),
    ],
)
def test_layout_is_inferred(tmp_path, layout, row_count, person_row, other_row):
    blank, found = build_outputs(row_count, person_row, other_row)
    if layout == "decoded":
        blank[:, 0] = np.linspace(0, SIDE, row_count)
    channel, value = (2, 255) if layout in ("yolox", "decoded") else (0, 1)
    path = save_detector(tmp_path / "model.onnx", blank, found, channel, value)
    assert detect_boxes(path) == [EXPECTED_BOX]


def test_person_class_comes_from_metadata(tmp_path):
    assert detect_boxes(save_yolov8(tmp_path / "coco.onnx")) == [EXPECTED_BOX]
    path = save_yolov8(tmp_path / "custom.onnx", {0: "car", 1: "Person"})
    assert detect_boxes(path) == [(168, 16, 232, 112)]
    with pytest.raises(ResightError, match="none of its 2 classes is 'person'"):
        detect_boxes(save_yolov8(tmp_path / "cars.onnx", {0: "car", 1: "bus"}))


def test_dynamic_input_takes_detector_size(tmp_path):
    path = save_yolov8(tmp_path / "model.onnx", side="side", cell_count=8400)
    assert detect_boxes(path, detector_size=SIDE) == [EXPECTED_BOX]


def test_unusable_file_is_named(tmp_path):
    (tmp_path / "text.onnx").write_text("text")
    save_detector(tmp_path / "classifier.onnx", np.zeros(1000), np.zeros(1000), 0, 1)
    for name, reason in (
        ("missing.onnx", "no such file"),
        ("text.onnx", "not a valid ONNX file"),
        ("classifier.onnx", "no YOLO layout"),
        ("yolo11n.pt", "export it to an ONNX file"),
    ):
        with pytest.raises(ResightError, match=f"{name}.*{reason}"):
            detect_boxes(tmp_path / name)
