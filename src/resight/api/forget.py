"""`resight forget`."""

import os
import time
from collections.abc import Sequence
from datetime import timedelta

from resight.errors import ResightError
from resight.gallery.deletion import Selection
from resight.gallery.digests import compute_content_digests
from resight.gallery.gallery import Gallery, open_gallery
from resight.gallery.labels import normalize_label, parse_duration
from resight.io.files import PathLike
from resight.io.stream_urls import is_url, redact_url


def forget(
    gallery: PathLike | Gallery,
    *,
    path: PathLike | None = None,
    person: str | None = None,
    older_than: timedelta | str | None = None,
    ids: Sequence[int] | None = None,
) -> int:
    """Erase entries from a gallery. The source files are not modified. Give one selector.

    Args:
        gallery: A directory, a postgresql:// URL or an open `Gallery`.
        path: A file or a directory, which need not exist any more, or the URL of a watched stream.
            Copies elsewhere go too.
        person: A person name.
        older_than: A duration such as "30d", counted from when a file was indexed.
        ids: Entry ids, such as a hit's `ids`.

    Returns:
        The number of erased entries.

    Example:
        >>> resight.forget("my-gallery", older_than="30d")
    """
    if sum(choice is not None for choice in (path, person, older_than, ids)) != 1:
        raise ResightError("give one of `path`, `person` and `older_than`")
    if path == "":
        raise ResightError("`path` is empty: name the file or directory to forget")
    paths = [] if path is None else [os.path.realpath(path), os.path.abspath(path)]
    if isinstance(path, str) and is_url(path):
        paths.append(redact_url(path))
    indexed_before = (
        None if older_than is None else time.time() - parse_duration(older_than, "older_than")
    )
    with open_gallery(gallery) as gallery_handle:
        store = gallery_handle.store
        # Files that were moved or copied to `path` since they were indexed are known by content.
        has_others = path is not None and store.has_sources_outside(os.path.abspath(path))
        contents = compute_content_digests(paths[0]) if has_others else ()
        selection = Selection(paths, contents, indexed_before, normalize_label(person), ids)
        return store.delete_entries(selection)
