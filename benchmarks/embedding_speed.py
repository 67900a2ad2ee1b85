"""Embedding throughput from files, compared with Torchreid's OSNet x1.0 in PyTorch and OpenVINO.

python benchmarks/embedding_speed.py MARKET_DIR [MODEL_DIR ...]

Each MODEL_DIR, such as a peer from `resight wrap`, is timed beside the bundled models.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from itertools import batched
from pathlib import Path

import numpy as np
from timing import measure_command, print_table, run_benchmark

import resight
from resight.io.files import find_images

os.environ["NNCF_CI"] = "1"  # disables telemetry
import nncf
import openvino
import torch
from PIL import Image
from torchreid.models import build_model
from torchreid.utils import FeatureExtractor

CROP_COUNT = 480
PEER_BATCH_SIZE = 16
BUNDLED_MODELS = ("bundled-fast", "bundled", "bundled-accurate")
REFERENCE = "OSNet x1.0, OpenVINO int8"


def build_torchreid_extractor(temporary_directory: Path) -> FeatureExtractor:
    """Build OSNet x1.0 with random weights, which do not affect the timing."""
    network = build_model("osnet_x1_0", num_classes=1, pretrained=False, use_gpu=False)
    torch.save(network.state_dict(), temporary_directory / "osnet.pt")
    return FeatureExtractor(
        "osnet_x1_0", str(temporary_directory / "osnet.pt"), device="cpu", verbose=False
    )


def convert_to_openvino(network: torch.nn.Module, path: Path) -> openvino.Model:
    torch.onnx.export(network, (torch.zeros(1, 3, 256, 128),), path, verbose=False)
    return openvino.convert_model(path)


def build_openvino_embedder(
    extractor: FeatureExtractor, network: openvino.Model
) -> Callable[[list[str]], None]:
    """Compile `network` for throughput, with asynchronous requests that overlap decoding."""
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    queue = openvino.AsyncInferQueue(openvino.compile_model(network, "CPU", settings))

    def embed(paths: list[str]) -> None:
        torch.set_num_threads(1)  # idle OpenMP threads would spin on the network's cores
        for path in paths:
            queue.start_async(preprocess_image(extractor, path))
        queue.wait_all()
        torch.set_num_threads(os.process_cpu_count() or 1)

    return embed


def preprocess_image(extractor: FeatureExtractor, path: str) -> np.ndarray:
    return extractor.preprocess(Image.open(path).convert("RGB"))[None].numpy()


def main(market: Path, other_models: list[str], temporary_directory: Path) -> None:
    all_paths = find_images(market / "bounding_box_test") + find_images(market / "query")
    paths = all_paths[:: len(all_paths) // CROP_COUNT][:CROP_COUNT]
    extractor = build_torchreid_extractor(temporary_directory)
    float32_network = convert_to_openvino(extractor.model, temporary_directory / "osnet.onnx")
    int8_network = nncf.quantize(
        float32_network, nncf.Dataset([preprocess_image(extractor, path) for path in paths[:32]])
    )
    embedders = {
        name: resight.load_model(name, "cpu").embed for name in (*BUNDLED_MODELS, *other_models)
    } | {
        "Torchreid's extractor, PyTorch": lambda files: [
            extractor(list(batch)) for batch in batched(files, PEER_BATCH_SIZE, strict=False)
        ],
        "OSNet x1.0, OpenVINO fp32": build_openvino_embedder(extractor, float32_network),
        REFERENCE: build_openvino_embedder(extractor, int8_network),
    }
    torch.set_num_threads(os.process_cpu_count() or 1)
    latencies = run_benchmark(
        {name: lambda embed=embed: embed(paths[:1]) for name, embed in embedders.items()}, rounds=61
    )
    durations = run_benchmark(
        {name: lambda embed=embed: embed(paths) for name, embed in embedders.items()}
    )
    print_table(
        ("Files to embeddings", "Crops/s", "Against OSNet in int8", "One crop, ms"),
        *(
            (
                name,
                f"{CROP_COUNT / seconds:.0f}",
                f"{durations[REFERENCE] / seconds:.2f}x",
                f"{1000 * latencies[name]:.1f}",
            )
            for name, seconds in durations.items()
        ),
    )

    rows = [("--help", *measure_command("--help"))]
    for crop_count in (300, 20_000):
        directory = temporary_directory / str(crop_count)
        directory.mkdir()
        for index, path in enumerate(all_paths[:crop_count]):
            (directory / f"{index}.jpg").symlink_to(Path(path).absolute())
        rows.append(
            (f"search, {crop_count:,} crops", *measure_command("search", paths[0], directory))
        )
    rows.append(
        (
            f"embed, {crop_count:,} crops",
            *measure_command("embed", directory, "--out", temporary_directory / "embeddings.npz"),
        )
    )
    print_table(
        ("Subprocess", "Seconds", "Peak MB"),
        *((name, f"{seconds:.2f}", f"{peak_mb:.0f}") for name, seconds, peak_mb in rows),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(sys.argv[1]), sys.argv[2:], Path(directory_name))
