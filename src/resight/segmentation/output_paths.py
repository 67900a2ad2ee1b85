"""Planning output paths in a directory that mirrors the source tree."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from resight.errors import ResightError
from resight.io.files import PathLike, find_images
from resight.io.images import ImageLike, name_item_in_errors, read_image, to_image_iterable
from resight.io.outputs import is_own_output, validate_output_directory, validate_output_files
from resight.ops.skipping import SkipLog


@dataclass(frozen=True, slots=True)
class OutputTarget:
    """One image, and its output path without a suffix; None if nothing is written."""

    image: ImageLike
    stem: str | None

    @property
    def path(self) -> str | None:
        return self.image if isinstance(self.image, str) else None

    def get_output_path(self, suffix: str) -> Path | None:
        return None if self.stem is None else Path(self.stem + suffix)


def plan_output_targets(
    source: ImageLike | Iterable[ImageLike],
    out: PathLike | None,
    suffixes: Sequence[str],
    skips: SkipLog,
) -> list[OutputTarget]:
    """Return a target per image. Raises at once if an output would replace a user's file."""
    if out is not None:
        validate_output_directory(out)
    items: Iterable[ImageLike] = to_image_iterable(source)
    named = [
        pair for n, item in enumerate(items, 1) for pair in _list_named_images(item, n, out, skips)
    ]
    if out is None:
        return [OutputTarget(image, None) for image, _ in named]
    stems = _assign_unique_stems([name for _, name in named], suffixes)
    targets = [
        OutputTarget(p, os.path.join(out, stem)) for (p, _), stem in zip(named, stems, strict=True)
    ]
    validate_output_files(
        (target.get_output_path(suffix) for target in targets for suffix in suffixes),
        (target.path for target in targets),
    )
    return targets


def _list_named_images(
    item: ImageLike, number: int, out: PathLike | None, skips: SkipLog
) -> list[tuple[ImageLike, str]]:
    """Return the images of `item`, each with its path relative to the source."""
    if not isinstance(item, str | os.PathLike):
        with name_item_in_errors("source", number - 1):
            return [(read_image(item), f"picture_{number}")]  # a copy: callers reuse their buffers
    paths = find_images(item, skips)
    if os.path.isfile(item):
        return [(paths[0], os.path.basename(item))]
    if out is not None:
        paths = _exclude_previous_outputs(paths, item, out)
    return [(path, os.path.relpath(path, item)) for path in paths]


def _exclude_previous_outputs(paths: list[str], directory: PathLike, out: PathLike) -> list[str]:
    """Exclude generated files: `out` may be inside the source, and masks are not inputs."""
    root, target = Path(directory).resolve(), Path(out).resolve()
    if target == root:
        raise ResightError(f"{out} is the source itself: set `out` to another directory")
    if not target.is_relative_to(root):
        return paths
    output_prefix = os.path.join(directory, target.relative_to(root), "")
    return [path for path in paths if not (path.startswith(output_prefix) and is_own_output(path))]


def _assign_unique_stems(names: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """`a.jpg` gives `a`. If that collides, it keeps its suffix, and then gets a number."""
    base_stems = [os.path.splitext(name)[0] for name in names]
    stem_counts = Counter(map(_fold_name, base_stems))
    taken = {_fold_name(str(directory)) for name in names for directory in Path(name).parents}
    stems = []
    for name, stem in zip(names, base_stems, strict=True):
        first = stem if stem_counts[_fold_name(stem)] == 1 else name
        candidates = (first if n == 1 else f"{first}-{n}" for n in count(1))
        unique_stem = next(
            c for c in candidates if taken.isdisjoint(_fold_name(c + e) for e in suffixes)
        )
        taken.update(_fold_name(unique_stem + suffix) for suffix in suffixes)
        stems.append(unique_stem)
    return stems


def _fold_name(name: str) -> str:
    """Return a key that is equal for names that macOS or Windows treat as one file."""
    return unicodedata.normalize("NFC", name).casefold()
