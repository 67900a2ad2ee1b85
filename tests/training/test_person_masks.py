import numpy as np
import torch

import resight
from resight.datasets.synthetic import draw_fence_occluder, draw_synthetic_person
from resight.training.data.person_masks import fill_person_masks


def test_each_crop_gets_its_own_mask_and_keeps_its_pixels():
    images = [draw_synthetic_person(person, 0) for person in range(9)]
    crops = np.stack([*images, draw_fence_occluder(images[0])])
    pixels = np.concatenate([crops, np.zeros_like(crops[..., :1])], axis=3)

    fill_person_masks(pixels, torch.device("cpu"))

    expected = np.stack([result.mask for result in resight.segment(crops, crf=False, device="cpu")])
    assert expected.any()
    assert np.array_equal(pixels[..., 3], expected)
    assert np.array_equal(pixels[..., :3], crops)
