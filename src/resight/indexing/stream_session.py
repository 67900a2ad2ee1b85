"""Running the threads of `watch`, and collecting their events."""

import atexit
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from resight.errors import ResightError
from resight.indexing.stream_events import WatchEvent
from resight.indexing.stream_pipeline import StreamPipeline
from resight.indexing.stream_writer import StreamWriter

STARTUP_TIMEOUT_S = 10  # for the first stream to connect
_POLL_INTERVAL_S = 0.1


@dataclass
class StreamSession:
    """Pipelines and the writer take `stop` and `events.put`; `iter_events` then runs them."""

    stop: threading.Event = field(default_factory=threading.Event)
    events: SimpleQueue[WatchEvent] = field(default_factory=SimpleQueue)
    _errors: list[Exception] = field(default_factory=list)

    def iter_events(
        self,
        pipelines: Sequence[StreamPipeline],
        writer: StreamWriter | None,
        should_stop: Callable[[float], bool],
    ) -> Iterator[WatchEvent]:
        """Yield events until `should_stop(elapsed_s)`. Any exit first writes the open tracks."""
        started_at = time.monotonic()
        threads = [self._start_thread(pipeline.run) for pipeline in pipelines]
        writer_thread = self._start_thread(writer.run) if writer else None

        def shut_down() -> None:
            self.stop.set()
            for thread in threads:
                thread.join()
            if writer and writer_thread:
                writer.close()
                writer_thread.join()

        atexit.register(shut_down)  # for a program that ends without closing this generator
        try:
            while any(thread.is_alive() for thread in threads):
                if should_stop(elapsed_s := time.monotonic() - started_at):
                    break
                _validate_connections(pipelines, elapsed_s)
                with suppress(Empty):
                    yield self.events.get(timeout=_POLL_INTERVAL_S)
        finally:
            shut_down()
            atexit.unregister(shut_down)
        while not self.events.empty():
            yield self.events.get()
        if self._errors:
            raise self._errors[0]

    def _start_thread(self, run: Callable[[], None]) -> threading.Thread:
        def run_or_stop() -> None:
            try:
                run()
            except Exception as error:  # raised again on the caller's thread
                self._errors.append(error)
                self.stop.set()

        thread = threading.Thread(target=run_or_stop, daemon=True)
        thread.start()
        return thread


def _validate_connections(pipelines: Sequence[StreamPipeline], elapsed_s: float) -> None:
    """Raise for a stream that is wrong from the start. One that is only offline is retried."""
    has_timed_out = elapsed_s > STARTUP_TIMEOUT_S and all(
        pipeline.failure and not pipeline.has_connected for pipeline in pipelines
    )
    for pipeline in pipelines:
        failure = pipeline.failure
        if failure and not pipeline.has_connected and (failure.is_permanent or has_timed_out):
            raise ResightError(f"cannot open {pipeline.stream}: {failure.reason}")
