"""Named splits, seeded splits by identity, and when cameras can be used in scoring."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from resight.datasets.samples import Dataset, Sample, Samples

TRIAL_COUNT = 10
SPLIT_NAMES = {
    name: split
    for split, names in {
        "train": ("train", "training", "bounding_box_train"),
        "val": ("val", "valid", "validation"),
        "test": ("test", "testing"),
        "query": ("query", "queries", "probe", "probes"),
        "gallery": ("gallery", "bounding_box_test"),
    }.items()
    for name in names
}


def build_protocols(dataset: Dataset, splits: Mapping[str, Sequence[Sample]]) -> list[Dataset]:
    """Fill `dataset` with `splits`, once for each way of scoring them, the default first."""
    train, val, test, query, gallery = (
        tuple(splits.get(name, ())) for name in ("train", "val", "test", "query", "gallery")
    )
    if query and not gallery:  # beside queries, `test` is their gallery
        gallery, test = test, ()
    dataset = replace(dataset, train=train)
    protocols = [replace(dataset, query=query, gallery=gallery)] if query or gallery else []
    protocols += [
        replace(dataset, query=samples, gallery=samples, protocol=name)
        for name, samples in (("test", test), ("val", val))
        if samples
    ]
    identities = [{sample.identity for sample in split} for split in (train, val, test)]
    # A label in two splits may be one person, or two if each split is numbered from 0.
    if (val or test) and not query and len(set().union(*identities)) == sum(map(len, identities)):
        protocols.append(replace(dataset, train=train + val + test, protocol="all"))
    return protocols or [dataset]


def build_trials(
    dataset: Dataset,
    query: Samples,
    gallery: Samples,
    prefix: str = "",
    training_identities: Sequence[set[str]] | None = None,
) -> list[Dataset]:
    """Return trials that train on some of the identities in both `query` and `gallery`.

    By default, each of ten trains on a seeded half. The gallery keeps its distractors.
    """
    shared = {sample.identity for sample in query} & {sample.identity for sample in gallery}
    training_identities = training_identities or [
        set(shuffle_identities(shared, seed)[: len(shared) // 2]) for seed in range(TRIAL_COUNT)
    ]
    return [
        replace(
            dataset,
            train=tuple(s for s in query + gallery if s.identity in trained),
            query=tuple(s for s in query if s.identity in shared and s.identity not in trained),
            gallery=tuple(s for s in gallery if s.identity not in trained),
            protocol=f"{prefix}trial-{index}",
        )
        for index, trained in enumerate(training_identities)
    ]


def shuffle_identities(identities: Iterable[str], seed: int) -> list[str]:
    """Order identities by a hash of their name, which is stable across library versions."""
    return sorted(
        set(identities),
        key=lambda identity: hashlib.sha256(f"{seed}:{identity!a}".encode()).digest(),
    )


def split_by_identity(
    samples: Sequence[Sample], fraction: float, seed: int
) -> tuple[Samples, Samples]:
    """Split into (training, validation), with disjoint identities.

    Only identities with two or more crops are held out, so every validation query has a match.
    """
    counts = Counter(sample.identity for sample in samples)
    candidates = shuffle_identities((name for name, count in counts.items() if count > 1), seed)
    held_out = set(candidates[: round(fraction * len(counts))])
    if len(held_out) == 1:  # without an impostor, a score would be meaningless
        held_out.clear()
    return (
        tuple(sample for sample in samples if sample.identity not in held_out),
        tuple(sample for sample in samples if sample.identity in held_out),
    )


def subsample_dataset(dataset: Dataset, identity_count: int, crop_count: int) -> Dataset:
    """Keep `identity_count` training and query identities, with up to `crop_count` crops each."""

    def subsample(samples: Samples, identity_source: Samples) -> Samples:
        kept = []
        for identity in shuffle_identities((sample.identity for sample in identity_source), 0)[
            :identity_count
        ]:
            identity_samples = [sample for sample in samples if sample.identity == identity]
            kept += identity_samples[
                :: math.ceil(len(identity_samples) / crop_count) or 1
            ]  # spread over the cameras
        return tuple(kept)

    return replace(
        dataset,
        train=subsample(dataset.train, dataset.train),
        query=subsample(dataset.query, dataset.query),
        gallery=subsample(dataset.gallery, dataset.query),
    )


def find_singleton_identities(samples: Iterable[Sample]) -> list[str]:
    counts = Counter(sample.identity for sample in samples)
    return sorted(name for name, count in counts.items() if count == 1)


def is_cross_camera(samples: Sequence[Sample]) -> bool:
    """Whether every identity with two crops has two cameras, so that any crop can be a query."""
    cameras = defaultdict(list)
    for sample in samples:
        cameras[sample.identity].append(sample.camera)
    return all(
        None not in identity_cameras
        and (len(identity_cameras) == 1 or len(set(identity_cameras)) > 1)
        for identity_cameras in cameras.values()
    )
