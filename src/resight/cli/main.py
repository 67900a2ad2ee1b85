"""The `resight` program: its commands, its log and its exit codes."""

import io
import logging
import sys
import warnings
from functools import partial
from typing import Annotated

import typer

from resight.cli.commands.calibrate import calibrate
from resight.cli.commands.crop import crop
from resight.cli.commands.demo import demo
from resight.cli.commands.embed import embed
from resight.cli.commands.evaluate import evaluate
from resight.cli.commands.explain import explain
from resight.cli.commands.export import export
from resight.cli.commands.forget import forget
from resight.cli.commands.group import group
from resight.cli.commands.index import index
from resight.cli.commands.info import info
from resight.cli.commands.reproduce import reproduce
from resight.cli.commands.search import search
from resight.cli.commands.segment import segment
from resight.cli.commands.serve import serve
from resight.cli.commands.track import track
from resight.cli.commands.train import train
from resight.cli.commands.watch import watch
from resight.cli.commands.wrap import wrap
from resight.cli.messages import translate_parameters
from resight.cli.output import StderrLogHandler, print_line
from resight.errors import ResightError

log = logging.getLogger("resight")

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
COMMANDS = (
    demo,
    search,
    embed,
    explain,
    info,
    index,
    watch,
    forget,
    group,
    track,
    segment,
    crop,
    serve,
    train,
    evaluate,
    calibrate,
    export,
    wrap,
    reproduce,
)  # in the order of --help
for command in COMMANDS:
    app.command()(command)


@app.callback(invoke_without_command=True)
def show_overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find a person again, even half hidden. Start with: resight demo"""
    if version:
        from importlib import metadata

        print_line(f"resight {metadata.version('resight')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run_cli(arguments: list[str]) -> int:
    """Run one command and return its exit code."""
    handler, level = StderrLogHandler(partial(translate_parameters, app, arguments)), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return int(app(arguments, prog_name="resight", standalone_mode=False) or 0)
    except typer.TyperException as error:
        log.error("%s See resight --help.", error.format_message())
    except ResightError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
    finally:
        handler.print_summary()
        log.removeHandler(handler)
        log.setLevel(level)
    return 2


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the console cannot show
    # resight enforces its own pixel limit, which is above the one that Pillow warns at.
    warnings.filterwarnings("ignore", module="PIL")
    sys.exit(run_cli(sys.argv[1:]))
