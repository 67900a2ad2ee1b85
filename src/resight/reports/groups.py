"""Groups as JSON records, CSV, HTML and directories of crops."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from resight.io.atomic import write_atomically
from resight.io.destinations import Destination
from resight.io.files import PathLike
from resight.io.images import encode_thumbnail, read_image
from resight.reports import records
from resight.reports.html import render_template
from resight.results import Entry, Group, ScanSummary

_MAX_SHOWN_MEMBERS = 24


def serialize_groups(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """Return a record per member."""
    return [
        records.serialize_entry(entry)
        | {"group": group.name, "best_view": entry is group.best_view}
        for group in groups
        for entry in group.members
    ]


def write_group_csv(out: Destination, groups: Sequence[Group]) -> None:
    records.write_records(out, serialize_groups(groups), ("group", "path", "best_view"))


def write_group_report(
    out: Destination,
    groups: Sequence[Group],
    brief_entries: Sequence[Entry],
    scanned: Sequence[ScanSummary],
    skip_reasons: Mapping[str, str],
) -> None:
    render_template(
        out,
        "groups.html",
        groups=groups,
        brief_entries=brief_entries,
        scanned=scanned,
        skip_reasons=skip_reasons,
        max_shown=_MAX_SHOWN_MEMBERS,
        format_sightings=format_sightings,
        read_thumbnail=_read_thumbnail,
        records=records,
    )


def format_sightings(group: Group) -> list[str]:
    """Return a line per camera or video: the first and the last time that it saw the person."""
    entries_by_camera: dict[str, list[Entry]] = {}
    for entry in group.members:
        if entry.camera or entry.start_s is not None:
            entries_by_camera.setdefault(entry.camera or entry.path, []).append(entry)
    return [camera + _format_time_span(entries) for camera, entries in entries_by_camera.items()]


def copy_group_crops(out: PathLike, groups: Sequence[Group]) -> None:
    """Write a directory per group. A number precedes each name, so that none collide."""
    with write_atomically(out) as temporary_path:
        temporary_path.mkdir()
        for group in groups:
            (directory := temporary_path / group.name).mkdir()
            for number, entry in enumerate(group.members, 1):
                source = Path(entry.path)
                target = directory / f"{number:04}_{source.name[-60:]}"
                if entry.thumbnail and (entry.box_xyxy or not source.is_file()):
                    target.with_suffix(".jpg").write_bytes(entry.thumbnail)
                else:
                    shutil.copyfile(source, target)


def _format_time_span(entries: Sequence[Entry]) -> str:
    """Use clock times if the entries have them, and otherwise times in the video."""
    spans = [(e.start_s or 0, e.end_s or 0, e.time) for e in entries]
    if clock_spans := [
        (time, time + end - start) for start, end, time in spans if time is not None
    ]:
        starts, ends = zip(*clock_spans, strict=True)
        first, last = (
            records.serialize_entry(Entry("", time=time))["time"]
            for time in (min(starts), max(ends))
        )
        return f": {first} to {last}"
    if entries[0].start_s is None:
        return ""
    first_s, last_s = min(span[0] for span in spans), max(span[1] for span in spans)
    return f": {records.format_timestamp(first_s)} to {records.format_timestamp(last_s)}"


def _read_thumbnail(entry: Entry) -> bytes:
    return entry.thumbnail or encode_thumbnail(read_image(entry.path, reduced=True))
