"""Property-based tests of bounding boxes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from resight.ops.boxes import clip_box, compute_box_iou
from resight.segmentation.boxes import compute_body_box

sizes = st.tuples(st.integers(1, 60), st.integers(1, 60))


@st.composite
def boxes(draw, width=60, height=60):
    left, top = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
    return left, top, draw(st.integers(left + 1, width)), draw(st.integers(top + 1, height))


def rasterize_box(box, size=(60, 60)):
    mask = np.zeros(size[::-1], np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 255
    return mask


@given(st.data(), sizes, st.integers(1, 9))
def test_body_box_contains_mask_at_any_scale_and_is_flip_equivariant(data, size, scale):
    body = data.draw(boxes(*size))
    width, height = scale * size[0], scale * size[1]
    left, top, right, bottom = compute_body_box(rasterize_box(body, size), (width, height))
    assert 0 <= left <= scale * body[0] < scale * body[2] <= right <= width
    assert 0 <= top <= scale * body[1] < scale * body[3] <= bottom <= height
    mirrored = compute_body_box(rasterize_box(body, size)[:, ::-1], (width, height))
    assert mirrored == (width - right, top, width - left, bottom)


@given(st.integers(0, 2**32), sizes, sizes)
def test_body_box_is_nonempty_or_none_below_threshold(seed, mask_size, size):
    rng = np.random.default_rng(seed)
    mask = (rng.integers(256) * rng.random(mask_size) ** 8).astype(np.uint8)
    box = compute_body_box(mask, size)
    assert (box is None) == (mask.max() < 128)
    assert box is None or (0 <= box[0] < box[2] <= size[0] and 0 <= box[1] < box[3] <= size[1])


@given(boxes(), boxes())
def test_box_iou_matches_pixel_count(first, second):
    first_mask, second_mask = rasterize_box(first) > 0, rasterize_box(second) > 0
    assert compute_box_iou(first, second)[0, 0] == pytest.approx(
        (first_mask & second_mask).sum() / (first_mask | second_mask).sum()
    )


@given(boxes(), st.integers(-30, 30), sizes)
def test_box_is_clipped_to_image(box, shift, size):
    shifted_box = np.add(box, shift)
    visible_mask = rasterize_box(shifted_box.clip(0), size)
    clipped_box = clip_box(shifted_box, size)
    assert (clipped_box is None) == (min(visible_mask.any(0).sum(), visible_mask.any(1).sum()) < 4)
    assert clipped_box is None or np.array_equal(rasterize_box(clipped_box, size), visible_mask)
