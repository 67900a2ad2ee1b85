"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

import typer

from resight.errors import ResightError

ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|DIR",
        help="bundled-fast, bundled, bundled-accurate, or a model directory. "
        "Default: the gallery's model, or bundled.",
    ),
]
SegmenterOption = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A segmenter's directory. Default: the bundled one."),
]
CropOption = Annotated[bool, typer.Option("--crop", help="Match on a query's visible body.")]
CrfOption = Annotated[bool, typer.Option(help="Sharpen masks with the dense CRF.")]
DeviceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda or cuda:N. Default: the best present.")
]
LayoutOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN",
        help="Where paths hold the labels, as in '{camera}/{identity}_*'. Default: inferred.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RerankOption = Annotated[bool, typer.Option("--rerank", help="Re-rank by shared neighbours.")]
GalleryOption = Annotated[
    str, typer.Option(metavar="G", help="A directory or a postgresql:// URL.")
]
BoxOption = Annotated[
    str | None,
    typer.Option(metavar="X1,Y1,X2,Y2", help="Where the person is in the query, in pixels."),
]


DetectOption = Annotated[
    bool | None,
    typer.Option(
        "--detect/--no-detect",
        help="Take every image as a scene, or as a crop. Default: decided per image.",
        show_default=False,
    ),
]
SourceArgument = Annotated[
    str, typer.Argument(help="An image of one person, or a directory of them.")
]
OutputDirectoryOption = Annotated[
    str, typer.Option(metavar="DIR", help="Gets a PNG per image, in the source's tree.")
]
OverlayOption = Annotated[
    bool, typer.Option("--overlay", help="Also draw the mask and box, as NAME.overlay.png.")
]
CutoutOption = Annotated[
    bool, typer.Option("--cutout", help="Also write the person on transparent, as NAME.cutout.png.")
]


type OptionValues = dict[str, Any]
type Command = Callable[..., None]


def expand_options(**option_classes: type[Any]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command with one flag per field of its dataclass.

    The command receives the flags' values in that parameter, as `OptionValues`. A field that the
    command declares as its own parameter is left out.
    """

    def decorate(command: Command) -> Command:
        own_names = signature(command).parameters
        field_groups = {
            name: [field for field in fields(option_class) if field.name not in own_names]
            for name, option_class in option_classes.items()
        }

        @wraps(command)
        def run_command(**values: Any) -> None:
            groups = {
                name: {field.name: values.pop(field.name) for field in group}
                for name, group in field_groups.items()
            }
            command(**values, **groups)

        parameters = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for name, parameter in signature(command).parameters.items()
            if name not in option_classes
        ]
        for group in field_groups.values():
            parameters += map(_build_parameter, group)
        run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return run_command

    return decorate


def _build_parameter(field: Field[Any]) -> Parameter:
    """A field that also accepts a path or a `datetime` takes only text on the command line."""
    value_type = str | None if str in get_args(field.type) else field.type
    flags = ["--" + field.name.replace("_", "-")] if field.default is False else []
    option = typer.Option(*flags, **field.metadata)
    annotation = Annotated[value_type, option]  # type: ignore[valid-type]
    return Parameter(
        field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )


def parse_box(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    try:
        left, top, right, bottom = (round(float(number)) for number in text.split(","))
    except ValueError, OverflowError:
        raise ResightError(f"--box takes four numbers, X1,Y1,X2,Y2; got {text!r}") from None
    return left, top, right, bottom


def parse_settings(pairs: list[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise ResightError(f"--set takes KEY=VALUE, such as epochs=10; got {pair!r}")
        settings[key.strip()] = value.strip()
    return settings
