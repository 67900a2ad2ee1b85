"""Search latency by gallery size against a faiss flat index, and `index` against `embed`.

python benchmarks/gallery.py MARKET.npz MARKET_DIR [POSTGRESQL_URL]

Given the URL of an empty database, it measures the PostgreSQL backend instead of SQLite.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from extract_embeddings import synthesize_embeddings
from timing import measure_command, measure_seconds, print_table, run_benchmark

import resight
from resight.gallery.entries import EntryFilter, FileRecord
from resight.io.files import find_images
from resight.io.images import encode_thumbnail, read_image
from resight.model_card import compute_file_sha256
from resight.options import SearchOptions
from resight.results import Entry
from resight.retrieval.ranker import Ranker

QUERY_COUNT, TOP_K, INSERT_BATCH_SIZE, IDENTITY_COUNT = 100, 10, 20_000, 50_000


def fill_gallery(
    gallery: resight.Gallery,
    flat_index: faiss.Index,
    real_embeddings: np.ndarray,
    size: int,
    thumbnail: bytes,
) -> None:
    rng = np.random.default_rng(size)
    while flat_index.ntotal < size:
        embeddings = synthesize_embeddings(
            real_embeddings, min(INSERT_BATCH_SIZE, size - flat_index.ntotal), rng
        )
        records = []
        for index, embedding in enumerate(embeddings, flat_index.ntotal):
            path, person = f"/crops/{index:08}", f"person-{index % IDENTITY_COUNT}"
            entry = Entry(path, time=0.0, person=person, thumbnail=thumbnail)
            records.append(FileRecord(path, [entry], embedding[None], digest=path))
        gallery.store.upsert_records(records, gallery.model.card.fingerprint)
        flat_index.add(embeddings)
    gallery.store.build_ann_index()


def measure_query_latency(
    gallery: resight.Gallery, flat_index: faiss.Index, queries: np.ndarray
) -> list[str]:
    """Time single queries. resight returns `TOP_K` thresholded hits; faiss only their indices."""
    card = gallery.model.card

    def search(embedding: np.ndarray) -> set[int]:
        with gallery.store.open_snapshot(card.fingerprint) as (snapshot, _):
            hits = (
                Ranker(snapshot, card.calibration, SearchOptions(top=TOP_K), EntryFilter())
                .rank("", embedding)
                .hits
            )
        return {int(hit.path[-8:]) for hit in hits}

    def time_queries(
        search_function: Callable[[np.ndarray], set[int]],
    ) -> tuple[float, list[set[int]]]:
        results, remaining = [], iter(queries)
        return measure_seconds(
            lambda: results.append(search_function(next(remaining))), len(queries)
        ), results

    # Not interleaved: each faiss query scans all embeddings, which evicts the CPU caches.
    resight_s, resight_ids = time_queries(search)
    faiss_s, exact_ids = time_queries(
        lambda embedding: set(flat_index.search(embedding[None], TOP_K)[1][0])
    )
    recall = statistics.mean(
        len(ids & expected) / TOP_K for ids, expected in zip(resight_ids, exact_ids, strict=True)
    )
    return [
        f"{1000 * resight_s:.2f}",
        f"{1000 * faiss_s:.2f}",
        f"{faiss_s / resight_s:.1f}x",
        f"{recall:.3f}",
    ]


def main(
    temporary_directory: Path, embeddings_file: str, market: str, url: str | None = None
) -> None:
    arrays, crops = np.load(embeddings_file), Path(market, "query")
    real_embeddings, queries = (
        arrays["gallery"],
        arrays["query"][:: len(arrays["query"]) // QUERY_COUNT],
    )
    image, location = find_images(crops)[0], url or temporary_directory / "gallery"
    flat_index, rows = faiss.IndexFlatIP(real_embeddings.shape[1]), []
    with resight.Gallery(location, create=True) as gallery:
        for size in (1_000, 60_000) if url else (1_000, 100_000, 1_000_000):
            thumbnail = encode_thumbnail(read_image(image))
            insertion_s = measure_seconds(
                partial(fill_gallery, gallery, flat_index, real_embeddings, size, thumbnail), 1
            )
            if not url:
                # Load the file into the page cache, since the faiss index is in memory too.
                compute_file_sha256(Path(location, "gallery.sqlite"))
            query_cells = measure_query_latency(gallery, flat_index, queries)
            image_search_s = measure_seconds(lambda: resight.search(image, gallery), 61)
            seconds, peak_mb = np.median(
                [measure_command("search", image, location) for _ in range(3)], axis=0
            )
            rows.append(
                (
                    f"{size:,}",
                    f"{insertion_s:.0f}",
                    *query_cells,
                    f"{1000 * image_search_s:.1f}",
                    f"{seconds:.2f}",
                    f"{peak_mb:.0f}",
                )
            )
        header = (
            "Entries",
            "Insertion, s",
            "One query, ms",
            "faiss flat, ms",
            "Ratio",
            "Recall@10",
        )
        print_table((*header, "`search()`, ms", "Process, s", "Peak MB"), *rows)
        if url:
            with gallery.store.begin_read() as transaction:
                sizes = transaction.fetch_rows(
                    "SELECT relname, pg_total_relation_size(oid) / ? FROM pg_class "
                    "WHERE relnamespace = 'resight'::regnamespace AND relkind = 'r'",
                    size,
                )
            print("Bytes per entry:", dict(sizes))
        else:
            print(f"Bytes per entry: {Path(location, 'gallery.sqlite').stat().st_size // size}")

    crop_count = len(find_images(crops))
    new_locations = (url or temporary_directory / f"new-{index}" for index in range(3))
    seconds = run_benchmark(
        {
            "embed": lambda: measure_command(
                "embed", crops, "--out", temporary_directory / "embeddings.npz"
            ),
            "index": lambda: measure_command("index", crops, "--gallery", next(new_locations)),
        },
        rounds=1 if url else 3,
    )
    seconds["index again"] = measure_command(
        "index", crops, "--gallery", url or temporary_directory / "new-0"
    )[0]
    print_table(
        (f"Subprocess, {crop_count:,} crops", "Crops/s", "Of `embed`'s rate"),
        *(
            (name, f"{crop_count / duration:.0f}", f"{seconds['embed'] / duration:.0%}")
            for name, duration in seconds.items()
        ),
    )
    forget_s, _ = measure_command("forget", "--gallery", location, "--person", "person-1")
    print(f"Forgetting one person among {size:,} entries: {forget_s:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name), *sys.argv[1:])
