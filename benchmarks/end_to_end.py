"""Run time of each image feature through Python, the command line and HTTP, with lower bounds.

python benchmarks/end_to_end.py ADL_RUNDLE_6_DIR

The inputs are crops of ADL-Rundle-6, on which nothing was tuned. Python and HTTP reuse a loaded
model; a command includes process startup. The baseline decodes with Pillow and runs the paper's
network in PyTorch (ResNet-50, or DMF on VGG-16 at the segmenter's size), scaled from a small batch.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import batched, count
from pathlib import Path

import numpy as np
from http_api import MULTIPART_PREFIX, Client, run_server
from lower_bounds import (
    PAPER_RESNET_ARCHITECTURE,
    count_multiply_adds,
    measure_decode_seconds,
    measure_forward_seconds,
    measure_peak_throughput,
)
from PIL import Image
from timing import measure_command, measure_seconds, print_table

import resight
from resight.io.files import find_images
from resight.model_card import SegmenterArchitecture

MAX_CROP_COUNT, LARGE_IMAGE_COUNT = 1000, 12
FEATURES_BY_INPUT = {  # the other inputs differ only in decoding, which `embed` shows
    "1 crop": ("embed", "crop", "segment"),
    "1,000 crops": ("embed", "search", "index", "group", "evaluate", "crop", "segment"),
}
type Call = Callable[[], object]


def create_inputs(sequence: Path, temporary_directory: Path) -> dict[str, Path]:
    """Write the inputs, and return each one's file or directory by name."""

    def save_image(image: Image.Image, name: str) -> None:
        (temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(temporary_directory / name)

    boxes = np.loadtxt(sequence / "gt/gt.txt", delimiter=",", usecols=range(6)).astype(int)
    boxes = boxes[np.linspace(0, len(boxes) - 1, MAX_CROP_COUNT).astype(int)]
    frames = find_images(sequence / "img1")
    for frame in np.unique(boxes[:, 0]):
        scene = Image.open(frames[frame - 1])
        for row in np.flatnonzero(boxes[:, 0] == frame):
            _, identity, left, top, width, height = boxes[row].tolist()
            crop, name = scene.crop((left, top, left + width, top + height)), f"{identity}/{row}"
            save_image(crop, f"large/{name}.jpg")
            if row % 10 == 0:
                for suffix in ("jpg", "png", "tif"):
                    save_image(crop, f"{suffix}/{name}.{suffix}")
                save_image(crop, f"deep/{row}/{'a/' * 30}crop.jpg")
            if row % (MAX_CROP_COUNT // LARGE_IMAGE_COUNT + 1) == 0:
                save_image(
                    crop.resize((2448, 4896), Image.Resampling.BICUBIC),
                    f"high_resolution/{name}.jpg",
                )
    directories = {
        "100 crops": "jpg",
        "1,000 crops": "large",
        "100 PNG": "png",
        "100 TIFF": "tif",
        "100 in 3,100 directories": "deep",
        "12 images of 12 MP": "high_resolution",
    }
    single_crop = Path(find_images(temporary_directory / "jpg")[0])
    return {"1 crop": single_crop} | {
        name: temporary_directory / directory for name, directory in directories.items()
    }


def send_request(port: int, route: str, body: bytes | None = None) -> None:
    with closing(Client(port)) as client:
        client.send_request(route, body)


def upload_images(port: int, route: str, paths: list[str], batch_size: int) -> None:
    for batch in batched(paths, batch_size, strict=False):
        # Trailing random bytes change the digest, so the gallery cannot reuse an embedding.
        parts = (
            MULTIPART_PREFIX + Path(path).read_bytes() + os.urandom(8) + b"\r\n" for path in batch
        )
        send_request(port, route, b"".join(parts) + b"--part--\r\n")


def warm_up(model: resight.Model, query: Path, port: int) -> None:
    """Trigger the compilation of the batch-size-1 graph, and the server's segmenter load."""
    for _ in range(25):
        model.embed(query)
        upload_images(port, "embed", [str(query)], 1)
    upload_images(port, "segment", [str(query)], 1)


def time_calls(*calls: Call | None) -> list[str]:
    """Return the formatted median seconds of each of `calls`, repeated for about a second."""
    cells = [""] * len(calls)
    for index, call in enumerate(calls):
        if call is None:
            continue
        seconds = measure_seconds(call, 1)
        if seconds < 1:
            seconds = measure_seconds(call, min(25, 1 + round(1 / seconds)))
        cells[index] = f"{seconds:.3g}"
    return cells


def benchmark_per_image_features(
    inputs: dict[str, Path], temporary_directory: Path, port: int
) -> None:
    model, segmenter, query = resight.load_model(), resight.load_segmenter(), inputs["1 crop"]
    output_paths = (temporary_directory / f"new-{index}" for index in count())
    vgg_architecture = SegmenterArchitecture(
        height=segmenter.input_size[0], width=segmenter.input_size[1]
    )
    peaks = {precision: measure_peak_throughput(precision) for precision in ("int8", "float32")}
    print(", ".join(f"{name} peak {rate / 1e9:.0f} GMAC/s" for name, rate in peaks.items()))
    embedder_costs = (
        count_multiply_adds(model.card.architecture) / peaks["int8"],
        measure_forward_seconds(PAPER_RESNET_ARCHITECTURE),
    )
    segmenter_costs = (
        count_multiply_adds(segmenter.card.architecture) / peaks["float32"],
        measure_forward_seconds(vgg_architecture),
    )

    def build_calls(source: Path) -> dict[str, tuple[Call, Call, Call | None]]:
        paths = find_images(source)
        return {
            "embed": (
                lambda: resight.embed(source, model=model),
                lambda: measure_command(
                    "embed", source, "--out", temporary_directory / "embeddings.npz"
                ),
                lambda: upload_images(port, "embed", paths, 100),
            ),
            "search": (
                lambda: resight.search(query, source, model=model),
                lambda: measure_command("search", query, source),
                None,
            ),
            "index": (
                lambda: resight.index(source, next(output_paths), model=model),
                lambda: measure_command("index", source, "--gallery", next(output_paths)),
                lambda: upload_images(port, "add", paths, 100),
            ),
            "group": (
                lambda: resight.group(source, model=model),
                lambda: measure_command("group", source),
                None,
            ),
            "evaluate": (
                lambda: resight.evaluate(source, model=model),
                lambda: measure_command("evaluate", source),
                None,
            ),
            "crop": (
                lambda: resight.crop(source, next(output_paths), model=segmenter),
                lambda: measure_command("crop", source, "--out", next(output_paths)),
                None,
            ),
            "segment": (
                lambda: resight.segment(source, next(output_paths), model=segmenter),
                lambda: measure_command("segment", source, "--out", next(output_paths)),
                lambda: upload_images(port, "segment", paths, 1),
            ),
        }

    warm_up(model, query, port)
    resight.segment(query, model=segmenter)
    rows = []
    for name, source in inputs.items():
        paths = find_images(source)
        decode_s = measure_decode_seconds(paths)
        for feature, calls in build_calls(source).items():
            if feature not in FEATURES_BY_INPUT.get(name, ("embed",)):
                continue
            compute_s, baseline_s = (
                segmenter_costs if feature in ("crop", "segment") else embedder_costs
            )
            bounds = decode_s, compute_s * len(paths), decode_s + baseline_s * len(paths)
            rows.append((feature, name, *time_calls(*calls), *(f"{bound:.2g}" for bound in bounds)))
            print(*rows[-1], file=sys.stderr)
    header = ("Python", "Command", "HTTP", "Decoding", "Compute", "Baseline")
    print_table(("Seconds", "Input", *header), *sorted(rows, key=lambda row: row[0]))


def benchmark_single_operations(
    inputs: dict[str, Path], temporary_directory: Path, port: int
) -> None:
    model, query, gallery_directory = (
        resight.load_model(),
        inputs["1 crop"],
        temporary_directory / "served",
    )
    dataset_directory, output_paths = (
        inputs["100 crops"],
        (temporary_directory / f"export-{index}" for index in count()),
    )
    with resight.Gallery(gallery_directory) as gallery:
        resight.index(inputs["1,000 crops"], gallery)
        warm_up(gallery.model, query, port)
        warm_up(model, query, port)
        paths_to_forget = iter(find_images(inputs["1,000 crops"]))
        features = {
            "--help": (
                None,
                lambda: measure_command("--help"),
                lambda: send_request(port, "health"),
            ),
            "search, a gallery of 1,000": (
                lambda: resight.search(query, gallery),
                lambda: measure_command("search", query, gallery_directory),
                lambda: upload_images(port, "search", [str(query)], 1),
            ),
            "forget, one of 1,000": (
                lambda: resight.forget(gallery, path=next(paths_to_forget)),
                lambda: measure_command(
                    "forget", "--gallery", gallery_directory, "--path", next(paths_to_forget)
                ),
                None,
            ),
            "explain": (
                lambda: resight.explain(
                    query, query, out=temporary_directory / "explanation.png", model=model
                ),
                lambda: measure_command(
                    "explain", query, query, "--out", temporary_directory / "explanation.png"
                ),
                None,
            ),
            "info, 100 crops": (
                lambda: resight.info(dataset_directory),
                lambda: measure_command("info", dataset_directory),
                None,
            ),
            "calibrate, 1,000 crops": (
                lambda: resight.calibrate(inputs["1,000 crops"], gallery=gallery),
                lambda: measure_command(
                    "calibrate", inputs["1,000 crops"], "--gallery", gallery_directory
                ),
                None,
            ),
            "export": (
                None,
                lambda: measure_command("export", "bundled", "--out", next(output_paths)),
                None,
            ),
        }
        rows = [(name, *time_calls(*calls)) for name, calls in features.items()]
    print_table(("Seconds", "Python", "Command", "HTTP"), *rows)


def main(temporary_directory: Path, sequence: Path) -> None:
    inputs = create_inputs(sequence, temporary_directory)
    for benchmark, gallery in (
        (benchmark_per_image_features, "uploaded"),
        (benchmark_single_operations, "served"),
    ):
        with run_server(temporary_directory / gallery) as (port, _):
            benchmark(inputs, temporary_directory, port)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name), Path(sys.argv[1]))
