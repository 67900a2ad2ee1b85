"""Multi-object tracking by motion and appearance. docs/video.md explains the method."""

import math
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from resight.detection.loading import load_detector
from resight.errors import ResightError
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike
from resight.io.frames import ColorOrder, convert_to_rgb_order, validate_color_order
from resight.io.images import ImageLike, read_image
from resight.ops.boxes import Detection
from resight.options import DetectorOptions
from resight.tracking.appearance import Appearance, SimilarityScale
from resight.tracking.association import (
    TrackState,
    add_appearance_scores,
    assign_columns,
    compute_motion_scores,
    find_ambiguous_columns,
    is_duplicate,
)
from resight.tracking.motion import BoxFilter
from resight.tracking.observation import ArrayImage, FrameDetections
from resight.tracking.provided_boxes import parse_detections
from resight.tracking.track import MAX_TRACK_AGE_S, MAX_TRACKLET_DURATION_S, Track, Tracklet

MIN_PROVIDED_CONFIDENCE = 0.4  # for a box of the user's to start a track
MAX_REMEMBERED_TRACKS = 1000

_MAX_PREDICTION_S = 3.0  # after it, a lost track returns by appearance alone
_BETTER_VIEW_RATIO = 1.3
_MAX_EMBEDDING_AGE_S = 2.0
_MAX_REIDENTIFICATION_AGE_S = 5.0  # after it, a track keeps its id


class Tracker:
    """Gives each person in a sequence of frames an id, and the same id when they return.

    Use one tracker per camera, from one thread. Its memory is bounded.

    Args:
        model: A model directory, a bundled name or a loaded `Model`; by default the bundled one.
        scanning: A `Scanning`, for its `detector` and `detector_size`.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.
        on_tracklet: Called with each `Tracklet` when it ends.

    Example:
        >>> tracker = resight.Tracker()
        >>> for track in tracker.update(frame, time_s=0.04):
        ...     print(track.id, track.box_xyxy, track.confidence)
    """

    def __init__(
        self,
        model: PathLike | Model | None = None,
        *,
        scanning: DetectorOptions | None = None,
        device: str | None = None,
        on_tracklet: Callable[[Tracklet], object] | None = None,
    ) -> None:
        self._model = load_model(model, device)
        self._scanning = scanning or DetectorOptions()
        self._on_tracklet = on_tracklet
        self._scale = SimilarityScale(self._model.card.calibration)
        self._ids = count(1)
        self._states: list[TrackState] = []  # those whose position can still be predicted
        self._departed_states: list[TrackState] = []  # oldest first
        self._tracks: list[Track] = []
        self._latest: tuple[Image.Image | ArrayImage, list[Detection]] | None = None
        self._time_s = -math.inf
        # The old id of each track that the latest frame identified as a person who has returned.
        self.merged_ids: dict[int, int] = {}

    def update(
        self,
        frame: ImageLike,
        time_s: float,
        boxes_xyxy: ArrayLike | None = None,
        confidences: ArrayLike | None = None,
        *,
        color_order: ColorOrder = "rgb",
    ) -> list[Track]:
        """Add the next frame.

        Args:
            frame: A (height, width, 3) uint8 array, a PIL image or a path.
            time_s: The frame's time in seconds. It must not decrease; the interval may vary.
            boxes_xyxy: (n, 4) corners in pixels. By default the detector finds the people.
            confidences: (n,) scores from 0 to 1. A box below 0.4 can only continue a track.
            color_order: `rgb`, or `bgr` for an array from OpenCV.

        Returns:
            The people in this frame, in the order of their boxes. A box outside it is ignored.
        """
        validate_color_order(color_order)
        if boxes_xyxy is not None:
            detections = parse_detections(boxes_xyxy, confidences)
            source = (
                ArrayImage(frame, color_order)
                if isinstance(frame, np.ndarray)
                else read_image(frame)
            )
            return self.associate(source, time_s, detections, MIN_PROVIDED_CONFIDENCE)
        if confidences is not None:
            raise ResightError("`confidences` describes `boxes_xyxy`, which is None")
        image = read_image(convert_to_rgb_order(frame, color_order))
        detector = load_detector(self._scanning.detector)
        detections = detector.detect(image, self._scanning.detector_size, detector.low_confidence)
        return self.associate(image, time_s, detections, detector.min_confidence)

    def associate(
        self,
        image: Image.Image | ArrayImage,
        time_s: float,
        detections: Sequence[Detection],
        min_confidence: float,
        interval_s: tuple[float, float] | None = None,
    ) -> list[Track]:
        """As `update`, for a caller that runs the detector itself.

        Args:
            image: The frame, in RGB.
            time_s: The frame's time in seconds.
            detections: As `Scanning.detect` returns them.
            min_confidence: A detection below it can only continue a track.
            interval_s: The (start, end) that a sampled frame represents.
        """
        start_s, end_s = interval_s or (time_s, time_s)
        self._advance_time(time_s, start_s)
        frame = FrameDetections(image, detections, self._model, time_s, min_confidence)
        detections = frame.detections
        states = self._match_detections(frame)
        for state in self._states:
            state.is_visible = False
        for column, observation in frame.observations.items():
            if column in states:
                states[column].appearance.add_observation(observation)
                states[column].embedded_at_s = time_s
        for column, state in states.items():
            state.motion.update(detections[column].box_xyxy, time_s)
            state.last_seen_s, state.is_visible = time_s, True
        unmatched = sorted(frame.observations.keys() - states.keys())
        for column in sorted(unmatched, key=lambda column: -frame.confidences[column]):
            if not is_duplicate(frame, column, states, self._scale):
                states[column] = self._create_state(frame, column)
        for column in sorted(frame.observations.keys() & states.keys()):
            self._reidentify(states[column])

        self._tracks, self._latest = [], (image, [detections[column] for column in sorted(states)])
        for column, state in sorted(states.items()):
            detection = detections[column]
            state.tracklet = tracklet = state.tracklet or Tracklet(state.id, start_s, end_s)
            tracklet.add_box(frame.clipped_boxes[column], time_s, end_s)
            if column in frame.observations:
                tracklet.add_observation(frame.observations[column])
            self._tracks.append(Track(state.id, detection.box_xyxy, detection.confidence, tracklet))
        return list(self._tracks)

    def repeat_frame(
        self, time_s: float, interval_s: tuple[float, float] | None = None
    ) -> list[Track]:
        """As `update`, for a frame without motion: everybody is where they were.

        Args:
            time_s: The frame's time in seconds.
            interval_s: The (start, end) that a sampled frame represents.
        """
        start_s, end_s = interval_s or (time_s, time_s)
        for state in self._states:
            if state.is_visible and state.tracklet:
                state.last_seen_s = state.tracklet.end_s = start_s
        self._advance_time(time_s, start_s)
        states = [state for state in self._states if state.is_visible]
        if self._latest and not all(state.tracklet for state in states):
            # A tracklet has reached its maximum duration, and the next needs an observation.
            image, detections = self._latest
            return self.associate(image, time_s, detections, 0, interval_s)
        motions = {state.id: state.motion for state in states}
        for track in self._tracks:
            motions[track.id].update(track.box_xyxy, time_s)
            track.tracklet.add_box(track.tracklet.trajectory[-1][1:], time_s, end_s)
        return list(self._tracks)

    def finish(self) -> None:
        """End every tracklet, as at the end of a video. Later frames still recognize its people."""
        for state in self._states:
            self._end_tracklet(state)
        self._departed_states += self._states
        self._states, self._tracks, self._latest = [], [], None

    def _advance_time(self, time_s: float, start_s: float) -> None:
        if not (math.isfinite(time_s) and time_s >= self._time_s):
            raise ResightError(
                f"time_s={time_s} must be finite and not before the previous frame's, "
                f"{self._time_s}: use a new Tracker for each video"
            )
        self._time_s, self.merged_ids = time_s, {}
        for state in list(self._states):
            tracklet = state.tracklet
            if tracklet and (
                start_s - tracklet.end_s > MAX_TRACK_AGE_S
                or start_s - tracklet.start_s >= MAX_TRACKLET_DURATION_S
            ):
                self._end_tracklet(state)
            if not state.tracklet and start_s - state.last_seen_s > _MAX_PREDICTION_S:
                self._states.remove(state)
                self._departed_states.append(state)
        del self._departed_states[:-MAX_REMEMBERED_TRACKS]

    def _end_tracklet(self, state: TrackState) -> None:
        tracklet, state.tracklet = state.tracklet, None
        if tracklet and self._on_tracklet:
            self._on_tracklet(tracklet)

    def _match_detections(self, frame: FrameDetections) -> dict[int, TrackState]:
        """Return the state that each detection continues. Embeds every other confident one."""
        confident = np.flatnonzero(frame.is_confident).tolist()
        if not (self._states and frame.detections):
            frame.embed(confident)
            return {}
        scores = compute_motion_scores(self._states, frame)
        # A new tracklet needs an observation, and a low-confidence box is never embedded.
        scores[np.ix_([not state.tracklet for state in self._states], ~frame.is_confident)] = -1
        rows = assign_columns(scores)
        ambiguous = find_ambiguous_columns(scores, rows)
        frame.embed([column for column in confident if column in ambiguous])
        while True:
            embedded_count = len(frame.observations)
            if embedded_count:
                rows = assign_columns(
                    add_appearance_scores(scores, self._states, frame, self._scale)
                )
            states = {column: self._states[row] for column, row in rows.items()}
            frame.embed([c for c in confident if _needs_embedding(states.get(c), frame, c)])
            if len(frame.observations) == embedded_count:
                return states

    def _create_state(self, frame: FrameDetections, column: int) -> TrackState:
        observation, time_s = frame.observations[column], frame.time_s
        if others := [
            state.appearance.latest_embedding for state in self._states if state.is_visible
        ]:
            self._scale.add_impostor_scores(np.stack(others) @ observation.embedding)
        state = TrackState(
            next(self._ids),
            BoxFilter(observation.detection.box_xyxy, time_s),
            Appearance(observation),
            first_seen_s=time_s,
            last_seen_s=time_s,
            embedded_at_s=time_s,
            provided_id=observation.detection.track_id,
        )
        self._states.append(state)
        return state

    def _reidentify(self, state: TrackState) -> None:
        """Give a young track the id of a similar one that had disappeared before it began."""
        if state.last_seen_s - state.first_seen_s > _MAX_REIDENTIFICATION_AGE_S:
            return
        candidates = [
            other
            for other in (*self._departed_states, *self._states)
            if other.last_seen_s < state.first_seen_s and other.provided_id == state.provided_id
        ]
        if not candidates:
            return
        embeddings = np.stack([other.appearance.embedding for other in candidates])
        cosines = embeddings @ state.appearance.embedding
        previous = candidates[cosines.argmax()]
        # The longer ago a person left, the more impostors have had a chance to resemble them.
        rank = sum(other.last_seen_s >= previous.last_seen_s for other in candidates)
        if state.provided_id is None and cosines.max() < self._scale.compute_return_threshold(rank):
            return
        (self._states if previous in self._states else self._departed_states).remove(previous)
        self._end_tracklet(previous)
        self.merged_ids[state.id] = previous.id
        state.id, state.first_seen_s = previous.id, previous.first_seen_s
        state.appearance.merge(previous.appearance)
        if state.tracklet:
            state.tracklet.track_id = state.id


def _needs_embedding(state: TrackState | None, frame: FrameDetections, column: int) -> bool:
    """Whether a detection starts a tracklet, is a better view, or is due for a check."""
    if state is None or state.tracklet is None:
        return True
    best_quality = max(view.box_quality for view in state.tracklet.best_observations)
    return bool(
        frame.box_qualities[column] > _BETTER_VIEW_RATIO * best_quality
        or frame.time_s - state.embedded_at_s >= _MAX_EMBEDDING_AGE_S
    )
