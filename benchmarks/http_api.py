"""HTTP overhead relative to the Python API, latency under load, and oversized upload rejection.

python benchmarks/http_api.py MARKET_DIR [SECONDS_OF_LOAD]
"""

import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, cycle, repeat
from pathlib import Path
from typing import Any

import faiss
from gallery import fill_gallery
from timing import print_table, run_benchmark

import resight
from resight.io.files import find_images
from resight.io.images import encode_thumbnail, read_image

GALLERY_SIZES, SEARCH_COUNT, CLIENT_COUNT = (1_000, 100_000), 300, 16
MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=part"}
MULTIPART_PREFIX = (
    b'--part\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
)


class Client:
    """An API client on one persistent `http.client` connection."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def send_request(
        self, route: str, body: bytes | None = None, headers: dict[str, str] = MULTIPART_HEADERS
    ) -> Any:
        self.connection.request("POST" if body else "GET", f"/api/{route}", body, headers)
        response = self.connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(response.read())
        return json.load(response)

    def search(self, image: str) -> Any:
        return self.send_request(
            "search", MULTIPART_PREFIX + Path(image).read_bytes() + b"\r\n--part--\r\n"
        )

    def close(self) -> None:
        self.connection.close()


@contextmanager
def run_server(gallery: Path) -> Iterator[tuple[int, int]]:
    """Serve `gallery` in a subprocess, and yield its port and process id."""
    command = [sys.executable, "-m", "resight", "serve", "--gallery", gallery, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r":(\d+)", server.stdout.readline())[1]), server.pid
        finally:
            server.terminate()


def read_rss_mb(pid: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def measure_overhead(gallery: resight.Gallery, port: int, images: list[str]) -> list[str]:
    python_images, http_images = cycle(images), cycle(images)
    with closing(Client(port)) as client:
        functions = {
            "python": lambda: resight.search(next(python_images), gallery),
            "http": lambda: client.search(next(http_images)),
        }
        run_benchmark(functions, 30)  # warm-up: compiles the batch-size-1 graphs
        python_s, http_s = run_benchmark(functions, SEARCH_COUNT).values()
    return [f"{1000 * python_s:.1f}", f"{1000 * http_s:.1f}", f"{http_s / python_s:.2f}x"]


def measure_under_load(
    port: int, pid: int, images: list[str], source: Path, seconds: float
) -> None:
    """Search from `CLIENT_COUNT` threads while `source` is indexed. Any error propagates."""
    deadline = time.monotonic() + seconds

    def search_until_deadline(client_index: int) -> list[float]:
        latencies, client_images = [], cycle(images[client_index::CLIENT_COUNT])
        with closing(Client(port)) as client:
            while (start_time := time.monotonic()) < deadline:
                client.search(next(client_images))
                latencies.append(time.monotonic() - start_time)
        return latencies

    with closing(Client(port)) as client:
        body = json.dumps({"path": str(source.absolute())}).encode()
        client.send_request("add-path", body, {"Content-Type": "application/json"})
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        searches, rss_samples = pool.map(search_until_deadline, range(CLIENT_COUNT)), []
        for _ in range(6):
            time.sleep(seconds / 6)
            rss_samples.append(f"{read_rss_mb(pid):.0f}")
        latencies = list(chain.from_iterable(searches))
    with closing(Client(port)) as client:
        (job,) = client.send_request("jobs")
    p50_ms, p99_ms = (1000 * statistics.quantiles(latencies, n=100)[n] for n in (49, 98))
    print_table(
        ("Searches", "Median, ms", "99th percentile, ms", "Indexing", "RSS samples, MB"),
        (
            len(latencies),
            f"{p50_ms:.0f}",
            f"{p99_ms:.0f}",
            f"{job['done']:.0f} files, {job['state']}",
            ", ".join(rss_samples),
        ),
    )


def measure_rejection(
    port: int, pid: int, body: Iterable[bytes] | None, **headers: str
) -> list[object]:
    initial_rss_mb, start_time = read_rss_mb(pid), time.perf_counter()
    with closing(Client(port)) as client:
        client.connection.request("POST", "/api/search", body, MULTIPART_HEADERS | headers)
        status = client.connection.getresponse().status
    return [
        status,
        f"{1000 * (time.perf_counter() - start_time):.0f}",
        f"{read_rss_mb(pid) - initial_rss_mb:+.0f}",
    ]


def main(location: Path, market: str, seconds: str = "60") -> None:
    images = find_images(Path(market, "query"))[::8]
    with resight.Gallery(location, create=True) as gallery, run_server(location) as (port, pid):
        real_embeddings = gallery.model.embed(find_images(Path(market, "bounding_box_test"))[::10])
        flat_index, rows = faiss.IndexFlatIP(real_embeddings.shape[1]), []
        for size in GALLERY_SIZES:
            fill_gallery(
                gallery, flat_index, real_embeddings, size, encode_thumbnail(read_image(images[0]))
            )
            rows.append((f"{size:,}", *measure_overhead(gallery, port, images)))
        print_table(("Entries", "Python, ms", "HTTP, ms", "Ratio"), *rows)
        length_header, chunked_body = (
            {"Content-Length": str(2**30)},
            chain([MULTIPART_PREFIX], repeat(bytes(2**20), 1024)),
        )
        print_table(
            ("A 1 GB upload", "Status", "ms", "Server's memory, MB"),
            ("Content-Length, no body sent", *measure_rejection(port, pid, None, **length_header)),
            ("Chunked, all sent", *measure_rejection(port, pid, chunked_body)),
        )
        measure_under_load(port, pid, images, Path(market), float(seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name, "gallery"), *sys.argv[1:])
