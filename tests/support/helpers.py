"""Synthetic datasets, and settings small enough to train in a second."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from resight.datasets.synthetic import draw_synthetic_person

REPOSITORY_ROOT = Path(__file__).parents[2]

CONFUSES_IDENTITIES_1_AND_2 = pytest.mark.xfail(
    reason="the bundled model scores synthetic identities 1 and 2 at 0.67, above its thresholds",
    raises=AssertionError,
    strict=True,
)
TINY_REID_SETTINGS = {
    "start": "scratch",
    "epochs": 2,
    "export": False,
    "network.backbone": "test_vit",
    "network.height": 64,
    "network.width": 32,
    "batch.people": 4,
}
TINY_DMF_SETTINGS = {
    "start": "scratch",
    "epochs": 1,
    "validation": 0.2,
    "network.backbone": "test_resnet",
    "network.height": 64,
    "network.width": 64,
    "network.channels": 8,
    "batch.images": 8,
}


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    def assert_error(self, *phrases):
        """Assert exit code 2, an empty stdout, and one error line that holds all `phrases`."""
        errors = [line for line in self.stderr.splitlines() if line.startswith("error: ")]
        assert (self.exit_code, self.stdout, len(errors)) == (2, "", 1), self
        assert self.stderr.splitlines()[-1] == errors[0]
        assert all(phrase in errors[0] for phrase in phrases), errors[0]
        return True


def build_set_flags(settings):
    values = {key: str(v).lower() if isinstance(v, bool) else v for key, v in settings.items()}
    return [word for key, value in values.items() for word in ("--set", f"{key}={value}")]


def save_synthetic_crop(path, identity, view=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_synthetic_person(identity, view).save(path)
    return path


def save_synthetic_dataset(directory, identities, view_count):
    """`identities` is a count or a list of names."""
    names = (
        [f"person_{n:02}" for n in range(identities)] if isinstance(identities, int) else identities
    )
    for identity, name in enumerate(names):
        for view in range(view_count):
            save_synthetic_crop(directory / name / f"{view}.png", identity, view)
    return directory


def save_mask_dataset(directory, count):
    """A red rectangle on noise."""
    rng = np.random.default_rng(0)
    for subdirectory in ("images", "masks"):
        (directory / subdirectory).mkdir(parents=True)
    for index in range(count):
        image, mask = rng.integers(120, size=(60, 80, 3), dtype=np.uint8), np.zeros((60, 80))
        top, left = rng.integers(30, size=2)
        mask[top : top + 28, left : left + 36] = 1
        image[mask > 0] = (230, 20, 20)
        Image.fromarray(image).save(directory / f"images/{index}.png")
        Image.fromarray(mask > 0).save(directory / f"masks/{index}.png")
    return directory


def require_dataset(name):
    """A public dataset under $RESIGHT_DATASETS, by default ~/datasets; else skip the test."""
    directory = Path(os.environ.get("RESIGHT_DATASETS", Path.home() / "datasets"), name)
    if not directory.is_dir():
        pytest.skip(f"needs the public dataset {name} in {directory.parent}")
    return directory


def require_sample_files(name):
    """Third-party samples under $RESIGHT_SAMPLES, by default beside the checkout; else skip."""
    directory = Path(
        os.environ.get("RESIGHT_SAMPLES", REPOSITORY_ROOT.parent / "shared/data"), name
    )
    if not directory.exists():
        pytest.skip(f"needs the third-party samples {name} in {directory.parent}")
    return directory
