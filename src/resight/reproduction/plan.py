"""The arguments of one call of `reproduce`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from resight.reproduction.tables import TableRow


@dataclass(frozen=True)
class ReproductionPlan:
    table: str
    sources: tuple[Path, ...]  # the first is trained on; all are scored
    output_directory: Path
    seeds: int | None
    quick: bool
    settings: Mapping[str, object]
    device: str
    layout: str | None = None  # of the first source

    def get_run_directory(self, row: TableRow, seed: int) -> Path:
        return (
            self.output_directory
            / ("quick-runs" if self.quick else "runs")
            / row.run
            / f"seed-{seed}"
        )

    def get_output_path(self, suffix: str) -> Path:
        return self.output_directory / f"{self.table}{'-quick' * self.quick}{suffix}"

    def get_overrides(self, quick: Mapping[str, object]) -> dict[str, object]:
        """Return the settings in which every row differs from the paper."""
        return {**(quick if self.quick else {}), **self.settings}

    def format_note(self, seeds: int, trained_on: str, quick: Mapping[str, object]) -> str:
        """Return the table's footnote, which states how the figures were measured."""
        changes = self.get_overrides(quick)
        return (
            f"Trained on {trained_on}; last weights; "
            + (f"mean ± standard deviation over {seeds} seeds." if seeds > 1 else "one seed.")
            + " Quick: on a sample of each set." * self.quick
            + (" Not the paper's settings: " if changes else "")
            + ", ".join(f"{key}={value}" for key, value in changes.items())
        )
