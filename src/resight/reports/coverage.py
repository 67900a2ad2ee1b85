"""Stating how much of a source a search did not cover."""

from resight.ops.skipping import format_count
from resight.results import SearchResult


def format_coverage(result: SearchResult) -> str:
    """Return a sentence that counts what was not searched; empty if everything was."""
    parts = []
    if result.skipped:
        parts.append(format_count(len(result.skipped), "skipped file"))
    if partial_count := sum(video.problem is not None for video in result.scanned):
        parts.append(f"part of {format_count(partial_count, 'video')}")
    return f"Not searched: {', and '.join(parts)}. The person may be there." if parts else ""
