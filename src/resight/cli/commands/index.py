"""The `resight index` command."""

from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import print_line
from resight.options import ScanningOptions


@options.expand_options(scanning=ScanningOptions)
def index(
    gallery: options.GalleryOption,
    scanning: options.OptionValues,
    sources: Annotated[list[str] | None, Argument(help="Images, videos or directories.")] = None,
    detect: options.DetectOption = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="Label with a camera.")] = None,
    person: Annotated[str | None, Option(metavar="NAME", help="Label with a person.")] = None,
    names_from_folders: Annotated[
        bool, Option("--names-from-folders", help="Name each person after their directory.")
    ] = False,
    time: Annotated[
        str | None, Option("--time", metavar="TIME", help="When the files were recorded.")
    ] = None,
    reprocess: Annotated[
        bool, Option("--reprocess", help="Scan unchanged files again, keeping their labels.")
    ] = False,
    restore: Annotated[
        bool, Option("--restore", help="As --reprocess, and bring forgotten people back.")
    ] = False,
    reembed: Annotated[
        bool, Option("--reembed", help="Embed every entry again, with --model if given.")
    ] = False,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Add files to a gallery. Run it again to add what is new or changed."""
    indexed = resight.index(
        sources or [],
        gallery,
        detect=detect,
        scanning=resight.Scanning(**scanning),
        camera=camera,
        person=person,
        names_from_folders=names_from_folders,
        time=time,
        reprocess=reprocess,
        restore=restore,
        reembed=reembed,
        model=model,
        device=device,
    )
    print_line(
        f"{indexed.added:,} entries added, {indexed.unchanged:,} files unchanged, "
        f"{len(indexed.skipped):,} skipped; the gallery holds {indexed.total:,} entries"
        + f"; {len(indexed.excluded):,} files stay forgotten" * bool(indexed.excluded)
        + f"; {len(indexed.restored):,} forgotten files are back" * bool(indexed.restored)
    )
