"""The crops of the cross-camera benchmarks, embedded once per model and cached."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from resight import Model


@dataclass(frozen=True)
class Crops:
    embeddings: np.ndarray
    visibility: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> Crops:
        return Crops(*(column[rows] for column in vars(self).values()))


type LabelledPath = tuple[Path, int, str]  # with its identity and camera


def list_ward(datasets: Path) -> list[LabelledPath]:
    """Every fourth file, because consecutive frames are nearly equal."""
    paths = sorted(datasets.glob("ward/*.png"))[::4]
    return [(path, int(path.name[:4]), path.name[4:8]) for path in paths]


def list_pku(datasets: Path) -> list[LabelledPath]:
    paths = sorted(datasets.glob("pku_reid_part/**/*.png"))
    return [(path, int(path.parent.name), path.name[:2]) for path in paths]


def list_partial_reid(datasets: Path) -> list[LabelledPath]:
    """The set has no cameras; the labels are "occluded" and "whole"."""
    return [
        (path, int(path.name[:3]), kind)
        for kind in ("occluded", "whole")
        for path in sorted(datasets.glob(f"partial_reid/{kind}_body_images/*.jpg"))
    ]


def list_market(datasets: Path) -> list[LabelledPath]:
    """Every eighth gallery crop of the test identities."""
    paths = sorted(datasets.glob("market1501/bounding_box_test/[01]*.jpg"))
    paths = [path for path in paths if int(path.name[:4])][::8]
    return [(path, int(path.name[:4]), path.name[5:7]) for path in paths]


DATASETS: dict[str, Callable[[Path], list[LabelledPath]]] = {
    "WARD": list_ward,
    "PKU-Reid": list_pku,
    "Partial-REID": list_partial_reid,
    "Market-1501": list_market,
}


def embed_crops(datasets: Path, name: str, model: Model, *, greyscale: bool = False) -> Crops:
    """Embed one of `DATASETS`. The result is cached in `datasets`/embeddings."""
    paths, identities, cameras = zip(*DATASETS[name](datasets), strict=True)
    digest = model.card.sha256.get("model.onnx", "")[:8]
    key = f"{model.card.fingerprint}-{digest}-{name}{'-greyscale' * greyscale}"
    cache_path = datasets / "embeddings" / f"{key}.npz"
    if not cache_path.exists():
        images = (Image.open(path).convert("L" if greyscale else "RGB") for path in paths)
        outputs = model.compute_outputs(images, ["embedding", "visibility"])
        cache_path.parent.mkdir(exist_ok=True)
        np.savez(cache_path, *outputs)
    return Crops(*np.load(cache_path).values(), np.array(identities), np.array(cameras))
