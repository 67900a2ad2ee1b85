import csv
import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import save_synthetic_crop, save_synthetic_dataset
from PIL import Image

import resight
from resight.datasets.synthetic import draw_fence_occluder, draw_synthetic_person


def get_identities(hits):
    return [Path(hit.path).parent.name for hit in hits]


def test_search_finds_half_occluded_identity(model, synthetic_dataset):
    result = resight.search(
        draw_fence_occluder(draw_synthetic_person(5, 9)), synthetic_dataset, top=3, model=model
    )
    assert get_identities(result) == ["person_05"] * 3
    assert result.searched == 40


def test_json_schema_and_self_match(cli, synthetic_dataset):
    query = synthetic_dataset / "person_02/1.png"
    hits = json.loads(cli("search", query, synthetic_dataset, "--json", "--top", 99).stdout)
    assert [list(hit) for hit in hits] == [["query", "path", "score", "match", "verdict"]] * 40
    assert hits[0]["query"] == hits[0]["path"] == str(query)
    assert hits[0]["score"] == pytest.approx(1, abs=1e-5)
    assert hits == sorted(hits, key=lambda hit: -hit["score"])


def test_directory_query_is_fused_unless_each(model, synthetic_dataset):
    directory = synthetic_dataset / "person_01"
    fused_result = resight.search(directory, synthetic_dataset, top=4, model=model)
    assert {hit.query for hit in fused_result} == {str(directory)}
    assert get_identities(fused_result) == ["person_01"] * 4
    assert fused_result[0].score < 0.999
    per_image_result = resight.search(directory, synthetic_dataset, top=1, each=True, model=model)
    assert (
        [hit.query for hit in per_image_result]
        == [hit.path for hit in per_image_result]
        == sorted(map(str, directory.iterdir()))
    )


def test_box_selects_query_region(cli, synthetic_dataset, tmp_path):
    scene = Image.new("RGB", (300, 200))
    scene.paste(draw_synthetic_person(4, 2), (150, 5))
    scene.save(tmp_path / "scene.png")
    arguments = ["search", tmp_path / "scene.png", synthetic_dataset, "--json", "--box"]
    top_hit = json.loads(cli(*arguments, "150,5,246,197").stdout)[0]
    assert (top_hit["path"], top_hit["score"]) == (
        str(synthetic_dataset / "person_04/2.png"),
        pytest.approx(1),
    )
    assert cli(*arguments, "150,5,301,197").assert_error("outside the image")
    assert cli(*arguments, "1,2,3").assert_error("four numbers")


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_box_accepts_numpy_array(synthetic_dataset, dtype):
    scene = Image.new("RGB", (300, 200))
    scene.paste(draw_synthetic_person(4, 2), (150, 5))
    top_hit = resight.search(
        scene, synthetic_dataset, box_xyxy=np.array([150, 5, 246, 197], dtype)
    )[0]
    assert (top_hit.path, top_hit.score) == (
        str(synthetic_dataset / "person_04/2.png"),
        pytest.approx(1),
    )


def test_low_visibility_query_warns(cli, synthetic_dataset, tmp_path):
    occluded = draw_fence_occluder(draw_synthetic_person(1, 0))
    occluded.paste(occluded.crop((0, 100, 96, 192)).resize((96, 146)), (0, 46))
    occluded.save(tmp_path / "occluded.png")
    assert (
        "trust its hits less" in cli("search", tmp_path / "occluded.png", synthetic_dataset).stderr
    )
    cli_result = cli("search", synthetic_dataset / "person_01/0.png", synthetic_dataset)
    assert cli_result.stderr == "read 40 images; skipped nothing\n"


def test_corrupt_file_is_skipped_in_source_and_fatal_as_query(cli, tmp_path):
    directory = save_synthetic_dataset(tmp_path / "crops", 2, 1)
    (directory / "corrupt.jpg").write_text("not an image")
    cli_result = cli("search", directory / "person_00", directory, "--json")
    assert len(json.loads(cli_result.stdout)) == 2
    assert "corrupt.jpg" in cli_result.stderr
    assert "skipped 1 of 3" in cli_result.stderr
    assert cli("search", directory / "corrupt.jpg", directory).assert_error("corrupt.jpg")
    assert cli("search", directory, directory).assert_error("corrupt.jpg")


class PageParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.sources, self.tag_names, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tag_names.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_filenames_are_escaped_in_all_outputs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [
        "<script>alert(1)<.png",
        "[bold red]Zoë $x.png",
        "\x1b[2J\n.png",
        os.fsdecode(b"\xe9.png"),
    ]
    for identity, name in enumerate(names):
        save_synthetic_crop(Path("=1+1", name), identity)
    cli_result = cli("search", f"=1+1/{names[0]}", "=1+1", "--csv", "a.csv", "--html", "a.html")
    assert names[1] in cli_result.stdout
    assert "\\x1b[2J\\n.png" in cli_result.stdout

    with open("a.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4
    assert all(row[column].startswith("'=1+1/") for row in rows for column in ("query", "path"))
    page = PageParser(Path("a.html").read_text())
    assert "script" not in page.tag_names
    assert names[0] in page.text
    assert [source[:11] for source in page.sources] == ["data:image/"] * 5


def test_invalid_input_prints_one_error_and_preserves_files(cli, synthetic_dataset, tmp_path):
    query = Path(shutil.copy(synthetic_dataset / "person_00/0.png", tmp_path))
    query_bytes = query.read_bytes()
    (tmp_path / "empty").mkdir()
    assert cli("search", query, tmp_path / "missing").assert_error("missing does not exist")
    assert cli("search", query, tmp_path / "empty").assert_error("no images")
    assert cli("search", query, synthetic_dataset, "--top", 0).assert_error("1 or more")
    assert cli("search", query, synthetic_dataset, "--top", "many").assert_error("--top")
    assert cli("search", query, synthetic_dataset, "--device", "tpu").assert_error("cpu, cuda")
    assert cli("search", query, synthetic_dataset, "--device", "cuda:99").assert_error(
        "set --device to cpu"
    )
    assert cli("search", query, synthetic_dataset, "--html", query).assert_error("would be lost")
    assert cli("embed", synthetic_dataset, "--out", tmp_path).assert_error("is a directory")
    assert cli("embed", synthetic_dataset, "--out", query / "v.npz").assert_error(
        "not a writable directory"
    )
    assert cli("explain", query, query, "--out", query).assert_error("is an input")
    assert cli("serach").assert_error("serach")
    assert query.read_bytes() == query_bytes


def test_embed_output_matches_search_scores(cli, model, synthetic_dataset, tmp_path):
    assert cli("embed", synthetic_dataset, "--out", tmp_path / "new/embeddings").exit_code == 0
    arrays = np.load(tmp_path / "new/embeddings")
    assert (arrays["paths"].dtype.kind, arrays["embeddings"].dtype) == ("U", np.float32)
    rows_by_path = {path: row for row, path in enumerate(arrays["paths"])}
    for hit in resight.search(arrays["paths"][0], synthetic_dataset, model=model):
        cosine = arrays["embeddings"][0] @ arrays["embeddings"][rows_by_path[hit.path]]
        assert hit.score == pytest.approx(cosine, abs=1e-5)


def test_explain_maps_sum_to_score_and_ignore_occluder(model, tmp_path):
    pair = draw_fence_occluder(draw_synthetic_person(2, 0)), draw_synthetic_person(2, 1)
    explanation = resight.explain(*pair, out=tmp_path / "explanation.png", model=model)
    first, second = model.embed(pair)
    for total in (explanation.score, explanation.query_map.sum(), explanation.match_map.sum()):
        assert total == pytest.approx(first @ second, abs=1e-4)
    visible_map, occluded_map = np.split(explanation.query_map, 2)
    assert visible_map.sum() > 4 * abs(occluded_map.sum())
    assert Image.open(tmp_path / "explanation.png").width > 600


def test_demo_finds_identity_and_discloses_synthetic_images(cli, model, tmp_path):
    demo_result = resight.demo(tmp_path / "demo", model=model)
    assert get_identities(hit for hit in demo_result.result[:4] if hit.match) == ["person_03"] * 4
    assert Image.open(demo_result.picture).width > 800
    assert "drawn" in cli("demo", "--out", tmp_path / "demo").stdout
    assert cli("demo", "--out", tmp_path).assert_error("not empty")


def test_info_describes_model(cli, model):
    assert json.loads(cli("info", "--json").stdout)["fingerprint"] == model.card.fingerprint
    assert "research use only" in cli("info", model.directory).stdout


def test_info_reports_dataset_problems(tmp_path):
    for split in ("train", "query", "gallery"):
        save_synthetic_crop(tmp_path / split / "alice/0.png", 0, view=split == "gallery")
    (tmp_path / "train/bob").mkdir()
    (tmp_path / "train/bob/0.png").touch()
    report = resight.info(tmp_path)
    assert report["train"] == {"images": 2, "people": 2, "cameras": 0}
    assert report["broken"] == [str(tmp_path / "train/bob/0.png")]
    assert report["duplicates"] == [
        [str(tmp_path / split / "alice/0.png") for split in ("train", "query")]
    ]
    assert report["people_in_train_and_test"] == ["alice"]
