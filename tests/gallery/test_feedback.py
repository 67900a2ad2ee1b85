"""Confirming, rejecting, naming and forgetting hits, and reading their source files."""

import io
import json
import os

import av
import numpy as np
import pytest
from helpers import save_synthetic_crop
from PIL import Image
from synthetic_videos import (
    draw_scene,
    generate_frame_times,
    write_video,
)

import resight
from resight import ResightError
from resight.datasets.synthetic import draw_fence_occluder, draw_synthetic_person
from resight.segmentation.predictor import fade_background

pytestmark = pytest.mark.usefixtures("simple_detector")


@pytest.fixture
def local_gallery(tmp_path, model):
    with resight.Gallery(tmp_path / "gallery", create=True, model=model) as empty_gallery:
        yield empty_gallery


def test_hits_are_confirmed_rejected_named_and_forgotten_by_id(gallery, synthetic_dataset):
    resight.index(synthetic_dataset, gallery)
    query = draw_synthetic_person(3, 7)
    first, second, *rest = resight.search(query, gallery)
    for confirmed, rejected in ((first, second), (first.id, second.id), (first.path, second.path)):
        refined = resight.search(query, gallery, confirmed=[confirmed], rejected=[rejected])
        assert (len(refined), refined[0].id) == (10, first.id)
        assert second.id not in [hit.id for hit in refined]

    assert gallery.name([first.id, second.id, 10**9], " Zoë ") == 2
    assert gallery.name([second.id], None) == 1
    assert (gallery.people(), gallery.entry(first.id).person) == ({"Zoë": 1}, "Zoë")
    assert resight.forget(gallery, ids=[second.id, rest[0].id, 10**9]) == 2
    assert (len(gallery), resight.info(gallery)["files"]) == (38, 38)


def test_rejected_hit_lowers_scores_of_similar_entries(cli, synthetic_dataset):
    def get_scores(*flags):
        cli_result = cli(
            "search",
            synthetic_dataset / "person_03/0.png",
            synthetic_dataset,
            "--json",
            "--top",
            40,
            *flags,
        )
        return {hit["path"]: hit["score"] for hit in json.loads(cli_result.stdout)}

    rejected_path, similar_path = (
        str(synthetic_dataset / f"person_05/{view}.png") for view in (0, 1)
    )
    before, after = get_scores(), get_scores("--rejected", rejected_path)
    assert set(before) - set(after) == {rejected_path}
    assert after[similar_path] < before[similar_path]


def test_crop_option_searches_visible_region(cli, local_gallery, synthetic_dataset, tmp_path):
    resight.index(synthetic_dataset / "person_03", local_gallery)
    draw_fence_occluder(draw_synthetic_person(3, 7)).save(query := tmp_path / "query.png")
    cropped = json.loads(cli("search", query, tmp_path / "gallery", "--crop", "--json").stdout)[0]
    expected = resight.search(fade_background(query, resight.load_segmenter()), local_gallery)[0]
    assert cropped["score"] == pytest.approx(expected.score, abs=0.002)
    assert cropped["score"] != resight.search(query, local_gallery)[0].score
    assert cli("search", query, synthetic_dataset, "--segmenter", "bundled").assert_error("--crop")


def test_deleted_entry_ids_are_not_reused(gallery, synthetic_dataset):
    resight.index(synthetic_dataset / "person_01", gallery)
    deleted_ids = [hit.id for hit in resight.search(draw_synthetic_person(1, 7), gallery)]
    resight.forget(gallery, ids=deleted_ids)
    resight.index(synthetic_dataset / "person_02", gallery)
    assert (resight.forget(gallery, ids=deleted_ids), gallery.name(deleted_ids, "Ann")) == (0, 0)
    with pytest.raises(ResightError, match="no entry"):
        gallery.picture(deleted_ids[0])


def test_upload_is_indexed_like_file(gallery, synthetic_dataset):
    file = synthetic_dataset / "person_01/0.png"
    resight.index(resight.Upload("0001_c3_a.png", file.read_bytes()), gallery)
    (hit,) = resight.search(file, gallery)
    assert (hit.score, hit.camera) == (pytest.approx(1, abs=0.01), "3")
    assert gallery.picture(hit.id).size == (96, 192)
    assert resight.forget(gallery, path=hit.path) == 1


@pytest.mark.slow
def test_appearance_lists_all_track_ids(local_gallery, tmp_path):
    def draw_frame(time_s):
        return draw_scene((1, 20 + 3 * time_s), (4, 380))

    fractions = []
    video = write_video(
        tmp_path / "long.mp4", draw_frame, range(70), rate=1
    )  # tracks are split at 30 s
    resight.index(
        video, local_gallery, on_progress=lambda done, total: fractions.append(done / total)
    )
    assert (fractions[-1], any(0.3 < fraction < 0.7 for fraction in fractions)) == (1, True)
    query = draw_synthetic_person(1, 0)
    top_hit = resight.search(query, local_gallery)[0]
    assert (len(top_hit.ids), len(local_gallery)) == (3, 6)
    assert not resight.search(query, local_gallery, rejected=[top_hit]).queries[0].found
    assert resight.forget(local_gallery, ids=top_hit.ids) == 3
    assert {hit.box_xyxy[0] for hit in resight.search(query, local_gallery)} <= set(range(376, 384))


def test_replaced_source_file_is_not_served(local_gallery, tmp_path):
    image = save_synthetic_crop(tmp_path / "a.png", 1)
    video = write_video(tmp_path / "a.mp4", lambda _: draw_scene((1, 20)), generate_frame_times(1))
    (tmp_path / "private").write_text("private")
    resight.index([image, video], local_gallery)
    os.utime(video)
    assert local_gallery.video(2) == str(video)

    video.unlink()
    video.symlink_to(tmp_path / "private")
    Image.new("RGB", (7, 7)).save(image)
    assert local_gallery.picture(1).size == (96, 192)
    for read_source in (local_gallery.video, local_gallery.clip):
        with pytest.raises(ResightError, match="has changed"):
            read_source(2)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mov", {"rotation": 90}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.ts", {"first_s": 100}),
        ("frames", None),
    ],
)
def test_clip_preserves_orientation_and_timestamps(local_gallery, tmp_path, name, options):
    def draw_frame(time_s):
        return draw_scene(*[(1, 20)] * int(16 <= time_s < 18), size=(160, 240))

    source, times = tmp_path / name, np.arange(40) / 2
    if options:
        write_video(source, draw_frame, times, rate=2, **options)
    else:
        source.mkdir()
        for frame_number, time_s in enumerate(times, 1):
            draw_frame(time_s).save(source / f"{frame_number}.png")
    resight.index(
        source, local_gallery, scanning=resight.Scanning(frame_rate=None if options else 2)
    )
    with av.open(io.BytesIO(local_gallery.clip(1))) as clip:
        frames = {frame.time: frame.to_ndarray(format="gray") for frame in clip.decode(video=0)}
    assert (list(frames)[:2], frames[15].shape) == ([0, 15], (240, 160))
    assert [time_s for time_s, gray in frames.items() if gray.mean() > 30] == [16, 16.5, 17, 17.5]
