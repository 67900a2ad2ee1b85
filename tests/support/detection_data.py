"""A synthetic COCO dataset, and detector settings that train in seconds."""

import json

import numpy as np
from PIL import Image

TINY_DETECTOR_SETTINGS = {
    "start": "scratch",
    "export": False,
    "compile": False,
    "network.backbone": "test_resnet",
    "network.channels": 16,
    "mosaic.size": 64,
    "batch.images": 8,
}


def save_coco_dataset(directory, boxes_per_image, size=(64, 64), **image_fields):
    """Save noise images with a red rectangle for each (left, top, width, height, iscrowd)."""
    directory.mkdir()
    rng = np.random.default_rng(0)
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "person"}]}
    for image_id, boxes in enumerate(boxes_per_image):
        pixels = rng.integers(100, size=(size[1], size[0], 3), dtype=np.uint8)
        for *bbox, iscrowd in boxes:
            left, top, width, height = bbox
            pixels[top : top + height, left : left + width] = (240, 20, 20)
            coco["annotations"].append(
                {"image_id": image_id, "category_id": 1, "bbox": bbox, "iscrowd": iscrowd}
            )
        Image.fromarray(pixels).save(directory / f"{image_id}.png")
        coco["images"].append({"id": image_id, "file_name": f"{image_id}.png"} | image_fields)
    (directory / "annotations.json").write_text(json.dumps(coco))
    return directory
