import numpy as np
import pytest
from PIL import Image

from resight import ResightError
from resight.datasets.synthetic import draw_synthetic_person

BOXES = [(10, 20, 74, 148), (100, 0, 164, 128), (236, 72, 300, 200)]


@pytest.fixture(scope="module")
def frame():
    image = Image.new("RGB", (300, 200), "grey")
    for identity, box in enumerate(BOXES):
        image.paste(draw_synthetic_person(identity, 0).resize((64, 128)), box[:2])
    return np.asarray(image)


def test_boxes_embed_as_their_crops_in_either_color_order(model, frame):
    crops = [frame[top:bottom, left:right] for left, top, right, bottom in BOXES]
    expected = model.embed(crops)
    bgra = np.dstack([frame[..., ::-1], np.full(frame.shape[:2], 255, np.uint8)])

    for actual in (
        model.embed(frame, boxes_xyxy=BOXES),
        model.embed(frame[..., ::-1], boxes_xyxy=np.float32(BOXES) + 0.3, color_order="bgr"),
        model.embed(bgra, boxes_xyxy=BOXES, color_order="bgr"),
        model.embed(Image.fromarray(frame), boxes_xyxy=BOXES, color_order="bgr"),
        model.embed([crop[..., ::-1] for crop in crops], color_order="bgr"),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_boxes_are_clipped_to_the_frame(model, frame):
    boxes = [(236, 72, 340, 260), BOXES[2], (299.8, 50, 320, 90)]
    overhanging, clipped, sliver = model.embed(frame, boxes_xyxy=boxes)
    np.testing.assert_allclose(overhanging, clipped, atol=1e-6)
    assert np.linalg.norm(sliver) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("boxes", [[], np.empty((0, 4))])
def test_no_boxes_give_no_embeddings(model, frame, boxes):
    assert model.embed(frame, boxes_xyxy=boxes).shape == (0, model.card.dimensions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes_xyxy": [BOXES[0], (100, 20, 64, 128)]}, r"boxes_xyxy\[1\].*left < right"),
        ({"boxes_xyxy": [(400, 0, 450, 100)]}, "outside the frame of 300x200"),
        ({"boxes_xyxy": [(0, 0, np.nan, 100)]}, r"boxes_xyxy\[0\]"),
        ({"boxes_xyxy": [(0.1, 0.1, 0.5, 0.9)]}, "fractions"),
        ({"boxes_xyxy": [(0, 0, 50, 100, 0.9, 0)]}, r"shape \(1, 6\)"),
        ({"boxes_xyxy": "all"}, "not an array"),
        ({"boxes_xyxy": BOXES, "color_order": "yuv"}, "color_order='yuv'"),
    ],
)
def test_invalid_arguments_are_named(model, frame, arguments, message):
    with pytest.raises(ResightError, match=message):
        model.embed(frame, **arguments)


def test_a_float_frame_is_refused(model, frame):
    with pytest.raises(ResightError, match=r"float64 of shape \(200, 300, 3\)"):
        model.embed(frame / 255, boxes_xyxy=BOXES)
