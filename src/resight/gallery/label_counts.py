"""The entry count of each camera and name, cached until an entry or a label changes."""

from bisect import bisect_left, insort
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from resight.gallery.labels import fold_name
from resight.gallery.schema import Transaction

type LabelColumn = Literal["camera", "person"]

_MAX_RENAMES = 64


class LabelCount(NamedTuple):
    folded: str  # the sort and search key
    label: str
    entry_count: int


class LabelCountCache:
    def __init__(self) -> None:
        self._cached: dict[LabelColumn, tuple[tuple[int, int], list[LabelCount]]] = {}
        self._renames: dict[int, Collection[str]] = {}

    def record_renames(self, renames: Mapping[int, Collection[str]]) -> None:
        """Take a committed `Transaction.renames`, so that only those names are counted again."""
        self._renames = dict(sorted({**self._renames, **renames}.items())[-_MAX_RENAMES:])

    def read_counts(self, transaction: Transaction, column: LabelColumn) -> list[LabelCount]:
        """Return the sorted counts. The caller must not modify the list."""
        (version,) = transaction.fetch_rows("SELECT generation, label_generation FROM facts")
        cached_version, counts = self._cached.get(column, ((-1, 0), []))
        if cached_version == version:
            return counts
        renames, steps = self._renames, range(cached_version[1] + 1, version[1] + 1)
        if cached_version[0] != version[0] or not steps or any(s not in renames for s in steps):
            rows = transaction.fetch_rows(
                f"SELECT {column}, count(*) FROM entries WHERE {column} IS NOT NULL GROUP BY 1"
            )
            counts = sorted(LabelCount(fold_name(label), label, count) for label, count in rows)
        elif column == "person":
            names = {name for step in steps for name in renames[step]}
            statement = "SELECT person, count(*) FROM entries WHERE person IN {} GROUP BY 1"
            counts = [row for row in counts if row.label not in names]
            for name, count in transaction.fetch_rows_in(statement, names):
                insort(counts, LabelCount(fold_name(name), name, count))
        self._cached[column] = version, counts
        return counts

    def resolve_name(self, transaction: Transaction, name: str) -> str:
        """Return the only stored name that equals `name` but for case and accents; else `name`."""
        counts, folded = self.read_counts(transaction, "person"), fold_name(name)
        start = bisect_left(counts, folded, key=lambda row: row.folded)
        matches = [row.label for row in counts[start : start + 2] if row.folded == folded]
        return matches[0] if len(matches) == 1 else name
