"""A table of scores as Markdown and as LaTeX."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from resight.results import MaskScores, Scores

_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$"}
)


@dataclass(frozen=True)
class ScoreTable:
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str

    def to_markdown(self) -> str:
        def escape_markdown(cell: str) -> str:
            return re.sub(r"([\\|<*`\[])", r"\\\1", cell)

        lines = (self.header, ("---",) * len(self.header), *self.rows)
        body = "".join(f"| {' | '.join(map(escape_markdown, line))} |\n" for line in lines)
        return f"{body}\n{escape_markdown(self.note)}\n"

    def to_latex(self) -> str:
        header, *rows = (
            " & ".join(cell.translate(_LATEX_ESCAPES) for cell in line) + r" \\"
            for line in (self.header, *self.rows)
        )
        columns = "l" + "r" * (len(self.header) - 1)
        tabular = (rf"\begin{{tabular}}{{{columns}}}", header, r"\hline", *rows, r"\end{tabular}")
        caption = rf"\caption{{{self.note.translate(_LATEX_ESCAPES)}}}"
        return "\n".join((r"\begin{table}", *tabular, caption, r"\end{table}", ""))


def build_comparison_table(scores_by_model: Mapping[str, Scores | MaskScores]) -> ScoreTable:
    """Return one row per model. Where the models' protocols differ, each row states its own."""
    rows = [{"Model": name} | _format_scores(scores) for name, scores in scores_by_model.items()]
    protocols = [scores.protocol for scores in scores_by_model.values()]
    note = protocols[0]
    if len(set(protocols)) > 1:
        rows = [row | {"Protocol": protocol} for row, protocol in zip(rows, protocols, strict=True)]
        note = "The protocols differ, so these rows are not comparable."
    return ScoreTable(tuple(rows[0]), tuple(tuple(row.values()) for row in rows), note)


def _format_scores(scores: Scores | MaskScores) -> dict[str, str]:
    if isinstance(scores, MaskScores):
        values = {"Max F": scores.max_f, "MAE": scores.mae, "IoU": scores.iou}
        return {name: f"{v:.3f}" for name, v in values.items()} | {"Images": f"{scores.images:,}"}
    values = {"Rank-1": scores.rank1, "Rank-5": scores.rank5, "Rank-10": scores.rank10}
    values |= {"mAP": scores.map, "mINP": scores.minp}
    return {name: f"{v:.1%}" for name, v in values.items()} | {"Queries": f"{scores.queries:,}"}


def format_mean_std(values: Sequence[float], digits: int) -> str:
    """Format the mean, with the sample standard deviation if there are several values."""
    if not values:
        return ""
    mean = f"{statistics.fmean(values):.{digits}f}"
    return f"{mean} ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else mean
