import json
import re

import pytest
from helpers import TINY_DMF_SETTINGS, build_set_flags, save_mask_dataset, save_synthetic_crop
from PIL import Image

import resight
from resight.reports.score_tables import ScoreTable, format_mean_std
from resight.reproduction.tables import MASK_TABLES, REID_TABLES
from resight.training.recipe import build_recipe, read_recipe_settings

TINY_SETTINGS = {
    "start": "scratch",
    "epochs": 1,
    "network.backbone": "test_resnet",
    "network.height": 64,
    "network.width": 32,
    "batch.people": 2,
}


@pytest.fixture(scope="module")
def market_dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets") / "synthetic_market"
    for identity in range(1, 8):
        directories = (
            ["bounding_box_train"] * 4 if identity < 4 else ["query"] + ["bounding_box_test"] * 3
        )
        for view, directory in enumerate(directories):
            save_synthetic_crop(
                root / directory / f"{identity:04}_c{view + 1}s1_000001_00.png", identity, view
            )
    return root


def test_ablation_reports_paper_scores_and_resumes(cli, market_dataset, tmp_path):
    command = (
        "reproduce",
        "ablation",
        market_dataset,
        "--out",
        tmp_path,
        "--quick",
        *build_set_flags(TINY_SETTINGS),
    )
    first_run = cli(*command)
    table = (tmp_path / "ablation-quick.md").read_text()
    assert re.search(r"\| Baseline \| [\d.]+ ± [\d.]+ \| [\d.]+ ± [\d.]+ \| 51.3 / 43.9 \|", table)
    assert table in first_run.stdout
    assert r"$\pm$" in (tmp_path / "ablation-quick.tex").read_text()
    for figure in ("heat-maps", "similarity"):
        assert Image.open(tmp_path / f"ablation-quick-{figure}.png").width > 500
    cards = [json.loads(path.read_text()) for path in tmp_path.glob("quick-runs/*/*/model.json")]
    assert len({card["fingerprint"] for card in cards}) == 8

    resumed_run = cli(*command, "--seeds", 1)
    assert resumed_run.exit_code == 0
    assert "epoch 1" in first_run.stderr
    assert "epoch 1" not in resumed_run.stderr
    assert cli(*command, "--set", "epochs=2").assert_error("epochs was 1")


def test_sweep_is_plotted_and_extra_datasets_are_scored(
    market_dataset, synthetic_dataset, tmp_path
):
    result = resight.reproduce(
        "views", market_dataset, tmp_path, also=synthetic_dataset, seeds=1, settings=TINY_SETTINGS
    )
    assert [row[0] for row in result.table.rows] == ["2", "4", "8"]
    assert result.table.header[3:5] == ("people Rank-1", "people mAP")
    assert [file.name for file in result.files] == ["views.md", "views.tex", "views.png"]


def test_occluded_reid_uses_different_training_split_per_trial(tmp_path):
    for identity in range(1, 7):
        for view, kind in enumerate(("occluded", "whole")):
            save_synthetic_crop(
                tmp_path / f"set/{kind}_body_images/{identity:03}/01.tif", identity, view
            )
    result = resight.reproduce(
        "main", tmp_path / "set", tmp_path / "out", seeds=2, settings=TINY_SETTINGS
    )
    assert ("IGOAS", "", "", "81.1 / -") in result.table.rows
    cards = [
        json.loads(path.read_text()) for path in tmp_path.glob("out/runs/mvi2p-ibn/*/model.json")
    ]
    assert sorted(card["recipe"]["protocol"] for card in cards) == ["trial-0", "trial-1"]
    assert len({card["trained_on"][-1]["listing"] for card in cards}) == 2


def test_dmf_is_scored_with_and_without_the_crf(tmp_path):
    dataset = save_mask_dataset(tmp_path / "data", 10)
    result = resight.reproduce(
        "dmf", dataset, tmp_path / "out", quick=True, settings=TINY_DMF_SETTINGS
    )
    assert [row[0] for row in result.table.rows] == ["DMF", "DMF + CRF"]
    assert all(0 <= float(cell) <= 1 for row in result.table.rows for cell in row[1:3])
    assert Image.open(result.files[-1]).width > 300


def test_invalid_arguments_are_rejected_before_training(cli, synthetic_dataset, tmp_path):
    out_flags = ("--out", tmp_path / "out")
    assert cli("reproduce", "table9", synthetic_dataset, *out_flags).assert_error(
        "choose from main, ablation"
    )
    assert cli("reproduce", "main", synthetic_dataset, *out_flags).assert_error(
        "needs both training people and queries"
    )
    assert cli("reproduce", "dmf", synthetic_dataset, *out_flags).assert_error("no masks")
    assert not (tmp_path / "out").exists()


def test_rows_share_run_only_if_recipes_are_equal():
    recipes = {}
    for rows in (REID_TABLES | MASK_TABLES).values():
        for row in (row for row in rows if row.run):
            recipe = build_recipe(read_recipe_settings(row.recipe, row.settings))
            assert recipes.setdefault(row.run, recipe) == recipe
    assert len(set(recipes.values())) == len(recipes)


def test_table_text_is_escaped_in_markdown_and_latex():
    table = ScoreTable(("a|b_c", "50%"), (("x", format_mean_std([1, 3], 1)),), r"\input{secret}")
    assert r"| a\|b_c | 50% |" in table.to_markdown()
    assert r"a|b\_c & 50\% \\" in table.to_latex()
    assert r"x & 2.0 $\pm$ 1.4" in table.to_latex()
    assert r"\input" not in table.to_latex()
