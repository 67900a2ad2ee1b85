"""Fine-tuning keeps the starting model unless held-out identities show a gain."""

import numpy as np
import pytest
import torch
from helpers import TINY_REID_SETTINGS, build_set_flags, save_synthetic_dataset
from safetensors.torch import load_file

import resight
from resight.model_card import MODEL_FILENAMES, read_embedder_card
from resight.training.selection import is_significant_gain


def test_destructive_run_keeps_the_starting_model(cli, tiny_model, synthetic_dataset, tmp_path):
    settings = {"epochs": 2, "validation": 0.5, "optimizer.lr": 1, "optimizer.head_lr": 1}
    command = ("train", synthetic_dataset, "--out", tmp_path, "--from", tiny_model)
    result = cli(*command, *build_set_flags(settings))
    assert "Kept the starting model: fine-tuning was not significantly better" in result.stdout
    for name in MODEL_FILENAMES:
        assert (tmp_path / name).read_bytes() == (tiny_model / name).read_bytes()
    before, after = (line.partition(":")[2] for line in result.stdout.splitlines()[:2])
    assert before == after
    assert cli(*command, *build_set_flags(settings)).stdout == result.stdout

    (tmp_path / "model.json").unlink()
    result = cli(*command, *build_set_flags(settings | {"keep_best": False, "export": False}))
    assert "Kept" not in result.stdout
    assert read_embedder_card(tmp_path).fingerprint != read_embedder_card(tiny_model).fingerprint


def test_real_gain_is_kept(tiny_model, tmp_path):
    dataset = save_synthetic_dataset(tmp_path / "data", 44, 4)
    settings = {"epochs": 20, "validation": 0.5, "optimizer.lr": 1e-3, "export": False}
    trained = resight.train(dataset, tmp_path / "run", start=tiny_model, settings=settings)
    assert "better than the starting model on 22 held-out identities" in trained.kept
    assert trained.after["map"] > trained.before["map"]
    assert trained.after["rank1"] >= trained.before["rank1"]
    fingerprints = {read_embedder_card(d).fingerprint for d in (tiny_model, trained.folder)}
    assert len(fingerprints) == 2


@pytest.mark.parametrize("validation", [0.1, 0.3])
def test_too_few_held_out_identities_keep_the_starting_model(
    tiny_model, synthetic_dataset, tmp_path, validation
):
    settings = {"epochs": 1, "validation": validation}
    trained = resight.train(synthetic_dataset, tmp_path, start=tiny_model, settings=settings)
    assert trained.kept.startswith("the starting model: a comparison needs 4 held-out identities")
    assert read_embedder_card(tmp_path) == read_embedder_card(tiny_model)


def test_without_validation_half_of_the_update_is_kept(tiny_model, synthetic_dataset, tmp_path):
    settings = {"epochs": 2, "validation": 0, "export": False, "optimizer.lr": 1e-2}
    trained = resight.train(synthetic_dataset, tmp_path, start=tiny_model, settings=settings)
    assert "validation=0" in trained.kept
    name = "backbone.net.norm.weight"
    start, kept = (load_file(d / "weights.safetensors")[name] for d in (tiny_model, tmp_path))
    last = load_file(tmp_path / "checkpoint.safetensors")[f"network/embedder.{name}"]
    assert (last - start).abs().max() > 1e-3
    torch.testing.assert_close(kept, (start + last) / 2)


def test_run_from_scratch_has_nothing_to_compare(synthetic_dataset, tmp_path):
    assert resight.train(synthetic_dataset, tmp_path, settings=TINY_REID_SETTINGS).kept == ""


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([0.03, 0.05, 0.02, 0.04], True),
        ([0.4, 0, 0, 0, 0, 0, 0, 0], False),
        ([0.1, -0.08, 0.06, -0.05], False),
        ([0, 0, 0, 0], False),
        ([0.1, 0.1, 0.1], False),
    ],
)
def test_gain_must_be_consistent_across_identities(gains, expected):
    assert is_significant_gain(np.array(gains)) is expected
