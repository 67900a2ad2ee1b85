"""The identity classifier, checked against torch's cross-entropy."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from resight.networks.classifier import IdentityClassifier

LABELS = torch.tensor([0, 1, 2, 4])


@pytest.fixture
def embeddings():
    torch.manual_seed(0)
    return torch.randn(len(LABELS), 8)


def create_classifier(**options):
    classifier = IdentityClassifier(8, 5, label_smoothing=0.1, **options)
    torch.nn.init.normal_(classifier.weight)
    return classifier


def test_unmasked_loss_matches_cross_entropy(embeddings):
    classifier = create_classifier()
    expected = functional.cross_entropy(classifier(embeddings), LABELS, label_smoothing=0.1)
    assert_close(classifier.compute_loss(embeddings, LABELS), expected)


def test_masked_loss_matches_one_classifier_per_dataset(embeddings):
    classifier = create_classifier(class_datasets=torch.tensor([0, 0, 1, 1, 1]))
    logits = classifier(embeddings)
    first_loss = functional.cross_entropy(logits[:2, :2], LABELS[:2], label_smoothing=0.1)
    second_loss = functional.cross_entropy(logits[2:, 2:], LABELS[2:] - 2, label_smoothing=0.1)
    assert_close(classifier.compute_loss(embeddings, LABELS), (first_loss + second_loss) / 2)


def test_masked_loss_has_no_gradient_for_other_datasets(embeddings):
    classifier = create_classifier(class_datasets=torch.tensor([0, 0, 1, 1, 1]))
    classifier.compute_loss(embeddings[:2], LABELS[:2]).backward()
    assert classifier.weight.grad.any(dim=1).tolist() == [True, True, False, False, False]
    assert list(classifier.state_dict()) == ["weight"]


def test_imprinted_logits_are_scaled_cosines_with_centered_class_means():
    torch.manual_seed(0)
    labels = torch.tensor([0, 0, 1, 2, 2, 2, 3, 4])
    embeddings = 3 * functional.normalize(torch.randn(len(labels), 8))
    classifier = create_classifier(class_datasets=torch.tensor([0, 0, 1, 1, 1]))
    classifier.imprint_weights(embeddings, labels, scale=16)
    means = torch.stack([embeddings[labels == label].mean(0) for label in range(5)])
    centered = torch.cat([group - group.mean(0) for group in means.split([2, 3])])
    expected = 16 * functional.cosine_similarity(embeddings[:, None], centered, dim=2)
    assert_close(classifier(embeddings), expected)
