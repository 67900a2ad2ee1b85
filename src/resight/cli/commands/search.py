"""The `resight search` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_hits, print_json
from resight.options import ScanningOptions, SearchOptions


@options.expand_options(search_options=SearchOptions, scanning=ScanningOptions)
def search(
    query: Annotated[
        str, Argument(help="An image, a directory of images of one person, or a video with --at.")
    ],
    source: Annotated[list[str], Argument(help="Images, videos, directories or galleries.")],
    search_options: options.OptionValues,
    scanning: options.OptionValues,
    each: Annotated[bool, Option("--each", help="Make every query image its own query.")] = False,
    box: options.BoxOption = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Take the query from this time of it, as in 1:04.")
    ] = None,
    detect: options.DetectOption = None,
    crop: options.CropOption = False,
    segmenter: options.SegmenterOption = None,
    confirmed: Annotated[
        list[str] | None, Option(metavar="PATH", help="A hit known to be the person. Repeatable.")
    ] = None,
    rejected: Annotated[
        list[str] | None, Option(metavar="PATH", help="A hit known to be someone else. Repeatable.")
    ] = None,
    json: options.JsonOption = False,
    csv: Annotated[str | None, Option(metavar="FILE", help="Also write a spreadsheet.")] = None,
    html: Annotated[str | None, Option(metavar="FILE", help="Also write a page of hits.")] = None,
    clips: Annotated[
        str | None, Option(metavar="DIR", help="Also write an MP4 of each sighting in a video.")
    ] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Find a person, best candidates first."""
    from resight.reports.records import serialize_hits

    result = resight.search(
        query,
        source,
        each=each,
        box_xyxy=options.parse_box(box),
        at=at,
        detect=detect,
        scanning=resight.Scanning(**scanning),
        crop=crop,
        segmenter=segmenter,
        confirmed=confirmed or (),
        rejected=rejected or (),
        csv=csv,
        html=html,
        clips=clips,
        model=model,
        device=device,
        **search_options,
    )
    if json:
        print_json(serialize_hits(result.hits))
    else:
        print_hits(result)
