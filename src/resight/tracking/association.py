"""The state of a track, and scoring and assigning detections to tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from resight.tracking.appearance import Appearance, SimilarityScale
from resight.tracking.motion import BoxFilter, Float64Array, compute_motion_log_likelihoods
from resight.tracking.observation import FrameDetections
from resight.tracking.track import Tracklet

# Scores are log-odds that a detection continues a track. Chosen on MOT17-04, -05, -10, -11, -13.
_MOTION_BIAS = -1.0
_LOST_PENALTY = 2.0  # for a track that the previous frame did not show
_LOW_CONFIDENCE_PENALTY = 4.0
_APPEARANCE_WEIGHT = 15.0
_NEUTRAL_SIMILARITY = 0.7  # on the `SimilarityScale`
_MIN_MOTION_SCORE = -8.0  # below it, no appearance can compensate
_AMBIGUITY_MARGIN = 3.0
_MIN_DUPLICATE_OVERLAP = 0.7  # of the smaller box
_MIN_DUPLICATE_SIMILARITY = 1.2
_PROVIDED_ID_SCORE = 1000.0


@dataclass(eq=False)
class TrackState:
    id: int
    motion: BoxFilter
    appearance: Appearance
    first_seen_s: float
    last_seen_s: float
    embedded_at_s: float
    provided_id: int | None  # from the user's own tracker
    tracklet: Tracklet | None = None  # None once it has ended
    is_visible: bool = True  # in the latest frame


def compute_motion_scores(states: Sequence[TrackState], frame: FrameDetections) -> Float64Array:
    """Return (states, detections) scores. The user's own ids override motion."""
    scores = compute_motion_log_likelihoods(
        [state.motion for state in states], frame.boxes, frame.time_s
    )
    is_lost = np.array([[not state.is_visible] for state in states])
    scores += _MOTION_BIAS - _LOST_PENALTY * is_lost - _LOW_CONFIDENCE_PENALTY * ~frame.is_confident
    # A low-confidence box is not embedded, so it could give a lost track to anyone.
    scores[is_lost & ~frame.is_confident] -= _LOW_CONFIDENCE_PENALTY
    state_ids = np.array([[state.provided_id] for state in states], float)  # None is NaN
    detection_ids = np.array([detection.track_id for detection in frame.detections], float)
    differences = state_ids - detection_ids
    provided_scores = np.where(differences == 0, _PROVIDED_ID_SCORE, -_PROVIDED_ID_SCORE)
    return np.where(np.isnan(differences), scores, provided_scores)


def find_ambiguous_columns(scores: Float64Array, rows_by_column: dict[int, int]) -> list[int]:
    """Return the assigned columns for which a swap, or no assignment, scores nearly as well."""
    rows, columns = list(rows_by_column.values()), list(rows_by_column)
    row_scores, column_scores = np.zeros(scores.shape[0]), np.zeros(scores.shape[1])
    row_scores[rows] = column_scores[columns] = assigned = scores[rows, columns]
    # The loss from giving a column to another row, whose own column then goes to the first row.
    replacements = np.zeros((len(scores), len(columns)))
    replacements[rows] = scores[np.ix_(rows, columns)].T.clip(0)
    losses = assigned + row_scores[:, None] - scores[:, columns].clip(0) - replacements
    losses[rows, range(len(columns))] = assigned
    margins = losses.min(0)
    return [c for c, margin in zip(columns, margins, strict=True) if margin < _AMBIGUITY_MARGIN]


def add_appearance_scores(
    scores: Float64Array,
    states: Sequence[TrackState],
    frame: FrameDetections,
    scale: SimilarityScale,
) -> Float64Array:
    """Return `scores` with the evidence of the detections that are embedded."""
    columns = list(frame.observations)
    embeddings = np.stack([observation.embedding for observation in frame.observations.values()])
    templates = np.array([(s.appearance.embedding, s.appearance.latest_embedding) for s in states])
    similarities = scale.normalize((templates @ embeddings.T).max(1))
    combined = scores.copy()
    combined[:, columns] += _APPEARANCE_WEIGHT * (similarities - _NEUTRAL_SIMILARITY)
    return np.where(scores > _MIN_MOTION_SCORE, combined, scores)


def is_duplicate(
    frame: FrameDetections, column: int, states: Mapping[int, TrackState], scale: SimilarityScale
) -> bool:
    """Whether an embedded detection is a second box of a person in `states`, keyed by column.

    It is if one box contains the other and they look alike. The user's certain boxes never are.
    """
    observation, box = frame.observations[column], frame.boxes[column]
    if not states or frame.confidences[column] == 1 or observation.detection.track_id is not None:
        return False
    others = frame.boxes[list(states)]
    intersections = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    areas = np.minimum((box[2:] - box[:2]).prod(), (others[:, 2:] - others[:, :2]).prod(1))
    is_nested = intersections.clip(0).prod(1) >= _MIN_DUPLICATE_OVERLAP * areas
    embeddings = np.stack([state.appearance.embedding for state in states.values()])
    similarities = scale.normalize(embeddings @ observation.embedding)
    return bool((is_nested & (similarities > _MIN_DUPLICATE_SIMILARITY)).any())


def assign_columns(scores: Float64Array) -> dict[int, int]:
    """Return the row of each column in the best assignment of positive `scores`."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    rows, columns = linear_sum_assignment(scores.clip(0), maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {column: row for row, column in pairs if scores[row, column] > 0}
