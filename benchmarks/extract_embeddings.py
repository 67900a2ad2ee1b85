"""Embed a dataset's test split, for the benchmarks that take an .npz file.

python benchmarks/extract_embeddings.py DATASET_DIR OUT.npz
"""

import sys
from typing import Any

import numpy as np

import resight
from resight.datasets.layouts import read_dataset
from resight.ops.similarity import l2_normalize


def synthesize_embeddings(real: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` interpolations of random pairs of `real`, with noise of L2 norm 0.3."""
    fraction = rng.uniform(0.5, 1, (count, 1)).astype(np.float32)
    first, second = (real[rng.integers(len(real), size=count)] for _ in range(2))
    noise = rng.standard_normal(first.shape, np.float32) * np.float32(0.3 / real.shape[1] ** 0.5)
    return l2_normalize(fraction * first + (1 - fraction) * second + noise)


def main(directory: str, output_file: str) -> None:
    dataset, model = read_dataset(directory), resight.load_model()
    arrays: dict[str, Any] = {}
    for split, samples in (("query", dataset.query), ("gallery", dataset.gallery)):
        arrays[split] = model.embed([sample.path for sample in samples])
        arrays[f"{split}_identity"] = [int(sample.identity) for sample in samples]
        arrays[f"{split}_camera"] = [int(sample.camera or split == "query") for sample in samples]
    np.savez(output_file, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
