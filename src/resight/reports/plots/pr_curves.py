"""Precision-recall curves, drawn with Pillow: the base install has no plotting library."""

from collections.abc import Mapping
from itertools import cycle

from PIL import Image, ImageDraw, ImageFont

from resight.reports.plots.canvas import draw_panel_row
from resight.results import PrecisionRecallCurve

_PLOT_SIDE, _AXIS_MARGIN, _EDGE_MARGIN = 440, 32, 12
_SUPERSAMPLING = 3
_COLOURS = ("#0b62d6", "#d9480f", "#2b8a3e", "#862e9c")


def draw_pr_curves(heading: str, curves: Mapping[str, PrecisionRecallCurve]) -> Image.Image:
    """One line per curve, with its name and max F-beta in the legend."""
    side = (_AXIS_MARGIN + _PLOT_SIDE + _EDGE_MARGIN) * _SUPERSAMPLING
    plot = Image.new("RGB", (side, side), "white")
    draw, font = ImageDraw.Draw(plot), ImageFont.load_default(13 * _SUPERSAMPLING)

    def to_pixels(recall: float, precision: float) -> tuple[float, float]:
        x, y = _AXIS_MARGIN + _PLOT_SIDE * recall, _EDGE_MARGIN + _PLOT_SIDE * (1 - precision)
        return x * _SUPERSAMPLING, y * _SUPERSAMPLING

    for tick in (tenth / 10 for tenth in range(11)):
        draw.line([to_pixels(tick, 0), to_pixels(tick, 1)], "#dee2e6", _SUPERSAMPLING)
        draw.line([to_pixels(0, tick), to_pixels(1, tick)], "#dee2e6", _SUPERSAMPLING)
        draw.text(to_pixels(tick, -0.02), f"{tick:.1f}", "black", font, "mt")
        draw.text(to_pixels(-0.02, tick), f"{tick:.1f}", "black", font, "rm")
    for row, ((name, curve), colour) in enumerate(zip(curves.items(), cycle(_COLOURS))):
        points = list(map(to_pixels, curve.recall, curve.precision, strict=False))
        draw.line(points, colour, 2 * _SUPERSAMPLING, "curve")
        legend = f"{name}: max F {max(curve.f_beta):.3f}"
        draw.text(to_pixels(0.03, 0.05 * (len(curves) - row)), legend, colour, font, "lm")
    panel = plot.reduce(_SUPERSAMPLING), "Precision (up) against recall (across)"
    return draw_panel_row(
        heading, [panel], "Means over the images, at each threshold from 0 to 255."
    )
