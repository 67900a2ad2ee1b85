"""Dataset statistics, unreadable files and duplicates."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from resight.datasets.masks import MaskDataset, read_image_mask_pair
from resight.datasets.samples import PUBLISHED_COUNTS, Dataset
from resight.datasets.splits import find_singleton_identities
from resight.io.images import read_image
from resight.model_card import (
    compute_file_sha256,
)
from resight.ops.batching import map_parallel, skip_unreadable
from resight.progress import track_progress


def audit_dataset(dataset: Dataset) -> dict[str, Any]:
    """Count the splits, and read every file to find what would distort training or a score."""
    splits = {"train": dataset.train, "query": dataset.query, "gallery": dataset.gallery}
    paths = list(dict.fromkeys(sample.path for split in splits.values() for sample in split))

    test_identities = {sample.identity for sample in dataset.query + dataset.gallery}
    report: dict[str, Any] = {
        "name": dataset.name,
        "terms": dataset.license,
        "layout": dataset.layout,
    }
    for name, split in splits.items():
        report[name] = {
            "images": len(split),
            "people": len({sample.identity for sample in split}),
            "cameras": len({sample.camera for sample in split} - {None}),
        }
    if dataset.name in PUBLISHED_COUNTS:
        counts = tuple(map(len, splits.values()))
        report["has_published_counts"] = counts == PUBLISHED_COUNTS[dataset.name]
    return report | {
        **_check_files(paths, read_image),
        "people_with_one_image": find_singleton_identities(dataset.train),
        "people_in_train_and_test": sorted(
            test_identities & {sample.identity for sample in dataset.train}
        ),
    }


def audit_mask_dataset(dataset: MaskDataset) -> dict[str, Any]:
    splits = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
    pairs = {pair.path: pair for split in splits.values() for pair in split}
    return {
        "name": dataset.name,
        "terms": dataset.license,
        "images": len(pairs),
        **{name: len(split) for name, split in splits.items() if dataset.train != dataset.test},
        **_check_files(list(pairs), lambda path: read_image_mask_pair(pairs[path])),
        "unpaired": list(dataset.unpaired),
    }


def _check_files(paths: Sequence[str], read: Callable[[str], object]) -> dict[str, Any]:
    """Return the files that `read` fails on, and the groups of duplicates."""

    def compute_digest(path: str) -> str:
        read(path)
        return compute_file_sha256(path)

    paths_by_digest: dict[str | None, list[str]] = defaultdict(list)
    digests = map_parallel(skip_unreadable(compute_digest), paths, os.process_cpu_count() or 1)
    with track_progress("checking", len(paths)) as advance:
        for path, digest in zip(paths, digests, strict=True):
            paths_by_digest[digest].append(path)
            advance(1)
    return {
        "broken": paths_by_digest.pop(None, []),
        "duplicates": [group for group in paths_by_digest.values() if len(group) > 1],
    }
