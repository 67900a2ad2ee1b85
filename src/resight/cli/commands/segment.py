"""The `resight segment` command."""

import resight
from resight.cli import options
from resight.cli.output import print_regions


def segment(
    source: options.SourceArgument,
    out: options.OutputDirectoryOption,
    crf: options.CrfOption = True,
    overlay: options.OverlayOption = False,
    cutout: options.CutoutOption = False,
    json: options.JsonOption = False,
    model: options.SegmenterOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Write a mask of the visible person."""
    regions = resight.segment(
        source, out, crf=crf, overlay=overlay, cutout=cutout, model=model, device=device
    )
    print_regions(regions, f"{out}: {len(regions):,} masked", json)
