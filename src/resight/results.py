"""The result types of the public functions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resight.type_aliases import Box, Uint8Array

type Verdict = Literal["match", "possible", "no"]
type Trajectory = tuple[tuple[float, int, int, int, int], ...]  # (time_s, *box_xyxy), in time order


@dataclass(frozen=True)
class Scores:
    """Ranking metrics in 0..1, over the `queries` that have a match in the gallery."""

    rank1: float
    rank5: float
    rank10: float
    map: float
    minp: float
    queries: int
    skipped_queries: int
    protocol: str


@dataclass(frozen=True)
class MaskScores:
    """The agreement of predicted masks with the ground truth. Scores are in 0..1."""

    max_f: float  # the best F-beta over all thresholds, with beta squared 0.3
    mae: float
    iou: float  # at one half, averaged over the images
    images: int
    protocol: str


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """Means over images, for the pixels at or above each threshold from 0 to 255."""

    precision: tuple[float, ...]
    recall: tuple[float, ...]
    f_beta: tuple[float, ...]


@dataclass(frozen=True)
class MaskEvaluation(MaskScores):
    """`MaskScores`, with the precision-recall `curve`."""

    curve: PrecisionRecallCurve = field(repr=False)


if TYPE_CHECKING:

    class Evaluation(Scores, MaskEvaluation):
        """The result of `evaluate`. The files on disk decide which of the two types it is, so a
        type checker accepts the fields of both."""

else:
    Evaluation = Scores | MaskEvaluation


@dataclass(frozen=True, slots=True)
class VisibleRegion:
    """The location of the visible body in one image."""

    path: str | None  # None for an image that was given in memory
    box_xyxy: Box  # the whole image if `empty`
    empty: bool  # nobody was found
    file: Path | None  # the mask or the crop, if it was written


@dataclass(frozen=True, slots=True)
class Segment(VisibleRegion):
    """One result of `segment`."""

    _mask: Callable[[], Image.Image] = field(repr=False, compare=False)

    @property
    def mask(self) -> Uint8Array:
        """(height, width) uint8 of the image's size; 255 is a person probability of 1.

        Computed on each access, from `file` if there is one, so that many results fit in memory.
        """
        return np.array(self._mask())


@dataclass(frozen=True, slots=True)
class Crop(VisibleRegion):
    """One result of `crop`."""

    _image: Callable[[], Image.Image] = field(repr=False, compare=False)

    @property
    def image(self) -> Image.Image:
        """The content of the box, in RGB. Cropped from the source image on each access."""
        return self._image()


@dataclass(frozen=True, slots=True)
class Entry:
    """One sighting: a crop, a person in a scene, or a track in a video."""

    path: str
    box_xyxy: Box | None = None
    start_s: float | None = None
    end_s: float | None = None
    time: float | None = None  # Unix timestamp
    camera: str | None = None
    person: str | None = None
    visibility: float = 1.0  # the unoccluded fraction of the crop
    thumbnail: bytes | None = field(default=None, repr=False)  # JPEG
    box_time_s: float | None = None  # in a video, the time of `box_xyxy` and `thumbnail`
    trajectory: Trajectory = field(default=(), repr=False)


@dataclass(frozen=True)
class ScanSummary:
    """The statistics of one scanned video."""

    path: str
    seconds: float
    frames: int  # sampled
    moving_frames: int  # the sampled frames with motion, on which the detector ran
    tracks: int
    problem: str | None  # why the video was only partly decoded


@dataclass(frozen=True, eq=False)
class Embeddings:
    """One row per entry: per crop, per person in a scene, or per track in a video."""

    entries: tuple[Entry, ...]
    embeddings: NDArray[np.float32]  # (entries, dimensions), unit length
    scanned: tuple[ScanSummary, ...]
    skipped: tuple[str, ...]  # the files that could not be read
    skip_reasons: Mapping[str, str] = field(default_factory=dict, hash=False)  # by `skipped` path

    @property
    def paths(self) -> list[str]:
        return [entry.path for entry in self.entries]


@dataclass(frozen=True, kw_only=True)
class Hit(Entry):
    """A candidate for a person to review.

    `score` is a cosine, after camera adaptation. After re-ranking it is the re-ranked score, and
    `plain_score` the cosine.
    `match` is true for the verdict "match" alone. Both are None if the model has no threshold.
    """

    query: str
    score: float
    match: bool | None
    verdict: Verdict | None = None
    reason: str | None = None  # why the verdict is not the one that the score implies
    plain_score: float | None = None
    embedding: NDArray[np.float32] = field(repr=False, compare=False)
    # One entry id, or those of all merged tracks, best first. A gallery never reuses an id; in any
    # other source, ids are row indices.
    ids: tuple[int, ...] = field(compare=False)

    @property
    def id(self) -> int:
        return self.ids[0]


@dataclass(frozen=True)
class QuerySummary:
    """The hits of one query, and its match threshold."""

    name: str
    visibility: float  # the highest of its images
    threshold: float | None  # the cosine that a match must exceed
    hits: tuple[Hit, ...]
    possible_threshold: float | None = None  # the same for the verdict "possible"

    @property
    def found(self) -> bool | None:
        """Whether any hit is a match; None if the model has no threshold."""
        if self.hits and self.threshold is None:
            return None
        return any(hit.match for hit in self.hits)


@dataclass(frozen=True)
class SearchResult:
    """The top hits of each query, best first. It can be indexed and iterated like `hits`."""

    queries: tuple[QuerySummary, ...]
    searched: int
    scanned: tuple[ScanSummary, ...]  # of a gallery, only the videos with a hit
    skipped: tuple[str, ...]
    skip_reasons: Mapping[str, str] = field(default_factory=dict, hash=False)  # by `skipped` path

    @cached_property
    def hits(self) -> tuple[Hit, ...]:
        return tuple(hit for query in self.queries for hit in query.hits)

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __len__(self) -> int:
        return len(self.hits)

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Hit, ...]: ...
    def __getitem__(self, index: int | slice) -> Hit | tuple[Hit, ...]:
        return self.hits[index]


@dataclass(frozen=True)
class Explanation:
    """A pair's cosine, split over the cells of both feature maps. Each map sums to `score`."""

    score: float
    query_map: NDArray[np.float32]  # (rows, columns)
    match_map: NDArray[np.float32]  # (rows, columns)
    agreement: NDArray[np.float32]  # (query row, query column, match row, match column)


@dataclass(frozen=True)
class Trained:
    """The result of `train`. `before` and `after` are validation scores, if any were computed."""

    folder: Path
    before: dict[str, float]
    after: dict[str, float]
    terms: tuple[str, ...]
    kept: str = ""  # after fine-tuning: which weights the model has, and why


@dataclass(frozen=True)
class Exported:
    """The result of `export`. The cosines compare its embeddings with the source model's."""

    folder: Path
    precision: str
    crops_compared: int
    mean_cosine: float
    worst_cosine: float


@dataclass(frozen=True)
class Demo:
    """The paths that `demo` wrote, and its search result."""

    query: Path
    gallery: Path
    picture: Path
    page: Path
    result: SearchResult


@dataclass(frozen=True)
class Indexed:
    """The result of `index`."""

    added: int  # entries
    unchanged: int  # files
    skipped: tuple[str, ...]
    total: int  # entries in the gallery now
    excluded: tuple[str, ...] = ()  # files left as they are, because a person in them was forgotten
    restored: tuple[str, ...] = ()  # forgotten files that were indexed again
    outdated: tuple[str, ...] = ()  # unchanged files that were scanned with other options
    skip_reasons: Mapping[str, str] = field(default_factory=dict, hash=False)  # by `skipped` path


@dataclass(frozen=True)
class Group:
    """A cluster of entries that are likely to show one person."""

    name: str
    members: tuple[Entry, ...]
    best_view: Entry  # the member that shows the person best

    @property
    def cameras(self) -> tuple[str, ...]:
        """The cameras that saw the person. A video without a camera name counts as one."""
        names = (m.camera or (m.path if m.start_s is not None else None) for m in self.members)
        return tuple(dict.fromkeys(filter(None, names)))
