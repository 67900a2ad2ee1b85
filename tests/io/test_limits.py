"""Input over a documented limit is rejected by a process with too little memory to decode it."""

import resource
import struct
import subprocess
import sys
import zlib

import pytest
from helpers import save_synthetic_crop

MEMORY_LIMIT_BYTES = 2**30  # RLIMIT_DATA; the decoded image would take 4 GB


def encode_png_chunk(chunk_type, content):
    body = chunk_type + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


@pytest.fixture(scope="module", params=[15_000, 32_000], ids=["just over", "far over"])
def oversized_image(request, tmp_path_factory):
    """A valid, black, 1-bit square PNG with side length `request.param`."""
    side, path = request.param, tmp_path_factory.mktemp("oversized") / "huge.png"
    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes((side // 8 + 1) * side), 1)
    chunks = (
        encode_png_chunk(b"IHDR", header),
        encode_png_chunk(b"IDAT", rows),
        encode_png_chunk(b"IEND", b""),
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return path


@pytest.mark.parametrize("command", ["search", "crop"])
def test_image_over_200_megapixels_is_rejected_under_memory_limit(
    oversized_image, tmp_path, command
):
    arguments = (
        [save_synthetic_crop(tmp_path / "a.png", 0)]
        if command == "search"
        else ["--out", tmp_path / "out"]
    )
    process = subprocess.run(
        [sys.executable, "-m", "resight", command, oversized_image, *arguments],
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES)
        ),
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert process.returncode == 2, process.stderr
    assert "over the limit of 200 megapixels" in process.stderr
