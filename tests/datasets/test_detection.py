"""Reading person boxes from COCO annotations."""

import json

import pytest

from resight.datasets.detection import AnnotatedImage, PersonBox, read_detection_dataset
from resight.errors import ResightError

COCO = {
    "info": {"year": 2017},
    "categories": [{"id": 1, "name": "car"}, {"id": 7, "name": "Person"}],
    "images": [
        {"id": 5, "file_name": "images/a.jpg", "width": 640},
        {"id": 2, "file_name": "b.jpg"},
    ],
    "annotations": [
        {"image_id": 5, "category_id": 7, "bbox": [10, 20, 30, 40.5]},
        {"image_id": 5, "category_id": 7, "bbox": [0, 0, 5, 5], "iscrowd": 1},
        {"image_id": 2, "category_id": 1, "bbox": [1, 1, 9, 9]},
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_person_boxes_are_read_as_xyxy(tmp_path, encoding):
    path = tmp_path / "annotations.json"
    path.write_text(json.dumps(COCO), encoding)
    dataset = read_detection_dataset(tmp_path)
    assert dataset == read_detection_dataset(path)
    assert {image.path: image.boxes for image in dataset.train} == {
        str(tmp_path / "images/a.jpg"): (
            PersonBox((10, 20, 40, 60.5), is_ignored=False),
            PersonBox((0, 0, 5, 5), is_ignored=True),
        ),
        str(tmp_path / "b.jpg"): (),
    }
    assert dataset.validation == ()


def test_extension_fields_are_read(tmp_path):
    fields = {"split": "validation", "exhaustive": False, "weight": 2, "scale_range": [0.5, 1]}
    extensions = {
        "images": [{"id": 2, "file_name": "b.jpg"} | fields],
        "sources": [{"name": "Streets", "terms": "CC0"}],
    }
    (tmp_path / "annotations.json").write_text(json.dumps(COCO | extensions))
    dataset = read_detection_dataset(tmp_path)
    assert dataset.train == ()
    assert dataset.validation == (AnnotatedImage(str(tmp_path / "b.jpg"), (), False, 2, (0.5, 1)),)
    assert dataset.licenses == (("Streets", "CC0"),)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("{", "COCO annotations"),
        (json.dumps(COCO | {"categories": [{"id": 1, "name": "car"}]}), "car.*person"),
        (json.dumps(COCO | {"images": [{"id": 1, "file_name": "a", "weight": 0}]}), "weight"),
    ],
    ids=["truncated", "no_person_category", "zero_weight"],
)
def test_invalid_annotations_are_rejected(tmp_path, content, expected_message):
    (tmp_path / "annotations.json").write_text(content)
    with pytest.raises(ResightError, match=expected_message):
        read_detection_dataset(tmp_path)
