"""Opening video containers, and asking the demuxer whether a file is a video."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING

from resight.errors import UnreadableFileError, require_extra
from resight.io.images import MAX_PIXELS

if TYPE_CHECKING:
    import av

# FFmpeg picks among these by content. Never playlists, which open other files and addresses.
DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,mxf,gxf,nut,ivf,rm,wtv,nsv,dv,yuv4mpegpipe,"
    "dhav,hxvs,ifv,iv8,ingenient,lmlm4,lvf,mxg,nc,sdr2,"  # recorders and IP cameras
    "h261,h263,h264,hevc,vvc,av1,obu,vc1,m4v,mpegvideo,mjpeg,mpjpeg,cavsvideo,dirac,dnxhd,apv"
)
_STILL_IMAGE_BRANDS = ("heic", "heix", "mif1", "avif")


@contextmanager
def open_video(
    source: str | IO[bytes], name: str
) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Yield the container and its main video stream. `name` is used in errors."""
    require_extra("video", "it is not an image, and reading video", "av", error=UnreadableFileError)
    import av

    def fail(reason: str) -> UnreadableFileError:
        return UnreadableFileError(f"cannot read {name}: {reason}")

    with ExitStack() as stack:
        try:
            # As a file object, so that no name is taken for a protocol or a pattern.
            file = stack.enter_context(open(source, "rb")) if isinstance(source, str) else source
        except OSError as error:
            raise fail(error.strerror or str(error)) from error
        if not file.seek(0, os.SEEK_END):
            raise fail("it is empty")
        file.seek(0)
        try:
            container = av.open(file, "r", container_options={"format_whitelist": DEMUXERS})
        except (av.FFmpegError, OSError) as error:
            raise fail("it is not an image or a video, or it is corrupt") from error
        stack.enter_context(container)
        if container.metadata.get("major_brand") in _STILL_IMAGE_BRANDS:
            require_extra("heic", "HEIC", "pillow_heif", error=UnreadableFileError)
            raise fail("it is an image in a format that is not supported")
        streams = list_video_streams(container)
        if not streams:
            raise fail("it holds no video")
        best = container.streams.best("video")
        stream = next((s for s in streams if best and s.index == best.index), streams[0])
        decoder = _get_decoder(stream)
        if decoder is None:
            raise fail("its video codec is unknown")
        if decoder.width * decoder.height > MAX_PIXELS:
            raise fail(f"its frames are over {MAX_PIXELS // 10**6} megapixels")
        yield container, stream


def list_video_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    """Return the video streams, without cover images."""
    return [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]


def is_raw_stream(container: av.container.InputContainer) -> bool:
    """Whether the file stores no timestamps, so that its times follow from a frame rate."""
    import av

    has_no_timestamps = container.format.flags & av.format.Flags.no_timestamps.value
    return bool(has_no_timestamps) or container.format.name == "mpjpeg"


def is_video(source: str | IO[bytes]) -> bool:
    try:
        with open_video(source, ""):
            return True
    except UnreadableFileError:
        return False


def _get_decoder(stream: av.VideoStream) -> av.VideoCodecContext | None:
    import av

    try:
        return stream.codec_context
    except av.FFmpegError:
        return None
