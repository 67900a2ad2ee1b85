"""The real detectors on real pedestrians. The first run downloads and converts DETR."""

import json
from itertools import islice
from pathlib import Path

import av
import pytest
from PIL import Image
from platformdirs import user_cache_path
from synthetic_videos import generate_frame_times, write_video

from resight import ResightError, Scanning
from resight.ops.boxes import compute_box_iou

DETR = "facebook/detr-resnet-50"
CLIP_PATH = Path("/usr/share/doc/opencv-doc/examples/data/vtest.avi")
# The boxes of the two largest pedestrians in the first frame. Model-labelled.
EXPECTED_BOXES = [(251, 219, 284, 309), (638, 240, 686, 323)]


@pytest.fixture(scope="module")
def frames():
    if not CLIP_PATH.exists():
        pytest.skip("needs the pedestrian clip of Debian's opencv-doc")
    with av.open(CLIP_PATH) as container:
        return [frame.to_image() for frame in islice(container.decode(video=0), 50)]


@pytest.mark.slow
def test_pedestrian_is_tracked_through_clip(cli, frames, tmp_path):
    video = write_video(
        tmp_path / "clip.mp4", lambda t: frames[round(10 * t)], generate_frame_times(5)
    )
    frames[0].save(query := tmp_path / "scene.png")
    assert cli("search", query, video).assert_error("3 people")
    for box in EXPECTED_BOXES:
        hits = json.loads(
            cli("search", query, video, "--box", ",".join(map(str, box)), "--json").stdout
        )
        assert hits[0]["match"]
        assert hits[0]["start_s"] == 0
        assert hits[0]["end_s"] > 4


@pytest.mark.slow
def test_detector_loads_from_onnx_file(frames, monkeypatch):
    monkeypatch.delenv("RESIGHT_CACHE", raising=False)
    detections = Scanning(DETR).detect(frames[0])
    assert (
        compute_box_iou(EXPECTED_BOXES, [detection.box_xyxy for detection in detections])
        .max(1)
        .min()
        > 0.7
    )
    (onnx_path,) = user_cache_path("resight").glob("detectors/facebook*detr-resnet-50/model.onnx")
    assert Scanning(detector=onnx_path).detect(frames[0]) == detections


def test_default_detector_finds_pedestrians(frames):
    boxes = [detection.box_xyxy for detection in Scanning().detect(frames[0])]
    assert compute_box_iou(EXPECTED_BOXES, boxes).max(1).min() > 0.5


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("resight.errors.find_spec", lambda name: None)
    with pytest.raises(ResightError, match=r"example/detector.*needs the 'detr' extra"):
        Scanning("example/detector").detect(Image.new("RGB", (64, 64)))
