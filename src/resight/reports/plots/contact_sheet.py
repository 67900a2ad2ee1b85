"""A query and its hits as one image."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from resight.io.images import ImageLike, read_image
from resight.reports.plots.canvas import draw_panel_row
from resight.results import Hit

_SIZE = (112, 224)


def draw_hits(query: ImageLike, hits: Sequence[Hit], footnote: str) -> Image.Image:
    """Each hit is captioned with its directory's name and its score."""
    panels = [(read_image(query).resize(_SIZE), "query")] + [
        (read_image(hit.path).resize(_SIZE), f"{Path(hit.path).parent.name}  {hit.score:.2f}")
        for hit in hits
    ]
    return draw_panel_row(
        "A half-hidden query, and the closest crops in the gallery", panels, footnote
    )
