"""What an engineer waits for: boxes to embeddings, masks and crops, and a cold search.

python benchmarks/pipelines.py ADL_RUNDLE_6_DIR [boxes] [masks] [cold] [--model M] [--segmenter S]

Each figure is given in wall-clock time and in CPU time (user and system, of all processes). On a
machine with other load, only the second is comparable.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import batched, count
from pathlib import Path

import numpy as np
from http_api import MULTIPART_PREFIX, Client, run_server
from lower_bounds import count_multiply_adds, measure_peak_throughput
from PIL import Image
from timing import measure_command, print_table

import resight
from resight.io.files import find_images
from resight.ops.batching import map_parallel

CROP_COUNT, FRAME_COUNT = 300, 8


def measure_times(
    functions: Mapping[str, Callable[[], object]], rounds: int, server_pid: int | None = None
) -> dict[str, np.ndarray]:
    """Return each function's median (wall-clock, CPU) seconds over interleaved rounds."""

    def read_clocks() -> np.ndarray:
        cpu_s = time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        if server_pid:
            ticks = Path(f"/proc/{server_pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            cpu_s += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return np.array([time.perf_counter(), cpu_s])

    samples: dict[str, list[np.ndarray]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            start = read_clocks()
            function()
            samples[name].append(read_clocks() - start)
    return {name: np.median(values, axis=0) for name, values in samples.items()}


def print_times(title: str, times: Mapping[str, np.ndarray], reference: str) -> None:
    print_table(
        (title, "Wall, s", "CPU, s", f"CPU over {reference}"),
        *(
            (name, f"{wall_s:.2f}", f"{cpu_s:.2f}", f"{cpu_s / times[reference][1]:.2f}x")
            for name, (wall_s, cpu_s) in times.items()
        ),
    )


def read_boxes(sequence: Path) -> np.ndarray:
    """Return rows of (frame index, left, top, right, bottom)."""
    rows = np.loadtxt(sequence / "gt/gt.txt", delimiter=",", usecols=range(6)).astype(int)
    return np.column_stack([rows[:, 0] - 1, rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


def write_crops(sequence: Path, directory: Path) -> list[str]:
    boxes, frames = read_boxes(sequence), find_images(sequence / "img1")
    directory.mkdir()
    for row in np.linspace(0, len(boxes) - 1, CROP_COUNT).astype(int):
        frame_index, *box = boxes[row].tolist()
        Image.open(frames[frame_index]).crop(box).save(directory / f"{row}.jpg")
    return find_images(directory)


def benchmark_boxes(sequence: Path, model: resight.Model) -> None:
    rows, paths = read_boxes(sequence), find_images(sequence / "img1")
    frames = [
        (
            np.asarray(Image.open(paths[index]))[..., ::-1].copy(),
            rows[rows[:, 0] == index, 1:].clip(0),
        )
        for index in np.linspace(0, len(paths) - 1, FRAME_COUNT).astype(int)
    ]
    box_count, runtime = sum(len(boxes) for _, boxes in frames), model.runtime
    pixels = np.zeros((*model.input_size, 3), np.uint8)
    batches = [np.stack(b) for b in batched([pixels] * box_count, runtime.batch_size, strict=False)]

    def crop_first(frame: np.ndarray, boxes: np.ndarray) -> object:
        image = Image.fromarray(frame[..., ::-1])
        return model.embed([image.crop(box) for box in boxes.tolist()])

    def slice_first(frame: np.ndarray, boxes: np.ndarray) -> object:
        return model.embed([frame[y1:y2, x1:x2, ::-1] for x1, y1, x2, y2 in boxes])

    functions = {
        "the network": lambda: list(
            map_parallel(lambda batch: runtime.run(batch, ["embedding"]), batches, runtime.workers)
        ),
        "`boxes_xyxy`": lambda: [
            model.embed(frame, boxes_xyxy=boxes, color_order="bgr") for frame, boxes in frames
        ],
        "Slicing the array first": lambda: [slice_first(*pair) for pair in frames],
        "Cropping with Pillow first": lambda: [crop_first(*pair) for pair in frames],
    }
    print_times(
        f"{box_count} boxes in {FRAME_COUNT} frames", measure_times(functions, 5), "the network"
    )


def benchmark_masks(paths: list[str], directory: Path, segmenter_name: str) -> None:
    """The floor is decoding, plus the network's multiply-adds at the float32 peak."""
    segmenter, source = resight.load_segmenter(segmenter_name, "cpu"), Path(paths[0]).parent
    outputs = (directory / f"out-{index}" for index in count())
    with run_server(directory / "gallery") as (port, pid), closing(Client(port)) as client:

        def post_images(image_paths: list[str]) -> None:
            for path in image_paths:
                body = MULTIPART_PREFIX + Path(path).read_bytes() + b"\r\n--part--\r\n"
                client.send_request("segment", body)

        resight.segment(paths[0], model=segmenter)
        post_images(paths[:25])
        functions = {
            "`segment` over HTTP, one at a time": lambda: post_images(paths),
            "`segment`": lambda: resight.segment(source, next(outputs), model=segmenter),
            "`crop`": lambda: resight.crop(source, next(outputs), model=segmenter),
            "the floor": lambda: [Image.open(path).load() for path in paths],
        }
        times = measure_times(functions, 1, pid)
    multiply_adds = len(paths) * count_multiply_adds(segmenter.card.architecture)
    core_count = os.process_cpu_count() or 1
    peak = measure_peak_throughput("float32", per_cpu_second=True)
    times["the floor"] = (times["the floor"][1] + multiply_adds / peak) / np.array([core_count, 1])
    print_times(f"{len(paths)} crops", times, "the floor")


def benchmark_cold_search(paths: list[str], model_name: str) -> None:
    source = Path(paths[0]).parent
    measure_command("search", paths[0], paths[1], "--model", model_name)  # fills the graph cache
    functions = {
        "`resight search`": lambda: measure_command(
            "search", paths[0], source, "--model", model_name
        ),
        "the import": lambda: subprocess.run([sys.executable, "-c", "import torch, torchvision"]),
    }
    print_times(
        f"{len(paths)} crops, against importing torch", measure_times(functions, 3), "the import"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("parts", nargs="*", choices=("boxes", "masks", "cold"))
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--segmenter", default="bundled", help="the server uses the bundled one")
    arguments = parser.parse_args()
    parts = arguments.parts or ("boxes", "masks", "cold")
    with tempfile.TemporaryDirectory() as name:
        paths = write_crops(arguments.sequence, Path(name, "crops"))
        if "boxes" in parts:
            benchmark_boxes(arguments.sequence, resight.load_model(arguments.model, "cpu"))
        if "masks" in parts:
            benchmark_masks(paths, Path(name), arguments.segmenter)
        if "cold" in parts:
            benchmark_cold_search(paths, arguments.model)


if __name__ == "__main__":
    main()
