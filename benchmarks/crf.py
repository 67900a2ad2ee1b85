"""Speed and agreement of the dense CRF and pydensecrf2, with equal settings on one thread.

python benchmarks/crf.py ECSSD_DIR [SEGMENTER]
"""

import sys

import numpy as np
from PIL import Image
from pydensecrf.densecrf import DenseCRF2D
from timing import print_table, run_benchmark

import resight
from resight.datasets.masks import read_mask_dataset
from resight.io.images import read_image
from resight.segmentation.crf.dense_crf import MIN_PROBABILITY, CrfSettings, apply_dense_crf
from resight.segmentation.prediction import MaskPrediction
from resight.segmentation.predictor import predict_masks

IMAGE_COUNT = 20
PYDENSECRF_EXAMPLE_SETTINGS = CrfSettings(10, 80, 13, 3, 3, iterations=10)
SIZES = [(58, 167), (128, 256), (352, 352), (1024, 768)]

type Case = tuple[np.ndarray, np.ndarray]  # pixels and foreground probabilities


def apply_pydensecrf(
    pixels: np.ndarray, probabilities: np.ndarray, settings: CrfSettings
) -> np.ndarray:
    crf = DenseCRF2D(*probabilities.shape[::-1], 2)
    crf.setUnaryEnergy(
        -np.log(np.clip([1 - probabilities, probabilities], MIN_PROBABILITY, 1)).reshape(2, -1)
    )
    crf.addPairwiseGaussian(settings.smoothness_sigma, settings.smoothness_weight)
    crf.addPairwiseBilateral(
        settings.appearance_sigma, settings.color_sigma, pixels, settings.appearance_weight
    )
    return np.array(crf.inference(settings.iterations))[1].reshape(probabilities.shape)


def resize_prediction(prediction: MaskPrediction, size: tuple[int, int]) -> Case:
    probabilities = Image.fromarray(prediction.probabilities).resize(
        size, Image.Resampling.BILINEAR
    )
    return np.array(prediction.working_image.resize(size)), np.array(probabilities)


def compute_agreement(cases: list[Case], settings: CrfSettings) -> float:
    """Return the fraction of equal labels among the pixels that either CRF relabels."""
    changed_count = mismatch_count = 0
    for pixels, probabilities in cases:
        resight_mask, peer_mask = (
            crf(pixels, probabilities, settings) > 0.5
            for crf in (apply_dense_crf, apply_pydensecrf)
        )
        changed_count += np.count_nonzero(
            (resight_mask != (probabilities > 0.5)) | (peer_mask != (probabilities > 0.5))
        )
        mismatch_count += np.count_nonzero(resight_mask != peer_mask)
    return 1 - mismatch_count / changed_count


def measure_row(cases: list[Case], settings: CrfSettings) -> tuple[str, ...]:
    agreement = compute_agreement(cases, settings)
    resight_s, peer_s = run_benchmark(
        {
            "resight": lambda: [apply_dense_crf(*case, settings) for case in cases],
            "pydensecrf": lambda: [apply_pydensecrf(*case, settings) for case in cases],
        }
    ).values()
    milliseconds = (f"{1000 * seconds / len(cases):.1f}" for seconds in (resight_s, peer_s))
    return *milliseconds, f"{peer_s / resight_s:.1f}x", f"{agreement:.1%}"


def main(directory: str, model: str | None = None) -> None:
    pairs = read_mask_dataset(directory).test
    predictions = list(
        predict_masks(
            pairs[:: len(pairs) // IMAGE_COUNT],
            lambda pair: (None, read_image(pair.path)),
            lambda _, prediction: prediction,
            resight.load_segmenter(model, "cpu"),
        )
    )
    rows = []
    for size in SIZES:
        cases = [resize_prediction(prediction, size) for prediction in predictions]
        default_settings = CrfSettings().scale_to(np.sqrt(np.prod(size)))
        for name, settings in (
            ("resight's", default_settings),
            ("pydensecrf's", PYDENSECRF_EXAMPLE_SETTINGS),
        ):
            rows.append(("{}x{}".format(*size), name, *measure_row(cases, settings)))
    print_table(("Size", "Settings", "resight, ms", "pydensecrf2, ms", "Ratio", "Agreement"), *rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
