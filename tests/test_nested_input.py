"""Deeply nested recipes and model cards are errors, not stack overflows."""

import json
import shutil

import pytest

DEPTHS = pytest.mark.parametrize("depth", [50, 2_000, 200_000])


@DEPTHS
@pytest.mark.parametrize("field", ["recipe", "task", "architecture"])
def test_nested_model_card_is_rejected(cli, tiny_model, tmp_path, field, depth):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    card = json.loads((directory / "model.json").read_text()) | {field: {"key": "NESTED"}}
    text = json.dumps(card).replace('"NESTED"', "[" * depth + "]" * depth)
    (directory / "model.json").write_text(text)
    assert cli("info", directory).assert_error("model.json is corrupt")


@DEPTHS
@pytest.mark.parametrize(
    "build_text",
    [
        lambda depth: f"epochs = {'[' * depth}{']' * depth}",
        lambda depth: f"epochs = {'{a=' * depth}1{'}' * depth}",
        lambda depth: f"[{'.'.join('a' * depth)}]\nepochs = 1",
    ],
    ids=["arrays", "inline tables", "dotted keys"],
)
def test_nested_recipe_is_rejected(cli, tmp_path, build_text, depth):
    (tmp_path / "recipe.toml").write_text(build_text(depth))
    result = cli("train", tmp_path, "--out", tmp_path / "run", "--recipe", tmp_path / "recipe.toml")
    assert result.assert_error("recipe.toml")


@DEPTHS
def test_nested_setting_is_rejected(cli, tmp_path, depth):
    setting = f"extra_sizes={'[' * depth}{']' * depth}"
    result = cli("train", tmp_path, "--out", tmp_path / "run", "--set", setting)
    assert result.assert_error("extra_sizes")
