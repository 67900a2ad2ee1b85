"""`resight reproduce`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from resight.errors import ResightError
from resight.inference.devices import resolve_device
from resight.io.files import PathLike
from resight.io.outputs import GENERATOR_COMMENT, validate_output_files, write_output
from resight.reports.score_tables import ScoreTable
from resight.reproduction.plan import ReproductionPlan
from resight.reproduction.tables import MASK_TABLES, REID_TABLES
from resight.training.dependencies import require_train_extra

_OUTPUT_SUFFIXES = (".md", ".tex", ".png", "-heat-maps.png", "-similarity.png")


@dataclass(frozen=True)
class Reproduced:
    """The result of `reproduce`."""

    table: ScoreTable
    files: tuple[Path, ...]  # Markdown, LaTeX, then the figures


def reproduce(
    table: str,
    dataset: PathLike,
    out: PathLike,
    *,
    also: PathLike | Sequence[PathLike] = (),
    layout: str | None = None,
    seeds: int | None = None,
    quick: bool = False,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
) -> Reproduced:
    """Train and score every row of a paper's table. Called again, it resumes.

    Args:
        table: `main`, `ablation`, `lambda`, `views`, `released`, `dmf` or `dmf-ablation`.
        dataset: The dataset to train and score on.
        out: The directory for the runs, tables and figures.
        also: Further datasets to score on.
        layout: Where the paths below `dataset` hold the labels, as in `"{camera}/{identity}_*"`. By
            default it is inferred.
        seeds: The run count per row; by default 3.
        quick: Use a small network and a sample of the data.
        settings: Overrides for every row's recipe, by dotted key.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The table, and the files that were written.

    Example:
        >>> resight.reproduce("ablation", "market1501/", "tables/", quick=True).files
    """
    if table not in (table_names := [*REID_TABLES, *MASK_TABLES]):
        raise ResightError(f"table={table!r} is unknown: choose from {', '.join(table_names)}")
    if seeds is not None and seeds < 1:
        raise ResightError(f"seeds={seeds} must be 1 or more: it is the run count per row")
    if layout and table in MASK_TABLES:
        raise ResightError(f"`layout` is for labelled people, and table={table!r} scores masks")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise ResightError("reproduce runs on one device: start it without torchrun")
    require_train_extra("reproducing a table")
    from resight.reproduction.dmf import reproduce_dmf
    from resight.reproduction.mvi2p import reproduce_mvi2p

    extra_datasets = [also] if isinstance(also, str | os.PathLike) else also
    sources = tuple(Path(source) for source in (dataset, *extra_datasets))
    plan = ReproductionPlan(
        table, sources, Path(out), seeds, quick, settings or {}, resolve_device(device), layout
    )
    validate_output_files(map(plan.get_output_path, _OUTPUT_SUFFIXES))
    scores, figures = (reproduce_mvi2p if table in REID_TABLES else reproduce_dmf)(plan)
    texts = {
        plan.get_output_path(".md"): f"<!-- {GENERATOR_COMMENT} -->\n{scores.to_markdown()}",
        plan.get_output_path(".tex"): f"% {GENERATOR_COMMENT}\n{scores.to_latex()}",
    }
    for file, text in texts.items():
        with write_output(file) as temporary_path:
            temporary_path.write_text(text, "utf-8")
    return Reproduced(scores, (*texts, *figures))
