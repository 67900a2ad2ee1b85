"""The pixels of a source, from its unchanged file or from the gallery's copy of an upload."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import IO

from PIL import Image

from resight.errors import ResightError
from resight.gallery.deletion import read_tombstones
from resight.gallery.digests import parse_digest_frame_rate
from resight.gallery.entries import EntryNotFoundError
from resight.gallery.source_files import validate_unchanged
from resight.gallery.sources import read_sources
from resight.gallery.store import Store
from resight.gallery.stored_files import open_stored_file, read_stored_size
from resight.io.clips import encode_clip
from resight.io.images import decode_image, read_image
from resight.io.uploads import is_upload_path
from resight.io.video import FrameSource
from resight.io.video_seek import iter_displayed_frames, seek_frame_source

MAX_CLIP_DURATION_S = 60
_CLIP_PADDING_S = 1


@dataclass(frozen=True)
class SourceMedia:
    path: str
    frame_rate: float | None  # None for an image; 0 for a video with its own timestamps
    open_upload: Callable[[], IO[bytes]] | None = None  # in place of a file at `path`

    def validate_video(self) -> None:
        if self.frame_rate is None:
            raise EntryNotFoundError(f"{os.path.basename(self.path)} is an image, not a video")

    def seek_frames(self, start_s: float) -> FrameSource:
        self.validate_video()
        frames = seek_frame_source(self.path, start_s, self.frame_rate or 0)
        frames.open_file = self.open_upload
        return frames

    def read_frame(self, time_s: float) -> Image.Image:
        """Return the frame that a player shows at `time_s`; of an image, the image."""
        if self.frame_rate is None:
            if self.open_upload:
                return decode_image(self.open_upload(), os.path.basename(self.path))
            return read_image(self.path)
        frames = self.seek_frames(time_s)
        if shown := next(iter_displayed_frames(frames, time_s, time_s), None):
            return shown.frame.image()
        # A player that has reached the end reports the duration, and shows the last frame.
        if frames.duration_s - 0.01 < time_s < frames.duration_s + 1:
            return self.read_frame(frames.duration_s - 0.02)
        raise ResightError(f"time_s={time_s} is past the video's end, {frames.duration_s:.1f} s")

    def extract_clip(self, start_s: float, end_s: float) -> bytes:
        if not 0 <= start_s <= end_s < float("inf"):
            raise ResightError(f"expected 0 <= start_s <= end_s, got {start_s} and {end_s}")
        first_s = max(0, start_s - _CLIP_PADDING_S)
        last_s = min(end_s + _CLIP_PADDING_S, first_s + MAX_CLIP_DURATION_S)
        frames = takewhile(lambda frame: frame.time_s <= last_s, self.seek_frames(first_s))
        return encode_clip((f.time_s, f.image()) for f in frames if f.time_s >= first_s)


def open_source_media(store: Store, source_id: str) -> SourceMedia:
    """Raise `EntryNotFoundError`, with the reason, if no copy of the source can be read."""
    with store.begin_read() as transaction:
        rows = read_sources(transaction, "content", [source_id])
        stored_size = read_stored_size(transaction, source_id)
        is_redacted = bool(read_tombstones(transaction, [source_id]))
        statement = "SELECT 1 FROM entries WHERE content = ? AND start_s IS NOT NULL LIMIT 1"
        has_tracks = bool(transaction.fetch_rows(statement, source_id))
    if not rows:
        raise EntryNotFoundError(f"the gallery has no source {source_id}")
    first, name = rows[0], os.path.basename(rows[0].path)
    if has_tracks and not first.scanned:
        raise EntryNotFoundError(f"{first.path} is from a live stream, which is not recorded")
    frame_rate = parse_digest_frame_rate(first.digest) if first.scanned else None
    if stored_size is not None:
        open_upload = partial(open_stored_file, store.begin_read, source_id, stored_size)
        return SourceMedia(first.path, frame_rate, open_upload)
    reason = "a person in it was forgotten" if is_redacted else "only its thumbnails were kept"
    failure = EntryNotFoundError(f"{name} cannot be shown: {reason}")
    if is_redacted and frame_rate is None:
        raise failure
    for row in (row for row in rows if not is_upload_path(row.path)):
        try:
            validate_unchanged(row.path, row.digest, row.indexed_at)
            return SourceMedia(row.path, frame_rate)
        except EntryNotFoundError as error:
            failure = error
    raise failure
