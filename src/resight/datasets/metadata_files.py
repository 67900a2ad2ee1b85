"""Reading the list files and MATLAB files that come with datasets."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from resight.errors import ResightError


def read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except UnicodeError as error:
        raise ResightError(f'{file} is not UTF-8 text: save it as UTF-8, or "CSV UTF-8"') from error


def read_lines(file: Path) -> list[str]:
    """Return the lines of a list file, stripped, without blank or repeated ones."""
    lines = list(dict.fromkeys(filter(None, map(str.strip, read_text(file).splitlines()))))
    if not lines:
        raise ResightError(f"{file} is empty: expected a file name on each line")
    return lines


@contextmanager
def open_mat_file(file: Path) -> Iterator[dict[str, Any]]:
    """Yield the variables of `file`. A lookup that fails in the block means that it is corrupt."""
    from scipy.io import loadmat, matlab  # SciPy is slow to import

    try:
        yield loadmat(file, squeeze_me=True)
    except (ValueError, TypeError, LookupError, OSError, matlab.MatReadError) as error:
        raise ResightError(
            f"{file} is corrupt, or is not the published file ({error!r}): unpack it again"
        ) from error
