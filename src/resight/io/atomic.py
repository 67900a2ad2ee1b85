"""Atomic writes, and deleting the temporary files of a killed process."""

import contextlib
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from resight.errors import ResightError

TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{12}\.partial")


@contextlib.contextmanager
def write_atomically(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, for a file or a directory, and rename it to `target` on success.

    This replaces any file. For a path that a user chose, call `outputs.write_output`.
    """
    if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
        yield Path(target)  # a pipe or a device, which a rename would destroy
        return
    final_path = Path(target).resolve()
    staging_directory = final_path.with_name(f".{secrets.token_hex(6)}.partial")
    temporary_path = staging_directory / final_path.name
    try:
        _create_directories(final_path.parent)
        staging_directory.mkdir(mode=0o700)
        with _lock_path(staging_directory, blocking=True):
            yield temporary_path
            for path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            if final_path.exists():
                shutil.copymode(final_path, temporary_path)  # a private file stays private
            temporary_path.replace(final_path)
    except OSError as error:
        raise ResightError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def remove_stale_temporaries(directory: Path) -> None:
    """Delete what `write_atomically` left in `directory` when its process was killed."""
    try:
        names = list(filter(TEMPORARY_NAME_PATTERN.fullmatch, os.listdir(directory)))
    except OSError:
        return
    for path in (directory / name for name in names):
        with contextlib.suppress(OSError):
            # A live writer locks its directory before it adds anything to it.
            if path.is_file() or os.listdir(path):
                with _lock_path(path, blocking=False) as is_locked:
                    if is_locked:
                        remove_path(path)


def remove_path(path: Path) -> None:
    """Delete a file or a directory, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


@contextlib.contextmanager
def _lock_path(path: Path, blocking: bool) -> Iterator[bool]:
    """Yield whether an exclusive lock was acquired. The kernel releases it if the process dies."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor, is_locked = os.open(path, os.O_RDONLY), False
    try:
        with contextlib.suppress(OSError):  # held by a writer, or a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)


def _create_directories(directory: Path) -> None:
    """Unlike `mkdir(parents=True)`, this does not recurse, so any depth works."""
    missing = []
    while not directory.exists():
        missing.append(directory)
        directory = directory.parent
    for path in reversed(missing):
        path.mkdir(exist_ok=True)
