"""The time of the page's requests with 1,000 and with 100,000 entries, through HTTP.

python benchmarks/page_scaling.py [DIRECTORY]

DIRECTORY keeps the two galleries for later runs. They hold simulated embeddings: 10 entries a
person, each person named, on 8 cameras over 30 days.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

import httpx
import numpy as np
from http_api import run_server
from timing import print_table, run_benchmark

import resight
from resight.datasets.synthetic import draw_synthetic_person
from resight.gallery.entries import FileRecord
from resight.io.images import encode_thumbnail
from resight.ops.similarity import l2_normalize

GALLERY_SIZES, ROUNDS = (1_000, 100_000), 21
ENTRIES_PER_PERSON, CAMERA_COUNT, INSERT_BATCH_SIZE = 10, 8, 10_000
START_TIME, DURATION_S = 1_780_000_000, 30 * 86_400


def fill_gallery(location: Path, size: int) -> None:
    rng, thumbnail = np.random.default_rng(size), encode_thumbnail(draw_synthetic_person(0, 0))
    with resight.Gallery(location, create=True) as gallery:
        card = gallery.model.card
        centers = rng.normal(size=(size // ENTRIES_PER_PERSON, card.dimensions))
        for first in range(len(gallery), size, INSERT_BATCH_SIZE):
            records = []
            for index in range(first, min(size, first + INSERT_BATCH_SIZE)):
                identity, path = index % len(centers), f"/crops/{index:08}.jpg"
                entry = resight.Entry(
                    path,
                    time=START_TIME + DURATION_S * index / size,
                    camera=f"camera {rng.integers(CAMERA_COUNT)}",
                    person=f"Zoë {identity}",
                    thumbnail=thumbnail,
                )
                embedding = centers[identity] + 0.6 * rng.normal(size=(1, card.dimensions))
                records.append(
                    FileRecord(path, [entry], l2_normalize(embedding), digest=f"{index:x}")
                )
            gallery.store.upsert_records(records, card.fingerprint)


def format_time(fraction: float) -> str:
    return datetime.fromtimestamp(START_TIME + fraction * DURATION_S, UTC).isoformat()


def build_requests(client: httpx.Client, size: int) -> dict[str, Callable[[], object]]:
    def get(route: str, **parameters: object) -> Callable[[], object]:
        return partial(client.get, route, params=parameters)

    def search(files: object = None, **fields: object) -> Callable[[], object]:
        return partial(client.post, "reviews", files=files, data=fields)

    def open_people_after_naming() -> None:
        client.post("name", json={"ids": [1], "person": f"Al {next(numbers)}"})
        client.get("people")

    jpeg, numbers = BytesIO(), count()
    draw_synthetic_person(1, 7).save(jpeg, "JPEG")
    photo = {"image": ("photo.jpg", jpeg.getvalue())}
    cursor = client.get("entries", params={"before": format_time(0.2)}).json()["next_cursor"]
    window = {"after": format_time(0.1), "before": format_time(0.7)}
    return {
        "Overview": get("overview"),
        "Browse": get("entries"),
        "Browse, a late page": get("entries", cursor=cursor),
        "Browse one camera and 18 days": get("entries", camera="camera 3", **window),
        "List sources": get("sources"),
        "Search by image": search(photo),
        "Search by entry": search(entry_id=size // 2),
        "Search by name": search(person="Zoë 7"),
        "Search by image, one camera": search(photo, camera="camera 3"),
        "Search by image, 18 days": search(photo, **window),
        "Search by entry, 18 days": search(entry_id=size // 2, **window),
        "Open People": get("people"),
        "Find a name": get("people", q="zoe"),
        "Name an entry, then open People": open_people_after_naming,
    }


def main(directory: Path) -> None:
    requests = []
    with ExitStack() as stack:
        for size in GALLERY_SIZES:
            fill_gallery(directory / str(size), size)
            port, _ = stack.enter_context(run_server(directory / str(size)))
            client = httpx.Client(
                base_url=f"http://127.0.0.1:{port}/api/",
                timeout=60,
                trust_env=False,
                event_hooks={"response": [httpx.Response.raise_for_status]},
            )
            requests.append(build_requests(stack.enter_context(client), size))
        rows = []
        for name in requests[0]:
            functions = {str(index): by_name[name] for index, by_name in enumerate(requests)}
            run_benchmark(functions, 2)  # warm-up
            small_s, large_s = run_benchmark(functions, ROUNDS).values()
            ratio = f"{large_s / small_s:.1f}x"
            rows.append([name, f"{1000 * small_s:.1f}", f"{1000 * large_s:.1f}", ratio])
    print_table(["Request", *(f"{size:,} entries, ms" for size in GALLERY_SIZES), "Ratio"], *rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))
