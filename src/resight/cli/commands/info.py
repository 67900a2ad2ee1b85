"""The `resight info` command."""

from typing import Annotated

from typer import Argument

import resight
from resight.cli import options
from resight.cli.output import print_fields, print_json


def info(
    target: Annotated[str, Argument(help="A model, a gallery or a dataset.")] = "bundled",
    layout: options.LayoutOption = None,
    json: options.JsonOption = False,
) -> None:
    """Describe a model or a gallery, or check a dataset."""
    (print_json if json else print_fields)(resight.info(target, layout=layout))
