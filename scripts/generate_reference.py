"""Generate docs/parameters.md from the signatures and docstrings of the public API.

python scripts/generate_reference.py
"""

import inspect
import os
import re
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterator
from pathlib import Path

import resight

OUTPUT_PATH = Path(__file__).parents[1] / "docs/parameters.md"
HEADER = """# Parameter reference

`python scripts/generate_reference.py` generates this page from the docstrings.
[Commands and Python](reference.md) has the result types and the command-line equivalents.
Parameters after `*` in a signature are keyword-only."""

# Public methods that only other resight modules call.
INTERNAL_METHODS = {"collect_outputs", "compute_box_outputs", "compute_outputs", "get_batch_size"}


def iter_public_callables() -> Iterator[tuple[str, Callable[..., object]]]:
    """Yield (name, callable) for the public functions, constructors and methods.

    A class whose docstring has no `Args` section is not constructed by users, so only its methods
    are yielded.
    """
    for name in sorted(resight.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(resight, name)
        if not inspect.isclass(member):
            yield name, member
            continue
        if "Args" in parse_sections(member):
            yield name, member
        bases = [base for base in reversed(member.__mro__) if base.__name__ == name]
        for method_name, method in (item for base in bases for item in vars(base).items()):
            is_public = not method_name.startswith("_") and method_name not in INTERNAL_METHODS
            if is_public and inspect.isfunction(method):
                yield f"{name}.{method_name}", method


def get_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Return the parameters of `function` except `self`, with annotations as source text."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    return [parameter for parameter in signature.parameters.values() if parameter.name != "self"]


def parse_sections(function: Callable[..., object]) -> dict[str, str]:
    """Split a Google-style docstring into its sections by title. The summary's title is ""."""
    summary, *parts = re.split(r"(?m)^([A-Z]\w+):\n", inspect.getdoc(function) or "")
    texts = zip(["", *parts[::2]], [summary, *parts[1::2]], strict=True)
    return {title: textwrap.dedent(text).strip() for title, text in texts}


def parse_arguments(function: Callable[..., object]) -> dict[str, str]:
    """Return the one-line description of each parameter in the `Args` section of `function`."""
    _, *parts = re.split(r"(?m)^\*{0,2}(\w+): ", parse_sections(function).get("Args", ""))
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {name: " ".join(text.split()) for name, text in pairs}


def format_default(parameter: inspect.Parameter) -> str:
    """Return the table cell for the default of `parameter`."""
    default = parameter.default
    if default is parameter.empty:
        return "Required"
    if inspect.isfunction(default):  # its repr contains a memory address
        return "A function"
    return f"`{os.fspath(default) if isinstance(default, os.PathLike) else default!r}`"


def format_signature(name: str, parameters: list[inspect.Parameter]) -> str:
    """Return a call signature that lists the positional parameters only."""
    names = [parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]
    if len(names) < len(parameters):
        names += ["*", "..."]
    return f"`{name}({', '.join(names)})`"


def render_callable(name: str, function: Callable[..., object]) -> Iterator[str]:
    """Yield the Markdown blocks that document `function`."""
    sections, descriptions = parse_sections(function), parse_arguments(function)
    parameters = get_parameters(function)
    yield f"## {name}"
    yield format_signature(name, parameters)
    yield sections[""]
    if descriptions:
        rows = [("Parameter", "Type", "Default", "Description"), ("---",) * 4]
        rows += [
            (
                f"`{parameter.name}`",
                f"`{parameter.annotation}`",
                format_default(parameter),
                descriptions.get(parameter.name, ""),
            )
            for parameter in parameters
        ]
        yield "\n".join(
            f"| {' | '.join(cell.replace('|', r'\|') for cell in row)} |" for row in rows
        )
    for title, text in sections.items():
        if title == "Example":
            yield f"```pycon\n{text}\n```"
        elif title not in ("", "Args"):
            yield f"**{title}:** {text}"


def render_reference() -> str:
    """Return the content of docs/parameters.md."""
    blocks = [HEADER]
    for name, function in iter_public_callables():
        blocks += render_callable(name, function)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8")
