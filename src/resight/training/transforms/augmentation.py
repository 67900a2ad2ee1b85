"""Batched augmentation on the training device.

Images here are (batch, 3, height, width) floats in 0..1.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from resight.training.recipe import AugmentConfig
from resight.training.transforms.functional import (
    get_pixel_centers,
    sample_bernoulli,
    sample_pixels,
    sample_sign,
    sample_uniform,
)
from resight.training.transforms.occlusion import (
    paste_background_person,
    paste_center_occluder,
    paste_edge_occluder,
    paste_foreground_person,
    paste_full_frame_occluder,
)

_BACKGROUND_PERSON_RATIO = 1 / 3
_MIN_VISIBLE_FRACTION = 0.2


class AugmentedBatch(NamedTuple):
    images: Tensor
    visibility_mask: Tensor  # (batch, 1, height, width): 1 where no occluder was pasted
    mask: Tensor  # (batch, 1 or 0, height, width): the visible part of the input's person mask


def augment_batch(
    images: Tensor,
    occluders: Tensor,
    settings: AugmentConfig,
    views: int = 1,
    negatives: Tensor | None = None,
) -> AugmentedBatch:
    """Apply geometric, occlusion and photometric augmentation.

    Args:
        images: (batch, 3 or 4, height, width). A fourth channel is the person mask.
        occluders: (batch, 4, any, any) RGBA, one per image.
        settings: The probabilities and strengths.
        views: The number of consecutive images of one identity. Partial cropping and the
            occlusion side are stratified across them.
        negatives: One crop of another identity per image, to paste as a person occluder. It must
            have a mask channel if `settings.crowd` is set.
    """
    view_index = torch.arange(len(images), device=images.device).view(-1, 1, 1, 1) % views
    augmentation_selector = (view_index + sample_uniform(images, 0, 1)) / views
    # Partial cropping and occlusion are exclusive: together they leave too little of the person.
    images = _apply_random_affine(images, augmentation_selector < settings.partial, settings)
    occlusion_side = (augmentation_selector - settings.partial) / max(settings.occlude, 1e-9)
    is_occluded = (occlusion_side >= 0) & (occlusion_side < 1)
    if settings.misframe:
        images = _jitter_box(images, is_occluded & sample_bernoulli(images, settings.misframe))
    images, mask = images.tensor_split([3], dim=1)
    if settings.soften:  # prevents the network from using sharpness to identify the person
        images = torch.where(
            sample_bernoulli(images, settings.soften), _blur_images(images), images
        )
    if settings.background:
        background = paste_full_frame_occluder(occluders.roll(views, 0), images)
        background_alpha = (
            background[:, 3:] * (1 - mask) * sample_bernoulli(images, settings.background)
        )
        images = images.lerp(_match_color_statistics(background[:, :3], images), background_alpha)
    occlusion_mask = torch.zeros_like(images[:, :1])
    if settings.occlude:
        foreground = paste_edge_occluder(occluders, images, occlusion_side)
        if settings.held:
            foreground = foreground.where(
                ~sample_bernoulli(images, settings.held),
                paste_center_occluder(occluders, images),
            )
        foreground = torch.cat(
            [_match_color_statistics(foreground[:, :3], images), foreground[:, 3:] * is_occluded],
            dim=1,
        )
        if negatives is not None:
            is_person = is_occluded & sample_bernoulli(images, _get_person_probability(settings))
            foreground = torch.where(is_person, paste_foreground_person(negatives), foreground)
            if settings.crowd:
                images, foreground = _apply_crowd(
                    images, mask, foreground, negatives, settings.crowd
                )
        occlusion_mask = foreground[:, 3:]
        images = images.lerp(foreground[:, :3], occlusion_mask)
    # Color jitter and blur follow pasting, so that neither distinguishes the occluder.
    images = simulate_camera(images, settings)
    if settings.erase:
        is_erased = _sample_erasing_masks(images) & sample_bernoulli(images, settings.erase)
        images = torch.where(is_erased, 0.45, images)
        occlusion_mask = occlusion_mask.maximum(is_erased.float())
    return AugmentedBatch(images, 1 - occlusion_mask, mask * (1 - occlusion_mask))


def simulate_camera(images: Tensor, settings: AugmentConfig) -> Tensor:
    """Apply the `colour`, `blur` and `greyscale` of `settings`."""
    if settings.colour:
        images = _jitter_color(images, settings.colour)
    if settings.blur:
        images = torch.where(
            sample_bernoulli(images, settings.blur), _jitter_sharpness(images), images
        )
    if settings.greyscale:
        red, green, blue = images.split(1, dim=1)
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        images = torch.where(sample_bernoulli(images, settings.greyscale), luma, images)
    return images


def _apply_random_affine(images: Tensor, is_partial: Tensor, settings: AugmentConfig) -> Tensor:
    """Flip, shift and zoom. Where `is_partial`, resize a sub-region to the full frame."""
    x, y = get_pixel_centers(images)
    is_horizontal = sample_bernoulli(images, 0.35)
    kept_height = torch.where(is_partial & ~is_horizontal, sample_uniform(images, 0.33, 0.8), 1.0)
    kept_width = torch.where(is_partial & is_horizontal, sample_uniform(images, 0.4, 0.8), 1.0)
    vertical_anchor = torch.where(sample_bernoulli(images, 0.85), -1.0, 1.0)  # -1 keeps the top
    zoom = 1 + sample_uniform(images, -settings.zoom, settings.zoom)
    shift_x = 2 * sample_uniform(images, -settings.shift, settings.shift)
    shift_y = 2 * sample_uniform(images, -settings.shift, settings.shift) * len(x) / len(y)
    x = x * sample_sign(images) * zoom + shift_x
    x = x * kept_width + (1 - kept_width) * sample_sign(images)
    y = (y * zoom + shift_y) * kept_height + (1 - kept_height) * vertical_anchor
    return sample_pixels(images, x, y, padding="border")


def _jitter_box(images: Tensor, is_selected: Tensor) -> Tensor:
    """Where `is_selected`, simulate an inaccurate box: off-center and often without the feet."""
    x, y = get_pixel_centers(images)
    scale = torch.where(is_selected, sample_uniform(images, 0.7, 1.1), 1.0)
    x = x * scale ** sample_uniform(images, 0, 1) + is_selected * sample_uniform(images, -0.3, 0.3)
    return sample_pixels(images, x, y * scale + (scale - 1).clamp(max=0), padding="border")


def _get_person_probability(settings: AugmentConfig) -> float:
    """Return the fraction of occluders that are people: `crowd`, plus a part of the rest."""
    return settings.crowd + (1 - settings.crowd) * (0.125 if settings.occluders else 0.5)


def _apply_crowd(
    images: Tensor, mask: Tensor, foreground: Tensor, negatives: Tensor, crowd_fraction: float
) -> tuple[Tensor, Tensor]:
    """Paste background people, and drop occluders that leave too little of `mask` visible.

    Returns:
        The updated `images` and `foreground`.
    """
    # Without background people, the network would learn that the farther person is the target.
    background = paste_background_person(negatives)
    background_alpha = (
        background[:, 3:]
        * (1 - mask)
        * sample_bernoulli(images, crowd_fraction * _BACKGROUND_PERSON_RATIO)
    )
    visible_area = (mask * (1 - foreground[:, 3:])).sum((2, 3), keepdim=True)
    is_recognizable = visible_area > _MIN_VISIBLE_FRACTION * mask.sum((2, 3), keepdim=True)
    return images.lerp(background[:, :3], background_alpha), foreground * is_recognizable


def _match_color_statistics(colors: Tensor, images: Tensor) -> Tensor:
    """Interpolate `colors` by a random fraction towards the mean and contrast of `images`.

    Otherwise the network learns that high contrast indicates an occluder.
    """
    std, mean = torch.std_mean(colors, (1, 2, 3), keepdim=True)
    target_std, target_mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
    matched = (colors - mean) * (target_std / (std + 1e-3)).clamp(max=1) + target_mean
    return colors.lerp(matched, sample_uniform(images, 0, 1)).clamp(0, 1)


def _jitter_color(images: Tensor, strength: float) -> Tensor:
    """Randomize saturation, contrast, exposure, white balance and gamma."""

    def sample_factor(max_log: float, channels: int = 1) -> Tensor:
        return sample_uniform(images, -max_log, max_log, channels).exp()

    images = images.mean(1, keepdim=True).lerp(images, sample_factor(strength))
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, sample_factor(strength))
    images = images * sample_factor(0.7 * strength) * sample_factor(strength / 5, channels=3)
    return images.clamp(0, 1) ** sample_factor(0.7 * strength)


def _blur_images(images: Tensor) -> Tensor:
    downsampled = functional.interpolate(images, scale_factor=0.4, mode="bilinear", antialias=True)
    return functional.interpolate(downsampled, size=images.shape[2:], mode="bilinear")


def _jitter_sharpness(images: Tensor) -> Tensor:
    """Blur two thirds of the images and sharpen the rest."""
    direction = torch.where(sample_bernoulli(images, 0.67), 1.0, -1.5)
    return images.lerp(_blur_images(images), direction * sample_uniform(images, 0.4, 1)).clamp(0, 1)


def _sample_erasing_masks(images: Tensor) -> Tensor:
    """Return random-erasing masks: 2 to 40% of the area, with an aspect ratio up to 3.3."""
    x, y = get_pixel_centers(images)
    area = sample_uniform(images, 0.02, 0.4)
    aspect_ratio = sample_uniform(images, -1.2, 1.2).exp() * len(x) / len(y)
    half_height, half_width = (
        (area * aspect_ratio).sqrt().clamp(max=1),
        (area / aspect_ratio).sqrt().clamp(max=1),
    )
    center_x = sample_uniform(images, half_width - 1, 1 - half_width)
    center_y = sample_uniform(images, half_height - 1, 1 - half_height)
    return ((x - center_x).abs() < half_width) & ((y - center_y).abs() < half_height)
