"""Errors caused by usage or input.

A message names the cause and the fix. It writes a Python parameter as `name` in backticks, or as
name=value; the command line translates both to its flags.
"""

from importlib.util import find_spec


class ResightError(Exception):
    """Bad usage or input. The command line prints it as one line and exits with 2."""


class UnreadableFileError(ResightError):
    """An image or video cannot be decoded. In a directory it is skipped; as a query it is fatal."""


def require_extra(
    extra: str, purpose: str, *modules: str, error: type[ResightError] = ResightError
) -> None:
    """Fail with the install command unless all `modules` can be imported."""
    if not all(find_spec(module) for module in modules):
        raise error(
            f"{purpose} needs the '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of resight'
        )
