"""Content digests of indexed files."""

import contextlib
import hashlib
import os

from resight.io.files import find_images
from resight.model_card import compute_file_sha256


def compute_content_digest(path: str) -> str:
    """Return the SHA-256 of a file, or a digest of a directory of frames."""
    if not os.path.isdir(path):
        return compute_file_sha256(path)
    names = [(os.path.basename(frame), compute_file_sha256(frame)) for frame in find_images(path)]
    return hashlib.sha256(ascii(names).encode()).hexdigest()


def compute_content_digests(path: str) -> set[str]:
    """Return the digest of each readable file at or below `path`."""
    paths = [path, *(os.path.join(top, name) for top, _, names in os.walk(path) for name in names)]
    digests = set()
    for file in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError):
            digests.add(compute_file_sha256(file))
    return digests


def parse_digest_frame_rate(digest: str) -> float:
    """Return the frame rate in the `compute_input_digest` of a video; 0 if none was given."""
    return float(digest.removesuffix("]").rpartition(" ")[2])
