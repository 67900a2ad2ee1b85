"""`resight explain`."""

import os

import numpy as np

from resight.errors import ResightError
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike
from resight.io.images import ImageLike, crop_image, read_image
from resight.io.outputs import validate_output_file
from resight.io.png import write_png
from resight.model_card import WrappedCard
from resight.reports.plots.heatmaps import draw_explanation
from resight.results import Explanation
from resight.type_aliases import Box


def explain(
    query: ImageLike,
    match: ImageLike,
    *,
    out: PathLike | None = None,
    box_xyxy: Box | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> Explanation:
    """Decompose the cosine of two crops over their regions.

    Args:
        query: A crop: a path, a PIL image or a uint8 RGB array.
        match: The crop to compare it with.
        out: A .png file for the heat maps.
        box_xyxy: The person's box in `query`, in pixels.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The score, and each cell's contribution to it.

    Example:
        >>> resight.explain("query.jpg", "hit.jpg", out="why.png").score
    """
    images = [read_image(query), read_image(match)]
    if box_xyxy is not None:
        images[0] = crop_image(images[0], box_xyxy)
    if out is not None:
        validate_output_file(out, [query, match])
        if not os.fspath(out).lower().endswith(".png"):
            raise ResightError(f"out={out} must end in .png")
    model = load_model(model, device)
    if isinstance(model.card, WrappedCard):
        raise ResightError(
            f"{model.directory} is a wrapped model, which has no feature map to explain a score by"
        )
    # A class activation map needs a class, and unseen identities have none. But an embedding is the
    # sum of its cells, so a cosine is exactly the sum over all pairs of cells.
    query_cells, match_cells = model.compute_outputs(images, ["feature_map"])[0]
    agreement = np.tensordot(query_cells, match_cells, axes=(0, 0))
    explanation = Explanation(
        float(agreement.sum()), agreement.sum((2, 3)), agreement.sum((0, 1)), agreement
    )
    if out is not None:
        write_png(draw_explanation(images[0], images[1], explanation), out)
    return explanation
