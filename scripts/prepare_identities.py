"""Build the directories of identities that the `general` recipes train on.

    python scripts/prepare_identities.py ~/datasets

It reads `cuhk01`, `cuhk03`, `cuhk03_full`, `mot17` and `voc2012` there, and the `*street_people`
output of prepare_occluders.py, and adds one directory per identity under:

- `cuhk01_identities`;
- `cuhk03_identities`: each identity once, at full size where `cuhk03` has it;
- `mot17_identities`: up to 16 crops of each track of the training sequences;
- `single_view_identities`: upright people of VOC2012, Clothing Co-Parsing and Penn-Fudan.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

MOT17_TRAINING_SEQUENCES = ("04", "05", "10", "11", "13")
MOT17_PEDESTRIAN_CLASSES = (1, 7)
MAX_CROPS_PER_TRACK = 16
MAX_CROP_SIZE = (96, 192)
FULL_SIZE_CUHK03_IDENTITIES = 843

type LabelledCrop = tuple[str, Image.Image]


def read_cuhk01(datasets_directory: Path) -> Iterator[LabelledCrop]:
    for path in sorted(datasets_directory.glob("cuhk01/campus/*.png")):
        yield path.name[:4], Image.open(path)


def read_cuhk03(datasets_directory: Path) -> Iterator[LabelledCrop]:
    for path in sorted(datasets_directory.glob("cuhk03/detected/*/*.jpg")):
        yield f"{path.parent.name}_{path.name[:4]}", Image.open(path)
    for path in sorted(datasets_directory.glob("cuhk03_full/*.jpg")):
        if int(path.name[:4]) >= FULL_SIZE_CUHK03_IDENTITIES:
            yield path.name[:4], Image.open(path)


def read_mot17(datasets_directory: Path) -> Iterator[LabelledCrop]:
    """Yield crops that are at least half visible and 64 pixels high."""
    for sequence in MOT17_TRAINING_SEQUENCES:
        directory = datasets_directory / f"mot17/train/MOT17-{sequence}-FRCNN"
        annotations = np.loadtxt(directory / "gt/gt.txt", delimiter=",")
        is_pedestrian = np.isin(annotations[:, 7], MOT17_PEDESTRIAN_CLASSES)
        annotations = annotations[
            is_pedestrian & (annotations[:, 8] >= 0.5) & (annotations[:, 5] >= 64)
        ]
        rows_by_frame = defaultdict(list)
        for track_id in np.unique(annotations[:, 1]):
            rows = annotations[annotations[:, 1] == track_id]
            crop_count = min(MAX_CROPS_PER_TRACK, len(rows) // 4)
            for row in rows[np.linspace(0, len(rows) - 1, crop_count).astype(int)]:
                rows_by_frame[int(row[0])].append(row)
        for frame_index, rows in sorted(rows_by_frame.items()):
            frame = Image.open(directory / f"img1/{frame_index:06d}.jpg")
            for _, track_id, left, top, width, height, *_ in rows:
                box = np.clip([left, top, left + width, top + height], 0, frame.size * 2)
                yield f"{sequence}_{int(track_id)}", frame.crop(box.tolist())


def read_single_views(datasets_directory: Path) -> Iterator[LabelledCrop]:
    for path in sorted(datasets_directory.glob("*street_people/*/0.webp")):
        yield path.parent.name, Image.open(path)
    for path in sorted(datasets_directory.glob("voc2012/Annotations/*.xml")):
        for index, element in enumerate(ElementTree.parse(path).findall("object")):
            corners = ("xmin", "ymin", "xmax", "ymax")
            left, top, right, bottom = (float(element.findtext(f"bndbox/{c}")) for c in corners)
            is_upright = bottom - top > max(110, 1.9 * (right - left))
            if element.findtext("name") == "person" and is_upright:
                image = Image.open(datasets_directory / f"voc2012/JPEGImages/{path.stem}.jpg")
                yield f"{path.stem}_{index}", image.crop((left, top, right, bottom))


def write_crops(crops: Iterator[LabelledCrop], output_directory: Path, quality: int) -> None:
    for index, (identity, image) in enumerate(crops):
        (output_directory / identity).mkdir(parents=True, exist_ok=True)
        size = tuple(map(min, image.size, MAX_CROP_SIZE, strict=False))
        image.convert("RGB").resize(size, Image.Resampling.BICUBIC).save(
            output_directory / identity / f"{index:05d}.webp", quality=quality, method=2
        )


def main(datasets_directory: Path) -> None:
    write_crops(read_cuhk01(datasets_directory), datasets_directory / "cuhk01_identities", 85)
    write_crops(read_cuhk03(datasets_directory), datasets_directory / "cuhk03_identities", 85)
    write_crops(read_mot17(datasets_directory), datasets_directory / "mot17_identities", 82)
    write_crops(
        read_single_views(datasets_directory), datasets_directory / "single_view_identities", 75
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
