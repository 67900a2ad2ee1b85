"""Taking a query from one frame of a video."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from resight.errors import ResightError
from resight.indexing.inputs import Scanning
from resight.indexing.video_pipeline import find_video
from resight.io.containers import is_video
from resight.io.files import PathLike
from resight.io.images import has_image_signature
from resight.io.uploads import Upload, convert_to_upload
from resight.io.video_seek import iter_displayed_frames, seek_frame_source
from resight.reports.records import format_timestamp

_MAX_TIME_S = 10**7
_TIME_PATTERN = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?)s?", re.ASCII)


def parse_video_time(value: float | str, parameter_name: str) -> float:
    """Convert `value`, seconds or a string such as "1:04.5" or "1:02:03", to seconds."""
    if match := _TIME_PATTERN.fullmatch(str(value).strip()):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        if (time_s := 3600 * hours + 60 * minutes + seconds) < _MAX_TIME_S:
            return time_s
    raise ResightError(
        f"{parameter_name}={value} is not a time in a video: expected seconds, M:SS or H:MM:SS"
    )


def read_query_frame(video: PathLike, at: float | str, scanning: Scanning) -> Upload:
    """Return the frame that a player shows at the time `at`, named after both."""
    time_s = parse_video_time(at, "at")
    source = find_video(video, replace(scanning, boxes=None))
    frames = seek_frame_source(source.path, time_s, source.frame_rate)
    shown = next(iter_displayed_frames(frames, time_s, time_s), None)
    if shown is None:
        raise ResightError(
            f"at={at} is past the end of {source.path}, {format_timestamp(frames.duration_s)}"
        )
    name = f"{os.fspath(video)} at {format_timestamp(time_s)}"
    return replace(convert_to_upload(shown.frame.image(), ""), name=name)


def validate_not_videos(query_items: Iterable[object]) -> None:
    for item in query_items:
        is_file = isinstance(item, str | os.PathLike) and os.path.isfile(item)
        if is_file and not has_image_signature(path := str(item)) and is_video(path):
            raise ResightError(f"the query {path} is a video: choose a frame of it with `at`")
