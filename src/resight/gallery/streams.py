"""The entries of live streams. Each segment of a stream is a source, at `stream/start time`."""

import os
import time

import numpy as np

from resight.gallery.entries import FileRecord, IdArray
from resight.gallery.schema import Transaction, build_path_condition


def append_to_segment(transaction: Transaction, record: FileRecord) -> IdArray:
    """Add the entries of `record` to its source, which is created if necessary."""
    transaction.fetch_rows(
        "INSERT INTO sources (path, content, digest, indexed_at) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (path, content) DO UPDATE SET indexed_at = excluded.indexed_at",
        os.fsencode(record.path),
        record.digest,
        record.digest,
        time.time(),
    )
    ids = transaction.insert_entries([record])
    transaction.update_metadata(ids, np.empty(0, np.int64))
    return ids


def find_expired_segments(transaction: Transaction, stream: str, before: float) -> list[str]:
    """Return the contents of the segments of `stream` that were last written before `before`."""
    condition, values = build_path_condition(stream)
    statement = f"SELECT content FROM sources WHERE {condition} AND path <> ? AND indexed_at < ?"
    rows = transaction.fetch_rows(statement, *values, os.fsencode(stream), before)
    return [content for (content,) in rows]
