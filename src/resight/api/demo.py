"""`resight demo`."""

from pathlib import Path

from resight.api.search import search
from resight.datasets.synthetic import draw_fence_occluder, draw_synthetic_person
from resight.inference.embedder import Model, load_model
from resight.io.atomic import write_atomically
from resight.io.files import PathLike
from resight.io.outputs import validate_empty_directory, validate_output_files
from resight.io.png import write_png
from resight.reports.plots.contact_sheet import draw_hits
from resight.results import Demo

VIEW_COUNT = 4
QUERY_IDENTITY = 3
IDENTITY_COUNT = 12
SYNTHETIC_DATA_NOTICE = (
    "These people are drawn by resight, since no image of a real person may ship with it."
)


def demo(
    out: PathLike = "resight-demo",
    *,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> Demo:
    """Generate a synthetic gallery and an occluded query, search, and render the result.

    Args:
        out: The output directory.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The paths that were written, and the search result.

    Example:
        >>> resight.demo().result[0].path
    """
    directory = Path(out)
    notice = directory / "DRAWN.txt"
    is_rerun = notice.is_file()
    if not is_rerun:
        validate_empty_directory(directory)
    model = load_model(model, device)
    query, gallery = directory / f"query_person_{QUERY_IDENTITY:02}.png", directory / "gallery"
    images = {
        query: draw_fence_occluder(draw_synthetic_person(QUERY_IDENTITY, view=VIEW_COUNT))
    } | {
        gallery / f"person_{person:02}" / f"view_{view}.png": draw_synthetic_person(person, view)
        for person in range(IDENTITY_COUNT)
        for view in range(VIEW_COUNT)
    }
    sheet, page = directory / "result.png", directory / "result.html"
    validate_output_files([*images, sheet, page])
    if not is_rerun:
        with write_atomically(notice) as temporary_path:
            temporary_path.write_text(SYNTHETIC_DATA_NOTICE + "\n")
    for path, image in images.items():
        write_png(image, path)
    result = search(query, gallery, top=8, html=page, model=model)
    write_png(draw_hits(query, result.hits, SYNTHETIC_DATA_NOTICE), sheet)
    return Demo(query, gallery, sheet, page, result)
