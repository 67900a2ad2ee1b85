"""Telling crops from scenes, with the bundled detector on real pedestrians."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import resight
from resight.detection import scenes
from resight.detection.scenes import is_scene_image
from resight.retrieval.query import AmbiguousQueryError

CLIP_PATH = Path("/usr/share/doc/opencv-doc/examples/data/vtest.avi")
PEDESTRIAN_BOX = (638, 240, 686, 323)  # in the first frame; model-labelled
SURROUNDINGS_BOX = (520, 170, 768, 400)  # holds no other pedestrian


@pytest.fixture(scope="module")
def frame():
    if not CLIP_PATH.exists():
        pytest.skip("needs the pedestrian clip of Debian's opencv-doc")
    with av.open(CLIP_PATH) as container:
        return next(container.decode(video=0)).to_image()


@pytest.fixture
def directory(frame, tmp_path):
    (tmp_path / "images").mkdir()
    frame.save(tmp_path / "images/a_scene.png", compress_level=0)
    frame.crop(PEDESTRIAN_BOX).save(tmp_path / "images/b_crop.png")
    return tmp_path / "images"


@pytest.mark.parametrize("size", [(64, 128), (192, 384), (224, 224), (270, 120)])
def test_small_image_is_a_crop_without_the_detector(monkeypatch, size):
    monkeypatch.setattr(scenes, "load_detector", None)
    assert not is_scene_image(Image.new("RGB", size))


@pytest.mark.parametrize("size", [(420, 1000), (480, 830)])
def test_large_crop_is_not_a_scene(frame, size):
    assert not is_scene_image(frame.crop(PEDESTRIAN_BOX).resize(size))


def test_small_portrait_and_empty_images_are_scenes(frame):
    surroundings = frame.crop(SURROUNDINGS_BOX)
    assert is_scene_image(surroundings.resize((345, 317)))
    assert is_scene_image(ImageOps.pad(surroundings, (1080, 2340), color="white"))
    assert is_scene_image(Image.new("RGB", (640, 480)))


def test_kind_is_decided_per_image_unless_forced(directory, model):
    entries = resight.embed(directory, model=model).entries
    assert len(entries) >= 3
    assert [entry.box_xyxy is None for entry in entries] == [False] * (len(entries) - 1) + [True]
    entries = resight.embed(directory, detect=False, model=model).entries
    assert [entry.box_xyxy for entry in entries] == [None, None]


def test_query_scene_needs_no_flag(frame, directory, model):
    query = np.asarray(frame.crop(SURROUNDINGS_BOX).resize((372, 345)))
    best = resight.search(query, directory / "a_scene.png", model=model)[0]
    assert best.match
    assert best.box_xyxy == pytest.approx(PEDESTRIAN_BOX, abs=12)
    with pytest.raises(AmbiguousQueryError):
        resight.search(frame, directory, model=model)


def test_detect_leaves_a_query_crop_whole(frame, directory, model):
    query = frame.crop(PEDESTRIAN_BOX)
    forced, inferred = (
        resight.search(query, directory / "a_scene.png", detect=detect, model=model)[0].score
        for detect in (True, None)
    )
    assert forced == pytest.approx(inferred, abs=1e-3)


def test_indexed_images_stay_as_they_are(cli, directory, tmp_path):
    gallery = tmp_path / "gallery"
    cli("index", directory, "--gallery", gallery, "--no-detect")
    with resight.Gallery(gallery) as opened:
        opened.name([1, 2], "Ann")
        indexed = resight.index(directory, opened)
        assert (indexed.added, indexed.unchanged, indexed.outdated) == (0, 2, ())
        assert opened.people() == {"Ann": 2}
        assert resight.index(directory, opened, reprocess=True).added >= 3
        assert resight.index(directory, opened).outdated == ()
        assert len(resight.index(directory, opened, detect=False).outdated) == 1
