"""The `resight explain` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line


def explain(
    query: Annotated[str, Argument(help="A crop.")],
    match: Annotated[str, Argument(help="The crop to compare it with.")],
    out: Annotated[str, Option(metavar="FILE.png", help="Where to draw.")],
    box: options.BoxOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Draw heat maps of a pair, and which regions agree."""
    box_xyxy = options.parse_box(box)
    result = resight.explain(query, match, out=out, box_xyxy=box_xyxy, model=model, device=device)
    print_line(f"{out}: score {result.score:.3f}")
