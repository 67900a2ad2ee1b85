"""Loading detection data. tests/detection/test_bundled.py trains and exports a detector."""

import pytest
from detection_data import TINY_DETECTOR_SETTINGS, save_coco_dataset

import resight
from resight.datasets.detection import read_detection_dataset
from resight.networks.detection_loss import IGNORED_TARGET, POSITIVE_TARGET, UNLABELLED_TARGET
from resight.training.data.detection import MAX_BOXES_PER_IMAGE, load_detection_training_data
from resight.training.recipe import DetectionRecipe, MosaicConfig


def load_training_data(*directories, validation=0):
    recipe = DetectionRecipe(validation=validation, mosaic=MosaicConfig(size=64))
    datasets = [read_detection_dataset(directory) for directory in directories]
    return load_detection_training_data(datasets, recipe, directories[0])


def test_targets_are_scaled_clipped_and_sorted_by_kind(tmp_path):
    boxes = [(0, 0, 20, 20, 1), (100, 10, 60, 40, 0)]
    dataset = save_coco_dataset(tmp_path / "data", [boxes] * 2, (128, 96), exhaustive=False)
    training_data = load_training_data(dataset)
    assert training_data.geometry[0, :2].tolist() == [64, 48]
    assert not training_data.pixels[:, 48:].any()
    assert training_data.targets[0, :4].tolist() == [
        [50, 5, 64, 25, POSITIVE_TARGET],
        [0, 0, 10, 10, IGNORED_TARGET],
        [0, 0, 64, 48, UNLABELLED_TARGET],
        [0, 0, 0, 0, 0],
    ]


def test_image_with_excess_boxes_is_marked_unlabelled(tmp_path):
    boxes = [(left, 0, 4, 20, 0) for left in range(MAX_BOXES_PER_IMAGE + 1)]
    targets = load_training_data(save_coco_dataset(tmp_path / "data", [boxes] * 2)).targets[0]
    assert (targets[:-1, 4] == POSITIVE_TARGET).all()
    assert targets[-1].tolist() == [0, 0, 64, 64, UNLABELLED_TARGET]


def test_sampling_weights_exclude_validation_and_unreadable_images(tmp_path):
    first = save_coco_dataset(tmp_path / "first", [[]] * 4)
    second = save_coco_dataset(tmp_path / "second", [[]] * 2, weight=3)
    (second / "0.png").write_bytes(b"corrupt")
    training_data = load_training_data(first, second, validation=0.2)
    assert len(training_data.pixels) == 5
    assert training_data.probabilities == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])


def test_single_training_image_is_rejected(tmp_path):
    with pytest.raises(resight.ResightError, match="1 readable training images"):
        load_training_data(save_coco_dataset(tmp_path / "data", [[]]))


def test_embedder_is_rejected_as_start(tiny_model, tmp_path):
    with pytest.raises(resight.ResightError, match="is an embedder"):
        resight.train(tmp_path, tmp_path / "run", recipe="detector", start=tiny_model)


@pytest.mark.parametrize("recipe", ["detector", "detector-cpu"])
def test_built_in_detector_recipes_train(tmp_path, recipe):
    scenes = save_coco_dataset(tmp_path / "data", [[(8, 8, 20, 40, 0)]] * 10)
    settings = TINY_DETECTOR_SETTINGS | {"epochs": 1}
    trained = resight.train(scenes, tmp_path / "run", recipe=recipe, settings=settings)
    assert 0 <= trained.after["ap50"] <= 1
