"""Training one embedder on several datasets and input sizes."""

import numpy as np
import pytest
import torch
from helpers import TINY_REID_SETTINGS, save_synthetic_dataset
from safetensors.torch import load_file

import resight
from resight.datasets.layouts import read_dataset
from resight.model_card import EmbedderArchitecture, read_embedder_card
from resight.networks.embedder import Embedder
from resight.networks.weights import load_weights
from resight.training.data.occluders import sample_negative_indices
from resight.training.data.reid import load_reid_training_data
from resight.training.data.sampler import IdentitySampler
from resight.training.engine.logger import read_history
from resight.training.engine.loop import run_training_loop
from resight.training.initialization import initialize_network, resolve_recipe
from resight.training.recipe import BatchConfig, build_recipe
from resight.training.tasks.reid import ReidTask

CPU = torch.device("cpu")
MULTI_SIZE_SETTINGS = TINY_REID_SETTINGS | {
    "validation": 0,
    "batch.dataset_groups": 2,
    "extra_sizes": [[32, 16]],
}


def test_groups_come_from_one_dataset_with_tempered_probability():
    class_datasets = np.repeat([0, 1], [4, 64])
    labels = np.repeat(np.arange(68), 2)
    sampler = IdentitySampler(labels, BatchConfig(8, 2, dataset_groups=2), class_datasets)
    rng = np.random.default_rng(0)
    groups = labels[[sampler.sample_batch(rng) for _ in range(500)]].reshape(-1, 4, 2)
    assert (groups[..., 0] == groups[..., 1]).all()
    assert all(len(set(group)) == 4 for group in groups[..., 0])
    group_datasets = class_datasets[groups[..., 0]]
    assert (group_datasets == group_datasets[:, :1]).all()
    assert (group_datasets == 0).mean() == pytest.approx(1 / (1 + 16**0.6), abs=0.03)


def test_negatives_come_from_same_dataset():
    labels = np.repeat(np.arange(8), 2)
    dataset_indices = labels // 2
    negatives = sample_negative_indices(labels, np.random.default_rng(0), dataset_indices)
    assert (labels[negatives] != labels).all()
    assert (dataset_indices[negatives] == dataset_indices).all()


def test_dataset_groups_must_divide_batch():
    with pytest.raises(resight.ResightError, match=r"batch\.people=16 .* batch\.dataset_groups=3"):
        build_recipe({"batch.dataset_groups": 3})


@pytest.mark.parametrize(("size", "grid_size"), [((64, 32), (4, 2)), ((96, 48), (6, 3))])
def test_dynamic_size_matches_input_patch_grid(size, grid_size):
    embedder = Embedder(EmbedderArchitecture("test_vit", 64, 32), dynamic_size=True)
    assert embedder(torch.rand(2, 3, *size)).feature_maps.shape[2:] == grid_size


def test_task_masks_classifier_and_averages_losses_over_sizes(synthetic_dataset, tmp_path):
    recipe = build_recipe(MULTI_SIZE_SETTINGS)
    directories = synthetic_dataset, save_synthetic_dataset(tmp_path / "other", 3, 2)
    datasets = [read_dataset(directory) for directory in directories]
    training_data = load_reid_training_data(datasets, recipe, tmp_path, CPU)
    task = ReidTask(Embedder(recipe.network, dynamic_size=True), training_data, recipe, CPU)
    assert task.head.classifier.class_datasets.tolist() == [0] * 10 + [1] * 3

    input_sizes, identity_losses = [], []
    task.embedder.register_forward_pre_hook(lambda _, args: input_sizes.append(args[0].shape[2:]))
    task.head.register_forward_hook(lambda _, args, output: identity_losses.append(output.identity))
    losses = task(task.sample_batch(np.random.default_rng(0)))
    assert input_sizes == [(64, 32), (32, 16)]
    torch.testing.assert_close(losses["identity"], torch.stack(identity_losses).mean())
    assert losses["size_consistency"] > 0


def test_multi_size_weights_load_at_main_size(synthetic_dataset, tmp_path):
    datasets = [synthetic_dataset, save_synthetic_dataset(tmp_path / "other", 3, 2)]
    run_directory = tmp_path / "run"
    resight.train(datasets, run_directory, settings=MULTI_SIZE_SETTINGS, device="cpu")
    assert read_history(run_directory)[-1]["size_consistency"] > 0
    card = read_embedder_card(run_directory)
    assert len(card.trained_on) == 2
    weights = load_file(run_directory / "weights.safetensors")
    images = 255 * torch.rand(2, 3, 64, 32)
    fixed, dynamic = (
        load_weights(Embedder(card.architecture, dynamic_size=dynamic_size), weights)(images)
        for dynamic_size in (False, True)
    )
    torch.testing.assert_close(fixed.embeddings, dynamic.embeddings)


def test_every_identity_is_sampled_without_repeating_crops():
    labels = np.repeat([0, 1, 2], [1, 3, 9])
    indices = IdentitySampler(labels, BatchConfig(2, 4)).sample_every_identity(
        np.random.default_rng(0)
    )
    assert len(set(indices)) == len(indices)
    assert np.bincount(labels[indices]).tolist() == [1, 3, 4]


@pytest.mark.parametrize(("imprint", "is_classified"), [(0, False), (16, True)])
def test_imprinted_classifiers_recognize_training_crops(
    synthetic_dataset, tmp_path, imprint, is_classified
):
    no_updates = {"epochs": 1, "optimizer.lr": 0, "optimizer.head_lr": 0}
    recipe, initial_weights = resolve_recipe(
        "finetune", no_updates | {"imprint": imprint, "batch.people": 2, "validation": 0.5}
    )
    crops = load_reid_training_data([read_dataset(synthetic_dataset)], recipe, tmp_path, CPU)
    task = ReidTask(initialize_network(Embedder, recipe, initial_weights), crops, recipe, CPU)
    run_training_loop(task, recipe, tmp_path)
    with torch.no_grad():
        embeddings = task.train().embedder(255 * task.pixels.get_batch(task.rows)).embeddings
    for classifier in (task.head.classifier, task.head.integrated_classifier):
        accuracy = (classifier(embeddings).argmax(1).numpy() == task.labels).mean()
        assert (accuracy > 0.9) == is_classified
