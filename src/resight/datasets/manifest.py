"""CSV manifests, as spreadsheets save them."""

import csv
import io
import logging
import os
import re
from collections import defaultdict
from pathlib import Path

from resight.datasets.directories import JUNK_IDENTITIES, normalize_identity
from resight.datasets.metadata_files import read_text
from resight.datasets.samples import OWNER_LICENSE, Dataset, Sample
from resight.datasets.splits import SPLIT_NAMES, build_protocols
from resight.errors import ResightError
from resight.io.atomic import write_atomically

log = logging.getLogger(__name__)

_COLUMNS = ("path", "identity", "camera", "split")
_COLUMN_PATTERNS = {
    "camera": re.compile(r"cam(era)?[-_ ]?(id|name|number)?"),
    "split": re.compile("split|subset|partition"),
}
_SPLITS = ("train", "query", "gallery")


def read_manifest(file: Path) -> list[Dataset]:
    """Return one dataset per protocol. Paths are absolute, or from the manifest's directory."""
    splits: dict[str, dict[str, Sample]] = defaultdict(dict)
    samples_by_path: dict[str, Sample] = {}
    rows = _read_rows(file)
    if not rows:
        raise ResightError(f"{file} lists no images: add rows below its header")
    for line_number, row in rows:
        location = f"{file}, line {line_number}"
        if not (row["path"] and row["identity"]):
            raise ResightError(f"{location}: the path or the identity is empty; fill in both")
        if not (split := SPLIT_NAMES.get(row.get("split", "train").lower())):
            raise ResightError(
                f"{location}: the split is {row['split']!r}; expected train, query or gallery, "
                "or val or test"
            )
        path = str(file.parent / row["path"].replace("\\", "/"))
        identity, camera = (_parse_label(row.get(name, ""), location) for name in _COLUMNS[1:3])
        sample = Sample(path, identity, camera or None)
        if (first := samples_by_path.setdefault(path, sample)).identity != sample.identity:
            raise ResightError(
                f"{location}: {row['path']} is listed as both {first.identity!r} and "
                f"{sample.identity!r}; keep one"
            )
        if sample.identity not in JUNK_IDENTITIES:
            splits[split][path] = sample
    if junk_count := sum(s.identity in JUNK_IDENTITIES for s in samples_by_path.values()):
        log.info("left out %d images labelled as junk", junk_count)
    layout = "the columns " + ", ".join(rows[0][1])
    return build_protocols(
        Dataset(file.stem, OWNER_LICENSE, layout=layout),
        {split: list(samples.values()) for split, samples in splits.items()},
    )


def write_manifest(file: Path, dataset: Dataset) -> None:
    with (
        write_atomically(file) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as text,
    ):
        csv.writer(text).writerows(
            [_COLUMNS]
            + [
                (os.path.abspath(sample.path), sample.identity, sample.camera or "", split)
                for split in _SPLITS
                for sample in getattr(dataset, split)
            ]
        )


def _parse_label(cell: str, location: str) -> str:
    if re.search(r"[\x00-\x1f]", cell):
        raise ResightError(f"{location}: the label {cell!r} has a control character; remove it")
    # A data frame writes the integers of a column with gaps as 12.0.
    return re.sub(r"^(-?\d+)\.0+$", r"\1", normalize_identity(cell))


def _normalize_header(cells: list[str]) -> list[str]:
    header = [cell.lower() for cell in cells]
    for name, pattern in _COLUMN_PATTERNS.items():
        if name not in header:
            header = [name if pattern.fullmatch(cell) else cell for cell in header]
    return header


def _read_rows(file: Path) -> list[tuple[int, dict[str, str]]]:
    """Return the data rows with their line numbers. The header determines the delimiter."""
    text = read_text(file)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            table = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise ResightError(f"{file}, line {reader.line_num}: {error}") from error
        for row_index, (_, cells) in enumerate(table):
            header = _normalize_header(cells)
            if "path" in header and "identity" in header:
                return [
                    (line_number, _map_columns(header, row, f"{file}, line {line_number}"))
                    for line_number, row in table[row_index + 1 :]
                    if any(row) and row != cells
                ]
    raise ResightError(f"{file} has no header row with the columns path and identity: add one")


def _map_columns(header: list[str], row: list[str], location: str) -> dict[str, str]:
    if any(row[len(header) :]):
        raise ResightError(
            f"{location}: more cells than columns; quote text that holds the delimiter"
        )
    row = row + [""] * len(header)
    return {name: row[header.index(name)] for name in _COLUMNS if name in header}
