"""The examples of release 0.4.0, and the files that they name, built through the public API."""

import re
import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import av
import pytest
from PIL import Image

import resight

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@dataclass(frozen=True)
class Example:
    """One table of examples-0.4.0.toml, which documents the fields."""

    name: str
    document: str
    language: str
    code: str
    excluded: dict = field(default_factory=dict)
    stdout: tuple = ()
    output_files: tuple = ()
    entry_count_change: int | None = None
    remove: tuple = ()
    alternatives: bool = False
    requires_server: bool = False

    def get_commands(self, *, excluded=False):
        """Return the shell commands that are run or, with `excluded=True`, those that are not."""
        commands = filter(None, self.code.replace("\\\n", "").splitlines())
        return [line for line in commands if line.startswith(tuple(self.excluded)) == excluded]


TABLES = tomllib.loads(Path(__file__).with_name("examples-0.4.0.toml").read_text("utf-8"))
EXAMPLES = {name: Example(name, **table) for name, table in TABLES.items()}


def pytest_generate_tests(metafunc):
    offline_examples = [example for example in EXAMPLES.values() if not example.requires_server]
    for parameter_name, language in (("shell_example", "sh"), ("python_example", "python")):
        if parameter_name in metafunc.fixturenames:
            selected = [
                pytest.param(example, id=example.name)
                for example in offline_examples
                if example.language == language and example.get_commands()
            ]
            metafunc.parametrize(parameter_name, selected)


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


def save_identity_dataset(demo_gallery, output_directory):
    """Save 24 identities with 2 images each: the demo's 12, and copies with swapped channels."""
    for path in demo_gallery.glob("*/view_[01].png"):
        image = Image.open(path).convert("RGB")
        for suffix, variant in (("", image), ("_bgr", Image.merge("RGB", image.split()[::-1]))):
            identity_directory = output_directory / f"{path.parent.name}{suffix}"
            identity_directory.mkdir(parents=True, exist_ok=True)
            variant.save(identity_directory / path.name)


def save_mask_dataset(image_paths, output_directory):
    """Save images and rectangular masks in the layout of ECSSD."""
    for name in ("images", "ground_truth_mask"):
        (output_directory / name).mkdir(parents=True)
    for index, path in enumerate(image_paths):
        image = Image.open(path)
        image.save(output_directory / f"images/{index:04}.jpg")
        mask = Image.new("L", image.size)
        mask.paste(255, (24, 8, 72, 184))
        mask.save(output_directory / f"ground_truth_mask/{index:04}.png")


def save_video(image_path, output_path):
    """Save one second of a static scene, so that the detector runs on one frame only."""
    scene = Image.new("RGB", (640, 208), (150, 150, 146))
    scene.paste(Image.open(image_path), (272, 8))
    output_path.parent.mkdir()
    with av.open(output_path, "w") as container:
        stream = container.add_stream("libx264", rate=4, width=scene.width, height=scene.height)
        for _ in range(4):
            container.mux(stream.encode(av.VideoFrame.from_image(scene)))
        container.mux(stream.encode())


def extract_stored_model(archive_name, output_directory, temporary_directory):
    """Extract the small model in a tests/stored archive to `output_directory`."""
    shutil.unpack_archive(STORED_DIRECTORY / archive_name, temporary_directory)
    (card_path,) = temporary_directory.rglob("model.json")
    shutil.copytree(card_path.parent, output_directory)


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory, model):
    """Every input that an example names. Read-only: tests get a copy."""
    root = tmp_path_factory.mktemp("inputs")
    extract_stored_model("gallery-1-model-1.zip", root / "MODEL", tmp_path_factory.mktemp("zip"))
    # Only the demo's images are used, so its search can use the small model.
    demo = resight.demo(root / "resight-demo", model=root / "MODEL")
    target_directory = demo.gallery / "person_03"
    target_image = target_directory / "view_0.png"

    for name in ("photo.jpg", "query.jpg", "QUERY"):
        Image.open(demo.query).save(root / name, "JPEG", quality=95)
    shutil.copy(target_image, root / "MATCH")
    for identity in ("person_01", "person_02", "person_03", "person_04"):
        shutil.copytree(demo.gallery / identity, root / "SOURCE" / identity)
    shutil.copytree(root / "SOURCE", root / "DATASET")
    # 16 images, the minimum for int8 calibration.
    shutil.copytree(root / "SOURCE", root / "crops", ignore=shutil.ignore_patterns("person_03"))
    shutil.copytree(target_directory, root / "crops", dirs_exist_ok=True)
    save_identity_dataset(demo.gallery, root / "people")
    save_mask_dataset(sorted(target_directory.iterdir()), root / "ECSSD")
    save_video(target_image, root / "videos/hall.mp4")

    extract_stored_model("segmenter-1.zip", root / "my-segmenter", tmp_path_factory.mktemp("zip"))
    for name in ("NEW_MODEL", "my-model", "model"):
        shutil.copytree(root / "MODEL", root / name)

    with resight.Gallery(root / "G", create=True, model=model) as gallery:
        labels = {"camera": "door", "time": "2026-06-01T12:00"}
        resight.index(target_directory, gallery, **labels)
        resight.index(demo.gallery / "person_05", gallery, person="Zoë", **labels)
    return root


@pytest.fixture
def enter_working_directory(input_directory, tmp_path_factory, monkeypatch):
    """Return a function that changes to a new copy of the inputs that `example` names."""

    def enter_directory(example):
        directory = tmp_path_factory.mktemp(example.name)
        names = set(re.findall(r"[\w.-]+", example.code)) - set(example.remove)
        for path in input_directory.iterdir():
            if path.name in names:
                (shutil.copytree if path.is_dir() else shutil.copy)(path, directory / path.name)
        monkeypatch.chdir(directory)

    return enter_directory
