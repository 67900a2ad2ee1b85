"""Batch sampling and augmentation."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from resight.training.data.occluders import mix_occluders, sample_negative_indices
from resight.training.data.sampler import IdentitySampler
from resight.training.recipe import AugmentConfig, BatchConfig
from resight.training.transforms.augmentation import augment_batch

NO_AUGMENTATION = {"shift": 0, "zoom": 0, "colour": 0, "blur": 0, "partial": 0, "occlude": 0}


@given(
    image_counts=st.lists(st.sampled_from([1, 2, 3, 9, 2000]), min_size=2, max_size=12),
    identity_count=st.integers(2, 8),
    images_per_identity=st.integers(1, 8),
    seed=st.integers(0, 99),
)
def test_batch_has_p_identities_and_minimal_repetition(
    image_counts, identity_count, images_per_identity, seed
):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(image_counts)), image_counts))
    sampled = IdentitySampler(
        labels, BatchConfig(identity_count, images_per_identity)
    ).sample_batch(rng)
    groups = sampled.reshape(min(identity_count, len(image_counts)), images_per_identity)
    assert len({labels[group[0]] for group in groups}) == len(groups)
    for group in groups:
        (identity,) = set(labels[group])
        assert len(set(group)) == min(images_per_identity, image_counts[identity])
    assert (labels[sampled][sample_negative_indices(labels[sampled], rng)] != labels[sampled]).all()


@pytest.mark.parametrize(("least_crops", "expected_fraction"), [(1, 0.1), (3, 0.25), (9, 0.5)])
def test_least_crops_oversamples_singleton_identities(least_crops, expected_fraction):
    labels = np.repeat(np.arange(200), [1, 9] * 100)
    sampler, rng = (
        IdentitySampler(labels, BatchConfig(2, 1, least_crops)),
        np.random.default_rng(0),
    )
    sampled = np.concatenate([labels[sampler.sample_batch(rng)] for _ in range(1000)])
    assert (sampled % 2 == 0).mean() == pytest.approx(expected_fraction, abs=0.03)


def augment_with_white_occluders(images, **settings):
    torch.manual_seed(0)
    white_occluders = torch.ones(len(images), 4, 8, 8)
    return augment_batch(images, white_occluders, AugmentConfig(**NO_AUGMENTATION | settings))[:2]


def test_disabled_augmentation_only_flips():
    images = torch.rand(16, 3, 20, 10)
    augmented, visibility_mask = augment_with_white_occluders(images)
    is_unchanged, is_flipped = (
        (augmented - p).abs().amax((1, 2, 3)) < 1e-5 for p in (images, images.flip(3))
    )
    assert (is_unchanged ^ is_flipped).all()
    assert 0 < is_unchanged.sum() < 16
    assert visibility_mask.min() == 1


def test_visibility_mask_matches_occluders_on_all_sides():
    augmented, visibility_mask = augment_with_white_occluders(
        torch.zeros(400, 3, 40, 20), occlude=0.5
    )
    assert ((augmented[:, :1] > 0) == (visibility_mask < 1)).all()
    fractions = visibility_mask.mean((1, 2, 3))
    assert (fractions < 1).float().mean() == pytest.approx(0.5, abs=0.08)
    assert fractions.min() > 0.25
    for row, column in ((0, 10), (39, 10), (15, 0), (15, 19)):
        assert (visibility_mask[:, 0, row, column] < 0.5).sum() > 10


def test_partial_crops_mostly_keep_top_region():
    vertical_gradient = torch.linspace(0, 1, 40).view(1, 1, 40, 1).expand(200, 3, 40, 20)
    augmented, visibility_mask = augment_with_white_occluders(vertical_gradient, partial=1)
    assert (augmented.amax((1, 2, 3)) < 0.85).float().mean() > 0.5
    assert visibility_mask.min() == 1


def test_random_erasing_area_is_within_range():
    _, visibility_mask = augment_with_white_occluders(torch.zeros(100, 3, 128, 64), erase=1)
    occluded_fractions = 1 - visibility_mask.mean((1, 2, 3))
    assert 0.01 < occluded_fractions.min() < occluded_fractions.max() < 0.42


def test_occluders_mix_directory_and_negative_crops():
    occluders = mix_occluders(torch.zeros(64, 3, 40, 20), torch.ones(64, 4, 96, 96))
    assert set(occluders[:, :3].mean((1, 2, 3)).round(decimals=3).tolist()) == {0, 1}


def test_occlusion_is_stratified_across_views():
    settings = AugmentConfig(**NO_AUGMENTATION | {"occlude": 0.5})
    _, visibility_mask, _ = augment_batch(
        torch.zeros(80, 3, 40, 20), torch.ones(80, 4, 8, 8), settings, 4
    )
    is_occluded = (visibility_mask.mean((1, 2, 3)) < 1).view(20, 4)
    assert (is_occluded.sum(1) == 2).all()


def test_background_preserves_person_mask_and_occluder_reduces_it():
    images = torch.zeros(60, 4, 40, 20)
    images[:, 3, :, 5:15] = 1
    white_occluders = torch.ones(60, 4, 8, 8)
    augmented, _, mask = augment_batch(
        images, white_occluders, AugmentConfig(**NO_AUGMENTATION | {"background": 1})
    )
    assert augmented[..., 6:14].max() == 0 < augmented[..., 5:-5, 1].min()
    torch.testing.assert_close(mask, images[:, 3:])
    _, visibility_mask, mask = augment_batch(
        images, white_occluders, AugmentConfig(**NO_AUGMENTATION | {"occlude": 1})
    )
    torch.testing.assert_close(mask, images[:, 3:] * visibility_mask)


def create_masked_crops(intensity, crop_count=600):
    """Return crops of uniform `intensity` whose person mask is the central half of the width."""
    images = torch.full((crop_count, 4, 40, 20), intensity)
    images[:, 3] = 0
    images[:, 3, :, 5:15] = 1
    return images


def test_crowd_pastes_people_and_keeps_min_visible_fraction():
    torch.manual_seed(0)
    settings = AugmentConfig(**NO_AUGMENTATION | {"occlude": 0.5, "crowd": 1, "misframe": 1})
    transparent_occluders = torch.zeros(600, 4, 8, 8)
    augmented, visibility_mask, mask = augment_batch(
        create_masked_crops(0.0), transparent_occluders, settings, 4, create_masked_crops(1.0)
    )
    assert augmented[mask.expand_as(augmented) > 0.999].max() < 0.01
    assert augmented[visibility_mask.expand_as(augmented) < 0.001].min() > 0.99
    for column in (0, 19):
        assert (visibility_mask[:, 0, 30, column] < 0.5).sum() > 80
    is_unoccluded = visibility_mask.amin((1, 2, 3)) == 1
    has_background_person = augmented[is_unoccluded].amax((1, 2, 3)) > 0.5
    assert has_background_person.float().mean() == pytest.approx(1 / 3, abs=0.08)
    assert 0.19 < mask.sum((1, 2, 3)).min() / (40 * 10) < 0.3


def test_center_occluders_keep_top_and_bottom_visible():
    _, visibility_mask = augment_with_white_occluders(
        torch.zeros(200, 3, 40, 20), occlude=1, held=1
    )
    has_visible_ends = visibility_mask[:, 0, [0, -1]].amin((1, 2)) == 1
    assert has_visible_ends.float().mean() > 0.8
    assert visibility_mask[..., 10].amin((1, 2)).max() < 0.01


def test_box_jitter_affects_only_occluded_crops_and_keeps_top():
    vertical_gradient = torch.linspace(0, 1, 40).view(1, 1, 40, 1).expand(200, 3, 40, 20)
    settings = AugmentConfig(**NO_AUGMENTATION | {"occlude": 0.5, "misframe": 1})
    torch.manual_seed(0)
    augmented = augment_batch(
        vertical_gradient, torch.zeros(200, 4, 8, 8), settings, 2
    ).images  # transparent occluders
    torch.testing.assert_close(augmented[1::2], vertical_gradient[1::2])
    assert augmented[::2, :, 0].max() < 0.01
    assert 0.65 < augmented[::2, :, -1].min() < 0.75


def test_greyscale_converts_stated_fraction_to_luma():
    color = torch.tensor([1.0, 0.5, 0.25])
    augmented, _ = augment_with_white_occluders(
        color.view(1, 3, 1, 1).expand(400, 3, 8, 4), greyscale=0.25
    )
    colors = augmented.mean((2, 3))
    is_grey = colors.std(1) < 1e-6
    assert is_grey.float().mean() == pytest.approx(0.25, abs=0.06)
    assert (colors[is_grey] - (0.299 + 0.587 / 2 + 0.114 / 4)).abs().max() < 1e-5
    assert (colors[~is_grey] - color).abs().max() < 1e-5


def test_greyscale_includes_occluders():
    torch.manual_seed(0)
    settings = AugmentConfig(**NO_AUGMENTATION | {"occlude": 1, "greyscale": 1})
    batch = augment_batch(torch.rand(8, 3, 40, 20), torch.rand(8, 4, 8, 8), settings)
    assert batch.visibility_mask.min() < 1
    assert (batch.images == batch.images[:, :1]).all()


def test_person_occluders_without_mask_use_silhouette():
    torch.manual_seed(0)
    black, white = torch.zeros(400, 3, 40, 20), torch.ones(400, 3, 40, 20)
    settings = AugmentConfig(**NO_AUGMENTATION | {"occlude": 1})
    batch = augment_batch(black, torch.zeros(400, 4, 8, 8), settings, negatives=white)
    occluded_fractions = 1 - batch.visibility_mask.mean((1, 2, 3))
    assert (occluded_fractions > 0).float().mean() == pytest.approx(0.5, abs=0.08)
    assert occluded_fractions.max() < 0.75
