"""Progress on stderr: a bar on a terminal, and periodic log lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger(__name__)

LOG_INTERVAL_S = 30


@contextmanager
def track_progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of newly finished items.

    Nothing shows unless the `resight` logger is at INFO, as it is on the command line.
    """
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield _create_progress_logger(label, total, done)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda count: bar.advance(task, count)


def _create_progress_logger(label: str, total: int, done: int) -> Callable[[int], None]:
    done_at_start = done
    started_at = last_logged_at = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_logged_at
        done += count
        now = time.monotonic()
        if now - last_logged_at >= LOG_INTERVAL_S:
            last_logged_at = now
            remaining_s = (now - started_at) * (total - done) / (done - done_at_start)
            log.info(
                "%s: %d of %d, %s left", label, done, total, timedelta(seconds=round(remaining_s))
            )

    return advance
