"""The `resight track` command."""

import sys
from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line
from resight.options import ScanningOptions


@options.expand_options(scanning=ScanningOptions)
def track(
    video: Annotated[str, Argument(help="A video, or a MOT sequence directory.")],
    scanning: options.OptionValues,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Gets the MOTChallenge rows. Default: stdout.")
    ] = None,
    annotate: Annotated[
        str | None, Option(metavar="FILE.mp4", help="Also write the video with boxes and ids.")
    ] = None,
    fps: Annotated[
        float | None, Option(metavar="RATE", help="Frames to sample per second. Default: all.")
    ] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Give each person in a video an id."""
    from resight.reports.records import format_scan_summary

    result = resight.track(
        video,
        sys.stdout.buffer if out is None else out,
        annotate=annotate,
        fps=fps,
        model=model,
        device=device,
        **scanning,
    )
    if out is not None and result.scanned:
        print_line(format_scan_summary(result.scanned))
