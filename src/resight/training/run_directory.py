"""Locking a run directory, and checking that its settings do not change on resume."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from resight.errors import ResightError
from resight.io.atomic import remove_path, write_atomically
from resight.io.files import is_ignored_file
from resight.io.outputs import validate_output_directory
from resight.model_card import CARD_FILENAME
from resight.training.engine.checkpoint import CHECKPOINT_FILENAME
from resight.training.engine.logger import METRICS_FILENAME, TENSORBOARD_DIRECTORY
from resight.training.recipe import BaseRecipe, flatten_settings

RECIPE_FILENAME = "recipe.toml"
INPUTS_FILENAME = "inputs.toml"
_LOCK_FILENAME = ".lock"
# The teacher is compared by its digest.
_MUTABLE_SETTINGS = ("export", "compile", "keep_best", "teacher")


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Lock `directory`. If the run fails before its first checkpoint, remove its files."""
    existed = directory.exists()
    if existed and not directory.is_dir():
        raise ResightError(f"out={str(directory)!r} is a file: expected a directory")
    if (
        existed
        and not (directory / INPUTS_FILENAME).exists()
        and not all(map(is_ignored_file, os.listdir(directory)))
    ):
        raise ResightError(
            f"out={str(directory)!r} is not empty and contains no run: use a new directory"
        )
    validate_output_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / _LOCK_FILENAME).acquire(blocking=False)
    except Timeout:
        raise ResightError(
            f"out={str(directory)!r} is locked by another run: wait for it, or stop it"
        ) from None
    try:
        with lock:
            for partial_path in directory.glob(".*.partial"):
                remove_path(partial_path)
            yield
    except BaseException:
        if (
            not (directory / CHECKPOINT_FILENAME).exists()
            and not (directory / CARD_FILENAME).exists()
        ):
            for name in (
                RECIPE_FILENAME,
                INPUTS_FILENAME,
                METRICS_FILENAME,
                TENSORBOARD_DIRECTORY,
                _LOCK_FILENAME,
            ):
                remove_path(directory / name)
            if not existed and not os.listdir(directory):
                directory.rmdir()
        raise


def record_run_settings(directory: Path, recipe: BaseRecipe, input_digests: dict[str, str]) -> None:
    """Write `recipe` and `input_digests`; raise if a resumed run recorded different ones."""
    if (directory / CHECKPOINT_FILENAME).exists() or (directory / CARD_FILENAME).exists():
        recorded = _read_settings(directory / RECIPE_FILENAME) | _read_settings(
            directory / INPUTS_FILENAME
        )
        current = (
            dict(flatten_settings(msgspec.json.decode(msgspec.json.encode(recipe)))) | input_digests
        )
        changes = [
            f"{key} was {recorded[key]!r} and is now {value!r}"
            for key, value in current.items()
            if key not in _MUTABLE_SETTINGS and recorded.get(key, value) != value
        ]
        if changes:
            raise ResightError(
                f"out={str(directory)!r} contains another run ({'; '.join(changes)}): "
                "use a new directory"
            )
    for name, content in ((INPUTS_FILENAME, input_digests), (RECIPE_FILENAME, recipe)):
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(msgspec.toml.encode(content))


def _read_settings(path: Path) -> dict[str, Any]:
    return dict(flatten_settings(tomllib.loads(path.read_text(encoding="utf-8-sig"))))
