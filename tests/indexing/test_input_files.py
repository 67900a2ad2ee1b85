import os
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import save_synthetic_crop
from PIL import Image
from synthetic_videos import detect_on_black_background, draw_scene

import resight
from resight import Scanning
from resight.indexing.extractor import EntryExtractor
from resight.indexing.inputs import compute_input_digest, find_inputs
from resight.io.video import VideoReader

SCENE = draw_scene((1, 20))
NO_TIMING = {"x265-params": "log-level=none:vui-timing-info=0", "preset": "ultrafast"}


@pytest.fixture(autouse=True)
def threshold_detector(monkeypatch):
    monkeypatch.setattr(Scanning, "detect", detect_on_black_background)


def write_stream(path, muxer, codec, images=(SCENE,) * 5, options=None, configure=None):
    with av.open(str(path), "w", format=muxer) as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        encoder = stream.codec_context
        encoder.width, encoder.height = images[0].size
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.bit_rate = 4_000_000
        if configure:
            configure(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_first_frame(path):
    return np.asarray(next(iter(VideoReader(str(path)))).image(), int)


def test_files_are_recognized_by_content(model, tmp_path):
    videos = [
        write_stream(tmp_path / name, muxer, codec, options=NO_TIMING if muxer == "hevc" else {})
        for name, muxer, codec in [
            ("a.264", "h264", "libx264"),
            ("a.hevc", "hevc", "libx265"),
            ("a.dav", "h264", "libx264"),
            ("a.asf", "asf", "wmv2"),
            ("a.vob", "vob", "mpeg2video"),
            ("a.mjpeg", "mjpeg", "mjpeg"),
            ("no-suffix", "matroska", "libx264"),
            ("video.jpg", "mp4", "libx264"),
        ]
    ]
    for name in ("image.mp4", "snapshot"):
        save_synthetic_crop(tmp_path / "a.jpg", 1).rename(tmp_path / name)
    result = resight.embed(tmp_path, model=model)
    assert {video.path: video.tracks for video in result.scanned} == {str(p): 1 for p in videos}
    assert (len(result.entries), result.skipped) == (len(videos) + 2, ())


def test_every_skipped_file_is_named_with_its_reason(cli, model, tmp_path):
    query = save_synthetic_crop(tmp_path / "query.png", 3)
    source = save_synthetic_crop(tmp_path / "source/a.png", 1).parent
    avi = write_stream(source / "codec.avi", "avi", "mpeg4")
    avi.write_bytes(avi.read_bytes().replace(b"FMP4", b"ZZZZ"))
    write_stream(source / "ycgco.mp4", "mp4", "libx264", options={"colorspace": "ycgco"})
    save_synthetic_crop(source / ".hidden/b.png", 3)
    (source / "notes.txt").write_text("Monday, door")
    (source / ".DS_Store").write_text("metadata")
    (source / "empty.jpg").touch()
    os.mkfifo(source / "pipe.jpg")
    expected = {
        ".hidden": "hidden",
        "codec.avi": "codec is unknown",
        "empty.jpg": "empty",
        "notes.txt": "not an image or a video",
        "pipe.jpg": "a pipe",
        "ycgco.mp4": "colours cannot be converted",
    }
    for result in (
        resight.search(query, source, model=model),
        resight.index(source, tmp_path / "gallery", model=model),
    ):
        assert result.skipped == tuple(str(source / name) for name in expected)
        assert all(text in result.skip_reasons[str(source / n)] for n, text in expected.items())

    cli_result = cli("search", query, source, "--html", tmp_path / "hits.html")
    assert "No match" in cli_result.stdout
    assert "Not searched: 6 skipped files" in cli_result.stdout
    assert "Not searched: 6 skipped files" in (tmp_path / "hits.html").read_text()
    assert all(f"skipped {source / name}: " in cli_result.stderr for name in expected)
    assert cli_result.stderr.endswith("read 1 image; skipped 6 of 7 files\n")
    assert cli("search", query, avi).assert_error(f"cannot read {avi}: its video codec")


def test_raw_stream_takes_frame_rate_and_reports_a_guess(model, tmp_path, caplog):
    images = [draw_scene()] * 15 + [SCENE] * 5
    path = write_stream(tmp_path / "a.h265", "hevc", "libx265", images, NO_TIMING)
    write_stream(tmp_path / "b.mp4", "mp4", "libx264", images)
    result = resight.embed(tmp_path, model=model, scanning=Scanning(fps=25, frame_rate=5))
    assert [entry.start_s for entry in result.entries] == pytest.approx([3, 0.6], abs=0.03)
    assert "b.mp4 has its own timestamps" in caplog.text
    assert "assume" not in caplog.text
    resight.embed(path, model=model)
    assert "assume 25 frames per second" in caplog.text


def test_sample_aspect_ratio_applies_to_frames_and_provided_boxes(model, tmp_path):
    def set_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    squeezed = [SCENE.resize((240, 240))]
    path = write_stream(tmp_path / "a.mp4", "mp4", "libx264", squeezed, configure=set_ratio)
    assert np.abs(read_first_frame(path) - SCENE).mean() < 3
    (boxes := tmp_path / "boxes.txt").write_text("1,1,11,25,48,192")
    (entry,) = resight.embed(path, scanning=Scanning(boxes=boxes), model=model).entries
    assert entry.box_xyxy == (20, 24, 116, 216)


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_mirrored_display_matrix_is_applied(tmp_path, rotation):
    stored = SCENE.transpose(Image.Transpose.FLIP_LEFT_RIGHT).rotate(-rotation, expand=True)
    path = write_stream(
        tmp_path / "a.mp4",
        "mp4",
        "libx264",
        [stored],
        configure=lambda stream: stream.set_display_rotation(rotation, hflip=True),
    )
    assert np.abs(read_first_frame(path) - SCENE).mean() < 3


@pytest.mark.parametrize(
    ("size", "expected"), [((1280, 720), (216, 46, 28)), ((720, 576), (200, 30, 30))]
)
def test_untagged_colour_matrix_follows_the_frame_size(tmp_path, size, expected):
    """The encoder uses BT.601, which gives Y, Cb, Cr = 85, 103, 203."""
    image = Image.new("RGB", size, (200, 30, 30))
    path = write_stream(tmp_path / "a.mp4", "mp4", "libx264", [image])
    assert read_first_frame(path)[100, 100] == pytest.approx(expected, abs=3)


def test_track_lists_overlapping_neighbors(model, tmp_path):
    path = write_stream(tmp_path / "a.mp4", "mp4", "libx264")
    (boxes := tmp_path / "b.txt").write_text("1,1,1,1,40,90\n1,2,31,1,40,90\n1,3,301,1,40,90")
    scanning = Scanning(boxes=boxes)
    (record,) = EntryExtractor(model, scanning).extract_records(find_inputs(path, False, scanning))
    assert record.neighbor_boxes == [((30, 0, 70, 90),), ((0, 0, 40, 90),), ()]


def test_detector_file_is_identified_by_content(tmp_path):
    (scene,) = find_inputs(SCENE, True, Scanning())
    digests = []
    for directory, content in (("a", "first"), ("b", "second"), ("c", "first")):
        (tmp_path / directory).mkdir()
        (detector := tmp_path / directory / "model.onnx").write_text(content)
        digests.append(compute_input_digest(scene, Scanning(detector)))
    assert digests[0] == digests[2] != digests[1]


def test_deep_directory_is_read_and_mirrored(model, red_segmenter, tmp_path):
    directory = tmp_path
    try:
        for name in ["source", *"d" * 1100]:
            (directory := directory / name).mkdir()
        path = save_synthetic_crop(directory / "a.png", 0)
        assert resight.embed(tmp_path / "source", model=model).paths == [str(path)]
        (crop,) = resight.crop(tmp_path / "source", tmp_path / "out", model=red_segmenter)
        assert crop.file.is_file()
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "source", tmp_path / "out"], check=True)
