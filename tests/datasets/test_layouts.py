import unicodedata

import pytest
from helpers import require_dataset, require_sample_files

from resight.datasets.layouts import read_dataset
from resight.datasets.samples import PUBLISHED_COUNTS, Sample
from resight.datasets.splits import split_by_identity
from resight.errors import ResightError


def create_empty_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def get_labels(samples):
    return [(sample.identity, sample.camera) for sample in samples]


def get_split_sizes(dataset):
    return len(dataset.train), len(dataset.query), len(dataset.gallery)


def test_directory_names_are_string_identities(tmp_path):
    decomposed_name = unicodedata.normalize("NFD", "Zoë")
    create_empty_files(
        tmp_path,
        "alice/a.jpg",
        "007/a.jpg",
        "7/day 1/a.jpg",
        f"{decomposed_name}/a.jpg",
        "-1/a.jpg",
    )
    identities = {sample.identity for sample in read_dataset(tmp_path).train}
    assert identities == {"alice", "007", "7", "Zoë"}


@pytest.mark.parametrize("parent_directory", ["", "Market-1501-v15.09.15/"])
def test_market_filenames_are_parsed(tmp_path, parent_directory):
    create_empty_files(
        tmp_path / parent_directory,
        "bounding_box_train/0002_c12s1_000451_03.PNG",
        "bounding_box_train/Thumbs.db",
        "query/0003_c1s1_000001_00.jpg.jpg",
        "bounding_box_test/-1_c1s1_000401_03.jpg",
        "bounding_box_test/0000_c2s1_000151_01.jpeg",
    )
    dataset = read_dataset(tmp_path)
    assert get_labels(dataset.train) == [("0002", "12")]
    assert get_labels(dataset.query) == [("0003", "1")]
    assert get_labels(dataset.gallery) == [("0000", "2")]
    assert "research" in dataset.license


@pytest.mark.parametrize(
    ("names", "expected_error"),
    [
        (["holiday.jpg"], "cannot tell who"),
        (["alice/a.jpg", "stray.jpg"], "stray.jpg does not fit"),
        (["train/alice/a.jpg", "test/alice/a.jpg"], "at least 2 identities"),
        (["notes.txt"], "no images"),
    ],
)
def test_ambiguous_directories_are_rejected(tmp_path, names, expected_error):
    with pytest.raises(ResightError, match=expected_error):
        read_dataset(create_empty_files(tmp_path, *names))


def test_partial_reid_protocols(tmp_path):
    for kind in ("occluded", "partial", "whole"):
        create_empty_files(tmp_path / f"{kind}_body_images", "030_001.jpg", "031_001.jpg")
    assert "occluded_body" in read_dataset(tmp_path).query[0].path
    assert "partial_body" in read_dataset(tmp_path, "partial").query[0].path
    subset = read_dataset(tmp_path, "occluded-031-060")
    assert (get_labels(subset.query), len(subset.gallery)) == ([("031", None)], 2)
    with pytest.raises(ResightError, match="choose from occluded, partial"):
        read_dataset(tmp_path, "unknown")


@pytest.mark.parametrize("pattern", ["{0:03}/{0:03}_01.tif", "{0:03}_01.tif"])
def test_occluded_reid_trials_split_identities_in_half(tmp_path, pattern):
    for kind in ("occluded", "whole"):
        create_empty_files(tmp_path / f"{kind}_body_images", *map(pattern.format, range(1, 21)))
    assert get_split_sizes(read_dataset(tmp_path)) == (0, 20, 20)
    first, second = (read_dataset(tmp_path, f"trial-{n}") for n in (0, 9))
    assert get_split_sizes(first) == (20, 10, 10)
    assert not set(get_labels(first.train)) & set(get_labels(first.query + first.gallery))
    assert first.query != second.query


@pytest.mark.parametrize(
    "image_directories", [("train", "test"), ("mask_train_v2", "mask_test_v2")]
)
def test_msmt17_layout(tmp_path, image_directories):
    for split, index in zip(("train", "val", "query", "gallery"), (0, 0, 1, 1), strict=True):
        name = f"0000/0000_000_14_0303morning_{split}_0.jpg"
        create_empty_files(tmp_path / image_directories[index], name)
        (tmp_path / f"list_{split}.txt").write_text(f"{name} 0\r\n\r\n")
    dataset = read_dataset(tmp_path)
    assert get_split_sizes(dataset) == (2, 1, 1)
    assert dataset.query[0].camera == "14"
    assert dataset.query[0].path.startswith(str(tmp_path / image_directories[1]))
    assert dataset.query[0].identity == dataset.gallery[0].identity != dataset.train[0].identity


def test_p_duke_and_partial_ilids_layouts(tmp_path):
    for split, identity in (("train", "0001"), ("test", "0002")):
        for kind in ("occluded", "whole"):
            create_empty_files(
                tmp_path / "duke", f"{split}/{kind}_body_images/{identity}/{identity}_01.jpg"
            )
    assert get_split_sizes(read_dataset(tmp_path / "duke")) == (2, 1, 1)
    ilids = read_dataset(create_empty_files(tmp_path / "ilids", "Probe/12.jpg", "Gallery/12.jpg"))
    assert get_labels(ilids.query) == get_labels(ilids.gallery) == [("12", None)]


def test_occluded_duke_lists_match_published_counts(tmp_path):
    list_directory = require_sample_files("occluded_duke_lists")
    directories = {"train": "bounding_box_train", "query": "bounding_box_test", "gallery": "query"}
    for split, directory in directories.items():
        text = (list_directory / f"{split}.list").read_text()
        create_empty_files(tmp_path / directory, *text.split())
        (tmp_path / f"{split}.list").write_text(text)
    dataset = read_dataset(tmp_path)
    assert get_split_sizes(dataset) == PUBLISHED_COUNTS["Occluded-Duke"]
    assert len({sample.identity for sample in dataset.train}) == 702


@pytest.mark.parametrize("name", ["market1501", "partial_reid"])
def test_real_datasets_match_published_counts(name):
    dataset = read_dataset(require_dataset(name))
    assert get_split_sizes(dataset) == PUBLISHED_COUNTS[dataset.name]


@pytest.mark.parametrize(
    "text",
    [
        "path,identity,camera\na/1.jpg,007,north\nb/1.jpg,Zoë,south\n",
        "\ufeffPath;IDENTITY;Camera\r\na/1.jpg;007;north\r\n;;\r\nb/1.jpg;Zoë;south\r\n",
        "Our people, 2026\n\ncamera\tidentity\tpath\nnorth\t007\ta\\1.jpg\nsouth\tZoë\tb\\1.jpg",
        'path, identity, camera, note\n"a/1.jpg", "007", north, "x, y"\nb/1.jpg, Zoë ,south\n',
    ],
)
def test_manifest_accepts_spreadsheet_dialects(tmp_path, text):
    (tmp_path / "people.csv").write_bytes(text.encode())
    assert read_dataset(tmp_path / "people.csv").train == (
        Sample(str(tmp_path / "a/1.jpg"), "007", "north"),
        Sample(str(tmp_path / "b/1.jpg"), "Zoë", "south"),
    )


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"file,name\na.jpg,x\n", "no header row"),
        (b"path,identity\na.jpg,\n", "line 2"),
        (b"path,identity\na.jpg,Smith, J\n", "more cells"),
        (b"path,identity\na.jpg,x\na.jpg,y\n", "both 'x' and 'y'"),
        (b"path,identity,split\na.jpg,x,tset\n", "expected train, query or gallery"),
        ("path,identity\na.jpg,Zoë\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_invalid_manifests_are_rejected(tmp_path, content, expected_error):
    (tmp_path / "people.csv").write_bytes(content)
    with pytest.raises(ResightError, match=expected_error):
        read_dataset(tmp_path / "people.csv")


def test_validation_split_is_seeded_disjoint_and_has_positives():
    samples = [
        Sample(f"{identity}/{n}", str(identity))
        for identity in range(40)
        for n in range(1 + identity % 2)
    ]
    training, validation = split_by_identity(samples, 0.25, seed=0)
    validation_identities = {sample.identity for sample in validation}
    assert (len(validation_identities), len(validation)) == (10, 20)
    assert not validation_identities & {sample.identity for sample in training}
    assert set(split_by_identity(samples[::-1], 0.25, seed=0)[1]) == set(validation)
    assert split_by_identity(samples, 0.25, seed=1)[1] != validation


def test_manifest_accepts_data_frame_labels(tmp_path):
    file = tmp_path / "people.csv"
    file.write_text("path,identity,camid\na,1.0,2.0\nb,1,2\nc,2,\nd,-1.0,1\n")
    assert get_labels(read_dataset(file).train) == [("1", "2"), ("1", "2"), ("2", None)]
