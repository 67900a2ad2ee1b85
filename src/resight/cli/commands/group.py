"""The `resight group` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_json, print_line
from resight.options import ScanningOptions


@options.expand_options(scanning=ScanningOptions)
def group(
    source: Annotated[list[str], Argument(help="Images, videos, directories or galleries.")],
    scanning: options.OptionValues,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Copy the crops into a directory per person.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="COSINE", help="Higher splits more. Default: calibrated.")
    ] = None,
    detect: options.DetectOption = None,
    json: options.JsonOption = False,
    csv: Annotated[str | None, Option(metavar="FILE", help="Also write a spreadsheet.")] = None,
    html: Annotated[str | None, Option(metavar="FILE", help="Also write a page of people.")] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Find who came by: one group per person, across cameras."""
    from resight.reports.groups import serialize_groups
    from resight.reports.records import format_entry_details

    groups = resight.group(
        source,
        detect=detect,
        scanning=resight.Scanning(**scanning),
        out=out,
        threshold=threshold,
        csv=csv,
        html=html,
        model=model,
        device=device,
    )
    if json:
        print_json(serialize_groups(groups))
        return
    print_line(f"{len(groups)} groups")
    for cluster in groups:
        print_line(f"{cluster.name}: {len(cluster.members)}")
        for entry in cluster.members:
            print_line(f"  {entry.path}  {format_entry_details(entry)}".rstrip())
