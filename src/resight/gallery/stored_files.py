"""Uploaded videos and scenes, which a gallery keeps in chunks because no other file holds them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import IO

from resight.gallery.entries import EntryNotFoundError
from resight.gallery.schema import Transaction
from resight.io.range_reader import open_range_reader

_CHUNK_BYTES = 2**20


def write_stored_file(transaction: Transaction, content: str, data: bytes) -> None:
    for position, offset in enumerate(range(0, len(data), _CHUNK_BYTES)):
        transaction.fetch_rows(
            "INSERT INTO file_chunks VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            content,
            position,
            data[offset : offset + _CHUNK_BYTES],
        )


def read_stored_size(transaction: Transaction, content: str) -> int | None:
    """Return the size in bytes, or None if the file is not stored."""
    rows = transaction.fetch_rows(
        "SELECT position, length(data) FROM file_chunks WHERE content = ? "
        "ORDER BY position DESC LIMIT 1",
        content,
    )
    return rows[0][0] * _CHUNK_BYTES + rows[0][1] if rows else None


def open_stored_file(
    begin_read: Callable[[], AbstractContextManager[Transaction]], content: str, size: int
) -> IO[bytes]:
    """Each chunk is read in its own transaction, so that a player does not block searches."""

    @lru_cache(maxsize=2)
    def read_chunk(position: int) -> bytes:
        statement = "SELECT data FROM file_chunks WHERE content = ? AND position = ?"
        with begin_read() as transaction:
            if rows := transaction.fetch_rows(statement, content, position):
                return rows[0][0]
        raise EntryNotFoundError("the uploaded file has been erased")

    def read_range(offset: int, length: int) -> bytes:
        position, start = divmod(offset, _CHUNK_BYTES)
        return read_chunk(position)[start : start + length]

    return open_range_reader(size, read_range)


def delete_stored_files(transaction: Transaction, contents: Iterable[str]) -> None:
    list(transaction.fetch_rows_in("DELETE FROM file_chunks WHERE content IN {}", contents))
