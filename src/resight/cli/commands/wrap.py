"""The `resight wrap` command."""

from typing import Annotated, Any

from typer import Argument, Option

import resight
from resight.cli.output import print_line
from resight.errors import ResightError


def wrap(
    file: Annotated[str, Argument(help="An .onnx file, or an OpenVINO .xml beside its .bin.")],
    out: Annotated[str, Option(metavar="DIR", help="A new directory.")],
    color_order: Annotated[str, Option(metavar="rgb|bgr", help="The order that it expects.")],
    normalization: Annotated[
        str | None,
        Option(metavar="NAME", help="imagenet, unit (0..1), symmetric (-1..1) or none (0..255)."),
    ] = None,
    mean: Annotated[
        str | None, Option(metavar="A,B,C", help="With --std: levels of 0..255 to subtract.")
    ] = None,
    std: Annotated[str | None, Option(metavar="A,B,C", help="Levels to divide by.")] = None,
    size: Annotated[
        str | None, Option(metavar="HxW", help="The input size, if the graph does not fix it.")
    ] = None,
    output: Annotated[
        str | None, Option(metavar="NAME", help="The embedding, among several outputs.")
    ] = None,
    license: Annotated[str | None, Option(metavar="TEXT", help="The model's terms.")] = None,
) -> None:
    """Make a model directory from any ONNX or OpenVINO re-ID model."""
    from resight.model_card import format_size, parse_size

    options: dict[str, Any] = {"color_order": color_order} | (
        {"license": license} if license else {}
    )
    model = resight.wrap(
        file,
        out,
        normalization=normalization,
        mean=_parse_levels(mean, "--mean"),
        std=_parse_levels(std, "--std"),
        size=None if size is None else parse_size(size),
        output=output,
        **options,
    )
    print_line(
        f"{out}: {format_size(model.input_size)} to {model.card.dimensions} dimensions; "
        "run resight calibrate to give it a match threshold"
    )


def _parse_levels(text: str | None, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise ResightError(f"{flag} takes three numbers, A,B,C; got {text!r}") from None
