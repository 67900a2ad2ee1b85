"""Parsing user-supplied names, timestamps and durations."""

import re
import unicodedata
from datetime import datetime, timedelta

from resight.datasets.directories import normalize_identity
from resight.errors import ResightError
from resight.gallery.entries import EntryFilter

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# Letters that have no Unicode decomposition.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)


def normalize_label(text: str | None, parameter_name: str = "person") -> str | None:
    """Return a camera or person name in the form that galleries store and compare."""
    if text is None:
        return None
    if not text.strip() or "\0" in text:
        raise ResightError(f"{parameter_name}={text!r} cannot be a name: expected printable text")
    return normalize_identity(text.strip().encode("utf-8", "backslashreplace").decode())


def fold_name(name: str) -> str:
    """Remove case and accents, for sorting and searching."""
    if name.isascii():
        return name.lower()
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return "".join(letters).casefold().translate(_BASE_LETTERS)


def build_entry_filter(
    camera: str | None,
    person: str | None,
    after: datetime | str | None,
    before: datetime | str | None,
) -> EntryFilter:
    start, end = parse_timestamp(after, "after"), parse_timestamp(before, "before")
    validate_time_window(start, end)
    return EntryFilter(None, normalize_label(camera, "camera"), normalize_label(person), start, end)


def validate_time_window(after: float | None, before: float | None) -> None:
    if after is not None and before is not None and after >= before:
        raise ResightError("the time window is empty: `after` must be earlier than `before`")


def parse_timestamp(value: datetime | str | None, parameter_name: str = "time") -> float | None:
    """Convert `value` to a Unix timestamp. A time without a zone is local."""
    if value is None:
        return None
    try:
        parsed = datetime.fromisoformat(value) if isinstance(value, str) else value
        # The round trip rejects times at the calendar's limits, which could not be formatted.
        return datetime.fromtimestamp(parsed.timestamp()).astimezone().timestamp()
    except ValueError, OverflowError:
        raise ResightError(
            f"{parameter_name}={value!r} is not a time: expected a form such as 2026-05-31T14:30"
        ) from None


def parse_duration(value: timedelta | str, parameter_name: str) -> float:
    """Convert `value`, a `timedelta` or a string such as `"30d"`, to seconds."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", value.strip())
    if not match:
        raise ResightError(
            f"{parameter_name}={value!r} is not a duration: expected a number followed by "
            "s, m, h, d or w"
        )
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def parse_positive_duration(value: timedelta | str | None, parameter_name: str) -> float | None:
    if value is None:
        return None
    if (duration_s := parse_duration(value, parameter_name)) <= 0:
        raise ResightError(f"{parameter_name}={value} must be above 0")
    return duration_s
