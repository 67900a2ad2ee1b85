"""The `resight demo` command."""

from typing import Annotated

from typer import Option

import resight
from resight.cli import options
from resight.cli.output import print_hits, print_line


def demo(
    out: Annotated[str, Option(metavar="DIR", help="Where to put the images.")] = "resight-demo",
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Find a half-hidden person in a gallery of synthetic people."""
    from resight.api.demo import SYNTHETIC_DATA_NOTICE

    demo_result = resight.demo(out, model=model, device=device)
    print_hits(demo_result.result)
    print_line()
    print_line(SYNTHETIC_DATA_NOTICE)
    print_line(f"Open {demo_result.picture} or {demo_result.page}")
    print_line("Then try your own crops: resight search QUERY DIRECTORY")
