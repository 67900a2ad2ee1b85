"""The types that every dataset reader returns."""

import hashlib
import os
from dataclasses import dataclass

RESEARCH_ONLY_LICENSE = "research use only"
OWNER_LICENSE = "the terms of its owner"
DISTRACTOR_IDENTITY = "0000"  # in the galleries of Market, MARS and GRID: many identities

# Crops in (train, query, gallery), without junk.
PUBLISHED_COUNTS = {
    "Market-1501": (12_936, 3_368, 15_913),
    "Occluded-Duke": (15_618, 2_210, 17_661),
    "DukeMTMC-reID": (16_522, 2_228, 17_661),
    "MSMT17": (32_621, 11_659, 82_161),
    "P-Duke": (12_927, 2_163, 9_053),
    "Occluded-REID": (0, 1_000, 1_000),
    "Partial-REID": (0, 300, 300),
    "Partial-iLIDS": (0, 119, 119),
}


@dataclass(frozen=True, slots=True)
class Sample:
    """One crop of one identity. Labels are text: `007` and `7` are two identities."""

    path: str
    identity: str
    camera: str | None = None
    tracklet: str | None = None  # frames that share it are scored as one, by their mean embedding


type Samples = tuple[Sample, ...]


@dataclass(frozen=True)
class Dataset:
    """The crops of a dataset, without its junk.

    A set with no split of its own has everything in `train`, and no `query` or `gallery`.
    """

    name: str
    license: str
    train: Samples = ()
    query: Samples = ()
    gallery: Samples = ()
    protocol: str = ""  # which of the set's splits this is, where it has several
    layout: str = ""  # where the labels were read from, in words
    query_camera: str | None = None  # without a split: its crops are scored against the others

    @property
    def samples(self) -> Samples:
        return self.train + self.query + self.gallery

    def describe(self) -> str:
        """State where the labels come from, and count them."""
        splits = {"train: ": self.train, "query: ": self.query, "gallery: ": self.gallery}
        if not (self.query or self.gallery):
            splits = {"": self.train}
        elif self.query == self.gallery:
            splits = {"train: ": self.train, "scored: ": self.query}
        counts = [
            f"{name}{len(split):,} images of {len({s.identity for s in split}):,} identities"
            for name, split in splits.items()
            if split
        ]
        if cameras := {sample.camera for sample in self.samples} - {None}:
            counts.append(f"cameras: {len(cameras)}")
        name = ", ".join(filter(None, (self.name, self.protocol)))
        return f"read {name} with {self.layout}; {'; '.join(counts)}"

    def compute_file_list_digest(self) -> str:
        """A digest of the training labels and file names, which survives moving the set."""
        names = sorted((sample.identity, os.path.basename(sample.path)) for sample in self.train)
        return hashlib.sha256(ascii(names).encode()).hexdigest()[:32]
