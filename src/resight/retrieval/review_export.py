"""A stored review as one HTML file, with its clips, or as CSV. Nothing is ranked again."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

from PIL import Image

from resight.errors import ResightError
from resight.gallery.gallery import Gallery
from resight.gallery.source_media import open_source_media
from resight.io.clips import encode_clip
from resight.io.destinations import Destination
from resight.io.uploads import is_upload_path
from resight.io.video_seek import iter_displayed_frames
from resight.ops.trajectories import interpolate_box
from resight.reports.html import render_template
from resight.reports.records import format_timestamp, serialize_entry, write_records
from resight.reports.videos import LabelledBox, draw_labelled_boxes
from resight.results import Verdict
from resight.retrieval.review_ranking import Review, ReviewHit

MAX_CLIP_COUNT = 20
MAX_CLIP_DURATION_S = 30


@dataclass(frozen=True)
class _Clip:
    webm: bytes | None
    note: str = ""


def parse_time_zone(name: str | None) -> tzinfo | None:
    """None stands for the local zone."""
    try:
        return None if name is None else ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ResightError(f"time_zone={name!r} is unknown: expected a name such as UTC") from None


def write_review_csv(
    out: Destination, review: Review, verdicts: Collection[Verdict] | None, zone: tzinfo | None
) -> None:
    """Write the shown hits, and then the marked sightings that are not among them."""
    hits, other_marks = _select_rows(review, verdicts)
    filters = review.filters
    context = {
        "is_refined": bool(review.confirmed or review.rejected),
        "filter_camera": filters.camera,
        "filter_after": _format_iso_time(filters.after, zone),
        "filter_before": _format_iso_time(filters.before, zone),
    }
    records = [
        {"query": review.title, "id": hit.entry.id}
        | {
            name: getattr(hit, name)
            for name in ("score", "plain_score", "verdict", "reason", "mark")
        }
        | serialize_entry(hit.entry)
        | {"path": _format_path(hit.entry.path), "time": _format_iso_time(hit.entry.time, zone)}
        | context
        for hit in (*hits, *other_marks)
    ]
    write_records(out, records, ("query", "id", "path", "score", "verdict", "mark"))


def write_review_html(
    out: Destination,
    gallery: Gallery,
    review: Review,
    verdicts: Collection[Verdict] | None,
    zone: tzinfo | None,
    has_clips: bool,
) -> None:
    hits, other_marks = _select_rows(review, verdicts)
    candidates = [
        hit
        for hit in (*hits, *other_marks)
        if hit.entry.start_s is not None
        and (hit.mark == "confirmed" or (hit.mark is None and hit.verdict != "no"))
    ]
    candidates.sort(key=lambda hit: hit.mark is None)
    clips = {
        hit.entry.id: _create_clip(gallery, hit)
        if index < MAX_CLIP_COUNT
        else _Clip(None, f"No clip: a report holds at most {MAX_CLIP_COUNT}.")
        for index, hit in enumerate(candidates if has_clips else ())
    }
    render_template(
        out,
        "review.html",
        review=review,
        hits=hits,
        other_marks=other_marks,
        verdicts=verdicts,
        clips=clips,
        zone_name=str(zone or datetime.now().astimezone().tzinfo),
        format_time=partial(_format_iso_time, zone=zone, separator=" "),
        format_offset=format_timestamp,
        format_path=_format_path,
    )


def _select_rows(
    review: Review, verdicts: Collection[Verdict] | None
) -> tuple[list[ReviewHit], list[ReviewHit]]:
    hits = [h for h in review.hits if verdicts is None or h.verdict in (None, *verdicts)]
    shown_ids = {entry_id for hit in hits for entry_id in hit.ids}
    return hits, [h for h in (*review.confirmed, *review.rejected) if shown_ids.isdisjoint(h.ids)]


def _create_clip(gallery: Gallery, hit: ReviewHit) -> _Clip:
    start_s, end_s = hit.entry.start_s or 0, hit.entry.end_s or 0
    last_s = min(end_s, start_s + MAX_CLIP_DURATION_S)
    tracks = gallery.catalog.get_entries(hit.ids)

    def iter_frames() -> Iterator[tuple[float, Image.Image]]:
        video = open_source_media(gallery.store, hit.entry.source_id).seek_frames(start_s)
        for shown in iter_displayed_frames(video, start_s, last_s):
            image, time_s = shown.frame.image(), shown.start_s
            current = (t for t in tracks if (t.start_s or 0) <= time_s <= (t.end_s or 0))
            if box := next(
                filter(None, (interpolate_box(t.trajectory, time_s) for t in current)), None
            ):
                draw_labelled_boxes(image, [LabelledBox(box, format_timestamp(time_s), 0)])
            yield time_s - start_s, image

    try:
        webm = encode_clip(iter_frames())
    except ResightError as error:
        return _Clip(None, f"No clip: {error}.")
    return _Clip(webm, f"The clip is the first {MAX_CLIP_DURATION_S} s." if last_s < end_s else "")


def _format_path(path: str) -> str:
    return os.path.basename(path) if is_upload_path(path) else path


def _format_iso_time(timestamp: float | None, zone: tzinfo | None, separator: str = "T") -> str:
    if timestamp is None:
        return ""
    return datetime.fromtimestamp(timestamp).astimezone(zone).isoformat(separator, "seconds")
