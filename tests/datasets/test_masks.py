from pathlib import Path

import numpy as np
import pytest
from helpers import require_dataset
from PIL import Image
from scipy.io import savemat

from resight import ResightError
from resight.datasets.masks import is_mask_dataset, read_mask, read_mask_dataset

FOREGROUND = np.eye(4, dtype=np.uint8)


def create_file_tree(root, *patterns, count=10):
    for pattern in patterns:
        for index in range(count):
            path = root / pattern.format(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return root


def get_split_sizes(dataset):
    return len(dataset.train), len(dataset.validation), len(dataset.test)


@pytest.mark.parametrize(
    ("name", "image_pattern", "mask_pattern"),
    [
        ("ECSSD", "images/{}.jpg", "ground_truth_mask/{}.png"),
        ("PASCAL-S", "salObj/datasets/imgs/pascal/{}.jpg", "salObj/datasets/masks/pascal/{}.png"),
        ("HKU-IS", "HKU-IS/imgs/{}.png", "HKU-IS/gt/{}.png"),
        ("DUT-OMRON", "DUT-OMRON-image/{}.jpg", "pixelwiseGT-new-PNG/{}.png"),
        ("DUT-OMRON", "DUT-OMRON-image/a/{}.jpg", "DUT-OMRON-gt-pixelwise.zip/b/{}.png"),
        ("DUTS-TE", "DUTS-TE-Image/{}.jpg", "DUTS-TE-Mask/{}.png"),
        ("set", "Images/Zoë {}.JPG.jpg", "Masks/Zoë {}_mask.PNG"),
    ],
)
def test_mask_dataset_layouts(tmp_path, name, image_pattern, mask_pattern):
    root = create_file_tree(tmp_path / "set", image_pattern, mask_pattern)
    dataset = read_mask_dataset(root)
    assert is_mask_dataset(root)
    assert (dataset.name, get_split_sizes(dataset)) == (name, (10, 0, 10))
    assert ("research" in dataset.license) == (name != "set")
    assert dataset.test[3].path == str(root / image_pattern.format(3))
    assert dataset.test[3].mask_path == str(root / mask_pattern.format(3))


def test_msra_b_split_uses_paper_fractions_or_list_files(tmp_path):
    root = create_file_tree(tmp_path / "MSRA-B", "{}.jpg", "{}.png", count=50)
    seeded = read_mask_dataset(root)
    assert get_split_sizes(seeded) == (25, 5, 20)
    assert len({*seeded.train, *seeded.validation, *seeded.test}) == 50
    for split, lines in (
        ("train", "\ufeff7.png\r\n8.png \r\n\r\n"),
        ("valid", "1"),
        ("test", "2.jpg"),
    ):
        (root / f"{split}_cvpr2013.txt").write_text(lines, "utf-8")
    listed = read_mask_dataset(root)
    assert (get_split_sizes(listed), Path(listed.train[0].path).name) == ((2, 1, 1), "7.jpg")
    (root / "7.png").unlink()
    with pytest.raises(ResightError, match="lists 7"):
        read_mask_dataset(root)
    (root / "train_cvpr2013.txt").write_text("\n")
    with pytest.raises(ResightError, match="is empty"):
        read_mask_dataset(root)


def test_hku_is_split_uses_list_files(tmp_path):
    root = create_file_tree(tmp_path / "HKU-IS", "imgs/{}.png", "gt/{}.png")
    for split, indices in ("train", "01234"), ("val", "5"), ("test", "6789"):
        names = np.array([f"{index}.png" for index in indices], object)
        savemat(root / f"{split}ImgSet.mat", {f"{split}ImgSet": names})
    assert get_split_sizes(read_mask_dataset(root)) == (5, 1, 4)


def test_pairing_respects_subdirectories_and_logs_unpaired_files(tmp_path, caplog):
    root = create_file_tree(
        tmp_path, "images/a/{}.jpg", "images/b/{}.jpg", "masks/b/{}.png", count=2
    )
    dataset = read_mask_dataset(root)
    assert [Path(pair.path).parent.name for pair in dataset.test] == ["b", "b"]
    assert len(dataset.unpaired) == 2
    assert str(root / "images/a/0.jpg") in caplog.text


def test_two_images_for_one_mask_are_rejected(tmp_path):
    with pytest.raises(ResightError, match="both fit"):
        read_mask_dataset(
            create_file_tree(tmp_path, "images/{}.jpg", "images/{}.png", "masks/{}.png")
        )


@pytest.mark.parametrize(
    "patterns",
    [
        ["alice/{}.jpg", "mask/{}.jpg"],
        ["000{}_c1_1.jpg", "001{}_c1_1.png"],
        ["query/{}.jpg", "bounding_box_test/{}.jpg", "gt_bbox/{}.jpg"],
        ["train/alice/{}.jpg", "test/bob/{}.jpg"],
    ],
)
def test_reid_datasets_are_not_detected_as_mask_datasets(tmp_path, patterns):
    assert not is_mask_dataset(create_file_tree(tmp_path, *patterns))


def create_palette_mask():
    image = Image.fromarray(FOREGROUND).convert("P")
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(FOREGROUND * 255),
        Image.fromarray(FOREGROUND > 0),
        Image.fromarray(FOREGROUND),
        Image.fromarray(FOREGROUND * np.uint8([1, 2, 3, 4])),
        Image.fromarray(FOREGROUND.astype(np.uint16)),
        Image.fromarray(FOREGROUND[..., None] * np.uint8([255, 0, 0])),
        Image.fromarray(FOREGROUND[..., None] * np.uint8([0, 0, 0, 255])),
        create_palette_mask(),
    ],
    ids=["white", "1-bit", "label", "labels", "16-bit", "red", "alpha", "palette"],
)
def test_mask_encodings_decode_identically(tmp_path, image):
    image.save(tmp_path / "mask.png")
    mask = read_mask(tmp_path / "mask.png")
    assert mask.dtype == np.uint8
    assert np.array_equal(mask, FOREGROUND * 255)


def test_real_datasets_match_published_counts():
    duts, ecssd = (read_mask_dataset(require_dataset(name)) for name in ("duts", "ecssd"))
    assert (duts.name, get_split_sizes(duts)) == ("DUTS", (10_553, 0, 5_019))
    assert (ecssd.name, len(ecssd.test)) == ("ECSSD", 1_000)
