"""Writing a clip of each sighting that a search found."""

from collections.abc import Sequence
from pathlib import Path

from resight.errors import ResightError
from resight.gallery.gallery import Gallery
from resight.gallery.source_media import open_source_media
from resight.indexing.inputs import Scanning
from resight.indexing.video_pipeline import find_video
from resight.io.outputs import validate_output_files
from resight.io.video import Frame, FrameSource
from resight.io.video_seek import seek_frame_source
from resight.ops.skipping import format_count, summary_log
from resight.ops.trajectories import interpolate_box
from resight.reports.records import format_timestamp
from resight.reports.videos import LabelledBox, write_boxed_video
from resight.results import Entry, Hit
from resight.retrieval.sources import ID_STRIDE

_MAX_STEM_LENGTH = 40


def is_clip_candidate(hit: Hit) -> bool:
    return hit.start_s is not None and (hit.match is not False or hit.verdict == "possible")


def write_clips(
    directory: Path,
    tracks_by_rank: Sequence[tuple[int, Hit, Sequence[Entry]]],
    galleries: Sequence[Gallery],
    scanning: Scanning,
) -> None:
    """Write a clip for each (rank, hit, the hit's tracks). A missing video is only a warning."""
    targets = [directory / _build_clip_name(rank, hit) for rank, hit, _ in tracks_by_rank]
    validate_output_files(targets, [hit.path for _, hit, _ in tracks_by_rank])
    clip_count = 0
    for target, (_, hit, tracks) in zip(targets, tracks_by_rank, strict=True):
        try:
            video = _open_frames(hit, galleries, scanning)
        except ResightError as error:
            summary_log.warning("no clip for %s: %s", target.name, error)
            continue
        if not all(track.trajectory for track in tracks):
            summary_log.warning(
                "%s has no boxes, because an earlier release indexed %s: index it with `reprocess`",
                target,
                hit.path,
            )
        _write_clip(target, hit, tracks, video)
        clip_count += 1
    summary_log.info("wrote %s to %s", format_count(clip_count, "clip"), directory)


def _build_clip_name(rank: int, hit: Hit) -> str:
    minutes, seconds = divmod(int(hit.start_s or 0), 60)
    suffix = "_possible" if hit.verdict == "possible" else ""
    return f"{rank:02}_{Path(hit.path).stem[:_MAX_STEM_LENGTH]}_{minutes}m{seconds:02}s{suffix}.mp4"


def _open_frames(hit: Hit, galleries: Sequence[Gallery], scanning: Scanning) -> FrameSource:
    """Return the video from the start of `hit`. Raises if it is missing or has changed."""
    part_number, entry_id = divmod(hit.id, ID_STRIDE)
    if part_number >= len(galleries):
        frame_rate = find_video(hit.path, scanning).frame_rate
        return seek_frame_source(hit.path, hit.start_s or 0, frame_rate)
    gallery = galleries[part_number]
    source_id = gallery.catalog.get_entry(entry_id).source_id
    return open_source_media(gallery.store, source_id).seek_frames(hit.start_s or 0)


def _write_clip(target: Path, hit: Hit, tracks: Sequence[Entry], video: FrameSource) -> None:
    start_s, end_s = hit.start_s or 0, hit.end_s or 0

    def get_boxes(frame: Frame) -> list[LabelledBox]:
        """Follow the best of the tracks that cover the frame."""
        time_s = max(frame.time_s, start_s)
        current = (t for t in tracks if (t.start_s or 0) <= time_s <= (t.end_s or 0))
        box = next(filter(None, (interpolate_box(t.trajectory, time_s) for t in current)), None)
        return [LabelledBox(box, format_timestamp(time_s), 0)] if box else []

    write_boxed_video(target, video, get_boxes, start_s, end_s)
