"""Zeroing the unallocated space of a SQLite file's b-tree pages.

`secure_delete` zeroes a deleted row and freed pages, but not the stale copy that a page split left
between a page's cell pointers and its cell content. SQLite never reads that gap, so zeroing it is
safe beside readers and at any point of a crash, and takes one read of the file, not a rewrite.
"""

import os
import threading
from io import FileIO
from pathlib import Path

import numpy as np

_PAGES_PER_READ = 1024
_FILE_HEADER_BYTES = 100
# The first byte of any other page is the top byte of a page number, which is then 0 or 1.
MAX_PAGE_COUNT = 2**25 - 1
_HEADER_BYTES_BY_PAGE_TYPE = np.zeros(256, np.int64)
_HEADER_BYTES_BY_PAGE_TYPE[[2, 5, 10, 13]] = 12, 12, 8, 8

# Closing any descriptor of a file drops the process's POSIX locks on it, which are SQLite's.
_open_files: dict[tuple[int, int], FileIO] = {}
_LOCK = threading.Lock()


def scrub_pages(path: Path, page_size: int) -> None:
    """Zero every gap. The caller holds the write lock, with an empty write-ahead log."""
    with _LOCK:
        file = _open_once(path)
        buffer = np.zeros(_PAGES_PER_READ * page_size + 1, np.uint8)  # a gap can end with its page
        for offset in range(0, os.fstat(file.fileno()).st_size, len(buffer) - 1):
            file.seek(offset)
            byte_count = file.readinto(buffer[:-1].data) or 0
            starts = np.arange(0, byte_count, page_size)
            gaps = _find_gaps(buffer, starts, starts + _FILE_HEADER_BYTES * (offset + starts == 0))
            is_stale = np.maximum.reduceat(buffer, gaps.ravel())[::2] > 0
            for start, end in gaps[is_stale].tolist():
                file.seek(offset + start)
                file.write(bytes(end - start))
        os.fsync(file.fileno())


def _find_gaps(buffer: np.ndarray, starts: np.ndarray, headers: np.ndarray) -> np.ndarray:
    """Return (gaps, 2) byte ranges, from the page headers at the offsets `headers`."""

    def read_uint16(field_offset: int) -> np.ndarray:
        high, low = buffer[headers + field_offset], buffer[headers + field_offset + 1]
        return high.astype(np.int64) << 8 | low

    header_bytes = _HEADER_BYTES_BY_PAGE_TYPE[buffer[headers]]
    gaps = np.stack([headers + header_bytes + 2 * read_uint16(3), starts + read_uint16(5)], 1)
    return gaps[(header_bytes > 0) & (gaps[:, 0] < gaps[:, 1])]


def _open_once(path: Path) -> FileIO:
    for key, file in list(_open_files.items()):
        if not os.fstat(file.fileno()).st_nlink:  # the gallery was deleted
            _open_files.pop(key).close()
    status = path.stat()
    key = status.st_dev, status.st_ino
    if key not in _open_files:
        _open_files[key] = FileIO(path, "r+")
    return _open_files[key]
