"""MVI2P's equations, checked against precomputed values and a NumPy reference."""

import math

import numpy as np
import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from resight.model_card import EmbedderArchitecture
from resight.networks.embedder import Embedder, EmbedderOutput, Neck
from resight.networks.graph import EmbedderGraph
from resight.networks.losses import compute_triplet_loss
from resight.networks.multiview import (
    MultiViewHead,
    MultiViewSettings,
    compute_activation_maps,
    compute_propagation_loss,
    compute_view_weights,
    integrate_views,
    localize_features,
)

# One image, two channels, one row of three cells.
FEATURE_MAPS = tensor([[[[1.0, 2.0, 3.0]], [[4.0, 0.0, 2.0]]]])
CLASS_WEIGHTS = tensor([[2.0, -1.0]])


def test_equation_2_activation_map():
    # 2 * (1, 2, 3) - (4, 0, 2) = (-2, 4, 4), then scaled to 0..1.
    assert_close(
        compute_activation_maps(FEATURE_MAPS, CLASS_WEIGHTS), tensor([[[[0.0, 1.0, 1.0]]]])
    )
    assert_close(
        compute_activation_maps(FEATURE_MAPS, tensor([[1.0, 0.0]])), tensor([[[[0.0, 0.5, 1.0]]]])
    )
    assert compute_activation_maps(torch.ones(1, 2, 2, 2), CLASS_WEIGHTS).isfinite().all()


def test_equation_3_detaches_activation_map():
    feature_maps, weights = (
        FEATURE_MAPS.clone().requires_grad_(),
        CLASS_WEIGHTS.clone().requires_grad_(),
    )
    localized = localize_features(feature_maps, weights)
    assert_close(localized, tensor([[[[0.0, 2.0, 3.0]], [[0.0, 0.0, 2.0]]]]))
    localized.sum().backward()
    assert weights.grad is None
    assert_close(feature_maps.grad, tensor([[[[0.0, 1.0, 1.0]]] * 2]))


def test_equation_4_view_weights():
    probabilities = tensor([[0.1, 0.1 + math.log(2)], [0.2, 0.2]])
    assert_close(
        compute_view_weights(probabilities, "softmax"), tensor([[1 / 3, 2 / 3], [0.5, 0.5]])
    )
    assert_close(
        compute_view_weights(tensor([[0.1, 0.3], [0, 0]]), "share"),
        tensor([[0.25, 0.75], [0.5, 0.5]]),
    )


def test_equations_5_and_6_integration():
    feature_maps = tensor([4.0, 8.0, 10.0, 20.0]).view(4, 1, 1, 1)
    integrated = integrate_views(feature_maps, tensor([[0.25, 0.75], [0.9, 0.1]]))
    assert_close(integrated.flatten(), tensor([1.0 + 6.0, 9.0 + 2.0]))


@pytest.mark.parametrize(
    ("norm", "targets", "expected"),
    [
        ("image", "group", (5 + 0 + 1 + 0) / 4),
        ("batch", "group", math.sqrt(25 + 0 + 1 + 0)),
        ("image", "leading", (5 + 0 + math.sqrt(5) + math.sqrt(2)) / 4),
    ],
)
def test_equation_8_propagation(norm, targets, expected):
    embeddings = tensor([[3.0, 4.0], [0.0, 0.0], [1.0, 2.0], [1.0, 1.0]])
    integrated = tensor([[0.0, 0.0], [1.0, 1.0]], requires_grad=True)
    loss = compute_propagation_loss(embeddings, integrated, norm, targets)
    assert loss.item() == pytest.approx(expected)
    loss.backward()
    assert integrated.grad.isfinite().all()
    assert integrated.grad.any()


def test_leading_targets_use_each_rows_own_group():
    integrated = torch.arange(1.0, 9.0)[:, None]
    embeddings = torch.zeros(32, 1)
    embeddings[:4], embeddings[4:8] = 1, 2
    assert compute_propagation_loss(embeddings, integrated, "image", "leading") == 0


def test_equations_1_to_9_match_numpy_reference():
    torch.manual_seed(0)
    feature_maps, labels = torch.rand(6, 5, 3, 2), [2, 2, 0, 0, 1, 1]
    neck = Neck(5, "gem")
    head = MultiViewHead(5, 3, "gem", MultiViewSettings(views=2, weight=0.5), label_smoothing=0.1)
    for classifier in (head.classifier, head.integrated_classifier):
        torch.nn.init.normal_(classifier.weight)
    features = EmbedderOutput(feature_maps, None, neck.pool(feature_maps), neck(feature_maps))
    running_mean = neck.norm.running_mean.clone()
    losses = head(features, tensor(labels), neck)
    assert_close(neck.norm.running_mean, running_mean, rtol=0, atol=0)

    def compute_embeddings(images):
        pooled = np.array([[np.mean(c**3) ** (1 / 3) for c in image] for image in images])
        return (pooled - pooled.mean(0)) / np.sqrt(pooled.var(0) + 1e-5)

    def softmax(values):
        return np.exp(values) / np.exp(values).sum()

    def compute_identity_loss(weights, embeddings, target_labels):
        log_probabilities = [np.log(softmax(weights @ embedding)) for embedding in embeddings]
        return np.mean(
            [
                -0.9 * p[y] - 0.1 * p.mean()
                for p, y in zip(log_probabilities, target_labels, strict=True)
            ]
        )

    classifier_weights, integrated_weights = (
        c.weight.detach().numpy() for c in (head.classifier, head.integrated_classifier)
    )
    localized = []
    for image, label in zip(feature_maps.numpy(), labels, strict=True):
        cam = sum(classifier_weights[label, channel] * image[channel] for channel in range(5))
        localized.append(image * (cam - cam.min()) / (cam.max() - cam.min()))
    target_probabilities = [
        softmax(classifier_weights @ v)[y]
        for v, y in zip(compute_embeddings(localized), labels, strict=True)
    ]
    groups = []
    for start in (0, 2, 4):
        left, right = softmax(np.array(target_probabilities[start : start + 2]))
        groups.append(left * localized[start] + right * localized[start + 1])
    single, integrated = compute_embeddings(feature_maps.numpy()), compute_embeddings(groups)
    expected = [
        compute_identity_loss(classifier_weights, single, labels),
        compute_identity_loss(integrated_weights, integrated, labels[::2]),
        np.mean([math.dist(single[n], integrated[n // 2]) for n in range(6)]),
    ]
    expected.append(expected[0] + expected[1] + 0.5 * expected[2])
    assert [loss.item() for loss in losses] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("enabled", "expected"), [(False, 24_949_825), (True, 26_391_618)])
def test_parameter_counts_match_paper(enabled, expected):
    with torch.device("meta"):
        embedder = Embedder(
            EmbedderArchitecture("resnet50.tv_in1k", 256, 128, "gem", visibility=False)
        )
        head = MultiViewHead(2048, 702, "gem", MultiViewSettings(enabled=enabled), 0.1)
    assert sum(p.numel() for module in (embedder, head) for p in module.parameters()) == expected


def test_triplet_loss_uses_hardest_pairs():
    loss = compute_triplet_loss(tensor([[0.0], [1.0], [3.0], [7.0]]), tensor([0, 0, 1, 1]))
    margins = [1 - 3, 1 - 2, 4 - 2, 4 - 6]
    assert loss.item() == pytest.approx(np.mean(np.log1p(np.exp(margins))))


@pytest.mark.parametrize(
    ("backbone", "pooling", "grid_size"),
    [
        ("resnet18", "gem", (8, 4)),
        ("test_resnet", "gem", (8, 4)),
        ("test_vit", "mean", (8, 4)),
        ("test_convnext", "mean", (4, 2)),
        ("test_efficientnet", "gem", (4, 2)),
        ("test_mambaout", "mean", (4, 2)),
        ("swin_tiny_patch4_window7_224", "mean", (4, 2)),
    ],
)
def test_cell_contributions_sum_to_embedding(backbone, pooling, grid_size):
    torch.manual_seed(0)
    embedder = Embedder(EmbedderArchitecture(backbone, 128, 64, pooling))
    embedder(255 * torch.rand(4, 3, 128, 64))  # moves the batch-norm statistics off 0 and 1
    embedding, contributions, visibility = EmbedderGraph(embedder)(
        torch.randint(256, (2, 128, 64, 3)).byte()
    )
    assert contributions.shape == (2, embedder.channels, *grid_size)
    assert_close(contributions.sum((2, 3)), embedding, atol=1e-5, rtol=0)
    assert_close(embedding.norm(dim=1), torch.ones(2))
    assert visibility.shape == (2,)
