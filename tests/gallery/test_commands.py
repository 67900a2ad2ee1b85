"""The gallery commands, on both storage backends."""

import json
import os
import shutil
import time
from datetime import datetime
from itertools import product
from pathlib import Path

import pytest
from helpers import CONFUSES_IDENTITIES_1_AND_2, save_synthetic_crop, save_synthetic_dataset
from PIL import Image

import resight
from resight.datasets.synthetic import draw_synthetic_person
from resight.inference.runtimes.openvino import OpenVinoRuntime


@pytest.fixture
def crops(tmp_path):
    return save_synthetic_dataset(
        tmp_path / "crops", ["ann", "anna", "Zoë'; DROP TABLE entries; --%"], 3
    )


@pytest.fixture
def batch_sizes(monkeypatch):
    """Record the size of each batch that the runtime executes."""
    sizes, run = [], OpenVinoRuntime.run
    monkeypatch.setattr(
        OpenVinoRuntime,
        "run",
        lambda self, pixels, outputs: sizes.append(len(pixels)) or run(self, pixels, outputs),
    )
    return sizes


def search_paths(gallery, **filters):
    return sorted(
        hit.path for hit in resight.search(draw_synthetic_person(0, 9), gallery, top=999, **filters)
    )


def test_gallery_search_matches_directory_search_after_source_deletion(
    cli, location, crops, tmp_path
):
    query = save_synthetic_crop(tmp_path / "query.png", 1, view=9)
    expected = json.loads(cli("search", query, crops, "--json").stdout)
    assert "9 entries added" in cli("index", crops, "--gallery", location).stdout
    shutil.rmtree(crops)
    hits = json.loads(
        cli("search", query, location, "--json", "--html", tmp_path / "a.html").stdout
    )
    assert [(hit["path"], hit["match"]) for hit in hits] == [
        (hit["path"], hit["match"]) for hit in expected
    ]
    assert [hit["score"] for hit in hits] == pytest.approx(
        [hit["score"] for hit in expected], abs=2e-4
    )
    assert (tmp_path / "a.html").read_text().count("data:image/jpeg") == 10
    assert json.loads(cli("info", location, "--json").stdout)["entries"] == 9


def test_embed_reads_stored_embeddings(gallery, crops, model):
    resight.index(crops, gallery)
    stored, recomputed = resight.embed(gallery), resight.embed(crops, model=model)
    assert stored.paths == recomputed.paths
    assert stored.embeddings == pytest.approx(recomputed.embeddings, abs=2e-4)


def test_only_new_content_is_embedded(gallery, crops, batch_sizes):
    assert resight.index(crops, gallery).added == 9
    assert resight.index([crops, crops / "ann"], gallery).unchanged == 9
    shutil.copy(crops / "ann/0.png", crops / "copy.png")
    assert resight.index(crops, gallery).total == 9
    assert sum(batch_sizes) == 9

    modified_path = crops / "ann/1.png"
    before = modified_path.stat()
    save_synthetic_crop(modified_path, identity=30)
    os.utime(modified_path, ns=(before.st_atime_ns, before.st_mtime_ns))
    updated = resight.index(crops, gallery)
    assert (updated.added, updated.unchanged, updated.total) == (1, 9, 9)
    top_hit = resight.search(draw_synthetic_person(30, 0), gallery)[0]
    assert (top_hit.path, top_hit.score) == (str(modified_path), pytest.approx(1, abs=1e-3))


def test_index_skips_corrupt_files_and_keeps_non_utf8_names(gallery, crops):
    (crops / "corrupt.jpg").touch()
    (crops / "dangling.jpg").symlink_to("nowhere")
    non_utf8_path = save_synthetic_crop(crops / os.fsdecode(b"caf\xe9/%s?.png"), 5)
    result = resight.index(crops, gallery, names_from_folders=True)
    assert (result.added, len(result.skipped)) == (10, 2)
    assert str(non_utf8_path) in search_paths(gallery)


def test_search_filters(gallery, crops, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x9003: "2020:06:01 12:00:00", 0x9011: "+02:00"})
    draw_synthetic_person(7, 0).save(image := tmp_path / "0007_c12_1.jpg", exif=exif)
    resight.index(image, gallery)
    resight.index(crops, gallery, names_from_folders=True)
    resight.index(crops / "ann", gallery, camera="door", time="2021-01-01T08:00")
    ann_paths = sorted(map(str, (crops / "ann").iterdir()))
    assert search_paths(gallery, camera="door") == search_paths(gallery, person="ann") == ann_paths
    assert search_paths(gallery, after=datetime(2021, 1, 1), before="2021-01-02") == ann_paths
    assert search_paths(gallery, after="2020-06-01T09:59Z", before="2020-06-01T10:01Z") == [
        str(image)
    ]
    assert search_paths(gallery, camera="12") == [str(image)]
    assert len(search_paths(gallery, person="Zoe\u0308'; DROP TABLE entries; --%")) == 3
    assert search_paths(gallery, camera="door", person="anna") == []


def test_forget_by_path_person_and_age(cli, gallery, location, crops, monkeypatch):
    resight.index(crops, gallery, names_from_folders=True)
    monkeypatch.chdir(crops)
    assert cli("forget", "--gallery", location, "--path", "ann/").stdout == "3 entries forgotten\n"
    assert resight.forget(gallery, path="anna/0.png") == 1
    assert resight.forget(gallery, person="ann") == 0
    assert resight.forget(gallery, person="anna") == 2
    assert resight.forget(gallery, older_than="30d") == 0
    assert {Path(path).parent.name[:2] for path in search_paths(gallery)} == {"Zo"}

    month_later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: month_later)
    resight.index(crops / "ann", gallery)
    assert resight.forget(gallery, older_than="30d") == 3
    assert resight.forget(gallery, path="/") == 3
    assert resight.search(draw_synthetic_person(0, 0), gallery).queries[0].found is False
    assert len(list(crops.rglob("*.png"))) == 9


def test_other_model_is_rejected_until_reembed(cli, gallery, location, crops, tiny_model, tmp_path):
    resight.index(crops, gallery, names_from_folders=True)
    query, other_model = crops / "ann/0.png", shutil.copytree(tiny_model, tmp_path / "other")
    assert cli("search", query, location, "--model", other_model).assert_error("--reembed")
    assert cli("index", crops, "--gallery", location, "--model", other_model).assert_error(
        "--reembed"
    )

    (crops / "anna/0.png").unlink()
    cli_result = cli("index", "--gallery", location, "--reembed", "--model", other_model)
    assert "1 entries were embedded from their thumbnails" in cli_result.stderr
    shutil.rmtree(other_model)
    hits = resight.search(query, location)
    assert (len(hits), hits[0].person, hits[0].match) == (9, "ann", None)
    assert hits[0].embedding == pytest.approx(
        resight.load_model(tiny_model).embed(query)[0], abs=1e-3
    )
    with pytest.raises(resight.ResightError, match="holds embeddings of the model"):
        resight.search(query, gallery)  # opened before re-embedding


def test_failed_reembed_rolls_back(gallery, crops, tiny_model):
    resight.index(crops, gallery)
    before = resight.search(draw_synthetic_person(0, 9), gallery).hits

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gallery.store.reembed(tiny_model, resight.load_model(tiny_model).card, raise_interrupt)
    assert resight.search(draw_synthetic_person(0, 9), gallery).hits == before


def test_newer_format_version_is_rejected(cli, gallery, location, crops):
    with gallery.store._begin_write() as transaction:
        transaction.fetch_rows("UPDATE facts SET format_version = 99")
    assert cli("index", crops, "--gallery", location).assert_error("format 99", "upgrade resight")
    assert cli("search", crops / "ann", location).assert_error("format 99")


def test_confirmed_hits_move_query_towards_them(gallery, crops):
    resight.index(crops, gallery)
    last_hit = resight.search(draw_synthetic_person(0, 9), gallery)[-1]
    for confirmed in (last_hit, last_hit.path):
        hits = resight.search(draw_synthetic_person(0, 9), gallery, confirmed=[confirmed])
        (updated,) = (hit for hit in hits if hit.path == last_hit.path)
        assert updated.score == pytest.approx(((1 + last_hit.score) / 2) ** 0.5, abs=1e-3)


def test_gallery_calibration_affects_only_that_gallery(gallery, crops, tmp_path):
    resight.index(crops, gallery)
    resight.calibrate(save_synthetic_dataset(tmp_path / "others", 20, 2), gallery=gallery)
    assert resight.info(gallery)["calibration"]["people"] == 20
    gallery_threshold, default_threshold = (
        resight.search(draw_synthetic_person(0, 9), source).queries[0].threshold
        for source in (gallery, crops)
    )
    assert abs(gallery_threshold - default_threshold) > 0.001


@pytest.mark.parametrize("threshold", [pytest.param(None, marks=CONFUSES_IDENTITIES_1_AND_2), 0.8])
def test_group_recovers_three_identities(gallery, tmp_path, threshold):
    crops = tmp_path / "crops"
    for identity, view in product(range(3), range(4)):  # 1 and 2 merge if the threshold is too low
        save_synthetic_crop(crops / f"{identity}/{view}.png", identity, view)
    resight.index(crops, gallery)
    for index, source in enumerate((crops, gallery)):
        groups = resight.group(source, threshold=threshold, out=tmp_path / f"out{index}")
        directories = [{Path(entry.path).parent for entry in group.members} for group in groups]
        assert [len(directory) for directory in directories] == [1, 1, 1]
        assert resight.info(tmp_path / f"out{index}")["train"] == {
            "images": 12,
            "people": 3,
            "cameras": 0,
        }


def test_invalid_arguments_are_rejected(cli, location, crops):
    assert cli("forget", "--gallery", location, "--person", "x").assert_error("not a gallery")
    assert cli("forget", "--gallery", location).assert_error("give one of")
    assert cli("forget", "--gallery", location, "--path", "").assert_error("empty")
    assert cli("forget", "--gallery", location, "--older-than", "30").assert_error(
        "--older-than '30' is not a duration"
    )
    assert cli("index", "--gallery", location).assert_error("nothing to index")
    assert cli("index", crops, "--gallery", location, "--time", "1/2/26").assert_error("not a time")
    assert cli("index", crops, "--gallery", crops).assert_error("not empty")
    assert cli("search", crops / "ann", crops, "--camera", "1").assert_error("only a gallery")
    assert cli("search", crops / "ann", crops, "--confirmed", "x.png").assert_error(
        "not in the source"
    )


@pytest.mark.parametrize(
    "url",
    ["{server}/none", "{server}/x?password=s3cret", "{server}/x?bad=s3cret", "{server}/s3cret@x"],
)
def test_password_is_redacted_from_errors(cli, server, url):
    cli_result = cli("info", url.format(server=server.replace("tester@", "tester:s3cret@")))
    assert cli_result.assert_error("gallery")
    assert "s3cret" not in cli_result.stderr
