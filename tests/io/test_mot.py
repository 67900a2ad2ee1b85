import logging

import pytest
from synthetic_videos import draw_scene, write_video

import resight
from resight import ResightError
from resight.io.mot import read_mot_detections
from resight.ops.boxes import Detection

EXPECTED = {1: [Detection((1292, 20, 1322, 100), track_id=5)]}


@pytest.fixture
def read_boxes(tmp_path, caplog):
    caplog.set_level(logging.INFO, "resight")

    def read(text):
        (tmp_path / "boxes.txt").write_text(text)
        return read_mot_detections(tmp_path / "boxes.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1,5,1293,21,30,80,-1,-1,-1,-1",
        "1,5,1293,21,30,80,1,4.48,5.5,0",
        "0 5 1293 21 30 80",
        "frame,id,x1,y1,x2,y2\n1,5,1293,21,1323,101",
        "# frame id left top w h\n1.0e+00 5.0e+00 1.293e+03 21 30 80",
        "Door camera\n\nTop,Left,Height,Width,Track ID,Frame\n21,1293,80,30,5,1\n,,,,,",
        "frame,id,cx,cy,w,h,label\n1,5,1308,61,30,80,Person.\n1,6,9,9,9,9,car",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n1,5,1293,21,30,80,1,-1,-1,-1",
        '1,5,"1,293.2",21,30,80',
        "1;5;1.293,2;21;30;80",
        "1\t5\t1293,2\t21\t30\t80",
    ],
)
def test_equivalent_files_give_the_same_boxes(read_boxes, text):
    assert read_boxes(text) == EXPECTED


@pytest.mark.parametrize(
    ("person", "other"),
    [
        ("0.9,0,0", "0.9,2,1"),
        ("0.9,0,-1,-1", "0.9,1,-1,-1"),
        ("1,1,0.5", "1,3,1"),
        ("0.9,1", "0.9,2"),
    ],
)
def test_person_class_is_inferred_and_stated(read_boxes, caplog, person, other):
    (detection,) = read_boxes(f"1,5,11,21,30,80,{person}\n1,6,91,21,30,80,{other}")[1]
    assert detection.track_id == 5
    assert f"people are class {person.split(',')[1]}" in caplog.text
    assert f"dropped 1 row of class {other.split(',')[1]}" in caplog.text


def test_confidence_is_kept_and_negative_scores_are_dropped(read_boxes, caplog):
    rows = ["1,-1,11,21,30,80,2.0", "1,-1,51,21,30,80,0.5", "1,-1,91,21,30,80,-0.45"]
    assert [box.confidence for box in read_boxes("\n".join(rows))[1]] == [1, 0.25]
    assert "dropped 1 row with a negative confidence" in caplog.text


def test_id_that_repeats_in_a_frame_is_not_a_track(read_boxes):
    detections = read_boxes("1,0,11,21,30,80\n1,0,91,21,30,80")[1]
    assert [detection.track_id for detection in detections] == [None, None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,1,1,1,1e300,1e300", "line 1, width: 1e300 is over the limit"),
        ("1,1,1,1,20,40\n1,1,1,1,nan,40", "line 2, width: 'nan' is not a number"),
        ("1,5,93.5,21,30,80\n2,5,1,293.5,21,30,80", "line 2 has 7 columns"),
        ("1,5,1,293.5,21,30,80,1,-1,-1,-1", "line 1 has 11 columns"),
        ("1,5,1,293.5,21,30,80", "thousands separator"),
        ("frame,id,left,top,width,height\n1,5,1,293.5,21,30,80", "line 2 has 7 columns"),
        ("1;5;1.293;21;30;80", "a fraction or a thousand"),
        ("1,5,600,100,650,250", "corners"),
        ("1,5,0.2,0.3,0.1,0.4", "expected pixels"),
        ("a,b,c,d,e,f\n1,5,11,21,30,80", "line 1 is not understood"),
        ("1,5,11,21,30,80,0.9,2,0", "no class for people"),
        ("1,5,11,21,30,80,0", "1 row with confidence 0"),
        ("0.5,5,11,21,30,80", "whole number"),
    ],
)
def test_doubtful_file_is_refused_with_cause(read_boxes, text, cause):
    with pytest.raises(ResightError, match=cause):
        read_boxes(text)


def test_boxes_outside_the_video_are_counted(model, tmp_path, caplog):
    video = write_video(tmp_path / "a.mp4", lambda _: draw_scene((1, 20)), [0, 0.1])
    rows = ["1,1,21,25,96,192", "1,2,900,25,96,192", "7,1,21,25,96,192"]
    (boxes := tmp_path / "boxes.txt").write_text("\n".join(rows))
    scanning = resight.Scanning(boxes=boxes)
    assert len(resight.embed(video, scanning=scanning, model=model).entries) == 1
    assert "1 row outside the 480x240 frame" in caplog.text
    assert "1 row after the last frame, 2" in caplog.text
    boxes.write_text("\n".join(rows[1:]))
    with pytest.raises(ResightError, match="does not fit the video"):
        resight.embed(video, scanning=scanning, model=model)
