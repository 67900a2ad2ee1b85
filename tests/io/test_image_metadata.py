import struct
import zlib
from datetime import datetime

import numpy as np
import pytest
from PIL import ExifTags, Image

from resight.datasets.synthetic import draw_synthetic_person
from resight.io.images import read_capture_time, read_image

PIXELS = np.asarray(draw_synthetic_person(0, 0))
CHANNELS_BY_COLOR_TYPE = {0: [1], 2: [0, 1, 2], 4: [1], 6: [0, 1, 2]}


def write_16_bit_png(path, values, color_type):
    """Pillow writes 16 bits only for grey. Colour types 4 and 6 get an opaque alpha channel."""
    if color_type >= 4:
        values = np.dstack([values, np.full(values.shape[:2], 65535)])
    height, width = values.shape[:2]
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, color_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize("color_type", CHANNELS_BY_COLOR_TYPE)
@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16])
def test_sensor_data_in_16_bit_png_equals_8_bit_copy(tmp_path, bit_count, color_type):
    expected = PIXELS[..., CHANNELS_BY_COLOR_TYPE[color_type]].astype(int)
    values = np.rint(expected * (2**bit_count - 1) / 255)
    path = write_16_bit_png(tmp_path / "a.png", values, color_type)
    with Image.open(path) as unloaded:
        for source in (path, unloaded):
            assert np.abs(np.asarray(read_image(source)) - expected).max() <= 1


def test_dark_full_range_image_stays_dark(tmp_path):
    expected = PIXELS.astype(int) // 20
    path = write_16_bit_png(tmp_path / "a.png", expected * 257, 2)
    assert np.array_equal(read_image(path), expected)


@pytest.mark.parametrize(
    ("offset", "zone"), [("   :  ", ""), ("", ""), ("+99:00", ""), ("1", ""), ("+02:00", "+02:00")]
)
def test_capture_time_survives_invalid_offset(tmp_path, offset, zone):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {
            ExifTags.Base.DateTimeOriginal: "2026:03:01 12:00:00",
            ExifTags.Base.OffsetTimeOriginal: offset,
        }
    )
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif)
    expected = datetime.fromisoformat(f"2026-03-01 12:00:00{zone}").timestamp()
    assert read_capture_time(read_image(tmp_path / "a.jpg")) == expected


def test_further_frames_of_an_image_are_reported(tmp_path, caplog):
    first, second = (draw_synthetic_person(identity, 0) for identity in range(2))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    read_image(tmp_path / "a.gif")
    assert "only the first was read" in caplog.text
