"""Ranking a query's hits: nearest neighbours, re-ranking, track merging and thresholding."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from resight.gallery.entries import Candidates, EntryFilter, SearchIndex
from resight.metrics.calibration import (
    ImpostorSample,
    Thresholds,
    compute_thresholds,
    estimate_impostor_scores,
    weight_by_identity,
)
from resight.model_card import Calibration
from resight.ops.similarity import select_top_k
from resight.options import SearchOptions
from resight.results import Hit, QuerySummary, Verdict
from resight.retrieval.adaptation import AdaptedSample, adapt_sample
from resight.retrieval.track_merging import merge_adjacent_hits
from resight.type_aliases import Float32Array

RERANK_CANDIDATE_COUNT = 300
# An index ranks by the numerator of the adapted cosine alone, so more candidates are rescored.
_EXTRA_CANDIDATE_COUNT = 64
_UNADAPTED_CAMERA_FACTOR = 1.5  # a plain cosine includes the camera's own similarity


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    searched: int
    threshold: float | None
    possible_threshold: float | None = None

    def summarize(self, name: str, visibility: float) -> QuerySummary:
        hits = tuple(self.hits)
        return QuerySummary(name, visibility, self.threshold, hits, self.possible_threshold)


@dataclass
class Ranker:
    index: SearchIndex
    calibration: Calibration | None
    options: SearchOptions
    entry_filter: EntryFilter
    _filtered_sample: ImpostorSample | None = field(default=None, init=False)

    def rank(
        self,
        name: str,
        embedding: Float32Array,
        excluded_ids: Collection[int] = (),
        visibility: float | None = None,
    ) -> Ranking:
        """`visibility` is the query's; None, where it is unknown, is taken as unoccluded."""
        rank_entries = partial(self._rank_entries, name, embedding, excluded_ids, visibility)
        ranking = rank_entries(self.options.top)
        if not any(hit.match and hit.start_s is not None for hit in ranking.hits):
            return ranking
        # Merging needs every matching track, and some may rank below `top`.
        count = self.options.top
        while len(ranking.hits) == count:
            ranking = rank_entries(count := 8 * count)
            if (
                not ranking.hits[-1].match
                and len(merge_adjacent_hits(ranking.hits)) >= self.options.top
            ):
                break
        return replace(ranking, hits=_merge_tracks(ranking.hits, self.options.top))

    @cached_property
    def _sample(self) -> AdaptedSample:
        return adapt_sample(self.index.sample_entries(), self.calibration, self.options.adapt)

    def _rank_entries(
        self,
        name: str,
        embedding: Float32Array,
        excluded_ids: Collection[int],
        visibility: float | None,
        top: int,
    ) -> Ranking:
        count = max(top, RERANK_CANDIDATE_COUNT) if self.options.rerank else top
        query = self._sample.projection.apply(embedding)
        (ids, embeddings, searched), adapted = self._find_candidates(query, count, excluded_ids)
        if not len(ids):
            return Ranking([], searched, None)
        scores = cosines = adapted @ query
        thresholds = self._compute_thresholds(embedding, embeddings[0], searched, visibility)
        if self.options.rerank:
            from resight.metrics.reranking import iter_reranked_blocks  # SciPy is slow to import

            scores = next(iter_reranked_blocks(query[None], adapted))[1][0]
        rows = select_top_k(scores[None], top)[0]
        hits = [
            Hit(
                ids=(int(ids[row]),),
                query=name,
                score=float(scores[row]),
                match=bool(cosines[row] > thresholds.match) if thresholds else None,
                verdict=_get_verdict(cosines[row], thresholds) if thresholds else None,
                plain_score=float(cosines[row]) if self.options.rerank else None,
                embedding=embeddings[row].copy(),
                **{name: getattr(entry, name) for name in entry.__slots__},
            )
            for row, entry in zip(rows, self.index.get_entries(ids[rows]), strict=True)
        ]
        return Ranking(hits, searched, *(thresholds or (None, None)))

    def _find_candidates(
        self, query: Float32Array, count: int, excluded_ids: Collection[int]
    ) -> tuple[Candidates, Float32Array]:
        """Return the `count` entries nearest the adapted `query`, and their adapted embeddings."""
        projection = self._sample.projection
        candidate_count = count + len(excluded_ids)
        if len(projection.directions):
            candidate_count += count + _EXTRA_CANDIDATE_COUNT
        # The projection P is symmetric: (P query) . (P entry) = (P P query) . entry.
        ids, embeddings, searched = self.index.find_nearest(
            projection.apply(query), candidate_count, self.entry_filter
        )
        adapted = projection.apply(embeddings)
        rows = np.argsort(-(adapted @ query), kind="stable")
        rows = rows[np.isin(ids[rows], list(excluded_ids), invert=True)][:count]
        return Candidates(ids[rows], embeddings[rows], searched), adapted[rows]

    def _compute_thresholds(
        self, query: Float32Array, best_hit: Float32Array, searched: int, visibility: float | None
    ) -> Thresholds | None:
        """`query` and `best_hit` are not adapted."""
        if not self.calibration:
            return None
        project, pair = self._sample.projection.apply, (query[None], best_hit[None])
        camera_similarity = self._sample.camera_projection.compute_removed_similarity(*pair)
        if not self.options.adapt:
            camera_similarity *= _UNADAPTED_CAMERA_FACTOR
        impostors = self._get_impostors(searched)
        (median,), (offset,) = estimate_impostor_scores(
            self.calibration, project(pair[0]), project(pair[1]), impostors, camera_similarity
        )
        size, rate = impostors.compute_effective_size(searched), self.options.false_hit_rate
        scores = float(median), float(offset)
        return compute_thresholds(self.calibration, size, rate, scores, visibility)

    def _get_impostors(self, searched: int) -> ImpostorSample:
        """Return a sample of the `searched` entries, adapted."""
        if self.entry_filter == EntryFilter():
            return self._sample.impostors
        if self._filtered_sample is None:
            sample = self.index.sample_filtered_entries(self.entry_filter, searched)
            adapted = self._sample.projection.apply(sample.embeddings)
            self._filtered_sample = weight_by_identity(adapted, self.calibration)
        return self._filtered_sample


def _get_verdict(cosine: float, thresholds: Thresholds) -> Verdict:
    if cosine > thresholds.match:
        return "match"
    return "possible" if cosine > thresholds.possible else "no"


def _merge_tracks(tracks: list[Hit], top: int) -> list[Hit]:
    """Return the best `top` merged hits, each with the ids of all the tracks that it covers."""
    merged = merge_adjacent_hits(tracks)
    merged_ids = {hit.id for hit in merged}
    absorbed = [track for track in tracks if track.id not in merged_ids]
    return [
        replace(hit, ids=(hit.id, *(track.id for track in absorbed if _covers_track(hit, track))))
        for hit in merged[:top]
    ]


def _covers_track(merged_hit: Hit, track: Hit) -> bool:
    return (
        bool(merged_hit.match)
        and merged_hit.path == track.path
        and (merged_hit.start_s or 0) <= (track.start_s or 0) <= (merged_hit.end_s or 0)
    )
