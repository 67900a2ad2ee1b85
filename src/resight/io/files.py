"""Listing input files."""

import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from resight.errors import ResightError
from resight.io.atomic import TEMPORARY_NAME_PATTERN
from resight.io.images import IMAGE_SUFFIXES, has_image_signature
from resight.ops.skipping import SkipLog

type PathLike = str | os.PathLike[str]

log = logging.getLogger(__name__)


GALLERY_DATABASE_FILENAME = "gallery.sqlite"

_METADATA_NAME_PATTERN = re.compile(
    rf"\._.*|\.DS_Store|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini|{TEMPORARY_NAME_PATTERN.pattern}",
    re.DOTALL,
)


@dataclass
class FileListing:
    """The regular files of a source, and why each other entry is not read."""

    paths: list[str] = field(default_factory=list)
    skip_reasons: dict[str, str] = field(default_factory=dict)


def is_ignored_file(name: str) -> bool:
    """Whether `name` is hidden, or is an operating system's metadata file."""
    return name.startswith(".") or bool(_METADATA_NAME_PATTERN.fullmatch(name))


def is_gallery_directory(directory: PathLike) -> bool:
    return os.path.isfile(os.path.join(directory, GALLERY_DATABASE_FILENAME))


def list_directory_names(directory: Path) -> set[str]:
    """Return the names in `directory` that are not ignored; none if it is not a directory."""
    return (
        {n for n in os.listdir(directory) if not is_ignored_file(n)}
        if directory.is_dir()
        else set()
    )


def find_images(source: PathLike, skips: SkipLog | None = None) -> list[str]:
    """Return `source` if it is a file, else the images below it, sorted. Never empty.

    A file with an image's suffix is listed even if it is corrupt, so that reading it reports that.
    `skips` gets every entry that is not listed.
    """
    listing = list_files(source)
    if os.path.isfile(source):
        return listing.paths
    images = []
    for path in listing.paths:
        if has_image_suffix(path) or _is_readable_image(path):
            images.append(path)
        else:
            listing.skip_reasons[path] = "it is not an image"
    if not images:
        raise ResightError(
            f"no images in {os.fspath(source)}: expected JPEG, PNG, TIFF, BMP, WebP, AVIF or HEIC"
        )
    if skips is not None:
        skips.reasons |= listing.skip_reasons
    return images


def has_image_suffix(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES


def list_files(source: PathLike) -> FileListing:
    """List `source` if it is a file, else everything below it but system metadata, sorted."""
    root = os.fspath(source)
    if os.path.isfile(root):
        return FileListing([root])
    if not os.path.isdir(root):
        problem = "is not a regular file" if os.path.exists(root) else "does not exist"
        raise ResightError(f"{root} {problem}: give an image or a directory")
    if is_gallery_directory(root):
        raise ResightError(f"{root} is a gallery: expected images or videos")
    listing = FileListing()
    # Each directory with the real paths from the root to itself. Resolving is slow, so only links
    # are resolved. A stack, not recursion, so that any depth works.
    stack: list[tuple[str, tuple[str, ...]]] = [(root, (os.path.realpath(root),))]
    while stack:
        directory, real_paths = stack.pop()
        for entry in _scan_directory(directory, listing):
            real_path = (
                os.path.realpath(entry.path)
                if entry.is_symlink()
                else os.path.join(real_paths[-1], entry.name)
            )
            if is_gallery_directory(entry.path):
                listing.skip_reasons[entry.path] = "it is a gallery"
            elif real_path not in real_paths:  # else a symbolic link cycle
                stack.append((entry.path, (*real_paths, real_path)))
    listing.paths.sort()
    return listing


def _scan_directory(directory: str, listing: FileListing) -> list[os.DirEntry[str]]:
    """Add the files of `directory` to `listing`, and return its subdirectories."""
    try:
        entries = list(os.scandir(directory))
    except OSError as error:
        log.warning("cannot list the directory %s: %s", directory, error.strerror)
        listing.skip_reasons[directory] = f"the directory cannot be listed ({error.strerror})"
        return []
    subdirectories = []
    for entry in entries:
        if _METADATA_NAME_PATTERN.fullmatch(entry.name):
            continue
        try:
            if entry.name.startswith("."):
                listing.skip_reasons[entry.path] = "it is hidden; give its own path to read it"
            elif entry.is_file():
                listing.paths.append(entry.path)
            elif entry.is_dir():
                subdirectories.append(entry)
            else:
                listing.skip_reasons[entry.path] = "it is a broken link, a pipe or a device"
        except OSError as error:
            listing.skip_reasons[entry.path] = error.strerror or str(error)
    return subdirectories


def _is_readable_image(path: str) -> bool:
    try:
        return has_image_signature(path)
    except OSError:
        return False
