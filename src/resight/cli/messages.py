"""Translating the Python parameter names in library messages to command-line flags."""

import re
from collections.abc import Sequence
from typing import Any

import typer

# `name`, `name=value`, or name=value at the start of a word.
_PARAMETER_PATTERN = re.compile(
    r"`(?P<quoted>\w+)(?:=(?P<quoted_value>[^`]+))?`"
    r"|(?<![^\s(])(?P<bare>\w+)=(?P<bare_value>(?:True|False)\b|\S+)"
)


def translate_parameters(app: typer.Typer, arguments: Sequence[str], message: str) -> str:
    """Replace the parameters in `message` with the flags of the command in `arguments`.

    A parameter in backticks may also be another command's. Text from `arguments`, such as a file
    name or a recipe setting, is unchanged.
    """
    if not _PARAMETER_PATTERN.search(message):
        return message
    group: Any = typer.main.get_command(app)
    own_parameters: dict[str, Any] = {}
    other_parameters: dict[str, Any] = {}
    for name, command in group.commands.items():
        parameters = own_parameters if name in arguments[:1] else other_parameters
        parameters |= {parameter.name: parameter for parameter in command.params}

    def replace_parameter(match: re.Match[str]) -> str:
        name, value = match["quoted"] or match["bare"], match["quoted_value"] or match["bare_value"]
        user_text = match[0] if match["quoted"] else f"{name}="
        if any(user_text in argument for argument in arguments):
            return match[0]
        name = "box" if name == "box_xyxy" else name
        parameter = own_parameters.get(name) or (match["quoted"] and other_parameters.get(name))
        return _format_flag(parameter, value) if parameter else match[0]

    return _PARAMETER_PATTERN.sub(replace_parameter, message)


def _format_flag(parameter: Any, value: str | None) -> str:
    flag = parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.opts[0].upper()
    if value == "False" and parameter.secondary_opts:
        return parameter.secondary_opts[0]
    return flag if value in (None, "True") else f"{flag} {value}"
