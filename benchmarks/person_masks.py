"""A segmenter's mask IoU on Penn-Fudan, and its box IoU on Partial-REID's occluded images.

python benchmarks/person_masks.py PENNFUDAN_DIR PARTIAL_DIR BOXES.csv [SEGMENTER]

BOXES.csv has the columns image, left, top, right and bottom: the location of each Partial-REID
partial image within its occluded image.
"""

import csv
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from timing import print_table

import resight
from resight.datasets.masks import read_mask_dataset
from resight.io.images import read_image
from resight.metrics.masks import MaskScorer
from resight.ops.boxes import clip_box, compute_box_iou
from resight.type_aliases import Box

MARGINS = (0, 0.1)  # on each side, as a fraction of the person's box


def iter_pedestrians(
    directory: str, prefix: str, margin: float
) -> Iterator[tuple[Image.Image, np.ndarray]]:
    """Yield each instance's crop and mask. Other instances in the crop count as background."""
    for pair in read_mask_dataset(directory).test:
        if Path(pair.path).name.startswith(prefix):
            scene, instance_map = read_image(pair.path), np.asarray(Image.open(pair.mask_path))
            for instance_id in np.unique(instance_map[instance_map > 0]):
                mask = Image.fromarray((instance_map == instance_id) * np.uint8(255))
                corners = np.reshape(mask.getbbox(), (2, 2))
                corners = corners + np.outer((-margin, margin), corners[1] - corners[0])
                box = clip_box(corners.ravel(), scene.size)
                yield scene.crop(box), np.asarray(mask.crop(box))


def compute_mask_iou(instances: Sequence[tuple], segmenter: resight.Segmenter, crf: bool) -> float:
    scorer = MaskScorer()
    segments = resight.segment([crop for crop, _ in instances], crf=crf, model=segmenter)
    for segment, (_, ground_truth) in zip(segments, instances, strict=True):
        scorer.add_image(segment.mask, ground_truth)
    return scorer.compute_scores("").iou


def read_boxes(partial: str, file: str) -> dict[Path, Box]:
    with open(file, newline="") as csv_file:
        return {
            Path(partial, "occluded_body_images", row["image"]): tuple(
                int(row[side]) for side in ("left", "top", "right", "bottom")
            )
            for row in csv.DictReader(csv_file)
        }


def compute_mean_box_iou(predictions: Sequence[Box], ground_truth: Sequence[Box]) -> float:
    return compute_box_iou(predictions, ground_truth).diagonal().mean()


def main(pennfudan: str, partial: str, boxes_file: str, model: str | None = None) -> None:
    segmenter, rows = resight.load_segmenter(model, "cpu"), []
    for margin in MARGINS:
        instances = list(iter_pedestrians(pennfudan, "Fudan", margin))
        scores = (compute_mask_iou(instances, segmenter, crf) for crf in (False, True))
        rows.append((f"Mask IoU, {len(instances)} Fudan crops, {margin:.0%} margin", *scores))
    boxes = read_boxes(partial, boxes_file)
    ground_truth = list(boxes.values())
    crops = (resight.crop(list(boxes), crf=crf, model=segmenter) for crf in (False, True))
    scores = (
        compute_mean_box_iou([crop.box_xyxy for crop in predictions], ground_truth)
        for predictions in crops
    )
    rows.append((f"Box IoU, {len(boxes)} Partial-REID images", *scores))
    print_table(
        ("", "Without the CRF", "With it"),
        *((name, f"{without_crf:.3f}", f"{with_crf:.3f}") for name, without_crf, with_crf in rows),
    )
    full_image_iou = compute_mean_box_iou(
        [(0, 0, *read_image(path).size) for path in boxes], ground_truth
    )
    print(f"The full image as the box: {full_image_iou:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
