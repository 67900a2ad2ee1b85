"""`track`, and the `at`, `clips` and several sources of `search`."""

import json

import av
import numpy as np
import pytest
from synthetic_videos import (
    PERSON_TOP,
    draw_scene,
    generate_frame_times,
    write_video,
)

import resight
from resight.datasets.synthetic import draw_synthetic_person
from resight.retrieval.video_query import parse_video_time

ANN, BOB = 1, 4


pytestmark = pytest.mark.usefixtures("simple_detector")


def draw_frame(time_s):
    """BOB walks until 1 s, and ANN from 2 to 4 s."""
    placements = [(BOB, 300 + 60 * time_s)] * int(time_s < 1)
    return draw_scene(*placements, *[(ANN, 60 * time_s)] * int(2 <= time_s < 4), size=(481, 241))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "hall.mkv"
    return write_video(path, draw_frame, generate_frame_times(5), first_s=100)


def read_playable_frames(path):
    assert b"moov" in path.read_bytes()[:64]
    with av.open(path) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt, container.start_time) == ("h264", "yuv420p", 0)
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def find_box_left(pixels):
    """Return the left edge of the drawn box, from a row just above its lower edge."""
    below_person = pixels[PERSON_TOP + 190 : PERSON_TOP + 193].max((0, 2)) > 220
    return int(below_person.argmax()) if below_person.any() else None


def test_track_writes_mot_rows_and_annotated_video(cli, video, tmp_path):
    out, annotated = tmp_path / "tracks.txt", tmp_path / "100%d: boxed.mp4"
    assert "2 tracks" in cli("track", video, "--out", out, "--annotate", annotated).stdout
    rows = np.loadtxt(out, delimiter=",")
    assert rows[:, :2].tolist() == [[n, 1] for n in range(1, 11)] + [[n, 2] for n in range(21, 41)]
    assert rows[20, 2:] == pytest.approx([181, PERSON_TOP + 1, 96, 192, 1, -1, -1, -1], abs=3)
    frames = read_playable_frames(annotated)
    assert len(frames) == 50
    assert find_box_left(frames[15]) is None
    assert find_box_left(frames[30]) == pytest.approx(180, abs=5)

    # Both files are recognized as outputs, so a second run may replace them.
    assert (
        "2 tracks" in cli("track", video, "--out", out, "--annotate", annotated, "--fps", 2).stdout
    )
    assert np.loadtxt(out, delimiter=",")[:, 0].tolist() == [1, 6, 21, 26, 31, 36]
    assert find_box_left(read_playable_frames(annotated)[27]) == pytest.approx(162, abs=5)


def test_track_fills_gaps_between_provided_boxes(cli, video, tmp_path):
    (boxes := tmp_path / "det.txt").write_text("21,-1,121,25,96,192\n23,-1,133,25,96,192\n")
    assert cli("track", video, "--boxes", boxes).stdout.splitlines() == [
        "21,1,121,25,96,192,1.00000,-1,-1,-1",
        "22,1,127,25,96,192,0.10000,-1,-1,-1",
        "23,1,133,25,96,192,1.00000,-1,-1,-1",
    ]


def test_track_refuses_bad_inputs_and_outputs(cli, video, tmp_path):
    (ground_truth := tmp_path / "gt.txt").write_text("1,1,11,21,30,90,1,-1,-1,-1\n")
    other_video = write_video(tmp_path / "other.mp4", draw_frame, [0])
    draw_frame(0).save(image := tmp_path / "frame.png")
    assert cli("track", video, "--out", ground_truth).assert_error("not written by resight")
    assert cli("track", video, "--annotate", other_video).assert_error("not written by resight")
    assert cli("track", other_video, "--annotate", other_video).assert_error("is an input")
    assert cli("track", video, "--annotate", tmp_path / "a.avi").assert_error(".mp4")
    assert cli("track", image).assert_error("expected a video")
    assert cli("track", tmp_path).assert_error("--frame-rate")
    assert cli("track", video, "--fps", 0).assert_error("above 0")


def test_clip_starts_at_sighting_and_follows_person(cli, video, tmp_path):
    command = ["search", video, video, "--at", "0:03", "--clips", tmp_path, "--json"]
    hit = json.loads(cli(*command).stdout)[0]
    assert (hit["query"], hit["match"]) == (f"{video} at 0:03.0", True)
    assert hit["box_xyxy"][0] == pytest.approx(60 * hit["box_time_s"], abs=3)
    frames = read_playable_frames(tmp_path / "01_hall_0m01s.mp4")
    assert len(frames) == pytest.approx(10 * (hit["end_s"] - hit["start_s"]), abs=1)
    lefts = [find_box_left(frames[index]) for index in (3, 10, 17)]
    assert lefts == pytest.approx([120, 162, 204], abs=5)


def test_at_names_the_cause_of_an_error(cli, video):
    assert cli("search", video, video, "--at", "0:09").assert_error("past the end", "0:05.0")
    assert cli("search", video, video, "--at", "1.5").assert_error("nobody was found")
    assert cli("search", video, video, "--at", "noon").assert_error("M:SS")
    assert cli("search", video, video).assert_error("--at")
    assert [parse_video_time(v, "at") for v in (4, "1:04.5", "1:02:03")] == [4, 64.5, 3723]


def test_galleries_and_files_are_searched_together(model, video, tmp_path, caplog):
    videos = [write_video(tmp_path / f"{n}.mp4", draw_frame, [0, 1, 2, 3, 4]) for n in "ab"]
    galleries = [tmp_path / "first", tmp_path / "second"]
    for path, gallery in zip(videos, galleries, strict=True):
        resight.index(path, gallery, model=model)
    videos[1].unlink()
    query, sources = draw_synthetic_person(ANN, 0), [video, *galleries, galleries[0]]
    result = resight.search(query, sources, clips=tmp_path / "clips", model=model)
    assert result.searched == 6
    assert {hit.path for hit in result[:3]} == set(map(str, [video, *videos]))
    assert {"a", "hall"} == {path.name.split("_")[1] for path in (tmp_path / "clips").iterdir()}
    assert f"cannot read {videos[1]}" in caplog.text
    assert resight.search(query, sources, rejected=result[:1], model=model)[0].id != result[0].id
