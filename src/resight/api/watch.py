"""`resight watch`."""

import math
import os
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

from resight.errors import ResightError, require_extra
from resight.gallery.gallery import Gallery, open_gallery
from resight.gallery.labels import normalize_label, parse_positive_duration
from resight.indexing.inputs import Scanning
from resight.indexing.stream_events import WatchEvent
from resight.indexing.stream_pipeline import StreamPipeline
from resight.indexing.stream_session import StreamSession
from resight.indexing.stream_writer import StreamWriter
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike
from resight.io.images import ImageLike, to_image_iterable
from resight.io.stream_urls import redact_url
from resight.io.uploads import Upload
from resight.options import DEFAULT_FALSE_HIT_RATE, DetectorOptions, SearchOptions, WatchOptions
from resight.retrieval.query import Query, embed_queries
from resight.retrieval.watchlist import Watchlist


def watch(
    urls: PathLike | int | Iterable[PathLike | int],
    *,
    gallery: PathLike | Gallery | None = None,
    queries: ImageLike | Upload | Iterable[ImageLike | Upload] = (),
    cameras: Sequence[str] = (),
    expire: timedelta | str | None = None,
    duration: timedelta | str | None = None,
    stop: threading.Event | None = None,
    false_hit_rate: float = DEFAULT_FALSE_HIT_RATE,
    fps: float = WatchOptions.fps,
    detector: PathLike = DetectorOptions.detector,
    detector_size: int | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> Generator[WatchEvent]:
    """Track the people on live streams, and yield each event as it happens.

    The streams open when iteration begins. However it ends, open tracks are written first.

    Args:
        urls: Anything that FFmpeg opens, or a camera index; or a list of them. A recording plays
            in real time, once. Credentials in a URL are never stored or reported.
        gallery: A directory, a postgresql:// URL or an open `Gallery` to add each track to. It is
            created if necessary.
        queries: The people to alert on: an image of each, or a directory of views of each.
        cameras: A name for each of `urls`. By default the URL without its credentials.
        expire: Erase the entries of these streams after a duration such as "24h".
        duration: Stop after a duration such as "8h".
        stop: Stop when this event is set.
        false_hit_rate: The probability that an absent person matches any of the recent tracks.
        fps: The most frames to process per second of each stream.
        detector: As in `Scanning`.
        detector_size: As in `Scanning`.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        A generator of `WatchEvent`.

    Example:
        >>> for event in resight.watch("rtsp://camera/door", queries="visitor.jpg"):
        ...     if event.event == "match":
        ...         print(event.camera, event.box_xyxy, event.score)
    """
    require_extra("video", "watching a stream", "av")
    urls_by_stream = _name_streams(urls)
    cameras_by_stream = _name_cameras(list(urls_by_stream), cameras)
    scanning = Scanning(detector, detector_size, fps)
    SearchOptions(false_hit_rate=false_hit_rate)  # validates it
    retention_s = parse_positive_duration(expire, "expire")
    duration_s = parse_positive_duration(duration, "duration") or math.inf
    if retention_s and gallery is None:
        raise ResightError("`expire` erases entries of a gallery: add `gallery`")
    query_items: list[ImageLike | Upload] = list(to_image_iterable(queries))

    def iter_events() -> Generator[WatchEvent]:
        session = StreamSession()
        with ExitStack() as stack:
            writer, calibration = None, None
            if gallery is None:
                embedder = load_model(model, device)
            else:
                opened = stack.enter_context(open_gallery(gallery, model, device, create=True))
                embedder, calibration = opened.model, opened.store.read_metadata().calibration
                writer = StreamWriter(opened, cameras_by_stream, retention_s, session.events.put)
            # Compiled now, so that the first frame does not wait.
            embedder.runtime  # noqa: B018
            watchlist = None
            if query_items:
                if not (calibration := calibration or embedder.card.calibration):
                    raise ResightError("the model has no threshold for `queries`: run calibrate")
                embedded = _embed_each_query(query_items, embedder, scanning)
                watchlist = Watchlist(embedded, calibration, false_hit_rate)
            shared = embedder, scanning, session.stop, session.events.put, watchlist, writer
            pipelines = [
                StreamPipeline(url, stream, cameras_by_stream[stream], *shared)
                for stream, url in urls_by_stream.items()
            ]
            yield from session.iter_events(
                pipelines,
                writer,
                lambda elapsed_s: elapsed_s >= duration_s or bool(stop and stop.is_set()),
            )

    return iter_events()


def _name_streams(urls: PathLike | int | Iterable[PathLike | int]) -> dict[str, str]:
    """Return the URLs by their redacted forms, which are numbered where they are equal."""
    items = [urls] if isinstance(urls, str | os.PathLike | int) else list(urls)
    if not items or "" in items:
        raise ResightError("`urls` is empty: expected a URL or a camera index")
    urls_by_stream: dict[str, str] = {}
    for number, url in enumerate(map(str, items), 1):
        stream = redact_url(url).rstrip("/")
        if url in urls_by_stream.values():
            raise ResightError(f"{stream} is given twice")
        urls_by_stream[f"{stream}#{number}" if stream in urls_by_stream else stream] = url
    return urls_by_stream


def _name_cameras(streams: list[str], cameras: Sequence[str]) -> dict[str, str]:
    given = [cameras] if isinstance(cameras, str) else cameras
    names = [normalize_label(name, "cameras") or "" for name in given or streams]
    if len(names) != len(streams) or len(set(names)) != len(names):
        raise ResightError(
            f"`cameras` must give a different name to each of the {len(streams)} streams"
        )
    return dict(zip(streams, names, strict=True))


def _embed_each_query(
    items: Sequence[ImageLike | Upload], model: Model, scanning: Scanning
) -> list[Query]:
    queries = []
    for index, item in enumerate(items):
        (query,) = embed_queries([item], model, None, False, scanning)
        queries.append(
            replace(query, name=f"query {index + 1}") if query.name == "query" else query
        )
    return queries
