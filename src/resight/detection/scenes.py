"""Deciding whether an image is a person crop or a scene. docs/detection.md gives the method."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.detection.detector import PersonDetector, resize_by_scale
from resight.detection.loading import load_detector

# Chosen by `benchmarks/scenes.py --validate`.
_MIN_SCENE_WIDTH, _MIN_SCENE_LONG_SIDE = 200, 280
_MIN_EMPTY_LANDSCAPE_WIDTH, _MIN_EMPTY_PORTRAIT_WIDTH = 400, 720
_MAX_NARROW_ASPECT_RATIO = 0.55  # width over height; most crops are below it
_MIN_CROP_COVERAGE, _MIN_NARROW_CROP_COVERAGE = 0.5, 0.28  # of the image, by its largest person
_MIN_BYSTANDER_COVERAGE = 0.04  # outside the box of the largest person
_PROBE_SIDE, _PROBE_CANVAS_SIDE = 192, 256


def has_crop_size(size: tuple[int, int]) -> bool:
    """Whether an image of (width, height) is too small to be a scene."""
    return size[0] < _MIN_SCENE_WIDTH or max(size) < _MIN_SCENE_LONG_SIDE


def has_scene_size(size: tuple[int, int]) -> bool:
    """Whether an image of (width, height) in which nobody is found is an empty scene."""
    width, height = size
    return width >= (_MIN_EMPTY_LANDSCAPE_WIDTH if width > height else _MIN_EMPTY_PORTRAIT_WIDTH)


def is_scene_image(image: Image.Image) -> bool:
    """Whether the RGB `image` is more than one person's box. In doubt, it is a crop."""
    if has_crop_size(image.size) or is_filled_by_one_person(image):
        return False
    return has_scene_size(image.size) or bool(load_detector("bundled").detect(image))


def is_filled_by_one_person(image: Image.Image) -> bool:
    """Whether one person covers most of the RGB `image`, and nobody stands beside them."""
    detector = load_detector("bundled")  # whichever detector then finds the people
    boxes, confidences = _detect_large_people(image, detector)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    if _is_narrow(image.size):
        return bool(areas.max(initial=0) >= _MIN_NARROW_CROP_COVERAGE)
    if areas.max(initial=0) < _MIN_CROP_COVERAGE:
        return False
    largest = boxes[areas.argmax()].reshape(2, 2)
    inside = boxes.reshape(-1, 2, 2).clip(largest[0], largest[1])
    outside_areas = areas - (inside[:, 1] - inside[:, 0]).prod(1)
    is_bystander = outside_areas > np.maximum(_MIN_BYSTANDER_COVERAGE, 2 / 3 * areas)
    return not (is_bystander & (confidences >= detector.min_confidence)).any()


def _is_narrow(size: tuple[int, int]) -> bool:
    return size[0] <= _MAX_NARROW_ASPECT_RATIO * size[1]


def _detect_large_people(
    image: Image.Image, detector: PersonDetector
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return (n, 4) boxes as fractions of the image, and their confidences.

    The image gets a margin, because the detector misses a person who fills its whole input.
    """
    probe = resize_by_scale(image, _PROBE_SIDE / max(image.size))
    left, top = ((_PROBE_CANVAS_SIDE - side) // 2 for side in probe.size)
    canvas = Image.new("RGB", (_PROBE_CANVAS_SIDE, _PROBE_CANVAS_SIDE), (114, 114, 114))
    canvas.paste(probe, (left, top))
    detections = detector.detect(canvas, _PROBE_CANVAS_SIDE, detector.low_confidence)
    boxes = np.reshape([detection.box_xyxy for detection in detections], (-1, 4))
    fractions = (boxes - (left, top) * 2) / (probe.size * 2)
    return fractions.clip(0, 1), np.array([detection.confidence for detection in detections])
