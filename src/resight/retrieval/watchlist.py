"""Matching live tracks against the people to watch for, with the verdicts of `search`."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from resight.gallery.backends.memory import InMemoryIndex
from resight.gallery.entries import EntryFilter
from resight.model_card import Calibration
from resight.options import SearchOptions
from resight.results import Entry, Hit
from resight.retrieval.query import Query
from resight.retrieval.ranker import Ranker
from resight.tracking.observation import Observation
from resight.tracking.track import Track, Tracklet
from resight.type_aliases import Float32Array

MAX_RECENT_TRACKLETS = 500


@dataclass
class Watchlist:
    """Each query is a search of the recent tracklets of all cameras. Threads may share it."""

    queries: Sequence[Query]
    calibration: Calibration
    false_hit_rate: float
    # Oldest first. It holds no crops, so that its memory is small.
    _recent: dict[object, tuple[Entry, Float32Array]] = field(default_factory=dict)
    # Per open tracklet: its key in `_recent`, and the views from which that row was computed.
    _rows: WeakKeyDictionary[Tracklet, tuple[object, list[Observation]]] = field(
        default_factory=WeakKeyDictionary
    )
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def match_tracks(self, camera: str, tracks: Sequence[Track]) -> list[tuple[Track, Hit]]:
        """Return the "match" and "possible" hits on those of `tracks` that have a new view."""
        with self._lock:
            changed = [track for track in tracks if self._update_row(camera, track.tracklet)]
            if not changed:
                return []
            entries, embeddings = zip(*self._recent.values(), strict=True)
            for key in list(self._recent)[:-MAX_RECENT_TRACKLETS]:
                del self._recent[key]
        tracks_by_row = dict(enumerate(changed, len(entries) - len(changed)))
        options = SearchOptions(top=len(entries), false_hit_rate=self.false_hit_rate)
        index = InMemoryIndex(entries, np.stack(embeddings))
        ranker = Ranker(index, self.calibration, options, EntryFilter())
        return [
            (tracks_by_row[hit.id], hit)
            for query in self.queries
            for hit in ranker.rank(query.name, query.embedding, (), query.visibility).hits
            if hit.id in tracks_by_row and hit.verdict != "no"
        ]

    def _update_row(self, camera: str, tracklet: Tracklet) -> bool:
        """If `tracklet` has a new view, move its row to the end, and return True."""
        key, views = self._rows.get(tracklet, (object(), None))
        if views is tracklet.best_observations:
            return False
        self._rows[tracklet] = key, tracklet.best_observations
        self._recent.pop(key, None)
        entry = Entry(camera, camera=camera, visibility=tracklet.best_observations[0].visibility)
        self._recent[key] = entry, tracklet.compute_embedding()
        return True
