"""The papers' figures of images: captioned grids, and tables of similarities."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageOps

from resight.io.files import PathLike
from resight.reports.plots.curves import save_figure

_CELL_WIDTH = 160


def draw_panels(rows: Sequence[Mapping[str, Image.Image]], path: PathLike, aspect: int) -> None:
    """A row of images for each of `rows`, under their captions; `aspect` is height over width."""
    figure = Figure(figsize=(1.7 * len(rows[0]), 1.6 * aspect * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for panels, row in zip(grid, rows, strict=True):
        for panel, (caption, image) in zip(panels, row.items(), strict=True):
            panel.imshow(
                ImageOps.pad(
                    image.convert("RGB"), (_CELL_WIDTH, _CELL_WIDTH * aspect), color="white"
                )
            )
            panel.set_title(caption if row is rows[0] else "", fontsize=9, wrap=True)
            panel.set_axis_off()
    save_figure(figure, path)


def draw_similarities(
    queries: Sequence[Image.Image],
    matches: Sequence[Image.Image],
    cosines: Mapping[str, NDArray[np.float32]],
    path: PathLike,
) -> None:
    """For each model, (queries, matches) cosines, with the images down and across."""
    figure = Figure(figsize=(4 * len(cosines), 4.3), layout="constrained")
    panels = figure.subplots(1, len(cosines), squeeze=False)[0]
    for panel, (label, values) in zip(panels, cosines.items(), strict=True):
        panel.imshow(values, "Blues", vmin=0, vmax=1)
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if value > 0.6 else "black"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
        for index, (query, match) in enumerate(zip(queries, matches, strict=True)):
            panel.imshow(query, extent=(-1.1, -0.6, index + 0.48, index - 0.48))
            panel.imshow(match, extent=(index - 0.25, index + 0.25, -0.6, -1.56))
        panel.set(xlim=(-1.2, len(values) - 0.5), ylim=(len(values) - 0.5, -1.6), title=label)
        panel.set_axis_off()
    save_figure(figure, path)
