"""The thumbnail of an entry that was added as an embedding alone."""

import io

from PIL import Image

from resight.errors import ResightError
from resight.results import Entry

_MARKER = b"resight: no image"  # a JPEG comment, which `encode_thumbnail` never writes


def encode_placeholder_thumbnail() -> bytes:
    jpeg = io.BytesIO()
    Image.new("L", (16, 32), "grey").save(jpeg, "JPEG", comment=_MARKER, optimize=True)
    return jpeg.getvalue()


def require_entry_image(entry: Entry) -> None:
    """Refuse to take a placeholder for the person's image."""
    if _MARKER in (entry.thumbnail or b"")[:100]:
        raise ResightError(
            f"{entry.path} was added without `crops`, so it has no image to embed or compare: "
            "use its embedding, or forget it"
        )
