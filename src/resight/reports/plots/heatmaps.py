"""Heat maps of a pair, and lines between the regions that agree."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from resight.reports.plots.canvas import CANVAS_MARGIN, draw_panel_row
from resight.results import Explanation

_WIDTH, _HEIGHT = 192, 384
_LINK_COLOURS = ("#ffd21f", "#17d3e6", "#ff5fb0", "#7bed4f", "#ffffff")


def draw_explanation(
    query: Image.Image, match: Image.Image, explanation: Explanation
) -> Image.Image:
    query, match = (image.resize((_WIDTH, _HEIGHT)) for image in (query, match))
    panels = [
        *zip(draw_heat_maps(query, match, explanation), ("query", "match"), strict=True),
        (_draw_correspondences(query, match, explanation.agreement), "regions that agree most"),
    ]
    footnote = "Red regions raise the score, blue ones lower it, grey ones do not count."
    return draw_panel_row(f"Score {explanation.score:.2f}", panels, footnote)


def draw_heat_maps(
    query: Image.Image, match: Image.Image, explanation: Explanation
) -> tuple[Image.Image, Image.Image]:
    """Both images in grey, red where a region raises their score and blue where it lowers it."""
    query_map, match_map = explanation.query_map, explanation.match_map
    # A fixed lower bound, so that a poor match is not rescaled to look like a good one.
    max_value = max(1 / query_map.size, float(query_map.max()), float(match_map.max()))
    return _apply_heat_map(query, query_map / max_value), _apply_heat_map(
        match, match_map / max_value
    )


def _apply_heat_map(image: Image.Image, heat: NDArray[np.float32]) -> Image.Image:
    """`heat` is (rows, columns) in -1..1."""
    smooth = Image.fromarray(heat.astype(np.float32)).resize(image.size, Image.Resampling.BICUBIC)
    values = np.asarray(smooth).clip(-1, 1)[..., None]
    colour = np.where(values > 0, (255, 48, 0), (0, 96, 255))
    grey = np.asarray(image.convert("L"))[..., None]
    opacity = 0.7 * np.abs(values)
    return Image.fromarray((grey * (1 - opacity) + colour * opacity).astype(np.uint8))


def _draw_correspondences(
    query: Image.Image, match: Image.Image, agreement: NDArray[np.float32]
) -> Image.Image:
    """Connect the strongest pairs of cells, with non-maximum suppression."""
    pair = Image.new("RGB", (2 * _WIDTH + CANVAS_MARGIN, _HEIGHT), "white")
    pair.paste(query, (0, 0))
    pair.paste(match, (_WIDTH + CANVAS_MARGIN, 0))
    draw = ImageDraw.Draw(pair)
    rows, columns = agreement.shape[:2]
    remaining = agreement.copy()
    for colour in _LINK_COLOURS:
        if remaining.max() <= 0:
            break
        cells = np.reshape(np.unravel_index(remaining.argmax(), remaining.shape), (2, 2))
        ends = [
            (left + (column + 0.5) * _WIDTH / columns, (row + 0.5) * _HEIGHT / rows)
            for left, (row, column) in zip((0, _WIDTH + CANVAS_MARGIN), cells, strict=True)
        ]
        draw.line(ends, colour, 2)
        for end in ends:
            draw.circle(end, 6, colour, "black")
        near_query, near_match = (
            tuple(slice(max(0, i - 1), i + 2) for i in cell) for cell in cells
        )
        remaining[near_query[0], near_query[1]] = 0
        remaining[:, :, near_match[0], near_match[1]] = 0
    return pair
