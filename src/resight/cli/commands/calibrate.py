"""The `resight calibrate` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line
from resight.options import DEFAULT_FALSE_HIT_RATE


def calibrate(
    dataset: Annotated[str, Argument(help="Labelled people whom the model did not train on.")],
    out: Annotated[
        str | None,
        Option(metavar="MODEL", help="A model to calibrate, or a new directory for a copy."),
    ] = None,
    gallery: Annotated[str | None, Option(metavar="G", help="Calibrate this gallery.")] = None,
    layout: options.LayoutOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Fit the threshold for "not found"."""
    from resight.metrics.calibration import compute_thresholds

    calibration = resight.calibrate(
        dataset, layout=layout, out=out, gallery=gallery, model=model, device=device
    )
    print_line(
        f"Fitted on {calibration.identity_count} people. "
        f"At a false-hit rate of {DEFAULT_FALSE_HIT_RATE}:"
    )
    for size in (100, 10_000, 1_000_000):
        threshold = compute_thresholds(calibration, size, DEFAULT_FALSE_HIT_RATE).match
        print_line(f"  among {size:9,} crops, a match scores above {threshold:.3f}")
