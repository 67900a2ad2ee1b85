"""Reading a delimited text file of numbers, as programs and spreadsheets save it."""

import csv
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from resight.errors import ResightError

_GROUP_SEPARATORS = str.maketrans(
    "\N{MINUS SIGN}", "-", " '\N{RIGHT SINGLE QUOTATION MARK}\xa0\u202f"
)
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1.293: a fraction, or a thousand
_NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Row:
    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class NumberFormat:
    """`decimal_mark` is None if the file does not show which of "." and "," it is."""

    decimal_mark: str | None

    def parse(self, cell: str) -> float:
        """Return the finite value of `cell`, or raise a ValueError that says why there is none."""
        if cell.isdecimal() and len(cell) < 16:  # the common case, for speed
            return float(cell)
        text = cell.translate(_GROUP_SEPARATORS)
        if self.decimal_mark is None and _AMBIGUOUS_NUMBER.fullmatch(text):
            raise ValueError(
                f"{cell!r} may be a fraction or a thousand; save the file without digit grouping"
            )
        decimal_mark = self.decimal_mark or "."
        group_mark = "," if decimal_mark == "." else "."
        if group_mark in text:
            if not re.fullmatch(
                rf"[+-]?\d{{1,3}}(\{group_mark}\d{{3}})+(\{decimal_mark}\d*)?", text
            ):
                raise ValueError(f"{cell!r} is not a number with {decimal_mark!r} as decimal mark")
            text = text.replace(group_mark, "")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or (" " in cell and not re.search(r"\d \d{3}", cell)):
            raise ValueError(f"{cell!r} is not a number" if cell else "the cell is empty")
        return value


def read_rows(file: Path, min_column_count: int) -> tuple[list[Row], str]:
    """Return the rows that are not blank, without empty margins, and the delimiter."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise ResightError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeError as error:
        raise ResightError(
            f'{file} is not UTF-8 text: give MOT rows, or save it as "CSV UTF-8"'
        ) from error
    # A comma may be inside a number, so every other delimiter takes precedence.
    delimiter = next(
        (
            mark
            for mark in ";\t|,"
            if any(line.count(mark) >= min_column_count - 1 for line in lines[:100])
        ),
        " ",
    )
    rows = []
    for line_number, line in enumerate(lines, 1):
        text = " ".join(line.split()) if delimiter == " " else line
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise ResightError(f"{file}, line {line_number}: {error}") from error
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line_number, cells))
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(row.line_number, row.cells[1:]) for row in rows]
    return rows, delimiter


def is_numeric(cell: str) -> bool:
    return cell.isdecimal() or bool(_NUMBER.fullmatch(cell.translate(_GROUP_SEPARATORS)))


def infer_number_format(cells: Iterable[str], delimiter: str) -> NumberFormat:
    """Take the decimal mark from the first number that can be read in only one way."""
    has_comma = False
    for cell in filterfalse(str.isdecimal, cells):
        text = cell.translate(_GROUP_SEPARATORS)
        marks = re.findall("[.,]", text) if _NUMBER.fullmatch(text) else []
        has_comma |= "," in marks
        if marks and marks.count(marks[-1]) == 1 and not _AMBIGUOUS_NUMBER.fullmatch(text):
            return NumberFormat(marks[-1])
    return NumberFormat(None if has_comma or delimiter == ";" else ".")
