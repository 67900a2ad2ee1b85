"""Accuracy and speed of person detectors, and the choice of a detector's defaults.

    python benchmarks/detection.py DATASETS_DIR [--detector NAME ...] [--long-side PIXELS ...]
    python benchmarks/detection.py DATASETS_DIR --validate [--long-side PIXELS ...]

The test images are every 30th frame of MOT17-02, every 25th of MOT17-09 and, with `--voc`, every
20th of VOC2012's `val.txt`; none is in the training set. Boxes are clipped to the frame.
Pedestrians under half visible and MOT's distractor classes are ignored. A cell is AP50, then
precision and recall at the detector's default threshold. Speed is CPU time, resizing and
suppression included, relative to the last detector's.

`--validate` reads no test image. It scores the last tenth of MOT17's other five sequences, which
training leaves out, and some of the held-out images of `person_scenes`, at several thresholds.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from timing import print_table

from resight.datasets.detection import read_detection_dataset
from resight.detection.loading import PersonDetector, load_detector
from resight.metrics.detection import DetectionScorer
from resight.ops.boxes import compute_box_iou

MIN_SCORED_CONFIDENCE = 0.05
MOT_PEDESTRIAN_CLASS = 1
MOT_DISTRACTOR_CLASSES = (2, 7, 8, 12)
MOT_VALIDATION_SEQUENCES = ("04", "05", "10", "11", "13")
TIMED_FRAME_COUNT = 9
THRESHOLDS = (0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6)


class Scene(NamedTuple):
    path: Path
    boxes_xyxy: np.ndarray
    is_ignored: np.ndarray


class Contender(NamedTuple):
    name: str
    detector: PersonDetector
    long_side: int | None


def read_mot_scenes(directory: Path, step: int, start_fraction: float = 0) -> Iterator[Scene]:
    annotations = np.loadtxt(directory / "gt/gt.txt", delimiter=",")
    is_relevant = np.isin(annotations[:, 7], (MOT_PEDESTRIAN_CLASS, *MOT_DISTRACTOR_CLASSES))
    paths = sorted(directory.glob("img1/*.jpg"))
    for path in paths[round(start_fraction * len(paths)) :: step]:
        rows = annotations[is_relevant & (annotations[:, 0] == int(path.stem))]
        boxes = np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]].clip(0, Image.open(path).size * 2)
        yield Scene(path, boxes, (rows[:, 7] != MOT_PEDESTRIAN_CLASS) | (rows[:, 8] < 0.5))


def read_voc_scenes(directory: Path) -> Iterator[Scene]:
    for name in (directory / "ImageSets/Main/val.txt").read_text().split()[::20]:
        objects = ElementTree.parse(directory / f"Annotations/{name}.xml").findall("object")
        people = [element for element in objects if element.findtext("name") == "person"]
        corners = ("xmin", "ymin", "xmax", "ymax")
        boxes = [[float(person.findtext(f"bndbox/{c}")) for c in corners] for person in people]
        is_difficult = np.array([person.findtext("difficult") == "1" for person in people], bool)
        yield Scene(directory / f"JPEGImages/{name}.jpg", np.reshape(boxes, (-1, 4)), is_difficult)


def read_held_out_scenes(directory: Path, step: int) -> Iterator[Scene]:
    for image in read_detection_dataset(directory).validation[::step]:
        boxes = np.reshape([box.box_xyxy for box in image.boxes], (-1, 4))
        yield Scene(Path(image.path), boxes, np.array([b.is_ignored for b in image.boxes], bool))


def score_detector(contender: Contender, scenes: list[Scene]) -> DetectionScorer:
    scorer = DetectionScorer()
    for scene in scenes:
        image = Image.open(scene.path).convert("RGB")
        detections = contender.detector.detect(image, contender.long_side, MIN_SCORED_CONFIDENCE)
        iou = compute_box_iou([detection.box_xyxy for detection in detections], scene.boxes_xyxy)
        confidences = np.array([detection.confidence for detection in detections])
        scorer.add_image(iou, confidences, scene.is_ignored)
    return scorer


def format_precision_recall(scorer: DetectionScorer, threshold: float) -> str:
    return "{:.2f}, {:.2f}".format(*scorer.compute_precision_recall(threshold))


def measure_cpu_ms(contenders: list[Contender], scenes: list[Scene]) -> list[float]:
    """Return each contender's median CPU time per frame, interleaved, after a warm-up frame."""
    durations_s = [[] for _ in contenders]
    for scene in scenes[: TIMED_FRAME_COUNT + 1]:
        frame = Image.open(scene.path).convert("RGB")
        for contender, samples in zip(contenders, durations_s, strict=True):
            started_at = time.process_time()
            contender.detector.detect(frame, contender.long_side)
            samples.append(time.process_time() - started_at)
    return [1000 * statistics.median(samples[1:]) for samples in durations_s]


def print_test_scores(contenders: list[Contender], datasets: Path, with_voc: bool) -> None:
    test_sets = {
        "MOT17-02": list(read_mot_scenes(datasets / "mot17/train/MOT17-02-FRCNN", 30)),
        "MOT17-09": list(read_mot_scenes(datasets / "mot17/train/MOT17-09-FRCNN", 25)),
    }
    if with_voc:
        test_sets["VOC2012"] = list(read_voc_scenes(datasets / "voc2012"))
    durations_ms = measure_cpu_ms(contenders, test_sets["MOT17-02"])
    rows = []
    for contender, duration_ms in zip(contenders, durations_ms, strict=True):
        cells = [
            f"{scorer.compute_average_precision():.3f}; "
            + format_precision_recall(scorer, contender.detector.min_confidence)
            for scorer in (score_detector(contender, scenes) for scenes in test_sets.values())
        ]
        speed = f"{durations_ms[-1] / duration_ms:.1f}x"
        rows.append((contender.name, *cells, f"{duration_ms:.0f}", speed))
    print_table(("Detector", *test_sets, "CPU ms per 1080p frame", "Speed"), *rows)


def print_validation_scores(contenders: list[Contender], datasets: Path) -> None:
    frames = [
        scene
        for number in MOT_VALIDATION_SEQUENCES
        for scene in read_mot_scenes(datasets / f"mot17/train/MOT17-{number}-FRCNN", 8, 0.9)
    ]
    images = list(read_held_out_scenes(datasets / "person_scenes", 5))
    rows = []
    for contender, duration_ms in zip(contenders, measure_cpu_ms(contenders, frames), strict=True):
        for name, scenes in (("MOT17", frames), ("held out", images)):
            scorer = score_detector(contender, scenes)
            cells = [format_precision_recall(scorer, threshold) for threshold in THRESHOLDS]
            precision = f"{scorer.compute_average_precision():.3f}"
            rows.append((contender.name, f"{duration_ms:.0f}", name, precision, *cells))
    print_table(("Detector", "CPU ms", "Images", "AP50", *map(str, THRESHOLDS)), *rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--detector", nargs="+", help="default: bundled and, in a test, DETR-R50")
    parser.add_argument("--long-side", nargs="+", type=int, default=[None])
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--voc", action="store_true", help="also test on VOC2012")
    arguments = parser.parse_args()
    names = arguments.detector or ["bundled"] + ["facebook/detr-resnet-50"] * (
        not arguments.validate
    )
    contenders = [
        Contender(f"{Path(name).name} at {side}" if side else Path(name).name, detector, side)
        for name, detector in zip(names, map(load_detector, names), strict=True)
        for side in arguments.long_side
    ]
    if arguments.validate:
        print_validation_scores(contenders, arguments.datasets)
    else:
        print_test_scores(contenders, arguments.datasets, arguments.voc)


if __name__ == "__main__":
    main()
