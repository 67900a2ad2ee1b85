"""A seekable binary file over a function that reads byte ranges."""

import io
import os
from collections.abc import Buffer, Callable
from typing import IO


class _RangeReader(io.RawIOBase):
    def __init__(self, size: int, read_range: Callable[[int, int], bytes]) -> None:
        self._size, self._read_range, self._offset = size, read_range, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = max(0, (0, self._offset, self._size)[whence] + offset)
        return self._offset

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._read_range(self._offset, len(view)) if self._offset < self._size else b""
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)


def open_range_reader(size: int, read_range: Callable[[int, int], bytes]) -> IO[bytes]:
    """`read_range(offset, length)` returns from 1 to `length` bytes at an offset below `size`."""
    return io.BufferedReader(_RangeReader(size, read_range))
