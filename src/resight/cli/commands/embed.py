"""The `resight embed` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line
from resight.options import ScanningOptions


@options.expand_options(scanning=ScanningOptions)
def embed(
    source: Annotated[str, Argument(help="An image, a video, a directory or a gallery.")],
    out: Annotated[str, Option(metavar="FILE.npz", help="Where to write the arrays.")],
    scanning: options.OptionValues,
    detect: options.DetectOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Turn crops into embeddings."""
    result = resight.embed(
        source,
        out=out,
        detect=detect,
        scanning=resight.Scanning(**scanning),
        model=model,
        device=device,
    )
    count, dimensions = result.embeddings.shape
    print_line(
        f"{out}: {count:,} embeddings of {dimensions} dimensions, {len(result.skipped):,} skipped"
    )
