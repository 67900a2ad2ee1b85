"""Reading a re-identification dataset: a benchmark, a manifest or any labelled directory tree."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from resight.datasets.benchmarks import market, mars, occluded, two_views
from resight.datasets.directories import find_dataset_images, read_directory_tree
from resight.datasets.manifest import read_manifest
from resight.datasets.samples import Dataset
from resight.errors import ResightError
from resight.io.files import PathLike, has_image_suffix, list_directory_names

log = logging.getLogger(__name__)

_BENCHMARK_READERS = (
    market.read_occluded_duke,
    market.read_cuhk03,
    market.read_market,
    market.read_msmt17,
    mars.read_mars,
    occluded.read_p_duke,
    occluded.read_partial_reid,
    occluded.read_occluded_reid,
    occluded.read_partial_ilids,
    two_views.read_viper,
    two_views.read_prid,
    two_views.read_ilids_vid,
    two_views.read_grid,
)
# How far to look for a benchmark below the directories that unpacking adds.
_MAX_SEARCH_DEPTH, _MAX_SEARCHED_NAME_COUNT = 3, 20


def read_dataset(
    source: PathLike, protocol: str | None = None, layout: str | None = None
) -> Dataset:
    """List the crops of `source` under one protocol, by default its first, and log the reading."""
    trials = select_trials(read_protocols(source, layout), protocol)
    if len(trials) > 1:
        raise ResightError(
            f"protocol={protocol!r} is for scoring only: choose one, such as {trials[0].protocol}"
        )
    return trials[0]


def read_protocols(
    source: PathLike, layout: str | None = None, paths: Sequence[str] = ()
) -> list[Dataset]:
    """Return one dataset per protocol, the default first.

    Args:
        source: A directory or a CSV manifest.
        layout: A pattern for the paths below `source`; by default it is inferred.
        paths: Paths below `source` to label in place of the files on disk.
    """
    root = Path(source)
    if not paths:
        if not root.exists():
            raise ResightError(f"{root} does not exist: give a dataset's directory or a manifest")
        if root.is_file() and layout:
            raise ResightError(f"`layout` is for a directory, and {root} is a file: omit it")
        if not (layout or root.is_file()) and (benchmark := _find_benchmark(root)):
            return benchmark
    if root.is_file():
        datasets = read_manifest(root)
    else:
        datasets = read_directory_tree(root, paths or find_dataset_images(root), layout)
    dataset = datasets[0]
    if len(identities := {sample.identity for sample in dataset.samples}) < 2:
        raise ResightError(
            f"expected at least 2 identities in {root}, got {sorted(identities)} with "
            f"{dataset.layout}: add identities" + ", or set `layout`" * (not root.is_file())
        )
    if dataset.name == "CUHK01" and "{camera:3}" in dataset.layout and not dataset.query:
        return two_views.build_cuhk01_protocols(dataset)
    return datasets


def select_trials(datasets: Sequence[Dataset], protocol: str | None) -> list[Dataset]:
    """Return the splits to average, and log the reading: ten for `trials`, else one."""
    protocol = protocol or datasets[0].protocol
    selected = [d for d in datasets if protocol in (d.protocol, _get_trial_group(d.protocol))]
    if not selected:
        names = dict.fromkeys(_get_trial_group(dataset.protocol) for dataset in datasets)
        known = ", ".join(names) + " (one trial is trial-0 to trial-9)" * ("trials" in names)
        raise ResightError(
            f"{datasets[0].name} has no protocol {protocol!r}: "
            + (f"choose from {known}" if known else "it has only one, so leave the option out")
        )
    log.info("%s", selected[0].describe())
    return selected


def _get_trial_group(protocol: str) -> str:
    return re.sub(r"trial-\d+$", "trials", protocol)


def _find_benchmark(root: Path, depth: int = 0) -> list[Dataset]:
    """Read the benchmark in `root`, or the only one below it."""
    names = list_directory_names(root)
    for read_benchmark in _BENCHMARK_READERS:
        if datasets := read_benchmark(root, names):
            return datasets
    if depth == _MAX_SEARCH_DEPTH or len(names) > _MAX_SEARCHED_NAME_COUNT:
        return []
    directories = [root / name for name in sorted(names) if (root / name).is_dir()]
    for directory in directories:
        if datasets := _find_benchmark(directory, depth + 1):
            for other in directories:
                if other != directory and _contains_images(other):
                    raise ResightError(
                        f"{root} holds the dataset {directory.name} and other images in "
                        f"{other.name}: give one directory, such as {directory}, or set `layout`"
                    )
            return datasets
    return []


def _contains_images(directory: Path) -> bool:
    return any(has_image_suffix(path.name) for path in directory.rglob("[!.]*"))
