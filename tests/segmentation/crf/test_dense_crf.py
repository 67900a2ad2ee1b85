import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageFilter

from resight.datasets.synthetic import draw_synthetic_person
from resight.segmentation.crf.dense_crf import CrfSettings, apply_dense_crf
from resight.segmentation.crf.lattice import PermutohedralLattice
from resight.segmentation.crf.refinement import refine_mask


def create_coarse_mask(size):
    """Return foreground probabilities: a blurred rectangle over the body."""
    mask = Image.new("L", size, 20)
    mask.paste(235, (size[0] // 4, size[1] // 10, 3 * size[0] // 4, 9 * size[1] // 10))
    return np.asarray(mask.filter(ImageFilter.GaussianBlur(6)), np.float32) / 255


@pytest.mark.parametrize(
    "settings", [CrfSettings(10, 80, 13, 3, 3, 5), CrfSettings(4, 20, 5, 2, 1, 10)]
)
def test_crf_matches_pydensecrf_on_changed_pixels(settings):
    oracle = pytest.importorskip("pydensecrf.densecrf", reason="needs pydensecrf2, the oracle")
    changed_count = mismatch_count = 0
    for identity in range(6):
        image = draw_synthetic_person(identity, 0)
        pixels, probabilities = np.array(image), create_coarse_mask(image.size)
        reference_crf = oracle.DenseCRF2D(*image.size, 2)
        reference_crf.setUnaryEnergy(-np.log([1 - probabilities, probabilities]).reshape(2, -1))
        reference_crf.addPairwiseGaussian(settings.smoothness_sigma, settings.smoothness_weight)
        reference_crf.addPairwiseBilateral(
            settings.appearance_sigma, settings.color_sigma, pixels, settings.appearance_weight
        )
        expected = (
            np.array(reference_crf.inference(settings.iterations))[1].reshape(probabilities.shape)
            > 0.5
        )
        actual, initial = (
            apply_dense_crf(pixels, probabilities, settings) > 0.5,
            probabilities > 0.5,
        )
        changed_count += np.count_nonzero((actual != initial) | (expected != initial))
        mismatch_count += np.count_nonzero(actual != expected)
    assert changed_count > 5_000
    assert mismatch_count < 0.05 * changed_count


def test_lattice_approximates_exact_gaussian_filter():
    pixels = np.asarray(draw_synthetic_person(0, 0).reduce(4))
    values = create_coarse_mask((96, 192))[::4, ::4].copy()
    y, x = np.indices(values.shape)
    features = np.dstack([x / 10, y / 10, pixels / 13]).reshape(-1, 5)
    kernel = np.exp(-0.5 * np.square(features[:, None] - features).sum(2))
    lattice = PermutohedralLattice(pixels, 10, 13)
    means = (lattice(values) / lattice(np.ones_like(values))).ravel()
    assert np.abs(means - kernel @ values.ravel() / kernel.sum(1)).mean() < 0.01


def test_appearance_kernel_links_distant_regions_of_same_color():
    pixels = np.zeros((20, 100, 3), np.uint8)
    pixels[:, :20] = pixels[:, 90:] = 200
    probabilities = np.full((20, 100), 0.1, np.float32)
    probabilities[:, :20], probabilities[:, 90:] = 0.95, 0.45
    refined = apply_dense_crf(pixels, probabilities, CrfSettings(appearance_sigma=80)) > 0.5
    assert np.array_equal(refined, pixels[..., 0] > 0)


def test_result_is_independent_of_memory_layout():
    pixels, probabilities = np.asarray(draw_synthetic_person(1, 0)), create_coarse_mask((96, 192))
    views = pixels.transpose(1, 0, 2)[::2, :, ::-1], probabilities.T[::2]
    copies = [view.copy() for view in views]
    assert np.array_equal(
        apply_dense_crf(*views, CrfSettings()), apply_dense_crf(*copies, CrfSettings())
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (300, 300)])
@pytest.mark.parametrize("probability", [0, 1])
def test_saturated_probabilities_are_preserved_on_noise(shape, probability):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    refined = apply_dense_crf(noise, np.full(shape, probability), CrfSettings(color_sigma=3))
    assert (refined.shape, refined.dtype) == (shape, np.float32)
    assert np.allclose(refined, probability, atol=1e-4)


def test_crf_runs_without_compiler_or_writable_cache():
    program = """
import tempfile
import numpy as np

def raise_permission_error(*args, **kwargs):
    raise PermissionError

# Numba probes its cache directories with TemporaryFile; file modes do not restrict root.
tempfile.TemporaryFile = raise_permission_error
from resight.segmentation.crf import dense_crf

assert dense_crf._convolve.stats.cache_path is None
pixels, probabilities = np.zeros((2, 2, 3), np.uint8), np.ones((2, 2))
refined = dense_crf.apply_dense_crf(pixels, probabilities, dense_crf.CrfSettings())
print(refined.round().sum())
"""
    stdout = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PATH": ""})
    assert float(stdout) == 4


@pytest.mark.parametrize("size", [(128, 256), (131, 255)])
def test_half_resolution_approximates_full_resolution(size):
    image = Image.new("RGB", size, "white")
    image.paste("navy", (31, 41, 95, 220))
    rough = Image.new("L", size, 40)
    rough.paste(215, (36, 44, 99, 216))
    probabilities = np.asarray(rough.filter(ImageFilter.GaussianBlur(6)), np.float32) / 255
    full, half = (refine_mask(image, probabilities, stride) for stride in (1, 2))
    assert np.abs(half - full).mean() < 0.1 * np.abs(probabilities - full).mean()
