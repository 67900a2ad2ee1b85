"""The `resight train` command."""

import os
from typing import Annotated

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import format_mask_scores, print_line


def train(
    datasets: Annotated[
        list[str],
        Argument(help="A directory per person, a benchmark set, a manifest or a set of masks."),
    ],
    out: Annotated[str, Option(metavar="DIR", help="The run's directory; it becomes the model.")],
    recipe: Annotated[
        str, Option(metavar="NAME_OR_TOML", help="A built-in recipe or a file.")
    ] = "finetune",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override one setting.")
    ] = None,
    start: Annotated[
        str | None,
        Option(
            "--from",
            metavar="MODEL",
            help="A model directory, a bundled name, pretrained or scratch.",
        ),
    ] = None,
    layout: options.LayoutOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Train a model. Run the same command again to resume."""
    overrides = options.parse_settings(settings or [])
    trained = resight.train(
        datasets, out, recipe=recipe, settings=overrides, start=start, layout=layout, device=device
    )
    if os.environ.get("RANK", "0") != "0":  # under torchrun, only the main process prints
        return
    for stage, scores in (("before", trained.before), ("after", trained.after)):
        if "max_f" in scores:
            print_line(f"Held-out images {stage}: {format_mask_scores(scores)}")
        elif scores:
            print_line(
                f"Held-out people {stage}: Rank-1 {scores['rank1']:.1%}, mAP {scores['map']:.1%}"
            )
    if trained.kept:
        print_line(f"Kept {trained.kept}.")
    print_line(f"The model is in {trained.folder}. It inherits the terms of:")
    for terms in trained.terms:
        print_line(f"  {terms}")
