"""Capturing log warnings for a response, because a client does not see the server's terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from resight.ops.skipping import summary_log

_MAX_WARNINGS = 20
_captured_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Collect the warnings that this thread logs in the block. Other threads are unaffected.

    The modules that log must already be imported. Their records do not reach the server's log,
    where a file name would outlive `forget`.
    """
    for name, logger in logging.root.manager.loggerDict.copy().items():
        if name.startswith("resight.") and isinstance(logger, logging.Logger):
            logger.addFilter(_capture_record)  # a logger keeps a filter only once
    warnings: list[str] = []
    reset_token = _captured_warnings.set(warnings)
    try:
        yield warnings
    finally:
        _captured_warnings.reset(reset_token)
        if len(warnings) > _MAX_WARNINGS + 1:
            warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS:,} more warnings"]


def _capture_record(record: logging.LogRecord) -> bool:
    warnings = _captured_warnings.get()
    is_response_field = record.name == summary_log.name  # as `skipped` and `skip_reasons`
    if warnings is not None and record.levelno >= logging.WARNING and not is_response_field:
        warnings.append(record.getMessage())
    return warnings is None
