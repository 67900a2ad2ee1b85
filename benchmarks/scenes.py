"""How often an image is taken for a scene, by default.

    python benchmarks/scenes.py DATASETS_DIR [--validate]

Crops should never be. Large crops, for which the detector decides, are true boxes that are too
large to be crops by size alone; enlarged ones are scaled to a long side of 600. A screenshot is a
scene on a white 1080x2340 page. `--validate` uses the images on which the rule was chosen.
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from detection import MOT_VALIDATION_SEQUENCES, Scene, read_mot_scenes, read_voc_scenes
from PIL import Image, ImageOps
from timing import print_table

from resight.detection.scenes import has_crop_size, is_scene_image
from resight.io.images import read_image

MAX_IMAGE_COUNT = 200  # per set that needs the detector
ENLARGED_SIDE = 600
SCREEN_SIZE = (1080, 2340)

type Images = Iterable[Image.Image]


def iter_large_crops(scenes: Iterable[Scene]) -> Iterator[Image.Image]:
    for scene in scenes:
        boxes = scene.boxes_xyxy[~scene.is_ignored].astype(int).tolist()
        boxes = [box for box in boxes if not has_crop_size((box[2] - box[0], box[3] - box[1]))]
        image = read_image(scene.path) if boxes else None
        yield from (image.crop(tuple(box)) for box in boxes)


def list_image_sets(datasets: Path, is_validation: bool) -> tuple[dict[str, Images], ...]:
    """Return the crops and the scenes, by the name of their set."""

    def read_images(pattern: str, step: int = 1) -> Iterator[Image.Image]:
        return map(read_image, sorted(datasets.glob(pattern))[::step])

    def enlarge(images: Images) -> Iterator[Image.Image]:
        return (ImageOps.contain(image, (ENLARGED_SIDE, ENLARGED_SIDE)) for image in images)

    def read_mot(step: int) -> Iterator[Scene]:
        for number in MOT_VALIDATION_SEQUENCES if is_validation else ("02", "09"):
            yield from read_mot_scenes(datasets / f"mot17/train/MOT17-{number}-FRCNN", step)

    identities = "0[0-2]?" if is_validation else "0[3-6]?"
    street = f"pennfudan/PNGImages/{'Penn' if is_validation else 'Fudan'}*"
    voc = list(read_voc_scenes(datasets / "voc2012"))[is_validation::2]
    crops = {
        "MOT17, large": islice(iter_large_crops(read_mot(12)), MAX_IMAGE_COUNT),
        "VOC2012, large": iter_large_crops(voc),
    }
    for kind in ("whole", "occluded", "partial"):
        images = read_images(f"partial_reid/{kind}_body_images/{identities}_*", 2)
        crops[f"Partial-REID {kind}, enlarged"] = enlarge(images)
    if not is_validation:
        crops |= {
            "Market-1501 queries": read_images("market1501/query/*.jpg"),
            "Partial-REID": read_images("partial_reid/*/*.jpg"),
            "WARD": read_images("ward/*.png"),
            "PKU-Reid": read_images("pku_reid_part/**/*.png"),
            "CUHK01": read_images("cuhk01/**/*.png"),
            "CUHK03": read_images("cuhk03/**/*.jpg"),
        }
    scenes = {
        "Penn-Fudan": read_images(street),
        "MOT17 frames": (read_image(scene.path) for scene in read_mot(100)),
        "Screenshots": (
            ImageOps.pad(image, SCREEN_SIZE, color="white") for image in read_images(street, 2)
        ),
        "Street fashion portraits": islice(read_images("ccp/photos/*", 20), is_validation, None, 2),
    }
    return crops, scenes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--validate", action="store_true")
    arguments = parser.parse_args()
    image_sets = list_image_sets(arguments.datasets, arguments.validate)
    for title, images_by_name in zip(("Crops", "Scenes"), image_sets, strict=True):
        results = {name: [*map(is_scene_image, images)] for name, images in images_by_name.items()}
        rows = ((name, f"{sum(flags)} of {len(flags)}") for name, flags in results.items())
        print_table((title, "Taken for a scene"), *rows)


if __name__ == "__main__":
    main()
