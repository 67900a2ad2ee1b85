"""Person masks of the training crops, for background replacement and person occluders."""

import numpy as np
import torch

from resight.inference.segmenter import load_segmenter
from resight.io.images import read_image
from resight.progress import track_progress
from resight.segmentation.prediction import MaskPrediction
from resight.segmentation.predictor import predict_masks
from resight.type_aliases import Uint8Array


def fill_person_masks(pixels: Uint8Array, device: torch.device) -> None:
    """Write the bundled segmenter's mask into the last channel of (n, height, width, 4) crops."""

    def store_mask(row: int, prediction: MaskPrediction) -> None:
        pixels[row, ..., 3] = np.asarray(prediction.compute_mask(crf=False).resize_to_original())

    with track_progress("segmenting", len(pixels)) as advance:
        for _ in predict_masks(
            range(len(pixels)),
            lambda row: (row, read_image(pixels[row, ..., :3])),
            store_mask,
            load_segmenter(device=str(device)),
        ):
            advance(1)
