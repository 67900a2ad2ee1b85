"""Image and video responses."""

import io
import mimetypes
import os
import re
from collections.abc import Iterator
from typing import IO, Any

from fastapi import Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from PIL import Image

from resight.gallery.entries import EntryNotFoundError
from resight.gallery.source_media import SourceMedia
from resight.io.images import resize_to_fit

_MAX_JPEG_SIDE = 65_500
_STREAM_CHUNK_BYTES = 2**20


def declare_media_type(*media_types: str) -> dict[str, Any]:
    """Return the route arguments that describe a binary response in the schema."""
    content: dict[str, object] = {media_type: {} for media_type in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


def create_jpeg_response(image: Image.Image) -> Response:
    jpeg = io.BytesIO()
    resize_to_fit(image, _MAX_JPEG_SIDE, _MAX_JPEG_SIDE).save(jpeg, "JPEG", quality=88)
    return Response(jpeg.getvalue(), media_type="image/jpeg")


def create_video_response(request: Request, source: SourceMedia) -> Response:
    source.validate_video()
    media_type = mimetypes.guess_file_type(source.path)[0] or ""
    media_type = media_type if media_type.startswith("video/") else "video/mp4"
    if source.open_upload:
        return _stream_range(source.open_upload(), request.headers.get("range", ""), media_type)
    if not os.path.isfile(source.path):
        raise EntryNotFoundError(f"{source.path} is a directory of frames: ask for a clip")
    return FileResponse(source.path, media_type=media_type)


def _stream_range(file: IO[bytes], range_header: str, media_type: str) -> Response:
    """Serve a single byte range. For any other header, HTTP allows the whole file."""
    size = file.seek(0, os.SEEK_END)
    start, end, headers = 0, size, {"Accept-Ranges": "bytes"}
    match = re.fullmatch(r"bytes=(?:([0-9]{1,18})-([0-9]{0,18})|-([0-9]{1,18}))", range_header)
    if match:
        first, last, suffix_length = match.groups()
        start = int(first) if first else max(0, size - int(suffix_length))
        end = min(size, int(last) + 1) if last else size
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"

    def iter_chunks() -> Iterator[bytes]:
        file.seek(start)
        for offset in range(start, end, _STREAM_CHUNK_BYTES):
            yield file.read(min(_STREAM_CHUNK_BYTES, end - offset))

    headers["Content-Length"] = str(end - start)
    return StreamingResponse(iter_chunks(), 206 if match else 200, headers, media_type)
