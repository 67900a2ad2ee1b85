"""Galleries and models stored by a release must load completely in every later release."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import resight

STORED_DIRECTORY = Path(__file__).with_name("stored")


def draw_stripes(index):
    """Return an image of the stored galleries. Its pixels must never change."""
    rows = (np.arange(64)[:, None, None] * (index + 1) * [3, 5, 7] + 40 * index) % 256
    return Image.fromarray(np.broadcast_to(rows, (64, 32, 3)).astype(np.uint8))


@pytest.fixture
def gallery(tmp_path):
    shutil.unpack_archive(STORED_DIRECTORY / "gallery-1-model-1.zip", tmp_path / "gallery")
    return tmp_path / "gallery"


def test_gallery_format_1(gallery, tmp_path):
    for index in range(3):
        top_hit = resight.search(draw_stripes(index), gallery)[0]
        assert (top_hit.path, top_hit.person, top_hit.camera) == (
            f"/crops/{index}.png",
            f"Zoë {index}",
            "door",
        )
        assert (top_hit.box_xyxy, top_hit.start_s, top_hit.end_s, top_hit.time) == (
            (1, 2, 33, 66),
            index,
            index + 1,
            1e9,
        )
        assert (top_hit.score, top_hit.thumbnail[:2]) == (pytest.approx(1, abs=0.01), b"\xff\xd8")
    draw_stripes(3).save(tmp_path / "new.png")
    assert resight.index(tmp_path / "new.png", gallery).total == 4
    assert resight.forget(gallery, person="Zoë 1") == 1


def test_model_format_1_loads_in_both_runtimes(gallery):
    from resight.inference.runtimes.torch import TorchRuntime

    model = resight.load_model(*(gallery / "models").iterdir(), "cpu")
    pixels = np.stack([draw_stripes(index) for index in range(3)])
    reference = TorchRuntime(
        model.directory / "weights.safetensors", model.card.architecture, "cpu", full_precision=True
    )
    assert (model.embed(pixels) * reference.run(pixels, ["embedding"])[0]).sum(1).min() > 0.95


def test_gallery_format_3_with_model_format_2(tmp_path):
    shutil.unpack_archive(STORED_DIRECTORY / "gallery-3-model-2.zip", tmp_path / "gallery")
    with resight.Gallery(tmp_path / "gallery") as gallery:
        hits = [resight.search(draw_stripes(index), gallery)[0] for index in (0, 1, 4)]
        assert [(hit.id, hit.person, hit.camera) for hit in hits] == [
            (1, "Zoë 0", "door"),
            (2, "Zoë 1", "door"),
            (5, None, "yard"),
        ]
        track = gallery.entry(4)
        assert (track.start_s, track.end_s, len(track.trajectory)) == (0, 2, 4)
        (summary,) = gallery.reviews.list_recent()
        assert [hit.ids for hit in gallery.reviews.get(summary.id).rejected] == [(2,)]
        assert gallery.groups.merge([4]) == 2  # it was merged with entry 5
        draw_stripes(2).save(tmp_path / "forgotten.png")
        assert resight.index(tmp_path / "forgotten.png", gallery).total == 4


def test_detector_format_1_finds_its_training_object(tmp_path):
    shutil.unpack_archive(STORED_DIRECTORY / "detector-1.zip", tmp_path)
    scene = Image.fromarray(np.random.default_rng(1).integers(100, size=(64, 64, 3), dtype="u1"))
    scene.paste((240, 20, 20), (20, 10, 38, 44))
    (detection,) = resight.Scanning(detector=str(tmp_path)).detect(scene)
    assert detection.box_xyxy == pytest.approx((20, 10, 38, 44), abs=3)


def test_segmenter_format_1_reproduces_stored_mask(tmp_path):
    shutil.unpack_archive(STORED_DIRECTORY / "segmenter-1.zip", tmp_path)
    (segment,) = resight.segment(draw_stripes(1), crf=False, model=tmp_path, device="cpu")
    np.testing.assert_allclose(segment.mask, Image.open(tmp_path / "stripes-1-mask.png"), atol=1)


@pytest.mark.parametrize(
    ("stored_json", "problem"),
    [("[20.0, 40, 15, 3, null]", None), ('[20.0, 40, 15, 3, "truncated"]', "truncated")],
)
def test_scan_summary_stored_as_json_array_is_read(gallery, stored_json, problem):
    """Release 0.4.0 stored [seconds, frames, moving_frames, tracks, problem]."""
    with closing(sqlite3.connect(gallery / "gallery.sqlite")) as connection, connection:
        connection.execute("UPDATE sources SET scanned = ?", [stored_json])
    assert set(resight.search(draw_stripes(0), gallery).scanned) == {
        resight.ScanSummary(
            f"/crops/{index}.png",
            seconds=20,
            frames=40,
            moving_frames=15,
            tracks=3,
            problem=problem,
        )
        for index in range(3)
    }
