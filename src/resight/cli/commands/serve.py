"""The `resight serve` command."""

import sys
from typing import Annotated

from typer import Option

import resight
from resight.cli import options
from resight.cli.output import print_line
from resight.options import DetectorOptions


@options.expand_options(scanning=DetectorOptions)
def serve(
    gallery: options.GalleryOption,
    scanning: options.OptionValues,
    port: Annotated[int, Option(metavar="N", help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(
            metavar="SECRET",
            envvar="RESIGHT_TOKEN",
            help="Share the server with whoever knows this. Prefer the variable: other users can "
            "read a command line. Default: only you may connect.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further name of the server. Repeatable.")
    ] = None,
    add_from: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Allow adding by path from this directory only. Repeatable."),
    ] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Search and review in a web page, or over HTTP."""

    def print_address(address: str) -> None:
        print_line(f"Open {address} in a browser. Ctrl+C stops the server.")
        sys.stdout.flush()

    resight.serve(
        gallery,
        port=port,
        host=host,
        token=token,
        allow_host=allow_host or (),
        add_from=add_from or (),
        scanning=resight.Scanning(**scanning),
        on_ready=print_address,
        model=model,
        device=device,
    )
