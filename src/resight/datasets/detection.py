"""Images with person boxes, in COCO's JSON format."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from resight.datasets.samples import OWNER_LICENSE
from resight.errors import ResightError
from resight.io.files import PathLike

ANNOTATIONS_FILE = "annotations.json"

Positive = Annotated[float, Meta(gt=0)]


class _CocoImage(msgspec.Struct):
    id: int
    file_name: str
    # The rest extend COCO's format.
    split: Literal["train", "validation"] = "train"
    exhaustive: bool = True
    weight: Positive = 1.0
    scale_range: tuple[Positive, Positive] = (0.3, 1.3)


class _CocoAnnotation(msgspec.Struct):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: int = 0


class _CocoCategory(msgspec.Struct):
    id: int
    name: str


class _CocoSource(msgspec.Struct):
    name: str
    terms: str


class _CocoFile(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory]
    sources: list[_CocoSource] = []


@dataclass(frozen=True, slots=True)
class PersonBox:
    box_xyxy: tuple[float, float, float, float]
    is_ignored: bool


@dataclass(frozen=True, slots=True)
class AnnotatedImage:
    path: str
    boxes: tuple[PersonBox, ...]
    is_exhaustive: bool  # whether every person has a box
    weight: float  # the relative sampling probability
    scale_range: tuple[float, float]  # of the random rescaling in training


@dataclass(frozen=True)
class DetectionDataset:
    licenses: tuple[tuple[str, str], ...]  # (source name, terms)
    train: tuple[AnnotatedImage, ...]
    validation: tuple[AnnotatedImage, ...]


def read_detection_dataset(source: PathLike) -> DetectionDataset:
    """Read the `person` boxes of a COCO file, or of a directory's `annotations.json`.

    Image paths are relative to the file. `iscrowd` marks a box to ignore.
    """
    path = Path(source, ANNOTATIONS_FILE) if Path(source).is_dir() else Path(source)
    try:
        coco = msgspec.json.decode(path.read_text("utf-8-sig"), type=_CocoFile)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise ResightError(f"cannot read {path} as COCO annotations: {error}") from error
    person_ids = {category.id for category in coco.categories if category.name.lower() == "person"}
    if not person_ids:
        names = [category.name for category in coco.categories]
        raise ResightError(f"{path} has the categories {names}: expected one named 'person'")
    boxes = defaultdict(list)
    for annotation in coco.annotations:
        if annotation.category_id in person_ids:
            left, top, width, height = annotation.bbox
            box = PersonBox((left, top, left + width, top + height), bool(annotation.iscrowd))
            boxes[annotation.image_id].append(box)
    train, validation = (
        tuple(
            AnnotatedImage(
                str(path.parent / image.file_name),
                tuple(boxes[image.id]),
                image.exhaustive,
                image.weight,
                image.scale_range,
            )
            for image in coco.images
            if image.split == split
        )
        for split in ("train", "validation")
    )
    sources = coco.sources or [_CocoSource(path.resolve().parent.name, OWNER_LICENSE)]
    return DetectionDataset(tuple((s.name, s.terms) for s in sources), train, validation)
