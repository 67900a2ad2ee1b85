"""A search as one self-contained HTML file."""

import base64
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from PIL import Image

from resight.io.destinations import Destination, write_report
from resight.io.images import ImageLike, encode_thumbnail, read_image
from resight.reports import records
from resight.reports.coverage import format_coverage
from resight.results import Hit, SearchResult
from resight.type_aliases import Box


def write_search_report(
    out: Destination,
    result: SearchResult,
    query_images: Sequence[Iterable[ImageLike]],
    confirmed: Collection[Hit] = (),
    settings: Mapping[str, object] | None = None,
) -> None:
    """`query_images` holds the images of each of the result's queries.

    `settings` are the filters and marks of the search; the empty ones are not shown.
    """
    render_template(
        out,
        "search.html",
        result=result,
        coverage=format_coverage(result),
        query_thumbnails=[list(map(_read_thumbnail, images)) for images in query_images],
        read_thumbnail=cache(_read_thumbnail),
        confirmed=confirmed,
        settings=[f"{name}: {value}" for name, value in (settings or {}).items() if value],
        records=records,
    )


def write_query_selection_report(
    out: Destination, scene: Image.Image, boxes: Sequence[Box]
) -> None:
    """Write the people of a query scene, each with the option that selects them."""
    people = [(box, encode_thumbnail(scene.crop(box))) for box in boxes]
    render_template(out, "query_selection.html", people=people)


def render_template(out: Destination, name: str, **variables: object) -> None:
    import jinja2  # a search without a report does not pay for the import

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("resight.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    write_report(out, environment.get_template(name).render(variables))


def _read_thumbnail(source: ImageLike) -> bytes:
    return encode_thumbnail(read_image(source, reduced=True))
