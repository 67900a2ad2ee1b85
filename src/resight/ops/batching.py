"""Ordered parallel mapping in bounded memory, and skipping unreadable inputs."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from resight.errors import UnreadableFileError

log = logging.getLogger(__name__)


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Iterator[Result]:
    """Like `map`, but on `worker_count` threads, and at most a few items ahead of the consumer."""
    remaining = iter(items)
    first_items = list(islice(remaining, 2))
    if len(first_items) < 2:  # one item is not worth starting a thread
        yield from map(function, first_items)
        return
    items, executor = chain(first_items, remaining), ThreadPoolExecutor(worker_count)
    try:
        yield from executor.map(function, items, buffersize=4 * worker_count)
    finally:
        executor.shutdown(cancel_futures=True)


def skip_unreadable[Item, Result](
    read: Callable[[Item], Result],
) -> Callable[[Item], Result | None]:
    """Wrap `read` so that it logs an unreadable file and returns None for it."""

    def read_or_skip(item: Item) -> Result | None:
        try:
            return read(item)
        except UnreadableFileError as error:
            log.warning("skipped: %s", error)
            return None

    return read_or_skip
