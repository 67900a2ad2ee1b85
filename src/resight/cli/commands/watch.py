"""The `resight watch` command."""

import json as json_module
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line
from resight.options import WatchOptions

if TYPE_CHECKING:
    from resight.indexing.stream_events import WatchEvent


@options.expand_options(watch_options=WatchOptions)
def watch(
    urls: Annotated[
        list[str], Argument(metavar="URL...", help="RTSP or HTTP streams, or camera indices.")
    ],
    watch_options: options.OptionValues,
    gallery: Annotated[str | None, Option(metavar="G", help="Add each track to it.")] = None,
    queries: Annotated[
        list[str] | None,
        Option("--for", metavar="PHOTO", help="Alert on this person. Repeat it for several."),
    ] = None,
    cameras: Annotated[
        list[str] | None, Option("--camera", metavar="NAME", help="Name each stream, in order.")
    ] = None,
    expire: Annotated[
        str | None, Option(metavar="AGE", help="Erase these streams' entries after, say, 24h.")
    ] = None,
    duration: Annotated[str | None, Option(metavar="AGE", help="Stop after, say, 8h.")] = None,
    json: Annotated[bool, Option("--json", help="Print a line of JSON per event.")] = False,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Watch live cameras: index who passes, and alert on a person."""
    with _stop_on_signals() as stop:
        events = resight.watch(
            urls,
            gallery=gallery,
            queries=queries or (),
            cameras=cameras or (),
            expire=expire,
            duration=duration,
            stop=stop,
            model=model,
            device=device,
            **watch_options,
        )
        with closing(events):
            for event in events:
                if json:
                    print(json_module.dumps(_serialize_event(event)))
                elif event.event != "indexed":
                    print_line(_format_event(event))
                sys.stdout.flush()


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Yield an event that is set by Ctrl-C, SIGTERM or a closed terminal."""
    stop = threading.Event()
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    previous = {
        number: handler
        for number in (getattr(signal, name) for name in names if hasattr(signal, name))
        # Under nohup, SIGHUP stays ignored.
        if (handler := signal.getsignal(number)) != signal.SIG_IGN or number == signal.SIGINT
    }

    for number in previous:
        signal.signal(number, lambda *_: stop.set())
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _serialize_event(event: WatchEvent) -> dict[str, Any]:
    time = datetime.fromtimestamp(event.time).astimezone().isoformat(timespec="milliseconds")
    fields = vars(event) | {"time": time, "thumbnail": None}
    if event.verdict:
        fields["match"] = event.verdict == "match"
    return {name: value for name, value in fields.items() if value is not None}


def _format_event(event: WatchEvent) -> str:
    parts = (
        f"{datetime.fromtimestamp(event.time):%Y-%m-%d %H:%M:%S}",
        event.camera,
        event.event.upper() if event.event == "match" else event.event,
        event.query and f"{event.query}  score {event.score:.3f}",
        event.track_id and f"track {event.track_id}",
        event.box_xyxy and f"box {','.join(map(str, event.box_xyxy))}",
        event.entry_count and f"{event.entry_count:,} entries",
        event.reason and f"({event.reason}); retrying",
    )
    return "  ".join(part for part in parts if isinstance(part, str))
