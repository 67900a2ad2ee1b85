import io
import os
import struct
import zlib

import numpy as np
import pytest
from helpers import require_sample_files, save_synthetic_crop
from PIL import Image, ImageCms

import resight
from resight.datasets.synthetic import draw_synthetic_person
from resight.errors import ResightError, UnreadableFileError
from resight.io.atomic import write_atomically
from resight.io.files import find_images
from resight.io.images import crop_image, get_original_size, read_image

PERSON_IMAGE = draw_synthetic_person(1, 0)


def compute_mean_error(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.PNG", "RGB", {}, 0),
        ("a.png", "RGBA", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.tiff", "CMYK", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("Zoë 人 [1].jpg.jpg", "RGB", {"quality": 95}, 2),
        ("a.JPEG", "CMYK", {"quality": 95}, 2),
        ("a.avif", "RGB", {"quality": 95}, 2),
        ("a.heic", "RGB", {"quality": 95}, 2),
    ],
)
def test_all_formats_decode_to_same_image(tmp_path, name, mode, options, tolerance):
    pytest.importorskip("pillow_heif").register_heif_opener()
    PERSON_IMAGE.convert(mode).save(tmp_path / name, **options)
    assert compute_mean_error(read_image(*find_images(tmp_path)), PERSON_IMAGE) <= tolerance


def test_palette_image_is_converted_to_rgb():
    assert (
        compute_mean_error(
            read_image(PERSON_IMAGE.quantize(method=Image.Quantize.MEDIANCUT)), PERSON_IMAGE
        )
        < 2
    )


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"rotated.{suffix}"
    PERSON_IMAGE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, lossless=True)
    assert compute_mean_error(read_image(path), PERSON_IMAGE) == 0
    assert compute_mean_error(read_image(Image.open(path)), PERSON_IMAGE) == 0
    assert compute_mean_error(read_image(read_image(path)), PERSON_IMAGE) == 0


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grayscale_matches_8_bit(tmp_path, suffix):
    gray = PERSON_IMAGE.convert("L")
    Image.fromarray(np.asarray(gray).astype(np.uint16) * 257).save(tmp_path / f"16-bit.{suffix}")
    assert compute_mean_error(read_image(tmp_path / f"16-bit.{suffix}"), gray.convert("RGB")) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_corrupt_exif_is_ignored(tmp_path, suffix):
    PERSON_IMAGE.save(tmp_path / f"a.{suffix}", exif=b"Exif\0\0not a TIFF header", quality=95)
    assert compute_mean_error(read_image(tmp_path / f"a.{suffix}"), PERSON_IMAGE) < 2


def test_transparent_pixels_are_composited_on_white():
    assert read_image(Image.new("RGBA", (2, 2), (255, 0, 0, 0))).getpixel((0, 0)) == (255,) * 3


def test_icc_profile_is_applied_unless_corrupt(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")
    red = Image.new("RGB", (2, 2), (255, 0, 0))
    red.save(tmp_path / "swapped.png", icc_profile=swapped)
    red.save(tmp_path / "corrupt.png", icc_profile=b"nonsense")
    assert (
        compute_mean_error(read_image(tmp_path / "swapped.png").getpixel((0, 0)), (0, 255, 0)) < 2
    )
    assert compute_mean_error(read_image(tmp_path / "corrupt.png"), red) == 0


def test_read_image_does_not_mutate_input():
    image = PERSON_IMAGE.copy()
    image.info["note"] = "mine"
    read_image(image)
    assert image.info == {"note": "mine"}


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_file_error_names_path(tmp_path, kept_fraction):
    path = save_synthetic_crop(tmp_path / "truncated.jpg", 0)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(UnreadableFileError, match=r"truncated\.jpg"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [14_200, 60_000])
def test_pixel_limit_is_checked_from_header(tmp_path, side):
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + file.getvalue()[24:29]
    patched_header = file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(patched_header + file.getvalue()[33:])
    with pytest.raises(UnreadableFileError, match="200 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("array", [np.zeros((8, 4, 3)), np.zeros((3, 8, 5), np.uint8)])
def test_float_and_channels_first_arrays_are_rejected(array):
    with pytest.raises(ResightError, match="uint8 RGB"):
        read_image(array)


@pytest.mark.parametrize("box", [(-1, 0, 5, 5), (0, 0, 97, 5), (5, 5, 5, 9), (200, 200, 300, 300)])
def test_out_of_bounds_box_is_rejected(box):
    with pytest.raises(ResightError, match="outside the image"):
        crop_image(PERSON_IMAGE, box)


def test_find_images_skips_ignored_files_and_symlink_cycles(tmp_path):
    expected = save_synthetic_crop(tmp_path / "a/b/c.JPG", 0)
    for name in ("Thumbs.db", ".DS_Store", "._c.jpg", "notes.txt", "__MACOSX/c.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"x")
    os.symlink(tmp_path, tmp_path / "a/up")
    assert find_images(tmp_path) == [str(expected)]


def test_failed_atomic_write_preserves_existing_file(tmp_path):
    target = tmp_path / "out.txt"
    target.write_text("old")

    def write_and_fail():
        with write_atomically(target) as temporary_path:
            temporary_path.write_text("ne")
            raise OSError(28, "No space left on device")

    with pytest.raises(ResightError, match="No space left"):
        write_and_fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_all_sample_files_decode():
    paths = find_images(require_sample_files("formats"))
    assert len(paths) > 150
    assert {read_image(path).mode for path in paths} == {"RGB"}


@pytest.mark.parametrize("shape", ["Landscape", "Portrait"])
def test_all_exif_orientations_are_applied(shape):
    directory = require_sample_files("formats/exif-orientation")
    reference, *others = (read_image(directory / f"{shape}_{n}.jpg").reduce(8) for n in range(1, 9))
    assert max(compute_mean_error(other, reference) for other in others) < 3


@pytest.mark.parametrize("orientation", [1, 6])
def test_large_jpeg_reduced_decode_preserves_embedding(tmp_path, model, orientation):
    image, exif = PERSON_IMAGE.resize((2100, 4200), Image.Resampling.BICUBIC), Image.Exif()
    exif[0x0112] = orientation
    stored = image.transpose(Image.Transpose.ROTATE_90) if orientation == 6 else image
    stored.save(tmp_path / "large.jpg", quality=95, exif=exif)
    reduced = read_image(tmp_path / "large.jpg", reduced=True)
    assert (reduced.size, get_original_size(reduced)) == ((525, 1050), image.size)
    from_file, from_pixels = model.embed(
        [tmp_path / "large.jpg", read_image(tmp_path / "large.jpg")]
    )
    assert from_file @ from_pixels > 0.995
    assert resight.segment(tmp_path / "large.jpg")[0].mask.shape == (4200, 2100)
