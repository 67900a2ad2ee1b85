"""The `resight export` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli.output import print_line


def export(
    model: Annotated[str, Argument(help="A model directory, or a bundled name.")],
    out: Annotated[str, Option(metavar="DIR", help="A new directory.")],
    int8: Annotated[bool, Option("--int8", help="Quantize; needs --calibrate.")] = False,
    calibrate: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Real crops or scenes to calibrate and compare on."),
    ] = None,
    extra_sizes: Annotated[
        list[str] | None,
        Option("--extra-size", metavar="HxW", help="A further input size for the same weights."),
    ] = None,
    layout: Annotated[
        str, Option(metavar="nhwc|nchw", help="nchw: one file with float input, for other tools.")
    ] = "nhwc",
    convention: Annotated[
        str | None,
        Option(metavar="NAME", help="The input of nchw: boxmot, the default, or ultralytics."),
    ] = None,
) -> None:
    """Write a model as ONNX, and check it against its source."""
    from resight.model_card import parse_size

    sizes = [parse_size(text) for text in extra_sizes or ()]
    exported = resight.export(
        model,
        out,
        int8=int8,
        calibrate=calibrate,
        extra_sizes=sizes,
        layout=layout,
        convention=convention,
    )
    print_line(
        f"{exported.folder}: {exported.precision}; cosine with its source on "
        f"{exported.crops_compared} crops "
        f"is {exported.mean_cosine:.5f} on average and {exported.worst_cosine:.5f} at worst"
    )
