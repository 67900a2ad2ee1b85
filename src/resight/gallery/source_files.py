"""Reading a gallery entry's source file, if its content is unchanged."""

import contextlib
import io
import os
from functools import lru_cache

from PIL import Image

from resight.errors import UnreadableFileError
from resight.gallery.digests import compute_content_digest
from resight.gallery.entries import EntryNotFoundError, StoredEntry
from resight.io.images import crop_image, read_image
from resight.io.placeholder import require_entry_image
from resight.io.stream_urls import is_url
from resight.io.uploads import is_upload_path
from resight.model_card import compute_file_sha256
from resight.results import Entry


def read_original_crop(stored: StoredEntry) -> Image.Image | None:
    """Return None for a track, an upload, or an image that is missing, modified or redacted."""
    entry, digest = stored.entry, stored.digest
    if stored.is_redacted:
        return None
    with contextlib.suppress(OSError, UnreadableFileError):
        if entry.start_s is None and digest.startswith(compute_file_sha256(entry.path)):
            image = read_image(entry.path)
            return crop_image(image, entry.box_xyxy) if entry.box_xyxy else image
    return None


def read_thumbnail_crop(entry: Entry) -> Image.Image:
    require_entry_image(entry)
    return Image.open(io.BytesIO(entry.thumbnail or b""))


def resolve_video_path(stored: StoredEntry) -> str:
    """Return the path of the video or frame directory, checking that its content is unchanged."""
    path = stored.entry.path
    if stored.entry.start_s is None:
        raise EntryNotFoundError(f"{path} is an image, not a video")
    if is_url(path):
        raise EntryNotFoundError(f"{path} is from a live stream, which resight does not record")
    if is_upload_path(path):
        raise EntryNotFoundError(f"{os.path.basename(path)} is an upload, and has no path")
    validate_unchanged(path, stored.digest, stored.indexed_at)
    return path


def validate_unchanged(path: str, digest: str, indexed_at: float) -> None:
    """Raise `EntryNotFoundError` unless `path` still holds the content of `digest`."""
    try:
        real_path, changed_at = os.path.realpath(path), os.stat(path).st_ctime
        # A symbolic link can be retargeted to an old file, so there the ctime proves nothing.
        is_unmodified = real_path == path and changed_at < indexed_at
        if is_unmodified or digest.startswith(_get_cached_digest(real_path, changed_at)):
            return
    except OSError as error:
        raise EntryNotFoundError(f"cannot read {path}: {error.strerror}") from error
    raise EntryNotFoundError(f"{path} has changed since it was added: add it again")


@lru_cache(maxsize=64)
def _get_cached_digest(path: str, changed_at: float) -> str:
    """Cache the digest across a player's requests. `changed_at` invalidates the cache entry."""
    return compute_content_digest(path)
