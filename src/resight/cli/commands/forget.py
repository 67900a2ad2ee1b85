"""The `resight forget` command."""

from typing import Annotated

from typer import Option

import resight
from resight.cli import options
from resight.cli.output import print_line


def forget(
    gallery: options.GalleryOption,
    path: Annotated[str | None, Option(metavar="P", help="A file, or a directory.")] = None,
    person: Annotated[str | None, Option(metavar="NAME", help="Everything so named.")] = None,
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="Indexed longer ago than this, such as 30d.")
    ] = None,
) -> None:
    """Erase entries from a gallery. The source files stay."""
    count = resight.forget(gallery, path=path, person=person, older_than=older_than)
    print_line(f"{count} entries forgotten" + ("" if count else ": nothing in the gallery fits"))
