"""Hits as JSON records and as CSV."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from resight.io.destinations import Destination, write_report
from resight.results import Entry, Hit, QuerySummary, ScanSummary

_REQUIRED_FIELDS = ("query", "path", "score", "match", "verdict")


def serialize_hits(hits: Iterable[Hit]) -> list[dict[str, Any]]:
    """Return a record per hit: the required fields, and the optional ones that have a value."""
    return [
        {name: getattr(hit, name) for name in _REQUIRED_FIELDS}
        | ({} if hit.plain_score is None else {"plain_score": hit.plain_score})
        | ({"reason": hit.reason} if hit.reason else {})
        | serialize_entry(hit)
        for hit in hits
    ]


def serialize_entry(entry: Entry) -> dict[str, Any]:
    names = ("path", "box_xyxy", "start_s", "end_s", "box_time_s", "camera", "person")
    fields = {name: getattr(entry, name) for name in names}
    if entry.time is not None:
        fields["time"] = (
            datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds")
        )
    return {name: value for name, value in fields.items() if value is not None}


def format_entry_details(entry: Entry) -> str:
    """Return the interval, box, camera and name as text; empty for a plain crop."""
    parts = []
    if entry.start_s is not None and entry.end_s is not None:
        parts.append(f"{format_timestamp(entry.start_s)} to {format_timestamp(entry.end_s)}")
    if entry.box_xyxy:
        parts.append(f"box {_format_cell(entry.box_xyxy)}")
    if entry.camera:
        parts.append(f"camera {entry.camera}")
    return "  ".join([*parts, *filter(None, [entry.person])])


def format_timestamp(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"


def format_scan_summary(video: ScanSummary) -> str:
    return (
        f"{video.path}: {format_timestamp(video.seconds)} scanned in {video.frames:,} frames, "
        f"{video.moving_frames:,} with motion; {video.tracks:,} tracks"
        + (f"; read in part, because {video.problem}" if video.problem else "")
    )


def format_query_status(query: QuerySummary) -> str:
    if query.found is None:
        return "The model has no threshold, so these are only the closest."
    if query.threshold is None:
        return "No match: there was nothing to search."
    possible_count = sum(hit.verdict == "possible" for hit in query.hits)
    if not query.found:
        return f"No match: nothing scores above {query.threshold:.3f}. " + (
            f"Possible, and worth a look: {possible_count}."
            if possible_count
            else "These are only the closest."
        )
    match_count = sum(bool(hit.match) for hit in query.hits)
    return (
        f"{match_count} of the top {len(query.hits)} match, above the threshold "
        f"{query.threshold:.3f}." + (f" Possible: {possible_count}." if possible_count else "")
    )


def write_csv(out: Destination, hits: Sequence[Hit], confirmed: Collection[Hit] = ()) -> None:
    records = serialize_hits(hits)
    if confirmed:
        for hit, record in zip(hits, records, strict=True):
            record["confirmed"] = hit in confirmed
    write_records(out, records, _REQUIRED_FIELDS)


def write_records(
    out: Destination, records: Sequence[Mapping[str, Any]], leading_columns: Sequence[str]
) -> None:
    """Write `records` as CSV, with `leading_columns` and then every other field that occurs."""
    columns = list(
        dict.fromkeys([*leading_columns, *(name for record in records for name in record)])
    )
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(
        {name: _format_cell(value) for name, value in record.items()} for record in records
    )
    # Excel needs a byte-order mark to read anything but ASCII; other readers are better without.
    encoding = "ascii" if text.getvalue().isascii() else "utf-8-sig"
    write_report(out, text.getvalue(), encoding)


def _format_cell(value: object) -> object:
    """Format a CSV cell. A leading apostrophe stops a spreadsheet from running a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return ",".join(map(str, value)) if isinstance(value, tuple) else value
