import gc
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import resight
from resight import ResightError
from resight.segmentation.predictor import fade_background

BOX = (0, 0, 64, 60)


def draw_red_boxes(*boxes, size=(64, 128)):
    image = Image.new("RGB", size, "grey")
    for box in boxes:
        image.paste("red", box)
    return image


def save_images(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        draw_red_boxes(BOX).save(directory / name, quality=100, subsampling=0)
    return directory


def list_files(directory):
    return sorted(
        str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("crf", [False, True])
def test_all_input_types_give_same_mask(tmp_path, red_segmenter, crf):
    image = draw_red_boxes(BOX)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save(tmp_path / "rotated.png", exif=exif)
    inputs = [image, np.asarray(image), tmp_path / "rotated.png", tmp_path]
    results = resight.segment(inputs, crf=crf, model=red_segmenter)
    written = resight.segment(image, tmp_path / "out", crf=crf, model=red_segmenter)
    assert [result.path for result in results] == [None, None, *[str(tmp_path / "rotated.png")] * 2]
    for result in results + written:
        assert result.box_xyxy == pytest.approx(BOX, abs=1)
        assert (result.empty, result.mask.dtype) == (False, np.uint8)
        assert np.array_equal(result.mask, results[0].mask)
        assert np.array_equal(result.mask > 127, np.asarray(image)[..., 1] == 0)


@pytest.mark.parametrize(
    ("regions", "box"),
    [
        ([(8, 6, 56, 122)], (0, 0, 64, 128)),
        ([(12, 6, 52, 64)], (0, 0, 64, 64)),
        ([(32, 6, 60, 122)], (32, 0, 64, 128)),
        ([(24, 48, 40, 80)], (24, 48, 40, 80)),
        ([(8, 6, 56, 40), (8, 50, 56, 70), (0, 120, 4, 124)], (0, 0, 64, 70)),
    ],
    ids=["unoccluded", "legs occluded", "side occluded", "distant", "split mask with outlier"],
)
def test_box_excludes_occluded_region_and_keeps_margins(red_segmenter, regions, box):
    image = draw_red_boxes(*regions)
    (crop,) = resight.crop(image, model=red_segmenter)
    assert crop.box_xyxy == pytest.approx(box, abs=1)
    assert crop.image.tobytes() == image.crop(crop.box_xyxy).tobytes()


def test_fade_background_preserves_foreground(red_segmenter):
    image = Image.new("RGB", (64, 128), "black")
    assert fade_background(image, red_segmenter).tobytes() == image.tobytes()
    image.paste("red", BOX)
    faded = fade_background(image, red_segmenter)
    assert [faded.getpixel(point) for point in [(30, 30), (30, 100)]] == [(255, 0, 0), (64, 64, 64)]


@pytest.mark.parametrize("size", [(64, 128), (1, 1), (3000, 1)])
@pytest.mark.parametrize("crf", [False, True])
def test_empty_mask_returns_full_image_with_warning(tmp_path, red_segmenter, caplog, size, crf):
    (crop,) = resight.crop(
        draw_red_boxes(size=size), tmp_path, crf=crf, overlay=True, model=red_segmenter
    )
    assert (crop.box_xyxy, crop.empty, Image.open(crop.file).size) == ((0, 0, *size), True, size)
    assert "nobody was found" in caplog.text


def test_large_image_is_cropped_at_full_resolution(tmp_path, red_segmenter):
    draw_red_boxes((800, 0, 2000, 2000), size=(2000, 4000)).save(tmp_path / "large.bmp")
    (mask,) = resight.segment(tmp_path / "large.bmp", model=red_segmenter)
    (crop,) = resight.crop(tmp_path / "large.bmp", tmp_path, model=red_segmenter)
    left, top, right, bottom = crop.box_xyxy
    assert mask.mask.shape == (4000, 2000)
    assert np.abs(np.subtract([crop.box_xyxy, mask.box_xyxy], (800, 0, 2000, 2000))).max() <= 16
    assert Image.open(crop.file).size == (right - left, bottom - top)


def test_overlay_and_cutout_outputs(tmp_path, red_segmenter):
    image = draw_red_boxes(BOX)
    resight.segment(image, tmp_path, overlay=True, cutout=True, model=red_segmenter)
    overlay, cutout = (Image.open(tmp_path / f"picture_1.{n}.png") for n in ("overlay", "cutout"))
    assert overlay.getpixel((60, 100)) == image.getpixel((60, 100))
    assert overlay.getpixel((30, 30)) != image.getpixel((30, 30))
    assert [cutout.getpixel(point) for point in [(30, 30), (60, 100)]] == [
        (255, 0, 0, 255),
        (0, 0, 0, 0),
    ]
    (crop,) = resight.crop(image, tmp_path, cutout=True, model=red_segmenter)
    assert Image.open(tmp_path / "picture_1.cutout.png").size == crop.image.size
    with pytest.raises(ResightError, match="`out`"):
        resight.segment(image, overlay=True, model=red_segmenter)


def test_output_paths_mirror_source_tree_without_collisions(tmp_path, red_segmenter):
    names = [
        "a.jpg",
        "a.png",
        "A.bmp",
        "a.jpg.jpg",
        "b.jpg",
        "b.overlay.jpg",
        "c.jpg",
        "c.png/d.jpg",
    ]
    source = save_images(tmp_path / "in", *names, "Zoë [1]/b.jpg")
    results = resight.segment(source, tmp_path / "out", overlay=True, model=red_segmenter)
    written = list_files(tmp_path / "out")
    assert len({name.lower() for name in written}) == 2 * len(results) == 18
    assert {"b.png", "a.png.png", "Zoë [1]/b.png", "c.png/d.png"} < set(written)
    assert all(Image.open(result.file).mode == "L" for result in results)


def test_rerun_overwrites_only_generated_files(tmp_path, red_segmenter):
    source = save_images(tmp_path / "in", "a.jpg")
    for _ in range(2):
        resight.crop(source, source / "crops", model=red_segmenter)
    assert list_files(source) == ["a.jpg", "crops/a.png"]
    user_directory = save_images(tmp_path / "user", "a.png")
    before = {path: path.read_bytes() for path in tmp_path.rglob("a.*")}
    for input_path, out, expected_error in [
        (source / "a.jpg", user_directory, "not written by resight"),
        (source / "crops/a.png", source / "crops", "is an input"),
        (source, source, "the source itself"),
        (source, source / "a.jpg", "is a file"),
    ]:
        with pytest.raises(ResightError, match=expected_error):
            resight.segment(input_path, out, model=red_segmenter)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("a.*")}


def test_corrupt_file_is_skipped_in_directory_and_fatal_alone(tmp_path, red_segmenter, caplog):
    (save_images(tmp_path, "a.jpg", "c.jpg") / "b.jpg").touch()
    results = resight.crop(tmp_path, model=red_segmenter)
    assert [Path(result.path).name for result in results] == ["a.jpg", "c.jpg"]
    assert "b.jpg" in caplog.text
    assert "skipped 1 of 3" in caplog.text
    with pytest.raises(ResightError, match="cannot read"):
        resight.crop(tmp_path / "b.jpg", model=red_segmenter)


@pytest.mark.parametrize("command", ["segment", "crop"])
def test_written_results_retain_no_images(tmp_path, red_segmenter, command):
    def count_live_images():
        gc.collect()
        return sum(type(instance) is Image.Image for instance in gc.get_objects())

    source = save_images(tmp_path / "in", *(f"{index}.png" for index in range(10)))
    before = count_live_images()
    results = getattr(resight, command)(source, tmp_path / "out", model=red_segmenter)
    assert len(results) == 10
    assert count_live_images() <= before
