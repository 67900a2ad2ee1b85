"""Line charts: a run's curves, and a sweep's scores."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from resight.io.files import PathLike
from resight.io.outputs import write_output

_PANELS_PER_ROW = 4


def draw_curves(records: Sequence[Mapping[str, float]], x_key: str, path: PathLike) -> None:
    """Plot one panel for each other key of `records`, against `x_key`."""
    names = list(dict.fromkeys(name for record in records for name in record if name != x_key))
    rows, columns = math.ceil(len(names) / _PANELS_PER_ROW), min(len(names), _PANELS_PER_ROW)
    figure = Figure(figsize=(3.6 * columns, 2.8 * rows))
    figure.subplots_adjust(0.2 / columns, 0.18 / rows, 0.98, 1 - 0.12 / rows, 0.3, 0.5)
    for number, name in enumerate(names, 1):
        panel = figure.add_subplot(rows, columns, number, title=name, xlabel=x_key)
        points = [(record[x_key], record[name]) for record in records if name in record]
        panel.plot(*zip(*points, strict=True), marker=".")
        panel.locator_params(nbins=4)
        panel.grid(alpha=0.3)
    save_figure(figure, path)


def save_figure(figure: Figure, path: PathLike) -> None:
    with write_output(path) as temporary_path:
        figure.savefig(temporary_path, format="png", metadata={"Software": "resight"})
