"""Merging the matching tracks of a video into continuous intervals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from resight.results import Hit
from resight.tracking.track import MAX_TRACK_AGE_S

MAX_MERGE_GAP_S = 2.0
CONCURRENT_TRACK_REASON = "a better match is in view at the same time"


def merge_adjacent_hits(hits: Sequence[Hit]) -> list[Hit]:
    """Merge matches in one video that are adjacent in time. `hits` and the result are best first.

    A merged hit keeps the score, box and thumbnail of its best track.
    """
    merged = dict(enumerate(_suppress_concurrent_tracks(hits)))
    spans = sorted(
        (hit.path, hit.start_s, hit.end_s, rank)
        for rank, hit in merged.items()
        if hit.match and hit.start_s is not None and hit.end_s is not None
    )
    intervals: list[tuple[str, float, float, int]] = []
    for path, start_s, end_s, rank in spans:
        if intervals and intervals[-1][0] == path and start_s - intervals[-1][2] <= MAX_MERGE_GAP_S:
            _, first_s, last_s, other = intervals[-1]
            del merged[max(rank, other)]
            intervals[-1] = path, first_s, max(last_s, end_s), min(rank, other)
        else:
            intervals.append((path, start_s, end_s, rank))
    for _, start_s, end_s, rank in intervals:
        best = merged[rank]
        time = best.time and best.time + start_s - (best.start_s or 0)
        merged[rank] = replace(best, start_s=start_s, end_s=end_s, time=time)
    return list(merged.values())


def _suppress_concurrent_tracks(hits: Sequence[Hit]) -> Iterator[Hit]:
    """Clear `match` on a track that overlaps a better match in time: they are two people."""
    matched_intervals: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for hit in hits:
        if hit.match and hit.start_s is not None and hit.end_s is not None:
            overlaps_s = (
                min(hit.end_s, end) - max(hit.start_s, start)
                for start, end in matched_intervals[hit.path]
            )
            # A shorter overlap can be a fragment of the same person, within a gap of their track.
            if max(overlaps_s, default=0) > MAX_TRACK_AGE_S:
                yield replace(hit, match=False, verdict="possible", reason=CONCURRENT_TRACK_REASON)
                continue
            matched_intervals[hit.path].append((hit.start_s, hit.end_s))
        yield hit
