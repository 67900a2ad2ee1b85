"""The `resight reproduce` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line


def reproduce(
    table: Annotated[
        str, Argument(help="main, ablation, lambda, views or released; dmf or dmf-ablation.")
    ],
    dataset: Annotated[str, Argument(help="The benchmark set to train and score on.")],
    out: Annotated[str, Option(metavar="DIR", help="For the runs, tables and figures.")],
    also: Annotated[
        list[str] | None, Option(metavar="DATASET", help="Score on this set too.")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Runs per row. Default: 3.")] = None,
    quick: Annotated[bool, Option("--quick", help="At a size that a CPU finishes.")] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a setting in all rows."),
    ] = None,
    layout: options.LayoutOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Make a paper's table beside its figures. Run the same command again to resume."""
    reproduced = resight.reproduce(
        table,
        dataset,
        out,
        also=also or (),
        layout=layout,
        seeds=seeds,
        quick=quick,
        settings=options.parse_settings(settings or []),
        device=device,
    )
    for line in (
        *reproduced.table.to_markdown().splitlines(),
        *(f"Wrote {file}" for file in reproduced.files),
    ):
        print_line(line)
