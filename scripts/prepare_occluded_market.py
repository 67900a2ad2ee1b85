"""Copy Market-1501 and occlude a fixed fraction of its crops, for the MVI2P ablation.

    python scripts/prepare_occluded_market.py ~/datasets

It reads `market1501` and `occluders` (see prepare_occluders.py) there, and writes
`occluded_market`. As in Occluded-Duke, every query is occluded. Training and test crops use
disjoint occluders.
"""

import shutil
import sys
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from resight.io.files import find_images
from resight.io.images import read_crop
from resight.training.data.image_store import PixelStore
from resight.training.data.occluders import read_occluders
from resight.training.recipe import AugmentConfig
from resight.training.transforms.augmentation import augment_batch

# Directory name -> (occluded fraction, index of the occluder partition).
SPLITS = {"bounding_box_train": (0.25, 0), "query": (1.0, 1), "bounding_box_test": (0.1, 1)}
OCCLUSION_ONLY = AugmentConfig(shift=0, zoom=0, colour=0, blur=0, partial=0, occlude=1)


def main(datasets_directory: Path) -> None:
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    torch.manual_seed(0)
    occluders = read_occluders(str(datasets_directory / "occluders"), 128, datasets_directory)
    for name, (fraction, partition_index) in SPLITS.items():
        directory = shutil.copytree(
            datasets_directory / "market1501" / name, datasets_directory / "occluded_market" / name
        )
        paths = [path for path in find_images(directory) if not Path(path).name.startswith("-1")]
        occluder_store = PixelStore(occluders[partition_index::2], cpu)
        for batch in batched(
            (path for path in paths if rng.random() < fraction), 256, strict=False
        ):
            crops = PixelStore(np.stack([read_crop(path, 128, 64) for path in batch]), cpu)
            sampled_occluders = occluder_store.get_batch(
                rng.integers(len(occluder_store), size=len(batch))
            )
            images = augment_batch(
                crops.get_batch(range(len(batch))), sampled_occluders, OCCLUSION_ONLY
            ).images
            for path, image in zip(batch, (255 * images).round().byte(), strict=True):
                Image.fromarray(image.permute(1, 2, 0).numpy()).save(path, quality=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
