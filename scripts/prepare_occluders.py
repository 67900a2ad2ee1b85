"""Build the occluders and the masked people that the bundled models' recipes train on.

    python scripts/prepare_occluders.py ~/datasets

It reads `duts`, `ccp` and `pennfudan` there, with their authors' masks, and writes:

- `occluders`: objects cut out of DUTS-TR, whole DUTS-TR images, and people cut out of Clothing
  Co-Parsing and of Penn-Fudan's `Penn*` scenes;
- `masked_people`: crops of those people with their masks, for the `person` recipe;
- `street_people`: the same crops as a directory per identity, for the `market` recipes;
- `more_street_people`: the people of Clothing Co-Parsing's images without a mask, in boxes that the
  bundled segmenter finds.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

import resight
from resight.io.images import read_image
from resight.ops.boxes import clip_box
from resight.type_aliases import Box

OBJECT_COUNT = 3000
OPAQUE_IMAGE_COUNT = 2500
# Penn-Fudan is closer to surveillance video than the fashion images are, so it is oversampled.
CROPS_PER_PEDESTRIAN = 3

type MaskedImage = tuple[str, Image.Image, Image.Image | None]


def create_mask_image(foreground: np.ndarray, image: Image.Image) -> Image.Image:
    return Image.fromarray(foreground.astype(np.uint8) * 255).resize(image.size)


def read_objects(datasets_directory: Path) -> Iterator[MaskedImage]:
    duts = datasets_directory / "duts/DUTS-TR"
    paths = sorted((duts / "DUTS-TR-Image").glob("*.jpg"))
    paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
    for path in paths[:OBJECT_COUNT]:
        foreground = np.asarray(read_image(duts / f"DUTS-TR-Mask/{path.stem}.png"))[..., 0] > 127
        if foreground.any():
            yield (
                f"object_{path.stem}",
                (image := read_image(path)),
                create_mask_image(foreground, image),
            )
    for path in paths[OBJECT_COUNT : OBJECT_COUNT + OPAQUE_IMAGE_COUNT]:
        yield f"flat_{path.stem}", read_image(path), None


def read_masked_people(datasets_directory: Path) -> Iterator[MaskedImage]:
    for label_path in sorted((datasets_directory / "ccp/annotations/pixel-level").glob("*.mat")):
        if (foreground := loadmat(label_path)["groundtruth"] > 0).any():
            image = read_image(datasets_directory / f"ccp/photos/{label_path.stem}.jpg")
            yield f"ccp_{label_path.stem}", image, create_mask_image(foreground, image)
    for path in sorted((datasets_directory / "pennfudan/PNGImages").glob("Penn*.png")):
        image = read_image(path)
        instance_ids = np.asarray(
            Image.open(datasets_directory / f"pennfudan/PedMasks/{path.stem}_mask.png")
        )
        for instance_id in np.unique(instance_ids[instance_ids > 0]):
            yield (
                f"{path.stem}_{instance_id}",
                image,
                create_mask_image(instance_ids == instance_id, image),
            )


def segment_unmasked_people(datasets_directory: Path) -> Iterator[MaskedImage]:
    annotated_names = {
        label_path.stem
        for label_path in (datasets_directory / "ccp/annotations/pixel-level").glob("*.mat")
    }
    images = [
        path
        for path in (datasets_directory / "ccp/photos").glob("*.jpg")
        if path.stem not in annotated_names
    ]
    for result in resight.segment(sorted(images), crf=False):
        if (foreground := result.mask > 127).any():
            image = read_image(result.path)
            yield f"ccp_{Path(result.path).stem}", image, create_mask_image(foreground, image)


def save_occluder(path: Path, image: Image.Image, mask: Image.Image | None) -> None:
    occluder = image.copy()
    if mask:
        occluder.putalpha(mask)
        occluder = occluder.crop(mask.getbbox())
    occluder.resize((180, 180)).save(path, quality=85, method=0)


def sample_padded_box(mask: Image.Image, rng: np.random.Generator) -> Box | None:
    """Return the bounding box of `mask` with random margins, as a detector's box has."""
    left, top, right, bottom = mask.getbbox()
    margins = rng.uniform(0, (0.3, 0.07, 0.3, 0.07)) * ((right - left, bottom - top) * 2)
    return clip_box((left, top, right, bottom) + margins * (-1, -1, 1, 1), mask.size)


def main(datasets_directory: Path) -> None:
    def prepare_output_path(name: str) -> Path:
        (datasets_directory / name).parent.mkdir(parents=True, exist_ok=True)
        return datasets_directory / name

    for name, image, mask in read_objects(datasets_directory):
        save_occluder(prepare_output_path(f"occluders/{name}.webp"), image, mask)
    rng = np.random.default_rng(0)
    for name, image, mask in read_masked_people(datasets_directory):
        save_occluder(prepare_output_path(f"occluders/{name}.webp"), image, mask)
        for crop_index in range(1 if name.startswith("ccp") else CROPS_PER_PEDESTRIAN):
            box = sample_padded_box(mask, rng)
            crop, crop_mask = (layer.crop(box).resize((128, 256)) for layer in (image, mask))
            crop.save(
                prepare_output_path(f"masked_people/images/{name}_{crop_index}.webp"), quality=80
            )
            crop_mask.convert("1", dither=Image.Dither.NONE).save(
                prepare_output_path(f"masked_people/masks/{name}_{crop_index}.png")
            )
        crop.save(prepare_output_path(f"street_people/{name}/0.webp"), quality=80)
    for name, image, mask in segment_unmasked_people(datasets_directory):
        crop = image.crop(sample_padded_box(mask, rng)).resize((128, 256))
        crop.save(prepare_output_path(f"more_street_people/{name}/0.webp"), quality=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
