"""Evaluation and re-ranking time on Market-1501, compared with Torchreid's compiled evaluator.

python benchmarks/evaluation_speed.py MARKET.npz
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from extract_embeddings import synthesize_embeddings
from timing import measure_command, print_table, run_benchmark
from torchreid.metrics import compute_distance_matrix, evaluate_rank, rank
from torchreid.utils import re_ranking

import resight

MSMT17_SIZES = {"query": 11_659, "gallery": 82_161}


def evaluate_with_torchreid(arrays: dict[str, np.ndarray], rerank: bool) -> list[float]:
    query, gallery = torch.from_numpy(arrays["query"]), torch.from_numpy(arrays["gallery"])

    def compute_distances(first: torch.Tensor, second: torch.Tensor) -> np.ndarray:
        return compute_distance_matrix(first, second, "cosine").numpy()

    matrix = compute_distances(query, gallery)
    if rerank:
        matrix = re_ranking(
            matrix, compute_distances(query, query), compute_distances(gallery, gallery)
        )
    labels = (
        arrays[f"{split}_{label}"] for label in ("identity", "camera") for split in MSMT17_SIZES
    )
    cmc, mean_average_precision = evaluate_rank(matrix, *labels)
    return [cmc[0], cmc[4], cmc[9], mean_average_precision]


def compare_evaluators(embeddings_file: str, rerank: bool) -> list[str]:
    arrays = dict(np.load(embeddings_file))
    results: dict[str, Any] = {}
    resight_s, torchreid_s = run_benchmark(
        {
            "resight": lambda: results.update(
                resight=resight.evaluate(embeddings=embeddings_file, rerank=rerank)
            ),
            "torchreid": lambda: results.update(torchreid=evaluate_with_torchreid(arrays, rerank)),
        },
        rounds=1 if rerank else 3,
    ).values()
    scores = results["resight"]
    differences = np.abs(
        np.subtract([scores.rank1, scores.rank5, scores.rank10, scores.map], results["torchreid"])
    )
    peak_mb = measure_command("evaluate", "--embeddings", embeddings_file, *["--rerank"] * rerank)[
        1
    ]
    return [
        "re-ranked" if rerank else "plain",
        f"{100 * scores.rank1:.1f} / {100 * scores.map:.1f}",
        *(f"{seconds:.2f}" for seconds in (resight_s, torchreid_s)),
        f"{torchreid_s / resight_s:.1f}x",
        f"{differences.max():.1e}",
        f"{peak_mb:.0f}",
    ]


def main(embeddings_file: str) -> None:
    assert rank.IS_CYTHON_AVAI, "Torchreid's evaluator is not compiled"
    header = (
        "Market",
        "Rank-1 / mAP",
        "resight, s",
        "Torchreid, s",
        "Ratio",
        "Max difference",
        "Peak MB",
    )
    print_table(
        header,
        compare_evaluators(embeddings_file, rerank=False),
        compare_evaluators(embeddings_file, rerank=True),
    )

    rng, real_embeddings, arrays = np.random.default_rng(0), np.load(embeddings_file)["gallery"], {}
    for split, count in MSMT17_SIZES.items():
        arrays[split] = synthesize_embeddings(real_embeddings, count, rng)
        arrays[f"{split}_identity"] = rng.integers(3060, size=count)
        arrays[f"{split}_camera"] = rng.integers(15, size=count)
    with tempfile.TemporaryDirectory() as directory:
        np.savez(large_file := Path(directory, "large.npz"), **arrays)
        seconds, peak_mb = measure_command("evaluate", "--embeddings", large_file, "--rerank")
    print(f"Re-ranked at MSMT17's size: {seconds:.0f} s, {peak_mb:.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1])
