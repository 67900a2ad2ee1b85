"""A source is its content: moves, copies, reprocessing and forgetting, on both stores."""

import io
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from helpers import save_synthetic_crop, save_synthetic_dataset
from PIL import Image
from synthetic_videos import (
    draw_scene,
    generate_frame_times,
    write_video,
)

import resight
from resight.ops.boxes import Detection

pytestmark = pytest.mark.usefixtures("simple_detector")


@pytest.fixture
def video(tmp_path):
    def draw_frame(time_s):
        return draw_scene((1, 20 + 20 * time_s), (4, 360))

    return write_video(tmp_path / "door.mp4", draw_frame, generate_frame_times(2))


@pytest.fixture
def scene(tmp_path):
    draw_scene((1, 20), (4, 300)).save(path := tmp_path / "scene.png")
    return path


def list_entries(gallery):
    return resight.embed(gallery).entries


def list_names(gallery):
    """Return the names from left to right."""
    entries = sorted(list_entries(gallery), key=lambda entry: entry.box_xyxy or ())
    return [entry.person for entry in entries]


def test_video_keeps_labels_when_indexed_again_and_reprocessed(gallery, video):
    scanning = resight.Scanning(fps=5)
    resight.index(video, gallery, scanning=scanning, camera="door", time="2026-05-01T12:00Z")
    before = list_entries(gallery)
    gallery.name([1], "Ann")
    unchanged = resight.index(video, gallery)
    assert (unchanged.added, unchanged.unchanged, unchanged.outdated) == (0, 1, (str(video),))
    assert resight.index(video, gallery, reprocess=True).added == 2
    assert list_names(gallery) == ["Ann", None]
    assert gallery.cameras() == {"door": 2}
    assert [entry.time for entry in list_entries(gallery)] == [entry.time for entry in before]


@pytest.mark.parametrize("detect", [True, False])
def test_switching_between_crop_and_scene_loses_no_name(gallery, scene, detect):
    resight.index(scene, gallery, detect=detect)
    gallery.name([1], "Ann")
    before = list_entries(gallery)
    assert resight.index(scene, gallery, detect=not detect).added == 0
    assert list_entries(gallery) == before
    resight.index(scene, gallery, detect=not detect, reprocess=True)
    assert gallery.people() == {"Ann": 1}


def test_reprocessed_scene_carries_names_by_box(gallery, scene):
    resight.index(scene, gallery, detect=True)
    gallery.name([2], "Bo")
    resight.index(scene, gallery, detect=True, reprocess=True)
    assert list_names(gallery) == [None, "Bo"]


def test_reembed_keeps_the_gallerys_own_model(location, tiny_model, scene):
    resight.index(scene, location, model=tiny_model)
    resight.index([], location, reembed=True)
    assert resight.info(location)["fingerprint"] == resight.info(tiny_model)["fingerprint"]


@pytest.mark.parametrize("is_indexed_again", [True, False])
def test_moved_directory_is_the_same_sources(gallery, tmp_path, is_indexed_again):
    resight.index(inbox := save_synthetic_dataset(tmp_path / "inbox", 2, 2), gallery)
    archive = inbox.rename(tmp_path / "archive")
    if is_indexed_again:
        assert resight.index(archive, gallery).total == 4
        assert all(Path(entry.path).is_file() for entry in list_entries(gallery))
        assert resight.forget(gallery, path=inbox) == 0
    assert (resight.forget(gallery, path=archive), len(gallery)) == (4, 0)


def test_file_upload_and_renamed_copy_are_one_entry(gallery, tmp_path):
    original = save_synthetic_crop(tmp_path / "0001_c1_a.png", 1)
    copy = shutil.copy(original, tmp_path / "0001_c2_a.png")
    resight.index([resight.Upload("a.png", original.read_bytes()), original], gallery)
    resight.index(copy, gallery)
    assert [(hit.path, hit.camera) for hit in resight.search(copy, gallery)] == [
        (str(original), "1")
    ]
    original.unlink()
    resight.index(copy, gallery)
    assert [(hit.path, hit.camera) for hit in resight.search(copy, gallery)] == [(str(copy), "2")]
    assert (resight.forget(gallery, path=copy), resight.info(gallery)["files"]) == (1, 0)


def test_swapped_files_keep_their_names(gallery, tmp_path):
    first, second = (save_synthetic_crop(tmp_path / f"crops/{n}.png", n) for n in (1, 2))
    resight.index(first, gallery, person="Ann")
    resight.index(second, gallery, camera="door")
    spare = first.rename(tmp_path / "spare")
    second.rename(first)
    spare.rename(second)
    assert resight.index(first.parent, gallery).added == 0
    assert [(e.path, e.person, e.camera) for e in list_entries(gallery)] == [
        (str(second), "Ann", None),
        (str(first), None, "door"),
    ]


def test_name_follows_a_resaved_file_and_stays_with_replaced_content(gallery, tmp_path):
    path = save_synthetic_crop(tmp_path / "a.jpg", 1)
    resight.index(path, gallery, person="Ann", camera="door")
    Image.open(path).copy().save(path, quality=95)
    resight.index(path, gallery)
    assert [(e.person, e.camera) for e in list_entries(gallery)] == [("Ann", "door")]
    resight.index(save_synthetic_crop(path, 8), gallery)
    assert [entry.person for entry in list_entries(gallery)] == ["Ann", None]
    assert resight.forget(gallery, path=path) == 2


def test_forgotten_people_stay_out_until_restored(gallery, scene, tmp_path):
    crop = save_synthetic_crop(tmp_path / "crop.png", 1)
    resight.index(scene, gallery, detect=True)
    resight.index(crop, gallery)
    resight.forget(gallery, ids=[1, 3])
    for options in ({}, {"reprocess": True}):
        indexed = resight.index([scene, crop], gallery, detect=True, **options)
        assert (indexed.total, indexed.excluded) == (1, (str(scene), str(crop)))
    indexed = resight.index([scene, crop], gallery, detect=True, restore=True)
    assert (indexed.total, indexed.restored) == (3, (str(scene), str(crop)))


def test_forgotten_file_returns_with_a_notice(cli, location, scene):
    cli("index", scene, "--gallery", location)
    cli("forget", "--gallery", location, "--path", scene)
    assert "1 forgotten files are back" in cli("index", scene, "--gallery", location).stdout
    assert "forgotten" not in cli("index", scene, "--gallery", location).stdout


@pytest.mark.parametrize("name", ["pair.png", "pair.mp4"])
def test_forgotten_person_is_blanked_in_neighbor_crops(gallery, tmp_path, monkeypatch, name):
    boxes = [Detection((20, 24, 116, 216)), Detection((92, 24, 188, 216))]
    monkeypatch.setattr(resight.Scanning, "detect", lambda *_: boxes)
    frame, path = draw_scene((4, 92), (1, 20)), tmp_path / name
    if path.suffix == ".png":
        frame.save(path)
    else:
        write_video(path, lambda _: frame, generate_frame_times(1))
    resight.index(path, gallery, detect=True)
    resight.forget(gallery, ids=[1])
    for image in (Image.open(io.BytesIO(gallery.entry(2).thumbnail)), gallery.picture(2)):
        pixels = np.asarray(image).astype(int)
        assert np.abs(pixels[:, :16] - 128).max() < 8
        assert pixels[:, 32:].std() > 20


def test_time_window_selects_overlapping_tracks(gallery, video):
    resight.index(video, gallery, time="2026-05-01T12:00:00Z")

    def count_hits(**window):
        return len(resight.search(draw_scene((1, 0), size=(96, 240)), gallery, **window))

    assert count_hits(after="2026-05-01T12:00:01Z") == 2
    assert count_hits(after="2026-05-01T12:00:00.5Z", before="2026-05-01T12:00:01Z") == 2
    assert count_hits(after="2026-05-01T12:00:03Z") == 0


def test_gallery_in_an_existing_directory_is_private(tmp_path, tiny_model):
    (directory := tmp_path / "gallery").mkdir(mode=0o755)
    resight.Gallery(directory, create=True, model=tiny_model).close()
    paths = directory, directory / "gallery.sqlite"
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]
