"""Build the images with person boxes that the `detector` recipe trains on.

    python scripts/prepare_scenes.py ~/datasets

It reads `voc2012`, `inria`, `pennfudan`, `ccp` and `mot17` there, and writes `person_scenes` in
COCO's format. INRIA, Penn-Fudan and Clothing Co-Parsing leave people without a box; DETR's
detections complete them (model-labelled), and are cached in `detr_labels.jsonl`.

Held out: every tenth image of VOC2012's `val.txt`, and the last tenth of each MOT17 training
sequence. MOT17-02, MOT17-09 and the `Fudan*` scenes are test data, and are not read.
"""

import json
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from resight.datasets.detection import ANNOTATIONS_FILE
from resight.datasets.samples import RESEARCH_ONLY_LICENSE
from resight.detection.loading import load_detector
from resight.ops.boxes import compute_box_iou

SOURCES = (
    "PASCAL VOC2012",
    "INRIA Person",
    "Penn-Fudan, the Penn scenes",
    "Clothing Co-Parsing",
    "MOT17, sequences 04, 05, 10, 11 and 13",
)
LABELLING_MODEL = "facebook/detr-resnet-50"
MIN_IGNORED_CONFIDENCE, MIN_POSITIVE_CONFIDENCE = 0.5, 0.97
MOT17_FRAME_STEPS = {"04": 12, "05": 4, "10": 5, "11": 6, "13": 5}
MOT17_WINDOW_SIDE = 840
MOT17_PERSON_CLASSES, MOT17_DISTRACTOR_CLASSES = (1, 2, 7), (8, 12)
MIN_VISIBLE_FRACTION = 0.3


@dataclass(frozen=True)
class Scene:
    path: Path
    boxes: list[list[float]]  # xyxy, and 1 for an ignored box
    weight: float
    scale_range: tuple[float, float] = (0.3, 1.3)
    long_side: int = 384
    window_xyxy: tuple[int, int, int, int] | None = None
    is_exhaustive: bool = True
    is_held_out: bool = False


def read_voc(datasets_directory: Path) -> Iterator[Scene]:
    root = datasets_directory / "voc2012"
    exhaustive_names = set((root / "ImageSets/Main/trainval.txt").read_text().split())
    held_out_names = set((root / "ImageSets/Main/val.txt").read_text().split()[::10])
    for index, path in enumerate(sorted(root.glob("JPEGImages/*.jpg"))):
        boxes = [
            [*(float(element.findtext(f"bndbox/{c}")) for c in ("xmin", "ymin", "xmax", "ymax")), 0]
            for element in ElementTree.parse(root / f"Annotations/{path.stem}.xml").findall(
                "object"
            )
            if element.findtext("name") == "person"
        ]
        if path.stem in held_out_names:
            yield Scene(path, boxes, 1, is_held_out=True)
        elif path.stem not in exhaustive_names:
            yield Scene(path, boxes, 0.25, long_side=288, is_exhaustive=False)
        elif boxes:
            yield Scene(path, boxes, 1.2)
        elif index % 2 == 0:
            yield Scene(path, [], 0.5, (0.6, 1.6), 320)


def detect_people(datasets_directory: Path, paths: list[Path]) -> dict[Path, list[list[float]]]:
    """Return DETR's xyxy boxes with their confidence, computing those that are not cached."""
    cache_path = datasets_directory / "detr_labels.jsonl"
    cache_path.touch()
    records = map(json.loads, cache_path.read_text().splitlines())
    detections = {datasets_directory / record["path"]: record["boxes"] for record in records}
    with cache_path.open("a") as cache:
        for path in (path for path in paths if path not in detections):
            image = Image.open(path).convert("RGB")
            # Two aspect ratios, because each input shape must be compiled.
            width, height = image.size
            size = max(width, height * 4 // 3), max(height, width * 3 // 4)
            canvas = image.crop((0, 0, *((height, height) if height > width else size)))
            image_detections = load_detector(LABELLING_MODEL).detect(
                canvas, 512, MIN_IGNORED_CONFIDENCE
            )
            detections[path] = [
                [*detection.box_xyxy, detection.confidence] for detection in image_detections
            ]
            record = {"path": str(path.relative_to(datasets_directory)), "boxes": detections[path]}
            print(json.dumps(record), file=cache, flush=True)
    return detections


def read_partly_labelled(datasets_directory: Path) -> Iterator[Scene]:
    inria = sorted(datasets_directory.glob("inria/*/pos/*"))
    penn = sorted(datasets_directory.glob("pennfudan/PNGImages/Penn*"))
    ccp = sorted(datasets_directory.glob("ccp/photos/*.jpg"))[::6]
    detections = detect_people(datasets_directory, inria + penn + ccp)

    def complete_boxes(path: Path, boxes: list[list[float]]) -> list[list[float]]:
        return [[*box, 0] for box in boxes] + [
            [*box, int(confidence <= MIN_POSITIVE_CONFIDENCE)]
            for *box, confidence in detections[path]
            if (compute_box_iou(box, boxes) < 0.4).all()
        ]

    for path in inria:
        text = (path.parent.parent / f"annotations/{path.stem}.txt").read_text("latin-1")
        corners = re.findall(r"\((-?\d+), (-?\d+)\) - \((-?\d+), (-?\d+)\)", text)
        boxes = [list(map(float, box)) for box in corners]
        yield Scene(path, complete_boxes(path, boxes), 1.5, (0.25, 1.2))
    for paths, weight in ((penn, 2.5), (ccp, 0.8)):
        yield from (Scene(path, complete_boxes(path, []), weight, (0.25, 1.1)) for path in paths)
    for path in sorted(datasets_directory.glob("inria/*/neg/*")):
        yield Scene(path, [], 0.5, (0.6, 1.8), 320)


def read_mot17(datasets_directory: Path) -> Iterator[Scene]:
    rng = np.random.default_rng(0)
    for sequence, step in MOT17_FRAME_STEPS.items():
        directory = datasets_directory / f"mot17/train/MOT17-{sequence}-FRCNN"
        annotations = np.loadtxt(directory / "gt/gt.txt", delimiter=",")
        is_relevant_class = np.isin(
            annotations[:, 7], MOT17_PERSON_CLASSES + MOT17_DISTRACTOR_CLASSES
        )
        annotations = annotations[is_relevant_class & (annotations[:, 8] > 0.05)]
        paths = sorted(directory.glob("img1/*.jpg"))
        width, height = Image.open(paths[0]).size
        side = min(height, MOT17_WINDOW_SIDE)
        for path in paths[::step]:
            rows = annotations[annotations[:, 0] == int(path.stem)]
            is_person = np.isin(rows[:, 7], MOT17_PERSON_CLASSES)
            for left in np.linspace(0, width - side, 3 if width > 1000 else 1).astype(int).tolist():
                top = int(rng.integers(height - side + 1))
                corners = rows[:, 2:4] - (left, top)
                boxes = np.c_[corners, corners + rows[:, 4:6]].clip(0, side)
                window_fraction = np.prod(boxes[:, 2:] - boxes[:, :2], 1) / np.prod(rows[:, 4:6], 1)
                is_visible = np.minimum(window_fraction, rows[:, 8]) >= MIN_VISIBLE_FRACTION
                yield Scene(
                    path,
                    np.c_[boxes, ~(is_person & is_visible)][window_fraction > 0].tolist(),
                    3,
                    (0.45, 1.5),
                    window_xyxy=(left, top, left + side, top + side),
                    is_held_out=int(path.stem) > 0.9 * len(paths),
                )


def main(datasets_directory: Path) -> None:
    output_directory = datasets_directory / "person_scenes"
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    scenes = list(
        chain(
            read_voc(datasets_directory),
            read_partly_labelled(datasets_directory),
            read_mot17(datasets_directory),
        )
    )

    def write_image(index: int, scene: Scene) -> float:
        image = Image.open(scene.path).convert("RGB").crop(scene.window_xyxy)
        scale = min(1, scene.long_side / max(image.size))
        image = image.resize([round(side * scale) for side in image.size], Image.Resampling.BICUBIC)
        quality = 45 + index % 25  # varied, so that the detector does not overfit one quality
        image.save(output_directory / f"images/{index:05d}.webp", quality=quality, method=2)
        return scale

    with ThreadPoolExecutor() as executor:
        scales = list(executor.map(write_image, range(len(scenes)), scenes))
    coco = {
        "sources": [{"name": name, "terms": RESEARCH_ONLY_LICENSE} for name in SOURCES]
        + [{"name": f"{LABELLING_MODEL}, for model-labelled boxes", "terms": "apache-2.0"}],
        "categories": [{"id": 1, "name": "person"}],
        "images": [
            {
                "id": index,
                "file_name": f"images/{index:05d}.webp",
                "split": "validation" if scene.is_held_out else "train",
                "exhaustive": scene.is_exhaustive,
                "weight": scene.weight,
                "scale_range": scene.scale_range,
            }
            for index, scene in enumerate(scenes)
        ],
        "annotations": [
            {
                "image_id": index,
                "category_id": 1,
                "bbox": [round(v * scale, 2) for v in (left, top, right - left, bottom - top)],
                "iscrowd": int(is_ignored),
            }
            for index, (scene, scale) in enumerate(zip(scenes, scales, strict=True))
            for left, top, right, bottom, is_ignored in scene.boxes
        ],
    }
    (output_directory / ANNOTATIONS_FILE).write_text(json.dumps(coco))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
