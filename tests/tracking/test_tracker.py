import gc
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import resight
from resight.inference.embedder import Model
from resight.ops.similarity import l2_normalize
from resight.tracking import tracker as tracker_module
from resight.tracking.appearance import SimilarityScale
from resight.tracking.observation import Observation
from resight.tracking.recording import TrackRecorder

RED, GREEN, BLUE, GREY = (255, 0, 0), (0, 255, 0), (0, 0, 255), (90, 90, 90)


class ColorModel(Model):
    """Embeds a crop as the colour of its centre, and counts the crops."""

    def __init__(self):
        calibration = resight.Calibration("colours", 3, 0, 0.5, intercept=-0.9, slope=0.45)
        self.card, self.crop_count = SimpleNamespace(calibration=calibration), 0

    def compute_outputs(self, images, outputs):
        self.crop_count += len(images)
        colors = [crop.getpixel((crop.width // 2, crop.height // 2)) for crop in images]
        return [l2_normalize(np.array(colors, float)), np.ones(len(images))]


def update(tracker, time_s, *people, confidences=None):
    """`people` are (colour, left) pairs, drawn in order. Returns their ids."""
    frame = Image.new("RGB", (640, 200))
    boxes = [(round(left), 20, round(left) + 50, 170) for _, left in people]
    for (color, _), box in zip(people, boxes, strict=True):
        frame.paste(color, box)
    return [track.id for track in tracker.update(frame, time_s, boxes, confidences)]


@pytest.mark.parametrize("fps", [2, 25])
def test_ids_survive_a_crossing(fps):
    tracker = resight.Tracker(ColorModel())
    for time_s in np.arange(4 * fps) / fps:
        first, second = (RED, 50 + 130 * time_s), (GREEN, 550 - 130 * time_s)
        if abs(first[1] - second[1]) < 50:
            assert update(tracker, time_s, first) == [1]
        else:
            assert update(tracker, time_s, first, second) == [1, 2]


def test_unambiguous_frames_are_not_embedded():
    tracker = resight.Tracker(model := ColorModel())
    for index in range(100):
        assert update(tracker, index / 25, (RED, 20 + index), (GREEN, 400 + index)) == [1, 2]
    assert model.crop_count <= 10


def test_returning_person_gets_old_id_and_newcomer_does_not():
    tracker = resight.Tracker(ColorModel())
    assert update(tracker, 0, (RED, 20)) == [1]
    assert update(tracker, 60, (BLUE, 20)) == [2]
    assert update(tracker, 600, (RED, 500)) == [1]


def test_identical_people_in_one_frame_have_different_ids():
    tracker = resight.Tracker(ColorModel())
    update(tracker, 0, (RED, 20))
    assert len(set(update(tracker, 60, (RED, 20), (RED, 400)))) == 2


def test_better_view_revises_id_of_earlier_rows():
    tracker, recorder = resight.Tracker(ColorModel()), TrackRecorder()
    views = [(0, RED, 300), (60, (120, 110, 110), 0), (60.04, RED, 4), (60.08, RED, 8)]
    online_ids = []
    for number, (time_s, color, left) in enumerate(views, 1):
        frame = Image.new("RGB", (640, 200), color)
        tracks = tracker.update(frame, time_s, [(left, 20, left + 50, 170)])
        recorder.add_frame(number, time_s, tracks, tracker.merged_ids)
        online_ids.append(tracks[0].id)
    assert online_ids == [1, 2, 1, 1]
    assert recorder.build_result(smooths_boxes=False).ids.tolist() == [1, 1, 1, 1]


def test_low_confidence_box_continues_but_never_starts_a_track():
    tracker = resight.Tracker(ColorModel())
    assert update(tracker, 0, (RED, 20), (GREY, 400), confidences=[0.9, 0.2]) == [1]
    assert update(tracker, 0.04, (RED, 22), (GREY, 400), confidences=[0.2, 0.2]) == [1]


def test_second_box_of_one_person_starts_no_track():
    tracker, frame = resight.Tracker(ColorModel()), Image.new("RGB", (640, 200), RED)
    frame.paste(GREEN, (300, 20, 350, 80))
    boxes = [(20, 20, 70, 170), (20, 20, 70, 110), (300, 20, 350, 170), (300, 20, 350, 80)]
    tracks = tracker.update(frame, 0, boxes, [0.9, 0.6, 0.9, 0.6])
    assert [track.box_xyxy for track in tracks] == [boxes[0], *boxes[2:]]


def test_return_threshold_rises_with_the_number_of_departed_people():
    scale = SimilarityScale(ColorModel().card.calibration)
    assert scale.compute_return_threshold(1) < scale.compute_return_threshold(1000) < 1


def test_boxes_are_returned_as_given_and_stored_clipped():
    tracker = resight.Tracker(ColorModel())
    frame = np.full((200, 640, 3), BLUE, np.uint8)
    boxes = np.array([[-20.2, 20, 50, 170], [700, 0, 750, 100]])
    (track,) = tracker.update(frame, 1.5, boxes, color_order="bgr")
    assert (track.box_xyxy, track.confidence) == ((-20, 20, 50, 170), 1)
    assert track.embedding.tolist() == [1, 0, 0]
    entry = track.tracklet.to_entry("camera")
    assert (entry.box_time_s, entry.trajectory) == (1.5, ((1.5, 0, 20, 50, 170),))
    assert tracker.update(frame, 1.6, []) == []


def test_stationary_person_is_split_into_adjacent_tracklets():
    tracker = resight.Tracker(ColorModel(), on_tracklet=(tracklets := []).append)
    update(tracker, 0, (RED, 20))
    for time_s in range(1, 70):
        assert [track.id for track in tracker.repeat_frame(time_s)] == [1]
    tracker.finish()
    assert [(t.start_s, t.end_s) for t in tracklets] == [(0, 30), (30, 60), (60, 69)]


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(tracker_module, "MAX_REMEMBERED_TRACKS", 1)
    tracker = resight.Tracker(ColorModel())
    ids = [update(tracker, 10 * n, ((RED, GREEN, BLUE)[n % 3], 20))[0] for n in range(60)]
    assert ids == list(range(1, 61))
    gc.collect()
    assert sum(type(item) is Observation for item in gc.get_objects()) < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, []), "not before the previous"),
        ((float("nan"), []), "must be finite"),
        ((2, [1, 2, 3, 4]), r"expected \(n, 4\)"),
        ((2, [[50, 50, 20, 90]]), r"boxes_xyxy\[0\]"),
        ((2, [[0.1, 0.1, 0.3, 0.9]]), "expected pixels"),
        ((2, [[1, 1, 30, 90]], [85]), "from 0 to 1"),
        ((2, None, [0.5]), "which is None"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    tracker, frame = resight.Tracker(ColorModel()), Image.new("RGB", (64, 64))
    tracker.update(frame, 1, [])
    with pytest.raises(resight.ResightError, match=message):
        tracker.update(frame, *arguments)
