import json
import wave

import numpy as np
import pytest
from helpers import save_synthetic_crop
from PIL import Image
from synthetic_videos import (
    PERSON_TOP,
    detect_on_black_background,
    draw_scene,
    generate_frame_times,
    write_video,
)

import resight
from resight import Scanning
from resight.datasets.synthetic import draw_synthetic_person
from resight.detection.motion_gate import MotionGate
from resight.io.mot import read_mot_detections
from resight.io.video import create_frame_source, sample_frames
from resight.ops.boxes import Detection

ANN, BOB, ABSENT = 1, 4, 3


@pytest.fixture(autouse=True)
def detector_calls(monkeypatch):
    """Patch in the threshold detector, and record the size of each image passed to it."""
    image_sizes = []
    monkeypatch.setattr(
        Scanning,
        "detect",
        lambda *args: image_sizes.append(args[1].size) or detect_on_black_background(*args),
    )
    return image_sizes


def draw_short_video_frame(time_s, **options):
    """BOB is present until 1 s, and ANN walks from 2 to 4 s."""
    placements = [(BOB, 360)] * int(time_s < 1) + [(ANN, 60 * time_s)] * int(2 <= time_s < 4)
    return draw_scene(*placements, **options)


def draw_long_video_frame(time_s):
    """ANN walks, leaves for 10 s and returns; BOB is stationary throughout."""
    is_present = 1 <= time_s < 4 or 14 <= time_s < 17
    return draw_scene((BOB, 380), *[(ANN, 60 * (time_s % 13))] * int(is_present))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("videos") / "hall.mp4",
        draw_long_video_frame,
        generate_frame_times(20),
    )


def find_match_intervals(source, model, identity=ANN, **options):
    hits = resight.search(draw_synthetic_person(identity, 7), source, model=model, **options)
    return sorted((hit.start_s, hit.end_s) for hit in hits if hit.match)


def approximate_intervals(*intervals):
    return [pytest.approx(interval, abs=0.3) for interval in intervals]


def test_returning_identity_has_two_appearances(model, video):
    assert find_match_intervals(video, model) == approximate_intervals((1, 4), (14, 17))
    assert find_match_intervals(video, model, BOB) == approximate_intervals((0, 20))
    assert find_match_intervals(video, model, ABSENT) == []


def test_static_frames_skip_detection(model, video, detector_calls):
    (scan_summary,) = resight.embed(video, model=model).scanned
    assert (scan_summary.seconds, scan_summary.frames, scan_summary.tracks) == (20, 40, 3)
    assert scan_summary.moving_frames == len(detector_calls) == 1 + 2 * 7


def test_motion_gate_accumulates_slow_change():
    gate = MotionGate(800)
    motion_flags = [
        gate.detect_motion(Image.new("RGB", (64, 64), (level,) * 3)) for level in range(0, 50, 5)
    ]
    assert np.flatnonzero(motion_flags).tolist() == [0, 5]


def test_motion_gate_detects_small_mover_and_ignores_jitter():
    def draw_frame(left, size):
        image = Image.new("RGB", (1920, 1080), "grey")
        image.paste("navy", (left, 300, left + size[0], 300 + size[1]))
        return image

    gate = MotionGate(800)
    assert all(gate.detect_motion(draw_frame(left, (32, 96))) for left in range(100, 400, 30))
    assert [gate.detect_motion(draw_frame(left, (200, 600))) for left in (900, 905, 897)] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mov", {"rotation": -90}),
        ("a.MP4", {"rotation": 90}),
        ("a.mp4", {"rotation": 180}),
        ("late.mkv", {"first_s": 100}),
        ("late.mp4", {"first_s": 100}),
        ("late.ts", {"first_s": 100}),
        ("a.avi", {"codec": "mpeg4"}),
        ("b-frames.avi", {}),
        ("100%d: Zoë.webm", {"codec": "libvpx"}),
    ],
)
def test_containers_preserve_timestamps_and_orientation(model, tmp_path, name, options):
    path = write_video(tmp_path / name, draw_short_video_frame, generate_frame_times(5), **options)
    result = resight.search(
        draw_synthetic_person(ANN, 7), path, model=model, scanning=Scanning(fps=10)
    )
    assert (result[0].start_s, result[0].end_s) == pytest.approx((1.95, 3.95), abs=0.02)
    assert result[0].box_xyxy[1::2] == pytest.approx((PERSON_TOP, PERSON_TOP + 192), abs=4)
    assert result[0].match
    assert (result.scanned[0].seconds, result.scanned[0].problem) == (pytest.approx(5), None)


def test_variable_frame_rate_and_odd_dimensions(model, tmp_path):
    times = [0, 0.1, 0.2, 0.3, 1, 2, 2.1, 2.2, 4, 4.9]
    path = write_video(
        tmp_path / "a.mkv", lambda t: draw_short_video_frame(t, size=(481, 243)), times
    )
    assert find_match_intervals(path, model) == approximate_intervals((2, 4))


def test_sparse_sampling_skips_disposable_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", draw_short_video_frame, np.arange(90) / 30, rate=30)
    video = create_frame_source(str(path), sampled_fps=2)
    times_s = [sampled.frame.time_s for sampled in sample_frames(video, 2)]
    assert times_s == pytest.approx(np.arange(6) / 2, abs=0.11)
    assert (video.duration_s, video.decode_error) == (pytest.approx(3), None)
    assert video.last_frame_number < 90


def test_non_utf8_metadata_is_ignored(model, tmp_path):
    path = write_video(
        tmp_path / "a.avi", draw_short_video_frame, generate_frame_times(5), codec="mpeg4"
    )
    before, tag, after = path.read_bytes().partition(b"Lavf")  # the muxer's name, in the header
    assert tag
    path.write_bytes(before + "Café".encode("latin-1") + after)
    assert find_match_intervals(path, model) == approximate_intervals((2, 4))


def test_directory_of_numbered_frames(model, tmp_path):
    (directory := tmp_path / "img1").mkdir()
    for frame_number, time_s in enumerate(generate_frame_times(5), 1):
        draw_short_video_frame(time_s).save(directory / f"cam2_{frame_number}.bmp")
    assert find_match_intervals(
        directory, model, scanning=Scanning(frame_rate=5)
    ) == approximate_intervals((4, 8))
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
    assert (
        find_match_intervals(tmp_path, model)
        == find_match_intervals(directory, model)
        == approximate_intervals((2, 4))
    )


def test_tracks_survive_position_swap_between_samples(model, tmp_path):
    def draw_swapped_frame(time_s):
        first, second = (ANN, BOB) if int(time_s) % 2 else (BOB, ANN)
        return draw_scene((first, 60), (second, 300))

    path = write_video(tmp_path / "a.mp4", draw_swapped_frame, generate_frame_times(6))
    result = resight.embed(path, model=model, scanning=Scanning(fps=1))
    assert [(entry.start_s, entry.end_s) for entry in result.entries] == [(0, 6)] * 2
    similarity = (
        result.embeddings
        @ model.embed([draw_synthetic_person(ANN, 0), draw_synthetic_person(BOB, 0)]).T
    )
    assert similarity.max(0).min() > 0.95


@pytest.mark.slow
def test_long_appearance_is_one_hit_with_top_1(model, tmp_path):
    path = write_video(tmp_path / "a.mp4", lambda t: draw_scene((ANN, t * 2)), range(100), rate=1)
    assert resight.embed(path, model=model).scanned[0].tracks == 4
    assert find_match_intervals(path, model, top=1) == approximate_intervals((0, 100))


@pytest.mark.parametrize(
    ("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {})]
)
def test_truncated_video_is_partly_decoded_with_warning(cli, tmp_path, name, options):
    path = write_video(
        tmp_path / name, draw_long_video_frame, generate_frame_times(20), codec="mpeg4", **options
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    cli_result = cli("search", save_synthetic_crop(tmp_path / "q.png", ANN, 7), path)
    assert "read in part" in cli_result.stderr
    assert "0:00.8 to 0:03.8" in cli_result.stdout
    assert "it is truncated" in cli_result.stdout


def test_unreadable_video_is_fatal_alone_and_skipped_in_directory(cli, video, tmp_path):
    query = save_synthetic_crop(tmp_path / "q.png", ANN, 7)
    (directory := tmp_path / "videos").mkdir()
    with wave.open(str(directory / "sound.avi"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))
    (directory / "empty.mp4").touch()
    (directory / "list.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    (directory / "good.mp4").symlink_to(video)
    for name in ("sound.avi", "empty.mp4", "list.mp4"):
        assert cli("search", query, directory / name).assert_error(
            f"cannot read {directory / name}"
        )
    cli_result = cli("search", query, directory)
    assert "Not searched: 3 skipped files" in cli_result.stdout
    assert cli_result.stderr.count(f"skipped {directory}") == 3
    assert "good.mp4: 0:20.0 scanned" in cli_result.stdout


def test_json_csv_and_html_reports(cli, video, tmp_path):
    query = save_synthetic_crop(tmp_path / "q.png", ANN, 7)
    files = ["--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"]
    hits = json.loads(cli("search", query, video, "--json", *files).stdout)
    assert list(hits[0]) == [
        *("query", "path", "score", "match", "verdict"),
        *("box_xyxy", "start_s", "end_s", "box_time_s"),
    ]
    assert (tmp_path / "a.csv").read_text().startswith(",".join(hits[0]))
    page = (tmp_path / "a.html").read_text()
    assert page.count('<a href="#hit-') == 2
    assert "left:3.75%;width:15.00%" in page


def test_gallery_scans_video_once(model, video, tmp_path, detector_calls):
    with resight.Gallery(tmp_path / "gallery", create=True, model=model) as gallery:
        assert resight.index(video, gallery, time="2026-03-01T12:00:00Z").added == 3
        detector_calls.clear()
        assert resight.index(video, gallery).unchanged == 1
        assert find_match_intervals(gallery, None) == approximate_intervals((1, 4), (14, 17))
        assert find_match_intervals(
            gallery, None, after="2026-03-01T12:00:10Z"
        ) == approximate_intervals((14, 17))
        assert resight.search(draw_synthetic_person(ANN, 7), gallery).scanned[0].seconds == 20
        assert not detector_calls
        reindexed = resight.index(video, gallery, scanning=Scanning(fps=1), reprocess=True)
        assert (reindexed.added, reindexed.total) == (3, 3)


def test_mot_boxes_replace_detector(cli, model, video, tmp_path, detector_calls):
    rows = [
        f"{n},-1,{6 * (n - 1) + 1},{PERSON_TOP + 1},96,192,0.9,-1,-1,-1" for n in range(13, 41, 5)
    ]
    (tmp_path / "det.txt").write_text("\r\n".join(rows))
    assert find_match_intervals(
        video, model, scanning=Scanning(boxes=tmp_path / "det.txt")
    ) == approximate_intervals((1, 4))
    assert not detector_calls
    query = save_synthetic_crop(tmp_path / "q.png", ANN)
    assert cli("search", query, query, "--boxes", tmp_path / "det.txt").assert_error("one video")
    assert cli("search", query, video, "--boxes", query).assert_error("MOT")
    assert cli("search", query, video, "--fps", 0).assert_error("above 0")


def test_mot_rows_are_parsed(tmp_path):
    rows = [
        "frame,id,left,top,width,height",
        "1,5,11,21,30,40,1,1,0.5",
        "",
        "1,6,1,1,9,9,0,1,1",
        "2,7,1,1,9,9,1,3,1",
    ]
    (tmp_path / "gt.txt").write_text("\n".join(rows), encoding="utf-8-sig")
    assert read_mot_detections(tmp_path / "gt.txt") == {
        1: [Detection((10, 20, 40, 60), track_id=5)]
    }
    (tmp_path / "gt.txt").write_text("1;5;11;21;30,2;40;;\n")
    assert read_mot_detections(tmp_path / "gt.txt") == {
        1: [Detection((10, 20, 40, 60), track_id=5)]
    }
    (tmp_path / "gt.txt").write_text("1,5,11,21,,40,1,-1,-1,-1\n")
    with pytest.raises(resight.ResightError, match="line 1"):
        read_mot_detections(tmp_path / "gt.txt")


def test_detect_on_scene_images(cli, tmp_path):
    (images := tmp_path / "images").mkdir()
    draw_scene((BOB, 20), (ANN, 200)).save(two_person_scene := images / "both.png")
    draw_scene().save(empty_scene := images / "nobody.png")
    draw_scene((ANN, 300)).save(one_person_scene := tmp_path / "alone.png")
    cli("index", images, "--gallery", tmp_path / "gallery", "--detect")
    for source in (images, tmp_path / "gallery"):
        hits = json.loads(cli("search", one_person_scene, source, "--detect", "--json").stdout)
        assert [(hit["box_xyxy"], hit["match"]) for hit in hits] == [
            ([200, 24, 296, 216], True),
            ([20, 24, 116, 216], False),
        ]

    cli_result = cli(
        "search", two_person_scene, images, "--detect", "--html", tmp_path / "selection.html"
    )
    assert cli_result.assert_error("2 people", "1: --box 20,24,116,216", "2: --box 200,24,296,216")
    assert (tmp_path / "selection.html").read_text().count("<img") == 2
    box_hits = json.loads(
        cli(
            "search", two_person_scene, images, "--detect", "--box", "20,24,116,216", "--json"
        ).stdout
    )
    assert box_hits[0]["box_xyxy"] == [20, 24, 116, 216]
    assert cli("search", empty_scene, images, "--detect").assert_error("nobody was found")
    hits = json.loads(cli("search", one_person_scene, images, "--json").stdout)
    assert hits[0]["match"]
    assert "box_xyxy" in hits[0]
    assert (
        json.loads(cli("search", one_person_scene, empty_scene, "--detect", "--json").stdout) == []
    )

    cli("embed", images, "--detect", "--out", tmp_path / "v.npz")
    assert np.load(tmp_path / "v.npz")["box_xyxy"].tolist() == [
        [20, 24, 116, 216],
        [200, 24, 296, 216],
    ]
