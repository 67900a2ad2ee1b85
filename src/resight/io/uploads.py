"""Images that arrive as bytes, and are never written to a file."""

import hashlib
import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property

from PIL import Image

from resight.errors import UnreadableFileError
from resight.io.containers import is_video
from resight.io.images import ImageLike, decode_image, read_capture_time, read_image

UPLOAD_DIRECTORY = os.path.abspath("/resight-uploads")  # a virtual path, used only in galleries


@dataclass(frozen=True)
class Upload:
    """The content of an image file, which `search` and `index` accept in place of a path.

    Args:
        name: The file name.
        content: The file's bytes.
        modified: The file's modification time, as a Unix timestamp.

    Example:
        >>> resight.search(resight.Upload("query.jpg", content), "crops/")
    """

    name: str
    content: bytes = field(repr=False)
    modified: float | None = None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def path(self) -> str:
        """The path in a gallery. The digest distinguishes two images with the same name."""
        name = re.split(r"[/\\\0]", self.name)[-1]
        return os.path.join(
            UPLOAD_DIRECTORY, self.digest[:12], name if name.strip(".") else "picture"
        )

    def picture(self, reduced: bool = False) -> Image.Image:
        """Decode the content as an upright RGB image.

        Args:
            reduced: Decode a large JPEG at a fraction of its size, which is faster.
        """
        try:
            return decode_image(io.BytesIO(self.content), self.name, reduced=reduced)
        except UnreadableFileError:
            if not is_video(io.BytesIO(self.content)):
                raise
        raise UnreadableFileError(f"{self.name} is a video: add it to the gallery by its path")


def is_upload_path(path: str) -> bool:
    return path.startswith(UPLOAD_DIRECTORY + os.sep)


def convert_to_upload(image: Image.Image, stem: str) -> Upload:
    """Encode an image from `read_image` without loss. Equal pixels give equal digests."""
    content = io.BytesIO()
    image.save(content, "PPM")
    return Upload(f"{stem}.ppm", content.getvalue(), read_capture_time(image))


def read_image_or_upload(source: ImageLike | Upload, reduced: bool = False) -> Image.Image:
    if isinstance(source, Upload):
        return source.picture(reduced)
    return read_image(source, reduced=reduced)
