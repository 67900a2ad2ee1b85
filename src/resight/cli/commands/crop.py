"""The `resight crop` command."""

import resight
from resight.cli import options
from resight.cli.output import print_regions


def crop(
    source: options.SourceArgument,
    out: options.OutputDirectoryOption,
    crf: options.CrfOption = False,
    overlay: options.OverlayOption = False,
    cutout: options.CutoutOption = False,
    json: options.JsonOption = False,
    model: options.SegmenterOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Cut images down to the visible body."""
    regions = resight.crop(
        source, out, crf=crf, overlay=overlay, cutout=cutout, model=model, device=device
    )
    print_regions(regions, f"{out}: {len(regions):,} cropped", json)
