"""Printing. Names reach the terminal as plain text, never as markup or control codes."""

import contextlib
import json
import logging
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resight.results import SearchResult, VisibleRegion

_MAX_LISTED_ITEMS = 10
_SUMMARY_LOGGER_NAME = "resight.summary"


def escape_control_characters(text: str) -> str:
    """Escape line breaks, control codes and direction overrides."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(char) in ("RLO", "LRO")
        else char
        for char in text
    )


def print_line(text: str = "") -> None:
    print(escape_control_characters(text))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_hits(result: SearchResult) -> None:
    from resight.reports.coverage import format_coverage
    from resight.reports.records import (
        format_entry_details,
        format_query_status,
        format_scan_summary,
    )

    for query in result.queries:
        print_line(f"{query.name} ({query.visibility:.0%} unobstructed), among {result.searched:,}")
        print_line("rank  score  match     path")
        for rank, hit in enumerate(query.hits, 1):
            match = "yes" if hit.match else hit.verdict or "?"
            plain = "" if hit.plain_score is None else f"plain score {hit.plain_score:.3f}  "
            reason = f"  ({hit.reason})" if hit.reason else ""
            print_line(
                f"{rank:4} {hit.score:6.3f}  {match:8}  {hit.path}  "
                f"{plain}{format_entry_details(hit)}{reason}".rstrip()
            )
        print_line(format_query_status(query))
    for video in result.scanned:
        print_line(format_scan_summary(video))
    if coverage := format_coverage(result):
        print_line(coverage)


def print_fields(fields: Mapping[str, Any], indent: str = "") -> None:
    """Print nested plain data as an outline, truncating long lists."""
    for name, value in fields.items():
        if isinstance(value, Mapping) and any(isinstance(v, Mapping) for v in value.values()):
            print_line(f"{indent}{name}:")
            print_fields(value, indent + "  ")
        elif isinstance(value, list | tuple) and value:
            print_line(f"{indent}{name}: {len(value)}")
            for item in value[:_MAX_LISTED_ITEMS]:
                print_line(f"{indent}  {_format_inline(item)}")
            if len(value) > _MAX_LISTED_ITEMS:
                print_line(f"{indent}  ... --json lists all")
        else:
            print_line(f"{indent}{name}: {_format_inline(value)}")


def _format_inline(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_format_inline(item)}" for name, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_inline, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)


class StderrLogHandler(logging.Handler):
    """Looks up stderr at each record, because a progress bar replaces it while it shows.

    The records of what was read and skipped wait for `print_summary` or an error, so that they
    follow the results.
    """

    def __init__(self, translate: Callable[[str], str]) -> None:
        super().__init__()
        self._translate = translate
        self._summary_records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == _SUMMARY_LOGGER_NAME:
            self._summary_records.append(record)
            return
        if record.levelno >= logging.ERROR:
            self.print_summary()
        self._print_record(record)

    def print_summary(self) -> None:
        with contextlib.suppress(OSError):  # a closed pipe, which the command has reported
            sys.stdout.flush()
        for record in self._summary_records:
            self._print_record(record)
        self._summary_records.clear()

    def _print_record(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        sys.stderr.write(
            f"{prefix}{escape_control_characters(self._translate(record.getMessage()))}\n"
        )


def print_regions(regions: Sequence[VisibleRegion], summary: str, json: bool) -> None:
    if not json:
        print_line(f"{summary}, {sum(region.empty for region in regions):,} with nobody found")
        return
    print_json(
        [
            {"path": p.path, "box_xyxy": p.box_xyxy, "empty": p.empty, "file": str(p.file)}
            for p in regions
        ]
    )


def format_mask_scores(scores: Mapping[str, float]) -> str:
    return f"max F {scores['max_f']:.3f}, MAE {scores['mae']:.3f}, IoU {scores['iou']:.3f}"
