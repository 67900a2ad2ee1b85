import json
import shutil
import signal
import subprocess
import sys

import pytest
import timm
import torch
from helpers import (
    TINY_REID_SETTINGS,
    build_set_flags,
    save_mask_dataset,
    save_synthetic_crop,
    save_synthetic_dataset,
)
from PIL import Image
from safetensors.torch import load_file

import resight
from resight.model_card import EmbedderArchitecture, read_embedder_card
from resight.model_registry import BUNDLED_EMBEDDER_DIRECTORY
from resight.networks import backbones
from resight.networks.embedder import Embedder
from resight.networks.graph import EmbedderGraph
from resight.training.engine.optimizer import compute_lr_factor
from resight.training.recipe import BUILTIN_RECIPE_DIRECTORY, build_recipe, read_recipe_settings
from resight.training.run_directory import lock_run_directory
from resight.training.tasks import reid

RESNET_SETTINGS = {"network.backbone": "test_resnet", "network.pooling": "gem"}

KILL_MID_EPOCH_SCRIPT = """
import os, signal
from resight.cli.main import main
from resight.training.engine import loop

run_step = loop.StepRunner.__call__
def run_step_or_kill(runner, step):
    if step == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return run_step(runner, step)
loop.StepRunner.__call__, loop.CHECKPOINT_INTERVAL_S = run_step_or_kill, 0
main()
"""


@pytest.fixture
def train(cli, tmp_path):
    def run_training(dataset_directory, run_name="run", **settings):
        flags = build_set_flags(TINY_REID_SETTINGS | {"keep_best": False} | settings)
        return cli(
            "train", dataset_directory, "--out", tmp_path / run_name, "--device", "cpu", *flags
        )

    return run_training


def read_metrics(directory):
    records = [json.loads(line) for line in (directory / "metrics.jsonl").read_text().splitlines()]
    return [{k: v for k, v in record.items() if k != "seconds_per_step"} for record in records]


@pytest.mark.parametrize("network", [{}, RESNET_SETTINGS], ids=["transformer", "resnet"])
def test_resume_matches_uninterrupted_run(train, synthetic_dataset, tmp_path, network):
    settings = network | {"epochs": 3}
    command = ["train", synthetic_dataset, "--out", tmp_path / "resumed", "--device", "cpu"]
    killed = subprocess.run(
        [
            sys.executable,
            "-c",
            KILL_MID_EPOCH_SCRIPT,
            *command,
            *build_set_flags(TINY_REID_SETTINGS | settings),
        ],
        check=False,
    )
    assert killed.returncode == -signal.SIGKILL
    assert "resuming after step 3 of 6" in train(synthetic_dataset, "resumed", **settings).stderr
    assert train(synthetic_dataset, "uninterrupted", **settings).exit_code == 0
    assert (
        read_embedder_card(tmp_path / "resumed").sha256
        == read_embedder_card(tmp_path / "uninterrupted").sha256
    )
    assert read_metrics(tmp_path / "resumed") == read_metrics(tmp_path / "uninterrupted")


def test_training_reduces_losses(train, synthetic_dataset, tmp_path):
    optimizer_settings = {"optimizer.lr": 3e-3, "optimizer.head_lr": 2e-2, "epochs": 25}
    assert (
        "Held-out people after"
        in train(synthetic_dataset, **RESNET_SETTINGS, **optimizer_settings).stdout
    )
    history = read_metrics(tmp_path / "run")
    assert history[-1]["identity"] < 0.7 * history[1]["identity"]
    assert history[-1]["visibility"] < history[1]["visibility"]


def test_resume_rejects_changed_settings_or_images(train, synthetic_dataset, tmp_path):
    dataset_directory = shutil.copytree(synthetic_dataset, tmp_path / "data")
    assert train(dataset_directory).exit_code == 0
    before = read_embedder_card(tmp_path / "run")
    assert train(dataset_directory, **{"optimizer.lr": 0.1}).assert_error(
        "optimizer.lr was 5e-05 and is now 0.1"
    )
    moved = dataset_directory.rename(tmp_path / "moved")
    assert train(moved).exit_code == 0
    save_synthetic_crop(moved / "person_00/0.png", 50)
    assert train(moved).assert_error("pictures was")
    assert read_embedder_card(tmp_path / "run") == before


def test_locked_or_non_empty_directory_is_rejected(train, synthetic_dataset, tmp_path):
    with lock_run_directory(tmp_path / "run"):
        assert train(synthetic_dataset).assert_error("another run")
    save_synthetic_crop(tmp_path / "unrelated/image.png", 0)
    assert train(synthetic_dataset, "unrelated").assert_error("not empty")


def test_nan_loss_aborts_and_keeps_checkpoint(train, synthetic_dataset, tmp_path, monkeypatch):
    losses = iter([0.0, 0.0, 0.0, torch.nan])
    monkeypatch.setattr(reid, "compute_triplet_loss", lambda *_: torch.tensor(next(losses)))
    assert train(synthetic_dataset).assert_error("NaN", "step 4")
    saved = load_file(tmp_path / "run/checkpoint.safetensors")
    assert all(tensor.isfinite().all() for tensor in saved.values())
    assert [record["step"] for record in read_metrics(tmp_path / "run")] == [0, 2]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"batch.images": 6}, "batch.images=6 must be a multiple of multiview.views=4"),
        ({"epoch": 3}, "unknown setting 'epoch'"),
        ({"epochs": "many"}, "epochs"),
        ({"epochs": 0}, ">= 1"),
        ({"network.pooling": "max"}, "network.pooling"),
        ({"network.backbone": "resnet51"}, "'resnet51' is not a timm model"),
        ({"augment.occluders": "nowhere"}, "nowhere"),
        ({"average": 0.5}, "average=0.5 requires a trained model"),
        ({"start": "nowhere"}, "not a model"),
        ({"start": "bundled"}, "remove the network settings"),
    ],
)
def test_invalid_settings_are_rejected_without_output(
    train, synthetic_dataset, tmp_path, settings, expected_message
):
    assert train(synthetic_dataset, **settings).assert_error(expected_message)
    assert not (tmp_path / "run").exists()


def test_single_identity_is_rejected(train, tmp_path):
    assert train(save_synthetic_dataset(tmp_path / "data", 1, 4)).assert_error(
        "at least 2 identities"
    )


def test_unreadable_images_and_singletons_log_warnings(train, tmp_path):
    dataset_directory = save_synthetic_dataset(tmp_path / "data", 2, 3)
    save_synthetic_crop(dataset_directory / "singleton/0.png", 9)
    (dataset_directory / "person_00/empty.jpg").touch()
    (dataset_directory / "person_01/truncated.png").write_bytes(
        (dataset_directory / "singleton/0.png").read_bytes()[:900]
    )
    result = train(dataset_directory, epochs=1)
    assert result.exit_code == 0
    assert all(
        text in result.stderr
        for text in ("empty.jpg", "truncated.png", "skipped 2 of 9", "singleton")
    )


def test_identities_are_namespaced_by_dataset(synthetic_dataset, tmp_path):
    other = save_synthetic_dataset(tmp_path / "other", 3, 2)
    resight.train(
        [synthetic_dataset, other],
        tmp_path / "run",
        settings=TINY_REID_SETTINGS | {"validation": 0},
    )
    saved = load_file(tmp_path / "run/checkpoint.safetensors")
    assert len(saved["network/head.classifier.weight"]) == 13


def test_default_recipe_finetunes_bundled_model_and_inherits_license(cli, tmp_path):
    dataset_directory = save_synthetic_dataset(tmp_path / "data", 2, 4)
    save_synthetic_crop(dataset_directory / "singleton/0.png", 9)
    flags = build_set_flags({"epochs": 1, "export": False, "keep_best": False})
    result = cli("train", dataset_directory, "--out", tmp_path / "run", *flags)
    assert "Market-1501: research use only" in result.stdout
    card = read_embedder_card(tmp_path / "run")
    assert (
        card.recipe["start"]
        == read_embedder_card(BUNDLED_EMBEDDER_DIRECTORY).fingerprint
        != card.fingerprint
    )
    assert str(tmp_path) not in (tmp_path / "run/model.json").read_text()


def test_recipe_file_round_trips(tiny_model):
    recipe = build_recipe(read_recipe_settings(tiny_model / "recipe.toml", {}))
    assert recipe == build_recipe(
        read_recipe_settings("finetune", TINY_REID_SETTINGS | {"export": True})
    )


@pytest.mark.parametrize(
    "path",
    # test_detection.py trains the detector recipes, which need box annotations.
    sorted(p for p in BUILTIN_RECIPE_DIRECTORY.glob("*.toml") if "detector" not in p.stem),
    ids=lambda path: path.stem,
)
def test_built_in_recipes_train(synthetic_dataset, tmp_path, path, request):
    settings = {key: value for key, value in TINY_REID_SETTINGS.items() if key != "batch.people"}
    settings |= {"network.backbone": "test_resnet", "epochs": 1, "augment.occluders": ""}
    settings["compile"] = False
    recipe_settings = read_recipe_settings(path, {})
    if "task" in recipe_settings:
        dataset_directory = save_mask_dataset(tmp_path / "data", 4)
    else:
        dataset_directory, settings["average"] = synthetic_dataset, 0
    if "teacher" in recipe_settings:
        settings["teacher"] = str(request.getfixturevalue("tiny_model"))
    resight.train(dataset_directory, tmp_path / "run", recipe=path.stem, settings=settings)
    assert read_metrics(tmp_path / "run")[-1]["loss"] > 0


def test_recipe_extends_built_in_recipe(tmp_path):
    recipe_path = tmp_path / "custom.toml"
    recipe_path.write_text('extends = "mvi2p-ibn"\n[optimizer]\nlr = 0.5\n')
    recipe = build_recipe(read_recipe_settings(recipe_path, {}))
    assert (recipe.optimizer.lr, recipe.optimizer.name) == (0.5, "adam")
    assert recipe.network.instance_norm
    recipe_path.write_text(f'extends = "{recipe_path}"')
    with pytest.raises(resight.ResightError, match="expected one of"):
        read_recipe_settings(recipe_path, {})


def test_run_writes_curves_and_tensorboard_log(tiny_model):
    assert Image.open(tiny_model / "curves.png").width > 1000
    (log,) = (tiny_model / "tensorboard").iterdir()
    assert log.read_bytes().count(b"rank1") == len(read_metrics(tiny_model)) == 3


def test_finished_run_without_checkpoint_is_not_retrained(train, synthetic_dataset, tmp_path):
    first = train(synthetic_dataset)
    (tmp_path / "run/checkpoint.safetensors").unlink()
    rerun = train(synthetic_dataset)
    assert rerun.stdout == first.stdout
    assert "epoch" not in rerun.stderr


@pytest.mark.slow
def test_distillation_reduces_loss_and_inherits_license(train, synthetic_dataset, tmp_path):
    settings = RESNET_SETTINGS | {"teacher": "bundled", "epochs": 12, "optimizer.head_lr": 2e-2}
    # The pairwise and ranking terms depend only on the backbone, which starts from random weights.
    settings["optimizer.lr"] = 3e-3
    result = train(synthetic_dataset, **settings)
    history = read_metrics(tmp_path / "run")
    assert history[-1]["distillation"] < 0.9 * history[1]["distillation"]
    assert "Market-1501: research use only" in result.stdout
    assert (
        read_embedder_card(tmp_path / "run").recipe["teacher"]
        == read_embedder_card(BUNDLED_EMBEDDER_DIRECTORY).fingerprint
    )


def test_average_interpolates_with_initial_weights(train, synthetic_dataset, tiny_model, tmp_path):
    for fraction in (0, 0.25):
        train(
            synthetic_dataset,
            str(fraction),
            start=tiny_model,
            average=fraction,
            **{"optimizer.lr": 1e-2},
        )
    start, unmixed, mixed = (
        load_file(directory / "weights.safetensors")["backbone.net.norm.weight"]
        for directory in (tiny_model, tmp_path / "0", tmp_path / "0.25")
    )
    assert (unmixed - start).abs().max() > 1e-3
    torch.testing.assert_close(mixed, 0.75 * unmixed + 0.25 * start)


def test_rewind_interpolates_with_pretrained_backbone(
    train, synthetic_dataset, tmp_path, monkeypatch
):
    pretrained_weights = timm.create_model("test_resnet", num_classes=0).state_dict()

    def create_backbone(name, pretrained, **options):
        net = timm.create_model(name, **options)
        net.load_state_dict(pretrained_weights if pretrained else net.state_dict())
        return net

    def train_and_load_weights(start, rewind):
        train(synthetic_dataset, f"{start}{rewind}", start=start, rewind=rewind, **RESNET_SETTINGS)
        return load_file(tmp_path / f"{start}{rewind}/weights.safetensors")

    monkeypatch.setattr(backbones, "create_backbone", create_backbone)
    unmixed, interpolated = (
        train_and_load_weights("pretrained", 0),
        train_and_load_weights("pretrained", 0.25),
    )
    before, after = pretrained_weights["bn1.running_mean"], unmixed["backbone.net.bn1.running_mean"]
    assert (after - before).abs().max() > 1e-3
    torch.testing.assert_close(
        interpolated["backbone.net.bn1.running_mean"], after.lerp(before, 0.25)
    )
    assert torch.equal(interpolated["neck.norm.weight"], unmixed["neck.norm.weight"])
    torch.testing.assert_close(
        train_and_load_weights("scratch", 0.25),
        train_and_load_weights("scratch", 0),
        rtol=0,
        atol=0,
    )


def test_new_input_size_resamples_position_embeddings(
    train, synthetic_dataset, tiny_model, tmp_path
):
    size_settings = {"network.height": 128, "network.width": 64, "optimizer.lr": 0, "epochs": 1}
    assert (
        train(
            synthetic_dataset, start=tiny_model, **size_settings, **{"augment.crowd": 0.5}
        ).exit_code
        == 0
    )
    assert read_embedder_card(tmp_path / "run").architecture == EmbedderArchitecture(
        "test_vit", 128, 64
    )
    before, after = (
        load_file(directory / "weights.safetensors")["backbone.net.pos_embed"][0]
        for directory in (tiny_model, tmp_path / "run")
    )
    assert torch.equal(after[0], before[0])  # the class token's position embedding
    downsampled = after[1:].view(4, 2, 2, 2, -1).mean((1, 3)).flatten(0, 1)
    assert torch.cosine_similarity(downsampled, before[1:]).min() > 0.9


def test_frozen_layers_are_not_updated(train, synthetic_dataset, tmp_path):
    train(synthetic_dataset, "start", **RESNET_SETTINGS)
    train(synthetic_dataset, start=tmp_path / "start", **RESNET_SETTINGS, **{"optimizer.frozen": 1})
    before, after = (load_file(tmp_path / run / "weights.safetensors") for run in ("start", "run"))
    first, second = "backbone.net.conv1.0.weight", "backbone.net.conv1.1.weight"
    assert torch.equal(before[first], after[first])
    assert not torch.equal(before[second], after[second])


def test_backbone_weights_file_loads_strictly(train, synthetic_dataset, tmp_path):
    network = EmbedderArchitecture("test_resnet", 64, 32, instance_norm=True)
    weights = Embedder(network).backbone.net.state_dict()
    torch.save(weights | {"fc.weight": torch.ones(2, 2)}, tmp_path / "ibn.pth")
    frozen_settings = RESNET_SETTINGS | {
        "start": tmp_path / "ibn.pth",
        "optimizer.lr": 0,
        "epochs": 1,
    }
    assert train(synthetic_dataset, **frozen_settings).assert_error(
        "ibn.pth", "missing keys layer1.0.bn1.weight"
    )
    assert (
        train(synthetic_dataset, **frozen_settings, **{"network.instance_norm": True}).exit_code
        == 0
    )
    saved = load_file(tmp_path / "run/weights.safetensors")
    assert torch.equal(
        saved["backbone.net.layer2.0.conv1.weight"], weights["layer2.0.conv1.weight"]
    )
    (tmp_path / "ibn.pth").write_text("not weights")
    assert train(synthetic_dataset, "other", **frozen_settings).assert_error("cannot load")


def test_mirror_embedding_is_flip_invariant():
    graph = EmbedderGraph(Embedder(EmbedderArchitecture("test_resnet", 64, 32, "gem", mirror=True)))
    images = torch.randint(256, (2, 64, 32, 3), dtype=torch.uint8)
    embeddings, contributions, _ = graph(images)
    torch.testing.assert_close(embeddings, graph(images.flip(2))[0])
    torch.testing.assert_close(embeddings, contributions.sum((2, 3)))


def test_lr_schedule_matches_paper():
    settings = build_recipe(read_recipe_settings("mvi2p-resnet50", {})).optimizer
    lr_factors = [
        compute_lr_factor(200 * epoch, 200 * 120, settings) for epoch in (0, 5, 10, 39, 40, 70)
    ]
    assert lr_factors == pytest.approx([0.01, 0.505, 1, 1, 0.1, 0.01], rel=1e-3)


@pytest.mark.parametrize(("epochs", "expected_steps"), [(1.5, [0, 2, 3]), (0.01, [0, 1])])
def test_fractional_epochs_shorten_last_epoch(
    train, synthetic_dataset, tmp_path, epochs, expected_steps
):
    assert train(synthetic_dataset, epochs=epochs).exit_code == 0
    history = read_metrics(tmp_path / "run")
    assert [record["step"] for record in history] == expected_steps
    assert "map" in history[-1]
    (tmp_path / "run/model.json").unlink()  # as if interrupted after the last checkpoint
    assert train(synthetic_dataset, epochs=epochs).exit_code == 0
    assert read_metrics(tmp_path / "run") == history


@pytest.mark.parametrize("epochs", ["0", "-0.5", "nan", "inf"])
def test_epochs_must_be_positive_and_finite(train, synthetic_dataset, epochs):
    assert train(synthetic_dataset, epochs=epochs).assert_error("invalid recipe", "epochs")
