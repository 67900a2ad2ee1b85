"""Tracks, and the tracklets that a gallery stores."""

from dataclasses import dataclass, field

import numpy as np

from resight.io.images import encode_thumbnail
from resight.ops.similarity import fuse_embeddings
from resight.results import Entry
from resight.tracking.observation import Observation
from resight.type_aliases import Box, Float32Array

MAX_TRACK_AGE_S = 1.5  # a longer time without a detection ends a tracklet
MAX_TRACKLET_DURATION_S = 30  # bounds memory, and the effect of an identity switch
MAX_BEST_OBSERVATIONS = 8

_MIN_TRAJECTORY_STEP_S = 0.09


@dataclass(eq=False)
class Tracklet:
    """A continuous part of a track, of at most 30 s. It becomes one gallery entry."""

    track_id: int  # changes if a later view shows that this is a person who has returned
    start_s: float
    end_s: float
    best_observations: list[Observation] = field(default_factory=list)  # best first; never empty
    trajectory: list[tuple[float, int, int, int, int]] = field(default_factory=list)

    def add_box(self, box_xyxy: Box, time_s: float, end_s: float) -> None:
        """Extend the trajectory, which keeps about 10 boxes a second and always the latest.

        Args:
            box_xyxy: The box, within the frame.
            time_s: The time of its frame.
            end_s: The end of the interval that the frame represents.
        """
        points = self.trajectory
        if len(points) > 1 and points[-1][0] - points[-2][0] < _MIN_TRAJECTORY_STEP_S:
            points.pop()
        points.append((round(time_s, 3), *box_xyxy))
        self.end_s = end_s

    def add_observation(self, observation: Observation) -> None:
        """Keep `observation` if it is among the best."""
        self.best_observations = sorted(
            [*self.best_observations, observation], key=lambda candidate: -candidate.quality
        )[:MAX_BEST_OBSERVATIONS]

    def compute_embedding(self) -> Float32Array:
        """Return the quality-weighted sum of the best observations: MVI2P's integration."""
        observations = self.best_observations
        return fuse_embeddings(
            np.stack([observation.embedding for observation in observations]),
            np.array([observation.quality for observation in observations], np.float32),
        )

    def to_entry(self, path: str) -> Entry:
        """Return an entry of the video `path`, with the best view so far as its thumbnail."""
        best = self.best_observations[0]
        return Entry(
            path,
            best.detection.box_xyxy,
            round(self.start_s, 3),
            round(self.end_s, 3),
            visibility=best.visibility,
            thumbnail=encode_thumbnail(best.crop),
            box_time_s=round(best.time_s, 3),
            trajectory=tuple(self.trajectory),
        )


@dataclass(frozen=True)
class Track:
    """A person in one frame, from `Tracker.update`."""

    id: int  # from 1; a person who returns gets the same id
    box_xyxy: Box
    confidence: float  # of the detection
    tracklet: Tracklet = field(repr=False, compare=False)  # keeps growing in later frames

    @property
    def embedding(self) -> Float32Array:
        """The (dimensions,) unit-length fusion of the best views so far."""
        return self.tracklet.compute_embedding()
