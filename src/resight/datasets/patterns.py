"""Layout patterns, such as `{camera}/{identity}_*`: where a relative path holds its labels."""

import re
import unicodedata
from typing import NamedTuple

from resight.errors import ResightError

FIELDS = ("identity", "camera", "split")

_TOKEN_PATTERN = re.compile(r"\{([^{}]*)\}|(\*\*/|\*\*|\*|\?)|(.)", re.DOTALL)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_DIGITS_OR_LETTERS = r"-?\d++|[^\W\d_]++"
_SUFFIXES = r"(?:\.[A-Za-z][A-Za-z0-9]{1,3}){0,2}"  # Market has names that end in .jpg.jpg


class PathLabels(NamedTuple):
    identity: str
    camera: str  # empty if the pattern has no such field
    split: str


class LayoutPattern:
    """A compiled `layout`. docs/data.md has the syntax."""

    def __init__(self, layout: str) -> None:
        self._groups: dict[str, list[int]] = {name: [] for name in FIELDS}
        text, expression = unicodedata.normalize("NFC", layout), ""
        for token in _TOKEN_PATTERN.finditer(text):
            field, wildcard, literal = token.groups()
            if field is None:
                expression += _WILDCARDS[wildcard] if wildcard else re.escape(literal)
                continue
            name, _, width = field.partition(":")
            if name not in FIELDS or not re.fullmatch(r"([1-9]\d?)?", width):
                raise ResightError(
                    f"layout={layout!r} has the unknown field {token[0]}: expected {{identity}}, "
                    "{camera} or {split}, with an optional width as in {identity:4}"
                )
            self._groups[name].append(sum(map(len, self._groups.values())) + 1)
            if width:
                expression += f"([^/]{{{width}}})"
            elif text.startswith("*", token.end()):
                expression += f"({_DIGITS_OR_LETTERS})"
            else:
                expression += "([^/]+?)"
        if not self._groups["identity"]:
            raise ResightError(
                f"layout={layout!r} has no {{identity}}: expected a pattern such as "
                "'{camera}/{identity}_*'"
            )
        self._expression = re.compile(expression + _SUFFIXES, re.DOTALL)

    def parse_path(self, relative_path: str) -> PathLabels | None:
        """Return the labels of a path in NFC with `/` separators, or None if it does not match."""
        if not (match := self._expression.fullmatch(relative_path)):
            return None
        return PathLabels(
            *["/".join([match[group] for group in groups]) for groups in self._groups.values()]
        )


def escape_literal(name: str) -> str:
    """Return a pattern that matches the directory `name`."""
    return re.sub(r"[{}*']", "?", name)


def describe_layout(layout: str) -> str:
    """Return, for `{camera}/{identity}_*`, "identity from the file name, camera from ..."."""
    *directories, file_name = layout.split("/")
    locations = {f"directory level {level}": text for level, text in enumerate(directories, 1)} | {
        "the file name": file_name
    }
    sources = {
        field: " and ".join(name for name, text in locations.items() if "{" + field in text)
        for field in FIELDS
    }
    return ", ".join(f"{field} from {source}" for field, source in sources.items() if source)
