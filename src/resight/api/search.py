"""`resight search`."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from resight.errors import ResightError
from resight.gallery.entries import EntryFilter
from resight.gallery.labels import build_entry_filter
from resight.indexing.inputs import Scanning
from resight.inference.embedder import Model
from resight.inference.segmenter import Segmenter, load_segmenter
from resight.io.destinations import Destination
from resight.io.files import PathLike
from resight.io.images import ImageLike, to_image_iterable
from resight.io.outputs import validate_output_directory, validate_output_files
from resight.io.uploads import Upload, read_image_or_upload
from resight.options import SearchOptions
from resight.reports.html import write_query_selection_report, write_search_report
from resight.reports.records import write_csv
from resight.results import SearchResult
from resight.retrieval.clips import is_clip_candidate, write_clips
from resight.retrieval.feedback import FeedbackItem, refine_query
from resight.retrieval.query import AmbiguousQueryError, embed_queries
from resight.retrieval.ranker import Ranker
from resight.retrieval.sources import MixedSources, list_mixed_sources, open_sources
from resight.retrieval.video_query import read_query_frame, validate_not_videos
from resight.type_aliases import Box


def search(
    query: ImageLike | Upload | Iterable[ImageLike | Upload],
    source: MixedSources,
    *,
    top: int = SearchOptions.top,
    each: bool = False,
    box_xyxy: Box | None = None,
    at: float | str | None = None,
    detect: bool | None = None,
    scanning: Scanning | None = None,
    crop: bool = False,
    segmenter: PathLike | Segmenter | None = None,
    false_hit_rate: float = SearchOptions.false_hit_rate,
    rerank: bool = False,
    adapt: bool = True,
    confirmed: Sequence[FeedbackItem] = (),
    rejected: Sequence[FeedbackItem] = (),
    camera: str | None = None,
    person: str | None = None,
    after: datetime | str | None = None,
    before: datetime | str | None = None,
    csv: Destination | None = None,
    html: Destination | None = None,
    clips: PathLike | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> SearchResult:
    """Rank the entries of `source` by their similarity to the person in `query`.

    Args:
        query: A path, a PIL image, a uint8 RGB array, a hit or an `Upload`. Several, or a
            directory, are views of one person and are fused.
        source: A gallery, an image, a video or a directory, or a list of them. An image may be in
            any form that `query` takes.
        top: The number of hits per query.
        each: Make every query image its own query.
        box_xyxy: The person's box in a single query image, in pixels.
        at: Take the query from this time of the video `query`: seconds, or text such as "1:04".
        detect: Take every image as a scene (True) or as a crop (False), in the query and the
            source alike. By default this is decided per image.
        scanning: The options for videos and scenes.
        crop: Match each query on its visible body.
        segmenter: The segmenter for `crop`; by default the bundled one.
        false_hit_rate: The fraction of searches for an absent person that may give a match.
        rerank: Apply k-reciprocal re-ranking.
        adapt: Remove each camera's bias from the scores. Without it, they are plain cosines.
        confirmed: Hits, paths or entry ids that show the person. They refine the query.
        rejected: Those that show someone else. They refine the query, and are excluded.
        camera: Search only this camera of a gallery.
        person: Search only the entries with this name.
        after: Search only from this time on.
        before: Search only before this time.
        csv: A path or an open binary file for the hits as CSV.
        html: The same for a self-contained HTML report.
        clips: A directory that gets an MP4 file of each video hit that is a match or possible.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        A sequence of `Hit`, best first within each query.

    Example:
        >>> for hit in resight.search("query.jpg", "crops/", top=3):
        ...     print(hit.path, hit.score, hit.match)
    """
    options = SearchOptions(top, false_hit_rate, rerank, camera, person, after, before, adapt)
    if each and (confirmed or rejected):
        raise ResightError("`confirmed` and `rejected` hits belong to one person: omit `each`")
    if segmenter and not crop:
        raise ResightError("`segmenter` is used only with `crop`: add that")
    scanning = scanning or Scanning()
    query_items: list[ImageLike | Upload] = list(to_image_iterable(query))
    sources = list_mixed_sources(source)
    validate_output_files([csv, html], [*query_items, *sources, scanning.boxes])
    if clips is not None:
        validate_output_directory(clips)
    if at is not None:
        if len(query_items) != 1 or not isinstance(query_items[0], str | os.PathLike):
            raise ResightError("with `at`, `query` must be the path of one video")
        query_items = [read_query_frame(query_items[0], at, scanning)]
    else:
        validate_not_videos(query_items)
    entry_filter = build_entry_filter(camera, person, after, before)

    with open_sources(sources, detect, scanning, model, device) as (corpus, galleries):
        if entry_filter != EntryFilter() and not corpus.is_gallery:
            raise ResightError("only a gallery knows cameras, names and times: run resight index")
        query_segmenter = load_segmenter(segmenter, corpus.model.device) if crop else None
        try:
            queries = embed_queries(
                query_items,
                corpus.model,
                box_xyxy,
                each,
                scanning,
                query_segmenter,
                detect=True if at is not None and detect is None else detect,
            )
        except AmbiguousQueryError as error:
            if html:
                write_query_selection_report(html, error.image, error.boxes)
            raise
        with corpus.open_snapshot() as snapshot:
            ranker = Ranker(snapshot.index, snapshot.calibration, options, entry_filter)
            refined = [
                refine_query(snapshot.index, q.embedding, confirmed, rejected) for q in queries
            ]
            rankings = [
                ranker.rank(q.name, r.embedding, r.rejected, q.visibility)
                for q, r in zip(queries, refined, strict=True)
            ]
            scanned = snapshot.index.get_scan_summaries(
                {hit.path for item in rankings for hit in item.hits}
            )
            if clips is not None:
                sightings = [
                    (rank, hit, snapshot.index.get_entries(np.array(hit.ids)))
                    for rank, hit in enumerate((h for item in rankings for h in item.hits), 1)
                    if is_clip_candidate(hit)
                ]
        if clips is not None:
            write_clips(Path(clips), sightings, galleries, scanning)

    result = SearchResult(
        queries=tuple(
            ranking.summarize(item.name, item.visibility)
            for item, ranking in zip(queries, rankings, strict=True)
        ),
        searched=rankings[0].searched,
        scanned=tuple(scanned),
        skipped=snapshot.skipped,
        skip_reasons=snapshot.skip_reasons,
    )
    confirmed_hits = {hit for hit in rankings[0].hits if refined[0].confirmed.intersection(hit.ids)}
    if csv:
        write_csv(csv, result.hits, confirmed_hits)
    if html:
        write_search_report(
            html,
            result,
            [map(read_image_or_upload, item.images) for item in queries],
            confirmed_hits,
            {
                "Camera": camera,
                "Name": person,
                "From": after,
                "Before": before,
                "Confirmed hits, which refine the scores": len(confirmed),
                "Rejected hits, which refine the scores": len(rejected),
            },
        )
    return result
