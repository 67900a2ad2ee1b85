import csv
import json

import numpy as np
import pytest
from PIL import Image

import resight
from resight import ResightError
from resight.datasets.masks import read_mask
from resight.datasets.synthetic import draw_synthetic_person
from resight.metrics.masks import MaskScorer


@pytest.fixture
def mask_dataset(tmp_path):
    """Red rectangles on synthetic images, with slightly offset ground-truth masks."""
    for subdirectory in "images", "masks":
        (tmp_path / "set" / subdirectory).mkdir(parents=True)
    for index in range(4):
        image, mask = draw_synthetic_person(index, 0), Image.new("L", (96, 192))
        image.paste("red", (10, 10, 60, 60 + 20 * index))
        mask.paste(1, (10, 14, 66, 60 + 20 * index))
        image.save(tmp_path / f"set/images/{index}.jpg")
        mask.save(tmp_path / f"set/masks/{index}.png")
    return tmp_path / "set"


@pytest.mark.parametrize("crf_options", [{}, {"crf": False}])
def test_evaluate_scores_the_masks_that_segment_writes(
    mask_dataset, tmp_path, red_segmenter, crf_options
):
    scorer = MaskScorer()
    for segment in resight.segment(
        mask_dataset / "images", tmp_path / "out", model=red_segmenter, **crf_options
    ):
        scorer.add_image(
            np.asarray(Image.open(segment.file)),
            read_mask(mask_dataset / "masks" / segment.file.name),
        )
    scores = resight.evaluate(mask_dataset, model=red_segmenter, **crf_options)
    assert (scores.mae, scores.curve) == (scorer.compute_scores("").mae, scorer.compute_curve())
    assert 0.8 < scores.max_f < 1
    assert scores.protocol == f"set, all; {'without' if crf_options else 'with'} the CRF"


def test_curve_is_saved_as_png_or_csv(mask_dataset, tmp_path, red_segmenter):
    for name in "pr.png", "pr.png", "pr.csv":
        scores = resight.evaluate(mask_dataset, model=red_segmenter, curve=tmp_path / name)
    rows = list(csv.DictReader((tmp_path / "pr.csv").read_text().splitlines()))
    assert tuple(float(row["recall"]) for row in rows) == scores.curve.recall
    assert Image.open(tmp_path / "pr.png").width > 400
    with pytest.raises(ResightError, match="would be lost"):
        resight.evaluate(mask_dataset, model=red_segmenter, curve=mask_dataset / "masks/0.png")


def test_mask_size_mismatch_is_logged_and_skipped(mask_dataset, red_segmenter, caplog, cli):
    Image.new("L", (5, 5)).save(mask_dataset / "masks/1.png")
    (mask_dataset / "masks/2.png").unlink()
    assert resight.evaluate(mask_dataset, model=red_segmenter).images == 2
    assert "1.png is 5x5" in caplog.text
    report = json.loads(cli("info", mask_dataset, "--json").stdout)
    assert (report["kind"], report["images"]) == ("masks", 3)
    assert report["broken"] + report["unpaired"] == [
        str(mask_dataset / f"images/{n}.jpg") for n in (1, 2)
    ]


def test_options_for_other_dataset_kind_are_rejected(mask_dataset, synthetic_dataset, cli):
    assert cli("evaluate", mask_dataset, "--rerank").assert_error("--rerank", "set of masks")
    assert cli("evaluate", mask_dataset, "--crop").assert_error("--crop", "set of masks")
    assert cli("evaluate", synthetic_dataset, "--no-crf").assert_error("--crf", "images and masks")
    assert cli("evaluate", synthetic_dataset, "--segmenter", "x").assert_error("--crop")
    assert cli("evaluate", mask_dataset, "--model", resight.info()["path"]).assert_error(
        "give a segmenter"
    )


def test_cropped_query_excludes_self_match(tmp_path, model, red_segmenter):
    for index in range(8):  # arbitrary labels, so that only a self-match would score
        image = draw_synthetic_person(index, 0)
        for corner in (0, 4, 8, 12), (88, 180, 96, 188):
            image.paste("red", corner)
        (tmp_path / str(index % 4)).mkdir(exist_ok=True)
        image.save(tmp_path / f"{index % 4}/{index}.png")
    scores = resight.evaluate(tmp_path, crop=True, segmenter=red_segmenter, model=model)
    assert scores.protocol.endswith("self-matches left out; queries by their visible part")
    assert scores.queries == 8
    assert scores.rank1 < 0.6
